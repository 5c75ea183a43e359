#include "models/lfm3/stacks.h"

#include "weights/gguf_keys.h"

#include <stdio.h>
#include <string.h>

static const motet_layer_names FOLDER = {
    .mixer_norm = "operator_norm.weight",
    .mixer_post_norm = "post_operator_norm.weight",
    .q = "self_attn.q_proj",
    .k = "self_attn.k_proj",
    .v = "self_attn.v_proj",
    .out = "self_attn.o_proj",
    .q_norm = "self_attn.q_norm.weight",
    .k_norm = "self_attn.k_norm.weight",
    .head_gate = "self_attn.gate_proj",
    .conv_in = "conv.in_proj",
    .conv_taps = "conv.conv.weight",
    .conv_out = "conv.out_proj",
    .ffn_norm = "ffn_norm.weight",
    .ffn_post_norm = "post_ffn_norm.weight",
    .gate = "feed_forward.w1",
    .up = "feed_forward.w3",
    .down = "feed_forward.w2",
};

static const motet_layer_names GGUF = {
    .mixer_norm = "attn_norm.weight",
    .mixer_post_norm = "post_attention_norm.weight",
    .q = "attn_q",
    .k = "attn_k",
    .v = "attn_v",
    .out = "attn_output",
    .q_norm = "attn_q_norm.weight",
    .k_norm = "attn_k_norm.weight",
    .head_gate = "attn_gate",
    .conv_in = "shortconv.in_proj",
    .conv_taps = "shortconv.conv.weight",
    .conv_out = "shortconv.out_proj",
    .ffn_norm = "ffn_norm.weight",
    .ffn_post_norm = "post_ffw_norm.weight",
    .gate = "ffn_gate",
    .up = "ffn_up",
    .down = "ffn_down",
};

static const motet_layer_names MMPROJ = {
    .mixer_norm = "ln1.weight",
    .mixer_post_norm = "attn_post_norm.weight",
    .q = "attn_q",
    .k = "attn_k",
    .v = "attn_v",
    .out = "attn_out",
    .q_norm = "attn_q_norm.weight",
    .k_norm = "attn_k_norm.weight",
    .head_gate = "attn_gate",
    .conv_in = "conv_pw1",
    .conv_taps = "conv_dw.weight",
    .conv_out = "conv_pw2",
    .ffn_norm = "ln2.weight",
    .ffn_post_norm = "ffn_post_norm.weight",
    .gate = "ffn_gate",
    .up = "ffn_up",
    .down = "ffn_down",
};

/* A stack as it is published, and then as this source has it. */
typedef struct {
    motet_stack sizes;
    char layers[MOTET_MAX_LAYERS + 1]; /* Each is 'c' (convolution), 'a' (attention) or 'w' (windowed attention). */
    int n_taps, window;
    double base, windowed_base;
    bool is_partly_turned; /* Its unwindowed layers take the stack's rope_factors. */
    motet_layer_names names;
    const char *prefix, *final_norm;
} shape;

int motet_lfm3_size(const motet_plan *plan, const char *name, const char *theirs, int64_t unit, int published)
{
    const motet_stored *stored = motet_plan_peek(plan, name, theirs);
    int64_t size = stored ? stored->n_values / unit : 0;
    return size >= 1 && size <= MOTET_MAX_VOCAB ? (int)size : published;
}

/* Of a layer's matrix whose rows are `unit` long; 0 if the layer has none. */
static int matrix_size(const motet_plan *plan, const char *name, const char *theirs, int64_t unit)
{
    char full[64];
    snprintf(full, sizeof full, "%s.weight", theirs);
    return motet_lfm3_size(plan, name, full, unit, 0);
}

static void enter_layer(motet_plan *plan, const shape *s, int index)
{
    char ours[32];
    snprintf(ours, sizeof ours, "%s.", s->sizes.name);
    motet_plan_scope_at(plan, ours, s->prefix, index);
}

/* The first layer that has a part gives its size, and the others are checked against that as they are declared. */
static void measure(motet_plan *plan, shape *s)
{
    motet_stack *sizes = &s->sizes;
    const motet_layer_names *names = &s->names;
    char norm[32], attention = s->window ? 'w' : 'a';
    snprintf(norm, sizeof norm, "%s.norm", sizes->name);
    motet_plan_scope(plan, "", "");
    sizes->width = motet_lfm3_size(plan, norm, s->final_norm, 1, sizes->width);
    int n_layers = 0;
    for (; n_layers < MOTET_MAX_LAYERS; n_layers++) {
        enter_layer(plan, s, n_layers);
        if (!motet_plan_peek(plan, "mixer_norm", names->mixer_norm) &&
            !matrix_size(plan, "up", names->up, sizes->width))
            break;
    }
    if (n_layers) s->layers[n_layers] = '\0';
    for (int i = n_layers - 1; i >= 0; i--) {
        enter_layer(plan, s, i);
        int n_ffn = matrix_size(plan, "up", names->up, sizes->width);
        sizes->ffn_width = n_ffn ? n_ffn : sizes->ffn_width;
        s->n_taps = motet_lfm3_size(plan, "conv_taps", names->conv_taps, sizes->width, s->n_taps);
        sizes->head_dim = motet_lfm3_size(plan, "q_norm", names->q_norm, 1, sizes->head_dim);
        int64_t head = (int64_t)sizes->width * sizes->head_dim;
        int n_heads = matrix_size(plan, "q", names->q, head), n_kv_heads = matrix_size(plan, "k", names->k, head);
        sizes->n_heads = n_heads ? n_heads : sizes->n_heads;
        sizes->n_kv_heads = n_kv_heads ? n_kv_heads : sizes->n_kv_heads;
        bool convolves = motet_plan_peek(plan, "conv_taps", names->conv_taps) ||
                         matrix_size(plan, "conv_in", names->conv_in, sizes->width);
        s->layers[i] = (char)(convolves ? 'c' : attention);
    }
}

/* Pads with attention layers, whose tensors are then found missing; or leaves layers out, which are found spare. */
static void set_layer_count(shape *s, const motet_config *config, const char *key)
{
    int n_found = (int)strlen(s->layers), n_layers = motet_config_int(config, key, n_found, 1, MOTET_MAX_LAYERS);
    for (int i = n_found; i < n_layers; i++) s->layers[i] = 'a';
    s->layers[n_layers] = '\0';
}

static void declare(motet_stack *stack, motet_plan *plan, const shape *s)
{
    *stack = s->sizes;
    stack->n_layers = (int)strlen(s->layers);
    if (!motet_stack_plan(stack, plan, &(motet_layer){.rope.pairs = MOTET_ROPE_HALVES})) return;
    for (int i = 0; i < stack->n_layers; i++) {
        motet_layer *layer = &stack->layers[i];
        char kind = s->layers[i];
        layer->mixer = kind == 'c' ? MOTET_MIXER_CONVOLUTION : MOTET_MIXER_ATTENTION;
        layer->window = kind == 'c' ? s->n_taps : kind == 'w' ? s->window : 0;
        layer->rope.base = (float)(kind == 'w' ? s->windowed_base : s->base);
        layer->rope.is_scaled = kind == 'a' && s->is_partly_turned;
        enter_layer(plan, s, i);
        motet_layer_plan(stack, layer, plan, &s->names);
    }
    char norm[32];
    snprintf(norm, sizeof norm, "%s.norm", stack->name);
    motet_plan_scope(plan, "", "");
    motet_plan_vector(plan, &stack->final_norm.gain, norm, s->final_norm, stack->width);
}

static motet_config keys_under(const motet_config *top, const char *prefix)
{
    return (motet_config){.plan = top->plan, .origin = top->origin, .gguf_prefix = prefix};
}

/* Reads the stack's layer count and epsilon, and whether it has sandwich norms. */
static void read_common(shape *s, const motet_config *config, const char *gguf_epsilon)
{
    bool is_gguf = config->gguf_prefix;
    measure(config->plan, s);
    set_layer_count(s, config, is_gguf ? "block_count" : "num_hidden_layers");
    s->sizes.epsilon = (float)motet_config_number(config, is_gguf ? gguf_epsilon : "norm_eps", 1e-5, 0, 1);
    enter_layer(config->plan, s, 0);
    const char *post_norm = s->names.mixer_post_norm;
    bool has_sandwich =
        post_norm && (config->plan->invented || motet_plan_peek(config->plan, "mixer_post_norm", post_norm));
    if (!motet_config_int(config, "use_sandwich_norm", has_sandwich, 0, 1))
        s->names.mixer_post_norm = s->names.ffn_post_norm = NULL;
}

/* A folder's settings for one type of layer; the encoder's are not by type. */
static motet_config rope_config(const motet_config *config, const char *layer_type)
{
    motet_config all = motet_config_part(config, "rope_parameters");
    motet_config rope = layer_type ? motet_config_part(&all, layer_type) : all;
    const char *type = motet_config_text(&rope, "rope_type", "default");
    motet_config_require(config, strcmp(type, "default") == 0 || strcmp(type, "proportional") == 0,
                         "rope_type must be default");
    return rope;
}

static double whole_rope_base(const motet_config *config, const char *layer_type, double published)
{
    motet_config rope = rope_config(config, layer_type);
    motet_config_number(&rope, "partial_rotary_factor", 1, 1, 1);
    return motet_config_number(&rope, "rope_theta", published, 1, 1e12);
}

/* args[0]: how many pairs turn. The others get a divisor that stops them. */
static motet_status make_partial_rope(const motet_recipe *recipe, motet_device *cpu, float *factors, motet_error *err)
{
    (void)cpu, (void)err;
    for (int64_t i = 0; i < recipe->width; i++) factors[i] = (double)i < recipe->args[0] ? 1 : 1e30F;
    return MOTET_OK;
}

static void mark_windowed_layers(shape *s, const motet_config *config)
{
    size_t n_flags = 0, n_layers = strlen(s->layers);
    const uint8_t *flags =
        motet_gguf_array(config->plan->source->gguf, "lfm3.attention.sliding_window_pattern", GGUF_TYPE_BOOL, &n_flags);
    const json_t *types = json_object_get(config->json, "layer_types");
    if (config->plan->invented) return;
    motet_config_require(config, (config->gguf_prefix ? n_flags : json_array_size(types)) == n_layers,
                         "layer_types, or sliding_window_pattern, must have an entry for each layer");
    for (size_t i = 0; i < n_layers && config->plan->status == MOTET_OK; i++) {
        const char *type = json_string_value(json_array_get(types, i));
        if (config->gguf_prefix)
            type = s->layers[i] == 'c' ? "conv" : flags && flags[i] ? "sliding_attention" : "full_attention";
        s->layers[i] = (char)(!type                                    ? 0
                              : strcmp(type, "conv") == 0              ? 'c'
                              : strcmp(type, "sliding_attention") == 0 ? 'w'
                              : strcmp(type, "full_attention") == 0    ? 'a'
                                                                       : 0);
        motet_config_require(config, s->layers[i], "layer_types must be conv, full_attention or sliding_attention");
    }
}

void motet_lfm3_plan_backbone(motet_stack *stack, const motet_lfm3_configs *configs)
{
    bool is_gguf = configs->is_gguf;
    motet_config config = is_gguf ? keys_under(&configs->top, "lfm3") : motet_config_part(&configs->top, "lfm");
    motet_plan *plan = config.plan;
    shape s = {
        .sizes =
            {.name = "backbone", .width = 2048, .ffn_width = 7680, .n_heads = 16, .n_kv_heads = 4, .head_dim = 128},
        .layers = "ccacwcacwcacwcacwcacwcac",
        .n_taps = 7,
        .names = is_gguf ? GGUF : FOLDER,
        .prefix = is_gguf ? "blk." : "lfm.model.layers.",
        .final_norm = is_gguf ? "output_norm.weight" : "lfm.model.embedding_norm.weight",
    };
    read_common(&s, &config, "attention.layer_norm_rms_epsilon");
    mark_windowed_layers(&s, &config);
    s.sizes.context =
        motet_config_int(&config, is_gguf ? "context_length" : "max_position_embeddings", 128000, 2, MOTET_MAX_CONTEXT);
    s.window = motet_config_int(&config, is_gguf ? "attention.sliding_window" : "sliding_window", 256, 1, 1 << 16);
    motet_plan_scope(plan, "backbone.", "");
    s.is_partly_turned = !is_gguf || motet_plan_peek(plan, "rope", "rope_freqs.weight");
    if (is_gguf) {
        s.base = motet_config_number(&config, "rope.freq_base", 1e6, 1, 1e12);
        s.windowed_base = motet_config_number(&config, "rope.freq_base_swa", 1e4, 1, 1e12);
        if (s.is_partly_turned)
            motet_plan_vector(plan, &stack->rope_factors, "rope", "rope_freqs.weight", s.sizes.head_dim / 2);
    } else {
        motet_config full = rope_config(&config, "full_attention");
        s.base = motet_config_number(&full, "rope_theta", 1e6, 1, 1e12);
        s.windowed_base = whole_rope_base(&config, "sliding_attention", 1e4);
        double share = motet_config_number(&full, "partial_rotary_factor", full.json ? 1 : 0.5, 0, 1);
        motet_plan_derive(plan, &stack->rope_factors, "rope", s.sizes.head_dim / 2, 1, MOTET_32_BITS, make_partial_rope)
            ->args[0] = floor(share * s.sizes.head_dim / 2);
    }
    declare(stack, plan, &s);
}

/* Its attention layers are called full in the config, but all have the window. */
void motet_lfm3_plan_encoder(motet_stack *stack, const motet_lfm3_configs *configs)
{
    bool is_gguf = configs->is_gguf;
    motet_config outer =
        is_gguf ? keys_under(&configs->top, "clip.audio") : motet_config_part(&configs->top, "encoder");
    motet_config config = is_gguf ? outer : motet_config_part(&outer, "lfm");
    shape s = {
        .sizes = {.name = "encoder",
                  .width = 768,
                  .ffn_width = 1792,
                  .n_heads = 8,
                  .n_kv_heads = 4,
                  .head_dim = 96,
                  .context = MOTET_MAX_CONTEXT,
                  .precision = MOTET_8_BITS},
        .layers = "ccwccwccwccwccwww",
        .n_taps = 3,
        .window = motet_config_int(&outer, is_gguf ? "window_size" : "sliding_window", 32, 1, 1 << 16),
        .windowed_base = whole_rope_base(&config, NULL, 1e6),
        .names = is_gguf ? MMPROJ : FOLDER,
        .prefix = is_gguf ? "a.blk." : "encoder.lfm.lfm.layers.",
        .final_norm = is_gguf ? "a.post_ln.weight" : "encoder.lfm.lfm.embedding_norm.weight",
    };
    s.names.head_gate = s.names.mixer_post_norm = s.names.ffn_post_norm = NULL;
    if (!is_gguf) {
        s.names.out = "self_attn.out_proj";
        s.names.q_norm = "self_attn.q_layernorm.weight";
        s.names.k_norm = "self_attn.k_layernorm.weight";
    }
    motet_config_int(&outer, is_gguf ? "num_mel_bins" : "dim_in", MOTET_MEL_BANDS, MOTET_MEL_BANDS, MOTET_MEL_BANDS);
    read_common(&s, &config, "attention.layer_norm_epsilon");
    declare(stack, config.plan, &s);
}

void motet_lfm3_plan_depth(motet_stack *stack, const motet_lfm3_configs *configs)
{
    bool is_gguf = configs->is_gguf;
    motet_config config =
        is_gguf ? keys_under(&configs->top, "clip.gen.audio") : motet_config_part(&configs->top, "depthformer");
    shape s = {
        .sizes = {.name = "depth",
                  .width = 1024,
                  .ffn_width = 2816,
                  .n_heads = 32,
                  .n_kv_heads = 8,
                  .head_dim = 32,
                  .context = MOTET_SPEECH_CODEBOOKS,
                  .precision = MOTET_8_BITS},
        .layers = "aaa",
        .base = whole_rope_base(&config, "full_attention", 1e6),
        .names = is_gguf ? MMPROJ : FOLDER,
        .prefix = is_gguf ? "a.gen.code.blk." : "depthformer.model.layers.",
        .final_norm = is_gguf ? "a.gen.code.output_norm.weight" : "depthformer.model.embedding_norm.weight",
    };
    if (config.plan->invented) s.names.mixer_post_norm = NULL;
    read_common(&s, &config, "attention.layer_norm_epsilon");
    motet_config_require(&config, !strchr(s.layers, 'c') && !motet_config_int(&config, "is_causal", 0, 0, 1),
                         "the depth stack must be all attention, and not causal");
    declare(stack, config.plan, &s);
}

void motet_lfm3_plan_codec(motet_stack *stack, const motet_lfm3_configs *configs)
{
    bool is_gguf = configs->is_gguf;
    shape s = {
        .sizes = {.name = "codec",
                  .width = 512,
                  .ffn_width = 2304,
                  .n_heads = 8,
                  .n_kv_heads = 2,
                  .head_dim = 64,
                  .context = MOTET_MAX_CONTEXT,
                  .epsilon = 1e-5F},
        .layers = "ccwcwcwc",
        .n_taps = 7,
        .window = motet_config_int(&configs->codec, "decoder_window", 30, 1, 1 << 16),
        .windowed_base = 1e6,
        .names = is_gguf ? MMPROJ : FOLDER,
        .prefix = is_gguf ? "a.gen.wav.tfm.blk." : MOTET_LFM3_CODEC_TENSORS "decoder.lfm.layers.",
        .final_norm =
            is_gguf ? "a.gen.wav.tfm.output_norm.weight" : MOTET_LFM3_CODEC_TENSORS "decoder.lfm.embedding_norm.weight",
    };
    measure(configs->top.plan, &s);
    declare(stack, configs->top.plan, &s);
}
