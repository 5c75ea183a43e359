/* One WebSocket of /v1/realtime: its settings, what it hears, and what it replies. */
#pragma once

#include "media/audio_sink.h"
#include "media/speech_encoder.h"
#include "media/turn_detector.h"
#include "serve/http/websocket.h"
#include "serve/routes/relay.h"

typedef struct {
    char text[4 * 64 + 1]; /* A client's own may have 64 characters. */
} live_id;

/* One committed stretch of speech, or the one that is arriving, on its way to text. */
typedef struct {
    ticket *job;
    live_id item;
    size_t n_samples;
    buffer text;
} scribe;

typedef struct {
    exchange *x;
    websocket *socket;
    live_id id;
    uint64_t n_ids;

    /* ---- Settings ---- */
    bool speaks_beta; /* The client asked for OpenAI's earlier names of events. */
    bool only_transcribes;
    served_model *talker, *transcriber; /* The second is NULL if no transcripts are wanted. */
    json_t *talk;                       /* The parameters of that task, as a request has them. */
    json_t *transcription, *detection;  /* As the client gave them; or NULL. */
    int input_hz;
    double speed;

    /* ---- Hearing ---- */
    audio_sink *resampler;
    buffer odd_byte;
    turn_detector *detector;
    uint64_t n_heard;  /* In the whole session, at HEARING_HZ. */
    size_t n_buffered; /* Since the last commit. */
    live_id item, previous_item;
    scribe *scribes;
    size_t n_scribes;
    bool last_scribe_is_open;

    /* ---- Replying ---- */
    ticket *job;
    bool has_history;        /* Its settings are then fixed. */
    buffer turn, turn_text;  /* The samples and the text since the last reply. */
    size_t n_recalled_bytes; /* Of earlier turns that the model may not have read yet. */
    bool is_replying, owes_a_reply;
    live_id response, reply_item;
    speech_encoder *encoder; /* NULL if the reply is text alone. */
    buffer reply_text;
    double n_allowed; /* The words and frames that this response may still have. */
    const char *cut_by;
    json_t *notices;
} live_session;

live_id live_new_id(live_session *s, const char *kind);
/* Takes the fields, which may be NULL. */
void live_send(live_session *s, const char *type, json_t *fields);
/* Tells the client of the exchange's problem, and forgets it. `event_id` is that of the client's event, or NULL. */
void live_send_problem(live_session *s, motet_status status, const char *event_id);
/* Announces an item that is whole, and takes it. */
void live_add_item(live_session *s, json_t *item);

/* settings.c */
motet_status settings_begin(live_session *s);
motet_status settings_update(live_session *s, const json_t *session);
json_t *settings_describe(const live_session *s);

/* hearing.c */
motet_status hearing_append(live_session *s, const char *base64);
void hearing_commit(live_session *s);
/* Takes in what the resampler still holds. */
motet_status hearing_flush(live_session *s);
void hearing_clear(live_session *s);
bool hearing_pump(live_session *s);
void hearing_close(live_session *s);

/* replying.c */
motet_status replying_hear(live_session *s, const float *samples, size_t n_samples);
/* Forgets the turn's last samples. */
void replying_forget(live_session *s, size_t n_samples);
motet_status replying_recall(live_session *s, const char *reply);
/* `options` are response.create's, or NULL. */
motet_status replying_begin(live_session *s, const json_t *options);
void replying_cut(live_session *s, const char *reason);
/* So that the next job has new settings. */
void replying_drop_job(live_session *s);
bool replying_pump(live_session *s);
void replying_close(live_session *s);
