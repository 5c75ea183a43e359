#include "engine/params.h"

#include "base/memory.h"
#include "stack/pass.h"
#include "text/unicode.h"

#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const motet_param_info *info;
    void *bytes; /* Text or an array; NULL until it is set. */
    size_t n_bytes;
    double number;
} value;

struct motet_params {
    char task[16];
    size_t count;
    value values[];
};

static bool is_array(const motet_param_info *info)
{
    return info->type == MOTET_PARAM_INTS || info->type == MOTET_PARAM_FLOATS;
}

/* NaN unless all of the text is one decimal number, whatever locale the host program has set. */
static double parse_number(const char *text)
{
    if (!*text || text[strspn(text, "0123456789+-.eE")]) return NAN;
    locale_t plain = newlocale(LC_NUMERIC_MASK, "C", (locale_t)0);
    if (!plain) return NAN;
    char *end;
    double number = strtod_l(text, &end, plain);
    freelocale(plain);
    return *end ? NAN : number;
}

bool motet_is_choice(const char *choices, const char *text)
{
    for (size_t n; *choices; choices += n + (choices[n] == ' ')) {
        n = strcspn(choices, " ");
        if (strlen(text) == n && strncmp(choices, text, n) == 0) return true;
    }
    return false;
}

static motet_status parse(const motet_param_info *info, const char *text, double *number, motet_error *err)
{
    size_t length = strlen(text);
    switch (info->type) {
    case MOTET_PARAM_FLAG:
        *number = strcmp(text, "true") == 0;
        if (motet_is_choice("true false", text)) return MOTET_OK;
        return MOTET_FAIL(err, MOTET_BAD_INPUT, "%s must be true or false, not \"%.40s\"", info->name, text);
    case MOTET_PARAM_INTEGER:
    case MOTET_PARAM_NUMBER:
        *number = parse_number(text);
        if (*number >= info->min && *number <= info->max &&
            (info->type == MOTET_PARAM_NUMBER || *number == floor(*number)))
            return MOTET_OK;
        return MOTET_FAIL(err, MOTET_BAD_INPUT, "%s must be a %snumber from %.16g to %.16g, not \"%.40s\"", info->name,
                          info->type == MOTET_PARAM_INTEGER ? "whole " : "", info->min, info->max, text);
    case MOTET_PARAM_CHOICE:
        if (motet_is_choice(info->choices, text)) return MOTET_OK;
        return MOTET_FAIL(err, MOTET_BAD_INPUT, "%s must be one of: %s; not \"%.40s\"", info->name, info->choices,
                          text);
    case MOTET_PARAM_TEXT:
    case MOTET_PARAM_PATH:
        if ((double)length < info->min || (double)length > info->max)
            return MOTET_FAIL(err, MOTET_BAD_INPUT, "%s is too %s: it may have %.0f to %.0f bytes, and has %zu",
                              info->name, length ? "long" : "short", info->min, info->max, length);
        if (info->type == MOTET_PARAM_PATH || motet_utf8_valid_length(text, length) == length) return MOTET_OK;
        return MOTET_FAIL(err, MOTET_BAD_INPUT, "%s is not UTF-8 at byte %zu; change its encoding", info->name,
                          motet_utf8_valid_length(text, length));
    default: return MOTET_FAIL(err, MOTET_BAD_INPUT, "%s is an array; use motet_params_set_array", info->name);
    }
}

motet_status motet_params_new(const char *task, motet_params **params, motet_error *err)
{
    *params = NULL;
    size_t count = 0;
    while (motet_task_param(task, count)) count++;
    if (count == 0) return MOTET_FAIL(err, MOTET_BAD_INPUT, "there is no task \"%.40s\"", task ? task : "");
    motet_params *made = *params = motet_alloc(1, sizeof *made + count * sizeof(value));
    if (!made) return MOTET_OUT_OF_MEMORY(err);
    snprintf(made->task, sizeof made->task, "%s", task);
    made->count = count;
    for (size_t i = 0; i < count; i++) {
        value *v = &made->values[i];
        v->info = motet_task_param(task, i);
        if (v->info->fallback) parse(v->info, v->info->fallback, &v->number, NULL);
    }
    return MOTET_OK;
}

static value *find(const motet_params *params, const char *name)
{
    for (size_t i = 0; name && i < params->count; i++)
        if (strcmp(params->values[i].info->name, name) == 0) return (value *)&params->values[i];
    return NULL;
}

static motet_status unknown(const motet_params *params, const char *name, motet_error *err)
{
    return MOTET_FAIL(err, MOTET_BAD_INPUT, "%s has no parameter \"%.40s\"", params->task, name ? name : "");
}

static motet_status store(value *v, const void *bytes, size_t n_bytes, double number, motet_error *err)
{
    void *copy = motet_copy(bytes, n_bytes);
    if (!copy) return MOTET_OUT_OF_MEMORY(err);
    motet_free(v->bytes);
    *v = (value){v->info, copy, n_bytes, number};
    return MOTET_OK;
}

motet_status motet_params_set(motet_params *params, const char *name, const char *text, motet_error *err)
{
    value *v = find(params, name);
    if (!v) return unknown(params, name, err);
    if (!text) return MOTET_FAIL(err, MOTET_BAD_INPUT, "%s needs a value", name);
    double number = 0;
    MOTET_TRY(parse(v->info, text, &number, err));
    return store(v, text, strlen(text), number, err);
}

motet_status motet_params_set_array(motet_params *params, const char *name, motet_param_type type, const void *values,
                                    size_t count, motet_error *err)
{
    value *v = find(params, name);
    if (!v) return unknown(params, name, err);
    if (!is_array(v->info) || type != v->info->type || (count && !values))
        return MOTET_FAIL(err, MOTET_BAD_INPUT, "%s does not take an array of that type", name);
    if ((double)count > v->info->max)
        return MOTET_FAIL(err, MOTET_BAD_INPUT, "%s may have %.0f values, and has %zu", name, v->info->max, count);
    if (type == MOTET_PARAM_FLOATS && !motet_all_finite(values, count))
        return MOTET_FAIL(err, MOTET_BAD_INPUT, "%s has values that are not finite", name);
    return store(v, values, count * sizeof(int32_t), 0, err);
}

const char *motet_params_get(const motet_params *params, const char *name)
{
    const value *v = find(params, name);
    return !v || is_array(v->info) ? NULL : v->bytes ? v->bytes : v->info->fallback;
}

void motet_params_free(motet_params *params)
{
    for (size_t i = 0; params && i < params->count; i++) motet_free(params->values[i].bytes);
    motet_free(params);
}

const char *motet_params_task(const motet_params *params)
{
    return params->task;
}

motet_status motet_params_for(const char *task, const motet_params *params, motet_params **copy, motet_error *err)
{
    *copy = NULL;
    if (params && strcmp(params->task, task) != 0)
        return MOTET_FAIL(err, MOTET_BAD_INPUT, "this call takes parameters for \"%s\", not \"%s\"", task,
                          params->task);
    motet_status status = motet_params_new(task, copy, err);
    for (size_t i = 0; params && i < params->count && status == MOTET_OK; i++) {
        const value *v = &params->values[i];
        if (v->bytes) status = store(&(*copy)->values[i], v->bytes, v->n_bytes, v->number, err);
    }
    if (status == MOTET_OK) return status;
    motet_params_free(*copy);
    *copy = NULL;
    return status;
}

double motet_param_number(const motet_params *params, const char *name)
{
    const value *v = find(params, name);
    GGML_ASSERT(v);
    return v->number;
}

const void *motet_param_array(const motet_params *params, const char *name, size_t *count)
{
    const value *v = find(params, name);
    GGML_ASSERT(v);
    *count = v->n_bytes / sizeof(int32_t);
    return v->bytes;
}
