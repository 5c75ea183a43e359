/* Speech on its way to a client: made faster or slower at the same pitch, and encoded in memory. */
#pragma once

#include "util/buffer.h"

typedef struct speech_encoder speech_encoder;

/* `format` is one of audio_writer_open_memory's, or "aac", which gives nothing before the end. */
motet_status speech_encoder_open(const char *format, bool streams, int rate_hz, double speed, speech_encoder **encoder,
                                 motet_error *err);
/* Both add the bytes that are ready to `out`. */
motet_status speech_encoder_add(speech_encoder *encoder, const float *samples, size_t n_samples, buffer *out,
                                motet_error *err);
motet_status speech_encoder_finish(speech_encoder *encoder, buffer *out, motet_error *err);
void speech_encoder_close(speech_encoder *encoder);
