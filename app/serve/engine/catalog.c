#include "serve/engine/catalog.h"

#include "hub/hub.h"
#include "serve/log.h"
#include "util/params.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static const struct {
    const char *task, *label, *verb, *source;
} needs[N_NEEDS] = {
    [NEED_SONG] = {"sing", "sing", "make songs", HUB_DEFAULT_SONG_MODEL},
    [NEED_TRANSCRIPT] = {"transcribe", "transcribe", "transcribe", HUB_DEFAULT_SPEECH_MODEL},
    [NEED_TRANSLATION] = {"transcribe", "translate", "translate", HUB_DEFAULT_TRANSLATION_MODEL},
    [NEED_SPEECH] = {"say", "say", "speak", HUB_DEFAULT_SPEECH_MODEL},
    [NEED_TALK] = {"talk", "talk", "hear or speak in a conversation", HUB_DEFAULT_SPEECH_MODEL},
    [NEED_ANSWER] = {"ask", "ask", "answer in text", HUB_DEFAULT_TEXT_MODEL},
    [NEED_MASKS] = {"segment", "segment", "segment", HUB_DEFAULT_SEGMENT_MODEL},
};

struct catalog {
    const serve_settings *settings;
    served_model *models;
    size_t count;
    bool is_listed; /* By -m, rather than being the defaults. */
    time_t opened_at;
    pthread_mutex_t lock; /* For finding files. */
};

/* ---- One model ---- */

bool model_can(const served_model *model, const char *task)
{
    return lists_text(json_object_get(model->facts, "tasks"), task);
}

bool model_is_whisper(const served_model *model)
{
    return same_text(member_text(model->facts, "family"), "whisper");
}

double model_size(const served_model *model, const char *name)
{
    return member_number(json_object_get(model->facts, "sizes"), name);
}

void model_hide_path(const served_model *model, motet_error *err)
{
    if (model->path && strchr(model->path, '/')) error_replace(err, model->path, model->name);
}

/* On an engine of its own, since the server's belongs to another thread. */
static motet_status examine(const catalog *c, served_model *model, motet_error *err)
{
    motet_engine *engine;
    char *facts;
    TRY(motet_engine_new(c->settings->engine, &engine, err));
    motet_status status = motet_model_examine(engine, model->path, model->settings, &facts, err);
    if (status == MOTET_OK) model->facts = allocated(json_loads(facts, 0, NULL));
    motet_free(facts);
    motet_engine_free(engine);
    return status;
}

/* MOTET_DONE if it has not been downloaded. */
static motet_status find_files(const catalog *c, served_model *model, motet_error *err)
{
    if (model->facts) return MOTET_OK;
    hub_location found;
    motet_params_free(model->settings);
    TRY(params_copy("model", c->settings->model, &model->settings, err));
    motet_status status =
        hub_locate_for(model->source, (hub_options){.quiet = true, .cached_only = true}, model->settings, &found, err);
    if (status == MOTET_IO) return MOTET_DONE;
    TRY(status);
    free(model->path);
    model->path = format_text("%s", found.path);
    hub_location_free(&found);
    return examine(c, model, err);
}

/* ---- Opening ---- */

/* A path's last part, less any .gguf. Yours. */
static char *name_for(const char *source)
{
    char *real = same_text(source, "mini") ? NULL : realpath(source, NULL);
    if (!real) return format_text("%s", source);
    /* Not through links: the hub's cache links a file's name to its hash. */
    char *typed = format_text("%s", source);
    for (size_t n = strlen(typed); n > 1 && typed[n - 1] == '/';) typed[--n] = '\0';
    const char *last = base_name(typed)[strspn(base_name(typed), ".")] ? base_name(typed) : base_name(real);
    char *name = format_text("%.*s", (int)(strlen(last) - (ends_with(last, ".gguf") ? strlen(".gguf") : 0)), last);
    free(typed);
    free(real);
    return name;
}

static served_model *named(const catalog *c, const char *name)
{
    for (size_t i = 0; i < c->count; i++)
        if (same_text(c->models[i].name, name)) return &c->models[i];
    return NULL;
}

static motet_status add(catalog *c, const char *flag, motet_error *err)
{
    const char *equals = access(flag, F_OK) == 0 ? NULL : strchr(flag, '='), *source = equals ? equals + 1 : flag;
    char *name = equals ? format_text("%.*s", (int)(equals - flag), flag) : name_for(source);
    bool is_taken = named(c, name);
    c->models[c->count++] = (served_model){.name = name, .source = format_text("%s", source)};
    if (!*name || !*source || !is_utf8(name, strlen(name)))
        return REFUSE(err, "-m takes MODEL or NAME=MODEL, with a name in UTF-8, not \"%s\"", flag);
    return is_taken ? REFUSE(err, "two models are called %s; name them apart, as in -m other=%s", name, source)
                    : MOTET_OK;
}

static motet_status add_listed(catalog *c, const char *flag, motet_error *err)
{
    TRY(add(c, flag, err));
    served_model *model = &c->models[c->count - 1];
    motet_status status = find_files(c, model, err);
    if (status == MOTET_DONE)
        log_event("warning", "model.missing",
                  json_pack("{ss so}", "model", model->name, "message",
                            json_sprintf("run: motet pull -m %s", model->source)));
    return status == MOTET_DONE ? MOTET_OK : status;
}

motet_status catalog_open(const serve_settings *settings, catalog **models, motet_error *err)
{
    static const char *const defaults[] = {HUB_DEFAULT_SONG_MODEL,   "mini",
                                           HUB_DEFAULT_SPEECH_MODEL, HUB_DEFAULT_TRANSLATION_MODEL,
                                           HUB_DEFAULT_LYRICS_MODEL, HUB_DEFAULT_TEXT_MODEL,
                                           HUB_DEFAULT_SEGMENT_MODEL};
    size_t n_listed = json_array_size(settings->models);
    catalog *c = *models = zeroed(1, sizeof *c);
    *c = (catalog){.settings = settings, .is_listed = n_listed, .opened_at = time(NULL)};
    c->models = zeroed(n_listed + COUNT(defaults), sizeof *c->models);
    pthread_mutex_init(&c->lock, NULL);
    for (size_t i = 0; i < n_listed; i++)
        TRY(add_listed(c, json_string_value(json_array_get(settings->models, i)), err));
    for (size_t i = 0; !n_listed && i < COUNT(defaults); i++)
        c->models[c->count++] =
            (served_model){.name = format_text("%s", defaults[i]), .source = format_text("%s", defaults[i])};
    return MOTET_OK;
}

void catalog_close(catalog *c)
{
    if (!c) return;
    for (served_model *model = c->models; model < c->models + c->count; model++) {
        motet_params_free(model->settings);
        json_decref(model->facts);
        free(model->path);
        free(model->source);
        free(model->name);
    }
    pthread_mutex_destroy(&c->lock);
    free(c->models);
    free(c);
}

/* ---- Finding ---- */

static bool is_alias(const char *name)
{
    return !name || !*name || same_text(name, "default") || same_text(name, "whisper-1") || same_text(name, "tts-1") ||
           same_text(name, "tts-1-hd") || strncmp(name, "gpt-", strlen("gpt-")) == 0;
}

/* Whisper translates without being told the language, and a text model is the lighter way to chat. */
static bool suits_best(const served_model *model, model_need need)
{
    return need == NEED_TRANSLATION ? model_is_whisper(model) : need != NEED_ANSWER || !model_can(model, "talk");
}

/* NULL if there is none. With no list, that is the usual model; if it is not downloaded another may stand in, but never
 * the miniature, which nobody would expect. */
static served_model *default_for(const catalog *c, model_need need)
{
    served_model *best = NULL, *usual = NULL;
    for (served_model *model = c->models; model < c->models + c->count; model++)
        if (same_text(model->source, needs[need].source)) usual = model;
    if (!c->is_listed && usual && (need == NEED_SONG || find_files(c, usual, NULL) != MOTET_DONE)) return usual;
    for (served_model *model = c->models; model < c->models + c->count; model++) {
        if (find_files(c, model, NULL) != MOTET_OK || !model_can(model, needs[need].task)) continue;
        if (!best || (suits_best(model, need) && !suits_best(best, need))) best = model;
    }
    return best ? best : usual;
}

static motet_status check(const catalog *c, served_model *model, model_need need, problem *p)
{
    motet_status status = find_files(c, model, &p->error);
    if (status == MOTET_DONE)
        return FAULT(p, FAULT_NO_MODEL, "%s has not been downloaded; on the server, run: motet pull -m %s", model->name,
                     model->source);
    if (status != MOTET_OK) return model_hide_path(model, &p->error), MOTET_BAD_MODEL;
    if (model_can(model, needs[need].task)) return MOTET_OK;
    return REFUSE(&p->error, "%s cannot %s; GET /v1/models lists each model's tasks", model->name, needs[need].verb);
}

motet_status catalog_find(catalog *c, const char *name, model_need need, served_model **model, problem *p)
{
    motet_status status;
    pthread_mutex_lock(&c->lock);
    if ((*model = named(c, name)) || (is_alias(name) && (*model = default_for(c, need))))
        status = check(c, *model, need, p);
    else if (is_alias(name))
        status = FAULT(p, FAULT_NO_MODEL,
                       "no model here can %s; run: motet pull -m %s, and start the server with that -m too",
                       needs[need].verb, needs[need].source);
    else
        status = FAULT(p, FAULT_NO_MODEL,
                       "this server has no model of that name; GET /v1/models lists them. To add one, run: "
                       "motet pull -m OWNER/NAME, and start the server with that -m too");
    pthread_mutex_unlock(&c->lock);
    if (status != MOTET_OK) problem_blame(p, "model");
    return status;
}

static json_t *describe(const catalog *c, served_model *model, served_model *const *defaults)
{
    bool is_missing = find_files(c, model, NULL) == MOTET_DONE;
    json_t *roles = allocated(json_array()), *tasks = json_object_get(model->facts, "tasks");
    for (model_need need = 0; need < N_NEEDS; need++)
        if (defaults[need] == model) json_array_append_new(roles, json_string(needs[need].label));
    const char *state = model->is_loaded ? "loaded" : model->facts ? "ready" : is_missing ? "missing" : "damaged";
    return allocated(json_pack("{ss ss sI ss ss so so so* ss* ss*}", "id", model->name, "object", "model", "created",
                               (json_int_t)c->opened_at, "owned_by", "motet", "status", state, "tasks",
                               tasks ? json_deep_copy(tasks) : json_array(), "default_for", roles, "pull",
                               is_missing ? json_sprintf("motet pull -m %s", model->source) : NULL, "family",
                               member_text(model->facts, "family"), "note", member_text(model->facts, "note")));
}

json_t *catalog_list(catalog *c)
{
    json_t *list = allocated(json_array());
    served_model *defaults[N_NEEDS];
    pthread_mutex_lock(&c->lock);
    for (model_need need = 0; need < N_NEEDS; need++) defaults[need] = default_for(c, need);
    for (size_t i = 0; i < c->count; i++) json_array_append_new(list, describe(c, &c->models[i], defaults));
    pthread_mutex_unlock(&c->lock);
    return list;
}

json_t *catalog_residents(const catalog *c)
{
    json_t *loaded = allocated(json_object());
    for (size_t i = 0; i < c->count; i++)
        json_object_set_new(loaded, c->models[i].name, json_integer(c->models[i].is_loaded));
    return loaded;
}
