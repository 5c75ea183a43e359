/* The language model's table of tensors. */
#include "models/heartmula/heartmula.h"
#include "weights/derive.h"

#include <stdio.h>
#include <string.h>

/* No file has the sizes: a flavour's name selects them. */
static const struct flavour {
    const char *name;
    int n_layers, width, n_heads, n_kv_heads, ffn_width, context;
} FLAVOURS[] = {{"llama-3B", 28, 3072, 24, 8, 8192, 8192},
                {"llama-300M", 3, 3072, 8, 4, 8192, 2048},
                {"llama-7B", 32, 4096, 32, 8, 14336, 8192},
                {"llama-400M", 4, 3072, 8, 4, 8192, 2048}};

static const motet_layer_names LAYER = {.mixer_norm = "sa_norm.scale",
                                        .q = "attn.q_proj",
                                        .k = "attn.k_proj",
                                        .v = "attn.v_proj",
                                        .out = "attn.output_proj",
                                        .ffn_norm = "mlp_norm.scale",
                                        .gate = "mlp.w1",
                                        .up = "mlp.w3",
                                        .down = "mlp.w2"};

/* Small models give theirs under PART_sizes. */
static struct flavour read_flavour(const motet_config *config, const char *part, const char *usual)
{
    char key[32];
    snprintf(key, sizeof key, "%s_sizes", part);
    motet_config sizes = motet_config_part(config, key);
    if (sizes.json)
        return (struct flavour){.n_layers = motet_config_int(&sizes, "num_layers", MOTET_NEEDED, 1, MOTET_MAX_LAYERS),
                                .width = motet_config_int(&sizes, "embed_dim", MOTET_NEEDED, 1, MOTET_MAX_WIDTH),
                                .n_heads = motet_config_int(&sizes, "num_heads", MOTET_NEEDED, 1, 1024),
                                .n_kv_heads = motet_config_int(&sizes, "num_kv_heads", MOTET_NEEDED, 1, 1024),
                                .ffn_width =
                                    motet_config_int(&sizes, "intermediate_dim", MOTET_NEEDED, 1, MOTET_MAX_WIDTH),
                                .context = motet_config_int(&sizes, "max_seq_len", MOTET_NEEDED, 1, MOTET_MAX_CONTEXT)};
    snprintf(key, sizeof key, "%s_flavor", part);
    const char *name = motet_config_text(config, key, usual);
    for (size_t i = 0; i < MOTET_COUNT(FLAVOURS); i++)
        if (strcmp(name, FLAVOURS[i].name) == 0) return FLAVOURS[i];
    motet_plan_fail(config->plan, MOTET_BAD_MODEL, "%s: the %s \"%.40s\" is unknown; update Motet, or add %s_sizes",
                    config->origin, key, name, part);
    return FLAVOURS[0];
}

static void plan_stack(motet_stack *stack, const motet_config *config, const char *name, const char *part,
                       const char *usual_flavour)
{
    motet_plan *plan = config->plan;
    struct flavour f = read_flavour(config, part, usual_flavour);
    *stack = (motet_stack){.name = name,
                           .width = f.width,
                           .ffn_width = f.ffn_width,
                           .n_heads = f.n_heads,
                           .n_kv_heads = f.n_kv_heads,
                           .head_dim = f.width / f.n_heads,
                           .n_layers = f.n_layers,
                           .context = f.context,
                           .epsilon = 1e-5F};
    const motet_layer like = {.rope = {MOTET_ROPE_NEIGHBOURS, 500000, .is_scaled = true}};
    if (!motet_stack_plan(stack, plan, &like)) return;
    char ours[32], theirs[64];
    snprintf(ours, sizeof ours, "%s.", name);
    snprintf(theirs, sizeof theirs, MOTET_LM_TENSORS "%s.layers.", part);
    for (int i = 0; i < stack->n_layers; i++) {
        motet_plan_scope_at(plan, ours, theirs, i);
        motet_layer_plan(stack, &stack->layers[i], plan, &LAYER);
    }
    snprintf(theirs, sizeof theirs, MOTET_LM_TENSORS "%s.", part);
    motet_plan_scope(plan, ours, theirs);
    motet_plan_vector(plan, &stack->final_norm.gain, "norm", "norm.scale", stack->width);
    motet_rope_plan(stack, plan, like.rope.base, (motet_rope_scaling){32, 1, 4, 8192});
}

/* Share args[0] of the first input, of `count` values. Yours. Those inputs are too large to read whole. */
static motet_status read_share(const motet_recipe *recipe, int64_t count, float **share, motet_error *err)
{
    *share = motet_alloc(count, sizeof(float));
    if (!*share) return MOTET_OUT_OF_MEMORY(err);
    return motet_stored_read(recipe->inputs[0], (int64_t)recipe->args[0] * count, count, *share, err);
}

/* audio_head is stored [codebook][in][out], the other way round from every other weight. */
static motet_status make_head(const motet_recipe *recipe, motet_device *cpu, float *values, motet_error *err)
{
    (void)cpu;
    float *stored;
    motet_status status = read_share(recipe, recipe->width * recipe->n_rows, &stored, err);
    if (status == MOTET_OK) motet_transpose(stored, recipe->width, recipe->n_rows, values);
    motet_free(stored);
    return status;
}

/* A depth input depends only on its codebook and code, so a table saves reading the projection for each. */
static motet_status make_depth_inputs(const motet_recipe *recipe, motet_device *cpu, float *values, motet_error *err)
{
    const motet_stored *projection = recipe->inputs[1];
    int64_t n_in = projection->n_values / recipe->width;
    float *embeddings, *weight = motet_alloc(projection->n_values, sizeof(float));
    motet_status status = read_share(recipe, recipe->n_rows * n_in, &embeddings, err);
    if (status == MOTET_OK)
        status =
            weight ? motet_stored_read(projection, 0, projection->n_values, weight, err) : MOTET_OUT_OF_MEMORY(err);
    if (status == MOTET_OK)
        status = motet_product(cpu, weight, n_in, recipe->width, embeddings, recipe->n_rows, values, err);
    motet_free(embeddings);
    motet_free(weight);
    return status;
}

static void plan_codebooks(motet_song_lm *lm, motet_plan *plan)
{
    int width = lm->backbone.width, depth_width = lm->depth.width, vocab = lm->audio_vocab;
    motet_plan_matrix(plan, &lm->heads[0].linear.weight, "head.0", "codebook0_head.weight", width, vocab, MOTET_8_BITS);
    for (int book = 1; book < lm->n_codebooks; book++) {
        char name[32];
        snprintf(name, sizeof name, "head.%d", book);
        motet_recipe *head =
            motet_plan_derive(plan, &lm->heads[book].linear.weight, name, depth_width, vocab, MOTET_8_BITS, make_head);
        motet_plan_input(plan, head, "audio_head", lm->n_codebooks - 1, depth_width, vocab);
        head->args[0] = book - 1;

        snprintf(name, sizeof name, "depth.inputs.%d", book - 1);
        motet_recipe *inputs =
            motet_plan_derive(plan, NULL, name, depth_width, vocab, MOTET_16_BITS, make_depth_inputs);
        motet_plan_input(plan, inputs, "audio_embeddings.weight", (int64_t)lm->n_codebooks * vocab, width, 1);
        motet_plan_input(plan, inputs, "projection.weight", depth_width, width, 1);
        inputs->table = &lm->depth_inputs[book - 1];
        inputs->args[0] = book - 1;
    }
}

static void name_parts(motet_model *model, motet_song_lm *lm)
{
    motet_model_add_stack(model, &lm->backbone, lm->backbone.width);
    motet_model_add_stack(model, &lm->depth, lm->backbone.width);
    motet_model_add_part(model, (motet_part){.name = "text", .table = &lm->text, .n_ids = 1});
    motet_model_add_part(model, (motet_part){.name = "audio", .table = &lm->audio, .n_ids = lm->n_codebooks});
    motet_model_add_part(model, (motet_part){.name = "unconditional", .table = &lm->unconditional, .n_ids = 1});
    motet_model_add_part(model, (motet_part){.name = "style", .head = &lm->style});
    for (int book = 0; book < lm->n_codebooks; book++)
        motet_model_add_part(model, (motet_part){.name = "audio", .index = book, .head = &lm->heads[book]});
    motet_model_add_size(model, "text_vocab", model->text_vocab);
    motet_model_add_size(model, "text_opening_id", lm->text_opening);
    motet_model_add_size(model, "text_closing_id", lm->text_closing);
    motet_model_add_size(model, "audio_vocab", lm->audio_vocab);
    motet_model_add_size(model, "first_end_code", lm->first_end_code);
    motet_model_add_size(model, "codebooks", lm->n_codebooks);
    motet_model_add_size(model, "style_width", lm->style_width);
}

void motet_song_lm_plan(motet_model *model, motet_song_lm *lm, const motet_config *config)
{
    motet_plan *plan = config->plan;
    model->text_vocab = motet_config_int(config, "text_vocab_size", 128256, 1, MOTET_MAX_VOCAB);
    lm->audio_vocab = motet_config_int(config, "audio_vocab_size", 8197, 2, MOTET_MAX_VOCAB);
    lm->n_codebooks = motet_config_int(config, "audio_num_codebooks", 8, 2, MOTET_MAX_CODEBOOKS);
    lm->style_width = motet_config_int(config, "muq_dim", 512, 1, MOTET_MAX_WIDTH);
    plan_stack(&lm->backbone, config, "backbone", "backbone", "llama-3B");
    plan_stack(&lm->depth, config, "depth", "decoder", "llama-300M");
    motet_config_require(config, lm->depth.context >= lm->n_codebooks,
                         "the decoder needs a position for each codebook");

    int width = lm->backbone.width;
    motet_plan_scope(plan, "", MOTET_LM_TENSORS);
    motet_plan_table(plan, &lm->text, "text", "text_embeddings.weight", width, model->text_vocab, MOTET_8_BITS);
    motet_plan_table(plan, &lm->audio, "audio", "audio_embeddings.weight", width,
                     (int64_t)lm->n_codebooks * lm->audio_vocab, MOTET_16_BITS);
    motet_plan_table(plan, &lm->unconditional, "unconditional", "unconditional_text_embedding.weight", width, 1,
                     MOTET_32_BITS);
    motet_plan_matrix(plan, &lm->style.linear.weight, "style", "muq_linear.weight", lm->style_width, width,
                      MOTET_16_BITS);
    motet_plan_vector(plan, &lm->style.linear.bias, "style.bias", "muq_linear.bias", width);
    motet_plan_matrix(plan, &lm->depth.input.linear.weight, "depth.input", "projection.weight", width, lm->depth.width,
                      MOTET_8_BITS);
    plan_codebooks(lm, plan);
    lm->style.stage = lm->depth.input.stage = plan->stage;
    for (int book = 0; book < lm->n_codebooks; book++) lm->heads[book].stage = plan->stage;

    motet_config generation = motet_config_open(plan, "gen_config.json");
    lm->text_opening = motet_config_int(&generation, "text_bos_id", 128000, 0, model->text_vocab - 1);
    lm->text_closing = motet_config_int(&generation, "text_eos_id", 128001, 0, model->text_vocab - 1);
    lm->first_end_code = motet_config_int(&generation, "audio_eos_id", 8193, 1, lm->audio_vocab);
    name_parts(model, lm);
}
