/* LFM3-Audio: speech or text in; text, speech or both out. Four stacks:
 *
 *   16 kHz -> mel -> subsampler -> ENCODER -> projector -> rows, one every 80 ms
 *   tokens, rows and frames -> BACKBONE -> a token; or, through the DEPTH stack, a frame of codes
 *   frames -> CODEC -> spectra -> 24 kHz */
#pragma once

#include "audio/pauses.h"
#include "engine/work.h"

enum {
    MOTET_SPEECH_CODEBOOKS = 32,
    MOTET_FRAMES_PER_ROW = 8,
    MOTET_ROW_SAMPLES = MOTET_FRAMES_PER_ROW * MOTET_MEL_HOP
};

/* Three 3 x 3 convolutions of stride 2. The first is full; the others are depthwise, each with a 1 x 1 after it. */
typedef struct {
    motet_linear first;        /* [9, channels], time before mel */
    motet_linear depthwise[2]; /* [channels, 9] */
    motet_linear pointwise[2];
    motet_linear out;
} motet_subsampler;

typedef struct {
    motet_subsampler subsampler;
    motet_stack encoder, backbone, depth, codec;
    motet_head projector, text_head, depth_input, code_heads[MOTET_SPEECH_CODEBOOKS], codec_input, spectrum;
    motet_table text, frames, mask, code_rows[MOTET_SPEECH_CODEBOOKS], code_values;
    char code_row_names[MOTET_SPEECH_CODEBOOKS][16];

    int n_codebooks, end_code, n_passes;
    int n_mixed_tokens, n_mixed_frames; /* A spoken reply takes turns at so many of each. */
    double temperature, penalty;
    int top_k, penalty_frames;
    int output_hz, fft_size, fft_hop, steps_per_frame;
} motet_lfm3;

void motet_lfm3_plan(motet_model *model, motet_plan *plan, const motet_params *settings);

extern const motet_task motet_transcribe_task, motet_say_task, motet_talk_task, motet_ask_speech_task;
extern const motet_bench_case motet_speech_benchmarks[];
