/* Whisper's files and tensors, as transformers saves them. */
#include "models/whisper/whisper.h"

#include <stdio.h>
#include <string.h>

static const motet_layer_names LAYER = {
    .mixer_norm = "self_attn_layer_norm",
    .q = "self_attn.q_proj",
    .k = "self_attn.k_proj",
    .v = "self_attn.v_proj",
    .out = "self_attn.out_proj",
    .ffn_norm = "final_layer_norm",
    .up = "fc1",
    .down = "fc2",
};

static bool claims(const motet_source *source, const char *type)
{
    return !source->gguf && strcmp(type, "whisper") == 0;
}

static motet_status gather(motet_source *source, const motet_params *settings, motet_error *err)
{
    if (source->gguf) return MOTET_OK;
    static const char *const configs[] = {"config.json", "generation_config.json"};
    static const char *const parts[] = {"vocab.json", "merges.txt"};
    const char *named = motet_params_get(settings, "tokenizer"), *folder = named ? named : source->path;
    for (size_t i = 0; i < MOTET_COUNT(configs); i++)
        MOTET_TRY(motet_source_add_side_file(source, configs[i], source->path, configs[i], true, err));
    MOTET_TRY(motet_source_add_side_file(source, "tokenizer.json", folder, "tokenizer.json", false, err));
    for (size_t i = 0; i < MOTET_COUNT(parts) && !motet_source_side_file(source, "tokenizer.json"); i++)
        MOTET_TRY(motet_source_add_side_file(source, parts[i], folder, parts[i], false, err));
    return motet_source_add_shards(source, source->path, "", err);
}

static int size_of(const motet_config *config, const motet_stack *stack, const char *what, int most)
{
    char key[64];
    snprintf(key, sizeof key, "%s_%s", stack->name, what);
    return motet_config_int(config, key, MOTET_NEEDED, 1, most);
}

/* Leaves the plan in the stack's scope. */
static void plan_stack(const motet_config *config, motet_stack *stack, const char *name, int context,
                       const motet_layer_names *names)
{
    motet_plan *plan = config->plan;
    *stack = (motet_stack){.name = name,
                           .stage = plan->stage,
                           .width = motet_config_int(config, "d_model", MOTET_NEEDED, 1, MOTET_MAX_WIDTH),
                           .context = context,
                           .norm_kind = MOTET_NORM_LAYER,
                           .epsilon = 1e-5F,
                           .activation = MOTET_GELU,
                           .has_biases = true,
                           .lacks_key_biases = true};
    stack->n_layers = size_of(config, stack, "layers", MOTET_MAX_LAYERS);
    stack->ffn_width = size_of(config, stack, "ffn_dim", MOTET_MAX_WIDTH);
    stack->n_heads = stack->n_kv_heads = size_of(config, stack, "attention_heads", stack->width);
    stack->head_dim = stack->width / stack->n_heads;
    motet_config_require(config, stack->head_dim * stack->n_heads == stack->width,
                         "the attention heads must divide d_model");
    if (!motet_stack_plan(stack, plan, &(motet_layer){0})) return;

    char ours[32], theirs[32];
    snprintf(ours, sizeof ours, "%s.", name);
    snprintf(theirs, sizeof theirs, "model.%s.layers.", name);
    for (int i = 0; i < stack->n_layers; i++) {
        motet_plan_scope_at(plan, ours, theirs, i);
        motet_layer_plan(stack, &stack->layers[i], plan, names);
    }
    snprintf(theirs, sizeof theirs, "model.%s.", name);
    motet_plan_scope(plan, ours, theirs);
    motet_layer_norm_plan(&stack->final_norm, plan, "norm", "layer_norm", stack->width);
}

static void plan_encoder(motet_whisper *m, const motet_config *config)
{
    motet_plan *plan = config->plan;
    m->n_bands = motet_config_int(config, "num_mel_bins", 80, 1, MOTET_MEL_BANDS);
    int n_rows = motet_config_int(config, "max_source_positions", 1500, 100, 1500);
    plan_stack(config, &m->encoder, "encoder", n_rows, &LAYER);
    int width = m->encoder.width;
    for (int i = 0; i < 2; i++) m->stem[i] = (motet_conv){.n_taps = 3, .dilation = 1, .n_skipped = i};
    motet_conv_plan(&m->stem[0], plan, "stem.0", "conv1", m->n_bands, width);
    motet_conv_plan(&m->stem[1], plan, "stem.1", "conv2", width, width);
    motet_plan_matrix(plan, &m->row_offsets, "offsets", "embed_positions.weight", width, n_rows, MOTET_32_BITS);
}

static void plan_decoder(motet_whisper *m, const motet_config *config, int vocab)
{
    motet_plan *plan = config->plan;
    motet_layer_names names = LAYER;
    names.cross_norm = "encoder_attn_layer_norm";
    names.cross_q = "encoder_attn.q_proj";
    names.cross_k = "encoder_attn.k_proj";
    names.cross_v = "encoder_attn.v_proj";
    names.cross_out = "encoder_attn.out_proj";
    int context = motet_config_int(config, "max_target_positions", 448, 8, 1 << 14);
    plan_stack(config, &m->decoder, "decoder", context, &names);
    int width = m->decoder.width;
    motet_plan_table(plan, &m->token_offsets, "offsets", "embed_positions.weight", width, context, MOTET_32_BITS);
    m->head.stage = plan->stage;
    tensor **head = &m->head.linear.weight;
    bool is_tied = motet_config_int(config, "tie_word_embeddings", 1, 0, 1);
    motet_plan_matrix(plan, is_tied ? head : NULL, "embeddings", "embed_tokens.weight", width, vocab, MOTET_8_BITS)
        ->table = &m->embeddings;
    motet_plan_scope(plan, "", "");
    if (!is_tied) motet_plan_matrix(plan, head, "head", "proj_out.weight", width, vocab, MOTET_8_BITS);
}

/* It names no parts: the backbone API has no way yet to give a sequence its memory. */
static void plan_model(motet_model *model, motet_plan *plan, const motet_params *settings)
{
    motet_whisper *m = model->state;
    motet_config config = motet_config_open(plan, "config.json");
    /* Eight bits change the words of tiny and base, and would save them little. */
    bool is_small = motet_config_int(&config, "d_model", MOTET_NEEDED, 1, MOTET_MAX_WIDTH) <= 512;
    motet_plan_stage(plan, 0, motet_params_get(settings, "weights"), is_small ? GGML_TYPE_F16 : GGML_TYPE_Q8_0);
    motet_config_require(&config, strcmp(motet_config_text(&config, "activation_function", "gelu"), "gelu") == 0,
                         "activation_function must be gelu");
    model->text_vocab = motet_config_int(&config, "vocab_size", MOTET_NEEDED, 8, MOTET_MAX_VOCAB);
    plan_encoder(m, &config);
    plan_decoder(m, &config, model->text_vocab);
    motet_whisper_read_rules(plan, model->text_vocab, &m->rules);
    motet_model_add_size(model, "input_hz", MOTET_MEL_HZ);
    motet_model_add_size(model, "text_vocab", model->text_vocab);
}

static void clear(motet_model *model)
{
    motet_whisper *m = model->state;
    motet_stack_clear(&m->encoder);
    motet_stack_clear(&m->decoder);
}

const motet_family motet_whisper_family = {
    .name = "whisper",
    .state_bytes = sizeof(motet_whisper),
    .claims = claims,
    .gather = gather,
    .plan = plan_model,
    .clear = clear,
    .tasks = {&motet_whisper_task},
    .mark = "model.encoder.conv1.weight",
};
