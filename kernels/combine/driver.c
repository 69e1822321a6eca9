/* combine's driver. */
#include "kernels/combine/combine_stages.h"
#include "kernels/shared/index.h"
#include "kernels/shared/strided_copy.h"
#include "kernels/vector/prefetch.h"

enum { TILE_COLUMNS = COPY_TILE_BYTES / 4 };

static const char *row_of(const call *c, int64_t token, int64_t k, int64_t column)
{
    const operand *of = ((const combine_tiling *)tiling_of(c))->tensors;
    return c->buffers[TK_COMBINE_Y] +
           index_at(c->buffers[TK_COMBINE_PLACES], &of[TK_COMBINE_PLACES], token, k) *
               of[TK_COMBINE_Y].stride[0] +
           column * of[TK_COMBINE_Y].stride[1];
}

/* Strided rows go one at a time, through a copy. */
static void combine_tile(const call *c, int64_t token, range columns)
{
    const combine_tiling *t = tiling_of(c);
    const combine_stages *stages = stages_of(c);
    const operand *y = &t->tensors[TK_COMBINE_Y], *weights = &t->tensors[TK_COMBINE_WEIGHTS],
                  *out = &t->tensors[TK_COMBINE_OUT];
    const int64_t n = range_length(columns), size = dtype_bytes(y->dtype);
    _Alignas(CACHE_LINE) float sums[TILE_COLUMNS];
    copy_tile copy;
    weighted_rows some;
    int64_t k = 0;
    if (out->stride[1] == dtype_bytes(out->dtype)) /* it comes while the rows are added */
        prefetch_span(TO_L2, c->buffers[TK_COMBINE_OUT], offset_at(out, token, columns.first),
                      n * out->stride[1]);
    do {
        some.continued = k > 0;
        for (some.count = 0; k < t->top_k && some.count < (y->stride[1] == size ? ROWS_AT_ONCE : 1);
             k++) {
            some.rows[some.count] =
                copy_in(&copy, row_of(c, token, k, columns.first), y->stride[1], size, n);
            some.next[some.count] = row_of(c, min64(token + 1, t->tokens - 1), k, columns.first);
            some.weights[some.count++] =
                *(const float *)(c->buffers[TK_COMBINE_WEIGHTS] + offset_at(weights, token, k));
        }
        stages->add(sums, &some, n);
    } while (k < t->top_k);
    tk_write_floats(stages->floats,
                    c->buffers[TK_COMBINE_OUT] + offset_at(out, token, columns.first), out->dtype,
                    out->stride[1], sums, n);
}

static void run(const call *c, const task *k)
{
    const combine_tiling *t = tiling_of(c);
    const range share = units_of(c, k);
    const bool by_tokens = c->plan->split == COMBINE_TOKENS;
    const range tokens = by_tokens ? share : (range){0, t->tokens};
    const range columns =
        by_tokens ? (range){0, t->columns} : items_of(share, COMBINE_STRIP, t->columns);
    for (int64_t token = tokens.first; token < tokens.end && t->columns > 0; token++)
        for (int64_t at = columns.first; at < columns.end; at += TILE_COLUMNS)
            combine_tile(c, token, (range){at, min64(at + TILE_COLUMNS, columns.end)});
}

static tk_status check(call *c, tk_error *error)
{
    const combine_tiling *t = tiling_of(c);
    return tk_check_index_matrix(c->buffers[TK_COMBINE_PLACES], &t->tensors[TK_COMBINE_PLACES],
                                 "places", t->top_k ? t->tokens : 0, t->top_k, t->rows, "rows of y",
                                 error);
}

const driver tk_combine_driver = {.check = check, .run = run};
