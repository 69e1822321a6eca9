/* The shared library as a plug-in, in a host that has no OpenMP runtime of its own. */
#include <dlfcn.h>
#include <fenv.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/harness/tasks.h"
#include "tilekey/tilekey.h"

static const char *library_path;

static void load_call_and_unload(void)
{
    enum { N = 4000 };
    static int32_t input[N], output[N];
    int64_t count = 0;
    for (int i = 0; i < N; i++)
        input[i] = (N - i) / 2 * 100000;
    const tk_unique_args args = {
        sizeof args,
        .input = &(const tk_tensor){input, TK_INT32, 1, .shape = {N}},
        .output = &(const tk_tensor){output, TK_INT32, 1, .shape = {N}},
        .count = &(const tk_tensor){&count, TK_INT64},
    };
    const tk_options options = {sizeof options, .split = "sort", .threads = 2, .blocks = 2};

    void *library = dlopen(library_path, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        FAIL_TEST("%s", dlerror());
    __typeof__(tk_unique) *unique = (__typeof__(tk_unique) *)dlsym(library, "tk_unique");
    assert_int_equal(unique(&args, &options, NULL), TK_OK);
    assert_int_equal(dlclose(library), 0);
    assert_int_equal(count, N / 2 + 1);
    assert_int_equal(output[N / 2], N / 2 * 100000);
}

/* A library that was linked with -ffast-math would turn on flush-to-zero here. */
TEST(loading_leaves_subnormals_and_the_rounding_mode_alone)
{
    fesetround(FE_UPWARD);
    load_call_and_unload();
    assert_int_equal(fegetround(), FE_UPWARD);
    fesetround(FE_TONEAREST);
    volatile float small = 0x1p-100f;
    const float product = small * 0x1p-40f;
    uint32_t bits;
    memcpy(&bits, &product, sizeof bits);
    assert_int_equal(bits, 0x200);
}

/* OpenMP's threads outlive a call, and spin in code that must still be there. */
TEST(unloading_strands_no_thread)
{
    load_call_and_unload();
    const long threads = sum_of_thread_ids();
    for (int i = 0; i < 20; i++)
        load_call_and_unload();
    assert_int_equal(sum_of_thread_ids(), threads);
}

TEST(a_fork_after_unloading_may_load_again)
{
    load_call_and_unload();
    const pid_t child = fork();
    if (child == 0) {
        alarm(60); /* a hang must end as a failure */
        setenv("CMOCKA_TEST_ABORT", "1", 1);
        load_call_and_unload();
        _exit(0);
    }
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(loading_leaves_subnormals_and_the_rounding_mode_alone),
        cmocka_unit_test(unloading_strands_no_thread),
        cmocka_unit_test(a_fork_after_unloading_may_load_again),
    };
    library_path = argv[argc - 1];
    return cmocka_run_group_tests(tests, NULL, NULL);
}
