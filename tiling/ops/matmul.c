/* matmul's cache blocking, splits and descriptor. */
#include "tiling/ops/matmul.h"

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

/* Whether the weights do, for so many rows. */
static bool stay_packed(const plan *p, int64_t rows)
{
    return rows <= matmul_geometry_of(p)->most_packed_rows;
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
 * chunk, which is on its way. */
static int64_t chunk_k_blocks(const plan *p, bool unpacked)
{
    const matmul_tiling *t = tiling(p);
    const int64_t fitting =
        unpacked ? p->budget.tile_bytes * 4 / 3 / (STRIP * p->geometry->column_bytes)
                 : p->budget.tile_bytes / 2 / (STRIP_PANELS * k_block_bytes_of(t->w.layout));
    const matmul_geometry *g = matmul_geometry_of(p);
    return even_length(t->w.k_blocks, g->longest_chunk ? min64(fitting, g->longest_chunk) : fitting,
                       g->chunk_grain);
}

/* A chunk of a tile's rows stays in a quarter of L2 while every strip goes by. Each tile of rows
 * unpacks the weights again, which is under 1% of the work from MOST_TILE_ROWS on. */
static int64_t tile_rows(const plan *p, int64_t rows)
{
    enum { MOST_TILE_ROWS = 512 };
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

static int64_t column_units(const plan *p, int which)
{
    return rows_of(p) > 0 ? ceil_div(tiling(p)->w.panels, unit_panels(p, which)) : 0;
}

/* Under `tiles`, the rows are cut until every thread can have a tile. */
static int64_t rows_of_tile(const plan *p, int which)
{
    const int64_t cuts =
        which == MATMUL_TILES ? ceil_div(threads_of(p), max64(1, column_units(p, which))) : 1;
    return tile_rows(p, ceil_div(rows_of(p), cuts));
}

static int64_t row_tiles(const plan *p, int which)
{
    return max64(1, ceil_div(rows_of(p), rows_of_tile(p, which)));
}

/* The threads that need each row of x. */
static double readers_of_row(const plan *p, int which)
{
    return which == MATMUL_COLUMNS || which == MATMUL_DEPTH ? (double)threads_of(p)
           : which == MATMUL_TILES ? (double)ceil_div(threads_of(p), row_tiles(p, which))
                                   : 1;
}

/* The time of all threads together to prepare x, if each block does it or if a first phase does.
 * Those that have no row in that phase wait as long. */
static double preparing(const plan *p, int which, bool shared)
{
    const matmul_tiling *t = tiling(p);
    const costs *c = p->budget.costs;
    const double row = c->matmul.prepared_row +
                       c->matmul.prepared_vector * 4 * (double)t->w.k / p->budget.vector_bytes;
    const double uses = (double)rows_of(p) * readers_of_row(p, which);
    return shared ? (double)round_up(t->x.rows.count, threads_of(p)) * row +
                        uses * (double)row_bytes(p) / c->bandwidth.l3
                  : uses * row;
}

/* With a few rows, a first phase would have most of the team wait for one thread. */
static bool shares_x(const plan *p, int which)
{
    enum { MOST_UNSHARED_ROWS = 8 };
    const int64_t rows = min64(rows_of(p), tiling(p)->x.rows.count);
    if (rows <= 1 || (rows <= MOST_UNSHARED_ROWS && rows < threads_of(p)))
        return false;
    const double barrier = p->budget.costs->barrier * (double)threads_of(p);
    return which == MATMUL_DEPTH ||
           preparing(p, which, true) + barrier < preparing(p, which, false);
}

/* The time to decode one matrix for so many rows. Kernels for a few do that again in each call. */
static double decoding(const plan *p, int64_t rows)
{
    const costs *c = p->budget.costs;
    const double vectors = (double)tiling(p)->w.bytes / p->budget.vector_bytes;
    if (!stay_packed(p, rows))
        return vectors * c->matmul.unpacked_vector;
    int64_t calls = 0;
    for (; rows > 0; calls++)
        rows -= packed_kernel_rows(matmul_geometry_of(p), rows);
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

/* `passes` says how often each weight is fetched and decoded. */
static estimate weigh(const plan *p, int which, const char *reason, int64_t units, double passes)
{
    const matmul_tiling *t = tiling(p);
    const costs *c = p->budget.costs;
    const int64_t matrices = min64(t->w.experts, rows_of(p));
    const double decode = decoding(p, ceil_div(rows_of(p), max64(1, matrices)));
    const bool shared = shares_x(p, which);
    /* A piece of the rows decodes all the weights again. A piece of the outputs needs all of x,
     * which its worker still holds if that is one tile. */
    const double tile_bytes = (double)(min64(rows_of(p), rows_of_tile(p, which)) * row_bytes(p));
    const double short_strip = /* takes as long as a whole one */
        which == MATMUL_ROWS || which == MATMUL_EXPERTS || !stay_packed(p, rows_of(p))
            ? 0
            : (decode + (double)rows_of(p) * row_nanoseconds(p)) *
                  (double)(STRIP_PANELS - unit_panels(p, which)) / (double)max64(1, t->w.panels);
    const double again = which == MATMUL_ROWS
                             ? fmax(decode, (double)t->w.bytes / c->bandwidth.memory)
                         : which == MATMUL_EXPERTS  ? 0
                         : shared                   ? tile_bytes / c->bandwidth.l3
                         : row_tiles(p, which) == 1 ? tile_bytes / c->bandwidth.l2
                                                    : preparing(p, MATMUL_ROWS, false);
    /* A kernel for many rows takes as long over a narrow unit as over its whole width. */
    const double padding = stay_packed(p, rows_of(p)) ? 1
                                                      : (double)p->geometry->columns /
                                                            (double)(PANEL * unit_panels(p, which));
    return (estimate){reason,
                      .phases = 1 + shared,
                      .units = units,
                      .nanoseconds = (double)rows_of(p) * row_nanoseconds(p) * padding +
                                     (double)matrices * passes * decode +
                                     preparing(p, which, shared),
                      .piece_nanoseconds = again + short_strip,
                      .extra_bytes = (double)matrices * (passes - 1) * (double)t->w.bytes};
}

/* The passes over the weights, when the rows are cut into at least this many pieces. */
static double passes_for(const plan *p, int64_t pieces)
{
    const int64_t rows = max64(1, rows_of(p)),
                  experts = max64(1, min64(tiling(p)->w.experts, rows));
    const int64_t cuts = max64(min64(pieces, rows), ceil_div(rows, tile_rows(p, rows))) - 1;
    return 1 + (double)cuts / (double)experts;
}

static estimate estimate_columns(const plan *p)
{
    return weigh(p, MATMUL_COLUMNS, "each thread reads its own part of the weights, and all of x",
                 column_units(p, MATMUL_COLUMNS), passes_for(p, 1));
}

static estimate estimate_rows(const plan *p)
{
    return weigh(p, MATMUL_ROWS,
                 "each thread prepares its own rows of x, and reads all the weights",
                 ceil_div(rows_of(p), p->geometry->rows), passes_for(p, threads_of(p)));
}

static estimate estimate_tiles(const plan *p)
{
    return weigh(p, MATMUL_TILES, "each thread reads a part of x and a part of the weights",
                 row_tiles(p, MATMUL_TILES) * column_units(p, MATMUL_TILES),
                 passes_for(p, row_tiles(p, MATMUL_TILES)));
}

/* Whole experts cannot be shared out evenly: a thread is about half of one away from its due. */
static estimate estimate_experts(const plan *p)
{
    const matmul_tiling *t = tiling(p);
    if (!t->groups.dtype)
        return (estimate){"w has no experts", .refused = true};
    estimate e =
        weigh(p, MATMUL_EXPERTS, "each thread reads whole experts, and only their rows of x",
              rows_of(p) > 0 ? t->w.experts : 0, passes_for(p, 1));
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
        weigh(p, MATMUL_DEPTH, "threads share each sum, so that a few outputs keep them all busy",
              t->w.k_blocks, passes_for(p, 1));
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
    t->fetch_rows = p->budget.costs->matmul.fetch_rows;
    t->row_bytes = row_bytes(p);
    t->shares_x = shares_x(p, p->split);
    t->unit_panels = unit_panels(p, p->split);
    t->column_units = column_units(p, p->split);
    t->tile_rows = p->split == MATMUL_ROWS
                       ? tile_rows(p, ceil_div(p->units, p->blocks) * p->geometry->rows)
                       : rows_of_tile(p, p->split);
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
