/* Running rows through a head. */
#pragma once

#include "stack/stack.h"

/* The most rows in a head's graph keeps the logits of a large vocabulary to some tens of megabytes. */
enum { MOTET_HEAD_ROWS = 64, MOTET_HEAD_NODES = 96 };

/* From each row's embedding to its hidden. */
motet_status motet_head_run(const motet_head *head, const motet_row *rows, size_t n_rows, motet_error *err);
/* The same, for rows that lie one after another. */
motet_status motet_head_apply(const motet_head *head, const float *inputs, size_t n_rows, float *outputs,
                              motet_error *err);
/* The method that so many rows would get alone; MOTET_BY_COUNT where it makes no difference. */
motet_method motet_head_method(const motet_head *head, size_t n_rows);
/* motet_head_run, by such a method whatever the number of rows. */
motet_status motet_head_run_by(motet_method method, const motet_head *head, const motet_row *rows, size_t n_rows,
                               motet_error *err);
tensor *motet_head_build(motet_graph *g, const motet_head *head, tensor *x);

/* Neighbours in an array. */
typedef struct {
    const motet_head *first;
    int count;
} motet_head_range;

/* Off the CPU each graph is a round trip, so a pass can also run the heads that its states will be given to. Results
 * are found by the state's values: a wrong guess costs time, and changes nothing. */
typedef struct {
    motet_head_range heads;
    size_t state_width, row_width;
    MOTET_LIST(float) rows; /* [n][row_width]: a state, then what each head made of it */
} motet_foresight;

/* Fills in the rows' results. False if one was not foreseen. */
bool motet_head_recall(const motet_foresight *foresight, const motet_head *head, const motet_row *rows, size_t n_rows);
