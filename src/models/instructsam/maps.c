#include "models/instructsam/maps.h"

#include "weights/derive.h"

#include <stdio.h>

/* Row args[0] of [out][in][3][3], as [out][3][in]. */
static motet_status make_conv_row(const motet_recipe *recipe, motet_device *cpu, float *values, motet_error *err)
{
    (void)cpu;
    motet_inputs in;
    motet_status status = motet_inputs_load(recipe, &in, err);
    int64_t n_in = recipe->width / 3;
    for (int64_t o = 0; status == MOTET_OK && o < recipe->n_rows; o++)
        for (int64_t tap = 0; tap < 3; tap++)
            for (int64_t i = 0; i < n_in; i++)
                *values++ = in.of[0][((o * n_in + i) * 3 + (int64_t)recipe->args[0]) * 3 + tap];
    motet_inputs_free(&in);
    return status;
}

void motet_conv_3x3_plan(motet_conv_3x3 *conv, motet_plan *plan, const char *name, const char *theirs, int n_channels)
{
    char ours[GGML_MAX_NAME], weight[96];
    snprintf(weight, sizeof weight, "%s.weight", theirs);
    for (int row = 0; row < 3; row++) {
        conv->rows[row] = (motet_conv){.n_taps = 3, .dilation = 1};
        snprintf(ours, sizeof ours, "%s.%d", name, row);
        motet_recipe *recipe = motet_plan_derive(plan, &conv->rows[row].linear.weight, ours, 3 * (int64_t)n_channels,
                                                 n_channels, MOTET_16_BITS, make_conv_row);
        motet_plan_shaped_input(plan, recipe, weight, (int64_t[]){n_channels, n_channels, 3, 3}, 4);
        recipe->args[0] = row;
    }
    motet_bias_plan(&conv->rows[0].linear.bias, plan, name, theirs, n_channels);
}

/* [in][out][2][2] as [2][2][out][in]. */
static motet_status make_doubling(const motet_recipe *recipe, motet_device *cpu, float *values, motet_error *err)
{
    (void)cpu;
    motet_inputs in;
    motet_status status = motet_inputs_load(recipe, &in, err);
    int64_t n_out = recipe->n_rows / 4;
    for (int64_t row = 0; status == MOTET_OK && row < recipe->n_rows; row++)
        for (int64_t i = 0; i < recipe->width; i++) *values++ = in.of[0][(i * n_out + row % n_out) * 4 + row / n_out];
    motet_inputs_free(&in);
    return status;
}

void motet_doubling_plan(motet_linear *doubling, motet_plan *plan, const char *name, const char *theirs, int n_in)
{
    char ours[GGML_MAX_NAME], full[96];
    int64_t n_out = n_in / 2;
    snprintf(full, sizeof full, "%s.weight", theirs);
    motet_recipe *recipe =
        motet_plan_derive(plan, &doubling->weight, name, n_in, 4 * n_out, MOTET_16_BITS, make_doubling);
    motet_plan_shaped_input(plan, recipe, full, (int64_t[]){n_in, n_out, 2, 2}, 4);
    snprintf(ours, sizeof ours, "%s.bias", name);
    snprintf(full, sizeof full, "%s.bias", theirs);
    recipe = motet_plan_derive(plan, &doubling->bias, ours, 4 * n_out, 1, MOTET_32_BITS, motet_make_repeated);
    motet_plan_input(plan, recipe, full, n_out, 1, 1);
}

/* Each of the kernel's rows is a convolution along x, of the map moved up or down by a row. */
tensor *motet_map_convolve(motet_graph *g, const motet_conv_3x3 *conv, tensor *x)
{
    tensor *padded = ggml_pad_ext(g->ctx, x, 0, 0, 0, 0, 1, 1, 0, 0), *sum = NULL;
    for (int row = 0; row < 3; row++) {
        tensor *moved = ggml_view_3d(g->ctx, padded, x->ne[0], x->ne[1], x->ne[2], padded->nb[1], padded->nb[2],
                                     row * padded->nb[2]);
        sum = motet_op_conv(g, &conv->rows[row], NULL, moved, sum);
    }
    return sum;
}

static tensor *swap_middle_axes(motet_graph *g, tensor *x)
{
    return ggml_cont(g->ctx, ggml_permute(g->ctx, x, 0, 2, 1, 3));
}

tensor *motet_map_double(motet_graph *g, const motet_linear *doubling, tensor *x)
{
    int64_t n_out = doubling->weight->ne[1] / 4;
    tensor *blocks = ggml_reshape_4d(g->ctx, motet_op_linear(g, doubling, x), 2 * n_out, 2, x->ne[1], x->ne[2]);
    return ggml_reshape_3d(g->ctx, swap_middle_axes(g, blocks), n_out, 2 * x->ne[1], 2 * x->ne[2]);
}

tensor *motet_map_repeat(motet_graph *g, tensor *x)
{
    int64_t n_channels = x->ne[0], width = x->ne[1], height = x->ne[2];
    x = ggml_repeat_4d(g->ctx, ggml_reshape_4d(g->ctx, x, n_channels, 1, width, height), n_channels, 2, width, height);
    x = ggml_repeat_4d(g->ctx, ggml_reshape_4d(g->ctx, x, n_channels, 2 * width, 1, height), n_channels, 2 * width, 2,
                       height);
    return ggml_reshape_3d(g->ctx, x, n_channels, 2 * width, 2 * height);
}

/* With each group's values side by side, it is a layer norm of eight long rows. */
tensor *motet_map_group_norm(motet_graph *g, const motet_norm *norm, tensor *x)
{
    int64_t per_group = x->ne[0] / MOTET_NORM_GROUPS, n_pixels = x->ne[1] * x->ne[2];
    tensor *groups = swap_middle_axes(g, ggml_reshape_3d(g->ctx, x, per_group, MOTET_NORM_GROUPS, n_pixels));
    tensor *rows = ggml_reshape_2d(g->ctx, groups, per_group * n_pixels, MOTET_NORM_GROUPS);
    rows = motet_op_norm(g, MOTET_NORM_LAYER, 1e-5F, &(motet_norm){0}, rows);
    tensor *normed = ggml_reshape(g->ctx, swap_middle_axes(g, ggml_reshape(g->ctx, rows, groups)), x);
    return ggml_add(g->ctx, ggml_mul(g->ctx, normed, norm->gain), norm->bias);
}
