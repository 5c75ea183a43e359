#include "stack/sequence.h"

#include <string.h>

int motet_pages_to_reserve(const motet_pool *pool, int32_t capacity)
{
    if (pool->mixer == MOTET_MIXER_CROSS) return 0; /* Those are its memory's. */
    int64_t n_pages = motet_ceil_div(capacity, MOTET_PAGE_CELLS);
    int64_t in_window = motet_ceil_div(pool->window + MOTET_PASS_ROWS, MOTET_PAGE_CELLS) + 1;
    return (int)(pool->window ? MOTET_MIN(n_pages, in_window) : n_pages);
}

/* With no pages reserved yet. NULL if memory is short. */
static motet_sequence *new_sequence(motet_stack *stack, int32_t capacity)
{
    motet_sequence *made = motet_alloc(1, sizeof *made);
    if (made) *made = (motet_sequence){.stack = stack, .capacity = capacity};
    for (int i = 0; made && i < stack->n_pools; i++) {
        made->holdings[i].pages = motet_alloc(motet_pages_to_reserve(&stack->pools[i], capacity), sizeof(int32_t));
        if (made->holdings[i].pages) continue;
        motet_sequence_free(made);
        return NULL;
    }
    return made;
}

motet_status motet_sequences_new(motet_stack *stack, size_t capacity, int count, motet_sequence **sequences,
                                 motet_error *err)
{
    for (int i = 0; i < count; i++) sequences[i] = NULL;
    if (capacity < 1 || capacity > (size_t)stack->context)
        return MOTET_FAIL(err, MOTET_BAD_INPUT, "a sequence of the %s holds 1 to %d rows, not %zu", stack->name,
                          stack->context, capacity);
    motet_pools_for_layers(stack);
    motet_status status = MOTET_OK;
    for (int i = 0; i < count && status == MOTET_OK; i++)
        if (!(sequences[i] = new_sequence(stack, (int32_t)capacity))) status = MOTET_OUT_OF_MEMORY(err);
    for (int pool = 0; pool < stack->n_pools && status == MOTET_OK; pool++) {
        int limit = motet_pages_to_reserve(&stack->pools[pool], (int32_t)capacity);
        status = motet_pool_reserve(stack, &stack->pools[pool], count * limit, err);
        for (int i = 0; i < count && status == MOTET_OK; i++) sequences[i]->holdings[pool].limit = limit;
    }
    for (int i = 0; i < count && status != MOTET_OK; i++) {
        motet_sequence_free(sequences[i]);
        sequences[i] = NULL;
    }
    return status;
}

motet_status motet_sequence_new(motet_stack *stack, size_t capacity, motet_sequence **sequence, motet_error *err)
{
    return motet_sequences_new(stack, capacity, 1, sequence, err);
}

void motet_sequence_adopt(motet_sequence *sequence, const motet_sequence *past)
{
    motet_stack *stack = sequence->stack;
    motet_sequence_clear(sequence);
    sequence->length = past->length;
    sequence->memory = past->memory;
    for (int i = 0; i < stack->n_pools; i++) {
        motet_pool *pool = &stack->pools[i];
        const motet_holding *theirs = &past->holdings[i];
        motet_holding *ours = &sequence->holdings[i];
        ours->first = theirs->first;
        for (; ours->count < theirs->count; ours->count++) {
            int32_t page = theirs->pages[ours->count];
            /* A full page is never written again. The last one still is, by both. */
            bool is_full = (theirs->first + ours->count + 1) * MOTET_PAGE_CELLS <= past->length;
            ours->pages[ours->count] = is_full ? page : motet_pool_take(pool);
            if (is_full) pool->n_holders[page]++;
            else motet_pool_copy_page(stack, pool, page, ours->pages[ours->count]);
        }
    }
}

motet_status motet_sequence_fork(const motet_sequence *sequence, size_t capacity, motet_sequence **fork,
                                 motet_error *err)
{
    *fork = NULL;
    if (capacity < (size_t)sequence->length)
        return MOTET_FAIL(err, MOTET_BAD_INPUT, "a fork's capacity counts the %d rows that it begins with; %zu is less",
                          sequence->length, capacity);
    MOTET_TRY(motet_sequence_new(sequence->stack, capacity, fork, err));
    motet_sequence_adopt(*fork, sequence);
    return MOTET_OK;
}

size_t motet_sequence_length(const motet_sequence *sequence)
{
    return (size_t)sequence->length;
}

size_t motet_sequence_capacity(const motet_sequence *sequence)
{
    return (size_t)sequence->capacity;
}

static void give_back_first(motet_sequence *sequence, int pool, int n_pages)
{
    motet_holding *holding = &sequence->holdings[pool];
    if (n_pages <= 0) return;
    for (int i = 0; i < n_pages; i++)
        motet_pool_give_back(sequence->stack, &sequence->stack->pools[pool], holding->pages[i]);
    holding->first += n_pages;
    holding->count -= n_pages;
    memmove(holding->pages, holding->pages + n_pages, holding->count * sizeof *holding->pages);
}

void motet_sequence_shed(motet_sequence *sequence)
{
    for (int i = 0; i < sequence->stack->n_pools; i++) {
        int32_t start = motet_window_start(&sequence->stack->pools[i], sequence->length);
        give_back_first(sequence, i, start / MOTET_PAGE_CELLS - sequence->holdings[i].first);
    }
}

void motet_sequence_extend(motet_sequence *sequence)
{
    if (sequence->length++ % MOTET_PAGE_CELLS) return;
    for (int i = 0; i < sequence->stack->n_pools; i++) {
        motet_holding *holding = &sequence->holdings[i];
        if (sequence->stack->pools[i].mixer == MOTET_MIXER_CROSS) continue;
        GGML_ASSERT(holding->count < holding->limit);
        holding->pages[holding->count++] = motet_pool_take(&sequence->stack->pools[i]);
    }
}

void motet_sequence_retract(motet_sequence *sequence, int32_t length)
{
    motet_stack *stack = sequence->stack;
    sequence->length = length;
    for (int i = 0; i < stack->n_pools; i++) {
        motet_holding *holding = &sequence->holdings[i];
        while (holding->first + holding->count > motet_ceil_div(length, MOTET_PAGE_CELLS))
            motet_pool_give_back(stack, &stack->pools[i], holding->pages[--holding->count]);
    }
}

void motet_sequence_clear(motet_sequence *sequence)
{
    for (int i = 0; i < sequence->stack->n_pools; i++) {
        give_back_first(sequence, i, sequence->holdings[i].count);
        sequence->holdings[i].first = 0;
    }
    sequence->length = 0;
}

void motet_sequence_free(motet_sequence *sequence)
{
    if (!sequence) return;
    motet_sequence_clear(sequence);
    for (int i = 0; i < sequence->stack->n_pools; i++) {
        motet_pool_unreserve(sequence->stack, &sequence->stack->pools[i], sequence->holdings[i].limit);
        motet_free(sequence->holdings[i].pages);
    }
    motet_free(sequence);
}
