#include "profiling.h"

#include <errno.h>
#include <stdatomic.h>

enum { TRACED_PIECES = 8192 };

void profiling_start(profiling *p)
{
    static const char variable[] = "TILEKEY_GGML_PROFILE";
    const char *path = getenv(variable);
    if (!path || !is_set(variable))
        return;
    p->path = strdup(path);
    p->profile = p->path ? tk_profile_new(TRACED_PIECES) : NULL;
    if (!p->profile)
        SAY("there is not enough memory for %s\n", variable);
}

void name_products(const profiling *p, const struct ggml_cgraph *graph)
{
    for (int i = 0; i < graph->n_nodes; i++) {
        const node *n = graph->nodes[i];
        if (n->op != GGML_OP_MUL_MAT && n->op != GGML_OP_MUL_MAT_ID)
            continue;
        char name[GGML_MAX_NAME];
        const char *whole = n->src[0]->name;
        if (strncmp(whole, "blk.", 4) == 0 && strchr(whole + 4, '.'))
            whole = strchr(whole + 4, '.') + 1;
        const char *suffix = strstr(whole, ".weight");
        snprintf(name, sizeof name, "%.*s", suffix ? (int)(suffix - whole) : GGML_MAX_NAME, whole);
        if (n->src[0]->op == GGML_OP_NONE)
            tk_profile_name(p->profile, n->src[0]->data, name, NULL);
    }
}

/* A later context's has its number after the name. */
static void save_trace(const profiling *p)
{
    static atomic_int saved;
    const int number = ++saved;
    char *path;
    if (asprintf(&path, number == 1 ? "%s" : "%s.%d", p->path, number) < 0)
        return;
    FILE *file = fopen(path, "we");
    if (file)
        tk_profile_write_trace(p->profile, file);
    const bool failed = !file || ferror(file);
    if ((file && fclose(file) != 0) || failed)
        SAY("cannot write the trace %s: %s\n", path, strerror(errno));
    else
        SAY("the trace is in %s\n", path);
    free(path);
}

void profiling_finish(profiling *p)
{
    if (p->profile && p->graphs > 0) {
        double ours = 0;
        tk_profile_line line;
        for (int i = 0; tk_profile_line_at(p->profile, i, &line); i++)
            ours += line.nanoseconds + line.wait_nanoseconds;
        SAY("%lld graphs took %.3f s, and these steps %.1f%% of that\n", (long long)p->graphs,
            1e-6 * (double)p->microseconds, 0.1 * ours / (double)MAX(1, p->microseconds));
        tk_profile_write_table(p->profile, stderr);
        save_trace(p);
    }
    tk_profile_free(p->profile);
    free(p->path);
}
