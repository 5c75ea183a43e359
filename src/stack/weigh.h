/* What running a stack will take of its device, before any of it is taken. */
#pragma once

#include "stack/stack.h"

typedef struct {
    int n_sequences;
    size_t capacity; /* Of each. */
    int n_rows;      /* In the longest pass. */
    int n_additions;
    int32_t memory_length; /* For a stack that cross-attends. */
} motet_stack_use;

motet_status motet_stack_weigh(const motet_stack *stack, motet_stack_use use, motet_footprint *footprint,
                               motet_error *err);
