/* Who may use the server: not a web page from elsewhere, and nobody without the key. */
#pragma once

#include "serve/problem.h"
#include "serve/settings.h"

/* A request's headers. Any may be NULL. */
typedef struct {
    const char *host, *origin, *fetch_site;
} request_source;

/* A page elsewhere can reach a local server by a name that it controls, which shows in Host, or from the browser that
 * it runs in, which shows in the other two. */
motet_status guard_check_source(const serve_settings *settings, bool is_loopback, request_source from, problem *p);
/* `protocols` is Sec-WebSocket-Protocol, where a browser must put the key. Any may be NULL. */
motet_status guard_check_key(const char *key, const char *authorization, const char *api_key, const char *protocols,
                             problem *p);
/* Whether a list with commas in it, as headers have, has this word, in either case. */
bool header_lists(const char *header, const char *word);
