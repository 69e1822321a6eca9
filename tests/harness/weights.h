/* What the tests of packed weights share. */
#ifndef TESTS_HARNESS_WEIGHTS_H
#define TESTS_HARNESS_WEIGHTS_H

#include "tests/harness/example.h"

/* The least K that a layout takes, and of which every other is a multiple. */
int64_t depth_unit(tk_layout format, int64_t group_size);

/* A packing of up to `most_n` outputs and about `most_k` inputs. */
tk_packing random_packing(tk_layout format, int64_t most_n, int64_t most_k);
tk_packing packing_of(tk_layout format, int64_t n, int64_t k, int64_t group_size);

/* Adds `w`, tamed, with this many experts; or with -1, as a single matrix. */
tk_tensor *add_weights(example *e, const tk_packing *packing, int64_t experts);

/* Random bytes would make nearly every output NaN. These give them ordinary scales, with a rare
 * special value, and leave the codes as they are. */
void tame_weights(const tk_tensor *w, const tk_packing *packing);
void tame_ggml_scales(const tk_tensor *x);

/* Does to an example of random data what its operator needs: that, or cutting codes to 4 bits. */
void tame_example(const example *e);

#endif
