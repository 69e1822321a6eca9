/* Calls at the edge of what is allowed that once went wrong. A fuzzer's finding is kept here. */
#include "tests/harness/corpus.h"
#include "tests/harness/harness.h"

static example e;

TEST(a_struct_s_size_cannot_cut_a_pointer_in_half)
{
    for (int i = 0; i < corpus_size(); i++) {
        cook_from_corpus(&e, i, false);
        *(size_t *)e.args = tk_operator_tensor(e.op, 0)->offset + sizeof(void *) / 2;
        assert_refused(&e, NULL, TK_ERROR_ARGUMENT, "args.size is");
    }
    cook_from_corpus(&e, 0, false);
    const tk_options cut = {offsetof(tk_options, isa) + sizeof(void *) / 2, "portable"};
    assert_refused(&e, &cut, TK_ERROR_ARGUMENT, "options.size is");
}

TEST(a_plan_for_the_least_cache_makes_a_tuning_file_that_loads)
{
    cook_from_corpus(&e, 0, false);
    const tk_plan planned = plan_example(&e, (tk_options){.l1_bytes = 1});
    remove("least.txt");
    assert_int_equal(tk_save_tuning("least.txt", &planned, 1, NULL), TK_OK);
    assert_int_equal(tk_load_tuning("least.txt", NULL), TK_OK);
    assert_int_equal(tk_load_tuning(NULL, NULL), TK_OK);
    remove("least.txt");
}

/* Changes a length wherever it occurs, and its double likewise. */
static void change_length(recipe *r, const recipe *original, int64_t old, int64_t fresh)
{
    for (int i = 0; i < TK_MAX_TENSORS; i++)
        for (int d = 0; d < original->tensors[i].rank; d++)
            if (original->tensors[i].shape[d] == old || original->tensors[i].shape[d] == 2 * old)
                r->tensors[i].shape[d] = original->tensors[i].shape[d] / old * fresh;
}

/* If the call is accepted its estimates make sense, and if it has few elements it runs, at once.
 * Returns whether it ran. */
static bool check_extreme(recipe *r, const char *split_name)
{
    static _Alignas(16) char memory[TK_MAX_TENSORS][1 << 16], workspace[1 << 20];
    void *buffers[TK_MAX_TENSORS];
    for (int i = 0; tk_operator_tensor(r->op, i); i++) {
        *(const tk_tensor **)(r->args + tk_operator_tensor(r->op, i)->offset) =
            r->tensors[i].dtype ? &r->tensors[i] : NULL;
        buffers[i] = memory[i];
    }
    tk_plan planned;
    if (tk_plan_operator(
            &planned, r->op, r->args,
            &(const tk_options){sizeof(tk_options), .split = split_name, .threads = 1, .blocks = 3},
            NULL) != TK_OK)
        return false;
    tk_candidate c;
    for (int k = 0; tk_plan_candidate(&planned, k, &c); k++)
        if (c.applies && !(c.nanoseconds >= 0 && isfinite(c.nanoseconds))) {
            print_recipe(stderr, r);
            FAIL_TEST("%s is estimated to take %g ns", c.split, c.nanoseconds);
        }
    for (int i = 0; i < TK_MAX_TENSORS; i++)
        if (element_count(&r->tensors[i]) > (int64_t)sizeof *memory / 16)
            return false;
    tk_call bound;
    const tk_status status = tk_bind(&bound, &planned, buffers, workspace, sizeof workspace, NULL);
    if (status == TK_ERROR_WORKSPACE && tk_plan_workspace(&planned) > 1 << 30) {
        print_recipe(stderr, r);
        FAIL_TEST("so small a call wants %zu bytes of workspace", tk_plan_workspace(&planned));
    }
    tk_run(&bound, NULL);
    return status == TK_OK;
}

TEST(one_length_may_be_vast_and_another_zero)
{
    static const int64_t pairs[][2] = {
        {0, 0}, {0, INT64_C(1) << 44}, {1, INT64_C(1) << 44}, {INT64_C(1) << 26, INT64_C(1) << 26}};
    int ran = 0;
    for (int i = 0; i < corpus_size(); i++) {
        const recipe *original = &corpus_at(i)->recipe;
        int64_t lengths[TK_MAX_TENSORS * TK_MAX_RANK];
        int count = 0;
        for (const tk_tensor *t = original->tensors; t < original->tensors + TK_MAX_TENSORS; t++)
            for (int d = 0; d < t->rank; d++)
                if (t->shape[d] > 0)
                    lengths[count++] = t->shape[d];
        for (int round = 0; count > 0 && round < 200; round++) {
            random_start((uint64_t)i << 16 | (uint64_t)round);
            recipe r = *original;
            for (int k = 0; k < 2; k++)
                change_length(&r, original, lengths[random_between(0, count - 1)],
                              pairs[round % COUNT_OF(pairs)][k]);
            for (int k = 0; tk_operator_split(r.op, k); k++)
                ran += check_extreme(&r, tk_operator_split(r.op, k)->name);
        }
    }
    assert_true(ran > corpus_size());
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_struct_s_size_cannot_cut_a_pointer_in_half),
        cmocka_unit_test(a_plan_for_the_least_cache_makes_a_tuning_file_that_loads),
        cmocka_unit_test(one_length_may_be_vast_and_another_zero),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
