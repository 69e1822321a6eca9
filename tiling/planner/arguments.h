/* The checks that follow from an operator's descriptor. */
#ifndef TILING_PLANNER_ARGUMENTS_H
#define TILING_PLANNER_ARGUMENTS_H

#include "tiling/planner/operator.h"

/* A call's arguments, in this release's struct whichever one the caller was built with. */
typedef struct arguments {
    _Alignas(8) unsigned char args[TK_MAX_ARGS_BYTES];
    view tensors[TK_MAX_TENSORS];
    demand outputs[TK_MAX_TENSORS];
    uint32_t output_set;
} arguments;

/* Copies a struct that starts with its size. Fields that the caller's lacks become zero; fields
 * that only the caller's has must be zero. */
tk_status tk_read_other_size(void *ours, size_t our_size, const void *theirs, const char *name,
                             tk_error *error);

static inline tk_status tk_read_sized(void *ours, size_t our_size, const void *theirs,
                                      const char *name, tk_error *error)
{
    if (!theirs || *(const size_t *)theirs != our_size)
        return tk_read_other_size(ours, our_size, theirs, name, error);
    __builtin_memcpy(ours, theirs, our_size);
    return TK_OK;
}

/* Checks the attributes and inputs, and infers the outputs: for these dtypes, or if that is NULL
 * for those of the outputs in `args`. */
tk_status tk_check_inputs(arguments *a, footprint *f, const operator_def *op, const void *args,
                          const tk_dtype *dtypes, tk_error *error);

/* Then checks the outputs against what was inferred. */
tk_status tk_check_outputs(arguments *a, footprint *f, const operator_def *op, tk_error *error);

static inline const tk_tensor *tensor_in(const void *args, const tk_tensor_info *info)
{
    const tk_tensor *tensor;
    __builtin_memcpy((void *)&tensor, (const char *)args + info->offset, sizeof(void *));
    return tensor;
}

#endif
