/* What the command knows of an operator beyond its descriptor: what --shape means, and the
 * standard cases. */
#ifndef BENCH_CASES_WORKLOAD_H
#define BENCH_CASES_WORKLOAD_H

#include "bench/cases/request.h"

typedef struct workload {
    const char *name;
    const char *settings; /* as for request_set_all */
    bool cold;
    bool slow;                   /* left out unless its operator is named */
    const char *const *variants; /* in place of the suite's */
} workload;

typedef struct suite {
    const char *shape_help;
    int least_rank, most_rank; /* of --shape */
    tk_dtype dtype;            /* if there is no --dtype */

    /* Gives a source to each input that --shape implies. */
    void (*expand)(request *r, const char *dtype);

    const char *main_tensor; /* the one whose shape tells cases apart */

    /* The names of that shape's lengths. With `any_rank` there are two, for its first and last. */
    const char *axes[TK_MAX_RANK];
    bool any_rank;

    /* Optional. The shape that tells them apart, where that tensor's is not enough. */
    tk_tensor (*shape_of)(const tk_tensor *main, const void *args);

    const workload *workloads;   /* up to a NULL name */
    const char *const *variants; /* more settings, for each workload in turn; up to a NULL */

    /* The settings of calls that together show each of its costs, for `calibrate`; up to a NULL. */
    const char *const *probes;
} suite;

/* For an operator on the rows of an x of any rank. `expand_x` gives a source to that alone, and
 * `expand_norm` also to a residual and a weight. */
#define ROWS_OF_X                                                                             \
    .shape_help = "that of x", .least_rank = 1, .most_rank = TK_MAX_RANK, .main_tensor = "x", \
    .axes = {"rows", "columns"}, .any_rank = true
void expand_x(request *r, const char *dtype);
void expand_norm(request *r, const char *dtype);

/* The variants that quantize and swiglu_quant share. */
#define OUTPUT_VARIANTS                                                                            \
    "y-dtype=uint8", "y-dtype=e4m3fn", "quant-mode=asymmetric", "block-size=32", "block-size=128", \
        "block-size=128 y-dtype=e4m3fn", "y-dtype=q8_0", "y-dtype=q8_K"

const suite *suite_of(const tk_operator *op);
void expand_shape(request *r);
text axis_name(const tk_operator *op, int rank, int d);

#endif
