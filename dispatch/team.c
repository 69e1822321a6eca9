#include "dispatch/team.h"

#include <sched.h>
#include <time.h>

/* Phases are numbered from 1. One with no queues is the end. */
typedef union phase_word {
    struct {
        uint64_t number : 30, queues : 16, slots : 17, fixed : 1;
    };
    uint64_t word;
} phase_word;

/* The slots that are left of a phase. A queue that still has an earlier phase's number is full, so
 * nobody has to fill it; one with a later number tells a slow worker that its phase is over. */
typedef union queue_word {
    struct {
        uint64_t number : 30, first : 17, end : 17;
    };
    uint64_t word;
} queue_word;

/* An owner takes the first slot, and others the last, whose task is the shortest. -1 is none. */
static int claim(team_word *queue, phase_word phase, bool own)
{
    queue_word old = {.word = atomic_load_explicit(&queue->value, memory_order_relaxed)};
    while (old.number < phase.number || (old.number == phase.number && old.first < old.end)) {
        queue_word rest =
            old.number == phase.number ? old : (queue_word){{phase.number, 0, phase.slots}};
        const int slot = (int)(own ? rest.first++ : --rest.end);
        if (atomic_compare_exchange_weak_explicit(&queue->value, &old.word, rest.word,
                                                  memory_order_relaxed, memory_order_relaxed))
            return slot;
    }
    return -1;
}

/* Counts finished slots. Returns whether they were the last of the phase. */
static bool finish(team *t, phase_word phase, int group, int slots)
{
    const int64_t all = (int64_t)phase.queues, groups = ceil_div(all, QUEUES_IN_GROUP);
    const range queues = items_of((range){group, group + 1}, QUEUES_IN_GROUP, all);
    return slots > 0 &&
           completes(&t->groups[group], slots, range_length(queues) * (int)phase.slots) &&
           (groups == 1 || completes(&t->finished_groups, 1, groups));
}

/* A worker always looks at the next queue, and goes further only while it finds work. That leaves
 * no queue out, since whoever emptied one has gone on to the one after it. Returns whether this
 * worker closed the phase. */
static bool take_part(team *t, phase_word phase, int worker, double *nanoseconds)
{
    const int queues = (int)phase.queues;
    int last = 0;
    for (int i = 0; i < (phase.fixed ? 1 : queues); i++) {
        const int queue = worker + i < queues ? worker + i : worker + i - queues;
        int taken = 0;
        for (int slot; (slot = claim(&t->queues[queue], phase, i == 0)) >= 0; taken++)
            t->job.run(t->job.context, queues, queue, slot, worker, &last);
        if (taken > 0)
            *nanoseconds += taken * t->slot_nanoseconds;
        else if (i > 0)
            break;
        if (finish(t, phase, queue / QUEUES_IN_GROUP, taken))
            return true;
    }
    return false;
}

static phase_word open_next(team *t, phase_word closed, int worker)
{
    phase_word opened = {{closed.number + 1U}};
    team_phase next;
    if (t->job.next(t->job.context, t->workers, worker, &next)) {
        opened =
            (phase_word){{opened.number, (uint64_t)next.queues, (uint64_t)next.slots, next.fixed}};
        t->slot_nanoseconds = next.nanoseconds / (next.queues * next.slots);
        t->all_nanoseconds += next.nanoseconds;
    }
    atomic_store_explicit(&t->phase, opened.word, memory_order_release);
    return opened;
}

static void relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

/* After a while it offers the core, since the thread that is awaited may need this very one. */
static phase_word await_next(team *t, phase_word current, double *stalled)
{
    enum { TURNS_BEFORE_TIMING = 256, TURNS_BEFORE_YIELDING = 4096 };
    int64_t since = 0;
    phase_word next;
    for (int turns = 0;
         (next.word = atomic_load_explicit(&t->phase, memory_order_acquire)) == current.word;) {
        if (turns == TURNS_BEFORE_YIELDING) {
            sched_yield();
            continue;
        }
        if (++turns == TURNS_BEFORE_TIMING)
            since = tk_nanoseconds();
        relax();
    }
    const int64_t waited = since ? tk_nanoseconds() - since : 0;
    if (waited > STALL_NANOSECONDS)
        *stalled += (double)waited;
    return next;
}

void tk_team_start(team *t, team_job job, int workers, team_word *words)
{
    for (int i = 0; i < team_words(workers); i++)
        atomic_init(&words[i].value, 0);
    *t = (team){job, words, words + workers, workers};
}

void tk_team_work(team *t, int worker)
{
    double done = 0, stalled = 0;
    phase_word phase = {.word = 0};
    phase = worker == 0 ? open_next(t, phase, 0) : await_next(t, phase, &stalled);
    while (phase.queues > 0)
        phase = worker < (int)phase.queues && take_part(t, phase, worker, &done)
                    ? open_next(t, phase, worker)
                    : await_next(t, phase, &stalled);
    if (worker == 0) {
        t->saved = t->all_nanoseconds - done;
        t->stalled = stalled;
    }
}

int64_t tk_nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}
