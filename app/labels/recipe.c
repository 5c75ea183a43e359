#include "labels/recipe.h"

#include "io/files.h"
#include "util/params.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define STAMP "model-files"

static uint64_t stamp_of_file(const char *path)
{
    struct stat info;
    if (stat(path, &info) != 0 || !S_ISREG(info.st_mode)) return 0;
    char *facts =
        format_text("%jd %jd %ld", (intmax_t)info.st_size, (intmax_t)info.st_mtim.tv_sec, info.st_mtim.tv_nsec);
    uint64_t stamp = checksum(facts, strlen(facts));
    free(facts);
    return stamp;
}

/* From the sizes and times of a local model's files. Null if there are none. */
static json_t *stamp_of_model(const char *model)
{
    uint64_t stamp = stamp_of_file(model);
    char **names = folder_names(model);
    for (char **name = names; *name; name++) {
        char *path = path_join(model, *name);
        if (ends_with(path, ".safetensors") || ends_with(path, ".gguf") || ends_with(path, ".json"))
            stamp += stamp_of_file(path);
        free(path);
    }
    folder_names_free(names);
    return stamp ? json_sprintf("%016" PRIx64, stamp) : json_null();
}

static void store(json_t *recipe, const char *table, const motet_params *params, const char *name)
{
    json_object_set_new(recipe, name, param_to_json(params, param_find(table, name)));
}

json_t *recipe_new(const char *model_name, json_t *instructions, json_t *phrases, const motet_params *task,
                   const motet_params *image, const motet_params *model)
{
    json_t *recipe = allocated(json_pack("{sO sO so so}", "instructions", instructions, "phrases", phrases, "model",
                                         text_to_json(model_name), STAMP, stamp_of_model(model_name)));
    store(recipe, "segment", task, "max-tokens");
    store(recipe, "image", image, "max-image-tokens");
    store(recipe, "model", model, "weights");
    store(recipe, "model", model, "codec-weights");
    store(recipe, "model", model, "tokenizer");
    return recipe;
}

/* A model that is at hand goes by its files, wherever they lie. One that is not goes by its name. */
const char *recipe_difference(const json_t *wanted, const json_t *saved)
{
    const char *ignored = member_text(wanted, STAMP) ? "model" : STAMP, *name;
    json_t *value;
    json_object_foreach ((json_t *)wanted, name, value)
        if (!same_text(name, ignored) && !json_equal(value, json_object_get(saved, name))) return name;
    return NULL;
}
