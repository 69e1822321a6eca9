/* Many callers at once, each with an executor of its own. The thread sanitizer runs this. */
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/harness/harness.h"
#include "tests/harness/settled.h"
#include "tiling/base/partition.h"

enum { CALLERS = 3, WORKERS = 3 };

typedef struct errand {
    void (*function)(void *argument, int32_t i);
    void *argument;
    int32_t i;
} errand;

static void *run_errand(void *raw)
{
    const errand *job = raw;
    job->function(job->argument, job->i);
    return NULL;
}

/* A thread for each task: starting and joining them is all that orders their work. */
static void on_pthreads(void *context, int32_t count, void (*function)(void *, int32_t),
                        void *argument)
{
    (void)context;
    pthread_t threads[CALLERS + WORKERS];
    errand errands[CALLERS + WORKERS];
    for (int32_t i = 1; i < count; i++) {
        errands[i] = (errand){function, argument, i};
        if (pthread_create(&threads[i], NULL, run_errand, &errands[i]) != 0)
            abort();
    }
    function(argument, 0);
    for (int32_t i = 1; i < count; i++)
        pthread_join(threads[i], NULL);
}

static void ask_for_the_cpu(void *names, int32_t i)
{
    ((const char **)names)[i] = tk_cpu_name();
}

TEST(the_first_use_may_come_from_several_threads)
{
    const char *names[CALLERS];
    on_pthreads(NULL, CALLERS, ask_for_the_cpu, names);
    for (int i = 0; i < CALLERS; i++)
        assert_true(names[i][0] && names[i] == names[0]);
}

static settled calls[CALLERS];
static bool right[CALLERS];

/* Each caller has its own outputs and workspace. They share the plan and the first one's inputs. */
static void call_with_plan(void *planned, int32_t caller)
{
    settled *s = &calls[caller];
    void *buffers[TK_MAX_TENSORS], *workspace = malloc(tk_plan_workspace(planned) + 1);
    example_buffers(&s->example, buffers);
    for (int i = 0; tk_operator_tensor(s->example.op, i); i++)
        if (tk_operator_tensor(s->example.op, i)->role == TK_INPUT)
            buffers[i] = calls[0].example.tensors[i].data;
    unsettle(s);
    tk_call bound;
    right[caller] =
        tk_bind(&bound, planned, buffers, workspace, tk_plan_workspace(planned), NULL) == TK_OK;
    tk_run(&bound, &(const tk_executor){on_pthreads});
    right[caller] &= outputs_are(s, &s->expected);
    free(workspace);
}

TEST(callers_share_one_plan)
{
    for (int i = 0; i < corpus_size(); i++) {
        for (int caller = 0; caller < CALLERS; caller++)
            settle(&calls[caller], i, false);
        const example *e = &calls[0].example;
        for (int k = 0; tk_operator_split(e->op, k); k++) {
            const tk_options options = {sizeof options, .split = tk_operator_split(e->op, k)->name,
                                        .threads = WORKERS, .blocks = WORKERS + 1};
            tk_plan planned;
            if (tk_plan_operator(&planned, e->op, e->args, &options, NULL) == TK_ERROR_UNSUPPORTED)
                continue;
            on_pthreads(NULL, CALLERS, call_with_plan, &planned);
            for (int caller = 0; caller < CALLERS; caller++)
                assert_true(right[caller]);
        }
    }
}

static void plan_or_load(void *path, int32_t caller)
{
    const example *e = &calls[0].example;
    right[caller] = true;
    for (int round = 0; round < 20; round++) {
        tk_plan planned;
        right[caller] &= tk_load_tuning(round % 2 ? path : NULL, NULL) == TK_OK &&
                         tk_plan_operator(&planned, e->op, e->args, NULL, NULL) == TK_OK &&
                         (!tk_plan_is_tuned(&planned) ||
                          tk_plan_blocks(&planned) == min64(5, tk_default_threads()));
    }
}

TEST(a_tuning_file_may_be_loaded_while_others_plan)
{
    char path[64];
    snprintf(path, sizeof path, "tuning-%ld.txt", (long)getpid());
    settle(&calls[0], 0, false);
    tk_plan planned = plan_example(&calls[0].example, (tk_options){.blocks = 5});
    assert_int_equal(tk_save_tuning(path, &planned, 1, NULL), TK_OK);
    on_pthreads(NULL, CALLERS, plan_or_load, path);
    unlink(path);
    for (int caller = 0; caller < CALLERS; caller++)
        assert_true(right[caller]);
    planned = plan_example(&calls[0].example, (tk_options){0});
    assert_true(tk_plan_is_tuned(&planned));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_first_use_may_come_from_several_threads),
        cmocka_unit_test(callers_share_one_plan),
        cmocka_unit_test(a_tuning_file_may_be_loaded_while_others_plan),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
