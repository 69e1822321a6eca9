/* Highway's VQSort behind a C ABI. Keys are plain unsigned integers, so that NaN and -0 never
 * depend on Highway. It may touch up to SORT_PADDING bytes after the keys. */
#ifndef KERNELS_HWY_SORT_H
#define KERNELS_HWY_SORT_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { SORT_PADDING = 256 };

void tk_sort_32(uint32_t *keys, int64_t count);
void tk_sort_64(uint64_t *keys, int64_t count);

/* Keeps Highway off AVX-512, in the whole process, if it would use those stores there. */
void tk_sort_without_compressing_stores(void);

const char *tk_sort_target(void);

#ifdef __cplusplus
}
#endif

#endif
