/* A chat request's messages, as the turns that a model takes. */
#pragma once

#include "serve/kept/conversations.h"
#include "serve/routes/relay.h"

/* What the user said, in however many messages, and the reply to it. The last turn has none. */
typedef struct {
    buffer samples, text;
    spoken_reply reply;
    bool has_reply;
} chat_turn;

typedef struct {
    buffer system;
    chat_turn *turns;
    size_t n_turns, n_samples;
    const char *conversation; /* Of the last reply that was cited; or NULL. */
} chat_history;

bool messages_have_audio(const json_t *messages);
/* The relay must be open. Free the history even after a failure. */
motet_status messages_read(relay *r, const json_t *messages, chat_history *history);
void messages_free(chat_history *history);
