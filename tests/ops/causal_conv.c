#include "tiling/ops/causal_conv.h"

#include "tests/harness/sequences.h"

#define OP "causal_conv"

static example e;

static bool make_example(example *made, uint64_t key)
{
    example_start(made, OP, (layout)ONE_OF(CONTIGUOUS, CONTIGUOUS, ANY_ROWS, ANY_LAYOUT));
    const int64_t slots = random_between(1, 3), taps = ONE_OF(2, 3, 4, 4, 5, 8),
                  channels = one_in(2) ? 64 * random_between(1, 9) : random_length(600),
                  specials = one_in(2) ? 100 : 0,
                  tokens = add_sequences(made, slots, one_in(2) ? 10 : 2);
    fill_normal(example_add(made, "x", (tk_dtype)key_field(OP, "x", key), SHAPE(tokens, channels)),
                3, specials);
    fill_normal(example_add(made, "weight", TK_F32, SHAPE(channels, taps)), 1, specials);
    fill_normal(example_add(made, "state", TK_F32, SHAPE(slots, channels, taps - 1)), 3, specials);
    if (one_in(2))
        fill_normal(example_add(made, "bias", TK_F32, SHAPE(channels)), 1, specials);
    example_set(made, "silu", key_field(OP, "activation", key));
    example_add_output(made, "out", (tk_dtype)ONE_OF(TK_F32, TK_F16, TK_BF16));
    return true;
}

TEST(every_key_matches_the_reference)
{
    check_every_key(OP, make_example, 12);
}

TEST(each_sequence_continues_its_own_slot)
{
    example_start(&e, OP, CONTIGUOUS);
    set_values(example_add(&e, "x", TK_F32, SHAPE(3, 1)), VALUES(7, 8, 9));
    set_values(example_add(&e, "weight", TK_F32, SHAPE(1, 3)), VALUES(100, 10, 1));
    const tk_tensor *kept =
        set_values(example_add(&e, "state", TK_F32, SHAPE(3, 1, 2)), VALUES(1, 2, 3, 4, 5, 6));
    set_values(example_add(&e, "lengths", TK_INT32, SHAPE(3)), VALUES(2, 0, 1));
    set_values(example_add(&e, "slots", TK_INT32, SHAPE(3)), VALUES(2, 1, 0));
    set_values(example_add(&e, "past_lengths", TK_INT32, SHAPE(3)), VALUES(5, 0, 0));
    const tk_tensor *out = example_add_output(&e, "out", TK_F32);
    check_example(&e);
    assert_values(out, VALUES(567, 678, 9));
    assert_values(kept, VALUES(0, 9, 3, 4, 7, 8));
}

TEST(bad_arguments_are_refused)
{
    example_start(&e, OP, CONTIGUOUS);
    example_add(&e, "x", TK_F32, SHAPE(1, 5));
    example_add(&e, "weight", TK_F32, SHAPE(5, 4));
    example_add(&e, "state", TK_F32, SHAPE(1, 5, 3));
    example_add_output(&e, "out", TK_F32);
    set_values(example_add(&e, "slots", TK_INT32, SHAPE(1)), VALUES(-1));
    assert_refused(&e, NULL, TK_ERROR_INDEX, "slots[0] is -1");
    example_add(&e, "state", TK_F32, SHAPE(1, 5, 4));
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "must be [slots, 5, 3]");
    example_add(&e, "bias", TK_F32, SHAPE(4));
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "bias has shape [4]");
    example_add(&e, "weight", TK_F32, SHAPE(5, 9));
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "weight has 9 taps");
    example_add(&e, "weight", TK_F32, SHAPE(4, 5));
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "[channels, taps]");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_key_matches_the_reference),
        cmocka_unit_test(each_sequence_continues_its_own_slot),
        cmocka_unit_test(bad_arguments_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
