#include "dispatch/threads.h"

#ifdef _OPENMP
#include <omp.h>
#include <pthread.h>

#include "dispatch/machine/system.h"
#include "tilekey/plan.h"
#include "tiling/base/partition.h"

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
bool tk_run_on_team(const team_job *job)
{
    if (forked || omp_get_level() > 0)
        return false;
#pragma omp parallel num_threads((int)max64(omp_get_max_threads(), job->workers))
    {
        const int workers =
            (int)min64(omp_get_num_threads(), job->workers); /* may be fewer than asked */
        const int worker = omp_get_thread_num();
        for (int phase = 0; phase < job->phases; phase++) {
            if (phase > 0) {
#pragma omp barrier
            }
            if (worker < workers)
                job->run(job->context, phase, worker, workers);
        }
    }
    return true;
}

#else

int tk_default_workers(int cpu_quota)
{
    (void)cpu_quota;
    return 1;
}

bool tk_run_on_team(const team_job *job)
{
    (void)job;
    return false;
}

#endif
