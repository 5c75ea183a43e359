/* Converted models in the user's cache: one file for each source, types and packing, replaced when it is stale. */
#include "base/hash.h"
#include "weights/convert.h"
#include "weights/gguf_keys.h"

#include <inttypes.h>

/* Without a cache that can be written, a model up to this size is converted in memory each time. */
static const size_t IN_MEMORY_LIMIT = (size_t)1 << 30;

static char *cache_folder(void)
{
    const char *own = motet_os_env("MOTET_CACHE"), *shared = motet_os_env("XDG_CACHE_HOME");
    if (own) return motet_format("%s", own);
    if (shared) return motet_format("%s/motet", shared);
    return motet_os_env("HOME") ? motet_format("%s/.cache/motet", motet_os_env("HOME")) : NULL;
}

static char *cache_path(const motet_plan *plan, const char *folder, const char *family)
{
    /* Where the weights are, not how the path was typed. Links to files stay, as the hub's cache is made of them. */
    uint64_t key = 0;
    for (size_t i = 0; i < plan->source->files.count; i++) {
        const char *path = plan->source->files.items[i]->path, *slash = strrchr(path, '/');
        char *parent = motet_path_parent(path), *real = parent ? motet_path_real(parent) : NULL;
        key = motet_hash_text(motet_hash_text(key, real ? real : path), slash ? slash + 1 : path);
        motet_free(real);
        motet_free(parent);
    }
    for (size_t i = 0; i < plan->recipes.count; i++) {
        const motet_recipe *recipe = &plan->recipes.items[i];
        key = motet_hash_text(key, ggml_type_name(recipe->type));
        if (recipe->is_packed) key = motet_hash_text(key, recipe->name);
    }
    return motet_format("%s/%s-%s-%016" PRIx64 ".gguf", folder, family, ggml_type_name(plan->stages[0].type), key);
}

/* Takes over the file. */
static motet_status switch_to(motet_plan *plan, motet_file *file, motet_error *err)
{
    motet_source *converted;
    motet_status status = motet_source_new(file->path, &converted, err);
    if (status == MOTET_OK) status = motet_source_add_gguf(converted, file, err);
    else motet_file_close(file);
    int64_t stamp, version;
    if (status == MOTET_OK && motet_gguf_integer(converted->gguf, "motet.source_stamp", &stamp) &&
        motet_gguf_integer(converted->gguf, "motet.version", &version) && version == MOTET_GGUF_VERSION &&
        (uint64_t)stamp == motet_source_stamp(plan->source) && motet_plan_switch(plan, converted))
        return MOTET_OK;
    motet_source_free(converted);
    return status != MOTET_OK ? status
                              : MOTET_FAIL(err, MOTET_IO, "%s has just changed; try again", plan->source->path);
}

static bool fits_in_memory(const motet_plan *plan)
{
    size_t n_bytes = 0;
    for (size_t i = 0; i < plan->recipes.count; i++) n_bytes += motet_recipe_bytes(&plan->recipes.items[i]);
    return n_bytes <= IN_MEMORY_LIMIT;
}

/* `path` is NULL for memory. */
static motet_status convert_to(motet_plan *plan, const motet_converter *converter, const char *path, motet_error *err)
{
    motet_file *file;
    MOTET_TRY(motet_file_create(path, &file, err));
    motet_status status = motet_plan_write(plan, converter, file, err);
    if (status == MOTET_OK && path) status = motet_file_commit(file, err);
    if (status == MOTET_OK) return switch_to(plan, file, err);
    motet_file_close(file);
    return status;
}

static motet_status settle_in_cache(motet_plan *plan, const motet_converter *converter, const char *folder,
                                    motet_error *err)
{
    char *path = cache_path(plan, folder, converter->family);
    if (!path) return MOTET_OUT_OF_MEMORY(err);
    motet_file *cached;
    motet_status status = motet_file_open(path, &cached, NULL);
    if (status == MOTET_OK) status = switch_to(plan, cached, NULL);
    if (status != MOTET_OK) {
        status = motet_folder_make(folder, err);
        if (status == MOTET_OK) status = convert_to(plan, converter, path, err);
    }
    motet_free(path);
    return status;
}

motet_status motet_plan_settle(motet_plan *plan, const motet_converter *converter, motet_error *err)
{
    bool is_in_place = !plan->invented && motet_plan_is_in_place(plan);
    bool packs = (!is_in_place || plan->prefers_packed) && motet_plan_pack(plan);
    if (is_in_place && !packs) return MOTET_OK;
    if (plan->invented) return convert_to(plan, converter, NULL, err);
    char *folder = cache_folder();
    motet_status status = folder ? settle_in_cache(plan, converter, folder, err)
                                 : MOTET_FAIL(err, MOTET_IO, "neither MOTET_CACHE nor HOME is set");
    motet_free(folder);
    if (status != MOTET_IO) return status;
    if (fits_in_memory(plan)) return convert_to(plan, converter, NULL, err);
    motet_error_prefix(err, "converting into the cache (set MOTET_CACHE to move it)");
    return status;
}
