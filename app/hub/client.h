/* Requests to the hub: its token, redirects, stalls, retries and refusals. */
#pragma once

#include "hub/hub.h"
#include "hub/repo.h"
#include "hub/settings.h"

#include <curl/curl.h>

typedef struct {
    const hub_options *options;
    hub_settings settings;
    CURL *curl; /* Made at the first request, since most runs need none. */
    struct curl_slist *headers;
    const char *activity; /* With the bytes done and in all, for the progress callback. */
    int64_t n_done, n_total;
} hub_client;

/* Takes bytes that belong at `offset` in the body. That is where the last ones ended, or 0 to start again. */
typedef motet_status (*hub_sink)(void *user, int64_t offset, const char *bytes, size_t n_bytes, motet_error *err);

typedef struct {
    const char *route; /* What follows the endpoint. */
    hub_sink take;     /* NULL asks only for the headers. */
    void *user;
    bool resumable;
    int64_t offset; /* How much of the body the sink has. It advances. */

    /* The answer. The hash and size are the hub's word on a file: empty and -1 if it gave none. */
    long code;
    char hash[HUB_SHA256_DIGITS + 1];
    int64_t n_bytes;
} hub_request;

/* Tries again after faults that may pass. "Not found" is MOTET_BAD_INPUT; other refusals are MOTET_IO. */
motet_status hub_client_send(hub_client *client, hub_request *request, motet_error *err);
/* *json is yours. */
motet_status hub_client_get_json(hub_client *client, const char *route, json_t **json, motet_error *err);
/* Tells the progress callback, which may cancel. */
motet_status hub_client_report(const hub_client *client, motet_error *err);
motet_status hub_client_wait(const hub_client *client, double seconds, motet_error *err);
void hub_client_free(hub_client *client);

/* Where the hub serves a file's bytes. Yours. */
char *hub_file_route(const hub_repo *repo, const char *file_name);
