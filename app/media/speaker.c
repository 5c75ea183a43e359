#include "media/speaker.h"

#include "media/sample_ring.h"
#include "media/sound_device.h"
#include "util/interrupt.h"

#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>

struct speaker {
    sound_device *device;
    sample_ring *ring;
    uint64_t n_delayed;        /* Samples between us and the ear. */
    _Atomic uint64_t n_silent; /* Handed over since the last sound. */
};

static void play(void *user, float *samples, size_t n_samples)
{
    speaker *out = user;
    size_t n = ring_count(out->ring);
    if (n) out->n_silent = 0; /* Before the ring empties, or for a moment the sound would seem over. */
    n = ring_take(out->ring, samples, n < n_samples ? n : n_samples);
    for (size_t i = 0; i < n_samples; i++) samples[i] = i < n ? fmaxf(-1, fminf(samples[i], 1)) : 0;
    out->n_silent += n_samples - n;
}

motet_status speaker_open(int rate_hz, speaker **out, motet_error *err)
{
    speaker *opened = zeroed(1, sizeof *opened);
    opened->ring = ring_new((size_t)rate_hz * SPEAKER_HELD_SECONDS);
    opened->n_silent = UINT32_MAX;
    motet_status status =
        sound_device_open((sound_handler){.play = play, .user = opened}, rate_hz, &opened->device, err);
    *out = status == MOTET_OK ? opened : NULL;
    if (status == MOTET_OK) opened->n_delayed = (uint64_t)(sound_device_delay_s(opened->device) * rate_hz);
    else speaker_close(opened);
    return status;
}

motet_status speaker_play(speaker *out, const float *samples, size_t n_samples, motet_error *err)
{
    for (size_t n = 0;; ring_pause()) {
        TRY(sound_device_check(out->device, err));
        n += ring_put(out->ring, samples + n, n_samples - n);
        if (n == n_samples) return MOTET_OK;
        if (interrupted()) return CANCELLED(err);
    }
}

void speaker_flush(speaker *out)
{
    ring_clear(out->ring);
}

static bool has_unheard(speaker *out)
{
    return ring_count(out->ring) || out->n_silent < out->n_delayed;
}

bool speaker_is_sounding(speaker *out)
{
    return has_unheard(out) && sound_device_check(out->device, NULL) == MOTET_OK;
}

motet_status speaker_drain(speaker *out, motet_error *err)
{
    for (; has_unheard(out); ring_pause()) {
        if (interrupted()) return CANCELLED(err);
        TRY(sound_device_check(out->device, err));
    }
    return MOTET_OK;
}

void speaker_close(speaker *out)
{
    if (!out) return;
    sound_device_close(out->device);
    ring_free(out->ring);
    free(out);
}
