/* From frames of codes to samples. Any number of frames at a time gives the same sound. */
#pragma once

#include "models/lfm3/lfm3.h"

/* The most frames at a time. */
enum { MOTET_VOCODER_FRAMES = 8 };

typedef struct motet_vocoder motet_vocoder;

/* The codec's weights must be held. Free it after a failure too. */
motet_status motet_vocoder_new(motet_lfm3 *model, motet_vocoder **vocoder, motet_error *err);
/* codes: [n_frames][n_codebooks], none of them the end code. */
motet_status motet_vocoder_take(motet_vocoder *vocoder, const int32_t *codes, int n_frames, motet_error *err);
/* The next pass that those frames need, once the last has run; false after them all. */
bool motet_vocoder_asks(motet_vocoder *vocoder, motet_request *request);
/* Their samples, borrowed until the next call. With no frames taken it ends the utterance, and gives the samples that
 * were held back. */
motet_status motet_vocoder_sound(motet_vocoder *vocoder, const float **samples, size_t *n_samples, motet_error *err);
void motet_vocoder_free(motet_vocoder *vocoder);
