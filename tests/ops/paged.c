/* quant_update_scatter as engines use it: slots, a scale cache, and two caches at once. */
#include <string.h>

#include "tests/harness/encoders.h"
#include "tiling/ops/quant_update_scatter.h"

static example e;
static tk_tensor *const var = &e.tensors[SCATTER_VAR], *const slots = &e.tensors[SCATTER_INDICES],
                        *const updates = &e.tensors[SCATTER_UPDATES];

/* A cache of zeros, [2, heads, page, channels]; slots from 0 up; and token i all i + 1. */
static tk_quant_update_scatter_args *start(int64_t tokens, int64_t heads, int64_t page,
                                           int64_t channels)
{
    tk_quant_update_scatter_args *args = example_start(&e, "quant_update_scatter", CONTIGUOUS);
    args->paged = true;
    set_values(example_add(&e, "var", TK_INT8, SHAPE(2, heads, page, channels)), VALUES(0));
    example_add(&e, "indices", TK_INT64, SHAPE(tokens));
    example_add(&e, "updates", TK_F32, SHAPE(tokens, heads, channels));
    for (int64_t token = 0; token < tokens; token++) {
        set_number(slots, token, (double)token);
        for (int64_t i = 0; i < heads * channels; i++)
            set_number(updates, token * heads * channels + i, (double)token + 1);
    }
    set_values(example_add(&e, "quant_scales", TK_F32, SHAPE(1)), VALUES(1));
    return args;
}

TEST(negative_slots_are_skipped)
{
    start(3, 1, 4, 1);
    set_values(slots, VALUES(5, -1, -7));
    check_example(&e);
    assert_values(var, VALUES(0, 0, 0, 0, 0, 1, 0, 0));
}

TEST(padding_rows_of_nan_leave_a_reserved_slot_alone)
{
    start(3, 1, 2, 1)->skip_slot = tk_integer(0);
    set_values(example_add(&e, "var", TK_E4M3FN, SHAPE(2, 1, 2, 1)), VALUES(9));
    set_values(slots, VALUES(3, 0, 0));
    set_values(updates, VALUES(1, NAN, NAN));
    check_example(&e);
    assert_values(var, VALUES(9, 9, 9, 1));
}

TEST(rows_past_the_last_slot_are_never_read)
{
    start(3, 1, 2, 1);
    memmove(e.memory[SCATTER_UPDATES].pages + e.memory[SCATTER_UPDATES].page_bytes - 12,
            updates->data, 12);
    updates->data = e.memory[SCATTER_UPDATES].pages + e.memory[SCATTER_UPDATES].page_bytes - 12;
    updates->shape[0] = 4; /* the fourth is in the guard page */
    check_example(&e);
    assert_values(var, VALUES(1, 2, 3, 0));
}

TEST(the_later_token_wins_a_slot_and_only_then_are_threads_lost)
{
    start(4, 1, 2, 1);
    void *buffers[TK_MAX_TENSORS];
    example_buffers(&e, buffers);
    const tk_plan planned = plan_example(&e, (tk_options){.threads = 2, .blocks = 2});
    char workspace[256];
    tk_call bound;
    for (int repeats = 0; repeats < 2; repeats++) {
        set_values(slots, VALUES(2, -1, -1, repeats ? 2 : 1));
        assert_int_equal(tk_bind(&bound, &planned, buffers, workspace, sizeof workspace, NULL),
                         TK_OK);
        assert_int_equal(((const call *)&bound)->in_order, repeats);
    }
    assert_int_equal(tk_run_rows(&bound, 0, 1, 0, NULL), TK_ERROR_UNSUPPORTED);
    check_example(&e);
    assert_values(var, VALUES(0, 0, 4, 0));
}

TEST(transposed_keys_are_written_whatever_the_run)
{
    static const int64_t sizes[][3] = {
        {32, 16, 128}, {64, 32, 64}, {128, 64, 16}, {90, 50, 150}, {20, 15, 40}};
    for (int i = 0; i < 2 * COUNT_OF(sizes); i++) {
        tk_quant_update_scatter_args *args =
            start(sizes[i / 2][0], 2, sizes[i / 2][1], sizes[i / 2][2]);
        transpose_rows(var);
        fill_normal(updates, 40, 3000);
        if (i % 2) {
            args->quant_scales = NULL;
            example_add(&e, "scale_cache", TK_F32, 3, var->shape);
        }
        check_example(&e);
    }
}

/* As many heads as channels, so that the shape alone could not say which the scales are for. */
TEST(scales_are_for_heads_only_when_asked)
{
    tk_quant_update_scatter_args *args = start(1, 2, 1, 2);
    set_values(example_add(&e, "quant_scales", TK_F32, SHAPE(2)), VALUES(0.5, 0.25));
    check_example(&e);
    assert_values(var, VALUES(2, 4, 2, 4));
    args->per_row = true;
    check_example(&e);
    assert_values(var, VALUES(2, 2, 4, 4));
}

TEST(keys_values_and_their_scales_may_share_one_allocation)
{
    struct {
        int8_t key[4][2], value[2][4]; /* keys are [channel, position] */
        float scales[2][2];
    } pages[2] = {0};
    const int64_t stride = sizeof *pages;
    float keys[] = {127, 2, -3, 4}, values[] = {10, -254, 0, 3};
    tk_error error;
    const tk_quant_update_scatter_args args = {
        sizeof args,
        .var = &(tk_tensor){pages->key, TK_INT8, 3, true, {2, 2, 4}, {stride, 1, 2}},
        .value_var = &(tk_tensor){pages->value, TK_INT8, 3, true, {2, 2, 4}, {stride, 4, 1}},
        .scale_cache = &(tk_tensor){pages->scales[0], TK_F32, 2, true, {2, 2}, {stride / 4, 1}},
        .value_scale_cache =
            &(tk_tensor){pages->scales[1], TK_F32, 2, true, {2, 2}, {stride / 4, 1}},
        .updates = &(tk_tensor){keys, TK_F32, 2, .shape = {1, 4}},
        .value_updates = &(tk_tensor){values, TK_F32, 2, .shape = {1, 4}},
        .indices = &(tk_tensor){&(int64_t){3}, TK_INT64, 1, .shape = {1}},
        .paged = true,
    };
    if (tk_quant_update_scatter(&args, NULL, &error) != TK_OK)
        FAIL_TEST("%s", error.message);
    assert_memory_equal(pages[1].key, ((const int8_t[]){0, 127, 0, 2, 0, -3, 0, 4}), 8);
    assert_memory_equal(pages[1].value, ((const int8_t[]){0, 0, 0, 0, 5, -127, 0, 2}), 8);
    assert_memory_equal(pages[1].scales, ((const float[]){0, 1, 0, 2}), 16);
    assert_memory_equal(pages, (const char[32]){0}, 32);
}

TEST(rows_without_channels_still_get_a_scale)
{
    start(2, 1, 2, 0)->quant_scales = NULL;
    const tk_tensor *scales =
        set_values(example_add(&e, "scale_cache", TK_F32, 3, var->shape), VALUES(7));
    check_example(&e);
    assert_values(scales, VALUES(1e-8f / 127, 1e-8f / 127, 7, 7));
    start(0, 2, 0, 8);
    check_example(&e);
}

TEST(bad_slots_and_scales_are_refused)
{
    tk_quant_update_scatter_args *args = start(3, 2, 4, 5);
    set_values(slots, VALUES(0, 1, 8));
    assert_refused(&e, NULL, TK_ERROR_INDEX, "indices[2] is 8, but var has 8 slots: 2 pages of 4");
    example_add(&e, "indices", TK_INT64, SHAPE(4));
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "no more than the 3 tokens");
    args->per_row = true;
    example_add(&e, "quant_scales", TK_F32, SHAPE(5));
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "must broadcast to the rows of the updates, [3, 2]");
    example_add(&e, "scale_cache", TK_F32, SHAPE(2, 4, 2));
    assert_refused(&e, NULL, TK_ERROR_ARGUMENT, "quant_scales is given too");
    args->quant_scales = NULL;
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "without the last dimension, [2, 2, 4]");
    example_add(&e, "quant_zero_points", TK_INT32, SHAPE(1));
    assert_refused(&e, NULL, TK_ERROR_ARGUMENT, "are symmetric");
    args->scale_cache = NULL;
    assert_refused(&e, NULL, TK_ERROR_ARGUMENT, "quant_scales is missing");
    args->axis = tk_integer(1);
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "for having no axis 1");
    args->top_floor = tk_real(1);
    assert_refused(&e, NULL, TK_ERROR_ARGUMENT, "there is no scale_cache");
    args->skip_slot = tk_real(0.5);
    assert_refused(&e, NULL, TK_ERROR_ARGUMENT, "skip_slot is the real number 0.5");
    args->skip_slot = tk_integer(0);
    args->paged = false;
    assert_refused(&e, NULL, TK_ERROR_ARGUMENT, "only a paged call has slots");
}

TEST(a_cache_of_floats_takes_no_scales)
{
    tk_quant_update_scatter_args *args = start(3, 2, 4, 5);
    const tk_tensor codes = *var;
    example_add(&e, "var", TK_BF16, codes.rank, codes.shape);
    example_add(&e, "quant_scales", TK_F32, SHAPE(1));
    args->reciprocal_scale = true;
    assert_refused(&e, NULL, TK_ERROR_ARGUMENT, "is set, but bf16 takes no scales");
    args->reciprocal_scale = false;
    assert_refused(&e, NULL, TK_ERROR_ARGUMENT, "var is bf16, which takes no scales");
}

TEST(a_second_cache_that_differs_is_refused)
{
    tk_quant_update_scatter_args *args = start(3, 2, 4, 5);
    example_add(&e, "value_updates", TK_BF16, SHAPE(4, 2, 7));
    assert_refused(&e, NULL, TK_ERROR_ARGUMENT,
                   "value_updates is given, but there is no value_var");
    args->value_axis = tk_integer(1);
    assert_refused(&e, NULL, TK_ERROR_ARGUMENT, "value_axis is set");
    example_add(&e, "value_var", TK_INT8, SHAPE(2, 3, 2, 7));
    assert_refused(&e, NULL, TK_ERROR_DTYPE, "value_updates is bf16, but it must be f32");
    example_add(&e, "value_updates", TK_F32, SHAPE(4, 2, 7));
    example_add(&e, "value_scale_cache", TK_F32, SHAPE(2, 3, 2));
    assert_refused(&e, NULL, TK_ERROR_ARGUMENT,
                   "value_scale_cache is given, but scale_cache is not");
    args->value_scale_cache = NULL;
    assert_refused(&e, NULL, TK_ERROR_ARGUMENT, "value_quant_scales is missing");
    example_add(&e, "value_quant_scales", TK_F32, SHAPE(7));
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "in dimension 0 and along its axis it must be as var");
    example_add(&e, "value_var", TK_INT8, SHAPE(2, 4, 2, 7));
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "in dimension 0 it must be as updates");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(negative_slots_are_skipped),
        cmocka_unit_test(padding_rows_of_nan_leave_a_reserved_slot_alone),
        cmocka_unit_test(rows_past_the_last_slot_are_never_read),
        cmocka_unit_test(the_later_token_wins_a_slot_and_only_then_are_threads_lost),
        cmocka_unit_test(transposed_keys_are_written_whatever_the_run),
        cmocka_unit_test(scales_are_for_heads_only_when_asked),
        cmocka_unit_test(keys_values_and_their_scales_may_share_one_allocation),
        cmocka_unit_test(rows_without_channels_still_get_a_scale),
        cmocka_unit_test(bad_slots_and_scales_are_refused),
        cmocka_unit_test(a_cache_of_floats_takes_no_scales),
        cmocka_unit_test(a_second_cache_that_differs_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
