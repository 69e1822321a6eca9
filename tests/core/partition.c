/* Plans for machines of 1 to 256 cores: the blocks cover the work exactly once, no two write the
 * same byte, and their shares differ by one unit at most. */
#include <string.h>

#include "tests/harness/harness.h"
#include "tests/harness/weights.h"

static example e;

static void check_shares(const tk_plan *planned, int cores)
{
    int64_t covered = 0, least = INT64_MAX, most = 0, first, end;
    assert_in_range(tk_plan_workers(planned), 1, cores);
    for (int block = 0; tk_plan_share(planned, block, &first, &end); block++) {
        assert_int_equal(first, covered);
        covered = end;
        least = min64(least, end - first);
        most = max64(most, end - first);
    }
    assert_int_equal(covered, ((const plan *)planned)->units);
    assert_true(least >= 1 && most - least <= 1);
}

/* `make` builds an example with at least `many` of the units that the split assigns. */
static void check_machines(void (*make)(const char *split_name, int64_t many), const char *op)
{
    const tk_split_info *info;
    for (int cores = 1; cores <= 256; cores++) {
        random_start((uint64_t)cores);
        for (int i = 0; (info = tk_operator_split(tk_operator_named(op), i)); i++) {
            make(info->name, cores + random_between(0, 20));
            tk_plan planned = plan_example(
                &e, (tk_options){.threads = cores, .blocks = cores, .split = info->name});
            assert_int_equal(tk_plan_blocks(&planned), cores);
            check_shares(&planned, cores);
            planned = plan_example(&e, (tk_options){.threads = cores, .l2_bytes = 2 << 20});
            check_shares(&planned, cores);
            /* Running every block alone is quadratic, so the splits take turns. */
            if ((cores + i) % 4 == 0)
                check_on_cores(&e, info->name, cores);
        }
    }
}

static bool is(const char *name, const char *prefix)
{
    return strncmp(name, prefix, strlen(prefix)) == 0;
}

static void make_swiglu_quant(const char *split_name, int64_t many)
{
    example_start(&e, "swiglu_quant", CONTIGUOUS);
    const bool rows = is(split_name, "rows");
    fill_normal(example_add(&e, "x", TK_BF16, SHAPE(rows ? many : 1, rows ? 20 : 128 * many - 6)),
                1, 0);
    example_add_output(&e, "y", TK_NO_DTYPE);
    example_add_output(&e, "scale", TK_NO_DTYPE);
}

static void make_quantize(const char *split_name, int64_t many)
{
    example_start(&e, "quantize", CONTIGUOUS);
    example_set(&e, "block_size", 32);
    const bool rows = is(split_name, "rows");
    fill_normal(example_add(&e, "x", TK_BF16, SHAPE(rows ? many : 1, rows ? 40 : 64 * many - 6)), 1,
                0);
    example_add_output(&e, "y", TK_NO_DTYPE);
    example_add_output(&e, "scale", TK_NO_DTYPE);
}

static void make_quant_update_scatter(const char *split_name, int64_t many)
{
    example_start(&e, "quant_update_scatter", CONTIGUOUS);
    if (is(split_name, "heads")) {
        example_set(&e, "paged", 1);
        example_add(&e, "var", TK_F16, SHAPE(3, many, 1, 5));
        set_values(example_add(&e, "indices", TK_INT32, SHAPE(3)), VALUES(2, 0, 2));
        example_add(&e, "updates", TK_BF16, SHAPE(3, many, 5));
        return;
    }
    const int64_t batches = is(split_name, "axis") ? 2 : many,
                  positions = is(split_name, "axis") ? many : 2;
    example_add(&e, "var", TK_INT8, SHAPE(batches, positions + 1, 5));
    set_values(example_add(&e, "indices", TK_INT32, SHAPE(batches)), VALUES(1, 0));
    example_add(&e, "updates", TK_BF16, SHAPE(batches, positions, 5));
    set_values(example_add(&e, "quant_scales", TK_F32, SHAPE(5)), VALUES(1));
}

static void make_dequantize(const char *split_name, int64_t many)
{
    example_start(&e, "dequantize", CONTIGUOUS);
    const bool rows = is(split_name, "rows");
    example_add(&e, "q", TK_INT8, SHAPE(rows ? many : 1, rows ? 7 : 64 * many - 3));
    set_values(example_add(&e, "scales", TK_F32, SHAPE(1)), VALUES(2));
    example_add_output(&e, "out", TK_F16);
}

static void make_unique(const char *split_name, int64_t many)
{
    (void)split_name;
    example_start(&e, "unique", CONTIGUOUS);
    const tk_tensor *input = example_add(&e, "input", TK_INT8, SHAPE(256 * many - 9));
    for (int64_t i = 0; i < element_count(input); i++)
        set_bits(input, i, random_bits() % 50);
    example_add_output(&e, "output", TK_NO_DTYPE);
    example_add_output(&e, "count", TK_NO_DTYPE);
}

static void make_addr(const char *split_name, int64_t many)
{
    ((tk_addr_args *)example_start(&e, "addr", CONTIGUOUS))->beta = tk_integer(0);
    const bool columns = is(split_name, "columns");
    example_add(&e, "vec1", TK_INT8, SHAPE(columns ? 1 : many));
    example_add(&e, "vec2", TK_INT8, SHAPE(columns ? 64 * many - 3 : 7));
    example_add_output(&e, "out", TK_NO_DTYPE);
}

static void make_matrix_diag(const char *split_name, int64_t many)
{
    example_start(&e, "matrix_diag", CONTIGUOUS);
    example_add(&e, "x", TK_INT16, SHAPE(many, is(split_name, "copy") ? 1 : 3));
    example_add_output(&e, "y", TK_NO_DTYPE);
}

static void make_pack_weights(const char *split_name, int64_t many)
{
    (void)split_name;
    example_start(&e, "pack_weights", CONTIGUOUS);
    example_add(&e, "weight", TK_F16, SHAPE(16 * many - 3, 1));
    example_add_output(&e, "packed", TK_NO_DTYPE);
}

static void make_unpack_weights(const char *split_name, int64_t many)
{
    (void)split_name;
    tk_unpack_weights_args *args = example_start(&e, "unpack_weights", CONTIGUOUS);
    args->packing = packing_of(TK_LAYOUT_INT8, many, 3, 0);
    add_weights(&e, &args->packing, -1);
    example_add_output(&e, "out", TK_NO_DTYPE);
}

static void make_matmul(const char *split_name, int64_t many)
{
    tk_matmul_args *args = example_start(&e, "matmul", CONTIGUOUS);
    const bool experts = is(split_name, "experts"),
               wide = is(split_name, "columns") || is(split_name, "tiles");
    const int64_t k = is(split_name, "depth") ? 32 * many - 5 : 3, rows = is(split_name, "rows")
                                                                              ? 8 * many
                                                                          : experts ? many
                                                                                    : 1;
    args->packing = packing_of(TK_LAYOUT_INT8, wide ? 32 * many - 3 : 2, k, 0);
    add_weights(&e, &args->packing, experts ? many : -1);
    example_add(&e, "x", TK_INT8, SHAPE(rows, k));
    args->group_list_type = TK_COUNT;
    if (experts)
        set_values(example_add(&e, "group_index", TK_INT32, SHAPE(many)), VALUES(0, 1, 2));
    example_add_output(&e, "y", TK_F16);
}

static void make_attention(const char *split_name, int64_t many)
{
    const int64_t sequences = is(split_name, "sequences") ? many : 1, heads = many / sequences;
    example_start(&e, "attention", CONTIGUOUS);
    fill_normal(example_add(&e, "q", TK_F32, SHAPE(sequences, heads, 1)), 1, 0);
    example_add(&e, "keys", TK_INT8, SHAPE(sequences, heads, 2, 1));
    example_add(&e, "values", TK_INT8, SHAPE(sequences, heads, 2, 1));
    set_values(example_add(&e, "lengths", TK_INT32, SHAPE(sequences)), VALUES(2, 0, 1));
    example_add_output(&e, "out", TK_F16);
}

static void make_rms_norm_quant(const char *split_name, int64_t many)
{
    (void)split_name;
    example_start(&e, "rms_norm_quant", CONTIGUOUS);
    example_add(&e, "x", TK_BF16, SHAPE(many, 3));
    example_add(&e, "weight", TK_BF16, SHAPE(3));
    example_add_output(&e, "y", TK_F16);
}

static void make_layer_norm_quant(const char *split_name, int64_t many)
{
    (void)split_name;
    example_start(&e, "layer_norm_quant", CONTIGUOUS);
    example_add(&e, "x", TK_BF16, SHAPE(many, 3));
    example_add_output(&e, "y", TK_F16);
}

static void make_activate_quant(const char *split_name, int64_t many)
{
    const bool rows = is(split_name, "rows");
    example_start(&e, "activate_quant", CONTIGUOUS);
    example_add(&e, "x", TK_BF16, SHAPE(rows ? many : 1, rows ? 3 : 64 * many - 3));
    example_add_output(&e, "y", TK_F16);
}

static void make_pool(const char *split_name, int64_t many)
{
    (void)split_name;
    example_start(&e, "pool", CONTIGUOUS);
    example_add(&e, "x", TK_BF16, SHAPE(2 * many, 3));
    add_indices_below(&e, "lengths", 3, SHAPE(many));
    example_add_output(&e, "out", TK_NO_DTYPE);
}

static void make_sample(const char *split_name, int64_t many)
{
    (void)split_name;
    example_start(&e, "sample", CONTIGUOUS);
    example_add(&e, "logits", TK_BF16, SHAPE(many, 3));
    example_add(&e, "seeds", TK_INT32, SHAPE(many));
    example_add(&e, "positions", TK_INT32, SHAPE(1));
    example_add_output(&e, "tokens", TK_NO_DTYPE);
}

static void make_gated_delta(const char *split_name, int64_t many)
{
    (void)split_name;
    example_start(&e, "gated_delta", CONTIGUOUS);
    example_add(&e, "q", TK_BF16, SHAPE(1, 1, 16));
    example_add(&e, "k", TK_BF16, SHAPE(1, 1, 16));
    example_add(&e, "v", TK_BF16, SHAPE(1, many, 16));
    example_add(&e, "g", TK_BF16, SHAPE(1, many));
    example_add(&e, "beta", TK_BF16, SHAPE(1, many));
    example_add(&e, "state", TK_F32, SHAPE(1, many, 16, 16));
    example_add_output(&e, "out", TK_NO_DTYPE);
}

static void make_causal_conv(const char *split_name, int64_t many)
{
    (void)split_name;
    example_start(&e, "causal_conv", CONTIGUOUS);
    example_add(&e, "x", TK_BF16, SHAPE(1, 64 * many - 3));
    example_add(&e, "weight", TK_F32, SHAPE(64 * many - 3, 2));
    example_add(&e, "state", TK_F32, SHAPE(1, 64 * many - 3, 1));
    example_add_output(&e, "out", TK_NO_DTYPE);
}

static void make_rope(const char *split_name, int64_t many)
{
    (void)split_name;
    example_start(&e, "rope", CONTIGUOUS);
    example_add(&e, "x", TK_BF16, SHAPE(many, 1, 3));
    example_add(&e, "cos", TK_F32, SHAPE(2, 1));
    example_add(&e, "sin", TK_F32, SHAPE(2, 1));
    add_indices_below(&e, "positions", 2, SHAPE(many));
    example_add_output(&e, "out", TK_NO_DTYPE);
}

static void make_route(const char *split_name, int64_t many)
{
    (void)split_name;
    ((tk_route_args *)example_start(&e, "route", CONTIGUOUS))->top_k = tk_integer(1);
    example_add(&e, "logits", TK_BF16, SHAPE(many, 2));
    for (int i = TK_ROUTE_WEIGHTS; i <= TK_ROUTE_GROUP_INDEX; i++)
        example_add_output(&e, tk_operator_tensor(e.op, i)->name, TK_NO_DTYPE);
}

static void make_combine(const char *split_name, int64_t many)
{
    const int64_t tokens = is(split_name, "tokens") ? many : 1;
    example_start(&e, "combine", CONTIGUOUS);
    example_add(&e, "y", TK_BF16, SHAPE(1, is(split_name, "tokens") ? 3 : 64 * many - 3));
    example_add(&e, "weights", TK_F32, SHAPE(tokens, 1));
    add_indices_below(&e, "places", 1, SHAPE(tokens, 1));
    example_add_output(&e, "out", TK_NO_DTYPE);
}

#define MACHINES_TEST(name)                 \
    TEST(name##_on_any_machine)             \
    {                                       \
        check_machines(make_##name, #name); \
    }
TK_OPERATORS(MACHINES_TEST)

int main(void)
{
#define LISTED(name) cmocka_unit_test(name##_on_any_machine),
    const struct CMUnitTest tests[] = {TK_OPERATORS(LISTED)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
