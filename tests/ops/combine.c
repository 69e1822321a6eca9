#include "tiling/ops/combine.h"

#include "tests/harness/harness.h"

#define OP "combine"

static example e;

static bool make_example(example *made, uint64_t key)
{
    example_start(made, OP, one_in(3) ? ANY_LAYOUT : ANY_ROWS);
    const int64_t tokens = random_between(1, 5), top_k = ONE_OF(0, 1, 2, 8, 11),
                  rows = random_between(1, 9);
    fill_normal(example_add(made, "y", (tk_dtype)key_field(OP, "y", key),
                            SHAPE(rows, random_length(one_in(4) ? 1200 : 200))),
                5, 100);
    fill_normal(example_add(made, "weights", TK_F32, SHAPE(tokens, top_k)), 1, 100);
    add_indices_below(made, "places", rows, SHAPE(tokens, top_k));
    example_add_output(made, "out", (tk_dtype)key_field(OP, "out", key));
    return true;
}

TEST(every_key_matches_the_reference)
{
    check_every_key(OP, make_example, 12);
}

TEST(rows_are_added_in_the_order_of_the_choices)
{
    example_start(&e, OP, CONTIGUOUS);
    set_values(example_add(&e, "y", TK_F32, SHAPE(3, 1)), VALUES(1, 0x1p30, -0x1p30));
    set_values(example_add(&e, "weights", TK_F32, SHAPE(2, 3)), VALUES(1));
    tk_tensor *places =
        set_values(example_add(&e, "places", TK_INT32, SHAPE(2, 3)), VALUES(0, 1, 2, 1, 2, 0));
    const tk_tensor *out = example_add_output(&e, "out", TK_F32);
    check_example(&e);
    assert_values(out, VALUES(0, 1));

    set_values(places, VALUES(0, -1));
    assert_refused(&e, NULL, TK_ERROR_INDEX, "places has -1 for token 0");
    example_add(&e, "places", TK_INT32, SHAPE(6));
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "both must be [tokens, top_k]");
    example_add(&e, "y", TK_F32, SHAPE(3));
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "[rows, N]");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_key_matches_the_reference),
        cmocka_unit_test(rows_are_added_in_the_order_of_the_choices),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
