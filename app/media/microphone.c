#include "media/microphone.h"

#include "media/sample_ring.h"
#include "media/sound_device.h"
#include "util/interrupt.h"

#include <stdatomic.h>
#include <stdlib.h>

struct microphone {
    sound_device *device;
    sample_ring *ring;
    int rate_hz;
    _Atomic uint64_t n_dropped;
};

static void record(void *user, const float *samples, size_t n_samples)
{
    microphone *mic = user;
    mic->n_dropped += n_samples - ring_put(mic->ring, samples, n_samples);
}

motet_status microphone_open(int rate_hz, microphone **mic, motet_error *err)
{
    microphone *opened = zeroed(1, sizeof *opened);
    opened->rate_hz = rate_hz;
    opened->ring = ring_new((size_t)rate_hz * MICROPHONE_HELD_SECONDS);
    motet_status status =
        sound_device_open((sound_handler){.record = record, .user = opened}, rate_hz, &opened->device, err);
    *mic = status == MOTET_OK ? opened : NULL;
    if (status != MOTET_OK) microphone_close(opened);
    return status;
}

motet_status microphone_read(microphone *mic, float *samples, size_t capacity, bool wait, size_t *n_samples,
                             motet_error *err)
{
    for (*n_samples = 0; !interrupted(); ring_pause()) {
        *n_samples = ring_take(mic->ring, samples, capacity);
        if (*n_samples) return MOTET_OK;
        TRY(sound_device_check(mic->device, err));
        if (!wait || !capacity) return MOTET_OK;
    }
    return CANCELLED(err);
}

double microphone_take_dropped(microphone *mic)
{
    return (double)atomic_exchange(&mic->n_dropped, 0) / mic->rate_hz;
}

void microphone_discard(microphone *mic)
{
    ring_clear(mic->ring);
    ring_take(mic->ring, NULL, 0);
    mic->n_dropped = 0;
}

void microphone_close(microphone *mic)
{
    if (!mic) return;
    sound_device_close(mic->device);
    ring_free(mic->ring);
    free(mic);
}
