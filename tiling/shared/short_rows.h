/* The limits of repeating elements in registers, which addr and matrix_diag do for short rows. */
#ifndef TILING_SHARED_SHORT_ROWS_H
#define TILING_SHARED_SHORT_ROWS_H

/* One vector, with each element repeated this often, fills the largest tile on the widest target.
 */
enum { MAX_REPEATS = 64, MAX_VECTOR_BYTES = 64, REPEATED_BYTES = MAX_REPEATS * MAX_VECTOR_BYTES };

#endif
