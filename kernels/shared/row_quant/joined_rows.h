/* Quantising short rows many at a time, end to end, so that they share vectors. */
#ifndef KERNELS_SHARED_ROW_QUANT_JOINED_ROWS_H
#define KERNELS_SHARED_ROW_QUANT_JOINED_ROWS_H

#include "kernels/kernel.h"

void tk_quantise_joined(const call *c, range rows);

#endif
