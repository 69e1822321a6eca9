#include "tests/harness/recipe.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "tests/harness/cmocka.h"
#include "tests/harness/random.h"
#include "tests/harness/weights.h"
#include "tests/reference/numbers.h"
#include "tiling/base/dtype.h"

/* ---- Text ---- */

static int parse_list(int64_t *values, int most, const char *text)
{
    int count = 0;
    for (char *end; text && *text; text = end + (*end != '\0')) {
        assert_true(count < most);
        values[count++] = strtoll(text, &end, 10);
    }
    return count;
}

static void parse_tensor(recipe *r, int i, char *text)
{
    r->tensors[i].dtype = tk_dtype_named(strsep(&text, ":"));
    assert_int_not_equal(r->tensors[i].dtype, TK_NO_DTYPE);
    r->tensors[i].rank = (int16_t)parse_list(r->tensors[i].shape, TK_MAX_RANK, strsep(&text, ":"));
    r->listed[i] = parse_list(r->values[i], MAX_LISTED, text);
}

static void parse_attribute(void *field, const tk_attribute_info *info, const char *text)
{
    char *end;
    const int64_t integer = strtoll(text, &end, 10);
    if (info->kind == TK_NUMBER) {
        *(tk_scalar *)field = *end ? tk_real(strtod(text, NULL)) : tk_integer(integer);
        return;
    }
    const tk_choice *choice = info->choices;
    while (choice && choice->name && strcmp(choice->name, text) != 0)
        choice++;
    if (choice && !choice->name)
        FAIL_TEST("%s has no choice %s", info->name, text);
    *(int32_t *)field = choice ? choice->value : (int32_t)integer;
}

static void parse_setting(recipe *r, char *text)
{
    const char *name = strsep(&text, "=");
    for (int i = 0; text && tk_operator_tensor(r->op, i); i++)
        if (strcmp(name, tk_operator_tensor(r->op, i)->name) == 0) {
            parse_tensor(r, i, text);
            return;
        }
    const tk_attribute_info *info;
    for (int i = 0; text && (info = tk_operator_attribute(r->op, i)); i++)
        if (strcmp(name, info->name) == 0) {
            parse_attribute(r->args + info->offset, info, text);
            return;
        }
    FAIL_TEST("%s has no argument %s", r->op->name, name);
}

void parse_recipe(recipe *r, const char *line)
{
    char *copy = strdup(line), *rest;
    *r = (recipe){.op = tk_operator_named(strtok_r(copy, " \n", &rest))};
    if (!r->op)
        FAIL_TEST("no operator starts the line: %s", line);
    memcpy(r->args, &r->op->args_bytes, sizeof(size_t));
    for (char *setting; (setting = strtok_r(NULL, " \n", &rest));)
        parse_setting(r, setting);
    free(copy);
}

static void print_list(FILE *file, const int64_t *values, int count, char separator)
{
    for (int i = 0; i < count; i++)
        fprintf(file, "%c%" PRId64, i ? separator : ':', values[i]);
}

/* Prints nothing for a default. */
static void print_attribute(FILE *file, const tk_attribute_info *info, const void *field)
{
    const tk_scalar *number = field;
    const int32_t value = *(const int32_t *)field;
    const tk_choice *choice = info->choices;
    while (choice && choice->name && choice->value != value)
        choice++;
    if (info->kind == TK_NUMBER && number->kind == TK_REAL)
        fprintf(file, " %s=%a", info->name, number->as.real);
    else if (info->kind == TK_NUMBER && number->kind != TK_UNSET)
        fprintf(file, " %s=%" PRId64, info->name, number->as.integer);
    else if (value && choice && choice->name)
        fprintf(file, " %s=%s", info->name, choice->name);
    else if (value)
        fprintf(file, " %s=%d", info->name, value);
}

void print_recipe(FILE *file, const recipe *r)
{
    fputs(r->op->name, file);
    for (int i = 0; tk_operator_tensor(r->op, i); i++) {
        const tk_tensor *t = &r->tensors[i];
        if (!tk_dtype_about(t->dtype))
            continue;
        fprintf(file, " %s=%s", tk_operator_tensor(r->op, i)->name, tk_dtype_about(t->dtype)->name);
        print_list(file, t->shape, t->rank, 'x');
        fputs(t->rank == 0 && r->listed[i] ? ":" : "", file);
        print_list(file, r->values[i], r->listed[i], ',');
    }
    const tk_attribute_info *info;
    for (int i = 0; (info = tk_operator_attribute(r->op, i)); i++)
        print_attribute(file, info, r->args + info->offset);
    fputc('\n', file);
}

/* Whether one of the operator's tensors takes nothing but indices. */
static bool holds_indices(const tk_tensor_info *info)
{
    return info->role == TK_INPUT && (info->dtypes & ~INDEX_DTYPES) == 0;
}

void recipe_of_example(recipe *r, const example *e)
{
    *r = (recipe){.op = e->op};
    memcpy(r->args, e->args, sizeof r->args);
    const tk_tensor_info *info;
    for (int i = 0; (info = tk_operator_tensor(e->op, i)); i++) {
        const tk_tensor **field = (const tk_tensor **)(r->args + info->offset), *t = *field;
        *field = NULL;
        if (!t)
            continue;
        r->tensors[i] = (tk_tensor){.dtype = t->dtype, .rank = t->rank};
        memcpy(r->tensors[i].shape, t->shape, sizeof t->shape);
        if (holds_indices(info) && element_count(t) <= MAX_LISTED)
            for (; r->listed[i] < element_count(t); r->listed[i]++)
                r->values[i][r->listed[i]] = get_integer(t, r->listed[i]);
    }
}

/* ---- Data. The corpus's digests depend on every step here. ---- */

int64_t pack_count(const tk_tensor *t)
{
    return element_count(t) / tk_dtype_about(t->dtype)->elements;
}

unsigned char *pack_at(const tk_tensor *t, int64_t number)
{
    return element_at(t, number * tk_dtype_about(t->dtype)->elements);
}

#define EMPTY_HASH UINT64_C(0xCBF29CE484222325)

/* FNV-1a. */
static uint64_t hash_more(uint64_t hash, const unsigned char *bytes, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        hash = (hash ^ bytes[i]) * 0x100000001B3;
    return hash;
}

static void fill(const tk_tensor *t, const tk_tensor_info *info)
{
    random_start_fixed(hash_more(EMPTY_HASH + (uint64_t)element_count(t),
                                 (const unsigned char *)info->name, (int64_t)strlen(info->name)));
    const bool input = info->role == TK_INPUT, tame = one_in(2);
    if (input && (FLOAT_DTYPES | DTYPE(F64)) >> t->dtype & 1) {
        const double scale = one_in(2) ? 1 : 6;
        fill_normal(t, scale, tame ? 0 : 60);
    } else if (input && (tame || t->dtype == TK_BOOL) &&
               (INDEX_DTYPES | DTYPE(BOOL)) >> t->dtype & 1) {
        const int64_t most = t->dtype == TK_BOOL ? 1 : 40;
        for (int64_t i = 0; i < element_count(t); i++)
            set_bits(t, i, (uint64_t)random_between(-most, most));
    } else {
        for (int64_t i = 0; i < pack_count(t); i++)
            for (int byte = 0; byte < dtype_bytes(t->dtype); byte++)
                pack_at(t, i)[byte] = (unsigned char)random_bits();
    }
}

static bool binds(const example *e, const tk_plan *planned)
{
    tk_call bound;
    void *buffers[TK_MAX_TENSORS];
    example_buffers(e, buffers);
    void *workspace = malloc(tk_plan_workspace(planned) + 1);
    const tk_status status =
        tk_bind(&bound, planned, buffers, workspace, tk_plan_workspace(planned), NULL);
    free(workspace);
    return status == TK_OK;
}

bool cook(example *e, const recipe *r, layout how)
{
    memcpy(example_start(e, r->op->name, how), r->args, sizeof r->args);
    const tk_tensor_info *info;
    for (int i = 0; (info = tk_operator_tensor(r->op, i)); i++) {
        const tk_tensor *wanted = &r->tensors[i];
        if (!wanted->dtype)
            continue;
        const tk_tensor *t = example_add(e, info->name, wanted->dtype, wanted->rank, wanted->shape);
        fill(t, info);
        for (int64_t k = 0; r->listed[i] && k < element_count(t); k++)
            set_bits(t, k, (uint64_t)r->values[i][k % r->listed[i]]);
    }
    tk_plan planned;
    if (tk_plan_operator(&planned, e->op, e->args, NULL, NULL) != TK_OK)
        return false;
    tame_example(e);
    return binds(e, &planned);
}

uint64_t digest_outputs(const example *e)
{
    uint64_t hash = EMPTY_HASH;
    for (int i = 0; tk_operator_tensor(e->op, i); i++) {
        const tk_tensor *t = &e->tensors[i];
        if (t->dtype && tk_operator_tensor(e->op, i)->role != TK_INPUT)
            for (int64_t k = 0; k < pack_count(t); k++)
                hash = hash_more(hash, pack_at(t, k), dtype_bytes(t->dtype));
    }
    return hash;
}
