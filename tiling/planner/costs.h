/* What the planner takes a machine to cost. Times are in nanoseconds, with the data in the cache.
 */
#ifndef TILING_PLANNER_COSTS_H
#define TILING_PLANNER_COSTS_H

#include <stddef.h>

typedef struct costs {
    /* Bytes a nanosecond: for one core, from each level; and from memory for all together. */
    struct {
        double l2, l3, memory, socket;
    } bandwidth;

    /* Where CPUs differ in kind. These follow from the CPU's model, and are not fitted. */
    struct {
        double streaming_threads; /* from so many on, streaming stores keep up with ordinary ones */
        double memset_speed;      /* over that of vector stores, on lines that are not in L2 */
    } stores;
    struct {
        double stream_speed; /* of reads that the hardware prefetches, over those that we do */
        double vector_units; /* for each that can multiply */
    } core;

    double written_byte; /* as so many that are read */
    double unhidden;     /* the part of the shorter that remains, when moving overlaps computing */

    double call;     /* binding, and starting a driver */
    double launch;   /* waking a spinning team and joining it, with the blocks' cold starts */
    double barrier;  /* between two phases */
    double claim;    /* taking a piece, and starting on its data */
    double crowding; /* how many times as long a core takes while the others work too */

    double gathered_element;   /* of a strided run, which is copied through a tile */
    double transposed_element; /* the same, where many runs are neighbours in memory */
    double repeater_byte;      /* working out one byte of the shuffles for short rows */

    struct {
        double vector;            /* of f32, from x to y */
        double gated_vector;      /* the same through a gate */
        double normalised_vector; /* or through a norm */
        double float8, blocks;    /* what each adds to a vector */
        double row;               /* the calls, the reduction and the two divisions */
        double normalised_row;    /* what a norm adds to that */
        double short_row;         /* the same for rows that go many at a time */
    } row_quant;

    struct {
        double vector;                   /* to or from int8 */
        double float8, division, halves; /* what each adds to a vector */
        double read_halves;              /* the same for a source of f16 or bf16 */
        double row;
        double scaled_row; /* what a scale of its own adds */
        double gathered_row;
        double restart; /* a block's part of a row that blocks share */
    } scaled_rows;

    struct {
        double seek;     /* finding an update's destination, or a tile's first row */
        double prefetch; /* asking for a tile's destinations ahead */
    } scatter;

    struct {
        double vector;
        double f16_vector, bf16_vector;
        double flat_vector; /* what repeating vec1 for it adds */
        double flat_setup;
        double row;
        double short_row; /* shorter than a step, and so copied and padded */
        double reread;    /* a vector of vec2 that has left the cache */
        double restart;   /* a block's part of a row that blocks share */
    } addr;

    struct {
        double cleared_byte, copied_byte;
        double element; /* stored alone */
        double row;     /* storing its element after the clearing */
        double shuffled_vector;
        double call; /* to clear or copy a stretch of memory */
    } matrix_diag;

    struct {
        double operation; /* one of the vector instructions that a kernel's geometry counts */
        double integer_operation, float_operation; /* the same where sums are of those kinds */
        double decoded_vector;  /* of packed weights, within a kernel for a few rows */
        double unpacked_vector; /* the same, ahead of a kernel for many */
        double prepared_vector; /* of x: quantising it, and summing its codes */
        double prepared_row;
        double written_vector; /* of y */
        double fetch_rows;     /* whose products take as long as fetching an expert's weights */
    } matmul;

    struct {
        double packed_vector; /* of keys or values, into a strip */
        double float8_vector; /* what decoding adds */
        double direct_vector; /* what reading it adds to products that need no strip */
        double product;       /* a vector of multiply-adds */
        double score;         /* a vector of them, through the softmax */
        double chunk;         /* finding one, for a tile */
        double row_vector;    /* of a query's head or its output */
        double fold;          /* merging a chunk's softmax into a few rows', between two phases */
        double parted_cell;   /* a position whose heads lie together, and go to two blocks */
        double uneven_sequences, uneven_heads; /* how many times as long, with those as units */
    } attention;

    struct {
        double vector, head;
        double halves; /* what f16 or bf16 adds to a vector */
    } rope;

    struct {
        double vector, row; /* of those that are added */
        double halves;      /* what f16 or bf16 adds to a vector */
        double written_vector;
    } combine;

    struct {
        double vector, choice; /* of logits, for each choice; and the rest of that choice */
    } route;

    struct {
        double quantised_vector, moved_vector; /* of weights that are floats, or codes already */
        double unpacked_vector;
    } packing;

    struct {
        double element; /* with the data that takes least time */
        double sharing; /* each further thread's table or dictionary, and reading the others' */
    } unique;
} costs;

enum { COST_COUNT = sizeof(costs) / sizeof(double) };

extern const costs tk_default_costs;

/* By their places in the struct. A tuning file holds costs under these names. */
extern const char *const tk_cost_names[COST_COUNT];

static inline double *cost_at(costs *c, int index)
{
    return (double *)c + index;
}

#endif
