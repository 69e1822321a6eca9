#include "dispatch/machine/cpu.h"

#include <stdio.h>
#include <string.h>

#include "config.h"

enum {
    OSXSAVE_BIT = 27,
    AVX_BIT = 28,
    XCR0_AVX = 0x06,   /* XMM and YMM */
    XCR0_AVX512 = 0xE6 /* also the masks, the top of ZMM0-15, and ZMM16-31 */
};

static unsigned feature_if(uint32_t word, int bit, unsigned feature)
{
    return word >> bit & 1 ? feature : 0;
}

unsigned tk_x86_features(x86_report r)
{
    unsigned features = feature_if(r.leaf1_ecx, 23, FEATURE_POPCNT) |
                        feature_if(r.leaf7_ebx, 3, FEATURE_BMI) |
                        feature_if(r.leaf7_ebx, 8, FEATURE_BMI2);
    if (!(r.leaf1_ecx >> AVX_BIT & 1) || (r.xcr0 & XCR0_AVX) != XCR0_AVX)
        return features;
    features |=
        feature_if(r.leaf7_ebx, 5, FEATURE_AVX2) | feature_if(r.leaf1_ecx, 12, FEATURE_FMA) |
        feature_if(r.leaf1_ecx, 29, FEATURE_F16C) | feature_if(r.leaf7_1_eax, 4, FEATURE_AVX_VNNI);
    if ((r.xcr0 & XCR0_AVX512) != XCR0_AVX512)
        return features;
    return features | feature_if(r.leaf7_ebx, 16, FEATURE_AVX512F) |
           feature_if(r.leaf7_ebx, 17, FEATURE_AVX512DQ) |
           feature_if(r.leaf7_ebx, 30, FEATURE_AVX512BW) |
           feature_if(r.leaf7_ebx, 31, FEATURE_AVX512VL) |
           feature_if(r.leaf7_ecx, 11, FEATURE_AVX512_VNNI);
}

#ifdef __x86_64__
#include <cpuid.h>

typedef struct registers {
    unsigned eax, ebx, ecx, edx;
} registers;

/* All zero for a leaf that the CPU does not have. */
static registers cpuid(unsigned leaf, unsigned subleaf)
{
    registers r = {0};
    __get_cpuid_count(leaf, subleaf, &r.eax, &r.ebx, &r.ecx, &r.edx);
    return r;
}

unsigned tk_cpu_features(void)
{
    const registers leaf7 = cpuid(7, 0); /* eax is its last subleaf */
    x86_report report = {.leaf1_ecx = cpuid(1, 0).ecx,
                         .leaf7_ebx = leaf7.ebx,
                         .leaf7_ecx = leaf7.ecx,
                         .leaf7_1_eax = leaf7.eax >= 1 ? cpuid(7, 1).eax : 0};
    if (report.leaf1_ecx >> OSXSAVE_BIT & 1) {
        uint32_t low, high;
        __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
        report.xcr0 = (uint64_t)high << 32 | low;
    }
    return tk_x86_features(report);
}

static unsigned family_of(unsigned signature)
{
    return (signature >> 8 & 15) + (signature >> 20 & 255);
}

void tk_read_cpu_name(char *name, size_t size)
{
    const registers brand[4] = {cpuid(0x80000002, 0), cpuid(0x80000003, 0), cpuid(0x80000004, 0)};
    const char *text = (const char *)brand + strspn((const char *)brand, " ");
    int length = (int)strlen(text);
    while (length > 0 && text[length - 1] == ' ')
        length--;
    /* Virtual machines often give one name to several generations. */
    const unsigned signature = cpuid(1, 0).eax;
    snprintf(name, size, "%.*s (family %u, model %u)", length, text, family_of(signature),
             (signature >> 4 & 15) | (signature >> 12 & 0xF0));
}

/* Family 6, model 85: the Xeons of Skylake, Cascade Lake and Cooper Lake. */
bool tk_cpu_streams_slowly(void)
{
    return (cpuid(1, 0).eax & 0xFFF0FF0) == 0x50650;
}

/* Family 26 and later: AMD's, from Zen 5 on. */
bool tk_cpu_clears_fast(void)
{
    return family_of(cpuid(1, 0).eax) >= 26;
}

/* Family 25: AMD's Zen 4, and Zen 3, which has no AVX-512. */
bool tk_cpu_compresses_slowly(void)
{
    return family_of(cpuid(1, 0).eax) == 25;
}

bool tk_cpu_is_zen_3_or_later(void)
{
    return family_of(cpuid(1, 0).eax) >= 25;
}

/* Intel lists its caches in leaf 4 and AMD in leaf 0x8000001D, in the same form. */
int64_t tk_cpu_cache_bytes(int level)
{
    enum { NO_MORE = 0, INSTRUCTIONS = 2, MAX_CACHES = 8 };
    const unsigned leaf = cpuid(4, 0).eax & 31 ? 4 : 0x8000001D;
    for (unsigned i = 0; i < MAX_CACHES; i++) {
        const registers r = cpuid(leaf, i);
        if ((r.eax & 31) == NO_MORE)
            break;
        const int64_t ways = (r.ebx >> 22) + 1, partitions = (r.ebx >> 12 & 1023) + 1;
        if ((r.eax & 31) != INSTRUCTIONS && (int)(r.eax >> 5 & 7) == level)
            return ways * partitions * ((r.ebx & 4095) + 1) * ((int64_t)r.ecx + 1);
    }
    return 0;
}

#else
#include <sys/auxv.h>

/* NEON itself is part of AArch64's baseline. */
unsigned tk_cpu_features(void)
{
#ifdef __aarch64__
    enum { ASIMDDP_BIT = 20, I8MM_BIT = 13 }; /* Linux's; a C library may be too old to name them */
    return feature_if((uint32_t)getauxval(AT_HWCAP), ASIMDDP_BIT, FEATURE_DOTPROD) |
           feature_if((uint32_t)getauxval(AT_HWCAP2), I8MM_BIT, FEATURE_I8MM);
#else
    return 0;
#endif
}

void tk_read_cpu_name(char *name, size_t size)
{
    char id[32] = "";
    FILE *file = fopen("/sys/devices/system/cpu/cpu0/regs/identification/midr_el1", "re");
    const bool known = file && fscanf(file, "%31s", id) == 1;
    if (file)
        fclose(file);
    snprintf(name, size, "%s%s%s", TK_CPU_FAMILY, known ? " " : "", id);
}

bool tk_cpu_streams_slowly(void)
{
    return false;
}

bool tk_cpu_clears_fast(void)
{
    return false;
}

bool tk_cpu_compresses_slowly(void)
{
    return false;
}

bool tk_cpu_is_zen_3_or_later(void)
{
    return false;
}

int64_t tk_cpu_cache_bytes(int level)
{
    (void)level;
    return 0;
}

#endif
