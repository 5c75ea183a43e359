#include "models/instructsam/sight.h"

#include "models/instructsam/detection.h"
#include "models/instructsam/towers.h"

#include <string.h>

static motet_status write_prefix(motet_sight *s, motet_error *err)
{
    const motet_instructsam *m = s->model->state;
    motet_ids *ids = &s->prefix_ids;
    if (!MOTET_PUSH(*ids, m->turn_start)) return MOTET_OUT_OF_MEMORY(err);
    MOTET_TRY(motet_tokenize_onto(s->model->tokenizer, "user\n", strlen("user\n"), 0, ids, err));
    if (!MOTET_RESERVE(*ids, s->n_tokens + 2)) return MOTET_OUT_OF_MEMORY(err);
    for (int i = -1; i <= s->n_tokens; i++)
        ids->items[ids->count++] = i < 0 ? m->vision_start : i < s->n_tokens ? m->image_row : m->vision_end;
    if (ids->count < (size_t)m->lm.backbone.context) return MOTET_OK;
    return MOTET_FAIL(err, MOTET_BAD_INPUT,
                      "the image takes %d tokens, and the model's context holds %d; lower max-image-tokens",
                      s->n_tokens, m->lm.backbone.context);
}

/* The chat format's two are in no config. */
static motet_status find_turn_markers(motet_model *model, motet_error *err)
{
    motet_instructsam *m = model->state;
    m->turn_start = motet_token_named(model->tokenizer, "<|im_start|>");
    m->turn_end = motet_token_named(model->tokenizer, "<|im_end|>");
    if (m->turn_start >= 0 && m->turn_end >= 0) return MOTET_OK;
    return MOTET_FAIL(err, MOTET_BAD_MODEL, "%s: the tokenizer has no <|im_start|> or <|im_end|>; is it this model's?",
                      model->path);
}

motet_status motet_sight_new(motet_image *image, const uint8_t *pixels, const motet_params *settings, motet_error *err)
{
    const motet_instructsam *m = image->model->state;
    motet_sight *s = image->state = motet_alloc(1, sizeof *s);
    if (!s) return MOTET_OUT_OF_MEMORY(err);
    motet_extent given = {image->width, image->height}, uncapped = motet_vision_extent(&m->vision, given, INT32_MAX);
    int unit = 2 * m->vision.tower.patch_side, side = m->encoder.side * m->encoder.tower.patch_side;
    s->model = image->model;
    s->extent = motet_vision_extent(&m->vision, given, (int)motet_param_number(settings, "max-image-tokens"));
    s->n_tokens = s->extent.width / unit * (s->extent.height / unit);
    MOTET_TRY(find_turn_markers(image->model, err));
    MOTET_TRY(write_prefix(s, err));
    s->for_vision = motet_resample(pixels, given, s->extent, MOTET_BICUBIC);
    s->for_encoder = motet_resample(pixels, given, (motet_extent){side, side}, MOTET_BILINEAR); /* Stretched. */
    s->rows = motet_alloc((size_t)s->n_tokens * (1 + m->vision.n_deepstack), m->lm.backbone.width * sizeof(float));
    json_t *json = json_pack("{s:i, s:i, s:i, s:i, s:i, s:b}", "width", given.width, "height", given.height, "tokens",
                             s->n_tokens, "seen_width", s->extent.width, "seen_height", s->extent.height, "capped",
                             s->extent.width != uncapped.width || s->extent.height != uncapped.height);
    image->description = motet_json_text(json, 0);
    json_decref(json);
    if (!s->for_vision || !s->for_encoder || !s->rows || !image->description) return MOTET_OUT_OF_MEMORY(err);
    s->additions = s->rows + (size_t)s->n_tokens * m->lm.backbone.width;
    return MOTET_OK;
}

void motet_sight_free(motet_image *image)
{
    motet_sight *s = image->state;
    motet_weights *weights = &image->model->weights;
    motet_graph_free(s->graph);
    motet_sequence_free(s->prefix);
    motet_buffer_clear(&s->buffer);
    for (int i = 0; i < MOTET_STAGES; i++)
        if (s->holds[i]) motet_weights_drop(weights, &weights->plan.stages[i]);
    void *owned[] = {s->for_vision, s->for_encoder, s->prefix_ids.items, s->rows, s};
    for (size_t i = 0; i < MOTET_COUNT(owned); i++) motet_free(owned[i]);
}

static void declare_maps(const motet_instructsam *m, motet_buffer *buffer, tensor **maps)
{
    motet_buffer_begin(buffer, MOTET_FEATURE_MAPS);
    for (int i = 0; i < MOTET_FEATURE_MAPS; i++) {
        int side = m->encoder.side << (MOTET_FEATURE_MAPS - 1 - i);
        maps[i] = ggml_new_tensor_3d(buffer->ctx, GGML_TYPE_F32, m->detector.width, side, side);
    }
}

motet_status motet_sight_weigh(const motet_job *job, const motet_sight *s, motet_needs *needs, motet_error *err)
{
    const motet_instructsam *m = job->model->state;
    const motet_stage *sam = m->encoder.tower.stack.stage;
    int usual_side = MOTET_USUAL_IMAGE_SIDE * 2 * m->vision.tower.patch_side;
    motet_stack_use prefix = {.n_sequences = 1,
                              .capacity = s ? s->prefix_ids.count : MOTET_USUAL_IMAGE_TOKENS + MOTET_PAGE_CELLS,
                              .n_rows = MOTET_PASS_ROWS,
                              .n_additions = MOTET_MIN(m->vision.n_deepstack, m->lm.backbone.n_layers)};
    MOTET_TRY(motet_job_weigh_stack(job, &m->lm.backbone, prefix, needs, err));
    MOTET_TRY(motet_vision_weigh(&m->vision, s ? s->extent : (motet_extent){usual_side, usual_side},
                                 motet_job_claim(job, m->vision.tower.stack.stage, needs), err));

    motet_footprint *footprint = motet_job_claim(job, sam, needs);
    motet_buffer buffer;
    tensor *maps[MOTET_FEATURE_MAPS];
    declare_maps(m, &buffer, maps);
    if (!s || !s->buffer.memory) footprint->held_bytes += motet_buffer_bytes(&buffer, sam->device);
    motet_status status = motet_encoder_weigh(&m->encoder, maps, footprint, err);
    if (status == MOTET_OK) status = motet_detection_weigh(&m->detector, maps, footprint, err);
    motet_buffer_clear(&buffer);
    return status;
}

motet_status motet_sight_reserve(motet_sight *s, motet_error *err)
{
    motet_instructsam *m = s->model->state;
    motet_weights *weights = &s->model->weights;
    for (int i = 0; i < MOTET_STAGES; i++) {
        if (!s->holds[i]) MOTET_TRY(motet_weights_hold(weights, &weights->plan.stages[i], err));
        s->holds[i] = true;
    }
    if (!s->prefix) MOTET_TRY(motet_sequence_new(&m->lm.backbone, s->prefix_ids.count, &s->prefix, err));
    if (s->buffer.memory) return MOTET_OK;
    motet_buffer_clear(&s->buffer);
    declare_maps(m, &s->buffer, s->maps);
    return motet_buffer_allocate(&s->buffer, m->encoder.tower.stack.stage->device, "the image's features", err);
}

/* MOTET_DONE after its last slice. */
static motet_status run_tower(motet_sight *s, motet_error *err)
{
    const motet_instructsam *m = s->model->state;
    if (!s->graph && s->seen == MOTET_SEEN_NOTHING)
        MOTET_TRY(motet_vision_graph(&m->vision, s->for_vision, s->extent, &s->graph, err));
    if (!s->graph) MOTET_TRY(motet_encoder_graph(&m->encoder, s->for_encoder, s->maps, &s->graph, err));
    MOTET_TRY(motet_graph_run_slice(s->graph, s->slice, err));
    if (++s->slice < motet_graph_n_slices(s->graph)) return MOTET_OK;
    if (s->seen != MOTET_SEEN_NOTHING) return MOTET_DONE;
    motet_vision_results(&m->vision, s->graph, s->rows, s->additions);
    size_t count = (size_t)s->n_tokens * (1 + m->vision.n_deepstack) * m->lm.backbone.width;
    MOTET_TRY(motet_check_finite(s->rows, count, "the vision tower's rows", "weights", err));
    return MOTET_DONE;
}

/* The reference numbers an image's rows like text, though the model was trained with a grid of positions. */
static motet_status read_prefix_block(motet_sight *s, motet_error *err)
{
    motet_instructsam *m = s->model->state;
    size_t first = motet_sequence_length(s->prefix), count = MOTET_MIN(s->prefix_ids.count - first, MOTET_PASS_ROWS);
    size_t width = m->lm.backbone.width, first_image_row = s->prefix_ids.count - 1 - s->n_tokens;
    int n_additions = m->vision.n_deepstack;
    motet_row rows[MOTET_PASS_ROWS];
    float *embeddings = motet_alloc(first_image_row + 1, width * sizeof(float)), *next = embeddings;
    motet_status status = embeddings ? MOTET_OK : MOTET_OUT_OF_MEMORY(err);
    for (size_t i = 0; i < count && status == MOTET_OK; i++) {
        size_t at = first + i, token = at - first_image_row;
        rows[i] = (motet_row){.sequence = s->prefix, .embedding = next, .position = (int32_t)at};
        if (at >= first_image_row && token < (size_t)s->n_tokens) {
            rows[i].embedding = s->rows + token * width;
            rows[i].additions = s->additions + token * n_additions * width;
            rows[i].n_additions = MOTET_MIN(n_additions, m->lm.backbone.n_layers);
        } else {
            status = motet_embed(&m->lm.embeddings, &s->prefix_ids.items[at], 1, next, err);
            next += width;
        }
    }
    if (status == MOTET_OK) status = motet_pass(&m->lm.backbone, rows, count, err);
    motet_free(embeddings);
    if (status != MOTET_OK) motet_sequence_clear(s->prefix);
    return status == MOTET_OK && first + count == s->prefix_ids.count ? MOTET_DONE : status;
}

motet_status motet_sight_advance(motet_sight *s, motet_error *err)
{
    motet_status status = s->seen == MOTET_SEEN_ROWS ? read_prefix_block(s, err) : run_tower(s, err);
    if (status == MOTET_OK) return status;
    motet_graph_free(s->graph);
    s->graph = NULL;
    s->slice = 0;
    if (status != MOTET_DONE) return status;
    s->seen++;
    return MOTET_OK;
}

double motet_sight_progress(const motet_sight *s)
{
    if (s->seen == MOTET_SEEN_ROWS) return (double)motet_sequence_length(s->prefix) / (double)s->prefix_ids.count;
    return s->graph ? (double)s->slice / motet_graph_n_slices(s->graph) : 0;
}

motet_status motet_sight_rows(motet_image *image, const float **rows, const float **additions, size_t *n_rows,
                              motet_error *err)
{
    motet_sight *s = image->state;
    MOTET_TRY(motet_sight_reserve(s, err));
    while (s->seen == MOTET_SEEN_NOTHING) MOTET_TRY(motet_sight_advance(s, err));
    *rows = s->rows;
    *additions = s->additions;
    *n_rows = (size_t)s->n_tokens;
    return MOTET_OK;
}
