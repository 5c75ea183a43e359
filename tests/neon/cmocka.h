/* The little of cmocka that test_kernels.c uses, since a cross compiler comes with no such library. The first failure
 * ends the program. */
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define print_error(...) fprintf(stderr, __VA_ARGS__)
#define print_message print_error

#define _fail(file, line) (print_error("%s:%d: failed\n", file, line), exit(EXIT_FAILURE))
#define _assert_int_equal(a, b, file, line) ((a) == (b) ? (void)0 : _fail(file, line))

#define assert_int_equal(a, b) _assert_int_equal(a, b, __FILE__, __LINE__)
#define assert_true(condition) assert_int_equal(!(condition), 0)
#define assert_false(condition) assert_true(!(condition))
#define assert_null assert_false
#define assert_ptr_equal(a, b) assert_true((a) == (b))
#define assert_ptr_not_equal(a, b) assert_true((a) != (b))
#define assert_memory_equal(a, b, n_bytes) assert_true(memcmp(a, b, n_bytes) == 0)

struct CMUnitTest {
    const char *name;
    void (*run)(void **state);
};

static inline int run_tests(const char *group, const struct CMUnitTest *tests, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        print_message("%s: %s\n", group, tests[i].name);
        tests[i].run(NULL);
    }
    print_message("%s: %zu tests passed\n", group, count);
    return 0;
}

#define cmocka_unit_test(test)                                                                                         \
    {                                                                                                                  \
        .name = #test, .run = (test)                                                                                   \
    }
#define cmocka_run_group_tests_name(group, tests, setup, teardown)                                                     \
    run_tests(group, tests, sizeof(tests) / sizeof *(tests))
