/* The one-call forms, and each operator's typed entry points. */
#include <stdlib.h>

#include "dispatch/bind.h"
#include "dispatch/target.h"
#include "tilekey/tilekey.h"

/* A workspace up to this size goes on the stack. */
enum { SMALL_WORKSPACE_BYTES = 2048 };

tk_status tk_apply(const tk_operator *op, const void *args, const tk_options *options,
                   tk_error *error)
{
    tk_plan planned;
    TRY(tk_plan_operator(&planned, op, args, options, error));
    void *buffers[TK_MAX_TENSORS];
    tk_collect_buffers(buffers, (const operator_def *)op, args);

    _Alignas(CACHE_LINE) char small[SMALL_WORKSPACE_BYTES];
    const size_t bytes = tk_plan_workspace(&planned);
    void *large = bytes > sizeof small ? malloc(bytes) : NULL;
    if (bytes > sizeof small && !large)
        return FAIL(error, TK_ERROR_MEMORY, "%s: could not allocate %zu bytes of workspace",
                    op->name, bytes);

    tk_call bound;
    const tk_status status =
        tk_bind(&bound, &planned, buffers, large ? large : small, bytes, error);
    if (status == TK_OK)
        tk_run(&bound, NULL);
    free(large);
    return status;
}

#define ENTRY_POINTS(name)                                                                         \
    _Static_assert(sizeof(tk_##name##_args) <= TK_MAX_ARGS_BYTES,                                  \
                   "arguments must fit their buffer");                                             \
                                                                                                   \
    tk_status tk_##name##_plan(tk_plan *out, const tk_##name##_args *args,                         \
                               const tk_options *options, tk_error *error)                         \
    {                                                                                              \
        return tk_plan_operator(out, &tk_operators[OPERATOR_##name]->about, args, options, error); \
    }                                                                                              \
                                                                                                   \
    tk_status tk_##name(const tk_##name##_args *args, const tk_options *options, tk_error *error)  \
    {                                                                                              \
        return tk_apply(&tk_operators[OPERATOR_##name]->about, args, options, error);              \
    }

TK_OPERATORS(ENTRY_POINTS)
