/* The search for scales, one value at a time, as kernels/pack_weights/search.h describes it. */
#ifndef TESTS_REFERENCE_SCALE_SEARCH_H
#define TESTS_REFERENCE_SCALE_SEARCH_H

#include "tests/reference/packed.h"

/* Packs the group of output n that starts at `first`, into bytes that are zero. It may change v. */
void search_group(const packed *w, int64_t n, int64_t first, float *v);

#endif
