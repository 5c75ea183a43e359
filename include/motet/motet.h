/* Motet: run a model's tasks. For the transformer inside a model, see <motet/backbone.h>.
 *
 * Open an engine and a model, fill in a task's parameters, start a job, then step the engine and read the job's events.
 * An engine, with its models and jobs, belongs to one thread at a time. The library never prints, exits or opens a
 * socket. Text is UTF-8. Freeing NULL is allowed. A call that fails sets its outputs to NULL.
 *
 * Later releases may add enum values, parameters, JSON keys, and fields at the end of structs that the library makes.
 * Skip the ones that you do not know. */
#ifndef MOTET_MOTET_H
#define MOTET_MOTET_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#if defined(__GNUC__)
#define MOTET_API __attribute__((visibility("default")))
#else
#define MOTET_API
#endif

typedef enum {
    MOTET_OK,
    MOTET_DONE,      /* Not a failure: nothing is left to do. */
    MOTET_CANCELLED, /* By motet_job_cancel or a progress callback. */
    MOTET_BAD_INPUT, /* The request is wrong. */
    MOTET_BAD_MODEL, /* The model's files are damaged, incomplete or of another family. */
    MOTET_NO_MEMORY,
    MOTET_IO,
    MOTET_FAILED /* The device failed, or computed values that are not finite. */
} motet_status;

/* Written on failure: what went wrong, and what to try. Every call also accepts NULL for it. */
typedef struct {
    char message[1024];
} motet_error;

/* Such as "0.1.0". */
MOTET_API const char *motet_version(void);
/* Frees what a call says is yours. */
MOTET_API void motet_free(void *memory);

/* ---- Parameters ---- */

/* Named values for a task ("sing", "render", "ask", "transcribe", "say", "talk", "segment", "bench"), or settings for
 * an "engine", a "model" or an "image". */
typedef struct motet_params motet_params;

typedef enum {
    MOTET_PARAM_FLAG, /* "true" or "false" */
    MOTET_PARAM_INTEGER,
    MOTET_PARAM_NUMBER,
    MOTET_PARAM_TEXT,
    MOTET_PARAM_CHOICE,
    MOTET_PARAM_PATH,  /* The library opens it: never take one from a stranger. */
    MOTET_PARAM_INTS,  /* Set with motet_params_set_array, from int32_t. */
    MOTET_PARAM_FLOATS /* Likewise, from float. */
} motet_param_type;

typedef struct {
    const char *name;
    motet_param_type type;
    const char *fallback; /* The default, or NULL if the help says what happens without a value. */
    double min, max;      /* Of the value; for text, of its bytes; for an array, of its length. */
    const char *choices;  /* MOTET_PARAM_CHOICE: separated by spaces. */
    const char *help;
} motet_param_info;

/* A task's parameters, from index 0; NULL past the last, or if there is no such task. Never freed. */
MOTET_API const motet_param_info *motet_task_param(const char *task, size_t index);

MOTET_API motet_status motet_params_new(const char *task, motet_params **params, motet_error *err);
/* Fails, naming the range, if there is no such parameter or the value does not fit it. The value is copied. */
MOTET_API motet_status motet_params_set(motet_params *params, const char *name, const char *value, motet_error *err);
/* `type` is MOTET_PARAM_INTS or MOTET_PARAM_FLOATS, and must be the parameter's. The values are copied. */
MOTET_API motet_status motet_params_set_array(motet_params *params, const char *name, motet_param_type type,
                                              const void *values, size_t count, motet_error *err);
/* The value as it was set, else the default, else NULL. Borrowed until it is set again. NULL for an array. */
MOTET_API const char *motet_params_get(const motet_params *params, const char *name);
MOTET_API void motet_params_free(motet_params *params);

/* ---- Engine ---- */

/* Devices, threads, caches and running jobs. */
typedef struct motet_engine motet_engine;

/* Reports slow work outside jobs: converting, checking, benchmarking. While another converts the same model, `what`
 * is "waiting" and the total is 0. Return false to cancel it. */
typedef bool (*motet_progress_fn)(void *user, const char *what, double done, double total);

/* `settings` are for "engine", or NULL for the defaults. */
MOTET_API motet_status motet_engine_new(const motet_params *settings, motet_engine **engine, motet_error *err);
/* JSON with "device" (a name that the "device" setting takes), "description", "threads" and "memory_bytes" (all
 * that the device has). Borrowed. */
MOTET_API const char *motet_engine_describe(const motet_engine *engine);
MOTET_API void motet_engine_on_progress(motet_engine *engine, motet_progress_fn report, void *user);
/* Advances every job by one bounded slice, sharing passes among them. Returns MOTET_DONE when none has work left,
 * which includes those that wait to be fed. A job that fails does not fail the step: its last event says so. */
MOTET_API motet_status motet_engine_step(motet_engine *engine, motet_error *err);
/* Bytes now taken by "weights", "cache" (reserved for keys and values) or "work" (graphs); 0 for any other name. */
MOTET_API size_t motet_engine_memory(const motet_engine *engine, const char *kind);
/* Releases work buffers. Models, sequences and jobs stay. */
MOTET_API void motet_engine_trim(motet_engine *engine);
/* Close the engine's models first. */
MOTET_API void motet_engine_free(motet_engine *engine);

/* ---- Models ---- */

/* In the calls below, `path` is a folder, a GGUF file or "mini", and `settings` are for "model", or NULL. */
typedef struct motet_model motet_model;

/* Checks every tensor's name, type and shape. A source that cannot be mapped as it is gets converted, once, into the
 * user's cache. */
MOTET_API motet_status motet_model_open(motet_engine *engine, const char *path, const motet_params *settings,
                                        motet_model **model, motet_error *err);
/* JSON with "family", "format", "identity" (the same for every conversion of one source), "weights" and, if it has
 * a codec, "codec-weights" (the main types), "tasks" (an array), "tensors", "parameters", "bytes",
 * "resident_bytes" (what its weights take while it runs), "sizes" (an object) and, if users should be told one, "note".
 * Borrowed. */
MOTET_API const char *motet_model_describe(const motet_model *model);
/* Free the model's jobs and sequences first. */
MOTET_API void motet_model_close(motet_model *model);
/* Writes a self-contained GGUF, atomically. */
MOTET_API motet_status motet_model_convert(motet_engine *engine, const char *path, const motet_params *settings,
                                           const char *destination, motet_error *err);
/* Reads every tensor that the model needs, converting nothing, and fails if one is missing, misshapen or not finite.
 * *json is yours: motet_model_describe's keys for the source as it is stored; "types" (tensors of each type); "memory"
 * (by task and then by device, the "peak_bytes" of a usual job and the "least_bytes" that it can do with); and
 * "peak_bytes" (the most of those). */
MOTET_API motet_status motet_model_inspect(motet_engine *engine, const char *path, const motet_params *settings,
                                           char **json, motet_error *err);
/* The same, but quick: it checks names, types and shapes, and reads no tensor whole. */
MOTET_API motet_status motet_model_examine(motet_engine *engine, const char *path, const motet_params *settings,
                                           char **json, motet_error *err);

/* Where converted models are cached, and unless `json` is NULL a list of Motet's own files there. Each has "name",
 * "bytes", "sources" (the files of weights that it was made from, if it says) and "state": "ready", "converting", or
 * "stale" if no run could use it. One that is not converting may be deleted, even in use. Both outputs are yours. */
MOTET_API motet_status motet_cache_list(char **folder, char **json, motet_error *err);

/* ---- Jobs ---- */

typedef struct motet_job motet_job;

typedef enum {
    MOTET_EVENT_START,    /* A take begins: seed. */
    MOTET_EVENT_PROGRESS, /* stage, done, total, unit. */
    MOTET_EVENT_TEXT,     /* text: whole characters. */
    MOTET_EVENT_CODES,    /* codes, n_frames, n_channels. Frames given to the job come first. */
    MOTET_EVENT_AUDIO,    /* samples, n_frames, n_channels, rate_hz. */
    MOTET_EVENT_STOP,     /* A take or a reply has made its last code or token: reason. A song's audio may follow. */
    MOTET_EVENT_DONE,     /* The job's last event: status and, if that is not MOTET_OK, the message in text. */
    MOTET_EVENT_SEGMENT,  /* A stretch of a transcript, whose TEXT events came before: text, start_s, end_s. */
    MOTET_EVENT_THOUGHT,  /* text: the model's reasoning, which is no part of its answer. */
    MOTET_EVENT_NOTICE,   /* text: a sentence that the user should see, such as that old turns were dropped. */
    MOTET_EVENT_PHRASE,   /* Something to segment: phrase, text. Its masks follow; there may be none. */
    MOTET_EVENT_MASK,     /* One instance of a phrase: phrase, slot, score, mask, width, height, box, area. */
    MOTET_EVENT_RECORD    /* Before a reply's STOP, for motet_job_recall_turn: n_frames * n_channels values in codes. */
} motet_event_kind;

typedef struct {
    motet_event_kind kind;
    int take; /* From 0. */
    uint64_t seed;
    const char *text;     /* Ends with a NUL. */
    const int32_t *codes; /* [n_frames][n_channels], a channel being a codebook. */
    const float *samples; /* [n_frames][n_channels]. Not clipped: songs often pass 1. */
    size_t n_frames;
    int n_channels, rate_hz;
    const char *stage;  /* "prompt", "compose", "render", "write", "listen", "speak", "look" or "segment". Stages may
                           alternate. */
    const char *unit;   /* "rows", "s" (of audio, over all takes), "tokens", "characters", "phrases" or "%". */
    double done, total; /* Until a take stops, its total is the most that it may come to; 0 if that is unknown. */
    /* "end" (the model chose to), "limit" (the length allowed), "replay" (the record's end), "interrupted", or "empty"
     * (a turn with nothing to answer). */
    const char *reason;
    motet_status status;
    double start_s, end_s; /* From the first sample fed. */
    int phrase, slot;      /* From 0. A phrase has as many slots as the model's size "slots". */
    double score;
    const uint8_t *mask; /* [height][width], the size of the image: 0 or 1. It may be all 0. */
    int width, height;
    int box[4]; /* The left, top, width and height of the mask's ones, in pixels. */
    size_t area;
    const char *language; /* What a segment was spoken in, such as "en"; NULL if the model does not say. */
} motet_event;

/* Checks the request and queues it; computes nothing. The parameters are copied. Its first step works out its peak
 * memory: it then runs in a way that fits, waits for other jobs, or ends with MOTET_NO_MEMORY. */
MOTET_API motet_status motet_job_start(motet_model *model, const motet_params *params, motet_job **job,
                                       motet_error *err);
/* The job's oldest unread event, or NULL. Borrowed until the next call of this or of motet_engine_step.
 * Unread events are kept, so read them after each step. */
MOTET_API const motet_event *motet_job_next(motet_job *job);
/* Callable from any thread or a signal handler. The next step ends the job with MOTET_CANCELLED. */
MOTET_API void motet_job_cancel(motet_job *job);
/* While a job is held, steps pass over it. It keeps what memory it has, and can still be fed or cancelled. */
MOTET_API void motet_job_hold(motet_job *job, bool is_held);
typedef enum { MOTET_NEEDS_STEP, MOTET_NEEDS_INPUT, MOTET_NEEDS_MEMORY, MOTET_NEEDS_NOTHING } motet_need;
/* What it waits for, held or not. Memory comes when another job ends, and one that has ended needs nothing. */
MOTET_API motet_need motet_job_need(const motet_job *job);
/* Stops the job if it is still running. */
MOTET_API void motet_job_free(motet_job *job);

/* ---- Jobs that listen: "transcribe" and "talk" ---- */

/* Queues mono samples at the model's "input_hz" (16000), in pieces of any size: the results do not depend on it.
 * Refuses them all if one is not finite or is beyond 1e9 in size, or if over two hours would be waiting. */
MOTET_API motet_status motet_job_feed(motet_job *job, const float *samples, size_t n_samples, motet_error *err);
/* Samples that are fed and not yet taken up. To bound memory, feed when motet_engine_step returns MOTET_DONE, or when
 * this is under a minute's worth. */
MOTET_API size_t motet_job_backlog(const motet_job *job);
/* For "talk": the user's turn is the samples since the last one, then `text`, which may be NULL. Its reply ends with a
 * MOTET_EVENT_STOP, after all its audio. Turns may be queued ahead. */
MOTET_API motet_status motet_job_end_turn(motet_job *job, const char *text, motet_error *err);
/* The same for a turn that was answered before, to take up an earlier conversation. It gives no events. The reply is
 * `record`, the values of its MOTET_EVENT_RECORD from this model, or if that is NULL the text `reply`. */
MOTET_API motet_status motet_job_recall_turn(motet_job *job, const char *text, const char *reply, const int32_t *record,
                                             size_t n_values, motet_error *err);
/* For "talk": forgets the samples since the last turn. */
MOTET_API motet_status motet_job_drop_turn(motet_job *job, motet_error *err);
/* Nothing more will come: the job finishes what it has, then ends. For "talk", samples left over are a last turn. */
MOTET_API void motet_job_end_input(motet_job *job);
/* For "talk": the next step cuts the reply that is under way, if there is one, and the conversation goes on from
 * there. Callable from any thread or a signal handler. */
MOTET_API void motet_job_interrupt(motet_job *job);

/* ---- Images, and the "segment" task ---- */

/* A picture, and what a model's encoders have made of it. The first job on it does that work, and later ones reuse it.
 */
typedef struct motet_image motet_image;

enum { MOTET_IMAGE_MAX_PIXELS = 1 << 27, MOTET_IMAGE_MAX_SIDE = 1 << 16 };

/* pixels: [height][width][3], 8-bit RGB as it is displayed; they are not kept. `settings` are for "image", or NULL. */
MOTET_API motet_status motet_image_new(motet_model *model, const uint8_t *pixels, int width, int height,
                                       const motet_params *settings, motet_image **image, motet_error *err);
/* JSON with "width", "height", "tokens", "seen_width" and "seen_height" (the size at which the language model sees it),
 * and "capped" (whether max-image-tokens made that smaller). Borrowed. */
MOTET_API const char *motet_image_describe(const motet_image *image);
/* motet_job_start, for a task that looks at an image. */
MOTET_API motet_status motet_job_start_on(motet_image *image, const motet_params *params, motet_job **job,
                                          motet_error *err);
/* Free its jobs first, and its model after. */
MOTET_API void motet_image_free(motet_image *image);

/* ---- Tokenizers ---- */

typedef struct motet_tokenizer motet_tokenizer;

enum {
    MOTET_TOKENIZE_MARKERS = 1,  /* Match special tokens' names. Never for users' text. */
    MOTET_TOKENIZE_LOWERCASE = 2 /* First lower-case as Python does, which song prompts need. */
};

/* Reads only the tokenizer of a model, a tokenizer.json, or a GGUF that may have no tensors. */
MOTET_API motet_status motet_tokenizer_open(const char *path, motet_tokenizer **tokenizer, motet_error *err);
/* Adds no opening or closing token. *ids is yours. */
MOTET_API motet_status motet_tokenize(const motet_tokenizer *tokenizer, const char *text, size_t n_bytes,
                                      unsigned flags, int32_t **ids, size_t *n_ids, motet_error *err);
/* A token's bytes, which may be part of a character; none for an id with no entry. Borrowed, with no final NUL. */
MOTET_API const char *motet_token_bytes(const motet_tokenizer *tokenizer, int32_t id, size_t *n_bytes);
MOTET_API void motet_tokenizer_close(motet_tokenizer *tokenizer);

/* ---- Benchmark ---- */

/* Times stages on random weights at the published shapes. `params` are for "bench". *json is yours: "limits" has
 * "read_gb_s", "fp32_gflop_s" and "int8_gop_s" (null off the CPU); "results" has, by name, "seconds", "peak_mb",
 * "work_mb", "rate", "rate_unit", "share", "bound" (the limit that the share is of) and "arithmetic_share" (the
 * share if reading took no time). */
MOTET_API motet_status motet_bench(motet_engine *engine, const motet_params *params, char **json, motet_error *err);

#ifdef __cplusplus
}
#endif
#endif
