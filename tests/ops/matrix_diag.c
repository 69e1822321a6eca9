#include "tests/harness/harness.h"

static example e;

/* The data is random bits, so it has NaNs with payloads. */
static bool make_example(example *made, uint64_t key)
{
    tk_dtype dtype;
    do
        dtype = (tk_dtype)random_between(1, DTYPE_END - 1);
    while (dtype == TK_INT4 || dtype_bytes(dtype) != key_field("matrix_diag", "element", key));

    example_start(made, "matrix_diag", one_in(2) ? CONTIGUOUS : ANY_LAYOUT);
    const int rank = (int)ONE_OF(1, 2, 2, 3, 7);
    int64_t shape[TK_MAX_RANK];
    shape[rank - 1] = one_in(3) ? ONE_OF(1, 2, 3, 4) : random_length(70);
    int64_t elements = shape[rank - 1] * shape[rank - 1];
    for (int d = rank - 2; d >= 0; d--)
        elements *= shape[d] = random_length(max64(1, min64(200, 5000 / elements)));
    example_add(made, "x", dtype, rank, shape);
    example_add_output(made, "y", TK_NO_DTYPE);
    return true;
}

TEST(every_key_matches_the_reference)
{
    check_every_key("matrix_diag", make_example, 100);
}

TEST(every_short_row_length_is_packed_rightly)
{
    for (int64_t n = 2; n <= 64; n++) {
        example_start(&e, "matrix_diag", CONTIGUOUS);
        example_add(&e, "x", TK_UINT8, SHAPE(2 + 130 / n, n));
        example_add_output(&e, "y", TK_NO_DTYPE);
        check_example(&e);
    }
}

TEST(nan_payloads_and_negative_zero_are_kept)
{
    example_start(&e, "matrix_diag", CONTIGUOUS);
    const tk_tensor *x = example_add(&e, "x", TK_F32, SHAPE(2));
    set_bits(x, 0, 0xFF800001);
    set_bits(x, 1, 0x80000000);
    const tk_tensor *y = example_add_output(&e, "y", TK_NO_DTYPE);
    check_example(&e);
    assert_bits(y, BITS(0xFF800001, 0, 0, 0x80000000));
}

TEST(rows_may_be_over_2_gib_apart)
{
    const int64_t apart = (INT64_C(1) << 31) + 64;
    tk_matrix_diag_args *args = example_start(&e, "matrix_diag", CONTIGUOUS);
    set_values(example_add(&e, "x", TK_F32, SHAPE(2)), VALUES(7, 9));
    tk_tensor y = {sparse_make(apart + 8), TK_F32, 2, true, {2, 2}, {apart / 4, 1}};
    args->y = &y;
    static const char *const splits[] = {NULL, "elements", "bands"};
    for (int i = 0; i < COUNT_OF(splits); i++) {
        for (int t = 0; tk_isa_at(t); t++) {
            set_values(&y, VALUES(1));
            assert_int_equal(
                tk_matrix_diag(
                    args, &(const tk_options){sizeof(tk_options), tk_isa_at(t), splits[i]}, NULL),
                TK_OK);
            assert_values(&y, VALUES(7, 0, 0, 9));
        }
    }
    sparse_free(y.data, apart + 8);
}

TEST(empty_inputs_succeed)
{
    example_start(&e, "matrix_diag", CONTIGUOUS);
    example_add(&e, "x", TK_F32, SHAPE(3, 0));
    example_add_output(&e, "y", TK_NO_DTYPE);
    check_example(&e);
    example_add(&e, "x", TK_F32, SHAPE(0, 3));
    example_add_output(&e, "y", TK_NO_DTYPE);
    check_example(&e);
}

TEST(bad_arguments_are_refused)
{
    example_start(&e, "matrix_diag", CONTIGUOUS);
    tk_tensor *x = example_add(&e, "x", TK_F32, SHAPE(2));
    example_add(&e, "y", TK_INT32, SHAPE(2, 2));
    assert_refused(&e, NULL, TK_ERROR_DTYPE, "y is int32, but it must be f32");
    example_add(&e, "y", TK_F32, SHAPE(2, 3));
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "it must be [2, 2]");
    example_add(&e, "y", TK_F32, SHAPE(2, 2));
    assert_refused(&e, &(const tk_options){sizeof(tk_options), .split = "copy"},
                   TK_ERROR_UNSUPPORTED, "only N = 1");
    *x = (tk_tensor){x->data, TK_F32, 1, true, {INT64_C(1) << 32}, {0}};
    assert_refused(&e, NULL, TK_ERROR_SIZE, "y would be more than 2^56 bytes");
    example_add(&e, "x", TK_F32, SHAPE(1, 1, 1, 1, 1, 1, 1, 1));
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "from 1 to 7");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_key_matches_the_reference),
        cmocka_unit_test(every_short_row_length_is_packed_rightly),
        cmocka_unit_test(nan_payloads_and_negative_zero_are_kept),
        cmocka_unit_test(rows_may_be_over_2_gib_apart),
        cmocka_unit_test(empty_inputs_succeed),
        cmocka_unit_test(bad_arguments_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
