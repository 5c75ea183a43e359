/* The scalar decoder's table of tensors. Weight norm is folded in, and every layer becomes a convolution of stride 1:
 * one that raises the rate makes several rows' channels at once. */
#include "models/heartmula/heartmula.h"
#include "weights/derive.h"

#include <stdio.h>
#include <string.h>

enum { MAX_UPSAMPLERS = 8, UNITS = 5, MAX_TAPS = 63 };

typedef enum {
    PLAIN,      /* [out][in][taps] */
    TRANSPOSED, /* [in][out][2 * unfold], with that stride */
    REPEATING   /* [out][in][taps], after each row is repeated `unfold` times */
} conv_kind;

typedef struct {
    conv_kind kind;
    int n_in, n_out, n_taps, unfold, dilation;
} conv_shape;

/* v *= g / |v|, along the first axis: for a transposed convolution that is the input channel. */
static void fold_weight_norm(float *v, const float *g, int64_t n_rows, int64_t width)
{
    for (int64_t row = 0; row < n_rows; row++, v += width) {
        double squares = 0;
        for (int64_t i = 0; i < width; i++) squares += (double)v[i] * v[i];
        for (int64_t i = 0; i < width; i++) v[i] *= (float)(g[row] / sqrt(squares));
    }
}

/* The result is [unfold][out][our taps][in]. */
static void lay_out(const float *stored, conv_shape s, int64_t width, float *values)
{
    int64_t last_tap = width / s.n_in - 1;
    for (int64_t phase = 0; phase < s.unfold; phase++) {
        for (int64_t o = 0; o < s.n_out; o++) {
            float *row = values + (phase * s.n_out + o) * width;
            for (int64_t i = 0; i < s.n_in; i++) {
                if (s.kind == TRANSPOSED) {
                    const float *taps = stored + (i * s.n_out + o) * s.n_taps;
                    row[i] = taps[phase + s.unfold];
                    row[s.n_in + i] = taps[phase];
                    continue;
                }
                for (int64_t tap = 0; tap < s.n_taps; tap++) {
                    int64_t n_back = (s.n_taps - 1 - tap - phase + s.unfold - 1) / s.unfold;
                    row[(last_tap - n_back) * s.n_in + i] += stored[(o * s.n_in + i) * s.n_taps + tap];
                }
            }
        }
    }
}

/* Inputs: the weight, or else v and g. args: a conv_shape. */
static motet_status make_conv(const motet_recipe *recipe, motet_device *cpu, float *values, motet_error *err)
{
    (void)cpu;
    const double *args = recipe->args;
    motet_inputs in;
    motet_status status = motet_inputs_load(recipe, &in, err);
    if (status == MOTET_OK && recipe->n_inputs == 2) {
        int64_t n_gains = recipe->inputs[1]->n_values;
        fold_weight_norm(in.of[0], in.of[1], n_gains, recipe->inputs[0]->n_values / n_gains);
    }
    conv_shape shape = {(conv_kind)args[0], (int)args[1], (int)args[2], (int)args[3], (int)args[4], 1};
    if (status == MOTET_OK) lay_out(in.of[0], shape, recipe->width, values);
    motet_inputs_free(&in);
    return status;
}

/* `layer` and `slope` are their names after "scalar_model.decoder.". */
static motet_scalar_conv *plan_conv(motet_scalar *scalar, motet_plan *plan, const char *root, const char *layer,
                                    const char *slope, conv_shape s)
{
    motet_scalar_conv *c = &scalar->convs[scalar->n_convs];
    c->unfold = s.unfold;
    c->conv.dilation = s.dilation;
    c->conv.n_taps = s.kind == TRANSPOSED ? 2 : (int)motet_ceil_div(s.n_taps - 1, s.unfold) + 1;
    char ours[32], theirs[128];
    snprintf(ours, sizeof ours, "scalar.%d.", scalar->n_convs++);
    snprintf(theirs, sizeof theirs, "%sscalar_model.decoder.%s.", root, layer);
    motet_plan_scope(plan, ours, theirs);

    int64_t n_rows = (int64_t)s.unfold * s.n_out;
    motet_recipe *r = motet_plan_derive(plan, &c->conv.linear.weight, "weight", (int64_t)c->conv.n_taps * s.n_in,
                                        n_rows, MOTET_16_BITS, make_conv);
    memcpy(r->args, (double[]){s.kind, s.n_in, s.n_out, s.n_taps, s.unfold}, 5 * sizeof(double));
    int first = s.kind == TRANSPOSED ? s.n_in : s.n_out, second = s.kind == TRANSPOSED ? s.n_out : s.n_in;
    motet_plan_input(plan, r, s.kind == REPEATING ? "weight" : "parametrizations.weight.original1", first, second,
                     s.n_taps);
    if (s.kind != REPEATING) motet_plan_input(plan, r, "parametrizations.weight.original0", first, 1, 1);
    r = motet_plan_derive(plan, &c->conv.linear.bias, "bias", n_rows, 1, MOTET_32_BITS, motet_make_repeated);
    motet_plan_input(plan, r, "bias", s.n_out, 1, 1);
    if (!slope) return c;
    snprintf(theirs, sizeof theirs, "%sscalar_model.decoder.%s.", root, slope);
    motet_plan_scope(plan, ours, theirs);
    motet_plan_vector(plan, &c->conv.slope, "slope", "weight", 1);
    return c;
}

static void plan_block(motet_scalar *scalar, motet_plan *plan, const char *root, int block, int n_channels, int stride,
                       int n_taps)
{
    char layer[48], slope[48];
    snprintf(layer, sizeof layer, "%d.up_conv.layer", block);
    plan_conv(scalar, plan, root, layer, NULL,
              (conv_shape){TRANSPOSED, 2 * n_channels, n_channels, 2 * stride, stride, 1});
    for (int i = 0; i < 2 * UNITS; i++) {
        int unit = i / 2;
        bool is_first = i % 2 == 0;
        snprintf(layer, sizeof layer, "%d.convs.%d.conv%d", block, unit, 1 + i % 2);
        snprintf(slope, sizeof slope, "%d.convs.%d.activation%d", block, unit, 1 + i % 2);
        conv_shape shape = {PLAIN, n_channels, n_channels, is_first ? n_taps : 1, 1, is_first ? 2 * unit + 1 : 1};
        motet_scalar_conv *c = plan_conv(scalar, plan, root, layer, slope, shape);
        c->opens_unit = is_first;
        c->closes_unit = !is_first;
    }
}

static void measure_reach(motet_scalar *scalar)
{
    int64_t n_rows = 0; /* Backwards from a latent's first sample, at each layer's own rate. */
    for (int i = scalar->n_convs - 1; i >= 0; i--) {
        const motet_scalar_conv *c = &scalar->convs[i];
        n_rows = motet_ceil_div(n_rows, c->unfold) + (c->conv.n_taps - 1) * c->conv.dilation;
    }
    scalar->n_ahead = scalar->convs[0].conv.n_taps / 2; /* The first is centred, and all others are causal. */
    scalar->n_behind = (int)n_rows - scalar->n_ahead;
}

void motet_scalar_plan(motet_scalar *scalar, const motet_config *config, const char *root)
{
    motet_plan *plan = config->plan;
    int strides[MAX_UPSAMPLERS] = {5, 4, 4, 4, 3};
    int n_blocks = motet_config_ints(config, "upsample_factors", strides, MAX_UPSAMPLERS, 1, 64);
    if (n_blocks == 0) n_blocks = 5;
    int n_channels = motet_config_int(config, "init_channel", 64, 1, 256) << n_blocks;
    int n_repeats = motet_config_int(config, "num_samples", 2, 2, 64);
    int first_taps = motet_config_int(config, "delay_kernel_size", 5, 3, 15);
    int unit_taps = motet_config_int(config, "res_kernel_size", 7, 1, MAX_TAPS);
    int last_taps = motet_config_int(config, "default_kernel_size", 7, 1, MAX_TAPS);
    int64_t n_samples = n_repeats;
    for (int i = 0; i < n_blocks; i++) n_samples *= strides[i];
    motet_config_require(config, n_samples == MOTET_LATENT_SAMPLES,
                         "upsample_factors and num_samples must multiply to 1920");
    motet_config_require(config, first_taps % 2, "delay_kernel_size must be odd");
    motet_config_require(config, motet_config_int(config, "causal", 1, 0, 1), "causal must be true");
    motet_config_int(config, "num_bands", 1, 1, 1);
    motet_config_int(config, "sample_rate", MOTET_SONG_HZ, MOTET_SONG_HZ, MOTET_SONG_HZ);

    plan_conv(scalar, plan, root, "0", NULL, (conv_shape){PLAIN, MOTET_LATENT_WIDTH / 2, n_channels, first_taps, 1, 1});
    for (int i = 0; i < n_blocks; i++) plan_block(scalar, plan, root, i + 1, n_channels /= 2, strides[i], unit_taps);
    char layer[32], slope[32];
    snprintf(layer, sizeof layer, "%d.conv", n_blocks + 1);
    snprintf(slope, sizeof slope, "%d.activation", n_blocks + 1);
    plan_conv(scalar, plan, root, layer, slope,
              (conv_shape){REPEATING, n_channels, n_channels, last_taps, n_repeats, 1});
    snprintf(layer, sizeof layer, "%d", n_blocks + 2);
    plan_conv(scalar, plan, root, layer, NULL, (conv_shape){PLAIN, n_channels, 1, last_taps, 1, 1});
    measure_reach(scalar);
}
