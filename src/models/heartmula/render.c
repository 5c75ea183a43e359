#include "models/heartmula/render.h"

#include "models/heartmula/compose.h"
#include "models/heartmula/decoder.h"
#include "models/heartmula/solver.h"

#include <string.h>

/* Windows come in multiples of 93 frames, of which 80 are new and 13 overlap the window before. */
enum {
    UNIT_FRAMES = 93,
    UNIT_HOP = 80,
    WIDTH = MOTET_LATENT_WIDTH,
    STEREO = 2,
    LATENT_VALUES = STEREO * MOTET_LATENT_SAMPLES
};
static const float GRID = 9;
static const double SOLVER_SHARE = 0.92; /* Of a window's time, for progress. */

typedef struct {
    const motet_score *score;
    int n_windows, n_sent; /* Windows done, and latents' worth of audio sent. */
    /* From the last window's overlap with the next: */
    float *context;      /* its latents, not rounded */
    float *tail;         /* its samples */
    void *decoder_state; /* the decoder as it was at `rejoin` */
} take;

struct motet_renderer {
    motet_job *job;
    const motet_heartmula *song;
    int length, hop, overlap; /* In latents, as is every place below. */
    /* From `settled` to `rejoin` in an overlap, both windows give the same samples, so the second skips them. */
    int settled, rejoin;
    int n_steps, n_fade_samples;
    motet_choices replayed_noise, replayed_levels;
    take takes[MOTET_MAX_TAKES];
    int n_takes;

    bool holds_weights;
    motet_solver *solver;
    motet_decoder *decoder;
    take *current; /* Whose window is under way, or NULL. */
    bool is_decoding;
    int at;
    float *noise, *latents;
    int32_t *levels;
};

motet_status motet_window_frames(const motet_params *params, int *n_frames, motet_error *err)
{
    double unit_s = UNIT_FRAMES * MOTET_FRAME_MS / 1000.0, seconds = motet_param_number(params, "codec-window");
    double n_units = round(seconds / unit_s);
    *n_frames = (int)n_units * UNIT_FRAMES;
    if (fabs(seconds - n_units * unit_s) < 0.005) return MOTET_OK;
    return MOTET_FAIL(err, MOTET_BAD_INPUT, "codec-window must be a multiple of 7.44 seconds, such as %.2f",
                      n_units * unit_s);
}

static motet_trace_kind window_kind(const motet_renderer *r, const char *name, enum ggml_type type)
{
    return (motet_trace_kind){.name = name, .type = type, .inner = {r->length, WIDTH}};
}

motet_status motet_renderer_new(motet_job *job, const motet_score *scores, int n_takes, motet_renderer **renderer,
                                motet_error *err)
{
    motet_renderer *r = *renderer = motet_alloc(1, sizeof *r);
    if (!r) return MOTET_OUT_OF_MEMORY(err);
    r->job = job;
    r->song = job->model->state;
    r->n_takes = n_takes;
    for (int i = 0; i < n_takes; i++) r->takes[i].score = &scores[i];
    int n_frames;
    MOTET_TRY(motet_window_frames(job->params, &n_frames, err));
    r->length = n_frames * MOTET_LATENTS_PER_FRAME;
    r->hop = r->length / UNIT_FRAMES * UNIT_HOP;
    r->overlap = r->length - r->hop;
    r->rejoin = r->overlap - r->song->scalar.n_ahead;
    r->settled = MOTET_MIN(r->song->scalar.n_behind, r->rejoin);
    r->n_steps = (int)motet_param_number(job->params, "codec-steps");
    r->n_fade_samples = (int)lround(motet_param_number(job->params, "fade-seconds") * MOTET_SONG_HZ);
    MOTET_TRY(
        motet_replay_read(job->replay, window_kind(r, "codec.noise", GGML_TYPE_F32), 0, 0, &r->replayed_noise, err));
    return motet_replay_read(job->replay, window_kind(r, "codec.levels", GGML_TYPE_I32), INT32_MIN, INT32_MAX,
                             &r->replayed_levels, err);
}

static void release(motet_renderer *r)
{
    motet_solver_free(r->solver);
    motet_decoder_free(r->decoder);
    if (r->holds_weights) motet_weights_drop(&r->job->model->weights, r->song->codec_stage);
    for (take *t = r->takes; t < r->takes + r->n_takes; t++) {
        motet_free(t->context);
        motet_free(t->tail);
        motet_free(t->decoder_state);
        *t = (take){.score = t->score};
    }
    motet_free(r->noise);
    motet_free(r->latents);
    motet_free(r->levels);
    r->solver = NULL;
    r->decoder = NULL;
    r->noise = r->latents = NULL;
    r->levels = NULL;
    r->holds_weights = false;
}

motet_status motet_renderer_weigh(const motet_job *job, motet_needs *needs, motet_error *err)
{
    const motet_heartmula *song = job->model->state;
    motet_footprint *footprint = motet_job_claim(job, song->codec_stage, needs);
    int n_frames;
    MOTET_TRY(motet_window_frames(job->params, &n_frames, err));
    MOTET_TRY(motet_solver_weigh(&song->flow, n_frames * MOTET_LATENTS_PER_FRAME,
                                 motet_param_number(job->params, "codec-guidance"), footprint, err));
    return motet_decoder_weigh(&song->scalar, song->codec_stage, footprint, err);
}

static motet_status take_room(motet_renderer *r, motet_error *err)
{
    const motet_heartmula *song = r->song;
    MOTET_TRY(motet_weights_hold(&r->job->model->weights, song->codec_stage, err));
    r->holds_weights = true;
    double guidance = motet_param_number(r->job->params, "codec-guidance");
    MOTET_TRY(motet_solver_new(&song->flow, r->length, r->n_steps, guidance, &r->solver, err));
    MOTET_TRY(motet_decoder_new(&song->scalar, song->codec_stage, &r->decoder, err));
    for (take *t = r->takes; t < r->takes + r->n_takes; t++) {
        t->context = motet_alloc(r->overlap, WIDTH * sizeof(float));
        t->tail = motet_alloc(r->overlap, LATENT_VALUES * sizeof(float));
        t->decoder_state = motet_alloc(motet_decoder_state_bytes(r->decoder), 1);
        if (!t->context || !t->tail || !t->decoder_state) return MOTET_OUT_OF_MEMORY(err);
    }
    r->noise = motet_alloc(r->length, WIDTH * sizeof(float));
    r->latents = motet_alloc(r->length, WIDTH * sizeof(float));
    r->levels = motet_alloc(r->length, WIDTH * sizeof(int32_t));
    return r->noise && r->latents && r->levels ? MOTET_OK : MOTET_OUT_OF_MEMORY(err);
}

motet_status motet_renderer_reserve(motet_renderer *r, motet_error *err)
{
    motet_status status = take_room(r, err);
    if (status != MOTET_OK) release(r);
    return status;
}

void motet_renderer_free(motet_renderer *r)
{
    if (!r) return;
    release(r);
    motet_free(r->replayed_noise.values);
    motet_free(r->replayed_levels.values);
    motet_free(r);
}

static int n_latents_of(const take *t)
{
    return t->score->n_frames * MOTET_LATENTS_PER_FRAME;
}

/* A window can be decoded once it is full. The last may be short, and is needed only if the song passes the overlap. */
static bool has_window(const motet_renderer *r, const take *t)
{
    int n_beyond = n_latents_of(t) - t->n_windows * r->hop;
    return n_beyond >= r->length || (t->score->is_final && n_beyond > (t->n_windows ? r->overlap : 0));
}

/* The take that is furthest behind, of those that can go on. */
static take *next_take(const motet_renderer *r)
{
    const take *next = NULL;
    for (const take *t = r->takes; t < r->takes + r->n_takes; t++) {
        bool can_go_on = has_window(r, t) || (t->score->is_final && t->n_sent < n_latents_of(t));
        if (can_go_on && (!next || t->n_sent < next->n_sent)) next = t;
    }
    return (take *)next;
}

bool motet_renderer_has_work(const motet_renderer *r)
{
    return r->current || next_take(r);
}

static void trace(const motet_renderer *r, const take *t, motet_trace_kind kind, const void *values, size_t count)
{
    if (t == r->takes) motet_trace_add(r->job->trace, kind, values, count);
}

/* An overlap is over a second long and is always held back, so a song's end is known before its fade is sent. */
static void send(motet_renderer *r, take *t, float *samples, int count)
{
    size_t n_frames = (size_t)count * MOTET_LATENT_SAMPLES;
    trace(r, t, (motet_trace_kind){"audio", GGML_TYPE_F32, {STEREO}, .transposed = true}, samples, STEREO * n_frames);
    int64_t n_left = (int64_t)(n_latents_of(t) - t->n_sent) * MOTET_LATENT_SAMPLES;
    for (int64_t i = MOTET_MAX(0, n_left - r->n_fade_samples); t->score->is_cut && i < (int64_t)n_frames; i++) {
        float gain = (float)(0.5 - 0.5 * cos(M_PI * (double)(n_left - 1 - i) / r->n_fade_samples));
        for (int channel = 0; channel < STEREO; channel++) samples[STEREO * i + channel] *= gain;
    }
    t->n_sent += count;
    motet_job_emit(r->job, (motet_event){.kind = MOTET_EVENT_AUDIO,
                                         .take = (int)(t - r->takes),
                                         .samples = samples,
                                         .n_frames = n_frames,
                                         .n_channels = STEREO,
                                         .rate_hz = MOTET_SONG_HZ});
}

/* The recorded values for the current window, if there are any. */
static const void *replayed(const motet_renderer *r, const motet_choices *choices)
{
    int window = r->current->n_windows;
    return window < choices->count ? (const int32_t *)choices->values + (size_t)window * r->length * WIDTH : NULL;
}

static motet_status begin_window(motet_renderer *r, take *t, motet_error *err)
{
    r->current = t;
    r->is_decoding = false;
    size_t count = (size_t)r->length * WIDTH;
    const float *recorded = replayed(r, &r->replayed_noise);
    if (recorded) memcpy(r->noise, recorded, count * sizeof *recorded);
    else motet_random_normals((motet_draw){t->score->seed, MOTET_DRAW_NOISE, t->n_windows, 0}, r->noise, count);
    trace(r, t, window_kind(r, "codec.noise", GGML_TYPE_F32), r->noise, count);
    motet_window window = {t->score, t->n_windows * r->hop / MOTET_LATENTS_PER_FRAME, r->noise, t->context,
                           t->n_windows ? r->overlap : 0};
    return motet_solver_begin(r->solver, window, err);
}

static void begin_decoding(motet_renderer *r, take *t)
{
    size_t count = (size_t)r->length * WIDTH;
    const float *latents = motet_solver_latents(r->solver);
    const int32_t *recorded = replayed(r, &r->replayed_levels);
    for (size_t i = 0; i < count; i++) {
        /* Halves go to even, as in PyTorch. The bound only keeps the cast defined. */
        r->levels[i] = recorded ? recorded[i] : (int32_t)rintf(fmaxf(-2e9F, fminf(2e9F, GRID * latents[i])));
        r->latents[i] = (float)r->levels[i] / GRID;
    }
    trace(r, t, window_kind(r, "codec.latents", GGML_TYPE_F32), latents, count);
    trace(r, t, window_kind(r, "codec.levels", GGML_TYPE_I32), r->levels, count);
    memcpy(t->context, latents + (size_t)r->hop * WIDTH, (size_t)r->overlap * WIDTH * sizeof *latents);
    motet_decoder_restore(r->decoder, NULL);
    r->is_decoding = true;
    r->at = 0;
}

static void cross_fade(const motet_renderer *r, const take *t, float *samples, int count)
{
    int64_t first = (int64_t)r->at * LATENT_VALUES, last_frame = (int64_t)r->overlap * MOTET_LATENT_SAMPLES - 1;
    for (int64_t i = 0; i < (int64_t)MOTET_MIN(count, r->overlap - r->at) * LATENT_VALUES; i++) {
        int64_t frame = (first + i) / STEREO;
        double share = (double)frame / (double)last_frame;
        samples[i] = (float)((1 - share) * t->tail[first + i] + share * samples[i]);
    }
}

static motet_status decode_tile(motet_renderer *r, take *t, motet_error *err)
{
    bool is_joined = t->n_windows > 0, skips = r->settled < r->rejoin;
    if (is_joined && skips && r->at == r->settled) {
        send(r, t, t->tail + (size_t)r->settled * LATENT_VALUES, r->rejoin - r->settled);
        motet_decoder_restore(r->decoder, t->decoder_state);
        r->at = r->rejoin;
    }
    int end = MOTET_MIN(r->length, n_latents_of(t) - t->n_windows * r->hop);
    int stop = MOTET_MIN(end, r->at + motet_decoder_tile(r->decoder));
    if (is_joined && skips && r->at < r->settled) stop = MOTET_MIN(stop, r->settled);
    if (skips && r->at < r->hop + r->rejoin) stop = MOTET_MIN(stop, r->hop + r->rejoin);

    float *samples;
    MOTET_TRY(motet_decoder_run(r->decoder, r->latents, r->length, r->at, stop - r->at, &samples, err));
    if (skips && stop == r->hop + r->rejoin) motet_decoder_save(r->decoder, t->decoder_state);
    if (is_joined) cross_fade(r, t, samples, stop - r->at);
    int held_from = MOTET_MIN(MOTET_MAX(r->hop, r->at), stop);
    if (held_from < stop)
        memcpy(t->tail + (size_t)(held_from - r->hop) * LATENT_VALUES,
               samples + (size_t)(held_from - r->at) * LATENT_VALUES,
               (size_t)(stop - held_from) * LATENT_VALUES * sizeof *samples);
    if (held_from > r->at) send(r, t, samples, held_from - r->at);
    r->at = stop;
    if (stop < end) return MOTET_OK;
    t->n_windows++;
    r->current = NULL;
    return MOTET_OK;
}

static void report_progress(const motet_renderer *r)
{
    double done = 0, total = 0, latent_s = (double)MOTET_LATENT_SAMPLES / MOTET_SONG_HZ;
    for (const take *t = r->takes; t < r->takes + r->n_takes; t++) {
        total += t->score->n_most * MOTET_LATENTS_PER_FRAME;
        int start = t->n_windows * r->hop, n_own = MOTET_MIN(r->hop, n_latents_of(t) - start);
        double share = SOLVER_SHARE * motet_solver_progress(r->solver) / r->n_steps +
                       (r->is_decoding ? (1 - SOLVER_SHARE) * r->at / r->length : 0);
        done += t == r->current ? start + share * n_own : t->n_sent;
    }
    motet_job_progress(r->job, "render", done * latent_s, total * latent_s, "s");
}

motet_status motet_renderer_advance(motet_renderer *r, motet_error *err)
{
    take *t = r->current ? r->current : next_take(r);
    motet_status status = MOTET_OK;
    if (r->current && r->is_decoding) {
        status = decode_tile(r, t, err);
    } else if (r->current) {
        status = motet_solver_advance(r->solver, err);
        if (status == MOTET_DONE) begin_decoding(r, t);
    } else if (has_window(r, t)) {
        status = begin_window(r, t, err);
    } else { /* No window follows, so what was held for the join is the song's end. */
        send(r, t, t->tail, n_latents_of(t) - t->n_sent);
    }
    report_progress(r);
    return status == MOTET_DONE ? MOTET_OK : status;
}
