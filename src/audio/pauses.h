/* Where to cut a long recording of 16 kHz speech, and what is not worth listening to. */
#pragma once

#include "audio/mel.h"

/* A recording up to this long is never cut. */
enum { MOTET_STRETCH_SAMPLES = 30 * MOTET_MEL_HZ, MOTET_LEAST_SAMPLES = MOTET_MEL_HZ / 10 };

static inline double motet_speech_seconds(uint64_t n_samples)
{
    return (double)n_samples / MOTET_MEL_HZ;
}

/* The middle of the best pause in 2 to 30 s of samples, past their first third and before their last thirtieth or
 * quarter of a second. What follows a cut is thus never too short to count. */
size_t motet_find_pause(const float *samples, size_t n_samples);
/* The middle of the first 0.4 s that ends after 2 s and is 20 dB under the loudest sound before it; or 0. More samples
 * do not change what was found. */
size_t motet_find_first_pause(const float *samples, size_t n_samples);
/* Whether any sample reaches -60 dBFS. */
bool motet_is_audible(const float *samples, size_t n_samples);

/* From the first 10 ms to the last that are within 30 dB of the loudest 50 ms. Samples are counted from the first
 * given. */
typedef struct {
    size_t first, end;
    bool is_steady; /* Like a hum or a hiss: no 0.2 s of it is 5 dB over another, and it is long or faint. */
} motet_sound;

/* In up to 30 s of samples. */
motet_sound motet_find_sound(const float *samples, size_t n_samples);
