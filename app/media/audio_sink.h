/* Where a decoder puts its frames. They are checked, averaged to mono, resampled, and queued for another thread. */
#pragma once

#include "media/sample_ring.h"
#include "util/util.h"

#include <stdatomic.h>

enum { AUDIO_MIN_HZ = 1000, AUDIO_MAX_HZ = 768000, AUDIO_MAX_CHANNELS = 1024 };

typedef struct {
    int rate_hz;
    sample_ring *ring;
    atomic_bool stop;  /* Ends a wait for room. */
    atomic_bool begun; /* The header is read. */
    _Atomic double claimed_s;
    const char *fault; /* The first one that was noted, or NULL. */
    uint64_t n_queued;

    /* The stretch of input that has one rate. */
    int input_hz, n_channels;
    uint64_t n_in, n_out;
    struct soxr *resampler; /* NULL if the rates are equal. */
} audio_sink;

audio_sink *sink_new(int rate_hz);
/* Call it before the first frames, and again if their format changes. */
motet_status sink_begin(audio_sink *sink, int64_t rate_hz, int n_channels, motet_error *err);
/* frames: [n_frames][n_channels]. Waits for room. */
motet_status sink_add(audio_sink *sink, const float *frames, size_t n_frames, motet_error *err);
/* Records that some sound is missing, in words that follow the input's name and are never freed. */
void sink_note_fault(audio_sink *sink, const char *fault);
/* Queues what the resampler still holds. */
motet_status sink_finish(audio_sink *sink, motet_error *err);
void sink_free(audio_sink *sink);

#define FAULT_CUT "is cut short"
#define FAULT_UNREAD "goes on past the length that its header states"
#define FAULT_DAMAGED "is cut short or damaged"
