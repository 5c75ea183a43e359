/* The two vision transformers, each as one graph whose inputs are set, ready to be run slice by slice. */
#pragma once

#include "models/instructsam/instructsam.h"

/* The size that Qwen's tower sees an image at: whole blocks of 2 x 2 patches, and at most `most_tokens` of them. */
motet_extent motet_vision_extent(const motet_qwen_vision *vision, motet_extent image, int most_tokens);

motet_status motet_vision_weigh(const motet_qwen_vision *vision, motet_extent extent, motet_footprint *footprint,
                                motet_error *err);
motet_status motet_encoder_weigh(const motet_sam_encoder *encoder, tensor *const maps[MOTET_FEATURE_MAPS],
                                 motet_footprint *footprint, motet_error *err);

/* Free *g after a failure too. */
motet_status motet_vision_graph(const motet_qwen_vision *vision, const uint8_t *pixels, motet_extent extent,
                                motet_graph **g, motet_error *err);
/* Once it has run. rows: [n_tokens][width]; additions: [n_tokens][n_deepstack][width]. */
void motet_vision_results(const motet_qwen_vision *vision, const motet_graph *g, float *rows, float *additions);

/* The graph writes the feature maps into `maps`. */
motet_status motet_encoder_graph(const motet_sam_encoder *encoder, const uint8_t *pixels,
                                 tensor *const maps[MOTET_FEATURE_MAPS], motet_graph **g, motet_error *err);
