/* Choosing from logits. */
#pragma once

#include "base/random.h"

typedef struct {
    double temperature; /* 0 takes the largest. */
    int top_k;          /* 0 keeps all. Ties with the k-th stay. */
} motet_sampling;

/* The log of the sum of their exponentials: less this, logits are log-probabilities. -inf if they all are. */
float motet_log_total(const float *logits, int32_t count);
/* -inf if there are none. */
float motet_largest(const float *values, int32_t count);

/* Logits are finite, or -inf for what is banned; one at least is allowed. `scratch` holds `count` floats. */
int32_t motet_sample(const float *logits, int32_t count, motet_sampling sampling, motet_draw draw, float *scratch);
