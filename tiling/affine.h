/* What quantising rows and dequantising them share: each channel has a scale and a zero point. */
#ifndef TILING_AFFINE_H
#define TILING_AFFINE_H

#include "tiling/nest.h"
#include "tiling/operator.h"

#define CACHE_DTYPES (DTYPE(INT8) | DTYPE(E4M3FN) | DTYPE(E5M2) | DTYPE(HIFLOAT8))
#define SCALE_DTYPES (DTYPE(F32) | DTYPE(BF16))
#define ZERO_POINT_DTYPES (DTYPE(INT32) | DTYPE(BF16))

/* A block holds the factors of this many channels at most, widened to f32, on its stack. */
enum { HELD_CHANNELS = 2048, HELD_BYTES_PER_CHANNEL = 8 };

/* The widest target's step. A range of channels is a multiple of it. */
enum { CHANNEL_GRAIN = 64 };

/* The tensors that a nest of rows walks. */
enum { AT_SOURCE, AT_TARGET };

typedef struct channel_values {
    tk_dtype dtype; /* TK_NO_DTYPE if there are none */
    int64_t step;   /* in bytes; 0 if one value serves every channel */
} channel_values;

typedef struct affine_tiling {
    int64_t channels;
    int64_t source_bytes, target_bytes; /* of an element */
    int64_t source_step, target_step;   /* between channels */
    channel_values scales, zero_points;

    /* How rows reach the stage. Narrow rows that follow each other in memory go `joined` at a time,
     * as one long row under repeated factors. Other narrow rows, and strided ones, are `gathered`
     * end to end in a tile. */
    int64_t joined;
    int64_t gathered;
    int64_t streaming;

    double vector_ns; /* to convert one */
} affine_tiling;

/* `values` may be absent. */
tk_status tk_check_channel_values(const view *values, const char *name, int64_t channels,
                                  tk_error *error);

/* `rows` is the innermost loop over rows. */
void tk_describe_affine(affine_tiling *a, const plan *p, const view *source, const view *target,
                        const view *scales, const view *zero_points, loop rows, bool divides);

/* The time to convert these rows with their factors at hand, and to bring one channel's to hand. */
double tk_affine_nanoseconds(const affine_tiling *a, const budget *b, int64_t rows);
double tk_hold_nanoseconds(const affine_tiling *a, const budget *b);

extern const tk_choice tk_cache_choices[], tk_float_choices[], tk_scale_choices[],
    tk_zero_point_choices[];

#endif
