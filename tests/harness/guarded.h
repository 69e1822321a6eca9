/* Memory with an unmapped page on each side, and tensors in it. */
#ifndef TESTS_HARNESS_GUARDED_H
#define TESTS_HARNESS_GUARDED_H

#include <stdbool.h>

#include "tilekey/core.h"

typedef struct guarded {
    char *pages; /* all that may be touched, full of random bytes */
    size_t page_bytes;
    char *data; /* the bytes that were asked for: against one guard or the other, at random */
} guarded;

guarded guarded_make(int64_t bytes, int64_t alignment);
void guarded_protect(const guarded *g, int protection);
void guarded_free(guarded *g);

typedef enum layout {
    CONTIGUOUS,
    ANY_ROWS,    /* the last dimension is contiguous; the others may be padded, reversed, swapped */
    ANY_STRIDES, /* and so may the last */
    ANY_LAYOUT,  /* one of the three */
} layout;

/* Gives strides and memory to a tensor that has its dtype and shape. An input may also have a
 * stride of zero. */
guarded place_tensor(tk_tensor *t, layout how, bool may_repeat);

/* Address space that costs nothing until it is touched, and reads as zero. */
void *sparse_make(int64_t bytes);
void sparse_free(void *memory, int64_t bytes);

#endif
