/* The table of routes, and those that run no model. */
#include "serve/routes/routes.h"

#include "serve/assets.h"
#include "serve/kept/conversations.h"
#include "serve/log.h"

#include <string.h>

enum { USUAL_LIST_LIMIT = 50 };

const char *content_type_of(const char *name)
{
    static const char *const types[][2] = {{"html", "text/html; charset=utf-8"},
                                           {"css", "text/css; charset=utf-8"},
                                           {"js", "text/javascript; charset=utf-8"},
                                           {"svg", "image/svg+xml"},
                                           {"json", "application/json"},
                                           {"text", "text/plain; charset=utf-8"},
                                           {"srt", "text/plain; charset=utf-8"},
                                           {"vtt", "text/vtt; charset=utf-8"},
                                           {"lrc", "text/plain; charset=utf-8"},
                                           {"wav", "audio/wav"},
                                           {"flac", "audio/flac"},
                                           {"mp3", "audio/mpeg"},
                                           {"ogg", "audio/ogg"},
                                           {"opus", "audio/ogg"},
                                           {"aac", "audio/aac"},
                                           {"pcm", "audio/pcm"}};
    const char *dot = strrchr(name, '.');
    for (size_t i = 0; i < COUNT(types); i++)
        if (same_text(dot ? dot + 1 : name, types[i][0])) return types[i][1];
    return "application/octet-stream";
}

size_t list_limit(const exchange *x)
{
    return json_object_get(x->query, "limit") ? (size_t)member_number(x->query, "limit") : USUAL_LIST_LIMIT;
}

motet_status reply_list(exchange *x, json_t *items, size_t limit)
{
    bool has_more = json_array_size(items) > limit;
    if (has_more) json_array_remove(items, limit);
    return reply_json(x, 200, json_pack("{ss so sb}", "object", "list", "data", items, "has_more", has_more));
}

motet_status reply_deleted(exchange *x, const char *kind)
{
    return reply_json(
        x, 200, json_pack("{ss so sb}", "id", x->operand, "object", json_sprintf("%s.deleted", kind), "deleted", true));
}

/* ---- The page ---- */

static motet_status send_asset(exchange *x, const char *name)
{
    const asset *file = asset_named(name);
    if (!file) return X_FAULT(x, FAULT_NOT_FOUND, "the page has no such file");
    exchange_set_header(
        x, "Content-Security-Policy",
        "default-src 'self'; img-src 'self' blob:; media-src 'self' blob:; object-src 'none'; base-uri 'none'; "
        "form-action 'none'; frame-ancestors 'none'");
    exchange_set_header(x, "Referrer-Policy", "same-origin");
    buffer_add(&x->out, file->bytes, file->n_bytes);
    return reply_bytes(x, 200, content_type_of(name));
}

static motet_status answer_page(exchange *x)
{
    return send_asset(x, "index.html");
}

static motet_status answer_asset(exchange *x)
{
    return send_asset(x, x->operand);
}

static motet_status answer_openapi(exchange *x)
{
    return send_asset(x, "openapi.json");
}

/* ---- For operators ---- */

static motet_status answer_health(exchange *x)
{
    return reply_json(x, 200, json_pack("{ss ss}", "status", "ok", "version", motet_version()));
}

static motet_status answer_ready(exchange *x)
{
    const server *s = x->server;
    if (s->is_stopping) return X_FAULT(x, FAULT_UNAVAILABLE, "the server is stopping");
    if ((double)s->n_working >= s->settings->max_queue)
        return X_FAULT(x, FAULT_UNAVAILABLE, "the server's queue is full");
    return answer_health(x);
}

static motet_status answer_metrics(exchange *x)
{
    const server *s = x->server;
    buffer *out = &x->out;
    metrics_write_requests(s->counts, out);
    metric_write(out, "motet_requests_under_way", "Those that count against --max-queue.", (double)s->n_working);
    metric_write(out, "motet_upload_bytes", "What requests hold of bodies, recordings and pictures.",
                 (double)s->n_held_bytes);
    runner_write_metrics(s->engine, out);
    metric_write_each(out, "motet_model_loaded", "1 if the model is in memory.", "model", catalog_residents(s->models));
    metric_write_each(out, "motet_songs", "The songs that are kept.", "status", studio_counts(s->songs));
    metric_write(out, "motet_log_lines_dropped_total", "Lines that standard error had no room for.",
                 (double)log_n_dropped());
    return reply_bytes(x, 200, "text/plain; version=0.0.4; charset=utf-8");
}

/* ---- Models and conversations ---- */

static motet_status answer_models(exchange *x)
{
    return reply_list(x, catalog_list(x->server->models), SIZE_MAX);
}

static motet_status answer_model(exchange *x)
{
    json_t *list = catalog_list(x->server->models), *found = NULL;
    for (size_t i = 0; i < json_array_size(list); i++)
        if (same_text(member_text(json_array_get(list, i), "id"), x->operand))
            found = json_incref(json_array_get(list, i));
    json_decref(list);
    return found ? reply_json(x, 200, found)
                 : X_FAULT(x, FAULT_NO_MODEL, "this server has no model of that name; GET /v1/models lists them");
}

static motet_status answer_conversations(exchange *x)
{
    json_t *list;
    motet_status status =
        conversations_list(x->server->kept, member_text(x->query, "after"), list_limit(x) + 1, &list, x->err);
    if (status == MOTET_OK) return reply_list(x, list, list_limit(x));
    json_decref(list);
    return status;
}

static motet_status answer_conversation_delete(exchange *x)
{
    TRY(conversation_delete(x->server->kept, x->operand, &x->problem));
    return reply_deleted(x, "conversation");
}

const route routes[] = {
    {"POST", "/v1/audio/transcriptions", answer_transcription, ROUTE_WORKS},
    {"POST", "/v1/audio/translations", answer_translation, ROUTE_WORKS},
    {"POST", "/v1/audio/speech", answer_speech, ROUTE_WORKS},
    {"GET", "/v1/audio/voices", answer_voices, ROUTE_KEYED},
    {"POST", "/v1/chat/completions", answer_chat, ROUTE_WORKS},
    {"GET", "/v1/chat/conversations", answer_conversations, ROUTE_KEYED},
    {"DELETE", "/v1/chat/conversations/{id}", answer_conversation_delete, ROUTE_KEYED},
    {"GET", "/v1/realtime", answer_realtime, ROUTE_WORKS},
    {"POST", "/v1/segment", answer_segment, ROUTE_WORKS},
    {"POST", "/v1/sound-generation", answer_sound_generation, ROUTE_WORKS},
    {"POST", "/v1/songs", answer_song_submit, ROUTE_WORKS},
    {"GET", "/v1/songs", answer_song_list, ROUTE_KEYED},
    {"GET", "/v1/songs/{id}", answer_song, ROUTE_KEYED},
    {"DELETE", "/v1/songs/{id}", answer_song_delete, ROUTE_KEYED},
    {"POST", "/v1/songs/{id}/cancel", answer_song_cancel, ROUTE_KEYED},
    {"GET", "/v1/songs/{id}/events", answer_song_events, ROUTE_KEYED},
    {"GET", "/v1/songs/{id}/stream", answer_song_stream, ROUTE_KEYED},
    {"GET", "/v1/songs/{id}/audio", answer_song_audio, ROUTE_KEYED},
    {"GET", "/v1/songs/{id}/codes", answer_song_codes, ROUTE_KEYED},
    {"GET", "/v1/models", answer_models, ROUTE_KEYED},
    {"GET", "/v1/models/{model}", answer_model, ROUTE_KEYED},
    {"GET", "/metrics", answer_metrics, ROUTE_KEYED},
    {"GET", "/health", answer_health, ROUTE_OPEN},
    {"GET", "/ready", answer_ready, ROUTE_OPEN},
    {"GET", "/openapi.json", answer_openapi, ROUTE_OPEN},
    {"GET", "/", answer_page, ROUTE_OPEN},
    {"GET", "/assets/{name}", answer_asset, ROUTE_OPEN},
    {0},
};
