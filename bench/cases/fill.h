/* Made-up data, the same on every run. */
#ifndef BENCH_CASES_FILL_H
#define BENCH_CASES_FILL_H

#include "bench/base/text.h"

/* Fills a contiguous tensor by a recipe, "NAME" or "NAME=NUMBER"; "" is "random". */
void fill_tensor(const tk_tensor *tensor, const char *recipe, uint64_t seed);

void print_fill_help(void);

#endif
