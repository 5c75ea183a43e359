/* A model as it lies on disk: named tensors and small side files, from safetensors folders or a GGUF. */
#pragma once

#include "base/json.h"
#include "base/os.h"

#include <ggml.h>

enum { MOTET_MAX_DIMS = 8, MOTET_MAX_TENSORS = 1 << 15 };

/* A tensor in a file. Its bytes are known to be there. */
typedef struct {
    char *name;
    enum ggml_type type; /* GGML_TYPE_COUNT for one that ggml lacks. */
    int n_dims;
    int64_t shape[MOTET_MAX_DIMS], n_values; /* Outermost first, as PyTorch has it. */
    const motet_file *file;
    uint64_t offset;
    bool used, ignored;
    bool is_packed; /* In the order of the CPU's kernels. */
} motet_stored;

/* A config, a tokenizer or a template. */
typedef struct {
    char *key, *origin; /* What we know it by, and what to call it in messages. */
    char *bytes;
    size_t n_bytes;
    json_t *json; /* Once it has been asked for. */
} motet_side_file;

typedef enum {
    MOTET_FORMAT_FOLDER,
    MOTET_FORMAT_LLAMA_CPP,
    MOTET_FORMAT_AUDIO_CPP,
    MOTET_FORMAT_MOTET
} motet_format_kind;

/* The version of our own GGUF. Readers take every earlier one. */
enum { MOTET_GGUF_VERSION = 1 };

typedef struct {
    char *path;
    motet_format_kind format;
    struct gguf_context *gguf;
    MOTET_LIST(motet_file *) files;
    MOTET_LIST(motet_stored) tensors;
    MOTET_LIST(motet_side_file) side_files;
    uint16_t by_name[2 * MOTET_MAX_TENSORS]; /* A hash table of the tensors' numbers, from 1. */
} motet_source;

/* Empty: a family adds the files of its layout. */
motet_status motet_source_new(const char *path, motet_source **source, motet_error *err);
void motet_source_free(motet_source *source);
const char *motet_source_format_name(const motet_source *source);

/* Takes over the file, also on failure. */
motet_status motet_source_add_file(motet_source *source, motet_file *file, motet_error *err);
/* Checks that the tensor's bytes are in its file, and copies it, named prefix + name. */
motet_status motet_source_add_tensor(motet_source *source, const char *prefix, const motet_stored *stored,
                                     uint64_t n_bytes, motet_error *err);
motet_status motet_source_add_bytes(motet_source *source, const char *key, const char *origin, const void *bytes,
                                    size_t n_bytes, motet_error *err);
/* Reads folder/name, if it is there or `needed`. */
motet_status motet_source_add_side_file(motet_source *source, const char *key, const char *folder, const char *name,
                                        bool needed, motet_error *err);
/* One file, which it takes over; or a folder's, by its index if it has one. */
motet_status motet_source_add_safetensors(motet_source *source, motet_file *file, const char *prefix, motet_error *err);
motet_status motet_source_add_shards(motet_source *source, const char *folder, const char *prefix, motet_error *err);
/* Takes over the file, and sets the format. */
motet_status motet_source_add_gguf(motet_source *source, motet_file *file, motet_error *err);
/* A second GGUF's tensors, and its keys that begin with `prefix`. */
motet_status motet_source_add_partner(motet_source *source, const char *path, const char *prefix, motet_error *err);

/* NULL if there is none. Borrowed until more are added. */
motet_stored *motet_source_tensor(const motet_source *source, const char *name);
motet_side_file *motet_source_side_file(const motet_source *source, const char *key);
/* *json is a borrowed object. */
motet_status motet_source_json(const motet_source *source, const char *key, const json_t **json, motet_error *err);
/* A config.json's "model_type", or "" if the folder has none that can be read. Fails only for lack of memory. */
motet_status motet_folder_model_type(const char *folder, char *type, size_t size, motet_error *err);
/* Changes with any of its files of tensors. */
uint64_t motet_source_files_stamp(const motet_source *source);
/* Changes with any byte that the source would be read from. */
uint64_t motet_source_stamp(const motet_source *source);

/* The part of a tensor's name that is in its file: a family may have put "lm/" or the like before it. */
const char *motet_own_name(const char *name);
bool motet_type_has_floats(enum ggml_type type);
/* Both counts are multiples of the type's block. */
motet_status motet_stored_read(const motet_stored *stored, int64_t first, int64_t count, float *values,
                               motet_error *err);
/* The same values in the stored type, as GGUF orders them. */
motet_status motet_stored_copy(const motet_stored *stored, int64_t first, int64_t count, void *bytes, motet_error *err);
