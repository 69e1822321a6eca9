#include "tiling/ops/pack_weights.h"

#include <string.h>

#include "tests/harness/harness.h"
#include "tests/harness/weights.h"

#define OP "pack_weights"

static example e;

static bool can_pack(tk_layout to, weight_form form, tk_dtype dtype)
{
    if (form == FROM_FLOATS)
        return FLOAT_DTYPES >> dtype & 1 && formats[to].about.from_floats;
    if (form == FROM_GGML)
        return dtype == TK_UINT8 && formats[to].about.from_ggml;
    return to == TK_LAYOUT_INT8 ? dtype == TK_INT8 : dtype == TK_UINT8 && has_group_size(to);
}

static bool make_example(example *made, uint64_t key)
{
    const tk_layout to = (tk_layout)key_field(OP, "layout", key);
    const weight_form form = (weight_form)key_field(OP, "from", key);
    const tk_dtype dtype = (tk_dtype)key_field(OP, "weight", key);
    if (!can_pack(to, form, dtype))
        return false;
    tk_pack_weights_args *args = example_start(made, OP, ANY_LAYOUT);
    const tk_packing packing = random_packing(to, 40, 600);
    const int64_t k = packing.k.as.integer,
                  groups = k / depth_unit(to, packing.group_size.as.integer);
    const int rank = (int)ONE_OF(2, 2, 3);
    int64_t all[] = {random_between(1, 3), packing.n.as.integer,
                     form == FROM_GGML ? groups * formats[to].about.ggml_bytes : k},
            *shape = all + 3 - rank;
    const tk_tensor *weight = example_add(made, "weight", dtype, rank, shape);
    all[2] = groups;
    if (form == FROM_FLOATS) {
        args->format = (int32_t)(formats[to].dtype == dtype && one_in(2) ? TK_NO_LAYOUT : to);
        fill_normal(weight, one_in(8) ? 1e-38 : 1, ONE_OF(0, 0, 500));
    } else if (form == FROM_GGML) {
        args->source = to;
    } else if (to == TK_LAYOUT_INT8) {
        example_add(made, "scales", (tk_dtype)ONE_OF(TK_F32, TK_F16, TK_BF16), rank - 1, shape);
    } else {
        args->bits = 4;
        example_add(made, "scales", formats[to].dtype, rank, shape);
        if (formats[to].has_zero_points)
            example_add(made, "zero_points", TK_UINT8, rank, shape);
    }
    tame_example(made);
    if (one_in(2))
        example_add_output(made, "packing", TK_NO_DTYPE);
    made->layout = ANY_ROWS;
    example_add_output(made, "packed", TK_NO_DTYPE);
    return true;
}

TEST(every_key_matches_the_reference)
{
    check_every_key(OP, make_example, 8);
}

TEST(a_large_matrix_is_at_most_5_percent_larger_than_its_source)
{
    for (tk_layout to = TK_LAYOUT_INT8; to < (tk_layout)LAYOUT_END; to++) {
        const int64_t n = 1001, k = 1024, group = has_group_size(to) ? 32 : 0;
        const weight_format *info = &formats[to];
        double row = info->about.ggml_bytes
                         ? (double)k / (double)depth_unit(to, 0) * info->about.ggml_bytes
                         : (double)k * info->bits / 8;
        if (group)
            row += (double)k / (double)group *
                   ((double)dtype_bytes(info->dtype) + 0.5 * info->has_zero_points);
        int64_t bytes;
        const tk_packing packing = packing_of(to, n, k, group);
        assert_int_equal(tk_packed_bytes(&packing, &bytes, NULL), TK_OK);
        assert_true((double)bytes <= 1.05 * row * (double)n);
    }
}

TEST(sources_may_have_any_alignment)
{
    static const tk_layout chosen[] = {TK_LAYOUT_F32, TK_LAYOUT_INT8, TK_LAYOUT_Q4_0};
    static _Alignas(4) char moved[17 * 64 * 4 + 1], result[32 * 64 * 4];
    for (int i = 0; i < 9; i++) {
        tk_pack_weights_args args = *(tk_pack_weights_args *)example_start(&e, OP, CONTIGUOUS);
        example_set(&e, "format", chosen[i / 3]);
        tk_tensor weight = *example_add(&e, "weight", (tk_dtype)(TK_F32 + i % 3), SHAPE(17, 64));
        fill_normal(&weight, 1, 0);
        tk_tensor bytes = *example_add_output(&e, "packed", TK_NO_DTYPE);
        check_example(&e);
        weight.data = memcpy(moved + 1, weight.data, (size_t)dtype_bytes(weight.dtype) * 17 * 64);
        bytes.data = result;
        args.weight = &weight, args.packed = &bytes, args.format = chosen[i / 3];
        assert_int_equal(tk_pack_weights(&args, NULL, NULL), TK_OK);
        assert_memory_equal(result, e.tensors[TK_PACK_WEIGHTS_PACKED].data, (size_t)bytes.shape[0]);
    }
}

TEST(empty_matrices_pack)
{
    for (int i = 0; i < 4; i++) {
        example_start(&e, OP, CONTIGUOUS);
        example_set(&e, "format", i / 2 ? TK_LAYOUT_INT8 : TK_LAYOUT_Q4_0);
        example_add(&e, "weight", TK_F32, SHAPE(i % 2 * 3, !(i % 2) * 32));
        example_add_output(&e, "packed", TK_NO_DTYPE);
        example_add_output(&e, "packing", TK_NO_DTYPE);
        check_example(&e);
    }
}

TEST(each_form_refuses_what_it_would_ignore_or_misread)
{
    tk_pack_weights_args *args = example_start(&e, OP, CONTIGUOUS);
    example_add(&e, "weight", TK_F32, SHAPE(2, 40));
    tk_tensor *bytes = example_add_output(&e, "packed", TK_NO_DTYPE);
    args->format = TK_LAYOUT_Q4_0;
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "K is 40");
    args->format = TK_LAYOUT_Q5_K;
    assert_refused(&e, NULL, TK_ERROR_ARGUMENT, "format is 12");
    args->format = TK_LAYOUT_F16;
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "packed has shape [2560], but it must be [1280]");
    *bytes = (tk_tensor){bytes->data, TK_UINT8, 1, true, {1280}, {2}};
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "must be contiguous");
    args->source = TK_LAYOUT_Q4_0;
    assert_refused(&e, NULL, TK_ERROR_ARGUMENT, "source is given, but weight is f32");
    example_add(&e, "weight", TK_INT8, SHAPE(2, 64));
    assert_refused(&e, NULL, TK_ERROR_ARGUMENT, "format is given");
    args->format = TK_NO_LAYOUT;
    assert_refused(&e, NULL, TK_ERROR_DTYPE, "ggml's bytes must be uint8");
    example_add(&e, "weight", TK_UINT8, SHAPE(2, 64));
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "a row of q4_0 is a multiple of 18 bytes");
    args->source = TK_NO_LAYOUT;
    assert_refused(&e, NULL, TK_ERROR_ARGUMENT, "it needs scales if it holds codes");
    example_add(&e, "scales", TK_F32, SHAPE(2, 3));
    assert_refused(&e, NULL, TK_ERROR_DTYPE, "set bits to 4");
    args->bits = 4;
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "scales has shape [2, 3]");
    example_add(&e, "scales", TK_F32, SHAPE(2, 4));
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "the group size is 16");
    example_add(&e, "zero_points", TK_UINT8, SHAPE(2, 2));
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "it must have that of scales");
    example_add(&e, "scales", TK_F32, SHAPE(2, 2));
    example_add_output(&e, "packed", TK_NO_DTYPE);
    set_bits(set_values(&e.tensors[TK_PACK_WEIGHTS_WEIGHT], VALUES(15)), 127, 16);
    assert_refused(&e, NULL, TK_ERROR_ARGUMENT, "the code 16 in row 1, column 63");
    example_add(&e, "weight", TK_INT8, SHAPE(2, 64));
    assert_refused(&e, NULL, TK_ERROR_DTYPE, "4-bit codes must be uint8");
    args->bits = 8;
    assert_refused(&e, NULL, TK_ERROR_ARGUMENT, "only 4-bit codes take them");
    args->zero_points = NULL;
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "one for each output, [2]");
    example_add(&e, "weight", TK_INT8, SHAPE(64));
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "it must be [N, K]");
    assert_int_equal(tk_packing_of(args, &(tk_packing){0}, NULL), TK_ERROR_SHAPE);
    assert_int_equal(tk_packing_of(args, NULL, NULL), TK_ERROR_ARGUMENT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_key_matches_the_reference),
        cmocka_unit_test(a_large_matrix_is_at_most_5_percent_larger_than_its_source),
        cmocka_unit_test(sources_may_have_any_alignment),
        cmocka_unit_test(empty_matrices_pack),
        cmocka_unit_test(each_form_refuses_what_it_would_ignore_or_misread),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
