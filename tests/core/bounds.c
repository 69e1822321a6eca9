/* Every index, pointer and size that an entry point takes, just outside its range. */
#include "tests/harness/harness.h"
#include "tests/harness/settled.h"

static settled s;
static example *const e = &s.example;

TEST(lists_have_nothing_before_their_start)
{
    settle(&s, 0, false);
    const tk_plan planned = plan_example(e, (tk_options){0});
    int64_t first, end;
    assert_null(tk_operator_at(-1));
    assert_null(tk_operator_named(NULL));
    assert_null(tk_isa_at(-1));
    assert_null(tk_dtype_about(TK_NO_DTYPE));
    assert_int_equal(tk_dtype_named(NULL), TK_NO_DTYPE);
    assert_null(tk_plan_tiling(&planned, -1, &first));
    assert_null(tk_plan_share(&planned, -1, &first, &end));
    assert_false(tk_plan_candidate(&planned, -1, &(tk_candidate){0}));
    assert_true(tk_cache_bytes(0) == 0 && tk_cache_bytes(4) == 0);
}

TEST(null_pointers_are_refused)
{
    settle(&s, 0, false);
    tk_tensor outputs[TK_MAX_TENSORS];
    uint32_t required;
    tk_call bound;
    assert_int_equal(tk_infer_outputs(NULL, e->args, outputs, &required, NULL), TK_ERROR_ARGUMENT);
    assert_int_equal(tk_infer_outputs(e->op, e->args, outputs, NULL, NULL), TK_ERROR_ARGUMENT);
    assert_int_equal(tk_infer_outputs_as(e->op, e->args, NULL, outputs, &required, NULL),
                     TK_ERROR_ARGUMENT);
    assert_int_equal(tk_bind(&bound, NULL, NULL, NULL, 0, NULL), TK_ERROR_ARGUMENT);
}

TEST(a_block_that_the_plan_lacks_does_nothing)
{
    static char workspace[16 << 20];
    for (int i = 0; i < corpus_size(); i++) {
        settle(&s, i, false);
        unsettle(&s);
        const tk_plan planned = plan_example(e, (tk_options){.threads = 1, .l3_bytes = 1 << 20});
        void *buffers[TK_MAX_TENSORS];
        example_buffers(e, buffers);
        tk_call bound, failed;
        assert_int_equal(tk_bind(&bound, &planned, buffers, workspace, sizeof workspace, NULL),
                         TK_OK);
        assert_int_not_equal(tk_bind(&failed, &planned, NULL, workspace, sizeof workspace, NULL),
                             TK_OK);
        tk_run_block(&failed, 0, 0, 0);
        tk_run_block(&bound, -1, 0, 0);
        tk_run_block(&bound, 0, -1, 0);
        tk_run_block(&bound, 0, 0, 1);
        assert_true(outputs_are(&s, &s.before));
    }
}

TEST(sizes_out_of_range_are_refused)
{
    for (int i = 0; i < corpus_size(); i++) {
        cook_from_corpus(e, i, false);
        assert_refused(e, &(const tk_options){sizeof(tk_options), .l1_bytes = -1},
                       TK_ERROR_ARGUMENT, "l1_bytes");
        assert_refused(e, &(const tk_options){sizeof(tk_options), .l3_bytes = -1},
                       TK_ERROR_ARGUMENT, "l3_bytes");
        assert_refused(e, &(const tk_options){1 << 20}, TK_ERROR_ARGUMENT, "options.size");
        for (tk_tensor *t = e->tensors; t < e->tensors + TK_MAX_TENSORS; t++) {
            const tk_tensor sound = *t;
            t->rank = -1;
            if (t->dtype)
                assert_refused(e, NULL, TK_ERROR_SHAPE, "has rank -1");
            *t = sound;
            t->strided = true;
            t->strides[0] = -(INT64_C(1) << 56) / (t->dtype ? dtype_bytes(t->dtype) : 1);
            if (t->rank > 1 && t->shape[0] > 2 && element_count(t) > 0)
                assert_refused(e, NULL, TK_ERROR_SIZE, "reaches past 2^56");
            *t = sound;
        }
    }
}

TEST(a_workspace_past_the_limit_is_refused)
{
    const int64_t n = INT64_C(1) << 56;
    const tk_unique_args args = {
        sizeof args,
        .input = &(const tk_tensor){NULL, TK_INT8, 1, .shape = {n}},
        .output = &(const tk_tensor){NULL, TK_INT8, 1, .shape = {n}},
        .count = &(const tk_tensor){NULL, TK_INT64},
    };
    tk_plan planned;
    assert_int_equal(tk_unique_plan(&planned, &args, NULL, NULL), TK_ERROR_SIZE);
}

TEST(dense_outputs_may_not_overlap_in_part)
{
    recipe r;
    parse_recipe(&r, "unique input=int64:4 output=int64:4 count=int64");
    assert_true(cook(e, &r, CONTIGUOUS));
    e->tensors[2].data = (int64_t *)e->tensors[1].data + 1;
    assert_refused(e, NULL, TK_ERROR_OVERLAP, "meets that of count");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lists_have_nothing_before_their_start),
        cmocka_unit_test(null_pointers_are_refused),
        cmocka_unit_test(a_block_that_the_plan_lacks_does_nothing),
        cmocka_unit_test(sizes_out_of_range_are_refused),
        cmocka_unit_test(a_workspace_past_the_limit_is_refused),
        cmocka_unit_test(dense_outputs_may_not_overlap_in_part),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
