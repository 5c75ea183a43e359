/* HeartMuLa: lyrics and tags -> a language model (a frame of codes every 80 ms) -> a flow transformer (256 latents
 * every 40 ms) -> a scalar decoder (48 kHz stereo). "The reference" is heartlib. */
#pragma once

#include "engine/work.h"
#include "weights/config.h"

enum {
    MOTET_MAX_CODEBOOKS = 32,
    MOTET_FRAME_MS = 80,
    MOTET_SONG_HZ = 48000,
    MOTET_LATENTS_PER_FRAME = 2,
    MOTET_LATENT_WIDTH = 256, /* The left channel's half, then the right's. */
    MOTET_LATENT_SAMPLES = 1920,
    MOTET_TIME_WIDTH = 512,
    MOTET_SCALAR_CONVS = 100
};

typedef struct {
    motet_stack backbone, depth;
    motet_table text, audio, unconditional;
    motet_table depth_inputs[MOTET_MAX_CODEBOOKS]; /* A codebook's embeddings, projected for the depth stack. */
    motet_head heads[MOTET_MAX_CODEBOOKS], style;
    int n_codebooks, audio_vocab, style_width;
    int text_opening, text_closing, first_end_code;
} motet_song_lm;

/* One of the estimator's two stacks. Its input is a 3-tap convolution over x, context, codes and the stage before,
 * kept in parts because only x changes from step to step. */
typedef struct {
    motet_stack stack;
    motet_conv from_x, from_context, from_codes, from_earlier;
    /* Read on the host, to work out each step's shifts, scales and gates. */
    motet_table time_in, time_in_bias, time_out, time_out_bias, modulation, modulation_bias, final_offsets;
    struct {
        motet_table offsets, attention_gain, ffn_gain;
    } * layers;
} motet_flow_stage;

typedef struct {
    motet_table codebooks[MOTET_MAX_CODEBOOKS];
    motet_conv condition; /* The sum of a frame's codebook rows -> what the estimator is given. */
    motet_flow_stage stages[2];
    motet_conv out;
    int n_codebooks, codebook_size;
} motet_flow;

typedef struct {
    motet_conv conv;
    int unfold;                   /* Each output row is this many rows of the next rate. */
    bool opens_unit, closes_unit; /* A residual unit adds its input to its output. */
} motet_scalar_conv;

typedef struct {
    motet_scalar_conv convs[MOTET_SCALAR_CONVS];
    int n_convs;
    int n_behind, n_ahead; /* The latents, beside its own, that a sample depends on. */
} motet_scalar;

typedef struct {
    motet_song_lm lm;
    motet_flow flow;
    motet_scalar scalar;
    motet_stage *codec_stage;
} motet_heartmula;

/* Side files and tensors have the names that audio.cpp's GGUF gives them, wherever they came from. */
#define MOTET_LM_CONFIG "HeartMuLa-oss-3B/config.json"
#define MOTET_CODEC_CONFIG "HeartCodec-oss/config.json"
#define MOTET_LM_TENSORS "mula_weights/"
#define MOTET_CODEC_TENSORS "codec_weights/"

bool motet_heartmula_claims(const motet_source *source, const char *type);
motet_status motet_heartmula_gather(motet_source *source, const motet_params *settings, motet_error *err);

void motet_song_lm_plan(motet_model *model, motet_song_lm *lm, const motet_config *config);
/* `root` begins the names of the codec's tensors. */
void motet_flow_plan(motet_flow *flow, const motet_config *config, const char *root, int n_codebooks);
void motet_scalar_plan(motet_scalar *scalar, const motet_config *config, const char *root);

/* One take's frames: what the composer writes and the renderer reads. */
typedef struct {
    uint64_t seed;
    int32_t *codes; /* [n_most][n_codebooks] */
    int n_frames, n_most;
    bool is_final, is_cut;
} motet_score;

extern const motet_task motet_sing_task, motet_render_task;
extern const motet_bench_case motet_song_benchmarks[];
