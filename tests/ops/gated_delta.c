#include "tiling/ops/gated_delta.h"

#include "tests/harness/sequences.h"

#define OP "gated_delta"
#define ANY_FLOAT ((tk_dtype)ONE_OF(TK_F32, TK_F16, TK_BF16))

static example e;

static bool make_example(example *made, uint64_t key)
{
    example_start(made, OP, ANY_ROWS);
    const int64_t slots = random_between(1, 3), key_heads = random_between(1, 2),
                  heads = key_heads * random_between(1, 2), width = ONE_OF(16, 16, 48, 128),
                  height = ONE_OF(16, 32, 48), specials = one_in(4) ? 500 : 0,
                  tokens = add_sequences(made, slots, one_in(3) && width < 128 ? 36 : 3);
    fill_normal(example_add(made, "state", TK_F32, SHAPE(slots, heads, height, width)), 1,
                specials);
    made->layout = one_in(3) ? ANY_LAYOUT : ANY_ROWS;
    fill_normal(example_add(made, "q", ANY_FLOAT, SHAPE(tokens, key_heads, width)), 1, specials);
    fill_normal(example_add(made, "k", ANY_FLOAT, SHAPE(tokens, key_heads, width)), 0.2, specials);
    fill_normal(
        example_add(made, "v", (tk_dtype)key_field(OP, "v", key), SHAPE(tokens, heads, height)), 1,
        specials);
    fill_normal(example_add(made, "g", ANY_FLOAT, SHAPE(tokens, heads)), one_in(4) ? 30 : 0.3,
                specials / 25);
    fill_normal(example_add(made, "beta", ANY_FLOAT, SHAPE(tokens, heads)), 1, specials / 25);
    if (key_field(OP, "gates", key)) {
        fill_normal(example_add(made, "g_scales", TK_F32, SHAPE(heads)), 0.3, 0);
        fill_normal(example_add(made, "g_biases", TK_F32, SHAPE(heads)), 2, 0);
    }
    if (one_in(2))
        example_set_number(made, "norm_eps", tk_real(one_in(2) ? 1e-6 : 0.5));
    if (one_in(3))
        example_set_number(made, "scale", tk_real(random_normal()));
    example_set(made, "tiled_heads", one_in(2));
    example_add_output(made, "out", ANY_FLOAT);
    return true;
}

TEST(every_key_matches_the_reference)
{
    check_every_key(OP, make_example, 10);
}

static void start_ones(int64_t tokens, int64_t slots)
{
    example_start(&e, OP, CONTIGUOUS);
    set_values(example_add(&e, "q", TK_F32, SHAPE(tokens, 1, 16)), VALUES(1));
    set_values(example_add(&e, "k", TK_F32, SHAPE(tokens, 1, 16)), VALUES(0.25));
    set_values(example_add(&e, "v", TK_F32, SHAPE(tokens, 1, 16)), VALUES(8));
    set_values(example_add(&e, "g", TK_F32, SHAPE(tokens, 1)), VALUES(0));
    set_values(example_add(&e, "beta", TK_F32, SHAPE(tokens, 1)), VALUES(0.5));
    set_values(example_add(&e, "state", TK_F32, SHAPE(slots, 1, 16, 16)), VALUES(NAN));
}

TEST(a_repeated_key_recalls_ever_more_of_its_value)
{
    start_ones(3, 1);
    set_values(example_add(&e, "past_lengths", TK_INT32, SHAPE(1)), VALUES(0));
    const tk_tensor *out = example_add_output(&e, "out", TK_F32);
    check_example(&e);
    assert_true(get_number(out, 0) == 4 && get_number(out, 16) == 6 && get_number(out, 47) == 7);
}

TEST(bad_sequences_are_refused)
{
    start_ones(4, 2);
    example_add_output(&e, "out", TK_F32);
    tk_tensor *lengths = set_values(example_add(&e, "lengths", TK_INT64, SHAPE(2)), VALUES(3, 2));
    assert_refused(&e, NULL, TK_ERROR_INDEX, "lengths[1] is 2, but it must be from 0 to 1");
    set_values(lengths, VALUES(1));
    assert_refused(&e, NULL, TK_ERROR_INDEX, "lengths add up to 2, but there are 4 tokens");
    set_values(lengths, VALUES(2));
    set_values(example_add(&e, "past_lengths", TK_INT32, SHAPE(2)), VALUES(0, -1));
    assert_refused(&e, NULL, TK_ERROR_INDEX, "past_lengths[1] is -1");
    set_values(example_add(&e, "slots", TK_INT32, SHAPE(2)), VALUES(2, 0));
    assert_refused(&e, NULL, TK_ERROR_INDEX, "slots[0] is 2, but state has 2 slots");
    example_add(&e, "slots", TK_INT32, SHAPE(3));
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "slots has shape [3], but it must be [2]");

    start_ones(4, 3);
    example_add(&e, "out", TK_F32, SHAPE(4, 1, 16));
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "3 sequences cannot have equal shares of 4 tokens");
    example_add(&e, "lengths", TK_INT32, SHAPE(4));
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "there are 4 sequences, but state has 3 slots");
}

TEST(bad_arguments_are_refused)
{
    start_ones(1, 1);
    example_add_output(&e, "out", TK_F32);
    example_set_number(&e, "norm_eps", tk_real(-1));
    assert_refused(&e, NULL, TK_ERROR_ARGUMENT, "norm_eps is -1");
    example_set_number(&e, "scale", tk_real(INFINITY));
    assert_refused(&e, NULL, TK_ERROR_ARGUMENT, "scale is inf");
    tk_tensor *matrices = example_add(&e, "state", TK_F32, SHAPE(1, 1, 16, 16));
    *matrices =
        tk_tensor_of(matrices->data, TK_F32, 4, matrices->shape, (int64_t[]){256, 256, 1, 16});
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "must be contiguous");
    example_add(&e, "state", TK_F32, SHAPE(1, 1, 16, 32));
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "must be [slots, 1, 16, 16]");
    example_add(&e, "g_scales", TK_F32, SHAPE(2));
    assert_refused(&e, NULL, TK_ERROR_ARGUMENT, "must be given together");
    example_add(&e, "g_biases", TK_F32, SHAPE(1));
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "both must be [heads]");
    example_add(&e, "g", TK_F32, SHAPE(1, 1, 16));
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "both must be [tokens, heads]");
    example_add(&e, "v", TK_F32, SHAPE(1, 1, 24));
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "a multiple of 16, up to 512");
    example_add(&e, "q", TK_F32, SHAPE(1, 2, 16));
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "q and k must be [tokens, key heads, K]");
    example_add(&e, "k", TK_F32, SHAPE(1, 2, 16));
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "not a multiple of k's 2");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_key_matches_the_reference),
        cmocka_unit_test(a_repeated_key_recalls_ever_more_of_its_value),
        cmocka_unit_test(bad_sequences_are_refused),
        cmocka_unit_test(bad_arguments_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
