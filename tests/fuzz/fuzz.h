/* Fuzz targets, and what they share. docs/building.md says how to run them. */
#pragma once

#include "util/buffer.h"

/* Returns whether the input was accepted and used to the end. A broken promise aborts. */
typedef bool fuzz_fn(const char *bytes, size_t n_bytes);
fuzz_fn fuzz_safetensors, fuzz_gguf, fuzz_config, fuzz_tokenizer, fuzz_npy, fuzz_replay, fuzz_batch, fuzz_request,
    fuzz_media;

typedef struct {
    const char *name;
    fuzz_fn *run;
} fuzz_target;

/* Ends with a NULL name. */
extern const fuzz_target fuzz_targets[];

/* Moves into a new folder, which goes at exit, and leaves no way to a cache, a hub or another program. */
void fuzz_begin(void);

#define PARITY MOTET_TESTS_DIR "/parity/"

/* ---- Promises ---- */

#define REQUIRE(condition) ((condition) ? (void)0 : fuzz_fail(#condition, __FILE__, __LINE__))
_Noreturn void fuzz_fail(const char *promise, const char *file, int line);

/* For calls whose last argument is &fuzz_error: whether it succeeded. A failure must say why. */
extern motet_error fuzz_error;
#define OK(call) (fuzz_error.message[0] = '\0', fuzz_succeeded(call))
bool fuzz_succeeded(motet_status status);

/* ---- Inputs. Most are JSON objects, one after another, and then any bytes. ---- */

/* Moves past the next object and its line break. NULL if there is none. Yours. */
json_t *fuzz_next_json(const char **bytes, size_t *n_bytes);
/* Whether any text in it, taken as a path, could lead out of the scratch folder. */
bool fuzz_leads_outside(json_t *json);

/* ---- Files in the scratch folder ---- */

/* Replaces a file or a link. Zeros follow the bytes, up to `length`. */
void fuzz_write(const char *path, const void *bytes, size_t n_bytes, size_t length);
/* With `header` as its table, and then the bytes. */
void fuzz_write_safetensors(const char *path, const json_t *header, const void *bytes, size_t n_bytes, size_t length);
/* Yours. */
buffer fuzz_read(const char *path);
/* Makes a link, and its folders, in place of whatever is there. */
void fuzz_link(const char *target, const char *path);

/* ---- Models and jobs ---- */

/* On the CPU, with our kernels or with stock ggml, whose graphs are those of a GPU. It stays open. */
motet_engine *fuzz_engine(bool is_stock);
/* The tiny model of "heartmula", "lfm3-audio", "instructsam", "text" or "whisper". It stays open. NULL for others. */
motet_model *fuzz_model(const char *family);
/* A model with random weights. `files` has the JSON of its side files by name; those that it lacks come from `folder`.
 * NULL if that is refused or large. */
motet_model *fuzz_invent(motet_engine *engine, const char *family, const char *folder, const json_t *files,
                         const motet_params *settings);
/* For a task, from a request's keys, which name no file. NULL if they are refused. Yours. */
motet_params *fuzz_params(const char *task, const json_t *request);
/* Gives the job a sound or a picture if it takes one, and up to `n_steps`. Returns whether it ended well. */
bool fuzz_job(motet_model *model, const char *task, const motet_params *params, int n_steps);
/* Runs the least job that the model does, and closes it. It may be NULL. */
bool fuzz_use_and_close(motet_model *model);

enum { FUZZ_STEPS = 48 };
