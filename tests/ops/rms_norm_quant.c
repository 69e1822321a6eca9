#include "tiling/ops/rms_norm_quant.h"

#include "tests/harness/row_quant_examples.h"

#define OP "rms_norm_quant"

static example e;

static bool make_example(example *made, uint64_t key)
{
    int64_t shape[TK_MAX_RANK];
    const int rank = start_row_quant(made, OP, key, shape);
    if (!rank)
        return false;
    add_operand(made, "x", key, rank, shape);
    fill_normal(
        example_add(made, "weight", (tk_dtype)key_field(OP, "weight", key), 1, shape + rank - 1), 1,
        one_in(8) ? 500 : 0);
    if (key_field(OP, "residual", key))
        fill_normal(
            example_add(made, "residual", (tk_dtype)key_field(OP, "residual", key), rank, shape), 3,
            one_in(4) ? 2000 : 0);
    if (one_in(3))
        example_set_number(made, "eps", tk_real(one_in(2) ? 0 : 0.25));
    if (one_in(3))
        example_set_number(made, "weight_offset", tk_integer(1));
    finish_row_quant(made, key, rank, shape);
    return true;
}

TEST(every_key_matches_the_reference)
{
    check_every_key(OP, make_example, 2);
}

TEST(squares_do_not_overflow_in_f16)
{
    example_start(&e, OP, CONTIGUOUS);
    set_values(example_add(&e, "x", TK_F16, SHAPE(769)), VALUES(300));
    set_values(example_add(&e, "weight", TK_F16, SHAPE(769)), VALUES(1));
    const tk_tensor *y = example_add_output(&e, "y", TK_F16);
    check_example(&e);
    for (int i = 0; i < 769; i++)
        assert_true(get_number(y, i) == 1);

    example_set(&e, "block_size", 32);
    assert_refused(&e, NULL, TK_ERROR_ARGUMENT, "y is f16, which has no scale");
    example_set_number(&e, "eps", tk_real(-1));
    assert_refused(&e, NULL, TK_ERROR_ARGUMENT, "eps is -1");
    example_add(&e, "residual", TK_F16, SHAPE(1, 769));
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "must be that of x");
    example_add(&e, "weight", TK_F16, SHAPE(1));
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "[..., N] and [N]");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_key_matches_the_reference),
        cmocka_unit_test(squares_do_not_overflow_in_f16),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
