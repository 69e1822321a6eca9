#include "lab/counters.h"

#include <linux/perf_event.h>
#include <math.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

const char *const counter_names[] = {"cycles", "instructions", "cache_misses", "page_faults"};

static const struct {
    uint32_t type, event;
} events[COUNTERS] = {
    {PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES},
    {PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS},
    {PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_MISSES},
    {PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS},
};

/* A pinned counter that cannot stay on the CPU fails to be read, and so is never partly counted. */
counters counters_open(void)
{
    counters c;
    for (int i = 0; i < COUNTERS; i++) {
        struct perf_event_attr wanted = {.type = events[i].type,
                                         .size = sizeof wanted,
                                         .config = events[i].event,
                                         .pinned = 1,
                                         .exclude_kernel = 1,
                                         .exclude_hv = 1};
        c.files[i] = (int)syscall(SYS_perf_event_open, &wanted, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
    }
    return c;
}

void counters_close(const counters *c)
{
    for (int i = 0; i < COUNTERS; i++)
        if (c->files[i] >= 0)
            close(c->files[i]);
}

void counters_add(const counters *c, double totals[COUNTERS], double sign)
{
    for (int i = 0; i < COUNTERS; i++) {
        uint64_t count;
        const ssize_t got = c->files[i] >= 0 ? read(c->files[i], &count, sizeof count) : 0;
        totals[i] += got == sizeof count ? sign * (double)count : NAN;
    }
}
