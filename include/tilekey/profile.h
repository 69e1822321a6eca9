/* A profile: where the time of programs goes, measured here or modelled for another machine.
 *
 *     tk_profile *profile = tk_profile_new(8192);
 *     tk_profile_watch(profile, program, &error);
 *     tk_program_run(program, workspace, bytes, &error);    any number of times
 *     tk_profile_write_table(profile, stdout);
 *     tk_profile_write_trace(profile, file);
 *
 * Steps that differ only in their pointers, as those of a model's layers do, are summed in one
 * line. A profile does not grow as its programs run. It serves one running program at a time. */
#ifndef TILEKEY_PROFILE_H
#define TILEKEY_PROFILE_H

#include <stdio.h>

#include "program.h"

typedef struct tk_profile tk_profile;

/* It keeps each worker's latest `pieces` for the trace, at 32 bytes each. NULL if that number is
 * negative or over 2^24, or if there is no memory. */
TK_API tk_profile *tk_profile_new(int32_t pieces);
TK_API void tk_profile_free(tk_profile *profile);

/* Names the calls that read a tensor at this address, such as a product by its weights, in the
 * programs that are watched or modelled from now on. A profile takes 4096 addresses. It keeps 31
 * bytes of a name, with a question mark for whatever is not printable UTF-8. */
TK_API tk_status tk_profile_name(tk_profile *profile, const void *data, const char *name,
                                 tk_error *error);

/* Adds each later run of the program to the profile, or to none if that is NULL. Meanwhile the
 * program takes no more calls. A run that fails is not counted. */
TK_API tk_status tk_profile_watch(tk_profile *profile, tk_program *program, tk_error *error);

/* Plans the program's calls again for `cores`, and puts the run that is expected into a new
 * profile. The cores are spread over `sockets`, and each reads its own socket's memory, which gives
 * `bandwidth` bytes a second: by default the planner's cost. No data is read. */
TK_API tk_status tk_profile_model(tk_profile *profile, const tk_program *program, int32_t cores,
                                  int32_t sockets, int64_t bandwidth, tk_error *error);

/* Like steps. Times are sums over all the runs, and means over the workers. So the times and waits
 * of all the lines add up to the time that the runs took. */
typedef struct tk_profile_line {
    const tk_operator *op;
    const char *name;   /* or "" */
    const char *format; /* of its weights or its KV cache, or "" */
    const char *split;
    int32_t blocks; /* 0 if each worker repeats the step */
    int32_t rank;   /* past 1024 lines, an operator's new shapes share one, with a rank of -1 */
    int64_t shape[TK_MAX_RANK]; /* the lengths that a tuning file goes by */
    int64_t count;
    double nanoseconds;
    double wait_nanoseconds; /* its share, by time, of the waits in its phases */

    /* The limits, or 0: a plain loop over its bytes, and its multiply-adds alone. Weights and KV
     * caches are taken to come from memory, and a sequence to be as long as was planned. */
    double memory_nanoseconds, arithmetic_nanoseconds;
} tk_profile_line;

/* Describes line number `index`. Returns 0 past the last. The first time, this and the table
 * measure the limits, on OpenMP's threads, which takes a few tenths of a second. */
TK_API int tk_profile_line_at(tk_profile *profile, int32_t index, tk_profile_line *line);

/* Errors in writing are left for ferror. */
TK_API void tk_profile_write_table(tk_profile *profile, FILE *file);

/* In the Trace Event Format, which Perfetto opens: a track of phases, and one for each worker. */
TK_API void tk_profile_write_trace(const tk_profile *profile, FILE *file);

#endif
