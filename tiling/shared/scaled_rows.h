/* What quantising rows and dequantising them share: each element has a scale and a zero point,
 * those of its channel or of its row. */
#ifndef TILING_SHARED_SCALED_ROWS_H
#define TILING_SHARED_SCALED_ROWS_H

#include "tiling/base/loops.h"
#include "tiling/planner/operator.h"
#include "tiling/shared/scale_rule.h"

#define CACHE_DTYPES (DTYPE(INT8) | DTYPE(E4M3FN) | DTYPE(E5M2) | DTYPE(HIFLOAT8))
#define UNSCALED_CACHE_DTYPES                                          \
    (FLOAT_DTYPES | DTYPE(Q8_0) | DTYPE(Q4_0)) /* need no other tensor \
                                                */
#define ANY_CACHE_DTYPES (CACHE_DTYPES | UNSCALED_CACHE_DTYPES)
#define SCALE_DTYPES (DTYPE(F32) | DTYPE(BF16))
#define ZERO_POINT_DTYPES (DTYPE(INT32) | DTYPE(BF16))

/* A block holds the factors of this many channels at most, widened to f32, on its stack. */
enum { HELD_CHANNELS = 2048, HELD_BYTES_PER_CHANNEL = 8 };

/* The widest target's step. A range of channels is a multiple of it. */
enum { CHANNEL_GRAIN = 64 };

/* The tensors that the loops over rows walk. */
enum { AT_SRC, AT_DST, AT_SCALES, AT_ZERO_POINTS };

/* A measured scale is found from its row, and then written to the tensor of scales. */
typedef enum scale_form { PER_CHANNEL, PER_ROW, MEASURED } scale_form;

typedef struct channel_values {
    tk_dtype dtype; /* TK_NO_DTYPE if there are none */
    int64_t stride; /* between channels, in bytes; 0 if one value serves them all */
} channel_values;

typedef struct scaled_rows_tiling {
    int64_t channels;
    int64_t src_bytes, dst_bytes;   /* of an element */
    int64_t src_stride, dst_stride; /* between channels */
    int dst_shift; /* a destination of blocks has those for elements, of 2^this channels each */
    scale_form form;
    channel_values scales, zero_points;
    scale_rule rule; /* if they are measured */

    /* How rows reach the stage. Narrow rows that follow each other in memory go `joined` at a time,
     * as one long row under repeated factors. Other narrow rows are `gathered` end to end in a
     * tile. `strided` ones are copied through a tile, some at a time. */
    int64_t joined, gathered, strided;
    int64_t streaming;

    double vector_ns; /* to convert one */
} scaled_rows_tiling;

static inline int64_t bytes_of_row(const view *v)
{
    const tk_dtype_info *type = &dtype_table[v->dtype];
    return (last_length(v) >> __builtin_ctz((unsigned)type->elements)) * type->bytes;
}

/* `values` may be absent. */
tk_status tk_check_channel_values(const view *values, const char *name, int64_t channels,
                                  tk_error *error);

/* The same for values that broadcast to a shape. `spans` says what that shape counts. */
tk_status tk_check_row_values(const view *values, const char *name, int rank, const int64_t *shape,
                              const char *spans, tk_error *error);

/* The stride of such values along dimension d of that shape. */
static inline int64_t broadcast_stride(const view *values, int rank, int d)
{
    const int own = d - (rank - values->rank);
    return own >= 0 && values->shape[own] > 1 ? values->stride[own] : 0;
}

/* `tensors` go by AT_SRC and the rest, and `rows` is the innermost loop over rows. */
void tk_describe_scaled_rows(scaled_rows_tiling *a, const plan *p,
                             const view *const tensors[LOOP_TENSORS], scale_form form,
                             const loop *rows, bool divides);

/* The time to convert these rows with their factors at hand, and to bring one channel's to hand. */
double tk_scaled_rows_nanoseconds(const scaled_rows_tiling *a, const budget *b, int64_t rows);
double tk_hold_nanoseconds(const scaled_rows_tiling *a, const budget *b);

extern const tk_choice tk_cache_choices[], tk_float_choices[], tk_scale_choices[],
    tk_zero_point_choices[];

#endif
