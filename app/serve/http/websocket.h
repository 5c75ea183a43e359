/* A WebSocket that carries JSON, framed by wslay. It runs on its connection's thread. */
#pragma once

#include "serve/http/exchange.h"

typedef struct websocket websocket;

typedef struct {
    void (*open)(websocket *socket, void *user);
    void (*receive)(const char *text, size_t n_bytes, void *user);
    /* Does a little of what the exchange's bell rang for. Returns whether there may be more. */
    bool (*pump)(void *user);
    /* Whether the client has reason to be silent, and whether it should be made to wait. */
    bool (*is_busy)(void *user);
    bool (*is_full)(void *user);
    /* The server is about to close the socket, for the reason in the exchange's problem. */
    void (*farewell)(void *user);
} websocket_handlers;

/* Answers the request. `protocol` is chosen if the client offers it. */
motet_status websocket_accept(exchange *x, const char *protocol, const websocket_handlers *handlers, void *user);
/* Takes the JSON. */
void websocket_send(websocket *socket, json_t *message);
