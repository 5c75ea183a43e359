#include "util/base64.h"

#include <openssl/evp.h>
#include <stdlib.h>
#include <string.h>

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
