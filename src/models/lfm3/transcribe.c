/* The transcribe task. A recording goes in stretches, cut at pauses, each with a prompt of its own. Live, the audio
 * goes inside the answer, which takes turns with it. */
#include "models/lfm3/dialogue.h"
#include "text/languages.h"
#include "text/sentences.h"

#include <stdio.h>
#include <string.h>

enum { PROMPT_ROWS = 256, STRETCH_ROWS = MOTET_STRETCH_SAMPLES / MOTET_ROW_SAMPLES + 1 };
enum { LIVE_BUDGET = 48, LAST_LIVE_BUDGET = 96, LONGEST_LIVE_SEGMENT = 8 * MOTET_MEL_HZ };

typedef struct {
    motet_dialogue d;
    char system[128];
    bool is_live, was_cut, has_ended;
    size_t n_left;         /* Of the stretch that is being heard. */
    uint64_t start;        /* Of the segment that is being written. */
    uint64_t script_start; /* Live: where the backbone last began afresh. */
} transcribing;

static motet_status write_system(transcribing *t, const char *spoken, const char *written, motet_error *err)
{
    if (t->is_live && (written || (spoken && strcmp(spoken, "en") != 0)))
        return MOTET_FAIL(err, MOTET_BAD_INPUT,
                          "this model transcribes live in English only; drop live, or the language");
    if (written && !spoken)
        return MOTET_FAIL(err, MOTET_BAD_INPUT,
                          "with this model, translate-to needs the language that is spoken; give language too");
    if (spoken && !motet_is_choice(MOTET_SPEECH_LANGUAGES, spoken))
        return MOTET_FAIL(err, MOTET_BAD_INPUT, "with this model, language must be one of: %s; not \"%s\"",
                          MOTET_SPEECH_LANGUAGES, spoken);
    const char *from = spoken ? motet_language_named(spoken)->name : NULL;
    const char *to = written ? motet_language_named(written)->name : NULL;
    if (t->is_live) snprintf(t->system, sizeof t->system, "Perform live ASR.");
    else if (written) snprintf(t->system, sizeof t->system, "Convert the speech in %s to written %s.", from, to);
    else if (spoken) snprintf(t->system, sizeof t->system, "Perform ASR in %s.", from);
    else snprintf(t->system, sizeof t->system, "Perform ASR.");
    return MOTET_OK;
}

static void begin_live_script(transcribing *t)
{
    motet_script_begin(&t->d, t->system);
    motet_script_open(&t->d, "assistant", NULL, 0);
    t->script_start = t->d.job->inbox.n_taken;
    t->d.is_at_a_join = true;
}

static motet_status start(motet_job *job, motet_error *err)
{
    if (motet_param_number(job->params, "song") || motet_param_number(job->params, "beams") > 1)
        return MOTET_FAIL(err, MOTET_BAD_INPUT, "song and beams need a Whisper model, such as HeartTranscriptor");
    MOTET_TRY(motet_dialogue_start(job, sizeof(transcribing), true, false, err));
    transcribing *t = job->state;
    job->inbox.takes_samples = true;
    t->is_live = motet_param_number(job->params, "live");
    MOTET_TRY(
        write_system(t, motet_params_get(job->params, "language"), motet_params_get(job->params, "translate-to"), err));
    int chunk_rows = t->d.model->n_mixed_frames;
    t->d.capacity =
        PROMPT_ROWS + (t->is_live ? (STRETCH_ROWS / chunk_rows + 2) * (chunk_rows + LIVE_BUDGET + 1) + LAST_LIVE_BUDGET
                                  : STRETCH_ROWS + (int)motet_param_number(job->params, "max-tokens"));
    if (!t->is_live) return MOTET_OK;
    t->d.is_muted = true;
    begin_live_script(t);
    motet_script_trace(&t->d);
    return MOTET_OK;
}

/* What was said from `start` to the last sample taken. */
static void emit_segment(transcribing *t)
{
    motet_job *job = t->d.job;
    motet_text *said = &t->d.said;
    const char *text = motet_trim_in_place(said);
    if (*text) {
        motet_job_emit(job, (motet_event){.kind = MOTET_EVENT_SEGMENT,
                                          .text = text,
                                          .start_s = motet_speech_seconds(t->start),
                                          .end_s = motet_speech_seconds(job->inbox.n_taken)});
    }
    said->count = 0;
    t->start = job->inbox.n_taken;
}

static void note_if_cut(transcribing *t)
{
    if (strcmp(t->d.reason, "limit") != 0) return;
    t->was_cut = true;
    motet_job_notice_cut(t->d.job, t->d.job->inbox.n_taken, t->d.rules.budget);
}

static motet_status finish(transcribing *t)
{
    bool is_replayed = t->d.reason && strcmp(t->d.reason, "replay") == 0;
    motet_job_emit(t->d.job, (motet_event){.kind = MOTET_EVENT_STOP,
                                           .reason = t->was_cut    ? "limit"
                                                     : is_replayed ? "replay"
                                                                   : "end"});
    return MOTET_DONE;
}

/* ---- In stretches ---- */

static motet_status begin_stretch(transcribing *t)
{
    if (motet_job_next_stretch(t->d.job, MOTET_STRETCH_SAMPLES, false, &t->n_left) == MOTET_DONE) return finish(t);
    if (!t->n_left) return MOTET_OK;
    t->start = t->d.job->inbox.n_taken;
    motet_script_begin(&t->d, t->system);
    motet_script_open(&t->d, "user", NULL, 0);
    return MOTET_OK;
}

static motet_status hear_stretch(transcribing *t, motet_error *err)
{
    motet_dialogue *d = &t->d;
    motet_inbox *inbox = &d->job->inbox;
    motet_chunk chunk;
    MOTET_TRY(motet_listener_hear(d->listener, motet_inbox_samples(inbox), t->n_left, MOTET_LISTEN_ROWS, &chunk, err));
    motet_script_add_rows(d, &chunk);
    motet_inbox_take(inbox, chunk.n_used);
    t->n_left -= chunk.n_used;
    if (!chunk.is_last) return MOTET_OK;
    motet_script_close(d);
    motet_script_open(d, "assistant", NULL, 0);
    motet_script_trace(d);
    d->is_at_a_join = true;
    motet_reply_begin(d, motet_written_reply(d, (int)motet_param_number(d->job->params, "max-tokens")));
    return MOTET_OK;
}

static void end_stretch(transcribing *t)
{
    motet_reply_flush_text(&t->d);
    emit_segment(t);
    note_if_cut(t);
}

/* ---- Live ---- */

static motet_status hear_live_chunk(transcribing *t, motet_error *err)
{
    motet_dialogue *d = &t->d;
    motet_inbox *inbox = &d->job->inbox;
    const motet_markers *m = &d->markers;
    size_t n_wanted = motet_chunk_samples(d->model->n_mixed_frames),
           n_samples = MOTET_MIN(motet_job_backlog(d->job), n_wanted);
    if (n_samples < n_wanted && !inbox->has_ended) return motet_job_wait_for_input(d->job);
    if (inbox->n_taken + n_samples < MOTET_LEAST_SAMPLES) return finish(t);
    if (motet_is_audible(motet_inbox_samples(inbox), n_samples)) d->is_muted = false; /* No words before any sound. */
    motet_chunk chunk;
    MOTET_TRY(
        motet_listener_hear(d->listener, motet_inbox_samples(inbox), n_samples, d->model->n_mixed_frames, &chunk, err));
    motet_script_add_rows(d, &chunk);
    motet_inbox_take(inbox, chunk.n_used);
    t->has_ended = chunk.is_last;
    const motet_reply_rules going_on = {
        LIVE_BUDGET, {m->audio_start, m->mixed_start, m->mixed_end, m->turn_end, m->end_of_text}, .n_bans = 5};
    const motet_reply_rules closing = {LAST_LIVE_BUDGET, .stops = {m->end_of_text, m->turn_start}, .n_stops = 2};
    motet_reply_rules rules = chunk.is_last ? closing : going_on;
    rules.budget = MOTET_MIN(rules.budget, (int)motet_param_number(d->job->params, "max-tokens"));
    motet_reply_begin(d, rules);
    return MOTET_OK;
}

static void end_live_chunk(transcribing *t)
{
    motet_dialogue *d = &t->d;
    uint64_t now = d->job->inbox.n_taken;
    /* The model has only learnt to go on for so long. The encoder does not begin again. */
    bool begins_afresh = !t->has_ended && now - t->script_start >= MOTET_STRETCH_SAMPLES;
    if (t->has_ended || begins_afresh) motet_reply_flush_text(d);
    if (t->has_ended || begins_afresh || d->said.count == 0 || motet_ends_sentence(&d->said) ||
        now - t->start >= LONGEST_LIVE_SEGMENT)
        emit_segment(t);
    if (t->has_ended && !d->is_muted) note_if_cut(t);
    if (begins_afresh) begin_live_script(t);
    else if (strcmp(d->reason, "limit") == 0) motet_script_add(d, d->markers.text_end);
}

static motet_status advance(motet_job *job, motet_error *err)
{
    transcribing *t = job->state;
    if (!t->d.is_replying)
        return t->is_live ? hear_live_chunk(t, err) : t->n_left ? hear_stretch(t, err) : begin_stretch(t);
    motet_status status = motet_dialogue_advance(&t->d, err);
    if (status != MOTET_DONE) return status;
    t->has_ended |= strcmp(t->d.reason, "replay") == 0;
    (t->is_live ? end_live_chunk : end_stretch)(t);
    motet_job_progress(job, "listen", motet_speech_seconds(job->inbox.n_taken), 0, "s");
    return t->has_ended ? finish(t) : MOTET_OK;
}

const motet_task motet_transcribe_task = {.name = "transcribe",
                                          .start = start,
                                          .reserve = motet_dialogue_reserve,
                                          .advance = advance,
                                          .stop = motet_dialogue_stop,
                                          .weigh = motet_dialogue_weigh};
