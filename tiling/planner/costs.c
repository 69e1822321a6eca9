#include "tiling/planner/costs.h"

/* From `tilekey calibrate` on two shared cores of a 2 GHz Skylake Xeon, with the times halved to
 * suit a newer core. The socket's bandwidth is that of eight channels of DDR4-3200. No probe
 * isolates `claim`, the gathered costs, addr's `flat_setup` and `reread`, attention's `fold`,
 * `parted_cell` and unevenness, or unique's `sharing`: those are estimates. */
// clang-format off
#define EACH_COST(X) \
    X(bandwidth.l2, 47) \
    X(bandwidth.l3, 20) \
    X(bandwidth.memory, 13) \
    X(bandwidth.socket, 204.8) \
    X(stores.streaming_threads, 1) \
    X(stores.memset_speed, 1) \
    X(core.stream_speed, 1) \
    X(core.vector_units, 1) \
    X(written_byte, 0.41) \
    X(unhidden, 0.52) \
    X(call, 160) \
    X(launch, 2300) \
    X(barrier, 600) \
    X(claim, 400) \
    X(crowding, 1.1) \
    X(gathered_element, 1) \
    X(transposed_element, 0.31) \
    X(repeater_byte, 2.8) \
    X(row_quant.vector, 1.9) \
    X(row_quant.gated_vector, 6.2) \
    X(row_quant.normalised_vector, 5.4) \
    X(row_quant.float8, 1) \
    X(row_quant.blocks, 2.5) \
    X(row_quant.row, 66) \
    X(row_quant.normalised_row, 57) \
    X(row_quant.short_row, 5.5) \
    X(scaled_rows.vector, 1.3) \
    X(scaled_rows.float8, 1.4) \
    X(scaled_rows.division, 1) \
    X(scaled_rows.halves, 0.93) \
    X(scaled_rows.read_halves, 0.26) \
    X(scaled_rows.row, 4) \
    X(scaled_rows.scaled_row, 1.1) \
    X(scaled_rows.gathered_row, 10) \
    X(scaled_rows.restart, 19) \
    X(scatter.seek, 47) \
    X(scatter.prefetch, 13) \
    X(addr.vector, 0.9) \
    X(addr.f16_vector, 4) \
    X(addr.bf16_vector, 5.6) \
    X(addr.flat_vector, 3.1) \
    X(addr.flat_setup, 100) \
    X(addr.row, 4.8) \
    X(addr.short_row, 23) \
    X(addr.reread, 0.2) \
    X(addr.restart, 26) \
    X(matrix_diag.cleared_byte, 0.029) \
    X(matrix_diag.copied_byte, 0.011) \
    X(matrix_diag.element, 0.59) \
    X(matrix_diag.row, 1.8) \
    X(matrix_diag.shuffled_vector, 1.9) \
    X(matrix_diag.call, 13) \
    X(matmul.operation, 0.27) \
    X(matmul.integer_operation, 0.28) \
    X(matmul.float_operation, 0.27) \
    X(matmul.decoded_vector, 1.3) \
    X(matmul.unpacked_vector, 1) \
    X(matmul.prepared_vector, 8.8) \
    X(matmul.prepared_row, 150) \
    X(matmul.written_vector, 11) \
    X(matmul.fetch_rows, 8) \
    X(attention.packed_vector, 2.1) \
    X(attention.float8_vector, 0.95) \
    X(attention.direct_vector, 0.35) \
    X(attention.product, 0.32) \
    X(attention.score, 25) \
    X(attention.chunk, 900) \
    X(attention.row_vector, 22) \
    X(attention.fold, 25) \
    X(attention.parted_cell, 100) \
    X(attention.uneven_sequences, 1.25) \
    X(attention.uneven_heads, 1.02) \
    X(rope.vector, 1.1) \
    X(rope.head, 3.3) \
    X(rope.halves, 1.6) \
    X(combine.vector, 0.58) \
    X(combine.row, 24) \
    X(combine.halves, 0.28) \
    X(combine.written_vector, 0.84) \
    X(route.vector, 0.53) \
    X(route.choice, 72) \
    X(packing.quantised_vector, 8.4) \
    X(packing.moved_vector, 5.6) \
    X(packing.unpacked_vector, 7.5) \
    X(unique.element, 2.8) \
    X(unique.sharing, 10000)
// clang-format on

#define VALUE(name, value) .name = (value),
const costs tk_default_costs = {EACH_COST(VALUE)};

#define NAME(name, value) [offsetof(costs, name) / sizeof(double)] = #name,
const char *const tk_cost_names[COST_COUNT] = {EACH_COST(NAME)};
