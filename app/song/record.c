#include "song/record.h"

#include "hub/hub.h"
#include "media/audio_writer.h"
#include "util/params.h"

#include <stdlib.h>
#include <string.h>

#define FORMAT "motet-song-codes"
enum { VERSION = 1 };

/* A record may come from a stranger, so only these are ever taken from it: never a path to write. */
static const char *const texts[] = {"lyrics", "tags"};
static const char *const sampling[] = {"top-k", "temperature", "guidance", "style"};
static const char *const finishing[] = {"max-seconds", "min-seconds",    "fade-seconds",
                                        "codec-steps", "codec-guidance", "codec-window"};
static const char *const weight_types[] = {"weights", "codec-weights"};
static const char *const model_parts[] = {"version", "codec", "tokenizer"};

/* A path is stored whole, so that the record works from any folder. */
static json_t *path_to_json(const char *path)
{
    char *real = path ? realpath(path, NULL) : NULL;
    json_t *value = text_to_json(real ? real : path);
    free(real);
    return value;
}

static void store(json_t *object, const char *const *names, size_t count, const char *table, const motet_params *params)
{
    for (size_t i = 0; i < count; i++) {
        const motet_param_info *info = param_find(table, names[i]);
        if (!info) continue;
        bool is_path = info->type == MOTET_PARAM_PATH;
        json_object_set_new(object, names[i],
                            is_path ? path_to_json(motet_params_get(params, names[i])) : param_to_json(params, info));
    }
}

json_t *record_new(const char *task, const motet_params *params, json_t *style, const char *model_name,
                   const motet_params *model_settings)
{
    json_t *name = same_text(model_name, "mini") ? json_string(model_name) : path_to_json(model_name);
    json_t *record = allocated(json_pack("{ss si so sn sn s{so} s{}}", "format", FORMAT, "version", VERSION, "seed",
                                         param_to_json(params, param_find(task, "seed")), "ended", "audio", "model",
                                         "name", name, "settings"));
    json_t *settings = json_object_get(record, "settings");
    store(record, texts, COUNT(texts), task, params);
    for (size_t i = 0; i < COUNT(texts); i++)
        if (!member_text(record, texts[i])) json_object_set_new(record, texts[i], json_string(""));
    store(settings, weight_types, COUNT(weight_types), "model", model_settings);
    store(settings, model_parts, COUNT(model_parts), "model", model_settings);
    store(settings, finishing, COUNT(finishing), task, params);
    store(settings, sampling, COUNT(sampling), task, params);
    if (style) json_object_set(settings, "style", style);
    return record;
}

void record_describe_model(json_t *record, const json_t *description)
{
    static const char *const keys[] = {"identity", "weights", "note"};
    for (size_t i = 0; i < COUNT(keys); i++) {
        json_t *value = json_object_get(description, keys[i]);
        if (value) json_object_set(json_object_get(record, "model"), keys[i], value);
    }
}

bool record_recognised(const json_t *json)
{
    return same_text(member_text(json, "format"), FORMAT);
}

const char *record_model(const json_t *record, const char *key)
{
    return member_text(json_object_get(record, "model"), key);
}

json_t *record_setting(const json_t *record, const char *name)
{
    return json_object_get(json_object_get(record, "settings"), name);
}

static motet_status restore(const json_t *object, const char *const *names, size_t count, const char *table,
                            motet_params *params, motet_error *err)
{
    for (size_t i = 0; i < count; i++) {
        const motet_param_info *info = param_find(table, names[i]);
        if (info) TRY(param_from_json(params, info, json_object_get(object, names[i]), err));
    }
    return MOTET_OK;
}

motet_status record_apply(const json_t *record, const char *table, bool same_model, motet_params *params,
                          motet_error *err)
{
    const json_t *settings = json_object_get(record, "settings");
    TRY(restore(record, texts, COUNT(texts), table, params, err));
    TRY(restore(settings, sampling, COUNT(sampling), table, params, err));
    TRY(restore(settings, finishing, COUNT(finishing), table, params, err));
    TRY(restore(settings, weight_types, COUNT(weight_types), table, params, err));
    /* A hub name brings its own parts, wherever they are by now. */
    const char *name = record_model(record, "name");
    for (const char *const *part = model_parts; same_model && part < model_parts + COUNT(model_parts); part++)
        if (!name || hub_is_local(name) || !hub_is_song_companion(member_text(settings, *part)))
            TRY(restore(settings, part, 1, table, params, err));
    /* "sing" fades only a song that its limit cut, while "render" fades whatever it is given. */
    if (same_text(table, "render") && !same_text(member_text(record, "ended"), "limit"))
        return motet_params_set(params, "fade-seconds", "0", err);
    return MOTET_OK;
}

motet_status record_apply_seed(const json_t *record, const char *task, motet_params *params, motet_error *err)
{
    return param_from_json(params, param_find(task, "seed"), json_object_get(record, "seed"), err);
}

static motet_status check_values(const json_t *record, const char *table, motet_error *err)
{
    motet_params *scratch;
    TRY(motet_params_new(table, &scratch, err));
    motet_status status = record_apply(record, table, true, scratch, err);
    if (status == MOTET_OK && param_find(table, "seed")) status = record_apply_seed(record, table, scratch, err);
    motet_params_free(scratch);
    return status;
}

motet_status record_check(const json_t *record, motet_error *err)
{
    if (!record_recognised(record)) return REFUSE(err, "its \"format\" is not \"" FORMAT "\"");
    double version = member_number(record, "version");
    if (version > VERSION)
        return REFUSE(err, "it is in version %g of the format, and this Motet reads %d; update Motet", version,
                      VERSION);
    if (version != VERSION) return REFUSE(err, "its \"version\" is missing or wrong");

    json_t *ended, *audio, *unused;
    const char *text;
    json_error_t error;
    if (json_unpack_ex((json_t *)record, &error, 0, "{ss ss ss sF sF so so so s{ss ss}}", "lyrics", &text, "tags",
                       &text, "checksum", &text, "seed", &version, "frames", &version, "settings", &unused, "ended",
                       &ended, "audio", &audio, "model", "name", &text, "identity", &text) != 0)
        return REFUSE(err, "a key is missing or of the wrong type (%s)", error.text);
    const char *reason = json_string_value(ended);
    if (!json_is_null(ended) && !same_text(reason, "end") && !same_text(reason, "limit") &&
        !same_text(reason, "replay"))
        return REFUSE(err, "\"ended\" must be null, \"end\", \"limit\" or \"replay\"");
    if (!json_is_null(audio) && !audio_format_named(json_string_value(audio)))
        return REFUSE(err, "\"audio\" must be null or a format's extension");
    TRY(check_values(record, "sing", err));
    return check_values(record, "model", err);
}

const char *record_difference(const json_t *a, const json_t *b)
{
    for (size_t i = 0; i < COUNT(texts); i++)
        if (!same_text(member_text(a, texts[i]), member_text(b, texts[i]))) return texts[i];
    for (size_t i = 0; i < COUNT(sampling); i++)
        if (!json_equal(record_setting(a, sampling[i]), record_setting(b, sampling[i]))) return sampling[i];
    return member_number(a, "seed") == member_number(b, "seed") ? NULL : "seed";
}

/* On one line, with no spaces round it or round its commas, and cut between characters if it is long. */
static void add_line(char **comment, const char *key, const char *value)
{
    enum { MAX_BYTES = AUDIO_MAX_COMMENT_BYTES / 4 };
    if (!value) return;
    char line[MAX_BYTES + 1];
    size_t length = 0;
    for (const char *at = value; *at && length < MAX_BYTES;) {
        size_t n_blanks = strspn(at, " \t\r\n");
        if (!n_blanks) line[length++] = *at++;
        else if (*(at += n_blanks) && *at != ',' && length && line[length - 1] != ',') line[length++] = ' ';
    }
    line[length] = '\0';
    drop_controls(line);
    append_text(comment, "\n%s: %s", key, line);
}

char *record_comment(const json_t *record)
{
    const char *model = record_model(record, "name");
    char *comment = format_text("seed: %.0f", member_number(record, "seed"));
    add_line(&comment, "tags", member_text(record, "tags"));
    add_line(&comment, "model",
             model[0] == '/' ? base_name(model) : model); /* Songs get shared; folders are private. */
    add_line(&comment, "note", record_model(record, "note"));
    return comment;
}
