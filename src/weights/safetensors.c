/* Reading safetensors: a length, a JSON table of tensors, then their bytes. */
#include "weights/source.h"

#include <string.h>

static const uint64_t HEADER_LIMIT = 100000000; /* The format's own. */
static const char INDEX[] = "model.safetensors.index.json";

static enum ggml_type type_named(const char *dtype)
{
    static const struct {
        const char *name;
        enum ggml_type type;
    } types[] = {{"F32", GGML_TYPE_F32}, {"F16", GGML_TYPE_F16}, {"BF16", GGML_TYPE_BF16},
                 {"I32", GGML_TYPE_I32}, {"I64", GGML_TYPE_I64}, {"F64", GGML_TYPE_F64}};
    for (size_t i = 0; i < MOTET_COUNT(types); i++)
        if (strcmp(dtype, types[i].name) == 0) return types[i].type;
    return GGML_TYPE_COUNT;
}

static json_int_t count_at(const json_t *list, size_t index)
{
    const json_t *count = json_array_get(list, index);
    return json_is_integer(count) ? json_integer_value(count) : -1;
}

static bool parse_entry(const json_t *entry, motet_stored *stored, uint64_t *n_bytes)
{
    const char *dtype = json_string_value(json_object_get(entry, "dtype"));
    const json_t *shape = json_object_get(entry, "shape"), *offsets = json_object_get(entry, "data_offsets");
    json_int_t begin = count_at(offsets, 0), end = count_at(offsets, 1);
    if (!dtype || json_array_size(offsets) != 2) return false;
    if (!json_is_array(shape) || json_array_size(shape) > MOTET_MAX_DIMS || begin < 0 || end < begin) return false;
    size_t n_values = 1, expected;
    for (; stored->n_dims < (int)json_array_size(shape); stored->n_dims++) {
        json_int_t size = stored->shape[stored->n_dims] = count_at(shape, stored->n_dims);
        if (size < 0 || !motet_multiply(n_values, (size_t)size, &n_values)) return false;
    }
    stored->type = type_named(dtype);
    stored->n_values = (int64_t)n_values;
    stored->offset += (uint64_t)begin;
    *n_bytes = (uint64_t)(end - begin);
    return stored->type == GGML_TYPE_COUNT ||
           (motet_multiply(n_values, ggml_type_size(stored->type), &expected) && expected == *n_bytes);
}

static motet_status read_header(const motet_file *file, json_t **header, uint64_t *data_offset, motet_error *err)
{
    uint64_t length = UINT64_MAX;
    if (file->n_bytes >= sizeof length) MOTET_TRY(motet_file_read(file, 0, &length, sizeof length, err));
    if (memcmp(&length, "version ", sizeof length) == 0)
        return MOTET_FAIL(err, MOTET_BAD_MODEL, "%s is a Git LFS pointer, not weights; run `git lfs pull`", file->path);
    if (file->n_bytes < sizeof length || length > file->n_bytes - sizeof length)
        return MOTET_FAIL(err, MOTET_BAD_MODEL, "%s is truncated in its header, or is not safetensors; get it again",
                          file->path);
    if (length > HEADER_LIMIT)
        return MOTET_FAIL(err, MOTET_BAD_MODEL, "%s has a header over the limit of %d MB; is it the right file?",
                          file->path, (int)(HEADER_LIMIT / 1000000));
    char *text = motet_alloc(length, 1);
    if (!text) return MOTET_OUT_OF_MEMORY(err);
    motet_status status = motet_file_read(file, sizeof length, text, length, err);
    if (status == MOTET_OK) status = motet_json_read(text, length, JSON_REJECT_DUPLICATES, header, NULL, err);
    motet_free(text);
    *data_offset = sizeof length + length;
    if (status == MOTET_OK && !json_is_object(*header))
        return MOTET_FAIL(err, MOTET_BAD_MODEL, "%s has a damaged safetensors header; get it again", file->path);
    return status;
}

motet_status motet_source_add_safetensors(motet_source *source, motet_file *file, const char *prefix, motet_error *err)
{
    MOTET_TRY(motet_source_add_file(source, file, err));
    json_t *header = NULL, *entry;
    uint64_t data_offset = 0, n_bytes;
    const char *name;
    motet_status status = read_header(file, &header, &data_offset, err);
    json_object_foreach (header, name, entry) {
        if (status != MOTET_OK || strcmp(name, "__metadata__") == 0) continue;
        motet_stored stored = {.name = (char *)name, .file = file, .offset = data_offset};
        if (parse_entry(entry, &stored, &n_bytes))
            status = motet_source_add_tensor(source, prefix, &stored, n_bytes, err);
        else
            status = MOTET_FAIL(err, MOTET_BAD_MODEL,
                                "%s: the type, shape and size of tensor %s do not agree; get the file again",
                                file->path, name);
    }
    json_decref(header);
    return status;
}

static motet_status add_shard(motet_source *source, const char *folder, const char *name, const char *prefix,
                              motet_error *err)
{
    char *path = motet_format("%s/%s", folder, name);
    if (!path) return MOTET_OUT_OF_MEMORY(err);
    bool is_open = false;
    for (size_t i = 0; i < source->files.count; i++) is_open |= strcmp(source->files.items[i]->path, path) == 0;
    motet_file *file = NULL;
    motet_status status = MOTET_OK;
    if (motet_path_kind_of(path) == MOTET_PATH_NONE)
        status = MOTET_FAIL(err, MOTET_BAD_MODEL, "%s is missing; download the model again", path);
    else if (!is_open) status = motet_file_open(path, &file, err);
    motet_free(path);
    return file ? motet_source_add_safetensors(source, file, prefix, err) : status;
}

static motet_status add_indexed(motet_source *source, const motet_source *index, const char *prefix, motet_error *err)
{
    const json_t *json;
    MOTET_TRY(motet_source_json(index, INDEX, &json, err));
    const char *name;
    json_t *map = json_object_get(json, "weight_map"), *shard;
    if (json_object_size(map) == 0)
        return MOTET_FAIL(err, MOTET_BAD_MODEL, "%s/%s has no weight_map of tensors; download it again", index->path,
                          INDEX);
    json_object_foreach (map, name, shard) {
        const char *file = json_string_value(shard);
        if (!file || !*file || strchr(file, '/'))
            return MOTET_FAIL(err, MOTET_BAD_MODEL, "%s/%s names no file of its own folder for tensor %s", index->path,
                              INDEX, name);
        motet_status status = add_shard(source, index->path, file, prefix, err);
        if (status == MOTET_OK) continue;
        motet_error_prefix(err, "looking for tensor %s", name);
        return status;
    }
    return MOTET_OK;
}

motet_status motet_source_add_shards(motet_source *source, const char *folder, const char *prefix, motet_error *err)
{
    /* One whole file comes before an index, as in transformers: saving again can leave an old index behind. */
    char *whole = motet_format("%s/model.safetensors", folder);
    motet_source *index = NULL;
    motet_status status = whole ? motet_source_new(folder, &index, err) : MOTET_OUT_OF_MEMORY(err);
    if (status == MOTET_OK && motet_path_kind_of(whole) == MOTET_PATH_NONE)
        status = motet_source_add_side_file(index, INDEX, folder, INDEX, false, err);
    if (status == MOTET_OK)
        status = index->side_files.count ? add_indexed(source, index, prefix, err)
                                         : add_shard(source, folder, "model.safetensors", prefix, err);
    motet_source_free(index);
    motet_free(whole);
    return status;
}
