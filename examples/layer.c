/* A whole decoder layer, dense and then of experts: a prefill and some decode steps over a paged
 * int8 cache. Each kind of step is one program, which this example's own threads run.
 *
 *     layer [THREADS [DIGEST [FILE]]]
 *
 * It prints a digest of the outputs, which is the same on every machine, and fails if that is not
 * DIGEST. FILE gets the outputs as f32. The weights are made up, and so are the tokens' embeddings.
 */
#include <err.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tilekey/tilekey.h>

enum { WIDTH = 256, MIDDLE = 192, HEADS = 4, KV_HEADS = 2, CHANNELS = 64, EXPERTS = 4, TOP_K = 2 };
enum { FUSED = (HEADS + 2 * KV_HEADS) * CHANNELS, PAGES = 3, PAGE = 16, PROMPT = 37, TOKENS = 42 };

static int threads = 3;
static tk_program *program;
static tk_error error;

static void must(tk_status status)
{
    if (status != TK_OK)
        errx(EXIT_FAILURE, "%s", error.message);
}

// clang-format off
#define ADD(op, ...) must(tk_program_add(program, tk_operator_named(#op), \
    &(tk_##op##_args){sizeof(tk_##op##_args), __VA_ARGS__}, &(tk_options){sizeof(tk_options), .threads = threads}, &error))
#define TENSOR(data, dtype, ...) \
    (&(tk_tensor){data, dtype, sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), .shape = {__VA_ARGS__}})
#define F32(data, ...) TENSOR(data, TK_F32, __VA_ARGS__)
#define INT32(data, ...) TENSOR(data, TK_INT32, __VA_ARGS__)
// clang-format on

static void *work(void *number)
{
    tk_program_work(program, (int32_t)(intptr_t)number);
    return NULL;
}

/* An engine would keep a pool. A thread that is late, or missing, is not waited for. */
static void run(void)
{
    static char workspace[16 << 20];
    pthread_t helpers[16];
    intptr_t started = 1;
    must(tk_program_start(program, workspace, sizeof workspace, &error));
    while (started < threads && pthread_create(&helpers[started], NULL, work, (void *)started) == 0)
        started++;
    work(0);
    while (--started > 0)
        pthread_join(helpers[started], NULL);
    must(tk_program_status(program, &error));
}

/* ---- The layer ---- */

typedef struct weights {
    tk_tensor packed;
    tk_packing packing;
} weights;

#define WEIGHTS(of) .w = &(of).packed, .packing = (of).packing
#define NORM(i) .weight = F32(norms[i], WIDTH)

static weights qkv, projection, up[2], down[2], router; /* [0] is dense, and [1] of experts */
static float norms[3][WIDTH], cosines[TOKENS][CHANNELS / 2], sines[TOKENS][CHANNELS / 2];

static int32_t page_table[PAGES] = {2, 0, 1}, positions[TOKENS], slots[TOKENS], length, count;
static int8_t cache[2][PAGES][KV_HEADS][PAGE][CHANNELS];
static float cache_scales[2][PAGES][KV_HEADS][PAGE];

/* A norm writes floats, or the codes that a product reads: int8, with a scale for each 32. */
static float hidden[TOKENS][WIDTH], update[TOKENS][WIDTH], normal[TOKENS][WIDTH];
static int8_t codes[TOKENS][WIDTH];
static float scales[TOKENS][WIDTH / 32];
#define CODES(name) .name = TENSOR(codes, TK_INT8, n, WIDTH), .scale = F32(scales, n, WIDTH / 32)
#define FLOATS(name) .name = F32(normal, n, WIDTH)

/* Some of the heads of each token's row of q, k and v. */
static tk_tensor heads_of(float (*fused)[FUSED], int32_t n, int64_t first, int64_t heads)
{
    return tk_tensor_of(&fused[0][first * CHANNELS], TK_F32, 3, (int64_t[]){n, heads, CHANNELS},
                        (int64_t[]){FUSED, CHANNELS, 1});
}

static void attend(int32_t n)
{
    static float fused[TOKENS][FUSED], attended[TOKENS][HEADS * CHANNELS];
    const tk_tensor q = heads_of(fused, n, 0, HEADS), qk = heads_of(fused, n, 0, HEADS + KV_HEADS),
                    k = heads_of(fused, n, HEADS, KV_HEADS),
                    v = heads_of(fused, n, HEADS + KV_HEADS, KV_HEADS);
    const tk_tensor *keys = TENSOR(cache[0], TK_INT8, PAGES, KV_HEADS, PAGE, CHANNELS),
                    *values = TENSOR(cache[1], TK_INT8, PAGES, KV_HEADS, PAGE, CHANNELS),
                    *key_scales = F32(cache_scales[0], PAGES, KV_HEADS, PAGE),
                    *value_scales = F32(cache_scales[1], PAGES, KV_HEADS, PAGE);

    ADD(matmul, CODES(x), WEIGHTS(qkv), .y = F32(fused, n, FUSED));
    ADD(rope, .x = &qk, .cos = F32(cosines, TOKENS, CHANNELS / 2),
        .sin = F32(sines, TOKENS, CHANNELS / 2), .positions = INT32(positions, n), .out = &qk);
    ADD(quant_update_scatter, .paged = 1, .indices = INT32(slots, n), .var = keys, .updates = &k,
        .scale_cache = key_scales, .value_var = values, .value_updates = &v,
        .value_scale_cache = value_scales);
    ADD(attention, .q = &q, .keys = keys, .values = values, .key_scales = key_scales,
        .value_scales = value_scales, .lengths = INT32(&length, 1),
        .query_lengths = INT32(&count, 1), .page_table = INT32(page_table, 1, PAGES),
        .out = F32(attended, n, HEADS, CHANNELS));
    ADD(matmul, .x = F32(attended, n, HEADS * CHANNELS), WEIGHTS(projection),
        .y = F32(update, n, WIDTH));
}

enum { CHOICES = TOKENS * TOP_K };
static float both[CHOICES][2 * MIDDLE];
static _Alignas(2) char gated[CHOICES][MIDDLE / 32 * 34];

static void dense_mlp(int32_t n, const tk_tensor *x, const tk_tensor *sum)
{
    const tk_tensor *gates = F32(both, n, 2 * MIDDLE), *middle = TENSOR(gated, TK_Q8_0, n, MIDDLE);
    ADD(rms_norm_quant, x, .residual = sum, NORM(1), CODES(y), .block_size = 32);
    ADD(matmul, CODES(x), WEIGHTS(up[0]), .y = gates);
    ADD(swiglu_quant, .x = gates, .y = middle);
    ADD(matmul, .x = middle, WEIGHTS(down[0]), .y = F32(update, n, WIDTH));
}

static void mixture(int32_t n, const tk_tensor *x, const tk_tensor *sum)
{
    static float logits[TOKENS][EXPERTS], shares[TOKENS][TOP_K], made[CHOICES][WIDTH];
    static int32_t experts[CHOICES], places[CHOICES], rows[CHOICES], totals[EXPERTS];
    const int32_t m = n * TOP_K;
    const tk_tensor *groups = INT32(totals, EXPERTS), *gates = F32(both, m, 2 * MIDDLE),
                    *middle = TENSOR(gated, TK_Q8_0, m, MIDDLE), *row = INT32(rows, m),
                    *share = F32(shares, n, TOP_K), *place = INT32(places, n, TOP_K);
    ADD(rms_norm_quant, x, .residual = sum, NORM(1), FLOATS(y)); /* which the router takes */
    ADD(matmul, FLOATS(x), WEIGHTS(router), .y = F32(logits, n, EXPERTS));
    ADD(route, .logits = F32(logits, n, EXPERTS), .top_k = tk_integer(TOP_K), .weights = share,
        .experts = INT32(experts, n, TOP_K), .places = place, .rows = row, .group_index = groups);
    ADD(matmul, FLOATS(x), WEIGHTS(up[1]), .rows = row, .group_index = groups, .y = gates);
    ADD(swiglu_quant, .x = gates, .y = middle);
    ADD(matmul, .x = middle, WEIGHTS(down[1]), .group_index = groups, .y = F32(made, m, WIDTH));
    ADD(combine, F32(made, m, WIDTH), share, place, .out = F32(update, n, WIDTH));
}

/* For `n` tokens. Each norm also does the addition that comes before it. */
static void plan_layer(int32_t n, int sparse)
{
    const tk_tensor *sum = F32(hidden, n, WIDTH), *x = F32(update, n, WIDTH);
    tk_program_free(program);
    program = tk_program_new();
    ADD(rms_norm_quant, .x = sum, NORM(0), CODES(y), .block_size = 32);
    attend(n);
    (sparse ? mixture : dense_mlp)(n, x, sum);
    ADD(rms_norm_quant, x, .residual = sum, NORM(2), FLOATS(y));
}

/* ---- Start-up ---- */

static float *made_up(float *values, int size, float middle, float reach)
{
    static uint32_t state;
    for (int i = 0; i < size; i++) {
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
    void *data = aligned_alloc(64, (size_t)(copies * bytes + 63) / 64 * 64);
    made_up(floats, (int)copies * n * k, 0, 0.125f);
    w.packed = *(experts ? TENSOR(data, TK_UINT8, experts, bytes) : TENSOR(data, TK_UINT8, bytes));
    tk_pack_weights_args args = {sizeof args, .packed = &w.packed, .format = layout};
    args.weight = experts ? F32(floats, experts, n, k) : F32(floats, n, k);
    must(tk_pack_weights(&args, NULL, &error));
    return w;
}

/* Series, since a C library's cos and sin differ between machines. Pair i turns by 0.75^i. */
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

static void make_weights(void)
{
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
    static float out[2][TOKENS][WIDTH];
    threads = argc > 1 ? (int)strtol(argv[1], NULL, 10) : threads;
    if (threads < 1 || threads > 16)
        errx(EXIT_FAILURE, "THREADS is from 1 to 16");
    make_tables();
    make_weights();
    for (int sparse = 0; sparse < 2; sparse++) {
        for (length = 0; length < TOKENS;) {
            if (length <= PROMPT)
                plan_layer(count = length ? 1 : PROMPT, sparse);
            for (int i = 0; i < count; i++, length++) {
                made_up(hidden[i], WIDTH, 0, 1);
                positions[i] = length;
                slots[i] = page_table[length / PAGE] * PAGE + length % PAGE;
            }
            run();
            memcpy(out[sparse][length - count], normal, (size_t)count * sizeof *normal);
        }
    }

    uint32_t digest = 2166136261; /* FNV-1a */
    for (size_t i = 0; i < sizeof out; i++)
        digest = (digest ^ ((const unsigned char *)out)[i]) * 16777619;
    printf("%08x\n", digest);
    FILE *file = argc > 3 ? fopen(argv[3], "wb") : NULL;
    if (argc > 3 && (!file || fwrite(out, sizeof out, 1, file) != 1 || fclose(file) != 0))
        err(EXIT_FAILURE, "%s", argv[3]);
    return argc > 2 && digest != strtoul(argv[2], NULL, 16);
}
