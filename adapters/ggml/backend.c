#include "backend.h"

#include "rewrite.h"

typedef struct wrapper {
    struct ggml_backend face; /* first, so that the two pointers convert */
    ggml_backend_t inner;
    int threads;
    rewrite rewrite;
} wrapper;

#define EACH_PROGRAM(m, r)                                     \
    for (const made_node *(m) = (r)->made; m; (m) = (m)->next) \
        if ((m)->program)

static enum ggml_status failed(const char *cause)
{
    SAY("%s\n", cause);
    return GGML_STATUS_FAILED;
}

static enum ggml_status compute(ggml_backend_t backend, struct ggml_cgraph *graph)
{
    wrapper *w = (wrapper *)backend;
    rewrite *r = &w->rewrite;
    tk_error error;
    enum ggml_status status = rewrite_graph(r, graph, w->threads);
    if (status != GGML_STATUS_SUCCESS)
        return status;
    if (weights_are_damaged())
        return failed("nothing can run, since some weights were lost");
    EACH_PROGRAM (m, r) {
        if (tk_program_start(m->program, r->workspace.data, r->workspace.bytes, &error) != TK_OK)
            return failed(error.message);
    }
    struct ggml_cgraph rewritten = *graph;
    rewritten.nodes = r->order.data;
    rewritten.n_nodes = r->count;
    status = ggml_backend_graph_compute(w->inner, &rewritten);
    EACH_PROGRAM (m, r) {
        if (tk_program_status(m->program, &error) != TK_OK)
            return failed(error.message);
    }
    return status;
}

static enum ggml_status graph_compute(ggml_backend_t backend, struct ggml_cgraph *graph)
{
    profiling *p = &((wrapper *)backend)->rewrite.profiling;
    const int64_t start = p->profile ? ggml_time_us() : 0;
    const enum ggml_status status = compute(backend, graph);
    if (p->profile) {
        p->graphs++;
        p->microseconds += ggml_time_us() - start;
    }
    return status;
}

static const char *get_name(ggml_backend_t backend)
{
    return ggml_backend_name(((wrapper *)backend)->inner);
}

static void free_backend(ggml_backend_t backend)
{
    wrapper *w = (wrapper *)backend;
    free_rewrite(&w->rewrite);
    ggml_backend_free(w->inner);
    free(w);
}

ggml_backend_t wrap_backend(ggml_backend_t inner, ggml_backend_dev_t device)
{
    wrapper *w = inner ? calloc(1, sizeof *w) : NULL;
    if (!w) {
        ggml_backend_free(inner);
        return NULL;
    }
    const struct ggml_backend_i methods = {get_name, free_backend, .graph_compute = graph_compute};
    w->face = (struct ggml_backend){inner->guid, methods, device, inner->context};
    w->inner = inner;
    w->threads = GGML_DEFAULT_N_THREADS;
    w->rewrite.report.wanted = is_set("TILEKEY_GGML_REPORT");
    profiling_start(&w->rewrite.profiling);
    return &w->face;
}

void note_threads(ggml_backend_t backend, int threads)
{
    if (backend->iface.graph_compute == graph_compute)
        ((wrapper *)backend)->threads = threads > 0 ? threads : GGML_DEFAULT_N_THREADS;
}

void note_reference(ggml_backend_t backend, bool reference)
{
    if (backend->iface.graph_compute == graph_compute) {
        ((wrapper *)backend)->rewrite.takes_nothing = reference;
        ((wrapper *)backend)->rewrite.uid = 0;
    }
}
