/* The OpenAPI file against the table of routes, the checker of requests and the library's parameters. */
#include "check.h"

#include "serve/assets.h"
#include "serve/http/schema.h"
#include "serve/routes/routes.h"
#include "util/params.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static json_t *api;

static json_t *operation_of(const route *r)
{
    char method[8] = "";
    for (size_t i = 0; r->method[i]; i++) method[i] = (char)tolower(r->method[i]);
    return json_object_get(json_object_get(json_object_get(api, "paths"), r->path), method);
}

static void the_file_and_the_table_list_the_same_routes(void **state)
{
    (void)state;
    const char *path;
    json_t *methods, *seen = json_object();
    size_t n_operations = 0;
    json_object_foreach (json_object_get(api, "paths"), path, methods) n_operations += json_object_size(methods);
    for (const route *r = routes; r->path; r++) {
        const json_t *operation = operation_of(r), *responses = json_object_get(operation, "responses");
        if (!operation) fail_msg("the file lacks %s %s", r->method, r->path);
        assert_int_equal(r->kind == ROUTE_OPEN, json_is_array(json_object_get(operation, "security")));
        assert_int_equal(r->kind == ROUTE_OPEN, !json_object_get(responses, "401"));
        assert_int_equal(r->kind == ROUTE_WORKS, !!json_object_get(responses, "429"));
        json_object_set(seen, member_text(operation, "operationId"), json_true());
    }
    assert_int_equal(json_object_size(seen), n_operations);
    json_decref(seen);
}

/* ---- Every schema that a request or a socket's event is checked against ---- */

typedef void (*visitor)(const json_t *schema);

static void visit(const json_t *schema, visitor look)
{
    const char *name;
    json_t *inner;
    size_t i;
    if (member_text(schema, "$ref")) assert_int_equal(json_object_size(schema), 1);
    schema = schema_resolve(api, schema);
    assert_true(json_is_object(schema));
    look(schema);
    json_object_foreach (json_object_get(schema, "properties"), name, inner) visit(inner, look);
    json_array_foreach (json_object_get(schema, "anyOf"), i, inner) visit(inner, look);
    if (json_object_get(schema, "items")) visit(json_object_get(schema, "items"), look);
}

static void visit_requests(visitor look)
{
    const char *name;
    json_t *part;
    size_t i;
    for (const route *r = routes; r->path; r++) {
        json_t *forms = json_object_get(json_object_get(operation_of(r), "requestBody"), "content");
        json_object_foreach (forms, name, part) visit(json_object_get(part, "schema"), look);
        json_array_foreach (json_object_get(operation_of(r), "parameters"), i, part)
            visit(json_object_get(part, "schema"), look);
    }
    json_object_foreach (json_object_get(json_object_get(api, "components"), "schemas"), name, part)
        if (strncmp(name, "Realtime", strlen("Realtime")) == 0) visit(part, look);
}

static bool has_word(const char *words, const char *word)
{
    char *all = format_text(" %s ", words), *one = format_text(" %s ", word);
    bool is_so = strstr(all, one);
    free(all);
    free(one);
    return is_so;
}

static void check_keywords(const json_t *schema)
{
    static const char remarks[] = "description default examples x-tasks";
    const char *key, *checked = json_object_get(schema, "anyOf") /* Nothing beside it is looked at. */
                                    ? "anyOf"
                                    : "type format enum properties required additionalProperties items minItems "
                                      "maxItems minimum maximum minLength maxLength";
    json_t *value;
    json_object_foreach ((json_t *)schema, key, value) {
        if (!has_word(checked, key) && !has_word(remarks, key)) fail_msg("the server would ignore %s", key);
        if (same_text(key, "additionalProperties")) assert_true(json_is_false(value));
        if (same_text(key, "format")) assert_string_equal(json_string_value(value), "binary");
    }
}

static void requests_use_only_keywords_that_the_server_checks(void **state)
{
    (void)state;
    visit_requests(check_keywords);
}

/* ---- Parameters ---- */

static size_t n_fields_compared;

#define EXPECT(is_so)                                                                                                  \
    do {                                                                                                               \
        if (!(is_so)) fail_msg("%s of %s: %s", info->name, task, #is_so);                                              \
    } while (0)

static void compare_choices(const json_t *field, const char *task, const motet_param_info *info)
{
    const json_t *options = json_object_get(field, "anyOf");
    const json_t *choices = json_object_get(options ? schema_resolve(api, json_array_get(options, 0)) : field, "enum");
    size_t n_known = 0, n_words = 1;
    for (const char *at = info->choices; (at = strchr(at, ' ')); at++) n_words++;
    for (size_t i = 0; i < json_array_size(choices); i++) {
        const char *choice = json_string_value(json_array_get(choices, i));
        n_known += choice && *choice && has_word(info->choices, choice);
        /* The route turns OpenAI's names for voices into ours, which all have an underscore. */
        if (same_text(choice, "") || same_text(choice, "auto")) continue; /* Both stand for no language. */
        EXPECT(!choice || has_word(info->choices, choice) || (same_text(info->name, "voice") && !strchr(choice, '_')));
    }
    EXPECT(n_known == n_words);
}

static void compare_default(const json_t *field, const char *task, const motet_param_info *info)
{
    const json_t *stated = json_object_get(field, "default");
    motet_params *params;
    assert_ok(motet_params_new(task, &params, &test_error));
    json_t *usual = param_to_json(params, info);
    char *in_words = format_text("(default: %s)", info->fallback ? info->fallback : ""); /* If two tasks' differ. */
    const char *description = member_text(field, "description");
    if (json_is_number(stated)) EXPECT(json_is_number(usual) && json_number_value(stated) == json_number_value(usual));
    else if (stated) EXPECT(json_equal(stated, usual));
    else EXPECT(!info->fallback || !*info->fallback || (description && strstr(description, in_words)));
    free(in_words);
    json_decref(usual);
    motet_params_free(params);
}

static void compare(const json_t *field, const char *task, const motet_param_info *info)
{
    static const char *const shapes[][3] = {[MOTET_PARAM_FLAG] = {"boolean"},
                                            [MOTET_PARAM_INTEGER] = {"integer", "minimum", "maximum"},
                                            [MOTET_PARAM_NUMBER] = {"number", "minimum", "maximum"},
                                            [MOTET_PARAM_TEXT] = {"string", "minLength", "maxLength"},
                                            [MOTET_PARAM_FLOATS] = {"array", "minItems", "maxItems"}};
    const char *const *shape = shapes[info->type];
    n_fields_compared++;
    if (info->type == MOTET_PARAM_CHOICE) compare_choices(field, task, info);
    else EXPECT(schema_allows(field, shape[0]));
    if (shape[1]) EXPECT(member_number(field, shape[1]) == info->min && member_number(field, shape[2]) == info->max);
    compare_default(field, task, info);
}

/* Their routes make something else of these before the library sees them. */
static bool is_converted(const json_t *schema, const char *key)
{
    return same_text(key, "phrases") || same_text(key, "audio") ||
           (schema == schema_named(api, "ChatRequest") && same_text(key, "max_tokens")) ||
           (schema == schema_named(api, "SoundRequest") && same_text(key, "text"));
}

static void check_parameters(const json_t *schema)
{
    const char *key;
    json_t *field, *task;
    size_t i;
    json_array_foreach (json_object_get(schema, "x-tasks"), i, task) {
        assert_non_null(motet_task_param(json_string_value(task), 0));
        json_object_foreach (json_object_get(schema, "properties"), key, field) {
            const motet_param_info *info = param_for_key(json_string_value(task), key);
            if (info && !is_converted(schema, key)) compare(field, json_string_value(task), info);
        }
    }
}

static void fields_have_their_parameters_ranges_choices_and_defaults(void **state)
{
    (void)state;
    visit_requests(check_parameters);
    assert_true(n_fields_compared >= 50);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_file_and_the_table_list_the_same_routes),
        cmocka_unit_test(requests_use_only_keywords_that_the_server_checks),
        cmocka_unit_test(fields_have_their_parameters_ranges_choices_and_defaults),
    };
    const asset *file = asset_named("openapi.json");
    api = allocated(json_loadb(file->bytes, file->n_bytes, JSON_REJECT_DUPLICATES, NULL));
    int n_failed = cmocka_run_group_tests(tests, NULL, NULL);
    json_decref(api);
    return n_failed;
}
