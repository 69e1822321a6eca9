/* sample's key and tiling struct. */
#ifndef TILING_OPS_SAMPLE_H
#define TILING_OPS_SAMPLE_H

#include "tilekey/sample.h"
#include "tiling/planner/operator.h"
#include "tiling/shared/operand.h"

enum { SAMPLE_LOGITS_SHIFT = KEY_FIELDS_SHIFT, SAMPLE_LOGPROBS_SHIFT = SAMPLE_LOGITS_SHIFT + 6 };
enum { MAX_VOCABULARY = 1 << 24, MAX_TOP_N = 1024 };
enum { LIST_PADDING = 64 }; /* a list is whole steps on every target */

typedef struct sample_tiling {
    int64_t rows, vocabulary, top_n;
    int64_t list_bytes; /* each worker has three lists of int32 in the workspace */
    operand tensors[TK_SAMPLE_RANKS + 1];
} sample_tiling;

_Static_assert(sizeof(sample_tiling) <= MAX_TILING_BYTES, "a tiling struct must fit in a plan");

#endif
