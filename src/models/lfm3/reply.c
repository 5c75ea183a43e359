/* The one loop that writes, speaks, or takes turns at both. Marker tokens move it between the three. */
#include "models/lfm3/dialogue.h"
#include "text/sentences.h"

#include <math.h>
#include <string.h>

motet_reply_rules motet_written_reply(const motet_dialogue *d, int budget)
{
    return (motet_reply_rules){.budget = budget, .bans = {d->markers.audio_start, d->markers.mixed_start}, .n_bans = 2};
}

static void follow_marker(motet_dialogue *d, int32_t id)
{
    if (!d->speaks) return;
    if (id == d->markers.audio_start) d->mode = MOTET_SPEAKING;
    if (id != d->markers.mixed_start) return;
    d->mode = MOTET_MIXING;
    d->n_left_in_block = d->model->n_mixed_tokens;
    d->is_frames_turn = d->is_text_done = false;
}

void motet_reply_begin(motet_dialogue *d, motet_reply_rules rules)
{
    if (d->job->is_short_of_memory) return;
    d->rules = rules;
    d->is_replying = true;
    d->n_made = 0;
    d->mode = MOTET_WRITING;
    follow_marker(d, d->ids.items[d->ids.count - 1]);
}

bool motet_dialogue_is_busy(const motet_dialogue *d)
{
    return d->is_replying || d->phase != MOTET_DIALOGUE_IDLE || d->fed.n_ids < d->ids.count;
}

/* ---- Text ---- */

static void emit_whole_characters(motet_dialogue *d, bool is_last)
{
    d->whole.count = 0;
    bool ok = motet_text_take_whole(&d->pending, is_last, &d->whole);
    if (ok && d->whole.count && !d->is_muted) {
        if (d->is_at_a_join && motet_needs_space(d->last_character, d->whole.items))
            motet_job_emit(d->job, (motet_event){.kind = MOTET_EVENT_TEXT, .text = " "});
        motet_job_emit(d->job, (motet_event){.kind = d->is_thinking ? MOTET_EVENT_THOUGHT : MOTET_EVENT_TEXT,
                                             .text = d->whole.items});
        d->last_character = motet_last_character(&d->whole);
        d->is_at_a_join = false;
        ok = motet_text_append(&d->said, d->whole.items, d->whole.count);
    }
    d->job->is_short_of_memory |= !ok;
}

void motet_reply_flush_text(motet_dialogue *d)
{
    if (d->pending.count) emit_whole_characters(d, true);
}

static void write_token(motet_dialogue *d, int32_t id)
{
    if (d->is_thinking && id == d->markers.end_think) {
        motet_reply_flush_text(d);
        d->is_thinking = false;
        return;
    }
    d->job->is_short_of_memory |= !motet_text_append_token(&d->pending, d->job->model->tokenizer, id);
    emit_whole_characters(d, false);
}

/* ---- Slots ---- */

motet_status motet_reply_end(motet_dialogue *d, const char *reason, motet_error *err)
{
    d->is_replying = false;
    d->reason = reason;
    if (d->speaks) MOTET_TRY(motet_speaker_end_reply(d->speaker, err));
    return MOTET_DONE;
}

static bool next_is_a_frame(const motet_dialogue *d)
{
    return d->mode == MOTET_SPEAKING || (d->mode == MOTET_MIXING && d->is_frames_turn);
}

static motet_status end_slot(motet_dialogue *d, motet_reply_mode began_in, bool is_last, motet_error *err)
{
    int width = d->model->backbone.width;
    motet_trace_add(d->job->trace, (motet_trace_kind){"lm.hidden", GGML_TYPE_F32, {width}, false}, d->state, width);
    if (began_in == MOTET_MIXING && !d->is_text_done && --d->n_left_in_block == 0) {
        d->is_frames_turn = !d->is_frames_turn;
        d->n_left_in_block = d->is_frames_turn ? d->model->n_mixed_frames : d->model->n_mixed_tokens;
    }
    d->n_made++;
    d->phase = MOTET_DIALOGUE_IDLE;
    return is_last                        ? motet_reply_end(d, "end", err)
           : d->n_made >= d->rules.budget ? motet_reply_end(d, "limit", err)
                                          : MOTET_OK;
}

static motet_status make_frame(motet_dialogue *d, motet_error *err)
{
    const int32_t *frame;
    MOTET_TRY(motet_speaker_advance(d->speaker, &frame, err));
    if (!frame) return MOTET_OK;
    motet_script_add_frame(d, frame);
    motet_reply_mode began_in = d->mode;
    bool is_end = frame[0] == d->model->end_code;
    if (is_end) d->mode = MOTET_WRITING;
    return end_slot(d, began_in, is_end && d->rules.ends_with_speech, err);
}

static int32_t choose_token(motet_dialogue *d)
{
    if (d->replayed_tokens.values) return ((const int32_t *)d->replayed_tokens.values)[d->n_tokens];
    d->logits[d->markers.audio_row] = d->logits[d->markers.frame] = -INFINITY;
    for (int i = 0; i < d->rules.n_bans; i++) d->logits[d->rules.bans[i]] = -INFINITY;
    if (d->job->bench_args) d->logits[d->markers.turn_end] = d->logits[d->markers.text_end] = -INFINITY;
    motet_draw draw = {.seed = d->job->seed, .purpose = MOTET_DRAW_TOKEN, .step = (uint32_t)d->n_tokens};
    return motet_sample(d->logits, d->job->model->text_vocab, d->sampling, draw, d->scratch);
}

static motet_status make_token(motet_dialogue *d, motet_error *err)
{
    int32_t vocab = d->job->model->text_vocab;
    MOTET_TRY(motet_check_finite(d->logits, vocab, "the language model's logits", "weights", err));
    motet_trace_add(d->job->trace, MOTET_TRACED_TEXT_LOGITS(vocab), d->logits, vocab);
    int32_t id = choose_token(d);
    d->n_tokens++;
    motet_trace_add(d->job->trace, MOTET_TRACED_TOKENS, &id, 1);
    motet_script_add(d, id);
    write_token(d, id);

    motet_reply_mode began_in = d->mode;
    bool is_last = id == d->markers.turn_end || (id == d->markers.text_end && began_in == MOTET_WRITING);
    for (int i = 0; i < d->rules.n_stops; i++) is_last |= id == d->rules.stops[i];
    if (began_in == MOTET_WRITING) follow_marker(d, id);
    else if (id == d->markers.text_end) d->is_text_done = d->is_frames_turn = true;
    return end_slot(d, began_in, is_last, err);
}

static motet_status feed(motet_dialogue *d, motet_error *err)
{
    motet_lfm3 *m = d->model;
    if (d->ids.count > d->capacity)
        return MOTET_FAIL(err, MOTET_BAD_INPUT, "the prompt and its answer pass the context of %zu rows; shorten them",
                          d->capacity);
    size_t n_rows = MOTET_MIN(d->ids.count - d->fed.n_ids, MOTET_PREFILL_ROWS), width = m->backbone.width;
    for (size_t i = 0; i < n_rows; i++) {
        const int32_t *id = &d->ids.items[d->fed.n_ids];
        float *row = d->embeddings + i * width;
        if (*id == d->markers.audio_row) {
            memcpy(row, d->values.items + d->fed.n_values, width * sizeof *row);
            d->fed.n_values += width;
        } else if (*id == d->markers.frame) {
            MOTET_TRY(motet_embed(&m->frames, d->codes.items + d->fed.n_codes, m->n_codebooks, row, err));
            d->fed.n_codes += m->n_codebooks;
        } else {
            MOTET_TRY(motet_embed(&m->text, id, 1, row, err));
        }
        d->rows[i] = (motet_row){.sequence = d->sequence, .embedding = row, .position = (int32_t)d->fed.n_ids++};
    }
    if (d->is_replying && d->fed.n_ids == d->ids.count) d->rows[n_rows - 1].hidden = d->state;
    const motet_head *next = next_is_a_frame(d) ? &m->depth_input : &m->text_head;
    d->job->request = (motet_request){.stack = &m->backbone, .rows = d->rows, .n_rows = n_rows, .next = {next, 1}};
    d->phase = MOTET_DIALOGUE_FED;
    return MOTET_OK;
}

static bool replay_has_ended(const motet_dialogue *d)
{
    if (next_is_a_frame(d)) return !motet_speaker_can_go_on(d->speaker);
    return d->replayed_tokens.values && d->n_tokens == d->replayed_tokens.count;
}

motet_status motet_dialogue_advance(motet_dialogue *d, motet_error *err)
{
    if (d->phase == MOTET_DIALOGUE_HAS_LOGITS) return make_token(d, err);
    if (d->phase == MOTET_DIALOGUE_IN_A_FRAME) return make_frame(d, err);
    if (d->phase == MOTET_DIALOGUE_IDLE)
        return d->is_replying && replay_has_ended(d) ? motet_reply_end(d, "replay", err) : feed(d, err);
    d->phase = MOTET_DIALOGUE_IDLE;
    if (!d->is_replying || d->fed.n_ids < d->ids.count) return MOTET_OK;
    if (next_is_a_frame(d)) {
        motet_speaker_begin_frame(d->speaker, d->state);
        d->phase = MOTET_DIALOGUE_IN_A_FRAME;
        return MOTET_OK;
    }
    d->rows[0] = (motet_row){.embedding = d->state, .hidden = d->logits};
    d->job->request = (motet_request){.head = &d->model->text_head, .rows = d->rows, .n_rows = 1};
    d->phase = MOTET_DIALOGUE_HAS_LOGITS;
    return MOTET_OK;
}
