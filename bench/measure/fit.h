/* Finding the costs under which the planner's model agrees best with some measured calls. */
#ifndef BENCH_MEASURE_FIT_H
#define BENCH_MEASURE_FIT_H

#include "tilekey/tilekey.h"
#include "tiling/planner/costs.h"

typedef struct observation {
    const tk_operator *op;
    const void *args;
    tk_options options; /* they force the split and the blocks */
    double nanoseconds; /* measured, warm */
} observation;

/* The model's time over the measured one. */
double modelled_over_measured(const observation *o, const costs *c);

/* Changes all but the bandwidths. A cost that no call shows stays as it is. */
void fit_costs(costs *c, const observation *seen, int count);

#endif
