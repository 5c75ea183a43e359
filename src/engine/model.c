/* Opening, converting and inspecting models. Each begins by planning one. */
#include "engine/budget.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

void motet_model_add_size(motet_model *model, const char *name, int64_t size)
{
    if (json_object_set_new(model->sizes, name, json_integer(size)) != 0)
        motet_plan_fail(&model->weights.plan, MOTET_NO_MEMORY, "out of memory");
}

void motet_model_add_part(motet_model *model, motet_part part)
{
    if (!MOTET_PUSH(model->parts, part)) motet_plan_fail(&model->weights.plan, MOTET_NO_MEMORY, "out of memory");
}

const char *motet_codec_weights(const motet_params *settings)
{
    const char *own = motet_params_get(settings, "codec-weights"), *all = motet_params_get(settings, "weights");
    return !own && all && (strcmp(all, "f32") == 0 || strcmp(all, "native") == 0) ? all : own;
}

static motet_converter converter_for(const motet_model *model)
{
    const motet_engine *engine = model->engine;
    return (motet_converter){
        .cpu = engine->cpu, .family = model->family->name, .report = engine->report, .user = engine->user};
}

/* Once the model has its source and its family. */
static motet_status plan_model(motet_model *model, const motet_params *settings, motet_error *err)
{
    motet_plan *plan = &model->weights.plan;
    model->path = motet_format("%s", plan->source->path);
    model->state = motet_alloc(1, model->family->state_bytes);
    model->sizes = json_object();
    if (!model->path || !model->state || !model->sizes) return MOTET_OUT_OF_MEMORY(err);
    plan->prefers_packed = motet_param_number(settings, "pack");
    model->weights.low_memory = motet_param_number(settings, "low-memory");
    MOTET_TRY(motet_engine_device(model->engine, NULL, &plan->stages[0].device, err));
    MOTET_TRY(
        motet_engine_device(model->engine, motet_params_get(settings, "codec-device"), &plan->stages[1].device, err));
    model->family->plan(model, plan, settings);
    return motet_plan_finish(plan, err);
}

static motet_status load_tokenizer(motet_model *model, motet_error *err)
{
    MOTET_TRY(motet_source_tokenizer(model->weights.plan.source, &model->tokenizer, err));
    if (motet_tokenizer_size(model->tokenizer) <= model->text_vocab) return MOTET_OK;
    const motet_side_file *json = motet_source_side_file(model->weights.plan.source, "tokenizer.json");
    return MOTET_FAIL(err, MOTET_BAD_MODEL,
                      "%s has %d ids, and the tensor of text embeddings in %s has %d rows; are they of the same model?",
                      json ? json->origin : "the tokenizer", motet_tokenizer_size(model->tokenizer), model->path,
                      model->text_vocab);
}

/* A model that is checked but not loaded. Close it after a failure too. */
static motet_status examine(motet_engine *engine, const char *path, const motet_params *settings, motet_model **model,
                            motet_error *err)
{
    motet_model *m = *model = motet_alloc(1, sizeof *m);
    if (!m) return MOTET_OUT_OF_MEMORY(err);
    m->engine = engine;
    motet_params *filled;
    motet_status status = motet_params_for("model", settings, &filled, err);
    if (status == MOTET_OK) status = motet_locate(path, filled, &m->weights.plan.source, &m->family, err);
    if (status == MOTET_OK) status = plan_model(m, filled, err);
    motet_params_free(filled);
    return status == MOTET_OK ? load_tokenizer(m, err) : status;
}

static json_t *type_name(enum ggml_type type)
{
    char name[32];
    snprintf(name, sizeof name, "%s", ggml_type_name(type));
    for (char *c = name; *c; c++) *c = (char)tolower((unsigned char)*c);
    return json_string(name);
}

/* The type that most of a stage's matrices have: as they are stored, or as they are run. Null for an empty stage. */
static json_t *main_type(const motet_plan *plan, const motet_stage *stage, bool as_stored)
{
    int64_t n_values[GGML_TYPE_COUNT] = {0};
    enum ggml_type most = GGML_TYPE_F32;
    for (const motet_recipe *r = plan->recipes.items; r < plan->recipes.items + plan->recipes.count; r++) {
        if (r->stage != stage || !r->tensor || !r->n_inputs) continue;
        enum ggml_type type = as_stored ? r->inputs[0]->type : r->type;
        n_values[type] += r->width * r->n_rows;
        if (n_values[type] > n_values[most]) most = type;
    }
    return n_values[most] ? type_name(most) : json_null();
}

/* False if memory is short. */
static bool count_type(json_t *counts, enum ggml_type type)
{
    json_t *name = type_name(type);
    const char *key = json_string_value(name);
    bool ok = json_object_set_new(counts, key, json_integer(json_integer_value(json_object_get(counts, key)) + 1)) == 0;
    json_decref(name);
    return ok;
}

static json_int_t resident_bytes(const motet_model *model)
{
    size_t n_bytes = 0;
    for (int i = 0; i < MOTET_STAGES; i++) n_bytes += model->weights.plan.stages[i].n_bytes;
    return (json_int_t)n_bytes;
}

static motet_status describe(motet_model *model, const char *format, bool as_stored, char **text, motet_error *err)
{
    const motet_plan *plan = &model->weights.plan;
    char identity[MOTET_IDENTITY_BYTES];
    MOTET_TRY(motet_plan_identity(plan, identity, err));
    json_t *tasks = json_array(), *types = as_stored ? json_object() : NULL;
    bool is_whole = true;
    for (size_t i = 0; i < MOTET_FAMILY_TASKS && model->family->tasks[i]; i++)
        is_whole &= json_array_append_new(tasks, json_string(model->family->tasks[i]->name)) == 0;
    json_int_t n_tensors = 0, n_values = 0, n_bytes = 0;
    for (size_t i = 0; i < plan->source->tensors.count; i++) {
        const motet_stored *stored = &plan->source->tensors.items[i];
        if (!stored->used) continue;
        n_tensors++;
        n_values += stored->n_values;
        n_bytes += (json_int_t)ggml_row_size(stored->type, stored->n_values);
        if (as_stored) is_whole &= count_type(types, stored->type);
    }
    json_t *json =
        json_pack("{s:s, s:s, s:s, s:o, s:o, s:o, s:I, s:I, s:I, s:I, s:o*, s:O, s:O*}", "family", model->family->name,
                  "format", format, "identity", identity, "weights", main_type(plan, &plan->stages[0], as_stored),
                  "codec-weights", main_type(plan, &plan->stages[1], as_stored), "tasks", tasks, "tensors", n_tensors,
                  "parameters", n_values, "bytes", n_bytes, "resident_bytes", resident_bytes(model), "types", types,
                  "sizes", model->sizes, "note", model->note);
    if (json_is_null(json_object_get(json, "codec-weights"))) json_object_del(json, "codec-weights");
    if (json && as_stored) is_whole &= motet_budget_describe(model, json);
    *text = is_whole ? motet_json_text(json, 0) : NULL;
    json_decref(json);
    return *text ? MOTET_OK : MOTET_OUT_OF_MEMORY(err);
}

/* Loads a model that was planned with this status, or closes it. */
static motet_status load(motet_status status, motet_model **model, motet_error *err)
{
    motet_model *m = *model;
    if (status == MOTET_OK) {
        const char *format = motet_source_format_name(m->weights.plan.source);
        motet_converter converter = converter_for(m);
        status = motet_plan_settle(&m->weights.plan, &converter, err);
        if (status == MOTET_OK) status = motet_weights_bind(&m->weights, err);
        if (status == MOTET_OK) status = describe(m, format, false, &m->description, err);
    }
    if (status == MOTET_OK) {
        m->next = m->engine->models;
        m->engine->models = m;
        return status;
    }
    motet_model_close(m);
    *model = NULL;
    return status;
}

motet_status motet_model_open(motet_engine *engine, const char *path, const motet_params *settings, motet_model **model,
                              motet_error *err)
{
    return load(examine(engine, path, settings, model, err), model, err);
}

motet_status motet_model_invent(motet_engine *engine, const motet_family *family, const motet_bench_case *what,
                                const motet_params *settings, motet_model **model, motet_error *err)
{
    motet_model *m = *model = motet_alloc(1, sizeof *m);
    if (!m) return MOTET_OUT_OF_MEMORY(err);
    *m = (motet_model){.engine = engine, .family = family, .weights.plan.invented = true};
    motet_plan *plan = &m->weights.plan;
    motet_status status = motet_source_new("random weights", &plan->source, err);
    for (size_t i = 0; status == MOTET_OK && i < MOTET_COUNT(family->published) && family->published[i].key; i++) {
        const char *key = family->published[i].key,
                   *json = i == 0 && what->config ? what->config : family->published[i].json;
        status = motet_source_add_bytes(plan->source, key, key, json, strlen(json), err);
    }
    if (status == MOTET_OK) status = plan_model(m, settings, err);
    if (status == MOTET_OK && motet_source_side_file(plan->source, "tokenizer.json")) status = load_tokenizer(m, err);
    for (int i = 0; i < MOTET_STAGES; i++)
        if (what->stage != MOTET_BOTH_STAGES && what->stage != i) plan->stages[i].device = NULL;
    return load(status, model, err);
}

const char *motet_model_describe(const motet_model *model)
{
    return model->description;
}

void motet_model_close(motet_model *model)
{
    if (!model) return;
    motet_model **link = &model->engine->models;
    while (*link && *link != model) link = &(*link)->next;
    if (*link) *link = model->next;
    motet_weights_clear(&model->weights);
    if (model->state) model->family->clear(model);
    motet_tokenizer_close(model->tokenizer);
    json_decref(model->sizes);
    json_decref(model->note);
    void *owned[] = {model->state, model->path, model->description, model->parts.items};
    for (size_t i = 0; i < MOTET_COUNT(owned); i++) motet_free(owned[i]);
    motet_free(model);
}

motet_status motet_model_convert(motet_engine *engine, const char *path, const motet_params *settings,
                                 const char *destination, motet_error *err)
{
    if (!destination) return MOTET_FAIL(err, MOTET_BAD_INPUT, "converting needs a file to write");
    motet_model *model;
    motet_file *file = NULL;
    motet_status status = examine(engine, path, settings, &model, err);
    if (status == MOTET_OK) status = motet_file_create(destination, &file, err);
    if (status == MOTET_OK) {
        motet_converter converter = converter_for(model);
        if (model->weights.plan.prefers_packed) motet_plan_pack(&model->weights.plan);
        status = motet_plan_write(&model->weights.plan, &converter, file, err);
    }
    if (status == MOTET_OK) status = motet_file_commit(file, err);
    motet_file_close(file);
    motet_model_close(model);
    return status;
}

static motet_status report(motet_engine *engine, const char *path, const motet_params *settings, bool reads_tensors,
                           char **json, motet_error *err)
{
    *json = NULL;
    motet_model *model;
    motet_status status = examine(engine, path, settings, &model, err);
    if (status == MOTET_OK && reads_tensors) {
        motet_converter converter = converter_for(model);
        status = motet_plan_check(&model->weights.plan, &converter, err);
    }
    if (status == MOTET_OK) {
        motet_weights_declare(&model->weights);
        status = describe(model, motet_source_format_name(model->weights.plan.source), true, json, err);
    }
    motet_model_close(model);
    return status;
}

motet_status motet_model_inspect(motet_engine *engine, const char *path, const motet_params *settings, char **json,
                                 motet_error *err)
{
    return report(engine, path, settings, true, json, err);
}

motet_status motet_model_examine(motet_engine *engine, const char *path, const motet_params *settings, char **json,
                                 motet_error *err)
{
    return report(engine, path, settings, false, json, err);
}
