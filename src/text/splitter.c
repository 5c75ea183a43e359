#include "text/splitter.h"

#include "text/unicode.h"
#include "text/unicode_versions.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <ctype.h>
#include <pcre2.h>
#include <string.h>
#include <utf8proc.h>

/* The first two characters of something that the two engines do not agree on, or NULL: most escapes, classes within
 * classes, intersections, {n,m}+ (possessive in only one), anchors, and options other than (?i:. */
static const char *find_foreign_syntax(const char *pattern)
{
    bool in_class = false;
    for (const char *at = pattern; *at; at++) {
        if (*at == '\\') {
            bool is_property = (at[1] == 'p' || at[1] == 'P') && at[2] == '{' && strchr(at, '}');
            if (!is_property && (!at[1] || (isalnum((unsigned char)at[1]) && !strchr("sSrntf", at[1])))) return at;
            at = is_property ? strchr(at, '}') : at + 1;
        } else if (in_class) {
            if (*at == '[' || !strncmp(at, "&&", 2)) return at;
            in_class = *at != ']';
        } else {
            if (strchr("^$", *at) || !strncmp(at, "}+", 2) || !strncmp(at, "{,", 2) || !strncmp(at, "(*", 2)) return at;
            if (!strncmp(at, "(?", 2) && !strchr(":=!<>", at[2]) && strncmp(at, "(?i:", 4) != 0) return at;
            in_class = *at == '[';
        }
    }
    return NULL;
}

motet_status motet_splitter_add(motet_splitter *splitter, const char *pattern, motet_error *err)
{
    if (splitter->n_patterns == MOTET_MAX_PATTERNS)
        return MOTET_FAIL(err, MOTET_BAD_MODEL, "over %zu split patterns are not supported", splitter->n_patterns);
    const char *foreign = find_foreign_syntax(pattern);
    if (foreign) return MOTET_FAIL(err, MOTET_BAD_MODEL, "\"%.2s\" in a split pattern is not supported", foreign);

    int code;
    PCRE2_SIZE offset;
    pcre2_code *compiled =
        pcre2_compile((PCRE2_SPTR)pattern, PCRE2_ZERO_TERMINATED, PCRE2_UTF | PCRE2_UCP, &code, &offset, NULL);
    if (!compiled) {
        PCRE2_UCHAR why[128];
        pcre2_get_error_message(code, why, sizeof why);
        return MOTET_FAIL(err, MOTET_BAD_MODEL, "a split pattern is wrong at byte %zu: %s", offset, (char *)why);
    }
    splitter->patterns[splitter->n_patterns++] = compiled;

    uint32_t shortest = 0;
    pcre2_pattern_info(compiled, PCRE2_INFO_MINLENGTH, &shortest);
    if (!shortest) return MOTET_FAIL(err, MOTET_BAD_MODEL, "a split pattern that can match nothing is not supported");
    pcre2_jit_compile(compiled, PCRE2_JIT_COMPLETE); /* Where this fails, matching is only slower. */
    return MOTET_OK;
}

void motet_splitter_free(motet_splitter *splitter)
{
    for (size_t i = 0; i < splitter->n_patterns; i++) pcre2_code_free(splitter->patterns[i]);
}

typedef struct {
    const motet_splitter *splitter;
    const char *text;
    PCRE2_UCHAR *subject; /* What the patterns see: the text with stand-ins, byte for byte as long. */
    pcre2_match_data *match;
    pcre2_match_context *limits;
    motet_piece_fn take;
    void *user;
} cutting;

static PCRE2_UCHAR *with_stand_ins(const char *text, size_t n_bytes)
{
    PCRE2_UCHAR *subject = motet_copy(text, n_bytes);
    for (size_t at = 0; subject && at < n_bytes;) {
        size_t start = at;
        int32_t character = motet_utf8_next(text, n_bytes, &at), stand_in = motet_unicode_stand_in(character);
        if (stand_in != character) utf8proc_encode_char(stand_in, subject + start);
    }
    return subject;
}

/* Cuts the bytes from `start` to `end` by pattern `level` and those after it. */
static motet_status cut(const cutting *c, size_t level, size_t start, size_t end, motet_error *err)
{
    if (start == end) return MOTET_OK;
    if (level == c->splitter->n_patterns)
        return c->take(c->user, c->text + start, end - start) ? MOTET_OK : MOTET_OUT_OF_MEMORY(err);

    size_t at = start;
    while (at < end) {
        int found = pcre2_match(c->splitter->patterns[level], c->subject + start, end - start, at - start,
                                PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY, c->match, c->limits);
        if (found == PCRE2_ERROR_NOMATCH) break;
        if (found == PCRE2_ERROR_NOMEMORY) return MOTET_OUT_OF_MEMORY(err);
        if (found < 0)
            return MOTET_FAIL(err, MOTET_BAD_INPUT, "the tokenizer's split pattern gave up on the text; shorten it");
        const PCRE2_SIZE *span = pcre2_get_ovector_pointer(c->match);
        size_t match_start = start + span[0], match_end = start + span[1];
        MOTET_TRY(cut(c, level + 1, at, match_start, err));
        MOTET_TRY(cut(c, level + 1, match_start, match_end, err));
        at = match_end;
    }
    return cut(c, level + 1, at, end, err);
}

motet_status motet_splitter_run(const motet_splitter *splitter, const char *text, size_t n_bytes, motet_piece_fn take,
                                void *user, motet_error *err)
{
    cutting c = {splitter,
                 text,
                 with_stand_ins(text, n_bytes),
                 pcre2_match_data_create(1, NULL),
                 pcre2_match_context_create(NULL),
                 take,
                 user};
    motet_status status;
    if (c.subject && c.match && c.limits) {
        /* The usual patterns step back over a run of spaces once, however long it is. */
        pcre2_set_match_limit(c.limits, MOTET_MIN(10000000 + 4 * (uint64_t)n_bytes, UINT32_MAX));
        status = cut(&c, 0, 0, n_bytes, err);
    } else {
        status = MOTET_OUT_OF_MEMORY(err);
    }
    pcre2_match_context_free(c.limits);
    pcre2_match_data_free(c.match);
    motet_free(c.subject);
    return status;
}
