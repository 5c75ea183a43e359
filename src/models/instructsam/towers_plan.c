/* The tables of the two vision transformers. */
#include "models/instructsam/maps.h"
#include "weights/derive.h"

#include <stdio.h>
#include <string.h>

enum { CHANNELS = 3, PILLOW_BICUBIC = 3 };

/* [out][channels][frames][rows * columns] as [out][rows * columns][channels]. A still image is the same in every
 * frame, so their kernels add up. */
static motet_status make_patch(const motet_recipe *recipe, motet_device *cpu, float *values, motet_error *err)
{
    (void)cpu;
    motet_inputs in;
    motet_status status = motet_inputs_load(recipe, &in, err);
    int64_t area = recipe->width / CHANNELS, count = recipe->inputs[0]->n_values;
    int64_t per_channel = count / recipe->n_rows / CHANNELS;
    for (int64_t i = 0; status == MOTET_OK && i < count; i++)
        values[i / (CHANNELS * per_channel) * recipe->width + i % area * CHANNELS + i / per_channel % CHANNELS] +=
            in.of[0][i];
    motet_inputs_free(&in);
    return status;
}

static void plan_patch(motet_tower *tower, motet_plan *plan, const char *theirs, int n_frames)
{
    int64_t side = tower->patch_side, width = tower->stack.width;
    motet_recipe *recipe = motet_plan_derive(plan, &tower->patch.weight, "patch", CHANNELS * side * side, width,
                                             MOTET_16_BITS, make_patch);
    motet_plan_shaped_input(plan, recipe, theirs, (int64_t[]){width, CHANNELS, n_frames, side, side}, 5);
}

/* Half a head's pairs turn with each axis, and both halves have the frequencies of a head half as wide. That is a RoPE
 * of the base squared, once for each axis, with the other half stopped. args: the axis, and the base. */
static motet_status make_axis_factors(const motet_recipe *recipe, motet_device *cpu, float *factors, motet_error *err)
{
    (void)cpu, (void)err;
    for (int64_t i = 0; i < recipe->width; i++) {
        bool is_second_half = i >= recipe->width / 2;
        factors[i] = is_second_half != (recipe->args[0] == 1) ? 1e30F
                     : is_second_half                         ? (float)(1 / recipe->args[1])
                                                              : 1;
    }
    return MOTET_OK;
}

static bool plan_tower(motet_tower *tower, const motet_config *config, motet_rope_pairs pairs, double base)
{
    motet_stack *stack = &tower->stack;
    stack->n_kv_heads = stack->n_heads;
    stack->head_dim = stack->width / stack->n_heads;
    stack->norm_kind = MOTET_NORM_LAYER;
    stack->precision = MOTET_8_BITS;
    stack->has_biases = true;
    motet_config_require(config, stack->width % (4 * stack->n_heads) == 0,
                         "a vision tower's hidden_size must be a multiple of four times its heads");
    for (int axis = 0; axis < 2; axis++) {
        motet_recipe *recipe = motet_plan_derive(config->plan, &stack->axis_factors[axis], axis ? "rope.1" : "rope.0",
                                                 stack->head_dim / 2, 1, MOTET_32_BITS, make_axis_factors);
        recipe->args[0] = axis;
        recipe->args[1] = base;
    }
    return motet_stack_plan(stack, config->plan,
                            &(motet_layer){.rope = {.pairs = pairs, .base = (float)(base * base)}});
}

static motet_activation read_activation(const motet_config *config, const char *published)
{
    const char *name = motet_config_text(config, "hidden_act", published);
    bool is_tanh = strcmp(name, "gelu_pytorch_tanh") == 0;
    motet_config_require(config, is_tanh || strcmp(name, "gelu") == 0,
                         "a vision tower's hidden_act must be gelu or gelu_pytorch_tanh");
    return is_tanh ? MOTET_GELU_TANH : MOTET_GELU;
}

/* ---- Qwen3-VL's ---- */

static void plan_joined_projections(motet_projections *attention, motet_plan *plan, int width)
{
    static const char *const names[][2] = {{"q", "q.bias"}, {"k", "k.bias"}, {"v", "v.bias"}};
    motet_linear *parts[] = {&attention->q, &attention->k, &attention->v};
    for (int i = 0; i < 3; i++) {
        motet_recipe *recipe =
            motet_plan_derive(plan, &parts[i]->weight, names[i][0], width, width, MOTET_8_BITS, motet_make_share);
        motet_plan_input(plan, recipe, "attn.qkv.weight", 3 * (int64_t)width, width, 1);
        recipe->args[0] = i;
        recipe = motet_plan_derive(plan, &parts[i]->bias, names[i][1], width, 1, MOTET_32_BITS, motet_make_share);
        motet_plan_input(plan, recipe, "attn.qkv.bias", 3 * (int64_t)width, 1, 1);
        recipe->args[0] = i;
    }
}

/* The last merger norms each patch, and DeepStack's norm each block. */
static void plan_merger(motet_merger *merger, motet_plan *plan, int norm_width, int joined_width, int lm_width)
{
    motet_layer_norm_plan(&merger->norm, plan, "norm", "norm", norm_width);
    motet_affine_plan(&merger->up, plan, "up", "linear_fc1", joined_width, joined_width, MOTET_8_BITS);
    motet_affine_plan(&merger->down, plan, "down", "linear_fc2", joined_width, lm_width, MOTET_8_BITS);
}

static bool is_all_halves(const json_t *list)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (json_number_value(json_array_get(list, i)) != 0.5) return false;
    return true;
}

static void read_pixel_limits(motet_qwen_vision *vision, motet_plan *plan)
{
    motet_config config = {.plan = plan, .origin = plan->source->path};
    if (motet_source_side_file(plan->source, "processor_config.json")) {
        config = motet_config_open(plan, "processor_config.json");
        config = motet_config_part(&config, "image_processor");
    }
    if (!config.json && motet_source_side_file(plan->source, "preprocessor_config.json"))
        config = motet_config_open(plan, "preprocessor_config.json");
    motet_config_require(&config,
                         is_all_halves(json_object_get(config.json, "image_mean")) &&
                             is_all_halves(json_object_get(config.json, "image_std")),
                         "image_mean and image_std must be 0.5");
    motet_config_require(&config, motet_config_int(&config, "resample", PILLOW_BICUBIC, 0, 5) == PILLOW_BICUBIC,
                         "resample must be 3, for bicubic");
    motet_config_require(&config,
                         fabs(255 * motet_config_number(&config, "rescale_factor", 1.0 / 255, 0, 1) - 1) < 1e-6,
                         "rescale_factor must be 1/255");
    motet_config size = motet_config_part(&config, "size"); /* Despite their names, these count pixels. */
    vision->least_pixels = motet_config_int(&config, "min_pixels",
                                            motet_config_int(&size, "shortest_edge", 1 << 16, 1, 1 << 30), 1, 1 << 30);
    vision->most_pixels = motet_config_int(&config, "max_pixels",
                                           motet_config_int(&size, "longest_edge", 1 << 24, 1, 1 << 30), 1, 1 << 30);
}

void motet_qwen_vision_plan(motet_qwen_vision *vision, const motet_config *top, int lm_width)
{
    motet_plan *plan = top->plan;
    motet_config config = motet_config_part(top, "vision_config");
    motet_tower *tower = &vision->tower;
    motet_stack *stack = &tower->stack;
    *stack = (motet_stack){
        .name = "vision tower", .epsilon = 1e-6F, .activation = read_activation(&config, "gelu_pytorch_tanh")};
    stack->n_layers = motet_config_int(&config, "depth", 24, 1, MOTET_MAX_LAYERS);
    stack->width = motet_config_int(&config, "hidden_size", 1024, 1, MOTET_MAX_WIDTH);
    stack->ffn_width = motet_config_int(&config, "intermediate_size", 4096, 1, MOTET_MAX_WIDTH);
    stack->n_heads = motet_config_int(&config, "num_heads", 16, 1, 1024);
    tower->patch_side = motet_config_int(&config, "patch_size", 16, 1, 64);
    int n_positions = motet_config_int(&config, "num_position_embeddings", 2304, 1, MOTET_MAX_VOCAB);
    tower->positions_side = (int)sqrt(n_positions);
    motet_config_int(&config, "spatial_merge_size", 2, 2, 2);
    memcpy(vision->deepstack_layers, (int[]){5, 11, 17}, sizeof(int[3]));
    vision->n_deepstack = json_object_get(config.json, "deepstack_visual_indexes")
                              ? motet_config_ints(&config, "deepstack_visual_indexes", vision->deepstack_layers,
                                                  MOTET_MAX_DEEPSTACK, 0, stack->n_layers - 1)
                              : 3;
    for (int i = 0; i < vision->n_deepstack; i++)
        motet_config_require(&config,
                             vision->deepstack_layers[i] < stack->n_layers &&
                                 (i == 0 || vision->deepstack_layers[i] > vision->deepstack_layers[i - 1]),
                             "deepstack_visual_indexes must name the tower's layers, in order");
    read_pixel_limits(vision, plan);

    motet_plan_scope(plan, "vision.", "model.visual.");
    plan_patch(tower, plan, "patch_embed.proj.weight", motet_config_int(&config, "temporal_patch_size", 2, 1, 8));
    motet_bias_plan(&tower->patch.bias, plan, "patch", "patch_embed.proj", stack->width);
    motet_plan_table(plan, &tower->positions, "positions", "pos_embed.weight", stack->width, n_positions,
                     MOTET_16_BITS);
    if (!plan_tower(tower, &config, MOTET_ROPE_HALVES, 10000)) return;
    static const motet_layer_names names = {.mixer_norm = "norm1",
                                            .out = "attn.proj",
                                            .ffn_norm = "norm2",
                                            .up = "mlp.linear_fc1",
                                            .down = "mlp.linear_fc2"};
    for (int i = 0; i < stack->n_layers; i++) {
        motet_plan_scope_at(plan, "vision.", "model.visual.blocks.", i);
        plan_joined_projections(&stack->layers[i].attention, plan, stack->width);
        motet_layer_plan(stack, &stack->layers[i], plan, &names);
    }
    for (int i = 0; i < vision->n_deepstack; i++) {
        motet_plan_scope_at(plan, "vision.deepstack.", "model.visual.deepstack_merger_list.", i);
        plan_merger(&vision->deepstack[i], plan, 4 * stack->width, 4 * stack->width, lm_width);
    }
    motet_plan_scope(plan, "vision.merger.", "model.visual.merger.");
    plan_merger(&vision->merger, plan, stack->width, 4 * stack->width, lm_width);
}

/* ---- SAM 3's ---- */

static void plan_neck(motet_sam_encoder *encoder, motet_plan *plan, int map_width)
{
    for (int i = 0; i < MOTET_FEATURE_MAPS; i++) {
        motet_neck_branch *branch = &encoder->neck[i];
        int width = encoder->tower.stack.width;
        motet_plan_scope_at(plan, "neck.", MOTET_SAM_TENSORS "vision_encoder.neck.fpn_layers.", i);
        for (int j = 0; j < 2 - i; j++, width /= 2)
            motet_doubling_plan(&branch->doublings[j], plan, j ? "double.1" : "double.0",
                                j ? "scale_layers.2" : "scale_layers.0", width);
        motet_affine_plan(&branch->narrow, plan, "narrow", "proj1", width, map_width, MOTET_16_BITS);
        motet_conv_3x3_plan(&branch->smooth, plan, "smooth", "proj2", map_width);
    }
    motet_plan_ignore(plan,
                      MOTET_SAM_TENSORS "vision_encoder.neck.fpn_layers.3."); /* A coarser map, which nothing reads. */
}

void motet_sam_encoder_plan(motet_sam_encoder *encoder, const motet_config *sam, int map_width)
{
    motet_plan *plan = sam->plan;
    motet_config vision = motet_config_part(sam, "vision_config"),
                 config = motet_config_part(&vision, "backbone_config");
    motet_tower *tower = &encoder->tower;
    motet_stack *stack = &tower->stack;
    *stack = (motet_stack){.name = "image encoder", .activation = read_activation(&config, "gelu")};
    stack->n_layers = motet_config_int(&config, "num_hidden_layers", 32, 1, MOTET_MAX_LAYERS);
    stack->width = motet_config_int(&config, "hidden_size", 1024, 1, MOTET_MAX_WIDTH);
    stack->ffn_width = motet_config_int(&config, "intermediate_size", 4736, 1, MOTET_MAX_WIDTH);
    stack->n_heads = motet_config_int(&config, "num_attention_heads", 16, 1, 1024);
    stack->epsilon = (float)motet_config_number(&config, "layer_norm_eps", 1e-6, 0, 1);
    int patch = tower->patch_side = motet_config_int(&config, "patch_size", 14, 1, 64);
    int image_side = motet_config_int(&config, "image_size", 1008, patch, 128 * patch);
    tower->positions_side = motet_config_int(&config, "pretrain_image_size", 336, patch, 128 * patch) / patch;
    encoder->side = image_side / patch;
    encoder->window = motet_config_int(&config, "window_size", 24, 1, 128);
    motet_config_require(&config, image_side % (patch * encoder->window) == 0,
                         "SAM 3's image_size must be a whole number of windows");
    motet_config_number(&config, "layer_scale_init_value", 0, 0, 0);
    int global[MOTET_MAX_LAYERS] = {7, 15, 23, 31};
    int n_global =
        json_object_get(config.json, "global_attn_indexes")
            ? motet_config_ints(&config, "global_attn_indexes", global, MOTET_MAX_LAYERS, 0, MOTET_MAX_LAYERS - 1)
            : 4;
    for (int i = 0; i < n_global; i++) encoder->is_global[global[i]] = true;

    motet_plan_scope(plan, "encoder.", MOTET_SAM_TENSORS "vision_encoder.backbone.");
    plan_patch(tower, plan, "embeddings.patch_embeddings.projection.weight", 1);
    motet_plan_table(plan, &tower->positions, "positions", "embeddings.position_embeddings", stack->width,
                     (int64_t)tower->positions_side * tower->positions_side, MOTET_16_BITS);
    motet_layer_norm_plan(&encoder->first_norm, plan, "norm", "layer_norm", stack->width);
    if (!plan_tower(tower, &config, MOTET_ROPE_NEIGHBOURS, motet_config_number(&config, "rope_theta", 10000, 1, 1e9)))
        return;
    static const motet_layer_names names = {
        .mixer_norm = "layer_norm1",
        .q = "attention.q_proj",
        .k = "attention.k_proj",
        .v = "attention.v_proj",
        .out = "attention.o_proj",
        .ffn_norm = "layer_norm2",
        .up = "mlp.fc1",
        .down = "mlp.fc2",
    };
    for (int i = 0; i < stack->n_layers; i++) {
        motet_plan_scope_at(plan, "encoder.", MOTET_SAM_TENSORS "vision_encoder.backbone.layers.", i);
        motet_layer_plan(stack, &stack->layers[i], plan, &names);
        /* A global layer spans the image in as many turns as a windowed one spans its window. */
        if (encoder->is_global[i]) stack->layers[i].rope.slowing = (float)encoder->side / (float)encoder->window;
    }
    plan_neck(encoder, plan, map_width);
}
