#include "check.h"

#include "media/limiter.h"

#include <math.h>
#include <stdlib.h>

enum { RATE_HZ = 48000, CHANNELS = 2 };
#define CEILING 0.9F

/* Yours. */
static float *limited(const float *in, size_t n_frames)
{
    float *out = test_values(&(uint64_t){0}, (n_frames + 1) * CHANNELS, 0);
    limiter *limit = limiter_new(CHANNELS, RATE_HZ, CEILING);
    size_t n_out = 0;
    for (size_t i = 0; i < n_frames; i++) n_out += limiter_step(limit, in + i * CHANNELS, out + n_out * CHANNELS);
    while (n_out <= n_frames && limiter_step(limit, NULL, out + n_out * CHANNELS)) n_out++;
    limiter_free(limit);
    assert_int_equal(n_out, n_frames);
    return out;
}

static void audio_under_the_ceiling_is_untouched_at_any_length(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (size_t n_frames = 0; n_frames < 600; n_frames++) {
        float *in = test_values(&seed, n_frames * CHANNELS, CEILING), *out = limited(in, n_frames);
        assert_memory_equal(out, in, n_frames * CHANNELS * sizeof *in);
        free(in);
        free(out);
    }
}

static void nothing_passes_the_ceiling_or_grows(void **state)
{
    (void)state;
    uint64_t seed = 2;
    for (int round = 0; round < 200; round++) {
        int n_frames = test_between(&seed, 1, round % 2 ? 400 : 30000);
        float *in = test_values(&seed, n_frames * CHANNELS, 0.3F * (float)test_between(&seed, 1, 10));
        for (int n = test_between(&seed, 0, 30); n--;)
            in[test_between(&seed, 0, n_frames * CHANNELS - 1)] = 0.01F * (float)test_between(&seed, -400, 400);
        if (round % 10 == 0) in[0] = 1e30F;
        float *out = limited(in, (size_t)n_frames);
        for (int i = 0; i < n_frames * CHANNELS; i++)
            assert_true(fabsf(out[i]) <= fminf(CEILING, fabsf(in[i])) && out[i] * in[i] >= 0);
        free(in);
        free(out);
    }
}

static void a_peak_bends_the_gain_smoothly_and_briefly(void **state)
{
    (void)state;
    enum { N = RATE_HZ, PEAK = 1000 };
    static float in[N][CHANNELS];
    for (int i = 0; i < N; i++) in[i][0] = in[i][1] = 0.5F;
    in[PEAK][0] = 3;
    float *out = limited(in[0], N);
    assert_float_equal(out[PEAK * CHANNELS], CEILING, 1e-6);
    for (int i = 1; i < N; i++) {
        float gain = 2 * out[i * CHANNELS + 1], before = 2 * out[(i - 1) * CHANNELS + 1];
        assert_true(fabsf(gain - before) < 0.004F);
        assert_true(gain == 1 || (i > PEAK - RATE_HZ / 200 && i < PEAK + RATE_HZ / 2));
    }
    free(out);
}

/* Clipping this tone would leave an error of about 30%. */
static void a_loud_bass_note_is_turned_down_not_distorted(void **state)
{
    (void)state;
    enum { N = RATE_HZ, SETTLED = RATE_HZ / 10 };
    static float in[N][CHANNELS], want[N][CHANNELS];
    for (int i = 0; i < N; i++) {
        in[i][0] = (float)(3 * sin(2 * M_PI * 41 * i / RATE_HZ));
        want[i][0] = in[i][0] * CEILING / 3;
    }
    float *out = limited(in[0], N);
    assert_close(out + SETTLED * CHANNELS, want[SETTLED], (N - SETTLED) * CHANNELS, 1e-4);
    free(out);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(audio_under_the_ceiling_is_untouched_at_any_length),
        cmocka_unit_test(nothing_passes_the_ceiling_or_grows),
        cmocka_unit_test(a_peak_bends_the_gain_smoothly_and_briefly),
        cmocka_unit_test(a_loud_bass_note_is_turned_down_not_distorted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
