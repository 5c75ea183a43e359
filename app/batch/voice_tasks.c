/* The tasks that answer in speech: say and talk. */
#include "batch/item.h"
#include "cli/recordings.h"
#include "cli/speaking.h"

#include <stdlib.h>

enum { BACKLOG_S = 45 }; /* The most of a turn that waits in the job. The rest waits in its file. */

typedef struct {
    speaking voice;
    char *ended;

    /* Only for talk. */
    json_t *replies;
    char *reply;
    size_t n_asked, n_opened; /* Turns that have been ended, and recordings. */
    audio_reader *reader;     /* Of the turn that is being fed. */
} voice_state;

static motet_status start_speaking(batch_item *item, motet_error *err)
{
    voice_state *state = item->state;
    char *path = item_path(item, "speech");
    if (!request_is_on(&item->request, "written")) item_set_flag(item, "output", path);
    free(path);
    TRY(speaking_open(&state->voice, &item->run, false, err));
    speaking_expect(&state->voice);
    return motet_job_start(item->run.model, item->run.params, &item->job, err);
}

static void close_speaking(batch_item *item)
{
    voice_state *state = item->state;
    speaking_close(&state->voice);
    audio_reader_close(state->reader);
    json_decref(state->replies);
    free(state->reply);
    free(state->ended);
}

/* ---- Say ---- */

static motet_status on_say_event(void *user, const motet_event *event, motet_error *err)
{
    voice_state *state = user;
    if (event->kind == MOTET_EVENT_STOP) append_text(&state->ended, "%s", event->reason);
    return speaking_handle(&state->voice, event, err);
}

static motet_status tend_saying(batch_item *item, bool idle, bool *ended, motet_error *err)
{
    (void)idle;
    return item_read_events(item, item->job, on_say_event, item->state, ended, err);
}

static motet_status finish_saying(batch_item *item, json_t **result, motet_error *err)
{
    voice_state *state = item->state;
    *result = speaking_say_result(&state->voice, state->ended);
    return speaking_finish(&state->voice, MOTET_OK, err);
}

const batch_task say_task = {
    .command = &say_command,
    .format = "wav",
    .state_bytes = sizeof(voice_state),
    .start = start_speaking,
    .tend = tend_saying,
    .finish = finish_saying,
    .close = close_speaking,
};

/* ---- Talk ---- */

static motet_status start_talking(batch_item *item, motet_error *err)
{
    voice_state *state = item->state;
    state->replies = allocated(json_array());
    state->reply = format_text("%s", "");
    return start_speaking(item, err);
}

static motet_status on_talk_event(void *user, const motet_event *event, motet_error *err)
{
    voice_state *state = user;
    if (event->kind == MOTET_EVENT_TEXT) append_text(&state->reply, "%s", event->text);
    if (event->kind == MOTET_EVENT_STOP) {
        json_array_append_new(state->replies, speaking_end_reply(&state->voice, state->reply, event->reason));
        *state->reply = '\0';
    }
    return speaking_handle(&state->voice, event, err);
}

/* Feeds the next recording up to a bounded backlog. Returns MOTET_DONE once all of it has gone in. */
static motet_status feed_recording(batch_item *item, motet_error *err)
{
    voice_state *state = item->state;
    if (!state->reader) TRY(recording_open(&item->run, item->request.inputs[state->n_opened++], &state->reader, err));
    while (motet_job_backlog(item->job) < (size_t)BACKLOG_S * RECORDING_HZ) {
        float samples[RECORDING_HZ / 2];
        size_t n_samples;
        TRY(audio_reader_read(state->reader, samples, COUNT(samples), true, &n_samples, err));
        TRY(motet_job_feed(item->job, samples, n_samples, err));
    }
    return MOTET_OK;
}

static motet_status feed_turn(batch_item *item, const json_t *turn, motet_error *err)
{
    voice_state *state = item->state;
    if (member_text(turn, "audio")) {
        motet_status status = feed_recording(item, err);
        if (status != MOTET_DONE) return status;
        if (audio_reader_warning(state->reader)) item_warn(item, audio_reader_warning(state->reader));
        audio_reader_close(state->reader);
        state->reader = NULL;
    }
    state->n_asked++;
    speaking_expect(&state->voice);
    return motet_job_end_turn(item->job, member_text(turn, "text"), err);
}

static motet_status tend_talking(batch_item *item, bool idle, bool *ended, motet_error *err)
{
    (void)idle;
    voice_state *state = item->state;
    const json_t *turns = json_object_get(item->request.values, "turns");
    TRY(item_read_events(item, item->job, on_talk_event, state, ended, err));
    if (*ended || json_array_size(state->replies) < state->n_asked) return MOTET_OK;
    if (state->n_asked < json_array_size(turns)) return feed_turn(item, json_array_get(turns, state->n_asked), err);
    motet_job_end_input(item->job);
    return MOTET_OK;
}

static motet_status finish_talking(batch_item *item, json_t **result, motet_error *err)
{
    voice_state *state = item->state;
    *result = speaking_result(&state->voice);
    json_object_set(*result, "replies", state->replies);
    return speaking_finish(&state->voice, MOTET_OK, err);
}

const batch_task talk_task = {
    .command = &talk_command,
    .input = "turns",
    .format = "wav",
    .state_bytes = sizeof(voice_state),
    .start = start_talking,
    .tend = tend_talking,
    .finish = finish_talking,
    .close = close_speaking,
};
