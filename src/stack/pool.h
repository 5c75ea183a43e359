/* A stack's pools of counted pages. A pool has memory only while something is reserved in it. */
#pragma once

#include "stack/stack.h"

/* The pool of a kind, made on first asking. A stack has at most MOTET_POOLS kinds. */
int motet_pool_index(motet_stack *stack, motet_mixer mixer, int window);
/* Makes those that its layers' own mixers need. */
void motet_pools_for_layers(motet_stack *stack);

/* Gives a pool planes with no memory behind them, forgetting any that it had. Free them after a failure too. */
motet_status motet_pool_declare(const motet_stack *stack, motet_pool *pool, int n_pages, motet_error *err);
void motet_pool_free_storage(const motet_stack *stack, motet_pool *pool);

/* Promises pages, so that taking them cannot fail. Only this can move the pool, and only when it is too small. */
motet_status motet_pool_reserve(motet_stack *stack, motet_pool *pool, int n_pages, motet_error *err);
void motet_pool_unreserve(motet_stack *stack, motet_pool *pool, int n_pages);

/* The lowest free page, which keeps the span that a mask covers short. */
int32_t motet_pool_take(motet_pool *pool);
void motet_pool_give_back(const motet_stack *stack, motet_pool *pool, int32_t page);
void motet_pool_copy_page(const motet_stack *stack, const motet_pool *pool, int32_t from, int32_t to);
/* A cell that is in no page, and holds zeros: what a convolution sees before a sequence begins. */
int32_t motet_pool_zero_cell(const motet_pool *pool);
