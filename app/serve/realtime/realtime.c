/* /v1/realtime: the client's events, and whom each is for. */
#include "serve/http/body.h"
#include "serve/http/guard.h"
#include "serve/http/schema.h"
#include "serve/realtime/session.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { MAX_BACKLOG_SAMPLES = 60 * HEARING_HZ, MAX_SCRIBES = 8, MAX_TURN_TEXT_BYTES = 1 << 20 };

live_id live_new_id(live_session *s, const char *kind)
{
    live_id id;
    snprintf(id.text, sizeof id.text, "%.5s_%.6s%" PRIx64, kind, s->x->id, ++s->n_ids & 0xffffffffff);
    return id;
}

/* NULL if that dialect has no such event. */
static const char *beta_name(const live_session *s, const char *type)
{
    static const char *const names[][2] = {
        {"response.output_audio.delta", "response.audio.delta"},
        {"response.output_audio.done", "response.audio.done"},
        {"response.output_audio_transcript.delta", "response.audio_transcript.delta"},
        {"response.output_audio_transcript.done", "response.audio_transcript.done"},
        {"response.output_text.delta", "response.text.delta"},
        {"response.output_text.done", "response.text.done"},
        {"conversation.item.added", "conversation.item.created"},
        {"conversation.item.done", NULL}};
    if (s->encoder && strstr(type, "output_text")) return NULL;
    if (s->only_transcribes && same_text(type, "session.created")) return "transcription_session.created";
    if (s->only_transcribes && same_text(type, "session.updated")) return "transcription_session.updated";
    for (size_t i = 0; i < COUNT(names); i++)
        if (same_text(type, names[i][0])) return names[i][1];
    return type;
}

void live_send(live_session *s, const char *type, json_t *fields)
{
    if (s->speaks_beta && !(type = beta_name(s, type))) {
        json_decref(fields);
        return;
    }
    json_t *event = allocated(json_pack("{ss ss}", "type", type, "event_id", live_new_id(s, "event").text));
    if (fields) json_object_update_new(event, fields);
    websocket_send(s->socket, event);
}

void live_send_problem(live_session *s, motet_status status, const char *event_id)
{
    json_t *error = problem_to_json(&s->x->problem, status);
    json_object_set_new(error, "event_id", text_to_json(event_id));
    live_send(s, "error", json_pack("{so}", "error", error));
    s->x->problem = (problem){0};
}

void live_add_item(live_session *s, json_t *item)
{
    json_object_update_new(
        item, json_pack("{ss ss ss}", "object", "realtime.item", "type", "message", "status", "completed"));
    json_t *fields = allocated(
        json_pack("{ss? so}", "previous_item_id", *s->previous_item.text ? s->previous_item.text : NULL, "item", item));
    snprintf(s->previous_item.text, sizeof s->previous_item.text, "%s", member_text(item, "id"));
    live_send(s, "conversation.item.added", json_incref(fields));
    live_send(s, "conversation.item.done", fields);
}

/* ---- The client's events ---- */

static motet_status update_session(live_session *s, const json_t *event)
{
    TRY(settings_update(s, json_object_get(event, "session")));
    live_send(s, "session.updated", json_pack("{so}", "session", settings_describe(s)));
    return MOTET_OK;
}

static motet_status append_audio(live_session *s, const json_t *event)
{
    return hearing_append(s, member_text(event, "audio"));
}

static motet_status commit_audio(live_session *s, const json_t *event)
{
    (void)event;
    TRY(hearing_flush(s));
    if (!s->n_buffered) return REFUSE(s->x->err, "the audio buffer is empty; append to it first");
    hearing_commit(s);
    return MOTET_OK;
}

static motet_status clear_audio(live_session *s, const json_t *event)
{
    (void)event;
    hearing_clear(s);
    live_send(s, "input_audio_buffer.cleared", NULL);
    return MOTET_OK;
}

static motet_status check_talks(const live_session *s)
{
    return s->only_transcribes
               ? REFUSE(s->x->err,
                        "this session only transcribes; for replies, open one with no intent, on a model that talks")
               : MOTET_OK;
}

static motet_status add_text(live_session *s, const char *role, const char *text)
{
    if (same_text(role, "assistant")) return replying_recall(s, text);
    if (same_text(role, "system")) {
        const char *before = member_text(s->talk, "system");
        json_t *change = allocated(json_pack("{ss++}", "instructions", before ? before : "", before ? "\n" : "", text));
        motet_status status = settings_update(s, change);
        json_decref(change);
        return status;
    }
    size_t n_before = s->turn_text.n_bytes;
    buffer_add_line(&s->turn_text, text);
    if (s->turn_text.n_bytes <= MAX_TURN_TEXT_BYTES) return MOTET_OK;
    buffer_cut(&s->turn_text, n_before);
    return X_FAULT(s->x, FAULT_TOO_LARGE, "a turn's text may have %d bytes; shorten it", MAX_TURN_TEXT_BYTES);
}

static motet_status create_item(live_session *s, const json_t *event)
{
    json_t *item = json_object_get(event, "item"), *parts = json_object_get(item, "content"), *part;
    const char *role = member_text(item, "role");
    buffer text = {0};
    size_t i;
    motet_status status = check_talks(s);
    json_array_foreach (parts, i, part) {
        const char *audio = same_text(role, "user") ? member_text(part, "audio") : NULL;
        const char *words = member_text(part, "text") ? member_text(part, "text")
                            : audio                   ? NULL
                                                      : member_text(part, "transcript");
        buffer_add_line(&text, words);
        if (status == MOTET_OK && audio) status = hearing_append(s, audio);
        if (status == MOTET_OK && audio) status = hearing_flush(s);
        if (status == MOTET_OK && audio && s->n_buffered) hearing_commit(s);
        json_object_del(part, "audio");
    }
    if (status == MOTET_OK) status = add_text(s, role, buffer_text(&text));
    buffer_free(&text);
    TRY(status);
    if (!member_text(item, "id")) json_object_set_new(item, "id", json_string(live_new_id(s, "item").text));
    live_add_item(s, json_incref(item));
    return MOTET_OK;
}

static motet_status create_response(live_session *s, const json_t *event)
{
    TRY(check_talks(s));
    if (s->is_replying)
        return X_FAULT(s->x, FAULT_NOT_NOW, "a response is under way; wait for response.done, or cancel it");
    TRY(hearing_flush(s));
    if (s->n_buffered) hearing_commit(s); /* The model has heard it already. */
    return replying_begin(s, json_object_get(event, "response"));
}

static motet_status cancel_response(live_session *s, const json_t *event)
{
    (void)event;
    if (!s->is_replying) return X_FAULT(s->x, FAULT_NOT_NOW, "no response is under way");
    replying_cut(s, "client_cancelled");
    return MOTET_OK;
}

static motet_status obey(live_session *s, json_t *event)
{
    static const struct {
        const char *type, *schema;
        motet_status (*handle)(live_session *s, const json_t *event);
    } kinds[] = {{"session.update", "RealtimeSessionUpdate", update_session},
                 {"transcription_session.update", "RealtimeSessionUpdate", update_session},
                 {"input_audio_buffer.append", "RealtimeAppend", append_audio},
                 {"input_audio_buffer.commit", "RealtimeCommand", commit_audio},
                 {"input_audio_buffer.clear", "RealtimeCommand", clear_audio},
                 {"conversation.item.create", "RealtimeItemCreate", create_item},
                 {"response.create", "RealtimeResponseCreate", create_response},
                 {"response.cancel", "RealtimeCommand", cancel_response}};
    const json_t *api = s->x->server->api;
    for (size_t i = 0; i < COUNT(kinds); i++) {
        if (!same_text(member_text(event, "type"), kinds[i].type)) continue;
        /* In a session's settings null turns a thing off, and the check would take it out. */
        json_t *checked = kinds[i].handle == update_session ? json_deep_copy(event) : json_incref(event);
        motet_status status = schema_check(api, schema_named(api, kinds[i].schema), allocated(checked), &s->x->problem);
        json_decref(checked);
        return status == MOTET_OK ? kinds[i].handle(s, event) : status;
    }
    problem_blame(&s->x->problem, "type");
    return X_FAULT(s->x, FAULT_MALFORMED,
                   "this server takes no event of that type; /openapi.json lists those that it does");
}

/* ---- The socket ---- */

static void on_open(websocket *socket, void *user)
{
    live_session *s = user;
    s->socket = socket;
    live_send(s, "session.created", json_pack("{so}", "session", settings_describe(s)));
}

static void on_message(const char *text, size_t n_bytes, void *user)
{
    live_session *s = user;
    json_t *event;
    motet_status status = body_read_json(text, n_bytes, &event, &s->x->problem);
    if (status == MOTET_OK) status = obey(s, event);
    if (status != MOTET_OK) live_send_problem(s, status, member_text(event, "event_id"));
    json_decref(event);
}

static bool pump(void *user)
{
    bool had_words = hearing_pump(user);
    return replying_pump(user) || had_words;
}

static bool is_full(void *user)
{
    const live_session *s = user;
    return s->n_scribes > MAX_SCRIBES || (s->job && ticket_backlog(s->job) > MAX_BACKLOG_SAMPLES) ||
           (s->last_scribe_is_open && ticket_backlog(s->scribes[s->n_scribes - 1].job) > MAX_BACKLOG_SAMPLES);
}

static bool is_busy(void *user)
{
    const live_session *s = user;
    return s->is_replying || s->n_scribes > s->last_scribe_is_open || is_full(user);
}

static void say_farewell(void *user)
{
    live_send_problem(user, MOTET_CANCELLED, NULL);
}

static void clear(void *kept)
{
    live_session *s = kept;
    hearing_close(s);
    replying_close(s);
    json_decref(s->talk);
    json_decref(s->transcription);
    json_decref(s->detection);
}

motet_status answer_realtime(exchange *x)
{
    static const websocket_handlers handlers = {on_open, on_message, pump, is_busy, is_full, say_farewell};
    live_session *s = exchange_keep(x, sizeof *s, clear);
    s->x = x;
    s->speaks_beta = header_lists(exchange_header(x, "OpenAI-Beta"), "realtime=v1") ||
                     header_lists(exchange_header(x, "Sec-WebSocket-Protocol"), "openai-beta.realtime-v1");
    s->id = live_new_id(s, "sess");
    s->item = live_new_id(s, "item");
    TRY(settings_begin(s));
    return websocket_accept(x, "realtime", &handlers, s);
}
