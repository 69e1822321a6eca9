/* The header of a .npy file: a Python dictionary with a type, an order and a shape. */
#ifndef BENCH_IO_NPY_HEADER_H
#define BENCH_IO_NPY_HEADER_H

#include "bench/base/text.h"

typedef struct npy_header {
    tk_tensor layout; /* its dtype is TK_NO_DTYPE where NumPy had no name for it, as for bf16 */
    int64_t item_bytes;
    bool integers; /* which may be another dtype's bits */
    bool swapped;  /* in the other byte order than this machine's */
    bool fortran;
} npy_header;

/* Reads the dictionary's text. Returns NULL, or what is wrong with the file. */
const char *npy_parse_header(npy_header *header, const char *dictionary);

/* The dictionary, unpadded, for a tensor that is contiguous or, if it is strided, in Fortran order.
 * A packed dtype is saved as its bytes. */
void npy_format_header(char *dictionary, size_t size, const tk_tensor *tensor);

#endif
