/* A family's configs: planned, opened, and given a job. The input is an object:
 *
 *   "family"          whose tiny model to start from
 *   "files"           its configs by name, in place of its own
 *   "model", "job"    its settings; and a "task" with its parameters
 *   "stock"           true for ggml's kernels
 *   "invented"        true for random weights of whatever shapes the configs ask for. Otherwise most new sizes would
 *                     stop at the first tensor's shape.
 *   "sizes"           or else, by the start of the tensors' names, new sizes for old: {"model.": {"64": 48}}. That is
 *                     for LFM3-Audio, which takes its sizes from its tensors. */
#include "fuzz.h"

#include "io/files.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_SIZE = 1 << 12, MOST_BYTES = 16 << 20 };

static const struct {
    const char *name, *folder;
} families[] = {{"heartmula", PARITY "heartmula/model"},
                {"lfm3-audio", PARITY "lfm3-audio/model"},
                {"instructsam", PARITY "instructsam/model"},
                {"text", PARITY "text/models/llama"},
                {"whisper", MOTET_TESTS_DIR "/fuzz/whisper"}};

/* Returns the tensor's count of values. */
static double resize(const char *name, json_t *shape, json_t *sizes)
{
    const char *start;
    json_t *changes, *size;
    size_t axis;
    double n_values = 1;
    json_array_foreach (shape, axis, size) {
        char old[24];
        snprintf(old, sizeof old, "%" JSON_INTEGER_FORMAT, json_integer_value(size));
        json_object_foreach (sizes, start, changes) {
            json_t *wanted = strncmp(name, start, strlen(start)) == 0 ? json_object_get(changes, old) : NULL;
            json_int_t n = json_is_integer(wanted) ? json_integer_value(wanted) : -1;
            if (n >= 0 && n <= MOST_SIZE) json_integer_set(size, n);
        }
        n_values *= json_number_value(size);
    }
    return n_values;
}

/* All its tensors are zeros, from the same place. One that passes the file's end is refused. */
static void write_resized(const char *original, const char *path, json_t *sizes)
{
    char start[1 << 16];
    FILE *file = allocated(fopen(original, "rb"));
    size_t n_read = fread(start, 1, sizeof start, file);
    fclose(file);
    const char *name;
    json_t *table = allocated(json_loadb(start + 8, n_read - 8, JSON_DISABLE_EOF_CHECK, NULL)), *entry;
    json_object_del(table, "__metadata__");
    json_object_foreach (table, name, entry) {
        double n_bytes = sizeof(float) * resize(name, json_object_get(entry, "shape"), sizes);
        json_object_update_new(entry, json_pack("{ss s[iI]}", "dtype", "F32", "data_offsets", 0, (json_int_t)n_bytes));
    }
    fuzz_write_safetensors(path, table, "", 0, MOST_BYTES);
    json_decref(table);
}

/* Only files that the model has are written, so the input chooses no path. `inner` is "" or ends with a slash. */
static void mirror(const char *from, const char *to, const char *inner, const json_t *input)
{
    char *folder = path_join(from, inner), **names = folder_names(folder);
    for (char **each = names; *each; each++) {
        char *name = format_text("%s%s%s", inner, *each, strchr(*each, '.') ? "" : "/");
        char *original = path_join(from, name), *path = path_join(to, name);
        json_t *own = json_object_get(json_object_get(input, "files"), name), *sizes = json_object_get(input, "sizes");
        char *text = json_dumps(own, JSON_ENCODE_ANY);
        REQUIRE(make_parents(path));
        if (is_folder(original)) mirror(from, to, name, input);
        else if (text) fuzz_write(path, text, strlen(text), 0);
        else if (sizes && ends_with(name, ".safetensors")) write_resized(original, path, sizes);
        else fuzz_link(original, path);
        void *owned[] = {text, path, original, name};
        for (size_t i = 0; i < COUNT(owned); i++) free(owned[i]);
    }
    folder_names_free(names);
    free(folder);
}

static motet_model *open_model(motet_engine *engine, const json_t *input, const motet_params *settings)
{
    size_t i = 0;
    while (i < COUNT(families) && !same_text(families[i].name, member_text(input, "family"))) i++;
    if (i == COUNT(families)) return NULL;
    if (json_is_true(json_object_get(input, "invented")))
        return fuzz_invent(engine, families[i].name, families[i].folder, json_object_get(input, "files"), settings);
    motet_model *model;
    mirror(families[i].folder, families[i].name, "", input);
    OK(motet_model_open(engine, families[i].name, settings, &model, &fuzz_error));
    return model;
}

bool fuzz_config(const char *bytes, size_t n_bytes)
{
    json_t *input = fuzz_next_json(&bytes, &n_bytes), *job = json_object_get(input, "job");
    const char *task = member_text(job, "task");
    motet_params *settings = fuzz_params("model", json_object_get(input, "model")), *params = fuzz_params(task, job);
    motet_engine *engine = fuzz_engine(json_is_true(json_object_get(input, "stock")));
    motet_model *model = settings && params && !fuzz_leads_outside(input) ? open_model(engine, input, settings) : NULL;
    bool is_well = model && fuzz_job(model, task, params, FUZZ_STEPS);
    motet_model_close(model);
    motet_engine_trim(engine);
    motet_params_free(params);
    motet_params_free(settings);
    json_decref(input);
    return is_well;
}
