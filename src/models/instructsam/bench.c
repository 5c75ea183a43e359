/* The segment benchmarks: one job on a 640 x 426 image, timed whole or between two of its milestones. */
#include "models/instructsam/segment.h"

#include "text/unicode.h"

enum { WIDTH = 640, HEIGHT = 426, PROMPT_ROWS = 12, PHRASE_ROWS = 4, FIRST_PHRASE_DONE = MOTET_SEEN_MAPS + 1 };

/* bench_args[0]: how many phrases. */
static motet_status start(motet_job *job, motet_error *err)
{
    uint8_t *pixels = motet_alloc((size_t)WIDTH * HEIGHT, 3);
    motet_text phrases = {0};
    bool ok = pixels;
    for (int i = 0; ok && i < 3 * WIDTH * HEIGHT; i++) pixels[i] = (uint8_t)(i * 7 + i / WIDTH);
    for (int i = 0; ok && i < job->bench_args[0]; i++) ok = motet_text_append_string(&phrases, "a cat\n");
    motet_status status =
        ok ? motet_image_new(job->model, pixels, WIDTH, HEIGHT, NULL, &job->image, err) : MOTET_OUT_OF_MEMORY(err);
    if (status == MOTET_OK) status = motet_params_set(job->params, "phrases", phrases.items, err);
    if (status == MOTET_OK)
        status = motet_params_set(job->params, "instruction", "Please segment 'a cat' in this image.", err);
    if (status == MOTET_OK) status = motet_params_set(job->params, "threshold", "0", err);
    motet_free(phrases.items);
    motet_free(pixels);
    return status == MOTET_OK ? motet_segment_task.start(job, err) : status;
}

static int milestone(const motet_job *job)
{
    return (int)((const motet_sight *)job->image->state)->seen + motet_segment_n_finished(job);
}

static int n_tokens(const motet_job *job)
{
    return ((const motet_sight *)job->image->state)->n_tokens;
}

static motet_work count_vision(const motet_job *job)
{
    const motet_qwen_vision *vision = &((const motet_instructsam *)job->model->state)->vision;
    int n = n_tokens(job);
    motet_work work = {.amount = 1};
    motet_work_add_product(&work, &vision->tower.patch, 4 * n);
    motet_work_add_pass(&work, &vision->tower.stack, 4 * n, 0, 4 * n);
    motet_work_add_product(&work, &vision->merger.up, (1 + vision->n_deepstack) * n);
    motet_work_add_product(&work, &vision->merger.down, (1 + vision->n_deepstack) * n);
    return work;
}

static motet_work count_prompt(const motet_job *job)
{
    const motet_stack *backbone = &((const motet_instructsam *)job->model->state)->lm.backbone;
    motet_work work = {.amount = 1};
    motet_work_add_pass(&work, backbone, n_tokens(job), 0, n_tokens(job) / 2.0);
    motet_work_skip_rows(&work, backbone, n_tokens(job));
    return work;
}

static motet_work count_encoder(const motet_job *job)
{
    const motet_sam_encoder *encoder = &((const motet_instructsam *)job->model->state)->encoder;
    const motet_stack *stack = &encoder->tower.stack;
    int n = encoder->side * encoder->side;
    double n_seen = 0;
    for (int i = 0; i < stack->n_layers; i++) n_seen += encoder->is_global[i] ? n : encoder->window * encoder->window;
    motet_work work = {.amount = 1};
    motet_work_add_product(&work, &encoder->tower.patch, n);
    motet_work_add_pass(&work, stack, n, 0, n_seen / stack->n_layers);
    for (int i = 0; i < MOTET_FEATURE_MAPS; i++) {
        const motet_neck_branch *branch = &encoder->neck[i];
        int n_pixels = n * 16 >> 2 * i;
        motet_work_add_product(&work, &branch->doublings[0], n);
        motet_work_add_product(&work, &branch->doublings[1], 4 * n);
        motet_work_add_product(&work, &branch->narrow, n_pixels);
        motet_work_add_product(&work, &branch->smooth.rows[0].linear, 3 * n_pixels);
    }
    return work;
}

static motet_work count_phrase(const motet_job *job)
{
    const motet_instructsam *m = job->model->state;
    const motet_detector *d = &m->detector;
    int n = d->side * d->side, n_square_maps = 2 * (d->fusion.n_layers + d->n_query_layers + 1); /* Over every pixel. */
    motet_work work = {.amount = 1};
    motet_work_add_pass(&work, &m->lm.backbone, d->n_slots + PHRASE_ROWS + 3, 0, n_tokens(job));
    motet_work_add_pass(&work, &d->fusion, n, 0, n);
    motet_work_add_product(&work, &d->mask_attention.q, n_square_maps * n);
    motet_work_add_product(&work, &d->mask_convs[0].rows[0].linear, 3 * (4 * n + 16 * n));
    return work;
}

static motet_work count_image(const motet_job *job)
{
    const motet_instructsam *m = job->model->state;
    const motet_work parts[] = {count_vision(job), count_prompt(job), count_encoder(job), count_phrase(job)};
    motet_work work = {.amount = 1};
    motet_work_add_pass(&work, &m->lm.backbone, PROMPT_ROWS, 0, n_tokens(job));
    for (size_t i = 0; i < MOTET_COUNT(parts); i++) {
        work.n_bytes += parts[i].n_bytes;
        work.n_float_ops += parts[i].n_float_ops;
        work.n_int8_ops += parts[i].n_int8_ops;
    }
    return work;
}

#define STAGE(name, unit, n_before, counter)                                                                           \
    {                                                                                                                  \
        name, unit, &motet_segment_task, start, MOTET_BOTH_STAGES, n_before,                                           \
            .job_units = 1, .args = {1}, .count = (counter), .milestone = milestone, .is_against_fp32 = true           \
    }

const motet_bench_case motet_segment_benchmarks[] = {
    {"segment.image", "images/s", &motet_segment_task, start, MOTET_BOTH_STAGES, .job_units = 1, .args = {1},
     .count = count_image, .is_against_fp32 = true},
    {"segment.phrase", "phrases/s", &motet_segment_task, start, MOTET_BOTH_STAGES, FIRST_PHRASE_DONE, .args = {128},
     .count = count_phrase, .milestone = milestone, .is_against_fp32 = true},
    STAGE("segment.vision", "images/s", MOTET_SEEN_NOTHING, count_vision),
    STAGE("segment.prompt", "images/s", MOTET_SEEN_ROWS, count_prompt),
    STAGE("segment.encoder", "images/s", MOTET_SEEN_PREFIX, count_encoder),
    {0},
};
