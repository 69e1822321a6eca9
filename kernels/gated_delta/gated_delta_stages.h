/* gated_delta's stages. They work on a chunk: a few tokens of one head, as rows of f32. */
#ifndef KERNELS_GATED_DELTA_GATED_DELTA_STAGES_H
#define KERNELS_GATED_DELTA_GATED_DELTA_STAGES_H

#include "kernels/shared/float_rows/float_rows.h"
#include "tiling/ops/gated_delta.h"

typedef struct delta_chunk {
    int64_t tokens;
    int64_t width, height; /* the columns of the state, and those of its rows that the task has */
    float *q, *k;          /* [tokens, width] */
    float *v, *out;        /* [tokens, height] */
    float scale;
    float decay[DELTA_CHUNK], beta[DELTA_CHUNK];
} delta_chunk;

typedef struct gated_delta_stages {
    const float_row_stages *floats;
    void (*normalize)(float *row, int64_t count, float eps);
    void (*activate_gates)(delta_chunk *chunk, float g_scale, float g_bias);
    void (*exponentiate)(delta_chunk *chunk); /* `decay` holds g until then */

    /* Takes the state through the chunk's tokens, and fills `out`. It changes `v`. */
    void (*advance)(const delta_chunk *chunk, char *state, int64_t stride);
} gated_delta_stages;

extern const driver tk_gated_delta_driver;

#endif
