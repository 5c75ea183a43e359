/* Bytes as text, for JSON. */
#pragma once

#include "util/buffer.h"

/* Yours. */
json_t *base64_encode(const void *bytes, size_t n_bytes);
/* Adds the bytes. Line breaks are passed over, and padding may be left out. False if it is not base64. */
bool base64_decode(const char *text, buffer *b);
