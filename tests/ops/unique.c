#include "tiling/ops/unique.h"

#include <stdlib.h>

#include "kernels/shared/hash.h"
#include "tests/harness/harness.h"

static example e;
static tk_tensor *const input = &e.tensors[UNIQUE_INPUT], *const output = &e.tensors[UNIQUE_OUTPUT],
                        *const count = &e.tensors[UNIQUE_COUNT],
                        *const inverse = &e.tensors[UNIQUE_INVERSE],
                        *const counts = &e.tensors[UNIQUE_COUNTS];

typedef enum pattern {
    ANY_BITS,
    NORMAL,
    FEW,
    NARROW,
    EQUAL,
    RISING,
    FALLING,
    STAIRS,
    CLUSTERED,
    PATTERNS
} pattern;

static void fill(const tk_tensor *t, pattern how)
{
    const uint64_t top = UINT64_C(1) << (8 * dtype_bytes(t->dtype) - 1);
    const uint64_t base =
        one_in(2) ? random_bits() : (uint64_t)ONE_OF(0, -5, (int64_t)(top - 5), 1 << 24);
    const uint64_t pool[] = {0,    top,     top - 1, UINT64_MAX, random_bits(), random_bits(),
                             base, base + 1};
    const int64_t tread = ONE_OF(2, 19, 700), direction = ONE_OF(-1, 1);
    if (how == NORMAL && t->dtype < TK_INT8)
        fill_normal(t, 1, 10);
    for (int64_t i = 0; how > NORMAL && i < element_count(t); i++)
        set_bits(t, i,
                 how == FEW       ? pool[random_between(0, 7)]
                 : how == NARROW  ? base + (uint64_t)random_between(0, 300)
                 : how == EQUAL   ? base
                 : how == RISING  ? base + 1000 * (uint64_t)i
                 : how == FALLING ? base - (uint64_t)i
                 : how == STAIRS  ? base + (uint64_t)(i / tread * direction)
                                  : pool[random_between(0, 7)] ^ (uint64_t)random_between(0, 300));
}

static bool make_example(example *made, uint64_t key)
{
#define DTYPE_OF(dtype, name, base) [base] = TK_##dtype,
    static const tk_dtype dtypes[] = {UNIQUE_DTYPES(DTYPE_OF)};
    tk_unique_args *args = example_start(made, "unique", ANY_LAYOUT);
    args->order = key_field("unique", "order", key);
    args->distinct_nans = key_field("unique", "nans", key);

    /* Often beside the edge of a tile, and so of a block. */
    int64_t shape[] = {random_between(1, 3), random_between(1, 4), 256 * random_between(1, 9)};
    const int rank = (int)ONE_OF(0, 1, 1, 1, 1, 1, 2, 3);
    shape[2] = rank == 1 && !one_in(4) ? shape[2] + random_between(-1, 1) : random_length(200);
    fill(example_add(made, "input", dtypes[key_field("unique", "base", key)], rank,
                     shape + 3 - rank),
         (pattern)random_between(0, PATTERNS - 1));
    example_add_output(made, "output", TK_NO_DTYPE);
    example_add_output(made, "count", TK_NO_DTYPE);
    static const char *const optional[] = {"inverse", "counts", "first_indices"};
    for (int i = 0; i < COUNT_OF(optional); i++)
        if (key_field("unique", optional[i], key))
            example_add_output(made, optional[i], (tk_dtype)key_field("unique", optional[i], key));
    return true;
}

TEST(every_key_matches_the_reference)
{
    check_every_key("unique", make_example, 2);
}

static tk_unique_args *start(tk_dtype dtype, int64_t n)
{
    tk_unique_args *args = example_start(&e, "unique", CONTIGUOUS);
    example_add(&e, "input", dtype, SHAPE(n));
    example_add(&e, "output", dtype, SHAPE(n + 1));
    example_add_output(&e, "count", TK_NO_DTYPE);
    example_add_output(&e, "inverse", TK_NO_DTYPE);
    example_add_output(&e, "counts", TK_NO_DTYPE);
    return args;
}

static const char *split_that_runs(const char *forced)
{
    const tk_plan planned = plan_example(&e, (tk_options){.split = forced, .threads = 2});
    void *buffers[TK_MAX_TENSORS], *workspace = malloc(tk_plan_workspace(&planned));
    example_buffers(&e, buffers);
    tk_call bound;
    assert_int_equal(
        tk_bind(&bound, &planned, buffers, workspace, tk_plan_workspace(&planned), NULL), TK_OK);
    tk_run(&bound, NULL);
    const char *ran = tk_call_split(&bound);
    free(workspace);
    return ran;
}

TEST(nans_come_last_as_one_value_or_as_many)
{
    tk_unique_args *args = start(TK_F32, 6);
    set_values(input, VALUES(0, NAN, 2, NAN, 2, 1));
    check_example(&e);
    assert_values(count, VALUES(4));
    assert_values(output, VALUES(0, 1, 2, NAN));
    assert_values(counts, VALUES(1, 1, 2, 2));
    args->distinct_nans = true;
    check_example(&e);
    assert_values(output, VALUES(0, 1, 2, NAN, NAN));
    assert_values(inverse, VALUES(0, 3, 2, 4, 2, 1));
    args->order = TK_DESCENDING;
    check_example(&e);
    assert_values(output, VALUES(2, 1, 0, NAN, NAN));
}

TEST(zeros_and_nans_of_any_bits_are_equal)
{
    start(TK_F32, 4);
    static const uint32_t bits[] = {0x80000000, 0, 0x7FC00000, 0xFFC00001};
    for (int i = 0; i < 4; i++)
        set_bits(input, i, bits[i]);
    check_example(&e);
    assert_values(count, VALUES(2));
    assert_bits(output, BITS(0, 0x7FC00000));
    assert_values(counts, VALUES(2, 2));
}

/* Most keys share their top bits, whether those choose a bucket or a place in one. */
TEST(keys_that_crowd_together_are_still_sorted)
{
    static const int64_t crowds[] = {40, 3000, 34000};
    for (int i = 0; i < 2 * COUNT_OF(crowds); i++) {
        const int64_t crowd = crowds[i / 2];
        random_start((uint64_t)i);
        start(i % 2 ? TK_INT64 : TK_INT32, crowd + 500);
        for (int64_t k = 0; k < crowd; k++)
            set_bits(input, k + 250, (uint64_t)random_between(0, crowd / 2));
        check_on_cores(&e, "sort", 1);
        check_on_cores(&e, "sort", 3);
    }
}

/* Each kind of crowd has its own way: pages, splitters, or a bucket of one value. */
TEST(outliers_clusters_and_a_common_value_change_no_result)
{
    enum {
        N = 100000,
        OUTLIERS = 0,
        CLUSTERS,
        COMMON_VALUE,
        COMMON_LARGEST,
        TOO_MANY_PAGES,
        KINDS
    };
    for (int i = 0; i < 2 * KINDS; i++) {
        const int kind = i / 2;
        random_start((uint64_t)i);
        tk_unique_args *args = start(i % 2 ? TK_UINT64 : TK_INT32, N);
        args->order = i % (kind == OUTLIERS ? 2 : 3);
        args->inverse = one_in(3) ? NULL : args->inverse;
        for (int64_t k = 0; k < N; k++) {
            if (kind == CLUSTERS)
                set_bits(input, k, (uint64_t)(k % 20 << 27) + random_bits() % 200000);
            else if (kind == COMMON_VALUE || kind == COMMON_LARGEST ? one_in(2)
                                                                    : !one_in(kind ? 50 : N / 9))
                set_bits(input, k,
                         kind == COMMON_VALUE     ? 7
                         : kind == COMMON_LARGEST ? UINT64_MAX
                                                  : random_bits() % 30000);
        }
        check_on_cores(&e, "auto", 1);
        check_on_cores(&e, "auto", 3);
        assert_string_equal(split_that_runs(NULL), kind == OUTLIERS ? "hash" : "sort");
        args->inverse = NULL; /* narrow keys are then left to one block */
        check_on_cores(&e, "auto", 3);
    }
}

TEST(first_seen_is_the_input_s_order)
{
    start(TK_F32, 6)->order = TK_FIRST_SEEN;
    set_values(input, VALUES(5, 5, 9, 7, 7, 7));
    check_example(&e);
    assert_values(output, VALUES(5, 9, 7));
    assert_values(counts, VALUES(2, 1, 3));
}

TEST(integers_compare_over_their_whole_range)
{
    start(TK_INT32, 4);
    set_values(input, VALUES(16777217, INT32_MAX, 16777216, INT32_MIN));
    check_example(&e);
    assert_values(output, VALUES(INT32_MIN, 16777216, 16777217, INT32_MAX));
    start(TK_INT64, 3);
    set_bits(input, 0, INT64_MAX);
    set_bits(input, 1, (uint64_t)INT64_MIN);
    set_bits(input, 2, INT64_MAX - 1);
    check_example(&e);
    assert_bits(output, BITS(INT64_MIN, INT64_MAX - 1, INT64_MAX));
}

/* Those of the short sort, the tile, the radix sort, a second thread, the dictionary and the tile's
 * growth. */
TEST(no_threshold_makes_duplicates)
{
    static const int64_t thresholds[] = {48, 256, 2047, 7759, 32768, 262144};
    for (int i = 0; i < COUNT_OF(thresholds); i++) {
        for (int64_t n = thresholds[i]; n <= thresholds[i] + 1; n++) {
            start(TK_INT64, n);
            set_values(input, VALUES(0, 1, 2, 3));
            check_example(&e);
            assert_values(count, VALUES(4));
            assert_values(output, VALUES(0, 1, 2, 3));
        }
    }
}

TEST(every_pattern_at_a_size_that_highway_partitions)
{
    random_start(0);
    for (int how = 0; how < PATTERNS; how++) {
        start(how % 2 ? TK_F64 : TK_INT32, 40000)->order = how % 3;
        fill(input, (pattern)how);
        check_example(&e);
    }
}

TEST(the_data_chooses_the_split_and_a_forced_one_falls_back)
{
    random_start(0);
    start(TK_INT64, 50000);
    assert_string_equal(split_that_runs(NULL), "sort");
    assert_string_equal(split_that_runs("table"), "sort");
    assert_string_equal(split_that_runs("hash"), "sort");
    set_values(input, VALUES(7, 100000, 9));
    assert_string_equal(split_that_runs(NULL), "table");
    assert_string_equal(split_that_runs("hash"), "hash");
    assert_string_equal(split_that_runs("sort"), "sort");
    set_values(input, VALUES(7, 1e15, -9));
    assert_string_equal(split_that_runs(NULL), "hash");
    start(TK_BF16, 5);
    assert_string_equal(split_that_runs("table"), "table");
    assert_non_null(tk_sort_isa());
}

TEST(keys_chosen_to_collide_go_to_the_sort)
{
    uint64_t reciprocal = 1; /* of the hash's multiplier, by Newton's method */
    for (int i = 0; i < 6; i++)
        reciprocal *= 2 - FIBONACCI_MULTIPLIER * reciprocal;
    start(TK_INT64, 4000);
    for (int64_t i = 0; i < 4000; i++)
        set_bits(input, i, (uint64_t)(i % 100) * reciprocal ^ UINT64_C(1) << 63);
    assert_string_equal(split_that_runs("hash"), "sort");
    check_example(&e);
    assert_values(count, VALUES(100));
}

TEST(an_empty_input_has_a_count_of_zero)
{
    start(TK_F16, 0)->order = TK_FIRST_SEEN;
    check_example(&e);
    assert_values(count, VALUES(0));
}

TEST(the_workspace_is_within_its_bound)
{
    for (int64_t n = 1; n < INT64_C(1) << 40; n *= 7) {
        for (int wide = 0; wide < 2; wide++) {
            start(wide ? TK_INT64 : TK_INT32, 1)->order = TK_FIRST_SEEN;
            input->shape[0] = output->shape[0] = inverse->shape[0] = counts->shape[0] = n;
            const tk_plan planned = plan_example(&e, (tk_options){.threads = 16});
            assert_true((int64_t)tk_plan_workspace(&planned) <=
                        (wide ? 32 : 24) * n + ((int64_t)tk_plan_workers(&planned) << 20));
        }
    }
}

TEST(it_takes_no_shares_from_the_caller)
{
    static char workspace[1 << 20];
    const tk_unique_args *args = start(TK_INT32, 4);
    const tk_plan planned = plan_example(&e, (tk_options){.threads = 1});
    tk_call bound;
    assert_int_equal(tk_bind_args(&bound, &planned, args, workspace, sizeof workspace, NULL),
                     TK_OK);
    assert_int_equal(tk_set_shares(&bound, (int64_t[]){0, 1}, 2, NULL), TK_ERROR_UNSUPPORTED);
}

TEST(bad_arguments_are_refused)
{
    start(TK_F32, 4);
    assert_refused(&e, &(const tk_options){sizeof(tk_options), .split = "table"},
                   TK_ERROR_UNSUPPORTED, "only integers and 16-bit floats");
    output->shape[0] = 3;
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "output has shape [3], but it must be [4] or longer");
    start(TK_F32, 4);
    input->shape[0] = output->shape[0] = inverse->shape[0] = counts->shape[0] = INT64_C(1) << 31;
    counts->dtype = TK_INT32;
    assert_refused(&e, NULL, TK_ERROR_DTYPE,
                   "counts is int32, but for 2147483648 elements it must be int64");
    counts->dtype = TK_INT64;
    input->shape[0] = output->shape[0] = inverse->shape[0] = counts->shape[0] = INT64_C(1) << 50;
    assert_refused(&e, NULL, TK_ERROR_MEMORY, "could not allocate");
    start(TK_F32, 4)->count = NULL;
    assert_refused(&e, NULL, TK_ERROR_ARGUMENT, "count is missing");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_key_matches_the_reference),
        cmocka_unit_test(nans_come_last_as_one_value_or_as_many),
        cmocka_unit_test(zeros_and_nans_of_any_bits_are_equal),
        cmocka_unit_test(keys_that_crowd_together_are_still_sorted),
        cmocka_unit_test(outliers_clusters_and_a_common_value_change_no_result),
        cmocka_unit_test(first_seen_is_the_input_s_order),
        cmocka_unit_test(integers_compare_over_their_whole_range),
        cmocka_unit_test(no_threshold_makes_duplicates),
        cmocka_unit_test(every_pattern_at_a_size_that_highway_partitions),
        cmocka_unit_test(the_data_chooses_the_split_and_a_forced_one_falls_back),
        cmocka_unit_test(keys_chosen_to_collide_go_to_the_sort),
        cmocka_unit_test(an_empty_input_has_a_count_of_zero),
        cmocka_unit_test(the_workspace_is_within_its_bound),
        cmocka_unit_test(it_takes_no_shares_from_the_caller),
        cmocka_unit_test(bad_arguments_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
