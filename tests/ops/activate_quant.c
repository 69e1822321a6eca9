#include "tests/harness/row_quant_examples.h"

#define OP "activate_quant"

static example e;

static bool make_example(example *made, uint64_t key)
{
    int64_t shape[TK_MAX_RANK];
    const int rank = start_row_quant(made, OP, key, shape);
    if (!rank)
        return false;
    add_operand(made, "x", key, rank, shape);
    example_set(made, "activation", key_field(OP, "activation", key));
    finish_row_quant(made, key, rank, shape);
    return true;
}

TEST(every_key_matches_the_reference)
{
    check_every_key(OP, make_example, 2);
}

TEST(the_sigmoid_of_padding_does_not_reach_the_scale)
{
    example_start(&e, OP, CONTIGUOUS);
    set_values(example_add(&e, "x", TK_F32, SHAPE(3)), VALUES(-5));
    example_set(&e, "activation", TK_SIGMOID);
    const tk_tensor *y = example_add_output(&e, "y", TK_INT8);
    example_add_output(&e, "scale", TK_F32);
    check_example(&e);
    assert_values(y, VALUES(127, 127, 127));

    example_set(&e, "activation", TK_CLAMPED);
    assert_refused(&e, NULL, TK_ERROR_ARGUMENT, "activation is 2");
    example_set(&e, "activation", TK_GELU);
    example_add(&e, "x", TK_F32, 0, NULL);
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "x has shape []");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_key_matches_the_reference),
        cmocka_unit_test(the_sigmoid_of_padding_does_not_reach_the_scale),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
