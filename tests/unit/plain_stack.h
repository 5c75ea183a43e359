/* The transformer as its definition reads: whole sequences, in doubles, with no cache and no graph. */
#pragma once

#include "stack/stack.h"

/* Each weight's `extra` is its values, as floats on the host. The rows are one whole sequence, `hidden` ignored.
 * memory: [n_memory][width], for layers that cross-attend. hidden: [n_rows][width]. */
void plain_stack_run(const motet_stack *stack, const motet_row *rows, int n_rows, const float *memory, int n_memory,
                     float *hidden);
