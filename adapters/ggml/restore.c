/* Packing only moves bits, and flips some, in the same way for each block of a panel's rows. So no
 * format needs code of its own to undo it: pack a few patterns, and see where each bit went. */
#include "restore.h"

enum { PANEL = 16 };

static int64_t packed_bytes(const tk_layout_info *layout, int64_t n, int64_t k)
{
    int64_t bytes = 0;
    tk_packed_bytes(&(const tk_packing){layout->layout, .n = tk_integer(n), .k = tk_integer(k)},
                    &bytes, NULL);
    return bytes;
}

static int64_t panel_bytes(const tk_layout_info *layout, int64_t k)
{
    return packed_bytes(layout, PANEL + PANEL, k) - packed_bytes(layout, PANEL, k);
}

tk_status pack_ggml(const tk_layout_info *layout, const void *bytes, const int64_t *shape,
                    void *packed, tk_error *error)
{
    const int64_t k = shape[0], n = shape[1], experts = shape[2];
    const tk_tensor to = tk_matrix(packed, TK_UINT8, experts, packed_bytes(layout, n, k));
    tk_tensor from = tk_tensor_of((void *)bytes, TK_UINT8, 3, LIST(experts, n, k), NULL);
    tk_pack_weights_args args = {sizeof args, .weight = &from, .packed = &to};
    if (layout->from_ggml) {
        from.shape[2] = k / layout->block_length * layout->ggml_bytes;
        args.source = layout->layout;
    } else {
        from.dtype = tk_dtype_named(layout->name);
    }
    return tk_pack_weights(&args, NULL, error);
}

static int bit_at(const uint8_t *bytes, int64_t bit)
{
    return bytes[bit / 8] >> bit % 8 & 1;
}

/* For one block of each of a panel's rows. */
typedef struct bit_map {
    int32_t *places;  /* for each bit of the original, a packed bit that has it */
    int32_t *sources; /* for each packed bit, 1 more than the number of its original, or 0 */
    uint8_t *zeros;   /* what zeros are packed as */
} bit_map;

/* Pattern d has digit d of each bit's number, counted from 1. The caller frees `places`. */
static bit_map map_bits(const tk_layout_info *layout)
{
    const int64_t shape[] = {layout->block_length, PANEL, 1};
    const size_t size = (size_t)PANEL * (size_t)layout->ggml_bytes,
                 packed_size = (size_t)packed_bytes(layout, PANEL, layout->block_length);
    int32_t *places = calloc(size + packed_size, 8 * sizeof *places + 2);
    if (!places)
        return (bit_map){NULL};
    const bit_map map = {places, places + 8 * size, (uint8_t *)(places + 8 * (size + packed_size))};
    uint8_t *packed = map.zeros + packed_size, *pattern = packed + packed_size;
    if (!layout->from_ggml) { /* floats stay as they are, but a pattern could be a NaN */
        for (size_t bit = 0; bit < 8 * size; bit++)
            places[bit] = (int32_t)bit;
        return map;
    }
    tk_status status = pack_ggml(layout, pattern, shape, map.zeros, NULL);
    for (int digit = 0; status == TK_OK && 8 * size >> digit; digit++) {
        memset(pattern, 0, size);
        for (size_t bit = 0; bit < 8 * size; bit++)
            pattern[bit / 8] |= (uint8_t)(((bit + 1) >> digit & 1) << bit % 8);
        status = pack_ggml(layout, pattern, shape, packed, NULL);
        for (int64_t bit = 0; bit < 8 * (int64_t)packed_size; bit++)
            map.sources[bit] |= (bit_at(packed, bit) ^ bit_at(map.zeros, bit)) << digit;
    }
    for (int32_t bit = 0; bit < 8 * (int64_t)packed_size; bit++)
        if (map.sources[bit] > 0 && (size_t)map.sources[bit] <= 8 * size)
            places[map.sources[bit] - 1] = bit;
    if (status == TK_OK)
        return map;
    free(places);
    return (bit_map){NULL};
}

bool restore_ggml(const tk_layout_info *layout, const void *packed, const int64_t *shape, void *to,
                  size_t offset, size_t size)
{
    const bit_map map = map_bits(layout);
    if (!map.places)
        return false;
    const int64_t k = shape[0], n = shape[1], blocks = k / layout->block_length,
                  bytes = layout->ggml_bytes, matrix = packed_bytes(layout, n, k),
                  panel = panel_bytes(layout, k), group = panel / blocks;
    const int64_t end = (int64_t)(offset + size);
    uint8_t *out = to;
    for (int64_t at = (int64_t)offset, block = at / bytes; at < end; block++) {
        const int64_t expert = block / blocks / n, row = block / blocks % n;
        const uint8_t *from = (const uint8_t *)packed + expert * matrix + row / PANEL * panel +
                              block % blocks * group;
        for (; at < MIN(end, (block + 1) * bytes); at++) {
            const int32_t *places = map.places + 8 * (row % PANEL * bytes + at - block * bytes);
            int byte = 0;
            for (int i = 0; i < 8; i++)
                byte |= (bit_at(from, places[i]) ^ bit_at(map.zeros, places[i])) << i;
            *out++ = (uint8_t)byte;
        }
    }
    free(map.places);
    return true;
}
