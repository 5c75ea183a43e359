/* The flow transformer's table of tensors. Linear maps that follow one another are merged into one. */
#include "models/heartmula/heartmula.h"
#include "weights/derive.h"

#include <stdio.h>

enum { TAPS = 3 };

static const motet_layer_names LAYER = {.q = "attn.q_proj",
                                        .k = "attn.k_proj",
                                        .v = "attn.v_proj",
                                        .out = "attn.o_proj",
                                        .gate = "mlp.gate",
                                        .up = "mlp.up",
                                        .down = "mlp.down"};

/* Inputs: the inner weight [middle][all][taps], and the outer [out][middle]. args: the first channel to take, taps,
 * and the scale between the two. The result is [out][taps][channels]. */
static motet_status make_merged_weight(const motet_recipe *recipe, motet_device *cpu, float *values, motet_error *err)
{
    int64_t first = (int64_t)recipe->args[0], n_taps = (int64_t)recipe->args[1], n_channels = recipe->width / n_taps;
    int64_t n_middle = recipe->inputs[1]->n_values / recipe->n_rows, stride = recipe->inputs[0]->n_values / n_middle;
    motet_inputs in;
    float *turned = motet_alloc(recipe->width * n_middle, sizeof(float)); /* [taps][channels][middle] */
    motet_status status = motet_inputs_load(recipe, &in, err);
    if (status == MOTET_OK && !turned) status = MOTET_OUT_OF_MEMORY(err);
    for (int64_t m = 0; status == MOTET_OK && m < n_middle; m++)
        for (int64_t c = 0; c < n_channels; c++)
            for (int64_t tap = 0; tap < n_taps; tap++)
                turned[(tap * n_channels + c) * n_middle + m] =
                    (float)recipe->args[2] * in.of[0][m * stride + (first + c) * n_taps + tap];
    if (status == MOTET_OK)
        status = motet_product(cpu, turned, n_middle, recipe->width, in.of[1], recipe->n_rows, values, err);
    motet_free(turned);
    motet_inputs_free(&in);
    return status;
}

/* Inputs: the inner bias, the outer weight and the outer bias. args[2] is the scale between the two. */
static motet_status make_merged_bias(const motet_recipe *recipe, motet_device *cpu, float *values, motet_error *err)
{
    motet_inputs in;
    motet_status status = motet_inputs_load(recipe, &in, err);
    if (status == MOTET_OK)
        status = motet_product(cpu, in.of[1], recipe->inputs[0]->n_values, recipe->width, in.of[0], 1, values, err);
    for (int64_t i = 0; status == MOTET_OK && i < recipe->width; i++)
        values[i] = (float)recipe->args[2] * values[i] + in.of[2][i];
    motet_inputs_free(&in);
    return status;
}

/* outer(scale * inner(x)), with `n_in` channels of `n_taps` going to `n_out`, twice. */
typedef struct {
    const char *inner, *outer;
    int n_in, n_taps, n_out;
    double scale;
} pair;

static void add_input(motet_plan *plan, motet_recipe *recipe, const char *layer, const char *kind, int d0, int d1,
                      int d2)
{
    char name[64];
    snprintf(name, sizeof name, "%s.%s", layer, kind);
    motet_plan_input(plan, recipe, name, d0, d1, d2);
}

/* The part of a pair that reads `count` channels from `first`. One of a pair's parts carries its bias. */
static void plan_part(motet_plan *plan, motet_conv *conv, const char *name, const pair *p, int first, int count,
                      bool has_bias)
{
    conv->n_taps = p->n_taps;
    conv->dilation = 1;
    motet_recipe *r = motet_plan_derive(plan, &conv->linear.weight, name, (int64_t)p->n_taps * count, p->n_out,
                                        MOTET_16_BITS, make_merged_weight);
    add_input(plan, r, p->inner, "weight", p->n_out, p->n_in, p->n_taps);
    add_input(plan, r, p->outer, "weight", p->n_out, p->n_out, 1);
    r->args[0] = first;
    r->args[1] = p->n_taps;
    r->args[2] = p->scale;
    if (!has_bias) return;
    char bias[32];
    snprintf(bias, sizeof bias, "%s.bias", name);
    r = motet_plan_derive(plan, &conv->linear.bias, bias, p->n_out, 1, MOTET_32_BITS, make_merged_bias);
    add_input(plan, r, p->inner, "bias", p->n_out, 1, 1);
    add_input(plan, r, p->outer, "weight", p->n_out, p->n_out, 1);
    add_input(plan, r, p->outer, "bias", p->n_out, 1, 1);
    r->args[2] = p->scale;
}

static void enter(motet_plan *plan, int stage, const char *ours, const char *root, const char *theirs)
{
    char our_scope[32], their_scope[128];
    snprintf(our_scope, sizeof our_scope, "flow.%d.%s", stage, ours);
    snprintf(their_scope, sizeof their_scope, "%sflow_matching.estimator.%s", root, theirs);
    motet_plan_scope(plan, our_scope, their_scope);
}

static void plan_timing(motet_flow_stage *s, motet_plan *plan, int index, const char *root)
{
    int width = s->stack.width;
    enter(plan, index, "time.", root, index ? "adaln_single_2." : "adaln_single.");
    motet_plan_table(plan, &s->time_in, "in", "emb.timestep_embedder.linear_1.weight", MOTET_TIME_WIDTH, width,
                     MOTET_16_BITS);
    motet_plan_table(plan, &s->time_in_bias, "in.bias", "emb.timestep_embedder.linear_1.bias", width, 1, MOTET_32_BITS);
    motet_plan_table(plan, &s->time_out, "out", "emb.timestep_embedder.linear_2.weight", width, width, MOTET_16_BITS);
    motet_plan_table(plan, &s->time_out_bias, "out.bias", "emb.timestep_embedder.linear_2.bias", width, 1,
                     MOTET_32_BITS);
    motet_plan_table(plan, &s->modulation, "modulation", "linear.weight", width, 6 * width, MOTET_16_BITS);
    motet_plan_table(plan, &s->modulation_bias, "modulation.bias", "linear.bias", 6 * width, 1, MOTET_32_BITS);
    enter(plan, index, "", root, "");
    motet_plan_table(plan, &s->final_offsets, "offsets", index ? "scale_shift_table_2" : "scale_shift_table", width, 2,
                     MOTET_32_BITS);
}

static void plan_layers(motet_flow_stage *s, motet_plan *plan, int index, const char *root)
{
    motet_stack *stack = &s->stack;
    if (!motet_stack_plan(stack, plan, &(motet_layer){.rope = {.pairs = MOTET_ROPE_NEIGHBOURS, .base = 10000}})) return;
    s->layers = motet_alloc(stack->n_layers, sizeof *s->layers);
    if (!s->layers) motet_plan_fail(plan, MOTET_NO_MEMORY, "out of memory");
    for (int i = 0; s->layers && i < stack->n_layers; i++) {
        char ours[16], theirs[48];
        snprintf(ours, sizeof ours, "%d.", i);
        snprintf(theirs, sizeof theirs, "transformer_blocks%s.%d.", index ? "_2" : "", i);
        enter(plan, index, ours, root, theirs);
        motet_layer_plan(stack, &stack->layers[i], plan, &LAYER);
        motet_plan_table(plan, &s->layers[i].offsets, "offsets", "scale_shift_table", stack->width, 6, MOTET_32_BITS);
        motet_plan_table(plan, &s->layers[i].attention_gain, "mixer_norm", "attn_norm.weight", stack->width, 1,
                         MOTET_32_BITS);
        motet_plan_table(plan, &s->layers[i].ffn_gain, "ffn_norm", "mlp_norm.weight", stack->width, 1, MOTET_32_BITS);
    }
}

static void plan_stage(motet_flow *flow, const motet_config *config, int index, const char *root, int code_width)
{
    motet_plan *plan = config->plan;
    motet_flow_stage *s = &flow->stages[index];
    int n_heads = motet_config_int(config, "num_attention_heads", 24, 1, 128);
    int head_dim = (index + 1) * motet_config_int(config, "attention_head_dim", 64, 2, 512), width = n_heads * head_dim;
    s->stack = (motet_stack){.name = "flow transformer",
                             .width = width,
                             .ffn_width = (int)motet_round_up(8 * width / 3, 256),
                             .n_heads = n_heads,
                             .n_kv_heads = n_heads,
                             .head_dim = head_dim,
                             .epsilon = 1e-6F};
    s->stack.n_layers = index ? motet_config_int(config, "num_layers_2", 6, 1, MOTET_MAX_LAYERS)
                              : motet_config_int(config, "num_layers", 24, 1, MOTET_MAX_LAYERS);
    plan_layers(s, plan, index, root);
    plan_timing(s, plan, index, root);

    int given = 2 * MOTET_LATENT_WIDTH + code_width, earlier = index ? flow->stages[0].stack.width : 0;
    const pair in = {"ffn_1", "ffn_2", given + earlier, TAPS, width, 1 / sqrt(TAPS)};
    enter(plan, index, "from_", root, index ? "connection_proj." : "proj_in.");
    plan_part(plan, &s->from_x, "x", &in, 0, MOTET_LATENT_WIDTH, false);
    plan_part(plan, &s->from_context, "context", &in, MOTET_LATENT_WIDTH, MOTET_LATENT_WIDTH, true);
    plan_part(plan, &s->from_codes, "codes", &in, 2 * MOTET_LATENT_WIDTH, code_width, false);
    if (earlier) plan_part(plan, &s->from_earlier, "earlier", &in, given, earlier, false);
}

void motet_flow_plan(motet_flow *flow, const motet_config *config, const char *root, int n_codebooks)
{
    motet_plan *plan = config->plan;
    int code_width = motet_config_int(config, "dim", 512, 1, MOTET_MAX_WIDTH);
    int entry_width = motet_config_int(config, "codebook_dim", 32, 1, MOTET_MAX_WIDTH);
    flow->n_codebooks = n_codebooks;
    flow->codebook_size = motet_config_int(config, "codebook_size", 8192, 1, MOTET_MAX_VOCAB);
    motet_config_int(config, "num_quantizers", 8, n_codebooks, n_codebooks);
    motet_config_int(config, "out_channels", 256, MOTET_LATENT_WIDTH, MOTET_LATENT_WIDTH);
    motet_config_int(config, "in_channels", 1024, 2 * MOTET_LATENT_WIDTH + code_width,
                     2 * MOTET_LATENT_WIDTH + code_width);

    char theirs[128];
    snprintf(theirs, sizeof theirs, "%sflow_matching.vq_embed.layers.", root);
    for (int book = 0; book < n_codebooks; book++) {
        motet_plan_scope_at(plan, "flow.codebook.", theirs, book);
        motet_plan_table(plan, &flow->codebooks[book], "rows", "_codebook.embed", entry_width, flow->codebook_size,
                         MOTET_32_BITS);
    }
    snprintf(theirs, sizeof theirs, "%sflow_matching.", root);
    motet_plan_scope(plan, "flow.", theirs);
    const pair condition = {"vq_embed.project_out", "cond_feature_emb", entry_width, 1, code_width, 1};
    plan_part(plan, &flow->condition, "condition", &condition, 0, entry_width, true);

    for (int i = 0; i < 2; i++) plan_stage(flow, config, i, root, code_width);
    int last_width = flow->stages[1].stack.width;
    const pair out = {"ffn_1", "ffn_2", last_width, TAPS, MOTET_LATENT_WIDTH, 1 / sqrt(TAPS)};
    enter(plan, 1, "", root, "proj_out.");
    plan_part(plan, &flow->out, "out", &out, 0, last_width, true);
}
