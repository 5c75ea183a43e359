#include "text/sentences.h"

#include <string.h>
#include <utf8proc.h>

typedef enum { NO_CUT, AT_CHARACTER, AT_WORD, AT_CLAUSE, AT_SENTENCE, CUT_KINDS } cut_kind;

static int32_t character_at(const char *text, size_t *n_bytes)
{
    int32_t character;
    *n_bytes = (size_t)utf8proc_iterate((const uint8_t *)text, -1, &character);
    return character;
}

static const char *step_back(const char *start, const char *at)
{
    while (at > start && (*--at & 0xC0) == 0x80) {
    }
    return at;
}

/* 0 at the start. */
static int32_t character_before(const char *start, const char *at)
{
    size_t n_bytes;
    return at > start ? character_at(step_back(start, at), &n_bytes) : 0;
}

static bool is_one_of(int32_t character, const char *set)
{
    for (size_t n_bytes; *set; set += n_bytes)
        if (character_at(set, &n_bytes) == character) return true;
    return false;
}

static bool is_blank(int32_t character)
{
    return is_one_of(character, " \t\n\r\v\f\u2028\u2029\u3000");
}

/* Chinese and Japanese, which put no spaces between words. */
static bool is_unspaced(int32_t c)
{
    return (c >= 0x2E80 && c <= 0x9FFF && !(c >= 0x3130 && c <= 0x318F)) || (c >= 0xF900 && c <= 0xFAFF) ||
           (c >= 0xFF00 && c <= 0xFF9F) || (c >= 0x20000 && c <= 0x3FFFF);
}

static bool is_closer(int32_t character)
{
    return is_one_of(character, "\"')]»«”“’」』）");
}

/* An initial or a title, such as "J." or "Mrs.", whose full stop is at `stop`. */
static bool is_abbreviation(const char *start, const char *stop)
{
    static const char *const titles[] = {"Mr", "Mrs", "Ms", "Dr", "Prof", "St", "Sr", "Sra", "Mme", "Nr", "vs"};
    const char *word = stop;
    while (word > start && !is_blank(character_before(start, word)) && word[-1] != '.') word = step_back(start, word);
    size_t length = (size_t)(stop - word), first_bytes;
    utf8proc_category_t first = utf8proc_category(character_at(word, &first_bytes));
    for (size_t i = 0; i < MOTET_COUNT(titles); i++)
        if (strlen(titles[i]) == length && memcmp(titles[i], word, length) == 0) return true;
    return length == first_bytes && (first == UTF8PROC_CATEGORY_LU || first == UTF8PROC_CATEGORY_LL);
}

/* What the marks before `at` end, if a break follows. */
static cut_kind ending_before(const char *start, const char *at)
{
    while (is_closer(character_before(start, at))) at = step_back(start, at);
    int32_t mark = character_before(start, at);
    if (mark == '.' && is_abbreviation(start, at - 1)) return AT_CHARACTER;
    return is_one_of(mark, ".!?…؟。！？") ? AT_SENTENCE : is_one_of(mark, ",;:—–،؛、，；：") ? AT_CLAUSE : AT_WORD;
}

static cut_kind cut_at(const char *start, const char *at)
{
    size_t n_bytes;
    int32_t before = character_before(start, at), next = character_at(at, &n_bytes);
    if (is_blank(before) || !utf8proc_grapheme_break(before, next)) return NO_CUT;
    cut_kind ending = ending_before(start, at);
    if (!is_blank(next)) return is_unspaced(before) && !is_closer(next) && ending >= AT_CLAUSE ? ending : AT_CHARACTER;
    int n_newlines = 0;
    for (; is_blank(next); next = character_at(at += n_bytes, &n_bytes)) n_newlines += next == '\n';
    if (n_newlines > 1) return AT_SENTENCE;
    return ending == AT_SENTENCE && utf8proc_category(next) == UTF8PROC_CATEGORY_LL ? AT_CLAUSE : ending;
}

motet_piece motet_trim(const char *text, size_t n_bytes)
{
    const char *end = text + n_bytes;
    for (size_t step; text < end && is_blank(character_at(text, &step));) text += step;
    while (is_blank(character_before(text, end))) end = step_back(text, end);
    return (motet_piece){text, (size_t)(end - text)};
}

motet_piece motet_next_piece(const char **text, bool is_whole)
{
    size_t step;
    while (is_blank(character_at(*text, &step))) *text += step;
    const char *start = *text, *at = start, *last[CUT_KINDS] = {NULL};
    motet_piece all = motet_trim(start, is_whole ? strlen(start) : 0);
    if (is_whole && motet_count_characters(all.text, all.n_bytes) <= MOTET_PIECE_CHARACTERS) {
        *text += strlen(start);
        return all;
    }
    /* By the time that it takes to say: a Chinese, Japanese or Korean character is about three letters. A first
     * sentence may run to twice the usual length. */
    for (int length = 0; length <= (last[AT_SENTENCE] ? 1 : 2) * MOTET_PIECE_CHARACTERS; at += step) {
        int32_t character = character_at(at, &step);
        if (at > start) last[character ? cut_at(start, at) : AT_SENTENCE] = at;
        if (!character) break;
        length += is_unspaced(character) || (character >= 0xAC00 && character <= 0xD7A3) ? 3 : 1;
    }
    *text = at;
    for (int kind = AT_CHARACTER; kind < CUT_KINDS; kind++)
        if (last[kind]) *text = last[kind];
    return motet_trim(start, (size_t)(*text - start));
}

size_t motet_count_characters(const char *text, size_t n_bytes)
{
    size_t count = 0;
    for (size_t i = 0; i < n_bytes; i++) count += (text[i] & 0xC0) != 0x80;
    return count;
}

bool motet_ends_sentence(const motet_text *text)
{
    motet_piece piece = motet_trim(text->count ? text->items : "", text->count);
    return ending_before(piece.text, piece.text + piece.n_bytes) == AT_SENTENCE;
}

int32_t motet_last_character(const motet_text *text)
{
    return text->count ? character_before(text->items, text->items + text->count) : 0;
}

bool motet_needs_space(int32_t before, const char *after)
{
    size_t n_bytes;
    int32_t next = character_at(after, &n_bytes);
    return before && next && !is_blank(before) && !is_blank(next) && !is_unspaced(before) && !is_unspaced(next);
}

const char *motet_trim_in_place(motet_text *text)
{
    motet_piece kept = motet_trim(text->count ? text->items : "", text->count);
    if (!kept.n_bytes) return "";
    text->items[kept.text + kept.n_bytes - text->items] = '\0';
    return kept.text;
}
