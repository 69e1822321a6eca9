#include "tests/fuzz/edits.h"

#include <math.h>
#include <string.h>

#include "tests/harness/corpus.h"
#include "tiling/planner/operator.h"

/* ---- The input, which goes on as zeros once it is used up ---- */

static const uint8_t *next, *end;

static int below(int bound)
{
    return next < end ? *next++ % bound : 0;
}

/* Mostly small; or else beside a power of two, of either sign. */
static int64_t number(void)
{
    const int first = below(256);
    if (first < 160)
        return first < 100 ? first % 10 : first - 90;
    if (first < 192)
        return (first - 160) * 256 + below(256);
    const int nudge = below(8);
    const uint64_t value = (UINT64_C(1) << (first - 192)) + (uint64_t)(nudge % 4) - 1;
    return (int64_t)(nudge < 4 ? value : -value);
}

static const operator_def *def_of(const draft *d)
{
    return (const operator_def *)d->recipe.op;
}

static int any_slot(const draft *d)
{
    return below(def_of(d)->tensor_count);
}

static int rank_of(const tk_tensor *t)
{
    return (int)max64(0, min64(t->rank, TK_MAX_RANK));
}

static int any_dimension(const tk_tensor *t)
{
    return below((int)max64(1, rank_of(t)));
}

/* ---- Edits. Their arithmetic is unsigned, so that it may wrap. ---- */

static void link_tensors(draft *d)
{
    for (int i = 0; i < def_of(d)->tensor_count; i++)
        *(const tk_tensor **)(d->recipe.args + def_of(d)->tensors[i].offset) =
            d->recipe.tensors[i].dtype ? &d->recipe.tensors[i] : NULL;
}

/* Gives the outputs the shapes that the inputs now call for. */
static void mend_outputs(draft *d)
{
    tk_tensor outputs[TK_MAX_TENSORS];
    uint32_t required;
    tk_dtype dtypes[TK_MAX_TENSORS];
    for (int i = 0; i < TK_MAX_TENSORS; i++)
        dtypes[i] = d->recipe.tensors[i].dtype;
    link_tensors(d);
    if (tk_infer_outputs_as(d->recipe.op, d->recipe.args, dtypes, outputs, &required, NULL) !=
        TK_OK)
        return;
    for (int i = 0; i < def_of(d)->tensor_count; i++) {
        tk_tensor *t = &d->recipe.tensors[i];
        if (def_of(d)->tensors[i].role == TK_OUTPUT && (t->dtype || required >> i & 1))
            *t = outputs[i];
    }
}

/* Changes a length wherever it occurs, and its double likewise. */
static void edit_every_length(draft *d)
{
    const tk_tensor *chosen = &d->recipe.tensors[any_slot(d)];
    const uint64_t old = (uint64_t)chosen->shape[any_dimension(chosen)], fresh = (uint64_t)number();
    for (tk_tensor *t = d->recipe.tensors; t < d->recipe.tensors + TK_MAX_TENSORS; t++)
        for (int64_t *length = t->shape; length < t->shape + rank_of(t); length++)
            if ((uint64_t)*length == old || (uint64_t)*length == 2 * old)
                *length = (int64_t)((uint64_t)*length == old ? fresh : 2 * fresh);
    mend_outputs(d);
}

static void edit_one_length(draft *d)
{
    tk_tensor *t = &d->recipe.tensors[any_slot(d)];
    int64_t *length = &t->shape[any_dimension(t)];
    *length = number();
}

static void edit_rank(draft *d)
{
    tk_tensor *t = &d->recipe.tensors[any_slot(d)];
    t->rank = (int16_t)(below(TK_MAX_RANK + 3) - 1);
}

static void edit_dtype(draft *d)
{
    tk_tensor *t = &d->recipe.tensors[any_slot(d)];
    t->dtype = (tk_dtype)(below(DTYPE_END + 2) - 1);
}

static void copy_tensor(draft *d)
{
    const int from = any_slot(d), to = any_slot(d);
    d->recipe.tensors[to] = d->recipe.tensors[from];
}

/* Strides that fit the shape: rotated, and each perhaps padded, reversed or zero. */
static void edit_layout(draft *d)
{
    tk_tensor *t = &d->recipe.tensors[any_slot(d)];
    const int rank = rank_of(t), turn = any_dimension(t);
    const uint64_t pack = tk_dtype_about(t->dtype) ? (uint64_t)dtype_table[t->dtype].elements : 1;
    uint64_t span = 1;
    for (int i = rank - 1; i >= 0; i--) {
        const int dimension = (i + turn) % rank, how = below(16);
        const uint64_t stride = how == 15 ? 0 : span + (uint64_t)(how % 4);
        t->strides[dimension] = (int64_t)(how / 4 == 1 ? -stride : stride);
        span += stride * ((uint64_t)t->shape[dimension] / (dimension == rank - 1 ? pack : 1) - 1);
    }
    t->strided = true;
}

static void edit_stride(draft *d)
{
    tk_tensor *t = &d->recipe.tensors[any_slot(d)];
    int64_t *stride = &t->strides[any_dimension(t)];
    *stride = number();
    t->strided = true;
}

static void edit_index(draft *d)
{
    const int i = any_slot(d), place = below(MAX_LISTED);
    d->recipe.values[i][place] = number();
    d->recipe.listed[i] = (int)max64(d->recipe.listed[i], place + 1);
}

static void edit_attribute(draft *d)
{
    static const double reals[] = {-0.0,    0.5,  -1,    1e-50,    0x1p-149, 0x1p63,
                                   -0x1p64, 3e38, 1e300, INFINITY, NAN};
    if (def_of(d)->attribute_count == 0)
        return;
    const tk_attribute_info *info = &def_of(d)->attributes[below(def_of(d)->attribute_count)];
    void *field = d->recipe.args + info->offset;
    if (info->kind != TK_NUMBER) {
        *(int32_t *)field = (int32_t)number();
    } else {
        const int kind = below(4);
        *(tk_scalar *)field = kind == TK_REAL ? tk_real(reals[below(COUNT_OF(reals))])
                                              : (tk_scalar){kind, {number()}};
    }
    mend_outputs(d);
}

static void edit_options(draft *d)
{
    tk_options *o = &d->options;
    int64_t *sizes[] = {&o->tile_bytes, &o->l1_bytes, &o->l2_bytes, &o->l3_bytes, &o->streaming};
    const int which = below(COUNT_OF(sizes) + 2);
    if (which < COUNT_OF(sizes))
        *sizes[which] = number();
    else if (which == COUNT_OF(sizes))
        o->blocks = (int32_t)number();
    else
        o->threads = (int32_t)number();
}

/* As a caller that was built with an earlier release's headers, or a later one's. */
static void edit_size(draft *d)
{
    *(size_t *)d->recipe.args = (size_t)below(TK_MAX_ARGS_BYTES / 4 + 1) * 4;
}

void draft_from_bytes(draft *d, const uint8_t *bytes, size_t size)
{
    static void (*const edits[])(draft *) = {
        edit_every_length, edit_every_length, edit_every_length, edit_layout,     edit_layout,
        edit_layout,       edit_options,      edit_options,      edit_one_length, edit_rank,
        edit_dtype,        copy_tensor,       edit_stride,       edit_index,      edit_attribute,
        mend_outputs,      edit_size};
    static const uint64_t masks[] = {UINT64_MAX, 0xC1FFC1FFC1FFC1FF, 0x0000000300000003,
                                     0x8100000000000107, 0};
    next = bytes;
    end = bytes + min64((int64_t)size, 64);
    const int low = below(256);
    *d = (draft){corpus_at((low + 256 * below(256)) % corpus_size())->recipe, {sizeof d->options}};
    const tk_split_info *forced =
        tk_operator_split(d->recipe.op, below(def_of(d)->split_count + 1));
    d->options.split = forced ? forced->name : NULL;
    d->options.threads = d->options.blocks = below(5);
    d->seed = (uint64_t)below(256);
    d->data_mask = masks[d->seed % COUNT_OF(masks)];
    while (next < end)
        edits[below(COUNT_OF(edits))](d);
    link_tensors(d);
}

void print_draft(const draft *d)
{
    const tk_options *o = &d->options;
    recipe shown = d->recipe;
    for (int i = 0; i < def_of(d)->tensor_count; i++) {
        tk_tensor *t = &shown.tensors[i];
        t->rank = (int16_t)rank_of(t);
        if (t->dtype && t->strided)
            fprintf(stderr, "%s has strides %s\n", def_of(d)->tensors[i].name,
                    tk_shape_phrase(t->rank, t->strides).text);
    }
    print_recipe(stderr, &shown);
    fprintf(stderr, "size %zu, split %s, threads %d, blocks %d; tile, caches and streaming %s\n",
            *(const size_t *)shown.args, o->split ? o->split : "any", o->threads, o->blocks,
            tk_shape_phrase(5, (const int64_t[]){o->tile_bytes, o->l1_bytes, o->l2_bytes,
                                                 o->l3_bytes, o->streaming})
                .text);
}
