/* Rewriting a graph. Each run of nodes that tilekey takes becomes a program inside one custom node,
 * and the others stay. ggml then runs the new list, on its own threads. */
#ifndef ADAPTERS_GGML_REWRITE_H
#define ADAPTERS_GGML_REWRITE_H

#include "mask.h"
#include "profiling.h"
#include "report.h"
#include "weights.h"

/* It lasts from graph to graph, and only grows. */
typedef struct memory {
    void *data;
    size_t bytes;
} memory;

/* The quantised form of a node that only products read. Its floats are never written. */
typedef struct codes {
    memory memory;
    const node *of;
    int last_reader;
    tk_tensor values, scales;
    int32_t block_size; /* or 0 if the values hold their own scales */
} codes;

/* The cosines and sines of each token, for all the rotations like this one. */
typedef struct angles {
    memory memory;
    const node *like;
} angles;

typedef struct made_node {
    node node;
    tk_program *program; /* or NULL */
    struct made_node *next;
} made_node;

enum { MAX_CODES = 3, MAX_ANGLES = 4, MAX_MASKS = 4 };

typedef struct rewrite {
    /* What it is for. */
    const struct ggml_cgraph *graph; /* only while it is being made */
    uint64_t uid;
    int threads;
    bool takes_nothing; /* the host wants ggml's reference results */

    /* The result. */
    memory order; /* node pointers */
    int count;
    made_node *made;
    size_t workspace_bytes;
    enum ggml_status status;

    int at;             /* the node to take next. A taker moves it to the last that it has taken */
    tk_program *open;   /* which the next call joins, or NULL */
    double open_work;   /* its multiply-adds */
    bool moved;         /* some memory has, so that what was planned before is stale */
    const node *placed; /* gathered states that are in the cache, and not in their node */
    tk_error error;

    codes codes[MAX_CODES];
    angles angles[MAX_ANGLES];
    mask masks[MAX_MASKS];
    int angle_count, mask_count;
    memory experts, workspace;
    report report;
    profiling profiling;
} rewrite;

/* Makes the rewrite ready to run this graph, with the masks that it has now. */
enum ggml_status rewrite_graph(rewrite *r, const struct ggml_cgraph *graph, int threads);
void free_rewrite(rewrite *r);

/* ---- For the takers. Each returns NULL, or else why it leaves the node to ggml. ---- */

typedef const char *taker(rewrite *r, node *n);
taker take_product, take_experts, take_rows, take_sum, take_norm, take_gate, take_activation,
    take_rope, take_attention, take_cache_write, take_delta_rule, take_window, take_convolution;

/* Takes a gather of recurrent states, if the node that reads them can work in the cache. */
bool take_states(rewrite *r, node *n);

#define UNKNOWN "it has an input or a parameter that this release does not know"

/* Adds a call to the open program. */
#define CALL(r, op, ...) \
    add_call(r, #op, &(const tk_##op##_args){sizeof(tk_##op##_args), __VA_ARGS__})
const char *add_call(rewrite *r, const char *op, const void *args);

/* For a call that ggml cannot stand in for: a refusal fails the whole graph. */
const char *insist(rewrite *r, const char *why_not);

/* These give NULL if there is no memory, which then fails the whole graph. */
void *fail_for_memory(rewrite *r);
void *reserve(rewrite *r, memory *m, size_t bytes);
node *new_node(rewrite *r, const node *like);

/* End the open program, and add a node that ggml's threads run. */
void add_node(rewrite *r, node *n);
void add_custom(rewrite *r, ggml_custom_op_t function, void *argument);

/* Of the node that is computed next after this one, or the number of nodes. */
int next_computed(const rewrite *r, int index);

/* A node that is computed from another, or from a view of it. */
typedef struct reading {
    int reader;
    const node *tensor;
} reading;

enum { MAX_READINGS = 4 };

/* Lists and counts all the readings of a node, in order. It gives 0 if there are too many, or if
 * the host may read the node too. */
int find_readings(const rewrite *r, int index, reading readings[MAX_READINGS]);

/* The index of the node that is computed next after this one, if it is such an operation and reads
 * it; or else 0. With `only`, nothing else may read it. */
int next_reader(const rewrite *r, int index, enum ggml_op op, bool only);

/* The input of a sum or a product that is not this one. */
static inline const node *other_input(const node *n, const node *one)
{
    return n->src[n->src[0] == one];
}

bool is_product_of_ours(const node *n);

/* Whether the loader may pack the first input of this node. */
bool suits_packed_weights(const node *n);

#endif
