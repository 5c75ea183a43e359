#include "serve/http/schema.h"

#include "util/buffer.h"

#include <math.h>
#include <string.h>

enum { MOST_CHOICES_SHOWN = 300 }; /* In bytes. */

typedef struct {
    const json_t *api;
    buffer path; /* Such as messages[0].content. */
    problem *p;
} walk;

const json_t *schema_named(const json_t *api, const char *name)
{
    return json_object_get(json_object_get(json_object_get(api, "components"), "schemas"), name);
}

const json_t *schema_resolve(const json_t *api, const json_t *schema)
{
    return member_text(schema, "$ref") ? schema_named(api, base_name(member_text(schema, "$ref"))) : schema;
}

static bool lists(const json_t *list, const json_t *value)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (json_equal(json_array_get(list, i), value)) return true;
    return false;
}

bool schema_allows(const json_t *schema, const char *type)
{
    return same_text(member_text(schema, "type"), type) || lists_text(json_object_get(schema, "type"), type);
}

static bool has_its_type(const json_t *schema, const json_t *value)
{
    static const char *const names[] = {
        [JSON_OBJECT] = "object", [JSON_ARRAY] = "array",  [JSON_STRING] = "string", [JSON_INTEGER] = "number",
        [JSON_REAL] = "number",   [JSON_TRUE] = "boolean", [JSON_FALSE] = "boolean", [JSON_NULL] = "null"};
    bool is_whole = json_is_number(value) && json_number_value(value) == floor(json_number_value(value));
    return !json_object_get(schema, "type") || schema_allows(schema, names[json_typeof(value)]) ||
           (is_whole && schema_allows(schema, "integer"));
}

/* Says "PATH must WHAT FIGURE". The figure may be NULL. */
static motet_status refuse(walk *w, const char *what, const json_t *figure)
{
    buffer shown = {0};
    if (figure) buffer_add_json(&shown, json_deep_copy(figure));
    bool is_long = shown.n_bytes > MOST_CHOICES_SHOWN;
    buffer_cut(&shown, MOST_CHOICES_SHOWN);
    problem_blame(w->p, buffer_text(&w->path));
    motet_status status =
        FAULT(w->p, FAULT_MALFORMED, "%.200s %s%s%s%s", w->path.n_bytes ? w->path.bytes : "the request", what,
              figure ? " " : "", buffer_text(&shown), is_long ? "...; /openapi.json lists them all" : "");
    buffer_free(&shown);
    return status;
}

/* `what` has the words for the least and for the most. */
static motet_status check_range(walk *w, const json_t *schema, const char *const keys[2], const char *const what[2],
                                double amount)
{
    for (int i = 0; i < 2; i++) {
        const json_t *bound = json_object_get(schema, keys[i]);
        if (bound && (i ? amount > json_number_value(bound) : amount < json_number_value(bound)))
            return refuse(w, what[i], bound);
    }
    return MOTET_OK;
}

#define PAIR(a, b) ((const char *const[]){a, b})

static double count_characters(const json_t *text)
{
    size_t count = 0;
    for (const char *at = json_string_value(text); *at; at++) count += (*at & 0xc0) != 0x80;
    return (double)count;
}

static motet_status check(walk *w, const json_t *schema, json_t *value);

static motet_status check_object(walk *w, const json_t *schema, json_t *object)
{
    const json_t *properties = json_object_get(schema, "properties"), *required = json_object_get(schema, "required");
    if (!properties) return MOTET_OK; /* It may hold anything. */
    size_t n_before = w->path.n_bytes;
    const char *key, *dot = n_before ? "." : "";
    json_t *member;
    void *next;
    for (size_t i = 0; i < json_array_size(required); i++) {
        key = json_string_value(json_array_get(required, i));
        if (!json_object_get(object, key))
            return buffer_print(&w->path, "%s%s", dot, key), refuse(w, "is missing", NULL);
    }
    json_object_foreach_safe (object, next, key, member) {
        const json_t *property = json_object_get(properties, key);
        buffer_print(&w->path, "%s%.100s", dot, key);
        if (!property && json_is_false(json_object_get(schema, "additionalProperties")))
            return refuse(w, "is no field of this request; /openapi.json lists them", NULL);
        if (property) TRY(check(w, property, member));
        if (!property || json_is_null(member)) json_object_del(object, key);
        buffer_cut(&w->path, n_before);
    }
    return MOTET_OK;
}

static motet_status check_array(walk *w, const json_t *schema, json_t *array)
{
    size_t n_before = w->path.n_bytes;
    if (json_array_size(array) && json_object_get(schema, "maxItems") && !member_number(schema, "maxItems"))
        return refuse(w, "is not supported by these models; leave it out", NULL);
    TRY(check_range(w, schema, PAIR("minItems", "maxItems"),
                    PAIR("is too short a list: the least is", "is too long a list: the most is"),
                    (double)json_array_size(array)));
    for (size_t i = 0; i < json_array_size(array); i++) {
        buffer_print(&w->path, "[%zu]", i);
        TRY(check(w, json_object_get(schema, "items"), json_array_get(array, i)));
        buffer_cut(&w->path, n_before);
    }
    return MOTET_OK;
}

/* The file's alternatives differ in their types or else in a "type" member, so only one can fit. */
static motet_status check_any_of(walk *w, const json_t *options, json_t *value)
{
    const json_t *likeliest = json_array_get(options, 0);
    for (size_t i = json_array_size(options); i--;) {
        const json_t *option = schema_resolve(w->api, json_array_get(options, i));
        const json_t *tags = json_object_get(json_object_get(json_object_get(option, "properties"), "type"), "enum");
        if (!has_its_type(option, value)) continue;
        likeliest = option;
        if (lists(tags, json_object_get(value, "type"))) break;
    }
    return check(w, likeliest, value);
}

static motet_status check(walk *w, const json_t *schema, json_t *value)
{
    schema = schema_resolve(w->api, schema);
    const json_t *choices = json_object_get(schema, "enum");
    if (json_object_get(schema, "anyOf")) return check_any_of(w, json_object_get(schema, "anyOf"), value);
    if (!has_its_type(schema, value)) return refuse(w, "must be of the type", json_object_get(schema, "type"));
    if (choices && !lists(choices, value)) return refuse(w, "must be one of", choices);
    if (json_is_object(value)) return check_object(w, schema, value);
    if (json_is_array(value)) return check_array(w, schema, value);
    if (json_is_number(value))
        return check_range(w, schema, PAIR("minimum", "maximum"), PAIR("must be at least", "must be at most"),
                           json_number_value(value));
    if (!json_is_string(value)) return MOTET_OK;
    return check_range(w, schema, PAIR("minLength", "maxLength"),
                       PAIR("has too few characters: the least is", "has too many characters: the most is"),
                       count_characters(value));
}

motet_status schema_check(const json_t *api, const json_t *schema, json_t *value, problem *p)
{
    walk w = {.api = api, .p = p};
    motet_status status = check(&w, schema, value);
    buffer_free(&w.path);
    return status;
}

json_t *schema_read_text(const json_t *schema, const char *text, size_t n_bytes)
{
    if (schema_allows(schema, "boolean") && (strcasecmp(text, "true") == 0 || strcasecmp(text, "false") == 0))
        return json_boolean(strcasecmp(text, "true") == 0);
    json_t *number = schema_allows(schema, "number") || schema_allows(schema, "integer")
                         ? json_loadb(text, n_bytes, JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL, NULL)
                         : NULL;
    if (json_is_number(number)) return number;
    json_decref(number);
    return json_stringn(text, n_bytes);
}
