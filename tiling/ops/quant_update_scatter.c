#include "tiling/ops/quant_update_scatter.h"

#include "tiling/ops/scatter_arguments.h"

/* ---- Splits: a unit to assign to blocks, and a shape for the tile ---- */

typedef enum tile_shape { TILE_SHARE, TILE_SLABS, TILE_ROWS, TILE_CHANNELS } tile_shape;

static int64_t slab_rows(const scatter_tiling *t, const scatter_part *part)
{
    return max64(1, t->positions * part->position_rows);
}

static int64_t rows_in_budget(const scaled_rows_tiling *a, const budget *b)
{
    return max64(1, b->tile_bytes /
                        max64(1, a->channels * (a->src_bytes + (a->dst_shift ? 1 : a->dst_bytes))));
}

static int64_t channels_in_budget(const budget *b)
{
    const int64_t fitting = b->tile_bytes / HELD_BYTES_PER_CHANNEL / CHANNEL_GRAIN * CHANNEL_GRAIN;
    return min64(max64(fitting, CHANNEL_GRAIN), HELD_CHANNELS);
}

/* What is common to all the splits is worked out once, as planning runs on every decode step. A
 * second cache is taken to cost what the first does. */
static void weigh_common(scatter_tiling *t, const budget *b)
{
    const scaled_rows_tiling *a = &t->parts[0].scaled;
    t->convert_ns = tk_scaled_rows_nanoseconds(a, b, t->updates * t->parts[0].rows.count) +
                    b->costs->scatter.seek * (double)t->updates * (a->joined > 1 ? 2 : 1);
    t->hold_ns = tk_hold_nanoseconds(a, b) * (double)a->channels;
    t->budget_rows = rows_in_budget(a, b);
    t->budget_channels = channels_in_budget(b);
}

/* Prefetching a tile's destinations counts only as a cost. It helps where var has left the caches,
 * which the planner cannot know; elsewhere, rows that are a power of two apart evict each other. */
static inline __attribute__((always_inline)) estimate weigh(const plan *p, bool assigns_positions,
                                                            tile_shape shape, const char *reason)
{
    const scatter_tiling *t = (const scatter_tiling *)p->tiling;
    const scatter_part *part = &t->parts[0];
    const int64_t channels = part->scaled.channels;
    if (t->paged && (assigns_positions || shape == TILE_ROWS || shape == TILE_SLABS))
        return (estimate){"paged tokens are written whole, in runs of slots", .refused = true};
    if (shape == TILE_CHANNELS && part->scaled.form != PER_CHANNEL)
        return (estimate){"the scales are for rows, so there are none to hold", .refused = true};

    /* A tile of whole rows goes through all the factors, which cost again if they do not stay. */
    const bool fit = channels <= t->budget_channels || part->scaled.form != PER_CHANNEL;
    const bool factors_stay = fit || shape == TILE_CHANNELS;
    const double rows = (double)(t->updates * part->rows.count), slabs = (double)part->slabs;
    const double seek = p->budget.costs->scatter.seek, prefetch = p->budget.costs->scatter.prefetch;
    double ns = t->convert_ns + t->hold_ns * (factors_stay ? 1 : rows);
    if (shape == TILE_CHANNELS && !fit)
        ns += (double)(ceil_div(channels, t->budget_channels) - 1) * slabs * seek;
    if (shape == TILE_SLABS)
        ns += rows / (double)max64(t->budget_rows, slab_rows(t, part)) * seek + slabs * prefetch;
    if (shape == TILE_ROWS)
        ns += rows / (double)min64(t->budget_rows, slab_rows(t, part)) * (seek + prefetch);
    if (assigns_positions)
        ns += p->budget.threads * slabs * seek;
    return (estimate){
        .reason = factors_stay ? reason
                               : "a row's scales do not fit in a tile, and are read again for each",
        .phases = 1,
        .units = assigns_positions ? t->positions : part->slabs,
        .nanoseconds = ns * (double)t->part_count,
    };
}

static void fill(plan *p, bool assigns_positions, tile_shape shape)
{
    scatter_tiling *t = (scatter_tiling *)p->tiling;
    t->assigns_positions = assigns_positions;
    t->assigns_heads = false;
    t->prefetches = shape == TILE_SLABS || shape == TILE_ROWS;
    t->spans_slabs = shape == TILE_SHARE || shape == TILE_SLABS ||
                     (shape == TILE_CHANNELS && !assigns_positions);
    for (scatter_part *part = t->parts; part < t->parts + t->part_count; part++) {
        const scaled_rows_tiling *a = &part->scaled;
        part->tile_channels = shape == TILE_CHANNELS
                                  ? min64(channels_in_budget(&p->budget), a->channels)
                                  : a->channels;
        if (shape == TILE_ROWS)
            part->tile_rows =
                min64(round_up(rows_in_budget(a, &p->budget), a->joined), slab_rows(t, part));
        else if (shape == TILE_SLABS)
            part->tile_rows =
                max64(1, rows_in_budget(a, &p->budget) / slab_rows(t, part)) * slab_rows(t, part);
        else
            part->tile_rows = t->updates * part->rows.count;
    }

    /* The table in which binding looks for updates that collide. */
    if ((t->names_batch || t->paged) && p->blocks > 1)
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

#define SPLIT_FUNCTIONS(name, assigns_positions, shape, summary, reason) \
    static estimate estimate_##name(const plan *p)                       \
    {                                                                    \
        return weigh(p, assigns_positions, shape, reason);               \
    }                                                                    \
    static void fill_##name(plan *p)                                     \
    {                                                                    \
        fill(p, assigns_positions, shape);                               \
    }
EACH_SPLIT(SPLIT_FUNCTIONS)

#define SPLIT_RECORD(name, assigns_positions, shape, summary, reason) \
    {{#name, summary}, (assigns_positions) ? "positions" : "slabs", estimate_##name, fill_##name},

static estimate estimate_heads(const plan *p)
{
    const scatter_tiling *t = (const scatter_tiling *)p->tiling;
    if (!t->paged)
        return (estimate){"slabs are heads already, where a call is not paged", .refused = true};
    estimate e = weigh(p, false, TILE_SHARE, "threads share even one token, but each visits all");
    e.units = token_rows(t);
    e.shared_nanoseconds = (double)t->updates * p->budget.costs->scatter.seek;
    e.nanoseconds += e.shared_nanoseconds;
    return e;
}

/* Each block writes its heads in the order of the tokens, so it does not matter if slots repeat. */
static void fill_heads(plan *p)
{
    fill(p, false, TILE_SHARE);
    ((scatter_tiling *)p->tiling)->assigns_heads = true;
    p->workspace_bytes = 0;
}

static const split splits[] = {
    EACH_SPLIT(SPLIT_RECORD) //
    {{"heads", "the heads of paged tokens are dealt"}, "heads", estimate_heads, fill_heads},
};

/* ---- The key, and what every split shares ---- */

/* The strides along a dimension of the updates, and along one of var. Either may be -1, for none.
 */
static inline __attribute__((always_inline)) loop
strides_along(const view *const of[LOOP_TENSORS], scale_form form, int in_updates, int in_var)
{
    const view *updates = of[AT_SRC];
    loop l = {1, {[AT_DST] = in_var < 0 ? 0 : of[AT_DST]->stride[in_var]}};
    if (in_var >= 0 && form == MEASURED)
        l.stride[AT_SCALES] = of[AT_SCALES]->stride[in_var];
    if (in_updates < 0)
        return l;
    l.count = updates->shape[in_updates];
    l.stride[AT_SRC] = updates->stride[in_updates];
    if (form == PER_ROW) {
        l.stride[AT_SCALES] = broadcast_stride(of[AT_SCALES], updates->rank - 1, in_updates);
        l.stride[AT_ZERO_POINTS] =
            broadcast_stride(of[AT_ZERO_POINTS], updates->rank - 1, in_updates);
    }
    return l;
}

static void describe_part(plan *p, const view *tensors, const tk_quant_update_scatter_args *args,
                          int index, scale_form form)
{
    scatter_tiling *t = (scatter_tiling *)p->tiling;
    scatter_part *part = &t->parts[index];
    const cache_tensors c = tensors_of_part(index);
    const view *of[LOOP_TENSORS] = {
        &tensors[part->tensors[AT_SRC] = c.updates],
        &tensors[part->tensors[AT_DST] = c.var],
        &tensors[part->tensors[AT_SCALES] = form == MEASURED ? c.scale_cache : c.scales],
        &tensors[part->tensors[AT_ZERO_POINTS] = c.zero_points],
    };
    const view *var = of[AT_DST];
    const int axis = (int)axis_of(args, index, var->rank);

    part->dtype = var->dtype;
    part->slabs = t->updates;
    part->position_rows = 1;
    loops_clear(&part->rows);
    for (int d = 1; d < var->rank - 1; d++) {
        if (d == axis && t->paged)
            continue;
        const int in_updates = d - (t->paged && d > axis);
        if (of[AT_SRC]->shape[in_updates] == 1)
            continue;
        loops_add(&part->rows, strides_along(of, form, in_updates, d));
        if (d != axis)
            *(d < axis && !t->paged ? &part->slabs : &part->position_rows) *= var->shape[d];
    }
    part->update = strides_along(of, form, 0, -1);
    part->batch = strides_along(of, form, -1, 0);
    part->position = strides_along(of, form, -1, t->paged && t->axis_length == 1 ? 0 : axis);
}

/* Only the tokens that have slots are read, and only their slots written. */
static void count_traffic(plan *p, const view *tensors, scale_form form)
{
    const scatter_tiling *t = (const scatter_tiling *)p->tiling;
    p->footprint.bytes_written = 0;
    for (const scatter_part *part = t->parts; part < t->parts + t->part_count; part++) {
        const view *updates = &tensors[part->tensors[AT_SRC]];
        const int64_t rows = t->updates * part->rows.count, elements = rows * last_length(updates);
        p->footprint.bytes_read -= (updates->elements - elements) * dtype_bytes(updates->dtype);
        p->footprint.bytes_written +=
            rows * (bytes_of_row(&tensors[part->tensors[AT_DST]]) + (form == MEASURED ? 4 : 0));
    }
}

/* New positions of a KV cache are in no CPU cache, so ordinary stores would first read them from
 * memory. That makes streaming pay sooner here than elsewhere. */
static bool is_long_prefill(const plan *p)
{
    return p->budget.streaming == TK_STREAM_AUTO && !streams_slowly(&p->budget) &&
           p->footprint.bytes_written >= p->budget.l3_bytes / 4;
}

static tk_status describe(plan *p, const view *tensors, const void *raw, tk_error *error)
{
    (void)error;
    const tk_quant_update_scatter_args *args = raw;
    const view *var = &tensors[SCATTER_VAR], *updates = &tensors[SCATTER_UPDATES],
               *indices = &tensors[SCATTER_INDICES];
    const scale_form form = present(&tensors[SCATTER_SCALE_CACHE]) ? MEASURED
                            : args->per_row                        ? PER_ROW
                                                                   : PER_CHANNEL;
    const bool multiplies = args->reciprocal_scale || form == MEASURED;
    scatter_tiling *t = (scatter_tiling *)p->tiling;

    t->paged = args->paged != 0;
    t->axis = axis_of(args, 0, var->rank);
    t->updates = indices->shape[0];
    t->positions = t->paged ? 1 : updates->shape[t->axis];
    t->batches = var->shape[0];
    t->axis_length = var->shape[t->axis];
    t->run_length = t->axis_length == 1 ? t->batches : t->axis_length;
    t->index_dtype = indices->dtype;
    t->names_batch = indices->rank == 2;
    t->index_stride = indices->stride[0];
    t->pair_stride = t->names_batch ? indices->stride[1] : 0;
    t->skip_slot = args->skip_slot.kind == TK_UNSET ? -1 : args->skip_slot.as.integer;

    t->part_count = present(&tensors[SCATTER_VALUE_VAR]) ? 2 : 1;
    for (int i = 0; i < t->part_count; i++)
        describe_part(p, tensors, args, i, form);
    count_traffic(p, tensors, form);
    for (scatter_part *part = t->parts; part < t->parts + t->part_count; part++) {
        const int *of = part->tensors;
        const loop inner = loops_inner(&part->rows);
        tk_describe_scaled_rows(
            &part->scaled, p,
            (const view *[]){&tensors[of[0]], &tensors[of[1]], &tensors[of[2]], &tensors[of[3]]},
            form, &inner, !multiplies && present(&tensors[of[AT_SCALES]]));
        part->scaled.streaming |=
            is_long_prefill(p) && !part->scaled.gathered && !part->scaled.strided;
        if (form == MEASURED)
            part->scaled.rule = tk_scale_rule(var->dtype, args->top_floor, args->top_ceiling,
                                              args->reciprocal_scale != 0);
    }
    weigh_common(t, &p->budget);

    set_tuning_shape(p, tensors[SCATTER_UPDATES].rank, tensors[SCATTER_UPDATES].shape);
    p->key = SCATTER_KEY(var->dtype, updates->dtype, round_mode_of(args, var->dtype), multiplies) |
             KEY_FIELD(SCATTER_SCALES_SHIFT, t->parts[0].scaled.scales.dtype) |
             KEY_FIELD(SCATTER_ZERO_POINTS_SHIFT, t->parts[0].scaled.zero_points.dtype) |
             KEY_FIELD(SCATTER_FORM_SHIFT, form) | KEY_FIELD(SCATTER_PAGED_SHIFT, t->paged) |
             KEY_FIELD(SCATTER_PARTS_SHIFT, t->part_count - 1);
    return TK_OK;
}

/* ---- The descriptor ---- */

#define ARG(member, summary) NAMED(tk_quant_update_scatter_args, member, summary)

static const tk_tensor_info tensors[] = {
    {ARG(var, "the cache, of rank 3 to 8"), ANY_CACHE_DTYPES, TK_UPDATED},
    {ARG(indices, "[B] offsets, [B, 2] of (batch, offset), or slots"), INDEX_DTYPES, TK_INPUT},
    {ARG(updates, "as var, but B long, and no longer along the axis"), FLOAT_DTYPES, TK_INPUT},
    {ARG(quant_scales, "one for each channel, or one"), SCALE_DTYPES, TK_INPUT, .optional = true},
    {ARG(quant_zero_points, "one for each channel, or one"), ZERO_POINT_DTYPES, TK_INPUT,
     .optional = true},
    {ARG(scale_cache, "in place of quant_scales: gets a scale for each row of var"), DTYPE(F32),
     TK_UPDATED, .optional = true},
    {ARG(value_var, "a second cache, under the same indices"), ANY_CACHE_DTYPES, TK_UPDATED,
     .optional = true},
    {ARG(value_updates, "its updates"), FLOAT_DTYPES, TK_INPUT, .optional = true},
    {ARG(value_quant_scales, "its scales"), SCALE_DTYPES, TK_INPUT, .optional = true},
    {ARG(value_quant_zero_points, "its zero points"), ZERO_POINT_DTYPES, TK_INPUT,
     .optional = true},
    {ARG(value_scale_cache, "its scale cache"), DTYPE(F32), TK_UPDATED, .optional = true},
};

static const tk_attribute_info attributes[] = {
    {ARG(axis, "the dimension that offsets run along (-2)"), TK_NUMBER},
    {ARG(reciprocal_scale, "multiply by the scales, not divide"), TK_FLAG},
    {ARG(round_mode, "rint, or for hifloat8 round or hybrid"), TK_CHOICE, tk_round_modes},
    {ARG(paged, "indices has a slot for each token, and updates no axis"), TK_FLAG},
    {ARG(per_row, "scales broadcast to the rows (heads), not the channels"), TK_FLAG},
    {ARG(skip_slot, "a slot to skip, as negative ones are"), TK_NUMBER},
    {ARG(value_axis, "the axis of value_var, if it is another"), TK_NUMBER},
    {ARG(top_floor, "the least that a row's largest magnitude counts as (1e-8)"), TK_NUMBER},
    {ARG(top_ceiling, "the most that it counts as"), TK_NUMBER},
};

static const tk_choice forms[] = {
    {"channel", PER_CHANNEL}, {"row", PER_ROW}, {"dynamic", MEASURED}, {0}};
static const tk_choice index_kinds[] = {{"offsets", 0}, {"slots", 1}, {0}};
static const tk_choice part_counts[] = {{"one", 0}, {"two", 1}, {0}};
static const tk_choice operations[] = {{"divide", 0}, {"multiply", 1}, {0}};

static const tk_key_field key_fields[] = {
    {"var", SCATTER_VAR_SHIFT, 6, tk_cache_choices},
    {"updates", SCATTER_UPDATES_SHIFT, 6, tk_float_choices},
    {"round_mode", SCATTER_ROUND_SHIFT, 2, tk_round_modes + 1},
    {"scaling", SCATTER_MULTIPLY_SHIFT, 1, operations},
    {"scales", SCATTER_SCALES_SHIFT, 6, tk_scale_choices},
    {"zero_points", SCATTER_ZERO_POINTS_SHIFT, 6, tk_zero_point_choices},
    {"scales_per", SCATTER_FORM_SHIFT, 2, forms},
    {"indices", SCATTER_PAGED_SHIFT, 1, index_kinds},
    {"caches", SCATTER_PARTS_SHIFT, 1, part_counts},
};

#define OF_FIRST_PART(member) offsetof(scatter_tiling, parts[0].member)

static const tiling_field tiling_fields[] = {
    TILING_FIELD(scatter_tiling, updates),
    {"slabs", OF_FIRST_PART(slabs)},
    TILING_FIELD(scatter_tiling, positions),
    {"position_rows", OF_FIRST_PART(position_rows)},
    {"channels", OF_FIRST_PART(scaled.channels)},
    {"tile_rows", OF_FIRST_PART(tile_rows)},
    {"tile_channels", OF_FIRST_PART(tile_channels)},
    {"joined_rows", OF_FIRST_PART(scaled.joined)},
    {"gathered", OF_FIRST_PART(scaled.gathered)},
    {"staged", OF_FIRST_PART(scaled.strided)},
    {"streaming", OF_FIRST_PART(scaled.streaming)},
};

ASSERT_TENSORS_FIT(tensors);

const operator_def tk_quant_update_scatter_def = {
    .about = {"quant_update_scatter", "quantise new keys or values into a cache, in place",
              sizeof(tk_quant_update_scatter_args)},
    .number = 2,
    LIST(tensor),
    LIST(attribute),
    LIST(split),
    LIST(key_field),
    LIST(tiling_field),
    .infer = tk_check_scatter,
    .describe = describe,
};
