/* A sequence: the pages that it holds in each of its stack's pools. */
#pragma once

#include "stack/pool.h"

typedef struct {
    int32_t *pages; /* pages[i] holds rows (first + i) * 64 onwards. */
    int first, count;
    int limit;         /* What it has reserved. */
    int32_t listed_at; /* A pass's note: where pages[-first] is in its list. */
} motet_holding;

/* What layers cross-attend to, as their keys and values: made once, then read by any number of sequences. */
typedef struct {
    motet_stack *stack;
    int32_t length;
    motet_pool *pool;
    motet_holding holding;
    int32_t cells[]; /* Of each row; then its pages. */
} motet_memory;

struct motet_sequence {
    motet_stack *stack;
    int32_t length, capacity;
    motet_holding holdings[MOTET_POOLS];
    motet_memory *memory; /* Borrowed. A stack that cross-attends needs it set. */
    struct {
        int32_t length, furthest_seen;
    } pass; /* Notes that a pass makes as it goes through its rows. */
};

/* A fork reserves as if it shared nothing, so that any sequence may be cleared or freed at any time. */
int motet_pages_to_reserve(const motet_pool *pool, int32_t capacity);
/* All or none, in one reservation: a pool that has to move then moves once. */
motet_status motet_sequences_new(motet_stack *stack, size_t capacity, int count, motet_sequence **sequences,
                                 motet_error *err);
/* Makes a sequence of the same stack, with room enough, into a fork of `past`. */
void motet_sequence_adopt(motet_sequence *sequence, const motet_sequence *past);
/* Gives back the pages that have left their window. */
void motet_sequence_shed(motet_sequence *sequence);
/* Adds a row, and takes the pages that it needs. At most MOTET_PASS_ROWS between sheddings, if there are windows. */
void motet_sequence_extend(motet_sequence *sequence);
/* Takes back the rows after the first `length`, all of which were added since the last shedding. */
void motet_sequence_retract(motet_sequence *sequence, int32_t length);

/* Takes its pages at once. Free it after a failure too. */
motet_status motet_memory_new(motet_stack *stack, int32_t length, motet_memory **memory, motet_error *err);
/* rows: [length][width], such as an encoder's. They replace what it held. */
motet_status motet_memory_fill(motet_memory *memory, const float *rows, motet_error *err);
/* The graph that does so, built but not finished. */
motet_status motet_memory_graph(const motet_stack *stack, const motet_pool *pool, int32_t length, motet_graph **g,
                                motet_error *err);
void motet_memory_free(motet_memory *memory);

static inline int32_t motet_holding_cell(const motet_holding *holding, int32_t row)
{
    return holding->pages[row / MOTET_PAGE_CELLS - holding->first] * MOTET_PAGE_CELLS + row % MOTET_PAGE_CELLS;
}

/* The first row that `row` may see in a pool. */
static inline int32_t motet_window_start(const motet_pool *pool, int32_t row)
{
    return pool->window ? MOTET_MAX(0, row + 1 - pool->window) : 0;
}
