/* A run's named tensors as safetensors: written as a trace, and read back to replay its choices. */
#pragma once

#include "weights/source.h"

typedef struct motet_trace motet_trace;

/* How a traced tensor is laid out: it grows along its first axis, and `inner` gives the others (0 for none). */
typedef struct {
    const char *name;
    enum ggml_type type; /* F32, I32, or I8 for unsigned bytes */
    int inner[3];
    bool transposed; /* It arrives as [n][inner] and is written as [inner][n]. */
} motet_trace_kind;

#define MOTET_TRACED_PROMPT ((motet_trace_kind){.name = "prompt.ids", .type = GGML_TYPE_I32})
#define MOTET_TRACED_TOKENS ((motet_trace_kind){.name = "tokens", .type = GGML_TYPE_I32})
#define MOTET_TRACED_TEXT_LOGITS(vocab)                                                                                \
    ((motet_trace_kind){.name = "text.logits", .type = GGML_TYPE_F32, .inner = {vocab}})

/* Fails at once if the path cannot be written. With a NULL path there is no trace, and the calls below do nothing. */
motet_status motet_trace_new(const char *path, motet_trace **trace, motet_error *err);
/* Appends `count` values. A lack of memory shows at the commit. */
void motet_trace_add(motet_trace *trace, motet_trace_kind kind, const void *values, size_t count);
/* Empties a tensor. */
void motet_trace_clear(motet_trace *trace, const char *name);
motet_status motet_trace_commit(motet_trace *trace, motet_error *err);
void motet_trace_free(motet_trace *trace);

/* Recorded choices. `values` is NULL if the file has none of that name. */
typedef struct {
    void *values;
    int64_t count; /* Along the first axis. */
} motet_choices;

/* With a NULL path, *replay is NULL. */
motet_status motet_replay_open(const char *path, motet_source **replay, motet_error *err);
/* Integers must be from `min` to `max`. The values are yours. */
motet_status motet_replay_read(const motet_source *replay, motet_trace_kind kind, int32_t min, int32_t max,
                               motet_choices *choices, motet_error *err);
/* MOTET_TRACED_TOKENS, for a task that cannot replay none. */
motet_status motet_replay_read_tokens(const motet_source *replay, int vocab, motet_choices *tokens, motet_error *err);
