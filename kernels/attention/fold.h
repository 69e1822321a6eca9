/* The second phase of `chunks`. It only reads the workspace, so any worker may repeat it. */
#ifndef KERNELS_ATTENTION_FOLD_H
#define KERNELS_ATTENTION_FOLD_H

#include "kernels/attention/sequences.h"

/* Folds the kept partials of some rows into their outputs. The rows of the call are numbered by
 * sequence, then by kv head, and then as in a tile. */
void tk_fold_partials(const call *c, range rows);

#endif
