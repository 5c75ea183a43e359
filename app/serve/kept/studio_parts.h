/* What the studio's thread and the requests' threads share. */
#pragma once

#include "serve/kept/production.h"
#include "serve/kept/studio.h"

#include <pthread.h>

struct studio {
    const serve_settings *settings;
    store *kept;
    catalog *models;
    runner *engine;
    int bell;
    pthread_t thread;
    atomic_bool is_stopping;

    pthread_mutex_t lock; /* For the rest, and for every change of a song's status. */
    production *running;
    size_t n_running;
    bool has_news;   /* A song may be ready to start. */
    json_t *unsaved; /* By id, the last columns of songs whose end the disk had no room to record. */
};

/* Hold the lock for both. The first gives NULL if that song is not running. */
production *studio_running_song(const studio *s, const char *id);
/* Gives a song its last status, or "queued" to go on later. `song` is NULL if it was not running. */
motet_status studio_settle(studio *s, const char *id, production *song, const char *status, const char *error,
                           motet_error *err);
