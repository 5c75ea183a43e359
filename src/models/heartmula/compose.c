#include "models/heartmula/compose.h"

#include "models/heartmula/prompt.h"
#include "stack/sequence.h"

#include <string.h>

enum { CONDITIONAL, UNCONDITIONAL, BRANCHES };

typedef struct {
    motet_score *score;
    motet_sequence *backbone[BRANCHES], *depth[BRANCHES];
    float *states, *depth_states, *projected; /* [BRANCHES][widest] */
    float *input;                             /* [widest]: the next embedding, or the guided state */
    float *logits;                            /* [n_codebooks][audio_vocab] */
    float *unguided_logits;                   /* [audio_vocab] */
    int32_t frame[MOTET_MAX_CODEBOOKS];
} take;

/* What has just arrived. A frame goes STATES, LOGITS, PROJECTED, then STATES and LOGITS for each further codebook. */
typedef enum { NOTHING, PROMPT_BLOCK, STATES, LOGITS, PROJECTED } arrival;

struct motet_composer {
    motet_job *job;
    motet_song_lm *lm;
    motet_composition what;
    int n_branches, widest, codebook_size, n_kept;
    motet_choices replay;
    bool holds_weights;
    bool guides_logits; /* Not states: off the CPU, each branch's logits come back with its pass. */

    arrival arrived;
    int book, n_prefilled;
    take takes[MOTET_MAX_TAKES], *group, *group_end; /* A group is those that are made together. */
    motet_row rows[BRANCHES * MOTET_PREFILL_ROWS];
    size_t n_rows;
    float *memory, *block, *allowed, *scratch;
};

// NOLINTBEGIN(bugprone-macro-parentheses): `t` is a name that the loop declares, not an expression.
#define FOR_OPEN_TAKES(t, c)                                                                                           \
    for (take *t = (c)->group; t < (c)->group_end; t++)                                                                \
        if (!t->score->is_final)
// NOLINTEND(bugprone-macro-parentheses)

static motet_trace_kind codes_kind(const motet_song_lm *lm)
{
    return (motet_trace_kind){.name = "codes", .type = GGML_TYPE_I32, .inner = {lm->n_codebooks}};
}

static void free_sequences(take *t)
{
    for (int b = 0; b < BRANCHES; b++) {
        motet_sequence_free(t->backbone[b]);
        motet_sequence_free(t->depth[b]);
        t->backbone[b] = t->depth[b] = NULL;
    }
}

static void stop_take(motet_composer *c, take *t, const char *reason)
{
    t->score->is_final = true;
    t->score->is_cut = strcmp(reason, "limit") == 0;
    t->score->n_most = t->score->n_frames;
    free_sequences(t);
    motet_job_emit(c->job, (motet_event){.kind = MOTET_EVENT_STOP, .take = (int)(t - c->takes), .reason = reason});
}

/* Tells of a take's last `n_frames`, and stops it if it may have no more. */
static void announce_frames(motet_composer *c, take *t, int n_frames)
{
    const motet_score *score = t->score;
    int n_books = c->lm->n_codebooks;
    const int32_t *codes = score->codes + (size_t)(score->n_frames - n_frames) * n_books;
    if (t == c->takes) motet_trace_add(c->job->trace, codes_kind(c->lm), codes, (size_t)n_frames * n_books);
    motet_job_emit(c->job, (motet_event){.kind = MOTET_EVENT_CODES,
                                         .take = (int)(t - c->takes),
                                         .codes = codes,
                                         .n_frames = n_frames,
                                         .n_channels = n_books});
    if (score->n_frames == score->n_most) stop_take(c, t, "limit");
    else if (c->replay.values && score->n_frames >= c->replay.count) stop_take(c, t, "replay");
}

static float *carve(float **next, size_t count)
{
    *next += count;
    return *next - count;
}

static int count_branches(motet_composition what)
{
    return what.guidance > 1 ? BRANCHES : 1;
}

static int group_size(const motet_job *job, motet_composition what)
{
    return job->economy.n_at_once ? job->economy.n_at_once : what.n_takes;
}

/* The last frame is never fed back. */
static size_t count_rows(motet_composition what, int n_frames)
{
    return (size_t)what.n_prompt + n_frames - 1;
}

motet_status motet_composer_new(motet_job *job, motet_composition what, motet_composer **composer, motet_error *err)
{
    motet_composer *c = *composer = motet_alloc(1, sizeof *c);
    if (!c) return MOTET_OUT_OF_MEMORY(err);
    motet_heartmula *song = job->model->state;
    motet_song_lm *lm = c->lm = &song->lm;
    c->job = job;
    c->what = what;
    c->n_branches = count_branches(what);
    c->guides_logits = c->n_branches == BRANCHES && !lm->backbone.stage->device->is_cpu;
    c->group = c->takes;
    c->widest = MOTET_MAX(lm->style_width, MOTET_MAX(lm->backbone.width, lm->depth.width));
    c->codebook_size = song->flow.codebook_size;
    c->n_kept = what.scores->n_frames;

    size_t widest = c->widest, vocab = lm->audio_vocab,
           per_take = (3 * BRANCHES + 1) * widest + (lm->n_codebooks + 1) * vocab;
    float *next = c->memory =
        motet_alloc(MOTET_PREFILL_ROWS * widest + 2 * vocab + what.n_takes * per_take, sizeof(float));
    if (!next) return MOTET_OUT_OF_MEMORY(err);
    c->block = carve(&next, MOTET_PREFILL_ROWS * widest);
    c->allowed = carve(&next, vocab);
    c->scratch = carve(&next, vocab);
    for (int i = 0; i < what.n_takes; i++) {
        take *t = &c->takes[i];
        t->score = &what.scores[i];
        t->states = carve(&next, BRANCHES * widest);
        t->depth_states = carve(&next, BRANCHES * widest);
        t->projected = carve(&next, BRANCHES * widest);
        t->input = carve(&next, widest);
        t->logits = carve(&next, lm->n_codebooks * vocab);
        t->unguided_logits = carve(&next, vocab);
    }
    MOTET_TRY(motet_replay_read(job->replay, codes_kind(lm), 0, c->codebook_size - 1, &c->replay, err));
    if (c->replay.values && c->replay.count == 0)
        return MOTET_FAIL(err, MOTET_BAD_INPUT, "%s records no codes", job->replay->path);
    for (int i = 0; i < what.n_takes && c->n_kept; i++) announce_frames(c, &c->takes[i], c->n_kept);
    return MOTET_OK;
}

motet_status motet_composer_weigh(const motet_job *job, motet_composition what, int n_frames, motet_needs *needs,
                                  motet_error *err)
{
    const motet_song_lm *lm = &((const motet_heartmula *)job->model->state)->lm;
    int n_branches = count_branches(what), n_sequences = n_branches * group_size(job, what);
    bool keeps_frames = what.scores && what.scores->n_frames;
    motet_stack_use backbone = {n_sequences, count_rows(what, n_frames),
                                .n_rows = MOTET_PREFILL_ROWS * (keeps_frames ? n_branches : 1)};
    MOTET_TRY(motet_job_weigh_stack(job, &lm->backbone, backbone, needs, err));
    motet_stack_use depth = {n_sequences, (size_t)lm->n_codebooks, .n_rows = 2 * n_sequences};
    return motet_job_weigh_stack(job, &lm->depth, depth, needs, err);
}

/* From c->group on. */
static motet_status begin_group(motet_composer *c, motet_error *err)
{
    c->group_end = c->group + MOTET_MIN(group_size(c->job, c->what), c->takes + c->what.n_takes - c->group);
    c->n_prefilled = 0;
    int count = (int)(c->group_end - c->group) * c->n_branches;
    motet_sequence *made[BRANCHES * MOTET_MAX_TAKES];
    MOTET_TRY(motet_sequences_new(&c->lm->backbone, count_rows(c->what, c->group->score->n_most), count, made, err));
    for (int i = 0; i < count; i++) c->group[i / c->n_branches].backbone[i % c->n_branches] = made[i];
    MOTET_TRY(motet_sequences_new(&c->lm->depth, c->lm->n_codebooks, count, made, err));
    for (int i = 0; i < count; i++) c->group[i / c->n_branches].depth[i % c->n_branches] = made[i];
    return MOTET_OK;
}

motet_status motet_composer_reserve(motet_composer *c, motet_error *err)
{
    if (c->takes->score->is_final) return MOTET_OK;
    MOTET_TRY(motet_weights_hold(&c->job->model->weights, c->lm->backbone.stage, err));
    c->holds_weights = true;
    motet_status status = begin_group(c, err);
    if (status != MOTET_OK) motet_composer_release(c);
    return status;
}

void motet_composer_release(motet_composer *c)
{
    for (int i = 0; i < c->what.n_takes; i++) free_sequences(&c->takes[i]);
    if (c->holds_weights) motet_weights_drop(&c->job->model->weights, c->lm->backbone.stage);
    c->holds_weights = false;
}

void motet_composer_free(motet_composer *c)
{
    if (!c) return;
    motet_composer_release(c);
    motet_free(c->replay.values);
    motet_free(c->memory);
    motet_free(c);
}

bool motet_composer_is_mid_slice(const motet_composer *c)
{
    return c->arrived != NOTHING;
}

static void add_row(motet_composer *c, motet_sequence *sequence, int position, const float *embedding, float *hidden)
{
    c->rows[c->n_rows++] =
        (motet_row){.sequence = sequence, .position = position, .embedding = embedding, .hidden = hidden};
}

static motet_status ask(motet_composer *c, motet_stack *stack, const motet_head *head, arrival answer)
{
    c->job->request = (motet_request){.stack = stack, .head = head, .rows = c->rows, .n_rows = c->n_rows};
    if (answer == STATES) c->job->request.next = (motet_head_range){&c->lm->heads[c->book], 1};
    c->n_rows = 0;
    c->arrived = answer;
    return MOTET_OK;
}

/* ---- The prompt and the kept frames: once for each group, in its first take's sequences ---- */

static motet_status embed_at(motet_composer *c, int position, float *row, motet_error *err)
{
    const motet_song_lm *lm = c->lm;
    int frame = position - c->what.n_prompt;
    if (frame >= 0)
        return motet_embed(&lm->audio, c->group->score->codes + frame * lm->n_codebooks, lm->n_codebooks, row, err);
    if (c->what.prompt[position] != MOTET_STYLE_ROW)
        return motet_embed(&lm->text, &c->what.prompt[position], 1, row, err);
    float *zeros = memset(c->group->input, 0, lm->style_width * sizeof(float));
    return motet_head_apply(&lm->style, c->what.style ? c->what.style : zeros, 1, row, err);
}

/* That branch sees one embedding all through the prompt, so it costs one row. */
static motet_status fill_unconditional(motet_composer *c, int branch, motet_error *err)
{
    take *t = c->group;
    MOTET_TRY(motet_table_read(&c->lm->unconditional, 0, 1, t->input, err));
    return motet_pass_copies(t->backbone[branch], t->input, c->what.n_prompt, t->states + branch * c->widest, err);
}

static motet_status ask_for_prompt_block(motet_composer *c, motet_error *err)
{
    take *t = c->group;
    if (c->n_prefilled == 0 && c->n_branches == 2) MOTET_TRY(fill_unconditional(c, UNCONDITIONAL, err));
    int n_total = c->what.n_prompt + c->n_kept, n = MOTET_MIN(n_total - c->n_prefilled, MOTET_PREFILL_ROWS);
    if (!c->what.prompt) {
        c->n_prefilled = n_total;
        c->arrived = PROMPT_BLOCK;
        return fill_unconditional(c, CONDITIONAL, err);
    }
    for (int i = 0; i < n; i++, c->n_prefilled++) {
        int position = c->n_prefilled;
        float *row = c->block + (size_t)i * c->widest;
        MOTET_TRY(embed_at(c, position, row, err));
        for (int b = 0; b < (position < c->what.n_prompt ? 1 : c->n_branches); b++)
            add_row(c, t->backbone[b], position, row, position + 1 == n_total ? t->states + b * c->widest : NULL);
    }
    return ask(c, &c->lm->backbone, NULL, PROMPT_BLOCK);
}

static void share_prompt(motet_composer *c)
{
    for (take *t = c->group + 1; t < c->group_end; t++) {
        for (int b = 0; b < c->n_branches; b++) motet_sequence_adopt(t->backbone[b], c->group->backbone[b]);
        memcpy(t->states, c->group->states, (size_t)BRANCHES * c->widest * sizeof(float));
    }
}

/* ---- A frame ---- */

static motet_status ask_for_states(motet_composer *c, motet_error *err)
{
    FOR_OPEN_TAKES (t, c) {
        MOTET_TRY(motet_embed(&c->lm->audio, t->frame, c->lm->n_codebooks, t->input, err));
        int position = c->what.n_prompt + t->score->n_frames - 1;
        for (int b = 0; b < c->n_branches; b++)
            add_row(c, t->backbone[b], position, t->input, t->states + b * c->widest);
    }
    return ask(c, &c->lm->backbone, NULL, STATES);
}

static void guide(const motet_composer *c, const float *with, const float *without, int count, float *guided)
{
    for (int i = 0; i < count; i++)
        guided[i] = c->n_branches == 1 ? with[i] : without[i] + (float)c->what.guidance * (with[i] - without[i]);
}

/* A head is linear, so guiding the states and multiplying once gives the same as guiding the logits. */
static motet_status ask_for_logits(motet_composer *c)
{
    int width = c->book ? c->lm->depth.width : c->lm->backbone.width;
    FOR_OPEN_TAKES (t, c) {
        const float *with = c->book ? t->depth_states : t->states, *without = with + c->widest;
        if (c->guides_logits) add_row(c, NULL, 0, without, t->unguided_logits);
        else guide(c, with, without, width, t->input);
        add_row(c, NULL, 0, c->guides_logits ? with : t->input, t->logits + c->book * c->lm->audio_vocab);
    }
    return ask(c, NULL, &c->lm->heads[c->book], LOGITS);
}

static motet_status ask_for_projection(motet_composer *c)
{
    FOR_OPEN_TAKES (t, c)
        for (int b = 0; b < c->n_branches; b++)
            add_row(c, NULL, 0, t->states + b * c->widest, t->projected + b * c->widest);
    return ask(c, NULL, &c->lm->depth.input, PROJECTED);
}

/* Position 0 is the backbone's state, and position q the code before codebook q. */
static motet_status ask_for_depth(motet_composer *c, motet_error *err)
{
    FOR_OPEN_TAKES (t, c) {
        MOTET_TRY(motet_table_read(&c->lm->depth_inputs[c->book - 1], t->frame[c->book - 1], 1, t->input, err));
        for (int b = 0; b < c->n_branches; b++) {
            if (c->book == 1) {
                motet_sequence_clear(t->depth[b]);
                add_row(c, t->depth[b], 0, t->projected + b * c->widest, NULL);
            }
            add_row(c, t->depth[b], c->book, t->input, t->depth_states + b * c->widest);
        }
    }
    return ask(c, &c->lm->depth, NULL, STATES);
}

/* The reference bans nothing, and crashes on the padding code or on an end in its first frame. */
static int32_t choose_code(motet_composer *c, const take *t, const float *logits)
{
    const motet_song_lm *lm = c->lm;
    int frame = t->score->n_frames;
    if (c->replay.values) return ((const int32_t *)c->replay.values)[frame * lm->n_codebooks + c->book];
    bool may_end = frame >= c->what.n_least;
    memcpy(c->allowed, logits, lm->audio_vocab * sizeof *logits);
    for (int code = c->codebook_size; code < (may_end ? lm->first_end_code : lm->audio_vocab); code++)
        c->allowed[code] = -INFINITY;
    motet_draw draw = {t->score->seed, MOTET_DRAW_CODE, frame, c->book};
    return motet_sample(c->allowed, lm->audio_vocab, c->what.sampling, draw, c->scratch);
}

static void keep_frame(motet_composer *c, take *t)
{
    const motet_song_lm *lm = c->lm;
    if (t == c->takes) {
        motet_trace_kind hidden = {"lm.hidden", GGML_TYPE_F32, {c->n_branches, lm->backbone.width}, false};
        motet_trace_kind logits = {"lm.logits", GGML_TYPE_F32, {lm->n_codebooks, lm->audio_vocab}, false};
        for (int b = 0; b < c->n_branches; b++)
            motet_trace_add(c->job->trace, hidden, t->states + b * c->widest, lm->backbone.width);
        motet_trace_add(c->job->trace, logits, t->logits, (size_t)lm->n_codebooks * lm->audio_vocab);
    }
    memcpy(t->score->codes + t->score->n_frames++ * lm->n_codebooks, t->frame, lm->n_codebooks * sizeof *t->frame);
    announce_frames(c, t, 1);
}

static motet_status end_slice(motet_composer *c, motet_error *err)
{
    double n_done = 0, n_most = 0, frame_s = MOTET_FRAME_MS / 1000.0;
    for (int i = 0; i < c->what.n_takes; i++) {
        n_done += c->takes[i].score->n_frames;
        n_most += c->takes[i].score->n_most;
    }
    motet_job_progress(c->job, "compose", n_done * frame_s, n_most * frame_s, "s");
    c->arrived = NOTHING;
    c->book = 0;
    if (n_done == n_most) return MOTET_DONE;
    const take *open = c->group;
    while (open < c->group_end && open->score->is_final) open++;
    if (open < c->group_end) return MOTET_OK;
    c->group = c->group_end;
    return begin_group(c, err);
}

static motet_status take_logits(motet_composer *c, motet_error *err)
{
    bool is_last = c->book + 1 == c->lm->n_codebooks, any_is_open = false;
    FOR_OPEN_TAKES (t, c) {
        float *logits = t->logits + c->book * c->lm->audio_vocab;
        if (c->guides_logits) guide(c, logits, t->unguided_logits, c->lm->audio_vocab, logits);
        const char *what = c->book ? "the depth decoder's logits" : "the language model's logits";
        MOTET_TRY(motet_check_finite(logits, c->lm->audio_vocab, what, "weights", err));
        t->frame[c->book] = choose_code(c, t, logits);
        /* An end code in any codebook ends the song and drops its frame, so the rest need not be drawn. */
        if (t->frame[c->book] >= c->lm->first_end_code) stop_take(c, t, "end");
        else if (is_last) keep_frame(c, t);
        else any_is_open = true;
    }
    if (!any_is_open) return end_slice(c, err);
    return ++c->book == 1 ? ask_for_projection(c) : ask_for_depth(c, err);
}

motet_status motet_composer_advance(motet_composer *c, motet_error *err)
{
    int n_to_prefill = c->what.n_prompt + c->n_kept;
    switch (c->arrived) {
    case NOTHING:
        if (!c->holds_weights) return MOTET_DONE; /* The kept frames were the whole song. */
        return c->n_prefilled < n_to_prefill ? ask_for_prompt_block(c, err) : ask_for_states(c, err);
    case PROMPT_BLOCK:
        motet_job_progress(c->job, "prompt", c->n_prefilled, n_to_prefill, "rows");
        c->arrived = NOTHING;
        if (c->n_prefilled < n_to_prefill) return MOTET_OK;
        share_prompt(c);
        return ask_for_logits(c);
    case STATES: return ask_for_logits(c);
    case PROJECTED: return ask_for_depth(c, err);
    default: return take_logits(c, err);
    }
}
