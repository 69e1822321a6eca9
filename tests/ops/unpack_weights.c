#include "tests/harness/harness.h"
#include "tests/harness/weights.h"

#define OP "unpack_weights"

static example e;

static bool make_example(example *made, uint64_t key)
{
    tk_unpack_weights_args *args = example_start(made, OP, ANY_LAYOUT);
    args->packing = random_packing((tk_layout)key_field(OP, "layout", key), 40, 600);
    args->scale = one_in(2) ? (tk_scalar){0} : tk_real(random_normal());
    const int64_t experts = ONE_OF(-1, -1, 1, 2);
    add_weights(made, &args->packing, experts);
    if (key_field(OP, "rows", key)) {
        const tk_tensor *rows =
            example_add(made, "rows", (tk_dtype)ONE_OF(TK_INT32, TK_INT64),
                        (int)random_between(0, 2), (const int64_t[]){random_length(20), 2});
        for (int64_t i = 0; i < element_count(rows); i++)
            set_bits(
                rows, i,
                (uint64_t)random_between(0, max64(experts, 1) * args->packing.n.as.integer - 1));
    }
    example_add_output(made, "out", (tk_dtype)key_field(OP, "out", key));
    return true;
}

TEST(every_key_matches_the_reference)
{
    check_every_key(OP, make_example, 2);
}

TEST(a_row_out_of_range_is_refused)
{
    tk_unpack_weights_args *args = example_start(&e, OP, CONTIGUOUS);
    args->packing = packing_of(TK_LAYOUT_Q4_0, 5, 32, 0);
    add_weights(&e, &args->packing, 2);
    tk_tensor *rows = set_values(example_add(&e, "rows", TK_INT64, SHAPE(3)), VALUES(9, 0, 9));
    example_add_output(&e, "out", TK_F32);
    check_example(&e);
    set_values(rows, VALUES(9, 10));
    assert_refused(&e, NULL, TK_ERROR_INDEX, "rows[1] is 10, but w has 10 rows");
    set_values(rows, VALUES(-1));
    assert_refused(&e, NULL, TK_ERROR_INDEX, "rows[0] is -1");
    example_add(&e, "rows", TK_INT64, SHAPE(1, 1, 1, 1, 1, 1, 1, 1));
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "rank must be under 8");
}

TEST(a_packing_must_be_whole_and_fit_the_bytes)
{
    static const struct {
        tk_layout layout;
        int n, k, group_size;
        tk_status status;
        const char *words;
    } cases[] = {
        {TK_NO_LAYOUT, 16, 32, 0, TK_ERROR_ARGUMENT, "layout is 0"},
        {TK_LAYOUT_Q4_0, 17, 32, 0, TK_ERROR_SHAPE, "[17, 32] in q4_0 takes 576 bytes"},
        {TK_LAYOUT_Q4_0, 16, 40, 0, TK_ERROR_SHAPE,
         "K is 40, but for q4_0 it must be a multiple of 32"},
        {TK_LAYOUT_Q6_K, 16, 32, 0, TK_ERROR_SHAPE, "multiple of 256"},
        {TK_LAYOUT_Q4_0, -1, 32, 0, TK_ERROR_SIZE, "n is -1"},
        {TK_LAYOUT_INT8, 16, TK_MAX_DEPTH + 1, 0, TK_ERROR_SIZE, "from 0 to 16777216"},
        {TK_LAYOUT_Q4_0, 16, 32, 32, TK_ERROR_ARGUMENT, "q4_0 has no such size"},
        {TK_LAYOUT_INT4_F16, 16, 32, 0, TK_ERROR_SHAPE, "positive multiple of 32"},
        {TK_LAYOUT_INT4_F16, 16, 96, 64, TK_ERROR_SHAPE, "multiple of 64"},
    };
    tk_unpack_weights_args *args = example_start(&e, OP, CONTIGUOUS);
    const tk_packing sound = args->packing = packing_of(TK_LAYOUT_Q4_0, 16, 32, 0);
    tk_tensor *w = add_weights(&e, &sound, -1);
    example_add_output(&e, "out", TK_F32);
    for (int i = 0; i < COUNT_OF(cases); i++) {
        args->packing = packing_of(cases[i].layout, cases[i].n, cases[i].k, cases[i].group_size);
        assert_refused(&e, NULL, cases[i].status, cases[i].words);
    }
    args->packing = packing_of(TK_LAYOUT_F32, INT64_C(1) << 55, 1024, 0);
    assert_refused(&e, NULL, TK_ERROR_SIZE, "more than 2^56 bytes");
    args->packing = sound;
    args->packing.k = (tk_scalar){0};
    assert_refused(&e, NULL, TK_ERROR_ARGUMENT, "k is unset");
    args->packing = sound;
    w->strided = true;
    w->strides[0] = 0;
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "must be contiguous");
    assert_int_equal(tk_packed_bytes(NULL, NULL, NULL), TK_ERROR_ARGUMENT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_key_matches_the_reference),
        cmocka_unit_test(a_row_out_of_range_is_refused),
        cmocka_unit_test(a_packing_must_be_whole_and_fit_the_bytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
