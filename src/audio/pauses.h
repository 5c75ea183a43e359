/* Where to cut a long recording of 16 kHz speech, and what is not worth listening to. */
#pragma once

#include "audio/mel.h"

/* A recording up to this long is never cut. */
enum { MOTET_STRETCH_SAMPLES = 30 * MOTET_MEL_HZ, MOTET_LEAST_SAMPLES = MOTET_MEL_HZ / 10 };

/* The middle of the best pause from 10 to 29 s into MOTET_STRETCH_SAMPLES. What follows a cut is thus over a second
 * long, and never too short to count. */
size_t motet_find_pause(const float *samples);
/* Whether any sample reaches -60 dBFS. */
bool motet_is_audible(const float *samples, size_t n_samples);
