#include "tiling/ops/quant_update_scatter.h"

#include "tests/harness/encoders.h"

#define OP "quant_update_scatter"

static example e;
static tk_tensor *const var = &e.tensors[SCATTER_VAR], *const indices = &e.tensors[SCATTER_INDICES],
                        *const updates = &e.tensors[SCATTER_UPDATES];

/* Pairs either fall anywhere, and so often collide, or each in a batch of its own. */
static void add_indices(example *made, int64_t count, int64_t batches, int64_t last_offset,
                        bool pairs)
{
    const tk_tensor *list = example_add(made, "indices", one_in(2) ? TK_INT32 : TK_INT64, 1 + pairs,
                                        (const int64_t[]){count, 2});
    const bool anywhere = count > batches || one_in(2);
    for (int64_t i = 0; i < count; i++) {
        if (pairs)
            set_bits(list, 2 * i,
                     (uint64_t)(anywhere ? random_between(0, batches - 1) : batches - 1 - i));
        set_bits(list, pairs ? 2 * i + 1 : i, (uint64_t)random_between(0, last_offset));
    }
}

/* Runs of slots, with gaps, padding and repeats. */
static void add_slots(example *made, int64_t count, int64_t slots)
{
    const tk_tensor *list =
        example_add(made, "indices", one_in(2) ? TK_INT32 : TK_INT64, SHAPE(count));
    const int64_t jumps = ONE_OF(1, 8, 1000);
    for (int64_t i = 0, slot = random_between(0, slots - 1); i < count; i++) {
        slot = one_in(jumps) ? random_between(0, slots - 1) : (slot + 1) % slots;
        set_bits(list, i, (uint64_t)(one_in(4 * jumps) ? random_between(-9, -1) : slot));
    }
    if (one_in(3))
        example_set_number(made, "skip_slot", tk_integer(random_between(0, slots - 1)));
}

/* What both caches agree on. */
typedef struct places {
    int64_t updates, positions, batches, length;
} places;

static void add_factors(example *made, uint64_t key, int part, const tk_tensor *new_rows,
                        const tk_tensor *cache)
{
    static const char *const names[][3] = {
        {"quant_scales", "quant_zero_points", "scale_cache"},
        {"value_quant_scales", "value_quant_zero_points", "value_scale_cache"}};
    const int form = key_field(OP, "scales_per", key);
    if (form == MEASURED)
        example_add(made, names[part][2], TK_F32, cache->rank - 1, cache->shape);
    for (int i = 0; form != MEASURED && i < 2; i++) {
        const tk_dtype dtype = (tk_dtype)key_field(OP, i ? "zero_points" : "scales", key);
        if (form == PER_ROW)
            add_broadcast_values(made, names[part][i], dtype, new_rows->rank - 1, new_rows->shape);
        else
            add_channel_values(made, names[part][i], dtype, cache->shape[cache->rank - 1]);
    }
}

static void add_cache(example *made, uint64_t key, int part, places at, int64_t channels)
{
    const bool paged = key_field(OP, "indices", key);
    tk_dtype dtype = (tk_dtype)key_field(OP, "var", key);
    if (part == 1 && UNSCALED_CACHE_DTYPES >> dtype & 1 && one_in(2))
        dtype = (tk_dtype)ONE_OF(TK_F16, TK_BF16, TK_F32, TK_Q8_0, TK_Q4_0);
    const int64_t block = tk_dtype_about(dtype)->elements;
    channels = round_up(channels, block);
    const int rank = (int)ONE_OF(3, 3, 4, 4, 5, 8), axis = (int)random_between(1, rank - 2);
    if (part == 1 || axis != rank - 2 || one_in(2))
        example_set_number(made, part ? "value_axis" : "axis",
                           tk_integer(one_in(2) ? axis : axis - rank));
    int64_t shape[TK_MAX_RANK], new_shape[TK_MAX_RANK],
        elements = at.updates * at.positions * channels;
    for (int d = 1; d < rank - 1; d++)
        if (d != axis)
            elements *= shape[d] = elements > 1500 ? 1 : random_between(1, 3);
    shape[0] = at.batches;
    shape[axis] = at.length;
    shape[rank - 1] = channels;
    for (int d = 0; d < rank; d++)
        new_shape[d - (paged && d > axis)] = d == 0      ? at.updates
                                             : d == axis ? at.positions
                                                         : shape[d];

    const tk_tensor *new_rows =
        example_add(made, part ? "value_updates" : "updates",
                    (tk_dtype)key_field(OP, "updates", key), rank - paged, new_shape);
    const double size = (double)ONE_OF(1, 50, 3000);
    fill_normal(new_rows, size,
                one_in(2) ? max64(40, 2 * channels * (key_field(OP, "scales_per", key) == MEASURED))
                          : 0);
    const layout how = made->layout;
    const bool transposed = block == 1 && one_in(5);
    made->layout = transposed ? CONTIGUOUS : how;
    tk_tensor *cache = example_add(made, part ? "value_var" : "var", dtype, rank, shape);
    if (transposed)
        transpose_rows(cache);
    made->layout = how;
    add_factors(made, key, part, new_rows, cache);
}

static int64_t random_channels(void)
{
    return one_in(3) ? ONE_OF(1, 2, 3, 96, 128) : random_length(one_in(6) ? 4500 : 200);
}

static bool key_is_possible(uint64_t key)
{
    const bool unscaled = UNSCALED_CACHE_DTYPES >> key_field(OP, "var", key) & 1;
    if (unscaled != !key_field(OP, "scales", key) ||
        (unscaled && (key_field(OP, "zero_points", key) || key_field(OP, "scaling", key) ||
                      key_field(OP, "scales_per", key) != PER_CHANNEL)))
        return false;
    if ((key_field(OP, "var", key) == TK_HIFLOAT8) ==
        (key_field(OP, "round_mode", key) == TK_ROUND_EVEN))
        return false;
    return key_field(OP, "scales_per", key) != MEASURED ||
           (key_field(OP, "scaling", key) && key_field(OP, "scales", key) == TK_F32 &&
            !key_field(OP, "zero_points", key));
}

/* Slots, a second cache and the scales' form are the driver's business, so a sample of their
 * product with the dtypes will do. */
static bool make_example(example *made, uint64_t key)
{
    const int form = key_field(OP, "scales_per", key), mode = key_field(OP, "round_mode", key);
    const bool paged = key_field(OP, "indices", key), two = key_field(OP, "caches", key);
    if (!key_is_possible(key) || (form != MEASURED && (form || paged || two) && !one_in(6)))
        return false;
    tk_quant_update_scatter_args *args =
        example_start(made, OP, one_in(3) ? CONTIGUOUS : ANY_LAYOUT);
    args->round_mode = mode != TK_ROUND_HYBRID && one_in(2) ? TK_ROUND_DEFAULT : mode;
    args->reciprocal_scale = form == MEASURED ? one_in(2) : key_field(OP, "scaling", key);
    args->paged = paged;
    args->per_row = form == PER_ROW;
    if (form == MEASURED)
        add_absmax_bounds(made, true);

    const int64_t channels = random_channels();
    const bool pairs = one_in(2);
    places at = {.positions = 1};
    if (paged) {
        at.updates = random_length(max64(2, min64(100, 5000 / channels)));
        at.length = channels > 500 ? 2 : ONE_OF(1, 3, 16, 32, 70);
        at.batches = at.updates / at.length + random_between(1, 2);
        add_slots(made, one_in(3) ? random_between(0, at.updates) : at.updates,
                  at.batches * at.length);
    } else {
        at.updates = random_between(1, channels > 500 ? 2 : 5);
        at.positions = random_length(max64(2, min64(300, 2000 / (channels * at.updates))));
        at.length = at.positions + random_between(0, min64(2 * at.positions, 5));
        at.batches = random_between(pairs ? 1 : at.updates, at.updates + 1);
        add_indices(made, at.updates, at.batches, at.length - at.positions, pairs);
    }
    add_cache(made, key, 0, at, channels);
    if (two)
        add_cache(made, key, 1, at, one_in(2) ? channels : random_length(channels + 20));
    return true;
}

TEST(every_key_matches_the_reference)
{
    check_every_key(OP, make_example, 8);
}

/* A zeroed cache, updates of ones, offsets of 0 and a scale of 1. */
static tk_quant_update_scatter_args *start(tk_dtype cache, int64_t batches, int64_t length,
                                           int64_t positions, int64_t channels)
{
    tk_quant_update_scatter_args *args = example_start(&e, OP, CONTIGUOUS);
    set_values(example_add(&e, "var", cache, SHAPE(batches, length, channels)), VALUES(0));
    set_values(example_add(&e, "indices", TK_INT64, SHAPE(batches)), VALUES(0));
    set_values(example_add(&e, "updates", TK_F32, SHAPE(batches, positions, channels)), VALUES(1));
    set_values(example_add(&e, "quant_scales", TK_F32, SHAPE(1)), VALUES(1));
    return args;
}

TEST(overflow_saturates_and_nan_stays_visible)
{
    start(TK_E4M3FN, 1, 1, 1, 5);
    set_values(updates, VALUES(448, 465, 1e9, -INFINITY, NAN));
    check_example(&e);
    assert_bits(var, BITS(0x7E, 0x7E, 0x7E, 0xFE, 0x7F));
    var->dtype = TK_INT8;
    check_example(&e);
    assert_values(var, VALUES(127, 127, 127, -128, 0));
}

TEST(division_is_exact_and_a_zero_scale_divides_as_ieee_does)
{
    start(TK_INT8, 1, 1, 1, 4);
    set_values(updates,
               VALUES(1, -1, 0, 2.5 * 41)); /* times a rounded 1 / 41, this misses the tie */
    set_values(example_add(&e, "quant_scales", TK_F32, SHAPE(4)), VALUES(0, 0, 0, 41));
    check_example(&e);
    assert_values(var, VALUES(127, -128, 0, 2));
}

TEST(a_negative_zero_keeps_its_sign_without_a_zero_point)
{
    start(TK_E5M2, 1, 1, 1, 1);
    set_values(updates, VALUES(-0.0));
    check_example(&e);
    assert_bits(var, BITS(0x80));
}

TEST(an_index_out_of_range_names_its_row)
{
    start(TK_INT8, 1, 4, 1, 2);
    set_values(indices, VALUES(-1));
    assert_refused(&e, NULL, TK_ERROR_INDEX, "indices[0] is -1, but no offset may be negative");
    set_values(indices, VALUES(4));
    assert_refused(&e, NULL, TK_ERROR_INDEX,
                   "indices[0] is 4, but 1 update from there passes the end");

    start(TK_INT8, 4, 4096, 8, 2);
    set_values(indices, VALUES(0, 4088, 0, 4090));
    assert_refused(
        &e, NULL, TK_ERROR_INDEX,
        "indices[3] is 4090, but 8 updates from there pass the end of axis 1 (length 4096)");
    set_bits(indices, 3, INT64_MAX);
    assert_refused(&e, NULL, TK_ERROR_INDEX, "indices[3]");
    set_values(example_add(&e, "indices", TK_INT32, SHAPE(4, 2)), VALUES(0, 0, 1, 0, 4, 0, 3, 0));
    assert_refused(&e, NULL, TK_ERROR_INDEX, "indices[2, 0] is 4, but var has 4 batches");
    set_values(indices, VALUES(0, 0, -1, 0));
    assert_refused(&e, NULL, TK_ERROR_INDEX, "indices[1, 0] is -1");
    set_values(indices, VALUES(0, 0, 1, -5));
    assert_refused(&e, NULL, TK_ERROR_INDEX, "indices[1, 1] is -5");
}

TEST(the_later_of_two_overlapping_updates_wins)
{
    start(TK_INT8, 3, 8, 3, 1);
    set_values(updates, VALUES(1, 1, 1, 2, 2, 2, 3, 3, 3));
    set_values(example_add(&e, "indices", TK_INT32, SHAPE(3, 2)), VALUES(0, 4, 0, 2, 0, 0));
    check_example(&e);
    assert_values(var, VALUES(3, 3, 3, 2, 2, 1, 1, 0));
}

static bool runs_in_order(void)
{
    static char workspace[1 << 14];
    const tk_plan planned =
        plan_example(&e, (tk_options){.threads = 2, .blocks = 2, .split = "slabs"});
    void *buffers[TK_MAX_TENSORS];
    example_buffers(&e, buffers);
    tk_call bound;
    assert_int_equal(tk_bind(&bound, &planned, buffers, workspace, sizeof workspace, NULL), TK_OK);
    return ((const call *)&bound)->in_order;
}

TEST(only_updates_that_really_collide_lose_their_threads)
{
    for (int64_t length = 1; length <= 3; length++) {
        start(TK_INT8, 500, 4 * length + 1, length, 1);
        example_add(&e, "indices", TK_INT32, SHAPE(500, 2));
        for (int64_t i = 0; i < 500; i++) { /* end to end, four to a batch */
            set_bits(indices, 2 * i, (uint64_t)(i / 4));
            set_bits(indices, 2 * i + 1, (uint64_t)(1 + i % 4 * length));
        }
        assert_false(runs_in_order());
        set_bits(indices, 999, (uint64_t)(3 * length));
        assert_true(runs_in_order());
    }
}

TEST(a_cache_over_4_gib_works)
{
    const int64_t batches = 5, length = INT64_C(1) << 23, channels = 128,
                  bytes = batches * length * channels;
    tk_quant_update_scatter_args *args = start(TK_INT8, 1, 2, 2, channels);
    int8_t *cache = sparse_make(bytes);
    args->var = &(const tk_tensor){cache, TK_INT8, 3, .shape = {batches, length, channels}};
    set_values(example_add(&e, "indices", TK_INT32, SHAPE(1, 2)), VALUES(4, (double)length - 2));
    assert_int_equal(tk_quant_update_scatter(args, NULL, NULL), TK_OK);
    assert_true(cache[bytes - 257] == 0 && cache[bytes - 256] == 1 && cache[bytes - 1] == 1);
    sparse_free(cache, bytes);
}

TEST(empty_updates_succeed)
{
    start(TK_INT8, 0, 4, 2, 3);
    check_example(&e);
    start(TK_INT8, 2, 4, 0, 3);
    check_example(&e);
    start(TK_INT8, 2, 4, 2, 0);
    check_example(&e);
}

TEST(bad_shapes_and_modes_are_refused)
{
    tk_quant_update_scatter_args *args = start(TK_INT8, 2, 4, 2, 3);
    static const int64_t bad_axes[] = {0, 2, -1, -3, 7, INT64_MIN};
    for (int i = 0; i < COUNT_OF(bad_axes); i++) {
        args->axis = tk_integer(bad_axes[i]);
        assert_refused(&e, NULL, TK_ERROR_ARGUMENT,
                       "for rank 3 it must be from 1 to 1, or from -2 to -2");
    }
    args->axis = tk_real(1);
    assert_refused(&e, NULL, TK_ERROR_ARGUMENT, "must be an integer");
    args->axis.kind = 7;
    assert_refused(&e, NULL, TK_ERROR_ARGUMENT, "axis has kind 7");
    start(TK_INT8, 2, 4, 2, 3)->round_mode = TK_ROUND_HYBRID;
    assert_refused(&e, NULL, TK_ERROR_ARGUMENT, "round_mode is hybrid, but int8 takes only rint");
    start(TK_HIFLOAT8, 2, 4, 2, 3)->round_mode = TK_ROUND_EVEN;
    assert_refused(&e, NULL, TK_ERROR_ARGUMENT, "hifloat8 takes round or hybrid");
    start(TK_INT8, 2, 4, 5, 3);
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "updates has shape [2, 5, 3]");
    example_add(&e, "updates", TK_F32, SHAPE(2, 2, 4));
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "updates has shape [2, 2, 4]");
    example_add(&e, "updates", TK_F32, SHAPE(3, 2, 3));
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "it must be [3] or [3, 2]");
    example_add(&e, "indices", TK_INT32, SHAPE(3));
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "3 updates and var has 2 batches");
    start(TK_INT8, 2, 4, 2, 3);
    example_add(&e, "quant_zero_points", TK_INT32, SHAPE(2));
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "quant_zero_points has shape [2]");
    example_add(&e, "var", TK_INT8, SHAPE(2, 3));
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "rank must be from 3");
}

static const char *split_for(int64_t batches, int64_t positions, int64_t channels, int threads)
{
    start(TK_INT8, 1, 1, 1, 1);
    *var = (tk_tensor){NULL, TK_INT8, 3, .shape = {batches, 8192, channels}};
    *updates = (tk_tensor){NULL, TK_BF16, 3, .shape = {batches, positions, channels}};
    indices->shape[0] = batches;
    e.tensors[SCATTER_SCALES].shape[0] = channels;
    const tk_plan planned = plan_example(&e, (tk_options){.threads = threads, .l1_bytes = 32768});
    return tk_plan_split(&planned);
}

TEST(the_split_follows_the_shape_the_threads_and_the_cache)
{
    assert_string_equal(split_for(1, 4096, 128, 1), "whole");
    assert_memory_equal(split_for(1, 4096, 128, 8), "axis_", 5);
    assert_string_equal(split_for(64, 64, 16384, 8), "slab_channels");
    assert_string_equal(split_for(1, 4096, 16384, 8), "axis_channels");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_key_matches_the_reference),
        cmocka_unit_test(overflow_saturates_and_nan_stays_visible),
        cmocka_unit_test(division_is_exact_and_a_zero_scale_divides_as_ieee_does),
        cmocka_unit_test(a_negative_zero_keeps_its_sign_without_a_zero_point),
        cmocka_unit_test(an_index_out_of_range_names_its_row),
        cmocka_unit_test(the_later_of_two_overlapping_updates_wins),
        cmocka_unit_test(only_updates_that_really_collide_lose_their_threads),
        cmocka_unit_test(a_cache_over_4_gib_works),
        cmocka_unit_test(empty_updates_succeed),
        cmocka_unit_test(bad_shapes_and_modes_are_refused),
        cmocka_unit_test(the_split_follows_the_shape_the_threads_and_the_cache),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
