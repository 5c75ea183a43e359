/* The routes. To add one, describe it in openapi.json, declare it here and list it in routes.c. */
#pragma once

#include "serve/http/exchange.h"

/* Up to one with no path. */
extern const route routes[];

typedef motet_status route_answer(exchange *x);
route_answer answer_transcription, answer_translation, answer_speech, answer_voices, answer_chat, answer_realtime,
    answer_segment;
route_answer answer_song_submit, answer_song_list, answer_song, answer_song_events, answer_song_audio,
    answer_song_stream, answer_song_codes, answer_song_cancel, answer_song_delete, answer_sound_generation;

/* OpenAI's shapes. The first takes its items. */
motet_status reply_list(exchange *x, json_t *items, size_t limit);
motet_status reply_deleted(exchange *x, const char *kind);
/* The query's, or the usual. */
size_t list_limit(const exchange *x);
/* By a file's extension, or a format's name. */
const char *content_type_of(const char *name);
