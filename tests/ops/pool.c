#include "tiling/ops/pool.h"

#include "tests/harness/harness.h"

#define OP "pool"

static example e;

static bool make_example(example *made, uint64_t key)
{
    example_start(made, OP, one_in(3) ? ANY_LAYOUT : ANY_ROWS);
    const int64_t sequences = random_between(1, 5), longest = random_between(1, 6);
    fill_normal(example_add(made, "x", (tk_dtype)key_field(OP, "x", key),
                            SHAPE(sequences * longest, random_length(one_in(5) ? 1200 : 200))),
                one_in(8) ? 1e-15 : 5, one_in(2) ? 100 : 0);
    if (!one_in(5))
        add_indices_below(made, "lengths", longest + 1, SHAPE(sequences));
    if (one_in(3))
        example_set_number(made, "skip", tk_integer(random_between(0, 2)));
    example_set(made, "mode", key_field(OP, "mode", key));
    example_set(made, "normalize", one_in(2));
    example_add_output(made, "out", (tk_dtype)ONE_OF(TK_F32, TK_F16, TK_BF16));
    return true;
}

TEST(every_key_matches_the_reference)
{
    check_every_key(OP, make_example, 6);
}

TEST(each_mode_leaves_out_the_skipped_rows)
{
    static const double wanted[] = {
        [TK_POOL_MEAN] = 7, [TK_POOL_FIRST] = 8,      [TK_POOL_LAST] = 6,
        [TK_POOL_MAX] = 14, [TK_POOL_MEAN_SQRT] = 14, [TK_POOL_WEIGHTED_MEAN] = 88.0f / 14,
    };
    example_start(&e, OP, CONTIGUOUS);
    set_values(example_add(&e, "x", TK_F32, SHAPE(7, 1)), VALUES(99, 99, 8, 14, 0, 6, 99));
    set_values(example_add(&e, "lengths", TK_INT32, SHAPE(3)), VALUES(1, 0, 5));
    example_set_number(&e, "skip", tk_integer(1));
    const tk_tensor *out = example_add_output(&e, "out", TK_F32);
    for (int mode = 0; mode < COUNT_OF(wanted); mode++) {
        example_set(&e, "mode", mode);
        check_example(&e);
        assert_values(out, VALUES(0, 0, wanted[mode]));
    }
}

TEST(bad_arguments_are_refused)
{
    example_start(&e, OP, CONTIGUOUS);
    example_add(&e, "x", TK_F32, SHAPE(4, 1));
    tk_tensor *lengths = set_values(example_add(&e, "lengths", TK_INT64, SHAPE(2)), VALUES(3, 2));
    example_add_output(&e, "out", TK_F32);
    assert_refused(&e, NULL, TK_ERROR_INDEX, "lengths[1] is 2, but it must be from 0 to 1");
    set_values(lengths, VALUES(-1));
    assert_refused(&e, NULL, TK_ERROR_INDEX, "lengths[0] is -1");
    example_set_number(&e, "skip", tk_real(0.5));
    assert_refused(&e, NULL, TK_ERROR_ARGUMENT, "skip is 0.5");
    example_add(&e, "lengths", TK_INT64, SHAPE(2, 1));
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "must be [sequences]");
    example_add(&e, "x", TK_F32, SHAPE(4));
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "must be [tokens, N]");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_key_matches_the_reference),
        cmocka_unit_test(each_mode_leaves_out_the_skipped_rows),
        cmocka_unit_test(bad_arguments_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
