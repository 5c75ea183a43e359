#include "text/tokenizer_parts.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_TEXT_BYTES = 256 << 20 };

/* ---- Building ---- */

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const motet_added_token *)a)->name, ((const motet_added_token *)b)->name);
}

motet_status motet_tokenizer_build(motet_tokenizer_reader read, const void *source, const char *origin,
                                   motet_tokenizer **tokenizer, motet_error *err)
{
    *tokenizer = NULL;
    motet_tokenizer *t = motet_alloc(1, sizeof *t);
    if (!t) return MOTET_OUT_OF_MEMORY(err);
    t->opening = -1;
    motet_status status = read(t, source, err);
    if (status != MOTET_OK) {
        motet_error_prefix(err, "cannot use the tokenizer in %s", origin);
        motet_tokenizer_close(t);
        return status;
    }
    for (motet_added_tokens *added = t->added; added < t->added + MOTET_COUNT(t->added); added++)
        if (added->count) qsort(added->items, added->count, sizeof *added->items, compare_names);
    *tokenizer = t;
    return MOTET_OK;
}

motet_status motet_tokenizer_add_token(motet_tokenizer *t, int64_t id, const char *name, bool is_marker,
                                       motet_match_stage stage, motet_error *err)
{
    size_t length = strlen(name);
    if (!length || motet_utf8_valid_length(name, length) < length)
        return MOTET_FAIL(err, MOTET_BAD_MODEL, "the name of added token %" PRId64 " is empty or not UTF-8", id);
    MOTET_TRY(motet_vocabulary_set_text(&t->vocabulary, id, name, err));
    t->vocabulary.tokens.items[id].is_marker = is_marker;

    motet_text matched = {0};
    bool ok = t->nfc && stage == MOTET_MATCH_NORMALISED ? motet_text_append_nfc(&matched, name, length)
                                                        : motet_text_append(&matched, name, length);
    if (ok && MOTET_PUSH(t->added[stage], ((motet_added_token){matched.items, (int32_t)id}))) return MOTET_OK;
    motet_free(matched.items);
    return MOTET_OUT_OF_MEMORY(err);
}

motet_status motet_tokenizer_set_opening(motet_tokenizer *t, int64_t id, motet_error *err)
{
    if (id < 0 || id >= motet_tokenizer_size(t))
        return MOTET_FAIL(err, MOTET_BAD_MODEL, "the token to put before a text is not in the vocabulary");
    t->opening = (int32_t)id;
    return MOTET_OK;
}

void motet_tokenizer_close(motet_tokenizer *t)
{
    if (!t) return;
    for (motet_added_tokens *added = t->added; added < t->added + MOTET_COUNT(t->added); added++) {
        for (size_t i = 0; i < added->count; i++) motet_free(added->items[i].name);
        motet_free(added->items);
    }
    motet_splitter_free(&t->splitter);
    motet_vocabulary_free(&t->vocabulary);
    motet_free(t);
}

/* ---- Tokens ---- */

int32_t motet_tokenizer_size(const motet_tokenizer *t)
{
    return (int32_t)t->vocabulary.tokens.count;
}

int32_t motet_tokenizer_opening(const motet_tokenizer *t)
{
    return t->opening;
}

bool motet_token_is_marker(const motet_tokenizer *t, int32_t id)
{
    return id >= 0 && id < motet_tokenizer_size(t) && t->vocabulary.tokens.items[id].is_marker;
}

const char *motet_token_bytes(const motet_tokenizer *t, int32_t id, size_t *n_bytes)
{
    *n_bytes = id >= 0 && id < motet_tokenizer_size(t) ? t->vocabulary.tokens.items[id].n_bytes : 0;
    return *n_bytes ? t->vocabulary.bytes.items + t->vocabulary.tokens.items[id].start : "";
}

/* Of sorted names that agree before `depth`: the first whose byte there is at least `byte`, or `end`. */
static size_t first_from(const motet_added_token *tokens, size_t start, size_t end, size_t depth, int byte)
{
    while (start < end) {
        size_t middle = start + (end - start) / 2;
        if ((uint8_t)tokens[middle].name[depth] < byte) start = middle + 1;
        else end = middle;
    }
    return start;
}

/* The length of the longest name that the text starts with, or 0. */
static size_t match_added(const motet_added_tokens *added, const char *text, size_t n_bytes, int32_t *id)
{
    size_t start = 0, end = added->count, longest = 0;
    for (size_t depth = 0; depth < n_bytes && text[depth] && start < end; depth++) {
        start = first_from(added->items, start, end, depth, (uint8_t)text[depth]);
        end = first_from(added->items, start, end, depth, (uint8_t)text[depth] + 1);
        if (start < end && !added->items[start].name[depth + 1]) {
            longest = depth + 1;
            *id = added->items[start].id;
        }
    }
    return longest;
}

int32_t motet_token_named(const motet_tokenizer *t, const char *name)
{
    int32_t id = -1;
    size_t length = strlen(name);
    for (size_t stage = 0; stage < MOTET_COUNT(t->added); stage++)
        if (match_added(&t->added[stage], name, length, &id) == length) return id;
    return -1;
}

/* ---- Encoding: raw added tokens, NFC, the other added tokens, splitting, merging ---- */

typedef struct {
    const motet_tokenizer *tokenizer;
    bool match_markers;
    motet_text normalised;
    motet_merge_work work;
    motet_ids *ids;
    motet_error *err;
} encoding;

typedef motet_status (*encode_fn)(encoding *e, const char *text, size_t n_bytes);

/* Emits one stage's added tokens, and passes on the text between them. */
static motet_status encode_added(encoding *e, motet_match_stage stage, const char *text, size_t n_bytes, encode_fn rest)
{
    size_t done = 0;
    for (size_t at = 0, length; at < n_bytes; at += MOTET_MAX(length, 1)) {
        int32_t id = -1;
        length = match_added(&e->tokenizer->added[stage], text + at, n_bytes - at, &id);
        if (!length || (!e->match_markers && motet_token_is_marker(e->tokenizer, id))) continue;
        if (at > done) MOTET_TRY(rest(e, text + done, at - done));
        if (!MOTET_PUSH(*e->ids, id)) return MOTET_OUT_OF_MEMORY(e->err);
        done = at + length;
    }
    return n_bytes > done ? rest(e, text + done, n_bytes - done) : MOTET_OK;
}

static bool encode_piece(void *user, const char *piece, size_t n_bytes)
{
    encoding *e = user;
    return motet_vocabulary_encode(&e->tokenizer->vocabulary, piece, n_bytes, &e->work, e->ids);
}

static motet_status encode_pieces(encoding *e, const char *text, size_t n_bytes)
{
    return motet_splitter_run(&e->tokenizer->splitter, text, n_bytes, encode_piece, e, e->err);
}

static motet_status encode_normalised(encoding *e, const char *text, size_t n_bytes)
{
    if (e->tokenizer->nfc) {
        e->normalised.count = 0;
        if (!motet_text_append_nfc(&e->normalised, text, n_bytes)) return MOTET_OUT_OF_MEMORY(e->err);
        text = e->normalised.items;
        n_bytes = e->normalised.count;
    }
    return encode_added(e, MOTET_MATCH_NORMALISED, text, n_bytes, encode_pieces);
}

motet_status motet_tokenize_onto(const motet_tokenizer *t, const char *text, size_t n_bytes, unsigned flags,
                                 motet_ids *ids, motet_error *err)
{
    if (flags & ~(unsigned)(MOTET_TOKENIZE_MARKERS | MOTET_TOKENIZE_LOWERCASE))
        return MOTET_FAIL(err, MOTET_BAD_INPUT, "the tokenizer flags %#x are not known to this version", flags);
    if (n_bytes > MAX_TEXT_BYTES)
        return MOTET_FAIL(err, MOTET_BAD_INPUT, "the text is over %d MB; tokenize it in parts", MAX_TEXT_BYTES >> 20);
    size_t n_valid = motet_utf8_valid_length(text, n_bytes);
    if (n_valid < n_bytes)
        return MOTET_FAIL(err, MOTET_BAD_INPUT, "the text is not UTF-8 (byte %zu is 0x%02X); save it as UTF-8", n_valid,
                          (uint8_t)text[n_valid]);

    encoding e = {.tokenizer = t, .match_markers = flags & MOTET_TOKENIZE_MARKERS, .ids = ids, .err = err};
    motet_text lower = {0};
    size_t n_before = ids->count;
    motet_status status;
    if (!(flags & MOTET_TOKENIZE_LOWERCASE))
        status = encode_added(&e, MOTET_MATCH_RAW, text, n_bytes, encode_normalised);
    else if (motet_text_append_lowercase(&lower, text, n_bytes))
        status = encode_added(&e, MOTET_MATCH_RAW, lower.items, lower.count, encode_normalised);
    else status = MOTET_OUT_OF_MEMORY(err);

    if (status != MOTET_OK) ids->count = n_before;
    motet_merge_work_free(&e.work);
    motet_free(e.normalised.items);
    motet_free(lower.items);
    return status;
}

motet_status motet_tokenize(const motet_tokenizer *t, const char *text, size_t n_bytes, unsigned flags, int32_t **ids,
                            size_t *n_ids, motet_error *err)
{
    motet_ids list = {0};
    motet_status status =
        MOTET_RESERVE(list, 1) ? motet_tokenize_onto(t, text, n_bytes, flags, &list, err) : MOTET_OUT_OF_MEMORY(err);
    if (status != MOTET_OK) motet_free(list.items);
    *ids = status == MOTET_OK ? list.items : NULL;
    *n_ids = list.count;
    return status;
}

bool motet_text_append_token(motet_text *text, const motet_tokenizer *tokenizer, int32_t id)
{
    size_t n_bytes = 0;
    const char *bytes =
        id < 0 || motet_token_is_marker(tokenizer, id) ? "" : motet_token_bytes(tokenizer, id, &n_bytes);
    return motet_text_append(text, bytes, n_bytes);
}
