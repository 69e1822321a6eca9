/* pack_weights's driver: brings tiles of 16 rows to the stage, and writes the scales of codes. */
#include <string.h>

#include "kernels/pack_weights/pack_stages.h"
#include "kernels/shared/row_quant/row_scale.h"
#include "kernels/shared/strided_copy.h"
#include "kernels/vector/prefetch.h"

/* The work on one panel. It is large, so it takes no initialiser. */
typedef struct job {
    const call *call;
    const pack_tiling *tiling;
    const pack_stages *stages;
    int64_t expert, first_row, rows;
    char *panel;
    float multipliers[PANEL]; /* from floats to int8 */
    _Alignas(CACHE_LINE) float tile[PANEL][K_SUPERBLOCK];
    _Alignas(CACHE_LINE) float row[K_SUPERBLOCK];
} job;

static const char *input_at(const call *c, int tensor, int64_t expert, int64_t row, int64_t column)
{
    const operand *in = &((const pack_tiling *)tiling_of(c))->inputs[tensor];
    return c->buffers[tensor] + expert * in->stride[ALONG_EXPERTS] +
           row * in->stride[ALONG_OUTPUTS] + column * in->stride[ALONG_COLUMNS];
}

static const char *element(const job *j, int tensor, int64_t row, int64_t column)
{
    return input_at(j->call, tensor, j->expert, j->first_row + row, column);
}

static range tile_from(const packed_shape *w, int64_t k)
{
    return (range){k, min64(k + K_SUPERBLOCK, w->k)};
}

/* ---- Floats ---- */

static void read_floats(const job *j, float *to, int64_t row, range ks)
{
    const operand *in = &j->tiling->inputs[TK_PACK_WEIGHTS_WEIGHT];
    tk_read_floats(j->stages->floats, to, element(j, TK_PACK_WEIGHTS_WEIGHT, row, ks.first),
                   in->dtype, in->stride[ALONG_COLUMNS], range_length(ks));
}

/* int8's scales, as quantize would find them. */
static void measure_rows(job *j, float *scales)
{
    const packed_shape *w = &j->tiling->w;
    const scale_rule rule = tk_scale_rule(TK_INT8, (tk_scalar){0}, (tk_scalar){0}, false);
    for (int64_t row = 0; row < j->rows; row++) {
        int32_t absmax = 0;
        for (range ks = tile_from(w, 0); range_length(ks) > 0; ks = tile_from(w, ks.end)) {
            read_floats(j, j->row, row, ks);
            const reading r = {.a = j->row, .count = range_length(ks)};
            absmax = (int32_t)max64(absmax, j->stages->quantiser->read[0](j->row, &r));
        }
        const row_scale s = symmetric_scale(&rule, absmax);
        j->multipliers[row] = s.multiplier;
        scales[row] = s.scale;
    }
}

static void copy_floats(job *j, int64_t row, range ks)
{
    if (j->tiling->w.layout != TK_LAYOUT_INT8) {
        read_floats(j, j->tile[row], row, ks);
        return;
    }
    read_floats(j, j->row, row, ks);
    if (j->multipliers[row] == 0)
        memset(j->row, 0, sizeof j->row);
    j->stages->quantiser->writers->of[TK_INT8].scaled(
        &(const writing){j->tile[row], j->row, range_length(ks), .prefetch_at = j->row,
                         .multiplier = j->multipliers[row]});
}

/* ---- Tiles ---- */

/* Those of the tensor, where ggml's blocks are bytes. */
static range columns_of(const pack_tiling *t, range ks)
{
    const int64_t group = t->w.group_k_blocks * K_BLOCK,
                  bytes = formats[t->w.layout].about.ggml_bytes;
    return t->form == FROM_GGML ? (range){ks.first / group * bytes, ks.end / group * bytes} : ks;
}

/* Points the tile at the caller's rows if they are whole and contiguous, and else at a copy. */
static void bring_rows(job *j, pack_tile *tile, range ks)
{
    const pack_tiling *t = j->tiling;
    const operand *in = &t->inputs[TK_PACK_WEIGHTS_WEIGHT];
    const bool whole = j->rows == PANEL && ks.end % K_BLOCK == 0;
    const range columns = columns_of(t, ks);
    const bool as_they_are =
        t->form != FROM_FLOATS || (in->dtype == TK_F32 && t->w.layout != TK_LAYOUT_INT8);
    if (whole && as_they_are && in->stride[ALONG_COLUMNS] == dtype_bytes(in->dtype)) {
        tile->rows = element(j, TK_PACK_WEIGHTS_WEIGHT, 0, columns.first);
        tile->stride = in->stride[ALONG_OUTPUTS];
        return;
    }
    if (!whole)
        memset(j->tile, 0, sizeof j->tile);
    for (int64_t row = 0; row < j->rows; row++) {
        if (t->form == FROM_FLOATS)
            copy_floats(j, row, ks);
        else
            tk_copy_strided((char *)j->tile[row], 1,
                            element(j, TK_PACK_WEIGHTS_WEIGHT, row, columns.first),
                            in->stride[ALONG_COLUMNS], 1, range_length(columns));
    }
    tile->rows = (const char *)j->tile;
    tile->stride = sizeof *j->tile;
}

/* ---- Headers that the stages do not write ---- */

/* The stage adds to the sums, tile by tile. */
static void write_int8_header(job *j)
{
    const operand *in = &j->tiling->inputs[TK_PACK_WEIGHTS_SCALES];
    float header[2 * PANEL] = {0};
    if (j->tiling->form == FROM_FLOATS)
        measure_rows(j, header);
    else
        tk_read_floats(j->stages->floats, header, element(j, TK_PACK_WEIGHTS_SCALES, 0, 0),
                       in->dtype, in->stride[ALONG_OUTPUTS], j->rows);
    j->stages->floats->narrow(j->panel, TK_F32, header, COUNT_OF(header));
}

static void write_group_headers(const job *j)
{
    const packed_shape *w = &j->tiling->w;
    for (int64_t group = 0; group < w->k / w->group_size; group++) {
        char *field = memset(j->panel + group * w->group_bytes, 0, (size_t)w->header_bytes);
        for (int tensor = TK_PACK_WEIGHTS_SCALES; tensor <= TK_PACK_WEIGHTS_ZERO_POINTS; tensor++) {
            const operand *in = &j->tiling->inputs[tensor];
            if (!in->dtype)
                continue;
            const int64_t size = dtype_bytes(in->dtype);
            tk_copy_strided(field, size, element(j, tensor, 0, group), in->stride[ALONG_OUTPUTS],
                            size, j->rows);
            field += PANEL * size;
        }
    }
}

/* ---- Blocks ---- */

/* A tile reads a little of 16 rows, which are more streams than the hardware follows. So it asks
 * for as many bytes of the next panel's rows, in order, and for the next tile's output. */
static void prefetch_for(const job *j, range ks)
{
    const packed_shape *w = &j->tiling->w;
    const operand *in = &j->tiling->inputs[TK_PACK_WEIGHTS_WEIGHT];
    const range columns = columns_of(j->tiling, ks);
    if (in->stride[ALONG_COLUMNS] == dtype_bytes(in->dtype))
        prefetch_span(TO_L2, element(j, TK_PACK_WEIGHTS_WEIGHT, 0, 0),
                      PANEL *
                          (in->stride[ALONG_OUTPUTS] + columns.first * in->stride[ALONG_COLUMNS]),
                      PANEL * range_length(columns) * in->stride[ALONG_COLUMNS]);
    const int64_t first = seek_k_block(w, ks.end / K_BLOCK).k_block,
                  end = seek_k_block(w, (ks.end + K_SUPERBLOCK) / K_BLOCK).k_block;
    prefetch_span(TO_L2, j->panel, first, end - first);
}

static void pack_panel(job *j, int64_t panel)
{
    const packed_shape *w = &j->tiling->w;
    j->first_row = panel * PANEL;
    j->rows = min64(PANEL, w->n - j->first_row);
    j->panel = j->call->buffers[TK_PACK_WEIGHTS_PACKED] + j->expert * w->expert_stride +
               panel * w->panel_bytes;
    if (w->layout == TK_LAYOUT_INT8)
        write_int8_header(j);
    else if (has_group_size(w->layout))
        write_group_headers(j);
    for (range ks = tile_from(w, 0); range_length(ks) > 0; ks = tile_from(w, ks.end)) {
        pack_tile tile = {w, j->panel, ks.first / K_BLOCK, ceil_div(range_length(ks), K_BLOCK)};
        prefetch_for(j, ks);
        bring_rows(j, &tile, ks);
        j->stages->pack(&tile);
    }
    if (panel == w->panels - 1)
        memset(j->panel + w->panel_bytes, 0, (size_t)(w->bytes - w->panels * w->panel_bytes));
}

static void run(const call *c, const task *k)
{
    job j;
    j.call = c;
    j.tiling = tiling_of(c);
    j.stages = stages_of(c);
    const packed_shape *w = &j.tiling->w;
    if (k->block == 0 && k->piece == 0 && j.tiling->packing_stride)
        tk_copy_strided(c->buffers[TK_PACK_WEIGHTS_PACKING], j.tiling->packing_stride,
                        (const char *)(const int64_t[]){w->layout, w->n, w->k, w->group_size}, 8, 8,
                        4);
    const range share = units_of(c, k);
    for (int64_t unit = share.first; unit < share.end; unit++) {
        j.expert = unit / w->panels;
        pack_panel(&j, unit % w->panels);
    }
}

static tk_status check(call *c, tk_error *error)
{
    const pack_tiling *t = tiling_of(c);
    const pack_stages *stages = stages_of(c);
    const int64_t rows = has_group_size(t->w.layout) && t->w.k > 0 ? t->w.experts * t->w.n : 0;
    for (int64_t row = 0; row < rows; row++) {
        const char *codes = input_at(c, TK_PACK_WEIGHTS_WEIGHT, row / t->w.n, row % t->w.n, 0);
        const int64_t stride = t->inputs[TK_PACK_WEIGHTS_WEIGHT].stride[ALONG_COLUMNS];
        if (stride == 1 && stages->fit_4_bits(codes, t->w.k))
            continue;
        for (int64_t k = 0; k < t->w.k; k++)
            if ((uint8_t)codes[k * stride] > 15)
                return FAIL(error, TK_ERROR_ARGUMENT,
                            "weight has the code %d in row %" PRId64 ", column %" PRId64
                            ", but 4-bit codes are from 0 to 15, one to a byte",
                            (uint8_t)codes[k * stride], row, k);
    }
    return TK_OK;
}

const driver tk_pack_weights_driver = {.check = check, .run = run};
