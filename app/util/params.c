#include "util/params.h"

#include "util/buffer.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const motet_param_info *param_find(const char *table, const char *name)
{
    const motet_param_info *info = NULL;
    for (size_t i = 0; table && (info = motet_task_param(table, i)) && !same_text(info->name, name);) i++;
    return info;
}

bool param_is_array(const motet_param_info *info)
{
    return info->type == MOTET_PARAM_INTS || info->type == MOTET_PARAM_FLOATS;
}

double param_number(const motet_params *params, const char *name)
{
    const char *text = motet_params_get(params, name);
    return text ? strtod(text, NULL) : 0;
}

bool param_is_on(const motet_params *params, const char *flag)
{
    return same_text(motet_params_get(params, flag), "true");
}

json_t *number_to_json(double value, int n_digits)
{
    char text[32];
    snprintf(text, sizeof text, "%.*g", n_digits, value);
    return json_real(strtod(text, NULL));
}

json_t *param_to_json(const motet_params *params, const motet_param_info *info)
{
    const char *text = motet_params_get(params, info->name);
    if (!text) return json_null();
    switch (info->type) {
    case MOTET_PARAM_FLAG: return json_boolean(same_text(text, "true"));
    case MOTET_PARAM_INTEGER: return json_integer((json_int_t)strtod(text, NULL));
    case MOTET_PARAM_NUMBER: return number_to_json(strtod(text, NULL), JSON_DIGITS);
    default: return text_to_json(text);
    }
}

static motet_status floats_from_json(motet_params *params, const char *name, const json_t *array, motet_error *err)
{
    size_t count = json_array_size(array);
    float *values = zeroed(count, sizeof *values);
    bool numbers = json_is_array(array);
    for (size_t i = 0; i < count; i++) {
        numbers &= json_is_number(json_array_get(array, i));
        values[i] = (float)json_number_value(json_array_get(array, i));
    }
    motet_status status = numbers ? motet_params_set_array(params, name, MOTET_PARAM_FLOATS, values, count, err)
                                  : REFUSE(err, "\"%s\" must be a list of numbers", name);
    free(values);
    return status;
}

motet_status param_from_json(motet_params *params, const motet_param_info *info, const json_t *value, motet_error *err)
{
    if (json_is_null(value) && !info->fallback) return MOTET_OK;
    if (param_is_array(info)) return floats_from_json(params, info->name, value, err);
    if (json_is_string(value)) return motet_params_set(params, info->name, json_string_value(value), err);
    if (json_is_boolean(value) && info->type == MOTET_PARAM_FLAG)
        return motet_params_set(params, info->name, json_is_true(value) ? "true" : "false", err);
    if (!json_is_number(value) || (info->type != MOTET_PARAM_INTEGER && info->type != MOTET_PARAM_NUMBER))
        return REFUSE(err, "\"%s\" is missing or of the wrong type", info->name);
    char text[32];
    snprintf(text, sizeof text, "%.*g", info->type == MOTET_PARAM_INTEGER ? 17 : JSON_DIGITS, json_number_value(value));
    return motet_params_set(params, info->name, text, err);
}

motet_status params_copy(const char *table, const motet_params *params, motet_params **copy, motet_error *err)
{
    const motet_param_info *info;
    TRY(motet_params_new(table, copy, err));
    for (size_t i = 0; (info = motet_task_param(table, i)); i++)
        if (motet_params_get(params, info->name))
            TRY(motet_params_set(*copy, info->name, motet_params_get(params, info->name), err));
    return MOTET_OK;
}

static char *with_swapped(const char *name, char from, char to)
{
    char *swapped = format_text("%s", name);
    for (char *at = swapped; (at = strchr(at, from)); at++) *at = to;
    return swapped;
}

char *param_key(const motet_param_info *info)
{
    return with_swapped(info->name, '-', '_');
}

const motet_param_info *param_for_key(const char *table, const char *key)
{
    char *name = with_swapped(key, '_', '-');
    const motet_param_info *info = param_find(table, name);
    free(name);
    return info && info->type != MOTET_PARAM_PATH && info->type != MOTET_PARAM_INTS ? info : NULL;
}

motet_status params_from_request(motet_params *params, const char *table, const json_t *request, motet_error *err)
{
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)request, key, value) {
        const motet_param_info *info = param_for_key(table, key);
        if (!info || json_is_null(value)) continue;
        if (json_is_string(value) && info->type != MOTET_PARAM_TEXT && info->type != MOTET_PARAM_CHOICE)
            return REFUSE(err, "\"%s\" is of the wrong type: write it without quotes", key);
        TRY(param_from_json(params, info, value, err));
    }
    return MOTET_OK;
}

motet_status request_join_phrases(json_t *request, motet_error *err)
{
    json_t *phrases = json_object_get(request, "phrases"), *phrase;
    if (!json_is_array(phrases)) return MOTET_OK;
    size_t i;
    json_array_foreach (phrases, i, phrase) {
        const char *text = json_string_value(phrase);
        if (!text || is_blank_text(text) || strpbrk(text, "\r\n"))
            return REFUSE(err, "phrase %zu must be one line of text", i + 1);
    }
    buffer lines = {0};
    json_array_foreach (phrases, i, phrase) buffer_add_line(&lines, json_string_value(phrase));
    if (lines.n_bytes) json_object_set_new(request, "phrases", json_string(lines.bytes));
    else json_object_del(request, "phrases");
    buffer_free(&lines);
    return MOTET_OK;
}
