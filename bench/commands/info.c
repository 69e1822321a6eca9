/* tilekey info */
#include <stdio.h>

#include "bench/cases/command.h"
#include "bench/io/json.h"

static void print_operator(const tk_operator *op)
{
    printf("\n%s: %s\n", op->name, op->summary);
    const tk_split_info *split;
    for (int i = 0; (split = tk_operator_split(op, i)); i++)
        printf("  split %-14s %s\n", split->name, split->summary);
    const tk_key_field *field;
    for (int i = 0; (field = tk_operator_key_field(op, i)); i++) {
        int column = printf("  key   %-14s", field->name);
        const int margin = column;
        for (const tk_choice *c = field->values; c->name; c++) {
            if (column > 72)
                column = printf("\n%*s", margin, "");
            column += printf(" %d %s%s", c->value, c->name, c[1].name ? "," : "\n");
        }
    }
}

static void operator_as_json(const tk_operator *op)
{
    json_object(op->name);
    json_string("summary", op->summary);
    json_array("tensors");
    for (int i = 0; tk_operator_tensor(op, i); i++)
        json_string(NULL, tk_operator_tensor(op, i)->name);
    json_close();
    json_object("splits");
    for (int i = 0; tk_operator_split(op, i); i++)
        json_string(tk_operator_split(op, i)->name, tk_operator_split(op, i)->summary);
    json_close();
    json_object("key_fields");
    const tk_key_field *field;
    for (int i = 0; (field = tk_operator_key_field(op, i)); i++) {
        json_object(field->name);
        json_integer("shift", field->shift);
        json_integer("bits", field->bits);
        json_object("values");
        for (const tk_choice *c = field->values; c->name; c++)
            json_integer(c->name, c->value);
        json_close();
        json_close();
    }
    json_close();
    json_close();
}

static void info(const invocation *v)
{
    if (v->json) {
        json_begin("tilekey info", 1);
        json_object("operators");
        for (int i = 0; tk_operator_at(i); i++)
            operator_as_json(tk_operator_at(i));
        json_close();
        json_close();
        return;
    }
    printf("tilekey  %s\ncpu      %s\nthreads  %d\n", tk_version(), tk_cpu_name(),
           tk_default_threads());
    printf("caches   L1 %s, L2 %s, L3 %s\ntargets ", size_text(tk_cache_bytes(1)).chars,
           size_text(tk_cache_bytes(2)).chars, size_text(tk_cache_bytes(3)).chars);
    for (int i = 0; tk_isa_at(i); i++)
        printf(" %s", tk_isa_at(i));
    printf("\nsorting  Highway, on %s\n", tk_sort_isa());
    for (int i = 0; tk_operator_at(i); i++)
        print_operator(tk_operator_at(i));
}

const command info_command = {
    .name = "info",
    .summary = "Show the CPU, its caches and targets, and each operator's keys and splits.",
    .example = "tilekey info --json",
    .takes = NO_OPERATOR,
    .run = info,
};
