#include "media/limiter.h"

#include "util/util.h"

#include <math.h>
#include <stdlib.h>

/* The envelope drops at once to the gain that a frame needs, holds, and then rises. A frame's gain is the envelope's
 * mean over the look-ahead that starts with it: smooth, and never more than the frame needs.
 * Gains are whole numbers, so that their running sum is exact and comes back to unity. */
enum { UNITY = 1 << 24, LOOK_AHEAD_MS = 5, HOLD_MS = 25, RELEASE_MS = 400 };

struct limiter {
    int n_channels, n_ahead, n_hold, rise;
    float ceiling;
    int envelope, hold_left;
    int64_t sum;
    int64_t n_steps, n_in, n_out;
    float *frames;  /* A ring: [n_ahead][n_channels]. */
    int *envelopes; /* A ring: [n_ahead]. */
};

limiter *limiter_new(int n_channels, int rate_hz, float ceiling)
{
    limiter *limit = zeroed(1, sizeof *limit);
    int per_ms = rate_hz > 1000 ? rate_hz / 1000 : 1, n_ahead = LOOK_AHEAD_MS * per_ms;
    *limit = (limiter){.n_channels = n_channels,
                       .n_ahead = n_ahead,
                       .n_hold = HOLD_MS * per_ms,
                       .rise = UNITY / (RELEASE_MS * per_ms),
                       .ceiling = ceiling,
                       .envelope = UNITY,
                       .frames = zeroed((size_t)n_ahead * n_channels, sizeof(float)),
                       .envelopes = zeroed((size_t)n_ahead, sizeof(int))};
    return limit;
}

static void follow(limiter *limit, float peak)
{
    if (limit->hold_left) limit->hold_left--;
    else limit->envelope = limit->envelope < UNITY - limit->rise ? limit->envelope + limit->rise : UNITY;
    if (peak <= limit->ceiling) return;

    int needed = (int)((double)UNITY * limit->ceiling / peak);
    if (needed < limit->envelope) limit->envelope = needed;
    /* Hold, unless the envelope could not rise past this gain before the frame has gone out. */
    if (needed < limit->envelope + limit->rise * limit->n_ahead) limit->hold_left = limit->n_hold;
}

bool limiter_step(limiter *limit, const float *in, float *out)
{
    limit->n_in += in != NULL;
    if (limit->n_out == limit->n_in) return false;
    do {
        int slot = (int)(limit->n_steps++ % limit->n_ahead);
        float peak = 0, *newest = limit->frames + slot * limit->n_channels;
        for (int c = 0; c < limit->n_channels; c++) {
            newest[c] = in ? in[c] : 0;
            if (fabsf(newest[c]) > peak) peak = fabsf(newest[c]);
        }
        follow(limit, peak);
        limit->sum += limit->envelope - limit->envelopes[slot];
        limit->envelopes[slot] = limit->envelope;
    } while (!in && limit->n_steps < limit->n_ahead); /* A stream may be shorter than the look-ahead. */
    if (limit->n_steps < limit->n_ahead) return false;

    const float *oldest = limit->frames + limit->n_out++ % limit->n_ahead * limit->n_channels;
    double gain = (double)limit->sum / ((double)UNITY * limit->n_ahead);
    for (int c = 0; c < limit->n_channels; c++) out[c] = (float)(gain * oldest[c]);
    return true;
}

void limiter_free(limiter *limit)
{
    if (!limit) return;
    free(limit->frames);
    free(limit->envelopes);
    free(limit);
}
