#include "kernels/parts.h"

/* The last round leaves no more than a unit for each thread. */
static int count_rounds(int n_units, int n_threads)
{
    int n_rounds = 1;
    while (n_threads > 1 && n_units >> (n_rounds - 1) > n_threads) n_rounds++;
    return n_rounds;
}

int motet_count_parts(int n_units, int n_threads)
{
    return count_rounds(n_units, n_threads) * n_threads;
}

motet_span motet_part_of(int n_units, int n_threads, int part)
{
    int round = part / n_threads, n_left = n_units >> round;
    int count = round + 1 == count_rounds(n_units, n_threads) ? n_left : n_left - n_left / 2;
    motet_span span = motet_span_of(count, part % n_threads, n_threads);
    return (motet_span){n_units - n_left + span.first, n_units - n_left + span.end};
}
