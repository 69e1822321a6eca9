#include "dispatch/threads.h"

#include <math.h>
#include <stddef.h>

/* A team whose threads share their cores is slower than one thread, because it waits for whichever
 * has been put aside. Once it has lost PATIENCE, it rests for several times its last stall, so that
 * trying it again costs little. It then has only GRACE left, until it has saved time again. */
void tk_note_team(team_record *r, int64_t now, double saved, double stalled)
{
    enum { PATIENCE = 20000000, GRACE = 1000000, REST_PER_STALL = 8, LONGEST_REST = 500000000 };
    const int64_t before = atomic_load_explicit(&r->lost, memory_order_relaxed);
    int64_t lost = (int64_t)fmax(0, (double)before + stalled - saved);
    if (lost > PATIENCE) {
        r->resting_until = now + (int64_t)fmin(REST_PER_STALL * (stalled + GRACE), LONGEST_REST);
        lost = PATIENCE - GRACE;
    }
    if (lost != before)
        atomic_store_explicit(&r->lost, lost, memory_order_relaxed);
}

#ifdef _OPENMP
#include <omp.h>
#include <pthread.h>

#include "dispatch/machine/system.h"
#include "kernels/simd/float_state.h"
#include "tilekey/plan.h"

/* A forked child inherits libgomp's record of a team but none of its threads, and would wait for
 * them for ever. Anyone in the parent may have started that team, so this watches from load time,
 * and asks the system of earlier forks. */
static bool forked;

static void note_fork(void)
{
    forked = true;
}

__attribute__((constructor)) static void watch_for_forks(void)
{
    forked = tk_system_forked("");
    pthread_atfork(NULL, NULL, note_fork);
}

int tk_default_workers(int cpu_quota)
{
    return (int)min64(omp_get_max_threads(),
                      cpu_quota > 0 ? min64(cpu_quota, TK_MAX_THREADS) : TK_MAX_THREADS);
}

/* libgomp destroys and recreates threads whenever a team's size changes. So the team has the
 * default size, which others in the process use too, however few workers the plan or a CPU quota
 * allows. Spare threads fall through. */
static void run_team(team *t, int workers, void (*lead)(team *t, void *context), void *context)
{
    int64_t leading = 0;
    const int64_t start = tk_nanoseconds();
    tk_team_start(t, workers);
#pragma omp parallel num_threads((int)max64(omp_get_max_threads(), workers))
    if (omp_get_thread_num() == 0) {
        t->size = (int)min64(omp_get_num_threads(), workers); /* may be fewer than asked */
        leading = -tk_nanoseconds();
        lead(t, context);
        atomic_store_explicit(&t->dismissed, true, memory_order_relaxed);
        leading += tk_nanoseconds();
    } else if (omp_get_thread_num() < workers) {
        tk_help(t, omp_get_thread_num());
    }
    const int64_t waking_and_joining = tk_nanoseconds() - start - leading;
    if (waking_and_joining > STALL_NANOSECONDS)
        t->stalled += (double)waking_and_joining;
}

void tk_with_team(int workers, bool insist, void (*lead)(team *t, void *context), void *context)
{
    static team_record record; /* one for the process, as the load is the machine's */
    if (workers == 1 || forked || omp_get_level() > 0 ||
        (!insist && tk_nanoseconds() < record.resting_until)) {
        lead(NULL, context);
        return;
    }
    const float_state saved = float_state_enter(); /* a runtime may do arithmetic of its own */
    team t;
    run_team(&t, workers, lead, context);
    if (!insist)
        tk_note_team(&record, tk_nanoseconds(), t.saved, t.stalled);
    float_state_leave(saved);
}

#else

int tk_default_workers(int cpu_quota)
{
    (void)cpu_quota;
    return 1;
}

void tk_with_team(int workers, bool insist, void (*lead)(team *t, void *context), void *context)
{
    (void)workers, (void)insist;
    lead(NULL, context);
}

#endif
