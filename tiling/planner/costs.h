/* What the planner takes a machine to cost. Times are in nanoseconds. */
#ifndef TILING_PLANNER_COSTS_H
#define TILING_PLANNER_COSTS_H

typedef struct costs {
    double launch;  /* waking a spinning team and joining it, with the blocks' cold starts */
    double barrier; /* between two phases */
    double claim;   /* taking a piece, and starting on its data */

    /* Bytes a nanosecond from memory, for all the cores together, and for one. */
    double bandwidth, core_bandwidth;

    struct {
        double vector;            /* of f32, from x to y */
        double gated_vector;      /* the same through a gate */
        double normalised_vector; /* or through a norm */
        double row;               /* the calls, the reduction and the two divisions */
    } row_quant;

    struct {
        double vector;           /* to or from int8 */
        double float8, division; /* what each adds to a vector */
        double row;
        double gathered_element, gathered_row; /* narrow or strided, and so copied through a tile */
        double restart;                        /* a block's part of a row that blocks share */
    } scaled_rows;

    struct {
        double seek;     /* finding an update's destination, or a tile's first row */
        double prefetch; /* asking for a tile's destinations ahead */
    } scatter;

    struct {
        double vector;
        double flat_vector; /* with vec1 repeated for it */
        double flat_setup;
        double row;
        double short_row; /* shorter than a step, and so copied and padded */
        double reread;    /* a vector of vec2 that has left the cache */
        double restart;   /* a block's part of a row that blocks share */
    } addr;

    struct {
        double cleared_byte, copied_byte;
        double element; /* stored alone */
        double shuffled_vector;
        double call; /* to clear or copy a stretch of memory */
    } matrix_diag;

    struct {
        double operation;       /* one of the vector instructions that a kernel's geometry counts */
        double prepared_vector; /* of x: quantising it, and summing its codes */
        double prepared_row;
    } matmul;

    struct {
        double packed_vector; /* of keys or values, into a strip */
        double product;       /* a vector of multiply-adds, with its share of the softmax */
        double row;           /* reading a query's head, and writing its output */
    } attention;

    double turned_vector;   /* of f32, by rope */
    double combined_vector; /* of one of the rows that combine adds */
    double routed_vector,
        routed_choice;     /* a vector of logits, for each choice; and the rest of that choice */
    double repeater_byte;  /* working out one byte of the shuffles for short rows */
    double unique_element; /* with the data that takes least time */
} costs;

extern const costs tk_default_costs;

#endif
