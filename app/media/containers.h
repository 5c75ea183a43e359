/* The few parts of audio containers that libsndfile cannot write as we need them. */
#pragma once

#include "io/output.h"

typedef struct {
    uint8_t *bytes; /* Yours. */
    size_t n_bytes;
} container_header;

/* For 16-bit samples of unknown length. libsndfile writes no WAV to a pipe. */
container_header wav_stream_header(int n_channels, int rate_hz, const char *comment);
/* An ID3v2.4 tag, to go before MP3 frames. libsndfile's own would store the comment as Latin-1. */
container_header id3_header(const char *comment);
/* Renumbers the one stream of a finished Ogg file. libsndfile takes the number from the clock. */
motet_status ogg_set_serial(output_file *file, uint32_t serial, motet_error *err);
