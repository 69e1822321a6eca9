#include "tests/harness/encoders.h"

static example e;

static bool make_example(example *made, uint64_t key)
{
    example_start(made, "dequantize", ANY_LAYOUT);
    const int rank = (int)ONE_OF(1, 2, 3, 4, 8);
    int64_t shape[TK_MAX_RANK], elements = random_length(one_in(4) ? 5000 : 200);
    const int64_t channels = shape[rank - 1] = elements;
    for (int d = rank - 2; d >= 0; d--)
        elements *= shape[d] = random_length(max64(1, min64(150, 3000 / elements)));
    example_add(made, "q", (tk_dtype)key_field("dequantize", "q", key), rank, shape);
    add_channel_values(made, "scales", (tk_dtype)key_field("dequantize", "scales", key), channels);
    add_channel_values(made, "zero_points", (tk_dtype)key_field("dequantize", "zero_points", key),
                       channels);
    example_add_output(made, "out", (tk_dtype)key_field("dequantize", "out", key));
    return true;
}

TEST(every_key_matches_the_reference)
{
    check_every_key("dequantize", make_example, 6);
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
    example_add(&e, "q", TK_INT8, 0, NULL);
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "rank must be from 1");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_key_matches_the_reference),
        cmocka_unit_test(every_code_comes_back_exactly),
        cmocka_unit_test(empty_tensors_succeed_and_bad_shapes_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
