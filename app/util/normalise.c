/* utf8proc sorts a run of accents in quadratic time, so it gets the text in pieces. */
#include "util/normalise.h"

#include "util/buffer.h"

#include <stdlib.h>

enum { USUAL_BYTES = 64, MOST_BYTES = 256 };

/* It ends between graphemes, unless one is far longer than any language has. */
static ssize_t piece_length(const uint8_t *text)
{
    ssize_t length = 0;
    for (int32_t before = 0, code; text[length] && length < MOST_BYTES; before = code) {
        ssize_t n_bytes = utf8proc_iterate(text + length, -1, &code);
        if (length >= USUAL_BYTES && utf8proc_grapheme_break(before, code)) break;
        length += n_bytes > 0 ? n_bytes : 1;
    }
    return length;
}

char *normalised(const char *text, utf8proc_option_t options, utf8proc_custom_func respell)
{
    buffer whole = {0};
    buffer_extend(&whole, 0);
    for (const uint8_t *at = (const uint8_t *)text; *at;) {
        uint8_t *piece;
        ssize_t length = piece_length(at);
        ssize_t n_bytes =
            utf8proc_map_custom(at, length, &piece, options | UTF8PROC_STABLE | UTF8PROC_COMPOSE, respell, NULL);
        if (n_bytes == UTF8PROC_ERROR_NOMEM) allocated(NULL);
        if (n_bytes > 0) buffer_add(&whole, piece, (size_t)n_bytes);
        free(piece);
        at += length;
    }
    return whole.bytes;
}
