/* Command lines: options, shapes, ranges and made-up data, as far as a plan and one small run.
 *
 * The first byte picks the operator. The rest is arguments, parted by spaces; one that starts with
 * a byte above 127 gets the name of one of the operator's options in its place. */
#include <getopt.h>
#include <stdio.h>
#include <string.h>

#include "bench/base/memory.h"
#include "bench/cases/instance.h"
#include "bench/cases/jobs.h"
#include "dispatch/target.h"
#include "tests/fuzz/enclosure.h"

enum { MAX_ARGUMENTS = 80 };

static int argument_count;
static text arguments[MAX_ARGUMENTS];

static void parse(invocation *v, const command *c)
{
    static char *argv[MAX_ARGUMENTS + 1];
    for (int i = 0; i <= argument_count; i++)
        argv[i] = i < argument_count ? arguments[i].chars : NULL;
    *v = (invocation){0};
    optind = 0;
    parse_invocation(v, c, argument_count, argv);
}

static invocation v;

static void explain(void)
{
    parse(&v, &explain_command);
    explain_command.run(&v);
}

static void list_cases(void)
{
    static job jobs[MAX_JOBS];
    parse(&v, &bench_command);
    const int count = list_jobs(jobs, &v, false);
    REQUIRE(count >= 1 && count <= MAX_JOBS);
}

static void run_if_small(void)
{
    static request r;
    instance in;
    tk_plan planned;
    request_start(&r, v.op);
    apply_settings(&r, &v);
    instance_make(&in, &r, false);
    if (instance_bytes(&in) > 1 << 16)
        return;
    r.options.threads = 1;
    instance_make(&in, &r, true);
    REQUIRE(instance_plan(&in, &planned, &r.options, NULL) == TK_OK);
    REQUIRE(instance_run(&in, &planned, allocate((int64_t)tk_plan_workspace(&planned))));
}

static text argument_of(const tk_operator *op, const char *word)
{
    int count = 0;
    setting s;
    if ((unsigned char)*word < 128)
        return text_of("%s", word);
    while (describe_setting(op, count, &s))
        count++;
    describe_setting(op, (unsigned char)*word % count, &s);
    return text_of("--%s%s%s", s.name.chars, word[1] ? "=" : "", word + 1);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char line[1024] = "", *rest;
    if (size == 0 || size > sizeof line)
        return 0;
    memcpy(line, data + 1, size - 1);
    const tk_operator *op = tk_operator_at(data[0] % OPERATOR_COUNT);
    arguments[1] = text_of("%s", op->name);
    argument_count = 2;
    for (const char *word = strtok_r(line, " ", &rest); word && argument_count < MAX_ARGUMENTS;
         word = strtok_r(NULL, " ", &rest))
        arguments[argument_count++] = argument_of(op, word);

    tk_cpu_name(); /* the machine is read from the real files */
    if (run_enclosed(explain, "", 0))
        run_enclosed(run_if_small, "", 0);
    else
        run_enclosed(list_cases, "4,64", 4);
    return 0;
}
