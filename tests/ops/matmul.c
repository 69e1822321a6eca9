#include "tiling/ops/matmul.h"

#include <string.h>

#include "tests/harness/harness.h"
#include "tests/harness/weights.h"
#include "tests/reference/packed.h"

#define OP "matmul"

static example e;

static bool can_multiply(tk_layout weights, sum_kind sum, tk_dtype x)
{
    const bool floats = FLOAT_DTYPES >> x & 1;
    if (holds_floats(weights))
        return sum == FLOAT_SUM && floats;
    if (packed_is_k_quant(weights) && (floats || x == TK_Q8_K))
        return sum == SUPERBLOCK_SUMS;
    if (weights != TK_LAYOUT_INT8)
        return sum == BLOCK_SUMS;
    return sum == INTEGER_SUM ? !(GGML_DTYPES >> x & 1) : sum == BLOCK_SUMS && !floats;
}

static void add_scales(example *made, const tk_tensor *x, sum_kind sum, bool needs_blocks)
{
    tk_tensor like = *x;
    const int last = x->rank - 1;
    const bool blocks = needs_blocks || (sum == BLOCK_SUMS && one_in(2));
    like.shape[last] = ceil_div(x->shape[last], x->shape[last] > 128 ? ONE_OF(32, 64, 128) : 32);
    if (blocks || !one_in(5))
        fill_normal(example_add(made, "scale", TK_F32,
                                blocks      ? x->rank
                                : one_in(5) ? 0
                                            : last,
                                like.shape),
                    0.1, 300);
    if (sum == INTEGER_SUM && one_in(2)) {
        const tk_tensor *zero_point =
            example_add(made, "zero_point", TK_INT32, one_in(5) ? 0 : last, like.shape);
        for (int64_t i = 0; i < element_count(zero_point); i++)
            set_bits(zero_point, i,
                     one_in(9) ? random_bits() : (uint64_t)random_between(-128, 255));
    }
}

static void add_groups(example *made, int64_t experts, int64_t rows)
{
    tk_matmul_args *args = (tk_matmul_args *)made->args;
    args->group_list_type = (int32_t)ONE_OF(TK_CUMSUM, TK_COUNT);
    const tk_tensor *list =
        example_add(made, "group_index", (tk_dtype)ONE_OF(TK_INT32, TK_INT64), SHAPE(experts));
    for (int64_t i = 0, end = 0; i < experts; i++) {
        const int64_t count = one_in(4)                       ? 0
                              : i == experts - 1 && one_in(2) ? rows - end
                                                              : random_between(0, rows - end);
        end += count;
        set_bits(list, i, (uint64_t)(args->group_list_type == TK_COUNT ? count : end));
    }
}

static bool make_example(example *made, uint64_t key)
{
    const tk_layout weights = (tk_layout)key_field(OP, "layout", key);
    const sum_kind sum = (sum_kind)key_field(OP, "sum", key);
    const tk_dtype dtype = (tk_dtype)key_field(OP, "x", key);
    if (!can_multiply(weights, sum, dtype))
        return false;
    tk_matmul_args *args = example_start(made, OP, ANY_LAYOUT);
    const bool wide = one_in(3), needs_blocks = weights == TK_LAYOUT_INT8 && sum == BLOCK_SUMS;
    do
        args->packing = random_packing(weights, wide ? 140 : 34, wide ? 100 : 520);
    while (args->packing.k.as.integer > 1280);
    const int64_t n = args->packing.n.as.integer,
                  unit = depth_unit(weights, args->packing.group_size.as.integer);
    int64_t k = args->packing.k.as.integer + (needs_blocks ? 32 : 0);
    while (k % tk_dtype_about(dtype)->elements != 0)
        k += unit;
    args->packing.k = tk_integer(k);
    const int64_t experts = key_field(OP, "matrices", key) ? random_between(1, 4) : -1;
    add_weights(made, &args->packing, experts);

    const int rank = (int)ONE_OF(1, 2, 2, 2, 2, 3, 3);
    const int64_t shape[] = {2, random_between(1, 15), k};
    const tk_tensor *x = example_add(made, "x", dtype, rank, shape + 3 - rank);
    if (FLOAT_DTYPES >> dtype & 1)
        fill_normal(x, 2, ONE_OF(0, 0, 2000));
    else if (GGML_DTYPES >> dtype & 1)
        tame_ggml_scales(x);
    else
        add_scales(made, x, sum, needs_blocks);

    int64_t rows = element_count(x) / k;
    if (one_in(3)) {
        const tk_tensor *gather = example_add(made, "rows", (tk_dtype)ONE_OF(TK_INT32, TK_INT64),
                                              SHAPE(random_between(1, 20)));
        for (int64_t i = 0; i < element_count(gather); i++)
            set_bits(gather, i, (uint64_t)random_between(0, rows - 1));
        rows = element_count(gather);
    }
    if (experts > 0)
        add_groups(made, experts, rows);
    if (one_in(2))
        fill_normal(example_add(made, "bias", (tk_dtype)ONE_OF(TK_F32, TK_F16, TK_BF16),
                                experts > 0 ? 2 : 1,
                                (const int64_t[]){experts > 0 ? experts : n, n}),
                    1, 300);
    example_add_output(made, "y", (tk_dtype)key_field(OP, "y", key));
    return true;
}

TEST(every_key_matches_the_reference)
{
    check_every_key(OP, make_example, 1);
}

/* ---- Chosen values ---- */

static tk_matmul_args *start(tk_layout weights, int64_t rows, int64_t n, int64_t k, tk_dtype x,
                             int64_t experts)
{
    tk_matmul_args *args = example_start(&e, OP, CONTIGUOUS);
    args->packing = packing_of(weights, n, k, has_group_size(weights) ? 64 : 0);
    add_weights(&e, &args->packing, experts);
    const tk_tensor *made = example_add(&e, "x", x, SHAPE(rows, k));
    if (x == TK_F32)
        fill_normal(made, 1, 0);
    example_add(&e, "y", TK_F32, SHAPE(rows, n));
    return args;
}

/* Packs weights that all have one value or code into the example's w. */
static void pack_constant(tk_dtype dtype, double value, double scale, double zero_point)
{
    static example p;
    const tk_packing *packing = &((const tk_matmul_args *)e.args)->packing;
    const int64_t n = packing->n.as.integer, k = packing->k.as.integer,
                  group = packing->group_size.as.integer;
    tk_pack_weights_args *args = example_start(&p, "pack_weights", CONTIGUOUS);
    set_values(example_add(&p, "weight", dtype, SHAPE(n, k)), 1, &value);
    args->format = dtype == TK_F32 ? packing->layout : TK_NO_LAYOUT;
    args->bits = group ? 4 : 0;
    if (dtype != TK_F32)
        set_values(example_add(&p, "scales", TK_F32, group ? 2 : 1,
                               (const int64_t[]){n, group ? k / group : 0}),
                   1, &scale);
    if (group)
        set_values(example_add(&p, "zero_points", TK_UINT8, SHAPE(n, k / group)), 1, &zero_point);
    args->packed = &e.tensors[TK_MATMUL_W];
    assert_int_equal(tk_pack_weights(args, NULL, NULL), TK_OK);
}

static void assert_all_near(double value, double tolerance)
{
    check_example(&e);
    for (int64_t i = 0; i < element_count(&e.tensors[TK_MATMUL_Y]); i++)
        assert_true(fabs(get_number(&e.tensors[TK_MATMUL_Y], i) - value) <= tolerance);
}

TEST(the_largest_codes_never_saturate)
{
    for (int rows = 1; rows <= 64; rows *= 4) {
        start(TK_LAYOUT_INT8, rows, 3, 64, TK_INT8, -1);
        pack_constant(TK_INT8, 127, 1, 0);
        set_values(&e.tensors[TK_MATMUL_X], VALUES(127));
        assert_all_near(1032256, 0);
    }
    for (tk_layout weights = TK_LAYOUT_Q4_0; tk_layout_about(weights); weights++) {
        for (int i = 0; i < 6; i++) {
            const tk_matmul_args *args = start(weights, 1 + i % 3 * 4, 2, 256, TK_INT8, -1);
            memset(args->w->data,
                   i < 3                        ? 0xFF
                   : weights == TK_LAYOUT_MXFP4 ? 0x77
                                                : 0,
                   (size_t)args->w->shape[0]);
            tame_weights(args->w, &args->packing);
            set_values(&e.tensors[TK_MATMUL_X], VALUES(-128));
            check_example(&e);
        }
    }
}

/* Rows of q8_K of one magnitude, on both sides of each at which a dot product leaves 16 bits. */
TEST(a_superblock_s_sums_are_exact_at_their_extremes)
{
    static const int codes[] = {-128, 127, -64, 63, -63, 0, -69, 68, -68, 34, 33, -33};
    static const int bytes[] = {0x00, 0xFF, 0x7F, 0x80};
    for (tk_layout weights = TK_LAYOUT_INT8; tk_layout_about(weights); weights++) {
        for (int i = 0; packed_is_k_quant(weights) && i < COUNT_OF(codes) + 2; i++) {
            /* Each alone, as a row that needs the slow path takes its neighbours there too. */
            const int rows = i < COUNT_OF(codes) ? 1 : i % 2 ? 10 : 18;
            const tk_matmul_args *args = start(weights, rows, 16, 256, TK_Q8_K, -1);
            const packed w = packed_expert(args->w, &args->packing, 0);
            memset(w.bytes, 0, (size_t)args->w->shape[0]);
            for (int64_t at = 0; at < 16 * 256; at++) {
                const int64_t n = at / 256, k = at % 256;
                const tk_tensor prefix = packed_prefix(&w, n, k, (int)(k % 2), TK_UINT8);
                set_bits(&prefix, 0, (uint64_t)bytes[n % 4]);
                set_code(&w, n, k, n / 4 % 2 ? (1 << packed_bits(weights)) - 1 : 0);
            }
            tame_weights(args->w, &args->packing);
            tame_ggml_scales(args->x);
            for (int row = 0; row < rows; row++)
                memset((char *)element_at(args->x, 256 * row) + 4,
                       codes[(i + row) % COUNT_OF(codes)], 256);
            check_example(&e);
        }
    }
}

TEST(a_sum_may_pass_32_bits)
{
    for (int rows = 1; rows <= 9; rows += 8) {
        start(TK_LAYOUT_INT8, rows, 1, 131072, TK_INT8, -1);
        pack_constant(TK_INT8, -128, 1, 0);
        set_values(&e.tensors[TK_MATMUL_X], VALUES(-128));
        if (rows > 1)
            pack_constant(TK_INT8, 127, 1, 0);
        assert_all_near(rows > 1 ? -127 * 0x1p24 : 0x1p31, 0);
    }
}

TEST(no_tail_is_dropped)
{
    static const int64_t widths[] = {1, 17, 4304}, depths[] = {96, 576};
    static const tk_layout chosen[] = {TK_LAYOUT_INT8, TK_LAYOUT_Q4_0, TK_LAYOUT_BF16};
    for (int i = 0; i < 18; i++) {
        const int64_t k = depths[i % 2];
        const tk_layout weights = chosen[i / 6];
        start(weights, 1, widths[i / 2 % 3], k, weights == TK_LAYOUT_BF16 ? TK_F32 : TK_INT8, -1);
        pack_constant(weights == TK_LAYOUT_INT8 ? TK_INT8 : TK_F32, 1, 1, 0);
        set_values(&e.tensors[TK_MATMUL_X], VALUES(1));
        assert_int_equal(tk_apply(e.op, e.args, NULL, NULL), TK_OK);
        for (int64_t column = 0; column < widths[i / 2 % 3]; column++)
            assert_true(get_number(&e.tensors[TK_MATMUL_Y], column) == (double)k);
    }
}

TEST(a_block_s_sum_is_not_kept_in_f16)
{
    const tk_matmul_args *args = start(TK_LAYOUT_Q4_1, 1, 1, 32, TK_F32, -1);
    memset(args->w->data, 0, (size_t)args->w->shape[0]);
    const packed w = packed_expert(args->w, &args->packing, 0);
    const tk_tensor min = packed_header(&w, 0, 0, 2, TK_F16);
    set_number(&min, 0, 1);
    set_values(&e.tensors[TK_MATMUL_X], VALUES(3000));
    assert_all_near(96000, 96);
}

TEST(large_groups_keep_their_zero_points)
{
    tk_matmul_args *args = start(TK_LAYOUT_UINT4_F32, 9, 2, 2048, TK_INT8, -1);
    args->packing.group_size = tk_integer(512);
    add_weights(&e, &args->packing, -1);
    pack_constant(TK_UINT8, 2, 0.5, 3);
    set_values(&e.tensors[TK_MATMUL_X], VALUES(1));
    assert_all_near(-1024, 0);
}

TEST(empty_experts_are_not_read)
{
    tk_matmul_args *args = start(TK_LAYOUT_Q4_0, 19, 20, 64, TK_F32, 5);
    const int64_t bytes = args->w->shape[1];
    for (int expert = 0; expert < 5; expert += 2)
        memset((char *)args->w->data + expert * bytes, 0xFF, (size_t)bytes);
    args->group_list_type = TK_COUNT;
    set_values(example_add(&e, "group_index", TK_INT64, SHAPE(5)), VALUES(0, 17, 0, 1, 0));
    check_example(&e);
    for (int64_t row = 0; row < 19; row++) {
        float alone[20] = {0};
        const tk_matmul_args one = {
            sizeof one, &(tk_tensor){element_at(args->x, 64 * row), TK_F32, 1, .shape = {64}},
            &(tk_tensor){(char *)args->w->data + (row < 17 ? 1 : 3) * bytes, TK_UINT8, 1,
                         .shape = {bytes}},
            .y = &(tk_tensor){alone, TK_F32, 1, .shape = {20}}, .packing = args->packing};
        assert_true(row == 18 || tk_matmul(&one, NULL, NULL) == TK_OK);
        assert_memory_equal(alone, element_at(args->y, 20 * row), sizeof alone);
    }
}

/* The reference knows nothing of other rows, so this holds each to the bytes that it has alone. */
TEST(a_batch_of_512_changes_no_row)
{
    static const tk_layout chosen[] = {TK_LAYOUT_INT8, TK_LAYOUT_Q4_0, TK_LAYOUT_F16};
    for (int i = 0; i < COUNT_OF(chosen); i++) {
        start(chosen[i], 512, 70, 64, TK_F32, -1);
        check_example(&e);
    }
}

/* One row reads each half of the panels as a stream, and a strip may end anywhere in either. */
TEST(one_row_takes_any_count_of_panels)
{
    static const tk_layout chosen[] = {TK_LAYOUT_INT8, TK_LAYOUT_Q4_0, TK_LAYOUT_BF16};
    for (int panels = 1; panels <= 19; panels++) {
        const int64_t n = PANEL * panels - panels % 2;
        start(chosen[panels % 3], 1, n, 64, TK_F32, -1);
        fill_normal(example_add(&e, "bias", TK_F32, SHAPE(n)), 1, 0);
        check_example(&e);
    }
}

TEST(the_reference_is_within_its_bound_of_float64)
{
    for (tk_layout weights = TK_LAYOUT_INT8; tk_layout_about(weights); weights++) {
        random_start_fixed(weights);
        const tk_matmul_args *args =
            start(weights, 1, 16, 14336, holds_floats(weights) ? TK_F32 : TK_INT8, -1);
        reference_matmul(args);
        const packed w = packed_expert(args->w, &args->packing, 0);
        double error = 0, size = 0;
        for (int64_t n = 0; n < w.n; n++) {
            /* Each output counts alike, against the size that its terms would have together. */
            double exact = 0, squares = 0;
            for (int64_t k = 0; k < w.k; k++) {
                const double term = packed_value(&w, n, k) * get_number(args->x, k);
                exact += term;
                squares += term * term;
            }
            if (!(fabs(exact) < 1e30))
                continue; /* it has a special value */
            error += pow(get_number(args->y, n) - exact, 2) / squares;
            size++;
        }
        if (!(size > 0 && error < 1e-10 * size))
            FAIL_TEST("%s has a squared error of %g in %g", layout_name(weights), error, size);
    }
}

TEST(floats_give_the_bytes_of_the_codes_that_the_layout_names)
{
    enum { ROWS = 3, N = 5, K = 512 };
    static _Alignas(4) char codes[ROWS * 2 * K];
    static float scales[ROWS * K / 32], y[ROWS * N];
    const tk_layout_info *info;
    for (tk_layout weights = TK_LAYOUT_INT8; (info = tk_layout_about(weights)); weights++) {
        assert_int_equal(info->layout, weights);
        assert_ptr_equal(tk_layout_of_ggml(info->ggml_type), info->ggml_type < 0 ? NULL : info);
        if (info->x_dtype == TK_F32)
            continue;
        tk_matmul_args args = *start(weights, ROWS, N, K, TK_F32, -1);
        assert_int_equal(tk_matmul(&args, NULL, NULL), TK_OK);
        const tk_tensor x = {codes, info->x_dtype, 2, .shape = {ROWS, K}};
        const tk_tensor scale = {scales, TK_F32, info->x_block_size ? 2 : 1,
                                 .shape = {ROWS, K / 32}};
        args.scale = info->x_dtype == TK_INT8 ? &scale : NULL;
        const tk_quantize_args quantise = {sizeof quantise, .x = args.x, .y = &x,
                                           .scale = args.scale, .block_size = info->x_block_size};
        assert_int_equal(tk_quantize(&quantise, NULL, NULL), TK_OK);
        args.x = &x;
        args.y = &(const tk_tensor){y, TK_F32, 2, .shape = {ROWS, N}};
        assert_int_equal(tk_matmul(&args, NULL, NULL), TK_OK);
        assert_memory_equal(y, e.tensors[TK_MATMUL_Y].data, sizeof y);
    }
    assert_null(tk_layout_about(TK_NO_LAYOUT));
}

TEST(a_few_rows_need_no_first_phase_and_leave_no_thread_idle)
{
    for (int rows = 1; rows <= 8; rows *= 2) {
        start(TK_LAYOUT_Q4_0, rows, 4096, 32, TK_F32, -1);
        for (int threads = 2 * rows; threads <= 256; threads *= 2) {
            const tk_plan planned =
                plan_example(&e, (tk_options){.threads = threads, .blocks = threads});
            assert_int_equal(tk_plan_phases(&planned), 1);
            assert_int_equal(tk_plan_blocks(&planned), threads);
        }
    }
    for (int rows = 9; rows <= 144; rows *= 4) {
        start(TK_LAYOUT_Q4_0, rows, 4096, 32, TK_F32, -1);
        const tk_plan planned = plan_example(&e, (tk_options){.threads = 256, .blocks = 256});
        assert_int_equal(tk_plan_blocks(&planned), 256);
    }
}

TEST(empty_products_succeed)
{
    for (int i = 0; i < 9; i++) {
        static const tk_layout chosen[] = {TK_LAYOUT_INT8, TK_LAYOUT_Q4_K, TK_LAYOUT_F32};
        const tk_matmul_args *args = start(chosen[i / 3], i % 3 == 0 ? 0 : 10, i % 3 == 1 ? 0 : 3,
                                           i % 3 == 2 ? 0 : 256, TK_F32, -1);
        set_values(example_add(&e, "bias", TK_F32, SHAPE(args->packing.n.as.integer)), VALUES(7));
        assert_all_near(7, 0);
    }
}

TEST(bad_arguments_are_refused)
{
    tk_matmul_args *args = start(TK_LAYOUT_Q4_0, 2, 16, 64, TK_F32, -1);
    assert_refused(&e, &(tk_options){sizeof(tk_options), .split = "depth"}, TK_ERROR_UNSUPPORTED,
                   "would be floats");
    e.tensors[TK_MATMUL_W].shape[0]--;
    assert_refused(&e, NULL, TK_ERROR_SHAPE,
                   "w has shape [575], but [16, 64] in q4_0 takes 576 bytes");
    e.tensors[TK_MATMUL_W].shape[0]++;
    set_values(example_add(&e, "rows", TK_INT32, SHAPE(2)), VALUES(1, 2));
    assert_refused(&e, NULL, TK_ERROR_INDEX, "rows[1] is 2, but x has 2 rows");
    example_add(&e, "rows", TK_INT32, SHAPE(2, 1));
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "must have rank 1");
    args->rows = NULL;
    example_add(&e, "bias", TK_F32, SHAPE(1, 16));
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "bias has shape [1, 16], but it must be [16]");
    set_values(example_add(&e, "group_index", TK_INT32, SHAPE(1)), VALUES(3));
    assert_refused(&e, NULL, TK_ERROR_ARGUMENT, "w is one matrix");
    add_weights(&e, &args->packing, 1);
    assert_refused(&e, NULL, TK_ERROR_INDEX, "y has 2 rows");
    add_weights(&e, &args->packing, 2);
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "each of the 2 experts");
    args->group_index = NULL;
    assert_refused(&e, NULL, TK_ERROR_ARGUMENT, "it needs group_index");
    example_add(&e, "scale", TK_F32, SHAPE(2, 3));
    assert_refused(&e, NULL, TK_ERROR_ARGUMENT, "scale is given, but x is f32");
    example_add(&e, "x", TK_INT8, SHAPE(2, 64));
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "scale has shape [2, 3]");
    args->scale = NULL;
    example_add(&e, "zero_point", TK_INT32, SHAPE(3));
    assert_refused(&e, NULL, TK_ERROR_ARGUMENT, "only int8 weights take one");
    args->packing.layout = TK_LAYOUT_INT8;
    add_weights(&e, &args->packing, -1);
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "zero_point has shape [3]");
    args->packing.layout = TK_LAYOUT_F16;
    add_weights(&e, &args->packing, -1);
    assert_refused(&e, NULL, TK_ERROR_DTYPE, "with f16 weights it must be f32");
    example_add(&e, "x", TK_F32, SHAPE(2, 32));
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "must be w's K, 64");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_key_matches_the_reference),
        cmocka_unit_test(the_largest_codes_never_saturate),
        cmocka_unit_test(a_superblock_s_sums_are_exact_at_their_extremes),
        cmocka_unit_test(a_sum_may_pass_32_bits),
        cmocka_unit_test(no_tail_is_dropped),
        cmocka_unit_test(a_block_s_sum_is_not_kept_in_f16),
        cmocka_unit_test(large_groups_keep_their_zero_points),
        cmocka_unit_test(empty_experts_are_not_read),
        cmocka_unit_test(a_batch_of_512_changes_no_row),
        cmocka_unit_test(one_row_takes_any_count_of_panels),
        cmocka_unit_test(the_reference_is_within_its_bound_of_float64),
        cmocka_unit_test(floats_give_the_bytes_of_the_codes_that_the_layout_names),
        cmocka_unit_test(a_few_rows_need_no_first_phase_and_leave_no_thread_idle),
        cmocka_unit_test(empty_products_succeed),
        cmocka_unit_test(bad_arguments_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
