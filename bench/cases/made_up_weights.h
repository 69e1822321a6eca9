/* Made-up packed weights, for the operators that read them. */
#ifndef BENCH_CASES_MADE_UP_WEIGHTS_H
#define BENCH_CASES_MADE_UP_WEIGHTS_H

#include "bench/cases/request.h"

/* Completes a packing with this shape, q4_0 unless --layout says otherwise, and gives `w` a source.
 * `experts` is 0 for a single matrix. */
void make_up_weights(request *r, tk_packing *packing, int64_t n, int64_t k, int64_t experts);

#define LAYOUT_VARIANTS(...)                                                               \
    "layout=q4_0", "layout=q8_0", "layout=int8", __VA_ARGS__ "layout=q4_1", "layout=q5_0", \
        "layout=q5_1", "layout=mxfp4", "layout=iq4_nl", "layout=uint4_f16", "layout=f16",  \
        "layout=bf16", "layout=f32"
#define K_QUANT_VARIANTS \
    "layout=q4_K", "layout=q5_K", "layout=q6_K", "layout=q3_K", "layout=q2_K", "layout=iq4_xs",

#endif
