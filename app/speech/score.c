#include "speech/score.h"

#include "io/input.h"
#include "util/normalise.h"

#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

/* ---- From text to symbols ---- */

/* What NFKC and case folding would get wrong for us. */
static int32_t respell(int32_t code, void *user)
{
    enum { IGNORED = 0x2060 };
    static const int32_t apostrophes[] = {'\'', '`', 0xb4, 0x2bc, 0x2018, 0x2019, 0x2032, 0xff07};
    (void)user;
    for (size_t i = 0; i < COUNT(apostrophes); i++)
        if (code == apostrophes[i]) return IGNORED;     /* Other punctuation parts words. */
    return code == 0x130 || code == 0x131 ? 'i' : code; /* Turkish pairs i and I with other letters. */
}

/* Yours. */
static int32_t *folded(const char *text, size_t *n_codes)
{
    char *bytes = normalised(text, UTF8PROC_COMPAT | UTF8PROC_CASEFOLD | UTF8PROC_IGNORE | UTF8PROC_NLF2LF, respell);
    int32_t *codes = zeroed(strlen(bytes), sizeof *codes);
    *n_codes = 0;
    for (const char *at = bytes; *at;) at += utf8proc_iterate((const uint8_t *)at, -1, &codes[(*n_codes)++]);
    free(bytes);
    return codes;
}

/* [Verse], 【副歌】 and LRC's times. A bracket that its line does not close is only punctuation. */
static void blank_markers(int32_t *codes, size_t n_codes)
{
    int32_t *opened = NULL;
    for (int32_t *at = codes; at < codes + n_codes; at++) {
        bool closes = *at == ']' || *at == 0x3011;
        for (; closes && opened && opened < at; opened++) *opened = ' ';
        if (closes || *at == '\n') opened = NULL;
        if (*at == '[' || *at == 0x3010) opened = at;
    }
}

/* Thai and Lao, Burmese, Khmer, kana and Han have no spaces to tell their words by. */
static bool is_word_alone(int32_t code)
{
    static const int32_t ranges[][2] = {{0xe00, 0xeff},   {0x1000, 0x109f}, {0x1780, 0x17ff},  {0x3005, 0x30ff},
                                        {0x3400, 0x9fff}, {0xf900, 0xfaff}, {0x20000, 0x3ffff}};
    for (size_t i = 0; i < COUNT(ranges); i++)
        if (code >= ranges[i][0] && code <= ranges[i][1]) return true;
    return false;
}

static size_t word_length(const int32_t *codes, size_t n_codes)
{
    size_t length = 0;
    for (; length < n_codes; length++) {
        char class = *utf8proc_category_string(codes[length]);
        if (class == 'M' && length) continue;
        if (class != 'L' && class != 'N') break;
        if (length && (is_word_alone(codes[0]) || is_word_alone(codes[length]))) break;
    }
    return length;
}

static void add_symbol(wording *words, score_unit unit, uint64_t symbol)
{
    words->symbols[unit] = array_with_room(words->symbols[unit], words->count[unit], sizeof symbol);
    words->symbols[unit][words->count[unit]++] = symbol;
}

static wording wording_of(const char *text)
{
    wording words = {0};
    size_t n_codes;
    int32_t *codes = folded(text, &n_codes);
    blank_markers(codes, n_codes);
    for (size_t at = 0, length; at < n_codes; at += length ? length : 1) {
        length = word_length(codes + at, n_codes - at);
        if (length) add_symbol(&words, SCORE_WORDS, checksum(codes + at, length * sizeof *codes));
        for (size_t i = 0; i < length; i++) add_symbol(&words, SCORE_CHARACTERS, (uint64_t)codes[at + i]);
    }
    free(codes);
    return words;
}

motet_status wording_read(const char *path, wording *expected, motet_error *err)
{
    char *text;
    *expected = (wording){0};
    TRY(input_read_text(path, &text, err));
    drop_colours(text);
    bool fits = strlen(text) <= SCORE_MAX_BYTES;
    if (fits) *expected = wording_of(text);
    free(text);
    if (!fits || expected->count[SCORE_CHARACTERS] > SCORE_MAX_CHARACTERS)
        return REFUSE(err, "%s is over the limit of %d letters and digits, or %d MB; score it in parts",
                      input_name(path), SCORE_MAX_CHARACTERS, SCORE_MAX_BYTES >> 20);
    if (expected->count[SCORE_WORDS]) return MOTET_OK;
    return REFUSE(err, "%s has no words outside square brackets; is it the right file?", input_name(path));
}

void wording_free(wording *words)
{
    for (score_unit unit = 0; unit < SCORE_N_UNITS; unit++) free(words->symbols[unit]);
    *words = (wording){0};
}

/* ---- Levenshtein's distance, a row at a time ---- */

void score_start(score *tally, const wording *expected)
{
    tally->expected = expected;
    for (score_unit unit = 0; unit < SCORE_N_UNITS; unit++) {
        tally->distances[unit] = zeroed(expected->count[unit] + 1, sizeof(size_t));
        for (size_t i = 0; i <= expected->count[unit]; i++) tally->distances[unit][i] = i;
    }
}

static void next_row(size_t *row, const uint64_t *expected, size_t n_expected, uint64_t heard)
{
    size_t diagonal = row[0]++;
    for (size_t i = 0; i < n_expected; i++) {
        size_t paired = diagonal + (expected[i] != heard);
        diagonal = row[i + 1];
        size_t unpaired = 1 + (row[i] < diagonal ? row[i] : diagonal);
        row[i + 1] = paired < unpaired ? paired : unpaired;
    }
}

void score_hear(score *tally, const char *text)
{
    const wording *expected = tally->expected;
    wording heard = wording_of(text);
    for (score_unit unit = 0; unit < SCORE_N_UNITS; unit++)
        for (size_t i = 0; i < heard.count[unit]; i++)
            next_row(tally->distances[unit], expected->symbols[unit], expected->count[unit], heard.symbols[unit][i]);
    wording_free(&heard);
}

size_t score_errors(const score *tally, score_unit unit)
{
    return tally->distances[unit][tally->expected->count[unit]];
}

void score_free(score *tally)
{
    for (score_unit unit = 0; unit < SCORE_N_UNITS; unit++) free(tally->distances[unit]);
    *tally = (score){0};
}
