/* Timing for a set time, with progress and Ctrl-C. */
#ifndef BENCH_MEASURE_TIMING_H
#define BENCH_MEASURE_TIMING_H

#include "bench/base/text.h"
#include "lab/sampling.h"

/* Samples the subjects in turn for about `seconds`, and at least `min_rounds` times each. */
void measure(subject *subjects, int count, double seconds, int min_rounds, bool warm);

/* One line on standard error that is rewritten, if that is a terminal. NULL clears it. */
void show_progress(const char *label, int done, int total, double started);

/* After this, Ctrl-C only cuts sampling short, and a second one ends the program. */
void catch_interrupts(void);
bool interrupted(void);

/* Says how far the work got, and exits as an interrupted program does. */
void exit_if_interrupted(int done, int total);

#endif
