#include "weights/source.h"

#include "base/hash.h"
#include "weights/packed.h"

#include <gguf.h>
#include <inttypes.h>
#include <stdio.h>

/* The largest tokenizers are about 35 MB. */
static const size_t SIDE_FILE_LIMIT = (size_t)256 << 20;

motet_status motet_source_new(const char *path, motet_source **source, motet_error *err)
{
    *source = motet_alloc(1, sizeof **source);
    if (*source && ((*source)->path = motet_format("%s", path))) return MOTET_OK;
    motet_free(*source);
    *source = NULL;
    return MOTET_OUT_OF_MEMORY(err);
}

static void free_side_file(motet_side_file *side)
{
    motet_free(side->key);
    motet_free(side->origin);
    motet_free(side->bytes);
    json_decref(side->json);
}

void motet_source_free(motet_source *source)
{
    if (!source) return;
    for (size_t i = 0; i < source->files.count; i++) motet_file_close(source->files.items[i]);
    for (size_t i = 0; i < source->tensors.count; i++) motet_free(source->tensors.items[i].name);
    for (size_t i = 0; i < source->side_files.count; i++) free_side_file(&source->side_files.items[i]);
    gguf_free(source->gguf);
    motet_free(source->files.items);
    motet_free(source->tensors.items);
    motet_free(source->side_files.items);
    motet_free(source->path);
    motet_free(source);
}

const char *motet_source_format_name(const motet_source *source)
{
    static const char *const names[] = {"safetensors", "llama.cpp GGUF", "audio.cpp GGUF", "Motet GGUF"};
    return names[source->format];
}

motet_status motet_source_add_file(motet_source *source, motet_file *file, motet_error *err)
{
    if (MOTET_PUSH(source->files, file)) return MOTET_OK;
    motet_file_close(file);
    return MOTET_OUT_OF_MEMORY(err);
}

/* Where by_name has this name's number, or the empty slot where it would go. */
static size_t slot_of(const motet_source *source, const char *name)
{
    for (uint64_t at = motet_hash_text(0, name);; at++) {
        size_t slot = at % MOTET_COUNT(source->by_name), number = source->by_name[slot];
        if (!number || strcmp(source->tensors.items[number - 1].name, name) == 0) return slot;
    }
}

motet_status motet_source_add_tensor(motet_source *source, const char *prefix, const motet_stored *stored,
                                     uint64_t n_bytes, motet_error *err)
{
    const motet_file *file = stored->file;
    if (source->tensors.count == MOTET_MAX_TENSORS)
        return MOTET_FAIL(err, MOTET_BAD_MODEL, "%s passes the limit of %d tensors; is it the right file?", file->path,
                          MOTET_MAX_TENSORS);
    if (stored->offset > file->n_bytes || n_bytes > file->n_bytes - stored->offset)
        return MOTET_FAIL(err, MOTET_BAD_MODEL,
                          "%s is truncated: it has %" PRIu64 " bytes, and tensor %s needs %" PRIu64
                          "; download or convert it again",
                          file->path, file->n_bytes, stored->name, stored->offset + n_bytes);
    motet_stored copy = *stored;
    copy.name = motet_format("%s%s", prefix, stored->name);
    if (copy.name && source->format == MOTET_FORMAT_MOTET) motet_packed_recognise(&copy);
    if (!copy.name || !MOTET_PUSH(source->tensors, copy)) {
        motet_free(copy.name);
        return MOTET_OUT_OF_MEMORY(err);
    }
    uint16_t *number = &source->by_name[slot_of(source, copy.name)];
    if (!*number) *number = (uint16_t)source->tensors.count;
    return MOTET_OK;
}

motet_status motet_source_add_bytes(motet_source *source, const char *key, const char *origin, const void *bytes,
                                    size_t n_bytes, motet_error *err)
{
    /* Windows editors put a byte-order mark before a config that they save. */
    size_t mark = n_bytes >= 3 && memcmp(bytes, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
    motet_side_file side = {.key = motet_format("%s", key), .origin = motet_format("%s", origin)};
    side.n_bytes = n_bytes - mark;
    side.bytes = motet_copy((const char *)bytes + mark, side.n_bytes);
    if (side.key && side.origin && side.bytes && MOTET_PUSH(source->side_files, side)) return MOTET_OK;
    free_side_file(&side);
    return MOTET_OUT_OF_MEMORY(err);
}

motet_status motet_source_add_side_file(motet_source *source, const char *key, const char *folder, const char *name,
                                        bool needed, motet_error *err)
{
    char *path = motet_format("%s/%s", folder, name), *bytes = NULL;
    if (!path) return MOTET_OUT_OF_MEMORY(err);
    motet_file *file = NULL;
    motet_status status = MOTET_OK;
    if (motet_path_kind_of(path) != MOTET_PATH_NONE) {
        status = motet_file_open(path, &file, err);
        if (status == MOTET_OK) status = motet_file_read_all(file, SIDE_FILE_LIMIT, &bytes, err);
        if (status == MOTET_OK) status = motet_source_add_bytes(source, key, path, bytes, file->n_bytes, err);
    } else if (needed) {
        status = MOTET_FAIL(err, MOTET_BAD_MODEL, "%s is missing; download the model again", path);
    }
    motet_free(bytes);
    motet_file_close(file);
    motet_free(path);
    return status;
}

motet_stored *motet_source_tensor(const motet_source *source, const char *name)
{
    size_t number = source->by_name[slot_of(source, name)];
    return number ? &source->tensors.items[number - 1] : NULL;
}

motet_side_file *motet_source_side_file(const motet_source *source, const char *key)
{
    for (size_t i = 0; i < source->side_files.count; i++)
        if (strcmp(source->side_files.items[i].key, key) == 0) return &source->side_files.items[i];
    return NULL;
}

motet_status motet_source_json(const motet_source *source, const char *key, const json_t **json, motet_error *err)
{
    *json = NULL;
    motet_side_file *side = motet_source_side_file(source, key);
    if (!side) return MOTET_FAIL(err, MOTET_BAD_MODEL, "%s has no %s; download the model again", source->path, key);
    json_error_t why = {.text = "expected an object"};
    /* As reals, because configs hold numbers such as model_max_length that pass 64 bits. */
    if (!side->json)
        MOTET_TRY(motet_json_read(side->bytes, side->n_bytes, JSON_DECODE_INT_AS_REAL, &side->json, &why, err));
    if (!json_is_object(side->json))
        return MOTET_FAIL(err, MOTET_BAD_MODEL, "%s is not a JSON object in UTF-8 (line %d: %s); download it again",
                          side->origin, why.line, why.text);
    *json = side->json;
    return MOTET_OK;
}

motet_status motet_folder_model_type(const char *folder, char *type, size_t size, motet_error *err)
{
    motet_source *source;
    const json_t *config = NULL;
    motet_status status = motet_source_new(folder, &source, NULL);
    if (status == MOTET_OK) status = motet_source_add_side_file(source, "config", folder, "config.json", true, NULL);
    if (status == MOTET_OK) status = motet_source_json(source, "config", &config, NULL);
    const char *found = json_string_value(json_object_get(config, "model_type"));
    snprintf(type, size, "%s", found ? found : "");
    motet_source_free(source);
    return status == MOTET_NO_MEMORY ? MOTET_OUT_OF_MEMORY(err) : MOTET_OK;
}

uint64_t motet_source_files_stamp(const motet_source *source)
{
    uint64_t stamp = 0;
    for (size_t i = 0; i < source->files.count; i++) {
        uint64_t of_file = motet_file_stamp(source->files.items[i]);
        stamp = motet_hash(stamp, &of_file, sizeof of_file);
    }
    return stamp;
}

uint64_t motet_source_stamp(const motet_source *source)
{
    uint64_t stamp = motet_source_files_stamp(source);
    for (size_t i = 0; i < source->side_files.count; i++)
        stamp = motet_hash(stamp, source->side_files.items[i].bytes, source->side_files.items[i].n_bytes);
    return stamp;
}

const char *motet_own_name(const char *name)
{
    return strchr(name, '/') ? strchr(name, '/') + 1 : name;
}

bool motet_type_has_floats(enum ggml_type type)
{
    return type == GGML_TYPE_F32 || (type < GGML_TYPE_COUNT && ggml_get_type_traits(type)->to_float);
}

/* Read, not mapped, so that a table of which only some rows are used takes no memory. */
motet_status motet_stored_read(const motet_stored *stored, int64_t first, int64_t count, float *values,
                               motet_error *err)
{
    if (stored->is_packed) return motet_packed_read(stored, first, count, true, values, err);
    enum ggml_type type = stored->type;
    uint64_t offset = stored->offset + ggml_row_size(type, first);
    if (type == GGML_TYPE_F32) return motet_file_read(stored->file, offset, values, count * sizeof(float), err);
    enum { CHUNK = 16384 }; /* A multiple of every block, and no type takes over two bytes a value. */
    _Alignas(32) char bytes[2 * CHUNK];
    for (int64_t done = 0; done < count; done += CHUNK) {
        int64_t n = MOTET_MIN(CHUNK, count - done);
        MOTET_TRY(
            motet_file_read(stored->file, offset + ggml_row_size(type, done), bytes, ggml_row_size(type, n), err));
        ggml_get_type_traits(type)->to_float(bytes, values + done, n);
    }
    return MOTET_OK;
}

motet_status motet_stored_copy(const motet_stored *stored, int64_t first, int64_t count, void *bytes, motet_error *err)
{
    if (stored->is_packed) return motet_packed_read(stored, first, count, false, bytes, err);
    return motet_file_read(stored->file, stored->offset + ggml_row_size(stored->type, first), bytes,
                           ggml_row_size(stored->type, count), err);
}
