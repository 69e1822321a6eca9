/* TILEKEY_GGML_PROFILE: a table of a context's steps, and a trace of its last, when it is freed. */
#ifndef ADAPTERS_GGML_PROFILING_H
#define ADAPTERS_GGML_PROFILING_H

#include "host.h"

typedef struct profiling {
    tk_profile *profile; /* NULL unless it is wanted */
    char *path;
    int64_t graphs, microseconds;
} profiling;

void profiling_start(profiling *p);

/* Gives each product the name of its weights, without the layer's number. */
void name_products(const profiling *p, const struct ggml_cgraph *graph);

void profiling_finish(profiling *p);

#endif
