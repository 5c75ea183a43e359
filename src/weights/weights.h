/* A plan that is in place, as tensors. The CPU reads them straight from the mapped file; other devices get a copy of a
 * stage while it is resident. */
#pragma once

#include "weights/plan.h"

typedef struct {
    motet_plan plan;
    bool low_memory; /* A stage that nobody uses does not stay. */
    bool is_lazy;    /* On the CPU, pages come in only as they are read. */
    const char *mapped;
} motet_weights;

/* Gives every tensor and table its shape, which is enough to weigh graphs. The plan need not be in place. */
void motet_weights_declare(motet_weights *weights);
/* Does that, and maps the file. Tensors may be run only while their stage is held. */
motet_status motet_weights_bind(motet_weights *weights, motet_error *err);
motet_status motet_weights_hold(motet_weights *weights, motet_stage *stage, motet_error *err);
void motet_weights_drop(motet_weights *weights, motet_stage *stage);
/* Unloads a stage, unless it is held. */
void motet_weights_shed(motet_weights *weights, motet_stage *stage);
void motet_weights_clear(motet_weights *weights);

/* values: [n_rows][width] */
motet_status motet_table_read(const motet_table *table, int64_t first_row, int64_t n_rows, float *values,
                              motet_error *err);
/* Adds one row to `sum`. */
motet_status motet_table_add(const motet_table *table, int64_t row, float *sum, motet_error *err);
