/* Folding the partials that `chunks` keeps into the outputs. */
#ifndef KERNELS_ATTENTION_FOLD_H
#define KERNELS_ATTENTION_FOLD_H

#include "kernels/attention/sequences.h"

/* These rows are numbered as row_of_call has it. */
void tk_fold_partials(const call *c, range rows);

#endif
