#include "util/buffer.h"

#include "util/params.h"

#include <stdlib.h>
#include <string.h>

void *buffer_extend(buffer *b, size_t n_bytes)
{
    size_t n_before = b->n_bytes;
    if (!b->bytes || n_before + n_bytes >= b->capacity) {
        b->capacity = n_before + n_before / 2 + n_bytes + 1;
        b->bytes = allocated(realloc(b->bytes, b->capacity));
    }
    b->bytes[b->n_bytes += n_bytes] = '\0';
    return b->bytes + n_before;
}

void buffer_add(buffer *b, const void *bytes, size_t n_bytes)
{
    if (n_bytes) memcpy(buffer_extend(b, n_bytes), bytes, n_bytes);
}

void buffer_print(buffer *b, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *text = format_text_list(format, args);
    va_end(args);
    buffer_add(b, text, strlen(text));
    free(text);
}

void buffer_add_line(buffer *b, const char *text)
{
    if (text && *text) buffer_print(b, "%s%s", b->n_bytes ? "\n" : "", text);
}

static int add_piece(const char *bytes, size_t n_bytes, void *b)
{
    buffer_add(b, bytes, n_bytes);
    return 0;
}

void buffer_add_json(buffer *b, json_t *json)
{
    json_dump_callback(allocated(json), add_piece, b,
                       JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(JSON_DIGITS));
    json_decref(json);
}

void buffer_cut(buffer *b, size_t n_bytes)
{
    if (n_bytes < b->n_bytes) b->bytes[b->n_bytes = n_bytes] = '\0';
}

const char *buffer_text(const buffer *b)
{
    return b->bytes ? b->bytes : "";
}

void buffer_free(buffer *b)
{
    free(b->bytes);
    *b = (buffer){0};
}
