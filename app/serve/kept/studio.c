#include "serve/kept/studio.h"

#include "serve/kept/production.h"
#include "serve/log.h"
#include "util/params.h"
#include "util/threads.h"

#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_CRASHES = 3, REST_MS = 500, ROW_BYTES = 512 };
#define ROUNDS_S 1.0 /* Between looks for what has expired, and for models that were missing. */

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
    bool has_news; /* A song may be ready to start. */
};

static void log_trouble(motet_status status, const motet_error *err)
{
    if (status != MOTET_OK)
        log_event("error", "store.failed", json_pack("{so}", "message", text_to_json(err->message)));
}

static production *running_song(const studio *s, const char *id)
{
    for (size_t i = 0; i < s->n_running; i++)
        if (same_text(s->running[i].id, id)) return &s->running[i];
    return NULL;
}

/* ---- Ending ---- */

/* `status` may also be "queued", to go on later. `song` is NULL if it was not running. */
static motet_status settle(studio *s, const char *id, production *song, const char *status, const char *error,
                           motet_error *err)
{
    bool has_ended = !same_text(status, "queued");
    const char *ended = !song ? NULL : song->was_refused ? "refused" : member_text(song->take.record, "ended");
    json_t *values = allocated(json_pack("[s s o o o o]", id, status, has_ended ? json_real(store_now()) : json_null(),
                                         text_to_json(error), song ? json_real(song->composed_s) : json_null(),
                                         text_to_json(ended)));
    log_event(error ? "error" : "info", "song",
              json_pack("{ss ss so*}", "id", id, "status", status, "message", error ? text_to_json(error) : NULL));
    if (song) {
        production_close(song);
        *song = s->running[--s->n_running];
    }
    s->has_news = true;
    bell_ring(s->bell);
    json_array_append_new(
        values,
        json_integer((json_int_t)store_song_bytes(s->kept, json_string_value(json_array_get(values, 0))) + ROW_BYTES));
    return store_query(s->kept,
                       "UPDATE songs SET status = ?2, finished = ?3, error = ?4, seconds = coalesce(?5, seconds), "
                       "ended = coalesce(?6, ended), bytes = ?7 + length(request) WHERE id = ?1",
                       values, NULL, err);
}

static void conclude(studio *s, production *song, const char *status, const char *error)
{
    motet_error err, shown;
    char *folder = store_song_path(s->kept, song->id, "");
    error_write(&shown, "%s", error ? error : "");
    error_replace(&shown, folder, ""); /* Where the server keeps things is not for clients to know. */
    free(folder);
    log_trouble(settle(s, song->id, song, status, error ? shown.message : NULL, &err), &err);
}

/* ---- The studio's thread ---- */

static motet_status start(studio *s, const json_t *row, served_model *model, motet_error *err)
{
    const char *id = member_text(row, "id");
    json_t *found;
    TRY(store_query_one(s->kept, "UPDATE songs SET status = 'running', error = NULL WHERE id = ? RETURNING request",
                        json_pack("[s]", id), &found, err));
    json_t *request = found ? json_loads(member_text(found, "request"), 0, NULL) : NULL;
    production *song = &s->running[s->n_running++];
    *song = (production){.id = format_text("%s", id), .goes_alone = member_number(row, "crashes") > 0};
    log_event("info", "song", json_pack("{ss ss}", "id", id, "status", "running"));
    job_order order = {.model = model, .task = "sing", .urgency = URGENCY_PATIENT, .bell = s->bell};
    motet_error why = {"its request is damaged; submit it again"};
    if (!member_text(request, "format") || production_start(song, s->kept, s->engine, order, request, &why) != MOTET_OK)
        conclude(s, song, "failed", why.message);
    json_decref(request);
    json_decref(found);
    return MOTET_OK;
}

/* A song that was running at a crash goes alone, so that another is not blamed for its next one. One whose model is not
 * served waits for a server that has it. */
static motet_status start_what_fits(studio *s, motet_error *err)
{
    json_t *rows;
    motet_status status = store_query(
        s->kept, "SELECT id, model, crashes FROM songs WHERE status = 'queued' ORDER BY number", NULL, &rows, err);
    for (size_t i = 0; status == MOTET_OK && i < json_array_size(rows) && (double)s->n_running < s->settings->n_songs;
         i++) {
        const json_t *row = json_array_get(rows, i);
        served_model *model;
        problem p = {0};
        if (catalog_find(s->models, member_text(row, "model"), NEED_SONG, &model, &p) != MOTET_OK)
            status = store_query(s->kept, "UPDATE songs SET error = ?2 WHERE id = ?1 AND error IS NOT ?2",
                                 json_pack("[so]", member_text(row, "id"), text_to_json(p.error.message)), NULL, err);
        else if (s->n_running && (s->running->goes_alone || member_number(row, "crashes") > 0)) break;
        else status = start(s, row, model, err);
    }
    json_decref(rows);
    return status;
}

/* Returns whether any had an event. */
static bool advance_songs(studio *s)
{
    bool had_any = false, had_event;
    for (size_t i = s->n_running; i--; had_any |= had_event) {
        motet_error err;
        motet_status status = production_advance(&s->running[i], &had_event, &err);
        if (status != MOTET_OK)
            conclude(s, &s->running[i], status == MOTET_DONE ? "done" : "failed",
                     status == MOTET_DONE ? NULL : err.message);
    }
    return had_any;
}

static void *run(void *user)
{
    studio *s = user;
    motet_error err;
    for (double next_round = 0; !s->is_stopping;) {
        bool is_round = clock_seconds() >= next_round;
        if (is_round) {
            /* Deleting does not count: a longer pause would leave more to delete, and so on without end. */
            double search_s;
            log_trouble(store_expire(s->kept, &search_s, &err), &err);
            next_round = clock_seconds() + fmax(ROUNDS_S, 20 * search_s);
        }
        pthread_mutex_lock(&s->lock);
        bool looks = s->has_news || is_round;
        s->has_news = false;
        if (looks) log_trouble(start_what_fits(s, &err), &err);
        bool had_event = advance_songs(s);
        pthread_mutex_unlock(&s->lock);
        if (!had_event) bell_wait(s->bell, REST_MS);
    }
    pthread_mutex_lock(&s->lock);
    while (s->n_running) conclude(s, s->running, "queued", NULL);
    pthread_mutex_unlock(&s->lock);
    return NULL;
}

/* A song that is "running" now was so when a server died. */
static motet_status recover(studio *s, motet_error *err)
{
    json_t *rows, *row;
    size_t i;
    TRY(store_query(s->kept, "UPDATE songs SET is_awaited = 0 WHERE is_awaited", NULL, NULL, err));
    TRY(store_query(s->kept, "UPDATE songs SET status = 'queued', crashes = crashes + 1 WHERE status = 'running'", NULL,
                    NULL, err));
    motet_status status = store_query(s->kept, "SELECT id FROM songs WHERE status = 'queued' AND crashes >= ?",
                                      json_pack("[i]", MOST_CRASHES), &rows, err);
    json_array_foreach (rows, i, row)
        if (status == MOTET_OK)
            status = settle(s, member_text(row, "id"), NULL, "failed",
                            "the server died three times while making this song; it may need more memory than there "
                            "is, so try --low-memory or a shorter song",
                            err);
    json_decref(rows);
    return status;
}

motet_status studio_open(const serve_settings *settings, store *kept, catalog *models, runner *engine, studio **opened,
                         motet_error *err)
{
    studio *s = *opened = zeroed(1, sizeof *s);
    *s = (studio){.settings = settings,
                  .kept = kept,
                  .models = models,
                  .engine = engine,
                  .bell = bell_new(),
                  .is_stopping = true};
    s->running = zeroed((size_t)settings->n_songs, sizeof *s->running);
    pthread_mutex_init(&s->lock, NULL);
    TRY(recover(s, err));
    s->is_stopping = false;
    s->thread = thread_start(run, s);
    return MOTET_OK;
}

void studio_stop(studio *s)
{
    if (!s || atomic_exchange(&s->is_stopping, true)) return;
    bell_ring(s->bell);
    pthread_join(s->thread, NULL);
}

void studio_close(studio *s)
{
    if (!s) return;
    studio_stop(s);
    pthread_mutex_destroy(&s->lock);
    close(s->bell);
    free(s->running);
    free(s);
}

/* ---- For requests ---- */

bool song_has_ended(const json_t *song)
{
    return !same_text(member_text(song, "status"), "queued") && !same_text(member_text(song, "status"), "running");
}

static json_t *describe(const studio *s, const json_t *row)
{
    const production *song = running_song(s, member_text(row, "id"));
    json_t *request = json_loads(member_text(row, "request"), 0, NULL);
    double finished = member_number(row, "finished"), seconds = song ? song->composed_s : member_number(row, "seconds");
    double playable = song ? song->playable_s : same_text(member_text(row, "status"), "done") ? seconds : 0;
    return allocated(json_pack("{sO ss sO sO sI so so so sf sf sO sO sO so}", "id", json_object_get(row, "id"),
                               "object", "song", "status", json_object_get(row, "status"), "model",
                               json_object_get(row, "model"), "created_at", (json_int_t)member_number(row, "created"),
                               "finished_at", finished ? json_integer((json_int_t)finished) : json_null(), "expires_at",
                               finished ? store_expiry(s->kept, finished) : json_null(), "stage",
                               text_to_json(song ? song->stage : NULL), "seconds", round(1000 * seconds) / 1000,
                               "playable_seconds", round(1000 * playable) / 1000, "ended",
                               json_object_get(row, "ended"), "error", json_object_get(row, "error"), "crashes",
                               json_object_get(row, "crashes"), "request", request ? request : json_object()));
}

static motet_status find(studio *s, const char *id, json_t **song, problem *p)
{
    json_t *row;
    *song = NULL;
    TRY(store_query_one(s->kept, "SELECT * FROM songs WHERE id = ?", json_pack("[o]", text_to_json(id)), &row,
                        &p->error));
    if (!row) return FAULT(p, FAULT_NOT_FOUND, "there is no song with that id; it may have expired or been deleted");
    *song = describe(s, row);
    json_decref(row);
    return MOTET_OK;
}

/* With all that a later server must not choose afresh. Yours, even after a failure. */
static motet_status complete_request(const json_t *request, json_t **complete, motet_error *err)
{
    motet_params *params;
    *complete =
        allocated(json_pack("{ss ss sI}", "title", "", "format", "flac", "seed", (json_int_t)(uint32_t)random_bits()));
    json_object_update(*complete, (json_t *)request);
    json_object_del(*complete, "model");
    motet_status status = song_params(*complete, &params, err);
    static const char *const names[] = {"lyrics", "tags", "seed", "max-seconds"};
    for (size_t i = 0; status == MOTET_OK && i < COUNT(names); i++) {
        char *key = param_key(param_find("sing", names[i]));
        json_object_set_new(*complete, key, param_to_json(params, param_find("sing", names[i])));
        free(key);
    }
    motet_params_free(params);
    return status;
}

static motet_status enqueue(studio *s, const served_model *model, const json_t *request, bool is_awaited, json_t **song,
                            problem *p)
{
    json_t *row;
    TRY(store_query_one(s->kept, "SELECT count(*) AS n FROM songs WHERE status IN ('queued', 'running')", NULL, &row,
                        &p->error));
    bool is_full = member_number(row, "n") >= s->settings->max_queue;
    json_decref(row);
    if (is_full)
        return FAULT(p, FAULT_BUSY,
                     "%.0f songs are waiting, which is the limit; try again when one is done, or cancel one",
                     s->settings->max_queue);
    char *id = store_new_id("song"), *text = allocated(json_dumps(request, JSON_COMPACT));
    motet_status status = store_query(
        s->kept, "INSERT INTO songs (id, status, model, created, is_awaited, request) VALUES (?, 'queued', ?, ?, ?, ?)",
        json_pack("[ssfbs]", id, model->name, store_now(), is_awaited, text), NULL, &p->error);
    if (status == MOTET_OK) status = find(s, id, song, p);
    s->has_news = true;
    bell_ring(s->bell);
    free(text);
    free(id);
    return status;
}

motet_status studio_submit(studio *s, const json_t *request, bool is_awaited, json_t **song, problem *p)
{
    served_model *model;
    json_t *complete;
    *song = NULL;
    TRY(catalog_find(s->models, member_text(request, "model"), NEED_SONG, &model, p));
    motet_status status = complete_request(request, &complete, &p->error);
    pthread_mutex_lock(&s->lock);
    if (status == MOTET_OK) status = enqueue(s, model, complete, is_awaited, song, p);
    pthread_mutex_unlock(&s->lock);
    json_decref(complete);
    return status;
}

motet_status studio_find(studio *s, const char *id, json_t **song, problem *p)
{
    pthread_mutex_lock(&s->lock);
    motet_status status = find(s, id, song, p);
    pthread_mutex_unlock(&s->lock);
    return status;
}

motet_status studio_list(studio *s, const char *after, size_t limit, json_t **songs, problem *p)
{
    json_t *rows = NULL, *last = NULL;
    pthread_mutex_lock(&s->lock);
    motet_status status = after ? find(s, after, &last, p) : MOTET_OK;
    if (status == MOTET_OK)
        status = store_query(s->kept,
                             "SELECT * FROM songs WHERE +is_awaited = 0 AND number < coalesce((SELECT number FROM "
                             "songs WHERE id = ?), 1e18) ORDER BY number DESC LIMIT ?",
                             json_pack("[s?I]", after, (json_int_t)limit), &rows, &p->error);
    *songs = status == MOTET_OK ? allocated(json_array()) : NULL;
    for (size_t i = 0; *songs && i < json_array_size(rows); i++)
        json_array_append_new(*songs, describe(s, json_array_get(rows, i)));
    pthread_mutex_unlock(&s->lock);
    json_decref(last);
    json_decref(rows);
    return status;
}

static motet_status withdraw(studio *s, const char *id, bool deletes, problem *p)
{
    json_t *song;
    pthread_mutex_lock(&s->lock);
    motet_status status = find(s, id, &song, p);
    if (status == MOTET_OK && !song_has_ended(song))
        status = settle(s, id, running_song(s, id), "cancelled", NULL, &p->error);
    if (status == MOTET_OK && deletes) status = store_delete_song(s->kept, id, &p->error);
    if (status == MOTET_OK && deletes) store_erase_traces(s->kept);
    pthread_mutex_unlock(&s->lock);
    json_decref(song);
    return status;
}

motet_status studio_cancel(studio *s, const char *id, problem *p)
{
    return withdraw(s, id, false, p);
}

motet_status studio_delete(studio *s, const char *id, problem *p)
{
    return withdraw(s, id, true, p);
}

int studio_listen(studio *s, const char *id)
{
    pthread_mutex_lock(&s->lock);
    const production *song = running_song(s, id);
    int descriptor = song && song->live ? fcntl(song->live->descriptor, F_DUPFD_CLOEXEC, 0) : -1;
    pthread_mutex_unlock(&s->lock);
    return descriptor;
}

json_t *studio_counts(studio *s)
{
    json_t *counts = allocated(
               json_pack("{si si si si si}", "queued", 0, "running", 0, "done", 0, "failed", 0, "cancelled", 0)),
           *rows, *row;
    size_t i;
    store_query(s->kept, "SELECT status, count(*) AS n FROM songs GROUP BY status", NULL, &rows, NULL);
    json_array_foreach (rows, i, row) json_object_set(counts, member_text(row, "status"), json_object_get(row, "n"));
    json_decref(rows);
    return counts;
}
