/* swiglu_quant's blocks go straight into ggml's matrix product, checked and timed beside ggml's own
 * SwiGLU and quantiser, on one thread. `./dev ggml` builds and runs it. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include <ggml-cpu.h>
#include <ggml.h>
#include <tilekey/tilekey.h>

enum { TOKENS = 32, WIDTH = 14336, OUTPUTS = 64, ROUNDS = 51 };

static float noise(void)
{
    static uint32_t state = 1;
    state = state * 1664525 + 1013904223;
    return (float)(state >> 8) * 0x1p-22f - 2;
}

static struct ggml_tensor *random_matrix(struct ggml_context *context, int64_t rows)
{
    struct ggml_tensor *m = ggml_new_tensor_2d(context, GGML_TYPE_F32, WIDTH, rows);
    for (int64_t i = 0; i < rows * WIDTH; i++)
        ((float *)m->data)[i] = noise();
    return m;
}

static struct ggml_cgraph *graph_of(struct ggml_context *context, struct ggml_tensor *result)
{
    struct ggml_cgraph *graph = ggml_new_graph(context);
    ggml_build_forward_expand(graph, result);
    return graph;
}

static const float *product(struct ggml_context *context, struct ggml_tensor *weights,
                            struct ggml_tensor *blocks)
{
    struct ggml_tensor *result = ggml_mul_mat(context, weights, blocks);
    ggml_graph_compute_with_ctx(context, graph_of(context, result), 1);
    return result->data;
}

static double relative_distance(const float *a, const float *b)
{
    double difference = 0, size = 0;
    for (int i = 0; i < TOKENS * OUTPUTS; i++) {
        difference += (double)(a[i] - b[i]) * (a[i] - b[i]);
        size += (double)b[i] * b[i];
    }
    return sqrt(difference / size);
}

static int by_value(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) -
           (*(const int64_t *)a < *(const int64_t *)b);
}

static double median(int64_t *microseconds)
{
    qsort(microseconds, ROUNDS, sizeof *microseconds, by_value);
    const int middle = ROUNDS / 2;
    return (double)microseconds[middle];
}

/* Returns whether the two products agree. */
static bool compare(struct ggml_context *context, enum ggml_type weight_type, tk_dtype dtype)
{
    const enum ggml_type block_type = ggml_get_type_traits_cpu(weight_type)->vec_dot_type;
    struct ggml_tensor *weights = ggml_new_tensor_2d(context, weight_type, WIDTH, OUTPUTS);
    ggml_quantize_chunk(weight_type, random_matrix(context, OUTPUTS)->data, weights->data, 0,
                        OUTPUTS, WIDTH, NULL);

    struct ggml_tensor *gate = random_matrix(context, TOKENS), *up = random_matrix(context, TOKENS);
    struct ggml_tensor *ours = ggml_new_tensor_2d(context, block_type, WIDTH, TOKENS);
    struct ggml_tensor *theirs = ggml_new_tensor_2d(context, block_type, WIDTH, TOKENS);
    struct ggml_tensor *gated = ggml_swiglu_split(context, gate, up);
    struct ggml_cgraph *swiglu = graph_of(context, gated);

    const tk_options one_thread = {sizeof one_thread, .threads = 1};
    const tk_swiglu_quant_args args = {
        sizeof args,
        .x = &(tk_tensor){gate->data, TK_F32, 2, .shape = {TOKENS, WIDTH}},
        .up = &(tk_tensor){up->data, TK_F32, 2, .shape = {TOKENS, WIDTH}},
        .y = &(tk_tensor){ours->data, dtype, 2, .shape = {TOKENS, WIDTH}},
    };
    int64_t our_times[ROUNDS], their_times[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        tk_error error;
        const int64_t start = ggml_time_us();
        if (tk_swiglu_quant(&args, &one_thread, &error) != TK_OK)
            return puts(error.message), false;
        const int64_t between = ggml_time_us();
        ggml_graph_compute_with_ctx(context, swiglu, 1);
        ggml_get_type_traits_cpu(block_type)
            ->from_float(gated->data, theirs->data, (int64_t)TOKENS * WIDTH);
        our_times[round] = between - start;
        their_times[round] = ggml_time_us() - between;
    }

    const double distance =
        relative_distance(product(context, weights, ours), product(context, weights, theirs));
    printf(
        "%s into %s weights: tilekey %.0f us, ggml %.0f us (%.1fx); the products differ by %.1e\n",
        ggml_type_name(block_type), ggml_type_name(weight_type), median(our_times),
        median(their_times), median(their_times) / median(our_times), distance);
    return distance < 1e-3; /* quantising at all moves them by several times this */
}

int main(void)
{
    struct ggml_context *context = ggml_init((struct ggml_init_params){.mem_size = 64 << 20});
    ggml_cpu_init();
    const bool agree =
        compare(context, GGML_TYPE_Q4_0, TK_Q8_0) && compare(context, GGML_TYPE_Q4_K, TK_Q8_K);
    ggml_free(context);
    return !agree;
}
