#include "batch/request.h"

#include "batch/item.h"
#include "io/files.h"
#include "media/audio_writer.h"
#include "song/codes.h"
#include "song/record.h"
#include "speech/transcript.h"
#include "util/params.h"
#include "util/spelling.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const batch_task *const tasks[] = {&sing_task, &render_task, &transcribe_task, &say_task,
                                          &talk_task, &ask_task,    &segment_task};

static bool is_task(const batch_request *request, const char *name)
{
    return same_text(request->task_name, name);
}

bool request_is_on(const batch_request *request, const char *flag)
{
    return json_is_true(json_object_get(request->values, flag));
}

/* ---- Keys ---- */

static motet_status find_task(const char *name, batch_request *request, motet_error *err)
{
    for (size_t i = 0; i < COUNT(tasks); i++) {
        request->task = tasks[i];
        request->task_name = tasks[i]->command->name;
        if (is_task(request, name)) return MOTET_OK;
    }
    return REFUSE(err, "\"task\" must be sing, render, transcribe, say, talk, ask or segment");
}

static motet_status refuse_key(const batch_request *request, const char *key, motet_error *err)
{
    if (param_for_key("model", key) || param_for_key("engine", key))
        return REFUSE(err, "\"%s\" is not for one line; give it to motet batch as a flag", key);
    const char *tables[] = {request->task_name, request->task->command->input};
    const char *own[] = {"id", "model", request->task->input, request->task->format ? "format" : NULL};
    spelling guess = {.typed = key};
    const motet_param_info *info;
    for (size_t i = 0; i < COUNT(own); i++)
        if (own[i]) spelling_offer(&guess, own[i]);
    for (size_t t = 0; t < COUNT(tables); t++)
        for (size_t i = 0; (info = motet_task_param(tables[t], i)); i++)
            if (param_for_key(tables[t], info->name)) spelling_offer(&guess, info->name);
    if (guess.best) return REFUSE(err, "%s has no key \"%s\"; did you mean \"%s\"?", tables[0], key, guess.best);
    return REFUSE(err, "%s has no key \"%s\"; see motet %s --help", tables[0], key, tables[0]);
}

static motet_status take_key(batch_request *request, const char *key, json_t *value, motet_error *err)
{
    const batch_task *task = request->task;
    if (same_text(key, "id") || (same_text(key, "model") && json_is_null(value))) return MOTET_OK;
    if (same_text(key, "model")) {
        if (!json_string_length(value)) return REFUSE(err, "\"model\" must be text, as -m takes it");
        request->model = format_text("%s", json_string_value(value));
        return MOTET_OK;
    }
    if (!same_text(key, "task") && !same_text(key, task->input) && !(task->format && same_text(key, "format"))) {
        const motet_param_info *info = param_for_key(request->task_name, key);
        if (!info) info = param_for_key(task->command->input, key);
        if (!info) return refuse_key(request, key, err);
        key = info->name;
    }
    if (json_is_null(value)) return MOTET_OK;
    if (json_object_get(request->values, key)) return REFUSE(err, "\"%s\" is given twice, with _ and with -", key);
    json_object_set(request->values, key, value);
    return MOTET_OK;
}

/* ---- Values ---- */

static motet_status choose_format(batch_request *request, motet_error *err)
{
    const json_t *given = json_object_get(request->values, "format");
    const char *name = !given ? request->task->format : json_is_string(given) ? json_string_value(given) : "";
    if (!name) return MOTET_OK;
    if (is_task(request, "transcribe")) {
        transcript_format format = transcript_format_named(name);
        if (!format) return REFUSE(err, "\"format\" must be text, json, srt, vtt or lrc");
        request->format = transcript_extension(format);
    } else if (!(request->format = audio_format_named(name))) {
        return REFUSE(err, "\"format\" must be wav, flac, mp3, ogg or opus");
    }
    json_object_set_new(request->values, "format", json_string(request->format));
    return MOTET_OK;
}

static motet_status set_params(batch_request *request, const char *id, motet_error *err)
{
    const char *image_table = request->task->command->input;
    if (!json_object_get(request->values, "seed") && !is_task(request, "transcribe"))
        json_object_set_new(request->values, "seed", json_integer((uint32_t)checksum(id, strlen(id))));
    TRY(request_join_phrases(request->values, err));
    TRY(motet_params_new(request->task_name, &request->params, err));
    json_t *values = allocated(json_copy(request->values));
    if (request->task->input) json_object_del(values, request->task->input); /* Ask's table has "audio" as samples. */
    motet_status status = params_from_request(request->params, request->task_name, values, err);
    json_decref(values);
    if (status != MOTET_OK || !image_table) return status;
    TRY(motet_params_new(image_table, &request->image_settings, err));
    return params_from_request(request->image_settings, image_table, request->values, err);
}

static bool has_words(const json_t *object, const char *key)
{
    return member_text(object, key) && !is_blank_text(member_text(object, key));
}

/* The library would find most of these faults too, but only after a download. */
static motet_status check_needs(const batch_request *request, motet_error *err)
{
    const json_t *values = request->values;
    if (is_task(request, "say") && !has_words(values, "text")) return REFUSE(err, "say needs \"text\" to say");
    if (is_task(request, "ask") && !has_words(values, "prompt") && !request->n_inputs)
        return REFUSE(err, "ask needs a \"prompt\", or \"audio\" that asks the question");
    if (is_task(request, "segment") && !has_words(values, "instruction") && !has_words(values, "phrases"))
        return REFUSE(err, "say what to segment: add an \"instruction\" or \"phrases\"");
    return MOTET_OK;
}

/* ---- Inputs ---- */

/* Takes the path. A pipe will not do, since an input is read once for its digest and once more for the job. */
static motet_status add_file(batch_request *request, char *path, motet_error *err)
{
    struct stat info;
    request->inputs = array_with_room(request->inputs, request->n_inputs, sizeof *request->inputs);
    request->inputs[request->n_inputs++] = path;
    if (stat(path, &info) != 0)
        return REFUSE(err, "cannot read %s: %s; paths start from the jobs file's folder", path, strerror(errno));
    return S_ISREG(info.st_mode) ? MOTET_OK : REFUSE(err, "%s is not a plain file; give each file a line", path);
}

/* Takes the name. Their record, if they have one, sets defaults, so it is an input too. */
static motet_status add_codes(batch_request *request, char *name, motet_error *err)
{
    char *path = codes_path(name), *record = codes_record_path(path);
    free(name);
    motet_status status = add_file(request, path, err);
    if (status == MOTET_OK && add_file(request, format_text("%s", record), NULL) != MOTET_OK)
        free(request->inputs[--request->n_inputs]);
    free(record);
    return status;
}

static motet_status add_input(batch_request *request, const json_t *object, const char *key, const char *folder,
                              motet_error *err)
{
    const char *name = member_text(object, key);
    if (!name || !*name) return REFUSE(err, "%s needs \"%s\" to be a file's path", request->task_name, key);
    char *path = path_join(name[0] == '/' ? "" : !*folder && same_text(name, "-") ? "." : folder, name);
    return same_text(key, "codes") ? add_codes(request, path, err) : add_file(request, path, err);
}

static motet_status add_turns(batch_request *request, const char *folder, motet_error *err)
{
    json_t *turns = json_object_get(request->values, "turns"), *turn;
    size_t i;
    if (!json_array_size(turns)) return REFUSE(err, "talk needs \"turns\", such as [{\"text\": \"Hello\"}]");
    json_array_foreach (turns, i, turn) {
        json_t *audio = NULL, *text = NULL;
        bool is_sound = json_unpack(turn, "{s?o s?o !}", "audio", &audio, "text", &text) == 0;
        bool is_spoken = audio && !json_is_null(audio), is_typed = text && !json_is_null(text);
        if (!is_sound || (is_typed ? !has_words(turn, "text") : !is_spoken))
            return REFUSE(err, "turn %zu must be an object with \"audio\", \"text\" that is not empty, or both", i + 1);
        if (is_spoken) TRY(add_input(request, turn, "audio", folder, err));
    }
    return MOTET_OK;
}

static motet_status find_inputs(batch_request *request, const char *folder, motet_error *err)
{
    const char *key = request->task->input;
    if (!key || (is_task(request, "ask") && !json_object_get(request->values, key))) return MOTET_OK;
    return is_task(request, "talk") ? add_turns(request, folder, err)
                                    : add_input(request, request->values, key, folder, err);
}

/* ---- The model ---- */

/* What the task's command would take with no -m. */
static char *default_model(const batch_request *request)
{
    const char *name = request->task->command->default_model;
    saved_codes codes = {0};
    if (request_is_on(request, "song")) name = HUB_DEFAULT_LYRICS_MODEL;
    if (is_task(request, "ask") && (request->n_inputs || request_is_on(request, "think")))
        name = HUB_DEFAULT_SPEECH_MODEL;
    if (is_task(request, "render") && codes_load(request->inputs[0], &codes, NULL) == MOTET_OK && codes.record)
        name = record_model(codes.record, "name");
    char *model = format_text("%s", name);
    codes_free(&codes);
    return model;
}

/* A line's own is looked for beside the jobs file first. */
static void choose_model(batch_request *request, const char *folder, const char *flag)
{
    if (!request->model) {
        request->model = flag ? format_text("%s", flag) : default_model(request);
        return;
    }
    char *named = request->model, *beside = path_join(folder, named);
    bool is_beside = named[0] != '/' && !same_text(named, "mini") && access(beside, F_OK) == 0;
    request->model = is_beside ? beside : named;
    free(is_beside ? named : beside);
}

/* ---- The whole ---- */

static motet_status take_keys(batch_request *request, json_t *object, motet_error *err)
{
    const char *key;
    json_t *value;
    TRY(find_task(member_text(object, "task"), request, err));
    json_object_foreach (object, key, value) TRY(take_key(request, key, value, err));
    return MOTET_OK;
}

motet_status request_read(const batch_line *line, const char *folder, const char *model, batch_request *request,
                          motet_error *err)
{
    json_t *object;
    *request = (batch_request){.values = allocated(json_object())};
    TRY(line_parse(line, &object, err));
    motet_status status = take_keys(request, object, err);
    json_decref(object);
    TRY(status);
    TRY(choose_format(request, err));
    TRY(set_params(request, line->id, err));
    TRY(find_inputs(request, folder, err));
    choose_model(request, folder, model);
    return check_needs(request, err);
}

void request_free(batch_request *request)
{
    for (size_t i = 0; i < request->n_inputs; i++) free(request->inputs[i]);
    free(request->inputs);
    motet_params_free(request->params);
    motet_params_free(request->image_settings);
    json_decref(request->values);
    free(request->model);
}
