#include "audio/pauses.h"

#include <math.h>

enum { BLOCK = MOTET_MEL_HZ / 100, N_BLOCKS = MOTET_STRETCH_SAMPLES / BLOCK, EARLIEST = 1000, LATEST = 2900 };

/* Of the blocks within `reach` of a place, from their running sum. */
static double level_db(const double *running, int place, int reach)
{
    return 10 * log10((running[place + reach] - running[place - reach]) / (2 * reach) + 1e-9);
}

size_t motet_find_pause(const float *samples)
{
    double running[N_BLOCKS + 1] = {0};
    for (int block = 0; block < N_BLOCKS; block++, samples += BLOCK) {
        double mean = 0, squares = 0; /* About the block's own mean, so that an offset or a rumble hides no pause. */
        for (int i = 0; i < BLOCK; i++) mean += samples[i] / (double)BLOCK;
        for (int i = 0; i < BLOCK; i++) squares += (samples[i] - mean) * (samples[i] - mean);
        running[block + 1] = running[block] + squares / BLOCK;
    }
    int best = LATEST;
    double least = INFINITY;
    for (int place = EARLIEST; place <= LATEST; place++) {
        /* The stop inside a word is as quiet as a pause, but short: so look over 0.1, 0.25 and 0.5 s. Of equal pauses
         * take the latest, for fewer cuts. */
        double level = (level_db(running, place, 5) + level_db(running, place, 12) + level_db(running, place, 25)) / 3;
        level -= 2.0 * place / N_BLOCKS;
        if (level >= least) continue;
        least = level;
        best = place;
    }
    return (size_t)best * BLOCK;
}

bool motet_is_audible(const float *samples, size_t n_samples)
{
    for (size_t i = 0; i < n_samples; i++)
        if (fabsf(samples[i]) >= 1e-3F) return true;
    return false;
}
