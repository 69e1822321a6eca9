#include "dispatch/threads.h"

#include <math.h>
#include <stddef.h>

#include "dispatch/machine/machine.h"
#include "kernels/simd/float_state.h"
#include "tilekey/machine.h"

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

static void work_alone(team_job job)
{
    team t;
    team_word words[2];
    tk_team_start(&t, job, 1, words);
    tk_team_work(&t, 0);
}

#ifdef _OPENMP
#include <omp.h>
#include <pthread.h>
#include <sched.h>

#include "dispatch/machine/system.h"

/* A forked child inherits libgomp's record of a team but none of its threads, and would wait for
 * them for ever. Anyone in the parent may have started that team, so this watches from load time,
 * and asks the system of earlier forks. */
static bool forked;

/* That the process may use. They are counted at load time, since a host may later pin the thread
 * that calls us; and by OpenMP on first use, since that may have pinned it already. */
static int cpus;

static void ask_openmp_for_cpus(void)
{
    cpus = (int)max64(cpus, omp_get_num_procs());
}

static void note_fork(void)
{
    forked = true;
}

__attribute__((constructor)) static void watch_the_process(void)
{
    forked = tk_system_forked("");
    cpu_set_t allowed;
    cpus = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
    pthread_atfork(NULL, NULL, note_fork);
}

int32_t tk_default_threads(void)
{
    const machine *m = tk_machine();
    if (forked || m->threads)
        return forked ? 1 : m->threads;
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, ask_openmp_for_cpus);
    const int64_t allowed = min64(cpus, m->cpu_quota > 0 ? m->cpu_quota : TK_MAX_THREADS);
    return (int32_t)min64(min64(omp_get_max_threads(), allowed), TK_MAX_THREADS);
}

/* libgomp destroys and recreates threads whenever a team's size changes. So the team has the
 * default size however few workers the job has, and spare threads fall through. */
static void work_together(team *t)
{
    const int workers = t->workers;
    int64_t working = 0;
    const int64_t start = tk_nanoseconds();
#pragma omp parallel num_threads((int)max64(tk_default_threads(), workers))
    if (omp_get_thread_num() == 0) {
        t->workers = (int)min64(omp_get_num_threads(), workers); /* may be fewer than asked */
        working = -tk_nanoseconds();
        tk_team_work(t, 0);
        working += tk_nanoseconds();
    } else if (omp_get_thread_num() < workers) {
        const float_state saved = float_state_enter();
        tk_team_work(t, omp_get_thread_num());
        float_state_leave(saved);
    }
    const int64_t waking_and_joining = tk_nanoseconds() - start - working;
    if (waking_and_joining > STALL_NANOSECONDS)
        t->stalled += (double)waking_and_joining;
}

static __attribute__((noinline)) void work(team_job job, int workers, bool insist)
{
    static team_record record; /* one for the process, as the load is the machine's */
    if (workers == 1 || forked || omp_get_level() > 0 ||
        (!insist && tk_nanoseconds() < record.resting_until)) {
        work_alone(job);
        return;
    }
    team t;
    tk_team_start(&t, job, workers,
                  __builtin_alloca_with_align(sizeof(team_word) * (size_t)team_words(workers),
                                              8 * sizeof(team_word)));
    work_together(&t);
    if (!insist)
        tk_note_team(&record, tk_nanoseconds(), t.saved, t.stalled);
}

#else

int32_t tk_default_threads(void)
{
    return tk_machine()->threads ? tk_machine()->threads : 1;
}

static __attribute__((noinline)) void work(team_job job, int workers, bool insist)
{
    (void)workers, (void)insist;
    work_alone(job);
}

#endif

void tk_with_team(team_job job, int workers, bool insist)
{
    const float_state saved = float_state_enter();
    work(job, workers, insist);
    float_state_leave(saved);
}
