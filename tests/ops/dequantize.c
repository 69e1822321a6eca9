#include "tiling/ops/dequantize.h"

#include "tests/harness/encoders.h"

static example e;

static bool make_example(example *made, uint64_t key)
{
    tk_dequantize_args *args = example_start(made, "dequantize", ANY_LAYOUT);
    const int span = key_field("dequantize", "scales_per", key);
    const tk_dtype q = (tk_dtype)key_field("dequantize", "q", key);
    const bool own_scales = GGML_DTYPES >> q & 1;
    if (own_scales != !key_field("dequantize", "scales", key) ||
        (own_scales &&
         (span != DEQUANTIZE_PER_BLOCK || key_field("dequantize", "zero_points", key))))
        return false;
    const int rank = (int)ONE_OF(1, 2, 3, 4, 8);
    int64_t shape[TK_MAX_RANK],
        elements = round_up(random_length(one_in(4) ? 5000 : 200), dtype_table[q].elements);
    const int64_t channels = shape[rank - 1] = elements;
    for (int d = rank - 2; d >= 0; d--)
        elements *= shape[d] = random_length(max64(1, min64(150, 3000 / elements)));
    example_add(made, "q", q, rank, shape);
    args->per_row = span == DEQUANTIZE_PER_ROW;
    args->block_size =
        span == DEQUANTIZE_PER_BLOCK && !own_scales ? (int32_t)ONE_OF(32, 64, 128) : 0;
    if (args->block_size)
        shape[rank - 1] = ceil_div(channels, args->block_size);
    for (int i = 0; i < 2; i++) {
        const char *name = i ? "zero_points" : "scales";
        const tk_dtype dtype = (tk_dtype)key_field("dequantize", name, key);
        if (span == DEQUANTIZE_PER_CHANNEL)
            add_channel_values(made, name, dtype, channels);
        else
            add_broadcast_values(made, name, dtype, rank - args->per_row, shape);
    }
    example_add_output(made, "out", (tk_dtype)key_field("dequantize", "out", key));
    return true;
}

TEST(every_key_matches_the_reference)
{
    check_every_key("dequantize", make_example, 12);
}

TEST(every_code_comes_back_exactly)
{
    for (int i = 0; i < ENCODERS; i++) {
        example_start(&e, "dequantize", CONTIGUOUS);
        const tk_tensor *q = example_add(&e, "q", encoders[i].dtype, SHAPE(256));
        for (int code = 0; code < 256; code++)
            set_bits(q, code, (uint64_t)code);
        set_values(example_add(&e, "scales", TK_F32, 0, NULL), VALUES(1));
        const tk_tensor *out = example_add_output(&e, "out", TK_BF16);
        check_example(&e);
        for (int code = 0; code < 256; code++)
            assert_true(get_number(out, code) == get_number(q, code) ||
                        get_bits(out, code) == 0x7FC0);
    }
}

TEST(transposed_keys_are_read_back)
{
    static const int64_t sizes[][2] = {{16, 128}, {32, 64}, {70, 16}, {37, 150}, {15, 40}};
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        const int64_t page = sizes[i][0], channels = sizes[i][1];
        example_start(&e, "dequantize", CONTIGUOUS);
        transpose_rows(example_add(&e, "q", TK_E4M3FN, SHAPE(2, page, channels)));
        example_set(&e, "per_row", i % 2);
        fill_normal(example_add(&e, "scales", TK_F32, SHAPE(i % 2 ? page : channels)), 1, 0);
        example_add_output(&e, "out", TK_BF16);
        check_example(&e);
    }
}

TEST(empty_tensors_succeed_and_bad_shapes_are_refused)
{
    example_start(&e, "dequantize", CONTIGUOUS);
    example_add(&e, "q", TK_INT8, SHAPE(3, 0));
    example_add(&e, "scales", TK_F32, SHAPE(0));
    example_add_output(&e, "out", TK_F16);
    check_example(&e);
    example_add(&e, "q", TK_INT8, SHAPE(3, 4));
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "one for each of the 4 channels");
    tk_tensor *scales = example_add(&e, "scales", TK_F32, SHAPE(2, 3));
    *scales = (tk_tensor){scales->data, TK_F32, 2, true, {2, 2}, {3, 1}};
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "evenly spaced");
    scales->strided = false;
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "out has shape [3, 0], but it must be [3, 4]");
    example_set(&e, "per_row", true);
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "must broadcast to the rows of q, [3]");
    example_set(&e, "block_size", 32);
    assert_refused(&e, NULL, TK_ERROR_ARGUMENT, "per_row and block_size are both set");
    example_set(&e, "per_row", false);
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "must broadcast to the blocks of q, [3, 1]");
    example_set(&e, "block_size", 0);
    example_add(&e, "scales", TK_F32, SHAPE(3));
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "if they are for rows, set per_row");
    example_add(&e, "q", TK_Q8_0, SHAPE(3, 32));
    assert_refused(&e, NULL, TK_ERROR_ARGUMENT, "holds its own scales");
    example_add(&e, "q", TK_INT8, SHAPE(3, 32));
    ((tk_dequantize_args *)e.args)->scales = NULL;
    assert_refused(&e, NULL, TK_ERROR_ARGUMENT, "scales is missing, but int8 needs them");
    example_add(&e, "q", TK_INT8, 0, NULL);
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "rank must be from 1");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_key_matches_the_reference),
        cmocka_unit_test(every_code_comes_back_exactly),
        cmocka_unit_test(transposed_keys_are_read_back),
        cmocka_unit_test(empty_tensors_succeed_and_bad_shapes_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
