/* Profiles of programs, measured and modelled. The thread sanitizer runs this. */
#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "dispatch/team.h"
#include "tests/harness/cmocka.h"
#include "tilekey/tilekey.h"

enum { WIDTH = 512, OUTPUTS = 2048, LAYERS = 3, THREADS = 3 };

static float x[WIDTH], gains[WIDTH], normal[WIDTH], y[2][OUTPUTS];
static int32_t row;
static unsigned char *weights[LAYERS];
static tk_program *program;
static tk_profile *profile;

static void add(const char *op, const void *args)
{
    const tk_options options = {sizeof options, .threads = THREADS};
    tk_error error;
    if (tk_program_add(program, tk_operator_named(op), args, &options, &error) != TK_OK)
        fail_msg("%s", error.message);
}

static void start(int pieces)
{
    tk_program_free(program);
    tk_profile_free(profile);
    program = tk_program_new();
    profile = tk_profile_new(pieces);
}

/* An embedding, and then layers of a norm and a product whose first outputs the next one reads. */
static void add_layers(void)
{
    const tk_packing packing = {TK_LAYOUT_F32, .n = tk_integer(OUTPUTS), .k = tk_integer(WIDTH)};
    int64_t bytes;
    assert_int_equal(tk_packed_bytes(&packing, &bytes, NULL), TK_OK);
    for (int i = 0; i < WIDTH; i++)
        gains[i] = 1;
    for (int layer = 0; layer < LAYERS; layer++) {
        weights[layer] = weights[layer] ? weights[layer] : malloc((size_t)bytes);
        for (int64_t i = 0; i < bytes / 4; i++)
            ((float *)weights[layer])[i] = (float)((i + layer) % 23 - 9);
        const tk_tensor w = tk_vector(weights[layer], TK_UINT8, bytes),
                        rows = tk_vector(&row, TK_INT32, 1), g = tk_vector(gains, TK_F32, WIDTH),
                        in = tk_matrix(layer ? y[1 - layer % 2] : x, TK_F32, 1, WIDTH),
                        middle = tk_matrix(normal, TK_F32, 1, WIDTH),
                        out = tk_matrix(y[layer % 2], TK_F32, 1, OUTPUTS);
        if (layer == 0)
            add("unpack_weights",
                &(tk_unpack_weights_args){sizeof(tk_unpack_weights_args), &w, &rows, &in, packing});
        add("rms_norm_quant", &(tk_rms_norm_quant_args){sizeof(tk_rms_norm_quant_args), .x = &in,
                                                        .weight = &g, .y = &middle});
        add("matmul", &(tk_matmul_args){sizeof(tk_matmul_args), .x = &middle, .w = &w,
                                        .packing = packing, .y = &out});
    }
}

static void *work(void *worker)
{
    tk_program_work(program, (int32_t)(intptr_t)worker);
    return NULL;
}

static tk_status run(void)
{
    pthread_t helpers[THREADS];
    const size_t bytes = tk_program_workspace(program);
    void *workspace = malloc(bytes + 1);
    assert_int_equal(tk_program_start(program, workspace, bytes, NULL), TK_OK);
    for (intptr_t i = 1; i < THREADS; i++)
        assert_int_equal(pthread_create(&helpers[i], NULL, work, (void *)i), 0);
    work(NULL);
    for (int i = 1; i < THREADS; i++)
        pthread_join(helpers[i], NULL);
    free(workspace);
    return tk_program_status(program, NULL);
}

/* The sum of an operator's lines, or of all. Its rank counts them. */
static tk_profile_line sum_of(const char *op)
{
    tk_profile_line sum = {0}, l;
    for (int i = 0; tk_profile_line_at(profile, i, &l); i++) {
        if (op && strcmp(l.op->name, op) != 0)
            continue;
        sum.rank++;
        sum.name = l.name;
        sum.count += l.count;
        sum.nanoseconds += l.nanoseconds;
        sum.wait_nanoseconds += l.wait_nanoseconds;
        sum.memory_nanoseconds += l.memory_nanoseconds;
    }
    return sum;
}

static int count_in_trace(const char *part)
{
    char *text;
    size_t size;
    FILE *file = open_memstream(&text, &size);
    tk_profile_write_trace(profile, file);
    fclose(file);
    int count = 0;
    for (const char *at = text; (at = strstr(at, part)); at++)
        count++;
    free(text);
    return count;
}

TEST(watching_changes_no_result_and_accounts_for_each_call)
{
    static float expected[2][OUTPUTS];
    start(1000);
    add_layers();
    assert_int_equal(run(), TK_OK);
    memcpy(expected, y, sizeof y);
    memset(y, 0, sizeof y);
    assert_int_equal(tk_profile_watch(profile, program, NULL), TK_OK);
    const int64_t before = tk_nanoseconds();
    for (int i = 0; i < 4; i++)
        assert_int_equal(run(), TK_OK);
    const double elapsed = (double)(tk_nanoseconds() - before);
    assert_memory_equal(y, expected, sizeof y);

    const tk_profile_line products = sum_of("matmul"), all = sum_of(NULL);
    assert_int_equal(products.rank, 1);
    assert_int_equal(products.count, 4 * LAYERS);
    assert_int_equal(all.count, 4 * (1 + 2 * LAYERS));
    assert_true(products.nanoseconds > 0 && products.memory_nanoseconds > 0);
    assert_true(all.nanoseconds + all.wait_nanoseconds <= elapsed);
    tk_program_totals totals;
    tk_program_summary(program, &totals);
    assert_int_equal(count_in_trace("\"name\":\"phase\""), 4 * totals.barriers);
    assert_true(count_in_trace("\"name\":\"matmul\"") >= 4 * LAYERS * THREADS);
}

TEST(only_whole_runs_of_a_watched_program_count)
{
    start(0);
    add_layers();
    assert_int_equal(tk_profile_watch(profile, program, NULL), TK_OK);
    tk_error error;
    assert_int_equal(tk_program_add(program, tk_operator_at(0), NULL, NULL, &error),
                     TK_ERROR_ARGUMENT);
    assert_non_null(strstr(error.message, "while a profile watches it"));
    row = OUTPUTS;
    assert_int_equal(run(), TK_ERROR_INDEX);
    row = 0;
    assert_int_equal(run(), TK_OK);
    assert_int_equal(tk_profile_watch(NULL, program, NULL), TK_OK);
    assert_int_equal(run(), TK_OK);
    assert_int_equal(sum_of("unpack_weights").count, 1);
}

TEST(a_profile_stays_bounded_whatever_runs)
{
    enum { SHAPES = 1100, PIECES = 8 };
    static float values[SHAPES], scale;
    static int8_t codes[SHAPES];
    start(PIECES);
    for (int n = 1; n <= SHAPES; n++) {
        const tk_tensor in = tk_matrix(values, TK_F32, 1, n), out = tk_matrix(codes, TK_INT8, 1, n),
                        scales = tk_vector(&scale, TK_F32, 1);
        add("quantize",
            &(tk_quantize_args){sizeof(tk_quantize_args), .x = &in, .y = &out, .scale = &scales});
    }
    assert_int_equal(tk_profile_watch(profile, program, NULL), TK_OK);
    assert_int_equal(run(), TK_OK);
    assert_int_equal(sum_of(NULL).rank, 1025);
    assert_int_equal(sum_of(NULL).count, SHAPES);
    assert_in_range(count_in_trace("\"ph\":\"X\""), 1, (THREADS + 1) * PIECES);

    for (int i = 0; i < 4096; i++)
        assert_int_equal(tk_profile_name(profile, (char *)y + i, "", NULL), TK_OK);
    assert_int_equal(tk_profile_name(profile, y, "again", NULL), TK_OK);
    assert_int_equal(tk_profile_name(profile, x, "one more", NULL), TK_ERROR_SIZE);
    assert_null(tk_profile_new(-1));
}

TEST(a_name_is_cut_to_printable_text)
{
    static const char *const cases[][2] = {
        {"\x1b[2J\n\x7f", "?[2J??"},
        {"\xc3\xa9\xe2\x82\xac\xf0\x9f\x98\x80", "\xc3\xa9\xe2\x82\xac\xf0\x9f\x98\x80"},
        {"\xc0\xaf \xed\xa0\x80 \xc2\x9b \xf8\x88\x80\x80 \xe2\x82", "?? ??? ?? ???? ??"},
        {"012345678901234567890123456789\xc3\xa9", "012345678901234567890123456789"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        start(0);
        add_layers();
        assert_int_equal(tk_profile_name(profile, gains, cases[i][0], NULL), TK_OK);
        assert_int_equal(tk_profile_model(profile, program, 1, 1, 0, NULL), TK_OK);
        assert_string_equal(sum_of("rms_norm_quant").name, cases[i][1]);
    }
}

static tk_profile_line modelled(const char *op, int cores, int sockets, double gigabytes)
{
    tk_profile_free(profile);
    profile = tk_profile_new(0);
    assert_int_equal(
        tk_profile_model(profile, program, cores, sockets, (int64_t)(gigabytes * 1e9), NULL),
        TK_OK);
    return sum_of(op);
}

TEST(the_model_has_sockets_barriers_and_serial_work)
{
    start(0);
    add_layers();
    assert_true(modelled(NULL, 1, 1, 0).wait_nanoseconds == 0);

    /* Memory bounds the products, and a second socket halves that bound. */
    const double bytes = 4.0 * LAYERS * OUTPUTS * WIDTH;
    const tk_profile_line one = modelled("matmul", 16, 1, 1), two = modelled("matmul", 16, 2, 1);
    assert_true(one.nanoseconds + one.wait_nanoseconds >= bytes);
    assert_true(fabs(one.nanoseconds / bytes - 1) < 0.05);
    assert_true(fabs(two.nanoseconds / bytes - 0.5) < 0.05);

    const double small_team = modelled(NULL, 2, 1, 1000).wait_nanoseconds,
                 large_team = modelled(NULL, 16, 1, 1000).wait_nanoseconds;
    assert_true(large_team > small_team);
    assert_true(modelled(NULL, 16, 2, 500).wait_nanoseconds > large_team);
    assert_true(modelled("rms_norm_quant", 4, 1, 0).nanoseconds ==
                modelled("rms_norm_quant", 16, 1, 0).nanoseconds);
}

TEST(the_model_refuses_a_machine_that_cannot_be)
{
    start(0);
    add_layers();
    static const int64_t wrong[][3] = {{0, 1}, {1025, 1},  {2, 0},
                                       {2, 3}, {2, 1, -1}, {2, 2, INT64_MAX}};
    for (size_t i = 0; i < sizeof wrong / sizeof *wrong; i++)
        assert_int_equal(tk_profile_model(profile, program, (int32_t)wrong[i][0],
                                          (int32_t)wrong[i][1], wrong[i][2], NULL),
                         TK_ERROR_ARGUMENT);
    assert_int_equal(tk_profile_model(profile, program, 1024, 4, 0, NULL), TK_OK);
    assert_int_equal(tk_profile_model(profile, program, 2, 1, 0, NULL), TK_ERROR_ARGUMENT);
    assert_int_equal(tk_profile_watch(profile, program, NULL), TK_ERROR_ARGUMENT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(watching_changes_no_result_and_accounts_for_each_call),
        cmocka_unit_test(only_whole_runs_of_a_watched_program_count),
        cmocka_unit_test(a_profile_stays_bounded_whatever_runs),
        cmocka_unit_test(a_name_is_cut_to_printable_text),
        cmocka_unit_test(the_model_has_sockets_barriers_and_serial_work),
        cmocka_unit_test(the_model_refuses_a_machine_that_cannot_be),
    };
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    tk_program_free(program);
    tk_profile_free(profile);
    for (int layer = 0; layer < LAYERS; layer++)
        free(weights[layer]);
    return failures;
}
