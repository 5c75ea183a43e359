/* The queue of songs, which outlives the process. A thread of its own makes them. Any other may call these.
 * Songs come back as the JSON that the routes give, which is yours. */
#pragma once

#include "serve/engine/runner.h"
#include "serve/kept/store.h"

typedef struct studio studio;

/* Goes on with the songs that the last server left. */
motet_status studio_open(const serve_settings *settings, store *kept, catalog *models, runner *engine, studio **s,
                         motet_error *err);
/* Puts the songs under way back in the queue, with their codes saved, and starts no more. NULL is allowed. */
void studio_stop(studio *s);
void studio_close(studio *s);

/* `request` has passed its schema. A song that `is_awaited` is not listed and does not expire, until the next start. */
motet_status studio_submit(studio *s, const json_t *request, bool is_awaited, json_t **song, problem *p);
motet_status studio_find(studio *s, const char *id, json_t **song, problem *p);
/* The newest first, from the one before `after` unless that is NULL. */
motet_status studio_list(studio *s, const char *after, size_t limit, json_t **songs, problem *p);
/* Cancelling a song that has ended changes nothing. */
motet_status studio_cancel(studio *s, const char *id, problem *p);
motet_status studio_delete(studio *s, const char *id, problem *p);
/* A descriptor for the WAV that grows while a song is made, to be read by offset; or -1 if it has none now. Yours. */
int studio_listen(studio *s, const char *id);
/* How many songs have each status. Yours. */
json_t *studio_counts(studio *s);

bool song_has_ended(const json_t *song);
