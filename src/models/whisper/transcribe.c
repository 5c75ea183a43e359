/* The transcribe task. A recording goes in stretches, cut at pauses. Each is heard, then written, again and hotter if
 * need be, with no regard to earlier text. */
#include "audio/pauses.h"
#include "models/whisper/whisper.h"
#include "stack/sample.h"
#include "text/sentences.h"

#include <string.h>
#include <zlib.h>

enum { PROMPT_IDS = 4, TOP_K = 50, LEAST_ADVANCE = MOTET_MEL_HZ };
/* A stretch this short makes one subtitle. Asking for no times there is quicker, and is how Whisper is scored. */
enum { LONGEST_UNTIMED = 8 * MOTET_MEL_HZ };

/* As HeartTranscriptor's reference has it. */
static const motet_whisper_effort FOR_SONGS = {2, 256, 4, {0, 0.1, 0.2, 0.4}, 1.8, -1, 0.4};

typedef struct {
    motet_job *job;
    motet_whisper *model;
    const motet_whisper_rules *rules;
    motet_whisper_effort effort;
    bool is_timed, translates, is_language_settled, has_spoken, was_cut, holds_weights;
    const motet_language *language;
    motet_choices replay;

    motet_whisper_ear ear;
    motet_memory *memory;
    motet_beams *beams;
    enum { WAIT, HEAR, FEED, FED, CHOOSE } phase;
    size_t n_samples; /* In the stretch. */
    motet_sound sound;
    int attempt;
    double no_speech;
    int32_t prompt[PROMPT_IDS];
    int n_prompt;
    motet_row rows[MOTET_MOST_BEAMS];
    float *embeddings, *hidden, *logits, *scratch;
    MOTET_LIST(float) traced_logits;
    motet_text pending, said;
} transcribing;

static motet_status choose_language(transcribing *t, motet_error *err)
{
    const char *spoken = motet_params_get(t->job->params, "language"), *path = t->job->model->path;
    const char *written = motet_params_get(t->job->params, "translate-to");
    const motet_language *english = motet_language_named("en");
    if (written && strcmp(written, "en") != 0)
        return MOTET_FAIL(err, MOTET_BAD_INPUT, "Whisper translates only to en; LFM3-Audio writes other languages");
    t->translates = written || t->rules->translates;
    t->language = spoken ? motet_language_named(spoken) : t->rules->is_multilingual ? t->rules->language : english;
    t->is_language_settled = t->language;
    if (!t->language) return MOTET_OK;
    if (t->rules->is_multilingual ? t->rules->languages[t->language - motet_languages] >= 0 : t->language == english)
        return MOTET_OK;
    return MOTET_FAIL(err, MOTET_BAD_INPUT, "%s does not know %s; name a model that does, such as whisper-large-v3",
                      path, t->language->name);
}

static motet_status start(motet_job *job, motet_error *err)
{
    transcribing *t = job->state = motet_alloc(1, sizeof *t);
    if (!t) return MOTET_OUT_OF_MEMORY(err);
    t->job = job;
    t->model = job->model->state;
    t->rules = &t->model->rules;
    MOTET_TRY(choose_language(t, err));
    t->effort = motet_param_number(job->params, "song") ? FOR_SONGS : t->rules->effort;
    if (motet_params_get(job->params, "beams")) t->effort.n_beams = (int)motet_param_number(job->params, "beams");
    t->effort.most_tokens = MOTET_MIN(t->effort.most_tokens, (int)motet_param_number(job->params, "max-tokens"));
    MOTET_TRY(motet_replay_read_tokens(job->replay, t->rules->vocab, &t->replay, err));
    if (t->replay.values) {
        t->effort.n_beams = t->effort.n_temperatures = 1;
        t->effort.most_tokens = (int)MOTET_MIN(t->effort.most_tokens, t->replay.count);
    }
    size_t row_values = MOTET_MOST_BEAMS * (size_t)t->model->decoder.width;
    t->embeddings = motet_alloc(2 * row_values + TOP_K + (size_t)t->effort.n_beams * t->rules->vocab, sizeof(float));
    if (!t->embeddings) return MOTET_OUT_OF_MEMORY(err);
    t->hidden = t->embeddings + row_values;
    t->scratch = t->hidden + row_values;
    t->logits = t->scratch + TOP_K;
    job->inbox.takes_samples = true;
    motet_job_emit(job, (motet_event){.kind = MOTET_EVENT_START, .seed = job->seed});
    if (t->rules->curbs_repeats)
        motet_job_notice(job, "The model's repetition_penalty and no_repeat_ngram_size are not applied.");
    return MOTET_OK;
}

static void release(transcribing *t)
{
    motet_beams_free(t->beams);
    motet_memory_free(t->memory);
    motet_whisper_ear_clear(&t->ear);
    if (t->holds_weights) motet_weights_drop(&t->job->model->weights, t->model->head.stage);
    t->beams = NULL;
    t->memory = NULL;
    t->holds_weights = false;
}

static motet_status weigh(const motet_job *job, motet_needs *needs, motet_error *err)
{
    const transcribing *t = job->state;
    const motet_whisper *m = job->model->state;
    motet_stack_use use = {.n_sequences = (t ? t->effort : m->rules.effort).n_beams,
                           .capacity = (size_t)m->decoder.context,
                           .n_rows = MOTET_MOST_BEAMS,
                           .memory_length = m->encoder.context};
    MOTET_TRY(motet_job_weigh_stack(job, &m->decoder, use, needs, err));
    return motet_whisper_ear_weigh(m, motet_job_claim(job, m->encoder.stage, needs), err);
}

static motet_status reserve(motet_job *job, motet_error *err)
{
    transcribing *t = job->state;
    motet_whisper *m = t->model;
    MOTET_TRY(motet_weights_hold(&job->model->weights, m->head.stage, err));
    t->holds_weights = true;
    motet_status status = motet_memory_new(&m->decoder, m->encoder.context, &t->memory, err);
    if (status == MOTET_OK)
        status = motet_beams_new(&m->decoder, t->effort.n_beams, m->decoder.context, &t->beams, err);
    if (status == MOTET_OK) status = motet_whisper_ear_open(&t->ear, m, err);
    if (status != MOTET_OK) release(t);
    return status;
}

static void stop(motet_job *job)
{
    transcribing *t = job->state;
    release(t);
    void *owned[] = {t->replay.values, t->embeddings, t->traced_logits.items, t->pending.items, t->said.items, t};
    for (size_t i = 0; i < MOTET_COUNT(owned); i++) motet_free(owned[i]);
}

/* ---- Giving out the text ---- */

/* Offsets are in samples, from the stretch's start. False if memory is short. */
static bool emit_segment(transcribing *t, const int32_t *ids, int n_ids, size_t start, size_t end)
{
    t->said.count = 0;
    for (int i = 0; i < n_ids; i++)
        if (ids[i] < t->rules->end && !motet_text_append_token(&t->pending, t->job->model->tokenizer, ids[i]))
            return false;
    if (!motet_text_take_whole(&t->pending, true, &t->said)) return false;
    const char *text = motet_trim_in_place(&t->said);
    if (!*text) return true;
    t->is_language_settled = true;
    const char *joined = t->has_spoken ? t->said.items : text;
    t->has_spoken = true;
    motet_job_emit(t->job, (motet_event){.kind = MOTET_EVENT_TEXT, .text = joined});
    motet_job_emit(t->job, (motet_event){.kind = MOTET_EVENT_SEGMENT,
                                         .text = text,
                                         .start_s = motet_speech_seconds(t->job->inbox.n_taken + start),
                                         .end_s = motet_speech_seconds(t->job->inbox.n_taken + end),
                                         .language = t->language->code});
    return true;
}

/* Gives *n_done, the samples that the text covers. A segment that is opened and never closed is heard again, with the
 * next stretch. */
static bool emit_segments(transcribing *t, const int32_t *ids, int n_ids, size_t *n_done)
{
    size_t start = 0, closed = 0;
    int first = 0;
    bool is_open = false;
    for (int i = 0; i < n_ids && t->is_timed; i++) {
        if (ids[i] < t->rules->first_time) continue;
        size_t time = MOTET_MIN((size_t)(ids[i] - t->rules->first_time) * MOTET_WHISPER_ROW_SAMPLES, t->n_samples);
        is_open = i == first;
        if (!is_open) closed = time = MOTET_MAX(time, start);
        if (!is_open && !emit_segment(t, ids + first, i - first, start, time)) return false;
        start = time;
        first = i + 1;
    }
    bool is_cut = n_ids && ids[n_ids - 1] != t->rules->end && !t->replay.values;
    bool has_open_text = first < n_ids && ids[first] != t->rules->end;
    if (closed && !has_open_text) closed = MOTET_MAX(closed, LEAST_ADVANCE);
    bool resumes = (is_open || is_cut) && closed >= LEAST_ADVANCE && closed + MOTET_LEAST_SAMPLES < t->n_samples;
    *n_done = resumes && !t->replay.values ? closed : t->n_samples;
    if (*n_done < t->n_samples) return true;
    t->was_cut |= is_cut;
    if (is_cut) motet_job_notice_cut(t->job, t->job->inbox.n_taken + t->n_samples, n_ids);
    start = first ? start : t->sound.first;
    return emit_segment(t, ids + first, n_ids - first, start, t->sound.end > start ? t->sound.end : t->n_samples);
}

static motet_status finish(transcribing *t)
{
    const char *reason = t->was_cut ? "limit" : t->replay.values ? "replay" : "end";
    motet_job_emit(t->job, (motet_event){.kind = MOTET_EVENT_STOP, .reason = reason});
    return MOTET_DONE;
}

/* ---- Attempts ---- */

static void begin_attempt(transcribing *t, int attempt)
{
    t->attempt = attempt;
    int width = t->effort.temperatures[attempt] ? 1 : t->effort.n_beams;
    int most_ids = MOTET_MIN(t->effort.most_tokens, t->model->decoder.context - t->n_prompt);
    motet_beams_begin(t->beams, (motet_search){width, most_ids, t->rules->end, t->rules->length_penalty});
    t->beams->live[0].sequence->memory = t->memory;
    t->prompt[0] = t->rules->start;
    t->traced_logits.count = 0;
    t->phase = FEED;
}

/* How many times zlib shrinks the ids, each in as few bytes as the vocabulary allows. 0 if memory is short. */
static double compression_of(const motet_beam *text, int vocab)
{
    uLong id_bytes = (uLong)log2(vocab) / 8 + 1, n_bytes = id_bytes * text->n_ids, n_packed = compressBound(n_bytes);
    uint8_t *bytes = motet_alloc(n_bytes + n_packed, 1);
    for (uLong i = 0; bytes && i < n_bytes; i++) bytes[i] = (uint8_t)(text->ids[i / id_bytes] >> 8 * (i % id_bytes));
    bool is_packed = bytes && compress(bytes + n_bytes, &n_packed, bytes, n_bytes) == Z_OK;
    motet_free(bytes);
    return is_packed ? (double)MOTET_MAX(n_bytes, 1) / (double)n_packed : 0;
}

static motet_status end_attempt(transcribing *t, motet_error *err)
{
    const motet_beam *text = &t->beams->best;
    double compression = compression_of(text, t->rules->vocab);
    if (!compression) return MOTET_OUT_OF_MEMORY(err);
    bool is_unlikely = text->log_probability < t->effort.least_log_probability * text->n_ids;
    /* To a hum or a hiss, Whisper is sure that the words are "Thank you". */
    bool is_silent = t->sound.is_steady ? t->no_speech > t->effort.most_no_speech / 2
                                        : is_unlikely && t->no_speech > t->effort.most_no_speech;
    if (!is_silent && (is_unlikely || compression > t->effort.most_compression) &&
        t->attempt + 1 < t->effort.n_temperatures) {
        begin_attempt(t, t->attempt + 1);
        return MOTET_OK;
    }
    motet_trace *trace = t->job->trace;
    motet_trace_add(trace, MOTET_TRACED_PROMPT, t->prompt, t->n_prompt);
    motet_trace_add(trace, MOTET_TRACED_TOKENS, text->ids, text->n_ids);
    motet_trace_add(trace, MOTET_TRACED_TEXT_LOGITS(t->rules->vocab), t->traced_logits.items, t->traced_logits.count);
    size_t n_done = t->n_samples;
    if (!is_silent && !emit_segments(t, text->ids, text->n_ids, &n_done)) return MOTET_OUT_OF_MEMORY(err);
    motet_job_hear(t->job, n_done);
    t->phase = WAIT;
    return t->replay.values ? finish(t) : MOTET_OK;
}

/* ---- Tokens ---- */

/* The prompt's first token goes alone, for its logits. Then the rest of the prompt; then each beam's last token. */
static motet_status feed(transcribing *t, motet_error *err)
{
    const motet_beam *live = t->beams->live;
    int width = t->model->decoder.width, n_fed = live->sequence->length;
    bool is_prompt = n_fed < t->n_prompt;
    int n_rows = !is_prompt ? t->beams->n_live : n_fed ? t->n_prompt - 1 : 1;
    for (int i = 0; i < n_rows; i++) {
        int beam = is_prompt ? 0 : i, position = is_prompt ? n_fed + i : n_fed;
        float *embedding = t->embeddings + i * width;
        const int32_t *id = is_prompt ? &t->prompt[position] : &live[i].ids[live[i].n_ids - 1];
        MOTET_TRY(motet_embed(&t->model->embeddings, id, 1, embedding, err));
        MOTET_TRY(motet_table_add(&t->model->token_offsets, position, embedding, err));
        t->rows[i] = (motet_row){.sequence = live[beam].sequence, .embedding = embedding, .position = position};
        if (!is_prompt || i + 1 == n_rows) t->rows[i].hidden = t->hidden + beam * width;
    }
    t->job->request =
        (motet_request){.stack = &t->model->decoder, .rows = t->rows, .n_rows = n_rows, .next = {&t->model->head, 1}};
    t->phase = FED;
    return MOTET_OK;
}

static motet_status ask_for_logits(transcribing *t)
{
    for (int i = 0; i < t->beams->n_live; i++)
        t->rows[i] = (motet_row){.embedding = t->hidden + i * t->model->decoder.width,
                                 .hidden = t->logits + i * t->rules->vocab};
    t->job->request = (motet_request){.head = &t->model->head, .rows = t->rows, .n_rows = t->beams->n_live};
    t->phase = CHOOSE;
    return MOTET_OK;
}

/* The first logits say whether there is speech, and in which language. */
static void complete_prompt(transcribing *t)
{
    const motet_whisper_rules *r = t->rules;
    t->no_speech = expf(t->logits[r->no_times - 1] - motet_log_total(t->logits, r->vocab));
    float best = -INFINITY;
    for (int i = 0; i < MOTET_N_LANGUAGES && !t->is_language_settled; i++) {
        if (r->languages[i] < 0 || t->logits[r->languages[i]] <= best) continue;
        best = t->logits[r->languages[i]];
        t->language = &motet_languages[i];
    }
    if (r->is_multilingual) {
        t->prompt[1] = r->languages[t->language - motet_languages];
        t->prompt[2] = t->translates ? r->translate : r->transcribe;
    }
    if (!t->is_timed) t->prompt[t->n_prompt - 1] = r->no_times;
}

/* As in transformers, what is banned keeps its share of the probability in a search of several beams only. */
static void offer_tokens(transcribing *t, int index, float *logits)
{
    const motet_beam *beam = &t->beams->live[index];
    int vocab = t->rules->vocab;
    bool is_alone = t->beams->search.width == 1;
    float total = is_alone ? 0 : motet_log_total(logits, vocab);
    if (!t->replay.values) motet_whisper_ban(t->rules, t->is_timed, beam->ids, beam->n_ids, logits);
    for (int32_t id = 0; id < vocab && !is_alone; id++) motet_beams_offer(t->beams, index, id, logits[id] - total);
    if (!is_alone) return;
    motet_draw draw = {t->job->seed, MOTET_DRAW_TOKEN, (uint32_t)beam->n_ids, (uint32_t)t->attempt};
    motet_sampling sampling = {t->effort.temperatures[t->attempt], TOP_K};
    int32_t id = t->replay.values ? ((const int32_t *)t->replay.values)[beam->n_ids]
                                  : motet_sample(logits, vocab, sampling, draw, t->scratch);
    motet_beams_offer(t->beams, index, id, logits[id] - motet_log_total(logits, vocab));
}

static motet_status choose(transcribing *t, motet_error *err)
{
    size_t vocab = t->rules->vocab;
    int n_fed = t->beams->live->sequence->length;
    MOTET_TRY(motet_check_finite(t->logits, t->beams->n_live * vocab, "the decoder's logits", "weights", err));
    t->phase = FEED;
    if (n_fed == 1) complete_prompt(t);
    if (n_fed < t->n_prompt) return MOTET_OK;
    if (t->job->trace && t->beams->search.width == 1) {
        if (!MOTET_RESERVE(t->traced_logits, vocab)) return MOTET_OUT_OF_MEMORY(err);
        memcpy(t->traced_logits.items + t->traced_logits.count, t->logits, vocab * sizeof(float));
        t->traced_logits.count += vocab;
    }
    for (int i = 0; i < t->beams->n_live; i++) offer_tokens(t, i, t->logits + i * vocab);
    return motet_beams_step(t->beams) ? MOTET_OK : end_attempt(t, err);
}

/* ---- Stretches ---- */

static motet_status begin_stretch(transcribing *t)
{
    size_t window = (size_t)t->model->encoder.context * MOTET_WHISPER_ROW_SAMPLES;
    bool is_live = motet_param_number(t->job->params, "live");
    if (motet_job_next_stretch(t->job, window, is_live, &t->n_samples) == MOTET_DONE) return finish(t);
    if (!t->n_samples) return MOTET_OK;
    const char *timestamps = motet_params_get(t->job->params, "timestamps");
    t->is_timed = timestamps ? strcmp(timestamps, "always") == 0 : t->n_samples > LONGEST_UNTIMED;
    t->n_prompt = 1 + 2 * t->rules->is_multilingual + !t->is_timed;
    t->sound = motet_find_sound(motet_inbox_samples(&t->job->inbox), t->n_samples);
    t->phase = HEAR;
    return MOTET_OK;
}

static motet_status hear(transcribing *t, motet_error *err)
{
    motet_status status = motet_whisper_hear(&t->ear, t->job, t->n_samples, err);
    if (status != MOTET_DONE) return status;
    begin_attempt(t, 0);
    return motet_memory_fill(t->memory, t->ear.values, err);
}

static motet_status advance(motet_job *job, motet_error *err)
{
    transcribing *t = job->state;
    if (t->phase == WAIT) return begin_stretch(t);
    if (t->phase == HEAR) return hear(t, err);
    return t->phase == FEED ? feed(t, err) : t->phase == FED ? ask_for_logits(t) : choose(t, err);
}

const motet_task motet_whisper_task = {
    .name = "transcribe", .start = start, .reserve = reserve, .advance = advance, .stop = stop, .weigh = weigh};
