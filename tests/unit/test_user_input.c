#include "check.h"

#include "io/input.h"
#include "io/npy.h"
#include "util/buffer.h"
#include "util/normalise.h"

#include <iconv.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Decodes text that iconv has encoded. */
static motet_status decode_from(const char *encoding, const char *text, char **decoded)
{
    char bytes[512], *in = (char *)text, *out = bytes;
    size_t n_in = strlen(text), n_free = sizeof bytes;
    iconv_t converter = iconv_open(encoding, "UTF-8");
    assert_int_not_equal((intptr_t)converter, -1);
    assert_int_not_equal(iconv(converter, &in, &n_in, &out, &n_free), (size_t)-1);
    iconv_close(converter);
    return input_decode(bytes, sizeof bytes - n_free, decoded, &test_error);
}

static void every_unicode_form_gives_the_same_text(void **state)
{
    (void)state;
    static const char *const encodings[] = {"UTF-8", "UTF-16LE", "UTF-16BE"};
    static const char *const texts[] = {"",
                                        "a",
                                        "[Verse]\r\nla la\r\n",
                                        "Chœur d'été 🎵\n",
                                        "рок",
                                        "Σκοπός και",
                                        "नमस्ते दुनिया",
                                        "一闪一闪亮晶晶\n满天都是小星星\n",
                                        "반짝반짝 작은 별",
                                        "きらきら光る　お空の星よ\nまばたきしては\n"};
    for (size_t t = 0; t < COUNT(texts); t++) {
        for (size_t i = 0; i < 2 * COUNT(encodings); i++) {
            char *marked = format_text("%s%s", i % 2 ? "\xef\xbb\xbf" : "", texts[t]), *decoded;
            assert_ok(decode_from(encodings[i / 2], marked, &decoded));
            assert_string_equal(decoded, texts[t]);
            free(decoded);
            free(marked);
        }
    }
}

static void other_encodings_are_refused(void **state)
{
    (void)state;
    char *text;
    assert_refused(decode_from("ISO-8859-1", "one\ntwo\ncafé\n", &text), MOTET_BAD_INPUT, "line 3");
    assert_refused(decode_from("UTF-32", "la la\n", &text), MOTET_BAD_INPUT, "encoding");
    assert_refused(decode_from("UTF-32BE", "la la\n", &text), MOTET_BAD_INPUT, "encoding");
    assert_refused(input_decode("\033$B$-$i\033(B", 10, &text, &test_error), MOTET_BAD_INPUT, "encoding");
    assert_refused(input_decode("\xff\xfe\x3d\xd8\x41\0", 6, &text, &test_error), MOTET_BAD_INPUT, "encoding");
    assert_refused(input_decode("\xff\xfe\x41\0\x42", 5, &text, &test_error), MOTET_BAD_INPUT, "mid-character");
}

static void a_stray_nul_never_turns_utf8_into_utf16(void **state)
{
    (void)state;
    static const char clean[] = "la la été\nla\n";
    for (size_t length = 8; length <= sizeof clean; length++) {
        for (size_t at = 0; at < length; at++) {
            char bytes[sizeof clean], *text;
            memcpy(bytes, clean, sizeof clean);
            bytes[at] = '\0';
            assert_refused(input_decode(bytes, length, &text, &test_error), MOTET_BAD_INPUT, "NUL");
        }
    }
}

static void a_damaged_npy_file_is_refused_or_read_within_its_bytes(void **state)
{
    (void)state;
    enum { SIZE = NPY_HEADER_BYTES + 6 * sizeof(int32_t) };
    char whole[SIZE];
    npy_matrix matrix;
    npy_header(2, 3, whole);
    memcpy(whole + NPY_HEADER_BYTES, (int32_t[]){1, 2, 3, 4, 5, -6}, SIZE - NPY_HEADER_BYTES);
    assert_ok(npy_parse(whole, SIZE, &matrix, &test_error));
    assert_memory_equal(matrix.values, ((double[]){1, 2, 3, 4, 5, -6}), 6 * sizeof(double));
    free(matrix.values);

    uint64_t seed = 1;
    for (int round = 0; round < 20000; round++) {
        static const char likely[] = "0123456789(),:' <>|fiu\xff";
        size_t n_bytes = round < SIZE ? (size_t)round : SIZE;
        char *bytes = memcpy(zeroed(n_bytes, 1), whole, n_bytes);
        for (int n = round < SIZE ? 0 : test_between(&seed, 1, 4); n--;)
            bytes[test_between(&seed, 6, 75)] = likely[test_between(&seed, 0, sizeof likely - 1)];
        if (npy_parse(bytes, n_bytes, &matrix, NULL) != MOTET_OK) assert_null(matrix.values);
        else assert_true(n_bytes == SIZE && matrix.n_rows * matrix.n_columns < SIZE);
        free(matrix.values);
        free(bytes);
    }
}

static void a_quoted_word_survives_the_terminal_and_the_shell(void **state)
{
    (void)state;
    static const char *const pieces[] = {"a", " ",  "'",  "\"", "$x",   "`",    "\\", "*",        "~",
                                         "é", "\n", "\t", "\r", "\033", "\xff", ";",  "\xc2\x9b", "#"};
    uint64_t seed = 2;
    for (int round = 0; round < 100; round++) {
        char *word = format_text("%s", ""), echoed[64] = {0};
        for (int n = test_between(&seed, 0, 6); n--;)
            append_text(&word, "%s", pieces[test_between(&seed, 0, COUNT(pieces) - 1)]);
        char *quoted = shell_quoted(word), *command = format_text("printf %%s %s", quoted);
        drop_controls(command);
        FILE *shell = popen(command, "r");
        assert_int_equal(fread(echoed, 1, sizeof echoed - 1, shell), strlen(word));
        assert_int_equal(pclose(shell), 0);
        assert_string_equal(echoed, word);
        free(command);
        free(quoted);
        free(word);
    }
}

static void controls_are_dropped_and_text_is_kept(void **state)
{
    (void)state;
    char text[] = "a\033[2J\r\a\x7f\xc2\x9b\x9b é\t合\n";
    drop_controls(text);
    assert_string_equal(text, "a[2J é\t合\n");
}

static void normalising_in_pieces_equals_normalising_whole(void **state)
{
    (void)state;
    /* Accents in and out of order, Hangul's parts, kana's voicing in both widths, and a line's end in two bytes. */
    static const char *const parts[] = {"a",  " ", "\u0301", "\u0323", "\u1100", "\u1161", "\u11a8",
                                        "か", "ｶ", "\u3099", "\uff9e", "\r",     "\n",     "\u0f73"};
    const utf8proc_option_t more = UTF8PROC_COMPAT | UTF8PROC_CASEFOLD | UTF8PROC_NLF2LF;
    uint64_t seed = 1;
    buffer text = {0};
    for (int i = 0; i < 20000; i++) buffer_print(&text, "%s", parts[test_between(&seed, 0, COUNT(parts) - 1)]);
    for (int i = 0; i < 2; i++) {
        uint8_t *want;
        char *got = normalised(text.bytes, i * more, NULL);
        utf8proc_map((uint8_t *)text.bytes, (ssize_t)text.n_bytes, &want,
                     UTF8PROC_STABLE | UTF8PROC_COMPOSE | i * more);
        assert_string_equal(got, (char *)want);
        free(got);
        free(want);
    }
    buffer_free(&text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_unicode_form_gives_the_same_text),
        cmocka_unit_test(other_encodings_are_refused),
        cmocka_unit_test(a_stray_nul_never_turns_utf8_into_utf16),
        cmocka_unit_test(a_damaged_npy_file_is_refused_or_read_within_its_bytes),
        cmocka_unit_test(a_quoted_word_survives_the_terminal_and_the_shell),
        cmocka_unit_test(controls_are_dropped_and_text_is_kept),
        cmocka_unit_test(normalising_in_pieces_equals_normalising_whole),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
