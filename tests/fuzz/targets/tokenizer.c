/* A tokenizer.json and then a text. With no JSON, the text goes to the tiny Llama's tokenizer. */
#include "fuzz.h"

#include "text/sentences.h"
#include "text/tokenizer.h"

#include <stdlib.h>
#include <string.h>

static const motet_tokenizer *sound_tokenizer(void)
{
    static motet_tokenizer *tokenizer;
    if (!tokenizer) REQUIRE(OK(motet_tokenizer_open(PARITY "text/models/llama", &tokenizer, &fuzz_error)));
    return tokenizer;
}

/* If the tokenizer is sound, the tokens spell the text again, and a marker's name in it stays text. */
static bool tokenize(const motet_tokenizer *tokenizer, bool is_sound, const char *text, size_t n_bytes, unsigned flags)
{
    int32_t *ids;
    size_t n_ids;
    bool is_done = OK(motet_tokenize(tokenizer, text, n_bytes, flags, &ids, &n_ids, &fuzz_error));
    REQUIRE(!is_sound || is_done == is_utf8(text, n_bytes));
    buffer spelt = {0};
    for (size_t i = 0; is_done && i < n_ids; i++) {
        size_t n_token;
        const char *token = motet_token_bytes(tokenizer, ids[i], &n_token);
        REQUIRE(ids[i] >= 0 && ids[i] < motet_tokenizer_size(tokenizer));
        REQUIRE(!is_sound || (flags & MOTET_TOKENIZE_MARKERS) || !motet_token_is_marker(tokenizer, ids[i]));
        buffer_add(&spelt, token, n_token);
    }
    if (is_done && is_sound && !(flags & MOTET_TOKENIZE_LOWERCASE))
        REQUIRE(spelt.n_bytes == n_bytes && memcmp(buffer_text(&spelt), text, n_bytes) == 0);
    buffer_free(&spelt);
    motet_free(ids);
    return is_done;
}

/* The pieces to speak are whole characters, in order, with only blanks between them. */
static void cut_into_pieces(const char *text)
{
    for (const char *rest = text, *covered = text;;) {
        motet_piece piece = motet_next_piece(&rest, rest == text);
        const char *gap_end = piece.n_bytes ? piece.text : covered + strlen(covered);
        REQUIRE(gap_end >= covered && motet_trim(covered, (size_t)(gap_end - covered)).n_bytes == 0);
        if (!piece.n_bytes) return;
        REQUIRE(is_utf8(piece.text, piece.n_bytes));
        covered = piece.text + piece.n_bytes;
    }
}

bool fuzz_tokenizer(const char *bytes, size_t n_bytes)
{
    const char *text = bytes;
    size_t n_text = n_bytes;
    json_decref(fuzz_next_json(&text, &n_text));
    motet_tokenizer *own = NULL;
    if (text > bytes && !OK(motet_tokenizer_from_json(bytes, n_bytes - n_text, "the input", &own, &fuzz_error)))
        return false;
    bool is_done = true;
    for (unsigned flags = 0; flags <= (MOTET_TOKENIZE_MARKERS | MOTET_TOKENIZE_LOWERCASE); flags++)
        is_done &= tokenize(own ? own : sound_tokenizer(), !own, text, n_text, flags);
    motet_tokenizer_close(own);

    char *string = allocated(strndup(text, n_text));
    if (is_done) cut_into_pieces(string);
    free(string);
    return is_done;
}
