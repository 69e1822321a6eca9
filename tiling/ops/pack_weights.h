/* pack_weights's key and tiling struct. */
#ifndef TILING_OPS_PACK_WEIGHTS_H
#define TILING_OPS_PACK_WEIGHTS_H

#include "tilekey/pack_weights.h"
#include "tiling/shared/operand.h"
#include "tiling/shared/packed_weights.h"

typedef enum weight_form { FROM_FLOATS, FROM_GGML, FROM_CODES } weight_form;

enum {
    PACK_LAYOUT_SHIFT = KEY_FIELDS_SHIFT,
    PACK_FORM_SHIFT = PACK_LAYOUT_SHIFT + 6,
    PACK_DTYPE_SHIFT = PACK_FORM_SHIFT + 2
};

/* The fields that choose the stage. */
#define PACK_KEY(layout, form) \
    (KEY_FIELD(PACK_LAYOUT_SHIFT, layout) | KEY_FIELD(PACK_FORM_SHIFT, form))

/* A search tries so many scales, each of which takes half as long as quantising does. */
enum { SEARCH_CANDIDATES = 16 };

/* The dimensions that each input is given, whichever it has. */
enum { ALONG_EXPERTS, ALONG_OUTPUTS, ALONG_COLUMNS };

typedef struct pack_tiling {
    packed_shape w;
    weight_form form;
    operand inputs[3];      /* by TK_PACK_WEIGHTS_WEIGHT and the rest */
    int64_t packing_stride; /* 0 if there is no such output */
} pack_tiling;

_Static_assert(sizeof(pack_tiling) <= MAX_TILING_BYTES, "a tiling struct must fit in a plan");

#endif
