/* Jansson reads each token into a buffer that starts at 16 bytes and doubles. If that cannot grow, it drops a byte and
 * goes on, to a wrong value or a crash. So a text is read as ["FILLER",TEXT], whose filler does all the growing. */
#include "base/json.h"

#include "base/memory.h"

#include <errno.h>
#include <string.h>

enum { FILLER, LAST_OF_FILLER, COMMA, TEXT, CLOSING, N_PIECES };

typedef struct {
    struct {
        const char *bytes;
        size_t n_bytes;
    } pieces[N_PIECES];
    int at;
} stream;

static size_t longest_token(const char *text, size_t n_bytes)
{
    size_t longest = 0;
    bool is_in_string = false;
    for (size_t i = 0, start = 0; i < n_bytes; i++) {
        if (text[i] == '"') is_in_string = !is_in_string;
        else if (is_in_string) i += text[i] == '\\';
        else if (text[i] <= ' ' || text[i] == ',' || text[i] == ':') start = i;
        longest = MOTET_MAX(longest, i + 1 - start);
    }
    return longest;
}

static size_t next_bytes(void *buffer, size_t room, void *user)
{
    stream *s = user;
    while (s->at < N_PIECES && s->pieces[s->at].n_bytes == 0) s->at++;
    /* The filler's last byte needs no allocation, unless the buffer is stuck at a smaller size. */
    if (s->at == N_PIECES || (s->at == COMMA && errno == ENOMEM)) return 0;
    errno = 0;
    size_t n_bytes = MOTET_MIN(room, s->pieces[s->at].n_bytes);
    memcpy(buffer, s->pieces[s->at].bytes, n_bytes);
    s->pieces[s->at].bytes += n_bytes;
    s->pieces[s->at].n_bytes -= n_bytes;
    return n_bytes;
}

motet_status motet_json_read(const char *text, size_t n_bytes, size_t flags, json_t **json, json_error_t *why,
                             motet_error *err)
{
    *json = NULL;
    size_t buffer_bytes = 32;
    for (size_t needed = longest_token(text, n_bytes) + 2; buffer_bytes < needed;) buffer_bytes *= 2;
    size_t n_filling = buffer_bytes / 4 * 3;
    char *filler = motet_alloc(n_filling, 1);
    if (!filler) return MOTET_OUT_OF_MEMORY(err);
    memset(filler, ' ', n_filling);
    filler[0] = '[', filler[1] = '"';
    stream s = {.pieces = {{filler, n_filling}, {" ", 1}, {"\",", 2}, {text, n_bytes}, {"]", 1}}};
    json_t *pair = json_load_callback(next_bytes, &s, flags, NULL), *value = json_array_get(pair, 1);
    bool is_short = !pair && errno == ENOMEM; /* Jansson itself gives no reason, or blames the text. */
    if (json_array_size(pair) == 2 && (json_is_object(value) || json_is_array(value))) *json = json_incref(value);
    json_decref(pair);
    motet_free(filler);
    if (is_short) return MOTET_OUT_OF_MEMORY(err);
    if (!*json && why) json_decref(json_loadb(text, n_bytes, flags, why)); /* For words about the text as it is. */
    return MOTET_OK;
}

/* json_dumps leaves out a key that it has no room for. */
char *motet_json_text(const json_t *json, size_t flags)
{
    size_t n_bytes = json_dumpb(json, NULL, 0, flags);
    char *text = n_bytes ? motet_alloc(n_bytes + 1, 1) : NULL;
    if (text && json_dumpb(json, text, n_bytes, flags) == n_bytes) return text;
    motet_free(text);
    return NULL;
}
