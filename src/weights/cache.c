/* Converted models in the user's cache: one file for each source, types and packing, replaced when it is stale. */
#include "weights/cache.h"

#include "base/hash.h"
#include "weights/convert.h"
#include "weights/gguf_keys.h"
#include "weights/packed.h"

#include <inttypes.h>

/* Without a cache that can be written, a model up to this size is converted in memory each time. */
static const size_t IN_MEMORY_LIMIT = (size_t)1 << 30;

static const double WAIT_SECONDS = 0.05;

motet_status motet_cache_folder(char **folder, motet_error *err)
{
    const char *own = motet_os_env("MOTET_CACHE"), *shared = motet_os_env("XDG_CACHE_HOME");
    const char *home = motet_os_env("HOME");
    *folder = NULL;
    if (own) *folder = motet_format("%s", own);
    else if (shared) *folder = motet_format("%s/motet", shared);
    else if (home) *folder = motet_format("%s/.cache/motet", home);
    else return MOTET_FAIL(err, MOTET_IO, "neither MOTET_CACHE nor HOME is set");
    return *folder ? MOTET_OK : MOTET_OUT_OF_MEMORY(err);
}

/* Where the weights are, not how the path was typed. Links to files stay, as the hub's cache is made of them. */
static motet_status place_files(const motet_source *source, motet_names *places, uint64_t *key, motet_error *err)
{
    for (size_t i = 0; i < source->files.count; i++) {
        const char *path = source->files.items[i]->path, *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
        char *parent = motet_path_parent(path), *real = parent ? motet_path_real(parent) : NULL;
        char *place = parent ? motet_format("%s/%s", real ? real : parent, name) : NULL;
        *key = motet_hash_text(motet_hash_text(*key, real ? real : path), name);
        motet_free(real);
        motet_free(parent);
        if (place && MOTET_PUSH(*places, place)) continue;
        motet_free(place);
        return MOTET_OUT_OF_MEMORY(err);
    }
    return MOTET_OK;
}

static char *cache_path(const motet_plan *plan, const char *folder, const char *family, uint64_t key)
{
    for (size_t i = 0; i < plan->recipes.count; i++) {
        const motet_recipe *recipe = &plan->recipes.items[i];
        key = motet_hash_text(key, ggml_type_name(recipe->type));
        if (recipe->is_packed)
            key = motet_hash_text(motet_hash(key, recipe->name, strlen(recipe->name)), MOTET_PACKED_ENDING);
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

/* MOTET_DONE if the cache has nothing there that will do. */
static motet_status take_cached(motet_plan *plan, const char *path, motet_error *err)
{
    motet_file *cached;
    motet_status status = motet_file_open(path, &cached, err);
    if (status == MOTET_OK) status = switch_to(plan, cached, err);
    return status == MOTET_OK || status == MOTET_NO_MEMORY ? status : MOTET_DONE;
}

/* The lock of a process that dies is let go, so whoever waited then converts. */
static motet_status wait_for_turn(const motet_converter *converter, const char *path, motet_file **lock,
                                  motet_error *err)
{
    *lock = NULL;
    char *name = motet_format("%s" MOTET_LOCK_ENDING, path);
    motet_status status = name ? motet_lock_take(name, lock, err) : MOTET_OUT_OF_MEMORY(err);
    while (status == MOTET_OK && !*lock) {
        motet_os_sleep(WAIT_SECONDS);
        status = converter->report && !converter->report(converter->user, "waiting", 0, 0)
                     ? MOTET_FAIL(err, MOTET_CANCELLED, "cancelled")
                     : motet_lock_take(name, lock, err);
    }
    motet_free(name);
    return status == MOTET_IO ? MOTET_OK : status; /* With no lock, the worst is to convert twice. */
}

static motet_status convert_once(motet_plan *plan, const motet_converter *converter, const char *folder,
                                 const char *path, motet_error *err)
{
    motet_file *lock;
    MOTET_TRY(motet_folder_make(folder, err));
    MOTET_TRY(wait_for_turn(converter, path, &lock, err));
    motet_status status = take_cached(plan, path, err);
    if (status == MOTET_DONE) status = convert_to(plan, converter, path, err);
    motet_lock_release(lock);
    return status;
}

static motet_status settle_in_cache(motet_plan *plan, motet_converter converter, motet_error *err)
{
    char *folder, *path = NULL;
    uint64_t key = 0;
    MOTET_TRY(motet_cache_folder(&folder, err));
    motet_status status = place_files(plan->source, &converter.source_files, &key, err);
    if (status == MOTET_OK) {
        path = cache_path(plan, folder, converter.family, key);
        status = path ? take_cached(plan, path, err) : MOTET_OUT_OF_MEMORY(err);
    }
    if (status == MOTET_DONE) status = convert_once(plan, &converter, folder, path, err);
    motet_names_free(&converter.source_files);
    motet_free(path);
    motet_free(folder);
    return status;
}

motet_status motet_plan_settle(motet_plan *plan, const motet_converter *converter, motet_error *err)
{
    if (plan->invented || plan->prefers_packed || !motet_plan_is_in_place(plan)) motet_plan_pack(plan);
    if (plan->invented) return convert_to(plan, converter, NULL, err);
    if (motet_plan_is_in_place(plan)) return MOTET_OK; /* Perhaps only now, if the file is packed itself. */
    motet_status status = settle_in_cache(plan, *converter, err);
    if (status != MOTET_IO) return status;
    if (fits_in_memory(plan)) return convert_to(plan, converter, NULL, err);
    motet_error_prefix(err, "converting into the cache (motet cache lists what is there, and MOTET_CACHE moves it)");
    return status;
}
