/* Lists of shapes, from a file or from ranges. Any fault ends the program with its cause. */
#ifndef BENCH_IO_SHAPE_LIST_H
#define BENCH_IO_SHAPE_LIST_H

#include "bench/base/text.h"

/* A shape on each line, as a spreadsheet or an editor saves it, perhaps under a title and a
 * heading. `lines` gets each one's line number. */
int read_shapes(tk_tensor *shapes, int *lines, int most, const char *path);

/* Doubles the first length over one range "A..B", and the last over the other. Either may be NULL.
 * There are at most 58 * 58 results. */
int vary_shape(tk_tensor *shapes, tk_tensor base, const char *rows, const char *columns);

#endif
