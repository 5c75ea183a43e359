#include "weights/config.h"

#include "weights/gguf_keys.h"

#include <stdio.h>

motet_config motet_config_open(motet_plan *plan, const char *side_file)
{
    motet_config config = {.plan = plan, .origin = side_file};
    if (plan->status == MOTET_OK) plan->status = motet_source_json(plan->source, side_file, &config.json, &plan->error);
    if (config.json) config.origin = motet_source_side_file(plan->source, side_file)->origin;
    return config;
}

/* NULL if the key is absent or null; also if it is of another type, which fails the plan. */
static const json_t *member(const motet_config *config, const char *key, json_type type, const char *type_name)
{
    const json_t *json = json_object_get(config->json, key);
    if (!json || json_is_null(json)) return NULL;
    if (json_typeof(json) == type) return json;
    motet_plan_fail(config->plan, MOTET_BAD_MODEL, "%s: %s must be %s", config->origin, key, type_name);
    return NULL;
}

motet_config motet_config_part(const motet_config *config, const char *key)
{
    motet_config part = *config;
    part.json = member(config, key, JSON_OBJECT, "an object");
    return part;
}

/* NaN for what is not a number. */
static double number_in(const json_t *json)
{
    return json_is_number(json) ? json_number_value(json) : json_is_boolean(json) ? (double)json_is_true(json) : NAN;
}

static double look_up(const motet_config *config, const char *key, double fallback)
{
    if (!config->gguf_prefix) {
        const json_t *json = json_object_get(config->json, key);
        return json && !json_is_null(json) ? number_in(json) : fallback;
    }
    char full[256];
    snprintf(full, sizeof full, "%s.%s", config->gguf_prefix, key);
    double value = gguf_find_key(config->plan->source->gguf, full) < 0 ? fallback : NAN;
    motet_gguf_number(config->plan->source->gguf, full, &value);
    return value;
}

static double checked(const motet_config *config, const char *key, double value, bool whole, double min, double max)
{
    if (value >= min && value <= max && (!whole || value == floor(value))) return value;
    motet_plan_fail(config->plan, MOTET_BAD_MODEL, "%s: %s must be a %snumber from %.10g to %.10g", config->origin, key,
                    whole ? "whole " : "", min, max);
    return min;
}

double motet_config_number(const motet_config *config, const char *key, double fallback, double min, double max)
{
    return checked(config, key, look_up(config, key, fallback), false, min, max);
}

int motet_config_int(const motet_config *config, const char *key, double fallback, int min, int max)
{
    return (int)checked(config, key, look_up(config, key, fallback), true, min, max);
}

/* Into whichever of `wholes` and `numbers` is not NULL. */
static int read_list(const motet_config *config, const char *key, int *wholes, double *numbers, int limit, double min,
                     double max)
{
    const json_t *list = json_object_get(config->json, key);
    size_t count = json_is_array(list) ? json_array_size(list) : look_up(config, key, INFINITY) != INFINITY;
    if (count > (size_t)limit)
        motet_plan_fail(config->plan, MOTET_BAD_MODEL, "%s: %s has over %d entries", config->origin, key, limit);
    count = MOTET_MIN(count, (size_t)limit);
    for (size_t i = 0; i < count; i++) {
        double value = json_is_array(list) ? number_in(json_array_get(list, i)) : look_up(config, key, MOTET_NEEDED);
        value = checked(config, key, value, wholes, min, max);
        if (wholes) wholes[i] = (int)value;
        if (numbers) numbers[i] = value;
    }
    return (int)count;
}

int motet_config_ints(const motet_config *config, const char *key, int *values, int limit, int min, int max)
{
    return read_list(config, key, values, NULL, limit, min, max);
}

int motet_config_numbers(const motet_config *config, const char *key, double *values, int limit, double min, double max)
{
    return read_list(config, key, NULL, values, limit, min, max);
}

const char *motet_config_text(const motet_config *config, const char *key, const char *fallback)
{
    char full[256];
    snprintf(full, sizeof full, "%s.%s", config->gguf_prefix ? config->gguf_prefix : "", key);
    const char *text = config->gguf_prefix ? motet_gguf_string(config->plan->source->gguf, full)
                                           : json_string_value(member(config, key, JSON_STRING, "a string"));
    return text ? text : fallback;
}

void motet_config_require(const motet_config *config, bool condition, const char *rule)
{
    if (!condition) motet_plan_fail(config->plan, MOTET_BAD_MODEL, "%s: %s", config->origin, rule);
}
