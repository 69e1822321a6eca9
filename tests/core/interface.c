/* What all operators share: argument structs, tensors, options, plans and binding. */
#include <string.h>

#include "dispatch/target.h"
#include "tests/harness/harness.h"

static example e;
static tk_tensor *x, *y, *scale;

static tk_swiglu_quant_args *start(void)
{
    tk_swiglu_quant_args *args = example_start(&e, "swiglu_quant", CONTIGUOUS);
    x = set_values(example_add(&e, "x", TK_F32, SHAPE(4, 8)), VALUES(1));
    y = example_add(&e, "y", TK_INT8, SHAPE(4, 4));
    scale = example_add(&e, "scale", TK_F32, SHAPE(4));
    return args;
}

#define OPTIONS(...) (&(const tk_options){.size = sizeof(tk_options), __VA_ARGS__})

TEST(structs_of_other_releases_are_read)
{
    tk_swiglu_quant_args *args = start();
    args->size = 0;
    assert_refused(&e, NULL, TK_ERROR_ARGUMENT, "args.size is 0");

    args->size = offsetof(tk_swiglu_quant_args, quant_mode); /* an earlier one */
    args->quant_mode = 99;
    assert_int_equal(tk_swiglu_quant(args, NULL, NULL), TK_OK);
    assert_values(y, VALUES(127));

    args->size = sizeof *args + 8; /* a later one */
    args->quant_mode = TK_DYNAMIC;
    assert_int_equal(tk_swiglu_quant(args, NULL, NULL), TK_OK);
    e.args[sizeof *args + 1] = 1;
    assert_refused(&e, NULL, TK_ERROR_UNSUPPORTED, "this release's struct ends");
    assert_refused(&e, &(const tk_options){.threads = 1}, TK_ERROR_ARGUMENT, "options.size is 0");
}

TEST(bad_tensors_are_refused)
{
    start()->x = NULL;
    assert_refused(&e, NULL, TK_ERROR_ARGUMENT, "x is missing");
    start();
    x->dtype = TK_F64;
    assert_refused(&e, NULL, TK_ERROR_DTYPE,
                   "x is f64, but its dtype must be one of: f32, f16, bf16");
    x->dtype = (tk_dtype)-7;
    assert_refused(&e, NULL, TK_ERROR_DTYPE, "no known dtype");
    start();
    x->rank = 9;
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "x has rank 9");
    start();
    x->shape[0] = -4;
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "negative");
    x->shape[0] = INT64_MAX;
    assert_refused(&e, NULL, TK_ERROR_SIZE, "more than 2^56 bytes");
    start();
    x->strided = true;
    x->strides[0] = INT64_MIN;
    assert_refused(&e, NULL, TK_ERROR_SIZE, "stride");
    x->strides[0] = -(INT64_C(1) << 52);
    assert_refused(&e, NULL, TK_ERROR_SIZE, "leave the address space");
    start();
    x->data = (char *)x->data + 2;
    assert_refused(&e, NULL, TK_ERROR_ARGUMENT, "needs a multiple of 4");
    x->data = NULL;
    assert_refused(&e, NULL, TK_ERROR_ARGUMENT, "x has a NULL pointer");
    start();
    *y = (tk_tensor){y->data, TK_INT4, 2, true, {4, 4}, {4, 2}};
    assert_refused(&e, NULL, TK_ERROR_SHAPE, "int4 needs stride 1");
}

TEST(outputs_that_may_overlap_are_refused)
{
    static const int64_t crowded[][2] = {{0, 1}, {4, 0}, {3, 1}, {1, 1}, {-2, 1}};
    start();
    y->strided = true;
    for (int i = 0; i < COUNT_OF(crowded); i++) {
        memcpy(y->strides, crowded[i], sizeof crowded[i]);
        assert_refused(&e, NULL, TK_ERROR_OVERLAP, "y may overlap itself");
    }
    start();
    y->data = (char *)x->data + 4 * 8 * sizeof(float) - 16;
    assert_refused(&e, NULL, TK_ERROR_OVERLAP, "meets that of x");
    start();
    scale->data = y->data;
    assert_refused(&e, NULL, TK_ERROR_OVERLAP, "meets that of scale");
}

TEST(outputs_may_interleave)
{
    struct {
        int8_t y[4];
        float scale;
    } rows[4];
    tk_swiglu_quant_args *args = start();
    *y = (tk_tensor){rows[0].y, TK_INT8, 2, true, {4, 4}, {8, 1}};
    *scale = (tk_tensor){&rows[0].scale, TK_F32, 1, true, {4}, {2}};
    assert_int_equal(tk_swiglu_quant(args, NULL, NULL), TK_OK);
    assert_int_equal(rows[3].y[3], 127);
    assert_true(rows[3].scale == reference_gate(1) / 127);
}

TEST(bad_options_are_refused)
{
    start();
    assert_refused(&e, OPTIONS(.threads = -1), TK_ERROR_ARGUMENT, "threads is -1");
    assert_refused(&e, OPTIONS(.threads = 1025), TK_ERROR_ARGUMENT, "from 1 to 1024");
    assert_refused(&e, OPTIONS(.blocks = INT32_MAX), TK_ERROR_ARGUMENT, "blocks");
    assert_refused(&e, OPTIONS(.tile_bytes = -1), TK_ERROR_ARGUMENT, "tile_bytes");
    assert_refused(&e, OPTIONS(.l2_bytes = INT64_MAX), TK_ERROR_ARGUMENT, "l2_bytes");
    assert_refused(&e, OPTIONS(.streaming = 3), TK_ERROR_ARGUMENT, "streaming");
    assert_refused(&e, OPTIONS(.schedule = 2), TK_ERROR_ARGUMENT, "schedule");
    assert_refused(&e, OPTIONS(.bandwidth = -1), TK_ERROR_ARGUMENT, "bandwidth");
    assert_refused(&e, OPTIONS(.split = "diagonal"), TK_ERROR_ARGUMENT, "one of: rows, columns");
    assert_refused(&e, OPTIONS(.isa = "vax"), TK_ERROR_UNSUPPORTED, "portable");
}

TEST(a_plan_can_be_copied_and_bound_again)
{
    tk_swiglu_quant_args *args = start();
    void *buffers[TK_MAX_TENSORS];
    example_buffers(&e, buffers);
    x->data = y->data = scale->data = NULL; /* planning does not look */
    tk_plan original, copy;
    assert_int_equal(tk_swiglu_quant_plan(&original, args, OPTIONS(.isa = "portable"), NULL),
                     TK_OK);
    copy = original;
    memset(&original, 0xEE, sizeof original);
    memset(e.tensors, 0xEE, sizeof e.tensors);
    assert_string_equal(tk_plan_isa(&copy), "portable");

    char workspace[256];
    tk_call bound;
    tk_error error;
    const size_t bytes = tk_plan_workspace(&copy);
    assert_int_equal(tk_bind(&bound, &copy, buffers, workspace, bytes - 1, &error),
                     TK_ERROR_WORKSPACE);
    assert_int_equal(tk_bind(&bound, &copy, buffers, NULL, bytes, &error), TK_ERROR_WORKSPACE);
    assert_int_equal(tk_bind(&bound, &copy, buffers, buffers[0], bytes, &error), TK_ERROR_OVERLAP);
    memset(buffers[4], 0, 16);
    tk_run(&bound, NULL); /* a call that failed does nothing */
    assert_int_equal(((int8_t *)buffers[4])[15], 0);
    assert_null(tk_call_split(&bound));

    assert_int_equal(tk_bind(&bound, &copy, buffers, workspace + 1, bytes, &error), TK_OK);
    tk_run_block(&bound, 1, 0, 0);
    tk_run_block(&bound, 0, 1, 1);
    tk_run_block(&bound, 0, 0, -1);
    assert_int_equal(((int8_t *)buffers[4])[15], 0);
    tk_run_block(&bound, 0, 0, 0);
    assert_int_equal(((int8_t *)buffers[4])[15], 127);
}

TEST(null_arguments_and_failed_plans_are_refused)
{
    tk_plan planned;
    tk_call bound;
    void *buffers[TK_MAX_TENSORS] = {0};
    assert_int_equal(tk_swiglu_quant_plan(NULL, start(), NULL, NULL), TK_ERROR_ARGUMENT);
    assert_int_equal(tk_plan_operator(&planned, NULL, e.args, NULL, NULL), TK_ERROR_ARGUMENT);
    assert_int_equal(tk_swiglu_quant_plan(&planned, NULL, NULL, NULL), TK_ERROR_ARGUMENT);
    assert_int_equal(tk_bind(&bound, &planned, buffers, NULL, 0, NULL), TK_ERROR_ARGUMENT);
    assert_int_equal(tk_bind_args(&bound, &planned, e.args, NULL, 0, NULL), TK_ERROR_ARGUMENT);
    assert_int_equal(tk_bind_args(&bound, NULL, e.args, NULL, 0, NULL), TK_ERROR_ARGUMENT);
    assert_int_equal(tk_run_rows(&bound, 0, 0, 0, NULL), TK_ERROR_ARGUMENT);
    assert_int_equal(tk_set_shares(&bound, (int64_t[]){0, 4}, 2, NULL), TK_ERROR_ARGUMENT);
    assert_int_equal(tk_run_list(&(tk_listed_call){&planned}, 1, NULL, 0, NULL), TK_ERROR_ARGUMENT);
    assert_int_equal(tk_run_list(&(tk_listed_call){NULL}, 1, NULL, 0, NULL), TK_ERROR_ARGUMENT);
    planned = plan_example(&e, (tk_options){0});
    assert_int_equal(tk_bind_args(&bound, &planned, NULL, NULL, 0, NULL), TK_ERROR_ARGUMENT);
    assert_int_equal(tk_bind(&bound, &planned, NULL, NULL, 0, NULL), TK_ERROR_ARGUMENT);
    assert_int_equal(tk_bind(NULL, &planned, buffers, NULL, 0, NULL), TK_ERROR_ARGUMENT);
    assert_int_equal(tk_infer_outputs(e.op, e.args, NULL, NULL, NULL), TK_ERROR_ARGUMENT);
}

TEST(a_plan_explains_itself)
{
    start();
    const tk_plan planned =
        plan_example(&e, (tk_options){.threads = 2, .blocks = 3, .split = "rows"});
    int64_t first, end, value;
    assert_string_equal(tk_plan_share(&planned, 1, &first, &end), "rows");
    assert_true(first == 2 && end == 3);
    assert_null(tk_plan_share(&planned, 3, &first, &end));
    assert_string_equal(tk_plan_tiling(&planned, 1, &value), "columns");
    assert_int_equal(value, 4);
    assert_null(tk_plan_tiling(&planned, 99, &value));
    assert_int_equal(tk_plan_bytes_read(&planned), 128);
    assert_int_equal(tk_plan_bytes_written(&planned), 32);
    assert_int_equal(tk_plan_workers(&planned), 2);

    tk_candidate candidate;
    assert_true(tk_plan_candidate(&planned, 1, &candidate));
    assert_true(candidate.applies && candidate.blocks == 1 && candidate.nanoseconds > 0);
    assert_false(tk_plan_candidate(&planned, 2, &candidate));
    char why[256];
    assert_in_range(tk_plan_why(&planned, why, sizeof why), 40, sizeof why - 1);
    assert_non_null(strstr(why, "rows is forced"));
    assert_non_null(strstr(why, "3 blocks, as the options ask"));
    const tk_plan capped = plan_example(&e, (tk_options){.blocks = 9, .split = "rows"});
    tk_plan_why(&capped, why, sizeof why);
    assert_non_null(strstr(why, "4 blocks, as the work cannot be cut finer"));
}

TEST(descriptors_are_consistent)
{
    const tk_operator *op;
    for (int i = 0; (op = tk_operator_at(i)); i++) {
        assert_ptr_equal(tk_operator_named(op->name), op);
        assert_null(tk_operator_tensor(op, TK_MAX_TENSORS));
        for (int t = 1; tk_operator_tensor(op, t); t++) /* the order of tk_bind's buffers */
            assert_true(tk_operator_tensor(op, t)->offset > tk_operator_tensor(op, t - 1)->offset);
        for (int other = 0; other < i; other++)
            assert_int_not_equal(((const operator_def *)tk_operator_at(other))->number,
                                 ((const operator_def *)op)->number);

        uint64_t taken = KEY_FIELD(TK_KEY_SPLIT_SHIFT, 15) | KEY_FIELD(TK_KEY_OPERATOR_SHIFT, 255);
        const tk_key_field *field;
        for (int f = 0; (field = tk_operator_key_field(op, f)); f++) {
            const uint64_t bits = KEY_FIELD(field->shift, (1 << field->bits) - 1);
            assert_int_equal(taken & bits, 0);
            taken |= bits;
            for (const tk_choice *c = field->values; c->name; c++)
                assert_in_range(c->value, 0, (1 << field->bits) - 1);
        }
    }
    assert_null(tk_operator_named("gemm"));
    assert_int_equal(tk_dtype_named("bfloat16"), TK_BF16);
    assert_int_equal(tk_dtype_named("float"), TK_NO_DTYPE);
    for (int status = TK_OK; status <= TK_ERROR_MEMORY; status++)
        assert_string_not_equal(tk_status_text((tk_status)status), tk_status_text((tk_status)99));
}

TEST(one_block_takes_only_the_whole_as_its_share)
{
    char workspace[256];
    tk_call bound;
    const tk_swiglu_quant_args *args = start();
    const tk_plan planned = plan_example(&e, (tk_options){.threads = 1});
    assert_int_equal(tk_bind_args(&bound, &planned, args, workspace, sizeof workspace, NULL),
                     TK_OK);
    assert_int_equal(tk_set_shares(&bound, (int64_t[]){0, 3}, 2, NULL), TK_ERROR_INDEX);
    assert_int_equal(tk_set_shares(&bound, (int64_t[]){0, 4}, 2, NULL), TK_OK);
    assert_int_equal(tk_run_rows(&bound, 0, 4, -1, NULL), TK_ERROR_ARGUMENT);
    tk_run(&bound, NULL);
    assert_values(y, VALUES(127));
}

TEST(a_key_without_a_kernel_is_refused)
{
    const kernel_table other_keys = {UINT64_MAX, &(const kernel){UINT64_MAX}, 1};
    target bare = *tk_targets[0];
    for (int i = 0; i < OPERATOR_COUNT; i++)
        bare.tables[i] = &other_keys;
    tk_plan planned;
    tk_error error;
    const void *args = start();
    assert_int_equal(tk_plan_on_target(&planned, &bare, NULL, e.op, args, NULL, &error),
                     TK_ERROR_UNSUPPORTED);
    assert_non_null(strstr(error.message, "has no kernel"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(structs_of_other_releases_are_read),
        cmocka_unit_test(bad_tensors_are_refused),
        cmocka_unit_test(outputs_that_may_overlap_are_refused),
        cmocka_unit_test(outputs_may_interleave),
        cmocka_unit_test(bad_options_are_refused),
        cmocka_unit_test(a_plan_can_be_copied_and_bound_again),
        cmocka_unit_test(null_arguments_and_failed_plans_are_refused),
        cmocka_unit_test(a_plan_explains_itself),
        cmocka_unit_test(descriptors_are_consistent),
        cmocka_unit_test(one_block_takes_only_the_whole_as_its_share),
        cmocka_unit_test(a_key_without_a_kernel_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
