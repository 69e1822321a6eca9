/* A program: a list of calls that is planned as a whole, and run many times.
 *
 *     tk_program *program = tk_program_new();
 *     tk_program_add(program, tk_operator_named("matmul"), &args, NULL, &error);   for each call
 *     tk_program_run(program, workspace, tk_program_workspace(program), &error);   for each token
 *
 * It gives the bytes that its calls would give one after another. But its threads wait only where a
 * call needs what another thread wrote. Independent calls share a phase, and each thread repeats a
 * small call for itself where that saves a wait. Running allocates nothing.
 *
 * One thread at a time may add to a program or start it. */
#ifndef TILEKEY_PROGRAM_H
#define TILEKEY_PROGRAM_H

#include "descriptor.h"

typedef struct tk_program tk_program;

/* NULL if there is no memory. */
TK_API tk_program *tk_program_new(void);
TK_API void tk_program_free(tk_program *program);

/* Plans a call, and checks its pointers. The program keeps the tensors' `data`, and nothing else of
 * the arguments. No data is read. A call that is refused leaves the program as it was. */
TK_API tk_status tk_program_add(tk_program *program, const tk_operator *op, const void *args,
                                const tk_options *options, tk_error *error);

/* The bytes of workspace that a run needs, at any alignment. It keeps nothing there between runs.
 */
TK_API size_t tk_program_workspace(const tk_program *program);

/* Runs the calls on OpenMP's threads. Indices are checked in each run, just before the first call
 * that uses them, so they may come from an earlier call. If they are wrong, the earlier calls have
 * run and the others do not. */
TK_API tk_status tk_program_run(tk_program *program, void *workspace, size_t workspace_bytes,
                                tk_error *error);

/* The same on a host's threads. After tk_program_start, each thread calls tk_program_work with a
 * number of its own. Number 0 must come. Others help if they come in time, or return at once if the
 * program has no use for them; only TK_SCHEDULE_FIXED waits for all of its `threads`.
 *
 * When any of those calls has returned but for such a spare one, the outputs and the status are
 * ready. All must have returned before the program is started again, or freed. Starting touches
 * no workspace, so programs that share one may all be started first, and then run in turn. */
TK_API tk_status tk_program_start(tk_program *program, void *workspace, size_t workspace_bytes,
                                  tk_error *error);
TK_API void tk_program_work(tk_program *program, int32_t worker);
TK_API tk_status tk_program_status(const tk_program *program, tk_error *error);

/* What a call does in one phase of the program. The structs belong to the caller. */
typedef struct tk_step {
    const tk_operator *op;
    const tk_plan *plan; /* for explain.h; it lives as long as the program */
    int64_t call;        /* in the order of adding */
    int64_t phase;       /* of the program */
    int32_t blocks;      /* that workers share out, or 0 if each repeats the whole step */
    int32_t checked;     /* its data is checked before the phase, and not by an earlier call */
    double nanoseconds;  /* modelled, on one core */
} tk_step;

/* Describes step number `index`. Returns 0 past the last. */
TK_API int tk_program_step(const tk_program *program, int64_t index, tk_step *step);

typedef struct tk_program_totals {
    int64_t calls, steps, checks;
    int64_t barriers;    /* one ends each phase */
    int64_t lone_phases; /* that have work for only one worker */
    int64_t workers;     /* in the widest phase */
    double nanoseconds;  /* modelled, on one core */
    double
        serial_nanoseconds; /* the part in lone phases, repeated steps and attention's last fold */
} tk_program_totals;

TK_API void tk_program_summary(const tk_program *program, tk_program_totals *totals);

#endif
