#include "bench/cases/request.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bench/base/errors.h"
#include "bench/base/parse.h"
#include "dispatch/target.h"

/* ---- Settings that every operator has ---- */

static void set_shape(request *r, const char *value)
{
    if (*parse_shape(value, &r->shape, "shape"))
        die_of_usage("--shape is \"%s\", but it takes lengths alone, as in 32x4096", value);
    r->has_shape = true;
}

static void set_dtype(request *r, const char *value)
{
    const char *equals = strchr(value, '=');
    if (!equals) {
        r->dtype = parse_dtype(value, "dtype");
        return;
    }
    const text name = text_of("%.*s", (int)(equals - value), value);
    const int tensor = tensor_named(r->op, name.chars);
    if (tensor < 0)
        die_of_usage("--dtype names \"%s\", but %s has no such tensor", name.chars, r->op->name);
    r->dtypes[tensor] = parse_dtype(equals + 1, "dtype");
    r->wanted[tensor] = true;
}

static void set_transposed(request *r, const char *value)
{
    const int tensor = tensor_named(r->op, value);
    if (tensor < 0 || tk_operator_tensor(r->op, tensor)->role == TK_OUTPUT)
        die_of_usage("--transposed names \"%s\", but %s has no such input", value, r->op->name);
    r->transposed[tensor] = true;
}

static void set_in_place(request *r, const char *value)
{
    (void)value;
    r->in_place = true;
}

static void set_isa(request *r, const char *value)
{
    r->options.isa = value;
    for (int i = 0; tk_isa_at(i); i++)
        if (same_name(value, tk_isa_at(i)))
            r->options.isa = tk_isa_at(i);
}

static void set_split(request *r, const char *value)
{
    r->options.split = value;
    for (int i = 0; tk_operator_split(r->op, i); i++)
        if (same_name(value, tk_operator_split(r->op, i)->name))
            r->options.split = tk_operator_split(r->op, i)->name;
}

static void set_threads(request *r, const char *value)
{
    r->options.threads = (int32_t)parse_integer(value, 1, TK_MAX_THREADS, "threads");
}

static void set_blocks(request *r, const char *value)
{
    r->options.blocks = (int32_t)parse_integer(value, 1, 65536, "blocks");
}

static void set_tile(request *r, const char *value)
{
    r->options.tile_bytes = parse_size(value, "tile");
}

static void set_l1(request *r, const char *value)
{
    r->options.l1_bytes = parse_size(value, "l1");
}

static void set_l2(request *r, const char *value)
{
    r->options.l2_bytes = parse_size(value, "l2");
}

static void set_l3(request *r, const char *value)
{
    r->options.l3_bytes = parse_size(value, "l3");
}

static void set_bandwidth(request *r, const char *value)
{
    r->options.bandwidth = parse_bandwidth(value, "bandwidth");
}

const tk_choice schedule_choices[] = {
    {"claimed", TK_SCHEDULE_CLAIMED}, {"fixed", TK_SCHEDULE_FIXED}, {0}};

static void set_schedule(request *r, const char *value)
{
    r->options.schedule = parse_choice(value, schedule_choices, "schedule");
}

static void set_streaming(request *r, const char *value)
{
    static const tk_choice choices[] = {
        {"auto", TK_STREAM_AUTO}, {"never", TK_STREAM_NEVER}, {"always", TK_STREAM_ALWAYS}, {0}};
    r->options.streaming = parse_choice(value, choices, "streaming");
}

static const struct {
    const char *name, *value, *help;
    void (*set)(request *, const char *);
    bool of_the_call;
} common[] = {
    {"shape", "SHAPE", "make up all the inputs that are not given", set_shape, true},
    {"dtype", "[TENSOR=]DTYPE", "the dtype of made-up data, or of a file's raw bits", set_dtype,
     true},
    {"in-place", "", "the output is the first input, where the operator allows", set_in_place,
     true},
    {"transposed", "TENSOR", "its memory, or its file, has the last two dimensions swapped",
     set_transposed, true},
    {"isa", "TARGET", "one of those that `tilekey info` lists", set_isa},
    {"split", "SPLIT", "force a split", set_split},
    {"threads", "N", "at most this many threads", set_threads},
    {"cores", "N", "the same as --threads", set_threads},
    {"blocks", "N", "force a number of blocks", set_blocks},
    {"tile", "SIZE", "the budget for a tile", set_tile},
    {"l1", "SIZE", "plan for this L1 data cache", set_l1},
    {"l2", "SIZE", "plan for this L2 cache", set_l2},
    {"l3", "SIZE", "plan for this last-level cache", set_l3},
    {"bandwidth", "GB/S", "plan for this memory bandwidth, of all the cores together",
     set_bandwidth},
    {"schedule", "claimed|fixed", "whether a free thread takes pieces of others' blocks",
     set_schedule},
    {"streaming", "auto|never|always", "whether stores bypass the caches", set_streaming},
};

/* ---- Settings from the descriptor ---- */

int tensor_named(const tk_operator *op, const char *name)
{
    for (int i = 0; tk_operator_tensor(op, i); i++)
        if (same_name(name, tk_operator_tensor(op, i)->name))
            return i;
    return -1;
}

static text dtypes_text(uint64_t dtypes)
{
    text names = {""};
    for (int d = 1; tk_dtype_about((tk_dtype)d); d++)
        if (dtypes >> d & 1)
            names = text_of("%s%s%s", names.chars, *names.chars ? " " : "",
                            tk_dtype_about((tk_dtype)d)->name);
    return names;
}

/* An input takes a source. An output takes a dtype; an optional one can also just be asked for. */
static bool describe_own_setting(const tk_operator *op, int *index, setting *s)
{
    const tk_tensor_info *t;
    for (int i = 0; (t = tk_operator_tensor(op, i)); i++) {
        const text help = text_of("%s (%s)", t->summary, dtypes_text(t->dtypes).chars);
        if (t->role != TK_OUTPUT)
            *s = (setting){text_of("%s", t->name), {"SOURCE"}, help, true};
        else
            *s = (setting){text_of("%s-dtype", t->name), {"DTYPE"}, help, true};
        if ((*index)-- == 0)
            return true;
        *s = (setting){text_of("%s", t->name), {""}, text_of("also write %s", t->name), true};
        if (t->role == TK_OUTPUT && t->optional && (*index)-- == 0)
            return true;
    }
    const tk_attribute_info *a;
    for (int i = 0; (a = tk_operator_attribute(op, i)); i++) {
        const text value = a->kind == TK_CHOICE ? choices_text(a->choices)
                                                : text_of("%s", a->kind == TK_FLAG ? "" : "NUMBER");
        *s = (setting){text_of("%s", a->name), value, text_of("%s", a->summary), true};
        if ((*index)-- == 0)
            return true;
    }
    return false;
}

bool describe_setting(const tk_operator *op, int index, setting *s)
{
    if (op && describe_own_setting(op, &index, s))
        return true;
    if (index >= COUNT_OF(common))
        return false;
    *s = (setting){text_of("%s", common[index].name), text_of("%s", common[index].value),
                   text_of("%s", common[index].help), common[index].of_the_call};
    return true;
}

static tk_scalar parse_number(const char *value, const char *name)
{
    char *end;
    errno = 0;
    const int64_t integer = strtoll(value, &end, 10);
    if (end != value && !*end && !errno)
        return tk_integer(integer);
    const double real = strtod(value, &end);
    if (end == value || *end)
        die_of_usage("--%s is \"%s\", but it must be a number", name, value);
    return tk_real(real);
}

static void set_attribute(request *r, const tk_attribute_info *a, const char *name,
                          const char *value)
{
    void *field = r->args + a->offset;
    if (a->kind == TK_NUMBER)
        *(tk_scalar *)field = parse_number(value, name);
    else
        *(int32_t *)field = a->kind == TK_FLAG ? 1 : parse_choice(value, a->choices, name);
}

static bool set_tensor(request *r, int i, const char *name, const char *value)
{
    const tk_tensor_info *t = tk_operator_tensor(r->op, i);
    if (t->role == TK_OUTPUT && same_name(name, text_of("%s-dtype", t->name).chars))
        r->dtypes[i] = parse_dtype(value, name);
    else if (!same_name(name, t->name))
        return false;
    if (t->role == TK_OUTPUT)
        r->wanted[i] = true;
    else if (!*value || snprintf(r->sources[i], PATH_MAX, "%s", value) >= PATH_MAX)
        die_of_usage("--%s needs a .npy file or DTYPE:SHAPE, of under %d characters", name,
                     PATH_MAX);
    return true;
}

/* ---- Requests ---- */

void request_start(request *r, const tk_operator *op)
{
    memset(r, 0, sizeof *r);
    r->op = op;
    r->options.size = sizeof r->options;
    memcpy(r->args, &op->args_bytes, sizeof op->args_bytes);
}

void request_set(request *r, const char *name, const char *value)
{
    value = value ? value : "";
    for (int i = 0; tk_operator_tensor(r->op, i); i++)
        if (set_tensor(r, i, name, value))
            return;
    for (int i = 0; tk_operator_attribute(r->op, i); i++)
        if (same_name(name, tk_operator_attribute(r->op, i)->name)) {
            set_attribute(r, tk_operator_attribute(r->op, i), name, value);
            return;
        }
    for (int i = 0; i < COUNT_OF(common); i++)
        if (same_name(name, common[i].name)) {
            common[i].set(r, value);
            return;
        }
    die_of_usage("%s has no setting \"%s\"", r->op->name, name);
}

void request_set_all(request *r, const char *settings)
{
    text copy = text_of("%s", settings);
    char *rest;
    for (char *name = strtok_r(copy.chars, " ", &rest); name; name = strtok_r(NULL, " ", &rest)) {
        char *value = strchr(name, '=');
        if (value)
            *value++ = '\0';
        request_set(r, name, value);
    }
}

void request_default(request *r, const char *tensor, const char *format, ...)
{
    char *source = r->sources[tensor_named(r->op, tensor)];
    if (*source)
        return;
    va_list values;
    va_start(values, format);
    vsnprintf(source, PATH_MAX, format, values);
    va_end(values);
}

const target *built_target(const char *name)
{
    text names = {""};
    for (const target *const *t = tk_targets; *t; t++) {
        if (same_name(name, (*t)->name))
            return *t;
        names = text_of("%s%s%s", names.chars, t == tk_targets ? "" : ", ", (*t)->name);
    }
    die("--isa is \"%.40s\", but this build has only: %s", name, names.chars);
}
