/* JSON from and to text. Use these, not Jansson's own calls, which go wrong without a sign when memory is short. */
#pragma once

#include "base/error.h"

#include <jansson.h>

/* Fails only for lack of memory. *json is NULL if the text is no object or array; `why`, unless NULL, then says why. */
motet_status motet_json_read(const char *text, size_t n_bytes, size_t flags, json_t **json, json_error_t *why,
                             motet_error *err);
/* Yours. NULL if memory is short, or `json` is NULL. */
char *motet_json_text(const json_t *json, size_t flags);
