#include "tiling/ops/addr.h"

#include <sys/mman.h>

#include "tests/harness/harness.h"

static example e;
static tk_tensor *const vec1 = &e.tensors[ADDR_VEC1], *const vec2 = &e.tensors[ADDR_VEC2],
                        *const out = &e.tensors[ADDR_OUT];

static bool is_float(tk_dtype dtype)
{
    return FLOAT_DTYPES >> dtype & 1 || dtype == TK_F64;
}

static void fill(const tk_tensor *t)
{
    if (is_float(t->dtype))
        fill_normal(t, (double)ONE_OF(1, 200), one_in(2) ? 20 : 0);
    for (int64_t i = 0; t->dtype == TK_BOOL && i < element_count(t); i++)
        set_bits(t, i, (uint64_t)ONE_OF(0, 0, 0, 1, 2, 128));
}

static tk_scalar random_coefficient(tk_dtype dtype, bool zero)
{
    if (zero)
        return one_in(2) ? tk_integer(0) : tk_real(-0.0);
    if (one_in(4))
        return (tk_scalar){TK_UNSET};
    if (one_in(2))
        return tk_integer(one_in(2) ? ONE_OF(-3, 2, 256) : (int64_t)(random_bits() | 1));
    return tk_real(is_float(dtype) || dtype == TK_BOOL ? random_normal()
                   : one_in(2)                         ? -7
                                                       : 0x1.8p63);
}

static bool make_example(example *made, uint64_t key)
{
    const tk_dtype dtype = (tk_dtype)key_field("addr", "dtype", key);
    tk_addr_args *args = example_start(made, "addr", one_in(3) ? CONTIGUOUS : ANY_LAYOUT);
    args->beta = random_coefficient(dtype, key_field("addr", "beta", key));
    args->alpha = random_coefficient(dtype, key_field("addr", "alpha", key));

    const int64_t some = random_length(one_in(3) ? 2600 : 70),
                  others = random_length(max64(2, 3000 / some));
    const bool tall = one_in(2);
    const int64_t m = tall ? some : others, n = tall ? others : some;
    fill(example_add(made, "vec1", dtype, SHAPE(m)));
    fill(example_add(made, "vec2", dtype, SHAPE(n)));
    fill(example_add(made, "out", dtype, SHAPE(m, n)));

    const int64_t shape[] = {one_in(3) ? 1 : m, one_in(3) ? 1 : n};
    const int rank = (int)ONE_OF(0, 1, 2, 2, 2);
    const bool reads_input = !key_field("addr", "beta", key);
    if (one_in(3))
        args->input = args->out;
    else if (reads_input || one_in(2))
        fill(example_add(made, "input", dtype, rank, shape + 2 - rank));
    if (reads_input && args->input == args->out && one_in(2))
        args->beta = tk_integer(1); /* the usual update, which has its own loops */
    return true;
}

TEST(every_key_matches_the_reference)
{
    check_every_key("addr", make_example, 24);
}

/* In place, on ones. */
static tk_addr_args *start(tk_dtype dtype, int64_t m, int64_t n)
{
    tk_addr_args *args = example_start(&e, "addr", CONTIGUOUS);
    set_values(example_add(&e, "vec1", dtype, SHAPE(m)), VALUES(1));
    set_values(example_add(&e, "vec2", dtype, SHAPE(n)), VALUES(1));
    args->input = set_values(example_add(&e, "out", dtype, SHAPE(m, n)), VALUES(1));
    return args;
}

TEST(a_stale_nan_does_not_leak_through_a_zero_beta)
{
    start(TK_F32, 2, 2)->beta = tk_integer(0);
    set_values(out, VALUES(NAN));
    set_values(vec1, VALUES(1, 2));
    set_values(vec2, VALUES(3, 4));
    check_example(&e);
    assert_values(out, VALUES(3, 4, 6, 8));
}

TEST(a_dropped_term_is_not_added_as_a_zero)
{
    start(TK_F32, 1, 1)->beta = tk_integer(0);
    set_values(vec2, VALUES(-0.0));
    check_example(&e);
    assert_values(out, VALUES(-0.0));
}

TEST(an_unread_input_may_be_unmapped)
{
    guarded nothing = guarded_make(4096, 8);
    guarded_protect(&nothing, PROT_NONE);
    for (int64_t n = 4; n < 200; n *= 7) {
        tk_addr_args *args = start(TK_F32, 5, n);
        args->beta = tk_integer(0);
        args->input = &(const tk_tensor){nothing.data, TK_F32, 2, .shape = {5, n}};
        check_example(&e);
        assert_values(out, VALUES(1, 1));

        vec1->data = nothing.data;
        vec2->data = NULL;
        args->alpha = tk_real(0);
        check_example(&e);
        assert_values(out, VALUES(0, 0));

        args->input = set_values(out, VALUES(2));
        args->beta = tk_integer(3);
        check_example(&e);
        assert_values(out, VALUES(6, 6));
    }
    guarded_free(&nothing);
}

TEST(any_byte_but_zero_is_true)
{
    start(TK_BOOL, 1, 1)->beta = tk_integer(0);
    set_bits(vec1, 0, 2);
    check_example(&e);
    assert_bits(out, BITS(1));
}

TEST(subnormals_are_kept)
{
    start(TK_F32, 1, 1)->beta = tk_integer(0);
    set_values(vec1, VALUES(0x1p-100));
    set_values(vec2, VALUES(0x1p-40));
    check_example(&e);
    assert_bits(out, BITS(0x200));
}

TEST(integer_scalars_of_64_bits_stay_exact)
{
    tk_addr_args *args = start(TK_INT64, 1, 1);
    args->beta = tk_integer(INT64_MAX - 2);
    args->alpha = tk_integer(1);
    check_example(&e);
    assert_bits(out, BITS(INT64_MAX - 1));
}

TEST(empty_results_succeed)
{
    start(TK_F16, 0, 3);
    check_example(&e);
    start(TK_F16, 3, 0);
    check_example(&e);
}

TEST(an_output_that_meets_an_operand_is_refused)
{
    start(TK_F32, 3, 3);
    vec2->data = out->data;
    assert_refused(&e, NULL, TK_ERROR_OVERLAP,
                   "out is written, but its address range meets that of vec2");
    start(TK_F32, 3, 3);
    *out = (tk_tensor){out->data, TK_F32, 2, true, {3, 3}, {0, 1}};
    assert_refused(&e, NULL, TK_ERROR_OVERLAP, "out may overlap itself");

    tk_addr_args *args = start(TK_F32, 3, 3);
    args->input = &(const tk_tensor){out->data, TK_F32, 2, true, {3, 3}, {1, 3}};
    assert_refused(&e, NULL, TK_ERROR_OVERLAP, "meets that of input");
    args->input = &(const tk_tensor){out->data, TK_F32, 1, .shape = {3}};
    assert_refused(&e, NULL, TK_ERROR_OVERLAP, "meets that of input");
    vec1->shape[0] = out->shape[0] = 2;
    args->input = &(const tk_tensor){(float *)out->data + 1, TK_F32, 2, .shape = {2, 3}};
    assert_refused(&e, NULL, TK_ERROR_OVERLAP, "meets that of input");
}

TEST(bad_arguments_are_refused)
{
    start(TK_INT8, 2, 3)->alpha = tk_real(0.5);
    assert_refused(&e, NULL, TK_ERROR_ARGUMENT,
                   "alpha is 0.5, but for int8 it must be a whole number");
    start(TK_INT64, 2, 3)->beta = tk_real(INFINITY);
    assert_refused(&e, NULL, TK_ERROR_ARGUMENT, "beta is inf");
    start(TK_F32, 2, 3)->input = NULL;
    assert_refused(&e, NULL, TK_ERROR_ARGUMENT, "input is missing");
    example_add(&e, "input", TK_F32, SHAPE(2));
    assert_refused(&e, NULL, TK_ERROR_SHAPE,
                   "input has shape [2], but it must broadcast to [2, 3]");
    example_add(&e, "input", TK_F32, SHAPE(1, 2, 3));
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "must broadcast");
    example_add(&e, "input", TK_F16, SHAPE(3));
    assert_refused(&e, NULL, TK_ERROR_DTYPE, "input is f16, but it must be f32");
    example_add(&e, "input", TK_F32, SHAPE(3));
    example_add(&e, "out", TK_F16, SHAPE(2, 3));
    assert_refused(&e, NULL, TK_ERROR_DTYPE, "out is f16, but it must be f32");
    example_add(&e, "vec2", TK_F32, SHAPE(1, 3));
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "vec2 has shape [1, 3]");
    start(TK_F32, 2, 65);
    assert_refused(&e, &(const tk_options){sizeof(tk_options), .split = "flat"},
                   TK_ERROR_UNSUPPORTED, "split flat does not apply");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_key_matches_the_reference),
        cmocka_unit_test(a_stale_nan_does_not_leak_through_a_zero_beta),
        cmocka_unit_test(a_dropped_term_is_not_added_as_a_zero),
        cmocka_unit_test(an_unread_input_may_be_unmapped),
        cmocka_unit_test(any_byte_but_zero_is_true),
        cmocka_unit_test(subnormals_are_kept),
        cmocka_unit_test(integer_scalars_of_64_bits_stay_exact),
        cmocka_unit_test(empty_results_succeed),
        cmocka_unit_test(an_output_that_meets_an_operand_is_refused),
        cmocka_unit_test(bad_arguments_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
