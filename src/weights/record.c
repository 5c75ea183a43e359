#include "weights/record.h"

#include "weights/derive.h"

#include <inttypes.h>
#include <string.h>

typedef struct {
    motet_trace_kind kind;
    MOTET_LIST(char) bytes;
} traced;

struct motet_trace {
    motet_file *file;
    MOTET_LIST(traced) tensors;
    bool is_short;
};

static int64_t outer_size(const traced *t)
{
    int64_t count = (int64_t)(t->bytes.count / ggml_type_size(t->kind.type));
    for (size_t axis = 0; axis < MOTET_COUNT(t->kind.inner); axis++) count /= MOTET_MAX(t->kind.inner[axis], 1);
    return count;
}

motet_status motet_trace_new(const char *path, motet_trace **trace, motet_error *err)
{
    *trace = NULL;
    if (!path) return MOTET_OK;
    motet_file *file;
    motet_status status = motet_file_create(path, &file, err);
    if (status != MOTET_OK) return status == MOTET_IO ? MOTET_BAD_INPUT : status;
    *trace = motet_alloc(1, sizeof **trace);
    if (*trace) (*trace)->file = file;
    else motet_file_close(file);
    return *trace ? MOTET_OK : MOTET_OUT_OF_MEMORY(err);
}

void motet_trace_add(motet_trace *trace, motet_trace_kind kind, const void *values, size_t count)
{
    if (!trace) return;
    size_t i = 0;
    while (i < trace->tensors.count && strcmp(trace->tensors.items[i].kind.name, kind.name) != 0) i++;
    if (i == trace->tensors.count && !MOTET_PUSH(trace->tensors, (traced){.kind = kind})) trace->is_short = true;
    if (trace->is_short || count == 0) return;
    traced *t = &trace->tensors.items[i];
    size_t n_bytes = count * ggml_type_size(kind.type);
    trace->is_short = !MOTET_RESERVE(t->bytes, n_bytes);
    if (trace->is_short) return;
    memcpy(t->bytes.items + t->bytes.count, values, n_bytes);
    t->bytes.count += n_bytes;
}

void motet_trace_clear(motet_trace *trace, const char *name)
{
    for (size_t i = 0; trace && i < trace->tensors.count; i++)
        if (strcmp(trace->tensors.items[i].kind.name, name) == 0) trace->tensors.items[i].bytes.count = 0;
}

static char *header_text(const motet_trace *trace)
{
    json_t *header = json_object();
    json_int_t offset = 0;
    int n_failed = 0;
    for (size_t i = 0; i < trace->tensors.count; i++) {
        const traced *t = &trace->tensors.items[i];
        json_t *shape = json_array();
        for (size_t axis = 0; axis < MOTET_COUNT(t->kind.inner) && t->kind.inner[axis]; axis++)
            n_failed -= json_array_append_new(shape, json_integer(t->kind.inner[axis]));
        n_failed -= json_array_insert_new(shape, t->kind.transposed, json_integer(outer_size(t)));
        json_int_t end = offset + (json_int_t)t->bytes.count;
        const char *dtype = t->kind.type == GGML_TYPE_F32 ? "F32" : t->kind.type == GGML_TYPE_I32 ? "I32" : "U8";
        n_failed -= json_object_set_new(
            header, t->kind.name,
            json_pack("{s:s, s:o, s:[II]}", "dtype", dtype, "shape", shape, "data_offsets", offset, end));
        offset = end;
    }
    char *text = n_failed ? NULL : motet_json_text(header, JSON_COMPACT);
    json_decref(header);
    return text;
}

static motet_status append(motet_file *file, const void *bytes, size_t n_bytes, motet_error *err)
{
    return motet_file_write(file, file->n_bytes, bytes, n_bytes, err);
}

static motet_status append_tensor(motet_file *file, const traced *t, motet_error *err)
{
    size_t n_bytes = t->bytes.count;
    if (!t->kind.transposed) return append(file, t->bytes.items, n_bytes, err);
    float *turned = motet_alloc(n_bytes, 1);
    if (!turned) return MOTET_OUT_OF_MEMORY(err);
    motet_transpose((const float *)t->bytes.items, outer_size(t), t->kind.inner[0], turned);
    motet_status status = append(file, turned, n_bytes, err);
    motet_free(turned);
    return status;
}

motet_status motet_trace_commit(motet_trace *trace, motet_error *err)
{
    if (!trace) return MOTET_OK;
    char *header = trace->is_short ? NULL : header_text(trace);
    if (!header) return MOTET_OUT_OF_MEMORY(err);
    uint64_t padded = GGML_PAD(strlen(header), 8);
    motet_status status = append(trace->file, &padded, sizeof padded, err);
    if (status == MOTET_OK) status = append(trace->file, header, strlen(header), err);
    if (status == MOTET_OK) status = append(trace->file, "        ", padded - strlen(header), err);
    motet_free(header);
    for (size_t i = 0; i < trace->tensors.count && status == MOTET_OK; i++)
        status = append_tensor(trace->file, &trace->tensors.items[i], err);
    return status == MOTET_OK ? motet_file_commit(trace->file, err) : status;
}

void motet_trace_free(motet_trace *trace)
{
    if (!trace) return;
    for (size_t i = 0; i < trace->tensors.count; i++) motet_free(trace->tensors.items[i].bytes.items);
    motet_free(trace->tensors.items);
    motet_file_close(trace->file);
    motet_free(trace);
}

motet_status motet_replay_open(const char *path, motet_source **replay, motet_error *err)
{
    *replay = NULL;
    if (!path) return MOTET_OK;
    MOTET_TRY(motet_source_new(path, replay, err));
    motet_file *file;
    motet_status status = motet_file_open(path, &file, err);
    if (status == MOTET_OK) status = motet_source_add_safetensors(*replay, file, "", err);
    if (status == MOTET_OK) return status;
    motet_source_free(*replay);
    *replay = NULL;
    return status == MOTET_NO_MEMORY ? status : MOTET_BAD_INPUT;
}

static motet_status read_integers(const motet_stored *stored, int32_t min, int32_t max, int32_t *values,
                                  motet_error *err)
{
    size_t size = ggml_type_size(stored->type);
    MOTET_TRY(motet_file_read(stored->file, stored->offset, values, stored->n_values * size, err));
    for (int64_t i = 0; i < stored->n_values; i++) {
        int64_t value = values[i];
        if (stored->type == GGML_TYPE_I64) memcpy(&value, values + 2 * i, sizeof value);
        if (value < min || value > max)
            return MOTET_FAIL(err, MOTET_BAD_INPUT, "%s: %s holds %" PRId64 ", outside %d to %d; is it of this model?",
                              stored->file->path, stored->name, value, min, max);
        values[i] = (int32_t)value;
    }
    return MOTET_OK;
}

motet_status motet_replay_read(const motet_source *replay, motet_trace_kind kind, int32_t min, int32_t max,
                               motet_choices *choices, motet_error *err)
{
    *choices = (motet_choices){0};
    const motet_stored *stored = replay ? motet_source_tensor(replay, kind.name) : NULL;
    if (!stored) return MOTET_OK;
    bool is_float = kind.type == GGML_TYPE_F32;
    bool fits =
        is_float ? motet_type_has_floats(stored->type) : stored->type == GGML_TYPE_I32 || stored->type == GGML_TYPE_I64;
    fits &= stored->n_dims == 1 + (kind.inner[0] > 0) + (kind.inner[1] > 0);
    for (int axis = 1; fits && axis < stored->n_dims; axis++) fits = stored->shape[axis] == kind.inner[axis - 1];
    if (!fits)
        return MOTET_FAIL(err, MOTET_BAD_INPUT,
                          "%s: %s has another type or shape than this run's; use the model and settings that made it",
                          replay->path, kind.name);
    choices->count = stored->shape[0];
    choices->values = motet_alloc(stored->n_values, MOTET_MAX(ggml_type_size(stored->type), sizeof(float)));
    if (!choices->values) return MOTET_OUT_OF_MEMORY(err);
    return is_float ? motet_stored_read(stored, 0, stored->n_values, choices->values, err)
                    : read_integers(stored, min, max, choices->values, err);
}

motet_status motet_replay_read_tokens(const motet_source *replay, int vocab, motet_choices *tokens, motet_error *err)
{
    MOTET_TRY(motet_replay_read(replay, MOTET_TRACED_TOKENS, 0, vocab - 1, tokens, err));
    bool is_empty = tokens->values && tokens->count == 0;
    return is_empty ? MOTET_FAIL(err, MOTET_BAD_INPUT, "%s records no tokens", replay->path) : MOTET_OK;
}
