/* The song's benchmarks: the composer, the solver and the decoder of a real job, each alone, at the defaults. */
#include "models/heartmula/compose.h"
#include "models/heartmula/decoder.h"
#include "models/heartmula/render.h"
#include "models/heartmula/solver.h"

enum { N_FRAMES = 256, BRANCHES = 2 };

typedef struct {
    motet_heartmula *song;
    motet_score scores[MOTET_MAX_TAKES];
    int32_t codes[MOTET_MAX_TAKES][N_FRAMES * MOTET_MAX_CODEBOOKS];
    motet_composer *composer;

    int n_latents;
    float *noise;
    bool holds_codec, is_warm;
    motet_solver *solver;
    motet_decoder *decoder;
} bench;

static motet_status start(motet_job *job, motet_error *err)
{
    bench *b = job->state = motet_alloc(1, sizeof *b);
    if (!b) return MOTET_OUT_OF_MEMORY(err);
    b->song = job->model->state;
    for (int i = 0; i < MOTET_MAX_TAKES; i++)
        b->scores[i] = (motet_score){.seed = i, .codes = b->codes[i], .n_most = N_FRAMES};
    return MOTET_OK;
}

static void stop(motet_job *job)
{
    bench *b = job->state;
    motet_composer_free(b->composer);
    motet_solver_free(b->solver);
    motet_decoder_free(b->decoder);
    if (b->holds_codec) motet_weights_drop(&job->model->weights, b->song->codec_stage);
    motet_free(b->noise);
    motet_free(b);
}

/* ---- Frames. bench_args: the position, and the takes ---- */

static motet_status reserve_frames(motet_job *job, motet_error *err)
{
    bench *b = job->state;
    motet_composition what = {
        .n_prompt = job->bench_args[0],
        .guidance = motet_param_number(job->params, "guidance"),
        .sampling = {motet_param_number(job->params, "temperature"), (int)motet_param_number(job->params, "top-k")},
        .n_least = N_FRAMES,
        .scores = b->scores,
        .n_takes = job->bench_args[1],
    };
    MOTET_TRY(motet_composer_new(job, what, &b->composer, err));
    return motet_composer_reserve(b->composer, err);
}

static motet_status advance_frames(motet_job *job, motet_error *err)
{
    return motet_composer_advance(((bench *)job->state)->composer, err);
}

static motet_work count_frame(const motet_job *job)
{
    const motet_song_lm *lm = &((const bench *)job->state)->song->lm;
    int n_takes = job->bench_args[1], n_rows = BRANCHES * n_takes;
    motet_work work = {.amount = n_takes};
    motet_work_add_pass(&work, &lm->backbone, n_rows, BRANCHES,
                        job->bench_args[0]); /* Takes share the prompt's pages. */
    motet_work_add_head(&work, &lm->depth.input, n_rows);
    for (int book = 0; book < lm->n_codebooks; book++) {
        if (book) motet_work_add_pass(&work, &lm->depth, book == 1 ? 2 * n_rows : n_rows, n_rows, book + 1);
        motet_work_add_head(&work, &lm->heads[book], n_takes);
    }
    return work;
}

/* ---- The codec, always set against the float peak ---- */

static motet_status hold_codec(motet_job *job, motet_error *err)
{
    bench *b = job->state;
    MOTET_TRY(motet_window_frames(job->params, &b->n_latents, err));
    b->n_latents *= MOTET_LATENTS_PER_FRAME;
    b->noise = motet_alloc(b->n_latents, MOTET_LATENT_WIDTH * sizeof(float));
    if (!b->noise) return MOTET_OUT_OF_MEMORY(err);
    motet_random_normals((motet_draw){0}, b->noise, (size_t)b->n_latents * MOTET_LATENT_WIDTH);
    MOTET_TRY(motet_weights_hold(&job->model->weights, b->song->codec_stage, err));
    b->holds_codec = true;
    return MOTET_OK;
}

static motet_status reserve_solver(motet_job *job, motet_error *err)
{
    bench *b = job->state;
    MOTET_TRY(hold_codec(job, err));
    b->scores->n_frames = N_FRAMES;
    return motet_solver_new(&b->song->flow, b->n_latents, (int)motet_param_number(job->params, "codec-steps"),
                            motet_param_number(job->params, "codec-guidance"), &b->solver, err);
}

static motet_status advance_solver(motet_job *job, motet_error *err)
{
    bench *b = job->state;
    motet_window window = {.score = b->scores, .noise = b->noise};
    if (!b->is_warm) {
        b->is_warm = true;
        return motet_solver_begin(b->solver, window, err);
    }
    motet_status status = MOTET_OK;
    for (double goal = motet_solver_progress(b->solver) + 1;
         status == MOTET_OK && motet_solver_progress(b->solver) < goal;)
        status = motet_solver_advance(b->solver, err);
    return status == MOTET_DONE ? motet_solver_begin(b->solver, window, err) : status;
}

static double n_weights(const motet_conv *conv)
{
    return conv->linear.weight ? (double)ggml_nelements(conv->linear.weight) : 0;
}

static motet_work count_solver(const motet_job *job)
{
    const bench *b = job->state;
    motet_work work = {.n_float_ops = 2 * b->n_latents * n_weights(&b->song->flow.out), .amount = 1};
    for (const motet_flow_stage *s = b->song->flow.stages; s < b->song->flow.stages + 2; s++) {
        work.n_float_ops += 2 * b->n_latents * (n_weights(&s->from_x) + BRANCHES * n_weights(&s->from_earlier));
        motet_work_add_pass(&work, &s->stack, BRANCHES * b->n_latents, 0, b->n_latents);
    }
    return work;
}

static motet_status reserve_decoder(motet_job *job, motet_error *err)
{
    bench *b = job->state;
    job->model->weights.is_lazy = true; /* So that the peak does not count the flow transformer's weights. */
    MOTET_TRY(hold_codec(job, err));
    return motet_decoder_new(&b->song->scalar, b->song->codec_stage, &b->decoder, err);
}

static motet_status advance_decoder(motet_job *job, motet_error *err)
{
    bench *b = job->state;
    int tile = motet_decoder_tile(b->decoder), end = b->is_warm ? b->n_latents : tile;
    b->is_warm = true;
    float *samples;
    motet_decoder_restore(b->decoder, NULL);
    for (int at = 0; at < end; at += tile)
        MOTET_TRY(motet_decoder_run(b->decoder, b->noise, b->n_latents, at, MOTET_MIN(tile, end - at), &samples, err));
    return MOTET_OK;
}

static motet_work count_decoder(const motet_job *job)
{
    const bench *b = job->state;
    motet_work work = {.amount = (double)b->n_latents * MOTET_LATENT_SAMPLES / MOTET_SONG_HZ};
    double n_rows = 2.0 * b->n_latents; /* Stereo. */
    for (int i = 0; i < b->song->scalar.n_convs; i++) {
        work.n_float_ops += 2 * n_rows * n_weights(&b->song->scalar.convs[i].conv);
        n_rows *= b->song->scalar.convs[i].unfold;
    }
    return work;
}

static const motet_task FRAMES = {
    .name = "sing", .start = start, .reserve = reserve_frames, .advance = advance_frames, .stop = stop};
static const motet_task SOLVER = {
    .name = "render", .start = start, .reserve = reserve_solver, .advance = advance_solver, .stop = stop};
static const motet_task DECODER = {
    .name = "render", .start = start, .reserve = reserve_decoder, .advance = advance_decoder, .stop = stop};

const motet_bench_case motet_song_benchmarks[] = {
    {"song.frame", "frames/s", &FRAMES, .n_setup_slices = 3, .args = {200, 1}, .count = count_frame},
    {"song.frame-late", "frames/s", &FRAMES, .n_setup_slices = 3, .args = {2000, 1}, .count = count_frame},
    {"song.takes", "frames/s", &FRAMES, .n_setup_slices = 3, .args = {200, 4}, .count = count_frame},
    {"song.solver", "steps/s", &SOLVER, .stage = 1, .n_setup_slices = 1, .count = count_solver,
     .is_against_fp32 = true},
    {"song.decoder", "s of audio/s", &DECODER, .stage = 1, .n_setup_slices = 1, .count = count_decoder},
    {0},
};
