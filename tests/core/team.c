/* How threads share a job, when a team rests, lists of calls, and a caller's own shares. */
#include <pthread.h>
#include <sched.h>
#include <string.h>

#include "dispatch/threads.h"
#include "tests/harness/harness.h"

/* ---- Claiming ---- */

enum { MOST_WORKERS = 2 * QUEUES_IN_GROUP + 3, MOST_SLOTS = 9 };

static struct {
    team team;
    team_phase phase;
    int phases_left;
    int runs[MOST_WORKERS][MOST_SLOTS], tasks_of[MOST_WORKERS];
    _Atomic int wrong;
} crew;

/* Plain memory will do for the counts, if the team orders its phases as it should. */
static bool next_phase(void *fixed, int workers, int worker, team_phase *phase)
{
    (void)worker;
    for (int q = 0; q < MOST_WORKERS; q++)
        for (int slot = 0; slot < MOST_SLOTS; slot++)
            crew.wrong += crew.runs[q][slot] != (q < crew.phase.queues && slot < crew.phase.slots);
    memset(crew.runs, 0, sizeof crew.runs);
    memset(crew.tasks_of, 0, sizeof crew.tasks_of);
    *phase = crew.phase = (team_phase){(int)random_between(1, workers),
                                       (int)random_between(1, MOST_SLOTS), *(bool *)fixed};
    return crew.phases_left-- > 0;
}

static void note_task(const void *fixed, int queues, int queue, int slot, int worker, int *last)
{
    crew.wrong += queues != crew.phase.queues || worker >= queues ||
                  (*(const bool *)fixed && queue != worker) || (*last)++ != crew.tasks_of[worker]++;
    sched_yield();
    crew.runs[queue][slot]++;
}

static void *help(void *worker)
{
    tk_team_work(&crew.team, (int)(intptr_t)worker);
    return NULL;
}

/* Every `step`-th of the team's threads turns up. Returns the slots that did not run just once, or
 * that went to a worker who may not have them. */
static int work_through(int workers, int step, bool fixed, int phases)
{
    static team_word words[2 * MOST_WORKERS];
    pthread_t helpers[MOST_WORKERS];
    memset(&crew, 0, sizeof crew);
    crew.phases_left = phases;
    tk_team_start(&crew.team, (team_job){next_phase, note_task, &fixed}, workers, words);
    for (intptr_t i = step; i < workers; i += step)
        assert_int_equal(pthread_create(&helpers[i], NULL, help, (void *)i), 0);
    tk_team_work(&crew.team, 0);
    for (int i = step; i < workers; i += step)
        pthread_join(helpers[i], NULL);
    assert_int_equal(crew.phases_left, -1);
    return crew.wrong;
}

TEST(each_slot_runs_once_on_a_worker_that_the_phase_has)
{
    assert_int_equal(work_through(2, 1, false, 100), 0);
    assert_int_equal(work_through(5, 1, false, 30), 0);
    assert_int_equal(work_through(MOST_WORKERS, 1, false, 8), 0);
}

TEST(a_helper_that_never_comes_is_not_waited_for)
{
    assert_int_equal(work_through(MOST_WORKERS, MOST_WORKERS, false, 8), 0);
    assert_int_equal(work_through(MOST_WORKERS, 7, false, 8), 0);
}

TEST(a_fixed_phase_leaves_each_worker_its_own_queue)
{
    assert_int_equal(work_through(3, 1, true, 20), 0);
}

TEST(pieces_cover_a_share_and_get_shorter)
{
    for (int pieces = 1; pieces <= MAX_PIECES; pieces++) {
        const range share = {5, 5 + ONE_OF(0, 1, 7, 1000, INT64_C(1) << 56)};
        range last = {share.first - range_length(share), share.first};
        for (int i = 0; i < pieces; i++) {
            const range piece = piece_of(share, pieces, i);
            assert_int_equal(piece.first, last.end);
            assert_in_range(range_length(piece), 0, range_length(last) + 1);
            last = piece;
        }
        assert_int_equal(last.end, share.end);
    }
}

/* ---- Resting. The times are made up. ---- */

/* The time that is lost for each unit of work, when a team stalls in every `period`-th call. */
static double simulate(int period)
{
    enum { CALLS = 200000, WORK = 50000, STALL = 6000000 };
    team_record record = {0};
    int64_t now = 0;
    for (int i = 0, tries = 0; i < CALLS; i++) {
        if (now < record.resting_until) {
            now += WORK;
            continue;
        }
        const int stalled = ++tries % period == 0 ? STALL : 0;
        now += WORK / 2 + stalled;
        tk_note_team(&record, now, WORK / 2.0, stalled);
    }
    return (double)now / CALLS / WORK;
}

TEST(a_team_that_stalls_often_costs_little_more_than_one_thread)
{
    for (int period = 1; period < 300; period *= 2)
        assert_true(simulate(period) < 1.2);
}

TEST(a_team_that_seldom_stalls_never_rests)
{
    assert_true(simulate(1000) < 0.5 + 0.12 + 1e-6);
}

/* ---- Lists and shares ---- */

static float diagonal[10][2], matrices[10][2][2];

static tk_plan plan_diag(const char *split_name, int blocks)
{
    const tk_matrix_diag_args args = {sizeof args,
                                      &(const tk_tensor){NULL, TK_F32, 2, .shape = {10, 2}},
                                      &(const tk_tensor){NULL, TK_F32, 3, .shape = {10, 2, 2}}};
    tk_plan planned;
    assert_int_equal(
        tk_matrix_diag_plan(&planned, &args,
                            &(const tk_options){sizeof(tk_options), .split = split_name,
                                                .threads = blocks, .blocks = blocks},
                            NULL),
        TK_OK);
    for (int i = 0; i < 10; i++)
        diagonal[i][1] = 1;
    memset(matrices, 0, sizeof matrices);
    return planned;
}

TEST(a_list_stops_at_the_call_that_is_wrong)
{
    const tk_plan planned = plan_diag(NULL, 2);
    float later[10][2][2] = {{{0}}};
    tk_listed_call calls[] = {
        {&planned, {diagonal, matrices}}, {&planned, {diagonal}}, {NULL, {diagonal, later}}};
    tk_error error;
    assert_int_equal(tk_run_list(calls, 3, NULL, 0, &error), TK_ERROR_ARGUMENT);
    assert_non_null(strstr(error.message, "calls[2].plan"));
    assert_true(matrices[9][1][1] == 0);
    calls[2].plan = &planned;
    assert_int_equal(tk_run_list(calls, 3, NULL, 0, &error), TK_ERROR_ARGUMENT);
    assert_true(matrices[9][1][1] == 1 && later[9][1][1] == 0);
    assert_int_equal(tk_run_list(calls + 2, 1, NULL, 0, &error), TK_OK);
    assert_true(later[9][1][1] == 1);
    assert_int_equal(tk_run_list(NULL, 0, NULL, 0, NULL), TK_OK);
    assert_int_equal(tk_run_list(NULL, 1, NULL, 0, NULL), TK_ERROR_ARGUMENT);
}

TEST(a_block_runs_the_units_that_its_caller_gave_it)
{
    const tk_plan planned = plan_diag("matrices", 3);
    tk_call bound;
    assert_int_equal(tk_bind(&bound, &planned, (void *[]){diagonal, matrices}, NULL, 0, NULL),
                     TK_OK);
    static const int64_t bounds[] = {0, 1, 8, 10};
    assert_int_equal(tk_set_shares(&bound, bounds, 4, NULL), TK_OK);

    assert_int_equal(tk_set_shares(&bound, (int64_t[]){0, 5, 10}, 3, NULL), TK_ERROR_ARGUMENT);
    assert_int_equal(tk_set_shares(&bound, (int64_t[]){1, 2, 3, 10}, 4, NULL), TK_ERROR_INDEX);
    assert_int_equal(tk_set_shares(&bound, (int64_t[]){0, 2, 3, 11}, 4, NULL), TK_ERROR_INDEX);
    assert_int_equal(tk_set_shares(&bound, (int64_t[]){0, 3, 3, 10}, 4, NULL), TK_ERROR_INDEX);
    assert_int_equal(tk_set_shares(&bound, NULL, 4, NULL), TK_ERROR_ARGUMENT);
    assert_int_equal(tk_set_shares(NULL, bounds, 4, NULL), TK_ERROR_ARGUMENT);

    tk_run_block(&bound, 0, 1, 0);
    for (int i = 0; i < 10; i++)
        assert_true(matrices[i][1][1] == (float)(i >= 1 && i < 8));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_slot_runs_once_on_a_worker_that_the_phase_has),
        cmocka_unit_test(a_helper_that_never_comes_is_not_waited_for),
        cmocka_unit_test(a_fixed_phase_leaves_each_worker_its_own_queue),
        cmocka_unit_test(pieces_cover_a_share_and_get_shorter),
        cmocka_unit_test(a_team_that_stalls_often_costs_little_more_than_one_thread),
        cmocka_unit_test(a_team_that_seldom_stalls_never_rests),
        cmocka_unit_test(a_list_stops_at_the_call_that_is_wrong),
        cmocka_unit_test(a_block_runs_the_units_that_its_caller_gave_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
