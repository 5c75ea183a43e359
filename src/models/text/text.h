/* Plain Llama and Qwen3: text in, text out. */
#pragma once

#include "engine/work.h"

enum { MOTET_TEXT_END_IDS = 16 };

typedef struct {
    motet_stack backbone;
    motet_table embeddings;
    motet_head head;
    int end_ids[MOTET_TEXT_END_IDS], n_end_ids;
    char *chat_template; /* NULL if it has none. */
} motet_text_model;

extern const motet_task motet_ask_task;
extern const motet_bench_case motet_text_benchmarks[];
