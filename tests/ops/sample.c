#include "tiling/ops/sample.h"

#include "tests/harness/harness.h"

#define OP "sample"

static example e;

/* Perhaps adds a setting, whose elements are picked from the values. */
static void add_setting(example *made, const char *name, tk_dtype dtype, int64_t rows, int count,
                        const double *values)
{
    if (one_in(3))
        return;
    const tk_tensor *t = example_add(made, name, dtype, SHAPE(one_in(4) ? 1 : rows));
    for (int64_t i = 0; i < element_count(t); i++)
        set_number(t, i, values[random_between(0, count - 1)]);
}

static void add_logits(example *made, tk_dtype dtype, int64_t rows, int64_t n)
{
    const tk_tensor *logits = example_add(made, "logits", dtype, SHAPE(rows, n));
    fill_normal(logits, (double)ONE_OF(1, 4, 30), one_in(5) ? 2 * n : 0);
    const bool tied = one_in(4), masked = one_in(4);
    for (int64_t i = 0; i < rows * n; i++) {
        if (tied)
            set_number(logits, i, rint(get_number(logits, i)));
        if (masked && !one_in(8))
            set_number(logits, i, -INFINITY);
    }
}

static bool make_example(example *made, uint64_t key)
{
    example_start(made, OP, one_in(3) ? ANY_LAYOUT : ANY_ROWS);
    const int64_t rows = random_between(1, 5),
                  n = one_in(4) ? random_between(1000, 9000) : 1 + random_length(300);
    add_logits(made, (tk_dtype)key_field(OP, "logits", key), rows, n);
    example_add(made, "seeds", one_in(2) ? TK_INT32 : TK_INT64, SHAPE(rows));
    example_add(made, "positions", one_in(2) ? TK_INT32 : TK_INT64, SHAPE(one_in(2) ? 1 : rows));
    add_setting(made, "temperature", TK_F32, rows,
                VALUES(0.7, 0.7, 1, 2, 9, 0, -1, 1e-44, INFINITY, NAN));
    add_setting(made, "top_k", TK_INT32, rows, VALUES(0, -1, 1, 2, 7, 50, 1024, 1025, 3000));
    add_setting(made, "top_p", TK_F32, rows, VALUES(0.9, 0.9, 0.5, 0.9999, 1, 0, -INFINITY, NAN));
    add_setting(made, "min_p", TK_F32, rows, VALUES(0, 0, 0.05, 1e-4, 1e-30, 1, 2, NAN));
    if (one_in(6))
        add_indices_below(made, "choices", n, SHAPE(rows));
    if (!one_in(3))
        example_set_number(made, "top_n", tk_integer(min64(n, ONE_OF(0, 1, 5, 20, MAX_TOP_N))));
    example_add_output(made, "tokens", one_in(2) ? TK_INT32 : TK_INT64);
    if (key_field(OP, "logprobs", key))
        example_add_output(made, "logprobs", TK_F32);
    for (int i = 0; i < 2; i++)
        if (one_in(2))
            example_add_output(made, i ? "ranks" : "top_tokens", one_in(2) ? TK_INT32 : TK_INT64);
    return true;
}

TEST(every_key_matches_the_reference)
{
    check_every_key(OP, make_example, 40);
}

static void start(int64_t rows, int64_t n)
{
    example_start(&e, OP, CONTIGUOUS);
    set_values(example_add(&e, "logits", TK_F32, SHAPE(rows, n)), VALUES(0));
    example_add(&e, "seeds", TK_INT64, SHAPE(rows));
    example_add(&e, "positions", TK_INT64, SHAPE(1));
}

TEST(ties_and_rows_that_are_not_finite_give_the_first_largest)
{
    start(4, 3);
    set_values(&e.tensors[TK_SAMPLE_LOGITS], VALUES(-1, -0.0, 0, INFINITY, 1, NAN, -INFINITY,
                                                    -INFINITY, -INFINITY, 0, INFINITY, INFINITY));
    set_values(example_add(&e, "temperature", TK_F32, SHAPE(4)), VALUES(0, 1, 1, 1));
    const tk_tensor *tokens = example_add_output(&e, "tokens", TK_INT32),
                    *ranks = example_add_output(&e, "ranks", TK_INT32);
    check_example(&e);
    assert_values(tokens, VALUES(1, 2, 0, 1));
    assert_values(ranks, VALUES(2, 1, 3, 2));
}

TEST(bad_arguments_are_refused)
{
    start(2, 3);
    example_add_output(&e, "tokens", TK_INT64);
    set_values(example_add(&e, "choices", TK_INT32, SHAPE(2)), VALUES(2, 3));
    assert_refused(&e, NULL, TK_ERROR_INDEX, "choices has 3");
    example_set_number(&e, "top_n", tk_integer(4));
    assert_refused(&e, NULL, TK_ERROR_ARGUMENT,
                   "top_n is 4, but it must be an integer from 0 to 3");
    example_add(&e, "top_p", TK_F32, SHAPE(3));
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "top_p has shape [3], but it must be [2]");
    example_add(&e, "logits", TK_F32, SHAPE(2, 0));
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "with V from 1");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_key_matches_the_reference),
        cmocka_unit_test(ties_and_rows_that_are_not_finite_give_the_first_largest),
        cmocka_unit_test(bad_arguments_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
