#include "text/unicode.h"

#include "text/unicode_versions.h"

#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

enum { REPLACEMENT = 0xFFFD, CAPITAL_SIGMA = 0x3A3, FINAL_SIGMA = 0x3C2, DOTTED_CAPITAL_I = 0x130, DOT_ABOVE = 0x307 };

bool motet_text_append(motet_text *text, const char *bytes, size_t n_bytes)
{
    if (!MOTET_RESERVE(*text, n_bytes + 1)) return false;
    if (n_bytes) memcpy(text->items + text->count, bytes, n_bytes);
    text->count += n_bytes;
    text->items[text->count] = '\0';
    return true;
}

bool motet_text_append_string(motet_text *text, const char *string)
{
    return motet_text_append(text, string, strlen(string));
}

static bool append_character(motet_text *text, int32_t character)
{
    utf8proc_uint8_t bytes[4];
    size_t n_bytes = utf8proc_encode_char(character, bytes);
    return motet_text_append(text, (const char *)bytes, n_bytes);
}

/* ---- Decoding ---- */

int32_t motet_utf8_next(const char *bytes, size_t n_bytes, size_t *at)
{
    const utf8proc_uint8_t *start = (const utf8proc_uint8_t *)bytes + *at;
    utf8proc_int32_t character = *start;
    utf8proc_ssize_t length = character < 0x80 ? 1 : utf8proc_iterate(start, MOTET_MIN(n_bytes - *at, 4), &character);
    *at += MOTET_MAX(length, 1);
    return length > 0 ? character : -1;
}

const char *motet_skip_byte_order_mark(const char *text)
{
    return strncmp(text, "\xEF\xBB\xBF", 3) == 0 ? text + 3 : text;
}

bool motet_text_append_lines(motet_text *text, const char *lines)
{
    for (const char *at = motet_skip_byte_order_mark(lines);; at += at[1] == '\n' ? 2 : 1) {
        size_t n = strcspn(at, "\r");
        if (!motet_text_append(text, at, n)) return false;
        if (!*(at += n)) return true;
        if (!motet_text_append(text, "\n", 1)) return false;
    }
}

size_t motet_utf8_valid_length(const char *bytes, size_t n_bytes)
{
    for (size_t at = 0; at < n_bytes;)
        if (motet_utf8_next(bytes, n_bytes, &at) < 0) return at - 1;
    return n_bytes;
}

/* Of bytes that do not start with a whole character: how many could still begin one (Unicode, table 3-7). */
static size_t unfinished_length(const uint8_t *bytes, size_t n_bytes)
{
    uint8_t lead = bytes[0];
    if (lead < 0xC2 || lead > 0xF4) return 0;
    uint8_t least = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
    uint8_t most = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
    if (n_bytes < 2 || bytes[1] < least || bytes[1] > most) return 1;
    return n_bytes > 2 && (bytes[2] & 0xC0) == 0x80 ? 3 : 2;
}

bool motet_text_take_whole(motet_text *pending, bool last, motet_text *whole)
{
    size_t taken = 0;
    bool ok = motet_text_append(whole, "", 0);
    while (ok && taken < pending->count) {
        size_t end = taken, n_left = pending->count - taken;
        int32_t character = motet_utf8_next(pending->items, pending->count, &end);
        if (character < 0) {
            size_t n_begun = unfinished_length((const uint8_t *)pending->items + taken, n_left);
            if (n_begun == n_left && !last) break;
            end = taken + MOTET_MAX(n_begun, 1);
        }
        ok = append_character(whole, character > 0 ? character : REPLACEMENT);
        if (ok) taken = end;
    }
    if (taken) {
        pending->count -= taken;
        memmove(pending->items, pending->items + taken, pending->count);
        pending->items[pending->count] = '\0';
    }
    return ok;
}

/* ---- Lower case ---- */

static bool is_case_ignorable(int32_t c)
{
    static const int32_t within_words[] = {'\'',   '.',    ':',    0xB7,   0x387,  0x55F,  0x5F4,  0x2018, 0x2019,
                                           0x2024, 0x2027, 0xFE13, 0xFE52, 0xFE55, 0xFF07, 0xFF0E, 0xFF1A};
    for (size_t i = 0; i < MOTET_COUNT(within_words); i++)
        if (c == within_words[i]) return true;
    utf8proc_category_t category = utf8proc_category(c);
    return category == UTF8PROC_CATEGORY_MN || category == UTF8PROC_CATEGORY_ME || category == UTF8PROC_CATEGORY_CF ||
           category == UTF8PROC_CATEGORY_LM || category == UTF8PROC_CATEGORY_SK;
}

/* For a character that is not case-ignorable. Beside letters: ordinals, Roman numerals and enclosed letters. */
static bool is_cased(int32_t c)
{
    utf8proc_category_t category = utf8proc_category(c);
    return category == UTF8PROC_CATEGORY_LU || category == UTF8PROC_CATEGORY_LL || category == UTF8PROC_CATEGORY_LT ||
           c == 0xAA || c == 0xBA || (c >= 0x2160 && c <= 0x217F) || (c >= 0x24B6 && c <= 0x24E9) ||
           (c >= 0x1F130 && c <= 0x1F149) || (c >= 0x1F150 && c <= 0x1F169) || (c >= 0x1F170 && c <= 0x1F189);
}

static bool cased_follows(const char *bytes, size_t n_bytes, size_t at)
{
    while (at < n_bytes) {
        int32_t c = motet_utf8_next(bytes, n_bytes, &at);
        if (!is_case_ignorable(c)) return is_cased(c);
    }
    return false;
}

bool motet_text_append_lowercase(motet_text *text, const char *bytes, size_t n_bytes)
{
    bool ok = motet_text_append(text, "", 0), after_cased = false;
    for (size_t at = 0; ok && at < n_bytes;) {
        int32_t c = motet_utf8_next(bytes, n_bytes, &at);
        if (c == DOTTED_CAPITAL_I) ok = append_character(text, 'i') && append_character(text, DOT_ABOVE);
        else if (c == CAPITAL_SIGMA && after_cased && !cased_follows(bytes, n_bytes, at))
            ok = append_character(text, FINAL_SIGMA);
        else ok = append_character(text, utf8proc_tolower(c));
        if (!is_case_ignorable(c)) after_cased = is_cased(c);
    }
    return ok;
}

/* ---- NFC ----
 * In utf8proc's steps, since its one call sorts marks in quadratic time and cannot leave a character alone. */

typedef MOTET_LIST(utf8proc_int32_t) characters;

static int combining_class(int32_t c)
{
    return utf8proc_get_property(c)->combining_class;
}

static int compare_keys(const void *a, const void *b)
{
    uint64_t x = *(const uint64_t *)a, y = *(const uint64_t *)b;
    return (x > y) - (x < y);
}

/* By class, keeping the order of equals. */
static bool sort_marks(utf8proc_int32_t *marks, size_t count)
{
    uint64_t *keys = motet_alloc(count, sizeof *keys); /* class, position, character: 8, 35 and 21 bits */
    if (!keys) return false;
    for (size_t i = 0; i < count; i++)
        keys[i] = (uint64_t)combining_class(marks[i]) << 56 | (uint64_t)i << 21 | marks[i];
    qsort(keys, count, sizeof *keys, compare_keys);
    for (size_t i = 0; i < count; i++) marks[i] = (utf8proc_int32_t)(keys[i] & 0x1FFFFF);
    motet_free(keys);
    return true;
}

static bool decompose(characters *run, int32_t c)
{
    enum { LONGEST = 4 };
    if (!MOTET_RESERVE(*run, LONGEST)) return false;
    run->count += utf8proc_decompose_char(c, run->items + run->count, LONGEST, UTF8PROC_DECOMPOSE, NULL);
    return true;
}

/* Empties the run onto the text. */
static bool compose(characters *run, motet_text *text)
{
    if (!run->count) return true;
    for (size_t start = 0, end; start < run->count; start = end + 1) {
        for (end = start; end < run->count && combining_class(run->items[end]);) end++;
        if (end - start > 1 && !sort_marks(run->items + start, end - start)) return false;
    }
    utf8proc_ssize_t count = utf8proc_normalize_utf32(run->items, run->count, UTF8PROC_COMPOSE | UTF8PROC_STABLE);
    run->count = 0;
    for (utf8proc_ssize_t i = 0; i < count; i++)
        if (!append_character(text, run->items[i])) return false;
    return true;
}

bool motet_text_append_nfc(motet_text *text, const char *bytes, size_t n_bytes)
{
    characters run = {0};
    bool ok = motet_text_append(text, "", 0);
    for (size_t at = 0; ok && at < n_bytes;) {
        int32_t c = motet_utf8_next(bytes, n_bytes, &at);
        ok = motet_unicode_is_inert(c) ? compose(&run, text) && append_character(text, c) : decompose(&run, c);
    }
    ok = ok && compose(&run, text);
    motet_free(run.items);
    return ok;
}
