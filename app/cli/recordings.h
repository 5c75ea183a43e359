/* The recordings that a command line names, as a speech model hears them. */
#pragma once

#include "cli/session.h"
#include "media/audio_reader.h"

enum { RECORDING_HZ = 16000, CLIP_MAX_MINUTES = 60 };

#define RECORDING_RATE_HELP "the audio is raw PCM: HZ[:CHANNELS][:s16le|f32le], by default mono s16le"

typedef struct {
    float *samples; /* Yours, even after a failure. */
    size_t n_samples;
} audio_clip;

motet_status recording_check_rate(const session *run, motet_error *err);
/* As raw PCM if there is a --rate. */
motet_status recording_open(const session *run, const char *path, audio_reader **reader, motet_error *err);
/* All of it, for a model that must have it at once. Warns if it was damaged. */
motet_status recording_read(const session *run, const char *path, audio_clip *clip, motet_error *err);
