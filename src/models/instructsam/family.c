#include "models/instructsam/sight.h"

#include <string.h>

static bool claims(const motet_source *source, const char *type)
{
    return !source->gguf && strcmp(type, "qwen3_vl") == 0;
}

/* The checkpoint does not hold SAM 3's sizes. It may name a folder of its own that does; else they are the published
 * ones. */
static motet_status gather_sam_config(motet_source *source, motet_error *err)
{
    const json_t *config;
    MOTET_TRY(motet_source_json(source, "config.json", &config, err));
    const char *name = json_string_value(json_object_get(config, "mask_decoder_model"));
    if (!name || !*name || name[0] == '/' || strstr(name, "..")) return MOTET_OK;
    char *folder = motet_format("%s/%s", source->path, name);
    motet_status status = folder
                              ? motet_source_add_side_file(source, MOTET_SAM_CONFIG, folder, "config.json", false, err)
                              : MOTET_OUT_OF_MEMORY(err);
    motet_free(folder);
    return status;
}

static motet_status gather(motet_source *source, const motet_params *settings, motet_error *err)
{
    if (source->gguf) return MOTET_OK;
    static const char *const optional[] = {"generation_config.json", "processor_config.json",
                                           "preprocessor_config.json"};
    const char *folder = source->path, *tokenizer = motet_params_get(settings, "tokenizer");
    MOTET_TRY(motet_source_add_side_file(source, "config.json", folder, "config.json", true, err));
    MOTET_TRY(motet_source_add_side_file(source, "tokenizer.json", tokenizer ? tokenizer : folder, "tokenizer.json",
                                         true, err));
    for (size_t i = 0; i < MOTET_COUNT(optional); i++)
        MOTET_TRY(motet_source_add_side_file(source, optional[i], folder, optional[i], false, err));
    MOTET_TRY(gather_sam_config(source, err));
    return motet_source_add_shards(source, folder, "", err);
}

static void read_markers(motet_model *model, motet_instructsam *m, const motet_config *config)
{
    const struct {
        const char *key, *size;
        int published;
        int32_t *id;
    } markers[] = {{"vision_start_token_id", "vision_start_id", 151652, &m->vision_start},
                   {"vision_end_token_id", "vision_end_id", 151653, &m->vision_end},
                   {"image_token_id", "image_row_id", 151655, &m->image_row},
                   {"ref_start_token_index", "phrase_start_id", 151646, &m->phrase_start},
                   {"ref_end_token_index", "phrase_end_id", 151647, &m->phrase_end},
                   {"seg_start_token_index", "mask_start_id", 151671, &m->mask_start},
                   {"seg_end_token_index", "mask_end_id", 151672, &m->mask_end}};
    for (size_t i = 0; i < MOTET_COUNT(markers); i++) {
        *markers[i].id = motet_config_int(config, markers[i].key, markers[i].published, 0, model->text_vocab - 1);
        motet_model_add_size(model, markers[i].size, *markers[i].id);
    }
    motet_config_require(config, m->phrase_start != m->phrase_end,
                         "ref_start_token_index and ref_end_token_index must differ");
}

static void plan_model(motet_model *model, motet_plan *plan, const motet_params *settings)
{
    motet_instructsam *m = model->state;
    motet_config config = motet_config_open(plan, "config.json"), text = motet_config_part(&config, "text_config");
    motet_config sam = {.plan = plan, .origin = config.origin};
    if (motet_source_side_file(plan->source, MOTET_SAM_CONFIG)) sam = motet_config_open(plan, MOTET_SAM_CONFIG);
    if (json_object_get(sam.json, "detector_config")) sam = motet_config_part(&sam, "detector_config");

    motet_plan_stage(plan, 0, motet_params_get(settings, "weights"), GGML_TYPE_Q8_0);
    motet_qwen3_vl_plan(model, &m->lm, &text);
    int width = m->lm.backbone.width, n_slots = motet_config_int(&config, "max_seg_nums", 10, 1, MOTET_MAX_SLOTS);
    motet_plan_scope(plan, "", "");
    motet_plan_table(plan, &m->queries, "queries", "model.mask_queries", width, n_slots, MOTET_32_BITS);
    read_markers(model, m, &config);

    motet_plan_stage(plan, 1, motet_codec_weights(settings), GGML_TYPE_F16);
    motet_qwen_vision_plan(&m->vision, &config, width);
    m->detector.width = motet_config_int(&config, "out_dim", 256, 8, 4096);
    motet_sam_encoder_plan(&m->encoder, &sam, m->detector.width);
    m->detector.side = m->encoder.side;
    m->detector.n_slots = n_slots;
    motet_detector_plan(&m->detector, &sam, width);

    motet_model_add_part(model, (motet_part){.name = "queries", .table = &m->queries, .n_ids = 1});
    motet_model_add_size(model, "slots", n_slots);
    motet_model_add_size(model, "image_additions", m->vision.n_deepstack);
}

static void clear(motet_model *model)
{
    motet_instructsam *m = model->state;
    motet_stack *stacks[] = {&m->lm.backbone, &m->vision.tower.stack, &m->encoder.tower.stack, &m->detector.fusion};
    for (size_t i = 0; i < MOTET_COUNT(stacks); i++) motet_stack_clear(stacks[i]);
    motet_free(m->lm.chat_template);
    motet_free(m->detector.query_layers);
}

const motet_family motet_instructsam_family = {
    .name = "instructsam",
    .state_bytes = sizeof(motet_instructsam),
    .claims = claims,
    .gather = gather,
    .plan = plan_model,
    .clear = clear,
    .tasks = {&motet_segment_task},
    .mark = "model.mask_queries",
    .new_image = motet_sight_new,
    .image_rows = motet_sight_rows,
    .free_image = motet_sight_free,
    .published = {{"config.json", "{\"text_config\": " MOTET_QWEN3_1_7B_CONFIG "}"},
                  {"tokenizer.json", MOTET_BENCH_TOKENIZER(MOTET_BENCH_MARKER(
                                         3, "<|im_start|>") ", " MOTET_BENCH_MARKER(4, "<|im_end|>"))}},
    .benchmarks = motet_segment_benchmarks,
};
