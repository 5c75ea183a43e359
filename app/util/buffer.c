#include "util/buffer.h"

#include "util/params.h"

#include <openssl/evp.h>
#include <stdarg.h>
#include <stdio.h>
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
    char *text;
    va_list args;
    va_start(args, format);
    int length = vasprintf(&text, format, args);
    va_end(args);
    buffer_add(b, allocated(length < 0 ? NULL : text), (size_t)length);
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

json_t *base64_encode(const void *bytes, size_t n_bytes)
{
    char *text = zeroed((n_bytes + 2) / 3 * 4 + 1, 1);
    EVP_EncodeBlock((unsigned char *)text, bytes, (int)n_bytes);
    json_t *json = allocated(json_string_nocheck(text));
    free(text);
    return json;
}

/* OpenSSL's decoders take a dash for the end of the text, or pad the bytes with zeros. */
bool base64_decode(const char *text, buffer *b)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    uint8_t values[256] = {0}; /* Each is one more than its digit's. */
    for (size_t i = 0; digits[i]; i++) values[(uint8_t)digits[i]] = (uint8_t)(i + 1);

    size_t n_bytes = b->n_bytes;
    buffer_extend(b, strlen(text) / 4 * 3 + 2);
    unsigned bits = 0, n_bits = 0;
    for (; values[(uint8_t)*text] || *text == '\n' || *text == '\r'; text++) {
        if (!values[(uint8_t)*text]) continue;
        bits = bits << 6 | (values[(uint8_t)*text] - 1U);
        if ((n_bits += 6) >= 8) b->bytes[n_bytes++] = (char)(bits >> (n_bits -= 8));
    }
    buffer_cut(b, n_bytes);
    return n_bits != 6 && !text[strspn(text, "=\r\n")];
}
