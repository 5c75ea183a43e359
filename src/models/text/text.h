/* Plain Llama and Qwen3: text in, text out. */
#pragma once

#include "engine/work.h"
#include "weights/config.h"

enum { MOTET_TEXT_END_IDS = 16 };

typedef struct {
    motet_stack backbone;
    motet_table embeddings;
    motet_head head;
    int end_ids[MOTET_TEXT_END_IDS], n_end_ids;
    char *chat_template; /* NULL if it has none. */
} motet_text_model;

/* For a family that holds such a model: Qwen3-VL's, from its text_config, into the plan's stage. */
void motet_qwen3_vl_plan(motet_model *model, motet_text_model *text, const motet_config *config);
bool motet_text_is_end(const motet_text_model *text, int32_t id);

#define MOTET_QWEN3_1_7B_CONFIG                                                                                        \
    "{\"model_type\": \"qwen3\", \"num_hidden_layers\": 28, \"hidden_size\": 2048, "                                   \
    "\"intermediate_size\": 6144, \"num_attention_heads\": 16, \"num_key_value_heads\": 8, "                           \
    "\"vocab_size\": 151936, \"rope_theta\": 1e6, \"max_position_embeddings\": 40960}"

extern const motet_task motet_ask_task;
extern const motet_bench_case motet_text_benchmarks[];
