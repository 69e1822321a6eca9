/* quantize's stages, and the table from its keys to them. */
#include "kernels/shared/row_quant/readers.h"

#define STAGES(source, gate) READERS(source, gate, ALONE, NULL)
EACH_SOURCE(STAGES, NO_GATE)

#define ROWS(source, gate) READER_ROWS(source, 0, ALONE, source##_##gate##_ALONE)
static const kernel kernels[] = {EACH_SOURCE(ROWS, NO_GATE)};

const kernel_table FOR_TARGET(quantize) = {QUANT_KEY_MASK, kernels, COUNT_OF(kernels)};

/* For other operators, which quantise rows of f32 with no smoothing. */
const row_quant_stages FOR_TARGET(f32_quantiser) = {{plain_F32_NO_GATE_ALONE},
                                                    .writers = &FOR_TARGET(writers)};
