#include "serve/http/body.h"

#include "serve/http/multipart.h"
#include "serve/http/schema.h"

#include <microhttpd.h>
#include <stdlib.h>
#include <string.h>

#define FORM "multipart/form-data"
/* A parsed value takes some hundred bytes, so a body of nothing but commas would take forty times its size. */
enum { MAX_VALUES = 100000, MAX_FORM_FIELDS = 1000 };

/* ---- JSON ---- */

static size_t count_values(const char *bytes, size_t n_bytes)
{
    size_t count = 0;
    bool is_in_text = false;
    for (size_t i = 0; i < n_bytes; i++) {
        if (is_in_text && bytes[i] == '\\') i++;
        else if (bytes[i] == '"') is_in_text = !is_in_text;
        else count += !is_in_text && (bytes[i] == ',' || bytes[i] == '[' || bytes[i] == '{');
    }
    return count;
}

motet_status body_read_json(const char *bytes, size_t n_bytes, json_t **json, problem *p)
{
    json_error_t error;
    *json = NULL;
    if (n_bytes >= 3 && memcmp(bytes, "\xef\xbb\xbf", 3) == 0) bytes += 3, n_bytes -= 3;
    if (count_values(bytes, n_bytes) > MAX_VALUES)
        return FAULT(p, FAULT_TOO_LARGE, "the JSON has over %d values; send fewer", MAX_VALUES);
    if ((*json = json_loadb(bytes, n_bytes, JSON_DECODE_ANY, &error))) return MOTET_OK;
    /* JSON's integers have no limit, and Jansson's do. */
    if (json_error_code(&error) == json_error_numeric_overflow &&
        (*json = json_loadb(bytes, n_bytes, JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL, &error)))
        return MOTET_OK;
    if (json_error_code(&error) == json_error_null_character || json_error_code(&error) == json_error_null_byte_in_key)
        return REFUSE(&p->error, "a text holds a NUL; take it out");
    return FAULT(p, FAULT_MALFORMED, "the request is not JSON in UTF-8 (line %d, column %d: %s)", error.line,
                 error.column, error.text);
}

/* ---- Forms and queries: texts by name ---- */

typedef struct {
    exchange *x;
    const json_t *properties;
    json_t *fields;
    char *name; /* Of the one that is arriving. */
    buffer value;
    size_t n_fields;
    motet_status status;
} form;

/* A list's items come one by one, as `name` or `name[]`. */
static motet_status store_field(form *f)
{
    if (ends_with(f->name, "[]") && !json_object_get(f->properties, f->name)) f->name[strlen(f->name) - 2] = '\0';
    const json_t *schema = schema_resolve(f->x->server->api, json_object_get(f->properties, f->name));
    bool is_file = same_text(member_text(schema, "format"), "binary"), is_list = schema_allows(schema, "array");
    problem_blame(&f->x->problem, f->name);
    if (++f->n_fields > MAX_FORM_FIELDS)
        return X_FAULT(f->x, FAULT_TOO_LARGE, "the form has over %d fields; send fewer", MAX_FORM_FIELDS);
    if (schema && !is_list && json_object_get(f->fields, f->name))
        return X_FAULT(f->x, FAULT_MALFORMED, "%s is given twice", f->name);
    if (schema && !is_file && strlen(buffer_text(&f->value)) < f->value.n_bytes)
        return REFUSE(f->x->err, "%s holds a NUL; take it out", f->name);
    json_t *value = is_file || !schema ? json_string("")
                                       : schema_read_text(is_list ? json_object_get(schema, "items") : schema,
                                                          buffer_text(&f->value), f->value.n_bytes);
    if (!value) return X_FAULT(f->x, FAULT_MALFORMED, "%s must be text in UTF-8", f->name);
    if (is_file) f->x->upload = f->value, f->value = (buffer){0};
    if (is_list && !json_object_get(f->fields, f->name)) json_object_set_new(f->fields, f->name, json_array());
    if (is_list) json_array_append_new(json_object_get(f->fields, f->name), value);
    else json_object_set_new(f->fields, f->name, value);
    problem_blame(&f->x->problem, "");
    return MOTET_OK;
}

static bool take_part(void *user, const char *name, const char *bytes, size_t n_bytes)
{
    form *f = user;
    f->name = format_text("%s", name);
    buffer_add(&f->value, bytes, n_bytes);
    f->status = store_field(f);
    buffer_free(&f->value);
    free(f->name);
    return f->status == MOTET_OK;
}

static motet_status read_form(exchange *x, const json_t *schema)
{
    form f = {
        .x = x, .properties = json_object_get(schema, "properties"), .fields = x->fields = allocated(json_object())};
    bool is_sound =
        multipart_split(exchange_header(x, "Content-Type"), buffer_text(&x->body), x->body.n_bytes, take_part, &f);
    TRY(f.status);
    if (is_sound) return MOTET_OK;
    return X_FAULT(x, FAULT_MALFORMED,
                   "the form is cut short, its parts or their boundary are damaged, or a part has headers over %d KiB",
                   MULTIPART_MAX_HEADER_BYTES >> 10);
}

static enum MHD_Result take_argument(void *user, enum MHD_ValueKind kind, const char *name, size_t n_name,
                                     const char *value, size_t n_value)
{
    (void)kind, (void)n_name;
    return take_part(user, name, value, n_value) ? MHD_YES : MHD_NO;
}

static motet_status read_query(exchange *x, const json_t *parameters)
{
    json_t *properties = allocated(json_object()), *schema = allocated(json_pack("{so}", "properties", properties)),
           *parameter;
    size_t i;
    json_array_foreach (parameters, i, parameter)
        if (same_text(member_text(parameter, "in"), "query"))
            json_object_set_new(properties, member_text(parameter, "name"),
                                json_deep_copy(json_object_get(parameter, "schema")));
    form f = {.x = x, .properties = properties, .fields = x->query = allocated(json_object())};
    MHD_get_connection_values_n(x->connection, MHD_GET_ARGUMENT_KIND, take_argument, &f);
    if (f.status == MOTET_OK) f.status = schema_check(x->server->api, schema, x->query, &x->problem);
    json_decref(schema);
    return f.status;
}

/* ---- Either ---- */

motet_status body_parse(exchange *x)
{
    const json_t *api = x->server->api;
    const char *method = same_text(x->route->method, "POST")  ? "post"
                         : same_text(x->route->method, "GET") ? "get"
                                                              : "delete";
    const json_t *operation = json_object_get(json_object_get(json_object_get(api, "paths"), x->route->path), method);
    const json_t *forms = json_object_get(json_object_get(operation, "requestBody"), "content");
    TRY(read_query(x, json_object_get(operation, "parameters")));
    if (!forms) return MOTET_OK;

    /* Any other type is read as JSON, since curl -d says that it sends a form. */
    const char *type = exchange_header(x, "Content-Type");
    bool is_form = type && strncasecmp(type, FORM, strlen(FORM)) == 0;
    const json_t *schema =
        schema_resolve(api, json_object_get(json_object_get(forms, is_form ? FORM : "application/json"), "schema"));
    if (!schema)
        return X_FAULT(x, FAULT_MALFORMED, "this route takes %s",
                       is_form ? "JSON, not a form" : "a form: " FORM ", as curl -F sends");
    TRY(is_form ? read_form(x, schema)
                : body_read_json(buffer_text(&x->body), x->body.n_bytes, &x->fields, &x->problem));
    buffer_free(&x->body);
    return schema_check(api, schema, x->fields, &x->problem);
}
