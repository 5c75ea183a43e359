/* Stands in for libmicrohttpd and for WebSocket framing, so that the whole server can be called with no socket. */
#pragma once

#include "util/buffer.h"

typedef struct {
    const char *method, *path;
    json_t *headers, *query; /* Objects of texts. */
    const char *body;
    size_t n_body;
    json_t *events; /* To send, if the answer is a WebSocket. A text goes as it is, and anything else as JSON. */
} wire_request;

typedef struct {
    int status;
    bool is_json, has_hung_up; /* The client leaves if the work is long. */
    buffer body;               /* Or the WebSocket's messages, one on each line. */
} wire_answer;

/* To the server that daemon_start was last given. The answer's body is yours. */
wire_answer wire_send(const wire_request *request);
