/* /v1/songs, and /v1/sound-generation, which waits for one. */
#include "serve/kept/production.h"
#include "serve/routes/routes.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { WATCH_MS = 100, READ_BYTES = 1 << 16 };
#define HEARTBEAT_S 15.0

typedef struct {
    exchange *x;
    char *id;
    json_t *song; /* As it last was. */
    bool is_to_be_deleted;
    double sent_at;
    int live;
    off_t n_read;
} watch;

static void clear(void *kept)
{
    watch *w = kept;
    if (w->is_to_be_deleted) studio_delete(w->x->server->songs, w->id, &(problem){0});
    if (w->live >= 0) close(w->live);
    json_decref(w->song);
    free(w->id);
}

static watch *watch_new(exchange *x, const char *id)
{
    watch *w = exchange_keep(x, sizeof *w, clear);
    *w = (watch){.x = x, .id = format_text("%s", id), .live = -1};
    return w;
}

static motet_status look(watch *w)
{
    json_decref(w->song);
    return studio_find(w->x->server->songs, w->id, &w->song, &w->x->problem);
}

static bool has_status(const watch *w, const char *status)
{
    return same_text(member_text(w->song, "status"), status);
}

static motet_status pause_for_news(watch *w, int timeout_ms)
{
    if (!w->x->server->is_stopping) return exchange_wait(w->x, timeout_ms);
    w->is_to_be_deleted = false;
    return X_FAULT(w->x, FAULT_UNAVAILABLE, "the server is stopping; once it is back, the song goes on as /v1/songs/%s",
                   w->id);
}

/* ---- The job ---- */

motet_status answer_song_submit(exchange *x)
{
    json_t *song;
    TRY(studio_submit(x->server->songs, x->fields, false, &song, &x->problem));
    exchange_set_header(x, "Location", "songs/%s", member_text(song, "id")); /* Relative, for a proxy's sake. */
    return reply_json(x, 202, song);
}

motet_status answer_song_list(exchange *x)
{
    json_t *songs;
    TRY(studio_list(x->server->songs, member_text(x->query, "after"), list_limit(x) + 1, &songs, &x->problem));
    return reply_list(x, songs, list_limit(x));
}

motet_status answer_song(exchange *x)
{
    json_t *song;
    TRY(studio_find(x->server->songs, x->operand, &song, &x->problem));
    return reply_json(x, 200, song);
}

motet_status answer_song_cancel(exchange *x)
{
    TRY(studio_cancel(x->server->songs, x->operand, &x->problem));
    return answer_song(x);
}

motet_status answer_song_delete(exchange *x)
{
    TRY(studio_delete(x->server->songs, x->operand, &x->problem));
    return reply_deleted(x, "song");
}

static motet_status report_change(exchange *x, void *user)
{
    watch *w = user;
    if (w->song) TRY(pause_for_news(w, WATCH_MS));
    json_t *before = json_incref(w->song);
    motet_status status = look(w);
    bool is_news = !json_equal(before, w->song);
    json_decref(before);
    TRY(status);
    if (is_news) exchange_add_event(x, json_incref(w->song));
    else if (clock_seconds() > w->sent_at + HEARTBEAT_S) buffer_print(&x->out, ":\n\n"); /* Or a proxy would hang up. */
    if (x->out.n_bytes) w->sent_at = clock_seconds();
    return song_has_ended(w->song) ? MOTET_DONE : MOTET_OK;
}

motet_status answer_song_events(exchange *x)
{
    return reply_stream(x, EVENT_STREAM, report_change, watch_new(x, x->operand));
}

/* ---- Its files ---- */

static motet_status not_there(const watch *w, const char *what)
{
    const char *error = has_status(w, "failed") ? member_text(w->song, "error") : NULL;
    return X_FAULT(w->x, FAULT_NOT_NOW, "the song has no %s, since its status is %s%s%s", what,
                   member_text(w->song, "status"), error ? ": " : "", error ? error : "");
}

static motet_status open_file(const watch *w, const char *name, int *descriptor)
{
    char *path = store_song_path(w->x->server->kept, w->id, name);
    *descriptor = open(path, O_RDONLY | O_CLOEXEC);
    int cause = errno;
    free(path);
    if (*descriptor < 0 && cause == ENOENT) return not_there(w, strstr(name, "codes") ? "codes" : "audio file");
    if (*descriptor < 0) return FAIL(w->x->err, MOTET_IO, "cannot read the song's file: %s", strerror(cause));
    exchange_set_header(w->x, "Content-Disposition", "attachment; filename=\"song-%.0f%s\"",
                        member_number(json_object_get(w->song, "request"), "seed"), strchr(name, '.'));
    return MOTET_OK;
}

static motet_status send_audio(const watch *w)
{
    const char *format = member_text(json_object_get(w->song, "request"), "format");
    if (!has_status(w, "done")) return not_there(w, "audio file");
    char *name = format_text("song.%s", format);
    int descriptor;
    motet_status status = open_file(w, name, &descriptor);
    free(name);
    return status == MOTET_OK ? reply_file(w->x, content_type_of(format), descriptor) : status;
}

motet_status answer_song_audio(exchange *x)
{
    watch *w = watch_new(x, x->operand);
    TRY(look(w));
    return send_audio(w);
}

motet_status answer_song_codes(exchange *x)
{
    watch *w = watch_new(x, x->operand);
    int descriptor;
    TRY(look(w));
    TRY(open_file(w, SONG_CODES_FILE, &descriptor));
    return reply_file(x, content_type_of(SONG_CODES_FILE), descriptor);
}

/* The song's end counts only if it was seen before a read that gave nothing. */
static motet_status pass_on_sound(exchange *x, void *user)
{
    watch *w = user;
    ssize_t n = pread(w->live, buffer_extend(&x->out, READ_BYTES), READ_BYTES, w->n_read);
    buffer_cut(&x->out, n > 0 ? (size_t)n : 0);
    w->n_read += (off_t)x->out.n_bytes;
    if (n < 0) return FAIL(x->err, MOTET_IO, "cannot read the song's sound: %s", strerror(errno));
    if (n > 0) return MOTET_OK;
    if (song_has_ended(w->song)) return has_status(w, "done") ? MOTET_DONE : not_there(w, "more sound");
    TRY(pause_for_news(w, WATCH_MS));
    return look(w);
}

motet_status answer_song_stream(exchange *x)
{
    watch *w = watch_new(x, x->operand);
    for (;;) {
        TRY(look(w));
        if (song_has_ended(w->song)) return send_audio(w);
        if ((w->live = studio_listen(x->server->songs, w->id)) >= 0)
            return reply_stream(x, content_type_of("wav"), pass_on_sound, w);
        TRY(pause_for_news(w, WATCH_MS));
    }
}

/* ---- LocalAI's route ---- */

/* Its fields, as those of /v1/songs. Yours. */
static json_t *song_request(const json_t *fields)
{
    static const char *const renamed[][2] = {{"model", "model"},
                                             {"model_id", "model"},
                                             {"text", "tags"},
                                             {"caption", "tags"},
                                             {"lyrics", "lyrics"},
                                             {"duration_seconds", "max_seconds"},
                                             {"prompt_influence", "temperature"},
                                             {"seed", "seed"},
                                             {"response_format", "format"}};
    json_t *request = allocated(json_pack("{ss}", "format", "wav"));
    for (size_t i = 0; i < COUNT(renamed); i++) {
        json_t *value = json_object_get(fields, renamed[i][0]);
        if (value && !same_text(json_string_value(value), "")) json_object_set(request, renamed[i][1], value);
    }
    if (json_is_true(json_object_get(fields, "instrumental"))) json_object_del(request, "lyrics");
    json_object_update(request, json_object_get(fields, "params"));
    return request;
}

motet_status answer_sound_generation(exchange *x)
{
    json_t *request = song_request(x->fields), *song;
    motet_status status = studio_submit(x->server->songs, request, true, &song, &x->problem);
    json_decref(request);
    TRY(status);
    watch *w = watch_new(x, member_text(song, "id"));
    w->song = song;
    w->is_to_be_deleted = true;
    for (int pause_ms = 2; !song_has_ended(w->song); pause_ms += pause_ms < WATCH_MS) {
        TRY(pause_for_news(w, pause_ms));
        TRY(look(w));
    }
    /* The library says what a request asks too much of, such as the context, only once the model is loaded. */
    if (has_status(w, "failed"))
        return FAIL(x->err, same_text(member_text(w->song, "ended"), "refused") ? MOTET_BAD_INPUT : MOTET_FAILED, "%s",
                    member_text(w->song, "error"));
    exchange_set_header(x, "X-Motet-Seed", "%.0f", member_number(json_object_get(w->song, "request"), "seed"));
    return send_audio(w);
}
