/* NumPy's .npy files, versions 1 to 3. Any fault ends the program with its cause. */
#ifndef BENCH_IO_NPY_H
#define BENCH_IO_NPY_H

#include "bench/io/npy_header.h"

/* Reads a file into header->layout, whose data is then in this machine's byte order and is the
 * caller's to free. A file in Fortran order gives a strided tensor. */
void npy_read(npy_header *header, const char *path, bool with_data);

/* Writes DIRECTORY/NAME.npy for each tensor, making the directory if need be. The files get their
 * names only once all of them are whole. */
void npy_write_all(const char *directory, const char *const *names, const tk_tensor *tensors,
                   int count);

/* Says so if the directory has a file for an output that was not written. */
void npy_warn_if_stale(const char *directory, const char *name);

#endif
