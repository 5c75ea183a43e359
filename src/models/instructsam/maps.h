/* Feature maps, [channels, width, height]: the layers that the neck and the mask decoder are made of. */
#pragma once

#include "models/instructsam/instructsam.h"

void motet_conv_3x3_plan(motet_conv_3x3 *conv, motet_plan *plan, const char *name, const char *theirs, int n_channels);
/* A transposed convolution of size and stride 2 that halves the channels. */
void motet_doubling_plan(motet_linear *doubling, motet_plan *plan, const char *name, const char *theirs, int n_in);

/* With one pixel of zeros all round. */
tensor *motet_map_convolve(motet_graph *g, const motet_conv_3x3 *conv, tensor *x);
tensor *motet_map_double(motet_graph *g, const motet_linear *doubling, tensor *x);
/* Twice the size, by repeating each pixel. */
tensor *motet_map_repeat(motet_graph *g, tensor *x);
/* Over eight groups of channels, each across the whole map. */
tensor *motet_map_group_norm(motet_graph *g, const motet_norm *norm, tensor *x);
enum { MOTET_NORM_GROUPS = 8 };
