#include "media/audio_sink.h"

#include <math.h>
#include <soxr.h>
#include <stdlib.h>

enum { QUEUED_SECONDS = 16, BLOCK = 2048 };
/* Far above what any model takes, and far below where the resampler's sums would overflow. */
static const double LOUDEST = 1e20;

audio_sink *sink_new(int rate_hz)
{
    audio_sink *sink = zeroed(1, sizeof *sink);
    sink->rate_hz = rate_hz;
    sink->ring = ring_new((size_t)rate_hz * QUEUED_SECONDS);
    return sink;
}

/* The length that the model's reference gives to what has come in. */
static uint64_t n_owed(const audio_sink *sink)
{
    uint64_t input_hz = (uint64_t)sink->input_hz;
    return (sink->n_in * (uint64_t)sink->rate_hz + input_hz - 1) / input_hz - sink->n_out;
}

static motet_status queue(audio_sink *sink, const float *samples, size_t n_samples, motet_error *err)
{
    sink->n_out += n_samples;
    sink->n_queued += n_samples;
    for (size_t n = 0; !sink->stop; ring_pause()) {
        n += ring_put(sink->ring, samples + n, n_samples - n);
        if (n == n_samples) return MOTET_OK;
    }
    return CANCELLED(err);
}

static motet_status resampler_failed(soxr_error_t cause, motet_error *err)
{
    return FAIL(err, MOTET_FAILED, "cannot resample it: %s", cause);
}

/* NULL samples end the stretch. */
static motet_status resample(audio_sink *sink, const float *samples, size_t n_samples, motet_error *err)
{
    float out[BLOCK];
    size_t n_made, n_used;
    do {
        soxr_error_t cause = soxr_process(sink->resampler, samples, n_samples, &n_used, out, BLOCK, &n_made);
        if (cause) return resampler_failed(cause, err);
        if (samples) samples += n_used, n_samples -= n_used;
        TRY(queue(sink, out, n_made, err));
    } while (n_samples || n_made == BLOCK);
    return MOTET_OK;
}

motet_status sink_finish(audio_sink *sink, motet_error *err)
{
    if (!sink->resampler) return MOTET_OK;
    TRY(resample(sink, NULL, 0, err));
    soxr_delete(sink->resampler);
    sink->resampler = NULL;
    /* soxr rounds the length to the nearest. The reference rounds it up, with a zero. */
    return n_owed(sink) ? queue(sink, &(float){0}, 1, err) : MOTET_OK;
}

motet_status sink_begin(audio_sink *sink, int64_t rate_hz, int n_channels, motet_error *err)
{
    if (rate_hz < AUDIO_MIN_HZ || rate_hz > AUDIO_MAX_HZ || n_channels < 1 || n_channels > AUDIO_MAX_CHANNELS)
        return REFUSE(err, "it claims %d channels at %lld Hz; Motet takes 1 to %d channels at %d to %d Hz", n_channels,
                      (long long)rate_hz, AUDIO_MAX_CHANNELS, AUDIO_MIN_HZ, AUDIO_MAX_HZ);
    sink->n_channels = n_channels;
    if (rate_hz == sink->input_hz) return MOTET_OK;
    TRY(sink_finish(sink, err));
    sink->input_hz = (int)rate_hz;
    sink->n_in = sink->n_out = 0;
    soxr_error_t cause = NULL;
    soxr_quality_spec_t quality = soxr_quality_spec(SOXR_HQ, 0);
    if (rate_hz != sink->rate_hz)
        sink->resampler = soxr_create((double)rate_hz, sink->rate_hz, 1, &cause, NULL, &quality, NULL);
    if (cause) return resampler_failed(cause, err);
    sink->begun = true;
    return MOTET_OK;
}

motet_status sink_add(audio_sink *sink, const float *frames, size_t n_frames, motet_error *err)
{
    float mono[BLOCK];
    for (size_t n; n_frames; n_frames -= n) {
        n = n_frames < BLOCK ? n_frames : BLOCK;
        for (size_t i = 0; i < n; i++, sink->n_in++) {
            double sum = 0;
            for (int channel = 0; channel < sink->n_channels; channel++) sum += *frames++;
            if (!(fabs(sum) <= LOUDEST))
                return REFUSE(err, "the sample at %.3f s is not finite, or is far outside -1 to 1; export it again",
                              (double)(sink->n_queued + n_owed(sink)) / sink->rate_hz);
            mono[i] = (float)(sum / sink->n_channels);
        }
        TRY(sink->resampler ? resample(sink, mono, n, err) : queue(sink, mono, n, err));
    }
    return MOTET_OK;
}

void sink_note_fault(audio_sink *sink, const char *fault)
{
    if (!sink->fault) sink->fault = fault;
}

void sink_free(audio_sink *sink)
{
    if (!sink) return;
    soxr_delete(sink->resampler);
    ring_free(sink->ring);
    free(sink);
}
