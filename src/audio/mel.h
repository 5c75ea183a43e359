/* Log-mel features of 16 kHz speech: up to 128 Slaney bands, from frames of 400 samples every 160. */
#pragma once

#include "base/error.h"

enum { MOTET_MEL_HZ = 16000, MOTET_MEL_FRAME = 400, MOTET_MEL_HOP = 160, MOTET_MEL_BANDS = 128 };

typedef struct motet_mel motet_mel;

/* Refuses samples that have no finite features. The message counts its time from n_before samples earlier. */
motet_status motet_mel_check(const float *samples, size_t n_samples, size_t n_before, motet_error *err);
/* NULL if memory is short. Free it with motet_free. */
motet_mel *motet_mel_new(int n_bands);
/* features: [n_frames][n_bands]. Frames begin at their hop; those that reach past the samples see zeros there. */
void motet_mel_compute(motet_mel *mel, const float *samples, size_t n_samples, size_t n_frames, float *features);
/* Whisper's: the samples are padded with zeros to n_frames hops and mirrored at both ends, frames are centred on their
 * hop, and nothing is over 80 dB below the loudest. */
void motet_mel_compute_centred(motet_mel *mel, const float *samples, size_t n_samples, size_t n_frames,
                               float *features);
