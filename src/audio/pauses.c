#include "audio/pauses.h"

#include "base/memory.h"

#include <math.h>

enum { BLOCK = MOTET_MEL_HZ / 100, MOST_BLOCKS = MOTET_STRETCH_SAMPLES / BLOCK, WIDEST_REACH = 25 };

/* Gives the running sum of the blocks' powers, and returns how many blocks there are. */
static int sum_powers(const float *samples, size_t n_samples, double running[MOST_BLOCKS + 1])
{
    int n_blocks = (int)MOTET_MIN(n_samples / BLOCK, MOST_BLOCKS);
    for (int block = 0; block < n_blocks; block++, samples += BLOCK) {
        double mean = 0, squares = 0; /* About the block's own mean, so that an offset or a rumble hides no pause. */
        for (int i = 0; i < BLOCK; i++) mean += samples[i] / (double)BLOCK;
        for (int i = 0; i < BLOCK; i++) squares += (samples[i] - mean) * (samples[i] - mean);
        running[block + 1] = running[block] + squares / BLOCK;
    }
    return n_blocks;
}

/* Of the blocks within `reach` of a place. */
static double level_db(const double *running, int place, int reach)
{
    return 10 * log10((running[place + reach] - running[place - reach]) / (2 * reach) + 1e-9);
}

size_t motet_find_pause(const float *samples, size_t n_samples)
{
    double running[MOST_BLOCKS + 1] = {0};
    int n_blocks = sum_powers(samples, n_samples, running), latest = n_blocks - MOTET_MAX(n_blocks / 30, WIDEST_REACH);
    int best = latest;
    double least = INFINITY;
    for (int place = n_blocks / 3; place <= latest; place++) {
        /* The stop inside a word is as quiet as a pause, but short: so look over 0.1, 0.25 and 0.5 s. Of equal pauses
         * take the latest, for fewer cuts. */
        double level =
            (level_db(running, place, 5) + level_db(running, place, 12) + level_db(running, place, WIDEST_REACH)) / 3;
        level -= 2.0 * place / n_blocks;
        if (level >= least) continue;
        least = level;
        best = place;
    }
    return (size_t)best * BLOCK;
}

size_t motet_find_first_pause(const float *samples, size_t n_samples)
{
    enum { REACH = 20, EARLIEST_END = 200 };
    double running[MOST_BLOCKS + 1] = {0}, loudest = -70; /* So that silence is a pause from the start. */
    int n_blocks = sum_powers(samples, n_samples, running);
    for (int place = REACH; place + REACH <= n_blocks; place++) {
        loudest = fmax(loudest, level_db(running, place - REACH + 5, 5));
        if (place + REACH >= EARLIEST_END && level_db(running, place, REACH) <= loudest - 20)
            return (size_t)place * BLOCK;
    }
    return 0;
}

bool motet_is_audible(const float *samples, size_t n_samples)
{
    for (size_t i = 0; i < n_samples; i++)
        if (fabsf(samples[i]) >= 1e-3F) return true;
    return false;
}

/* The highest power that lasts for 50 ms, which a click does not. */
static double loudest_lasting(const double *running, int n_blocks)
{
    enum { LASTING = 5 };
    double loudest = 0;
    for (int first = 0; first + LASTING <= n_blocks; first++) {
        double least = INFINITY;
        for (int block = first; block < first + LASTING; block++)
            least = fmin(least, running[block + 1] - running[block]);
        loudest = fmax(loudest, least);
    }
    return loudest;
}

motet_sound motet_find_sound(const float *samples, size_t n_samples)
{
    enum { REACH = 10, LONGER_THAN_A_WORD = 100 };
    double running[MOST_BLOCKS + 1] = {0}, least_db = INFINITY, most_db = -INFINITY;
    int n_blocks = sum_powers(samples, n_samples, running), first = 0, end = n_blocks;
    double loudest = loudest_lasting(running, n_blocks);
    while (first < end && running[first + 1] - running[first] < loudest / 1000) first++;
    while (end > first && running[end] - running[end - 1] < loudest / 1000) end--;
    for (int place = first + REACH; place + REACH <= end; place++) {
        least_db = fmin(least_db, level_db(running, place, REACH));
        most_db = fmax(most_db, level_db(running, place, REACH));
    }
    bool could_be_a_word = end - first < LONGER_THAN_A_WORD && 10 * log10(loudest) > -45;
    return (motet_sound){(size_t)first * BLOCK, end == n_blocks ? n_samples : (size_t)end * BLOCK,
                         most_db - least_db < 5 && !could_be_a_word};
}
