/* Plan once, bind to buffers, run.
 *
 *     tk_swiglu_quant_plan(&plan, &args, NULL, &error);           shapes and attributes only
 *     tk_bind(&call, &plan, buffers, workspace, bytes, &error);   pointers and data
 *     tk_run(&call, NULL);                                        cannot fail
 *
 * None of the three allocates or takes a lock, but for a process's first plan.
 *
 * Argument and option structs start with their own size, and a field left at zero takes its
 * default, so that a program built against these headers runs on every later library. */
#ifndef TILEKEY_PLAN_H
#define TILEKEY_PLAN_H

#include "core.h"

#define TK_MAX_THREADS 1024

typedef enum tk_streaming {
    TK_STREAM_AUTO = 0, /* only for calls that move far more than the last-level cache holds */
    TK_STREAM_NEVER = 1,
    TK_STREAM_ALWAYS = 2, /* wherever the kernel and the output's alignment allow */
} tk_streaming;

typedef enum tk_schedule {
    TK_SCHEDULE_CLAIMED = 0, /* threads take pieces as they come; a team that stalls rests */
    TK_SCHEDULE_FIXED = 1,   /* each thread runs its own blocks, whatever happens */
} tk_schedule;

/* How to run. No option changes a result. NULL means all the defaults. */
typedef struct tk_options {
    size_t size;        /* sizeof(tk_options) */
    const char *isa;    /* a target's name; by default TILEKEY_ISA, or else the CPU's best */
    const char *split;  /* a split's name; by default the one estimated to be fastest */
    int32_t threads;    /* at most this many; by default tk_default_threads() */
    int32_t blocks;     /* cut the work into this many blocks, however small it is */
    int64_t tile_bytes; /* the budget for one tile; by default half of L1 */
    int64_t l1_bytes;   /* plan for other caches than this machine's */
    int64_t l2_bytes;
    int64_t l3_bytes;
    int64_t streaming; /* a tk_streaming: whether stores bypass the caches */
    int64_t schedule;  /* a tk_schedule: how OpenMP's threads share a call */
    int64_t bandwidth; /* plan for a memory that gives all the cores this many bytes a second */
} tk_options;

/* Opaque. A plan points at nothing of the caller's: copy it, keep it, share it between threads.
 * It is valid within the process that made it. */
typedef struct tk_plan {
    uint64_t opaque[384];
} tk_plan;

/* Opaque. A plan bound to buffers. The plan and the buffers must outlive it. */
typedef struct tk_call {
    uint64_t opaque[32];
} tk_call;

/* The bytes of workspace that a call of this plan needs, at any alignment. Often 0. */
TK_API size_t tk_plan_workspace(const tk_plan *plan);

/* Checks the pointers, their overlap, the workspace and any data that can be wrong (indices, group
 * lists), which must not change until the call has run. `buffers` has one pointer for each tensor
 * of the operator, in the order of its argument struct, which its header's enum names; those of
 * absent tensors are ignored. Calls that run at the same time need a workspace each. */
TK_API tk_status tk_bind(tk_call *call, const tk_plan *plan, void *const *buffers, void *workspace,
                         size_t workspace_bytes, tk_error *error);

/* The same with the `data` of each tensor in an argument struct of the plan's operator. Nothing
 * else in it is read. */
TK_API tk_status tk_bind_args(tk_call *call, const tk_plan *plan, const void *args, void *workspace,
                              size_t workspace_bytes, tk_error *error);

/* Gives block b the units from bounds[b] up to bounds[b + 1], in place of an equal share. There is
 * one more bound than the plan has blocks, and they rise from 0 to its units: see tk_plan_share.
 * They must outlive the call. Every split takes them, but unique's. */
TK_API tk_status tk_set_shares(tk_call *call, const int64_t *bounds, int32_t count,
                               tk_error *error);

/* A caller's own parallel-for. It calls task(argument, i) once for each i below count, on any
 * threads and in any order, and returns when all have returned. */
typedef struct tk_executor {
    void (*parallel_for)(void *context, int32_t count, void (*task)(void *argument, int32_t i),
                         void *argument);
    void *context;
} tk_executor;

/* Runs every block of every phase: on `executor`, or on OpenMP's threads if that is NULL. */
TK_API void tk_run(const tk_call *call, const tk_executor *executor);

typedef struct tk_listed_call {
    const tk_plan *plan;
    void *buffers[TK_MAX_TENSORS];
} tk_listed_call;

/* Binds and runs each call in turn, waking OpenMP's threads once for them all. They share the
 * workspace. A call is bound just before it runs, so its indices may come from an earlier one. If
 * that fails, the earlier ones have run and the others do not. A list that runs more than once is
 * faster as a program: see program.h. */
TK_API tk_status tk_run_list(const tk_listed_call *calls, size_t count, void *workspace,
                             size_t workspace_bytes, tk_error *error);

/* Runs one block, for an engine that owns its threads. The blocks of a phase are independent, and
 * all must have returned before any of the next phase starts. `worker` picks scratch memory: blocks
 * that run at the same time need different ones. A phase, block or worker that the plan does not
 * have does nothing, so every thread of a larger pool may pass its own number as both. */
TK_API void tk_run_block(const tk_call *call, int32_t phase, int32_t block, int32_t worker);

/* Runs the rows from `first` up to `end` on the calling thread, whatever the plan's split, for use
 * inside an engine's own loop. Rows are numbered through all the leading dimensions; no others are
 * read or written. `worker` is as above, but must be one that the plan has. It serves swiglu_quant,
 * activate_quant, the norms, quantize and dequantize. */
TK_API tk_status tk_run_rows(const tk_call *call, int64_t first, int64_t end, int32_t worker,
                             tk_error *error);

TK_API int32_t tk_plan_phases(const tk_plan *plan);
TK_API int32_t tk_plan_blocks(const tk_plan *plan); /* in each phase; at least 1 */
TK_API int32_t tk_plan_workers(const tk_plan *plan);

/* After a run, the split that really ran. It differs from the plan's only where that one decides
 * by looking at the data. The workspace must still be as the run left it. */
TK_API const char *tk_call_split(const tk_call *call);

#endif
