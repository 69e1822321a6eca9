/* The memory limit: the fastest plain loop that reads and writes as many bytes as a call does. */
#ifndef BENCH_MEASURE_LIMIT_H
#define BENCH_MEASURE_LIMIT_H

#include "bench/base/text.h"

typedef struct limit {
    int64_t bytes_read, bytes_written;
    bool in_place;  /* what is written was just read */
    int copies;     /* of the buffers, which are used in turn */
    int threads;    /* at most */
    bool only_libc; /* memcpy and memset, even where a loop is faster */
    bool zeros;     /* are what is written; some memory systems move them faster than other data */

    char *memory;
    int64_t next_copy;
    int method, team; /* the winners */
} limit;

/* For a call of this plan. */
limit limit_of(const tk_operator *op, const tk_plan *plan, bool in_place, int copies, int threads);

/* Allocates the buffers and tries every method for the fastest. */
void limit_prepare(limit *l, bool warm);
void limit_call(void *l);
const char *limit_method(const limit *l);
void limit_free(limit *l);

#endif
