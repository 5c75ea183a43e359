/* What the server keeps: one SQLite database, and a folder for each song. docs/server.md gives the format. Any thread
 * may call these. */
#pragma once

#include "serve/settings.h"

typedef struct store store;

/* Only one server has a folder at a time. Close the store even after a failure. */
motet_status store_open(const serve_settings *settings, store **kept, motet_error *err);
const char *store_folder(const store *kept);
/* Runs one statement. Takes `values`, a list for its question marks, which may be NULL. *rows, unless `rows` is NULL,
 * is a list of objects, and is yours even after a failure. */
motet_status store_query(store *kept, const char *sql, json_t *values, json_t **rows, motet_error *err);
/* The same for the first row alone, or NULL if there is none. */
motet_status store_query_one(store *kept, const char *sql, json_t *values, json_t **row, motet_error *err);
void store_close(store *kept);

/* Such as song_ and 32 random digits. Yours. */
char *store_new_id(const char *kind);
/* Seconds since 1970. */
double store_now(void);
/* When something that was last used then will go, unless the limit on size takes it first. */
json_t *store_expiry(const store *kept, double used_at);

/* Of one of a song's files, or with a NULL name of its folder. Yours. */
char *store_song_path(const store *kept, const char *id, const char *name);
double store_song_bytes(const store *kept, const char *id);
motet_status store_delete_song(store *kept, const char *id, motet_error *err);
/* After a deletion: the journal still holds what was deleted. */
void store_erase_traces(store *kept);
/* Deletes finished songs and conversations that are past the age or the total size, the oldest first. Says how
 * long it took to find them. */
motet_status store_expire(store *kept, double *search_s, motet_error *err);
