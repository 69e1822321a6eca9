/* What tuning a program keeps. The linker gives it a clock that moves only as this file says. */
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "dispatch/profile/watch.h"
#include "lab/tuner.h"
#include "tests/harness/cmocka.h"
#include "tilekey/tilekey.h"

// NOLINTBEGIN(bugprone-reserved-identifier)
int __wrap_clock_gettime(clockid_t clock, struct timespec *t);
void __wrap_tk_note_piece(const tk_program *g, const step *s, int worker, int queue, int64_t start);
void __real_tk_note_piece(const tk_program *g, const step *s, int worker, int queue, int64_t start);
tk_status __wrap_tk_program_run(tk_program *g, void *workspace, size_t bytes, tk_error *error);
tk_status __real_tk_program_run(tk_program *g, void *workspace, size_t bytes, tk_error *error);

static int64_t milliseconds;

int __wrap_clock_gettime(clockid_t clock, struct timespec *t)
{
    (void)clock;
    *t = (struct timespec){milliseconds / 1000, milliseconds % 1000 * 1000000};
    return 0;
}

/* Each operator's second split takes half as long as the others. */
static int64_t own_time(const step *s)
{
    return s->call.plan->split == 1 ? 1 : 2;
}

/* But matrix_diag's slows the rest of the program by more than that. */
static int64_t harm(const step *s)
{
    return s->call.plan->split == 1 && s->call.plan->op == tk_operators[OPERATOR_matrix_diag] ? 2
                                                                                              : 0;
}

void __wrap_tk_note_piece(const tk_program *g, const step *s, int worker, int queue, int64_t start)
{
    milliseconds += own_time(s);
    __real_tk_note_piece(g, s, worker, queue, start);
}

tk_status __wrap_tk_program_run(tk_program *g, void *workspace, size_t bytes, tk_error *error)
{
    for (int64_t i = 0; i < g->step_count; i++)
        milliseconds += harm(&g->steps[i]) + (g->watch ? 0 : own_time(&g->steps[i]));
    return __real_tk_program_run(g, workspace, bytes, error);
}
// NOLINTEND(bugprone-reserved-identifier)

enum { N = 16 };

static tk_program *two_kinds(void)
{
    static float x[N][N], scales[N], diagonals[N][N][N];
    static int8_t codes[N][N];
    const tk_tensor in = tk_matrix(x, TK_F32, N, N), y = tk_matrix(codes, TK_INT8, N, N),
                    scale = tk_vector(scales, TK_F32, N),
                    out = tk_tensor_of(diagonals, TK_F32, 3, (const int64_t[]){N, N, N}, NULL);
    const tk_quantize_args quantize = {sizeof quantize, .x = &in, .y = &y, .scale = &scale};
    const tk_matrix_diag_args diag = {sizeof diag, &in, &out};
    const tk_options options = {sizeof options, .threads = 1};
    tk_program *g = tk_program_new();
    for (int layer = 0; layer < 2; layer++) {
        assert_int_equal(
            tk_program_add(g, tk_operator_named("quantize"), &quantize, &options, NULL), TK_OK);
        assert_int_equal(tk_program_add(g, tk_operator_named("matrix_diag"), &diag, &options, NULL),
                         TK_OK);
    }
    return g;
}

static bool never(void)
{
    return false;
}

static tuner t;

static void tune_into(const char *path)
{
    tk_program *g = two_kinds();
    t = (tuner){g, 1, path, 0, never, tk_profile_new(0)};
    assert_int_equal(tune_program(&t, NULL), TK_OK);
    assert_int_equal(t.count, 2);
    tk_profile_free(t.profile);
    tk_program_free(g);
}

TEST(a_winner_is_kept_only_if_the_whole_program_gains)
{
    char path[] = "/tmp/tilekey-tuner-XXXXXX";
    close(mkstemp(path));
    tune_into(path);
    const finding *helps = &t.findings[0], *harms = &t.findings[1];
    assert_float_equal(helps->calls.median, 0.5, 1e-6);
    assert_float_equal(harms->calls.median, 0.5, 1e-6);
    assert_float_equal(helps->whole.median, 6.0 / 8, 1e-6);
    assert_float_equal(harms->whole.median, 8.0 / 6, 1e-6); /* against the first one's gain */
    assert_true(helps->kept && !harms->kept);

    tune_into(path); /* the file's entry is now the one to beat */
    assert_false(helps->tried);

    assert_int_equal(tk_load_tuning(path, NULL), TK_OK);
    tk_program *g = two_kinds();
    for (int64_t i = 0; i < g->step_count; i++) {
        assert_int_equal(g->steps[i].call.plan->tuned, i % 2 == 0);
        assert_int_equal(g->steps[i].call.plan->split == 1, i % 2 == 0);
    }
    tk_program_free(g);
    unlink(path);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_winner_is_kept_only_if_the_whole_program_gains),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
