#include "dispatch/limits/rates.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "dispatch/limits/memory_loop.h"
#include "dispatch/threads.h"
#include "tilekey/machine.h"

enum { TRIALS = 12, LEAST_BYTES = 16 << 20, HUGE_PAGE = 2 << 20 };

/* Each is a phase in which every worker does `amount` of work. Number 0 only prepares. */
typedef struct trials {
    double amount;
    char *memory;
    int64_t share_bytes;
    multiplier multiplier;

    int number;
    int64_t start;
    double best_rate;
} trials;

static bool next_trial(void *context, int workers, int worker, team_phase *phase)
{
    (void)worker;
    trials *t = context;
    const int64_t now = tk_nanoseconds();
    if (t->number > 0)
        t->best_rate = fmax(t->best_rate, t->amount * workers / (double)(now - t->start));
    t->start = now;
    *phase = (team_phase){workers, 1, .fixed = true};
    return ++t->number <= TRIALS;
}

/* A worker is the first to touch its share, which therefore lies in its own socket's memory. */
static void read_share(const void *context, int queues, int queue, int slot, int worker, int *last)
{
    (void)queues, (void)slot, (void)worker, (void)last;
    const trials *t = context;
    char *share = t->memory + queue * t->share_bytes;
    if (t->number == 0)
        memset(share, 1, (size_t)t->share_bytes);
    const loop_style style = {1 << t->number % 4, .prefetch = t->number % 3 > 0};
    for (int64_t left = (int64_t)t->amount; left > 0; left -= t->share_bytes)
        tk_move_granules(share, 0, share, t->share_bytes / GRANULE, style);
}

static int64_t share_bytes(memory_level level, int threads)
{
    const int64_t l2 = tk_cache_bytes(2), l3 = tk_cache_bytes(3);
    if (level == IN_L2)
        return l2 / 2;
    return level == IN_L3 ? max64(l2, min64(8 * l2, l3 / 2 / threads))
                          : max64(LEAST_BYTES, min64(8 * l3, INT64_C(1) << 30) / threads);
}

double tk_reading_rate(memory_level level, int threads)
{
    const int64_t share = round_up(share_bytes(level, threads), GRANULE);
    const size_t bytes = (size_t)round_up(share * threads, HUGE_PAGE);
    trials t = {(double)round_up(LEAST_BYTES, share), aligned_alloc(HUGE_PAGE, bytes), share,
                .number = -1};
    if (!t.memory)
        return 0;
    madvise(t.memory, bytes, MADV_HUGEPAGE);
    tk_with_team((team_job){next_trial, read_share, &t}, threads, true);
    free(t.memory);
    return t.best_rate;
}

static void multiply(const void *context, int queues, int queue, int slot, int worker, int *last)
{
    (void)queues, (void)queue, (void)slot, (void)worker, (void)last;
    const trials *t = context;
    t->multiplier.loop(t->multiplier.kind, t->amount);
}

double tk_multiplying_rate(multiplier m, int threads)
{
    trials t = {5e7, .multiplier = m, .number = -1};
    tk_with_team((team_job){next_trial, multiply, &t}, threads, true);
    return t.best_rate;
}
