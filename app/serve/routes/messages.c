#include "serve/routes/messages.h"

#include <stdlib.h>

bool messages_have_audio(const json_t *messages)
{
    for (size_t i = 0; i < json_array_size(messages); i++) {
        const json_t *message = json_array_get(messages, i), *parts = json_object_get(message, "content");
        if (json_object_get(message, "audio")) return true;
        for (size_t j = 0; j < json_array_size(parts); j++)
            if (json_object_get(json_array_get(parts, j), "input_audio")) return true;
    }
    return false;
}

static motet_status add_clip(relay *r, const char *data, chat_history *history, buffer *samples)
{
    if (!samples) return X_REFUSE(r->x, "messages", "only the user's messages may hold input_audio");
    buffer file = {0};
    size_t n_before = samples->n_bytes;
    motet_status status = decode_upload(r->x, "input_audio.data", data, &file);
    if (status == MOTET_OK) status = relay_decode_audio(r, "input_audio.data", &file, history->n_samples, samples);
    history->n_samples += (samples->n_bytes - n_before) / sizeof(float);
    buffer_free(&file);
    return status;
}

/* `samples` is NULL if it may hold no sound. */
static motet_status add_content(relay *r, const json_t *message, chat_history *history, buffer *text, buffer *samples)
{
    const json_t *parts = json_object_get(message, "content");
    buffer_add_line(text, json_string_value(parts));
    for (size_t i = 0; i < json_array_size(parts); i++) {
        const char *data = member_text(json_object_get(json_array_get(parts, i), "input_audio"), "data");
        buffer_add_line(text, member_text(json_array_get(parts, i), "text"));
        if (data) TRY(add_clip(r, data, history, samples));
    }
    return MOTET_OK;
}

/* One that has expired is replaced by its text, if the client has sent that too. */
static motet_status add_reply(relay *r, const json_t *message, chat_history *history, spoken_reply *reply)
{
    const json_t *audio = json_object_get(message, "audio");
    const char *identity = member_text(r->order.model->facts, "identity");
    motet_status status =
        audio ? reply_load(r->x->server->kept, member_text(audio, "id"), identity, reply, r->x->err) : MOTET_DONE;
    if (status == MOTET_OK) history->conversation = reply->conversation;
    if (status == MOTET_OK) status = exchange_hold(r->x, reply->record.n_bytes + reply->transcript.n_bytes);
    if (status != MOTET_DONE) return status;
    TRY(add_content(r, message, history, &reply->transcript, NULL));
    if (!reply->transcript.n_bytes) buffer_add_line(&reply->transcript, member_text(audio, "transcript"));
    if (!audio || reply->transcript.n_bytes) return MOTET_OK;
    return X_REFUSE(
        r->x, "messages",
        "no reply has that audio id; it may have expired or been deleted, so send its transcript as the content");
}

static chat_turn *open_turn(chat_history *history)
{
    if (!history->n_turns || history->turns[history->n_turns - 1].has_reply) history->n_turns++;
    return &history->turns[history->n_turns - 1];
}

motet_status messages_read(relay *r, const json_t *messages, chat_history *history)
{
    *history = (chat_history){.turns = zeroed(json_array_size(messages), sizeof *history->turns)};
    for (size_t i = 0; i < json_array_size(messages); i++) {
        const json_t *message = json_array_get(messages, i);
        bool is_users = same_text(member_text(message, "role"), "user"),
             is_reply = same_text(member_text(message, "role"), "assistant");
        chat_turn *turn = is_users || is_reply ? open_turn(history) : NULL;
        if (is_reply) turn->has_reply = true;
        TRY(is_reply   ? add_reply(r, message, history, &turn->reply)
            : is_users ? add_content(r, message, history, &turn->text, &turn->samples)
                       : add_content(r, message, history, &history->system, NULL));
    }
    if (history->n_turns && !history->turns[history->n_turns - 1].has_reply) return MOTET_OK;
    return X_REFUSE(r->x, "messages", "there is nothing to answer: end the messages with one of the user's");
}

void messages_free(chat_history *history)
{
    for (chat_turn *turn = history->turns; turn < history->turns + history->n_turns; turn++) {
        buffer_free(&turn->samples);
        buffer_free(&turn->text);
        reply_free(&turn->reply);
    }
    buffer_free(&history->system);
    free(history->turns);
    *history = (chat_history){0};
}
