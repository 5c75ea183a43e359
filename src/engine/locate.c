/* From what a user names to a source, its family and its tokenizer. */
#include "engine/engine.h"
#include "weights/gguf_keys.h"

#include <stdio.h>
#include <string.h>

const motet_family *const motet_families[] = {&motet_heartmula_family,   &motet_whisper_family, &motet_lfm3_family,
                                              &motet_instructsam_family, &motet_text_family,    NULL};

/* Beside the code in a build folder; one up from bin/ or lib/ when it is installed. */
static motet_status find_miniature(motet_source **source, motet_error *err)
{
    static const char *const places[] = {"share/motet/mini", "../share/motet/mini", "../../share/motet/mini"};
    char folder[MOTET_PATH_BYTES], path[MOTET_PATH_BYTES + 32];
    bool is_known = motet_os_folder_of(places, folder);
    for (size_t i = 0; is_known && i < MOTET_COUNT(places); i++) {
        snprintf(path, sizeof path, "%s/%s", folder, places[i]);
        if (motet_path_kind_of(path) == MOTET_PATH_NONE) continue;
        char *real = motet_path_real(path);
        motet_status status = motet_source_new(real ? real : path, source, err);
        motet_free(real);
        return status;
    }
    return MOTET_FAIL(err, MOTET_BAD_MODEL,
                      "the miniature is not in share/motet/mini beside Motet; name models/mini from Motet's source "
                      "instead");
}

static motet_status new_source(const char *path, motet_source **source, motet_error *err)
{
    *source = NULL;
    if (path && strcmp(path, "mini") == 0) return find_miniature(source, err);
    if (!path || motet_path_kind_of(path) == MOTET_PATH_NONE)
        return MOTET_FAIL(err, MOTET_BAD_INPUT,
                          "there is no file or folder \"%s\"; name a model's folder, a GGUF file, or mini",
                          path ? path : "");
    return motet_source_new(path, source, err);
}

static motet_status add_gguf(motet_source *source, motet_error *err)
{
    motet_file *file;
    MOTET_TRY(motet_file_open(source->path, &file, err));
    return motet_source_add_gguf(source, file, err);
}

static motet_status identify(motet_source *source, const motet_family **family, motet_error *err)
{
    char type[64] = "";
    if (motet_path_kind_of(source->path) == MOTET_PATH_FOLDER) {
        MOTET_TRY(motet_folder_model_type(source->path, type, sizeof type, err));
    } else {
        MOTET_TRY(add_gguf(source, err));
        const char *key = source->format == MOTET_FORMAT_MOTET ? "motet.family" : "general.architecture";
        const char *found = motet_gguf_string(source->gguf, key);
        snprintf(type, sizeof type, "%s", found ? found : "");
    }
    for (const motet_family *const *each = motet_families; (*family = *each); each++)
        if (source->format == MOTET_FORMAT_MOTET ? strcmp(type, (*each)->name) == 0 : (*each)->claims(source, type))
            return MOTET_OK;

    if (!source->gguf) {
        const json_t *config; /* For its error, if it is damaged. */
        MOTET_TRY(motet_source_add_side_file(source, "config.json", source->path, "config.json", false, err));
        if (source->side_files.count) MOTET_TRY(motet_source_json(source, "config.json", &config, err));
        if (!*type)
            return MOTET_FAIL(err, MOTET_BAD_MODEL,
                              "%s holds no config.json with a model_type; name a model's folder or a GGUF file",
                              source->path);
        motet_source_add_shards(source, source->path, "", NULL);
    }
    return MOTET_FAIL(err, MOTET_BAD_MODEL,
                      "%s is a model of another family (\"%s\"; first tensor: %s); Motet runs HeartMuLa, LFM3-Audio, "
                      "InstructSAM, Whisper, Llama and Qwen3",
                      source->path, type, source->tensors.count ? source->tensors.items[0].name : "none");
}

motet_status motet_family_task(const motet_family *family, const char *name, const char *path, const motet_task **task,
                               motet_error *err)
{
    const motet_family *able = NULL;
    for (const motet_family *const *each = motet_families; *each; each++) {
        for (size_t i = 0; i < MOTET_FAMILY_TASKS && (*task = (*each)->tasks[i]); i++) {
            if (strcmp((*task)->name, name) != 0) continue;
            if (*each == family) return MOTET_OK;
            able = *each;
        }
    }
    if (!able) return MOTET_FAIL(err, MOTET_BAD_INPUT, "\"%s\" is not a task that a model does", name);
    return MOTET_FAIL(err, MOTET_BAD_MODEL,
                      "%s is a model of the %s family and cannot %s: it has no tensor %s; name one of the %s family",
                      path, family->name, name, able->mark, able->name);
}

motet_status motet_locate(const char *path, const motet_params *settings, motet_source **source,
                          const motet_family **family, motet_error *err)
{
    MOTET_TRY(new_source(path, source, err));
    MOTET_TRY(identify(*source, family, err));
    const char *wanted = motet_params_get(settings, "task");
    const motet_task *task;
    if (wanted) MOTET_TRY(motet_family_task(*family, wanted, (*source)->path, &task, err));
    return (*family)->gather(*source, settings, err);
}

motet_status motet_source_tokenizer(const motet_source *source, motet_tokenizer **tokenizer, motet_error *err)
{
    const motet_side_file *json = motet_source_side_file(source, "tokenizer.json");
    if (json) return motet_tokenizer_from_json(json->bytes, json->n_bytes, json->origin, tokenizer, err);
    const motet_side_file *vocab = motet_source_side_file(source, "vocab.json");
    const motet_side_file *merges = motet_source_side_file(source, "merges.txt");
    if (vocab && merges) return motet_tokenizer_from_parts(vocab->bytes, merges->bytes, vocab->origin, tokenizer, err);
    if (source->gguf) return motet_tokenizer_from_gguf(source->gguf, source->path, tokenizer, err);
    return MOTET_FAIL(err, MOTET_BAD_MODEL, "%s has no tokenizer.json; download the model again", source->path);
}

static motet_status add_tokenizer_file(motet_source *source, motet_error *err)
{
    const char *path = source->path, *slash = strrchr(path, '/'), *dot = strrchr(path, '.');
    if (motet_path_kind_of(path) == MOTET_PATH_FOLDER)
        return motet_source_add_side_file(source, "tokenizer.json", path, "tokenizer.json", false, err);
    if (!dot || strcmp(dot, ".json") != 0) return add_gguf(source, err);
    char *folder = motet_path_parent(path);
    motet_status status =
        folder ? motet_source_add_side_file(source, "tokenizer.json", folder, slash ? slash + 1 : path, true, err)
               : MOTET_OUT_OF_MEMORY(err);
    motet_free(folder);
    return status;
}

/* A tokenizer that is not in the file or folder itself is wherever the model's family finds it. */
static motet_status widen_to_model(const char *path, motet_source **source, motet_error *err)
{
    if (motet_source_side_file(*source, "tokenizer.json") || (*source)->format == MOTET_FORMAT_LLAMA_CPP)
        return MOTET_OK;
    motet_params *settings;
    motet_source *whole = NULL;
    const motet_family *family;
    MOTET_TRY(motet_params_new("model", &settings, err));
    motet_status status = motet_locate(path, settings, &whole, &family, err);
    motet_source_free(status == MOTET_OK ? *source : whole);
    if (status == MOTET_OK) *source = whole;
    motet_params_free(settings);
    return status == MOTET_NO_MEMORY ? status : MOTET_OK;
}

motet_status motet_tokenizer_open(const char *path, motet_tokenizer **tokenizer, motet_error *err)
{
    *tokenizer = NULL;
    motet_source *source;
    motet_status status = new_source(path, &source, err);
    if (status == MOTET_OK) status = add_tokenizer_file(source, err);
    if (status == MOTET_OK) status = widen_to_model(path, &source, err);
    if (status == MOTET_OK) status = motet_source_tokenizer(source, tokenizer, err);
    motet_source_free(source);
    return status;
}
