/* Where long recordings and long texts are cut. */
#include "check.h"

#include "audio/pauses.h"
#include "text/sentences.h"

#include <stdlib.h>
#include <string.h>

/* Words of any loudness, with stops inside them as silent as can be, and now and then a pause; over hiss and an offset.
 */
static void a_recording_is_cut_between_words(void **state)
{
    (void)state;
    enum { MS = MOTET_MEL_HZ / 1000, LENGTH = MOTET_STRETCH_SAMPLES };
    static bool is_pause[LENGTH];
    for (uint64_t round = 0; round < 20; round++) {
        uint64_t seed = 10000 * round;
        float *samples = test_values(&seed, LENGTH, 1), hiss = round % 2 ? 0.003F : 0;
        for (int at = 0, n_words = 1; at < LENGTH; n_words++) {
            int word = test_between(&seed, 200, 600) * MS, stop = test_between(&seed, 20, 90) * MS;
            int pause = n_words % 9 ? 0 : test_between(&seed, 200, 700) * MS;
            float loudness = 0.02F * (float)test_between(&seed, 1, 25);
            for (int i = 0; i < word + pause && at < LENGTH; i++, at++) {
                is_pause[at] = i >= word;
                samples[at] =
                    0.1F + samples[at] * (is_pause[at] || (i > word / 3 && i < word / 3 + stop) ? hiss : loudness);
            }
        }
        size_t cut = motet_find_pause(samples, LENGTH);
        assert_in_range(cut, 10 * MOTET_MEL_HZ, 29 * MOTET_MEL_HZ);
        assert_true(is_pause[cut - 40 * (size_t)MS] && is_pause[cut + 40 * (size_t)MS]);
        free(samples);
    }
}

static motet_sound sound_of(int n_milliseconds, float loudness, float click)
{
    enum { MS = MOTET_MEL_HZ / 1000, LENGTH = 5000 * MS };
    uint64_t seed = n_milliseconds;
    float *samples = test_values(&seed, LENGTH, 1);
    for (int i = 0; i < LENGTH; i++) samples[i] *= i >= 1000 * MS && i < (1000 + n_milliseconds) * MS ? loudness : 0;
    for (int i = 1100 * MS; i < 1110 * MS; i += 2) samples[i] += click;
    motet_sound sound = motet_find_sound(samples, LENGTH);
    free(samples);
    assert_int_equal(sound.first, 1000 * MS);
    assert_int_equal(sound.end, (1000 + n_milliseconds) * MS);
    return sound;
}

static void a_sound_is_found_despite_a_click_and_a_word_is_no_hum(void **state)
{
    (void)state;
    for (int n_milliseconds = 150; n_milliseconds < 4000; n_milliseconds += 110) {
        assert_int_equal(sound_of(n_milliseconds, 0.2F, 0).is_steady, n_milliseconds >= 1000);
        assert_true(sound_of(n_milliseconds, 0.002F, 0).is_steady);
        sound_of(n_milliseconds, 0.002F, 1);
    }
}

static char *repeated(const char *part, int count)
{
    motet_text text = {0};
    for (int i = 0; i < count; i++) assert_true(motet_text_append(&text, part, strlen(part)));
    return text.items;
}

static void a_text_is_cut_at_its_best_breaks(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"Mr. Smith paid 3.50 for it, e.g. by card, and J. Doe left. ", "left."},
        {"Was it late? she asked, and he said \"it was.\" ", "was.\""},
        {"A heading with no stop\n\n", "stop"},
        {"It is wrapped\nby hand in lines! ", "lines!"},
        {"今日は天気がいいので、散歩に行きました。", "。"},
        {"他说：「我们走吧。」", "」"},
        {"هل وصلت السفينة إلى الميناء؟ ", "؟"},
        {"and the list goes on without an end, ", "end,"},
        {"only words ", "s"},
        {"e\xCC\x81", "\xCC\x81"},
    };
    for (size_t i = 0; i < MOTET_COUNT(cases); i++) {
        char *text = repeated(cases[i][0], 500);
        const char *next = text, *covered = text, *ending = cases[i][1];
        int n_pieces = 0;
        for (motet_piece piece; (piece = motet_next_piece(&next, n_pieces == 0)).n_bytes; n_pieces++) {
            assert_int_equal(motet_trim(covered, (size_t)(piece.text - covered)).n_bytes,
                             0); /* Only blanks are lost. */
            covered = piece.text + piece.n_bytes;
            assert_in_range(motet_count_characters(piece.text, piece.n_bytes), 1, 2 * MOTET_PIECE_CHARACTERS);
            if (strcmp(ending, "s") != 0) assert_memory_equal(covered - strlen(ending), ending, strlen(ending));
            else assert_int_equal(*covered, ' ');
        }
        assert_true(n_pieces > 2);
        assert_int_equal(motet_trim(covered, strlen(covered)).n_bytes, 0);
        motet_free(text);
    }
}

static void a_short_text_is_never_cut(void **state)
{
    (void)state;
    static const char *const parts[] = {"Ja. ", "好的。\n", "a\n\nb"};
    for (size_t i = 0; i < MOTET_COUNT(parts); i++) {
        char *text = repeated(parts[i], MOTET_PIECE_CHARACTERS / 4);
        const char *next = text;
        assert_int_equal(motet_next_piece(&next, true).n_bytes, motet_trim(text, strlen(text)).n_bytes);
        assert_int_equal(motet_next_piece(&next, false).n_bytes, 0);
        motet_free(text);
    }
}

static void any_text_comes_back_whole(void **state)
{
    (void)state;
    static const char *const parts[] = {"a",  "B",        ".",  " ", "\n", "。",
                                        "語", "\xCC\x81", "\"", ",", "😀",  "\xE2\x80\x8D"};
    for (uint64_t round = 0; round < 40; round++) {
        uint64_t seed = 10000 * round;
        motet_text text = {0};
        int first = test_between(&seed, 0, 11), last = test_between(&seed, first, 11);
        for (int i = 0; i < 1500; i++) {
            const char *part = parts[test_between(&seed, first, last)];
            assert_true(motet_text_append(&text, part, strlen(part)));
        }
        const char *next = text.items, *covered = next;
        for (motet_piece piece; (piece = motet_next_piece(&next, next == text.items)).n_bytes;
             covered = piece.text + piece.n_bytes) {
            assert_int_equal(motet_trim(covered, (size_t)(piece.text - covered)).n_bytes, 0);
            assert_int_equal(motet_utf8_valid_length(piece.text, piece.n_bytes), piece.n_bytes);
            assert_in_range(motet_count_characters(piece.text, piece.n_bytes), 1, 2 * MOTET_PIECE_CHARACTERS + 1);
        }
        assert_int_equal(motet_trim(covered, strlen(covered)).n_bytes, 0);
        motet_free(text.items);
    }
}

static void stretches_are_joined_as_their_script_is_written(void **state)
{
    (void)state;
    assert_true(motet_needs_space('.', "Then") && motet_needs_space(0xB2E4, "그리고"));
    assert_false(motet_needs_space(0, "Then") || motet_needs_space('.', " Then") ||
                 motet_needs_space(0x3002, "それから"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_recording_is_cut_between_words),
        cmocka_unit_test(a_sound_is_found_despite_a_click_and_a_word_is_no_hum),
        cmocka_unit_test(a_text_is_cut_at_its_best_breaks),
        cmocka_unit_test(a_short_text_is_never_cut),
        cmocka_unit_test(any_text_comes_back_whole),
        cmocka_unit_test(stretches_are_joined_as_their_script_is_written),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
