/* Packed weights one element at a time, as docs/weights.md describes them. */
#ifndef TESTS_REFERENCE_PACKED_H
#define TESTS_REFERENCE_PACKED_H

#include "tests/reference/numbers.h"

typedef struct packed {
    uint8_t *bytes;
    tk_layout layout;
    int64_t n, k, group_size;
} packed;

packed packed_expert(const tk_tensor *w, const tk_packing *packing, int64_t expert);

/* The dtype of a layout's floats, or of the scale that starts its headers. */
tk_dtype packed_dtype(tk_layout layout);
bool packed_holds_floats(tk_layout layout);
bool packed_has_min(tk_layout layout);
bool packed_is_k_quant(tk_layout layout);
int packed_bits(tk_layout layout);
int packed_run_length(tk_layout layout); /* the values under one scale, in a block */

/* An output's entry in a field of the header, or of the block's prefix, that covers input k. The
 * field starts `offset` bytes into each output's share. */
tk_tensor packed_header(const packed *w, int64_t n, int64_t k, int offset, tk_dtype dtype);
tk_tensor packed_prefix(const packed *w, int64_t n, int64_t k, int offset, tk_dtype dtype);
tk_tensor packed_float(const packed *w, int64_t n, int64_t k);

/* The unsigned code as it is stored. Setting one needs its bits to be zero. */
int get_code(const packed *w, int64_t n, int64_t k);
void set_code(const packed *w, int64_t n, int64_t k, int code);

/* The integers s and m of a prefix. */
int packed_sub_scale(const packed *w, int64_t n, int64_t k);
int packed_sub_min(const packed *w, int64_t n, int64_t k);

/* A weight is integer * scale + min. */
int packed_integer(const packed *w, int64_t n, int64_t k);
float packed_scale(const packed *w, int64_t n, int64_t k);
float packed_min(const packed *w, int64_t n, int64_t k);
float packed_value(const packed *w, int64_t n, int64_t k);

#endif
