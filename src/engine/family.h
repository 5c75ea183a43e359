/* What a model family gives the engine, and what it may ask of it. */
#pragma once

#include "engine/inbox.h"
#include "engine/params.h"
#include "stack/pass.h"
#include "stack/weigh.h"
#include "text/tokenizer.h"
#include "weights/record.h"
#include "weights/weights.h"

#include <stdatomic.h>

/* ---- Jobs ---- */

/* What a job will take at its peak. */
typedef struct {
    bool uses[MOTET_STAGES]; /* Their weights. */
    motet_footprint stages[MOTET_STAGES];
} motet_needs;

/* How a job takes less memory, and more time. */
typedef struct {
    bool takes_turns; /* One stage is resident at a time. */
    int n_at_once;    /* Takes; 0 for them all. */
} motet_economy;

/* A usual request, whose memory `motet inspect` gives, has the defaults and a prompt of this many rows. */
enum { MOTET_USUAL_PROMPT = 1024 };

/* A job is a state machine. In each slice the engine calls `advance` until it returns without asking for a pass. Jobs
 * go through their slices side by side, so those that do the same thing share every pass. */
typedef struct {
    const char *name;
    /* Checks the request and makes job->state. Computes nothing. */
    motet_status (*start)(motet_job *job, motet_error *err);
    /* Takes the weights and the room that the job needs. For lack of memory it is tried again once another job has
     * ended, so it must then hold nothing. */
    motet_status (*reserve)(motet_job *job, motet_error *err);
    /* MOTET_DONE at the end. */
    motet_status (*advance)(motet_job *job, motet_error *err);
    /* Frees job->state, however far the job got. */
    void (*stop)(motet_job *job);
    /* Adds up what `reserve` and `advance` will take, and takes nothing. If the job has no state, it stands for a usual
     * request, and the model may not be loaded. NULL only for a benchmark. */
    motet_status (*weigh)(const motet_job *job, motet_needs *needs, motet_error *err);
    /* Moves job->economy on to the next that takes less; false after the last. NULL if there is only one way. */
    bool (*economise)(motet_job *job);
} motet_task;

/* Rows for a stack or else a head. They stay the job's, and must last until `advance` is called again. With no rows,
 * the job sits that pass out and stays in step with the others. */
typedef struct {
    motet_stack *stack;
    const motet_head *head;
    const motet_row *rows;
    size_t n_rows;
    motet_head_range next; /* For a stack: those that its states will go to, if the job knows. See motet_foresight. */
} motet_request;

typedef struct {
    motet_event event;
    size_t payload_at;
} motet_queued_event;

struct motet_job {
    motet_model *model;
    const motet_task *task;
    motet_params *params;
    uint64_t seed;
    motet_trace *trace;
    motet_source *replay;
    motet_image *image; /* The caller's, but a benchmark's own. */
    void *state;
    motet_request request;
    motet_economy economy;
    motet_needs needs;     /* Promised to it. */
    const int *bench_args; /* NULL unless it is a benchmark. */
    motet_inbox inbox;
    atomic_bool is_interrupted;
    bool is_short_of_memory; /* Ends the job once `start` or `advance` returns. */

    /* The rest is the engine's. */
    motet_job *next;
    motet_method method; /* For its request. */
    enum { MOTET_JOB_WAITING, MOTET_JOB_RUNNING, MOTET_JOB_ENDED, MOTET_JOB_READ } phase;
    atomic_bool is_cancelled;
    bool is_in_slice, is_blocked, is_idle, is_held;
    MOTET_LIST(motet_queued_event) events;
    MOTET_LIST(char) payloads;
    size_t n_read;
    motet_event last;
    motet_error error;
};

/* For `weigh`: notes that the stage is used, and gives the footprint to add to. */
motet_footprint *motet_job_claim(const motet_job *job, const motet_stage *stage, motet_needs *needs);
/* The same, and adds a use of the stack. */
motet_status motet_job_weigh_stack(const motet_job *job, const motet_stack *stack, motet_stack_use use,
                                   motet_needs *needs, motet_error *err);
/* Unloads a stage that the job has done with, and lets waiting jobs have its room. */
void motet_job_give_up(motet_job *job, motet_stage *stage);
/* Queues a copy of the event, with its text, codes, samples or mask. */
void motet_job_emit(motet_job *job, motet_event event);
void motet_job_progress(motet_job *job, const char *stage, double done, double total, const char *unit);
void motet_job_notice(motet_job *job, const char *format, ...) MOTET_PRINTF(2);
/* For `advance` to return: it is not called again until the job is fed. */
motet_status motet_job_wait_for_input(motet_job *job);
/* The length of the next stretch to transcribe, which the caller takes from the inbox. It ends at a pause, and if
 * `is_live` at an early one. 0 while the job waits or passes over silence; MOTET_DONE after the last. */
motet_status motet_job_next_stretch(motet_job *job, size_t longest, bool is_live, size_t *length);
/* Takes samples from the inbox, and reports that as progress. */
void motet_job_hear(motet_job *job, size_t n_samples);
/* Tells the user that a transcript lacks its end. `end` counts samples from the first that was fed. */
void motet_job_notice_cut(motet_job *job, uint64_t end, int budget);
/* Fails, naming the stage and a remedy, unless every value is finite. */
motet_status motet_check_finite(const float *values, size_t count, const char *what, const char *setting,
                                motet_error *err);

/* A slice prefills at most this many positions. */
enum { MOTET_PREFILL_ROWS = 256 };

/* ---- Models ---- */

/* Something that the backbone API finds by name. One of stack, head and table is set. */
typedef struct {
    const char *name;
    int index;
    motet_stack *stack;
    const motet_head *head;
    const motet_table *table;
    int n_ids; /* A table's row is the sum for this many ids, each in its own equal share of the table. */
} motet_part;

typedef struct motet_family motet_family;
typedef struct motet_bench_case motet_bench_case;

struct motet_model {
    motet_engine *engine;
    const motet_family *family;
    void *state; /* The family's own struct. */
    motet_weights weights;
    motet_tokenizer *tokenizer;
    int32_t text_vocab;

    motet_model *next; /* Among the engine's, once it is loaded. */
    char *path, *description;
    json_t *sizes, *note;
    MOTET_LIST(motet_part) parts;
    bool is_held[MOTET_STAGES]; /* By the backbone API, until the model is closed. */
};

/* For a family's `plan`. A lack of memory fails the plan. */
void motet_model_add_part(motet_model *model, motet_part part);
void motet_model_add_stack(motet_model *model, motet_stack *stack, int input_width);
void motet_model_add_size(motet_model *model, const char *name, int64_t size);
/* The setting for the codec's stage. A codec's errors are heard, so it follows "weights" only upwards. */
const char *motet_codec_weights(const motet_params *settings);
/* One row of a table that sums over `n_ids`; an id of -1 is left out. Fails if one is outside the table. */
motet_status motet_embed(const motet_table *table, const int32_t *ids, int n_ids, float *row, motet_error *err);

struct motet_image {
    motet_model *model;
    int width, height;
    char *description;
    void *state; /* The family's own struct. */
};

/* ---- Families ---- */

enum { MOTET_FAMILY_TASKS = 4 };

struct motet_family {
    const char *name;
    size_t state_bytes;
    /* `type` is a folder's "model_type" or a GGUF's architecture, and may be "". */
    bool (*claims)(const motet_source *source, const char *type);
    /* Adds the files that belong with the source's path. */
    motet_status (*gather)(motet_source *source, const motet_params *settings, motet_error *err);
    /* Reads the config, declares every tensor, and names the parts and sizes. */
    void (*plan)(motet_model *model, motet_plan *plan, const motet_params *settings);
    /* Frees what `plan` allocated, however far it got. */
    void (*clear)(motet_model *model);
    const motet_task *tasks[MOTET_FAMILY_TASKS];
    const char *mark; /* A tensor that tells this family from others, for messages. */

    /* For a family that listens: motet_model_encode_audio, and the tokens that stand for a row and for a frame. */
    motet_status (*encode_audio)(motet_model *model, const float *samples, size_t n_samples, float **rows,
                                 size_t *n_rows, motet_error *err);
    const char *row_placeholder, *frame_placeholder;

    /* For a family that looks. `new_image` makes the state and the description, and computes nothing. */
    motet_status (*new_image)(motet_image *image, const uint8_t *pixels, const motet_params *settings,
                              motet_error *err);
    motet_status (*image_rows)(motet_image *image, const float **rows, const float **additions, size_t *n_rows,
                               motet_error *err);
    void (*free_image)(motet_image *image);

    struct {
        const char *key, *json;
    } published[4];                     /* The configs of the model that is benchmarked. */
    const motet_bench_case *benchmarks; /* Ends with a NULL name; or is NULL. */
};

extern const motet_family motet_heartmula_family, motet_lfm3_family, motet_instructsam_family, motet_whisper_family,
    motet_text_family;
