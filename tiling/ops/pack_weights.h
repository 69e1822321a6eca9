/* pack_weights's key and tiling struct. */
#ifndef TILING_OPS_PACK_WEIGHTS_H
#define TILING_OPS_PACK_WEIGHTS_H

#include "tiling/shared/packed_weights.h"

enum { PACK_WEIGHT, PACK_SCALES, PACK_ZERO_POINTS, PACK_PACKED, PACK_PACKING };

typedef enum weight_form { FROM_FLOATS, FROM_GGML, FROM_CODES } weight_form;

enum {
    PACK_LAYOUT_SHIFT = KEY_FIELDS_SHIFT,
    PACK_FORM_SHIFT = PACK_LAYOUT_SHIFT + 6,
    PACK_DTYPE_SHIFT = PACK_FORM_SHIFT + 2
};

/* The fields that choose the stage. */
#define PACK_KEY(layout, form) \
    (KEY_FIELD(PACK_LAYOUT_SHIFT, layout) | KEY_FIELD(PACK_FORM_SHIFT, form))

/* An input as [experts, outputs, columns], with strides in bytes. */
typedef struct pack_input {
    tk_dtype dtype; /* TK_NO_DTYPE if it is absent */
    int64_t expert_stride, row_stride, stride;
} pack_input;

typedef struct pack_tiling {
    packed_shape w;
    weight_form form;
    pack_input inputs[3];   /* by PACK_WEIGHT and the rest */
    int64_t packing_stride; /* 0 if there is no such output */
} pack_tiling;

_Static_assert(sizeof(pack_tiling) <= MAX_TILING_BYTES, "a tiling struct must fit in a plan");

#endif
