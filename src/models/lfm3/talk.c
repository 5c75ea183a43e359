/* The talk task: a whole conversation on one cache. The user's speech goes into the backbone as it arrives, so a reply
 * waits only for the last second of it. */
#include "models/lfm3/dialogue.h"

#include <string.h>

enum { CHUNK_ROWS = 12, CLOSING_ROWS = 4 }; /* A cut reply needs an end frame, the turn's end and a newline. */

typedef struct {
    motet_dialogue d;
    MOTET_LIST(motet_script_place) turns; /* Where each of the user's turns begins. */
    motet_script_place reply;             /* Where the latest reply begins, after its role. */
    bool is_hearing, was_audible;
} talking;

static double number_or(const motet_params *params, const char *name, double fallback)
{
    return motet_params_get(params, name) ? motet_param_number(params, name) : fallback;
}

static motet_status start(motet_job *job, motet_error *err)
{
    static const char spoken[] = "Respond with interleaved text and audio.";
    const motet_params *params = job->params;
    const char *system = motet_params_get(params, "system");
    MOTET_TRY(motet_dialogue_start(job, sizeof(talking), true, !motet_param_number(params, "written"), err));
    motet_dialogue *d = job->state;
    job->inbox.takes_samples = job->inbox.takes_turns = true;
    d->capacity = (size_t)motet_param_number(params, "context");
    if (!d->speaks)
        d->sampling = (motet_sampling){number_or(params, "temperature", 0), (int)number_or(params, "top-k", 50)};
    motet_script_begin(d, d->speaks ? spoken : system);
    /* The model knows that sentence only unchanged, so the caller's instructions get a turn of their own. */
    if (!d->speaks || !system || !*system || strcmp(system, spoken) == 0) return MOTET_OK;
    motet_script_open(d, "system", system, strlen(system));
    motet_script_close(d);
    return MOTET_OK;
}

static void drop_turns(talking *t, size_t count)
{
    motet_script_place from = t->turns.items[0], to = t->turns.items[count];
    motet_script_cut(&t->d, from, to);
    MOTET_REMOVE(t->turns, 0, count);
    for (motet_script_place *turn = t->turns.items; turn < t->turns.items + t->turns.count; turn++)
        *turn =
            (motet_script_place){turn->n_ids - (to.n_ids - from.n_ids), turn->n_values - (to.n_values - from.n_values),
                                 turn->n_codes - (to.n_codes - from.n_codes)};
    motet_job_notice(t->d.job, "The conversation filled its context of %zu rows, so its oldest %zu turn%s dropped.",
                     t->d.capacity, count, count == 1 ? " was" : "s were");
}

/* What is kept has to be fed again, so it makes room for some turns to come: down to half the context. */
static motet_status make_room(talking *t, size_t n_wanted, motet_error *err)
{
    motet_dialogue *d = &t->d;
    size_t count = 0, n_rows = d->ids.count + n_wanted + CLOSING_ROWS;
    if (n_rows <= d->capacity) return MOTET_OK;
    while (count + 1 < t->turns.count &&
           n_rows - (t->turns.items[count].n_ids - t->turns.items[0].n_ids) > MOTET_MAX(d->capacity / 2, n_wanted * 2))
        count++;
    if (count == 0 && t->turns.count > 1) count = 1;
    if (count) drop_turns(t, count);
    if (d->ids.count + CLOSING_ROWS < d->capacity) return MOTET_OK;
    return MOTET_FAIL(err, MOTET_BAD_INPUT,
                      "one turn fills the context of %zu rows (750 are a minute); raise context, or shorten the turn",
                      d->capacity);
}

static void open_turn(talking *t, const char *text)
{
    t->d.job->is_short_of_memory |= !MOTET_PUSH(t->turns, motet_script_end(&t->d));
    motet_script_open(&t->d, "user", text, text ? strlen(text) : 0);
}

static motet_status begin_reply(talking *t, motet_error *err)
{
    motet_dialogue *d = &t->d;
    motet_script_close(d);
    motet_script_open(d, "assistant", NULL, 0);
    size_t n_before = d->ids.count;
    motet_script_add(d, d->speaks ? d->markers.mixed_start : d->markers.think);
    if (!d->speaks) motet_script_add(d, d->markers.end_think);
    if (d->job->is_short_of_memory) return MOTET_OK;
    size_t n_opening = d->ids.count - n_before, budget = (size_t)motet_param_number(d->job->params, "max-tokens");
    MOTET_TRY(make_room(t, MOTET_MIN(budget, d->capacity / 4), err));
    t->reply = motet_script_end(d);
    t->reply.n_ids -= n_opening;
    motet_script_trace(d);
    motet_job_progress(d->job, "prompt", (double)d->fed.n_ids, (double)d->ids.count, "rows");
    int n_allowed = (int)MOTET_MIN(budget, d->capacity - CLOSING_ROWS - d->ids.count);
    motet_reply_begin(d, d->speaks ? (motet_reply_rules){.budget = n_allowed} : motet_written_reply(d, n_allowed));
    d->job->is_interrupted = false;
    return MOTET_OK;
}

/* ---- Records: a row for each slot of a reply, with its id and then, for a frame, its codes ---- */

static void emit_record(talking *t)
{
    const motet_dialogue *d = &t->d;
    size_t n_slots = d->ids.count - t->reply.n_ids, n_books = d->model->n_codebooks, n_codes = t->reply.n_codes;
    int32_t *record = motet_alloc(n_slots, (1 + n_books) * sizeof *record);
    d->job->is_short_of_memory |= !record;
    if (!record) return;
    for (size_t i = 0; i < n_slots; i++) {
        int32_t *slot = record + i * (1 + n_books);
        slot[0] = d->ids.items[t->reply.n_ids + i];
        for (size_t book = 0; slot[0] == d->markers.frame && book < n_books; book++)
            slot[1 + book] = d->codes.items[n_codes++];
    }
    motet_job_emit(d->job, (motet_event){.kind = MOTET_EVENT_RECORD,
                                         .codes = record,
                                         .n_frames = n_slots,
                                         .n_channels = (int)(1 + n_books)});
    motet_free(record);
}

static motet_status add_record(motet_dialogue *d, const int32_t *record, size_t n_values, motet_error *err)
{
    size_t width = 1 + d->model->n_codebooks;
    bool is_sound = n_values % width == 0;
    for (const int32_t *slot = record; is_sound && slot < record + n_values; slot += width) {
        is_sound = slot[0] >= 0 && slot[0] < d->job->model->text_vocab && slot[0] != d->markers.audio_row;
        for (size_t i = 1; i < width; i++) is_sound &= slot[i] >= 0 && slot[i] <= d->model->end_code;
        if (slot[0] == d->markers.frame) motet_script_add_frame(d, slot + 1);
        else motet_script_add(d, slot[0]);
    }
    if (is_sound) return MOTET_OK;
    return MOTET_FAIL(err, MOTET_BAD_INPUT, "an earlier reply's record is not this model's; give its text instead");
}

static motet_status recall_reply(talking *t, const motet_turn *turn, motet_error *err)
{
    motet_dialogue *d = &t->d;
    const char *text = turn->record ? NULL : turn->reply;
    motet_script_close(d);
    motet_script_open(d, "assistant", text, text ? strlen(text) : 0);
    if (turn->record) MOTET_TRY(add_record(d, turn->record, turn->n_values, err));
    motet_script_close(d);
    return d->job->is_short_of_memory ? MOTET_OK : make_room(t, 0, err);
}

/* ---- Turns ---- */

/* History holds a reply slot for slot, closed as if it had ended by itself. */
static motet_status end_reply(talking *t)
{
    motet_dialogue *d = &t->d;
    motet_reply_flush_text(d);
    d->said.count = 0;
    if (d->mode != MOTET_WRITING && strcmp(d->reason, "end") != 0) {
        int32_t frame[MOTET_SPEECH_CODEBOOKS];
        for (int book = 0; book < d->model->n_codebooks; book++) frame[book] = d->model->end_code;
        motet_script_add_frame(d, frame);
    }
    motet_job_progress(d->job, "write", d->n_made, d->n_made, "tokens");
    if (!d->job->is_short_of_memory) emit_record(t);
    motet_script_close(d);
    motet_job_emit(d->job, (motet_event){.kind = MOTET_EVENT_STOP, .reason = d->reason});
    return strcmp(d->reason, "replay") == 0 ? MOTET_DONE : MOTET_OK;
}

/* Once its samples have all been heard. */
static motet_status end_turn(talking *t, const motet_turn *turn, motet_error *err)
{
    motet_dialogue *d = &t->d;
    bool has_text = turn->text && *turn->text, had_rows = t->is_hearing, is_worth_a_reply = has_text || t->was_audible;
    t->is_hearing = t->was_audible = false;
    if (has_text && had_rows) motet_script_add_text(d, turn->text);
    if (!had_rows && (has_text || turn->kind == MOTET_TURN_RECALLS)) open_turn(t, turn->text);
    if (turn->kind == MOTET_TURN_RECALLS) return recall_reply(t, turn, err);
    if (turn->kind == MOTET_TURN_ASKS && is_worth_a_reply) return begin_reply(t, err);
    if (had_rows) motet_script_cut(d, t->turns.items[--t->turns.count], motet_script_end(d));
    if (turn->kind == MOTET_TURN_ASKS)
        motet_job_emit(d->job, (motet_event){.kind = MOTET_EVENT_STOP, .reason = "empty"});
    return MOTET_OK;
}

static motet_status hear(talking *t, motet_error *err)
{
    motet_dialogue *d = &t->d;
    motet_inbox *inbox = &d->job->inbox;
    const motet_turn *turn = inbox->turns.count ? inbox->turns.items : NULL;
    size_t n_wanted = motet_chunk_samples(CHUNK_ROWS);
    size_t n_samples = MOTET_MIN(turn ? (size_t)(turn->end - inbox->n_taken) : motet_job_backlog(d->job), n_wanted);
    if (!turn && inbox->has_ended && n_samples == 0) return MOTET_DONE;
    if (!turn && !inbox->has_ended && n_samples < n_wanted) return motet_job_wait_for_input(d->job);

    const float *samples = motet_inbox_samples(inbox);
    motet_chunk chunk = {.n_used = n_samples, .is_last = true};
    if (t->is_hearing || n_samples >= MOTET_LEAST_SAMPLES) {
        if (!t->is_hearing) open_turn(t, NULL);
        t->is_hearing = true;
        t->was_audible |= motet_is_audible(samples, n_samples);
        MOTET_TRY(motet_listener_hear(d->listener, samples, n_samples, CHUNK_ROWS, &chunk, err));
        motet_script_add_rows(d, &chunk);
    }
    motet_inbox_take(inbox, chunk.n_used);
    if (d->job->is_short_of_memory) return MOTET_OK;
    if (!chunk.is_last) return make_room(t, 0, err);
    motet_status status = end_turn(t, turn ? turn : &(motet_turn){.kind = MOTET_TURN_ASKS}, err);
    motet_inbox_end_turn(inbox);
    return status;
}

static motet_status advance(motet_job *job, motet_error *err)
{
    talking *t = job->state;
    motet_dialogue *d = &t->d;
    bool is_over = job->inbox.has_ended && !job->inbox.turns.count && !motet_job_backlog(job) && !d->is_replying &&
                   d->phase == MOTET_DIALOGUE_IDLE;
    if (is_over) return MOTET_DONE;
    if (!motet_dialogue_is_busy(d)) return hear(t, err);
    bool is_cut = d->is_replying && d->phase == MOTET_DIALOGUE_IDLE && job->is_interrupted;
    motet_status status = is_cut ? motet_reply_end(d, "interrupted", err) : motet_dialogue_advance(d, err);
    return status == MOTET_DONE ? end_reply(t) : status;
}

static void stop(motet_job *job)
{
    motet_free(((talking *)job->state)->turns.items);
    motet_dialogue_stop(job);
}

const motet_task motet_talk_task = {.name = "talk",
                                    .start = start,
                                    .reserve = motet_dialogue_reserve,
                                    .advance = advance,
                                    .stop = stop,
                                    .weigh = motet_dialogue_weigh};
