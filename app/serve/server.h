/* The server's parts, and its life. docs/architecture.md says which thread owns what. */
#pragma once

#include "serve/kept/studio.h"
#include "serve/metrics.h"

#include <pthread.h>

typedef struct {
    const serve_settings *settings;
    char *url;
    bool is_loopback;
    json_t *api; /* The OpenAPI file. Threads share it, so copy its parts: Jansson's counts of references would race. */
    catalog *models;
    runner *engine;
    store *kept;
    studio *songs;
    metrics *counts;
    struct MHD_Daemon *daemon;
    struct deadlines *arrivals;

    atomic_bool is_stopping; /* No new work is taken. */
    int last_bell;           /* Rung, and left so, when the requests under way have had their time. */
    atomic_size_t n_working, n_watchers, n_held_bytes;
    pthread_mutex_t picture_lock; /* One is decoded at a time, which bounds the memory for it. */
} server;

/* Listens. Close the server even after a failure. */
motet_status server_open(server *s, const serve_settings *settings, motet_error *err);
/* Puts songs back in the queue, and gives other requests a few seconds to finish. */
void server_close(server *s);
