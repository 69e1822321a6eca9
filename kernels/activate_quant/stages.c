/* activate_quant's stages, and the table from its keys to them. */
#define COMPACT_IF_PORTABLE
#include "kernels/shared/row_quant/readers.h"

#define EACH_KERNEL(X)        \
    EACH_SOURCE(X, SILU)      \
    EACH_SOURCE(X, GELU_TANH) \
    EACH_SOURCE(X, GELU) EACH_SOURCE(X, RELU) EACH_SOURCE(X, TANH) EACH_SOURCE(X, SIGMOID)

#define STAGES(source, function) READERS(source, function, ALONE, NULL)
EACH_KERNEL(STAGES)

#define ROWS(source, function) \
    READER_ROWS(source, TK_##function, ALONE, source##_##function##_ALONE)
static const kernel kernels[] = {EACH_KERNEL(ROWS)};

const kernel_table FOR_TARGET(activate_quant) = {QUANT_KEY_MASK, kernels, COUNT_OF(kernels)};
