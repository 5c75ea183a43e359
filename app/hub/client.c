#include "hub/client.h"

#include "cli/console.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>

/* Tries in a row that bring nothing new. The pauses between them double from a quarter of a second. */
enum { TRIES = 3, RESUMABLE_TRIES = 6, MAX_REDIRECTS = 10, MAX_JSON_BYTES = 64 << 20 };

char *hub_file_route(const hub_repo *repo, const char *file_name)
{
    return format_text("%s/resolve/%s/%s", repo->id, repo->commit, file_name);
}

motet_status hub_client_report(const hub_client *client, motet_error *err)
{
    const hub_options *options = client->options;
    if (!options->report) return MOTET_OK;
    bool go_on = options->report(options->user, client->activity, (double)client->n_done, (double)client->n_total);
    return go_on ? MOTET_OK : CANCELLED(err);
}

motet_status hub_client_wait(const hub_client *client, double seconds, motet_error *err)
{
    for (double end = clock_seconds() + seconds; clock_seconds() < end;) {
        TRY(hub_client_report(client, err));
        nanosleep(&(struct timespec){.tv_nsec = 50000000}, NULL);
    }
    return MOTET_OK;
}

/* ---- One try ---- */

typedef struct {
    hub_client *client;
    hub_request *request;
    double heard_at;
    bool body_began, stalled;
    bool linked_hash, linked_size; /* The hub itself described the file, so what its storage says does not count. */
    motet_status status;           /* Why a callback stopped the transfer. */
    motet_error *err;
} attempt;

static const char *header_value(const char *line, const char *name)
{
    size_t length = strlen(name);
    return strncasecmp(line, name, length) == 0 ? line + length + strspn(line + length, " \t") : NULL;
}

static void read_etag(const char *etag, char hash[HUB_SHA256_DIGITS + 1])
{
    if (!strncmp(etag, "W/", 2)) etag += 2;
    etag += *etag == '"';
    snprintf(hash, HUB_SHA256_DIGITS + 1, "%.*s", (int)strcspn(etag, "\"\r\n"), etag);
}

static bool has_all_it_asked(const attempt *a)
{
    return !a->request->take && a->linked_hash && a->linked_size;
}

static size_t on_header(char *bytes, size_t size, size_t count, void *user)
{
    attempt *a = user;
    hub_request *request = a->request;
    char line[256];
    snprintf(line, sizeof line, "%.*s", (int)(size * count), bytes);
    a->heard_at = clock_seconds();

    const char *hash = header_value(line, "x-linked-etag:"), *n_bytes = header_value(line, "x-linked-size:");
    a->linked_hash |= hash != NULL;
    a->linked_size |= n_bytes != NULL;
    if (!a->linked_hash) hash = header_value(line, "etag:");
    if (!a->linked_size) n_bytes = header_value(line, "content-length:");
    if (hash) read_etag(hash, request->hash);
    if (n_bytes) request->n_bytes = strtoll(n_bytes, NULL, 10);
    return has_all_it_asked(a) ? 0 : size * count;
}

static size_t on_body(char *bytes, size_t size, size_t count, void *user)
{
    attempt *a = user;
    hub_request *request = a->request;
    if (!a->body_began) {
        curl_easy_getinfo(a->client->curl, CURLINFO_RESPONSE_CODE, &request->code);
        if (request->code != 206) request->offset = 0; /* A server is free to ignore Range. */
        a->body_began = true;
    }
    a->status = request->take(request->user, request->offset, bytes, size * count, a->err);
    if (a->status != MOTET_OK) return 0;
    request->offset += (int64_t)(size * count);
    a->heard_at = clock_seconds();
    return size * count;
}

/* libcurl calls this at least once a second, even when nothing arrives. */
static int on_tick(void *user, curl_off_t n_expected, curl_off_t n_received, curl_off_t n_to_send, curl_off_t n_sent)
{
    (void)n_expected, (void)n_received, (void)n_to_send, (void)n_sent;
    attempt *a = user;
    if (a->status == MOTET_OK) a->status = hub_client_report(a->client, a->err);
    a->stalled = clock_seconds() - a->heard_at > a->client->settings.stall_seconds;
    return a->status != MOTET_OK || a->stalled;
}

static void open_connection(hub_client *client)
{
    const hub_settings *settings = &client->settings;
    CURL *curl = client->curl = allocated(curl_easy_init());
    char *agent = format_text("motet/%s", motet_version());
    curl_easy_setopt(curl, CURLOPT_USERAGENT, agent);
    free(agent);
    if (settings->token) {
        /* libcurl leaves this header out once a redirect leads to another host. */
        char *header = format_text("Authorization: Bearer %s", settings->token);
        client->headers = allocated(curl_slist_append(NULL, header));
        curl_easy_setopt(curl, CURLOPT_HTTPHEADER, client->headers);
        free(header);
    }
    if (settings->ca_file) curl_easy_setopt(curl, CURLOPT_CAINFO, settings->ca_file);
    if (settings->ca_folder) curl_easy_setopt(curl, CURLOPT_CAPATH, settings->ca_folder);

    bool secure = !strncmp(settings->endpoint, "https:", 6);
#if CURL_AT_LEAST_VERSION(7, 85, 0)
    curl_easy_setopt(curl, CURLOPT_REDIR_PROTOCOLS_STR, secure ? "https" : "http,https");
#else
    curl_easy_setopt(curl, CURLOPT_REDIR_PROTOCOLS, (long)(CURLPROTO_HTTPS | (secure ? 0 : CURLPROTO_HTTP)));
#endif
    /* Under HTTP/2 a stalled connection would outlive its transfer, and serve the next try. */
    curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
    curl_easy_setopt(curl, CURLOPT_MAXREDIRS, (long)MAX_REDIRECTS);
    curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    curl_easy_setopt(curl, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, (long)CURL_MAX_READ_SIZE);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_tick);
}

static CURLcode perform(attempt *a)
{
    hub_request *request = a->request;
    CURL *curl = a->client->curl;
    char *url = format_text("%s/%s", a->client->settings.endpoint, request->route);
    char *range = request->resumable && request->offset ? format_text("%" PRId64 "-", request->offset) : NULL;
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_RANGE, range);
    curl_easy_setopt(curl, request->take ? CURLOPT_HTTPGET : CURLOPT_NOBODY, 1L);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, a);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, a);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, a);
    free(range);
    free(url);

    request->hash[0] = '\0';
    request->n_bytes = -1;
    CURLcode result = curl_easy_perform(curl);
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &request->code);
    return has_all_it_asked(a) ? CURLE_OK : a->stalled ? CURLE_OPERATION_TIMEDOUT : result;
}

/* ---- Failures ---- */

static bool is_certificate_fault(CURLcode result)
{
    return result == CURLE_PEER_FAILED_VERIFICATION || result == CURLE_SSL_CACERT_BADFILE;
}

static bool may_pass(CURLcode result, long code)
{
    if (result == CURLE_HTTP_RETURNED_ERROR) return code == 408 || code == 429 || code >= 500;
    return !is_certificate_fault(result) && result != CURLE_TOO_MANY_REDIRECTS &&
           result != CURLE_UNSUPPORTED_PROTOCOL && result != CURLE_URL_MALFORMAT;
}

static motet_status explain(const hub_client *client, CURLcode result, long code, motet_error *err)
{
    if (is_certificate_fault(result))
        return FAIL(err, MOTET_IO, "the hub's certificate cannot be trusted (%s); SSL_CERT_FILE names a CA bundle",
                    curl_easy_strerror(result));
    if (result == CURLE_OPERATION_TIMEDOUT)
        return FAIL(err, MOTET_IO, "the hub sent nothing for %g s; check the network and run this again",
                    client->settings.stall_seconds);
    if (result == CURLE_TOO_MANY_REDIRECTS)
        return FAIL(err, MOTET_IO, "the hub redirected over %d times; check HF_ENDPOINT and any proxy", MAX_REDIRECTS);
    if (result != CURLE_HTTP_RETURNED_ERROR)
        return FAIL(err, MOTET_IO, "the connection to the hub failed (%s); check the network and run this again",
                    curl_easy_strerror(result));
    if (code == 404) return REFUSE(err, "the hub has no such model, revision or file (HTTP 404)");
    if (code != 401 && code != 403)
        return FAIL(err, MOTET_IO, "the hub refused the request (HTTP %ld); try again later", code);
    return FAIL(
        err, MOTET_IO,
        "the hub refused access (HTTP %ld). Check the name; a private or gated model needs its terms accepted, and %s",
        code, client->settings.token ? "a token that is still valid" : "a token in HF_TOKEN");
}

motet_status hub_client_send(hub_client *client, hub_request *request, motet_error *err)
{
    if (client->settings.offline)
        return FAIL(err, MOTET_IO, "the hub's cache does not have it whole, and HF_HUB_OFFLINE is set");
    if (!client->curl) open_connection(client);
    int64_t furthest = request->offset;
    for (int n_failed = 0;;) {
        attempt a = {.client = client, .request = request, .heard_at = clock_seconds(), .err = err};
        CURLcode result = perform(&a);
        if (a.status != MOTET_OK || result == CURLE_OK) return a.status;

        bool advanced = request->resumable && request->offset > furthest;
        if (advanced) furthest = request->offset;
        n_failed = advanced ? 1 : n_failed + 1;
        if (!may_pass(result, request->code) || n_failed == (request->resumable ? RESUMABLE_TRIES : TRIES))
            return explain(client, result, request->code, err);
        TRY(hub_client_wait(client, 0.125 * (1 << n_failed), err));
    }
}

/* ---- JSON ---- */

static motet_status gather(void *user, int64_t offset, const char *bytes, size_t n_bytes, motet_error *err)
{
    char **text = user;
    if (offset + n_bytes > MAX_JSON_BYTES)
        return FAIL(err, MOTET_IO, "the hub's answer is over the limit of %d MB; check HF_ENDPOINT",
                    MAX_JSON_BYTES >> 20);
    *text = allocated(realloc(*text, offset + n_bytes));
    memcpy(*text + offset, bytes, n_bytes);
    return MOTET_OK;
}

motet_status hub_client_get_json(hub_client *client, const char *route, json_t **json, motet_error *err)
{
    char *text = NULL;
    hub_request request = {.route = route, .take = gather, .user = &text};
    motet_status status = hub_client_send(client, &request, err);
    *json = status == MOTET_OK && text
                ? json_loadb(text, request.offset, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, NULL)
                : NULL;
    free(text);
    if (status == MOTET_OK && !*json)
        return FAIL(err, MOTET_IO,
                    "the hub's answer is not JSON; check HF_ENDPOINT, and whether the network wants a login");
    return status;
}

void hub_client_free(hub_client *client)
{
    if (client->curl) curl_easy_cleanup(client->curl);
    curl_slist_free_all(client->headers);
    hub_settings_free(&client->settings);
}
