/* The end of a block's streaming stores. Unlike simd.h, this needs no target. */
#ifndef KERNELS_SIMD_FENCE_H
#define KERNELS_SIMD_FENCE_H

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

/* Streaming stores are not ordered with others, not even with those that release a barrier. Only
 * the x86 targets make them. */
static inline void stream_fence(void)
{
#ifdef __x86_64__
    _mm_sfence();
#endif
}

#endif
