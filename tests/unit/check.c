#include "check.h"

#include "base/random.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

motet_error test_error;

const char *test_device_name(void)
{
    const char *name = getenv("MOTET_TEST_DEVICE");
    return name ? name : "cpu";
}

const char *test_threads(void)
{
    const char *count = getenv("MOTET_TEST_THREADS");
    return count ? count : "1";
}

void test_stop(const char *what, const char *why, const char *file, int line)
{
    print_error("%s: %s\n", what, why);
    _fail(file, line);
    abort();
}

void test_refused(motet_status got, motet_status want, const char *words, const char *file, int line)
{
    _assert_int_equal(got, want, file, line);
    if (!strstr(test_error.message, words)) test_stop(words, test_error.message, file, line);
}

double test_relative_error(const float *got, const float *want, size_t count)
{
    double difference = 0, size = 0;
    for (size_t i = 0; i < count; i++) {
        difference += pow((double)got[i] - want[i], 2);
        size += pow(want[i], 2);
    }
    return sqrt(difference / (size > 0 ? size : 1));
}

void test_close(const float *got, const float *want, size_t count, double tolerance, const char *file, int line)
{
    double error = test_relative_error(got, want, count);
    if (error <= tolerance) return;
    print_error("off by %.2e, limit %.0e\n", error, tolerance);
    _fail(file, line);
}

int test_between(uint64_t *seed, int least, int most)
{
    return least + (int)(motet_random_uniform((motet_draw){.seed = (*seed)++}, 0) * (most - least + 1));
}

float *test_values(uint64_t *seed, size_t count, float scale)
{
    float *values = calloc(count + 1, sizeof *values);
    if (!values) test_stop("test_values", "out of memory", __FILE__, __LINE__);
    motet_draw draw = {.seed = (*seed)++};
    for (size_t i = 0; i < count; i++) values[i] = scale * (float)(2 * motet_random_uniform(draw, (uint32_t)i) - 1);
    return values;
}
