#include "check.h"

#include "base/random.h"
#include "io/input.h"
#include "io/output.h"
#include "media/audio_writer.h"

#include <fcntl.h>
#include <math.h>
#include <signal.h>
#include <sndfile.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

enum { RATE_HZ = 48000, CHANNELS = 2, N_FRAMES = RATE_HZ + 17 };
#define COMMENT "seed: 7\ntags: chœur,合唱"

static const char *const names[] = {"a.wav", "a.flac", "a.mp3", "a.ogg", "a.OPUS"};

static int enter_new_folder(void **state)
{
    *state = mkdtemp(format_text("/tmp/motet-test-XXXXXX"));
    return *state ? chdir(*state) : -1;
}

/* Fails if a test has left anything else behind. */
static int remove_folder(void **state)
{
    for (size_t i = 0; i < COUNT(names); i++) unlink(names[i]);
    int failed = chdir("/") || rmdir(*state);
    free(*state);
    return failed;
}

/* In pieces of 1 to `most` frames. */
static motet_status write_audio(const char *name, const float *samples, int most, bool replace)
{
    audio_writer *writer;
    uint64_t seed = 5;
    assert_ok(audio_writer_open(name, replace, &writer, &test_error));
    motet_status status = audio_writer_start(writer, CHANNELS, RATE_HZ, COMMENT, &test_error);
    for (int done = 0, n; status == MOTET_OK && done < N_FRAMES; done += n) {
        n = (int)fmin(test_between(&seed, 1, most), N_FRAMES - done);
        status = audio_writer_add(writer, samples + done * CHANNELS, (size_t)n, &test_error);
    }
    if (status == MOTET_OK) status = audio_writer_finish(writer, &test_error);
    audio_writer_close(writer);
    return status;
}

static uint64_t checksum_of(const char *name)
{
    char *bytes;
    size_t n_bytes;
    assert_ok(input_read(name, &bytes, &n_bytes, &test_error));
    uint64_t sum = checksum(bytes, n_bytes);
    free(bytes);
    return sum;
}

static void bytes_do_not_depend_on_the_pieces_or_the_clock(void **state)
{
    (void)state;
    float *samples = test_values(&(uint64_t){1}, N_FRAMES * CHANNELS, 3);
    for (size_t i = 0; i < COUNT(names); i++) {
        assert_ok(write_audio(names[i], samples, 1 << 30, true));
        uint64_t whole = checksum_of(names[i]);
        assert_ok(write_audio(names[i], samples, 700, true));
        assert_int_equal(checksum_of(names[i]), whole);
    }
    free(samples);
}

static float peak_when_decoded(const char *name)
{
    static float decoded[(N_FRAMES + 1) * CHANNELS];
    SF_INFO info = {0};
    SNDFILE *file = sf_open(name, SFM_READ, &info);
    assert_non_null(file);
    assert_string_equal(sf_get_string(file, SF_STR_COMMENT), COMMENT);
    assert_int_equal(sf_readf_float(file, decoded, N_FRAMES + 1), N_FRAMES);
    sf_close(file);
    float peak = 0;
    for (int i = 0; i < N_FRAMES * CHANNELS; i++) peak = fmaxf(peak, fabsf(decoded[i]));
    return peak;
}

/* Noise and square waves overshoot more than music does. */
static void loud_audio_decodes_without_clipping(void **state)
{
    (void)state;
    static float samples[N_FRAMES * CHANNELS];
    motet_random_normals((motet_draw){.seed = 2}, samples, COUNT(samples));
    for (int square = 0; square < 2; square++) {
        for (int i = 0; square && i < N_FRAMES * CHANNELS; i++) samples[i] = i / 218 % 2 ? 3 : -3;
        for (size_t i = 0; i < COUNT(names); i++) {
            assert_ok(write_audio(names[i], samples, 1 << 30, true));
            float peak = peak_when_decoded(names[i]);
            assert_true(peak > 0.5F && peak < 0.995F);
        }
    }
}

/* Some encoders write their last bytes as they close, and do not check that write. */
static void a_disk_that_fills_at_any_point_keeps_the_old_file(void **state)
{
    (void)state;
    float *samples = test_values(&(uint64_t){3}, N_FRAMES * CHANNELS, 1);
    struct rlimit before;
    getrlimit(RLIMIT_FSIZE, &before);
    signal(SIGXFSZ, SIG_IGN);
    for (size_t i = 0; i < COUNT(names); i++) {
        struct stat old, after;
        assert_ok(write_audio(names[i], samples, 5000, true));
        assert_int_equal(stat(names[i], &old), 0);
        rlim_t rooms[] = {0, (rlim_t)old.st_size / 2, (rlim_t)old.st_size - 1};
        for (size_t r = 0; r < COUNT(rooms); r++) {
            setrlimit(RLIMIT_FSIZE, &(struct rlimit){rooms[r], before.rlim_max});
            motet_status status = write_audio(names[i], samples, 5000, true);
            setrlimit(RLIMIT_FSIZE, &before);
            assert_refused(status, MOTET_IO, "free some space");
            assert_true(stat(names[i], &after) == 0 && after.st_ino == old.st_ino && after.st_size == old.st_size);
        }
    }
    free(samples);
}

static void a_name_that_is_taken_meanwhile_is_not_replaced(void **state)
{
    (void)state;
    output_file *first, *second;
    assert_ok(output_open(names[0], &first, &test_error));
    assert_ok(output_open(names[0], &second, &test_error));
    assert_ok(output_write(first, 0, "first", 5, &test_error));
    assert_ok(output_commit(first, false, &test_error));
    assert_refused(output_commit(second, false, &test_error), MOTET_IO, "exists");
    output_close(first);
    output_close(second);
    assert_int_equal(checksum_of(names[0]), checksum("first", 5));
}

/* The first frame of speech is shorter than a block. Only the limiter's 5 ms may wait for the second. */
static void a_stream_does_not_hold_back_its_first_sound(void **state)
{
    (void)state;
    static const float samples[1440];
    audio_writer *writer;
    int saved = dup(STDOUT_FILENO), file = creat(names[0], 0600);
    dup2(file, STDOUT_FILENO);
    bool ok = audio_writer_open("-", true, &writer, NULL) == MOTET_OK &&
              audio_writer_start(writer, 1, 24000, COMMENT, NULL) == MOTET_OK;
    off_t start = lseek(file, 0, SEEK_CUR);
    ok = ok && audio_writer_add(writer, samples, COUNT(samples), NULL) == MOTET_OK;
    off_t end = lseek(file, 0, SEEK_CUR);
    audio_writer_close(writer);
    dup2(saved, STDOUT_FILENO);
    close(saved);
    close(file);
    assert_true(ok);
    assert_in_range((end - start) / 2, COUNT(samples) - 120, COUNT(samples));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(bytes_do_not_depend_on_the_pieces_or_the_clock, enter_new_folder,
                                        remove_folder),
        cmocka_unit_test_setup_teardown(loud_audio_decodes_without_clipping, enter_new_folder, remove_folder),
        cmocka_unit_test_setup_teardown(a_disk_that_fills_at_any_point_keeps_the_old_file, enter_new_folder,
                                        remove_folder),
        cmocka_unit_test_setup_teardown(a_name_that_is_taken_meanwhile_is_not_replaced, enter_new_folder,
                                        remove_folder),
        cmocka_unit_test_setup_teardown(a_stream_does_not_hold_back_its_first_sound, enter_new_folder, remove_folder),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
