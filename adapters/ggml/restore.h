/* From ggml's bytes to packed weights, and back. `shape` is K, N and the number of experts. */
#ifndef ADAPTERS_GGML_RESTORE_H
#define ADAPTERS_GGML_RESTORE_H

#include "host.h"

tk_status pack_ggml(const tk_layout_info *layout, const void *bytes, const int64_t *shape,
                    void *packed, tk_error *error);

/* Writes `size` of the original bytes, from `offset` on. It is slow, and seldom needed. Returns
 * false if there is no memory. */
bool restore_ggml(const tk_layout_info *layout, const void *packed, const int64_t *shape, void *to,
                  size_t offset, size_t size);

#endif
