/* What routes ask of the studio, on their own threads. */
#include "serve/kept/studio_parts.h"
#include "util/params.h"
#include "util/threads.h"

#include <fcntl.h>
#include <math.h>
#include <stdlib.h>

bool song_has_ended(const json_t *song)
{
    return !same_text(member_text(song, "status"), "queued") && !same_text(member_text(song, "status"), "running");
}

static json_t *describe(const studio *s, json_t *row)
{
    json_object_update(row, json_object_get(s->unsaved, member_text(row, "id")));
    const production *song = studio_running_song(s, member_text(row, "id"));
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
        status = studio_settle(s, id, studio_running_song(s, id), "cancelled", NULL, &p->error);
    if (song && deletes) status = store_delete_song(s->kept, id, &p->error); /* Even if its end found the disk full. */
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
    const production *song = studio_running_song(s, id);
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
