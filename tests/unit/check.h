/* What every unit test needs: cmocka, seeded values and comparisons. */
#pragma once

#include <motet/motet.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

/* For calls whose last argument is &test_error. */
extern motet_error test_error;
#define assert_ok(call)                                                                                                \
    do {                                                                                                               \
        if ((call) != MOTET_OK) test_stop(#call, test_error.message, __FILE__, __LINE__);                              \
    } while (0)
/* The call fails with this status, and its message holds these words. */
#define assert_refused(call, status, words) test_refused(call, status, words, __FILE__, __LINE__)
/* By relative L2 error. NaN fails. */
#define assert_close(got, want, count, tolerance) test_close(got, want, count, tolerance, __FILE__, __LINE__)

_Noreturn void test_stop(const char *what, const char *why, const char *file, int line);
void test_refused(motet_status got, motet_status want, const char *words, const char *file, int line);
void test_close(const float *got, const float *want, size_t count, double tolerance, const char *file, int line);
double test_relative_error(const float *got, const float *want, size_t count);

/* The device that MOTET_TEST_DEVICE names, else "cpu". */
const char *test_device_name(void);
/* The number in MOTET_TEST_THREADS, else "1". */
const char *test_threads(void);

/* Both advance the seed. */
int test_between(uint64_t *seed, int least, int most);
/* Uniform in (-scale, scale). Yours to free. */
float *test_values(uint64_t *seed, size_t count, float scale);
