#include "bench/measure/timeline.h"

#include <stdlib.h>

#include "bench/base/memory.h"
#include "bench/io/json.h"
#include "bench/measure/timing.h"

enum { RUNS = 7 };

typedef struct stretch {
    int thread;
    double start, end;
} stretch;

/* A stretch for each block of each phase. Returns the run's length. */
static double record(stretch *stretches, const contender *c)
{
    tk_call call;
    contender_bind(&call, c, c->turns->sets->buffers, NULL);
    const int blocks = tk_plan_blocks(&c->plan), workers = tk_plan_workers(&c->plan);
    const double start = now();
    for (int phase = 0; phase < tk_plan_phases(&c->plan); phase++) {
#ifdef _OPENMP
#pragma omp parallel for num_threads(workers) schedule(static)
#endif
        for (int worker = 0; worker < workers; worker++) {
            for (int block = worker; block < blocks; block += workers) {
                const double before = now();
                tk_run_block(&call, phase, block, worker);
                stretches[phase * blocks + block] =
                    (stretch){worker, before - start, now() - start};
            }
        }
    }
    return now() - start;
}

void timeline_as_json(const contender *c)
{
    const int blocks = tk_plan_blocks(&c->plan), count = tk_plan_phases(&c->plan) * blocks;
    stretch *runs = allocate((int64_t)sizeof *runs * RUNS * count);
    double lengths[RUNS];
    for (int run = 0; run < RUNS; run++)
        lengths[run] = record(&runs[(size_t)run * count], c);
    int median = 0;
    for (int run = 0; run < RUNS; run++) {
        int shorter = 0;
        for (int other = 0; other < RUNS; other++)
            shorter += lengths[other] < lengths[run];
        median = shorter == RUNS / 2 ? run : median;
    }

    json_array("timeline");
    for (int i = 0; i < count; i++) {
        const stretch *s = &runs[median * count + i];
        json_object(NULL);
        json_integer("phase", i / blocks);
        json_integer("block", i % blocks);
        json_integer("thread", s->thread);
        json_real("start", s->start);
        json_real("end", s->end);
        json_close();
    }
    json_close();
    free(runs);
}
