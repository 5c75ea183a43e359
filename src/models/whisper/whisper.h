/* Whisper, which HeartTranscriptor is: an encoder of a fixed window of sound, and a decoder that cross-attends to it.
 */
#pragma once

#include "audio/mel.h"
#include "engine/family.h"
#include "stack/beams.h"
#include "text/languages.h"
#include "weights/config.h"

/* A row of the encoder, and a step between the tokens that are times: 20 ms. */
enum { MOTET_WHISPER_ROW_SAMPLES = 2 * MOTET_MEL_HOP, MOTET_WHISPER_TEMPERATURES = 16, MOTET_WHISPER_BANS = 4096 };

/* A text that is too repetitive or too unlikely is tried again, at the next temperature. */
typedef struct {
    int n_beams, most_tokens, n_temperatures;
    double temperatures[MOTET_WHISPER_TEMPERATURES];
    double most_compression, least_log_probability, most_no_speech;
} motet_whisper_effort;

/* What generation_config.json says. Ids below `end` are text, and those from `first_time` are times. */
typedef struct {
    int vocab, start, end, no_times, first_time, last_opening_time;
    bool is_multilingual, translates;
    int transcribe, translate, languages[MOTET_N_LANGUAGES]; /* -1 for what the model lacks. */
    const motet_language *language;                          /* NULL to detect it. */
    int bans[MOTET_WHISPER_BANS], n_bans, opening_bans[MOTET_WHISPER_BANS], n_opening_bans;
    bool curbs_repeats;
    double length_penalty;
    motet_whisper_effort effort;
} motet_whisper_rules;

typedef struct {
    int n_bands;
    motet_conv stem[2];
    tensor *row_offsets; /* [width, encoder.context] */
    motet_stack encoder, decoder;
    motet_table embeddings, token_offsets;
    motet_head head;
    motet_whisper_rules rules;
} motet_whisper;

void motet_whisper_read_rules(motet_plan *plan, int vocab, motet_whisper_rules *rules);
/* Sets the scores of the tokens that may not follow `ids` to -inf. */
void motet_whisper_ban(const motet_whisper_rules *rules, bool is_timed, const int32_t *ids, int n_ids, float *scores);

/* Encodes a window, a layer in each slice. */
typedef struct {
    motet_mel *mel;
    motet_graph *graph;
    float *values; /* The features, then the rows. */
    int slice;
} motet_whisper_ear;

motet_status motet_whisper_ear_weigh(const motet_whisper *model, motet_footprint *footprint, motet_error *err);
/* Clear it after a failure too. */
motet_status motet_whisper_ear_open(motet_whisper_ear *ear, const motet_whisper *model, motet_error *err);
/* Call it until it gives MOTET_DONE, when `values` holds the rows: [encoder.context][width]. */
motet_status motet_whisper_hear(motet_whisper_ear *ear, motet_job *job, size_t n_samples, motet_error *err);
void motet_whisper_ear_clear(motet_whisper_ear *ear);

extern const motet_task motet_whisper_task;
