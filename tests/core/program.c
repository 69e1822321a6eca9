/* A program gives what its calls give one after another. The thread sanitizer runs this. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "tests/harness/harness.h"
#include "tests/harness/settled.h"
#include "tiling/base/partition.h"

// clang-format off
#define TENSOR(data, dtype, ...) \
    (&(tk_tensor){data, dtype, sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), .shape = {__VA_ARGS__}})
#define F32(data, ...) TENSOR(data, TK_F32, __VA_ARGS__)
#define INT32(data, ...) TENSOR(data, TK_INT32, __VA_ARGS__)
#define ARGS(op, ...) tk_operator_named(#op), &(const tk_##op##_args){sizeof(tk_##op##_args), __VA_ARGS__}
// clang-format on

static tk_program *program;
static tk_options options;

static void start_program(int threads)
{
    tk_program_free(program);
    program = tk_program_new();
    options = (tk_options){sizeof options, .threads = threads};
}

static void add(const tk_operator *op, const void *args)
{
    tk_error error;
    if (tk_program_add(program, op, args, &options, &error) != TK_OK)
        fail_msg("%s", error.message);
}

static tk_program_totals totals(void)
{
    tk_program_totals t;
    tk_program_summary(program, &t);
    return t;
}

static void *work(void *worker)
{
    tk_program_work(program, (int32_t)(intptr_t)worker);
    return NULL;
}

static void spoil(char *workspace, size_t bytes)
{
    const size_t part = (size_t)min64((int64_t)bytes, 1 << 19);
    memset(workspace, 0xFF, part);
    memset(workspace + bytes - part, 0xFF, part);
}

/* On this many threads of our own, or on OpenMP's if that is 0. */
static tk_status run(int threads, tk_error *error)
{
    static pthread_t helpers[256];
    const size_t bytes = tk_program_workspace(program);
    char *workspace = malloc(bytes + 1);
    spoil(workspace + 1, bytes);
    tk_status status;
    if (threads == 0) {
        status = tk_program_run(program, workspace + 1, bytes, error);
    } else {
        assert_int_equal(tk_program_start(program, workspace + 1, bytes, error), TK_OK);
        spoil(workspace + 1, bytes); /* as a program that shares it and runs first would */
        for (intptr_t i = 1; i < threads; i++)
            assert_int_equal(pthread_create(&helpers[i], NULL, work, (void *)i), 0);
        work(NULL);
        status = tk_program_status(program, error);
        for (int i = 1; i < threads; i++)
            pthread_join(helpers[i], NULL);
    }
    free(workspace);
    return status;
}

/* Two blocks on three threads, so that some fall to a worker that a single call would not have. */
TEST(every_call_of_the_corpus_gives_its_bytes)
{
    static settled s;
    static float spare[2];
    for (int i = 0; i < corpus_size(); i++) {
        settle(&s, i, i % 2);
        for (int k = 0; tk_operator_split(s.example.op, k); k++) {
            start_program(3);
            add(ARGS(matrix_diag, F32(spare, 1), F32(spare + 1, 1, 1)));
            options.split = tk_operator_split(s.example.op, k)->name;
            options.blocks = (int32_t)ONE_OF(0, 2, 2, 7);
            if (tk_program_add(program, s.example.op, s.example.args, &options, NULL) ==
                TK_ERROR_UNSUPPORTED)
                continue;
            unsettle(&s);
            assert_int_equal(run((int)ONE_OF(0, 1, 3), NULL), TK_OK);
            if (!outputs_are(&s, &s.expected)) {
                print_example(&s.example);
                fail_msg("with split %s and %d blocks", options.split, options.blocks);
            }
        }
    }
    settled_free(&s);
}

/* ---- Calls at random places in one piece of memory, so that they meet in every way ---- */

enum { ROW = 64, ARENA_ROWS = 24 };

typedef struct arena {
    float rows[ARENA_ROWS][ROW];
    int32_t indices[2][4];
} arena;

static arena shared;
static float angles[4][ROW / 2], square[ROW * ROW * 2];

static float *some_rows(int64_t count)
{
    return shared.rows[random_between(0, ARENA_ROWS - count)];
}

/* A call whose tensors overlap is refused by both. */
static void add_and_apply(const tk_operator *op, const void *args)
{
    const tk_options alone = {sizeof alone, .threads = 1};
    options.blocks = one_in(3) ? (int32_t)random_between(1, 5) : 0;
    assert_int_equal(tk_program_add(program, op, args, &options, NULL),
                     tk_apply(op, args, &alone, NULL));
}

static void add_random_call(const tk_packing *packing, int64_t packed_bytes)
{
    const int64_t n = ONE_OF(1, 1, 1, 2, 4);
    float *x = some_rows(2 * n), *y = one_in(4) ? x : some_rows(n), *other = some_rows(n);
    int32_t *indices = shared.indices[one_in(2)];
    switch (random_between(0, 5)) {
    case 0:
        add_and_apply(ARGS(rms_norm_quant, .x = F32(x, n, ROW), .y = F32(y, n, ROW),
                           .weight = F32(angles, ROW),
                           .residual = one_in(2) ? F32(other, n, ROW) : NULL));
        break;
    case 1:
        add_and_apply(ARGS(rope, .x = F32(x, n, 1, ROW), .cos = F32(angles, 4, ROW / 4),
                           .sin = F32(angles[2], 4, ROW / 4), .positions = INT32(indices, n),
                           .out = F32(y, n, 1, ROW)));
        break;
    case 2:
        add_and_apply(ARGS(swiglu_quant, .x = F32(x, n, 2 * ROW), .y = F32(y, n, ROW),
                           .gate = TK_CLAMPED, .limit = tk_real(1)));
        break;
    case 3:
        add_and_apply(ARGS(matmul, .x = F32(x, n, ROW), .w = TENSOR(square, TK_UINT8, packed_bytes),
                           .packing = *packing, .y = F32(y, n, ROW)));
        break;
    case 4:
        add_and_apply(ARGS(route, .logits = F32(x, n, 4), .top_k = tk_integer(1),
                           .weights = F32(y, n, 1), .experts = INT32(indices, n, 1)));
        break;
    default:
        add_and_apply(ARGS(quant_update_scatter, .paged = 1, .indices = INT32(indices, n),
                           .var = TENSOR(y, TK_BF16, 1, 1, 4, ROW / 2),
                           .updates = F32(x, n, 1, ROW / 2)));
    }
}

TEST(calls_that_meet_in_any_way_keep_their_order)
{
    static float weights[ROW][ROW];
    const tk_packing packing = {TK_LAYOUT_F32, .n = tk_integer(ROW), .k = tk_integer(ROW)};
    int64_t bytes = 0, calls = 0, barriers = 0, repeated = 0;
    tk_packed_bytes(&packing, &bytes, NULL);
    fill_normal(F32(weights, ROW, ROW), 0.1, 0);
    fill_normal(F32(angles, 4, ROW / 2), 0.7, 0);
    assert_int_equal(tk_apply(ARGS(pack_weights, .weight = F32(weights, ROW, ROW),
                                   .packed = TENSOR(square, TK_UINT8, bytes)),
                              NULL, NULL),
                     TK_OK);
    for (int round = 0; round < 400; round++) {
        const int threads = (int)random_between(1, 5);
        start_program(threads);
        options.schedule = one_in(4);
        fill_normal(F32(shared.rows, ARENA_ROWS, ROW), 1, 0);
        const arena before = shared;
        for (int i = 0; i < 24; i++)
            add_random_call(&packing, bytes);
        const arena expected = shared;
        for (int again = 0; again < 2; again++) {
            shared = before;
            assert_int_equal(run(again * threads, NULL), TK_OK);
            assert_memory_equal(&shared, &expected, sizeof shared);
        }
        tk_step s;
        for (int i = 0; tk_program_step(program, i, &s); i++)
            repeated += s.blocks == 0;
        calls += totals().calls;
        barriers += totals().barriers;
    }
    assert_true(repeated > calls / 10 && barriers < calls / 2); /* or it has tested little */
}

/* ---- Dense decoder layers ---- */

typedef struct shape {
    int64_t width, middle, heads, kv_heads, channels, length;
} shape;

enum { LAYERS = 3, PAGE = 16, MOST_WIDTH = 4096, MOST_MIDDLE = 14336, MOST_LENGTH = 32768 };

static struct {
    float hidden[MOST_WIDTH], update[MOST_WIDTH], q[MOST_WIDTH], k[MOST_WIDTH], v[MOST_WIDTH],
        attended[MOST_WIDTH], gates[2 * MOST_MIDDLE];
    _Alignas(2) char codes[MOST_MIDDLE * 2];
    uint16_t cache[2][MOST_LENGTH * 1024];
} live;

static char packed[80 << 20];
static float constants[MOST_WIDTH];
static int32_t length, slot, zero, page_table[MOST_LENGTH / PAGE];

static void add_product(const tk_tensor *x, int64_t n, float *y)
{
    const tk_packing packing = {TK_LAYOUT_Q4_0, .n = tk_integer(n), .k = tk_integer(x->shape[1])};
    int64_t bytes = 0;
    tk_packed_bytes(&packing, &bytes, NULL);
    add(ARGS(matmul, .x = x, .w = TENSOR(packed, TK_UINT8, bytes), .packing = packing,
             .y = F32(y, 1, n)));
}

static void add_layer(const shape *s)
{
    const int64_t pages = s->length / PAGE, kv_width = s->kv_heads * s->channels;
    const tk_tensor *codes = TENSOR(live.codes, TK_Q8_0, 1, s->width),
                    *middle = TENSOR(live.codes, TK_Q8_0, 1, s->middle),
                    *keys = TENSOR(live.cache[0], TK_F16, pages, s->kv_heads, PAGE, s->channels),
                    *values = TENSOR(live.cache[1], TK_F16, pages, s->kv_heads, PAGE, s->channels),
                    *q = F32(live.q, 1, s->heads, s->channels),
                    *k = F32(live.k, 1, s->kv_heads, s->channels),
                    *v = F32(live.v, 1, s->kv_heads, s->channels),
                    *table = F32(constants, 1, s->channels / 2);
    const tk_rms_norm_quant_args norm = {sizeof norm, F32(live.update, 1, s->width), .y = codes,
                                         .weight = F32(constants, s->width),
                                         .residual = F32(live.hidden, 1, s->width)};
    add(tk_operator_named("rms_norm_quant"), &norm);
    add_product(codes, s->width, live.q);
    add_product(codes, kv_width, live.k);
    add_product(codes, kv_width, live.v);
    add(ARGS(rope, .x = q, .cos = table, .sin = table, .positions = INT32(&zero, 1), .out = q));
    add(ARGS(rope, .x = k, .cos = table, .sin = table, .positions = INT32(&zero, 1), .out = k));
    add(ARGS(quant_update_scatter, .paged = 1, .indices = INT32(&slot, 1), .var = keys,
             .updates = k, .value_var = values, .value_updates = v));
    add(ARGS(attention, .q = q, .keys = keys, .values = values, .lengths = INT32(&length, 1),
             .page_table = INT32(page_table, 1, pages),
             .out = F32(live.attended, 1, s->heads, s->channels)));
    add_product(F32(live.attended, 1, s->width), s->width, live.update);
    add(tk_operator_named("rms_norm_quant"), &norm);
    add_product(codes, 2 * s->middle, live.gates);
    add(ARGS(swiglu_quant, .x = F32(live.gates, 1, 2 * s->middle), .y = middle));
    add_product(middle, s->width, live.update);
}

static void plan_layers(const shape *s, int threads)
{
    start_program(threads);
    for (int i = 0; i < LAYERS; i++)
        add_layer(s);
}

static void print_steps(void)
{
    tk_step s;
    for (int i = 0; tk_program_step(program, i, &s) && s.call < 13; i++)
        print_error("phase %d: %s by %s, %d blocks, %.0f ns\n", (int)s.phase, s.op->name,
                    tk_plan_split(s.plan), s.blocks, s.nanoseconds);
}

TEST(a_decode_step_has_six_barriers_a_layer_and_little_serial_work)
{
    static const int cores[] = {2, 3, 4, 8, 16, 48, 64, 96, 128, 256};
    static const struct {
        shape shape;
        double serial_share;
    } cases[] = {
        {{576, 1536, 9, 3, 64, 512}, 0.04},        {{576, 1536, 9, 3, 64, 4096}, 0.04},
        {{576, 1536, 9, 3, 64, 32768}, 0.04},      {{4096, 14336, 32, 8, 128, 512}, 0.004},
        {{4096, 14336, 32, 8, 128, 4096}, 0.006},  {{4096, 14336, 32, 8, 128, 32768}, 0.012},
        {{4096, 14336, 32, 2, 128, 32768}, 0.012},
    };
    for (int c = 0; c < COUNT_OF(cases); c++) {
        double serial_before = 0;
        for (int i = 0; i < COUNT_OF(cores); i++) {
            plan_layers(&cases[c].shape, cores[i]);
            const tk_program_totals t = totals();
            const double serial_share = t.serial_nanoseconds / t.nanoseconds;
            if (t.barriers > 6 * LAYERS || t.lone_phases > 0 ||
                serial_share > cases[c].serial_share) {
                print_steps();
                fail_msg("on %d cores: %d barriers, %d lone phases, a serial share of %f", cores[i],
                         (int)t.barriers, (int)t.lone_phases, serial_share);
            }
            assert_true(cores[i] <= 48 || t.serial_nanoseconds <= serial_before);
            serial_before = t.serial_nanoseconds;
            assert_int_equal(t.checks, 4); /* the first layer's serve the others */
            assert_true(cases[c].shape.width < MOST_WIDTH || t.workers == cores[i]);
        }
    }
}

static void make_up_state(const shape *s)
{
    random_start_fixed(1);
    fill_normal(F32(live.hidden, MOST_WIDTH), 1, 0);
    fill_normal(F32(live.update, MOST_WIDTH), 1, 0);
    fill_normal(F32(constants, MOST_WIDTH), 0.5, 0);
    for (int i = 0; i < 2; i++)
        fill_normal(TENSOR(live.cache[i], TK_F16, s->length * s->kv_heads * s->channels), 1, 0);
    for (int i = 0; i < s->length / PAGE; i++)
        page_table[i] = (int32_t)(s->length / PAGE) - 1 - i;
    length = (int32_t)s->length;
    slot = PAGE - 1;
}

TEST(a_team_of_256_gives_the_bytes_of_one_thread)
{
    const shape s = {1024, 4096, 16, 2, 64, 1024};
    static float expected[MOST_WIDTH];
    for (int i = 0; i < 5 << 20; i++)
        packed[i] = (char)(random_bits() & (i % 2 ? 0x1F : 0xFF)); /* any f16 among them is small */
    for (int round = 0; round < 3; round++) {
        const int threads = round ? 256 : 1;
        start_program(threads);
        options.schedule = round == 2;
        options.bandwidth = INT64_C(1) << 40;
        add_layer(&s);
        make_up_state(&s);
        assert_int_equal(totals().workers, threads);
        assert_int_equal(run(threads, NULL), TK_OK);
        if (round == 0)
            memcpy(expected, live.update, sizeof expected);
        assert_true(isnormal(live.update[0]));
        assert_memory_equal(live.update, expected, sizeof expected);
    }
}

/* Two calls share the phase. A sequence may be empty, or have the queries of the others. */
TEST(whoever_ends_a_tile_of_attention_folds_it)
{
    enum { SEQUENCES = 3, KV_HEADS = 5, HEADS = 2 * KV_HEADS, CHANNELS = 16, LENGTH = 700 };
    static float q[2][SEQUENCES * HEADS * CHANNELS], out[2][COUNT_OF(q[0])],
        expected[2][COUNT_OF(q[0])];
    static int32_t lengths[SEQUENCES], queries[SEQUENCES];
    const tk_tensor *cache = TENSOR(live.cache, TK_F16, SEQUENCES, KV_HEADS, LENGTH, CHANNELS);
    fill_normal(cache, 1, 0);
    for (int round = 0; round < 40; round++) {
        const int threads = (int)ONE_OF(2, 3, 5, 16);
        start_program(threads);
        options.split = "chunks";
        options.blocks = threads;
        fill_normal(F32(q, 2, COUNT_OF(q[0])), 1, 0);
        memset(queries, 0, sizeof queries);
        for (int i = 0; i < SEQUENCES; i++) {
            lengths[i] = one_in(4) ? 0 : (int32_t)random_between(1, LENGTH);
            queries[round % 2 ? i : random_between(0, SEQUENCES - 1)]++;
        }
        for (int i = 0; i < 2; i++) {
            const tk_attention_args args = {sizeof args,
                                            F32(q[i], SEQUENCES, HEADS, CHANNELS),
                                            .keys = cache,
                                            .values = cache,
                                            .lengths = INT32(lengths, SEQUENCES),
                                            .query_lengths = INT32(queries, SEQUENCES),
                                            .out = F32(out[i], SEQUENCES, HEADS, CHANNELS)};
            add(tk_operator_named("attention"), &args);
            assert_int_equal(tk_attention(&args, &(tk_options){sizeof options, .threads = 1}, NULL),
                             TK_OK);
        }
        memcpy(expected, out, sizeof out);
        assert_true(totals().steps == 2 && (threads > 2 || totals().barriers == 1));
        for (int again = 0; again < 2; again++) {
            memset(out, 0xFF, sizeof out);
            assert_int_equal(run(again * threads, NULL), TK_OK);
            assert_memory_equal(out, expected, sizeof out);
        }
    }
}

/* ---- Errors ---- */

TEST(a_bad_index_stops_the_program_at_its_call)
{
    float x[2] = {1, 2}, before[2][2], turned[2], after[2][2], table[1] = {1};
    int32_t position;
    start_program(2);
    add(ARGS(matrix_diag, F32(x, 2), F32(before, 2, 2)));
    add(ARGS(rope, .x = F32(x, 1, 1, 2), .cos = F32(table, 1, 1), .sin = F32(table, 1, 1),
             .positions = INT32(&position, 1), .out = F32(turned, 1, 1, 2)));
    add(ARGS(matrix_diag, F32(x, 2), F32(after, 2, 2)));
    assert_int_equal(totals().barriers, 1);
    for (int round = 0; round < 4; round++) {
        position = round % 2 == 0;
        before[1][1] = turned[1] = after[1][1] = 0;
        tk_error error;
        assert_int_equal(run(round & 2, &error), position ? TK_ERROR_INDEX : TK_OK);
        assert_true(!position || strstr(error.message, "rope: positions"));
        assert_true(before[1][1] == 2);
        assert_true(turned[1] == (position ? 0 : 3) && after[1][1] == (position ? 0 : 2));
    }
}

TEST(indices_are_checked_again_when_a_call_has_written_them)
{
    float x[2] = {1, 2}, turned[2], table[1] = {1};
    int32_t position = 0, later = 5;
    start_program(2);
    for (int i = 0; i < 3; i++) {
        add(ARGS(rope, .x = F32(x, 1, 1, 2), .cos = F32(table, 1, 1), .sin = F32(table, 1, 1),
                 .positions = INT32(&position, 1), .out = F32(turned, 1, 1, 2)));
        if (i == 1)
            add(ARGS(matrix_diag, INT32(&later, 1), INT32(&position, 1, 1)));
    }
    tk_error error;
    assert_int_equal(totals().checks, 2);
    assert_int_equal(run(0, &error), TK_ERROR_INDEX);
    assert_non_null(strstr(error.message, " 5"));
}

TEST(what_is_refused_changes_nothing)
{
    static float memory[4096];
    tk_error error;
    start_program(2);
    assert_int_equal(tk_program_run(program, NULL, 0, NULL), TK_OK);
    add(ARGS(swiglu_quant, .x = F32(memory, 1, 4), .y = F32(memory + 4, 1, 2)));
    assert_int_equal(
        tk_program_add(program, ARGS(matrix_diag, F32(memory, 2), F32(memory, 2, 2)), NULL, &error),
        TK_ERROR_OVERLAP);
    assert_non_null(strstr(error.message, "matrix_diag: "));
    assert_int_equal(
        tk_program_add(program, ARGS(matrix_diag, F32(memory, 2), F32(memory, 3, 2)), NULL, NULL),
        TK_ERROR_SHAPE);
    assert_int_equal(tk_program_add(program, tk_operator_at(0), NULL, NULL, NULL),
                     TK_ERROR_ARGUMENT);
    assert_int_equal(tk_program_add(program, NULL, &error, NULL, NULL), TK_ERROR_ARGUMENT);
    assert_int_equal(tk_program_add(NULL, tk_operator_at(0), NULL, NULL, NULL), TK_ERROR_ARGUMENT);
    assert_int_equal(tk_program_run(NULL, NULL, 0, NULL), TK_ERROR_ARGUMENT);
    assert_int_equal(totals().calls, 1);

    const size_t bytes = tk_program_workspace(program);
    memory[4] = 7;
    assert_int_equal(tk_program_run(program, memory + 8, bytes - 1, NULL), TK_ERROR_WORKSPACE);
    assert_int_equal(tk_program_start(program, memory + 5, bytes, NULL), TK_ERROR_OVERLAP);
    tk_program_work(program, 0);
    assert_int_equal(tk_program_status(program, NULL), TK_ERROR_OVERLAP);
    assert_true(memory[4] == 7);
    assert_int_equal(tk_program_run(program, memory + 8, bytes, NULL), TK_OK);
    assert_true(memory[4] == 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_call_of_the_corpus_gives_its_bytes),
        cmocka_unit_test(calls_that_meet_in_any_way_keep_their_order),
        cmocka_unit_test(a_decode_step_has_six_barriers_a_layer_and_little_serial_work),
        cmocka_unit_test(a_team_of_256_gives_the_bytes_of_one_thread),
        cmocka_unit_test(whoever_ends_a_tile_of_attention_folds_it),
        cmocka_unit_test(a_bad_index_stops_the_program_at_its_call),
        cmocka_unit_test(indices_are_checked_again_when_a_call_has_written_them),
        cmocka_unit_test(what_is_refused_changes_nothing),
    };
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    tk_program_free(program);
    return failures;
}
