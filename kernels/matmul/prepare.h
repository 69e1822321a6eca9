/* Preparing x: one form for every dtype and stride, as matmul.h describes it. */
#ifndef KERNELS_MATMUL_PREPARE_H
#define KERNELS_MATMUL_PREPARE_H

#include "kernels/matmul/matmul_stages.h"

/* In each of these, `area` is the worker's. */

/* The first phase, where x is shared. */
void tk_prepare_shared_rows(const call *c, char *area, range rows);

/* Empties the worker's slots. */
void tk_forget_rows(const call *c, char *area);

/* The codes of row number `row` of x, which has this place in its tile. Unless x is shared, or the
 * worker still holds the row, this prepares it. */
const char *tk_prepared_row(const call *c, char *area, int64_t row, int64_t place);

#endif
