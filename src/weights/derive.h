/* What recipes compute with. */
#pragma once

#include "weights/plan.h"

/* All of a recipe's inputs, as floats. Free them with motet_inputs_free, also after a failure. */
typedef struct {
    float *of[MOTET_RECIPE_INPUTS];
} motet_inputs;

motet_status motet_inputs_load(const motet_recipe *recipe, motet_inputs *inputs, motet_error *err);
void motet_inputs_free(motet_inputs *inputs);

/* y[r][o] = the sum over i of x[r][i] * weight[o][i], in float32. */
motet_status motet_product(motet_device *cpu, const float *weight, int64_t n_in, int64_t n_out, const float *x,
                           int64_t n_rows, float *y, motet_error *err);
/* from: [n_rows][width] -> to: [width][n_rows] */
void motet_transpose(const float *from, int64_t n_rows, int64_t width, float *to);

/* Its one input, over and over. */
motet_status motet_make_repeated(const motet_recipe *recipe, motet_device *cpu, float *values, motet_error *err);
/* A kernel of args[0] taps, stored [out][in][taps], as a convolution wants it: [out][taps][in]. */
motet_status motet_make_taps_first(const motet_recipe *recipe, motet_device *cpu, float *values, motet_error *err);
/* Share args[0] of its one input, which stacks several tensors of its size. */
motet_status motet_make_share(const motet_recipe *recipe, motet_device *cpu, float *values, motet_error *err);
