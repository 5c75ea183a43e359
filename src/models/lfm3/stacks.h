/* LFM3-Audio's four tables of layers. No file gives all of their shapes, but the tensors do. */
#pragma once

#include "models/lfm3/lfm3.h"
#include "weights/config.h"

/* Where the settings are: in a folder's configs, or in the keys of llama.cpp's GGUF pair. */
typedef struct {
    bool is_gguf;
    motet_config top, codec;
} motet_lfm3_configs;

#define MOTET_LFM3_CODEC_CONFIG "audio_tokenizer/config.json"
#define MOTET_LFM3_CODEC_TENSORS "codec/"

/* Each in the plan's current stage. */
void motet_lfm3_plan_backbone(motet_stack *stack, const motet_lfm3_configs *configs);
void motet_lfm3_plan_encoder(motet_stack *stack, const motet_lfm3_configs *configs);
void motet_lfm3_plan_depth(motet_stack *stack, const motet_lfm3_configs *configs);
void motet_lfm3_plan_codec(motet_stack *stack, const motet_lfm3_configs *configs);

/* How many times `unit` goes into a tensor's values; `published` if the tensor is absent, which is reported when it is
 * declared. */
int motet_lfm3_size(const motet_plan *plan, const char *name, const char *theirs, int64_t unit, int published);
