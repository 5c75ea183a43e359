/* The segment task. The language model answers the instruction; where it closes a phrase, a block of queries goes in,
 * and their states go to the detector. */
#include "models/instructsam/segment.h"

#include "models/instructsam/detection.h"
#include "stack/sample.h"
#include "stack/sequence.h"
#include "text/sentences.h"

#include <string.h>

enum { MAX_GIVEN_PHRASES = 256, MAX_OWN_PHRASES = 128, BLOCK_MARKERS = 3, NO_PHRASE = -1 };

typedef struct {
    motet_instructsam *model;
    motet_sight *sight;
    motet_sequence *sequence;
    motet_detection *detection;
    enum { LOOK, FEED, FED, CHOOSE, SCORE, MAKE_MASKS, SEND_MASKS } phase;

    motet_ids ids; /* From the instruction on, without the blocks. */
    size_t n_prompt, n_fed, n_allowed;
    int64_t phrase_at; /* Where the open phrase's first marker is. */
    motet_names given; /* The caller's phrases, as typed, whose ids are then the whole answer. */
    motet_choices replay;
    const char *reason; /* Set once the last id is known. */
    motet_text pending, whole;

    int n_blocks, n_finished, slot;
    float threshold, scores[MOTET_MAX_SLOTS];
    motet_row rows[MOTET_PREFILL_ROWS + MOTET_MAX_SLOTS + BLOCK_MARKERS];
    float *states, *hidden; /* The queries', and right after them the last row's. */
    float *embeddings, *logits, *scratch, *mask_logits;
    uint8_t *mask;
} segmenting;

int motet_segment_n_finished(const motet_job *job)
{
    return ((const segmenting *)job->state)->n_finished;
}

/* ---- The prompt ---- */

static motet_status split_phrases(const char *lines, motet_names *phrases, motet_error *err)
{
    for (size_t n; lines && *lines; lines += n + (lines[n] == '\n')) {
        if (motet_trim(lines, n = strcspn(lines, "\n")).n_bytes == 0) continue;
        if (phrases->count == MAX_GIVEN_PHRASES)
            return MOTET_FAIL(err, MOTET_BAD_INPUT, "there are over %d phrases; give fewer at a time",
                              MAX_GIVEN_PHRASES);
        if (!MOTET_RESERVE(*phrases, 1) ||
            !(phrases->items[phrases->count++] = motet_copy(lines, n - (lines[n - 1] == '\r'))))
            return MOTET_OUT_OF_MEMORY(err);
    }
    return MOTET_OK;
}

static bool append_trimmed(motet_text *text, const char *more)
{
    motet_piece words = motet_trim(more, strlen(more));
    return motet_text_append(text, words.text, words.n_bytes);
}

/* As requests were worded in training. */
static bool request_for(const motet_names *phrases, motet_text *text)
{
    bool ok = motet_text_append_string(text, "Please segment '");
    for (size_t i = 0; ok && i < phrases->count; i++)
        ok = motet_text_append_string(text, i == 0                   ? ""
                                            : i + 1 < phrases->count ? ", "
                                                                     : " and ") &&
             append_trimmed(text, phrases->items[i]);
    return ok && motet_text_append_string(text, "' in this image.");
}

/* A marker, unless it is -1, and then text in which markers' names stay text. */
static motet_status add(const motet_job *job, segmenting *s, int32_t marker, const char *text, motet_error *err)
{
    if (marker >= 0 && !MOTET_PUSH(s->ids, marker)) return MOTET_OUT_OF_MEMORY(err);
    return motet_tokenize_onto(job->model->tokenizer, text, strlen(text), 0, &s->ids, err);
}

static motet_status write_prompt(const motet_job *job, segmenting *s, motet_error *err)
{
    const motet_instructsam *m = s->model;
    const char *instruction = motet_params_get(job->params, "instruction");
    MOTET_TRY(split_phrases(motet_params_get(job->params, "phrases"), &s->given, err));
    if (instruction && motet_trim(instruction, strlen(instruction)).n_bytes == 0) instruction = NULL;
    if (!instruction && s->given.count == 0)
        return MOTET_FAIL(err, MOTET_BAD_INPUT, "there is nothing to segment; give an instruction, or phrases");
    if (!instruction && !request_for(&s->given, &s->whole)) return MOTET_OUT_OF_MEMORY(err);
    MOTET_TRY(add(job, s, -1, instruction ? instruction : s->whole.items, err));
    MOTET_TRY(add(job, s, m->turn_end, "\n", err));
    MOTET_TRY(add(job, s, m->turn_start, "assistant\n", err));
    s->n_prompt = s->ids.count;
    for (size_t i = 0; i < s->given.count; i++) {
        s->whole.count = 0;
        if (!append_trimmed(&s->whole, s->given.items[i])) return MOTET_OUT_OF_MEMORY(err);
        MOTET_TRY(add(job, s, m->phrase_start, s->whole.items, err));
        MOTET_TRY(add(job, s, m->phrase_end, i + 1 < s->given.count ? ", " : "", err));
    }
    if (s->given.count) s->reason = "end";
    motet_trace_add(job->trace, MOTET_TRACED_PROMPT, s->sight->prefix_ids.items, s->sight->prefix_ids.count);
    motet_trace_add(job->trace, MOTET_TRACED_PROMPT, s->ids.items, s->n_prompt);
    return MOTET_OK;
}

static size_t block_rows(const segmenting *s)
{
    return s->model->detector.n_slots + BLOCK_MARKERS;
}

static size_t rows_known(const segmenting *s)
{
    return s->sight->prefix_ids.count + s->ids.count + s->given.count * block_rows(s);
}

static motet_status start(motet_job *job, motet_error *err)
{
    if (!job->image)
        return MOTET_FAIL(err, MOTET_BAD_INPUT, "segment looks at an image; start it with motet_job_start_on");
    segmenting *s = job->state = motet_alloc(1, sizeof *s);
    if (!s) return MOTET_OUT_OF_MEMORY(err);
    const motet_instructsam *m = s->model = job->model->state;
    s->sight = job->image->state;
    s->phrase_at = NO_PHRASE;
    s->threshold = (float)motet_param_number(job->params, "threshold");
    MOTET_TRY(write_prompt(job, s, err));
    if (rows_known(s) + block_rows(s) > (size_t)m->lm.backbone.context)
        return MOTET_FAIL(err, MOTET_BAD_INPUT,
                          "the image and the instruction take %zu rows, and the model's context holds %d; shorten it, "
                          "or lower max-image-tokens",
                          rows_known(s), m->lm.backbone.context);
    s->n_allowed = s->given.count ? 0 : (size_t)motet_param_number(job->params, "max-tokens");
    MOTET_TRY(motet_replay_read_tokens(job->replay, job->model->text_vocab, &s->replay, err));

    size_t width = m->lm.backbone.width, vocab = job->model->text_vocab, n_slots = m->detector.n_slots;
    size_t n_logits = n_slots * 16 * m->detector.side * m->detector.side;
    s->embeddings = motet_alloc((MOTET_COUNT(s->rows) + n_slots + 1) * width + 2 * vocab + n_logits, sizeof(float));
    s->mask = motet_alloc(job->image->width, job->image->height);
    if (!s->embeddings || !s->mask || !MOTET_RESERVE(s->ids, s->n_allowed)) return MOTET_OUT_OF_MEMORY(err);
    s->states = s->embeddings + MOTET_COUNT(s->rows) * width;
    s->hidden = s->states + n_slots * width;
    s->logits = s->hidden + width;
    s->scratch = s->logits + vocab;
    s->mask_logits = s->scratch + vocab;
    motet_job_emit(job, (motet_event){.kind = MOTET_EVENT_START, .seed = job->seed});
    return MOTET_OK;
}

/* For an answer of so many tokens, any of which may close a phrase. */
static size_t answer_rows(const motet_instructsam *m, size_t n_tokens)
{
    return n_tokens + MOTET_MIN(n_tokens, MAX_OWN_PHRASES) * (m->detector.n_slots + BLOCK_MARKERS);
}

static motet_status weigh(const motet_job *job, motet_needs *needs, motet_error *err)
{
    const segmenting *s = job->state;
    const motet_instructsam *m = job->model->state;
    size_t n_known = s ? rows_known(s) : MOTET_USUAL_IMAGE_TOKENS + MOTET_USUAL_PROMPT;
    size_t n_allowed = s ? s->n_allowed : (size_t)motet_param_number(job->params, "max-tokens");
    motet_stack_use use = {.n_sequences = 1,
                           .capacity = n_known + answer_rows(m, n_allowed),
                           .n_rows = MOTET_PREFILL_ROWS + m->detector.n_slots + BLOCK_MARKERS};
    MOTET_TRY(motet_job_weigh_stack(job, &m->lm.backbone, use, needs, err));
    return motet_sight_weigh(job, s ? s->sight : NULL, needs, err);
}

static motet_status reserve(motet_job *job, motet_error *err)
{
    segmenting *s = job->state;
    motet_stack *backbone = &s->model->lm.backbone;
    size_t n_rows = rows_known(s) + answer_rows(s->model, s->n_allowed);
    MOTET_TRY(motet_sight_reserve(s->sight, err));
    motet_status status = motet_detection_new(&s->model->detector, s->sight->maps, &s->detection, err);
    if (status == MOTET_OK)
        status = motet_sequence_new(backbone, MOTET_MIN(n_rows, (size_t)backbone->context), &s->sequence, err);
    if (status == MOTET_OK) return status;
    motet_detection_free(s->detection);
    s->detection = NULL;
    return status;
}

static void stop(motet_job *job)
{
    segmenting *s = job->state;
    motet_sequence_free(s->sequence);
    motet_detection_free(s->detection);
    motet_names_free(&s->given);
    void *owned[] = {s->ids.items, s->replay.values, s->pending.items, s->whole.items, s->embeddings, s->mask, s};
    for (size_t i = 0; i < MOTET_COUNT(owned); i++) motet_free(owned[i]);
}

/* ---- The language model ---- */

/* The phrase's end, a marker, the queries and another marker. As in the reference's inference, though not its
 * training, the block's positions are one too high, and all but its first two rows see the whole of it. */
static motet_status add_block(segmenting *s, int32_t length, size_t *n_rows, motet_error *err)
{
    const motet_instructsam *m = s->model;
    int n_slots = m->detector.n_slots, width = m->lm.backbone.width, count = n_slots + BLOCK_MARKERS;
    float *embeddings = s->embeddings + *n_rows * width;
    MOTET_TRY(motet_embed(&m->lm.embeddings, &m->phrase_end, 1, embeddings, err));
    MOTET_TRY(motet_embed(&m->lm.embeddings, &m->mask_start, 1, embeddings + width, err));
    MOTET_TRY(motet_table_read(&m->queries, 0, n_slots, embeddings + 2 * width, err));
    MOTET_TRY(motet_embed(&m->lm.embeddings, &m->mask_end, 1, embeddings + (count - 1) * width, err));
    for (int i = 0; i < count; i++)
        s->rows[(*n_rows)++] = (motet_row){.sequence = s->sequence,
                                           .embedding = embeddings + i * width,
                                           .position = length + 1 + i,
                                           .n_visible = i < 2 ? 0 : length + count,
                                           .hidden = i < 2 ? NULL : s->states + (i - 2) * width};
    s->n_blocks++;
    return MOTET_OK;
}

static bool closed_a_phrase(const segmenting *s)
{
    return s->n_fed > s->n_prompt && s->ids.items[s->n_fed - 1] == s->model->phrase_end;
}

/* Up to the next block, whose states the detector must have before any more goes in. */
static motet_status feed(motet_job *job, segmenting *s, motet_error *err)
{
    size_t n_rows = 0;
    do {
        const int32_t *id = &s->ids.items[s->n_fed++];
        int32_t length = (int32_t)(motet_sequence_length(s->sequence) + n_rows);
        if (*id == s->model->phrase_start && s->phrase_at == NO_PHRASE) s->phrase_at = (int64_t)s->n_fed - 1;
        if (closed_a_phrase(s)) {
            MOTET_TRY(add_block(s, length, &n_rows, err));
            break;
        }
        float *embedding = s->embeddings + n_rows * s->model->lm.backbone.width;
        MOTET_TRY(motet_embed(&s->model->lm.embeddings, id, 1, embedding, err));
        s->rows[n_rows++] =
            (motet_row){s->sequence, embedding, s->n_fed == s->ids.count ? s->hidden : NULL, .position = length};
    } while (s->n_fed < s->ids.count && n_rows < MOTET_PREFILL_ROWS);
    motet_head_range next = {&s->model->lm.head, !s->reason && !closed_a_phrase(s)};
    job->request = (motet_request){.stack = &s->model->lm.backbone, .rows = s->rows, .n_rows = n_rows, .next = next};
    s->phase = FED;
    return MOTET_OK;
}

/* The text of some ids, less the markers, into s->whole. */
static bool spell(const motet_job *job, segmenting *s, const int32_t *ids, size_t count, motet_text *pending,
                  bool is_last)
{
    s->whole.count = 0;
    bool ok = motet_text_append_string(&s->whole, "");
    for (size_t i = 0; ok && i < count; i++) ok = motet_text_append_token(pending, job->model->tokenizer, ids[i]);
    return ok && motet_text_take_whole(pending, is_last, &s->whole);
}

static motet_status finish(motet_job *job, const segmenting *s)
{
    motet_job_emit(job, (motet_event){.kind = MOTET_EVENT_STOP, .reason = s->reason});
    return MOTET_DONE;
}

static motet_status go_on(motet_job *job, segmenting *s)
{
    s->phase = s->n_fed < s->ids.count ? FEED : CHOOSE;
    if (s->phase == FEED) return MOTET_OK;
    if (s->reason) return finish(job, s);
    s->rows[0] = (motet_row){.embedding = s->hidden, .hidden = s->logits};
    job->request = (motet_request){.head = &s->model->lm.head, .rows = s->rows, .n_rows = 1};
    return MOTET_OK;
}

static motet_status choose(motet_job *job, segmenting *s, motet_error *err)
{
    const motet_instructsam *m = s->model;
    int32_t vocab = job->model->text_vocab;
    size_t n_made = s->ids.count - s->n_prompt;
    MOTET_TRY(motet_check_finite(s->logits, vocab, "the language model's logits", "weights", err));
    int32_t id = s->replay.values ? ((const int32_t *)s->replay.values)[n_made]
                                  : motet_sample(s->logits, vocab, (motet_sampling){0}, (motet_draw){0}, s->scratch);
    s->ids.items[s->ids.count++] = id;
    n_made++;
    motet_trace_add(job->trace, MOTET_TRACED_TOKENS, &id, 1);
    motet_trace_add(job->trace, MOTET_TRACED_TEXT_LOGITS(vocab), s->logits, vocab);

    bool closes = id == m->phrase_end, is_end = id == m->turn_end || motet_text_is_end(&m->lm, id);
    size_t n_needed = motet_sequence_length(s->sequence) + (closes ? block_rows(s) : 1) + block_rows(s);
    bool is_full = n_made == s->n_allowed || n_needed > motet_sequence_capacity(s->sequence) ||
                   s->n_blocks + closes == MAX_OWN_PHRASES;
    s->reason = is_end ? "end" : is_full ? "limit" : (int64_t)n_made == s->replay.count ? "replay" : NULL;
    if (!spell(job, s, &id, !is_end, &s->pending, s->reason)) return MOTET_OUT_OF_MEMORY(err);
    if (s->whole.count) motet_job_emit(job, (motet_event){.kind = MOTET_EVENT_TEXT, .text = s->whole.items});
    s->phase = FEED;
    return s->reason && !closes ? finish(job, s) : MOTET_OK; /* A phrase that closes at the very end still counts. */
}

/* ---- A phrase ---- */

static motet_status announce_phrase(motet_job *job, segmenting *s, motet_error *err)
{
    motet_text pending = {0};
    bool ok = spell(job, s, s->ids.items + s->phrase_at, s->n_fed - s->phrase_at, &pending, true);
    motet_free(pending.items);
    if (!ok) return MOTET_OUT_OF_MEMORY(err);
    const char *phrase = s->given.count ? s->given.items[s->n_finished] : motet_trim_in_place(&s->whole);
    motet_job_emit(job, (motet_event){.kind = MOTET_EVENT_PHRASE, .phrase = s->n_finished, .text = phrase});
    s->phase = SCORE;
    return MOTET_OK;
}

static motet_status score(motet_job *job, segmenting *s, motet_error *err)
{
    const motet_instructsam *m = s->model;
    int width = m->lm.backbone.width, n_slots = m->detector.n_slots;
    /* The detector reads the input embeddings of the ids as they were chosen, markers included. */
    int n_ids = (int)MOTET_MIN(s->n_fed - s->phrase_at, MOTET_PHRASE_IDS);
    for (int i = 0; i < n_ids; i++)
        MOTET_TRY(motet_embed(&m->lm.embeddings, &s->ids.items[s->phrase_at + i], 1, s->embeddings + i * width, err));
    MOTET_TRY(motet_detection_score(s->detection, s->states, s->embeddings, n_ids, s->scores, err));
    motet_trace_add(job->trace, (motet_trace_kind){"query.states", GGML_TYPE_F32, {n_slots, width}, false}, s->states,
                    (size_t)n_slots * width);
    motet_trace_add(job->trace, (motet_trace_kind){"scores", GGML_TYPE_F32, {n_slots}, false}, s->scores, n_slots);
    bool any_is_kept = false;
    for (int slot = 0; slot < n_slots; slot++) any_is_kept |= s->scores[slot] > s->threshold;
    s->phase = any_is_kept || job->trace ? MAKE_MASKS : SEND_MASKS;
    s->slot = 0;
    return MOTET_OK;
}

static motet_trace_kind traced_masks(const motet_job *job)
{
    return (motet_trace_kind){"masks", GGML_TYPE_I8, {job->image->height, job->image->width}, false};
}

static motet_status make_masks(motet_job *job, segmenting *s, motet_error *err)
{
    int side = 4 * s->model->detector.side, n_slots = s->model->detector.n_slots;
    MOTET_TRY(motet_detection_masks(s->detection, s->mask_logits, err));
    motet_trace_add(job->trace, (motet_trace_kind){"mask.logits", GGML_TYPE_F32, {n_slots, side, side}, false},
                    s->mask_logits, (size_t)n_slots * side * side);
    motet_trace_add(job->trace, traced_masks(job), NULL, 0);
    s->phase = SEND_MASKS;
    return MOTET_OK;
}

/* One in each slice, since a large photo's mask is tens of megabytes. */
static motet_status send_mask(motet_job *job, segmenting *s, motet_error *err)
{
    int side = 4 * s->model->detector.side, n_slots = s->model->detector.n_slots;
    while (s->slot < n_slots && s->scores[s->slot] <= s->threshold) s->slot++;
    if (s->slot == n_slots) {
        s->n_finished++;
        s->phrase_at = NO_PHRASE;
        motet_job_progress(job, "segment", s->n_finished, (double)s->given.count, "phrases");
        return go_on(job, s);
    }
    motet_event event = {.kind = MOTET_EVENT_MASK,
                         .phrase = s->n_finished,
                         .slot = s->slot,
                         .score = s->scores[s->slot],
                         .mask = s->mask,
                         .width = job->image->width,
                         .height = job->image->height};
    if (!motet_mask_from_logits(s->mask_logits + (size_t)s->slot++ * side * side, side,
                                (motet_extent){event.width, event.height}, s->mask, event.box, &event.area))
        return MOTET_OUT_OF_MEMORY(err);
    motet_trace_add(job->trace, traced_masks(job), s->mask, (size_t)event.width * event.height);
    motet_job_emit(job, event);
    return MOTET_OK;
}

/* ---- The whole ---- */

static motet_status look(motet_job *job, segmenting *s, motet_error *err)
{
    static const double done_before[] = {0, 10, 22, 100}; /* Shares of the time, for a small image. */
    MOTET_TRY(motet_sight_advance(s->sight, err));
    const double *before = &done_before[s->sight->seen];
    motet_job_progress(
        job, "look",
        s->sight->seen == MOTET_SEEN_MAPS ? 100 : before[0] + (before[1] - before[0]) * motet_sight_progress(s->sight),
        100, "%");
    return MOTET_OK;
}

static motet_status advance(motet_job *job, motet_error *err)
{
    segmenting *s = job->state;
    int width = s->model->lm.backbone.width;
    switch (s->phase) {
    case LOOK:
        if (s->sight->seen < MOTET_SEEN_PREFIX) return look(job, s, err);
        motet_trace_add(job->trace, (motet_trace_kind){"image.rows", GGML_TYPE_F32, {width}, false}, s->sight->rows,
                        (size_t)s->sight->n_tokens * width);
        motet_sequence_adopt(s->sequence, s->sight->prefix);
        return feed(job, s, err);
    case FEED: return feed(job, s, err);
    case FED: return closed_a_phrase(s) && s->phrase_at != NO_PHRASE ? announce_phrase(job, s, err) : go_on(job, s);
    case CHOOSE: return choose(job, s, err);
    case SCORE: return s->sight->seen < MOTET_SEEN_MAPS ? look(job, s, err) : score(job, s, err);
    case MAKE_MASKS: return make_masks(job, s, err);
    default: return send_mask(job, s, err);
    }
}

const motet_task motet_segment_task = {
    .name = "segment", .start = start, .reserve = reserve, .advance = advance, .stop = stop, .weigh = weigh};
