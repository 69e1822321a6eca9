#include "tiling/planner/costs.h"

/* The socket's bandwidth is that of eight channels of DDR4-3200. */
// clang-format off
#define EACH_COST(X) \
    X(bandwidth.l2, 60) \
    X(bandwidth.l3, 30) \
    X(bandwidth.memory, 13) \
    X(bandwidth.socket, 204.8) \
    X(written_byte, 1.3) \
    X(unhidden, 0.3) \
    X(call, 100) \
    X(launch, 2500) \
    X(barrier, 1200) \
    X(claim, 400) \
    X(crowding, 1.1) \
    X(gathered_element, 1) \
    X(transposed_element, 0.2) \
    X(repeater_byte, 0.7) \
    X(row_quant.vector, 0.9) \
    X(row_quant.gated_vector, 3.2) \
    X(row_quant.normalised_vector, 2.5) \
    X(row_quant.float8, 1) \
    X(row_quant.blocks, 0.5) \
    X(row_quant.row, 25) \
    X(row_quant.normalised_row, 25) \
    X(row_quant.short_row, 1.5) \
    X(scaled_rows.vector, 0.7) \
    X(scaled_rows.float8, 1) \
    X(scaled_rows.division, 0.4) \
    X(scaled_rows.halves, 0.3) \
    X(scaled_rows.row, 1) \
    X(scaled_rows.scaled_row, 3) \
    X(scaled_rows.gathered_row, 10) \
    X(scaled_rows.restart, 10) \
    X(scatter.seek, 20) \
    X(scatter.prefetch, 15) \
    X(addr.vector, 0.7) \
    X(addr.half_vector, 2) \
    X(addr.flat_vector, 1.5) \
    X(addr.flat_setup, 100) \
    X(addr.row, 5) \
    X(addr.short_row, 15) \
    X(addr.reread, 0.2) \
    X(addr.restart, 40) \
    X(matrix_diag.cleared_byte, 0.016) \
    X(matrix_diag.copied_byte, 0.027) \
    X(matrix_diag.element, 0.45) \
    X(matrix_diag.row, 0.45) \
    X(matrix_diag.shuffled_vector, 0.8) \
    X(matrix_diag.call, 15) \
    X(matmul.operation, 0.22) \
    X(matmul.integer_operation, 0.22) \
    X(matmul.float_operation, 0.22) \
    X(matmul.decoded_vector, 0.8) \
    X(matmul.unpacked_vector, 1.5) \
    X(matmul.prepared_vector, 2.5) \
    X(matmul.prepared_row, 100) \
    X(matmul.written_vector, 1.5) \
    X(attention.packed_vector, 1.2) \
    X(attention.float8_vector, 2) \
    X(attention.direct_vector, 0.6) \
    X(attention.product, 0.25) \
    X(attention.score, 6) \
    X(attention.chunk, 200) \
    X(attention.row_vector, 5) \
    X(rope.vector, 1.2) \
    X(rope.head, 3) \
    X(combine.vector, 1) \
    X(combine.row, 10) \
    X(route.vector, 1) \
    X(route.choice, 20) \
    X(packing.quantised_vector, 5) \
    X(packing.moved_vector, 1) \
    X(packing.unpacked_vector, 3) \
    X(unique_element, 2)
// clang-format on

#define VALUE(name, value) .name = (value),
const costs tk_default_costs = {EACH_COST(VALUE)};

#define NAME(name, value) [offsetof(costs, name) / sizeof(double)] = #name,
const char *const tk_cost_names[COST_COUNT] = {EACH_COST(NAME)};
