/* Sharing units of work among threads that are not equally fast. Each thread first does its part of half the work. Then
 * whoever is free takes the next part, and each round of parts is half of what is left. */
#pragma once

#include "kernels/kernels.h"

#include <stdatomic.h>

int motet_count_parts(int n_units, int n_threads);
/* Some may be empty. */
motet_span motet_part_of(int n_units, int n_threads, int part);

/* For part = thread at first, and while that is under n_parts. `n_taken` is shared. It begins at 0, and is 0 again once
 * every thread has been given a part too many. */
static inline int motet_next_part(atomic_int *n_taken, int n_parts, int n_threads)
{
    if (n_parts == n_threads) return n_parts;
    int ticket = atomic_fetch_add_explicit(n_taken, 1, memory_order_relaxed);
    if (ticket + 1 == n_parts) atomic_store_explicit(n_taken, 0, memory_order_relaxed);
    return n_threads + ticket;
}
