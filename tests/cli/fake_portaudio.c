/* A room in place of PortAudio. It has devices only if ROOM_SPEED is set, and its clock runs that many times too fast.
 *
 * The microphone gives the 16-bit samples of the pipe "heard" as fast as they come. Between them it hears the speakers,
 * if they are sounding, and else silence. The speakers add what is not silence to the file "played", as floats. */
#include <fcntl.h>
#include <portaudio.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

enum { MAX_SAMPLES = 4096 };

typedef struct {
    PaStreamCallback *callback;
    void *user;
    unsigned long n_samples;
    useconds_t period;
    bool records;
    int file;
    atomic_bool closing;
    pthread_t thread;
} stream;

static atomic_bool sounding;

/* Returns whether there may be more at once. */
static bool record(stream *device)
{
    int16_t heard[MAX_SAMPLES];
    float samples[MAX_SAMPLES];
    ssize_t n_bytes = read(device->file, heard, device->n_samples * sizeof *heard);
    size_t n = n_bytes > 0 ? (size_t)n_bytes / sizeof *heard : device->n_samples;
    for (size_t i = 0; i < n; i++) samples[i] = n_bytes > 0 ? heard[i] / 32768.0F : sounding * (i % 40 / 80.0F - 0.25F);
    device->callback(samples, NULL, n, NULL, 0, device->user);
    return n_bytes > 0;
}

static void play(stream *device)
{
    float samples[MAX_SAMPLES];
    size_t n = 0;
    device->callback(NULL, samples, device->n_samples, NULL, 0, device->user);
    for (size_t i = 0; i < device->n_samples; i++)
        if (samples[i] != 0) samples[n++] = samples[i];
    sounding = n;
    if (write(device->file, samples, n * sizeof *samples) < 0) abort();
}

static void *run(void *opened)
{
    for (stream *device = opened; !device->closing;) {
        if (!device->records) play(device);
        else if (record(device)) continue;
        usleep(device->period);
    }
    return NULL;
}

PaError Pa_OpenStream(PaStream **opened, const PaStreamParameters *input, const PaStreamParameters *output, double rate,
                      unsigned long n_samples, PaStreamFlags flags, PaStreamCallback *callback, void *user)
{
    (void)flags;
    const char *speed = getenv("ROOM_SPEED");
    if (!speed || !n_samples || n_samples > MAX_SAMPLES) return paDeviceUnavailable;
    stream *device = *opened = malloc(sizeof *device);
    *device = (stream){.callback = callback,
                       .user = user,
                       .n_samples = n_samples,
                       .period = (useconds_t)(1e6 * n_samples / rate / strtod(speed, NULL)),
                       .records = input,
                       .file = output ? creat("played", 0600) : open("heard", O_RDONLY | O_NONBLOCK)};
    return paNoError;
}

PaError Pa_StartStream(PaStream *device)
{
    return pthread_create(&((stream *)device)->thread, NULL, run, device) ? paInternalError : paNoError;
}

PaError Pa_CloseStream(PaStream *opened)
{
    stream *device = opened;
    device->closing = true;
    pthread_join(device->thread, NULL);
    close(device->file);
    free(device);
    return paNoError;
}

#define ALWAYS(declaration, value)                                                                                     \
    declaration                                                                                                        \
    {                                                                                                                  \
        return value;                                                                                                  \
    }

static const PaDeviceInfo the_device = {.name = "room", .maxInputChannels = 1, .maxOutputChannels = 1};
static const PaStreamInfo no_delay;

/* NOLINTBEGIN(*-unused-parameter*): there is one answer, whatever is asked. */
ALWAYS(PaError Pa_Initialize(void), paNoError)
ALWAYS(PaError Pa_Terminate(void), paNoError)
ALWAYS(PaDeviceIndex Pa_GetDefaultInputDevice(void), 0)
ALWAYS(PaDeviceIndex Pa_GetDefaultOutputDevice(void), 0)
ALWAYS(const PaDeviceInfo *Pa_GetDeviceInfo(PaDeviceIndex index), &the_device)
ALWAYS(const PaStreamInfo *Pa_GetStreamInfo(PaStream *device), &no_delay)
ALWAYS(PaError Pa_IsStreamActive(PaStream *device), 1)
ALWAYS(const char *Pa_GetErrorText(PaError cause), "the room has none")
/* NOLINTEND(*-unused-parameter*) */
