/* A dialogue's resources and its script. */
#include "models/lfm3/dialogue.h"

#include <string.h>

static motet_status find_markers(const motet_model *model, motet_markers *m, motet_error *err)
{
    const struct {
        const char *name;
        int32_t *id;
    } all[] = {{"<|startoftext|>", &m->start_of_text},
               {"<|endoftext|>", &m->end_of_text},
               {"<|im_start|>", &m->turn_start},
               {"<|im_end|>", &m->turn_end},
               {"<think>", &m->think},
               {"</think>", &m->end_think},
               {"<|audio_start|>", &m->audio_start},
               {"<|text_end|>", &m->text_end},
               {"<|mixed_start|>", &m->mixed_start},
               {"<|mixed_end|>", &m->mixed_end},
               {"<|audio|>", &m->audio_row},
               {"<|audio_out|>", &m->frame}};
    for (size_t i = 0; i < MOTET_COUNT(all); i++)
        if ((*all[i].id = motet_token_named(model->tokenizer, all[i].name)) < 0)
            return MOTET_FAIL(err, MOTET_BAD_MODEL, "%s: the tokenizer has no token %s; is it this model's?",
                              model->path, all[i].name);
    return MOTET_OK;
}

motet_status motet_dialogue_start(motet_job *job, size_t state_bytes, bool listens, bool speaks, motet_error *err)
{
    motet_dialogue *d = job->state = motet_alloc(1, state_bytes);
    if (!d) return MOTET_OUT_OF_MEMORY(err);
    d->job = job;
    d->model = job->model->state;
    d->listens = listens;
    d->speaks = speaks;
    size_t width = d->model->backbone.width, vocab = job->model->text_vocab;
    d->embeddings = motet_alloc((MOTET_PREFILL_ROWS + 1) * width + 2 * vocab, sizeof(float));
    if (!d->embeddings) return MOTET_OUT_OF_MEMORY(err);
    d->state = d->embeddings + MOTET_PREFILL_ROWS * width;
    d->logits = d->state + width;
    d->scratch = d->logits + vocab;
    MOTET_TRY(find_markers(job->model, &d->markers, err));
    MOTET_TRY(motet_replay_read(job->replay, MOTET_TRACED_TOKENS, 0, (int32_t)vocab - 1, &d->replayed_tokens, err));
    const int32_t *replayed = d->replayed_tokens.values;
    for (int64_t i = 0; i < d->replayed_tokens.count; i++)
        if (replayed[i] == d->markers.audio_row || replayed[i] == d->markers.frame)
            return MOTET_FAIL(err, MOTET_BAD_INPUT, "%s: tokens holds a placeholder, which is never chosen",
                              job->replay->path);
    motet_job_emit(job, (motet_event){.kind = MOTET_EVENT_START, .seed = job->seed});
    return MOTET_OK;
}

static void release(motet_dialogue *d)
{
    motet_weights *weights = &d->job->model->weights;
    motet_listener_free(d->listener);
    motet_speaker_free(d->speaker);
    motet_sequence_free(d->sequence);
    d->listener = NULL;
    d->speaker = NULL;
    d->sequence = NULL;
    for (int i = 0; i < MOTET_STAGES; i++) {
        if (d->holds[i]) motet_weights_drop(weights, &weights->plan.stages[i]);
        d->holds[i] = false;
    }
}

static motet_status take_room(motet_dialogue *d, motet_error *err)
{
    motet_weights *weights = &d->job->model->weights;
    for (int i = 0; i < (d->speaks ? 2 : 1); i++) {
        MOTET_TRY(motet_weights_hold(weights, &weights->plan.stages[i], err));
        d->holds[i] = true;
    }
    if (d->listens) MOTET_TRY(motet_listener_new(d->model, d->job->trace, &d->listener, err));
    if (d->speaks) MOTET_TRY(motet_speaker_new(d->job, &d->speaker, err));
    d->capacity = MOTET_MIN(d->capacity, (size_t)d->model->backbone.context);
    return motet_sequence_new(&d->model->backbone, d->capacity, &d->sequence, err);
}

motet_status motet_dialogue_weigh(const motet_job *job, motet_needs *needs, motet_error *err)
{
    const motet_dialogue *d = job->state;
    const motet_lfm3 *m = job->model->state;
    bool is_talk = job->task == &motet_talk_task, is_say = job->task == &motet_say_task;
    size_t usual = is_talk ? (size_t)motet_param_number(job->params, "context")
                           : MOTET_USUAL_PROMPT + (size_t)motet_param_number(job->params, "max-tokens");
    motet_stack_use use = {.n_sequences = 1, .capacity = d ? d->capacity : usual, .n_rows = MOTET_PREFILL_ROWS};
    MOTET_TRY(motet_job_weigh_stack(job, &m->backbone, use, needs, err));
    if (d ? d->listens : !is_say)
        MOTET_TRY(motet_listener_weigh(m, motet_job_claim(job, m->encoder.stage, needs), err));
    if (d ? !d->speaks : !is_say && !is_talk) return MOTET_OK;
    use = (motet_stack_use){.n_sequences = 1, .capacity = (size_t)m->n_codebooks, .n_rows = m->n_codebooks};
    MOTET_TRY(motet_job_weigh_stack(job, &m->depth, use, needs, err));
    use = (motet_stack_use){.n_sequences = 1, .capacity = (size_t)m->codec.context, .n_rows = m->steps_per_frame};
    return motet_job_weigh_stack(job, &m->codec, use, needs, err);
}

motet_status motet_dialogue_reserve(motet_job *job, motet_error *err)
{
    motet_status status = take_room(job->state, err);
    if (status != MOTET_OK) release(job->state);
    return status;
}

void motet_dialogue_stop(motet_job *job)
{
    motet_dialogue *d = job->state;
    release(d);
    void *owned[] = {d->ids.items,
                     d->codes.items,
                     d->values.items,
                     d->replayed_tokens.values,
                     d->said.items,
                     d->pending.items,
                     d->whole.items,
                     d->embeddings,
                     d};
    for (size_t i = 0; i < MOTET_COUNT(owned); i++) motet_free(owned[i]);
}

static void note(motet_dialogue *d, bool had_memory)
{
    d->job->is_short_of_memory |= !had_memory;
}

void motet_script_add(motet_dialogue *d, int32_t id)
{
    note(d, MOTET_PUSH(d->ids, id));
}

void motet_script_add_text(motet_dialogue *d, const char *text)
{
    note(d, motet_tokenize_onto(d->job->model->tokenizer, text, strlen(text), 0, &d->ids, NULL) == MOTET_OK);
}

void motet_script_open(motet_dialogue *d, const char *role, const char *text, size_t n_bytes)
{
    char *joined = motet_format("%s\n%.*s", role, (int)n_bytes, text ? text : "");
    note(d, joined);
    motet_script_add(d, d->markers.turn_start);
    if (joined) motet_script_add_text(d, joined);
    motet_free(joined);
}

void motet_script_close(motet_dialogue *d)
{
    if (d->ids.count == 0 || d->ids.items[d->ids.count - 1] != d->markers.turn_end)
        motet_script_add(d, d->markers.turn_end);
    motet_script_add_text(d, "\n");
}

void motet_script_begin(motet_dialogue *d, const char *system)
{
    motet_script_cut(d, (motet_script_place){0}, motet_script_end(d));
    motet_script_add(d, d->markers.start_of_text);
    if (!system || !*system) return;
    motet_script_open(d, "system", system, strlen(system));
    motet_script_close(d);
}

void motet_script_add_rows(motet_dialogue *d, const motet_chunk *chunk)
{
    size_t count = (size_t)chunk->n_rows * d->model->backbone.width;
    note(d, MOTET_RESERVE(d->values, count));
    if (d->job->is_short_of_memory || count == 0) return;
    memcpy(d->values.items + d->values.count, chunk->rows, count * sizeof(float));
    d->values.count += count;
    for (int i = 0; i < chunk->n_rows; i++) motet_script_add(d, d->markers.audio_row);
}

void motet_script_add_frame(motet_dialogue *d, const int32_t *frame)
{
    for (int book = 0; book < d->model->n_codebooks; book++) note(d, MOTET_PUSH(d->codes, frame[book]));
    motet_script_add(d, d->markers.frame);
}

motet_script_place motet_script_end(const motet_dialogue *d)
{
    return (motet_script_place){d->ids.count, d->values.count, d->codes.count};
}

void motet_script_cut(motet_dialogue *d, motet_script_place from, motet_script_place to)
{
    MOTET_REMOVE(d->ids, from.n_ids, to.n_ids);
    MOTET_REMOVE(d->values, from.n_values, to.n_values);
    MOTET_REMOVE(d->codes, from.n_codes, to.n_codes);
    d->fed = (motet_script_place){0};
    if (d->sequence) motet_sequence_clear(d->sequence);
}

void motet_script_trace(const motet_dialogue *d)
{
    motet_trace_clear(d->job->trace, MOTET_TRACED_PROMPT.name);
    motet_trace_add(d->job->trace, MOTET_TRACED_PROMPT, d->ids.items, d->ids.count);
}
