/* A bounded queue of samples from one thread to another. It takes no lock, so a sound device's thread may use it. */
#pragma once

#include <stddef.h>

typedef struct sample_ring sample_ring;

sample_ring *ring_new(size_t capacity);
/* Each returns how many samples it moved. */
size_t ring_put(sample_ring *ring, const float *samples, size_t n_samples);
size_t ring_take(sample_ring *ring, float *samples, size_t capacity);
/* Either thread may call these two. What is cleared makes room at the next ring_take. */
size_t ring_count(sample_ring *ring);
void ring_clear(sample_ring *ring);
void ring_free(sample_ring *ring);

/* Gives the other thread a moment. */
void ring_pause(void);
