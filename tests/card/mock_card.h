/* A ggml backend that stands in for a GPU, as the device "card". Its memory is its own and runs out, it counts every
 * round trip, it refuses what CUDA or Metal would, and it leaves the arithmetic to ggml's CPU backend. */
#pragma once

#include <ggml-backend.h>

typedef struct {
    size_t capacity;
    bool is_idle; /* It stores and computes nothing, and reads as zeros: quick at any size. */
    size_t n_taken, most_taken, n_refusals;
    size_t n_writes, n_runs, n_reads;
} mock_card_state;

extern mock_card_state mock_card;

/* What ggml calls in a library that GGML_BACKEND_PATH names. */
__attribute__((visibility("default"))) ggml_backend_reg_t ggml_backend_init(void);
