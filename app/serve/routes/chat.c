/* /v1/chat/completions: "talk" for a model that hears, and "ask" for any other. */
#include "media/speech_encoder.h"
#include "serve/routes/messages.h"
#include "util/base64.h"
#include "util/params.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { ROWS_A_SECOND = 13, ROWS_A_TURN = 24 }; /* At most: of speech, and of markers. */

typedef struct {
    relay r;
    bool streams, has_begun;
    char *id;
    double created, n_prompt, n_made;
    const char *ended;
    json_t *stops;
    size_t n_given; /* Of the text. The rest may be the start of a stop. */
    spoken_reply reply;
    speech_encoder *encoder; /* NULL if the reply is text alone. */
    buffer sound;
} chatting;

static void clear(void *kept)
{
    chatting *c = kept;
    relay_close(&c->r);
    reply_free(&c->reply);
    speech_encoder_close(c->encoder);
    buffer_free(&c->sound);
    json_decref(c->stops);
    free(c->id);
}

/* ---- The answer ---- */

/* Takes the choices. */
static json_t *completion(const chatting *c, json_t *choices)
{
    return allocated(json_pack("{ss ss sI ss so}", "id", c->id, "object",
                               c->streams ? "chat.completion.chunk" : "chat.completion", "created",
                               (json_int_t)c->created, "model", c->r.order.model->name, "choices", choices));
}

static json_t *with_usage(const chatting *c, json_t *result)
{
    json_object_set_new(result, "usage",
                        json_pack("{sI sI sI}", "prompt_tokens", (json_int_t)c->n_prompt, "completion_tokens",
                                  (json_int_t)c->n_made, "total_tokens", (json_int_t)(c->n_prompt + c->n_made)));
    return result;
}

static const char *finish_reason(const chatting *c)
{
    return same_text(c->ended, "limit") ? "length" : "stop";
}

/* Takes the delta. */
static void send_delta(chatting *c, json_t *delta, const char *reason)
{
    if (!c->has_begun) json_object_set_new(delta, "role", json_string("assistant"));
    c->has_begun = true;
    json_t *chunk = completion(c, json_pack("[{si so ss?}]", "index", 0, "delta", delta, "finish_reason", reason));
    exchange_add_event(c->r.x, reason ? relay_with_notices(&c->r, chunk) : chunk);
}

/* Takes the value. */
static void send_audio_delta(chatting *c, const char *key, json_t *value)
{
    send_delta(c, json_pack("{s{ss so}}", "audio", "id", c->reply.id, key, value), NULL);
}

static void send_text(chatting *c, size_t end)
{
    if (!c->streams || end <= c->n_given) return;
    json_t *text = json_stringn(c->reply.transcript.bytes + c->n_given, end - c->n_given);
    c->n_given = end;
    if (c->encoder) send_audio_delta(c, "transcript", text);
    else send_delta(c, json_pack("{so}", "content", text), NULL);
}

static void send_sound(chatting *c)
{
    if (!c->streams || !c->sound.n_bytes) return;
    send_audio_delta(c, "data", base64_encode(c->sound.bytes, c->sound.n_bytes));
    buffer_cut(&c->sound, 0);
}

static motet_status finish(chatting *c)
{
    exchange *x = c->r.x;
    if (same_text(c->ended, "empty"))
        return X_REFUSE(x, "messages",
                        "there is nothing to answer: the last message has no text, and no sound but silence");
    if (c->encoder) {
        TRY(speech_encoder_finish(c->encoder, &c->sound, x->err));
        TRY(reply_save(x->server->kept, &c->reply, member_text(c->r.order.model->facts, "identity"), x->err));
    }
    if (!c->streams) return MOTET_DONE;
    send_text(c, c->reply.transcript.n_bytes);
    send_sound(c);
    if (c->encoder) send_audio_delta(c, "expires_at", store_expiry(x->server->kept, store_now()));
    send_delta(c, json_object(), finish_reason(c));
    if (json_is_true(json_object_get(json_object_get(x->fields, "stream_options"), "include_usage")))
        exchange_add_event(x, with_usage(c, completion(c, json_array())));
    relay_end_events(&c->r);
    return MOTET_DONE;
}

/* Where the first stop begins, or else the first that the text's end may be the start of; or the text's length. */
static size_t find_stop(const chatting *c, size_t from, bool must_be_whole)
{
    const buffer *text = &c->reply.transcript;
    for (size_t at = from; at < text->n_bytes; at++)
        for (size_t i = 0; i < json_array_size(c->stops); i++) {
            const json_t *stop = json_array_get(c->stops, i);
            size_t length = json_string_length(stop), n_left = text->n_bytes - at;
            if (length && strncmp(text->bytes + at, json_string_value(stop),
                                  must_be_whole || length < n_left ? length : n_left) == 0)
                return at;
        }
    return text->n_bytes;
}

static motet_status add_text(chatting *c, const char *more)
{
    buffer *text = &c->reply.transcript;
    buffer_print(text, "%s", more);
    size_t end = find_stop(c, c->n_given, true);
    if (end < text->n_bytes) return buffer_cut(text, end), finish(c);
    end = find_stop(c, c->n_given, false);
    send_text(c, end);
    c->n_given = end;
    return MOTET_OK;
}

static motet_status on_event(relay *r, const motet_event *event)
{
    chatting *c = (chatting *)r;
    switch (event->kind) {
    case MOTET_EVENT_TEXT: c->n_made++; return add_text(c, event->text);
    case MOTET_EVENT_AUDIO:
        TRY(speech_encoder_add(c->encoder, event->samples, event->n_frames, &c->sound, r->x->err));
        send_sound(c);
        break;
    case MOTET_EVENT_PROGRESS:
        if (same_text(event->stage, "prompt")) c->n_prompt = event->total;
        if (same_text(event->stage, "write")) c->n_made = event->done;
        break;
    case MOTET_EVENT_RECORD:
        buffer_add(&c->reply.record, event->codes, event->n_frames * event->n_channels * sizeof *event->codes);
        break;
    case MOTET_EVENT_STOP: c->ended = event->reason; break;
    case MOTET_EVENT_DONE: return finish(c);
    default: break;
    }
    return MOTET_OK;
}

static motet_status reply_whole(chatting *c)
{
    exchange *x = c->r.x;
    const char *text = buffer_text(&c->reply.transcript);
    json_t *audio = c->encoder ? json_pack("{ss so ss so}", "id", c->reply.id, "data",
                                           base64_encode(c->sound.bytes, c->sound.n_bytes), "transcript", text,
                                           "expires_at", store_expiry(x->server->kept, store_now()))
                               : NULL;
    json_t *choices = json_pack("[{si s{ss ss? so*} ss}]", "index", 0, "message", "role", "assistant", "content",
                                audio ? NULL : text, "audio", audio, "finish_reason", finish_reason(c));
    return reply_json(x, 200, relay_with_notices(&c->r, with_usage(c, completion(c, choices))));
}

/* ---- The request ---- */

static motet_status start_asking(chatting *c, const chat_history *history)
{
    const chat_turn *last = &history->turns[history->n_turns - 1];
    json_t *texts = allocated(json_array());
    for (const chat_turn *turn = history->turns; turn < last; turn++) {
        json_array_append_new(texts, json_string(buffer_text(&turn->text)));
        json_array_append_new(texts, json_string(buffer_text(&turn->reply.transcript)));
    }
    buffer list = {0};
    buffer_add_json(&list, texts);
    motet_status status = relay_set(&c->r, "history", list.bytes);
    buffer_free(&list);
    TRY(status);
    TRY(relay_set(&c->r, "prompt", buffer_text(&last->text)));
    relay_submit(&c->r, URGENCY_PROMPT);
    return MOTET_OK;
}

/* No more than it can need, since a GPU sets all of it aside. A token has at least a byte. */
static motet_status set_context(chatting *c, const chat_history *history)
{
    double n_rows = param_number(c->r.order.params, "max-tokens") + (double)history->system.n_bytes + 4 * ROWS_A_TURN +
                    ROWS_A_SECOND * (double)history->n_samples / HEARING_HZ;
    double slot_bytes = sizeof(int32_t) * (1 + model_size(c->r.order.model, "codebooks"));
    for (const chat_turn *turn = history->turns; turn < history->turns + history->n_turns; turn++)
        n_rows += 2 * ROWS_A_TURN + (double)(turn->text.n_bytes + turn->reply.transcript.n_bytes) +
                  (double)turn->reply.record.n_bytes / slot_bytes;
    const motet_param_info *info = param_find("talk", "context");
    json_t *value = json_integer((json_int_t)fmin(n_rows, strtod(info->fallback, NULL)));
    motet_status status = param_from_json(c->r.order.params, info, value, c->r.x->err);
    json_decref(value);
    return status;
}

static motet_status start_talking(chatting *c, const chat_history *history)
{
    TRY(set_context(c, history));
    if (!c->encoder) TRY(relay_set(&c->r, "written", "true"));
    c->reply.id = store_new_id("audio");
    c->reply.conversation = history->conversation ? format_text("%s", history->conversation) : store_new_id("conv");
    relay_submit(&c->r, c->streams && c->encoder ? URGENCY_LIVE : URGENCY_PROMPT);
    for (const chat_turn *turn = history->turns; turn < history->turns + history->n_turns; turn++) {
        const buffer *record = &turn->reply.record;
        ticket_feed(c->r.job, (const float *)(void *)turn->samples.bytes, turn->samples.n_bytes / sizeof(float));
        if (!turn->has_reply) ticket_end_turn(c->r.job, turn->text.bytes);
        else
            ticket_recall_turn(c->r.job, turn->text.bytes, turn->reply.transcript.bytes,
                               (const int32_t *)(void *)record->bytes, record->n_bytes / sizeof(int32_t));
    }
    ticket_end_input(c->r.job);
    return MOTET_OK;
}

static bool wants_speech(const json_t *fields)
{
    return lists_text(json_object_get(fields, "modalities"), "audio");
}

static motet_status choose_output(chatting *c)
{
    exchange *x = c->r.x;
    json_t *stop = json_object_get(x->fields, "stop");
    const char *format = member_text(json_object_get(x->fields, "audio"), "format");
    c->stops = json_is_string(stop) ? json_pack("[O]", stop) : json_incref(stop);
    if (!wants_speech(x->fields)) return MOTET_OK;
    if (json_array_size(c->stops))
        return X_REFUSE(x, "stop", "a spoken reply cannot end at a stop; leave that out, or ask for text alone");
    if (!c->streams || same_text(format, "aac")) c->r.kept_per_sample = 4 * sizeof(int16_t); /* With its base64. */
    if (!format) format = c->streams ? "pcm16" : "wav";
    return speech_encoder_open(same_text(format, "pcm16") ? "pcm" : format, c->streams,
                               (int)model_size(c->r.order.model, "rate_hz"), 1, &c->encoder, x->err);
}

static motet_status start(chatting *c, chat_history *history)
{
    json_t *fields = c->r.x->fields, *budget = json_object_get(fields, "max_completion_tokens");
    bool talks = model_can(c->r.order.model, "talk");
    const char *task = talks ? "talk" : "ask";
    /* Clients send their own model's limit, which is no reason to refuse them. */
    double most = param_find(task, "max-tokens")->max;
    if (budget) json_object_set(fields, "max_tokens", budget);
    if (member_number(fields, "max_tokens") > most)
        json_object_set_new(fields, "max_tokens", json_integer((json_int_t)most));
    TRY(choose_output(c));
    json_object_del(fields, "audio"); /* Not the parameter of that name. */
    TRY(relay_set_task(&c->r, task));
    TRY(messages_read(&c->r, json_object_get(fields, "messages"), history));
    if (history->system.n_bytes) TRY(relay_set(&c->r, "system", history->system.bytes));
    return talks ? start_talking(c, history) : start_asking(c, history);
}

motet_status answer_chat(exchange *x)
{
    chatting *c = exchange_keep(x, sizeof *c, clear);
    chat_history history = {0};
    c->id = format_text("chatcmpl-%s", x->id);
    c->created = store_now();
    c->streams = json_is_true(json_object_get(x->fields, "stream"));
    bool needs_ears = wants_speech(x->fields) || messages_have_audio(json_object_get(x->fields, "messages"));
    TRY(relay_open(&c->r, x, needs_ears ? NEED_TALK : NEED_ANSWER, on_event));
    motet_status status = start(c, &history);
    messages_free(&history);
    TRY(status);
    if (c->streams) return relay_stream(&c->r, EVENT_STREAM);
    TRY(relay_finish(&c->r));
    return reply_whole(c);
}
