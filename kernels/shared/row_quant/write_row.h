/* Writing a row of t as y, with its scales. */
#ifndef KERNELS_SHARED_ROW_QUANT_WRITE_ROW_H
#define KERNELS_SHARED_ROW_QUANT_WRITE_ROW_H

#include "kernels/shared/row_quant/row_scale.h"
#include "kernels/shared/row_quant/walk.h"

static inline char *y_at(const walk *w, range tile)
{
    const row_quant_tiling *t = w->tiling;
    return w->starts[QUANT_AT_Y] +
           (tile.first ? bytes_of(t->out_dtype, tile.first) * t->y_stride : 0);
}

/* Where the next row starts, or what follows the part of this one that has been prefetched. Two
 * streams of operands keep memory busy enough as it is. */
static inline const void *operands_after(const walk *w, range tile)
{
    const row_quant_tiling *t = w->tiling;
    const operand_layout *a = &t->operands[0];
    if (t->operands[1].size != 0 || t->band_rows)
        return w->t;
    const int64_t on = scales_rows(t)
                           ? loops_inner(&t->rows).stride[QUANT_AT_A] + tile.first * a->stride
                           : tile.end * a->stride + OPERAND_PREFETCH_BYTES;
    return (const void *)((uintptr_t)w->call->buffers[a->tensor] +
                          (uintptr_t)(w->at.offset[QUANT_AT_A] + a->offset + on));
}

static inline writing writing_of(walk *w, float *t, range tile)
{
    return (writing){copy_dst(&w->y, y_at(w, tile), w->tiling->y_stride, 1),
                     t,
                     range_length(tile),
                     w->tiling->streaming,
                     operands_after(w, tile),
                     .multiplier = 1};
}

static inline void finish_tile(walk *w, range tile)
{
    if (w->tiling->y_stride != 1)
        copy_out(&w->y, y_at(w, tile), w->tiling->y_stride, 1, range_length(tile));
}

static inline char *scale_of_row(const walk *w)
{
    return w->call->buffers[QUANT_SCALE] + w->at.offset[QUANT_AT_SCALE];
}

/* ---- Tiles that stand alone ---- */

static inline void write_static(walk *w, float *t, range tile)
{
    writing out = writing_of(w, t, tile);
    out.offsets = factors_at(w, QUANT_OFFSETS, tile);
    w->writer->shifted(&out);
    finish_tile(w, tile);
}

static inline void write_floats(walk *w, float *t, range tile)
{
    const int64_t stride = w->tiling->y_stride, size = w->tiling->y_size;
    char *y = w->starts[QUANT_AT_Y] + tile.first * stride;
    w->writer->scaled(&(const writing){copy_dst(&w->y, y, stride, size), t, range_length(tile),
                                       w->tiling->streaming});
    copy_out(&w->y, y, stride, size, range_length(tile));
}

static inline void write_blocks(walk *w, float *t, range tile)
{
    const int64_t size = w->tiling->block_size, stride = w->tiling->scale_stride;
    const int shift = __builtin_ctzll((uint64_t)size);
    writing out = writing_of(w, t, tile);
    out.block_size = size;
    out.rule = &w->tiling->rule;
    out.scales = w->scales;
    w->writer->blocks(&out);
    finish_tile(w, tile);
    if (stride)
        tk_copy_strided(scale_of_row(w) + (tile.first >> shift) * stride, stride,
                        (const char *)w->scales, 4, 4, (out.count + size - 1) >> shift);
}

/* `t` is the tile's. */
static inline void write_tile(walk *w, float *t, range tile)
{
    if (w->tiling->mode == TK_STATIC)
        write_static(w, t, tile);
    else if (w->tiling->y_size > 1)
        write_floats(w, t, tile);
    else
        write_blocks(w, t, tile);
}

/* ---- Rows under one scale ---- */

static inline void write_scale(const walk *w, row_scale s)
{
    *(float *)scale_of_row(w) = stored_scale(&w->tiling->rule, s);
    if (w->tiling->mode == TK_ASYMMETRIC)
        write_zero_points(w->call, w->row, &s.zero_point, 1);
}

static inline void write_row(walk *w, float *t, row_extremes seen)
{
    const scale_rule *rule = &w->tiling->rule;
    const bool asymmetric = w->tiling->mode == TK_ASYMMETRIC;
    const float absmax = float_of(seen.absmax);
    const row_scale s = asymmetric ? asymmetric_scale(rule, seen.absmax, seen.least, seen.largest)
                                   : symmetric_scale(rule, seen.absmax);
    if (s.multiplier == 0)
        memset(t + w->columns.first, 0, (size_t)range_length(w->columns) * sizeof *t);
    if (w->columns.first == 0)
        write_scale(w, s);
    if (asymmetric)
        repeat_value(w->one_offset, s.zero_point);

    EACH_TILE (tile, w) {
        writing out = writing_of(w, t + tile.first, tile);
        out.multiplier = s.multiplier;
        out.offsets = (factors){w->one_offset, 0};
        (asymmetric || absmax > rule->ceiling ? w->writer->shifted : w->writer->scaled)(&out);
        finish_tile(w, tile);
    }
}

#endif
