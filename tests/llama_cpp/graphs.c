/* The plug-in on graphs that no model makes, beside ggml's reference. It takes the plug-in's path.
 */
#include <ggml-alloc.h>
#include <ggml-backend.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "tests/harness/cmocka.h"

typedef struct ggml_tensor node;

static ggml_backend_t backend;
static ggml_backend_reg_t registry;
static ggml_backend_buffer_type_t packed_type;
static struct ggml_context *weights, *nodes;
static ggml_backend_buffer_t buffers[2];

static int below(int limit)
{
    static uint64_t seed = 1;
    seed = seed * 6364136223846793005U + 1442695040888963407U;
    return (int)((seed >> 32) * (uint64_t)limit >> 32);
}

static void start(void)
{
    const struct ggml_init_params room = {1 << 20, NULL, true};
    ggml_backend_buffer_free(buffers[0]);
    ggml_backend_buffer_free(buffers[1]);
    buffers[0] = buffers[1] = NULL;
    ggml_free(weights);
    ggml_free(nodes);
    weights = ggml_init(room);
    nodes = ggml_init(room);
}

static void fill(node *t)
{
    const int64_t count = ggml_nelements(t);
    float *values = malloc((size_t)count * sizeof *values);
    void *bytes = malloc(ggml_nbytes(t));
    for (int64_t i = 0; i < count; i++)
        values[i] = (float)below(2001) / 1000 - 1;
    ggml_quantize_chunk(t->type, values, bytes, 0, ggml_nrows(t), t->ne[0], NULL);
    ggml_backend_tensor_set(t, bytes, 0, ggml_nbytes(t));
    free(values);
    free(bytes);
}

/* Allocates all that was made, and fills the floats and the weights among it at random. */
static void allocate(void)
{
    buffers[0] = ggml_backend_alloc_ctx_tensors_from_buft(weights, packed_type);
    buffers[1] = ggml_backend_alloc_ctx_tensors(nodes, backend);
    for (struct ggml_context *c = weights; c; c = c == weights ? nodes : NULL)
        for (node *t = ggml_get_first_tensor(c); t; t = ggml_get_next_tensor(c, t))
            if (t->op == GGML_OP_NONE && t->type != GGML_TYPE_I32)
                fill(t);
}

static enum ggml_status compute(node *result, bool reference)
{
    struct ggml_cgraph *graph = ggml_new_graph_custom(nodes, 16, false);
    ggml_build_forward_expand(graph, result);
    ((void (*)(ggml_backend_t, bool))ggml_backend_reg_get_proc_address(
        registry, "ggml_backend_cpu_set_use_ref"))(backend, reference);
    return ggml_backend_graph_compute(backend, graph);
}

/* The greatest error in any row. It is 0 only where ggml ran the node. */
static double error_of(node *result)
{
    float *expected = malloc(ggml_nbytes(result));
    const float *got = result->data;
    assert_int_equal(compute(result, true), GGML_STATUS_SUCCESS);
    memcpy(expected, got, ggml_nbytes(result));
    memset(result->data, 0xFF, ggml_nbytes(result));
    assert_int_equal(compute(result, false), GGML_STATUS_SUCCESS);
    double most = 0;
    for (int64_t row = 0; row < ggml_nrows(result); row++) {
        double wrong = 0, whole = 1e-30;
        for (int64_t i = row * result->ne[0]; i < (row + 1) * result->ne[0]; i++) {
            wrong += pow(got[i] - expected[i], 2);
            whole += pow(expected[i], 2);
        }
        assert_false(isnan(wrong));
        most = fmax(most, sqrt(wrong / whole));
    }
    free(expected);
    return most;
}

/* ---- Weights ---- */

static bool is_taken(node *w)
{
    w->buffer = ggml_backend_buft_alloc_buffer(packed_type, 0);
    const bool taken = ggml_backend_supports_op(
        backend, ggml_mul_mat_id(nodes, w, ggml_new_tensor_3d(nodes, GGML_TYPE_F32, w->ne[0], 1, 1),
                                 ggml_new_tensor_2d(nodes, GGML_TYPE_I32, 1, 1)));
    ggml_backend_buffer_free(w->buffer);
    w->buffer = NULL;
    return taken;
}

TEST(any_bytes_of_any_format_come_back_whole_or_in_part)
{
    static uint8_t written[1 << 18], read[sizeof written];
    int formats = 0;
    for (enum ggml_type type = 0; type < GGML_TYPE_COUNT; type++) {
        start();
        if (ggml_blck_size(type) == 0)
            continue;
        const int64_t k = ggml_is_quantized(type) ? 3 * ggml_blck_size(type) : 45;
        node *w = ggml_new_tensor_3d(weights, type, k, 19, 2);
        if (!is_taken(w))
            continue;
        formats++;
        buffers[0] = ggml_backend_alloc_ctx_tensors_from_buft(weights, packed_type);
        const size_t size = ggml_nbytes(w);
        for (int round = 0; round < 3; round++) {
            const size_t first = round ? (size_t)below((int)size / 2) : 0,
                         count = round ? (size_t)below((int)size / 2) : size;
            for (size_t i = first; i < first + count; i++)
                written[i] =
                    (uint8_t)(below(256) & (ggml_is_quantized(type) ? 0xFF : 0xBF)); /* no NaN */
            ggml_backend_tensor_set(w, written + first, first, count);
            ggml_backend_tensor_get(w, read, 0, 7);
            ggml_backend_tensor_get(w, read + 7, 7, size - 7);
            if (memcmp(read, written, size) != 0)
                fail_msg("%s, in round %d", ggml_type_name(type), round);
        }
    }
    assert_in_range(formats, 11, GGML_TYPE_COUNT - 1);
}

TEST(memory_that_is_not_a_mapped_file_is_not_released)
{
    start();
    node *w = ggml_new_tensor_2d(weights, GGML_TYPE_F32, 1024, 64);
    allocate();
    char *bytes =
        mmap(NULL, ggml_nbytes(w), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memset(bytes, 1, ggml_nbytes(w));
    mprotect(bytes, ggml_nbytes(w), PROT_READ);
    ggml_backend_tensor_set(w, bytes, 0, ggml_nbytes(w));
    assert_int_equal(bytes[ggml_nbytes(w) / 2], 1);
    munmap(bytes, ggml_nbytes(w));
}

static node *product_of(enum ggml_type type)
{
    start();
    return ggml_mul_mat(nodes, ggml_new_tensor_2d(weights, type, 256, 40),
                        ggml_new_tensor_2d(nodes, GGML_TYPE_F32, 256, 5));
}

TEST(a_node_with_an_unknown_parameter_or_input_stays_with_ggml)
{
    node *y = product_of(GGML_TYPE_Q4_K);
    allocate();
    assert_true(error_of(y) > 0 && error_of(y) < 0.02);
    y->op_params[9] = 1;
    assert_true(error_of(y) == 0);
    y->op_params[9] = 0;
    y->src[2] = y->src[1];
    assert_true(error_of(y) == 0);
}

TEST(a_view_of_packed_weights_has_their_values)
{
    static char bytes[40 * 210];
    static float values[8 * 256];
    node *w = product_of(GGML_TYPE_Q6_K)->src[0],
         *rows = ggml_cast(nodes, ggml_view_2d(nodes, w, 256, 8, w->nb[1], 17 * w->nb[1]),
                           GGML_TYPE_F32);
    allocate();
    for (int round = 0; round < 2; round++) {
        fill(w);
        assert_int_equal(compute(rows, false), GGML_STATUS_SUCCESS);
        ggml_backend_tensor_get(w, bytes, 0, sizeof bytes);
        ggml_get_type_traits(w->type)->to_float(bytes + 17 * w->nb[1], values,
                                                ggml_nelements(rows));
        assert_memory_equal(rows->data, values, sizeof values);
    }
}

TEST(a_graph_that_changes_packed_weights_fails)
{
    node *w = product_of(GGML_TYPE_F32)->src[0], *scaled = ggml_scale_inplace(nodes, w, 2);
    allocate();
    assert_int_equal(compute(scaled, false), GGML_STATUS_FAILED);
}

static node *mixture_of(int64_t n, int64_t tokens)
{
    start();
    node *y = ggml_mul_mat_id(nodes, ggml_new_tensor_3d(weights, GGML_TYPE_Q8_0, 64, n, 3),
                              ggml_new_tensor_3d(nodes, GGML_TYPE_F32, 64, 1, tokens),
                              ggml_new_tensor_2d(nodes, GGML_TYPE_I32, 2, tokens));
    allocate();
    for (int64_t i = 0; i < 2 * tokens; i++)
        ((int32_t *)y->src[2]->data)[i] = (int32_t)(i % 4) - 1;
    return y;
}

TEST(no_expert_gives_zeros_and_one_that_is_not_there_an_error)
{
    node *y = mixture_of(48, 9);
    assert_true(error_of(y) < 0.02);
    assert_true(((float *)y->data)[0] == 0);
    ((int32_t *)y->src[2]->data)[5] = 3;
    assert_int_equal(compute(y, false), GGML_STATUS_FAILED);
}

TEST(a_lack_of_memory_is_a_clean_failure)
{
    assert_null(ggml_backend_buft_alloc_buffer(packed_type, (size_t)1 << 60));
    node *y = mixture_of(8192, 2048);
    struct rlimit usual;
    getrlimit(RLIMIT_AS, &usual);
    setrlimit(RLIMIT_AS, &(const struct rlimit){0, usual.rlim_max});
    const enum ggml_status status = compute(y, false);
    setrlimit(RLIMIT_AS, &usual);
    assert_int_equal(status, GGML_STATUS_ALLOC_FAILED);
    assert_int_equal(compute(y, false), GGML_STATUS_SUCCESS);
}

/* ---- Attention ---- */

TEST(a_cache_gets_the_bytes_that_ggml_would_write)
{
    static const enum ggml_type types[] = {GGML_TYPE_F16, GGML_TYPE_BF16, GGML_TYPE_Q8_0,
                                           GGML_TYPE_Q4_0};
    static char expected[2 * 96 * 50];
    for (int i = 0; i < 4; i++) {
        start();
        node *cells = ggml_new_tensor_1d(nodes, GGML_TYPE_I32, 20),
             *cache = ggml_set_rows(nodes, ggml_new_tensor_2d(nodes, types[i], 96, 50),
                                    ggml_new_tensor_2d(nodes, GGML_TYPE_F32, 96, 20), cells);
        allocate();
        for (int row = 0; row < 20; row++)
            ((int32_t *)cells->data)[row] = row * 7 % 50;
        for (int reference = 1; reference >= 0; reference--) {
            memcpy(expected, cache->data, ggml_nbytes(cache));
            memset(cache->data, 0, ggml_nbytes(cache));
            assert_int_equal(compute(cache, reference), GGML_STATUS_SUCCESS);
        }
        assert_memory_equal(cache->data, expected, ggml_nbytes(cache));
        ((int32_t *)cells->data)[3] = 50; /* on which ggml would abort */
        assert_int_equal(compute(cache, false), GGML_STATUS_FAILED);
    }
}

enum { CELLS = 300, CAUSAL = 0, WINDOW, MIXED_WINDOWS, BAND, ALL, ANY, KINDS };

/* Cells hold the positions of two sequences, in order or shuffled. The queries are the last. */
static void make_mask(node *mask, int kind)
{
    const int queries = (int)mask->ne[1], length = CELLS / 2 - below(9),
              window = 2 + below(CELLS / 2);
    for (int64_t stream = 0; stream < mask->ne[3]; stream++) {
        int cell_of[CELLS];
        for (int i = 0, shuffled = below(2); i < CELLS; i++) {
            const int other = shuffled ? below(i + 1) : i;
            cell_of[i] = i;
            cell_of[i] = cell_of[other];
            cell_of[other] = i;
        }
        const int first_half = below(queries + 1);
        for (int i = 0; i < queries; i++) {
            ggml_fp16_t *row = (ggml_fp16_t *)mask->data + (stream * queries + i) * CELLS;
            const int sequence = i >= first_half,
                      at = length - (sequence ? queries : first_half) + i,
                      reach = kind == MIXED_WINDOWS && sequence ? window + 3 : window;
            for (int c = 0; c < CELLS; c++) {
                const int back = at - c / 2;
                const bool sees = kind == ANY    ? below(2)
                                  : kind == ALL  ? true
                                  : kind == BAND ? abs(back) < reach
                                                 : back >= 0 && (kind == CAUSAL || back < reach);
                row[cell_of[c]] = ggml_fp32_to_fp16(c % 2 == sequence && sees ? 0 : -INFINITY);
            }
        }
    }
}

static node *attention_of(int queries, int streams, enum ggml_type keys, enum ggml_type values,
                          bool with_rows)
{
    start();
    const int caches = with_rows ? 1 : streams;
    node *q = ggml_new_tensor_4d(nodes, GGML_TYPE_F32, 32, 4, queries, streams),
         *k = ggml_new_tensor_4d(nodes, keys, 32, 2, CELLS, caches),
         *v = ggml_new_tensor_4d(nodes, values, 32, 2, CELLS, caches),
         *mask = ggml_new_tensor_4d(nodes, GGML_TYPE_F16, CELLS, queries, 1, streams),
         *rows = with_rows ? ggml_new_tensor_2d(nodes, GGML_TYPE_I32, CELLS, streams) : NULL;
    q = ggml_permute(nodes, q, 0, 2, 1, 3);
    k = ggml_permute(nodes, k, 0, 2, 1, 3);
    v = ggml_permute(nodes, v, 0, 2, 1, 3);
    node *out = rows ? ggml_flash_attn_ext_rows(nodes, q, k, v, mask, rows, 0.5f, 0, 0)
                     : ggml_flash_attn_ext(nodes, q, k, v, mask, 0.5f, 0, 0);
    allocate();
    for (int i = 0; rows && i < CELLS * streams; i++)
        ((int32_t *)rows->data)[i] = (i * 7 + i / CELLS) % CELLS;
    return out;
}

TEST(any_mask_of_zeros_and_infinities_is_taken)
{
    static const enum ggml_type types[] = {GGML_TYPE_F16, GGML_TYPE_Q8_0, GGML_TYPE_Q4_0,
                                           GGML_TYPE_F32};
    for (int round = 0; round < 40 * KINDS; round++) {
        node *out = attention_of(below(2) ? 1 + below(3) : 1 + below(60), 1 + below(2),
                                 below(2) ? GGML_TYPE_F16 : types[below(4)], types[below(4)],
                                 below(3) == 0);
        make_mask(out->src[3], round % KINDS);
        const double error = error_of(out);
        if (!(error > 0 && error < (ggml_is_quantized(out->src[1]->type) ? 0.02 : 0.002)))
            fail_msg("an error of %g in round %d", error, round);
    }
}

TEST(a_mask_that_adds_to_scores_stays_with_ggml)
{
    node *out = attention_of(5, 1, GGML_TYPE_F16, GGML_TYPE_F16, false);
    for (int query = 0; query < 5; query++) {
        make_mask(out->src[3], CAUSAL);
        ((ggml_fp16_t *)out->src[3]->data)[query * CELLS + below(CELLS)] = ggml_fp32_to_fp16(30);
        assert_true(error_of(out) < 0.002);
    }
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_bytes_of_any_format_come_back_whole_or_in_part),
        cmocka_unit_test(memory_that_is_not_a_mapped_file_is_not_released),
        cmocka_unit_test(a_node_with_an_unknown_parameter_or_input_stays_with_ggml),
        cmocka_unit_test(a_view_of_packed_weights_has_their_values),
        cmocka_unit_test(a_graph_that_changes_packed_weights_fails),
        cmocka_unit_test(no_expert_gives_zeros_and_one_that_is_not_there_an_error),
        cmocka_unit_test(a_lack_of_memory_is_a_clean_failure),
        cmocka_unit_test(a_cache_gets_the_bytes_that_ggml_would_write),
        cmocka_unit_test(any_mask_of_zeros_and_infinities_is_taken),
        cmocka_unit_test(a_mask_that_adds_to_scores_stays_with_ggml),
    };
    ggml_backend_load_all_from_path(getenv("TILEKEY_LLAMA_BIN"));
    registry = argc == 2 ? ggml_backend_load(argv[1]) : NULL;
    if (!registry)
        return EXIT_FAILURE;
    ggml_backend_dev_t device = ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU);
    backend = ggml_backend_dev_init(device, NULL);
    ((ggml_backend_set_n_threads_t)ggml_backend_reg_get_proc_address(
        registry, "ggml_backend_set_n_threads"))(backend, 2);
    packed_type = ((ggml_backend_dev_get_extra_bufts_t)ggml_backend_reg_get_proc_address(
        registry, "ggml_backend_dev_get_extra_bufts"))(device)[0];
    return cmocka_run_group_tests(tests, NULL, NULL);
}
