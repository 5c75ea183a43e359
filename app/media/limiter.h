/* A look-ahead limiter for streams. No sample that it gives passes the ceiling. Away from peaks it changes nothing, and
 * its output does not depend on how the input is cut up. All channels share one gain, which keeps the stereo image. */
#pragma once

#include <stdbool.h>

typedef struct limiter limiter;

limiter *limiter_new(int n_channels, int rate_hz, float ceiling);
/* Takes one frame, and says whether it gave an earlier one. At the end of the stream, pass NULL until it gives none. */
bool limiter_step(limiter *limit, const float *in, float *out);
void limiter_free(limiter *limit);
