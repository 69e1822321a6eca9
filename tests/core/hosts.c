/* The library inside a process that has its own ideas about threads and floating point. */
#include <fenv.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#ifdef _OPENMP
#include <omp.h>
#endif
#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#include "dispatch/machine/machine.h"
#include "tests/harness/harness.h"
#include "tests/harness/settled.h"
#include "tests/harness/tasks.h"

/* The corpus twice over: contiguous, and with strides, which use the most stack. */
static settled *calls;
static int call_count;

static int settle_all(void **state)
{
    (void)state;
    call_count = 2 * corpus_size();
    calls = calloc((size_t)call_count, sizeof *calls);
    for (int i = 0; i < call_count; i++)
        settle(&calls[i], i / 2, i % 2);
    return 0;
}

/* On each of the library's targets, with each split that applies. */
static bool call_is_right(settled *s, int threads)
{
    const example *e = &s->example;
    for (int t = 0; tk_isa_at(t); t++) {
        for (int k = 0; tk_operator_split(e->op, k); k++) {
            const tk_options options = {sizeof options, tk_isa_at(t),
                                        tk_operator_split(e->op, k)->name, .threads = threads,
                                        .blocks = threads};
            tk_error error;
            unsettle(s);
            if (tk_apply(e->op, e->args, &options, &error) == TK_OK
                    ? !outputs_are(s, &s->expected)
                    : !strstr(error.message, "does not apply")) {
                print_error("on %s, with split %s:\n", options.isa, options.split);
                print_example(e);
                return false;
            }
        }
    }
    return true;
}

static bool calls_are_right(int threads)
{
    for (int i = 0; i < call_count; i++)
        if (!call_is_right(&calls[i], threads))
            return false;
    return true;
}

/* ---- Floating point ---- */

TEST(the_rounding_mode_and_flags_are_neither_used_nor_changed)
{
    static const int modes[] = {FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO, FE_TONEAREST};
    for (int i = 0; i < COUNT_OF(modes); i++) {
        fesetround(modes[i]);
        feclearexcept(FE_ALL_EXCEPT);
        const bool right = calls_are_right(i == 1 ? 2 : 1);
        const int mode = fegetround(), flags = fetestexcept(FE_ALL_EXCEPT);
        fesetround(FE_TONEAREST);
        assert_true(right);
        assert_int_equal(mode, modes[i]);
        assert_int_equal(flags, 0);
    }
}

#if defined(__x86_64__)
enum { USUAL = 0x1F80, HOSTILE = 0xC040 }; /* both flushes, rounding up, and every trap */

static uint64_t swap_control_word(uint64_t word)
{
    const unsigned old = _mm_getcsr();
    _mm_setcsr((unsigned)word);
    return old;
}
#elif defined(__aarch64__)
enum { USUAL = 0, HOSTILE = 0x07400000 }; /* Arm's own f16, default NaNs, flushing, rounding up */

static uint64_t swap_control_word(uint64_t word)
{
    uint64_t old;
    __asm__ volatile("mrs %0, fpcr\n\tmsr fpcr, %1" : "=&r"(old) : "r"(word));
    return old;
}
#else
enum { USUAL = FE_TONEAREST, HOSTILE = FE_UPWARD };

static uint64_t swap_control_word(uint64_t word)
{
    const int old = fegetround();
    fesetround((int)word);
    return (uint64_t)old;
}
#endif

TEST(flushing_and_traps_are_neither_used_nor_changed)
{
    for (int threads = 1; threads <= 2; threads++) {
        swap_control_word(HOSTILE);
        const bool right = calls_are_right(threads);
        assert_int_equal(swap_control_word(USUAL), HOSTILE);
        assert_true(right);
    }
}

TEST(a_subnormal_product_survives_a_caller_that_flushes)
{
    float left = 0x1p-100f, right = 0x1p-40f;
    uint32_t product = 0;
    const tk_addr_args args = {
        sizeof args,
        .vec1 = &(const tk_tensor){&left, TK_F32, 1, .shape = {1}},
        .vec2 = &(const tk_tensor){&right, TK_F32, 1, .shape = {1}},
        .out = &(const tk_tensor){&product, TK_F32, 2, .shape = {1, 1}},
        .beta = tk_integer(0),
    };
    swap_control_word(HOSTILE);
    tk_addr(&args, NULL, NULL);
    assert_int_equal(swap_control_word(USUAL), HOSTILE);
    assert_int_equal(product, 0x200);
}

/* ---- Processes and stacks ---- */

TEST(a_forked_child_gets_the_same_bytes_on_one_thread)
{
    assert_true(call_is_right(&calls[0], 2));
    const pid_t child = fork();
    if (child == 0) {
        alarm(300); /* a hang must end as a failure */
        _exit(tk_default_threads() == 1 && calls_are_right(2) ? 0 : 1);
    }
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

static void *call_from_thread(void *right)
{
    *(bool *)right = calls_are_right(1) && calls_are_right(2);
    return NULL;
}

/* AArch64 has no stack as small as 64 KiB, so this sees how much of a larger one was written. */
TEST(a_stack_of_64_kib_is_enough)
{
#if !defined(__OPTIMIZE__) || defined(EMULATED)
    skip(); /* unoptimised and instrumented frames are many times larger */
#endif
    enum { PAINT = 0xA5 };
    static _Alignas(65536) unsigned char stack[1 << 20];
    memset(stack, PAINT, sizeof stack);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    assert_int_equal(pthread_attr_setstack(&attributes, stack, sizeof stack), 0);
    pthread_t thread;
    bool right = false;
    assert_int_equal(pthread_create(&thread, &attributes, call_from_thread, &right), 0);
    pthread_join(thread, NULL);
    pthread_attr_destroy(&attributes);
    assert_true(right);

    size_t untouched = 0;
    while (stack[untouched] == PAINT)
        untouched++;
    print_message("the deepest call used %zu bytes of stack\n", sizeof stack - untouched);
    assert_in_range(sizeof stack - untouched, 1, 64 << 10);
}

/* ---- OpenMP ---- */

#ifdef _OPENMP
TEST(a_call_inside_a_region_is_serial)
{
    int wrong = 0;
#pragma omp parallel for num_threads(2) reduction(+ : wrong)
    for (int i = 0; i < call_count; i++)
        wrong += !call_is_right(&calls[i], 2);
    assert_int_equal(wrong, 0);
}

static int team_of_a_call(void)
{
    return (int)max64(2, tk_default_threads());
}

TEST(the_state_of_the_team_s_threads_is_neither_used_nor_changed)
{
#pragma omp parallel num_threads(team_of_a_call())
    fesetround(omp_get_thread_num() ? FE_UPWARD : FE_TONEAREST);
    const bool right = calls_are_right(2);
    int changed = 0;
#pragma omp parallel num_threads(team_of_a_call()) reduction(+ : changed)
    {
#ifndef KMP_VERSION_MAJOR /* LLVM's runtime itself gives a team the state of its leader */
        changed += omp_get_thread_num() && fegetround() != FE_UPWARD;
#endif
        fesetround(FE_TONEAREST);
    }
    assert_true(right);
    assert_int_equal(changed, 0);
}

TEST(fewer_threads_than_were_asked_for_do_all_the_work)
{
    const int levels = omp_get_max_active_levels();
    omp_set_max_active_levels(0); /* every team is then one thread */
    bool right = calls_are_right(4);
    omp_set_max_active_levels(levels);
#pragma omp teams num_teams(1) thread_limit(2)
    right &= calls_are_right(5);
    assert_true(right);
}

/* The tests stand in for the container by changing the library's record of its quota. */
static tk_plan plan_under_quota(int quota, int visible)
{
    int *recorded = &((machine *)tk_machine())->cpu_quota;
    const int usual_quota = *recorded, usual_threads = omp_get_max_threads();
    *recorded = quota;
    omp_set_num_threads(visible);
    const tk_plan planned = plan_example(&calls[0].example, (tk_options){.blocks = 64});
    const bool right = call_is_right(&calls[0], tk_plan_workers(&planned));
    *recorded = usual_quota;
    omp_set_num_threads(usual_threads);
    assert_true(right);
    return planned;
}

TEST(a_container_gets_no_more_threads_than_its_quota)
{
    const long alone = sum_of_thread_ids();
    tk_plan planned = plan_under_quota(1, 192);
    assert_int_equal(tk_plan_workers(&planned), 1);
    assert_int_equal(sum_of_thread_ids(), alone);
    planned = plan_under_quota(2, 8);
    assert_int_equal(tk_plan_workers(&planned), min64(2, omp_get_num_procs()));
}

TEST(a_host_that_asks_for_more_threads_than_cpus_does_not_get_them)
{
    const tk_plan planned = plan_under_quota(0, 3 * omp_get_num_procs());
    assert_int_equal(tk_plan_workers(&planned), min64(64, omp_get_num_procs()));
}

TEST(threads_survive_calls_of_different_widths)
{
    int *setting = &((machine *)tk_machine())->threads;
    *setting = 8;
    const int size = tk_default_threads();
    assert_true(call_is_right(&calls[0], size));
    const long before = sum_of_thread_ids();
    for (int threads = 1; threads <= size; threads++)
        assert_true(call_is_right(&calls[0], threads));
    *setting = 0;
    assert_int_equal(sum_of_thread_ids(), before);
}
#endif

int main(void)
{
    const struct CMUnitTest tests[] = {
#ifdef _OPENMP /* first, before any thread is there that could still be ending */
        cmocka_unit_test(a_container_gets_no_more_threads_than_its_quota),
        cmocka_unit_test(a_host_that_asks_for_more_threads_than_cpus_does_not_get_them),
        cmocka_unit_test(threads_survive_calls_of_different_widths),
#endif
        cmocka_unit_test(the_rounding_mode_and_flags_are_neither_used_nor_changed),
        cmocka_unit_test(flushing_and_traps_are_neither_used_nor_changed),
        cmocka_unit_test(a_subnormal_product_survives_a_caller_that_flushes),
        cmocka_unit_test(a_forked_child_gets_the_same_bytes_on_one_thread),
        cmocka_unit_test(a_stack_of_64_kib_is_enough),
#ifdef _OPENMP
        cmocka_unit_test(a_call_inside_a_region_is_serial),
        cmocka_unit_test(the_state_of_the_team_s_threads_is_neither_used_nor_changed),
        cmocka_unit_test(fewer_threads_than_were_asked_for_do_all_the_work),
#endif
    };
    unsetenv("TILEKEY_THREADS");
    return cmocka_run_group_tests(tests, settle_all, NULL);
}
