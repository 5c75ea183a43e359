/* Choosing from logits. */
#pragma once

#include "base/random.h"

typedef struct {
    double temperature; /* 0 takes the largest. */
    int top_k;          /* 0 keeps all. Ties with the k-th stay. */
} motet_sampling;

/* Logits are finite, or -inf for what is banned; one at least is allowed. `scratch` holds `count` floats. */
int32_t motet_sample(const float *logits, int32_t count, motet_sampling sampling, motet_draw draw, float *scratch);
