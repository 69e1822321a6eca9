/* quant_update_scatter's stages. */
#ifndef KERNELS_QUANT_UPDATE_SCATTER_SCATTER_STAGES_H
#define KERNELS_QUANT_UPDATE_SCATTER_SCATTER_STAGES_H

#include "kernels/shared/scaled_rows/feeder.h"

typedef struct scatter_stages {
    scaled_rows_stages rows;

    /* If the cache takes no scales, the second may be of any other such dtype. These are the stages
     * for each of those, from the same updates. Otherwise it is NULL. */
    const struct scatter_stages *unscaled;
} scatter_stages;

#endif
