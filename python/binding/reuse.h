/* Plans and workspace that last from one call to the next. The GIL guards both. */
#ifndef PYTHON_BINDING_REUSE_H
#define PYTHON_BINDING_REUSE_H

#include "tilekey/tilekey.h"

/* All that a plan depends on. It is compared as bytes, so it starts out zeroed, and the tensors'
 * data pointers are NULL. */
typedef struct signature {
    const tk_operator *op;
    tk_options options; /* its names are the library's own strings */
    int64_t default_threads;
    _Alignas(
        8) unsigned char attributes[TK_MAX_ARGS_BYTES]; /* the argument struct, without tensors */
    int64_t tensor_count;
    tk_tensor tensors[TK_MAX_TENSORS];
} signature;

static inline size_t signature_bytes(const signature *s)
{
    return offsetof(signature, tensors) + (size_t)s->tensor_count * sizeof *s->tensors;
}

/* An argument struct for the tensors that have a dtype. */
void link_arguments(void *args, const signature *s);

tk_status recall_plan(tk_plan *plan, const signature *s, tk_error *error);

/* For new memory, whose small pages would take longer to fault in than to fill. */
void ask_for_huge_pages(void *memory, int64_t bytes);

/* It starts on a cache line, and is in huge pages if it is large. NULL if it could not be had. */
void *allocate_lines(int64_t bytes);

typedef struct workspace {
    void *memory; /* NULL if it could not be had */
    size_t bytes;
} workspace;

workspace borrow_workspace(size_t bytes);
void return_workspace(workspace w);

#endif
