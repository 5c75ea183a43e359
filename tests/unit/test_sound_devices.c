/* The microphone and the speaker, through the real PortAudio. ALSA's `file` plugin joins them to named pipes, so the
 * device moves only as far as the test reads or writes. */
#include "check.h"

#include "media/microphone.h"
#include "media/speaker.h"
#include "util/interrupt.h"

#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { RATE_HZ = 16000, BUFFER = RATE_HZ / 50 };

static char folder[] = "/tmp/motet-sound-XXXXXX";

static void configure(const char *devices)
{
    FILE *file = fopen("alsa.conf", "we");
    assert_non_null(file);
    fprintf(file, "pcm.default { type asym; %s }\n", devices);
    fclose(file);
}

static void test_with_no_device_the_error_says_how_to_pipe(void **state)
{
    (void)state;
    configure("");
    microphone *mic;
    speaker *out;
    assert_refused(microphone_open(RATE_HZ, &mic, &test_error), MOTET_IO, "arecord");
    assert_refused(speaker_open(RATE_HZ, &out, &test_error), MOTET_IO, "aplay");
}

/* Returns the pipe's far end. */
static int plug_in(const char *device)
{
#if defined(MOTET_PORTAUDIO) && defined(__linux__)
    configure(device);
    unlink("pipe");
    assert_int_equal(mkfifo("pipe", 0600), 0);
    int end = open("pipe", O_RDWR | O_CLOEXEC);
    assert_true(fcntl(end, F_SETPIPE_SZ, 4096) > 0);
    return end;
#else
    (void)device;
    skip();
    return -1;
#endif
}

/* Each sample tells its place, from 1. */
static float nth(size_t index)
{
    return (float)(index + 1) * 0x1p-21f;
}

static void speak_into(int end, size_t *n_spoken, size_t n_samples)
{
    float buffer[BUFFER];
    for (size_t n = 0; n < n_samples; n += BUFFER) {
        for (size_t i = 0; i < BUFFER; i++) buffer[i] = nth((*n_spoken)++);
        assert_int_equal(write(end, buffer, sizeof buffer), sizeof buffer);
    }
}

static void assert_hears(microphone *mic, size_t first, size_t n_samples)
{
    float samples[777];
    for (size_t n; n_samples; n_samples -= n) {
        size_t capacity = n_samples < COUNT(samples) ? n_samples : COUNT(samples);
        assert_ok(microphone_read(mic, samples, capacity, true, &n, &test_error));
        for (size_t i = 0; i < n; i++) assert_true(samples[i] == nth(first++));
    }
}

static void await_dropped(microphone *mic, double seconds)
{
    double dropped_s = 0;
    for (int i = 0; i < 20000 && dropped_s < seconds - 1e-6; i++, usleep(1000))
        dropped_s += microphone_take_dropped(mic);
    assert_true(fabs(dropped_s - seconds) < 1e-6);
}

static void test_the_microphone_is_bounded_and_counts_what_it_drops(void **state)
{
    (void)state;
    enum { HELD = MICROPHONE_HELD_SECONDS * RATE_HZ };
    int end = plug_in("capture.pcm { type file; slave.pcm { type null }; file \"/dev/null\"; infile pipe }");
    microphone *mic;
    assert_ok(microphone_open(RATE_HZ, &mic, &test_error));
    size_t n_spoken = 0, n;
    float sample;
    assert_ok(microphone_read(mic, &sample, 1, false, &n, &test_error));
    assert_int_equal(n, 0);

    speak_into(end, &n_spoken, HELD + 2 * RATE_HZ);
    await_dropped(mic, 2);
    assert_hears(mic, 0, HELD);

    speak_into(end, &n_spoken, HELD + RATE_HZ);
    await_dropped(mic, 1);
    microphone_discard(mic);
    speak_into(end, &n_spoken, RATE_HZ);
    assert_hears(mic, n_spoken - RATE_HZ, RATE_HZ);
    await_dropped(mic, 0);
    close(end);
    microphone_close(mic);
}

/* Lets the device play on, and counts the samples that are not silent, which must come in order. */
static void hear(int end, size_t n_samples, size_t *n_heard)
{
    for (float sample; n_samples--;) {
        assert_int_equal(read(end, &sample, sizeof sample), sizeof sample);
        if (sample != 0) assert_true(sample == nth((*n_heard)++));
    }
}

static void test_the_speaker_plays_in_order_and_stops_at_a_flush(void **state)
{
    (void)state;
    enum { LENGTH = 5 * RATE_HZ };
    int end = plug_in("playback.pcm { type file; slave.pcm { type null }; format raw; file pipe }");
    float *samples = zeroed(LENGTH, sizeof *samples);
    for (size_t i = 0; i < LENGTH; i++) samples[i] = nth(i);
    speaker *out;
    assert_ok(speaker_open(RATE_HZ, &out, &test_error));
    assert_false(speaker_is_sounding(out));

    size_t n_heard = 0;
    assert_ok(speaker_play(out, samples, 1001, &test_error));
    assert_true(speaker_is_sounding(out));
    hear(end, RATE_HZ, &n_heard);
    assert_int_equal(n_heard, 1001);
    assert_false(speaker_is_sounding(out));

    assert_ok(speaker_play(out, samples + 1001, LENGTH - 1001, &test_error));
    hear(end, RATE_HZ, &n_heard);
    assert_true(speaker_is_sounding(out));
    speaker_flush(out);
    size_t n_before = n_heard;
    hear(end, RATE_HZ, &n_heard);
    assert_in_range(n_heard - n_before, 0, RATE_HZ / 4);
    assert_ok(speaker_drain(out, &test_error));

    n_heard = 0;
    assert_ok(speaker_play(out, samples, RATE_HZ, &test_error));
    hear(end, 2 * RATE_HZ, &n_heard);
    assert_int_equal(n_heard, RATE_HZ);
    close(end);
    speaker_close(out);
    free(samples);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_with_no_device_the_error_says_how_to_pipe),
        cmocka_unit_test(test_the_microphone_is_bounded_and_counts_what_it_drops),
        cmocka_unit_test(test_the_speaker_plays_in_order_and_stops_at_a_flush),
    };
    if (!mkdtemp(folder) || chdir(folder) != 0) return 1;
    char *config = format_text("%s/alsa.conf", folder);
    setenv("ALSA_CONFIG_PATH", config, 1);
    interrupt_install(); /* A closed pipe must not kill. */
    int n_failed = cmocka_run_group_tests(tests, NULL, NULL);
    unlink(config);
    unlink("pipe");
    rmdir(folder);
    free(config);
    return n_failed;
}
