#include "bench/cases/command.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bench/base/errors.h"
#include "bench/base/parse.h"
#include "bench/cases/fill.h"
#include "bench/cases/workload.h"

enum { MAX_OPTIONS = 80, FIRST_CODE = 256 };

typedef struct option_list {
    int count, own_count; /* the subcommand's own come first */
    setting settings[MAX_OPTIONS];
} option_list;

static void add_own(option_list *list, const own_option *options)
{
    for (const own_option *o = options; o && o->name; o++)
        list->settings[list->count++] =
            (setting){text_of("%s", o->name), text_of("%s", o->value), text_of("%s", o->help)};
    list->own_count = list->count;
}

static bool is_hidden(const option_list *list, const setting *s)
{
    for (int i = 0; i < list->own_count; i++)
        if (same_name(list->settings[i].name.chars, s->name.chars))
            return true;
    return false;
}

static void list_options(option_list *list, const command *c, const tk_operator *op)
{
    static const own_option everywhere[] = {
        {"json", "", "print JSON"}, {"help", "", "print this"}, {0}};
    add_own(list, c->options);
    add_own(list, everywhere);
    for (int i = 0;
         c->takes != NO_OPERATOR && describe_setting(op, i, &list->settings[list->count]); i++)
        list->count += (op || !list->settings[list->count].of_the_call) &&
                       !is_hidden(list, &list->settings[list->count]);
    for (int i = 0; i < list->count; i++)
        for (char *at = list->settings[i].name.chars; (at = strchr(at, '_'));)
            *at = '-';
}

static text operator_names(void)
{
    text names = {""};
    for (int i = 0; tk_operator_at(i); i++)
        names = text_of("%s%s%s", names.chars, i ? ", " : "", tk_operator_at(i)->name);
    return names;
}

static void print_help(const command *c, const tk_operator *op, const option_list *list)
{
    static const char *const operands[] = {"", " [OPERATOR]", " OPERATOR"};
    printf("usage: tilekey %s%s [OPTION...]\n\n%s\n\n", c->name,
           op ? text_of(" %s", op->name).chars : operands[c->takes], c->summary);
    for (int i = 0; i < list->count; i++) {
        const setting *s = &list->settings[i];
        printf("  --%-32s %s\n", text_of("%s %s", s->name.chars, s->value.chars).chars,
               s->help.chars);
    }
    if (op) {
        printf("\n--shape is %s.\nA SOURCE is a .npy file, or DTYPE:SHAPE[:FILL[=N]] for made-up "
               "data, as in f32:8x64:scales.\nThe fills:\n",
               suite_of(op)->shape_help);
        print_fill_help();
    } else if (c->takes != NO_OPERATOR) {
        printf(
            "\nThe operators: %s.\n`tilekey %s OPERATOR --help` adds an operator's own options.\n",
            operator_names().chars, c->name);
    }
    printf("\nexample: %s\n", c->example);
}

/* Options may be spelled with underscores, as the arguments are in C and Python. */
static void hyphenate(char *argument)
{
    if (strncmp(argument, "--", 2) == 0)
        for (char *at = argument; *at && *at != '='; at++)
            if (*at == '_')
                *at = '-';
}

static void read_options(invocation *v, const command *c, const option_list *list, int argc,
                         char **argv)
{
    struct option options[MAX_OPTIONS + 1] = {{0}};
    for (int i = 0; i < list->count; i++)
        options[i] = (struct option){list->settings[i].name.chars,
                                     *list->settings[i].value.chars != '\0', NULL, FIRST_CODE + i};
    for (int i = 1; i < argc; i++)
        hyphenate(argv[i]);

    const text help =
        text_of("tilekey %s%s%s --help", c->name, v->op ? " " : "", v->op ? v->op->name : "");
    for (int code; (code = getopt_long(argc, argv, "+:h", options, NULL)) != -1; v->count++) {
        if (code == ':')
            die_of_usage("%s needs a value; see %s", argv[optind - 1], help.chars);
        if (code == '?')
            die_of_usage("%s is not an option here; see %s",
                         optopt && optopt < FIRST_CODE ? text_of("-%c", optopt).chars
                                                       : argv[optind - 1],
                         help.chars);
        if (optarg && optarg == argv[optind - 1] && strncmp(optarg, "--", 2) == 0)
            die_of_usage("%s needs a value, and %s is an option; see %s", argv[optind - 2], optarg,
                         help.chars);
        if (v->count == COUNT_OF(v->given))
            die_of_usage("there are more than %d options", v->count);
        const setting *s = &list->settings[code == 'h' ? list->own_count - 1 : code - FIRST_CODE];
        v->given[v->count].name = s->name;
        v->given[v->count].value = optarg ? optarg : "";
        v->given[v->count].own = s < list->settings + list->own_count;
        v->describes_call |= s->of_the_call;
    }
    if (optind < argc)
        die_of_usage("\"%s\" is out of place; see %s", argv[optind], help.chars);
}

void parse_invocation(invocation *v, const command *c, int argc, char **argv)
{
    if (c->takes != NO_OPERATOR && argc > 1 && argv[1][0] != '-') {
        for (int i = 0; tk_operator_at(i); i++)
            if (same_name(argv[1], tk_operator_at(i)->name))
                v->op = tk_operator_at(i);
        if (!v->op)
            die_of_usage("there is no operator \"%s\"; there are: %s", argv[1],
                         operator_names().chars);
        argc--;
        argv++;
    }
    static option_list list;
    list.count = 0;
    list_options(&list, c, v->op);
    read_options(v, c, &list, argc, argv);
    if (own_value(v, "help")) {
        print_help(c, v->op, &list);
        exit(EXIT_SUCCESS);
    }
    if (c->takes == ONE_OPERATOR && !v->op)
        die_of_usage("%s needs an operator first: %s", c->name, operator_names().chars);
    v->json = own_value(v, "json") != NULL;
}

const char *own_value(const invocation *v, const char *name)
{
    for (int i = v->count - 1; i >= 0; i--)
        if (v->given[i].own && strcmp(name, v->given[i].name.chars) == 0)
            return v->given[i].value;
    return NULL;
}

void apply_settings(request *r, const invocation *v)
{
    for (int i = 0; i < v->count; i++)
        if (!v->given[i].own)
            request_set(r, v->given[i].name.chars, v->given[i].value);
}
