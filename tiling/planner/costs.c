#include "tiling/planner/costs.h"

/* The times were measured in cache, with AVX2, on two Zen 3 cores; matmul's, attention's and a
 * core's bandwidth, with AVX-512 on Ice Lake. The whole bandwidth is that of a server's socket:
 * eight channels of DDR4-3200. */
const costs tk_default_costs = {
    .launch = 2500,
    .barrier = 1200,
    .bandwidth = 204.8,
    .core_bandwidth = 13,
    .row_quant = {.vector = 0.9, .gated_vector = 3.2, .row = 25},
    .scaled_rows = {.vector = 0.7,
                    .float8 = 1,
                    .division = 0.4,
                    .row = 1,
                    .gathered_element = 1,
                    .gathered_row = 10,
                    .restart = 10},
    .scatter = {.seek = 20, .prefetch = 15},
    .addr = {.vector = 0.7,
             .flat_vector = 2.2,
             .flat_setup = 100,
             .row = 5,
             .short_row = 15,
             .reread = 0.2,
             .restart = 40},
    .matrix_diag = {.cleared_byte = 0.016,
                    .copied_byte = 0.027,
                    .element = 0.45,
                    .shuffled_vector = 0.8,
                    .call = 15},
    .matmul = {.operation = 0.22, .prepared_vector = 2.5, .prepared_row = 100},
    .attention = {.packed_vector = 1.2, .product = 0.3, .row = 60},
    .repeater_byte = 0.7,
    .unique_element = 2,
};
