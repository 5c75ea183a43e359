#include "check.h"

#include "base/json.h"
#include "base/os.h"
#include "base/random.h"

#include <ftw.h>
#include <math.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The known answers published with Random123. */
static void philox_gives_the_published_words(void **state)
{
    (void)state;
    uint32_t zeros[4] = {0}, pi[4] = {0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344};
    motet_philox(zeros, 0);
    motet_philox(pi, 0x299f31d0a4093822U);
    assert_memory_equal(zeros, ((uint32_t[]){0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}), sizeof zeros);
    assert_memory_equal(pi, ((uint32_t[]){0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}), sizeof pi);
}

static void normals_have_the_right_moments(void **state)
{
    (void)state;
    enum { N = 100001 };
    static float values[N];
    motet_random_normals((motet_draw){.seed = 7, .purpose = MOTET_DRAW_NOISE}, values, N);
    double mean = 0, square = 0, fourth = 0, neighbours = 0;
    for (int i = 1; i < N; i++) {
        mean += values[i] / N;
        square += pow(values[i], 2) / N;
        fourth += pow(values[i], 4) / N;
        neighbours += values[i] * values[i - 1] / N;
    }
    assert_true(fabs(mean) < 0.015 && fabs(square - 1) < 0.02 && fabs(fourth - 3) < 0.15 && fabs(neighbours) < 0.015);
}

static int remove_entry(const char *path, const struct stat *info, int type, struct FTW *walk)
{
    (void)info, (void)type, (void)walk;
    return remove(path);
}

static int make_root(void **state)
{
    *state = mkdtemp(motet_format("/tmp/motet-test-XXXXXX"));
    return *state ? 0 : -1;
}

static int remove_root(void **state)
{
    int failed = nftw(*state, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    motet_free(*state);
    return failed;
}

static void put(const char *root, const char *name, const char *text, bool commit)
{
    char *path = motet_format("%s/%s", root, name), *folder = motet_path_parent(path);
    motet_file *file;
    assert_ok(motet_folder_make(folder, &test_error));
    assert_ok(motet_file_create(path, &file, &test_error));
    assert_ok(motet_file_write(file, 0, text, strlen(text), &test_error));
    if (commit) assert_ok(motet_file_commit(file, &test_error));
    motet_file_close(file);
    motet_free(folder);
    motet_free(path);
}

static void the_least_quota_above_the_process_counts(void **state)
{
    const char *root = *state;
    assert_float_equal(motet_os_cpu_quota(root), 0, 0);
    put(root, "proc/self/cgroup", "0::/outer/inner\n", true);
    put(root, "sys/fs/cgroup/outer/inner/cpu.max", "max 100000\n", true);
    assert_float_equal(motet_os_cpu_quota(root), 0, 0);
    put(root, "sys/fs/cgroup/outer/cpu.max", "250000 100000\n", true);
    assert_float_equal(motet_os_cpu_quota(root), 2.5, 0);

    put(root, "proc/self/cgroup", "5:memory:/box\n4:cpu,cpuacct:/box\n", true);
    put(root, "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "150000\n", true);
    put(root, "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "50000\n", true);
    assert_float_equal(motet_os_cpu_quota(root), 3, 0);

    assert_float_equal(motet_os_memory_limit(root), 0, 0);
    put(root, "sys/fs/cgroup/memory/box/memory.limit_in_bytes", "4096\n", true);
    assert_float_equal(motet_os_memory_limit(root), 4096, 0);
    put(root, "proc/self/cgroup", "0::/outer/inner\n", true);
    put(root, "sys/fs/cgroup/outer/inner/memory.max", "max\n", true);
    put(root, "sys/fs/cgroup/outer/memory.max", "8192\n", true);
    assert_float_equal(motet_os_memory_limit(root), 8192, 0);

    assert_int_equal(motet_os_available_bytes(root), SIZE_MAX);
    put(root, "proc/meminfo", "MemTotal:       16 kB\nMemFree:         1 kB\nMemAvailable:    9 kB\n", true);
    assert_int_equal(motet_os_available_bytes(root), 9216);
}

static void affinity_limits_the_cores(void **state)
{
    (void)state;
    cpu_set_t all, one;
    sched_getaffinity(0, sizeof all, &all);
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    int n_cores = motet_os_n_cores();
    sched_setaffinity(0, sizeof all, &all);
    assert_int_equal(n_cores, 1);
}

static void an_unfinished_file_replaces_nothing(void **state)
{
    const char *root = *state;
    put(root, "file", "old", true);
    put(root, "file", "newer", false);
    motet_names names = {0};
    assert_ok(motet_folder_list(root, &names, &test_error));
    assert_int_equal(names.count, 1);
    char *path = motet_format("%s/file", root), *text;
    motet_file *file;
    assert_ok(motet_file_open(path, &file, &test_error));
    assert_ok(motet_file_read_all(file, 100, &text, &test_error));
    assert_string_equal(text, "old");
    motet_free(text);
    motet_file_close(file);
    motet_free(path);
    motet_names_free(&names);
}

static void json_is_read_as_jansson_reads_it(void **state)
{
    (void)state;
    static const char *const pieces[] = {"[",    "]",        "[]",   "{}",        ",",  " ",        "{\"a\":", "}",
                                         "null", "-1.5e300", "\"\"", "\"\\\"é\"", "\"", "\"b\": 7", "\n",      "\\"};
    uint64_t seed = 1;
    int n_sound = 0;
    for (int round = 0; round < 20000; round++) {
        char text[128] = "";
        size_t n_bytes = 0;
        for (int n = test_between(&seed, 0, 5); n--;)
            n_bytes += snprintf(text + n_bytes, sizeof text - n_bytes, "%s",
                                pieces[test_between(&seed, 0, MOTET_COUNT(pieces) - 1)]);
        json_error_t why, wanted_why;
        json_t *json, *wanted = json_loadb(text, n_bytes, 0, &wanted_why);
        assert_ok(motet_json_read(text, n_bytes, 0, &json, &why, &test_error));
        assert_true(wanted ? json_equal(json, wanted) : !json && strcmp(why.text, wanted_why.text) == 0);
        n_sound += wanted != NULL;
        json_decref(json);
        json_decref(wanted);
    }
    assert_true(n_sound > 200);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(philox_gives_the_published_words),
        cmocka_unit_test(normals_have_the_right_moments),
        cmocka_unit_test_setup_teardown(the_least_quota_above_the_process_counts, make_root, remove_root),
        cmocka_unit_test(affinity_limits_the_cores),
        cmocka_unit_test(json_is_read_as_jansson_reads_it),
        cmocka_unit_test_setup_teardown(an_unfinished_file_replaces_nothing, make_root, remove_root),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
