/* A backend: ggml's own for the CPU, which is handed each graph as tilekey has rewritten it. */
#ifndef ADAPTERS_GGML_BACKEND_H
#define ADAPTERS_GGML_BACKEND_H

#include "host.h"

/* Takes over `inner`. It shares that one's identity and context, so that ggml's functions for CPU
 * backends work on it. Returns NULL if there is no memory. */
ggml_backend_t wrap_backend(ggml_backend_t inner, ggml_backend_dev_t device);

/* What the host has set. These do nothing to a backend that is not ours. */
void note_threads(ggml_backend_t backend, int threads);
void note_reference(ggml_backend_t backend, bool reference);

#endif
