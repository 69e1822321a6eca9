/* Each operator on more than 2^31 elements. This needs 11 GiB of memory.
 *
 * A large call is a small one repeated along one dimension. The small one is checked against the
 * reference, and the large one's outputs must be the small one's, repeated likewise. No period is a
 * power of two, so an index that wraps finds other data. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "tests/harness/harness.h"
#include "tests/harness/recipe.h"

/* A recipe, and the length in it that is repeated. */
static const struct {
    const char *recipe;
    int64_t repeated;
} cases[] = {
    {"swiglu_quant x=bf16:7x8192 y=int8:7x4096 scale=f32:7", 7},
    {"quant_update_scatter var=int8:1x7x4096 indices=int32:1:0 updates=bf16:1x7x4096 "
     "quant_scales=f32:4096",
     7},
    {"quantize x=bf16:7x4096 y=q8_0:7x4096", 7},
    {"quantize x=bf16:30080 y=e4m3fn:30080 quant_mode=static", 30080},
    {"dequantize q=int8:7x4096 scales=f32:4096 out=bf16:7x4096", 7},
    {"dequantize q=e4m3fn:30001 scales=f32:1 out=bf16:30001", 30001},
    {"addr input=int8:4096 vec1=int8:7 vec2=int8:4096 out=int8:7x4096", 7},
    {"addr vec1=int8:1 vec2=int8:30001 out=int8:1x30001 beta=0", 30001},
    {"addr vec1=int8:30001 vec2=int8:4 out=int8:30001x4 beta=0", 30001},
    {"matrix_diag x=int8:301x32 y=int8:301x32x32", 301},
    {"matrix_diag x=int8:30001x1 y=int8:30001x1x1", 30001},
    {"pack_weights weight=bf16:7x16x256 packed=uint8:7x8192", 7},
    {"unpack_weights w=uint8:36864 rows=int32:7:3,15,0 out=bf16:7x4096 layout=q4_0 n=16 k=4096", 7},
    {"attention q=bf16:7x8x512 keys=int8:7x1x1x512 values=int8:7x1x1x512 lengths=int32:7:1,0,1 "
     "out=bf16:7x8x512",
     7},
    {"rms_norm_quant x=bf16:7x4096 weight=bf16:4096 y=q8_0:7x4096", 7},
    {"layer_norm_quant x=bf16:7x4096 weight=bf16:4096 y=q8_0:7x4096", 7},
    {"activate_quant x=bf16:7x4096 y=q8_0:7x4096 activation=gelu", 7},
    {"pool x=bf16:7x4096 out=bf16:7x4096 normalize=1", 7},
    {"sample logits=bf16:7x4096 seeds=int32:7 positions=int32:7 tokens=int32:7", 7},
    {"gated_delta q=bf16:1x1x128 k=bf16:1x1x128 v=bf16:1x7x64 g=bf16:1x7 beta=bf16:1x7 "
     "state=f32:1x7x64x128 out=bf16:1x7x64",
     7},
    {"causal_conv x=bf16:256x7001 weight=f32:7001x4 state=f32:1x7001x3 out=bf16:256x7001", 7001},
    {"rope x=bf16:7x32x128 cos=f32:2x64 sin=f32:2x64 positions=int32:7:1,0,0 out=bf16:7x32x128", 7},
    {"combine y=bf16:3x4096 weights=f32:7x2 places=int32:7x2:2,0,1 out=bf16:7x4096", 7},
    {"matmul x=int8:7x32 w=uint8:163840 y=bf16:7x4096 layout=int8 n=4096 k=32", 7},
};

#define PAST_2_TO_31 ((INT64_C(1) << 31) + (1 << 20))

static void *make_memory(int64_t bytes)
{
    void *memory = sparse_make(bytes);
    madvise(memory, (size_t)bytes, MADV_HUGEPAGE);
    return memory;
}

static int64_t size_of(const tk_tensor *t)
{
    return pack_count(t) * dtype_bytes(t->dtype);
}

/* Fills `large` from `small`, or tells whether it holds just that. One dimension differs at most.
 */
static bool repeat(const tk_tensor *large, const tk_tensor *small, bool compare)
{
    int64_t outer = 1;
    for (int d = 0;
         d < small->rank && size_of(large) != size_of(small) && small->shape[d] == large->shape[d];
         d++)
        outer *= small->shape[d];
    const int64_t piece = size_of(small) / outer, stretch = size_of(large) / outer;
    for (int64_t at = 0; at < size_of(large); at += piece) {
        const char *from = (const char *)small->data + at / stretch * piece;
        if (!compare)
            memcpy((char *)large->data + at, from, (size_t)piece);
        else if (memcmp((char *)large->data + at, from, (size_t)piece) != 0)
            return false;
    }
    return true;
}

static void check_split(const example *e, const snapshot *before, const snapshot *after,
                        const void *args, const tk_tensor *large, const char *split_name)
{
    restore_snapshot(e, before);
    for (int i = 0; i < TK_MAX_TENSORS; i++)
        if (large[i].dtype && tk_operator_tensor(e->op, i)->role != TK_INPUT)
            repeat(&large[i], &e->tensors[i], false);
    tk_error error;
    if (tk_apply(e->op, args, &(const tk_options){sizeof(tk_options), .split = split_name},
                 &error) != TK_OK) {
        if (!strstr(error.message, "does not apply"))
            FAIL_TEST("%s", error.message);
        return;
    }
    restore_snapshot(e, after);
    print_message("  %s\n", split_name);
    for (int i = 0; i < TK_MAX_TENSORS; i++)
        if (large[i].dtype && tk_operator_tensor(e->op, i)->role != TK_INPUT)
            assert_true(repeat(&large[i], &e->tensors[i], true));
}

static void check_case(const char *line, int64_t repeated)
{
    static example e;
    recipe r;
    parse_recipe(&r, line);
    assert_true(cook(&e, &r, CONTIGUOUS));
    snapshot before = {0}, after = {0};
    take_snapshot(&before, &e);
    check_example(&e);
    take_snapshot(&after, &e);

    /* The largest output passes 2^31 elements; or the largest input, if that dwarfs it. */
    int64_t largest[2] = {0, 0};
    for (int i = 0; i < TK_MAX_TENSORS; i++)
        for (int d = 0; d < r.tensors[i].rank; d++)
            if (r.tensors[i].shape[d] == repeated) {
                int64_t *most = &largest[tk_operator_tensor(r.op, i)->role == TK_INPUT];
                *most = max64(*most, element_count(&r.tensors[i]));
            }
    const int64_t times = ceil_div(PAST_2_TO_31, max64(1, largest[largest[1] > 16 * largest[0]]));
    for (int i = 0; i < TK_MAX_TENSORS; i++) {
        tk_tensor *t = &r.tensors[i];
        if (!t->dtype)
            continue;
        for (int d = 0; d < t->rank; d++)
            t->shape[d] *= t->shape[d] == repeated ? times : 1;
        t->data = make_memory(size_of(t));
        repeat(t, &e.tensors[i], false);
        *(const tk_tensor **)(r.args + tk_operator_tensor(r.op, i)->offset) = t;
    }
    print_recipe(stdout, &r);
    for (int k = 0; tk_operator_split(r.op, k); k++)
        check_split(&e, &before, &after, r.args, r.tensors, tk_operator_split(r.op, k)->name);
    for (int i = 0; i < TK_MAX_TENSORS; i++)
        if (r.tensors[i].dtype)
            sparse_free(r.tensors[i].data, size_of(&r.tensors[i]));
    free(before.bytes);
    free(after.bytes);
}

TEST(every_operator_has_a_case)
{
    for (int op = 0; tk_operator_at(op); op++) {
        /* unique has a test of its own, and route refuses 2^31 choices. */
        bool found = tk_operator_at(op) == tk_operator_named("unique") ||
                     tk_operator_at(op) == tk_operator_named("route");
        for (int i = 0; i < COUNT_OF(cases); i++) {
            recipe r;
            parse_recipe(&r, cases[i].recipe);
            found |= r.op == tk_operator_at(op);
        }
        if (!found)
            FAIL_TEST("%s has no case", tk_operator_at(op)->name);
    }
}

TEST(a_large_call_is_a_small_one_repeated)
{
    for (int i = 0; i < COUNT_OF(cases); i++)
        check_case(cases[i].recipe, cases[i].repeated);
}

/* Zeros that take no memory, and two other values at the very end. A sort of so many would need
 * 40 GiB, so only the table is tried. */
TEST(unique_counts_past_2_to_the_31)
{
    const int64_t n = PAST_2_TO_31;
    int8_t *input = sparse_make(n), *output = sparse_make(n);
    int64_t count, *counts = sparse_make(8 * n);
    input[n - 2] = 5;
    input[n - 1] = -3;
    tk_unique_args args = {
        sizeof args,
        .input = &(const tk_tensor){input, TK_INT8, 1, .shape = {n}},
        .output = &(const tk_tensor){output, TK_INT8, 1, .shape = {n}},
        .count = &(const tk_tensor){&count, TK_INT64},
        .counts = &(const tk_tensor){counts, TK_INT64, 1, .shape = {n}},
    };
    for (int seen = 0; seen < 2; seen++) {
        args.order = seen ? TK_FIRST_SEEN : TK_ASCENDING;
        tk_plan planned;
        tk_call bound;
        assert_int_equal(tk_unique_plan(&planned, &args, NULL, NULL), TK_OK);
        const size_t bytes = tk_plan_workspace(&planned);
        void *workspace = make_memory((int64_t)bytes),
             *buffers[TK_MAX_TENSORS] = {input, output, &count, NULL, counts};
        assert_int_equal(tk_bind(&bound, &planned, buffers, workspace, bytes, NULL), TK_OK);
        tk_run(&bound, NULL);
        sparse_free(workspace, (int64_t)bytes);
        assert_int_equal(count, 3);
        assert_memory_equal(output, seen ? "\0\5\xFD" : "\xFD\0\5", 3);
        assert_true(counts[!seen] == n - 2 && counts[seen] == 1 && counts[2] == 1);
    }
    sparse_free(input, n);
    sparse_free(output, n);
    sparse_free(counts, 8 * n);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_operator_has_a_case),
        cmocka_unit_test(a_large_call_is_a_small_one_repeated),
        cmocka_unit_test(unique_counts_past_2_to_the_31),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
