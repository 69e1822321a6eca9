/* The buffer type that holds weights packed. To the host they still have ggml's bytes. */
#ifndef ADAPTERS_GGML_WEIGHTS_H
#define ADAPTERS_GGML_WEIGHTS_H

#include "host.h"

extern struct ggml_backend_buffer_type packed_type;

/* With many rows, ggml's product on the bf16 instructions is faster than ours. */
bool is_faster_in_ggml(enum ggml_type type);

static inline bool is_vector(const node *w)
{
    return w->ne[0] == 1 || ggml_nrows(w) == 1;
}

/* The layout that a tensor has in such a buffer, or NULL if it is kept as it is. */
const tk_layout_info *layout_for(const node *w);

static inline bool is_packed(const node *w)
{
    return w && w->buffer && w->buffer->buft == &packed_type && layout_for(w);
}

/* A packed tensor, or a view of one. */
static inline bool lies_in_packed(const node *t)
{
    return t && is_packed(owner_of(t));
}

static inline tk_packing packing_of(const node *w)
{
    return (tk_packing){layout_for(w)->layout, .n = tk_integer(w->ne[1]),
                        .k = tk_integer(w->ne[0])};
}

/* [bytes], or [experts, bytes]. */
tk_tensor packed_view(const node *w, bool experts);

/* For a node that ggml runs: where a tensor that lies in packed weights would be in a copy with
 * ggml's bytes. The copy is made once, and lives as long as the buffer. NULL without memory. */
void *unpacked_data(const node *t);

/* Whether a write to any such buffer has failed. ggml gives us no way to say so at the time. */
bool weights_are_damaged(void);

#endif
