/* UTF-8 text. */
#pragma once

#include "base/memory.h"

typedef MOTET_LIST(char) motet_text;

/* Keeps a NUL after the text, outside the count. False if memory is short. */
bool motet_text_append(motet_text *text, const char *bytes, size_t n_bytes);
bool motet_text_append_string(motet_text *text, const char *string);

/* The character at *at, which moves past it; or -1, moving one byte, if it is not valid. */
int32_t motet_utf8_next(const char *bytes, size_t n_bytes, size_t *at);
const char *motet_skip_byte_order_mark(const char *text);
/* Appends a text as Python reads one from a file, with LF for CRLF and CR; and less any byte-order mark. */
bool motet_text_append_lines(motet_text *text, const char *lines);

/* How many bytes at the start are valid UTF-8: n_bytes if all are. */
size_t motet_utf8_valid_length(const char *bytes, size_t n_bytes);
/* Appends valid UTF-8 as Python's str.lower gives it. */
bool motet_text_append_lowercase(motet_text *text, const char *bytes, size_t n_bytes);
/* Appends valid UTF-8 in Normalization Form C, as `tokenizers` gives it. */
bool motet_text_append_nfc(motet_text *text, const char *bytes, size_t n_bytes);
/* Moves the whole characters of `pending` to the end of `whole`, with U+FFFD for bytes that can be in none, and for
 * NUL. An unfinished character stays pending, unless these are the `last` bytes. */
bool motet_text_take_whole(motet_text *pending, bool last, motet_text *whole);
