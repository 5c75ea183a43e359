#include "serve/http/guard.h"

#include <arpa/inet.h>
#include <microhttpd.h>
#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <stdlib.h>
#include <string.h>

#define KEY_PROTOCOL "openai-insecure-api-key."

/* ---- Hosts. An authority is HOST[:PORT], with an IPv6 address in brackets. ---- */

/* Empty if what follows the host is not a port. Yours. */
static char *host_of(const char *authority)
{
    const char *bracket = *authority == '[' ? strchr(authority, ']') : NULL;
    const char *end = bracket ? bracket + 1 : authority + strcspn(authority, ":");
    bool has_sound_end = !*end || (*end == ':' && !end[1 + strspn(end + 1, "0123456789")]);
    int length = has_sound_end ? (int)(end - authority) - (bracket ? 2 : 0) : 0;
    return format_text("%.*s", length, bracket ? authority + 1 : authority);
}

static bool is_allowed(const serve_settings *settings, const char *authority)
{
    char *host = host_of(authority);
    bool is_so = false;
    for (size_t i = 0; i < json_array_size(settings->allowed_hosts); i++) {
        const char *allowed = json_string_value(json_array_get(settings->allowed_hosts, i));
        is_so |= strcasecmp(allowed, authority) == 0 || strcasecmp(allowed, host) == 0;
    }
    free(host);
    return is_so;
}

/* An address cannot be made to point elsewhere, as a name can. */
static bool is_our_own(const serve_settings *settings, bool is_loopback, const char *authority)
{
    char *host = host_of(authority);
    struct in_addr v4;
    struct in6_addr v6;
    bool is_so = strcasecmp(host, "localhost") == 0 || strcasecmp(host, settings->host) == 0 ||
                 (inet_pton(AF_INET, host, &v4) == 1 && (!is_loopback || ntohl(v4.s_addr) >> 24 == IN_LOOPBACKNET)) ||
                 (inet_pton(AF_INET6, host, &v6) == 1 && (!is_loopback || IN6_IS_ADDR_LOOPBACK(&v6)));
    free(host);
    return is_so;
}

static const char *past(const char *text, const char *start)
{
    return text && strncasecmp(text, start, strlen(start)) == 0 ? text + strlen(start) : NULL;
}

motet_status guard_check_source(const serve_settings *settings, bool is_loopback, request_source from, problem *p)
{
    if (!from.host || !(is_our_own(settings, is_loopback, from.host) || is_allowed(settings, from.host)))
        return FAULT(p, FAULT_FOREIGN,
                     "this server does not go by the name in the Host header; if that is its name or a proxy's, start "
                     "it with --allow-host NAME");
    const char *page = past(from.origin, "https://") ? past(from.origin, "https://") : past(from.origin, "http://");
    bool is_ours = from.origin ? page && (strcasecmp(page, from.host) == 0 || is_allowed(settings, page))
                               : !from.fetch_site || same_text(from.fetch_site, "same-origin") ||
                                     same_text(from.fetch_site, "none");
    if (is_ours) return MOTET_OK;
    return FAULT(p, FAULT_FOREIGN,
                 "a web page from elsewhere may not use this server; if the page is the server's own, behind a proxy, "
                 "start it with --allow-host NAME");
}

/* ---- Keys ---- */

/* Compares digests, so that the time taken tells nothing of the key, not even its length. */
static bool is_the_key(const char *key, const char *given)
{
    unsigned char digests[2][SHA256_DIGEST_LENGTH];
    if (!given) return false;
    SHA256((const unsigned char *)key, strlen(key), digests[0]);
    SHA256((const unsigned char *)given, strlen(given), digests[1]);
    return CRYPTO_memcmp(digests[0], digests[1], sizeof *digests) == 0;
}

/* A protocol's name cannot hold every character, so the key may be percent-encoded. */
static bool protocols_hold(const char *key, const char *protocols)
{
    char *copy = format_text("%s", protocols ? protocols : ""), *rest = copy;
    bool is_so = false;
    for (char *word; (word = strsep(&rest, ", \t"));) {
        is_so |= is_the_key(key, past(word, KEY_PROTOCOL));
        MHD_http_unescape(word);
        is_so |= is_the_key(key, past(word, KEY_PROTOCOL));
    }
    free(copy);
    return is_so;
}

motet_status guard_check_key(const char *key, const char *authorization, const char *api_key, const char *protocols,
                             problem *p)
{
    if (!key || is_the_key(key, past(authorization, "Bearer ")) || is_the_key(key, api_key) ||
        protocols_hold(key, protocols))
        return MOTET_OK;
    return FAULT(p, FAULT_NO_KEY, "%s; send the server's as Authorization: Bearer KEY",
                 authorization || api_key ? "the API key is wrong" : "an API key is needed");
}

bool header_lists(const char *header, const char *word)
{
    for (const char *at = header; at && *(at += strspn(at, ", \t")); at += strcspn(at, ", \t"))
        if (strcspn(at, ", \t") == strlen(word) && past(at, word)) return true;
    return false;
}
