/* Cutting and joining prose, in any script. All text is valid UTF-8. */
#pragma once

#include "text/unicode.h"

/* A text of up to this many characters is never cut. */
enum { MOTET_PIECE_CHARACTERS = 200 };

typedef struct {
    const char *text; /* With no blank at either end. */
    size_t n_bytes;   /* 0 when nothing is left. */
} motet_piece;

/* The next piece to speak, from *text, which moves past it: as many whole sentences as fit. One that is much too long
 * is cut at a clause, or else at a word. `is_whole` says that nothing has been cut from the text yet. */
motet_piece motet_next_piece(const char **text, bool is_whole);
size_t motet_count_characters(const char *text, size_t n_bytes);
bool motet_ends_sentence(const motet_text *text);
/* Whether two stretches of prose need a space between them. `before` is the first one's last character, or 0. */
bool motet_needs_space(int32_t before, const char *after);
/* 0 for an empty text. */
int32_t motet_last_character(const motet_text *text);
/* Without the blanks at either end. */
motet_piece motet_trim(const char *text, size_t n_bytes);
/* Likewise, as a string within the text, which it overwrites with a NUL. "" if nothing is left. */
const char *motet_trim_in_place(motet_text *text);
