/* Splits a multipart/form-data body. libmicrohttpd's parser misses names that are not in quotes, as .NET sends them,
 * and takes whatever follows the boundary in the header for part of it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum { MULTIPART_MAX_HEADER_BYTES = 1 << 14 };

/* Return false to stop. */
typedef bool (*multipart_taker)(void *user, const char *name, const char *bytes, size_t n_bytes);

/* False if the body is damaged or cut short, or if `take` stopped. */
bool multipart_split(const char *content_type, const char *body, size_t n_bytes, multipart_taker take, void *user);
