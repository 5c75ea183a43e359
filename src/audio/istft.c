#include "audio/istft.h"

#include "base/memory.h"

#include <kiss_fftr.h>
#include <math.h>
#include <string.h>

struct motet_istft {
    int size, hop;
    int64_t n_added;
    float *window, *frame;
    float *sums, *weights; /* Of the windowed frames, and of the squared windows, from the next sample on. */
    kiss_fft_cpx *bins;
    kiss_fftr_cfg fft;
    max_align_t memory[];
};

motet_istft *motet_istft_new(int size, int hop)
{
    size_t fft_bytes = 0, n_floats = 6 * (size_t)size;
    kiss_fftr_alloc(size, 1, NULL, &fft_bytes);
    motet_istft *s = motet_alloc(1, sizeof *s + n_floats * sizeof(float) + fft_bytes);
    if (!s) return NULL;
    s->size = size;
    s->hop = hop;
    s->window = (float *)s->memory;
    s->frame = s->window + size;
    s->sums = s->frame + size;
    s->weights = s->sums + size;
    s->bins = (kiss_fft_cpx *)(s->weights + size);
    s->fft = kiss_fftr_alloc(size, 1, s->window + n_floats, &fft_bytes);
    for (int i = 0; i < size; i++) s->window[i] = (float)(0.5 - 0.5 * cos(2 * M_PI * i / size));
    return s;
}

/* This many samples are dropped at each end, where too few windows overlap. */
static int margin(const motet_istft *s)
{
    return (s->size - s->hop) / 2;
}

static size_t release(const motet_istft *s, int end, float *samples)
{
    int first = (int)MOTET_MIN(MOTET_MAX(margin(s) - s->n_added * s->hop, 0), end);
    for (int i = first; i < end; i++) *samples++ = s->sums[i] / s->weights[i];
    return (size_t)(end - first);
}

static void shift(float *values, int size, int count)
{
    memmove(values, values + count, (size_t)(size - count) * sizeof *values);
    memset(values + size - count, 0, count * sizeof *values);
}

size_t motet_istft_add(motet_istft *s, const float *spectrum, float *samples)
{
    int n_bins = s->size / 2 + 1;
    for (int bin = 0; bin < n_bins; bin++) {
        float magnitude = expf(spectrum[bin]) / (float)s->size, phase = spectrum[n_bins + bin];
        s->bins[bin] = (kiss_fft_cpx){magnitude * cosf(phase), magnitude * sinf(phase)};
    }
    kiss_fftri(s->fft, s->bins, s->frame);
    for (int i = 0; i < s->size; i++) {
        s->sums[i] += s->frame[i] * s->window[i];
        s->weights[i] += s->window[i] * s->window[i];
    }
    size_t n_samples = release(s, s->hop, samples);
    shift(s->sums, s->size, s->hop);
    shift(s->weights, s->size, s->hop);
    s->n_added++;
    return n_samples;
}

size_t motet_istft_flush(motet_istft *s, float *samples)
{
    size_t n_samples = release(s, margin(s), samples);
    shift(s->sums, s->size, s->size);
    shift(s->weights, s->size, s->size);
    s->n_added = 0;
    return n_samples;
}
