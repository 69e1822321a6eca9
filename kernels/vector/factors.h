/* Scales and offsets, as a stage reads them. */
#ifndef KERNELS_VECTOR_FACTORS_H
#define KERNELS_VECTOR_FACTORS_H

#include <stdint.h>

/* Values that a stage multiplies by, or adds. The step that starts at column i reads from
 * values[i & wrap]. So with a wrap of 0, one value repeated for the widest step serves any run. */
typedef struct factors {
    const float *values;
    int64_t wrap;
} factors;

enum { WIDEST_STEP = 64 };

#endif
