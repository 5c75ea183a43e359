#include "media/sample_ring.h"

#include "util/util.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

struct sample_ring {
    _Atomic uint64_t n_put, n_taken, n_cleared; /* Since the start. */
    size_t capacity;
    float samples[];
};

sample_ring *ring_new(size_t capacity)
{
    sample_ring *ring = zeroed(1, sizeof *ring + capacity * sizeof(float));
    ring->capacity = capacity;
    return ring;
}

/* A division for each sample would cost more than decoding it. */
static size_t after(const sample_ring *ring, size_t at)
{
    return at + 1 < ring->capacity ? at + 1 : 0;
}

size_t ring_put(sample_ring *ring, const float *samples, size_t n_samples)
{
    uint64_t end = ring->n_put;
    size_t room = ring->capacity - (size_t)(end - ring->n_taken), n = n_samples < room ? n_samples : room;
    for (size_t i = 0, at = end % ring->capacity; i < n; i++, at = after(ring, at)) ring->samples[at] = samples[i];
    ring->n_put = end + n;
    return n;
}

static uint64_t oldest(sample_ring *ring)
{
    uint64_t n_taken = ring->n_taken, n_cleared = ring->n_cleared;
    return n_taken > n_cleared ? n_taken : n_cleared;
}

size_t ring_take(sample_ring *ring, float *samples, size_t capacity)
{
    uint64_t start = oldest(ring);
    size_t count = (size_t)(ring->n_put - start), n = capacity < count ? capacity : count;
    for (size_t i = 0, at = start % ring->capacity; i < n; i++, at = after(ring, at)) samples[i] = ring->samples[at];
    ring->n_taken = start + n;
    return n;
}

size_t ring_count(sample_ring *ring)
{
    uint64_t start = oldest(ring);
    return (size_t)(ring->n_put - start);
}

void ring_clear(sample_ring *ring)
{
    ring->n_cleared = ring->n_put;
}

void ring_free(sample_ring *ring)
{
    free(ring);
}

void ring_pause(void)
{
    nanosleep(&(struct timespec){.tv_nsec = 3000000}, NULL);
}
