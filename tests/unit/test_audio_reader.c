/* The reader's exact samples and lengths, its behaviour on a live pipe, and damage of every sort. Formats are checked
 * against outside decoders in tests/cli/test_audio_input.py. */
#include "check.h"

#include "media/audio_reader.h"
#include "util/interrupt.h"

#include <signal.h>
#include <sndfile.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

enum { RATE_HZ = 16000, MOST_BYTES = 1 << 20, MOST_SAMPLES = 1 << 20 };

static char path[] = "/tmp/motet-audio-XXXXXX";
static int file;
static uint8_t bytes[MOST_BYTES];
static float heard[MOST_SAMPLES];

typedef struct {
    motet_status status;
    size_t n_samples;
    bool warned;
} reading;

/* libsndfile leaks this when it refuses a Vorbis header. */
/* NOLINTBEGIN(bugprone-reserved-identifier): the name is LeakSanitizer's. */
__attribute__((visibility("default"))) const char *__lsan_default_suppressions(void);
const char *__lsan_default_suppressions(void)
{
    return "leak:vorbis_info_init";
}
/* NOLINTEND(bugprone-reserved-identifier) */

static void store(const void *contents, size_t n_bytes)
{
    assert_int_equal(ftruncate(file, 0), 0);
    assert_int_equal(pwrite(file, contents, n_bytes, 0), n_bytes);
}

/* Puts noise in the file and in `bytes`. Returns their number. */
static size_t encode(int format, int rate_hz, size_t n_samples)
{
    uint64_t seed = 1;
    float *noise = test_values(&seed, n_samples, 0.5f);
    SNDFILE *out = sf_open(path, SFM_WRITE, &(SF_INFO){.samplerate = rate_hz, .channels = 1, .format = format});
    assert_int_equal(sf_write_float(out, noise, (sf_count_t)n_samples), n_samples);
    sf_close(out);
    free(noise);
    return (size_t)pread(file, bytes, sizeof bytes, 0);
}

static reading read_all(const audio_raw *raw)
{
    audio_reader *reader;
    reading got = {.status = audio_reader_open(path, raw, RATE_HZ, &reader, &test_error)};
    for (size_t n = 0; got.status == MOTET_OK && got.n_samples < MOST_SAMPLES; got.n_samples += n)
        got.status =
            audio_reader_read(reader, heard + got.n_samples, MOST_SAMPLES - got.n_samples, false, &n, &test_error);
    got.warned = reader && audio_reader_warning(reader);
    audio_reader_close(reader);
    return got;
}

static void assert_whole(reading got, size_t n_samples)
{
    assert_int_equal(got.status, MOTET_DONE);
    assert_int_equal(got.n_samples, n_samples);
    assert_false(got.warned);
}

static void test_every_16_bit_value_comes_through_exactly(void **state)
{
    (void)state;
    enum { N_VALUES = 5 * 65536 }; /* More than the reader holds at once. */
    for (size_t i = 0; i < N_VALUES; i++) bytes[2 * i] = (uint8_t)i, bytes[2 * i + 1] = (uint8_t)(i >> 8);
    store(bytes, 2 * N_VALUES);
    assert_whole(read_all(&(audio_raw){.rate_hz = RATE_HZ, .n_channels = 1}), N_VALUES);
    for (size_t i = 0; i < N_VALUES; i++) assert_true(heard[i] == (float)(int16_t)i / 32768);
}

static void test_the_length_is_rounded_up_at_any_rate(void **state)
{
    (void)state;
    uint64_t seed = 2;
    for (int i = 0; i < 40; i++) {
        int rate_hz = test_between(&seed, 1000, i % 2 ? 20000 : 768000), n = test_between(&seed, 0, i % 3 ? 9000 : 3);
        store(memset(bytes, 1, 2 * (size_t)n), 2 * (size_t)n);
        assert_whole(read_all(&(audio_raw){.rate_hz = rate_hz, .n_channels = 1}),
                     (size_t)((n * RATE_HZ + rate_hz - 1) / rate_hz));
    }
}

static void test_raw_formats_are_parsed_strictly(void **state)
{
    (void)state;
    audio_raw raw;
    assert_ok(audio_raw_parse("48000:2:f32le", &raw, &test_error));
    assert_true(raw.rate_hz == 48000 && raw.n_channels == 2 && raw.is_float);
    assert_ok(audio_raw_parse("8000:s16le", &raw, &test_error));
    assert_true(raw.rate_hz == 8000 && raw.n_channels == 1 && !raw.is_float);
    static const char *const wrong[] = {"",       "16",      "16k",      "-16000",        "99999999999999999999",
                                        "16000:", "16000:0", "16000:u8", "16000:f32le:2", "16000:1:s16le:"};
    for (size_t i = 0; i < COUNT(wrong); i++)
        assert_refused(audio_raw_parse(wrong[i], &raw, &test_error), MOTET_BAD_INPUT, "RATE[:CHANNELS]");
}

static const int formats[] = {SF_FORMAT_WAV | SF_FORMAT_PCM_16, SF_FORMAT_FLAC | SF_FORMAT_PCM_16,
                              SF_FORMAT_OGG | SF_FORMAT_VORBIS, SF_FORMAT_OGG | SF_FORMAT_OPUS,
                              SF_FORMAT_MPEG | SF_FORMAT_MPEG_LAYER_III};

static void test_a_cut_anywhere_is_reported(void **state)
{
    (void)state;
    uint64_t seed = 3;
    for (size_t i = 0; i < COUNT(formats); i++) {
        size_t n_bytes = encode(formats[i], RATE_HZ, 2 * RATE_HZ);
        assert_whole(read_all(NULL), 2 * RATE_HZ);
        for (int j = 0; j < 30; j++) {
            store(bytes, j ? (size_t)test_between(&seed, 0, j % 3 ? (int)n_bytes - 1 : 200) : n_bytes - 1);
            reading got = read_all(NULL);
            if (!got.warned) assert_refused(got.status, MOTET_BAD_INPUT, path);
        }
    }
}

/* A WAV's header has no checksum, so damage there can make it another sound. */
static void test_damage_anywhere_loses_nothing_in_silence(void **state)
{
    (void)state;
    uint64_t seed = 4;
    for (size_t i = 0; i < COUNT(formats); i++) {
        size_t n_bytes = encode(formats[i], RATE_HZ, 2 * RATE_HZ);
        for (int j = 0; j < 40; j++) {
            bool in_header = j % 2;
            int at = in_header ? test_between(&seed, 0, 60) : test_between(&seed, 400, (int)n_bytes - 1);
            store(bytes, n_bytes);
            assert_int_equal(pwrite(file, &(uint8_t){(uint8_t)test_between(&seed, 0, 255)}, 1, at), 1);
            reading got = read_all(NULL);
            if (got.status != MOTET_DONE) assert_refused(got.status, MOTET_BAD_INPUT, path);
            else assert_true(in_header || got.warned || got.n_samples == 2 * RATE_HZ);
        }
    }
}

/* The pipe stays open, with most of three seconds in it. */
static audio_reader *open_live(int format, int ends[2])
{
    size_t n_bytes = encode(format, 8000, 3 * 8000) * 9 / 10;
    assert_int_equal(pipe(ends), 0);
    assert_int_equal(write(ends[1], bytes, n_bytes), n_bytes);
    char *name = format_text("/dev/fd/%d", ends[0]);
    audio_reader *reader;
    assert_ok(audio_reader_open(name, NULL, RATE_HZ, &reader, &test_error));
    assert_true(audio_reader_is_stream(reader));
    free(name);
    return reader;
}

static void close_live(audio_reader *reader, const int ends[2])
{
    audio_reader_close(reader);
    close(ends[0]);
    close(ends[1]);
}

static void test_a_pipe_gives_what_has_arrived(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT(formats); i++) {
        int ends[2];
        audio_reader *reader = open_live(formats[i], ends);
        size_t n;
        for (size_t n_heard = 0; n_heard < RATE_HZ; n_heard += n)
            assert_ok(audio_reader_read(reader, heard, MOST_SAMPLES, true, &n, &test_error));
        do assert_ok(audio_reader_read(reader, heard, MOST_SAMPLES, false, &n, &test_error));
        while (n);
        close_live(reader, ends);
    }
}

static void press_ctrl_c(int number)
{
    (void)number;
    raise(SIGINT);
}

/* Last, since an interruption is for good. */
static void test_ctrl_c_ends_a_wait(void **state)
{
    (void)state;
    int ends[2];
    audio_reader *reader = open_live(formats[1], ends);
    interrupt_install();
    signal(SIGALRM, press_ctrl_c);
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 100000}, NULL);
    motet_status status;
    size_t n;
    do status = audio_reader_read(reader, heard, MOST_SAMPLES, true, &n, &test_error);
    while (status == MOTET_OK);
    assert_int_equal(status, MOTET_CANCELLED);
    close_live(reader, ends);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_16_bit_value_comes_through_exactly),
        cmocka_unit_test(test_the_length_is_rounded_up_at_any_rate),
        cmocka_unit_test(test_raw_formats_are_parsed_strictly),
        cmocka_unit_test(test_a_cut_anywhere_is_reported),
        cmocka_unit_test(test_damage_anywhere_loses_nothing_in_silence),
        cmocka_unit_test(test_a_pipe_gives_what_has_arrived),
        cmocka_unit_test(test_ctrl_c_ends_a_wait),
    };
    if ((file = mkstemp(path)) < 0) return 1;
    int n_failed = cmocka_run_group_tests(tests, NULL, NULL);
    unlink(path);
    return n_failed;
}
