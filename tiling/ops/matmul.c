/* matmul's cache blocking, splits and descriptor. */
#include "tiling/ops/matmul.h"

#include "tiling/shared/area_gap.h"
#include "tiling/shared/row_quant.h"
#include "tiling/shared/scaled_rows.h"

#include <math.h>

static const matmul_tiling *tiling(const plan *p)
{
    return (const matmul_tiling *)p->tiling;
}

/* An empty y is no work, however long its other side. */
static int64_t rows_of(const plan *p)
{
    return tiling(p)->w.n > 0 ? tiling(p)->y_rows.count : 0;
}

static bool hides_decoding(const plan *p)
{
    return p->budget.costs->core.vector_units > 1;
}

static int64_t most_packed_rows(const plan *p)
{
    const matmul_geometry *g = matmul_geometry_of(p);
    return hides_decoding(p) ? g->most_hidden_rows : g->most_packed_rows;
}

/* Whether the weights do, for so many rows. */
static bool stay_packed(const plan *p, int64_t rows)
{
    return rows <= most_packed_rows(p);
}

/* Of a prepared row. An odd number of lines keeps the rows out of each other's cache sets. */
static int64_t row_bytes(const plan *p)
{
    const matmul_tiling *t = tiling(p);
    const int64_t sums = round_up(t->w.k_blocks, PANEL) * matmul_geometry_of(p)->sums_bytes;
    return round_up(CACHE_LINE + t->x.sums_offset + sums, CACHE_LINE) | CACHE_LINE;
}

/* ---- Cache blocking ---- */

/* Cuts `count` into equal runs of at most about `most`, each a multiple of `grain`. */
static int64_t even_length(int64_t count, int64_t most, int64_t grain)
{
    const int64_t runs = max64(1, ceil_div(count, max64(grain, most / grain * grain)));
    return max64(grain, round_up(ceil_div(count, runs), grain));
}

/* A chunk of a strip stays in L1 while every row goes by. Those rows and their sums are little, so
 * an unpacked chunk may take more than a tile's usual share. A packed one shares that with the next
 * chunk, which is on its way, unless it too may serve many rows. */
static int64_t chunk_k_blocks(const plan *p, bool unpacked)
{
    const matmul_tiling *t = tiling(p);
    const int64_t fitting = unpacked
                                ? p->budget.tile_bytes * 4 / 3 / (STRIP * p->geometry->column_bytes)
                                : p->budget.tile_bytes / (hides_decoding(p) ? 1 : 2) /
                                      (STRIP_PANELS * k_block_bytes_of(t->w.layout));
    const matmul_geometry *g = matmul_geometry_of(p);
    return even_length(t->w.k_blocks, g->longest_chunk ? min64(fitting, g->longest_chunk) : fitting,
                       g->chunk_grain);
}

/* A chunk of a tile's rows stays in a quarter of L2 while every strip goes by. Each tile of rows
 * unpacks the weights again, which is under 1% of the work from MOST_TILE_ROWS on. */
static int64_t tile_rows(const plan *p, int64_t rows)
{
    enum { MOST_TILE_ROWS = 512 };
    if (rows <= p->geometry->rows)
        return p->geometry->rows;
    const int64_t chunk_bytes =
        chunk_k_blocks(p, true) * K_BLOCK * (tiling(p)->sum == FLOAT_SUM ? 4 : 1);
    return even_length(rows, min64(MOST_TILE_ROWS, p->budget.l2_bytes / 4 / chunk_bytes),
                       p->geometry->rows);
}

/* A tile's sums stay in another quarter. If all of k fits, there is nothing to gain from a second
 * strip. */
static int64_t tile_strips(const plan *p, int64_t rows)
{
    const matmul_tiling *t = tiling(p);
    if (rows * row_bytes(p) <= p->budget.l2_bytes / 2)
        return 1;
    return even_length(ceil_div(t->w.panels, STRIP_PANELS),
                       p->budget.l2_bytes / 4 / (rows * STRIP * 4), 1);
}

/* ---- Splits ---- */

static int64_t threads_of(const plan *p)
{
    return p->budget.blocks ? min64(p->budget.blocks, p->budget.threads) : p->budget.threads;
}

/* For each thread. With fewer, half a strip is worth its waste for the sake of equal shares. */
enum { PLENTY_OF_STRIPS = 8 };

/* As many as a micro-kernel takes, or fewer if that would leave threads with no columns. */
static int64_t unit_panels(const plan *p, int which)
{
    const bool few = stay_packed(p, rows_of(p));
    const bool plenty = tiling(p)->w.panels >= PLENTY_OF_STRIPS * STRIP_PANELS * threads_of(p);
    int64_t panels = !few ? p->geometry->columns / PANEL : plenty ? STRIP_PANELS : STRIP_PANELS / 2;
    while ((few || which == MATMUL_COLUMNS) && panels > 1 &&
           ceil_div(tiling(p)->w.panels, panels) < threads_of(p))
        panels /= 2;
    return panels;
}

/* How a split cuts the product. */
typedef struct cut {
    int split;
    int64_t unit_panels, column_units;
    int64_t tile_rows, row_tiles;
    bool shares_x;
    double preparing; /* the time of all threads together to prepare x */
} cut;

static double preparing_a_row(const plan *p)
{
    const costs *c = p->budget.costs;
    return c->matmul.prepared_row +
           c->matmul.prepared_vector * 4 * (double)tiling(p)->w.k / p->budget.vector_bytes;
}

/* Each block prepares the rows that it needs, or a first phase prepares them all. Threads that have
 * no row in that phase wait as long, so a few rows never take it. */
static void choose_preparing(const plan *p, cut *c)
{
    enum { MOST_UNSHARED_ROWS = 8 };
    const int64_t threads = threads_of(p), x_rows = tiling(p)->x.rows.count;
    const int64_t readers = c->split == MATMUL_COLUMNS || c->split == MATMUL_DEPTH ? threads
                            : c->split == MATMUL_TILES ? ceil_div(threads, c->row_tiles)
                                                       : 1;
    const double row = preparing_a_row(p), uses = (double)rows_of(p) * (double)readers;
    const int64_t rows = min64(rows_of(p), x_rows);
    c->preparing = uses * row;
    if (rows <= 1 || (rows <= MOST_UNSHARED_ROWS && rows < threads))
        return;
    const double shared = (double)round_up(x_rows, threads) * row +
                          uses * (double)row_bytes(p) / p->budget.costs->bandwidth.l3;
    c->shares_x = c->split == MATMUL_DEPTH ||
                  shared + p->budget.costs->barrier * (double)threads < c->preparing;
    c->preparing = c->shares_x ? shared : c->preparing;
}

/* Under `tiles`, the rows are cut until every thread can have a tile. */
static cut cut_of(const plan *p, int which)
{
    const int64_t rows = rows_of(p);
    cut c = {which, unit_panels(p, which)};
    c.column_units = rows > 0 ? ceil_div(tiling(p)->w.panels, c.unit_panels) : 0;
    const int64_t cuts =
        which == MATMUL_TILES ? ceil_div(threads_of(p), max64(1, c.column_units)) : 1;
    c.tile_rows = tile_rows(p, ceil_div(rows, cuts));
    c.row_tiles = max64(1, ceil_div(rows, c.tile_rows));
    choose_preparing(p, &c);
    return c;
}

/* The time to decode one matrix for so many rows. Kernels for a few do that again in each call,
 * which counts only once where the dot products hide it. */
static double decoding(const plan *p, int64_t rows)
{
    const costs *c = p->budget.costs;
    const double vectors = (double)tiling(p)->w.bytes / p->budget.vector_bytes;
    if (!stay_packed(p, rows))
        return vectors * c->matmul.unpacked_vector;
    if (hides_decoding(p))
        return vectors * c->matmul.decoded_vector;
    const matmul_geometry *g = matmul_geometry_of(p);
    int64_t calls = max64(0, rows / g->several_rows - 2);
    for (rows -= calls * g->several_rows; rows > 0; calls++)
        rows -= packed_kernel_rows(g, rows);
    return vectors * c->matmul.decoded_vector * (double)calls;
}

static double row_nanoseconds(const plan *p)
{
    const matmul_tiling *t = tiling(p);
    const costs *c = p->budget.costs;
    const double operation = t->sum == FLOAT_SUM     ? c->matmul.float_operation
                             : t->sum == INTEGER_SUM ? c->matmul.integer_operation
                                                     : c->matmul.operation;
    return (double)t->w.n *
           ((double)t->w.k_blocks * p->geometry->operations * operation / p->geometry->columns +
            c->matmul.written_vector * 4 / p->budget.vector_bytes);
}

/* How often each weight is fetched and decoded: for each tile of rows, and at least for each piece
 * of them. */
static double passes_for(const plan *p, const cut *c)
{
    const int64_t rows = max64(1, rows_of(p)),
                  experts = max64(1, min64(tiling(p)->w.experts, rows));
    const int64_t cuts =
        max64(c->split == MATMUL_ROWS ? min64(threads_of(p), rows) : 1, c->row_tiles) - 1;
    return 1 + (double)cuts / (double)experts;
}

static int64_t units_of_cut(const plan *p, const cut *c)
{
    switch (c->split) {
    case MATMUL_COLUMNS:
        return c->column_units;
    case MATMUL_ROWS:
        return ceil_div(rows_of(p), p->geometry->rows);
    case MATMUL_TILES:
        return c->row_tiles * c->column_units;
    case MATMUL_EXPERTS:
        return rows_of(p) > 0 ? tiling(p)->w.experts : 0;
    default:
        return tiling(p)->w.k_blocks;
    }
}

static estimate weigh(const plan *p, int which, const char *reason)
{
    const matmul_tiling *t = tiling(p);
    const costs *c = p->budget.costs;
    const cut made = cut_of(p, which);
    const int64_t rows = rows_of(p), matrices = min64(t->w.experts, rows);
    const double decode = decoding(p, ceil_div(rows, max64(1, matrices)));
    const double multiply = (double)rows * row_nanoseconds(p), passes = passes_for(p, &made);
    /* A piece of the rows decodes all the weights again. A piece of the outputs needs all of x,
     * which its worker still holds if that is one tile. */
    const double tile_bytes = (double)(min64(rows, made.tile_rows) * row_bytes(p));
    const double short_strip = /* takes as long as a whole one */
        which == MATMUL_ROWS || which == MATMUL_EXPERTS || !stay_packed(p, rows)
            ? 0
            : (decode + multiply) * (double)(STRIP_PANELS - made.unit_panels) /
                  (double)max64(1, t->w.panels);
    const double again = which == MATMUL_ROWS
                             ? fmax(decode, (double)t->w.bytes / c->bandwidth.memory)
                         : which == MATMUL_EXPERTS ? 0
                         : made.shares_x           ? tile_bytes / c->bandwidth.l3
                         : made.row_tiles == 1     ? tile_bytes / c->bandwidth.l2
                                                   : (double)rows * preparing_a_row(p);
    /* A kernel for many rows takes as long over a narrow unit as over its whole width. */
    const double padding = stay_packed(p, rows)
                               ? 1
                               : (double)p->geometry->columns / (double)(PANEL * made.unit_panels);
    return (estimate){reason,
                      .phases = 1 + made.shares_x,
                      .units = units_of_cut(p, &made),
                      .nanoseconds =
                          multiply * padding + (double)matrices * passes * decode + made.preparing,
                      .piece_nanoseconds = again + short_strip,
                      .extra_bytes = (double)matrices * (passes - 1) * (double)t->w.bytes};
}

static estimate estimate_columns(const plan *p)
{
    return weigh(p, MATMUL_COLUMNS, "each thread reads its own part of the weights, and all of x");
}

static estimate estimate_rows(const plan *p)
{
    return weigh(p, MATMUL_ROWS,
                 "each thread prepares its own rows of x, and reads all the weights");
}

static estimate estimate_tiles(const plan *p)
{
    return weigh(p, MATMUL_TILES, "each thread reads a part of x and a part of the weights");
}

/* Whole experts cannot be shared out evenly: a thread is about half of one away from its due. */
static estimate estimate_experts(const plan *p)
{
    const matmul_tiling *t = tiling(p);
    if (!t->groups.dtype)
        return (estimate){"w has no experts", .refused = true};
    estimate e =
        weigh(p, MATMUL_EXPERTS, "each thread reads whole experts, and only their rows of x");
    e.nanoseconds *=
        1 + (double)(threads_of(p) - 1) / (2.0 * (double)max64(1, min64(t->w.experts, rows_of(p))));
    return e;
}

static estimate estimate_depth(const plan *p)
{
    const matmul_tiling *t = tiling(p);
    if (t->sum != INTEGER_SUM)
        return (estimate){"its partial sums would be floats, whose order is fixed",
                          .refused = true};
    if (t->w.k_blocks > INTEGER_SPAN || p->multiply_adds == 0)
        return (estimate){"it takes only a product that is not empty, with K up to 65536",
                          .refused = true};
    estimate e =
        weigh(p, MATMUL_DEPTH, "threads share each sum, so that a few outputs keep them all busy");
    e.phases++;
    e.nanoseconds += 8.0 * (double)rows_of(p) * (double)t->w.n * (double)threads_of(p) /
                     p->budget.costs->bandwidth.l3;
    return e;
}

/* Places the next part of a worker's area. */
static int64_t place(matmul_tiling *t, int64_t bytes)
{
    const int64_t start = t->area_bytes;
    t->area_bytes += round_up(bytes, CACHE_LINE);
    return start;
}

static void fill(plan *p)
{
    matmul_tiling *t = (matmul_tiling *)p->tiling;
    const bool depth = p->split == MATMUL_DEPTH;
    const int64_t rows = rows_of(p);
    const cut made = cut_of(p, p->split);
    t->fetch_rows = p->budget.costs->matmul.fetch_rows;
    t->row_bytes = row_bytes(p);
    t->shares_x = made.shares_x;
    t->unit_panels = made.unit_panels;
    t->column_units = made.column_units;
    t->tile_rows = p->split == MATMUL_ROWS
                       ? tile_rows(p, ceil_div(p->units, p->blocks) * p->geometry->rows)
                       : made.tile_rows;
    const int64_t held_rows = min64(t->tile_rows, rows);
    t->tile_strips =
        depth ? ceil_div(t->w.panels, STRIP_PANELS)
              : tile_strips(p,
                            max64(1, min64(held_rows, 2 * ceil_div(rows, max64(1, t->w.experts)))));
    t->chunk_k_blocks = chunk_k_blocks(p, false);
    t->unpacked_chunk_k_blocks = chunk_k_blocks(p, true);
    t->planes = depth                   ? p->blocks
                : t->sum == INTEGER_SUM ? max64(1, ceil_div(t->w.k_blocks, INTEGER_SPAN))
                                        : 1;
    t->most_packed_rows = most_packed_rows(p);
    t->streams = p->budget.costs->core.stream_speed > 1 && !depth && t->planes == 1 && t->w.k > 0;
    t->strip_stride = ((depth ? rows : held_rows) + MAX_KERNEL_ROWS) * STRIP;
    t->plane_stride = t->tile_strips * t->strip_stride;

    t->area_bytes = 0;
    place(t, depth ? 0 : 4 * t->planes * t->plane_stride);
    t->x_pointers_offset = place(t, 8 * (held_rows + MAX_KERNEL_ROWS));
    t->y_pointers_offset = place(t, 8 * held_rows);
    t->slots = t->shares_x ? 0 : min64(held_rows, t->x.rows.count);
    t->slots_offset = place(t, t->slots * row_bytes(p));
    t->slot_rows_offset = place(t, 8 * t->slots);
    t->floats_offset =
        place(t, t->sum == INTEGER_SUM && FLOAT_DTYPES >> t->x.dtype & 1 ? 4 * t->w.k : 0);
    t->unpacked_offset = place(t, !stay_packed(p, rows) ? t->unpacked_chunk_k_blocks * STRIP *
                                                              p->geometry->column_bytes
                                                        : 0);
    place(t, area_gap_bytes(p));
    t->shared_x_offset = reserve(p, t->shares_x ? t->x.rows.count : 0, row_bytes(p));
    t->shared_sums_offset = reserve(p, depth ? t->planes : 0, 4 * t->plane_stride);
    t->areas_offset = reserve(p, rows > 0 ? p->workers : 0, t->area_bytes);
}

static const split splits[] = {
    [MATMUL_COLUMNS] = {{"columns", "a block takes some outputs of every row"},
                        "strips of outputs",
                        estimate_columns,
                        fill,
                        .runs_in = PIECES},
    [MATMUL_ROWS] = {{"rows", "a block takes whole rows"},
                     "runs of rows",
                     estimate_rows,
                     fill,
                     .runs_in = PIECES},
    [MATMUL_TILES] = {{"tiles", "a block takes some outputs of some rows"},
                      "tiles",
                      estimate_tiles,
                      fill,
                      .runs_in = PIECES},
    [MATMUL_EXPERTS] = {{"experts", "a block takes whole experts, weighted by their rows"},
                        "experts",
                        estimate_experts,
                        fill,
                        .runs_in = PIECES},
    [MATMUL_DEPTH] = {{"depth", "blocks share each sum, where it is an integer"},
                      "blocks of 32 inputs",
                      estimate_depth,
                      fill},
};

/* ---- The descriptor ---- */

#define ARG(member, summary) NAMED(tk_matmul_args, member, summary)

static const tk_tensor_info tensors[] = {
    {ARG(x, "[..., K]"), FLOAT_DTYPES | DTYPE(INT8) | DTYPE(UINT8) | GGML_DTYPES, TK_INPUT},
    {ARG(w, "packed weights: [bytes] or [E, bytes]"), DTYPE(UINT8), TK_INPUT},
    {ARG(bias, "[N] or [E, N]"), FLOAT_DTYPES, TK_INPUT, .optional = true},
    {ARG(scale, "of x's codes: [...] or [..., blocks]"), DTYPE(F32), TK_INPUT, .optional = true},
    {ARG(zero_point, "of x's codes: [...]"), DTYPE(INT32), TK_INPUT, .optional = true},
    {ARG(group_index, "[E]: the rows of each expert"), INDEX_DTYPES, TK_INPUT, .optional = true},
    {ARG(rows, "[M]: the row of x for each row of y"), INDEX_DTYPES, TK_INPUT, .optional = true},
    {ARG(y, "[..., N] or [M, N]"), FLOAT_DTYPES, TK_OUTPUT},
};

static const tk_attribute_info attributes[] = {
    PACKING_ATTRIBUTES(tk_matmul_args),
    {ARG(group_list_type, "running totals, or rows per expert"), TK_CHOICE, tk_group_list_types},
};

static const tk_choice sums[] = {{"blocks", BLOCK_SUMS},
                                 {"integer", INTEGER_SUM},
                                 {"float", FLOAT_SUM},
                                 {"superblocks", SUPERBLOCK_SUMS},
                                 {0}};
static const tk_choice x_dtypes[] = {
    {"f32", TK_F32},     {"f16", TK_F16},   {"bf16", TK_BF16}, {"int8", TK_INT8},
    {"uint8", TK_UINT8}, {"q8_0", TK_Q8_0}, {"q8_K", TK_Q8_K}, {0}};
static const tk_choice matrices[] = {{"one", 0}, {"experts", 1}, {0}};

static const tk_key_field key_fields[] = {
    {"layout", MATMUL_LAYOUT_SHIFT, 6, LAYOUT_VALUES},
    {"sum", MATMUL_SUM_SHIFT, 2, sums},
    {"x", MATMUL_X_SHIFT, 6, x_dtypes},
    {"y", MATMUL_Y_SHIFT, 6, tk_float_choices},
    {"matrices", MATMUL_EXPERTS_SHIFT, 1, matrices},
};

static const tiling_field tiling_fields[] = {
    {"rows", offsetof(matmul_tiling, y_rows.count)},
    {"panels", offsetof(matmul_tiling, w.panels)},
    {"k_blocks", offsetof(matmul_tiling, w.k_blocks)},
    TILING_FIELD(matmul_tiling, shares_x),
    TILING_FIELD(matmul_tiling, tile_rows),
    TILING_FIELD(matmul_tiling, tile_strips),
    TILING_FIELD(matmul_tiling, chunk_k_blocks),
    {"unpacked_k_blocks", offsetof(matmul_tiling, unpacked_chunk_k_blocks)},
    TILING_FIELD(matmul_tiling, streams),
};

ASSERT_TENSORS_FIT(tensors);

const operator_def tk_matmul_def = {
    .about = {"matmul", "multiply activations by packed weights", sizeof(tk_matmul_args)},
    .number = 10,
    LIST(tensor),
    LIST(attribute),
    LIST(split),
    LIST(key_field),
    LIST(tiling_field),
    .infer = tk_infer_matmul,
    .describe = tk_describe_matmul,
};
