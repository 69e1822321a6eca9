#include <string.h>

#include "tests/harness/row_quant_examples.h"

static example e;
static tk_tensor *const x = &e.tensors[QUANT_X], *const y = &e.tensors[QUANT_Y],
                        *const scale = &e.tensors[QUANT_SCALE],
                        *const zero_point = &e.tensors[QUANT_ZERO_POINT];

static bool make_example(example *made, uint64_t key)
{
    int64_t shape[TK_MAX_RANK];
    const int rank = start_row_quant(made, "quantize", key, shape);
    if (rank == 0)
        return false;
    add_operand(made, "x", key, rank, shape);
    finish_row_quant(made, key, rank, shape);
    return true;
}

TEST(every_key_matches_the_reference)
{
    check_every_key("quantize", make_example, 12);
}

/* On zeros, and without a scale. */
static tk_quantize_args *start(tk_dtype dtype, int64_t rows, int64_t n)
{
    tk_quantize_args *args = example_start(&e, "quantize", CONTIGUOUS);
    set_values(example_add(&e, "x", TK_F32, SHAPE(rows, n)), VALUES(0));
    example_add(&e, "y", dtype, SHAPE(rows, n));
    return args;
}

TEST(uint8_is_int8_plus_128_and_the_bounds_hold_the_absmax)
{
    tk_quantize_args *args = start(TK_UINT8, 2, 4);
    args->top_floor = tk_integer(127);
    args->top_ceiling = tk_integer(254);
    example_add_output(&e, "scale", TK_F32);
    set_values(x, VALUES(0.5, 1.5, -3, 0, 1000, -1000, 254, 5));
    check_example(&e);
    assert_values(y, VALUES(128, 130, 125, 128, 255, 0, 255, 130));
    assert_values(scale, VALUES(1, 2));
}

TEST(a_nan_affects_only_its_block_and_the_last_may_be_short)
{
    start(TK_E4M3FN, 1, 2880)->block_size = 128;
    example_add_output(&e, "scale", TK_F32);
    set_values(x, VALUES(-448));
    set_number(x, 128, NAN);
    set_number(x, 2879, 896);
    check_example(&e);
    assert_int_equal(scale->shape[1], 23);
    assert_values(scale, VALUES(1, NAN, 1));
    assert_true(get_number(scale, 22) == 2 && get_number(y, 2816) == -224);
    assert_true(get_bits(y, 127) == 0xFE && get_bits(y, 128) == 0 && get_bits(y, 255) == 0);
}

TEST(asymmetric_rows_use_all_256_codes_and_a_constant_one_comes_back)
{
    start(TK_INT8, 4, 3)->quant_mode = TK_ASYMMETRIC;
    example_add_output(&e, "scale", TK_F32);
    example_add_output(&e, "zero_point", TK_INT32);
    set_values(x, VALUES(10, 20, 520, 5, 5, 5, 3e38, -3e38, 0, 0, 0, 0));
    check_example(&e);
    assert_values(y, VALUES(-128, -123, 127));
    assert_true(get_number(scale, 0) == 2 && get_number(zero_point, 0) == -133);
    assert_float_equal((get_number(y, 3) - get_number(zero_point, 1)) * get_number(scale, 1), 5,
                       1e-5);
    assert_true(isnan(get_number(scale, 2)) && get_bits(y, 6) == 0);
    assert_true(get_number(y, 9) == get_number(zero_point, 3));
}

TEST(q8_0_has_no_floor_and_an_outlier_overflows_its_scale)
{
    start(TK_Q8_0, 4, 32);
    set_number(x, 32, 1e7);
    set_number(x, 33, -5e6);
    set_number(x, 64, NAN);
    set_number(x, 65, 1);
    set_number(x, 96, 1e-40);
    check_example(&e);
    const uint8_t expected[4][34] = {{0}, {0x00, 0x7C, 127, 256 - 64}, {0x00, 0x7E}, {0}};
    assert_memory_equal(y->data, expected, sizeof expected);
}

TEST(q8_K_takes_the_sign_of_its_first_extreme)
{
    start(TK_Q8_K, 3, 256);
    for (int64_t row = 0; row < 2; row++) {
        set_number(x, 256 * row + 17, row ? 254 : -254);
        set_number(x, 256 * row + 18, 6);
        set_number(x, 256 * row + 200, row ? -254 : 254);
    }
    check_example(&e);
    struct {
        float d;
        int8_t q[256];
        int16_t sums[16];
    } blocks[3];
    memcpy(blocks, y->data, sizeof blocks);
    assert_true(blocks[0].d == 2 && blocks[0].q[17] == -127 && blocks[0].sums[1] == -124);
    assert_true(blocks[1].d == -2 && blocks[1].q[200] == 127 && blocks[1].sums[1] == -130);
    assert_memory_equal(&blocks[2], (const char[292]){0}, 292);
}

TEST(empty_tensors_succeed)
{
    start(TK_Q8_K, 2, 0);
    check_example(&e);
    start(TK_INT8, 2, 0)->quant_mode = TK_ASYMMETRIC;
    example_add_output(&e, "scale", TK_F32);
    example_add_output(&e, "zero_point", TK_INT32);
    check_example(&e);
    start(TK_INT8, 2, 0)->block_size = 32;
    example_add_output(&e, "scale", TK_F32);
    check_example(&e);
}

TEST(settings_that_would_be_ignored_are_refused)
{
    tk_quantize_args *args = start(TK_Q8_0, 2, 64);
    args->block_size = 32;
    assert_refused(&e, NULL, TK_ERROR_ARGUMENT, "y is q8_0, which has ggml's own blocks");
    args->block_size = 0;
    args->top_floor = tk_real(1);
    assert_refused(&e, NULL, TK_ERROR_ARGUMENT, "top_floor is set, but ggml's blocks");
    args->top_floor.kind = TK_UNSET;
    example_add(&e, "scale", TK_F32, SHAPE(2));
    assert_refused(&e, NULL, TK_ERROR_ARGUMENT, "scale is given");
    y->dtype = TK_Q8_K;
    assert_refused(&e, NULL, TK_ERROR_SHAPE,
                   "q8_K needs a last dimension that is a multiple of 256");

    args = start(TK_E5M2, 2, 64);
    args->quant_mode = TK_ASYMMETRIC;
    assert_refused(&e, NULL, TK_ERROR_DTYPE, "y is e5m2, but in asymmetric mode");
    y->dtype = TK_INT8;
    example_add(&e, "scale", TK_F32, SHAPE(2));
    assert_refused(&e, NULL, TK_ERROR_ARGUMENT, "zero_point is missing");
    args->top_ceiling = tk_real(1);
    assert_refused(&e, NULL, TK_ERROR_ARGUMENT, "asymmetric mode has only a floor");
    args->quant_mode = TK_STATIC;
    assert_refused(&e, NULL, TK_ERROR_ARGUMENT, "top_ceiling is set, but static mode");
    args->block_size = 64;
    assert_refused(&e, NULL, TK_ERROR_ARGUMENT, "block_size is 64 with quant_mode static");
    args->quant_mode = TK_DYNAMIC;
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "scale has shape [2], but it must be [2, 1]");
    args->top_floor = tk_real(2);
    assert_refused(&e, NULL, TK_ERROR_ARGUMENT, "top_ceiling is 1, but it must be from 2");
    args->top_floor = tk_real(0);
    assert_refused(&e, NULL, TK_ERROR_ARGUMENT, "top_floor is 0, but it must be from 1e-30");
    args->block_size = 48;
    assert_refused(&e, NULL, TK_ERROR_ARGUMENT, "block_size is 48, but it must be one of");
    args->block_size = 0;
    example_add(&e, "x", TK_F32, 0, NULL);
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "x has shape []");
}

TEST(a_range_of_rows_runs_alone_under_either_split)
{
    start(TK_INT8, 4, 200);
    set_values(x, VALUES(127));
    set_values(example_add(&e, "group_index", TK_INT32, SHAPE(2)), VALUES(2, 4));
    set_values(example_add(&e, "smooth_scales", TK_F32, SHAPE(2)), VALUES(2, 3));
    example_add_output(&e, "scale", TK_F32);
    void *buffers[TK_MAX_TENSORS];
    example_buffers(&e, buffers);
    for (int i = 0; i < QUANT_SPLITS; i++) {
        const tk_plan planned = plan_example(
            &e, (tk_options){.split = tk_operator_split(e.op, i)->name, .threads = 4, .blocks = 4});
        guarded workspace = guarded_make((int64_t)tk_plan_workspace(&planned), 1);
        tk_call bound;
        tk_error error;
        assert_int_equal(
            tk_bind(&bound, &planned, buffers, workspace.data, tk_plan_workspace(&planned), NULL),
            TK_OK);
        set_values(scale, VALUES(-1));
        set_values(y, VALUES(5));
        assert_int_equal(tk_run_rows(&bound, 3, 5, 0, &error), TK_ERROR_INDEX);
        assert_non_null(strstr(error.message, "quantize: the rows are 3 up to 5"));
        assert_int_equal(tk_run_rows(&bound, -1, 1, 0, NULL), TK_ERROR_INDEX);
        assert_int_equal(tk_run_rows(&bound, 2, 1, 0, NULL), TK_ERROR_INDEX);
        assert_int_equal(tk_run_rows(&bound, 0, 1, 4, NULL), TK_ERROR_ARGUMENT);
        assert_int_equal(tk_run_rows(&bound, 4, 4, 0, NULL), TK_OK);
        assert_int_equal(tk_run_rows(&bound, 1, 3, 3, NULL), TK_OK);
        assert_values(scale, VALUES(-1, 2, 3, -1));
        for (int64_t at = 0; at < 800; at++)
            assert_int_equal(get_integer(y, at), at >= 200 && at < 600 ? 127 : 5);
        guarded_free(&workspace);
    }
    assert_int_equal(tk_run_rows(NULL, 0, 0, 0, NULL), TK_ERROR_ARGUMENT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_key_matches_the_reference),
        cmocka_unit_test(uint8_is_int8_plus_128_and_the_bounds_hold_the_absmax),
        cmocka_unit_test(a_nan_affects_only_its_block_and_the_last_may_be_short),
        cmocka_unit_test(asymmetric_rows_use_all_256_codes_and_a_constant_one_comes_back),
        cmocka_unit_test(q8_0_has_no_floor_and_an_outlier_overflows_its_scale),
        cmocka_unit_test(q8_K_takes_the_sign_of_its_first_extreme),
        cmocka_unit_test(empty_tensors_succeed),
        cmocka_unit_test(settings_that_would_be_ignored_are_refused),
        cmocka_unit_test(a_range_of_rows_runs_alone_under_either_split),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
