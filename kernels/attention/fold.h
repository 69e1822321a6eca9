/* Folding the partials that `chunks` keeps into the outputs. */
#ifndef KERNELS_ATTENTION_FOLD_H
#define KERNELS_ATTENTION_FOLD_H

#include "kernels/attention/sequences.h"

void tk_fold_tile(const call *c, const sequence *s, range heads, range rows);

/* The rows of the call are numbered by sequence, then by kv head, and then as in a tile. */
void tk_fold_partials(const call *c, range rows);

#endif
