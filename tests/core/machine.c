/* Detection of targets, caches, CPU quotas and memory, on machines that are made up here. */
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "bench/base/memory.h"
#include "dispatch/machine/cpu.h"
#include "dispatch/machine/machine.h"
#include "dispatch/machine/system.h"
#include "tests/harness/cmocka.h"

static char root[64];

static int make_root(void **state)
{
    (void)state;
    snprintf(root, sizeof root, "tilekey-root-XXXXXX");
    return mkdtemp(root) ? 0 : -1;
}

static int remove_entry(const char *path, const struct stat *about, int kind, struct FTW *walk)
{
    (void)about, (void)kind, (void)walk;
    return remove(path);
}

static int remove_root(void **state)
{
    (void)state;
    return nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void put(const char *name, const char *contents)
{
    char path[256];
    snprintf(path, sizeof path, "%s/%s", root, name);
    for (char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs(contents, file);
    fclose(file);
}

static const char *best_target(uint32_t leaf1_ecx, uint32_t leaf7_ebx, uint64_t xcr0)
{
    const target *found;
    const unsigned features = tk_x86_features((x86_report){leaf1_ecx, leaf7_ebx, xcr0});
    assert_int_equal(tk_find_target(&found, features, NULL, "isa", NULL), TK_OK);
    return found->name;
}

TEST(a_target_needs_all_its_features_and_the_system_s_support)
{
    if (strcmp(TK_CPU_FAMILY, "x86_64") != 0)
        skip();
    assert_string_equal(best_target(~0U, ~0U, 0xE7), "avx512");
    assert_string_equal(best_target(~0U, ~0U, 0x07), "avx2");
    assert_string_equal(best_target(~0U, ~(1U << 30), 0xE7), "avx2"); /* no BW */
    assert_string_equal(best_target(~0U, ~0U, 0x03), "portable");
    assert_string_equal(best_target(~(1U << 12), ~0U, 0xE7), "portable"); /* no FMA */
    assert_string_equal(best_target(0, 0, 0), "portable");

    const x86_report vnni = {~0U, ~0U, 0xE7, 1U << 11, 1U << 4};
    const unsigned both = FEATURE_AVX512_VNNI | FEATURE_AVX_VNNI;
    assert_int_equal(tk_x86_features(vnni) & both, both);
    assert_int_equal(tk_x86_features((x86_report){~0U, ~0U, 0x07, ~0U, ~0U}) & both,
                     FEATURE_AVX_VNNI);
    assert_int_equal(tk_x86_features((x86_report){~0U, ~0U, 0x03, ~0U, ~0U}) & both, 0);

    const target *found;
    tk_error error;
    assert_int_equal(tk_find_target(&found, tk_x86_features(vnni), NULL, "isa", &error), TK_OK);
    assert_string_equal(found->name, "avx512_vnni");
    assert_string_equal(found->base->name, "avx512");
    assert_int_equal(tk_find_target(&found, 0, "avx2", "isa", &error), TK_ERROR_UNSUPPORTED);
    assert_string_equal(error.message, "isa is \"avx2\", but this CPU runs only: portable");
}

#define VERSION_2 "30 23 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw\n"
#define VERSION_1(top, place, controllers) \
    "31 25 0:27 " top " /sys/fs/cgroup/" place " rw - cgroup cgroup rw," controllers "\n"

TEST(version_2_quotas_round_down_and_parents_count)
{
    assert_int_equal(tk_system_cpu_quota(root), 0);
    put("proc/self/mountinfo", "1 0 8:1 / / rw - ext4 /dev/sda1 rw\n" VERSION_2);
    put("proc/self/cgroup", "0::/pod/job\n");
    put("sys/fs/cgroup/pod/job/cpu.max", "max 100000\n");
    assert_int_equal(tk_system_cpu_quota(root), 0);
    put("sys/fs/cgroup/cpu.max", "400000 100000\n");
    assert_int_equal(tk_system_cpu_quota(root), 4);
    put("sys/fs/cgroup/pod/cpu.max", "290000 100000\n");
    assert_int_equal(tk_system_cpu_quota(root), 2);
    put("sys/fs/cgroup/pod/job/cpu.max", "10000 100000\n");
    assert_int_equal(tk_system_cpu_quota(root), 1);
}

TEST(version_1_quotas_come_from_the_cpu_controller)
{
    put("proc/self/mountinfo", VERSION_1("/", "cpu", "cpu,cpuacct"));
    put("proc/self/cgroup", "5:cpuset:/other\nnonsense\n3:cpu,cpuacct:/box\n");
    put("sys/fs/cgroup/cpu/other/cpu.cfs_quota_us", "100000\n");
    put("sys/fs/cgroup/cpu/other/cpu.cfs_period_us", "100000\n");
    put("sys/fs/cgroup/cpu/box/cpu.cfs_quota_us", "-1\n");
    put("sys/fs/cgroup/cpu/box/cpu.cfs_period_us", "100000\n");
    assert_int_equal(tk_system_cpu_quota(root), 0);
    put("sys/fs/cgroup/cpu/box/cpu.cfs_quota_us", "300000\n");
    assert_int_equal(tk_system_cpu_quota(root), 3);
}

TEST(a_mount_may_be_anywhere_and_have_its_own_root)
{
    put("proc/self/mountinfo", VERSION_1("/docker/1f", "cpu,cpuacct", "cpu,cpuacct"));
    put("proc/self/cgroup", "3:cpu,cpuacct:/docker/1f/job\n");
    put("sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_quota_us", "500000\n");
    put("sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_period_us", "100000\n");
    assert_int_equal(tk_system_cpu_quota(root), 5);
    put("proc/self/cgroup", "3:cpu,cpuacct:/elsewhere/job\n");
    assert_int_equal(tk_system_cpu_quota(root), 0);
}

TEST(a_fork_without_exec_is_flagged)
{
    assert_false(tk_system_forked(root));
    put("proc/self/stat", "7 (a) b) R 64 64 64 64 64 4194304 64\n");
    assert_false(tk_system_forked(root));
    put("proc/self/stat", "7 (a) b) R 1 1 1 0 -1 4194368 0\n");
    assert_true(tk_system_forked(root));
}

static int64_t knows_only_l2(int level)
{
    return level == 2 ? 1 << 21 : 0;
}

TEST(caches_come_from_the_system_then_the_cpu_then_a_default)
{
#define CACHE "sys/devices/system/cpu/cpu0/cache/index"
    put(CACHE "0/level", "1\n");
    put(CACHE "0/type", "Instruction\n");
    put(CACHE "0/size", "32K\n");
    put(CACHE "1/level", "1\n");
    put(CACHE "1/type", "Data\n");
    put(CACHE "1/size", "48K\n");
    put(CACHE "2/level", "3\n");
    put(CACHE "2/size", "0K\n");
    int64_t bytes[3];
    tk_find_caches(bytes, root, knows_only_l2);
    assert_true(bytes[0] == 48 << 10 && bytes[1] == 1 << 21 && bytes[2] == 16 << 20);
}

TEST(a_cluster_shares_its_l2_which_may_be_the_last_level)
{
#define OURS "sys/devices/system/cpu/cpu4/cache/index"
    put("proc/self/status", "Name:\tx\nCpus_allowed_list:\t4-7\n");
    put(OURS "0/level", "1\n");
    put(OURS "0/size", "64K\n");
    put(OURS "0/shared_cpu_list", "4,12\n");
    put(OURS "1/level", "2\n");
    put(OURS "1/size", "4096K\n");
    put(OURS "1/shared_cpu_list", "4-7,12-15\n");
    int64_t bytes[3];
    tk_find_caches(bytes, root, knows_only_l2);
    assert_true(bytes[0] == 64 << 10 && bytes[1] == 1 << 20 && bytes[2] == 4 << 20);
}

static int64_t talks_nonsense(int level)
{
    return level == 1 ? 1 : level == 2 ? -64 : INT64_MAX;
}

TEST(caches_that_are_missing_or_absurd_get_typical_sizes)
{
    int64_t bytes[3];
    tk_find_caches(bytes, root, talks_nonsense);
    assert_true(bytes[0] == 32 << 10 && bytes[1] == 512 << 10 && bytes[2] == 16 << 20);
    put(CACHE "0/level", "3\n");
    put(CACHE "0/size", "2000000000K\n");
    put(CACHE "1/level", "1\n");
    put(CACHE "1/size", "unknown\n");
    tk_find_caches(bytes, root, knows_only_l2);
    assert_true(bytes[0] == 32 << 10 && bytes[1] == 1 << 21 && bytes[2] == 16 << 20);
    put(CACHE "0/size", "3000000000K\n");
    put(CACHE "0/shared_cpu_list", "0-3000000000\n");
    put(CACHE "1/shared_cpu_list", "unknown\n");
    assert_true(tk_system_cache(root, 3).bytes == 0 && tk_system_cache(root, 3).cpus == 1);
    assert_int_equal(tk_system_cache(root, 1).cpus, 1);
}

TEST(quota_files_that_make_no_sense_set_no_limit)
{
    static const char *const contents[] = {"", "100000 0\n", "9000000000000000000 1\n"};
    put("proc/self/mountinfo", VERSION_2 VERSION_1("/", "cpu", "cpu"));
    put("proc/self/cgroup", "0::/\n4:memory:/a,cpu,b\n");
    put("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "100000\n");
    put("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
    for (int i = 0; i < COUNT_OF(contents); i++) {
        put("sys/fs/cgroup/cpu.max", contents[i]);
        assert_int_equal(tk_system_cpu_quota(root), 0);
    }
}

TEST(the_cpu_tells_of_a_likely_l1_or_of_none)
{
    if (tk_cpu_cache_bytes(1) != 0)
        assert_in_range(tk_cpu_cache_bytes(1), 8 << 10, 1 << 20);
    assert_int_equal(tk_cpu_cache_bytes(7), 0);
}

TEST(the_command_asks_for_no_more_memory_than_is_left)
{
    assert_true(memory_to_spare(root) > 0);
    put("proc/self/mountinfo", VERSION_2 VERSION_1("/", "memory", "memory"));
    put("proc/self/cgroup", "0::/\n4:memory:/\n");
    put("proc/meminfo", "MemTotal:  9000 kB\nMemAvailable:   5000 kB\n");
    put("proc/self/status", "Name:\ttilekey\nRssAnon:\t   100 kB\n");
    put("sys/fs/cgroup/memory.max", "max\n");
    put("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
    assert_int_equal(memory_to_spare(root), 5000 << 10);
    put("sys/fs/cgroup/memory.max", "1048576\n");
    assert_int_equal(memory_to_spare(root), (1024 - 100) << 10);
    put("sys/fs/cgroup/memory/memory.limit_in_bytes", "4096\n");
    assert_int_equal(memory_to_spare(root), 0);
}

TEST(long_and_broken_lines_of_mounts_are_passed_over)
{
    static char mounts[20000];
    snprintf(mounts, sizeof mounts, "nonsense\n1 - 2\n1 0 8:1 / / rw - ext4\n%09000d\n%s%09000d", 0,
             VERSION_1("/", "cpu", "nocpu,cpu"), 0);
    put("proc/self/mountinfo", mounts);
    put("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "300000\n");
    put("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
    assert_int_equal(tk_system_cpu_quota(root), 0); /* our group is not known */
    put("proc/self/cgroup", "3:cpu:/\n");
    assert_int_equal(tk_system_cpu_quota(root), 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_target_needs_all_its_features_and_the_system_s_support,
                                        make_root, remove_root),
        cmocka_unit_test_setup_teardown(version_2_quotas_round_down_and_parents_count, make_root,
                                        remove_root),
        cmocka_unit_test_setup_teardown(version_1_quotas_come_from_the_cpu_controller, make_root,
                                        remove_root),
        cmocka_unit_test_setup_teardown(caches_come_from_the_system_then_the_cpu_then_a_default,
                                        make_root, remove_root),
        cmocka_unit_test_setup_teardown(caches_that_are_missing_or_absurd_get_typical_sizes,
                                        make_root, remove_root),
        cmocka_unit_test_setup_teardown(quota_files_that_make_no_sense_set_no_limit, make_root,
                                        remove_root),
        cmocka_unit_test_setup_teardown(a_mount_may_be_anywhere_and_have_its_own_root, make_root,
                                        remove_root),
        cmocka_unit_test_setup_teardown(a_fork_without_exec_is_flagged, make_root, remove_root),
        cmocka_unit_test_setup_teardown(a_cluster_shares_its_l2_which_may_be_the_last_level,
                                        make_root, remove_root),
        cmocka_unit_test(the_cpu_tells_of_a_likely_l1_or_of_none),
        cmocka_unit_test_setup_teardown(the_command_asks_for_no_more_memory_than_is_left, make_root,
                                        remove_root),
        cmocka_unit_test_setup_teardown(long_and_broken_lines_of_mounts_are_passed_over, make_root,
                                        remove_root),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
