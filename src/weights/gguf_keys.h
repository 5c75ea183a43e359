/* GGUF metadata, checked: ggml's own getters abort on a missing key or another type. Each of these returns false, or
 * NULL, and leaves its output alone. */
#pragma once

#include <gguf.h>

/* Any integer type, or a bool. */
bool motet_gguf_integer(const struct gguf_context *gguf, const char *key, int64_t *value);
/* A float or an integer. */
bool motet_gguf_number(const struct gguf_context *gguf, const char *key, double *value);
const char *motet_gguf_string(const struct gguf_context *gguf, const char *key);
/* An array of strings: read them with gguf_get_arr_str(gguf, *key_id, i). */
bool motet_gguf_strings(const struct gguf_context *gguf, const char *key, int64_t *key_id, size_t *count);
/* An array of exactly that type, which is not a string. */
const void *motet_gguf_array(const struct gguf_context *gguf, const char *key, enum gguf_type type, size_t *count);
