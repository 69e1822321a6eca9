/* The vector layer's operations on arrays, for each target. Counts are multiples of 64. */
#ifndef TESTS_HARNESS_PROBES_H
#define TESTS_HARNESS_PROBES_H

#include "tests/harness/targets.h"
#include "tilekey/swiglu_quant.h"

typedef struct probes {
    const char *target;
    int vector_bytes;
    void (*fma)(float *out, const float *a, const float *b, const float *c, int64_t count);
    void (*gate)(float *out, const float *a, tk_gate gate, int64_t count); /* with its defaults */
    void (*round)(int32_t *out, const float *in, int64_t count);
    void (*to_int8)(int8_t *out, const float *in, int64_t count);
    void (*widen)(float *out, const uint16_t *in, tk_dtype dtype, int64_t count);
    void (*to_f16)(uint16_t *out, const float *in, int64_t count);
    void (*stream)(void *to, const void *from, int64_t bytes);

    /* Takes under four vectors' bytes through a padded copy. Returns whether the padding was zero.
     */
    bool (*tail)(void *to, const void *from, int64_t bytes);
} probes;

/* For the test targets that are not built over another; NULL past the last. */
const probes *probes_at(int index);

#endif
