/* Running rows through a stack. */
#pragma once

#include "stack/head.h"

/* motet_stack_run, for embeddings that need no projection. */
motet_status motet_pass(motet_stack *stack, const motet_row *rows, size_t n_rows, motet_error *err);
/* The same, through the stack's input projection first. */
motet_status motet_pass_projected(motet_stack *stack, const motet_row *rows, size_t n_rows, motet_error *err);
/* Fills an empty sequence with `n_copies` of one embedding at positions from 0, for the cost of one row. Attention over
 * equal values gives that value whatever the weights, so every copy has the same state. The stack must be all
 * unwindowed attention. `hidden` may be NULL. */
motet_status motet_pass_copies(motet_sequence *sequence, const float *embedding, int32_t n_copies, float *hidden,
                               motet_error *err);
void motet_pass_scratch_free(struct motet_pass_scratch *scratch);

/* The method that so many rows would get alone; MOTET_BY_COUNT where it makes no difference. */
motet_method motet_stack_method(const motet_stack *stack, size_t n_rows);
/* motet_pass, by such a method whatever the number of rows. `foresight` is NULL, or names the heads to run too. */
motet_status motet_pass_by(motet_method method, motet_stack *stack, const motet_row *rows, size_t n_rows,
                           motet_foresight *foresight, motet_error *err);

bool motet_all_finite(const float *values, size_t count);
