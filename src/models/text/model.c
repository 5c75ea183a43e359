/* The family's table: from transformers' folders and from llama.cpp's GGUF. */
#include "models/text/text.h"
#include "weights/config.h"
#include "weights/gguf_keys.h"

#include <string.h>

/* What each format calls things. */
typedef struct {
    const char *n_layers, *width, *ffn_width, *n_heads, *n_kv_heads, *head_dim, *context, *epsilon, *rope_base;
    const char *embeddings, *final_norm, *head, *layers;
    motet_layer_names layer;
    const char *is_tied; /* If it is NULL, the head is tied unless it is stored. */
} dialect;

static const dialect TRANSFORMERS = {
    .n_layers = "num_hidden_layers",
    .width = "hidden_size",
    .ffn_width = "intermediate_size",
    .n_heads = "num_attention_heads",
    .n_kv_heads = "num_key_value_heads",
    .head_dim = "head_dim",
    .context = "max_position_embeddings",
    .epsilon = "rms_norm_eps",
    .rope_base = "rope_theta",
    .embeddings = "model.embed_tokens.weight",
    .final_norm = "model.norm.weight",
    .head = "lm_head.weight",
    .layers = "model.layers.",
    .layer = {.mixer_norm = "input_layernorm.weight",
              .q = "self_attn.q_proj",
              .k = "self_attn.k_proj",
              .v = "self_attn.v_proj",
              .out = "self_attn.o_proj",
              .q_norm = "self_attn.q_norm.weight",
              .k_norm = "self_attn.k_norm.weight",
              .ffn_norm = "post_attention_layernorm.weight",
              .gate = "mlp.gate_proj",
              .up = "mlp.up_proj",
              .down = "mlp.down_proj"},
    .is_tied = "tie_word_embeddings",
};

static const dialect LLAMA_CPP = {
    .n_layers = "block_count",
    .width = "embedding_length",
    .ffn_width = "feed_forward_length",
    .n_heads = "attention.head_count",
    .n_kv_heads = "attention.head_count_kv",
    .head_dim = "attention.key_length",
    .context = "context_length",
    .epsilon = "attention.layer_norm_rms_epsilon",
    .rope_base = "rope.freq_base",
    .embeddings = "token_embd.weight",
    .final_norm = "output_norm.weight",
    .head = "output.weight",
    .layers = "blk.",
    .layer = {.mixer_norm = "attn_norm.weight",
              .q = "attn_q",
              .k = "attn_k",
              .v = "attn_v",
              .out = "attn_output",
              .q_norm = "attn_q_norm.weight",
              .k_norm = "attn_k_norm.weight",
              .ffn_norm = "ffn_norm.weight",
              .gate = "ffn_gate",
              .up = "ffn_up",
              .down = "ffn_down"},
};

static bool claims(const motet_source *source, const char *type)
{
    return strcmp(type, "llama") == 0 || strcmp(type, "qwen3") == 0 || (source->gguf && strcmp(type, "qwen3vl") == 0);
}

static motet_status gather(motet_source *source, const motet_params *settings, motet_error *err)
{
    const char *folder = source->path, *elsewhere = motet_params_get(settings, "tokenizer");
    if (source->gguf && elsewhere)
        return MOTET_FAIL(err, MOTET_BAD_INPUT, "%s holds its own tokenizer; name no other", source->path);
    if (source->gguf) return MOTET_OK;
    const char *tokenizer = elsewhere ? elsewhere : folder;
    MOTET_TRY(motet_source_add_side_file(source, "config.json", folder, "config.json", true, err));
    MOTET_TRY(
        motet_source_add_side_file(source, "generation_config.json", folder, "generation_config.json", false, err));
    MOTET_TRY(motet_source_add_side_file(source, "tokenizer.json", tokenizer, "tokenizer.json", true, err));
    MOTET_TRY(
        motet_source_add_side_file(source, "tokenizer_config.json", tokenizer, "tokenizer_config.json", false, err));
    MOTET_TRY(motet_source_add_side_file(source, "chat_template.jinja", tokenizer, "chat_template.jinja", false, err));
    return motet_source_add_shards(source, folder, "", err);
}

static void read_sizes(const motet_config *config, const dialect *says, bool is_qwen, motet_stack *stack)
{
    stack->name = "backbone";
    stack->n_layers = motet_config_int(config, says->n_layers, MOTET_NEEDED, 1, MOTET_MAX_LAYERS);
    stack->width = motet_config_int(config, says->width, MOTET_NEEDED, 1, MOTET_MAX_WIDTH);
    stack->ffn_width = motet_config_int(config, says->ffn_width, MOTET_NEEDED, 1, MOTET_MAX_WIDTH);
    stack->n_heads = motet_config_int(config, says->n_heads, MOTET_NEEDED, 1, 1024);
    stack->n_kv_heads = motet_config_int(config, says->n_kv_heads, stack->n_heads, 1, 1024);
    int usual_head = is_qwen && !config->gguf_prefix ? 128 : stack->width / stack->n_heads;
    stack->head_dim = motet_config_int(config, says->head_dim, usual_head, 2, 1024);
    stack->context = motet_config_int(config, says->context, 2048, 2, MOTET_MAX_CONTEXT);
    stack->epsilon = (float)motet_config_number(config, says->epsilon, 1e-6, 0, 1);
}

/* transformers 5 keeps RoPE's settings in "rope_parameters"; earlier ones beside "rope_scaling". */
static void plan_rope_from_json(const motet_config *config, motet_stack *stack, motet_rope *rope)
{
    motet_config scaling = motet_config_part(config, "rope_scaling");
    if (!scaling.json) scaling = motet_config_part(config, "rope_parameters");
    rope->base = (float)motet_config_number(&scaling, "rope_theta", rope->base, 1, 1e12);
    double share = motet_config_number(config, "partial_rotary_factor", 1, 0, 1);
    motet_config_require(config, motet_config_number(&scaling, "partial_rotary_factor", share, 0, 1) == 1,
                         "partial_rotary_factor must be 1");
    const char *type = motet_config_text(&scaling, "rope_type", motet_config_text(&scaling, "type", "default"));
    rope->is_scaled = strcmp(type, "default") != 0;
    if (!rope->is_scaled) return;
    motet_config_require(config, strcmp(type, "llama3") == 0 || strcmp(type, "linear") == 0,
                         "of RoPE's scalings, Motet runs only llama3 and linear; remove it for short texts");
    motet_rope_scaling how = {motet_config_number(&scaling, "factor", MOTET_NEEDED, 1e-3, 1e6), INFINITY, INFINITY, 1};
    if (strcmp(type, "llama3") == 0) {
        how.low_band = motet_config_number(&scaling, "low_freq_factor", MOTET_NEEDED, 0, 1e6);
        how.high_band = motet_config_number(&scaling, "high_freq_factor", MOTET_NEEDED, 0, 1e6);
        how.trained_context = motet_config_number(&scaling, "original_max_position_embeddings", MOTET_NEEDED, 1, 1e9);
    }
    motet_rope_plan(stack, config->plan, rope->base, how);
}

static void plan_rope_from_gguf(const motet_config *config, motet_stack *stack, motet_rope *rope)
{
    /* As in llama.cpp, a factor with no type is linear, and 0 stands for 1. */
    double factor = motet_config_number(config, "rope.scale_linear", 1, 0, 1e6);
    factor = motet_config_number(config, "rope.scaling.factor", factor, 0, 1e6);
    const char *type = motet_config_text(config, "rope.scaling.type", "linear");
    bool is_linear = strcmp(type, "linear") == 0 && factor != 0 && factor != 1;
    motet_config_require(config, strcmp(type, "none") == 0 || strcmp(type, "linear") == 0,
                         "of RoPE's scalings, Motet runs only llama3 and linear");
    motet_config_require(config,
                         motet_config_int(config, "rope.dimension_count", stack->head_dim, 0, 1024) == stack->head_dim,
                         "rope.dimension_count must be the size of a head");
    rope->is_scaled = is_linear || motet_plan_peek(config->plan, "rope", "rope_freqs.weight");
    if (is_linear) {
        motet_rope_plan(stack, config->plan, rope->base, (motet_rope_scaling){factor, INFINITY, INFINITY, 1});
    } else if (rope->is_scaled) {
        motet_plan_vector(config->plan, &stack->rope_factors, "rope", "rope_freqs.weight", stack->head_dim / 2);
    }
}

/* One template, or a list of named ones. */
static const char *default_template(const json_t *templates)
{
    for (size_t i = 0; i < json_array_size(templates); i++) {
        const json_t *each = json_array_get(templates, i);
        const char *name = json_string_value(json_object_get(each, "name"));
        if (name && strcmp(name, "default") == 0) return json_string_value(json_object_get(each, "template"));
    }
    return json_string_value(templates);
}

static void read_chat_from_json(const motet_config *config, motet_text_model *text, const char **chat_template)
{
    motet_plan *plan = config->plan;
    if (motet_source_side_file(plan->source, "generation_config.json")) {
        motet_config generation = motet_config_open(plan, "generation_config.json");
        text->n_end_ids =
            motet_config_ints(&generation, "eos_token_id", text->end_ids, MOTET_TEXT_END_IDS, -1, MOTET_MAX_VOCAB);
    }
    if (text->n_end_ids == 0)
        text->n_end_ids =
            motet_config_ints(config, "eos_token_id", text->end_ids, MOTET_TEXT_END_IDS, -1, MOTET_MAX_VOCAB);
    const motet_side_file *own_file = motet_source_side_file(plan->source, "chat_template.jinja");
    if (own_file) {
        *chat_template = own_file->bytes;
    } else if (motet_source_side_file(plan->source, "tokenizer_config.json")) {
        motet_config tokenizer = motet_config_open(plan, "tokenizer_config.json");
        *chat_template = default_template(json_object_get(tokenizer.json, "chat_template"));
    }
}

static void read_chat_from_gguf(const motet_config *config, motet_text_model *text, const char **chat_template)
{
    motet_config tokenizer = *config;
    tokenizer.gguf_prefix = "tokenizer";
    static const char *const keys[] = {"ggml.eos_token_id", "ggml.eot_token_id", "ggml.eom_token_id"};
    for (size_t i = 0; i < MOTET_COUNT(keys); i++)
        text->n_end_ids +=
            motet_config_ints(&tokenizer, keys[i], text->end_ids + text->n_end_ids, 1, 0, MOTET_MAX_VOCAB);
    *chat_template = motet_config_text(&tokenizer, "chat_template", NULL);
}

static motet_config open_config(motet_plan *plan)
{
    if (!plan->source->gguf || motet_source_side_file(plan->source, "config.json"))
        return motet_config_open(plan, "config.json");
    const char *key = plan->source->format == MOTET_FORMAT_MOTET ? "motet.architecture" : "general.architecture";
    const char *architecture = motet_gguf_string(plan->source->gguf, key);
    return (motet_config){.plan = plan, .origin = plan->source->path, .gguf_prefix = architecture ? architecture : ""};
}

static int read_vocab(const motet_config *config)
{
    int64_t key;
    size_t n_tokens = 0;
    if (config->gguf_prefix) motet_gguf_strings(config->plan->source->gguf, "tokenizer.ggml.tokens", &key, &n_tokens);
    return motet_config_int(config, "vocab_size", (double)n_tokens, 1, MOTET_MAX_VOCAB);
}

static void plan_tables(motet_model *model, motet_text_model *text, const motet_config *config, const dialect *says)
{
    motet_plan *plan = config->plan;
    int width = text->backbone.width, vocab = model->text_vocab = read_vocab(config);
    bool is_tied = !motet_plan_peek(plan, "head", says->head);
    /* transformers saves a tied head in some checkpoints, and then reads the embeddings all the same. */
    if (says->is_tied) is_tied = motet_config_int(config, says->is_tied, is_tied, 0, 1);
    text->head.stage = plan->stage;
    tensor **head = &text->head.linear.weight;
    motet_plan_matrix(plan, is_tied ? head : NULL, "embeddings", says->embeddings, width, vocab, MOTET_8_BITS)->table =
        &text->embeddings;
    if (!is_tied) motet_plan_matrix(plan, head, "head", says->head, width, vocab, MOTET_8_BITS);
    motet_plan_vector(plan, &text->backbone.final_norm.gain, "norm", says->final_norm, width);

    motet_model_add_stack(model, &text->backbone, width);
    motet_model_add_part(model, (motet_part){.name = "text", .table = &text->embeddings, .n_ids = 1});
    motet_model_add_part(model, (motet_part){.name = "text", .head = &text->head});
    motet_model_add_size(model, "text_vocab", vocab);
}

static void plan_text(motet_model *model, motet_text_model *text, const motet_config *config, const dialect *says,
                      bool is_qwen)
{
    motet_plan *plan = config->plan;
    motet_stack *stack = &text->backbone;
    bool is_gguf = config->gguf_prefix;
    read_sizes(config, says, is_qwen, stack);
    motet_config_require(config, strcmp(motet_config_text(config, "hidden_act", "silu"), "silu") == 0,
                         "hidden_act must be silu");
    motet_config_require(config, !motet_config_int(config, "use_sliding_window", 0, 0, 1),
                         "use_sliding_window must be false");
    motet_config_require(config, !motet_config_int(config, "expert_count", 0, 0, INT32_MAX),
                         "Motet does not run mixtures of experts");

    plan_tables(model, text, config, says);
    /* llama.cpp reorders Llama's queries and keys, so that pairs are neighbours. */
    motet_layer like = {.rope.pairs = is_gguf && !is_qwen ? MOTET_ROPE_NEIGHBOURS : MOTET_ROPE_HALVES};
    like.rope.base = (float)motet_config_number(config, says->rope_base, 10000, 1, 1e12);
    (is_gguf ? plan_rope_from_gguf : plan_rope_from_json)(config, stack, &like.rope);
    if (!motet_stack_plan(stack, plan, &like)) return;
    motet_layer_names names = says->layer;
    if (!is_qwen) names.q_norm = names.k_norm = NULL;
    for (int i = 0; i < stack->n_layers; i++) {
        motet_plan_scope_at(plan, "layer.", says->layers, i);
        motet_layer_plan(stack, &stack->layers[i], plan, &names);
        if (motet_config_int(config, "attention_bias", 0, 0, 1)) motet_plan_expect(plan, "self_attn.q_proj.bias");
        if (motet_config_int(config, "mlp_bias", 0, 0, 1)) motet_plan_expect(plan, "mlp.gate_proj.bias");
    }
    /* A layer with more in it is of another architecture. Old checkpoints hold RoPE's frequencies, which are not. */
    motet_plan_exhaust(plan, says->layers, "rotary_emb");

    const char *chat_template = NULL;
    (is_gguf ? read_chat_from_gguf : read_chat_from_json)(config, text, &chat_template);
    if (chat_template && !(text->chat_template = motet_format("%s", chat_template)))
        motet_plan_fail(plan, MOTET_NO_MEMORY, "out of memory");
}

static void plan_model(motet_model *model, motet_plan *plan, const motet_params *settings)
{
    motet_config config = open_config(plan);
    const char *type = config.gguf_prefix ? config.gguf_prefix : motet_config_text(&config, "model_type", "");
    motet_plan_stage(plan, 0, motet_params_get(settings, "weights"), GGML_TYPE_Q8_0);
    plan_text(model, model->state, &config, config.gguf_prefix ? &LLAMA_CPP : &TRANSFORMERS,
              strncmp(type, "qwen3", strlen("qwen3")) == 0);
}

/* Its RoPE gives pairs to three axes. With the same position on each, as here, that is plain RoPE. */
void motet_qwen3_vl_plan(motet_model *model, motet_text_model *text, const motet_config *config)
{
    dialect says = TRANSFORMERS;
    says.embeddings = "model.language_model.embed_tokens.weight";
    says.final_norm = "model.language_model.norm.weight";
    says.layers = "model.language_model.layers.";
    says.is_tied = NULL; /* The key that counts is outside text_config. */
    plan_text(model, text, config, &says, true);
}

bool motet_text_is_end(const motet_text_model *text, int32_t id)
{
    for (int i = 0; i < text->n_end_ids; i++)
        if (text->end_ids[i] == id) return true;
    return false;
}

static void clear(motet_model *model)
{
    motet_text_model *text = model->state;
    motet_stack_clear(&text->backbone);
    motet_free(text->chat_template);
}

const motet_family motet_text_family = {
    .name = "text",
    .state_bytes = sizeof(motet_text_model),
    .claims = claims,
    .gather = gather,
    .plan = plan_model,
    .clear = clear,
    .tasks = {&motet_ask_task},
    .mark = "model.embed_tokens.weight",
    .published = {{"config.json", MOTET_QWEN3_1_7B_CONFIG}},
    .benchmarks = motet_text_benchmarks,
};
