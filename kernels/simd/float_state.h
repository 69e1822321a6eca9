/* The floating-point guard: the library's arithmetic neither uses nor changes the caller's state.
 *
 * Inside the guard, rounding is to nearest, subnormals are kept and no exception traps. Leaving it
 * puts back the control word and the flags. Guarded work must be behind a call that is not inlined,
 * as compilers move arithmetic across these instructions. */
#ifndef KERNELS_SIMD_FLOAT_STATE_H
#define KERNELS_SIMD_FLOAT_STATE_H

#include <stdint.h>

#if defined(__x86_64__)
#include <xmmintrin.h>

typedef unsigned float_state;

enum { MXCSR_FLAGS = 0x3F, MXCSR_DEFAULT = 0x1F80 };

/* Writing the register is slow, and rarely needed: the inexact flag is almost always up already. */
static inline float_state float_state_enter(void)
{
    const float_state saved = _mm_getcsr();
    if ((saved & ~(unsigned)MXCSR_FLAGS) != MXCSR_DEFAULT)
        _mm_setcsr(MXCSR_DEFAULT);
    return saved;
}

static inline void float_state_leave(float_state saved)
{
    if (_mm_getcsr() != saved)
        _mm_setcsr(saved);
}

#elif defined(__aarch64__)

typedef struct float_state {
    uint64_t control, flags;
} float_state;

static inline float_state float_state_enter(void)
{
    float_state saved;
    __asm__ volatile("mrs %0, fpcr\n\tmrs %1, fpsr" : "=r"(saved.control), "=r"(saved.flags));
    if (saved.control != 0)
        __asm__ volatile("msr fpcr, xzr" ::: "memory");
    return saved;
}

static inline void float_state_leave(float_state saved)
{
    if (saved.control != 0)
        __asm__ volatile("msr fpcr, %0" ::"r"(saved.control) : "memory");
    __asm__ volatile("msr fpsr, %0" ::"r"(saved.flags) : "memory");
}

#else
#include <fenv.h>

typedef fenv_t float_state;

static inline float_state float_state_enter(void)
{
    float_state saved;
    fegetenv(&saved);
    fesetenv(FE_DFL_ENV);
    return saved;
}

static inline void float_state_leave(float_state saved)
{
    fesetenv(&saved);
}

#endif
#endif
