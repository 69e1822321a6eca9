/* pool's driver. */
#include <math.h>
#include <string.h>

#include "kernels/pool/pool_stages.h"
#include "kernels/shared/index.h"
#include "kernels/shared/strided_copy.h"

static int64_t length_of(const call *c, int64_t sequence)
{
    const operand *lengths = &((const pool_tiling *)tiling_of(c))->tensors[TK_POOL_LENGTHS];
    return lengths->dtype ? index_at(c->buffers[TK_POOL_LENGTHS], lengths, sequence, 0) : 1;
}

/* Adds a row to v, or keeps the larger values. */
static void take_row(const call *c, float *v, const char *row, float weight)
{
    const pool_tiling *t = tiling_of(c);
    const pool_stages *stages = stages_of(c);
    const operand *x = &t->tensors[TK_POOL_X];
    copy_tile tile;
    for (int64_t at = 0, n; at < t->columns; at += n) {
        n = min64(t->columns - at, COPY_TILE_BYTES / 4);
        const void *run =
            copy_in(&tile, row + at * x->stride[1], x->stride[1], dtype_bytes(x->dtype), n);
        if (t->mode == TK_POOL_MAX)
            stages->keep_larger(v + at, run, n);
        else
            stages->add(v + at, run, weight, n);
    }
}

/* `first` is the sequence's first row, v is zeros, and there is a position to pool. */
static void pool_rows(const call *c, float *v, const char *first, range positions)
{
    const pool_tiling *t = tiling_of(c);
    const pool_stages *stages = stages_of(c);
    const operand *x = &t->tensors[TK_POOL_X];
    if (t->mode == TK_POOL_FIRST || t->mode == TK_POOL_LAST || t->mode == TK_POOL_MAX) {
        const int64_t taken = t->mode == TK_POOL_LAST ? positions.end - 1 : positions.first;
        tk_read_floats(stages->floats, v, first + taken * x->stride[0], x->dtype, x->stride[1],
                       t->columns);
        for (int64_t p = taken + 1; t->mode == TK_POOL_MAX && p < positions.end; p++)
            take_row(c, v, first + p * x->stride[0], 1);
        return;
    }
    double total = 0;
    for (int64_t p = positions.first; p < positions.end; p++) {
        const float weight = t->mode == TK_POOL_WEIGHTED_MEAN ? (float)(p + 1) : 1;
        take_row(c, v, first + p * x->stride[0], weight);
        total += weight;
    }
    stages->divide(v, t->mode == TK_POOL_MEAN_SQRT ? sqrtf((float)total) : (float)total,
                   t->columns);
}

static void run(const call *c, const task *k)
{
    const pool_tiling *t = tiling_of(c);
    const pool_stages *stages = stages_of(c);
    const operand *x = &t->tensors[TK_POOL_X], *out = &t->tensors[TK_POOL_OUT];
    if (t->row_bytes == 0)
        return;
    const range share = units_of(c, k);
    float *v = (float *)(c->workspace + k->worker * t->row_bytes);
    int64_t token = t->tensors[TK_POOL_LENGTHS].dtype ? 0 : share.first;
    for (int64_t s = token; s < share.first; s++)
        token += length_of(c, s);
    for (int64_t s = share.first; s < share.end; token += length_of(c, s++)) {
        const range positions = {t->skip, length_of(c, s)};
        memset(v, 0, (size_t)t->row_bytes);
        if (positions.first < positions.end)
            pool_rows(c, v, c->buffers[TK_POOL_X] + offset_at(x, token, 0), positions);
        if (t->normalize) {
            const float length = sqrtf(stages->sum_squares(v, t->columns));
            stages->divide(v, length < 1e-12f ? 1e-12f : length, t->columns);
        }
        tk_write_floats(stages->floats, c->buffers[TK_POOL_OUT] + offset_at(out, s, 0), out->dtype,
                        out->stride[1], v, t->columns);
    }
}

static tk_status check(call *c, tk_error *error)
{
    const pool_tiling *t = tiling_of(c);
    int64_t left = t->tokens;
    for (int64_t s = 0; t->tensors[TK_POOL_LENGTHS].dtype && s < t->sequences; s++) {
        const int64_t length = length_of(c, s);
        if (length < 0 || length > left)
            return FAIL(error, TK_ERROR_INDEX,
                        "lengths[%" PRId64 "] is %" PRId64 ", but it must be from 0 to %" PRId64
                        ", the rows of x that are left",
                        s, length, left);
        left -= length;
    }
    return TK_OK;
}

const driver tk_pool_driver = {.check = check, .run = run};
