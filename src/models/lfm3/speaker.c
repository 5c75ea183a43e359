#include "models/lfm3/speaker.h"

#include "models/lfm3/vocoder.h"
#include "stack/sample.h"

#include <math.h>
#include <string.h>

struct motet_speaker {
    motet_job *job;
    motet_lfm3 *model;
    motet_sampling sampling;
    motet_choices replayed_orders, replayed_codes;
    motet_sequence *sequence;
    motet_vocoder *vocoder;
    int32_t n_frames, reply_start;  /* Over the whole job, end frames included. */
    int32_t *last_use;              /* [n_codebooks][vocab] */
    float *given, *inputs, *states; /* [n_codebooks][depth width] */
    float *logits;                  /* [n_codebooks][vocab] */
    float *adjusted, *scratch;      /* [vocab] */

    /* The frame under way. Each pass of the depth stack reveals a group of codebooks: the next few in its order. */
    enum { PROJECTING, SCORING, SOUNDING } phase;
    int32_t order[MOTET_SPEECH_CODEBOOKS], frame[MOTET_SPEECH_CODEBOOKS];
    int pass, next_head;
    motet_row rows[MOTET_SPEECH_CODEBOOKS];
};

static motet_trace_kind frame_kind(const motet_lfm3 *m, const char *name)
{
    return (motet_trace_kind){.name = name, .type = GGML_TYPE_I32, .inner = {m->n_codebooks}};
}

static motet_status read_replay(motet_speaker *s, motet_error *err)
{
    const motet_lfm3 *m = s->model;
    const motet_source *replay = s->job->replay;
    MOTET_TRY(motet_replay_read(replay, frame_kind(m, "codes"), 0, m->end_code, &s->replayed_codes, err));
    MOTET_TRY(motet_replay_read(replay, frame_kind(m, "depth.order"), 0, m->n_codebooks - 1, &s->replayed_orders, err));
    const int32_t *order = s->replayed_orders.values;
    for (int64_t frame = 0; frame < s->replayed_orders.count; frame++) {
        uint64_t seen = 0;
        for (int i = 0; i < m->n_codebooks; i++) seen |= (uint64_t)1 << *order++;
        if (seen + 1 != (uint64_t)1 << m->n_codebooks)
            return MOTET_FAIL(err, MOTET_BAD_INPUT, "%s: a row of depth.order does not have each codebook once",
                              replay->path);
    }
    return MOTET_OK;
}

motet_status motet_speaker_new(motet_job *job, motet_speaker **speaker, motet_error *err)
{
    motet_speaker *s = *speaker = motet_alloc(1, sizeof *s);
    if (!s) return MOTET_OUT_OF_MEMORY(err);
    motet_lfm3 *m = s->model = job->model->state;
    s->job = job;
    s->sampling.temperature =
        motet_params_get(job->params, "temperature") ? motet_param_number(job->params, "temperature") : m->temperature;
    s->sampling.top_k =
        motet_params_get(job->params, "top-k") ? (int)motet_param_number(job->params, "top-k") : m->top_k;
    size_t vocab = m->end_code + 1, n_values = (size_t)m->n_codebooks * m->depth.width;
    s->last_use = motet_alloc(m->n_codebooks * vocab, sizeof *s->last_use);
    s->given = motet_alloc(3 * n_values + (m->n_codebooks + 2) * vocab, sizeof(float));
    if (!s->last_use || !s->given) return MOTET_OUT_OF_MEMORY(err);
    s->inputs = s->given + n_values;
    s->states = s->inputs + n_values;
    s->logits = s->states + n_values;
    s->adjusted = s->logits + m->n_codebooks * vocab;
    s->scratch = s->adjusted + vocab;
    MOTET_TRY(read_replay(s, err));
    MOTET_TRY(motet_sequence_new(&m->depth, m->n_codebooks, &s->sequence, err));
    return motet_vocoder_new(m, &s->vocoder, err);
}

void motet_speaker_free(motet_speaker *s)
{
    if (!s) return;
    motet_sequence_free(s->sequence);
    motet_vocoder_free(s->vocoder);
    void *owned[] = {s->replayed_orders.values, s->replayed_codes.values, s->last_use, s->given, s};
    for (size_t i = 0; i < MOTET_COUNT(owned); i++) motet_free(owned[i]);
}

bool motet_speaker_can_go_on(const motet_speaker *s)
{
    return !s->replayed_codes.values || s->n_frames < s->replayed_codes.count;
}

/* The order is random even when the codes are not. */
static void draw_order(motet_speaker *s)
{
    int32_t *order = s->order;
    int n_books = s->model->n_codebooks;
    motet_draw draw = {s->job->seed, MOTET_DRAW_ORDER, s->n_frames, 0};
    for (int i = 0; i < n_books; i++) {
        int other = (int)(motet_random_uniform(draw, i) * (i + 1));
        if (other < i) order[i] = order[other];
        order[other] = i;
    }
    if (s->n_frames < s->replayed_orders.count)
        memcpy(order, (const int32_t *)s->replayed_orders.values + s->n_frames * n_books, n_books * sizeof *order);
}

void motet_penalise(float *logits, const int32_t *last_use, int count, int32_t first_frame, double penalty)
{
    for (int code = 0; code < count; code++)
        if (last_use[code] > first_frame)
            logits[code] = (float)(logits[code] > 0 ? logits[code] / penalty : logits[code] * penalty);
}

static int32_t pick_code(motet_speaker *s, int book)
{
    const motet_lfm3 *m = s->model;
    int vocab = m->end_code + 1;
    if (s->replayed_codes.values)
        return ((const int32_t *)s->replayed_codes.values)[s->n_frames * m->n_codebooks + book];
    memcpy(s->adjusted, s->logits + book * vocab, vocab * sizeof(float));
    motet_penalise(s->adjusted, s->last_use + book * vocab, vocab,
                   MOTET_MAX(s->reply_start, s->n_frames - m->penalty_frames), m->penalty);
    if (s->job->bench_args) s->adjusted[m->end_code] = -INFINITY; /* A benchmark runs to its budget. */
    return motet_sample(s->adjusted, vocab, s->sampling, (motet_draw){s->job->seed, MOTET_DRAW_CODE, s->n_frames, book},
                        s->scratch);
}

void motet_speaker_begin_frame(motet_speaker *s, const float *state)
{
    draw_order(s);
    for (int book = 0; book < s->model->n_codebooks; book++) s->frame[book] = -1;
    s->phase = PROJECTING;
    s->pass = 0;
    s->rows[0] = (motet_row){.embedding = state, .hidden = s->given};
    s->job->request = (motet_request){.head = &s->model->depth_input, .rows = s->rows, .n_rows = 1};
}

/* The last group takes any codebooks that are left over. */
static bool is_in_group(const motet_speaker *s, int book)
{
    const motet_lfm3 *m = s->model;
    int place = 0;
    while (s->order[place] != book) place++;
    return MOTET_MIN(place / (m->n_codebooks / m->n_passes), m->n_passes - 1) == s->pass;
}

/* Every codebook's row sees all the others. One whose code is still -1 has the mask in its place. */
static motet_status ask_for_states(motet_speaker *s, motet_error *err)
{
    motet_lfm3 *m = s->model;
    int width = m->depth.width;
    memcpy(s->inputs, s->given, (size_t)m->n_codebooks * width * sizeof(float));
    for (int book = 0; book < m->n_codebooks; book++) {
        float *input = s->inputs + book * width;
        MOTET_TRY(s->frame[book] < 0 ? motet_table_add(&m->mask, 0, input, err)
                                     : motet_table_add(&m->code_rows[book], s->frame[book], input, err));
        s->rows[book] = (motet_row){.sequence = s->sequence,
                                    .embedding = input,
                                    .hidden = is_in_group(s, book) ? s->states + book * width : NULL,
                                    .position = book,
                                    .n_visible = m->n_codebooks};
    }
    motet_sequence_clear(s->sequence);
    s->job->request = (motet_request){
        .stack = &m->depth, .rows = s->rows, .n_rows = m->n_codebooks, .next = {m->code_heads, m->n_codebooks}};
    s->phase = SCORING;
    s->next_head = 0;
    return MOTET_OK;
}

/* Jobs have different groups. Each goes through all the heads and sits out those that it has no use for, so that any
 * which want the same head meet there. */
static void ask_for_logits(motet_speaker *s, int book)
{
    const motet_lfm3 *m = s->model;
    s->rows[0] =
        (motet_row){.embedding = s->states + book * m->depth.width, .hidden = s->logits + book * (m->end_code + 1)};
    s->job->request = (motet_request){.head = &m->code_heads[book], .rows = s->rows, .n_rows = is_in_group(s, book)};
}

static motet_status pick_group(motet_speaker *s, motet_error *err)
{
    int vocab = s->model->end_code + 1;
    for (int book = 0; book < s->model->n_codebooks; book++) {
        if (!is_in_group(s, book)) continue;
        MOTET_TRY(motet_check_finite(s->logits + book * vocab, vocab, "the depth decoder's logits", "weights", err));
        s->frame[book] = pick_code(s, book);
    }
    return MOTET_OK;
}

static motet_status close_frame(motet_speaker *s, motet_error *err)
{
    const motet_lfm3 *m = s->model;
    int n_books = m->n_codebooks, vocab = m->end_code + 1;
    motet_trace_add(s->job->trace, frame_kind(m, "depth.order"), s->order, n_books);
    motet_trace_add(s->job->trace, frame_kind(m, "codes"), s->frame, n_books);
    motet_trace_add(s->job->trace, (motet_trace_kind){"depth.logits", GGML_TYPE_F32, {n_books, vocab}, false},
                    s->logits, (size_t)n_books * vocab);

    s->n_frames++;
    bool is_end = false;
    for (int book = 0; book < n_books; book++) is_end |= s->frame[book] == m->end_code;
    for (int book = 0; book < n_books; book++) {
        if (is_end) s->frame[book] = m->end_code;
        else s->last_use[book * vocab + s->frame[book]] = s->n_frames;
    }
    s->phase = SOUNDING;
    return motet_vocoder_take(s->vocoder, s->frame, !is_end, err);
}

static motet_status sound(motet_speaker *s, motet_error *err)
{
    motet_event event = {.kind = MOTET_EVENT_AUDIO, .n_channels = 1, .rate_hz = s->model->output_hz};
    MOTET_TRY(motet_vocoder_sound(s->vocoder, &event.samples, &event.n_frames, err));
    if (event.n_frames == 0) return MOTET_OK;
    motet_trace_add(s->job->trace, (motet_trace_kind){"audio", GGML_TYPE_F32, {1}, .transposed = true}, event.samples,
                    event.n_frames);
    motet_job_emit(s->job, event);
    return MOTET_OK;
}

motet_status motet_speaker_advance(motet_speaker *s, const int32_t **frame, motet_error *err)
{
    *frame = NULL;
    if (s->phase == PROJECTING) return ask_for_states(s, err);
    if (s->phase == SCORING && s->next_head < s->model->n_codebooks) {
        ask_for_logits(s, s->next_head++);
        return MOTET_OK;
    }
    if (s->phase == SCORING) {
        MOTET_TRY(pick_group(s, err));
        if (++s->pass < s->model->n_passes) return ask_for_states(s, err);
        MOTET_TRY(close_frame(s, err));
    }
    if (motet_vocoder_asks(s->vocoder, &s->job->request)) return MOTET_OK;
    *frame = s->frame;
    return sound(s, err);
}

motet_status motet_speaker_end_reply(motet_speaker *s, motet_error *err)
{
    s->reply_start = s->n_frames;
    return sound(s, err);
}
