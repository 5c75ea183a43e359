/* What motet serve was told. docs/server.md has the defaults. */
#pragma once

#include "util/util.h"

typedef struct {
    const char *host, *api_key, *state; /* The last two may be NULL. */
    json_t *allowed_hosts, *models;     /* Lists of texts: HOST[:PORT], and [NAME=]MODEL. */
    motet_params *engine, *model;
    bool is_quiet;
    /* All doubles, so that one table can read and check them. */
    double port, memory_bytes; /* The second is 0 for a share of the device's. */
    double n_jobs, n_songs, max_queue;
    double max_body_bytes, max_audio_s, max_pixels, idle_s, wait_s;
    double keep_days, keep_bytes;
    double realtime_hz;
} serve_settings;
