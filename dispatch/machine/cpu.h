/* What the CPU can run. */
#ifndef DISPATCH_MACHINE_CPU_H
#define DISPATCH_MACHINE_CPU_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* As meson.build names them. */
enum {
    FEATURE_AVX2 = 1 << 0,
    FEATURE_FMA = 1 << 1,
    FEATURE_F16C = 1 << 2,
    FEATURE_POPCNT = 1 << 3,
    FEATURE_BMI = 1 << 4,
    FEATURE_BMI2 = 1 << 5,
    FEATURE_AVX512F = 1 << 6,
    FEATURE_AVX512BW = 1 << 7,
    FEATURE_AVX512DQ = 1 << 8,
    FEATURE_AVX512VL = 1 << 9,
    FEATURE_AVX512_VNNI = 1 << 10,
    FEATURE_AVX_VNNI = 1 << 11,
    FEATURE_DOTPROD = 1 << 12,
    FEATURE_I8MM = 1 << 13,
};

/* The registers that x86 features are read from. */
typedef struct x86_report {
    uint32_t leaf1_ecx, leaf7_ebx;
    uint64_t xcr0; /* which registers the operating system saves */
    uint32_t leaf7_ecx, leaf7_1_eax;
} x86_report;

/* The features that the CPU has and the operating system supports. */
unsigned tk_x86_features(x86_report report);
unsigned tk_cpu_features(void);

void tk_read_cpu_name(char *name, size_t size);

/* Whether one core writes to memory faster with ordinary stores than with streaming ones. */
bool tk_cpu_streams_slowly(void);

/* Whether memset clears lines that are not in L2 much faster than vector stores do. */
bool tk_cpu_clears_fast(void);

/* Whether AVX-512's compressing stores are microcode, which makes a sort several times slower. */
bool tk_cpu_compresses_slowly(void);

bool tk_cpu_is_zen_3_or_later(void);

/* What the CPU itself says of its data cache at a level, or 0. */
int64_t tk_cpu_cache_bytes(int level);

#endif
