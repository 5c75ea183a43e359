/* Log-mel features of 16 kHz speech: 128 Slaney bands, from frames of 400 samples every 160, not centred. */
#pragma once

#include "base/error.h"

enum { MOTET_MEL_HZ = 16000, MOTET_MEL_FRAME = 400, MOTET_MEL_HOP = 160, MOTET_MEL_BANDS = 128 };

typedef struct motet_mel motet_mel;

/* NULL if memory is short. Free it with motet_free. */
motet_mel *motet_mel_new(void);
/* features: [n_frames][MOTET_MEL_BANDS]. Frames that reach past the samples see zeros there. */
void motet_mel_compute(motet_mel *mel, const float *samples, size_t n_samples, size_t n_frames, float *features);
