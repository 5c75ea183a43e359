/* The system's default microphone, as mono floats at one rate. */
#pragma once

#include "util/util.h"

enum { MICROPHONE_HELD_SECONDS = 30 }; /* What arrives while this much is unread is dropped. */

typedef struct microphone microphone;

/* Starts recording. With no device, or in a build without PortAudio, the error says how to pipe audio in instead. */
motet_status microphone_open(int rate_hz, microphone **mic, motet_error *err);
/* Gives what has arrived, up to `capacity` samples. If nothing has, gives none or, with `wait`, waits for some.
 * Returns MOTET_CANCELLED after Ctrl-C, and MOTET_IO if the device has stopped. */
motet_status microphone_read(microphone *mic, float *samples, size_t capacity, bool wait, size_t *n_samples,
                             motet_error *err);
/* The seconds that were dropped since the last call of this or of microphone_discard. */
double microphone_take_dropped(microphone *mic);
/* Forgets what is unread, such as what it heard of the speaker. */
void microphone_discard(microphone *mic);
void microphone_close(microphone *mic);
