/* The library inside a process that has its own ideas about threads and floating point. */
#include <fenv.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#ifdef _OPENMP
#include <dirent.h>
#include <omp.h>
#endif
#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#include "dispatch/threads.h"
#include "tests/harness/harness.h"

enum { ROWS = 3, N = 1000 };

static example e;
static int8_t expected_y[ROWS * N];
static float expected_scale[ROWS];

/* Strided, so that it uses the most stack; with a subnormal and a NaN, to meet every exception. */
static int make_example(void **state)
{
    (void)state;
    random_start(0);
    example_start(&e, "swiglu_quant", CONTIGUOUS);
    tk_tensor *x = example_add(&e, "x", TK_F32, SHAPE(ROWS, 2 * N));
    *x = (tk_tensor){x->data, TK_F32, 2, true, {ROWS, 2 * N}, {1, ROWS}};
    fill_normal(x, 3, 0);
    set_number(x, 0, 1e-38);
    set_number(x, N, 3e38);
    set_number(x, 2 * N, -INFINITY);
    const tk_tensor *y = example_add_output(&e, "y", TK_INT8),
                    *scale = example_add_output(&e, "scale", TK_F32);
    reference_swiglu_quant(e.args);
    memcpy(expected_y, y->data, sizeof expected_y);
    memcpy(expected_scale, scale->data, sizeof expected_scale);
    assert_int_not_equal(expected_y[0], 0);
    return 0;
}

/* A two-phase call into outputs of its own. */
static bool call_is_right(int threads)
{
    int8_t y[ROWS * N] = {0};
    uint32_t scale[ROWS] = {0};
    tk_swiglu_quant_args args = *(const tk_swiglu_quant_args *)e.args;
    args.y = &(const tk_tensor){y, TK_INT8, 2, false, {ROWS, N}};
    args.scale = &(const tk_tensor){scale, TK_F32, 1, false, {ROWS}};
    const tk_options options = {sizeof options, .split = "columns", .threads = threads,
                                .blocks = threads};
    return tk_swiglu_quant(&args, &options, NULL) == TK_OK &&
           memcmp(y, expected_y, sizeof y) == 0 &&
           memcmp(scale, (const char *)expected_scale, sizeof scale) == 0;
}

TEST(the_rounding_mode_and_flags_are_neither_used_nor_changed)
{
    static const int modes[] = {FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO, FE_TONEAREST};
    for (int i = 0; i < COUNT_OF(modes); i++) {
        fesetround(modes[i]);
        feclearexcept(FE_ALL_EXCEPT);
        const bool right = call_is_right(1 + i % 2);
        const int mode = fegetround(), flags = fetestexcept(FE_ALL_EXCEPT);
        fesetround(FE_TONEAREST);
        assert_true(right);
        assert_int_equal(mode, modes[i]);
        assert_int_equal(flags, 0);
    }
}

TEST(flushing_and_traps_are_neither_used_nor_changed)
{
#if defined(__x86_64__)
    const unsigned usual = _mm_getcsr(), hostile = 0x8040; /* both flushes, and every trap */
    assert_int_equal(usual & ~0x3FU, 0x1F80);              /* loading the library left it alone */
    _mm_setcsr(hostile);
    const bool right = call_is_right(2);
    const unsigned after = _mm_getcsr();
    _mm_setcsr(usual);
#elif defined(__aarch64__)
    uint64_t after;
    const uint64_t hostile = 1 << 24; /* flush to zero */
    __asm__ volatile("msr fpcr, %0" ::"r"(hostile));
    const bool right = call_is_right(2);
    __asm__ volatile("mrs %0, fpcr\n\tmsr fpcr, xzr" : "=r"(after));
#else
    const bool right = true, after = 0, hostile = 0;
    skip();
#endif
    assert_true(right);
    assert_int_equal(after, hostile);
}

TEST(a_forked_child_gets_the_same_bytes)
{
    assert_true(call_is_right(2));
    const pid_t child = fork();
    if (child == 0) {
        alarm(60); /* a hang must end as a failure */
        _exit(call_is_right(2) ? 0 : 1);
    }
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

static void *call_from_thread(void *right)
{
    *(bool *)right = call_is_right(1);
    return NULL;
}

TEST(a_small_stack_is_enough)
{
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, (size_t)max64(64 << 10, sysconf(_SC_THREAD_STACK_MIN)));
    pthread_t thread;
    bool right = false;
    assert_int_equal(pthread_create(&thread, &small, call_from_thread, &right), 0);
    pthread_join(thread, NULL);
    pthread_attr_destroy(&small);
    assert_true(right);
}

#ifdef _OPENMP
TEST(a_call_inside_a_region_is_serial)
{
    int wrong = 0;
#pragma omp parallel num_threads(2) reduction(+ : wrong)
    wrong += !call_is_right(2);
    assert_int_equal(wrong, 0);
}

TEST(fewer_threads_than_were_asked_for_do_all_the_work)
{
    const int levels = omp_get_max_active_levels();
    omp_set_max_active_levels(0); /* every team is then one thread */
    const bool right = call_is_right(4);
    omp_set_max_active_levels(levels);
    assert_true(right);
}

static long sum_of_thread_ids(void)
{
    long sum = 0;
    DIR *tasks = opendir("/proc/self/task");
    if (!tasks)
        return -1;
    for (const struct dirent *task; (task = readdir(tasks));)
        sum += strtol(task->d_name, NULL, 10);
    closedir(tasks);
    return sum;
}

TEST(threads_survive_calls_of_different_widths)
{
    const int usual = omp_get_max_threads();
    omp_set_num_threads(8);
    assert_int_equal(tk_team_size(0), 8);
    assert_int_equal(tk_team_size(4), 4);
    const int team = tk_default_threads();
    assert_true(call_is_right(team));
    const long before = sum_of_thread_ids();
    for (int threads = 1; threads <= team; threads++)
        assert_true(call_is_right(threads));
    omp_set_num_threads(usual);
    assert_int_equal(sum_of_thread_ids(), before);
}
#endif

int main(void)
{
    const struct CMUnitTest tests[] = {
#ifdef _OPENMP /* first, before any thread is there that could still be ending */
        cmocka_unit_test(threads_survive_calls_of_different_widths),
#endif
        cmocka_unit_test(the_rounding_mode_and_flags_are_neither_used_nor_changed),
        cmocka_unit_test(flushing_and_traps_are_neither_used_nor_changed),
        cmocka_unit_test(a_forked_child_gets_the_same_bytes),
        cmocka_unit_test(a_small_stack_is_enough),
#ifdef _OPENMP
        cmocka_unit_test(a_call_inside_a_region_is_serial),
        cmocka_unit_test(fewer_threads_than_were_asked_for_do_all_the_work),
#endif
    };
    return cmocka_run_group_tests(tests, make_example, NULL);
}
