/* Reading the files that users name. "-" is standard input, which can be read once. */
#pragma once

#include "util/util.h"

enum { INPUT_MAX_BYTES = 16 << 20 };

/* What to call the file in a message. */
const char *input_name(const char *path);
/* The descriptor is yours to close. */
motet_status input_open(const char *path, int *descriptor, motet_error *err);
/* Whether more than this is left of a file, which then need not be read to be refused. False for a pipe. */
bool input_is_over(int descriptor, size_t max_bytes);
/* All of a file or a pipe, with a NUL after it. *bytes is yours. */
motet_status input_read(const char *path, char **bytes, size_t *n_bytes, motet_error *err);
/* For the few inputs that may be larger than INPUT_MAX_BYTES. */
motet_status input_read_up_to(const char *path, size_t max_bytes, char **bytes, size_t *n_bytes, motet_error *err);
/* All of it as UTF-8 with no BOM and no NUL. */
motet_status input_read_text(const char *path, char **text, motet_error *err);
/* Takes UTF-8, or UTF-16 in either byte order, each with or without a BOM. *text is yours. */
motet_status input_decode(const char *bytes, size_t n_bytes, char **text, motet_error *err);
/* The same for a caller that checks the text itself, piece by piece: what is damaged comes out as NULs or as bytes that
 * are not UTF-8, and a BOM stays. Yours. */
char *input_decode_unchecked(const char *bytes, size_t n_bytes, size_t *length);
