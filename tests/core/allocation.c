/* A host that has run out of memory. The linker sends the library's allocations through here. */
#include <stdlib.h>
#include <string.h>

#include "tests/harness/harness.h"
#include "tests/harness/settled.h"

static bool exhausted;
static int refusals;

void *real_malloc(size_t bytes) __asm__("__real_malloc");
void *real_calloc(size_t count, size_t bytes) __asm__("__real_calloc");
void *scarce_malloc(size_t bytes) __asm__("__wrap_malloc");
void *scarce_calloc(size_t count, size_t bytes) __asm__("__wrap_calloc");
void *real_realloc(void *old, size_t bytes) __asm__("__real_realloc");
void *scarce_realloc(void *old, size_t bytes) __asm__("__wrap_realloc");
void *real_aligned(size_t alignment, size_t bytes) __asm__("__real_aligned_alloc");
void *scarce_aligned(size_t alignment, size_t bytes) __asm__("__wrap_aligned_alloc");

void *scarce_realloc(void *old, size_t bytes)
{
    refusals += exhausted;
    return exhausted ? NULL : real_realloc(old, bytes);
}

void *scarce_aligned(size_t alignment, size_t bytes)
{
    refusals += exhausted;
    return exhausted ? NULL : real_aligned(alignment, bytes);
}

void *scarce_malloc(size_t bytes)
{
    refusals += exhausted;
    return exhausted ? NULL : real_malloc(bytes);
}

void *scarce_calloc(size_t count, size_t bytes)
{
    refusals += exhausted;
    return exhausted ? NULL : real_calloc(count, bytes);
}

static settled s;
static example *const e = &s.example;

TEST(a_one_call_form_succeeds_or_says_so_and_writes_nothing)
{
    int failures = 0;
    for (int i = 0; i < corpus_size(); i++) {
        settle(&s, i, false);
        unsettle(&s);
        tk_error error;
        refusals = 0;
        exhausted = true;
        const tk_status status = tk_apply(e->op, e->args, NULL, &error);
        exhausted = false;
        assert_int_equal(status, refusals ? TK_ERROR_MEMORY : TK_OK);
        assert_true(outputs_are(&s, refusals ? &s.before : &s.expected));
        assert_true(!refusals || strstr(error.message, "could not allocate"));
        failures += refusals;
    }
    assert_int_not_equal(failures, 0);
}

TEST(planning_binding_and_running_allocate_nothing)
{
    static char workspace[16 << 20];
    refusals = 0;
    for (int i = 0; i < corpus_size(); i++) {
        settle(&s, i, true);
        unsettle(&s);
        void *buffers[TK_MAX_TENSORS];
        example_buffers(e, buffers);
        tk_plan planned;
        tk_call bound;
        exhausted = true;
        tk_plan_operator(&planned, e->op, e->args,
                         &(const tk_options){sizeof(tk_options), .blocks = 2}, NULL);
        tk_bind(&bound, &planned, buffers, workspace, sizeof workspace, NULL);
        tk_run(&bound, NULL);
        exhausted = false;
        assert_true(outputs_are(&s, &s.expected));
    }
    assert_int_equal(refusals, 0);
}

TEST(a_program_that_cannot_grow_still_runs_and_allocates_nothing)
{
    static char workspace[16 << 20];
    const tk_options options = {sizeof options, .threads = 2, .blocks = 2};
    for (int i = 0; i < corpus_size(); i += 7) {
        settle(&s, i, false);
        unsettle(&s);
        tk_program *program = tk_program_new();
        assert_int_equal(tk_program_add(program, e->op, e->args, &options, NULL), TK_OK);
        exhausted = true;
        const tk_program *another = tk_program_new();
        const tk_status adding = tk_program_add(program, e->op, e->args, NULL, NULL);
        refusals = 0;
        const tk_status running = tk_program_run(program, workspace, sizeof workspace, NULL);
        exhausted = false;
        assert_null(another);
        assert_int_equal(adding, TK_ERROR_MEMORY);
        assert_int_equal(running, TK_OK);
        assert_int_equal(refusals, 0);
        assert_true(outputs_are(&s, &s.expected));
        tk_program_free(program);
    }
}

TEST(tuning_files_are_neither_loaded_nor_saved)
{
    exhausted = true;
    const tk_status loading = tk_load_tuning(NULL, NULL),
                    saving = tk_save_tuning("unwritten.txt", NULL, 0, NULL);
    exhausted = false;
    assert_int_equal(loading, TK_ERROR_MEMORY);
    assert_int_equal(saving, TK_ERROR_MEMORY);
    assert_int_not_equal(remove("unwritten.txt"), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_one_call_form_succeeds_or_says_so_and_writes_nothing),
        cmocka_unit_test(planning_binding_and_running_allocate_nothing),
        cmocka_unit_test(a_program_that_cannot_grow_still_runs_and_allocates_nothing),
        cmocka_unit_test(tuning_files_are_neither_loaded_nor_saved),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
