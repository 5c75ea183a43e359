/* /v1/songs, and /v1/sound-generation, which waits for one. */
#include "media/containers.h"
#include "serve/http/schema.h"
#include "serve/kept/production.h"
#include "serve/routes/routes.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <sndfile.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { WATCH_MS = 100, READ_BYTES = 1 << 16, MAX_WATCHERS = 128 };
#define HEARTBEAT_S 15.0

typedef struct {
    exchange *x;
    char *id;
    json_t *song; /* As it last was. */
    bool is_to_be_deleted;
    double sent_at;
    int live;
    off_t n_read;
    SNDFILE *decoder; /* Of `live`, if that is the finished file. */
    SF_INFO shape;
} watch;

static void clear(void *kept)
{
    watch *w = kept;
    if (w->is_to_be_deleted) studio_delete(w->x->server->songs, w->id, &(problem){0});
    if (w->decoder) sf_close(w->decoder);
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

static void stop_watching(void *kept)
{
    (*(server **)kept)->n_watchers--;
}

/* Watchers take no place in the queue, and must not take all the connections. */
static motet_status admit_watcher(exchange *x)
{
    *(server **)exchange_keep(x, sizeof(server *), stop_watching) = x->server;
    if (++x->server->n_watchers <= MAX_WATCHERS) return MOTET_OK;
    return X_FAULT(x, FAULT_UNAVAILABLE, "%d clients are watching songs, which is the limit; poll /v1/songs instead",
                   MAX_WATCHERS);
}

motet_status answer_song_events(exchange *x)
{
    TRY(admit_watcher(x));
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
    return *descriptor < 0 ? FAIL(w->x->err, MOTET_IO, "cannot read the song's file: %s", strerror(cause)) : MOTET_OK;
}

static const char *format_of(const watch *w)
{
    return member_text(json_object_get(w->song, "request"), "format");
}

static motet_status open_audio(const watch *w, int *descriptor)
{
    if (!has_status(w, "done")) return not_there(w, "audio file");
    char *name = format_text("song.%s", format_of(w));
    motet_status status = open_file(w, name, descriptor);
    free(name);
    return status;
}

/* Takes the descriptor. */
static motet_status send_file(const watch *w, const char *extension, int descriptor)
{
    exchange_set_header(w->x, "Content-Disposition", "attachment; filename=\"song-%.0f.%s\"",
                        member_number(json_object_get(w->song, "request"), "seed"), extension);
    return reply_file(w->x, content_type_of(extension), descriptor);
}

static motet_status send_audio(const watch *w)
{
    int descriptor;
    TRY(open_audio(w, &descriptor));
    return send_file(w, format_of(w), descriptor);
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
    return send_file(w, "codes.npy", descriptor);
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

static motet_status pass_on_decoded(exchange *x, void *user)
{
    watch *w = user;
    int16_t samples[READ_BYTES / sizeof(int16_t)];
    if (!w->n_read++) {
        buffer header = wav_stream_header(w->shape.channels, w->shape.samplerate, "");
        buffer_add(&x->out, header.bytes, header.n_bytes);
        buffer_free(&header);
    }
    sf_count_t count =
        w->shape.channels * sf_readf_short(w->decoder, samples, (sf_count_t)COUNT(samples) / w->shape.channels);
    for (sf_count_t i = 0; i < count; i++) samples[i] = (int16_t)htole16((uint16_t)samples[i]);
    buffer_add(&x->out, samples, (size_t)count * sizeof *samples);
    return count ? MOTET_OK : MOTET_DONE;
}

/* A listener gets the same kind of stream, however late it comes. */
static motet_status stream_finished(watch *w)
{
    TRY(open_audio(w, &w->live));
    w->decoder = sf_open_fd(w->live, SFM_READ, &w->shape, false);
    if (!w->decoder) return FAIL(w->x->err, MOTET_IO, "the song's file is damaged; render it again from its codes");
    return reply_stream(w->x, content_type_of("wav"), pass_on_decoded, w);
}

motet_status answer_song_stream(exchange *x)
{
    watch *w = watch_new(x, x->operand);
    TRY(admit_watcher(x));
    for (;;) {
        TRY(look(w));
        if (has_status(w, "done")) return stream_finished(w);
        if (song_has_ended(w->song)) return not_there(w, "sound");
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
    return request;
}

/* LocalAI's are all texts, and may be for any of its models, so those that mean nothing here are passed over. */
static motet_status add_params(exchange *x, json_t *request)
{
    const json_t *schema = schema_named(x->server->api, "SongRequest");
    const char *key;
    json_t *value;
    json_object_foreach (json_object_get(x->fields, "params"), key, value) {
        const json_t *field = json_object_get(json_object_get(schema, "properties"), key);
        if (!field) continue;
        json_object_set_new(request, key,
                            json_is_string(value)
                                ? schema_read_text(field, json_string_value(value), json_string_length(value))
                                : json_incref(value));
    }
    if (schema_check(x->server->api, schema, request, &x->problem) == MOTET_OK) return MOTET_OK;
    x->problem.kind = FAULT_BY_STATUS;
    return error_prefix(x->err, "params"), MOTET_BAD_INPUT;
}

motet_status answer_sound_generation(exchange *x)
{
    json_t *request = song_request(x->fields), *song = NULL;
    motet_status status = add_params(x, request);
    if (status == MOTET_OK) status = studio_submit(x->server->songs, request, true, &song, &x->problem);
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
