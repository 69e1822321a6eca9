#include "tiling/ops/attention.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/attention/cache.h"
#include "tests/harness/encoders.h"

#define OP "attention"

static example e;

static void add_factors(example *made, int of, const int64_t *cache, cache_scaling scaling)
{
    const char *scales = of ? "value_scales" : "key_scales",
               *zero_points = of ? "value_zero_points" : "key_zero_points";
    const int64_t shape[] = {1, one_in(2) ? 1 : cache[1], 1, one_in(2) ? 1 : cache[3]};
    const int rank = shape[1] * shape[3] == 1 ? (int)ONE_OF(0, 1, 4) : 4;
    if (scaling == SCALED_BY_TOKEN)
        fill_normal(example_add(made, scales, TK_F32, 3, cache), 0.03, one_in(4) ? 500 : 0);
    if (scaling == SCALED_BY_CHANNEL)
        fill_normal(example_add(made, scales, one_in(2) ? TK_F32 : TK_BF16, rank, shape), 0.03, 0);
    if (scaling != SCALED_BY_TOKEN && one_in(3))
        set_values(example_add(made, zero_points, one_in(2) ? TK_INT32 : TK_BF16, rank, shape),
                   VALUES(3, -20, 0, 7, 11));
}

static bool has_blocks(tk_dtype dtype)
{
    return tk_dtype_about(dtype)->elements > 1;
}

/* The codes stay random bytes. */
static void fill_cache(const tk_tensor *cache)
{
    const int64_t specials = one_in(3) ? 20000 : 0;
    for (int64_t i = 0; has_blocks(cache->dtype) && i < element_count(cache); i += 32)
        fill_normal(&(const tk_tensor){element_at(cache, i), TK_F16},
                    cache->dtype == TK_Q8_0 ? 0.03 : 0.4, specials / 32);
    if (!has_blocks(cache->dtype) && cache->dtype != TK_INT8)
        fill_normal(cache, 2, specials);
}

static void add_cache(example *made, int of, tk_dtype dtype, const int64_t *shape,
                      cache_scaling scaling)
{
    const layout how = made->layout;
    const bool transposed = !has_blocks(dtype) && one_in(4);
    made->layout = transposed || one_in(2) ? CONTIGUOUS : how;
    tk_tensor *cache = example_add(made, of ? "values" : "keys", dtype, 4, shape);
    made->layout = how;
    if (transposed)
        transpose_rows(cache);
    fill_cache(cache);
    add_factors(made, of, shape, scaling);
}

static void add_attributes(example *made, int64_t longest)
{
    example_set(made, "non_causal", one_in(5));
    example_set(made, "reciprocal_scale", one_in(5));
    if (one_in(3))
        example_set_number(made, "window", tk_integer(random_between(1, longest + 1)));
    if (one_in(4))
        example_set_number(made, "softcap", tk_integer(ONE_OF(2, 50)));
    if (one_in(2))
        example_set_number(made, "scale", tk_real(one_in(5) ? -0.01 : 0.02));
    if (one_in(4))
        example_set_number(made, "max_length", tk_integer(longest));
}

static int64_t random_channels(tk_dtype cache)
{
    if (has_blocks(cache))
        return one_in(12) ? 512 : 32 * random_between(1, 5);
    return one_in(12)  ? ONE_OF(192, 500, 512)
           : one_in(3) ? random_length(70)
                       : ONE_OF(16, 32, 48, 64, 80, 128);
}

static bool make_example(example *made, uint64_t key)
{
    example_start(made, OP, ANY_LAYOUT);
    const bool paged = key_field(OP, "pages", key), prefill = one_in(2);
    const tk_dtype keys = (tk_dtype)key_field(OP, "cache", key);
    const tk_dtype caches[] = {
        keys,
        one_in(3) ? (tk_dtype)ONE_OF(TK_INT8, TK_E4M3FN, TK_F16, TK_F32, TK_Q8_0, TK_Q4_0) : keys};
    const int64_t channels[] = {random_channels(caches[0]), random_channels(caches[1])};
    const int64_t sequences = random_between(1, 3), kv_heads = random_between(1, 2),
                  heads = kv_heads * ONE_OF(1, 1, 2, 3, 4, 5, 7, 8);
    const int64_t longest =
        random_length(min64(300, 12000 / (channels[0] + channels[1]) / sequences) + 1);
    const int64_t page = paged ? ONE_OF(1, 1, 5, 16, 16, 24, 32, 128)
                               : longest + random_between(0, 20),
                  own_pages = ceil_div(longest, page);
    const int64_t pages = paged ? own_pages + 1 : sequences;

    const tk_tensor *lengths = add_indices_below(made, "lengths", longest + 1, 1, &sequences);

    if (paged)
        add_indices_below(made, "page_table", pages, SHAPE(sequences, own_pages));
    const int64_t most_queries =
        max64(2, min64(longest + 2, 150000 / heads / longest / (channels[0] + channels[1])));
    const tk_tensor *queries =
        prefill ? add_indices_below(made, "query_lengths", most_queries + 1, 1, &sequences) : NULL;
    set_bits(lengths, random_between(0, sequences - 1), (uint64_t)longest);
    int64_t tokens = 0;
    for (int64_t s = 0; s < sequences; s++)
        tokens += queries ? get_integer(queries, s) : 1;

    fill_normal(example_add(made, "q", (tk_dtype)key_field(OP, "q", key),
                            SHAPE(tokens, heads, channels[0])),
                1, one_in(5) ? 1000 : 0);
    for (int of = OF_KEYS; of <= OF_VALUES; of++)
        add_cache(
            made, of, caches[of], (const int64_t[]){pages, kv_heads, page, channels[of]},
            (cache_scaling)(of ? random_between(0, 2) : key_field(OP, "key_scales_per", key)));
    if (one_in(3))
        fill_normal(example_add(made, "sinks", TK_F32, 1, &heads), 3, 20);
    add_attributes(made, longest);
    example_add_output(made, "out", (tk_dtype)key_field(OP, "out", key));
    return true;
}

TEST(every_key_matches_the_reference)
{
    check_every_key(OP, make_example, 7);
}

static void start_plain(tk_dtype cache, int64_t queries, int64_t heads, int64_t length,
                        int64_t channels)
{
    example_start(&e, OP, CONTIGUOUS);
    fill_normal(example_add(&e, "q", TK_F32, SHAPE(queries, heads, channels)), 0.1, 0);
    fill_normal(example_add(&e, "keys", cache, SHAPE(1, 1, length, channels)), 20, 0);
    fill_normal(example_add(&e, "values", cache, SHAPE(1, 1, length, channels)), 20, 0);
    set_values(example_add(&e, "lengths", TK_INT32, SHAPE(1)), VALUES((double)length));
    set_values(example_add(&e, "query_lengths", TK_INT32, SHAPE(1)), VALUES((double)queries));
    example_add_output(&e, "out", TK_F32);
}

TEST(a_prefill_of_several_tiles_and_chunks_matches_it_under_a_window)
{
    for (int i = 0; i < 2; i++) {
        start_plain(i ? TK_BF16 : TK_INT8, 60, 3, 290, 16);
        example_set_number(&e, "window", tk_integer(140));
        check_example(&e);
    }
}

/* A tile takes 15 heads of three rows, or 3 of 40 rows, and the rest make a shorter one. */
TEST(kv_heads_that_share_tiles_match_it)
{
    static const int64_t cases[][3] = {{1, 44, 3}, {1, 5, 1}, {20, 7, 2}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const int64_t queries = cases[i][0], kv_heads = cases[i][1], ratio = cases[i][2];
        const int64_t cache[] = {9, kv_heads, 16, 16};
        example_start(&e, OP, CONTIGUOUS);
        fill_normal(example_add(&e, "q", TK_F32, SHAPE(queries, kv_heads * ratio, 16)), 1, 0);
        for (int of = OF_KEYS; of <= OF_VALUES; of++)
            add_cache(&e, of, i == 1 ? TK_BF16 : TK_INT8, cache,
                      i ? SCALED_BY_CHANNEL : SCALED_BY_TOKEN);
        set_values(example_add(&e, "lengths", TK_INT32, SHAPE(1)), VALUES(140));
        set_values(example_add(&e, "query_lengths", TK_INT32, SHAPE(1)), VALUES((double)queries));
        add_indices_below(&e, "page_table", 9, SHAPE(1, 9));
        example_add_output(&e, "out", TK_F32);
        check_example(&e);
    }
}

/* As llama.cpp has them: sequences take cells in turn, and some sequences are spare. */
static void start_cells(tk_dtype keys, tk_dtype values, int64_t queries, int64_t length)
{
    const int64_t cache[] = {2 * length, 3, 1, 64};
    example_start(&e, OP, CONTIGUOUS);
    fill_normal(example_add(&e, "q", TK_F32, SHAPE(queries + 1, 9, 64)), 1, 0);
    fill_cache(example_add(&e, "keys", keys, 4, cache));
    fill_cache(example_add(&e, "values", values, 4, cache));
    set_values(example_add(&e, "lengths", TK_INT32, SHAPE(4)), VALUES((double)length, 0, 40, 0));
    set_values(example_add(&e, "query_lengths", TK_INT32, SHAPE(4)),
               VALUES((double)queries, 0, 1, 0));
    tk_tensor *table =
        set_values(example_add(&e, "page_table", TK_INT32, SHAPE(4, length)), VALUES(-1));
    for (int64_t i = 0; i < length; i++)
        set_bits(table, i, (uint64_t)(2 * i));
    for (int64_t i = 0; i < 40; i++)
        set_bits(table, 2 * length + i, (uint64_t)(2 * i + 1));
    example_add_output(&e, "out", TK_F32);
}

TEST(pages_of_one_position_match_it)
{
    static const tk_dtype caches[][2] = {{TK_F16, TK_F16}, {TK_Q8_0, TK_Q4_0}, {TK_Q4_0, TK_Q8_0}};
    for (int i = 0; i < 2 * COUNT_OF(caches); i++) {
        start_cells(caches[i / 2][0], caches[i / 2][1], i % 2 ? 7 : 1, 260);
        check_example(&e);
    }
}

/* No output would show it if the wrong bytes were prefetched. */
TEST(the_lookahead_asks_for_the_bytes_that_are_read_and_no_others)
{
    enum { HEADS = 3, ROW_BYTES = 32, LENGTH = 240 };
    static char expected[LENGTH * HEADS * ROW_BYTES], asked[sizeof expected];
    for (int round = 0; round < 60; round++) {
        const int64_t page = ONE_OF(1, 5, 16, LENGTH), pages = LENGTH / page;
        const bool rising = one_in(2);
        example_start(&e, OP, CONTIGUOUS);
        example_add(&e, "q", TK_F32, SHAPE(1, HEADS, ROW_BYTES));
        example_add(&e, "keys", TK_INT8, SHAPE(pages, HEADS, page, ROW_BYTES));
        example_add(&e, "values", TK_INT8, SHAPE(pages, HEADS, page, ROW_BYTES));
        set_values(example_add(&e, "lengths", TK_INT32, SHAPE(1)), VALUES(LENGTH));
        const tk_tensor *table = example_add(&e, "page_table", TK_INT32, SHAPE(1, pages));
        for (int64_t i = 0; i < pages; i++)
            set_bits(table, i, (uint64_t)(rising ? i : i * 7 % pages));
        example_add_output(&e, "out", TK_F32);
        const tk_plan planned = plan_example(&e, (tk_options){.threads = 1});
        call c = {(const plan *)&planned};
        example_buffers(&e, (void **)c.buffers);

        const int64_t first = random_between(0, LENGTH - 1), first_head = random_between(0, 2);
        const range seen = {first, random_between(first + 1, LENGTH)},
                    heads = {first_head, random_between(first_head + 1, HEADS)};
        chunk k;
        lookahead ahead;
        tk_find_chunk(&k, &c, &(const sequence){0, LENGTH, {0, 1}}, first / CHUNK, seen);
        tk_aim_lookahead(&ahead, &k, OF_VALUES, heads);
        memset(expected, 0, sizeof expected);
        memset(asked, 0, sizeof asked);
        for (int64_t i = first; i < min64(seen.end, round_up(first + 1, CHUNK)); i++)
            for (int64_t h = heads.first; h < heads.end; h++)
                memset(expected + ((get_integer(table, i / page) * HEADS + h) * page + i % page) *
                                      ROW_BYTES,
                       1, ROW_BYTES);
        char *start = asked + (ahead.start - (uintptr_t)c.buffers[TK_ATTENTION_VALUES]);
        for (int i = 0; i < ahead.count; i++)
            for (int64_t at = ahead.runs[i].first; at < ahead.runs[i].end; at++)
                start[at]++;
        assert_memory_equal(asked, expected, sizeof asked);
        assert_true(ahead.count == 1 || !(rising && page == 1 && range_length(heads) == HEADS));
    }
}

/* A caller who runs the blocks has two phases, and needs no counters. */
TEST(one_token_of_one_chunk_is_shared_and_its_fold_leaves_the_workspace)
{
    enum { BLOCKS = 3 };
    start_cells(TK_F16, TK_F16, 0, 100);
    const tk_plan planned =
        plan_example(&e, (tk_options){.split = "chunks", .threads = BLOCKS, .blocks = BLOCKS});
    const size_t bytes = tk_plan_workspace(&planned);
    char *workspace = calloc(2, bytes), *before = workspace + bytes;
    void *buffers[TK_MAX_TENSORS];
    tk_call bound;
    example_buffers(&e, buffers);
    assert_int_equal(tk_bind(&bound, &planned, buffers, workspace, bytes, NULL), TK_OK);
    for (int phase = 0; phase < 2; phase++) {
        for (int block = 0; block < BLOCKS; block++) {
            float outputs[9 * 64];
            memcpy(before, workspace, bytes);
            memcpy(outputs, buffers[TK_ATTENTION_OUT], sizeof outputs);
            tk_run_block(&bound, phase, block, block);
            assert_int_equal(memcmp(before, workspace, bytes) != 0, phase == 0);
            assert_int_equal(
                memcmp((const char *)outputs, buffers[TK_ATTENTION_OUT], sizeof outputs) != 0,
                phase == 1);
        }
    }
    free(workspace);
}

TEST(any_bad_cell_of_a_long_table_is_refused)
{
    start_cells(TK_F16, TK_F16, 1, 70);
    const tk_tensor *table = &e.tensors[TK_ATTENTION_PAGE_TABLE];
    for (int i = 0; i < 70; i++) {
        const int32_t cell = (int32_t)ONE_OF(140, -1, INT32_MIN, INT32_MAX);
        char words[64];
        snprintf(words, sizeof words, "page_table[0, %d] is %d, but keys has 140", i, cell);
        set_bits(table, i, (uint32_t)cell);
        assert_refused(&e, NULL, TK_ERROR_INDEX, words);
        set_bits(table, i, 139);
    }
}

TEST(the_largest_sums_do_not_overflow)
{
    start_plain(TK_INT8, 1, 1, 128, 512);
    set_values(&e.tensors[TK_ATTENTION_Q], VALUES(-1));
    set_values(&e.tensors[TK_ATTENTION_KEYS], VALUES(-128));
    set_values(&e.tensors[TK_ATTENTION_VALUES], VALUES(-128));
    check_example(&e);
    assert_true(fabs(get_number(&e.tensors[TK_ATTENTION_OUT], 511) + 128) < 1e-4);
}

TEST(the_exponential_is_within_its_bound)
{
    for (int i = 0; i <= 64 << 12; i++) {
        const float x = (float)-i / 4096;
        assert_true(fabs((double)reference_exp2(x) / exp2((double)x) - 1) < 2.5e-7);
    }
}

TEST(bad_lengths_and_pages_are_refused)
{
    start_plain(TK_INT8, 2, 2, 8, 4);
    tk_tensor *lengths = &e.tensors[TK_ATTENTION_LENGTHS],
              *queries = &e.tensors[TK_ATTENTION_QUERY_LENGTHS];
    set_values(lengths, VALUES(9));
    assert_refused(&e, NULL, TK_ERROR_INDEX, "lengths[0] is 9, but it must be from 0 to 8");
    tk_tensor *table = example_add(&e, "page_table", TK_INT64, SHAPE(1, 3));
    set_values(table, VALUES(0, 1, 0));
    assert_refused(&e, NULL, TK_ERROR_INDEX, "page_table[0, 1] is 1, but keys has 1");
    set_values(table, VALUES(-1, 0, 1));
    assert_refused(&e, NULL, TK_ERROR_INDEX, "page_table[0, 0] is -1");
    set_values(lengths, VALUES(16));
    example_set_number(&e, "window", tk_integer(7));
    check_example(&e); /* no query needs the first page, or the last */
    set_values(queries, VALUES(1));
    assert_refused(&e, NULL, TK_ERROR_INDEX, "add up to 1, but q has 2");
    set_values(queries, VALUES(-1));
    assert_refused(&e, NULL, TK_ERROR_INDEX, "query_lengths[0] is -1");
    example_set_number(&e, "window", tk_integer(0));
    assert_refused(&e, NULL, TK_ERROR_ARGUMENT, "window is 0");
}

TEST(bad_shapes_are_refused)
{
    static const struct {
        const char *name;
        tk_dtype dtype;
        int rank;
        int64_t shape[4];
        const char *words;
    } cases[] = {
        {"keys", TK_INT8, 4, {1, 1, 8, 513}, "from 1 to 512 channels"},
        {"values", TK_INT8, 4, {1, 1, 9, 4}, "as keys in all but"},
        {"q", TK_F32, 3, {2, 2, 5}, "the channels of keys"},
        {"sinks", TK_F32, 1, {1}, "[heads]"},
        {"lengths", TK_INT32, 2, {1, 1}, "[sequences]"},
        {"lengths", TK_INT32, 1, {2}, "unless there is a page_table"},
        {"page_table", TK_INT32, 2, {2, 1}, "[sequences, pages]"},
        {"query_lengths", TK_INT32, 1, {2}, "that of lengths"},
        {"key_scales", TK_F32, 1, {4}, "of rank 4"},
        {"value_zero_points", TK_INT32, 4, {1, 1, 8, 1}, "of rank 4"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        start_plain(TK_INT8, 2, 2, 8, 4);
        example_add(&e, cases[i].name, cases[i].dtype, cases[i].rank, cases[i].shape);
        assert_refused(&e, NULL, TK_ERROR_SHAPE, cases[i].words);
    }
}

TEST(caches_and_their_scales_must_agree)
{
    start_plain(TK_INT8, 2, 2, 8, 4);
    example_add(&e, "key_scales", TK_BF16, SHAPE(1, 1, 8));
    assert_refused(&e, NULL, TK_ERROR_DTYPE, "key_scales is bf16, but a scale cache is f32");
    example_add(&e, "key_scales", TK_F32, SHAPE(1, 1, 8));
    example_add(&e, "key_zero_points", TK_INT32, SHAPE(1));
    assert_refused(&e, NULL, TK_ERROR_ARGUMENT, "key_zero_points is given");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_key_matches_the_reference),
        cmocka_unit_test(a_prefill_of_several_tiles_and_chunks_matches_it_under_a_window),
        cmocka_unit_test(kv_heads_that_share_tiles_match_it),
        cmocka_unit_test(pages_of_one_position_match_it),
        cmocka_unit_test(the_lookahead_asks_for_the_bytes_that_are_read_and_no_others),
        cmocka_unit_test(one_token_of_one_chunk_is_shared_and_its_fold_leaves_the_workspace),
        cmocka_unit_test(any_bad_cell_of_a_long_table_is_refused),
        cmocka_unit_test(the_largest_sums_do_not_overflow),
        cmocka_unit_test(the_exponential_is_within_its_bound),
        cmocka_unit_test(bad_lengths_and_pages_are_refused),
        cmocka_unit_test(bad_shapes_are_refused),
        cmocka_unit_test(caches_and_their_scales_must_agree),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
