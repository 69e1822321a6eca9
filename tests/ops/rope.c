#include "tiling/ops/rope.h"

#include "tests/harness/harness.h"

#define OP "rope"

static example e;

static bool make_example(example *made, uint64_t key)
{
    example_start(made, OP, one_in(3) ? ANY_LAYOUT : ANY_ROWS);
    const int64_t tokens = random_between(1, 5),
                  pairs = one_in(2) ? ONE_OF(32, 64) : random_length(one_in(4) ? 600 : 70);
    const tk_dtype dtype = (tk_dtype)key_field(OP, "x", key);
    fill_normal(example_add(made, "x", dtype,
                            SHAPE(tokens, random_between(1, 3), 2 * pairs + ONE_OF(0, 0, 1, 64))),
                30, 100);
    fill_normal(example_add(made, "cos", TK_F32, SHAPE(4, pairs)), 1, 200);
    fill_normal(example_add(made, "sin", TK_F32, SHAPE(4, pairs)), 1, 200);
    add_indices_below(made, "positions", 4, 1, &tokens);
    example_set(made, "interleaved", key_field(OP, "pairs", key));
    example_add_output(made, "out", dtype);
    return true;
}

TEST(every_key_matches_the_reference)
{
    check_every_key(OP, make_example, 20);
}

TEST(a_quarter_turn_leaves_the_other_channels_alone)
{
    example_start(&e, OP, CONTIGUOUS);
    set_values(example_add(&e, "x", TK_F32, SHAPE(1, 1, 5)), VALUES(1, 2, 3, 4, -0.0));
    set_values(example_add(&e, "cos", TK_F32, SHAPE(1, 2)), VALUES(0));
    set_values(example_add(&e, "sin", TK_F32, SHAPE(1, 2)), VALUES(1));
    tk_tensor *positions = add_indices_below(&e, "positions", 1, SHAPE(1));
    const tk_tensor *out = example_add_output(&e, "out", TK_F32);
    check_example(&e);
    assert_values(out, VALUES(-3, -4, 1, 2, -0.0));
    example_set(&e, "interleaved", true);
    check_example(&e);
    assert_values(out, VALUES(-2, 1, -4, 3, -0.0));

    set_values(positions, VALUES(1));
    assert_refused(&e, NULL, TK_ERROR_INDEX, "positions has 1 for token 0, but there are 1 rows");
    example_add(&e, "x", TK_F32, SHAPE(1, 1, 3));
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "at most 1 pairs");
    example_add(&e, "x", TK_F32, SHAPE(1, 4));
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "[tokens, heads, channels]");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_key_matches_the_reference),
        cmocka_unit_test(a_quarter_turn_leaves_the_other_channels_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
