/* When each block of one run started and ended, and on which thread. */
#ifndef BENCH_MEASURE_TIMELINE_H
#define BENCH_MEASURE_TIMELINE_H

#include "lab/rotation.h"

/* Writes the member "timeline": of several runs, the one of median length. */
void timeline_as_json(const contender *c);

#endif
