/* Declaring a stack's tensors. */
#include "stack/stack.h"

#include "stack/pass.h"
#include "weights/derive.h"

#include <math.h>
#include <stdio.h>

bool motet_stack_plan(motet_stack *stack, motet_plan *plan, const motet_layer *like)
{
    stack->stage = plan->stage;
    if (stack->head_dim < 2 || stack->head_dim % 2 || stack->head_dim > 1024 || stack->n_heads % stack->n_kv_heads)
        motet_plan_fail(plan, MOTET_BAD_MODEL,
                        "%s: the config gives the %s %d heads of %d values on %d key heads; the size must be even and "
                        "at most 1024, and the key heads must divide the heads",
                        plan->source->path, stack->name, stack->n_heads, stack->head_dim, stack->n_kv_heads);
    if (plan->status != MOTET_OK) return false;
    stack->layers = motet_alloc(stack->n_layers, sizeof *stack->layers);
    if (!stack->layers) plan->status = MOTET_OUT_OF_MEMORY(&plan->error);
    for (int i = 0; stack->layers && i < stack->n_layers; i++) stack->layers[i] = *like;
    return stack->layers;
}

typedef struct {
    char text[128];
} full_name;

static full_name with_suffix(const char *name, const char *suffix)
{
    full_name full;
    snprintf(full.text, sizeof full.text, "%s.%s", name, suffix);
    return full;
}

void motet_bias_plan(tensor **bias, motet_plan *plan, const char *name, const char *theirs, int width)
{
    motet_plan_vector(plan, bias, with_suffix(name, "bias").text, with_suffix(theirs, "bias").text, width);
}

void motet_linear_plan(motet_linear *linear, motet_plan *plan, const char *name, const char *theirs, int n_in,
                       int n_out, motet_precision precision)
{
    if (!theirs) return;
    motet_plan_matrix(plan, &linear->weight, name, with_suffix(theirs, "weight").text, n_in, n_out, precision);
    if (motet_plan_peek(plan, with_suffix(name, "bias").text, with_suffix(theirs, "bias").text))
        motet_bias_plan(&linear->bias, plan, name, theirs, n_out);
}

void motet_affine_plan(motet_linear *linear, motet_plan *plan, const char *name, const char *theirs, int n_in,
                       int n_out, motet_precision precision)
{
    if (!theirs) return;
    motet_plan_matrix(plan, &linear->weight, name, with_suffix(theirs, "weight").text, n_in, n_out, precision);
    motet_bias_plan(&linear->bias, plan, name, theirs, n_out);
}

void motet_conv_plan(motet_conv *conv, motet_plan *plan, const char *name, const char *theirs, int n_in, int n_out)
{
    motet_recipe *recipe = motet_plan_derive(plan, &conv->linear.weight, name, (int64_t)conv->n_taps * n_in, n_out,
                                             MOTET_16_BITS, motet_make_taps_first);
    motet_plan_input(plan, recipe, with_suffix(theirs, "weight").text, n_out, n_in, conv->n_taps);
    recipe->args[0] = conv->n_taps;
    motet_bias_plan(&conv->linear.bias, plan, name, theirs, n_out);
}

void motet_layer_norm_plan(motet_norm *norm, motet_plan *plan, const char *name, const char *theirs, int width)
{
    if (!theirs) return;
    motet_plan_vector(plan, &norm->gain, name, with_suffix(theirs, "weight").text, width);
    motet_bias_plan(&norm->bias, plan, name, theirs, width);
}

static void plan_gain(motet_norm *norm, motet_plan *plan, const char *name, const char *theirs, int width)
{
    if (theirs) motet_plan_vector(plan, &norm->gain, name, theirs, width);
}

typedef void (*norm_planner)(motet_norm *, motet_plan *, const char *, const char *, int);
typedef void (*linear_planner)(motet_linear *, motet_plan *, const char *, const char *, int, int, motet_precision);

void motet_layer_plan(const motet_stack *stack, motet_layer *layer, motet_plan *plan, const motet_layer_names *names)
{
    int width = stack->width, all_heads = stack->n_heads * stack->head_dim;
    int kv_heads = stack->n_kv_heads * stack->head_dim;
    norm_planner plan_norm = stack->has_biases ? motet_layer_norm_plan : plan_gain;
    linear_planner plan_linear = stack->has_biases ? motet_affine_plan : motet_linear_plan;
    linear_planner plan_keys = stack->lacks_key_biases ? motet_linear_plan : plan_linear;
    plan_norm(&layer->mixer_norm, plan, "mixer_norm", names->mixer_norm, width);
    if (layer->mixer == MOTET_MIXER_ATTENTION) {
        plan_linear(&layer->attention.q, plan, "q", names->q, width, all_heads, stack->precision);
        plan_keys(&layer->attention.k, plan, "k", names->k, width, kv_heads, stack->precision);
        plan_linear(&layer->attention.v, plan, "v", names->v, width, kv_heads, stack->precision);
        plan_norm(&layer->q_norm, plan, "q_norm", names->q_norm, stack->head_dim);
        plan_norm(&layer->k_norm, plan, "k_norm", names->k_norm, stack->head_dim);
        plan_linear(&layer->head_gate, plan, "head_gate", names->head_gate, width, stack->n_heads, MOTET_8_BITS);
        plan_linear(&layer->attention.out, plan, "out", names->out, all_heads, width, stack->precision);
    } else {
        plan_linear(&layer->conv_in, plan, "conv_in", names->conv_in, width, 3 * width, stack->precision);
        motet_plan_matrix(plan, &layer->conv_taps, "conv_taps", names->conv_taps, layer->window, width, MOTET_32_BITS);
        plan_linear(&layer->conv_out, plan, "conv_out", names->conv_out, width, width, stack->precision);
    }
    plan_norm(&layer->mixer_post_norm, plan, "mixer_post_norm", names->mixer_post_norm, width);
    plan_norm(&layer->cross_norm, plan, "cross_norm", names->cross_norm, width);
    plan_linear(&layer->cross.q, plan, "cross.q", names->cross_q, width, all_heads, stack->precision);
    plan_keys(&layer->cross.k, plan, "cross.k", names->cross_k, width, kv_heads, stack->precision);
    plan_linear(&layer->cross.v, plan, "cross.v", names->cross_v, width, kv_heads, stack->precision);
    plan_linear(&layer->cross.out, plan, "cross.o", names->cross_out, all_heads, width, stack->precision);
    plan_norm(&layer->ffn_norm, plan, "ffn_norm", names->ffn_norm, width);
    plan_linear(&layer->gate, plan, "gate", names->gate, width, stack->ffn_width, stack->precision);
    plan_linear(&layer->up, plan, "up", names->up, width, stack->ffn_width, stack->precision);
    plan_linear(&layer->down, plan, "down", names->down, stack->ffn_width, width, stack->precision);
    plan_norm(&layer->ffn_post_norm, plan, "ffn_post_norm", names->ffn_post_norm, width);
}

/* args: base, then a motet_rope_scaling. */
static motet_status make_rope_factors(const motet_recipe *recipe, motet_device *cpu, float *factors, motet_error *err)
{
    (void)cpu, (void)err;
    const double *args = recipe->args;
    motet_rope_scaling scaling = {args[1], args[2], args[3], args[4]};
    for (int64_t i = 0; i < recipe->width; i++) {
        double n_turns = scaling.trained_context * pow(args[0], -(double)i / (double)recipe->width) / (2 * M_PI);
        double kept = n_turns <= scaling.low_band ? 0
                      : n_turns >= scaling.high_band
                          ? 1
                          : (n_turns - scaling.low_band) / (scaling.high_band - scaling.low_band);
        factors[i] = (float)(1 / ((1 - kept) / scaling.factor + kept));
    }
    return MOTET_OK;
}

void motet_rope_plan(motet_stack *stack, motet_plan *plan, double base, motet_rope_scaling scaling)
{
    double *args =
        motet_plan_derive(plan, &stack->rope_factors, "rope", stack->head_dim / 2, 1, MOTET_32_BITS, make_rope_factors)
            ->args;
    args[0] = base;
    args[1] = scaling.factor;
    args[2] = scaling.low_band;
    args[3] = scaling.high_band;
    args[4] = scaling.trained_context;
}

void motet_stack_clear(motet_stack *stack)
{
    motet_pass_scratch_free(stack->scratch);
    motet_free(stack->layers);
}
