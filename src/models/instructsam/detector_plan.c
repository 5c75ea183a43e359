/* The table of SAM 3's detector and mask decoder, and of the heads that lead to them from the language model. */
#include "models/instructsam/maps.h"
#include "weights/derive.h"

#include <stdio.h>
#include <string.h>

/* The configs say 1e-6, but the reference never passes that on. */
static const float EPSILON = 1e-5F;

void motet_sine_code(double u, int count, float *code)
{
    for (int i = 0; i < count; i += 2) {
        double angle = 2 * M_PI * u / pow(10000, (double)i / count);
        code[i] = (float)sin(angle);
        code[i + 1] = (float)cos(angle);
    }
}

/* args[0]: the map's side. */
static motet_status make_places(const motet_recipe *recipe, motet_device *cpu, float *values, motet_error *err)
{
    (void)cpu, (void)err;
    int side = (int)recipe->args[0], half = (int)recipe->width / 2;
    for (int y = 0; y < side; y++) {
        for (int x = 0; x < side; x++, values += recipe->width) {
            motet_sine_code((y + 1) / (side + 1e-6), half, values);
            motet_sine_code((x + 1) / (side + 1e-6), half, values + half);
        }
    }
    return MOTET_OK;
}

static motet_status make_transposed(const motet_recipe *recipe, motet_device *cpu, float *values, motet_error *err)
{
    (void)cpu;
    motet_inputs in;
    motet_status status = motet_inputs_load(recipe, &in, err);
    if (status == MOTET_OK) motet_transpose(in.of[0], recipe->width, recipe->n_rows, values);
    motet_inputs_free(&in);
    return status;
}

/* Layer i is `theirs` and then first + i. `widths` ends with 0. */
static void plan_mlp(motet_mlp *mlp, motet_plan *plan, const char *name, const char *theirs, int first,
                     const int *widths)
{
    for (int i = 0; widths[i + 1]; i++) {
        char ours[GGML_MAX_NAME], full[96];
        snprintf(ours, sizeof ours, "%s.%d", name, i);
        snprintf(full, sizeof full, "%s%d", theirs, first + i);
        motet_affine_plan(&mlp->layers[i], plan, ours, full, widths[i], widths[i + 1], MOTET_16_BITS);
    }
}

static void plan_attention(motet_projections *attention, motet_plan *plan, const char *name, const char *theirs,
                           int width)
{
    motet_linear *parts[] = {&attention->q, &attention->k, &attention->v, &attention->out};
    for (int i = 0; i < 4; i++) {
        char ours[GGML_MAX_NAME], full[96];
        snprintf(ours, sizeof ours, "%s.%c", name, "qkvo"[i]);
        snprintf(full, sizeof full, "%s.%c_proj", theirs, "qkvo"[i]);
        motet_affine_plan(parts[i], plan, ours, full, width, width, MOTET_16_BITS);
    }
}

static void plan_two_layers(motet_head *head, motet_plan *plan, const char *first, const char *second, int n_in,
                            int n_hidden, int n_out)
{
    *head = (motet_head){.stage = plan->stage, .activation = MOTET_RELU};
    motet_affine_plan(&head->linear, plan, "in", first, n_in, n_hidden, MOTET_16_BITS);
    motet_affine_plan(&head->second, plan, "out", second, n_hidden, n_out, MOTET_16_BITS);
}

static int read_heads(const motet_config *config, int width)
{
    motet_config_require(config, strcmp(motet_config_text(config, "hidden_act", "relu"), "relu") == 0,
                         "the detector's hidden_act must be relu");
    int n_heads = motet_config_int(config, "num_attention_heads", 8, 1, 256);
    motet_config_require(config, width % (2 * n_heads) == 0 && width / n_heads <= 1024,
                         "the detector's heads must divide its width into even parts");
    return n_heads;
}

static void plan_fusion(motet_detector *d, const motet_config *config)
{
    motet_plan *plan = config->plan;
    motet_stack *stack = &d->fusion;
    int n_heads = read_heads(config, d->width);
    *stack = (motet_stack){.name = "detector",
                           .width = d->width,
                           .n_heads = n_heads,
                           .n_kv_heads = n_heads,
                           .head_dim = d->width / n_heads,
                           .norm_kind = MOTET_NORM_LAYER,
                           .epsilon = EPSILON,
                           .activation = MOTET_RELU,
                           .precision = MOTET_16_BITS,
                           .has_biases = true};
    stack->n_layers = motet_config_int(config, "num_layers", 6, 1, MOTET_MAX_LAYERS);
    stack->ffn_width = motet_config_int(config, "intermediate_size", 2048, 1, MOTET_MAX_WIDTH);
    motet_plan_scope(plan, "fusion.", "");
    motet_plan_derive(plan, &d->places, "places", d->width, (int64_t)d->side * d->side, MOTET_32_BITS, make_places)
        ->args[0] = d->side;
    if (!motet_stack_plan(stack, plan, &(motet_layer){0})) return;
    static const motet_layer_names names = {.mixer_norm = "layer_norm1",
                                            .cross_norm = "layer_norm2",
                                            .cross_q = "cross_attn.q_proj",
                                            .cross_k = "cross_attn.k_proj",
                                            .cross_v = "cross_attn.v_proj",
                                            .cross_out = "cross_attn.o_proj",
                                            .ffn_norm = "layer_norm3",
                                            .up = "mlp.fc1",
                                            .down = "mlp.fc2"};
    for (int i = 0; i < stack->n_layers; i++) {
        motet_layer *layer = &stack->layers[i];
        motet_plan_scope_at(plan, "fusion.", MOTET_SAM_TENSORS "detr_encoder.layers.", i);
        motet_layer_plan(stack, layer, plan, &names);
        plan_attention(&layer->attention, plan, "self", "self_attn", d->width);
    }
}

static void plan_queries(motet_detector *d, const motet_config *config)
{
    motet_plan *plan = config->plan;
    int width = d->width, ffn_width = motet_config_int(config, "intermediate_size", 2048, 1, MOTET_MAX_WIDTH);
    d->n_query_heads = read_heads(config, width);
    d->n_query_layers = motet_config_int(config, "num_layers", 6, 1, MOTET_MAX_LAYERS);
    d->query_layers = motet_alloc(d->n_query_layers, sizeof *d->query_layers);
    if (!d->query_layers) motet_plan_fail(plan, MOTET_NO_MEMORY, "out of memory");
    for (int i = 0; d->query_layers && i < d->n_query_layers; i++) {
        motet_query_layer *layer = &d->query_layers[i];
        motet_plan_scope_at(plan, "queries.", MOTET_SAM_TENSORS "detr_decoder.layers.", i);
        plan_attention(&layer->among_queries, plan, "self", "self_attn", width);
        plan_attention(&layer->to_phrase, plan, "phrase", "text_cross_attn", width);
        plan_attention(&layer->to_image, plan, "image", "vision_cross_attn", width);
        plan_mlp(&layer->mlp, plan, "mlp", "mlp.fc", 1, (int[]){width, ffn_width, width, 0});
        motet_layer_norm_plan(&layer->norms[0], plan, "self_norm", "self_attn_layer_norm", width);
        motet_layer_norm_plan(&layer->norms[1], plan, "phrase_norm", "text_cross_attn_layer_norm", width);
        motet_layer_norm_plan(&layer->norms[2], plan, "image_norm", "vision_cross_attn_layer_norm", width);
        motet_layer_norm_plan(&layer->norms[3], plan, "mlp_norm", "mlp_layer_norm", width);
    }
    motet_plan_scope(plan, "queries.", MOTET_SAM_TENSORS "detr_decoder.");
    motet_plan_table(plan, &d->first_boxes, "boxes", "reference_points.weight", 4, d->n_slots, MOTET_32_BITS);
    motet_layer_norm_plan(&d->query_norm, plan, "norm", "output_layer_norm", width);
    plan_mlp(&d->box_code, plan, "box_code", "ref_point_head.layer", 1, (int[]){2 * width, width, width, 0});
    plan_mlp(&d->box_bias[0], plan, "bias_x", "box_rpb_embed_x.layer", 1, (int[]){2, width, d->n_query_heads, 0});
    plan_mlp(&d->box_bias[1], plan, "bias_y", "box_rpb_embed_y.layer", 1, (int[]){2, width, d->n_query_heads, 0});
    plan_mlp(&d->box_change, plan, "box_change", "box_head.layer", 1, (int[]){width, width, width, 4, 0});

    motet_plan_scope(plan, "score.", MOTET_SAM_TENSORS "dot_product_scoring.");
    plan_two_layers(&d->phrase_mlp, plan, "text_mlp.layer1", "text_mlp.layer2", width, ffn_width, width);
    d->phrase_score = d->query_score =
        (motet_head){.stage = plan->stage, .norm_kind = MOTET_NORM_LAYER, .epsilon = EPSILON};
    motet_layer_norm_plan(&d->phrase_score.norm, plan, "norm", "text_mlp_out_norm", width);
    motet_affine_plan(&d->phrase_score.linear, plan, "phrase", "text_proj", width, width, MOTET_16_BITS);
    motet_affine_plan(&d->query_score.linear, plan, "query", "query_proj", width, width, MOTET_16_BITS);
}

static void plan_masks(motet_detector *d, const motet_config *config)
{
    motet_plan *plan = config->plan;
    int width = d->width;
    d->n_mask_heads = read_heads(config, width);
    motet_plan_scope(plan, "masks.", MOTET_SAM_TENSORS "mask_decoder.");
    motet_layer_norm_plan(&d->mask_norm, plan, "norm", "prompt_cross_attn_norm", width);
    plan_attention(&d->mask_attention, plan, "phrase", "prompt_cross_attn", width);
    for (int i = 0; i < 2; i++) {
        motet_conv_3x3_plan(&d->mask_convs[i], plan, i ? "conv.1" : "conv.0",
                            i ? "pixel_decoder.conv_layers.1" : "pixel_decoder.conv_layers.0", width);
        motet_layer_norm_plan(&d->group_norms[i], plan, i ? "group_norm.1" : "group_norm.0",
                              i ? "pixel_decoder.norms.1" : "pixel_decoder.norms.0", width);
    }
    /* With three maps there are only two stages. */
    motet_plan_ignore(plan, MOTET_SAM_TENSORS "mask_decoder.pixel_decoder.conv_layers.2.");
    motet_plan_ignore(plan, MOTET_SAM_TENSORS "mask_decoder.pixel_decoder.norms.2.");
    plan_mlp(&d->mask_embedder, plan, "embedder", "mask_embedder.layers.", 0, (int[]){width, width, width, width, 0});
    motet_recipe *recipe =
        motet_plan_derive(plan, &d->instance_weights.weight, "instance", width, width, MOTET_16_BITS, make_transposed);
    motet_plan_input(plan, recipe, "instance_projection.weight", width, width, 1);
    motet_plan_vector(plan, &d->instance_bias.weight, "instance.bias", "instance_projection.bias", width);
}

void motet_detector_plan(motet_detector *d, const motet_config *sam, int lm_width)
{
    motet_plan *plan = sam->plan;
    motet_config_require(sam, d->width % MOTET_NORM_GROUPS == 0,
                         "the detector's width, out_dim, must be a multiple of 8");
    motet_plan_scope(plan, "from_queries.", "model.mask_hidden_fcs.0.");
    plan_two_layers(&d->from_queries, plan, "0", "2", lm_width, lm_width, d->width);
    motet_plan_scope(plan, "from_phrase.", "model.text_hidden_fcs.0.");
    plan_two_layers(&d->from_phrase, plan, "0", "2", lm_width, lm_width, d->width);
    motet_config fusion = motet_config_part(sam, "detr_encoder_config"),
                 queries = motet_config_part(sam, "detr_decoder_config");
    motet_config masks = motet_config_part(sam, "mask_decoder_config");
    plan_fusion(d, &fusion);
    plan_queries(d, &queries);
    plan_masks(d, &masks);
}
