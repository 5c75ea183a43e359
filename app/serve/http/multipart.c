#include "serve/http/multipart.h"

#include "util/util.h"

#include <stdlib.h>
#include <string.h>

#define DISPOSITION "\r\nContent-Disposition:"
enum { MAX_BOUNDARY_BYTES = 256 };

/* Of a header such as `form-data; filename="a;b"; name=file`, which ends with its line. NULL if it has none. Yours. */
static char *parameter_of(const char *header, const char *key)
{
    for (const char *at = header + strcspn(header, ";\r"); *at == ';'; at += strcspn(at, ";\r")) {
        at += 1 + strspn(at + 1, " \t");
        bool is_wanted = strncasecmp(at, key, strlen(key)) == 0 && at[strlen(key)] == '=';
        at += strcspn(at, "=;\r");
        if (*at != '=') continue;
        bool is_quoted = *++at == '"';
        const char *start = at += is_quoted;
        while (*at && !strchr(is_quoted ? "\"\r" : "; \t\r", *at))
            at += 1 + (is_quoted && at[0] == '\\' && at[1] == '"');
        if (is_wanted) return allocated(strndup(start, (size_t)(at - start)));
    }
    return NULL;
}

/* A part begins with the line break that ends its boundary's line. */
static bool take_part(const char *part, size_t n_bytes, multipart_taker take, void *user)
{
    size_t n_searched = n_bytes < MULTIPART_MAX_HEADER_BYTES ? n_bytes : MULTIPART_MAX_HEADER_BYTES;
    const char *gap = memmem(part, n_searched, "\r\n\r\n", 4);
    char *headers = gap ? allocated(strndup(part, (size_t)(gap - part))) : NULL;
    const char *line = headers ? strcasestr(headers, DISPOSITION) : NULL;
    char *name = line ? parameter_of(line + strlen(DISPOSITION), "name") : NULL;
    bool goes_on = name && take(user, name, gap + 4, n_bytes - (size_t)(gap + 4 - part));
    free(name);
    free(headers);
    return goes_on;
}

/* `mark` is the boundary with the line break and the dashes before it. The first needs no line break. */
static bool split_at(const char *mark, const char *body, const char *end, multipart_taker take, void *user)
{
    size_t n_mark = strlen(mark);
    const char *at = memmem(body, (size_t)(end - body), mark + 2, n_mark - 2);
    for (at = at ? at + n_mark - 2 : end; end - at >= 2;) {
        if (at[0] == '-' && at[1] == '-') return true;
        const char *next = memmem(at, (size_t)(end - at), mark, n_mark);
        if (!next || !take_part(at, (size_t)(next - at), take, user)) return false;
        at = next + n_mark;
    }
    return false;
}

bool multipart_split(const char *content_type, const char *body, size_t n_bytes, multipart_taker take, void *user)
{
    char *boundary = parameter_of(content_type, "boundary");
    char *mark =
        boundary && *boundary && strlen(boundary) <= MAX_BOUNDARY_BYTES ? format_text("\r\n--%s", boundary) : NULL;
    bool is_sound = mark && split_at(mark, body, body + n_bytes, take, user);
    free(mark);
    free(boundary);
    return is_sound;
}
