/* The input audio buffer: resampling, finding turns, and transcripts. The models hear it as it comes. */
#include "serve/realtime/session.h"
#include "util/base64.h"

#include <stdlib.h>
#include <string.h>

enum { BLOCK = 2048 };

/* ---- Transcripts ---- */

static motet_status open_scribe(live_session *s)
{
    exchange *x = s->x;
    const char *language = member_text(s->transcription, "language");
    /* LFM3-Audio gives words as they are spoken only in English. Beside a conversation it would slow the reply. */
    bool is_live = s->only_transcribes && (model_is_whisper(s->transcriber) || !language || same_text(language, "en"));
    job_order order = {.model = s->transcriber,
                       .task = "transcribe",
                       .urgency = s->only_transcribes ? URGENCY_LIVE : URGENCY_PROMPT,
                       .bell = x->bell};
    motet_status status = motet_params_new(order.task, &order.params, x->err);
    if (status == MOTET_OK && is_live) status = motet_params_set(order.params, "live", "true", x->err);
    if (status == MOTET_OK && language) status = motet_params_set(order.params, "language", language, x->err);
    if (status != MOTET_OK) return motet_params_free(order.params), status;
    s->scribes = array_with_room(s->scribes, s->n_scribes, sizeof *s->scribes);
    s->scribes[s->n_scribes++] = (scribe){.job = runner_submit(x->server->engine, order), .item = s->item};
    s->last_scribe_is_open = true;
    return MOTET_OK;
}

static void dismiss_scribe(live_session *s, size_t index)
{
    ticket_close(s->scribes[index].job);
    buffer_free(&s->scribes[index].text);
    memmove(s->scribes + index, s->scribes + index + 1, (--s->n_scribes - index) * sizeof *s->scribes);
    if (index == s->n_scribes) s->last_scribe_is_open = false;
}

/* Takes the fields. */
static void send_transcript(live_session *s, const scribe *writer, const char *what, json_t *fields)
{
    char *type = format_text("conversation.item.input_audio_transcription.%s", what);
    json_object_update_new(allocated(fields), json_pack("{ss si}", "item_id", writer->item.text, "content_index", 0));
    live_send(s, type, fields);
    free(type);
}

/* The oldest alone, so that items' words come in order. */
bool hearing_pump(live_session *s)
{
    scribe *writer = s->scribes;
    const motet_event *event = s->n_scribes ? ticket_next(writer->job) : NULL;
    if (!event) return false;
    const char *words =
        event->kind != MOTET_EVENT_TEXT ? "" : event->text + (writer->text.n_bytes ? 0 : strspn(event->text, " "));
    if (*words) {
        buffer_print(&writer->text, "%s", words);
        send_transcript(s, writer, "delta", json_pack("{ss}", "delta", words));
    }
    if (event->kind != MOTET_EVENT_DONE) return true;
    problem failure = {0};
    error_write(&failure.error, "%s", event->text);
    if (event->status != MOTET_OK)
        send_transcript(s, writer, "failed", json_pack("{so}", "error", problem_to_json(&failure, event->status)));
    else
        send_transcript(s, writer, "completed",
                        json_pack("{ss s{ss sf}}", "transcript", buffer_text(&writer->text), "usage", "type",
                                  "duration", "seconds", (double)writer->n_samples / HEARING_HZ));
    dismiss_scribe(s, 0);
    return true;
}

/* ---- The buffer ---- */

static motet_status add_samples(live_session *s, const float *samples, size_t n_samples)
{
    if (!n_samples) return MOTET_OK;
    double most_s = s->x->server->settings->max_audio_s;
    size_t n_in_turn = n_samples + (s->only_transcribes ? s->n_buffered : s->turn.n_bytes / sizeof(float));
    if ((double)n_in_turn > most_s * HEARING_HZ)
        return X_FAULT(s->x, FAULT_TOO_LARGE, "the turn is over the server's limit of %g s; %s, or clear the buffer",
                       most_s, s->only_transcribes ? "commit it" : "ask for a response");
    if (!s->only_transcribes) TRY(replying_hear(s, samples, n_samples));
    if (s->transcriber && !s->n_buffered) TRY(open_scribe(s));
    s->n_buffered += n_samples;
    if (!s->last_scribe_is_open) return MOTET_OK;
    ticket_feed(s->scribes[s->n_scribes - 1].job, samples, n_samples);
    s->scribes[s->n_scribes - 1].n_samples += n_samples;
    return MOTET_OK;
}

static void begin_next_item(live_session *s)
{
    s->item = live_new_id(s, "item");
    s->n_buffered = 0;
    s->last_scribe_is_open = false;
}

void hearing_commit(live_session *s)
{
    live_send(s, "input_audio_buffer.committed",
              json_pack("{ss ss?}", "item_id", s->item.text, "previous_item_id",
                        *s->previous_item.text ? s->previous_item.text : NULL));
    live_add_item(s,
                  json_pack("{ss ss s[{ss}]}", "id", s->item.text, "role", "user", "content", "type", "input_audio"));
    if (s->last_scribe_is_open) ticket_end_input(s->scribes[s->n_scribes - 1].job);
    begin_next_item(s);
}

static void send_speech_mark(live_session *s, const char *type, const char *key, uint64_t at)
{
    live_send(s, type, json_pack("{ss sI}", "item_id", s->item.text, key, (json_int_t)(at * 1000 / HEARING_HZ)));
}

static motet_status follow_turn(live_session *s, const turn_piece *piece)
{
    if (piece->begins)
        send_speech_mark(s, "input_audio_buffer.speech_started", "audio_start_ms",
                         s->n_heard > piece->n_samples ? s->n_heard - piece->n_samples : 0);
    if (piece->begins && s->is_replying && !json_is_false(json_object_get(s->detection, "interrupt_response")))
        replying_cut(s, "turn_detected");
    TRY(add_samples(s, piece->samples, piece->n_samples));
    if (!piece->ends || !s->n_buffered) return MOTET_OK;
    send_speech_mark(s, "input_audio_buffer.speech_stopped", "audio_end_ms", s->n_heard);
    hearing_commit(s);
    if (s->only_transcribes || json_is_false(json_object_get(s->detection, "create_response"))) return MOTET_OK;
    s->owes_a_reply = s->is_replying;
    return s->is_replying ? MOTET_OK : replying_begin(s, NULL);
}

static motet_status take_resampled(live_session *s)
{
    float samples[BLOCK];
    for (size_t count; (count = ring_take(s->resampler->ring, samples, BLOCK));) {
        for (size_t at = 0, n_taken; at < count; at += n_taken) {
            turn_piece piece = {.samples = samples, .n_samples = count};
            n_taken = s->detector ? turn_detector_push(s->detector, samples + at, count - at, &piece) : count;
            s->n_heard += n_taken;
            TRY(follow_turn(s, &piece));
        }
    }
    return MOTET_OK;
}

static void drop_resampler(live_session *s)
{
    sink_free(s->resampler);
    s->resampler = NULL;
}

/* A block at a time, since the resampler's queue would wait for room. A sample may be split between two events. */
static motet_status resample(live_session *s, const buffer *pcm)
{
    const uint8_t *bytes = (const uint8_t *)pcm->bytes;
    float block[BLOCK];
    if (!s->resampler) s->resampler = sink_new(HEARING_HZ);
    TRY(sink_begin(s->resampler, s->input_hz, 1, s->x->err));
    for (size_t n_left = pcm->n_bytes / 2, count; n_left; n_left -= count) {
        count = n_left < BLOCK ? n_left : BLOCK;
        for (size_t i = 0; i < count; i++, bytes += 2) block[i] = (float)(int16_t)(bytes[0] | bytes[1] << 8) / 32768;
        TRY(sink_add(s->resampler, block, count, s->x->err));
        TRY(take_resampled(s));
    }
    buffer_add(&s->odd_byte, bytes, pcm->n_bytes % 2);
    return MOTET_OK;
}

motet_status hearing_append(live_session *s, const char *base64)
{
    buffer pcm = s->odd_byte;
    s->odd_byte = (buffer){0};
    motet_status status = base64_decode(base64, &pcm)
                              ? resample(s, &pcm)
                              : X_REFUSE(s->x, "audio", "audio must be 16-bit samples, in base64");
    if (status != MOTET_OK) drop_resampler(s);
    buffer_free(&pcm);
    return status;
}

motet_status hearing_flush(live_session *s)
{
    if (!s->resampler) return MOTET_OK;
    motet_status status = sink_finish(s->resampler, s->x->err);
    if (status == MOTET_OK) status = take_resampled(s);
    if (s->detector) turn_detector_reset(s->detector);
    drop_resampler(s);
    buffer_free(&s->odd_byte);
    return status;
}

void hearing_clear(live_session *s)
{
    if (!s->only_transcribes) replying_forget(s, s->n_buffered);
    if (s->last_scribe_is_open) dismiss_scribe(s, s->n_scribes - 1);
    if (s->detector) turn_detector_reset(s->detector);
    drop_resampler(s);
    buffer_free(&s->odd_byte);
    begin_next_item(s);
}

void hearing_close(live_session *s)
{
    while (s->n_scribes) dismiss_scribe(s, s->n_scribes - 1);
    free(s->scribes);
    turn_detector_free(s->detector);
    drop_resampler(s);
    buffer_free(&s->odd_byte);
}
