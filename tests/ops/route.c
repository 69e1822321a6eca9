#include "tiling/ops/route.h"

#include "tests/harness/harness.h"

#define OP "route"

static example e;

static void add_outputs(example *made)
{
    example_add_output(made, "weights", TK_F32);
    for (int i = TK_ROUTE_EXPERTS; i <= TK_ROUTE_GROUP_INDEX; i++)
        example_add_output(made, tk_operator_tensor(made->op, i)->name,
                           one_in(2) ? TK_INT32 : TK_INT64);
}

static bool make_example(example *made, uint64_t key)
{
    example_start(made, OP, ANY_LAYOUT);
    const int64_t experts = one_in(12) ? MAX_EXPERTS : random_length(150),
                  tokens = random_between(0, experts > 150 ? 2 : 12);
    const int64_t top_k = random_between(1, min64(experts, one_in(4) ? 40 : 8));
    tk_tensor *logits =
        example_add(made, "logits", (tk_dtype)key_field(OP, "logits", key), SHAPE(tokens, experts));
    fill_normal(logits, one_in(2) ? 2 : 20, one_in(3) ? experts : 0);
    if (one_in(6))
        set_values(logits, VALUES(-0.0, 0, -INFINITY, -1, 0));
    if (key_field(OP, "choices", key))
        add_indices_below(made, "choices", experts, SHAPE(tokens, top_k));
    example_set_number(made, "top_k", tk_integer(top_k));
    example_set(made, "softmax_over_all", key_field(OP, "softmax", key));
    add_outputs(made);
    return true;
}

TEST(every_key_matches_the_reference)
{
    check_every_key(OP, make_example, 15);
}

TEST(ties_go_to_the_lower_expert_and_a_nan_is_chosen)
{
    example_start(&e, OP, CONTIGUOUS);
    set_values(example_add(&e, "logits", TK_F32, SHAPE(2, 4)), VALUES(0, 1, 1, 1, 5, 0, NAN, 0));
    example_set_number(&e, "top_k", tk_integer(2));
    add_outputs(&e);
    check_example(&e);
    assert_bits(&e.tensors[TK_ROUTE_WEIGHTS], BITS(0x3F000000, 0x3F000000, 0x7FC00000, 0x7FC00000));
    assert_bits(&e.tensors[TK_ROUTE_EXPERTS], BITS(1, 2, 2, 0));
    assert_bits(&e.tensors[TK_ROUTE_PLACES], BITS(1, 2, 3, 0));
    assert_bits(&e.tensors[TK_ROUTE_ROWS], BITS(1, 0, 0, 1));
    assert_bits(&e.tensors[TK_ROUTE_GROUP_INDEX], BITS(1, 2, 4, 4));

    set_values(example_add(&e, "choices", TK_INT32, SHAPE(2, 2)), VALUES(0, 1, 4, 0));
    assert_refused(&e, NULL, TK_ERROR_INDEX, "choices has 4 for token 1, but there are 4 experts");
    example_set_number(&e, "top_k", tk_integer(3));
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "must be [tokens, top_k]");
    example_set_number(&e, "top_k", tk_integer(5));
    assert_refused(&e, NULL, TK_ERROR_ARGUMENT, "top_k is 5");
    example_add(&e, "logits", TK_F32, SHAPE(1, MAX_EXPERTS + 1));
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "at most 2048 experts");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_key_matches_the_reference),
        cmocka_unit_test(ties_go_to_the_lower_expert_and_a_nan_is_chosen),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
