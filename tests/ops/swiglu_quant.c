#include "tests/harness/row_quant_examples.h"

static example e;

/* quantize's tests have every output, so beyond int8 under a row's scale a sample will do. */
static bool make_example(example *made, uint64_t key)
{
    const bool usual = key_field("swiglu_quant", "y", key) == TK_INT8 &&
                       key_field("swiglu_quant", "span", key) == SPAN_ROW;
    int64_t shape[TK_MAX_RANK], wide[TK_MAX_RANK];
    const int rank = usual || one_in(2) ? start_row_quant(made, "swiglu_quant", key, shape) : 0;
    if (rank == 0)
        return false;

    tk_swiglu_quant_args *args = (tk_swiglu_quant_args *)made->args;
    const bool paired = key_field("swiglu_quant", "operands", key);
    const int64_t form = paired ? 0 : random_between(1, 4); /* halves twice, up, interleaved */
    args->gate = key_field("swiglu_quant", "gate", key);
    args->interleaved = paired || form == 4;
    args->activate_right = !paired && (form == 4 || one_in(2));
    if (args->gate == TK_CLAMPED && one_in(2)) {
        args->alpha = tk_real(0.3);
        args->limit = one_in(4) ? tk_real(INFINITY) : tk_integer(1);
    }

    for (int d = 0; d < rank; d++)
        wide[d] = shape[d] * (d == rank - 1 && form != 3 ? 2 : 1);
    if (paired)
        made->layout = ANY_ROWS;
    add_operand(made, "x", key, rank, wide);
    if (form == 3)
        add_operand(made, "up", key, rank, shape);
    finish_row_quant(made, key, rank, shape);
    return true;
}

TEST(every_key_matches_the_reference)
{
    check_every_key("swiglu_quant", make_example, 8);
}

/* A dynamic int8 call on ones. */
static tk_swiglu_quant_args *start(tk_dtype dtype, int64_t rows, int64_t n)
{
    tk_swiglu_quant_args *args = example_start(&e, "swiglu_quant", CONTIGUOUS);
    set_values(example_add(&e, "x", dtype, SHAPE(rows, 2 * n)), VALUES(1));
    example_add(&e, "y", TK_INT8, SHAPE(rows, n));
    example_add(&e, "scale", TK_F32, SHAPE(rows));
    return args;
}

static tk_tensor *const x = &e.tensors[QUANT_X], *const y = &e.tensors[QUANT_Y],
                        *const scale = &e.tensors[QUANT_SCALE];

TEST(a_very_negative_gate_is_zero)
{
    start(TK_F32, 1, 4);
    set_values(x, VALUES(-100, -1e4, -3e38, 32, 1, 1, 1, 1));
    check_example(&e);
    assert_values(y, VALUES(0, 0, 0, 127));
    assert_values(scale, VALUES(32.0f / 127));
}

TEST(real_widths_are_written_to_their_end)
{
    static const int64_t widths[] = {3, 17, 768, 3420};
    for (int i = 0; i < COUNT_OF(widths); i++) {
        const int64_t n = widths[i];
        start(TK_BF16, 1, n);
        for (int64_t column = 0; column < n; column++)
            set_number(x, column, 32);
        set_number(x, 2 * n - 1, 4);
        check_example(&e);
        for (int64_t column = 0; column < n; column++)
            assert_int_equal(get_integer(y, column), column == n - 1 ? 127 : 32);
    }
}

TEST(a_zero_row_gets_the_floor)
{
    start(TK_F32, 1, 2);
    set_values(x, VALUES(0));
    check_example(&e);
    assert_values(y, VALUES(0, 0));
    assert_values(scale, VALUES(1e-8f / 127));
}

TEST(a_row_that_is_not_finite_affects_only_itself)
{
    start(TK_F32, 4, 2);
    set_values(x, VALUES(32, -NAN, 1, 1, 32, 32, 1, -2, 32, 32, INFINITY, 1, -INFINITY, 32, 1, 1));
    check_example(&e);
    assert_values(y, VALUES(0, 0, 64, -127, 0, 0, 0, 0));
    assert_bits(scale, BITS(0x7FC00000, bits_of_float(64.0f / 127), 0x7FC00000, 0x7FC00000));
}

TEST(static_int4_rounds_to_even_saturates_and_packs_low_first)
{
    tk_swiglu_quant_args *args = start(TK_F32, 1, 6);
    args->quant_mode = TK_STATIC;
    args->scale = NULL;
    set_values(x, VALUES(32, 32, 32, 32, 32, 32, 0.5, 1.5, 1e30, -9, NAN, -2.5));
    set_values(example_add(&e, "smooth_scales", TK_F32, 0, NULL), VALUES(1.0 / 32));
    example_add(&e, "y", TK_INT4, SHAPE(1, 6));
    check_example(&e);
    assert_memory_equal(y->data, "\x20\x87\xE0", 3);
}

TEST(rows_past_the_last_group_are_not_smoothed)
{
    start(TK_F32, 3, 1)->scale_is_multiplier = true;
    set_values(x, VALUES(32, 1));
    set_values(example_add(&e, "group_index", TK_INT32, SHAPE(3)), VALUES(1, 1, 2));
    set_values(example_add(&e, "smooth_scales", TK_F32, SHAPE(3)), VALUES(2, NAN, 4));
    check_example(&e);
    assert_values(scale, VALUES(127.0 / 64, 127.0 / 128, 127.0 / 32));
}

TEST(without_groups_a_vector_of_scales_is_per_channel)
{
    start(TK_F32, 1, 3);
    set_values(example_add(&e, "smooth_scales", TK_F32, SHAPE(3)), VALUES(127, 3, -10));
    check_example(&e);
    assert_values(y, VALUES(127, 3, -10));
}

TEST(empty_tensors_succeed)
{
    start(TK_F16, 0, 8);
    check_example(&e);
    start(TK_F16, 2, 0);
    check_example(&e);
    assert_values(scale, VALUES(1e-8f / 127, 1e-8f / 127));
    start(TK_F16, 2, 3);
    example_add(&e, "group_index", TK_INT64, SHAPE(0));
    example_add(&e, "smooth_scales", TK_F32, SHAPE(0, 3));
    check_example(&e);
}

TEST(results_are_close_to_float64)
{
    enum { ROWS = 64, N = 4096 };
    random_start(1);
    start(TK_F32, ROWS, N);
    fill_normal(x, 2, 0);
    assert_int_equal(tk_apply(e.op, e.args, NULL, NULL), TK_OK);
    int different = 0;
    for (int64_t row = 0; row < ROWS; row++) {
        static double t[N];
        double absmax = 0;
        for (int64_t i = 0; i < N; i++) {
            const double a = get_number(x, row * 2 * N + i);
            t[i] = a / (1 + exp(-a)) * get_number(x, row * 2 * N + N + i);
            absmax = fmax(absmax, fabs(t[i]));
        }
        for (int64_t i = 0; i < N; i++) {
            const double error = fabs(rint(t[i] * 127 / absmax) - get_number(y, row * N + i));
            assert_true(error <= 1);
            different += error > 0;
        }
    }
    assert_true(different < ROWS * N / 1000);
}

TEST(bad_group_lists_are_refused)
{
    tk_swiglu_quant_args *args = start(TK_F32, 4, 8);
    tk_tensor *list = example_add(&e, "group_index", TK_INT64, SHAPE(3));
    set_values(list, VALUES(3, 2, 4));
    assert_refused(&e, NULL, TK_ERROR_INDEX, "group_index[1] is 2");
    set_values(list, VALUES(-1, 2, 4));
    assert_refused(&e, NULL, TK_ERROR_INDEX, "group_index[0] is -1");
    set_values(list, VALUES(1, 2, 5));
    assert_refused(&e, NULL, TK_ERROR_INDEX, "group_index[2] is 5");
    args->group_list_type = TK_COUNT;
    set_values(list, VALUES(2, 2, 1));
    assert_refused(&e, NULL, TK_ERROR_INDEX, "group_index[2] is 1");
    set_values(list, VALUES(2, -1, 1));
    assert_refused(&e, NULL, TK_ERROR_INDEX, "group_index[1] is -1");
    set_bits(list, 1, INT64_MAX);
    assert_refused(&e, NULL, TK_ERROR_INDEX, "group_index[1] is 9223372036854775807");
    example_add(&e, "group_index", TK_INT64, SHAPE(1, 3));
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "rank 1");
}

TEST(bad_shapes_and_modes_are_refused)
{
    tk_swiglu_quant_args *args = start(TK_F32, 4, 3);
    example_add(&e, "y", TK_INT4, SHAPE(4, 2))->shape[1] = 3;
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "int4 needs a last dimension that is a multiple of 2");
    example_add(&e, "y", TK_INT8, SHAPE(4, 6));
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "y has shape [4, 6], but it must be [4, 3]");
    example_add(&e, "y", TK_INT8, SHAPE(4, 3));
    example_add(&e, "smooth_scales", TK_F32, SHAPE(2, 3));
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "without group_index it must be [1, 3]");
    example_add(&e, "smooth_scales", TK_F32, SHAPE(1, 3));
    example_add(&e, "offsets", TK_F32, SHAPE(1));
    assert_refused(&e, NULL, TK_ERROR_ARGUMENT, "only static takes offsets");
    args->quant_mode = TK_STATIC;
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "that of smooth_scales, [1, 3]");
    args->offsets = NULL;
    assert_refused(&e, NULL, TK_ERROR_ARGUMENT, "scale is given");
    args->quant_mode = 3;
    assert_refused(&e, NULL, TK_ERROR_ARGUMENT,
                   "quant_mode is 3, but it must be one of: dynamic, static");
    args->quant_mode = TK_DYNAMIC;
    args->scale = NULL;
    assert_refused(&e, NULL, TK_ERROR_ARGUMENT, "scale is missing");
    example_add(&e, "x", TK_F32, SHAPE(4, 7));
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "even last dimension");
    example_add(&e, "x", TK_F32, 0, NULL);
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "x has shape []");
}

TEST(the_clamped_gate_bounds_both_operands_and_keeps_nan)
{
    tk_swiglu_quant_args *args = start(TK_F32, 1, 5);
    *args = (tk_swiglu_quant_args){args->size,         args->x,
                                   .y = args->y,       .quant_mode = TK_STATIC,
                                   .gate = TK_CLAMPED, .interleaved = true};
    set_values(x, VALUES(100, 100, 100, -100, -100, 1, NAN, 1, 7, NAN));
    example_add(&e, "y", TK_E4M3FN, SHAPE(1, 5));
    check_example(&e);
    assert_values(y, VALUES(56, -40, -0.0, NAN, NAN)); /* 7 * 8, and 7 * -6 in e4m3fn */
}

TEST(bad_operands_and_gates_are_refused)
{
    tk_swiglu_quant_args *args = start(TK_F32, 4, 3);
    args->alpha = tk_real(2);
    assert_refused(&e, NULL, TK_ERROR_ARGUMENT, "alpha is set, but only the gate");
    args->gate = TK_CLAMPED;
    args->limit = tk_real(NAN);
    assert_refused(&e, NULL, TK_ERROR_ARGUMENT, "limit is nan");
    args->alpha = tk_integer(0);
    assert_refused(&e, NULL, TK_ERROR_ARGUMENT, "alpha is 0, but it must be from 1e-06");

    args = start(TK_F32, 4, 3);
    example_add(&e, "up", TK_BF16, SHAPE(4, 6));
    assert_refused(&e, NULL, TK_ERROR_DTYPE, "up is bf16, but it must be f32");
    example_add(&e, "up", TK_F32, SHAPE(4, 3));
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "x has shape [4, 6] and up [4, 3]");
    args->interleaved = true;
    assert_refused(&e, NULL, TK_ERROR_ARGUMENT, "up is given, but interleaved");
}

TEST(a_few_long_rows_are_shared_and_many_are_assigned_whole)
{
    start(TK_BF16, 2, 100000);
    tk_plan planned = plan_example(&e, (tk_options){.threads = 8});
    assert_string_equal(tk_plan_split(&planned), "columns");
    assert_int_equal(tk_plan_phases(&planned), 2);
    assert_int_equal((uint16_t)tk_plan_key(&planned), 206);
    planned = plan_example(&e, (tk_options){.threads = 2});
    assert_string_equal(tk_plan_split(&planned), "rows");
    assert_in_range(tk_plan_workspace(&planned), 2 * 400000, 2 * 400000 + 64);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_key_matches_the_reference),
        cmocka_unit_test(a_very_negative_gate_is_zero),
        cmocka_unit_test(real_widths_are_written_to_their_end),
        cmocka_unit_test(a_zero_row_gets_the_floor),
        cmocka_unit_test(a_row_that_is_not_finite_affects_only_itself),
        cmocka_unit_test(static_int4_rounds_to_even_saturates_and_packs_low_first),
        cmocka_unit_test(rows_past_the_last_group_are_not_smoothed),
        cmocka_unit_test(without_groups_a_vector_of_scales_is_per_channel),
        cmocka_unit_test(empty_tensors_succeed),
        cmocka_unit_test(results_are_close_to_float64),
        cmocka_unit_test(bad_group_lists_are_refused),
        cmocka_unit_test(bad_shapes_and_modes_are_refused),
        cmocka_unit_test(the_clamped_gate_bounds_both_operands_and_keeps_nan),
        cmocka_unit_test(bad_operands_and_gates_are_refused),
        cmocka_unit_test(a_few_long_rows_are_shared_and_many_are_assigned_whole),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
