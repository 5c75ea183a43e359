#include "audio/mel.h"

#include "base/memory.h"

#include <kiss_fftr.h>
#include <math.h>
#include <stdlib.h>

enum { BINS = MOTET_MEL_FRAME / 2 + 1 };

struct motet_mel {
    int n_bands;
    float window[MOTET_MEL_FRAME];
    struct {
        int first, end;
        float weights[BINS];
    } bands[MOTET_MEL_BANDS];
    kiss_fftr_cfg fft;
    max_align_t fft_memory[];
};

/* Slaney's scale is linear up to 15, which is 1 kHz, and then has 27 steps to each factor of 6.4. */
static double edge_hz(int edge, int n_bands)
{
    double top = 15 + 27 * log(MOTET_MEL_HZ / 2000.0) / log(6.4), mel = top * edge / (n_bands + 1);
    return mel < 15 ? 200 * mel / 3 : 1000 * pow(6.4, (mel - 15) / 27);
}

motet_status motet_mel_check(const float *samples, size_t n_samples, size_t n_before, motet_error *err)
{
    const float loudest = 1e9F; /* Far above any sound, and far below where its power would overflow. */
    for (size_t i = 0; i < n_samples; i++)
        if (!(fabsf(samples[i]) <= loudest))
            return MOTET_FAIL(err, MOTET_BAD_INPUT,
                              "the sample at %.3f s is not finite, or is far outside -1 to 1; repair the audio",
                              (double)(n_before + i) / MOTET_MEL_HZ);
    return MOTET_OK;
}

motet_mel *motet_mel_new(int n_bands)
{
    size_t fft_bytes = 0;
    kiss_fftr_alloc(MOTET_MEL_FRAME, 0, NULL, &fft_bytes);
    motet_mel *mel = motet_alloc(1, sizeof *mel + fft_bytes);
    if (!mel) return NULL;
    mel->n_bands = n_bands;
    mel->fft = kiss_fftr_alloc(MOTET_MEL_FRAME, 0, mel->fft_memory, &fft_bytes);
    for (int i = 0; i < MOTET_MEL_FRAME; i++) mel->window[i] = (float)(0.5 - 0.5 * cos(2 * M_PI * i / MOTET_MEL_FRAME));
    for (int band = 0; band < n_bands; band++) {
        double low = edge_hz(band, n_bands), peak = edge_hz(band + 1, n_bands), high = edge_hz(band + 2, n_bands);
        for (int bin = 0; bin < BINS; bin++) {
            double hz = (double)bin * MOTET_MEL_HZ / MOTET_MEL_FRAME;
            double height = fmin((hz - low) / (peak - low), (high - hz) / (high - peak));
            if (hz <= low) mel->bands[band].first = bin + 1;
            if (height > 0) mel->bands[band].end = bin + 1;
            mel->bands[band].weights[bin] = (float)(height * 2 / (high - low));
        }
    }
    return mel;
}

static float level_of(double power)
{
    return (float)((log10(fmax(power, 1e-12)) + 4) / 4);
}

static void compute_frame(motet_mel *mel, float frame[MOTET_MEL_FRAME], float *features)
{
    kiss_fft_cpx spectrum[BINS];
    for (int i = 0; i < MOTET_MEL_FRAME; i++) frame[i] *= mel->window[i];
    kiss_fftr(mel->fft, frame, spectrum);
    for (int band = 0; band < mel->n_bands; band++) {
        double power = 0;
        for (int bin = mel->bands[band].first; bin < mel->bands[band].end; bin++)
            power += mel->bands[band].weights[bin] *
                     ((double)spectrum[bin].r * spectrum[bin].r + (double)spectrum[bin].i * spectrum[bin].i);
        features[band] = level_of(power);
    }
}

void motet_mel_compute(motet_mel *mel, const float *samples, size_t n_samples, size_t n_frames, float *features)
{
    float frame[MOTET_MEL_FRAME];
    for (size_t start = 0; start < n_frames * MOTET_MEL_HOP; start += MOTET_MEL_HOP, features += mel->n_bands) {
        for (size_t i = 0; i < MOTET_MEL_FRAME; i++) frame[i] = start + i < n_samples ? samples[start + i] : 0;
        compute_frame(mel, frame, features);
    }
}

void motet_mel_compute_centred(motet_mel *mel, const float *samples, size_t n_samples, size_t n_frames, float *features)
{
    float frame[MOTET_MEL_FRAME];
    int64_t last = (int64_t)n_frames * MOTET_MEL_HOP - 1;
    size_t n_heard = 0; /* The features of frames that reach a sample. */
    for (int64_t start = -MOTET_MEL_FRAME / 2; start < (int64_t)n_samples && n_heard < n_frames * mel->n_bands;
         start += MOTET_MEL_HOP, n_heard += mel->n_bands) {
        for (int i = 0; i < MOTET_MEL_FRAME; i++) {
            int64_t at = last - llabs(last - llabs(start + i));
            frame[i] = at < (int64_t)n_samples ? samples[at] : 0;
        }
        compute_frame(mel, frame, features + n_heard);
    }
    float least = level_of(1e-10);
    for (size_t i = 0; i < n_heard; i++) least = MOTET_MAX(least, features[i] - 2);
    for (size_t i = 0; i < n_frames * mel->n_bands; i++)
        features[i] = i < n_heard ? MOTET_MAX(features[i], least) : least;
}
