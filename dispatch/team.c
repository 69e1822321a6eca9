#include "dispatch/team.h"

#include <sched.h>
#include <time.h>

/* A queue is one word, so that a claim is one compare-and-swap. It also says who may claim, since a
 * slow helper can find the next job in the place of the one that it was working on. */
typedef struct queue {
    uint64_t first : 24, end : 24; /* the pieces that are left */
    uint64_t workers : 15, fixed : 1;
} queue;

typedef union queue_word {
    queue q;
    uint64_t word;
} queue_word;

/* An owner takes the first piece, and others the last, which is the shortest. -1 is none. */
static int claim(team *t, int index, int worker)
{
    const bool own = index == worker % MAX_QUEUES;
    queue_word old = {.word = atomic_load_explicit(&t->queues[index].state, memory_order_relaxed)};
    while (old.q.first < old.q.end && worker < (int)old.q.workers && (own || !old.q.fixed)) {
        queue_word rest = old;
        const int piece = (int)(own ? rest.q.first++ : --rest.q.end);
        if (atomic_compare_exchange_weak(&t->queues[index].state, &old.word, rest.word))
            return piece;
    }
    return -1;
}

/* Empties a worker's own queue, and then those of the others. Returns the pieces that it ran. */
static int work(team *t, int worker, int queues)
{
    int done = 0;
    for (int i = 0; i < queues; i++) {
        const int index = (worker + i) % queues;
        int taken = 0;
        for (int piece; (piece = claim(t, index, worker)) >= 0; taken++)
            t->job.run(t->job.context, piece / t->job.pieces, piece % t->job.pieces, worker);
        done += taken;
        if (taken > 0 && atomic_fetch_sub(&t->unfinished, taken) == taken)
            break;
    }
    return done;
}

/* After a while it offers the core, since the thread that is awaited may need this very one. */
static void spin(int *turns)
{
    enum { TURNS_BEFORE_YIELDING = 4096 };
    if (*turns == TURNS_BEFORE_YIELDING) {
        sched_yield();
        return;
    }
    ++*turns;
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

int64_t tk_nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

void tk_team_start(team *t, int size)
{
    for (int i = 0; i < min64(size, MAX_QUEUES); i++)
        atomic_init(&t->queues[i].state, 0);
    atomic_init(&t->dismissed, false);
    t->size = size;
    t->saved = t->stalled = 0;
}

void tk_share_out(team *t, const team_job *job)
{
    const int workers = (int)min64(job->workers, t->size), queues = (int)min64(workers, MAX_QUEUES);
    const int pieces = job->blocks * job->pieces;
    t->job = *job;
    atomic_store_explicit(&t->unfinished, pieces, memory_order_relaxed);
    for (int i = 0; i < queues; i++) {
        const range own = items_of(partition(job->blocks, queues, i), job->pieces, pieces);
        const queue_word filled = {
            {(uint64_t)own.first, (uint64_t)own.end, (uint64_t)workers, job->fixed}};
        atomic_store_explicit(&t->queues[i].state, filled.word, memory_order_release);
    }
    t->saved += job->nanoseconds * (pieces - work(t, 0, queues)) / pieces;
    if (atomic_load(&t->unfinished) == 0)
        return;
    const int64_t start = tk_nanoseconds();
    for (int turns = 0; atomic_load(&t->unfinished) > 0;)
        spin(&turns);
    const int64_t waited = tk_nanoseconds() - start;
    if (waited > STALL_NANOSECONDS)
        t->stalled += (double)waited;
}

void tk_help(team *t, int worker)
{
    for (int turns = 0; !atomic_load_explicit(&t->dismissed, memory_order_relaxed);) {
        const queue_word own = {.word = atomic_load_explicit(&t->queues[worker % MAX_QUEUES].state,
                                                             memory_order_relaxed)};
        const int workers = (int)own.q.workers;
        if (own.q.first < own.q.end && work(t, worker, (int)min64(workers, MAX_QUEUES)) > 0)
            turns = 0;
        else
            spin(&turns);
    }
}
