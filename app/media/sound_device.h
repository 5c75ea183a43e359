/* One mono stream of the system's default sound device. This is all that knows PortAudio. */
#pragma once

#include "util/util.h"

typedef struct sound_device sound_device;

/* One of them is set. It runs on the device's thread, and must not wait. */
typedef struct {
    void (*record)(void *user, const float *samples, size_t n_samples);
    void (*play)(void *user, float *samples, size_t n_samples);
    void *user;
} sound_handler;

motet_status sound_device_open(sound_handler handler, int rate_hz, sound_device **device, motet_error *err);
/* How long after it is handed over a sample is heard. */
double sound_device_delay_s(const sound_device *device);
/* Fails once the device has stopped, or has long been calling nobody. */
motet_status sound_device_check(sound_device *device, motet_error *err);
void sound_device_close(sound_device *device);
