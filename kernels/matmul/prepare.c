#include "kernels/matmul/prepare.h"

#include <string.h>

#include "kernels/shared/row_quant/row_scale.h"
#include "kernels/shared/strided_copy.h"

typedef struct row_job {
    const matmul_tiling *tiling;
    const matmul_stages *stages;
    const char *x;
    char *codes;
    float *scales;
} row_job;

static void fill_scales(float *scales, int64_t count, float scale)
{
    for (int64_t b = 0; b < count; b++)
        scales[b] = scale;
}

/* ---- Codes ---- */

static void copy_q8_K(char *codes, float *scales, const char *x, int64_t k)
{
    for (int64_t at = 0; at < k; at += K_SUPERBLOCK, x += dtype_bytes(TK_Q8_K)) {
        memcpy(codes + at, x + sizeof(float), K_SUPERBLOCK);
        fill_scales(scales + at / K_BLOCK, K_SUPERBLOCK / K_BLOCK, *(const float *)x);
    }
}

static void copy_q8_0(const row_job *j)
{
    const int64_t k_blocks = j->tiling->w.k_blocks, size = dtype_bytes(TK_Q8_0);
    tk_read_floats(j->stages->floats, j->scales, j->x, TK_F16, size, k_blocks);
    for (int64_t b = 0; b < k_blocks; b++)
        memcpy(j->codes + b * K_BLOCK, j->x + b * size + 2, K_BLOCK);
}

static void copy_codes(const row_job *j, const char *scale, const char *zero_point)
{
    const activations *a = &j->tiling->x;
    const packed_shape *w = &j->tiling->w;
    if (a->stride == 1)
        memcpy(j->codes, j->x, (size_t)w->k);
    else
        tk_copy_strided(j->codes, 1, j->x, a->stride, 1, w->k);
    static const float one = 1;
    scale = a->has_scale ? scale : (const char *)&one;
    row_header *header = header_of(j->codes);
    header->scale = *(const float *)scale;
    if (a->has_zero_point)
        header->zero_point =
            (int64_t) * (const int32_t *)zero_point - (a->dtype == TK_UINT8 ? 128 : 0);
    if (j->tiling->sum != BLOCK_SUMS)
        return;
    if (a->scale_k_blocks == 1 && a->scale_stride == sizeof(float))
        memcpy(j->scales, scale, (size_t)w->k_blocks * sizeof(float));
    else
        for (int64_t b = 0; b < w->k_blocks; b += a->scale_k_blocks, scale += a->scale_stride)
            fill_scales(j->scales + b, min64(a->scale_k_blocks, w->k_blocks - b),
                        *(const float *)scale);
}

/* ---- Floats, quantised by quantize's own stages ---- */

static void quantise_whole(const row_job *j, float *t)
{
    const activations *a = &j->tiling->x;
    const int64_t k = j->tiling->w.k;
    const bool plain = a->dtype == TK_F32 && a->stride == 4;
    if (!plain)
        tk_read_floats(j->stages->floats, t, j->x, a->dtype, a->stride, k);
    const row_scale s = symmetric_scale(
        &j->tiling->rule, j->stages->quantiser->read[0](
                              t, &(const reading){plain ? (const void *)j->x : t, .count = k}));
    if (s.multiplier == 0)
        memset(t, 0, (size_t)k * sizeof *t);
    j->stages->quantiser->writers->of[TK_INT8].scaled(
        &(const writing){j->codes, t, k, .prefetch_at = t, .multiplier = s.multiplier});
    header_of(j->codes)->scale = s.scale;
}

static void quantise_blocks(const row_job *j)
{
    const activations *a = &j->tiling->x;
    const packed_shape *w = &j->tiling->w;
    const writers *to = j->stages->quantiser->writers;
    _Alignas(CACHE_LINE) float t[T_TILE_COLUMNS];
    _Alignas(CACHE_LINE) char q8_K[T_TILE_COLUMNS * 2];
    for (int64_t at = 0; at < w->k; at += T_TILE_COLUMNS) {
        const int64_t count = min64(T_TILE_COLUMNS, w->k - at);
        tk_read_floats(j->stages->floats, t, j->x + at * a->stride, a->dtype, a->stride, count);
        writing out = {j->codes + at,
                       t,
                       count,
                       .prefetch_at =
                           (const void *)((uintptr_t)j->x + (uintptr_t)((at + count) * a->stride)),
                       .block_size = K_BLOCK,
                       .rule = &j->tiling->rule,
                       .scales = j->scales + at / K_BLOCK};
        if (formats[w->layout].about.x_dtype == TK_Q8_K) {
            out.y = q8_K;
            to->of[TK_Q8_K].blocks(&out);
            copy_q8_K(j->codes + at, out.scales, q8_K, count);
        } else {
            to->of[TK_INT8].blocks(&out);
        }
    }
}

static void prepare_row(const call *c, char *codes, int64_t row, char *area)
{
    const matmul_tiling *t = tiling_of(c);
    const activations *a = &t->x;
    cursor at;
    cursor_seek(&at, &a->rows, row);
    const row_job j = {t, stages_of(c), c->buffers[TK_MATMUL_X] + at.offset[MATMUL_AT_X], codes,
                       (float *)(codes + a->scales_offset)};
    if (t->sum == FLOAT_SUM) {
        tk_read_floats(j.stages->floats, (float *)codes, j.x, a->dtype, a->stride, t->w.k);
        return;
    }
    header_of(codes)->zero_point = 0;
    if (a->dtype == TK_Q8_K)
        copy_q8_K(codes, j.scales, j.x, t->w.k);
    else if (a->dtype == TK_Q8_0)
        copy_q8_0(&j);
    else if (a->dtype == TK_INT8 || a->dtype == TK_UINT8)
        copy_codes(&j, c->buffers[TK_MATMUL_SCALE] + at.offset[MATMUL_AT_SCALE],
                   c->buffers[TK_MATMUL_ZERO_POINT] + at.offset[MATMUL_AT_ZERO_POINT]);
    else if (t->sum == INTEGER_SUM)
        quantise_whole(&j, (float *)(area + t->floats_offset));
    else
        quantise_blocks(&j);
    const bool flip = a->dtype == TK_UINT8;
    memset(codes + t->w.k, flip ? 0x80 : 0, (size_t)(a->scales_offset - t->w.k));
    if (flip)
        j.stages->flip_signs(codes, t->w.k_blocks);
    j.stages->sum_codes(codes, t->w.k_blocks, a);
}

/* ---- Where prepared rows are kept ---- */

static char *codes_in(const matmul_tiling *t, char *rows, int64_t row)
{
    return rows + row * t->row_bytes + CACHE_LINE;
}

void tk_prepare_shared_rows(const call *c, char *area, range rows)
{
    const matmul_tiling *t = tiling_of(c);
    for (int64_t row = rows.first; row < rows.end; row++)
        prepare_row(c, codes_in(t, c->workspace + t->shared_x_offset, row), row, area);
}

void tk_forget_rows(const call *c, char *area)
{
    const matmul_tiling *t = tiling_of(c);
    memset(area + t->slot_rows_offset, -1, (size_t)t->slots * sizeof(int64_t));
}

const char *tk_prepared_row(const call *c, char *area, int64_t row, int64_t place)
{
    const matmul_tiling *t = tiling_of(c);
    if (t->shares_x)
        return codes_in(t, c->workspace + t->shared_x_offset, row);
    const int64_t slot = t->slots == t->x.rows.count ? row : place;
    int64_t *held = (int64_t *)(area + t->slot_rows_offset) + slot;
    char *codes = codes_in(t, area + t->slots_offset, slot);
    if (*held != row)
        prepare_row(c, codes, row, area);
    *held = row;
    return codes;
}
