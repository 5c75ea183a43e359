/* The sing and render tasks: a composer, a renderer, and whose turn it is. */
#include "models/heartmula/compose.h"
#include "models/heartmula/prompt.h"
#include "models/heartmula/render.h"

#include <string.h>

typedef struct {
    motet_ids prompt;
    motet_score scores[MOTET_MAX_TAKES];
    int n_takes;
    motet_composer *composer; /* NULL once every take has stopped. */
    motet_renderer *renderer; /* NULL if only codes are wanted. */
} singing;

static motet_status read_codes(const motet_job *job, const int32_t **codes, int *n_frames, motet_error *err)
{
    const motet_flow *flow = &((const motet_heartmula *)job->model->state)->flow;
    size_t count, n_books = flow->n_codebooks;
    *codes = motet_param_array(job->params, "codes", &count);
    *n_frames = (int)(count / n_books);
    if (count % n_books)
        return MOTET_FAIL(err, MOTET_BAD_INPUT, "%zu codes do not make whole frames of %zu", count, n_books);
    for (size_t i = 0; i < count; i++)
        if ((*codes)[i] < 0 || (*codes)[i] >= flow->codebook_size)
            return MOTET_FAIL(err, MOTET_BAD_INPUT,
                              "frame %zu has the code %d, and this codec's are 0 to %d; use the model that made them",
                              i / n_books, (*codes)[i], flow->codebook_size - 1);
    return MOTET_OK;
}

/* Each take begins with the given frames, and has room for `n_most`. */
static motet_status begin_takes(motet_job *job, singing *s, const int32_t *codes, int n_frames, int n_most,
                                motet_error *err)
{
    size_t frame_bytes = ((const motet_heartmula *)job->model->state)->flow.n_codebooks * sizeof *codes;
    for (int i = 0; i < s->n_takes; i++) {
        motet_score *score = &s->scores[i];
        *score = (motet_score){
            .seed = job->seed + i, .codes = motet_alloc(n_most, frame_bytes), .n_frames = n_frames, .n_most = n_most};
        if (!score->codes) return MOTET_OUT_OF_MEMORY(err);
        if (n_frames) memcpy(score->codes, codes, n_frames * frame_bytes);
        motet_job_emit(job, (motet_event){.kind = MOTET_EVENT_START, .take = i, .seed = score->seed});
    }
    return MOTET_OK;
}

/* The reference's count: its first frame comes on top. */
static int frames_in(const motet_params *params, const char *seconds)
{
    return (int)(lround(1000 * motet_param_number(params, seconds)) / MOTET_FRAME_MS) + 1;
}

static motet_status check_lengths(const motet_song_lm *lm, const motet_composition *what, int n_kept, int n_most,
                                  motet_error *err)
{
    double frame_s = MOTET_FRAME_MS / 1000.0;
    int n_free = lm->backbone.context - what->n_prompt;
    if (what->n_least > n_most)
        return MOTET_FAIL(err, MOTET_BAD_INPUT, "min-seconds is more than max-seconds; raise max-seconds");
    if (n_kept > n_most)
        return MOTET_FAIL(err, MOTET_BAD_INPUT, "the frames to keep last %.2f s, more than max-seconds; raise it",
                          n_kept * frame_s);
    if (n_free < 1)
        return MOTET_FAIL(err, MOTET_BAD_INPUT,
                          "the lyrics and tags are too long: they take %d rows, and the model's context holds %d with "
                          "the song; shorten them",
                          what->n_prompt, lm->backbone.context);
    if (n_most - 1 > n_free)
        return MOTET_FAIL(err, MOTET_BAD_INPUT,
                          "the song is too long for the model's context of %d rows: the lyrics and tags take %d, which "
                          "leaves %.0f s; shorten the lyrics, or lower max-seconds to that",
                          lm->backbone.context, what->n_prompt, floor(n_free * frame_s));
    return MOTET_OK;
}

static motet_status start_singing(motet_job *job, motet_error *err)
{
    const motet_params *params = job->params;
    const motet_song_lm *lm = &((const motet_heartmula *)job->model->state)->lm;
    singing *s = job->state = motet_alloc(1, sizeof *s);
    if (!s) return MOTET_OUT_OF_MEMORY(err);
    s->n_takes = (int)motet_param_number(params, "takes");
    if (job->seed + s->n_takes - 1 > (uint64_t)MOTET_LAST_SEED)
        return MOTET_FAIL(err, MOTET_BAD_INPUT, "each take adds 1 to the seed, and the last may not pass %.0f",
                          MOTET_LAST_SEED);
    MOTET_TRY(motet_song_prompt(job->model->tokenizer, lm, motet_params_get(params, "tags"),
                                motet_params_get(params, "lyrics"), &s->prompt, err));
    motet_trace_add(job->trace, MOTET_TRACED_PROMPT, s->prompt.items, s->prompt.count);

    size_t n_style;
    motet_composition what = {
        .prompt = s->prompt.items,
        .n_prompt = (int)s->prompt.count,
        .style = motet_param_array(params, "style", &n_style),
        .guidance = motet_param_number(params, "guidance"),
        .sampling = {motet_param_number(params, "temperature"), (int)motet_param_number(params, "top-k")},
        .n_least = frames_in(params, "min-seconds"),
        .scores = s->scores,
        .n_takes = s->n_takes,
    };
    if (what.style && n_style != (size_t)lm->style_width)
        return MOTET_FAIL(err, MOTET_BAD_INPUT, "the style vector has %zu values, and this model takes %d", n_style,
                          lm->style_width);
    const int32_t *kept;
    int n_kept, n_most = frames_in(params, "max-seconds");
    MOTET_TRY(read_codes(job, &kept, &n_kept, err));
    MOTET_TRY(check_lengths(lm, &what, n_kept, n_most, err));
    MOTET_TRY(begin_takes(job, s, kept, n_kept, n_most, err));
    MOTET_TRY(motet_composer_new(job, what, &s->composer, err));
    return motet_param_number(params, "codes-only") ? MOTET_OK
                                                    : motet_renderer_new(job, s->scores, s->n_takes, &s->renderer, err);
}

static motet_status start_rendering(motet_job *job, motet_error *err)
{
    singing *s = job->state = motet_alloc(1, sizeof *s);
    if (!s) return MOTET_OUT_OF_MEMORY(err);
    s->n_takes = 1;
    const int32_t *codes;
    int n_frames;
    MOTET_TRY(read_codes(job, &codes, &n_frames, err));
    if (n_frames == 0) return MOTET_FAIL(err, MOTET_BAD_INPUT, "there are no codes to render");
    MOTET_TRY(begin_takes(job, s, codes, n_frames, n_frames, err));
    s->scores->is_final = s->scores->is_cut = true;
    return motet_renderer_new(job, s->scores, 1, &s->renderer, err);
}

static motet_status weigh_singing(const motet_job *job, motet_needs *needs, motet_error *err)
{
    const singing *s = job->state;
    motet_composition what = {.n_prompt = s ? (int)s->prompt.count : MOTET_USUAL_PROMPT,
                              .guidance = motet_param_number(job->params, "guidance"),
                              .scores = s ? (motet_score *)s->scores : NULL,
                              .n_takes = (int)motet_param_number(job->params, "takes")};
    if (!s || !s->scores->is_final)
        MOTET_TRY(motet_composer_weigh(job, what, frames_in(job->params, "max-seconds"), needs, err));
    return motet_param_number(job->params, "codes-only") ? MOTET_OK : motet_renderer_weigh(job, needs, err);
}

/* Taking turns only delays the sound. Each further group of takes reads all the weights again for every frame. */
static bool economise(motet_job *job)
{
    const motet_heartmula *song = job->model->state;
    motet_economy *economy = &job->economy;
    bool share_a_device = song->lm.backbone.stage->device == song->codec_stage->device;
    if (!economy->takes_turns && share_a_device && !motet_param_number(job->params, "codes-only"))
        return economy->takes_turns = true;
    int n_takes = (int)motet_param_number(job->params, "takes"),
        n_at_once = economy->n_at_once ? economy->n_at_once : n_takes;
    if (n_at_once == 1) return false;
    economy->n_at_once = (int)motet_ceil_div(n_takes, motet_ceil_div(n_takes, n_at_once - 1)); /* Even groups. */
    return true;
}

static motet_status reserve(motet_job *job, motet_error *err)
{
    singing *s = job->state;
    bool takes_turns = job->economy.takes_turns;
    if (takes_turns) motet_weights_shed(&job->model->weights, ((motet_heartmula *)job->model->state)->codec_stage);
    if (s->composer) MOTET_TRY(motet_composer_reserve(s->composer, err));
    motet_status status = s->renderer && !takes_turns ? motet_renderer_reserve(s->renderer, err) : MOTET_OK;
    if (status != MOTET_OK && s->composer) motet_composer_release(s->composer);
    return status;
}

static motet_status finish_composing(motet_job *job, singing *s, motet_error *err)
{
    motet_composer_free(s->composer);
    s->composer = NULL;
    if (!s->renderer || !job->economy.takes_turns) return MOTET_OK;
    motet_job_give_up(job, ((motet_heartmula *)job->model->state)->lm.backbone.stage);
    return motet_renderer_reserve(s->renderer, err);
}

/* Sound comes first: the composer goes on whenever no window is ready. */
static motet_status advance(motet_job *job, motet_error *err)
{
    singing *s = job->state;
    bool must_compose = s->composer && (job->economy.takes_turns || motet_composer_is_mid_slice(s->composer));
    if (s->renderer && !must_compose && motet_renderer_has_work(s->renderer))
        return motet_renderer_advance(s->renderer, err);
    if (!s->composer) return MOTET_DONE;
    motet_status status = motet_composer_advance(s->composer, err);
    return status == MOTET_DONE ? finish_composing(job, s, err) : status;
}

static void stop(motet_job *job)
{
    singing *s = job->state;
    motet_composer_free(s->composer);
    motet_renderer_free(s->renderer);
    for (int i = 0; i < s->n_takes; i++) motet_free(s->scores[i].codes);
    motet_free(s->prompt.items);
    motet_free(s);
}

const motet_task motet_sing_task = {.name = "sing",
                                    .start = start_singing,
                                    .reserve = reserve,
                                    .advance = advance,
                                    .stop = stop,
                                    .weigh = weigh_singing,
                                    .economise = economise};
const motet_task motet_render_task = {.name = "render",
                                      .start = start_rendering,
                                      .reserve = reserve,
                                      .advance = advance,
                                      .stop = stop,
                                      .weigh = motet_renderer_weigh};
