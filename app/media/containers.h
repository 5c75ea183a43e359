/* The few parts of audio containers that libsndfile cannot write as we need them. */
#pragma once

#include "io/output.h"
#include "util/buffer.h"

/* For 16-bit samples of unknown length. libsndfile writes no WAV to a pipe. Yours. */
buffer wav_stream_header(int n_channels, int rate_hz, const char *comment);
/* An ID3v2.4 tag, to go before MP3 frames. libsndfile's own would store the comment as Latin-1. Yours. */
buffer id3_header(const char *comment);
/* Renumbers the one stream of a finished Ogg file. libsndfile takes the number from the clock. */
motet_status ogg_set_serial(output_file *file, uint32_t serial, motet_error *err);
