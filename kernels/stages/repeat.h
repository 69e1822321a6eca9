/* Repeating each element of a vector. */
#ifndef KERNELS_STAGES_REPEAT_H
#define KERNELS_STAGES_REPEAT_H

#include "kernels/repeat.h"
#include "kernels/stages/steps.h"

/* Vector k of those that `source` becomes. */
INLINE vu8 repeated(const repeater *r, vu8 source, int64_t k)
{
    return vu8_gather(source, (vu32)vu8_load(r->words, k), vu8_load(r->bytes, k));
}

#endif
