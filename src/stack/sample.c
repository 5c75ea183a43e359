#include "stack/sample.h"

#include <math.h>

float motet_largest(const float *values, int32_t count)
{
    enum { LANES = 16 }; /* Apart, so that the compiler may compare them at once. */
    float peaks[LANES], peak = -INFINITY;
    int32_t i = 0;
    for (int lane = 0; lane < LANES; lane++) peaks[lane] = peak;
    for (; i + LANES <= count; i += LANES)
        for (int lane = 0; lane < LANES; lane++)
            peaks[lane] = values[i + lane] > peaks[lane] ? values[i + lane] : peaks[lane];
    for (; i < count; i++) peak = fmaxf(peak, values[i]);
    for (int lane = 0; lane < LANES; lane++) peak = fmaxf(peak, peaks[lane]);
    return peak;
}

float motet_log_total(const float *logits, int32_t count)
{
    /* Most of a vocabulary is so far below the peak that all of it would not change a float. */
    float peak = motet_largest(logits, count), least = peak - 17 - logf((float)count);
    double total = 0;
    for (int32_t i = 0; i < count; i++)
        if (logits[i] > least) total += expf(logits[i] - peak);
    return peak + (float)log(total);
}

/* Keeps the k largest in a heap whose root is their least; most values lose to the root at once. */
static float kth_largest(const float *values, int32_t count, int32_t k, float *heap)
{
    for (int32_t i = 0; i < k; i++) heap[i] = -INFINITY;
    for (int32_t i = 0; i < count; i++) {
        if (values[i] <= heap[0]) continue;
        int32_t at = 0;
        for (int32_t child; (child = 2 * at + 1) < k; at = child) {
            child += child + 1 < k && heap[child + 1] < heap[child];
            if (heap[child] >= values[i]) break;
            heap[at] = heap[child];
        }
        heap[at] = values[i];
    }
    return heap[0];
}

/* The largest of logit + Gumbel noise is a draw from the softmax. Each entry's noise depends on its index alone, so a
 * rounding error changes the choice only in a near tie. */
int32_t motet_sample(const float *logits, int32_t count, motet_sampling sampling, motet_draw draw, float *scratch)
{
    int32_t k = sampling.temperature == 0 ? 1 : sampling.top_k, chosen = 0;
    float least = k > 0 && k < count ? kth_largest(logits, count, k, scratch) : -INFINITY;
    double best = -INFINITY;
    for (int32_t i = 0; i < count; i++) {
        if (logits[i] < least) continue;
        if (sampling.temperature == 0) return i;
        double score = logits[i] - sampling.temperature * log(-log(motet_random_uniform(draw, (uint32_t)i)));
        if (score <= best) continue;
        best = score;
        chosen = i;
    }
    return chosen;
}
