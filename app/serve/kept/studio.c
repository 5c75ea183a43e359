/* The studio's thread: starting songs, ending them, and going on after a crash. */
#include "serve/kept/studio_parts.h"
#include "serve/log.h"
#include "util/threads.h"

#include <math.h>
#include <stdlib.h>
#include <unistd.h>

enum { MOST_CRASHES = 3, REST_MS = 500, ROW_BYTES = 512 };
#define ROUNDS_S 1.0 /* Between looks for what has expired, and for models that were missing. */

static void log_trouble(motet_status status, const motet_error *err)
{
    if (status != MOTET_OK)
        log_event("error", "store.failed", json_pack("{so}", "message", text_to_json(err->message)));
}

production *studio_running_song(const studio *s, const char *id)
{
    for (size_t i = 0; i < s->n_running; i++)
        if (same_text(s->running[i].id, id)) return &s->running[i];
    return NULL;
}

/* ---- Ending ---- */

/* If this fails, the song's end stays in `unsaved`. */
static motet_status save_end(studio *s, const char *id, motet_error *err)
{
    const json_t *end = json_object_get(s->unsaved, id);
    json_t *values = json_pack("[s O O O O? O I]", id, json_object_get(end, "status"), json_object_get(end, "finished"),
                               json_object_get(end, "error"), json_object_get(end, "seconds"),
                               json_object_get(end, "ended"), (json_int_t)store_song_bytes(s->kept, id) + ROW_BYTES);
    TRY(store_query(s->kept,
                    "UPDATE songs SET status = ?2, finished = ?3, error = ?4, seconds = coalesce(?5, seconds), "
                    "ended = coalesce(?6, ended), bytes = ?7 + length(request) WHERE id = ?1",
                    allocated(values), NULL, err));
    json_object_del(s->unsaved, id);
    return MOTET_OK;
}

static motet_status save_ends(studio *s, motet_error *err)
{
    for (void *first; (first = json_object_iter(s->unsaved));) TRY(save_end(s, json_object_iter_key(first), err));
    return MOTET_OK;
}

motet_status studio_settle(studio *s, const char *id, production *song, const char *status, const char *error,
                           motet_error *err)
{
    bool has_ended = !same_text(status, "queued");
    const char *ended = !song ? NULL : song->was_refused ? "refused" : member_text(song->take.record, "ended");
    json_t *end = allocated(json_pack(
        "{ss so so so* so}", "status", status, "finished", has_ended ? json_real(store_now()) : json_null(), "error",
        text_to_json(error), "seconds", song ? json_real(song->composed_s) : NULL, "ended", text_to_json(ended)));
    json_object_set_new(s->unsaved, id, end);
    log_event(error ? "error" : "info", "song",
              json_pack("{ss ss so*}", "id", id, "status", status, "message", error ? text_to_json(error) : NULL));
    if (song) {
        production_close(song);
        *song = s->running[--s->n_running];
    }
    s->has_news = true;
    bell_ring(s->bell);
    return save_ends(s, err);
}

static void conclude(studio *s, production *song, const char *status, const char *error)
{
    motet_error err, shown;
    char *folder = store_song_path(s->kept, song->id, "");
    error_write(&shown, "%s", error ? error : "");
    error_replace(&shown, folder, ""); /* Where the server keeps things is not for clients to know. */
    free(folder);
    log_trouble(studio_settle(s, song->id, song, status, error ? shown.message : NULL, &err), &err);
}

/* ---- Making ---- */

static motet_status start(studio *s, const json_t *row, served_model *model, motet_error *err)
{
    const char *id = member_text(row, "id");
    json_t *found;
    motet_error why = {"its request is damaged; submit it again"};
    if (store_query_one(s->kept, "UPDATE songs SET status = 'running', error = NULL WHERE id = ? RETURNING request",
                        json_pack("[s]", id), &found, &why) != MOTET_OK)
        return studio_settle(s, id, NULL, "failed", why.message, err);
    json_t *request = found ? json_loads(member_text(found, "request"), 0, NULL) : NULL;
    production *song = &s->running[s->n_running++];
    *song = (production){.id = format_text("%s", id), .goes_alone = member_number(row, "crashes") > 0};
    log_event("info", "song", json_pack("{ss ss}", "id", id, "status", "running"));
    job_order order = {.model = model, .task = "sing", .urgency = URGENCY_PATIENT, .bell = s->bell};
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
        if (json_object_get(s->unsaved, member_text(row, "id"))) continue;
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
        if (is_round) log_trouble(save_ends(s, &err), &err);
        if (looks) log_trouble(start_what_fits(s, &err), &err);
        bool had_event = advance_songs(s);
        pthread_mutex_unlock(&s->lock);
        if (!had_event) bell_wait(s->bell, REST_MS);
    }
    pthread_mutex_lock(&s->lock);
    while (s->n_running) conclude(s, s->running, "queued", NULL);
    log_trouble(save_ends(s, &err), &err);
    pthread_mutex_unlock(&s->lock);
    return NULL;
}

/* ---- Opening and closing ---- */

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
            status =
                studio_settle(s, member_text(row, "id"), NULL, "failed",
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
                  .unsaved = allocated(json_object()),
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
    json_decref(s->unsaved);
    free(s);
}
