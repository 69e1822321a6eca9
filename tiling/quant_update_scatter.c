#include "tiling/quant_update_scatter.h"

#include "tilekey/quant_update_scatter.h"

/* ---- Arguments ---- */

static int64_t axis_given(const tk_quant_update_scatter_args *args)
{
    return args->axis.kind == TK_UNSET ? -2 : args->axis.as.integer;
}

static int64_t axis_of(const tk_quant_update_scatter_args *args, int rank)
{
    return axis_given(args) + (axis_given(args) < 0 ? rank : 0);
}

static tk_status check_updates(const view *var, const view *updates, int64_t axis, tk_error *error)
{
    bool fits = updates->rank == var->rank;
    for (int d = 1; fits && d < var->rank; d++)
        fits = d == axis ? updates->shape[d] <= var->shape[d] : updates->shape[d] == var->shape[d];
    if (!fits)
        return FAIL(
            error, TK_ERROR_SHAPE,
            "updates has shape %s, but it must be as var, %s, except in dimension 0 and for "
            "being no longer along axis %" PRId64,
            SHAPE_OF(updates), SHAPE_OF(var), axis);
    return TK_OK;
}

static tk_status check_indices(const view *indices, int64_t updates, int64_t batches,
                               tk_error *error)
{
    const int64_t pairs[] = {updates, 2};
    if (!has_shape(indices, 1, pairs) && !has_shape(indices, 2, pairs))
        return FAIL(error, TK_ERROR_SHAPE,
                    "indices has shape %s, but for these updates it must be [%" PRId64
                    "] or [%" PRId64 ", 2]",
                    SHAPE_OF(indices), updates, updates);
    if (indices->rank == 1 && updates > batches)
        return FAIL(error, TK_ERROR_SHAPE,
                    "indices of rank 1 send update i to batch i, but there are %" PRId64
                    " updates and var has %" PRId64 " batches",
                    updates, batches);
    return TK_OK;
}

static const tk_choice round_modes[] = {{"default", TK_ROUND_DEFAULT},
                                        {"rint", TK_ROUND_EVEN},
                                        {"round", TK_ROUND_AWAY},
                                        {"hybrid", TK_ROUND_HYBRID},
                                        {0}};

static int round_mode_of(const tk_quant_update_scatter_args *args, tk_dtype var)
{
    if (args->round_mode != TK_ROUND_DEFAULT)
        return args->round_mode;
    return var == TK_HIFLOAT8 ? TK_ROUND_AWAY : TK_ROUND_EVEN;
}

static tk_status infer(const view *tensors, const void *raw, demand *outputs, tk_error *error)
{
    (void)outputs;
    const tk_quant_update_scatter_args *args = raw;
    const view *var = &tensors[SCATTER_VAR], *updates = &tensors[SCATTER_UPDATES];
    if (var->rank < 3)
        return FAIL(error, TK_ERROR_SHAPE, "var has shape %s, but its rank must be from 3 to %d",
                    SHAPE_OF(var), TK_MAX_RANK);
    if (args->axis.kind == TK_REAL)
        return FAIL(error, TK_ERROR_ARGUMENT,
                    "axis is the real number %g, but it must be an integer", args->axis.as.real);
    const int64_t axis = axis_of(args, var->rank);
    if (axis < 1 || axis > var->rank - 2)
        return FAIL(error, TK_ERROR_ARGUMENT,
                    "axis is %" PRId64
                    ", but for rank %d it must be from 1 to %d, or from %d to -2",
                    axis_given(args), var->rank, var->rank - 2, 1 - var->rank);
    if ((round_mode_of(args, var->dtype) == TK_ROUND_EVEN) == (var->dtype == TK_HIFLOAT8))
        return FAIL(error, TK_ERROR_ARGUMENT, "round_mode is %s, but %s takes %s",
                    round_modes[args->round_mode].name, dtype_name(var->dtype),
                    var->dtype == TK_HIFLOAT8 ? "round or hybrid" : "only rint");
    TRY(check_updates(var, updates, axis, error));
    TRY(check_indices(&tensors[SCATTER_INDICES], updates->shape[0], var->shape[0], error));
    TRY(tk_check_channel_values(&tensors[SCATTER_SCALES], "quant_scales", last_length(var), error));
    return tk_check_channel_values(&tensors[SCATTER_ZERO_POINTS], "quant_zero_points",
                                   last_length(var), error);
}

/* ---- Splits: a unit to deal to blocks, and a shape for the tile ---- */

typedef enum tile_shape { TILE_SHARE, TILE_SLABS, TILE_ROWS, TILE_CHANNELS } tile_shape;

static int64_t slab_rows(const scatter_tiling *t)
{
    return max64(1, t->positions * t->position_rows);
}

static int64_t rows_in_budget(const scatter_tiling *t, const budget *b)
{
    const int64_t row_bytes = t->affine.channels * (t->affine.source_bytes + 1);
    return max64(1, b->tile_bytes / max64(1, row_bytes));
}

static int64_t channels_in_budget(const budget *b)
{
    const int64_t fitting = b->tile_bytes / HELD_BYTES_PER_CHANNEL / CHANNEL_GRAIN * CHANNEL_GRAIN;
    return min64(max64(fitting, CHANNEL_GRAIN), HELD_CHANNELS);
}

/* Finding an update's place or a tile's first row; and asking for a tile's places ahead. That helps
 * only where var has left the caches, which the planner cannot know; where it has not, places that
 * are a power of two apart evict each other. */
#define SEEK_NS 20.0
#define PREFETCH_NS 15.0

/* What is common to all six is worked out once, as planning runs on every decode step. */
static void weigh_common(scatter_tiling *t, const budget *b)
{
    const int64_t rows = t->updates * t->rows.count;
    t->convert_ns = tk_affine_nanoseconds(&t->affine, b, rows) + SEEK_NS * (double)t->updates;
    t->hold_ns = tk_hold_nanoseconds(&t->affine, b) * (double)t->affine.channels;
    t->budget_rows = rows_in_budget(t, b);
    t->budget_channels = channels_in_budget(b);
}

static inline estimate weigh(const plan *p, bool deals_positions, tile_shape shape,
                             const char *reason)
{
    const scatter_tiling *t = (const scatter_tiling *)p->tiling;
    const double rows = (double)(t->updates * t->rows.count), slabs = (double)t->slabs;
    const double passes = shape == TILE_CHANNELS
                              ? (double)max64(1, ceil_div(t->affine.channels, t->budget_channels))
                              : 1;
    const int64_t tile_rows = shape == TILE_SLABS ? max64(t->budget_rows, slab_rows(t))
                                                  : min64(t->budget_rows, slab_rows(t));

    const double tiles =
        shape == TILE_SHARE || shape == TILE_CHANNELS ? 0 : rows / (double)tile_rows;
    const double seeks = tiles + (passes - 1 + (deals_positions ? p->budget.threads : 0)) * slabs;
    /* A tile of whole rows goes through all the factors, which cost again if they do not stay. */
    const bool factors_stay = shape == TILE_CHANNELS || t->affine.channels <= t->budget_channels;
    const double prefetches = shape == TILE_SLABS ? slabs : tiles;
    return (estimate){
        .reason = factors_stay ? reason
                               : "a row's scales do not fit in a tile, and are read again for each",
        .phases = 1,
        .units = deals_positions ? t->positions : t->slabs,
        .nanoseconds = t->convert_ns + seeks * SEEK_NS + prefetches * PREFETCH_NS +
                       t->hold_ns * (factors_stay ? 1 : rows),
    };
}

static void fill(plan *p, bool deals_positions, tile_shape shape)
{
    scatter_tiling *t = (scatter_tiling *)p->tiling;
    if (p->tuned) /* the tile's budget has changed */
        weigh_common(t, &p->budget);
    t->deals_positions = deals_positions;
    t->prefetches = shape == TILE_SLABS || shape == TILE_ROWS;
    t->spans_slabs =
        shape == TILE_SHARE || shape == TILE_SLABS || (shape == TILE_CHANNELS && !deals_positions);
    t->tile_channels =
        shape == TILE_CHANNELS ? min64(t->budget_channels, t->affine.channels) : t->affine.channels;
    if (shape == TILE_ROWS)
        t->tile_rows = min64(round_up(t->budget_rows, t->affine.joined), slab_rows(t));
    else if (shape == TILE_SLABS)
        t->tile_rows = max64(1, t->budget_rows / slab_rows(t)) * slab_rows(t);
    else
        t->tile_rows = t->updates * t->rows.count;

    /* The table in which binding looks for updates that collide. */
    if (t->names_batch && p->blocks > 1)
        reserve(p, 1, 16 * t->updates);
}

// clang-format off
#define EACH_SPLIT(X) \
    X(whole, false, TILE_SHARE, "slabs are dealt, and a block's share is one tile", \
      "a block runs straight through its slabs, with nothing to set up") \
    X(slabs, false, TILE_SLABS, "slabs are dealt, and a tile is some slabs", \
      "the places of a tile's slabs are prefetched together") \
    X(slab_rows, false, TILE_ROWS, "slabs are dealt, and a tile is some rows of one", \
      "each slab is cut into tiles of rows") \
    X(slab_channels, false, TILE_CHANNELS, "slabs are dealt, and a tile is a range of channels", \
      "a range of scales stays loaded while all of a block's rows go by") \
    X(axis_rows, true, TILE_ROWS, "positions are dealt, and a tile is some rows", \
      "threads share each slab, so that a few long slabs keep them all busy") \
    X(axis_channels, true, TILE_CHANNELS, "positions are dealt, and a tile is a range of channels", \
      "threads share each slab, and a range of scales stays loaded")
// clang-format on

#define SPLIT_FUNCTIONS(name, deals_positions, shape, summary, reason) \
    static estimate estimate_##name(const plan *p)                     \
    {                                                                  \
        return weigh(p, deals_positions, shape, reason);               \
    }                                                                  \
    static void fill_##name(plan *p)                                   \
    {                                                                  \
        fill(p, deals_positions, shape);                               \
    }
EACH_SPLIT(SPLIT_FUNCTIONS)

#define SPLIT_RECORD(name, deals_positions, shape, summary, reason) \
    {{#name, summary}, (deals_positions) ? "positions" : "slabs", estimate_##name, fill_##name},
static const split splits[] = {EACH_SPLIT(SPLIT_RECORD)};

/* ---- The key, and what every split shares ---- */

static tk_status describe(plan *p, const view *tensors, const void *raw, tk_error *error)
{
    (void)error;
    const tk_quant_update_scatter_args *args = raw;
    const view *var = &tensors[SCATTER_VAR], *updates = &tensors[SCATTER_UPDATES];
    const view *indices = &tensors[SCATTER_INDICES];
    const view *scales = &tensors[SCATTER_SCALES], *zero_points = &tensors[SCATTER_ZERO_POINTS];
    scatter_tiling *t = (scatter_tiling *)p->tiling;

    t->axis = axis_of(args, var->rank);
    t->updates = t->slabs = updates->shape[0];
    t->positions = updates->shape[t->axis];
    t->position_rows = 1;
    nest_clear(&t->rows);
    for (int d = 1; d < var->rank - 1; d++) {
        nest_add(&t->rows, (loop){updates->shape[d], {updates->step[d], var->step[d]}});
        if (d != t->axis)
            *(d < t->axis ? &t->slabs : &t->position_rows) *= updates->shape[d];
    }
    t->update_step = updates->step[0];
    t->batches = var->shape[0];
    t->batch_step = var->step[0];
    t->axis_length = var->shape[t->axis];
    t->axis_step = var->step[t->axis];
    t->index_dtype = indices->dtype;
    t->names_batch = indices->rank == 2;
    t->index_step = indices->step[0];
    t->pair_step = t->names_batch ? indices->step[1] : 0;

    p->bytes_written = updates->elements;
    tk_describe_affine(&t->affine, p, updates, var, scales, zero_points, nest_inner(&t->rows),
                       !args->reciprocal_scale);
    weigh_common(t, &p->budget);
    p->key = SCATTER_KEY(var->dtype, updates->dtype, round_mode_of(args, var->dtype),
                         args->reciprocal_scale != 0) |
             KEY_FIELD(SCATTER_SCALES_SHIFT, scales->dtype) |
             KEY_FIELD(SCATTER_ZERO_POINTS_SHIFT, zero_points->dtype);
    return TK_OK;
}

/* ---- The descriptor ---- */

#define ARG(member, summary) NAMED(tk_quant_update_scatter_args, member, summary)

static const tk_tensor_info tensors[] = {
    {ARG(var, "the cache, of rank 3 to 8"), CACHE_DTYPES, TK_UPDATED},
    {ARG(indices, "[B] offsets, or [B, 2] of (batch, offset)"), INDEX_DTYPES, TK_INPUT},
    {ARG(updates, "as var, but B long, and no longer along the axis"), FLOAT_DTYPES, TK_INPUT},
    {ARG(quant_scales, "one for each channel, or one"), SCALE_DTYPES, TK_INPUT},
    {ARG(quant_zero_points, "one for each channel, or one"), ZERO_POINT_DTYPES, TK_INPUT,
     .optional = true},
};

static const tk_attribute_info attributes[] = {
    {ARG(axis, "the dimension that offsets run along (-2)"), TK_NUMBER},
    {ARG(reciprocal_scale, "multiply by the scales, not divide"), TK_FLAG},
    {ARG(round_mode, "rint, or for hifloat8 round or hybrid"), TK_CHOICE, round_modes},
};

static const tk_choice operations[] = {{"divide", 0}, {"multiply", 1}, {0}};

static const tk_key_field key_fields[] = {
    {"var", SCATTER_VAR_SHIFT, 6, tk_cache_choices},
    {"updates", SCATTER_UPDATES_SHIFT, 6, tk_float_choices},
    {"round_mode", SCATTER_ROUND_SHIFT, 2, round_modes + 1},
    {"scaling", SCATTER_MULTIPLY_SHIFT, 1, operations},
    {"scales", SCATTER_SCALES_SHIFT, 6, tk_scale_choices},
    {"zero_points", SCATTER_ZERO_POINTS_SHIFT, 6, tk_zero_point_choices},
};

static const tiling_field tiling_fields[] = {
    TILING_FIELD(scatter_tiling, updates),
    TILING_FIELD(scatter_tiling, slabs),
    TILING_FIELD(scatter_tiling, positions),
    TILING_FIELD(scatter_tiling, position_rows),
    {"channels", offsetof(scatter_tiling, affine.channels)},
    TILING_FIELD(scatter_tiling, tile_rows),
    TILING_FIELD(scatter_tiling, tile_channels),
    {"joined_rows", offsetof(scatter_tiling, affine.joined)},
    {"gathered", offsetof(scatter_tiling, affine.gathered)},
    {"streaming", offsetof(scatter_tiling, affine.streaming)},
};

const operator_def tk_quant_update_scatter_def = {
    .about = {"quant_update_scatter", "quantise new keys or values into a cache, in place",
              sizeof(tk_quant_update_scatter_args)},
    .number = 2,
    .shape_tensor = SCATTER_UPDATES,
    LIST(tensor),
    LIST(attribute),
    LIST(split),
    LIST(key_field),
    LIST(tiling_field),
    .infer = infer,
    .describe = describe,
};
