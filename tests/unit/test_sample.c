#include "check.h"

#include "stack/sample.h"

#include <math.h>
#include <stdlib.h>

enum { N_DRAWS = 20000, COUNT = 8 };
static const float LOGITS[COUNT] = {0.5F, 2, -INFINITY, 1, -3, 1, 0, 2.5F};

/* Each share is within four standard deviations of the softmax over the entries that are at least `least`. */
static void check_shares(motet_sampling sampling, float least)
{
    int counts[COUNT] = {0};
    float scratch[COUNT];
    for (uint32_t i = 0; i < N_DRAWS; i++)
        counts[motet_sample(LOGITS, COUNT, sampling, (motet_draw){.seed = 3, .step = i}, scratch)]++;
    double total = 0;
    for (int i = 0; i < COUNT; i++) total += LOGITS[i] >= least ? exp(LOGITS[i] / sampling.temperature) : 0;
    for (int i = 0; i < COUNT; i++) {
        double p = LOGITS[i] >= least ? exp(LOGITS[i] / sampling.temperature) / total : 0;
        assert_true(fabs(counts[i] - p * N_DRAWS) <= 4 * sqrt(N_DRAWS * p * (1 - p)));
    }
}

static void draws_follow_the_softmax_of_the_top_k(void **state)
{
    (void)state;
    check_shares((motet_sampling){1, 0}, -INFINITY);
    check_shares((motet_sampling){2, 100}, -INFINITY);
    check_shares((motet_sampling){0.7, 2}, 2);
    check_shares((motet_sampling){1, 3}, 1); /* The tie for third place stays. */
    check_shares((motet_sampling){1, 1}, 2.5F);
}

static void no_draw_is_outside_the_top_k(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (uint32_t round = 0; round < 300; round++) {
        int count = test_between(&seed, 1, 400), k = test_between(&seed, 1, count), n_above = 0;
        float *logits = test_values(&seed, count, 1), scratch[400];
        double temperature = round % 5 ? 100 : 0;
        int32_t chosen =
            motet_sample(logits, count, (motet_sampling){temperature, k}, (motet_draw){.step = round}, scratch);
        for (int i = 0; i < count; i++) n_above += logits[i] > logits[chosen];
        assert_in_range(n_above, 0, temperature == 0 ? 0 : k - 1);
        free(logits);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(draws_follow_the_softmax_of_the_top_k),
        cmocka_unit_test(no_draw_is_outside_the_top_k),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
