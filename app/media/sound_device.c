#include "media/sound_device.h"

static motet_status unavailable(sound_handler handler, const char *cause, motet_error *err)
{
    if (handler.record)
        return FAIL(err, MOTET_IO,
                    "cannot use a microphone: %s. Pipe audio in instead and name \"-\" as the input, as in "
                    "`arecord -f S16_LE -r 16000 | motet transcribe --live -`, or with sox's `rec -t wav -`",
                    cause);
    return FAIL(err, MOTET_IO,
                "cannot use the speakers: %s. Write a file with -o, or pipe audio out instead, as in "
                "`motet say -o - Hello | aplay`, or to sox's `play -`",
                cause);
}

#ifdef MOTET_PORTAUDIO

#include "cli/console.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <portaudio.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

enum { BUFFERS_A_SECOND = 50, STALL_SECONDS = 5, STALL_CHECKS = 50 };

struct sound_device {
    sound_handler handler;
    PaStream *stream;
    atomic_bool called;    /* Since the last check. */
    int n_checks_uncalled; /* So that a program which was suspended does not blame the device. */
    double called_s;
};

static void ignore_complaint(const char *file, int line, const char *function, int cause, const char *format, ...)
{
    (void)file, (void)line, (void)function, (void)cause, (void)format;
}

/* ALSA prints a line for every underrun. Where it is not in use, it is not found. */
static void quieten_alsa(void)
{
    union {
        void *address;
        int (*call)(void (*)(const char *, int, const char *, int, const char *, ...));
    } set_handler = {dlsym(RTLD_DEFAULT, "snd_lib_error_set_handler")};
    if (set_handler.address) set_handler.call(ignore_complaint);
}

/* JACK and PortAudio itself print as they probe, and have no such switch. Returns what restore_errors takes. */
static int hide_errors(void)
{
    int saved = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0), nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
    if (saved >= 0 && nowhere >= 0) dup2(nowhere, STDERR_FILENO);
    if (nowhere >= 0) close(nowhere);
    return saved;
}

static void restore_errors(int saved)
{
    if (saved < 0) return;
    dup2(saved, STDERR_FILENO);
    close(saved);
}

static int on_buffer(const void *input, void *output, unsigned long n_samples, const PaStreamCallbackTimeInfo *time,
                     PaStreamCallbackFlags flags, void *user)
{
    (void)time, (void)flags;
    sound_device *device = user;
    if (device->handler.record) device->handler.record(device->handler.user, input, n_samples);
    else device->handler.play(device->handler.user, output, n_samples);
    device->called = true;
    return paContinue;
}

/* Returns why it cannot, or NULL. */
static const char *start(sound_device *device, int rate_hz)
{
    bool records = device->handler.record;
    PaDeviceIndex index = records ? Pa_GetDefaultInputDevice() : Pa_GetDefaultOutputDevice();
    const PaDeviceInfo *info = Pa_GetDeviceInfo(index);
    if (!info) return "no device was found";
    /* The longer delay, because the model keeps every core busy. */
    PaStreamParameters mono = {.device = index,
                               .channelCount = 1,
                               .sampleFormat = paFloat32,
                               .suggestedLatency =
                                   records ? info->defaultHighInputLatency : info->defaultHighOutputLatency};
    PaError cause = Pa_OpenStream(&device->stream, records ? &mono : NULL, records ? NULL : &mono, rate_hz,
                                  (unsigned long)(rate_hz / BUFFERS_A_SECOND), paDitherOff, on_buffer, device);
    if (cause == paNoError) cause = Pa_StartStream(device->stream);
    device->called_s = clock_seconds();
    return cause == paNoError ? NULL : Pa_GetErrorText(cause);
}

motet_status sound_device_open(sound_handler handler, int rate_hz, sound_device **device, motet_error *err)
{
    sound_device *opened = zeroed(1, sizeof *opened);
    opened->handler = handler;
    quieten_alsa();
    int errors = hide_errors();
    PaError refusal = Pa_Initialize();
    const char *cause = refusal == paNoError ? start(opened, rate_hz) : Pa_GetErrorText(refusal);
    restore_errors(errors);

    *device = cause ? NULL : opened;
    if (!cause) return MOTET_OK;
    if (refusal == paNoError) sound_device_close(opened);
    else free(opened);
    return unavailable(handler, cause, err);
}

double sound_device_delay_s(const sound_device *device)
{
    const PaStreamInfo *info = Pa_GetStreamInfo(device->stream);
    return (info ? info->outputLatency : 0) + 1.0 / BUFFERS_A_SECOND;
}

motet_status sound_device_check(sound_device *device, motet_error *err)
{
    if (atomic_exchange(&device->called, false)) {
        device->called_s = clock_seconds();
        device->n_checks_uncalled = 0;
    } else if (device->n_checks_uncalled < STALL_CHECKS) {
        device->n_checks_uncalled++;
    }
    bool stalled = device->n_checks_uncalled == STALL_CHECKS && clock_seconds() - device->called_s > STALL_SECONDS;
    if (!stalled && Pa_IsStreamActive(device->stream) == 1) return MOTET_OK;
    return unavailable(device->handler, "the device has stopped, or was unplugged", err);
}

void sound_device_close(sound_device *device)
{
    if (!device) return;
    int errors = hide_errors();
    if (device->stream) Pa_CloseStream(device->stream);
    Pa_Terminate();
    restore_errors(errors);
    free(device);
}

#else

motet_status sound_device_open(sound_handler handler, int rate_hz, sound_device **device, motet_error *err)
{
    (void)rate_hz;
    *device = NULL;
    return unavailable(handler, "Motet was built without PortAudio", err);
}

/* There is never a device to call the rest with. */

double sound_device_delay_s(const sound_device *device)
{
    (void)device;
    return 0;
}

motet_status sound_device_check(sound_device *device, motet_error *err)
{
    (void)device, (void)err;
    return MOTET_OK;
}

void sound_device_close(sound_device *device)
{
    (void)device;
}

#endif
