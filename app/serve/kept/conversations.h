/* Spoken replies, kept so that a later request can cite one by its id. A conversation is a first reply and those that
 * follow from it. */
#pragma once

#include "serve/kept/store.h"
#include "serve/problem.h"
#include "util/buffer.h"

typedef struct {
    char *id, *conversation;
    buffer transcript;
    buffer record; /* MOTET_EVENT_RECORD's values. */
} spoken_reply;

/* `identity` is the model's. */
motet_status reply_save(store *kept, const spoken_reply *reply, const char *identity, motet_error *err);
/* MOTET_DONE if there is none. Another model's reply comes with no record. Free the reply in any case. */
motet_status reply_load(store *kept, const char *id, const char *identity, spoken_reply *reply, motet_error *err);
void reply_free(spoken_reply *reply);

/* The latest first, from the one before `after` unless that is NULL. The list is yours, even after a failure. */
motet_status conversations_list(store *kept, const char *after, size_t limit, json_t **list, motet_error *err);
/* By its id, or that of any of its replies. */
motet_status conversation_delete(store *kept, const char *id, problem *p);
