/* A streaming inverse short-time Fourier transform with a Hann window. N spectra give exactly N hops of samples. */
#pragma once

#include "base/error.h"

typedef struct motet_istft motet_istft;

/* Both sizes are even, and the hop is at most half the window. NULL if memory is short. Free it with motet_free. */
motet_istft *motet_istft_new(int size, int hop);
/* spectrum: size / 2 + 1 log-magnitudes, then as many phases. Returns how many samples it wrote: at most a hop. */
size_t motet_istft_add(motet_istft *istft, const float *spectrum, float *samples);
/* Writes what was held back, under half a window, and begins afresh. */
size_t motet_istft_flush(motet_istft *istft, float *samples);
