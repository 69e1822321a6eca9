/* The work on one tile of rows. */
#ifndef KERNELS_ATTENTION_TILE_H
#define KERNELS_ATTENTION_TILE_H

#include "kernels/attention/sequences.h"

typedef enum tile_pass {
    WHOLE_TILE,
    KEEP_PARTIALS, /* the two phases of `chunks` */
    FOLD_PARTIALS,
} tile_pass;

void tk_attend(const call *c, int worker, const sequence *s, range heads, range rows, range chunks,
               tile_pass pass);

#endif
