#include "tiling/ops/layer_norm_quant.h"

#include "tests/harness/row_quant_examples.h"

#define OP "layer_norm_quant"

static example e;

static bool make_example(example *made, uint64_t key)
{
    int64_t shape[TK_MAX_RANK];
    const int rank = start_row_quant(made, OP, key, shape);
    if (!rank)
        return false;
    add_operand(made, "x", key, rank, shape);
    const tk_dtype weight = (tk_dtype)key_field(OP, "weight", key),
                   residual = (tk_dtype)key_field(OP, "residual", key);
    const int64_t given = one_in(2) ? 3 : random_between(weight != TK_F32, 2);
    for (int i = 0; i < 2; i++)
        if (given >> i & 1)
            fill_normal(example_add(made, i ? "bias" : "weight", weight, 1, shape + rank - 1), 1,
                        one_in(8) ? 500 : 0);
    if (residual) {
        fill_normal(example_add(made, "residual", residual, rank, shape), 3, one_in(4) ? 2000 : 0);
        example_set(made, "post_norm", one_in(2));
    }
    if (one_in(3))
        example_set_number(made, "eps", tk_real(one_in(2) ? 0 : 0.25));
    finish_row_quant(made, key, rank, shape);
    return true;
}

TEST(every_key_matches_the_reference)
{
    check_every_key(OP, make_example, 2);
}

TEST(a_large_mean_does_not_swamp_the_variance)
{
    example_start(&e, OP, CONTIGUOUS);
    set_values(example_add(&e, "x", TK_F32, SHAPE(70)), VALUES(65537, 65535));
    example_set_number(&e, "eps", tk_real(0));
    const tk_tensor *y = example_add_output(&e, "y", TK_F32);
    check_example(&e);
    assert_values(y, VALUES(1, -1, 1, -1));
}

TEST(the_residual_keeps_the_sum_or_with_post_norm_the_result)
{
    for (int post_norm = 0; post_norm < 2; post_norm++) {
        example_start(&e, OP, CONTIGUOUS);
        set_values(example_add(&e, "x", TK_F32, SHAPE(2)), VALUES(1, 2));
        set_values(example_add(&e, "weight", TK_F16, SHAPE(2)), VALUES(3));
        set_values(example_add(&e, "bias", TK_F16, SHAPE(2)), VALUES(10));
        const tk_tensor *residual =
            set_values(example_add(&e, "residual", TK_F32, SHAPE(2)), VALUES(0, 3));
        example_set_number(&e, "eps", tk_real(0));
        example_set(&e, "post_norm", post_norm);
        const tk_tensor *y = example_add_output(&e, "y", TK_F32);
        check_example(&e);
        assert_values(y, VALUES(7, 13));
        assert_values(residual, VALUES(post_norm ? 7 : 1, post_norm ? 13 : 5));
    }
}

TEST(bad_arguments_are_refused)
{
    example_start(&e, OP, CONTIGUOUS);
    example_add(&e, "x", TK_F32, SHAPE(2, 4));
    example_add_output(&e, "y", TK_F32);
    example_set(&e, "post_norm", true);
    assert_refused(&e, NULL, TK_ERROR_ARGUMENT, "post_norm is set, but there is no residual");
    example_add(&e, "weight", TK_F32, SHAPE(4));
    example_add(&e, "bias", TK_F16, SHAPE(4));
    assert_refused(&e, NULL, TK_ERROR_DTYPE, "bias is f16, but it must be f32");
    example_add(&e, "bias", TK_F32, SHAPE(2, 4));
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "and bias [2, 4], but");
    example_add(&e, "weight", TK_F32, SHAPE(3));
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "and weight [3], but");
    example_add(&e, "x", TK_F32, 0, NULL);
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "x has shape []");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_key_matches_the_reference),
        cmocka_unit_test(a_large_mean_does_not_swamp_the_variance),
        cmocka_unit_test(the_residual_keeps_the_sum_or_with_post_norm_the_result),
        cmocka_unit_test(bad_arguments_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
