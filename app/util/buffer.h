/* Bytes that grow. Start one zeroed. Once anything has been added, a NUL follows them. */
#pragma once

#include "util/util.h"

typedef struct {
    char *bytes;
    size_t n_bytes, capacity;
} buffer;

/* Returns the new bytes, to be filled in. */
void *buffer_extend(buffer *b, size_t n_bytes) __attribute__((returns_nonnull));
void buffer_add(buffer *b, const void *bytes, size_t n_bytes);
void buffer_print(buffer *b, const char *format, ...) APP_PRINTF(2);
/* On a line of its own, unless it is NULL or empty. */
void buffer_add_line(buffer *b, const char *text);
/* On one line. Takes the JSON. */
void buffer_add_json(buffer *b, json_t *json);
/* Keeps the first bytes. */
void buffer_cut(buffer *b, size_t n_bytes);
/* Never NULL. */
const char *buffer_text(const buffer *b) __attribute__((returns_nonnull));
/* Leaves it empty, and fit for use. */
void buffer_free(buffer *b);
