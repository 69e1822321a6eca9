/* An engine that owns its threads. Every step has another number of tokens: the first thread plans
 * and binds, and all run their blocks between the engine's own barriers. Nothing is allocated after
 * start-up. The argument is the number of steps. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <tilekey/tilekey.h>

enum {
    THREADS = 3,
    MOST_TOKENS = 24,
    WIDTH = 14336,
    HEADS = 8,
    HEAD_SIZE = 128,
    PAGES = 4,
    PAGE = 16
};
enum { MLP, CACHE, CALLS };

static float gate[MOST_TOKENS][WIDTH], up[MOST_TOKENS][WIDTH], keys[MOST_TOKENS][HEADS][HEAD_SIZE];
static int64_t slots[MOST_TOKENS];

typedef struct results {
    int8_t y[MOST_TOKENS][WIDTH], cache[PAGES][HEADS][PAGE][HEAD_SIZE];
    float scale[MOST_TOKENS], scale_cache[PAGES][HEADS][PAGE];
} results;

static results ours, alone;
static tk_plan plans[CALLS];
static tk_call calls[CALLS];
static void *workspace;
static size_t workspace_bytes;
static pthread_barrier_t barrier;
static tk_error error;
static long steps;

static void must(tk_status status)
{
    if (status != TK_OK) {
        fprintf(stderr, "%s\n", error.message);
        exit(1);
    }
}

/* Planning looks at shapes alone, so these tensors need no data. */
static void plan_step(int64_t tokens, int threads)
{
    const tk_options options = {sizeof options, .threads = threads};
    const tk_tensor operand = {NULL, TK_F32, 2, .shape = {tokens, WIDTH}};
    const tk_swiglu_quant_args mlp = {
        sizeof mlp,
        .x = &operand,
        .up = &operand,
        .y = &(tk_tensor){NULL, TK_INT8, 2, .shape = {tokens, WIDTH}},
        .scale = &(tk_tensor){NULL, TK_F32, 1, .shape = {tokens}},
    };
    const tk_quant_update_scatter_args cache = {
        sizeof cache,
        .paged = 1,
        .var = &(tk_tensor){NULL, TK_INT8, 4, .shape = {PAGES, HEADS, PAGE, HEAD_SIZE}},
        .indices = &(tk_tensor){NULL, TK_INT64, 1, .shape = {tokens}},
        .updates = &(tk_tensor){NULL, TK_F32, 3, .shape = {MOST_TOKENS, HEADS, HEAD_SIZE}},
        .scale_cache = &(tk_tensor){NULL, TK_F32, 3, .shape = {PAGES, HEADS, PAGE}},
    };
    must(tk_swiglu_quant_plan(&plans[MLP], &mlp, &options, &error));
    must(tk_quant_update_scatter_plan(&plans[CACHE], &cache, &options, &error));
}

/* Buffers go in the order of the argument struct. The calls run in turn, so they share a workspace.
 */
static void bind_step(results *r)
{
    void *mlp[TK_MAX_TENSORS] = {gate, [4] = r->y, r->scale, [7] = up};
    void *cache[TK_MAX_TENSORS] = {r->cache, slots, keys, [5] = r->scale_cache};
    must(tk_bind(&calls[MLP], &plans[MLP], mlp, workspace, workspace_bytes, &error));
    must(tk_bind(&calls[CACHE], &plans[CACHE], cache, workspace, workspace_bytes, &error));
}

/* Stands in for the scheduler and the matrix products. Returns the number of tokens. */
static int64_t prepare(long step)
{
    const int64_t tokens = step % 3 == 0 ? 1 : 1 + step * 7 % MOST_TOKENS;
    for (int64_t t = 0; t < tokens; t++) {
        slots[t] = (step * 5 + t) % (PAGES * PAGE);
        for (int i = 0; i < WIDTH; i++) {
            gate[t][i] = (float)((i * 37 + t + step) % 101 - 50) / 16;
            up[t][i] = (float)((i * 11 + step) % 67 - 33) / 8;
        }
        memcpy(keys[t], gate[t], sizeof keys[t]);
    }
    return tokens;
}

static void *work(void *argument)
{
    const int thread = *(const int *)argument;
    for (long step = 0; step < steps; step++) {
        if (thread == 0) {
            plan_step(prepare(step), THREADS);
            bind_step(&ours);
        }
        pthread_barrier_wait(&barrier);
        const int phases[CALLS] = {tk_plan_phases(&plans[MLP]), tk_plan_phases(&plans[CACHE])};
        for (int c = 0; c < CALLS; c++) {
            for (int phase = 0; phase < phases[c]; phase++) {
                tk_run_block(&calls[c], phase, thread, thread); /* spare threads fall through */
                pthread_barrier_wait(&barrier);
            }
        }
    }
    return NULL;
}

int main(int argc, char **argv)
{
    steps = argc > 1 ? strtol(argv[1], NULL, 10) : 30;
    for (int64_t tokens = 1; tokens <= MOST_TOKENS; tokens++) {
        plan_step(tokens, THREADS);
        for (int c = 0; c < CALLS; c++)
            if (tk_plan_workspace(&plans[c]) > workspace_bytes)
                workspace_bytes = tk_plan_workspace(&plans[c]);
    }
    workspace = malloc(workspace_bytes + 1);

    static int numbers[THREADS];
    pthread_t threads[THREADS];
    pthread_barrier_init(&barrier, NULL, THREADS);
    for (int i = 0; i < THREADS; i++) {
        numbers[i] = i;
        if (pthread_create(&threads[i], NULL, work, &numbers[i]) != 0)
            return puts("could not start a thread"), 1;
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);

    for (long step = 0; step < steps; step++) {
        plan_step(prepare(step), 1);
        bind_step(&alone);
        for (int c = 0; c < CALLS; c++)
            tk_run(&calls[c], NULL);
    }
    free(workspace);
    const int same = memcmp((const char *)&ours, (const char *)&alone, sizeof ours) == 0;
    printf("%ld steps on %d threads: %s bytes as on one\n", steps, THREADS,
           same ? "the same" : "NOT the same");
    return !same;
}
