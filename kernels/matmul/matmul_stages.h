/* What matmul's driver asks of its stages. */
#ifndef KERNELS_MATMUL_MATMUL_STAGES_H
#define KERNELS_MATMUL_MATMUL_STAGES_H

#include "kernels/shared/float_rows/float_rows.h"
#include "kernels/shared/row_quant/row_quant_stages.h"
#include "tiling/ops/matmul.h"

/* One call of a micro-kernel: it adds a chunk of a strip, times a few rows, to their sums. */
typedef struct product {
    const packed_shape *w;
    const char *panels[STRIP_PANELS]; /* in a short strip, the last is repeated */
    int panel_count;
    range k_blocks;    /* not empty */
    k_block_cursor at; /* of the first */
    char *unpacked;

    const char *const *x; /* the codes or floats of each prepared row */
    int64_t scales_offset, sums_offset;
    float *sums; /* [rows, STRIP]; int32 for an integer sum */

    /* The weights that come next, in the first of their panels. For each k_block, a kernel
     * prefetches this many bytes more of each panel. */
    uintptr_t prefetch_at;
    int64_t prefetch_bytes;
} product;

/* The end of some rows of a strip: y = sum * scale + bias. */
typedef struct epilogue {
    float *sums;
    int64_t rows, columns;
    const float *scales, *bias; /* a whole strip of each; or both NULL */
    char *const *y;             /* the rows */
    int64_t y_offset;

    /* For an integer sum. */
    const char *const *x;
    const int32_t *weight_sums; /* NULL if x has no zero points */
    int64_t planes, plane_stride;
} epilogue;

/* The kernel for many rows spreads its prefetching over this many calls, or fewer. */
enum { PREFETCH_CALLS = 8 };

enum { STREAMS_OF_ROW = 2 };

typedef struct matmul_stages {
    /* By their rows, as the geometry has them. */
    void (*one)(const product *p), (*few)(const product *p), (*several)(const product *p);
    void (*many)(const product *p);

    /* One row by two panels that lie far apart. The hardware does the prefetching. */
    void (*streaming)(const product *p);

    /* Decodes a chunk for `many`. NULL if that reads packed weights. */
    void (*unpack)(const product *p);

    /* These complete a prepared row: uint8 codes become int8, and their sums are added. */
    void (*sum_codes)(char *codes, int64_t k_blocks, const activations *x);
    void (*flip_signs)(char *codes, int64_t k_blocks);

    /* Turns an integer sum into floats under x's scale, in the first plane. */
    void (*convert)(const epilogue *e);
    void (*write)(const epilogue *e, tk_dtype dtype);

    const float_row_stages *floats;
    const row_quant_stages *quantiser; /* from f32 */
} matmul_stages;

static inline row_header *header_of(const char *codes)
{
    return (row_header *)(codes - CACHE_LINE);
}

extern const driver tk_matmul_driver;

#endif
