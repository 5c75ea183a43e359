/* The system's default speakers, which play mono floats as they arrive. */
#pragma once

#include "util/util.h"

enum { SPEAKER_HELD_SECONDS = 60 };

typedef struct speaker speaker;

/* With no device, or in a build without PortAudio, the error says how to pipe audio out instead. */
motet_status speaker_open(int rate_hz, speaker **out, motet_error *err);
/* Queues the samples, and waits only while SPEAKER_HELD_SECONDS are unplayed. Returns MOTET_CANCELLED if Ctrl-C ends
 * that wait, and MOTET_IO if the device has stopped. */
motet_status speaker_play(speaker *out, const float *samples, size_t n_samples, motet_error *err);
/* Drops all that is unplayed, at once. */
void speaker_flush(speaker *out);
/* Whether anything queued has yet to be heard, counting the device's own delay. */
bool speaker_is_sounding(speaker *out);
/* Waits until it is not. Fails as speaker_play does. */
motet_status speaker_drain(speaker *out, motet_error *err);
/* Does not wait. */
void speaker_close(speaker *out);
