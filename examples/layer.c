/* A whole decoder layer, dense and then of experts: a prefill and some decode steps over a paged
 * int8 cache, on the program's own threads, with no allocation after start-up.
 *
 *     layer [THREADS [DIGEST [FILE]]]
 *
 * It prints a digest of the outputs, which is the same on every machine, and fails if that is not
 * DIGEST. FILE gets the outputs as f32. The weights are made up, and so are the tokens' embeddings.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <tilekey/tilekey.h>

enum { WIDTH = 256, MIDDLE = 192, HEADS = 4, KV_HEADS = 2, CHANNELS = 64, EXPERTS = 4, TOP_K = 2 };
enum { FUSED = (HEADS + 2 * KV_HEADS) * CHANNELS, PAGES = 3, PAGE = 16, PROMPT = 37, TOKENS = 42 };

/* ---- Threads. Every one takes part in each phase of each call. ---- */

static int threads = 3;
static pthread_barrier_t barrier;
static tk_call call;
static int phase;

static void run_share(int thread)
{
    pthread_barrier_wait(&barrier);
    tk_run_block(&call, phase, thread, thread);
    pthread_barrier_wait(&barrier);
}

static void *work(void *thread)
{
    for (;;)
        run_share((int)(intptr_t)thread);
    return NULL;
}

static void run(const char *name, const void *args)
{
    static char workspace[4 << 20];
    static tk_plan plan;
    const tk_options options = {sizeof options, .threads = threads};
    tk_error error;
    if (tk_plan_operator(&plan, tk_operator_named(name), args, &options, &error) != TK_OK ||
        tk_bind_args(&call, &plan, args, workspace, sizeof workspace, &error) != TK_OK) {
        puts(error.message);
        exit(EXIT_FAILURE);
    }
    for (phase = 0; phase < tk_plan_phases(&plan); phase++)
        if (tk_plan_blocks(&plan) == 1)
            tk_run_block(&call, phase, 0, 0);
        else
            run_share(0);
}

// clang-format off
#define RUN(op, ...) run(#op, &(const tk_##op##_args){sizeof(tk_##op##_args), __VA_ARGS__})
#define TENSOR(data, dtype, ...) \
    (&(tk_tensor){data, dtype, sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), .shape = {__VA_ARGS__}})
#define F32(data, ...) TENSOR(data, TK_F32, __VA_ARGS__)
#define INT32(data, ...) TENSOR(data, TK_INT32, __VA_ARGS__)
// clang-format on

/* ---- The layer ---- */

typedef struct weights {
    tk_tensor packed;
    tk_packing packing;
} weights;

#define WEIGHTS(of) .w = &(of).packed, .packing = (of).packing

static weights qkv, projection, up[2], down[2], router; /* [0] is dense, and [1] of experts */
static float norms[3][WIDTH], cosines[TOKENS][CHANNELS / 2], sines[TOKENS][CHANNELS / 2];

static int32_t page_table[PAGES] = {2, 0, 1};
static int8_t cache[2][PAGES][KV_HEADS][PAGE][CHANNELS];
static float cache_scales[2][PAGES][KV_HEADS][PAGE];

static float normal[TOKENS][WIDTH], update[TOKENS][WIDTH];

/* Some of the heads of each token's row of q, k and v. */
static tk_tensor heads_of(float (*fused)[FUSED], int32_t n, int64_t first, int64_t heads)
{
    return tk_tensor_of(&fused[0][first * CHANNELS], TK_F32, 3, (int64_t[]){n, heads, CHANNELS},
                        (int64_t[]){FUSED, CHANNELS, 1});
}

static void attend(int32_t n, int32_t length)
{
    static float fused[TOKENS][FUSED], attended[TOKENS][HEADS * CHANNELS];
    int32_t positions[TOKENS], slots[TOKENS];
    for (int32_t i = 0, p = length - n; i < n; i++, p++) {
        positions[i] = p;
        slots[i] = page_table[p / PAGE] * PAGE + p % PAGE;
    }
    const tk_tensor q = heads_of(fused, n, 0, HEADS), qk = heads_of(fused, n, 0, HEADS + KV_HEADS),
                    k = heads_of(fused, n, HEADS, KV_HEADS),
                    v = heads_of(fused, n, HEADS + KV_HEADS, KV_HEADS);
    const tk_tensor *keys = TENSOR(cache[0], TK_INT8, PAGES, KV_HEADS, PAGE, CHANNELS),
                    *values = TENSOR(cache[1], TK_INT8, PAGES, KV_HEADS, PAGE, CHANNELS),
                    *key_scales = F32(cache_scales[0], PAGES, KV_HEADS, PAGE),
                    *value_scales = F32(cache_scales[1], PAGES, KV_HEADS, PAGE);

    RUN(matmul, .x = F32(normal, n, WIDTH), WEIGHTS(qkv), .y = F32(fused, n, FUSED));
    RUN(rope, .x = &qk, .cos = F32(cosines, TOKENS, CHANNELS / 2),
        .sin = F32(sines, TOKENS, CHANNELS / 2), .positions = INT32(positions, n), .out = &qk);
    RUN(quant_update_scatter, .paged = 1, .indices = INT32(slots, n), .var = keys, .updates = &k,
        .scale_cache = key_scales, .value_var = values, .value_updates = &v,
        .value_scale_cache = value_scales);
    RUN(attention, .q = &q, .keys = keys, .values = values, .key_scales = key_scales,
        .value_scales = value_scales, .lengths = INT32(&length, 1), .query_lengths = INT32(&n, 1),
        .page_table = INT32(page_table, 1, PAGES), .out = F32(attended, n, HEADS, CHANNELS));
    RUN(matmul, .x = F32(attended, n, HEADS * CHANNELS), WEIGHTS(projection),
        .y = F32(update, n, WIDTH));
}

static float both[TOKENS * TOP_K][2 * MIDDLE];
static _Alignas(2) char codes[TOKENS * TOP_K][MIDDLE / 32 * 34];

static void dense_mlp(int32_t n)
{
    const tk_tensor *gates = F32(both, n, 2 * MIDDLE), *middle = TENSOR(codes, TK_Q8_0, n, MIDDLE);
    RUN(matmul, .x = F32(normal, n, WIDTH), WEIGHTS(up[0]), .y = gates);
    RUN(swiglu_quant, .x = gates, .y = middle);
    RUN(matmul, .x = middle, WEIGHTS(down[0]), .y = F32(update, n, WIDTH));
}

static void mixture(int32_t n)
{
    static float logits[TOKENS][EXPERTS], shares[TOKENS][TOP_K], made[TOKENS * TOP_K][WIDTH];
    int32_t experts[TOKENS][TOP_K], places[TOKENS][TOP_K], rows[TOKENS * TOP_K], totals[EXPERTS];
    const int32_t m = n * TOP_K;
    const tk_tensor *x = F32(normal, n, WIDTH), *groups = INT32(totals, EXPERTS),
                    *gates = F32(both, m, 2 * MIDDLE), *middle = TENSOR(codes, TK_Q8_0, m, MIDDLE);
    RUN(matmul, .x = x, WEIGHTS(router), .y = F32(logits, n, EXPERTS));
    RUN(route, .logits = F32(logits, n, EXPERTS), .top_k = tk_integer(TOP_K),
        .weights = F32(shares, n, TOP_K), .experts = INT32(experts, n, TOP_K),
        .places = INT32(places, n, TOP_K), .rows = INT32(rows, m), .group_index = groups);
    RUN(matmul, .x = x, WEIGHTS(up[1]), .rows = INT32(rows, m), .group_index = groups, .y = gates);
    RUN(swiglu_quant, .x = gates, .y = middle);
    RUN(matmul, .x = middle, WEIGHTS(down[1]), .group_index = groups, .y = F32(made, m, WIDTH));
    RUN(combine, .y = F32(made, m, WIDTH), .weights = F32(shares, n, TOP_K),
        .places = INT32(places, n, TOP_K), .out = F32(update, n, WIDTH));
}

/* The last `n` of `length` tokens. Each norm also does the addition that comes before it. */
static void layer(float (*out)[WIDTH], float (*hidden)[WIDTH], int32_t n, int32_t length,
                  int sparse)
{
    const tk_tensor *residual = F32(hidden, n, WIDTH), *x = F32(update, n, WIDTH),
                    *y = F32(normal, n, WIDTH);
    RUN(rms_norm_quant, .x = residual, .weight = F32(norms[0], WIDTH), .y = y);
    attend(n, length);
    RUN(rms_norm_quant, .x = x, .residual = residual, .weight = F32(norms[1], WIDTH), .y = y);
    (sparse ? mixture : dense_mlp)(n);
    RUN(rms_norm_quant, .x = x, .residual = residual, .weight = F32(norms[2], WIDTH),
        .y = F32(out, n, WIDTH));
}

/* ---- Start-up ---- */

static float *made_up(float *values, int count, float middle, float reach)
{
    static uint32_t state;
    for (int i = 0; i < count; i++) {
        state = state * 1664525 + 1013904223;
        values[i] = middle + reach * ((float)(state >> 8) * 0x1p-23f - 1);
    }
    return values;
}

/* 0 experts is a single matrix. */
static weights pack(tk_layout layout, int experts, int n, int k)
{
    static float floats[EXPERTS * 2 * MIDDLE * WIDTH];
    weights w = {.packing = {layout, .n = tk_integer(n), .k = tk_integer(k)}};
    int64_t bytes = 0, copies = experts ? experts : 1;
    tk_packed_bytes(&w.packing, &bytes, NULL);
    void *memory = aligned_alloc(64, (size_t)(copies * bytes + 63) / 64 * 64);
    made_up(floats, (int)copies * n * k, 0, 0.125f);
    w.packed =
        experts ? tk_matrix(memory, TK_UINT8, experts, bytes) : tk_vector(memory, TK_UINT8, bytes);
    RUN(pack_weights, .weight = experts ? F32(floats, experts, n, k) : F32(floats, n, k),
        .format = layout, .packed = &w.packed);
    return w;
}

/* A C library's cos and sin differ between machines, so these are series. Pair i turns by 0.75^i.
 */
static void make_tables(void)
{
    double angle = 1;
    for (int i = 0; i < CHANNELS / 2; i++, angle *= 0.75) {
        double turn[2] = {0, 0}, term = 1, c = 1, s = 0;
        for (int power = 0; power < 20; term *= angle / ++power)
            turn[power % 2] += power % 4 < 2 ? term : -term;
        for (int p = 0; p < TOKENS; p++) {
            const double next = c * turn[0] - s * turn[1];
            cosines[p][i] = (float)c;
            sines[p][i] = (float)s;
            s = s * turn[0] + c * turn[1];
            c = next;
        }
    }
}

static void start(void)
{
    pthread_t thread;
    pthread_barrier_init(&barrier, NULL, (unsigned)threads);
    for (intptr_t i = 1; i < threads; i++)
        if (pthread_create(&thread, NULL, work, (void *)i) != 0)
            exit(EXIT_FAILURE);
    make_tables();
    for (int i = 0; i < 3; i++)
        made_up(norms[i], WIDTH, 1, 0.5f);
    qkv = pack(TK_LAYOUT_Q8_0, 0, FUSED, WIDTH);
    projection = pack(TK_LAYOUT_Q8_0, 0, WIDTH, HEADS * CHANNELS);
    router = pack(TK_LAYOUT_F32, 0, EXPERTS, WIDTH);
    for (int sparse = 0; sparse < 2; sparse++) {
        up[sparse] = pack(TK_LAYOUT_Q8_0, sparse * EXPERTS, 2 * MIDDLE, WIDTH);
        down[sparse] = pack(TK_LAYOUT_Q8_0, sparse * EXPERTS, WIDTH, MIDDLE);
    }
}

int main(int argc, char **argv)
{
    static float hidden[TOKENS][WIDTH], out[2][TOKENS][WIDTH];
    threads = argc > 1 ? (int)strtol(argv[1], NULL, 10) : threads;
    if (threads < 1 || threads > 16)
        return puts("THREADS is from 1 to 16"), EXIT_FAILURE;
    start();
    for (int sparse = 0; sparse < 2; sparse++) {
        for (int p = 0; p < TOKENS; p++)
            made_up(hidden[p], WIDTH, 0, 1);
        layer(out[sparse], hidden, PROMPT, PROMPT, sparse);
        for (int p = PROMPT; p < TOKENS; p++)
            layer(out[sparse] + p, hidden + p, 1, p + 1, sparse);
    }

    uint32_t digest = 2166136261; /* FNV-1a */
    for (size_t i = 0; i < sizeof out; i++)
        digest = (digest ^ ((const unsigned char *)out)[i]) * 16777619;
    printf("%08x\n", digest);
    FILE *file = argc > 3 ? fopen(argv[3], "wb") : NULL;
    if (argc > 3 && (!file || fwrite(out, sizeof out, 1, file) != 1 || fclose(file) != 0))
        return perror(argv[3]), EXIT_FAILURE;
    return argc > 2 && digest != strtoul(argv[2], NULL, 16);
}
