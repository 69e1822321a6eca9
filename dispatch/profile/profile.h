#ifndef DISPATCH_PROFILE_PROFILE_H
#define DISPATCH_PROFILE_PROFILE_H

#include "dispatch/limits/rates.h"
#include "dispatch/program/program.h"
#include "dispatch/target.h"
#include "tilekey/profile.h"
#include "tiling/planner/tuning_table.h"

enum { MAX_LINES = 1024, MAX_NAMES = 4096, NAME_BYTES = 32 };

/* What like steps have in common. It has no padding, and compares as memory. */
typedef struct likeness {
    const operator_def *op;
    uint64_t key;
    int64_t shape[TK_MAX_RANK];
    int64_t rank, blocks, workers;
    const char *isa;
    char name[NAME_BYTES];
} likeness;

typedef struct line {
    likeness like;
    const char *split, *format;
    tuning_key tuned_by;
    memory_level level;
    multiplier multiplier;

    int64_t count;
    double nanoseconds, waiting, bytes, multiply_adds;

    bool has_rates;
    double reading_rate, multiplying_rate;
} line;

/* Something that took time: a piece of a step, or a phase. */
typedef struct span {
    int64_t start, end;
    int32_t phase, line, call, queue;
} span;

enum { NO_QUEUE = -1 };

/* A ring of the latest spans. Only one thread at a time writes to it. */
typedef struct track {
    _Alignas(CACHE_LINE) span *spans;
    int64_t count; /* since the start */
} track;

struct tk_profile {
    track phases, workers[TK_MAX_THREADS];
    int worker_count, ring_length;

    bool modelled;
    int64_t runs, phase_count;
    double nanoseconds;

    int line_count, name_count;
    line lines[MAX_LINES + OPERATOR_COUNT];
    const void *named[MAX_NAMES];
    char names[MAX_NAMES][NAME_BYTES];
};

/* The line of a step, which is made if it is new. The search starts from line `near`. */
int tk_line_of(tk_profile *profile, const step *s, int workers, int near);

/* Adds one run of a phase that took `nanoseconds`. Its steps have these lines and times. */
void tk_add_phase(tk_profile *profile, const tk_program *g, const program_phase *phase,
                  const int *lines, const double *times, double nanoseconds);

/* "matmul ffn_down", and "1x4096x14336 q4_K". */
phrase tk_step_phrase(const line *l);
phrase tk_lengths_phrase(const line *l);

#endif
