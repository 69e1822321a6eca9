/* From the outside in: tiles of rows, tiles of strips, chunks of k, strips, and a kernel's rows. */
#include "kernels/matmul/tiles.h"

#include <string.h>

#include "kernels/matmul/prepare.h"
#include "kernels/shared/index.h"
#include "kernels/shared/strided_copy.h"
#include "kernels/vector/prefetch.h"

/* The work on one tile of rows. It is large, so it takes no initialiser. */
typedef struct job {
    const call *call;
    const matmul_tiling *tiling;
    const matmul_stages *stages;
    char *area;
    matmul_part part;
    const char *weights;

    int64_t rows;
    const char **x;
    char **y;
    float *sums;
    bool many; /* the rows repay unpacking */
    bool ends; /* the sums are whole after the last chunk */
    int64_t chunk_k_blocks;

    epilogue epilogue;
    _Alignas(CACHE_LINE) float scales[STRIP], bias[STRIP];
    _Alignas(CACHE_LINE) int32_t weight_sums[STRIP];
} job;

static void start_job(job *j, const call *c, matmul_part part, int worker)
{
    const matmul_tiling *t = tiling_of(c);
    j->call = c;
    j->tiling = t;
    j->stages = stages_of(c);
    j->area = area_of(c, worker);
    j->part = part;
    j->weights = c->buffers[TK_MATMUL_W] + part.expert * t->w.expert_stride;
    j->x = (const char **)(j->area + t->x_pointers_offset);
    j->y = (char **)(j->area + t->y_pointers_offset);
}

/* Points at a tile's rows of y and of x. The rows that fill up the last kernel repeat the one
 * before them. */
static void hold_rows(job *j, range rows)
{
    const call *c = j->call;
    const matmul_tiling *t = j->tiling;
    cursor at;
    cursor_seek(&at, &t->y_rows, rows.first);
    j->rows = range_length(rows);
    for (int64_t i = 0; i < j->rows; i++, cursor_advance(&at, &t->y_rows, 1)) {
        int64_t row = rows.first + i;
        if (t->gather_dtype)
            row = read_index(c->buffers[TK_MATMUL_ROWS] + row * loops_inner(&t->gather).stride[0],
                             t->gather_dtype);
        j->x[i] = tk_prepared_row(c, j->area, row, i);
        j->y[i] = c->buffers[TK_MATMUL_Y] + at.offset[0];
    }
    for (int i = 0; i < MAX_KERNEL_ROWS; i++)
        j->x[j->rows + i] = j->x[j->rows - 1];
}

/* ---- Writing y ---- */

/* Gathers what the epilogue needs of a strip's outputs. Multiplying by 1 and adding -0 change
 * nothing. */
static void hold_columns(job *j, range panels)
{
    const matmul_tiling *t = j->tiling;
    const bool scaled = t->w.layout == TK_LAYOUT_INT8;
    const int64_t first = panels.first * PANEL, columns = min64(panels.end * PANEL, t->w.n) - first;
    j->epilogue = (epilogue){.columns = columns,
                             .y_offset = first * t->y_stride,
                             .weight_sums = t->x.has_zero_point ? j->weight_sums : NULL,
                             .planes = t->planes,
                             .plane_stride = t->plane_stride};
    if (!scaled && !t->bias_dtype)
        return;
    j->epilogue.scales = j->scales;
    j->epilogue.bias = j->bias;
    for (int i = 0; i < STRIP; i++) {
        j->scales[i] = 1;
        j->bias[i] = -0.0f;
    }
    for (int64_t i = 0; scaled && i < range_length(panels); i++) {
        const char *header = j->weights + (panels.first + i) * t->w.panel_bytes;
        memcpy(j->scales + i * PANEL, header, 4 * PANEL);
        memcpy(j->weight_sums + i * PANEL, header + INT8_SUMS_OFFSET, 4 * PANEL);
    }
    if (t->bias_dtype)
        tk_read_floats(j->stages->floats, j->bias,
                       j->call->buffers[TK_MATMUL_BIAS] + j->part.expert * t->bias_expert_stride +
                           first * t->bias_stride,
                       t->bias_dtype, t->bias_stride, columns);
}

static void write_rows(job *j, float *sums, int64_t first, int64_t count)
{
    const matmul_tiling *t = j->tiling;
    const int64_t size = dtype_bytes(t->y_dtype);
    j->epilogue.sums = sums;
    j->epilogue.rows = count;
    j->epilogue.x = j->x + first;
    j->epilogue.y = j->y + first;
    if (t->sum == INTEGER_SUM)
        j->stages->convert(&j->epilogue);
    if (t->y_stride == size) {
        j->stages->write(&j->epilogue, t->y_dtype);
        return;
    }
    copy_tile tile;
    epilogue row = j->epilogue;
    row.rows = 1;
    row.y = (char *const[]){tile.bytes};
    row.y_offset = 0;
    for (int64_t i = 0; i < count; i++, row.sums += STRIP) {
        j->stages->write(&row, t->y_dtype);
        copy_out(&tile, j->y[first + i] + j->epilogue.y_offset, t->y_stride, size, row.columns);
    }
}

/* The rows of y are far apart, so no hardware prefetcher asks for them while the kernel runs. */
static inline void prefetch_y(const job *j, int64_t first, int64_t count)
{
    const int64_t bytes = j->epilogue.columns * dtype_bytes(j->tiling->y_dtype);
    for (int64_t i = first; i < first + count; i++)
        prefetch_span(FOR_STORES, j->y[i], j->epilogue.y_offset, bytes);
}

/* ---- Chunks of strips ---- */

typedef struct strip_chunk {
    int64_t tile; /* the first panel of its tile */
    range panels, k_blocks;
} strip_chunk;

static range strip_from(const job *j, int64_t panel)
{
    return (range){panel, min64(panel + STRIP_PANELS, j->part.panels.end)};
}

/* No chunk crosses from one plane into the next. */
static range chunk_from(const job *j, int64_t k_block)
{
    const int64_t plane_end = (k_block / INTEGER_SPAN + 1) * INTEGER_SPAN;
    return (range){k_block,
                   min64(min64(k_block + j->chunk_k_blocks, plane_end), j->part.k_blocks.end)};
}

/* The one after the last has no panels. */
static strip_chunk next_chunk(const job *j, strip_chunk p)
{
    if (p.panels.end < min64(p.tile + j->tiling->tile_strips * STRIP_PANELS, j->part.panels.end))
        return (strip_chunk){p.tile, strip_from(j, p.panels.end), p.k_blocks};
    if (p.k_blocks.end < j->part.k_blocks.end)
        return (strip_chunk){p.tile, strip_from(j, p.tile), chunk_from(j, p.k_blocks.end)};
    return (strip_chunk){p.panels.end, strip_from(j, p.panels.end),
                         chunk_from(j, j->part.k_blocks.first)};
}

typedef struct micro_kernel {
    void (*run)(const product *p);
    int64_t rows;
} micro_kernel;

/* Where a kernel would be mostly padding, a smaller one does the rest. */
static inline micro_kernel kernel_for(const job *j, int64_t left)
{
    const matmul_geometry *g = matmul_geometry_of(j->call->plan);
    if (j->many && (left >= g->many.rows - 1 || left > g->few_rows))
        return (micro_kernel){j->stages->many, g->many.rows};
    const int rows = packed_kernel_rows(g, left);
    return (micro_kernel){rows == 1             ? j->stages->one
                          : rows == g->few_rows ? j->stages->few
                                                : j->stages->several,
                          rows};
}

static inline product product_of(const job *j, int64_t panel_count, range k_blocks)
{
    const matmul_tiling *t = j->tiling;
    return (product){&t->w,
                     .panel_count = (int)panel_count,
                     .k_blocks = k_blocks,
                     .at = seek_k_block(&t->w, k_blocks.first),
                     .unpacked = j->area + t->unpacked_offset,
                     .x = j->x,
                     .scales_offset = t->x.scales_offset,
                     .sums_offset = t->x.sums_offset};
}

static void multiply_chunk(job *j, strip_chunk now, strip_chunk next)
{
    const matmul_tiling *t = j->tiling;
    const packed_shape *w = &t->w;
    product p = product_of(j, range_length(now.panels), now.k_blocks);
    for (int i = 0; i < STRIP_PANELS; i++)
        p.panels[i] = j->weights + min64(now.panels.first + i, now.panels.end - 1) * w->panel_bytes;
    if (j->many && j->stages->unpack)
        j->stages->unpack(&p);

    /* The first calls share the prefetching of the next chunk, or of this one after the last. */
    next = range_length(next.panels) > 0 ? next : now;
    const int64_t start = seek_k_block(w, next.k_blocks.first).k_block,
                  bytes = seek_k_block(w, next.k_blocks.end).k_block - start;
    const int64_t calls = min64(PREFETCH_CALLS, ceil_div(j->rows, kernel_for(j, j->rows).rows));
    const int64_t per_k_block = ceil_div(bytes, calls * max64(1, range_length(now.k_blocks)));
    p.prefetch_at = (uintptr_t)j->weights + (uintptr_t)(next.panels.first * w->panel_bytes + start);

    const bool spans = t->sum == INTEGER_SUM && j->ends;
    const bool starts = now.k_blocks.first == j->part.k_blocks.first ||
                        (spans && now.k_blocks.first % INTEGER_SPAN == 0);
    const bool ends = j->ends && now.k_blocks.end == j->part.k_blocks.end;
    if (ends)
        hold_columns(j, now.panels);
    float *strip = j->sums + (now.panels.first - now.tile) / STRIP_PANELS * t->strip_stride;
    const int64_t plane = spans ? now.k_blocks.first / INTEGER_SPAN * t->plane_stride : 0;
    for (int64_t row = 0, turn = 0, rows; row < j->rows; row += rows, turn++) {
        const micro_kernel k = kernel_for(j, j->rows - row);
        rows = k.rows;
        const int64_t real = min64(rows, j->rows - row);
        float *sums =
            starts && ends && plane == 0 ? strip : strip + row * STRIP; /* stay in L1 if they can */
        p.sums = sums + plane;
        p.x = j->x + row;
        p.prefetch_bytes = turn < calls ? per_k_block : 0;
        if (starts)
            memset(p.sums, 0, (size_t)rows * STRIP * sizeof *sums);
        if (ends)
            prefetch_y(j, row, real);
        if (range_length(now.k_blocks) > 0)
            k.run(&p);
        p.prefetch_at += (uintptr_t)(p.prefetch_bytes * range_length(now.k_blocks));
        if (ends)
            write_rows(j, sums, row, real);
    }
}

/* ---- One row, in streams ---- */

/* Each half of the panels is one unbroken stream. If the second is a panel short, it repeats its
 * last. */
static void stream_row(job *j)
{
    const range all = j->part.panels;
    const int64_t middle = all.first + ceil_div(range_length(all), STREAMS_OF_ROW);
    _Alignas(CACHE_LINE) float strips[STREAMS_OF_ROW][STRIP] = {0}, sums[STREAMS_OF_ROW][PANEL];
    product p = product_of(j, STREAMS_OF_ROW, j->part.k_blocks);
    p.sums = sums[0];
    for (int64_t at = 0; all.first + at < middle; at += STRIP_PANELS) {
        const range panels[] = {{all.first + at, min64(all.first + at + STRIP_PANELS, middle)},
                                strip_from(j, middle + at)};
        for (int64_t i = 0; i < range_length(panels[0]); i++) {
            for (int s = 0; s < STREAMS_OF_ROW; s++)
                p.panels[s] =
                    j->weights + min64(panels[s].first + i, all.end - 1) * p.w->panel_bytes;
            memset(sums, 0, sizeof sums);
            j->stages->streaming(&p);
            for (int s = 0; s < STREAMS_OF_ROW; s++)
                memcpy(strips[s] + i * PANEL, sums[s], sizeof sums[s]);
        }
        for (int s = 0; s < STREAMS_OF_ROW && range_length(panels[s]) > 0; s++) {
            hold_columns(j, panels[s]);
            write_rows(j, strips[s], 0, 1);
        }
    }
}

/* ---- Parts ---- */

static float *shared_sums(const job *j, int plane, int64_t row)
{
    return (float *)(j->call->workspace + j->tiling->shared_sums_offset) +
           plane * j->tiling->plane_stride + row * STRIP;
}

/* An expert's tiles are of equal height. */
static range tile_from(const job *j, int64_t row)
{
    const int64_t left = j->part.rows.end - row, tiles = ceil_div(left, j->tiling->tile_rows);
    return (range){
        row,
        row + (tiles > 1 ? round_up(ceil_div(left, tiles), j->call->plan->geometry->rows) : left)};
}

void tk_matmul_part(const call *c, matmul_part part, const task *k)
{
    job j;
    start_job(&j, c, part, k->worker);
    j.ends = c->plan->split != MATMUL_DEPTH;
    for (range rows = tile_from(&j, part.rows.first); range_length(rows) > 0;
         rows = tile_from(&j, rows.end)) {
        hold_rows(&j, rows);
        if (j.rows == 1 && j.tiling->streams) {
            stream_row(&j);
            continue;
        }
        j.sums = j.ends ? (float *)j.area : shared_sums(&j, k->block, rows.first);
        j.many = j.rows > j.tiling->most_packed_rows;
        j.chunk_k_blocks = j.many ? j.tiling->unpacked_chunk_k_blocks : j.tiling->chunk_k_blocks;
        strip_chunk next = {part.panels.first, strip_from(&j, part.panels.first),
                            chunk_from(&j, part.k_blocks.first)};
        while (range_length(next.panels) > 0) {
            const strip_chunk now = next;
            next = next_chunk(&j, now);
            multiply_chunk(&j, now, next);
        }
    }
}

void tk_matmul_join(const call *c, matmul_part part, const task *k)
{
    job j;
    start_job(&j, c, part, k->worker);
    for (range rows = tile_from(&j, part.rows.first); range_length(rows) > 0;
         rows = tile_from(&j, rows.end)) {
        hold_rows(&j, rows);
        for (int64_t panel = part.panels.first; panel < part.panels.end; panel += STRIP_PANELS) {
            hold_columns(&j, strip_from(&j, panel));
            write_rows(
                &j, shared_sums(&j, 0, rows.first) + panel / STRIP_PANELS * j.tiling->strip_stride,
                0, j.rows);
        }
    }
}
