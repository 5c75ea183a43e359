/* The conversation: one "talk" job for the whole session, and its replies as OpenAI's responses. */
#include "serve/realtime/session.h"
#include "util/base64.h"
#include "util/params.h"

#include <math.h>

#include <string.h>

enum { MAX_RECALLED_BYTES = 4 << 20 };

/* ---- The job ---- */

static void feed_turn(live_session *s)
{
    ticket_feed(s->job, (const float *)(void *)s->turn.bytes, s->turn.n_bytes / sizeof(float));
}

static motet_status have_job(live_session *s)
{
    if (s->job) return MOTET_OK;
    job_order order = {.model = s->talker, .task = "talk", .urgency = URGENCY_LIVE, .bell = s->x->bell};
    motet_status status = motet_params_new(order.task, &order.params, s->x->err);
    if (status == MOTET_OK) status = params_from_request(order.params, order.task, s->talk, s->x->err);
    if (status != MOTET_OK) return motet_params_free(order.params), status;
    s->job = runner_submit(s->x->server->engine, order);
    feed_turn(s);
    return MOTET_OK;
}

void replying_drop_job(live_session *s)
{
    ticket_close(s->job);
    s->job = NULL;
    s->has_history = false;
    s->n_recalled_bytes = 0;
}

motet_status replying_hear(live_session *s, const float *samples, size_t n_samples)
{
    TRY(have_job(s));
    TRY(exchange_hold(s->x, n_samples * sizeof *samples));
    buffer_add(&s->turn, samples, n_samples * sizeof *samples);
    ticket_feed(s->job, samples, n_samples);
    return MOTET_OK;
}

void replying_forget(live_session *s, size_t n_samples)
{
    size_t n_bytes = n_samples * sizeof(float) < s->turn.n_bytes ? n_samples * sizeof(float) : s->turn.n_bytes;
    exchange_give_back(s->x, n_bytes);
    buffer_cut(&s->turn, s->turn.n_bytes - n_bytes);
    if (!s->job || !n_bytes) return;
    ticket_drop_turn(s->job);
    feed_turn(s);
}

static void close_turn(live_session *s)
{
    exchange_give_back(s->x, s->turn.n_bytes);
    buffer_free(&s->turn);
    buffer_free(&s->turn_text);
    s->has_history = true;
}

motet_status replying_recall(live_session *s, const char *reply)
{
    if (s->is_replying)
        return X_FAULT(s->x, FAULT_NOT_NOW, "a response is under way; add the assistant's item after response.done");
    size_t n_bytes = s->n_recalled_bytes + s->turn_text.n_bytes + strlen(reply);
    if (n_bytes > MAX_RECALLED_BYTES)
        return X_FAULT(s->x, FAULT_TOO_LARGE, "the items before a response may have %d bytes; leave out the oldest",
                       MAX_RECALLED_BYTES);
    TRY(have_job(s));
    s->n_recalled_bytes = n_bytes;
    ticket_recall_turn(s->job, s->turn_text.bytes, reply, NULL, 0);
    close_turn(s);
    return MOTET_OK;
}

/* ---- Responses ---- */

static json_t *reply_part(const live_session *s, const char *prefix)
{
    return json_pack("{ss+ ss}", "type", prefix, s->encoder ? "audio" : "text", s->encoder ? "transcript" : "text",
                     buffer_text(&s->reply_text));
}

static json_t *reply_item(const live_session *s, const char *status)
{
    json_t *parts = same_text(status, "in_progress") ? json_array() : json_pack("[o]", reply_part(s, "output_"));
    return json_pack("{ss ss ss ss ss so}", "id", s->reply_item.text, "object", "realtime.item", "type", "message",
                     "role", "assistant", "status", status, "content", parts);
}

/* Takes the details, which may be NULL, and the items. */
static void send_response(live_session *s, const char *type, const char *status, json_t *details, json_t *items)
{
    live_send(s, type,
              json_pack("{s{ss ss ss so? so s[s] sO*}}", "response", "id", s->response.text, "object",
                        "realtime.response", "status", status, "status_details", details, "output", items,
                        "output_modalities", s->encoder ? "audio" : "text", "notices", s->notices));
}

/* These two take the value. A part's may be NULL, like its key. */
static void send_of_item(live_session *s, const char *type, json_t *item)
{
    live_send(s, type, json_pack("{ss si so}", "response_id", s->response.text, "output_index", 0, "item", item));
}

static void send_of_part(live_session *s, const char *type, const char *key, json_t *value)
{
    json_t *fields = json_pack("{ss ss si si}", "response_id", s->response.text, "item_id", s->reply_item.text,
                               "output_index", 0, "content_index", 0);
    if (key) json_object_set_new(fields, key, value);
    live_send(s, type, fields);
}

motet_status replying_begin(live_session *s, const json_t *options)
{
    exchange *x = s->x;
    const json_t *modalities =
        json_object_get(options, json_object_get(options, "output_modalities") ? "output_modalities" : "modalities");
    bool can_speak = !json_object_get(s->talk, "written"),
         speaks = modalities ? lists_text(modalities, "audio") : can_speak;
    if (speaks && !can_speak)
        return X_REFUSE(x, "response.output_modalities",
                        "this session replies in text alone; ask for audio in session.update");
    buffer_add_line(&s->turn_text, member_text(options, "instructions"));
    if (!s->turn.n_bytes && !s->turn_text.n_bytes)
        return REFUSE(x->err, "there is nothing to answer; append audio, or create an item, first");
    TRY(have_job(s));
    if (speaks)
        TRY(speech_encoder_open("pcm", true, (int)model_size(s->talker, "rate_hz"), s->speed, &s->encoder, x->err));
    ticket_end_turn(s->job, s->turn_text.bytes);
    close_turn(s);
    s->is_replying = true;
    s->n_allowed = member_number(options, "max_output_tokens") ? member_number(options, "max_output_tokens") : INFINITY;
    s->response = live_new_id(s, "resp");
    s->reply_item = live_new_id(s, "item");
    send_response(s, "response.created", "in_progress", NULL, json_array());
    send_of_item(s, "response.output_item.added", reply_item(s, "in_progress"));
    send_of_part(s, "response.content_part.added", "part", reply_part(s, ""));
    return MOTET_OK;
}

void replying_cut(live_session *s, const char *reason)
{
    s->cut_by = reason;
    ticket_interrupt(s->job);
}

/* With no samples, the last. */
static void send_sound(live_session *s, const float *samples, size_t n_samples)
{
    buffer pcm = {0}; /* Making bare samples cannot fail. */
    if (samples) speech_encoder_add(s->encoder, samples, n_samples, &pcm, NULL);
    else speech_encoder_finish(s->encoder, &pcm, NULL);
    if (pcm.n_bytes) send_of_part(s, "response.output_audio.delta", "delta", base64_encode(pcm.bytes, pcm.n_bytes));
    buffer_free(&pcm);
}

/* OpenAI's clients expect a spoken reply's words as a transcript, and llama.cpp's as text, so they come as both. */
static void send_words(live_session *s, const char *words)
{
    buffer_print(&s->reply_text, "%s", words);
    send_of_part(s, "response.output_text.delta", "delta", json_string(words));
    if (s->encoder) send_of_part(s, "response.output_audio_transcript.delta", "delta", json_string(words));
}

static void forget_response(live_session *s)
{
    speech_encoder_close(s->encoder);
    buffer_free(&s->reply_text);
    json_decref(s->notices);
    s->encoder = NULL, s->notices = NULL, s->cut_by = NULL;
    s->is_replying = false;
}

/* Takes the details. */
static void end_response(live_session *s, const char *status, json_t *details)
{
    const char *text = buffer_text(&s->reply_text),
               *item_status = same_text(status, "completed") ? status : "incomplete";
    if (s->encoder) {
        send_sound(s, NULL, 0);
        send_of_part(s, "response.output_audio.done", NULL, NULL);
        send_of_part(s, "response.output_audio_transcript.done", "transcript", json_string(text));
    }
    send_of_part(s, "response.output_text.done", "text", json_string(text));
    send_of_part(s, "response.content_part.done", "part", reply_part(s, ""));
    send_of_item(s, "response.output_item.done", reply_item(s, item_status));
    send_response(s, "response.done", status, details, json_pack("[o]", reply_item(s, item_status)));
    s->previous_item = s->reply_item;
    forget_response(s);
}

static void on_stop(live_session *s, const char *reason)
{
    const char *why = s->cut_by ? s->cut_by : same_text(reason, "limit") ? "max_output_tokens" : NULL;
    const char *status = !why ? "completed" : same_text(why, "max_output_tokens") ? "incomplete" : "cancelled";
    end_response(s, status, why ? json_pack("{ss ss}", "type", status, "reason", why) : NULL);
    s->n_recalled_bytes = 0;
    /* If the user has begun to speak again, the end of that will ask for it. */
    motet_status begun = s->owes_a_reply && !s->n_buffered ? replying_begin(s, NULL) : MOTET_OK;
    if (begun != MOTET_OK) live_send_problem(s, begun, NULL);
    s->owes_a_reply = false;
}

static void on_failure(live_session *s, const motet_event *event)
{
    error_write(s->x->err, "%s. The conversation begins afresh", event->text);
    json_t *error = problem_to_json(&s->x->problem, event->status);
    live_send_problem(s, event->status, NULL);
    if (s->is_replying) end_response(s, "failed", json_pack("{ss sO}", "type", "failed", "error", error));
    json_decref(error);
    close_turn(s);
    replying_drop_job(s);
    s->owes_a_reply = false;
}

bool replying_pump(live_session *s)
{
    const motet_event *event = s->job ? ticket_next(s->job) : NULL;
    if (!event) return false;
    bool is_output = event->kind == MOTET_EVENT_TEXT || event->kind == MOTET_EVENT_AUDIO;
    if (is_output && !s->cut_by && s->n_allowed-- < 1) replying_cut(s, "max_output_tokens");
    if (is_output && s->cut_by) return true;
    switch (event->kind) {
    case MOTET_EVENT_TEXT: send_words(s, event->text); break;
    case MOTET_EVENT_AUDIO:
        if (s->encoder) send_sound(s, event->samples, event->n_frames);
        break;
    case MOTET_EVENT_NOTICE:
        if (!s->notices) s->notices = allocated(json_array());
        json_array_append_new(s->notices, text_to_json(event->text));
        break;
    case MOTET_EVENT_STOP: on_stop(s, event->reason); break;
    case MOTET_EVENT_DONE: on_failure(s, event); break;
    default: break;
    }
    return true;
}

void replying_close(live_session *s)
{
    forget_response(s);
    close_turn(s);
    replying_drop_job(s);
}
