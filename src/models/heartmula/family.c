#include "models/heartmula/heartmula.h"

#include <stdio.h>
#include <string.h>

static motet_config open_part(motet_plan *plan, const char *key, const char *type, const char *mark)
{
    motet_config config = motet_config_open(plan, key);
    const char *found = motet_config_text(&config, "model_type", type);
    if (strcmp(found, type) != 0)
        motet_plan_fail(plan, MOTET_BAD_MODEL, "%s is of a \"%.40s\" model, where a %s model with tensor %s is needed",
                        config.origin, found, type, mark);
    return config;
}

static void plan_model(motet_model *model, motet_plan *plan, const motet_params *settings)
{
    motet_heartmula *song = model->state;
    motet_config lm = open_part(plan, MOTET_LM_CONFIG, "heartmula", model->family->mark);
    motet_config codec = open_part(plan, MOTET_CODEC_CONFIG, "heartcodec", "flow_matching.cond_feature_emb.weight");
    const char *note = motet_config_text(&lm, "motet_note", NULL);
    if (note && !(model->note = json_string(note))) motet_plan_fail(plan, MOTET_NO_MEMORY, "out of memory");
    motet_plan_stage(plan, 0, motet_params_get(settings, "weights"), GGML_TYPE_Q8_0);
    motet_song_lm_plan(model, &song->lm, &lm);

    song->codec_stage = motet_plan_stage(plan, 1, motet_codec_weights(settings), GGML_TYPE_F16);
    bool is_nested =
        motet_source_tensor(plan->source, MOTET_CODEC_TENSORS "decoder.flow_matching.cond_feature_emb.weight");
    const char *root =
        is_nested ? MOTET_CODEC_TENSORS "decoder." : MOTET_CODEC_TENSORS; /* As newer heartlib saves it. */
    motet_flow_plan(&song->flow, &codec, root, song->lm.n_codebooks);
    motet_scalar_plan(&song->scalar, &codec, root);
    motet_config_require(&codec, song->flow.codebook_size <= song->lm.first_end_code,
                         "codebook_size passes the language model's audio_eos_id; are they of the same model?");
    motet_model_add_size(model, "codebook_size", song->flow.codebook_size);
    motet_model_add_size(model, "frame_ms", MOTET_FRAME_MS);
    motet_model_add_size(model, "rate_hz", MOTET_SONG_HZ);
}

static void clear(motet_model *model)
{
    motet_heartmula *song = model->state;
    motet_stack_clear(&song->lm.backbone);
    motet_stack_clear(&song->lm.depth);
    for (size_t i = 0; i < MOTET_COUNT(song->flow.stages); i++) {
        motet_stack_clear(&song->flow.stages[i].stack);
        motet_free(song->flow.stages[i].layers);
    }
}

const motet_family motet_heartmula_family = {
    .name = "heartmula",
    .state_bytes = sizeof(motet_heartmula),
    .claims = motet_heartmula_claims,
    .gather = motet_heartmula_gather,
    .plan = plan_model,
    .clear = clear,
    .tasks = {&motet_sing_task, &motet_render_task},
    .mark = "audio_embeddings.weight",
    /* Every default is the published value. */
    .published = {{"gen_config.json", "{}"}, {MOTET_LM_CONFIG, "{}"}, {MOTET_CODEC_CONFIG, "{}"}},
    .benchmarks = motet_song_benchmarks,
};
