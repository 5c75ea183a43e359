/* Finds a speaker's turns in what a microphone hears, by loudness above the room's noise. A turn begins a little before
 * its first sound and ends after a pause. Clicks begin none. The turns do not depend on how the input is cut up. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define TURN_DEFAULT_PAUSE_S 0.8

typedef struct turn_detector turn_detector;

/* The next part of a turn, which may be empty. */
typedef struct {
    const float *samples; /* Borrowed until the next call. */
    size_t n_samples;
    bool begins, ends;
} turn_piece;

turn_detector *turn_detector_new(int rate_hz, double pause_s);
/* Returns how many of the samples it took, which is at least one if there are any. Call it again with the rest. */
size_t turn_detector_push(turn_detector *detector, const float *samples, size_t n_samples, turn_piece *piece);
/* After a gap in the input: forgets the sound so far and any turn under way, but not the room's noise. */
void turn_detector_reset(turn_detector *detector);
void turn_detector_free(turn_detector *detector);
