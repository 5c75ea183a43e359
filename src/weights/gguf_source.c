/* Reading a GGUF as a source: llama.cpp's, audio.cpp's or our own. */
#include "weights/gguf_keys.h"
#include "weights/source.h"

#include <inttypes.h>
#include <string.h>

/* ggml takes quadratic time to copy or remove keys. Models have under a hundred. */
enum { MAX_KEYS = 4096 };

typedef struct {
    const char *bytes;
    uint64_t n_bytes;
} mapping;

static size_t read_mapped(void *user, void *output, uint64_t offset, size_t length)
{
    const mapping *map = user;
    if (offset > map->n_bytes || length > map->n_bytes - offset) return 0;
    /* ggml aborts if the alignment is an array, so the header ends there instead. */
    static const char fatal[] = GGUF_KEY_GENERAL_ALIGNMENT "\x09\0\0";
    if (length == strlen(GGUF_KEY_GENERAL_ALIGNMENT) && sizeof fatal <= map->n_bytes - offset &&
        memcmp(map->bytes + offset, fatal, sizeof fatal) == 0)
        return 0;
    memcpy(output, map->bytes + offset, length);
    return length;
}

static motet_status read_header(motet_source *source, const motet_file *file, motet_error *err)
{
    char magic[4] = {0};
    if (file->n_bytes >= sizeof magic) MOTET_TRY(motet_file_read(file, 0, magic, sizeof magic, err));
    if (memcmp(magic, GGUF_MAGIC, sizeof magic) != 0)
        return MOTET_FAIL(err, MOTET_BAD_MODEL, "%s is not a GGUF file; for safetensors, name the model's folder",
                          file->path);
    const void *bytes;
    MOTET_TRY(motet_file_map(file, &bytes, err));
    mapping map = {bytes, file->n_bytes};
    source->gguf = gguf_init_from_callback(read_mapped, &map, SIZE_MAX, file->n_bytes,
                                           (struct gguf_init_params){.no_alloc = true});
    motet_os_unmap(bytes, file->n_bytes);
    bool is_sound = source->gguf;
    if (is_sound && gguf_get_n_kv(source->gguf) > MAX_KEYS)
        return MOTET_FAIL(err, MOTET_BAD_MODEL, "%s passes the limit of %d keys; is it the right file?", file->path,
                          MAX_KEYS);
    /* ggml reads a key that starts with a NUL, but aborts when it copies one. */
    for (int64_t i = 0; is_sound && i < gguf_get_n_kv(source->gguf); i++) is_sound = *gguf_get_key(source->gguf, i);
    if (is_sound) return MOTET_OK;
    return MOTET_FAIL(err, MOTET_BAD_MODEL, "%s has a truncated or damaged GGUF header; download or convert it again",
                      file->path);
}

static motet_status add_tensors(motet_source *source, const motet_file *file, motet_error *err)
{
    const struct gguf_context *gguf = source->gguf;
    int64_t n_tensors = gguf_get_n_tensors(gguf), long_names = -1;
    size_t n_names = 0;
    /* audio.cpp keeps the true names apart, since many pass the format's 63 bytes. */
    if (motet_gguf_strings(gguf, "audiocpp.tensor_names", &long_names, &n_names) && n_names != (size_t)n_tensors)
        return MOTET_FAIL(err, MOTET_BAD_MODEL, "%s lists %zu names for %" PRId64 " tensors; download it again",
                          file->path, n_names, n_tensors);
    for (int64_t i = 0; i < n_tensors; i++) {
        const char *name = long_names < 0 ? gguf_get_tensor_name(gguf, i) : gguf_get_arr_str(gguf, long_names, i);
        motet_stored stored = {.name = (char *)name, .type = gguf_get_tensor_type(gguf, i), .file = file};
        stored.offset = gguf_get_data_offset(gguf) + gguf_get_tensor_offset(gguf, i);
        const int64_t *ne = gguf_get_tensor_ne(gguf, i);
        stored.n_values = ne[0] * ne[1] * ne[2] * ne[3]; /* ggml has checked for overflow in this order only. */
        for (int axis = GGML_MAX_DIMS - 1; axis >= 0; axis--)
            if (stored.n_dims || ne[axis] != 1 || axis == 0) stored.shape[stored.n_dims++] = ne[axis];
        MOTET_TRY(motet_source_add_tensor(source, "", &stored, gguf_get_tensor_size(gguf, i), err));
    }
    return MOTET_OK;
}

static motet_status add_embedded(motet_source *source, const char *key, const void *bytes, size_t n_bytes,
                                 motet_error *err)
{
    char *origin = motet_format("%s in %s", key, source->path);
    if (!origin) return MOTET_OUT_OF_MEMORY(err);
    motet_status status = motet_source_add_bytes(source, key, origin, bytes, n_bytes, err);
    motet_free(origin);
    return status;
}

static motet_status add_our_side_files(motet_source *source, motet_error *err)
{
    int64_t version = 0;
    if (!motet_gguf_integer(source->gguf, "motet.version", &version) || version < 1 || version > MOTET_GGUF_VERSION)
        return MOTET_FAIL(err, MOTET_BAD_MODEL,
                          "%s is in version %" PRId64 " of Motet's format, and this Motet reads up to %d; update it",
                          source->path, version, MOTET_GGUF_VERSION);
    static const char prefix[] = "motet.file.";
    for (int64_t i = 0; i < gguf_get_n_kv(source->gguf); i++) {
        const char *key = gguf_get_key(source->gguf, i);
        size_t n_bytes;
        if (strncmp(key, prefix, strlen(prefix)) != 0) continue;
        const void *bytes = motet_gguf_array(source->gguf, key, GGUF_TYPE_UINT8, &n_bytes);
        if (bytes) MOTET_TRY(add_embedded(source, key + strlen(prefix), bytes, n_bytes, err));
    }
    return MOTET_OK;
}

/* Their names are keys, never places. */
static motet_status add_audio_cpp_side_files(motet_source *source, motet_error *err)
{
    const struct gguf_context *gguf = source->gguf;
    int64_t names, texts = -1;
    size_t n_files, n_texts = 0, n_offsets = 0, n_bytes = 0;
    if (!motet_gguf_strings(gguf, "audiocpp.embedded_files.names", &names, &n_files)) return MOTET_OK;
    motet_gguf_strings(gguf, "audiocpp.embedded_files.contents", &texts, &n_texts); /* The older form. */
    const uint64_t *offsets = motet_gguf_array(gguf, "audiocpp.embedded_files.offsets", GGUF_TYPE_UINT64, &n_offsets);
    const char *bytes = motet_gguf_array(gguf, "audiocpp.embedded_files.data", GGUF_TYPE_UINT8, &n_bytes);
    for (size_t i = 0; i < n_files; i++) {
        const char *name = gguf_get_arr_str(gguf, names, i);
        if (bytes && n_offsets == n_files + 1 && offsets[i] <= offsets[i + 1] && offsets[i + 1] <= n_bytes) {
            MOTET_TRY(add_embedded(source, name, bytes + offsets[i], offsets[i + 1] - offsets[i], err));
        } else if (n_texts == n_files) {
            const char *text = gguf_get_arr_str(gguf, texts, i);
            MOTET_TRY(add_embedded(source, name, text, strlen(text), err));
        } else {
            return MOTET_FAIL(err, MOTET_BAD_MODEL, "%s: the embedded file %s is damaged; download it again",
                              source->path, name);
        }
    }
    return MOTET_OK;
}

motet_status motet_source_add_gguf(motet_source *source, motet_file *file, motet_error *err)
{
    MOTET_TRY(motet_source_add_file(source, file, err));
    MOTET_TRY(read_header(source, file, err));
    int64_t n_parts;
    if (motet_gguf_integer(source->gguf, "split.count", &n_parts) && n_parts > 1)
        return MOTET_FAIL(err, MOTET_BAD_MODEL,
                          "%s is one of %" PRId64 " parts; join them with llama-gguf-split --merge", file->path,
                          n_parts);
    const char *architecture = motet_gguf_string(source->gguf, "general.architecture");
    source->format = MOTET_FORMAT_LLAMA_CPP;
    if (architecture && strcmp(architecture, "motet") == 0) {
        source->format = MOTET_FORMAT_MOTET;
        MOTET_TRY(add_our_side_files(source, err));
    } else if (architecture && strcmp(architecture, "audiocpp") == 0) {
        source->format = MOTET_FORMAT_AUDIO_CPP;
        MOTET_TRY(add_audio_cpp_side_files(source, err));
    }
    return add_tensors(source, file, err);
}

static motet_status merge(motet_source *source, motet_source *partner, const char *prefix, motet_error *err)
{
    MOTET_TRY(motet_source_add_file(source, partner->files.items[--partner->files.count], err));
    for (size_t i = 0; i < partner->tensors.count; i++)
        MOTET_TRY(motet_source_add_tensor(source, "", &partner->tensors.items[i], 0, err));
    for (int64_t i = gguf_get_n_kv(partner->gguf); i-- > 0;)
        if (strncmp(gguf_get_key(partner->gguf, i), prefix, strlen(prefix)) != 0)
            gguf_remove_key(partner->gguf, gguf_get_key(partner->gguf, i));
    gguf_set_kv(source->gguf, partner->gguf);
    return MOTET_OK;
}

motet_status motet_source_add_partner(motet_source *source, const char *path, const char *prefix, motet_error *err)
{
    motet_source *partner;
    motet_file *file;
    motet_status status = motet_source_new(path, &partner, err);
    if (status == MOTET_OK) status = motet_file_open(path, &file, err);
    if (status == MOTET_OK) status = motet_source_add_gguf(partner, file, err);
    if (status == MOTET_OK) status = merge(source, partner, prefix, err);
    motet_source_free(partner);
    return status;
}
