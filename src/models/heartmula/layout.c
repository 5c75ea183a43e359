/* Finding the language model, the codec and the tokenizer, in the folders that users have. */
#include "models/heartmula/heartmula.h"

#include <stdio.h>
#include <string.h>

enum { TYPE_BYTES = 32 };

/* The folders in `parent` that hold a model of this type. Names vary, so their configs decide. */
static motet_status list_of_type(const char *parent, const char *type, motet_names *paths, motet_error *err)
{
    motet_names names = {0};
    motet_status status = motet_folder_list(parent, &names, err);
    for (size_t i = 0; i < names.count && status == MOTET_OK; i++) {
        char *path = motet_format("%s/%s", parent, names.items[i]), found[TYPE_BYTES];
        status = path && MOTET_RESERVE(*paths, 1) ? motet_folder_model_type(path, found, sizeof found, err)
                                                  : MOTET_OUT_OF_MEMORY(err);
        if (status == MOTET_OK && strcmp(found, type) == 0) paths->items[paths->count++] = path;
        else motet_free(path);
    }
    motet_names_free(&names);
    return status;
}

static bool has_file(const char *folder, const char *name)
{
    char path[MOTET_PATH_BYTES];
    return snprintf(path, sizeof path, "%s/%s", folder, name) < MOTET_PATH_BYTES &&
           motet_path_kind_of(path) == MOTET_PATH_FILE;
}

bool motet_heartmula_claims(const motet_source *source, const char *type)
{
    if (source->gguf) return motet_source_tensor(source, MOTET_LM_TENSORS "audio_embeddings.weight");
    if (*type) return strcmp(type, "heartmula") == 0 || strcmp(type, "heartcodec") == 0;
    motet_names inside = {0};
    /* If memory is too short to tell, gathering will. */
    bool claims = list_of_type(source->path, "heartmula", &inside, NULL) == MOTET_NO_MEMORY || inside.count ||
                  has_file(source->path, "gen_config.json");
    motet_names_free(&inside);
    return claims;
}

typedef struct {
    const char *type, *usual_name, *config_key, *prefix, *remedy;
} part;

/* The folder of the usual name; or else, unless that name was `asked` for, the only one of the type. */
static motet_status find_part(const char *parent, const part *p, bool asked, char **folder, motet_error *err)
{
    *folder = motet_format("%s/%s", parent, p->usual_name);
    if (!*folder) return MOTET_OUT_OF_MEMORY(err);
    if (motet_path_kind_of(*folder) == MOTET_PATH_FOLDER) return MOTET_OK;
    motet_names found = {0};
    motet_status status = list_of_type(parent, p->type, &found, err);
    if (status == MOTET_OK && found.count == 1 && !asked) {
        motet_free(*folder);
        *folder = found.items[--found.count];
    } else if (status == MOTET_OK) {
        status = MOTET_FAIL(err, MOTET_BAD_MODEL, "%s has no folder %s, and %zu others with a %s model%s%s; %s", parent,
                            p->usual_name, found.count, p->type, found.count ? ", such as " : "",
                            found.count ? found.items[0] : "", p->remedy);
    }
    motet_names_free(&found);
    return status;
}

static motet_status add_part(motet_source *source, const char *named, const char *parent, const part *p, bool asked,
                             motet_error *err)
{
    char *found = NULL;
    motet_status status = named ? MOTET_OK : find_part(parent, p, asked, &found, err);
    const char *folder = named ? named : found;
    if (status == MOTET_OK)
        status = motet_source_add_side_file(source, p->config_key, folder, "config.json", true, err);
    if (status == MOTET_OK) status = motet_source_add_shards(source, folder, p->prefix, err);
    motet_free(found);
    return status;
}

static motet_status add_tokenizer(motet_source *source, const char *named, const char *parent, motet_error *err)
{
    char *own_repo = motet_format("%s/HeartMuLaGen", parent);
    if (!own_repo) return MOTET_OUT_OF_MEMORY(err);
    const char *folder = named                                      ? named
                         : has_file(source->path, "tokenizer.json") ? source->path
                         : has_file(own_repo, "tokenizer.json")     ? own_repo
                                                                    : parent;
    motet_status status = motet_source_add_side_file(source, "tokenizer.json", folder, "tokenizer.json", true, err);
    if (status == MOTET_BAD_MODEL && !named) motet_error_prefix(err, "with no --tokenizer to name its folder");
    if (status == MOTET_OK)
        status = motet_source_add_side_file(source, "gen_config.json", folder, "gen_config.json", true, err);
    motet_free(own_repo);
    return status;
}

static motet_status gather_folders(motet_source *source, const motet_params *settings, const char *parent, bool is_lm,
                                   bool is_codec, motet_error *err)
{
    const char *version = motet_params_get(settings, "version"), *codec = motet_params_get(settings, "codec");
    char lm_name[160];
    snprintf(lm_name, sizeof lm_name, "HeartMuLa-oss-%s", version ? version : "3B");
    const part lm = {"heartmula", lm_name, MOTET_LM_CONFIG, MOTET_LM_TENSORS, "name the language model's own folder"};
    const part decoder = {"heartcodec", "HeartCodec-oss", MOTET_CODEC_CONFIG, MOTET_CODEC_TENSORS,
                          "name its folder with --codec"};
    MOTET_TRY(add_part(source, is_lm ? source->path : NULL, parent, &lm, version && strcmp(version, "3B") != 0, err));
    MOTET_TRY(add_part(source, codec ? codec : is_codec ? source->path : NULL, parent, &decoder, false, err));
    return add_tokenizer(source, motet_params_get(settings, "tokenizer"), parent, err);
}

/* audio.cpp's GGUF may have its side files beside it. */
static motet_status gather_beside(motet_source *source, const char *folder, motet_error *err)
{
    static const char *const keys[] = {"tokenizer.json", "gen_config.json", MOTET_LM_CONFIG, MOTET_CODEC_CONFIG};
    for (size_t i = 0; i < MOTET_COUNT(keys); i++)
        if (!motet_source_side_file(source, keys[i]))
            MOTET_TRY(motet_source_add_side_file(source, keys[i], folder, keys[i], true, err));
    return MOTET_OK;
}

/* The folder that holds a part. A part that is a link has its fellows beside the link, or else beside its target. */
static char *folder_above(const char *path, const char *fellow)
{
    size_t length = strlen(path);
    while (length > 1 && path[length - 1] == '/') length--;
    char *bare = motet_copy(path, length), *typed = bare ? motet_path_parent(bare) : NULL;
    motet_names fellows = {0};
    bool is_short = !typed || list_of_type(typed, fellow, &fellows, NULL) == MOTET_NO_MEMORY;
    char *above = is_short ? NULL : fellows.count ? motet_format("%s", typed) : motet_format("%s/..", bare);
    motet_names_free(&fellows);
    motet_free(typed);
    motet_free(bare);
    return above;
}

motet_status motet_heartmula_gather(motet_source *source, const motet_params *settings, motet_error *err)
{
    if (source->gguf && (motet_params_get(settings, "codec") || motet_params_get(settings, "tokenizer")))
        return MOTET_FAIL(err, MOTET_BAD_INPUT, "%s holds its own codec and tokenizer; name no others", source->path);
    char type[TYPE_BYTES];
    MOTET_TRY(motet_folder_model_type(source->path, type, sizeof type, err));
    bool is_lm = strcmp(type, "heartmula") == 0, is_codec = strcmp(type, "heartcodec") == 0;
    char *parent = source->gguf        ? motet_path_parent(source->path)
                   : is_lm || is_codec ? folder_above(source->path, is_lm ? "heartcodec" : "heartmula")
                                       : motet_format("%s", source->path);
    if (!parent) return MOTET_OUT_OF_MEMORY(err);
    motet_status status = source->gguf ? gather_beside(source, parent, err)
                                       : gather_folders(source, settings, parent, is_lm, is_codec, err);
    motet_free(parent);
    return status;
}
