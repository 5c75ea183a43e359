/* Checks requests against the OpenAPI file, so that it cannot say one thing while the server does another. It knows the
 * part of JSON Schema that the file uses for them. */
#pragma once

#include "serve/problem.h"

/* Follows a "$ref". */
const json_t *schema_resolve(const json_t *api, const json_t *schema);
const json_t *schema_named(const json_t *api, const char *name);
/* Whether its "type" is or lists this one. */
bool schema_allows(const json_t *schema, const char *type);
/* On success, takes out of objects whatever is null or has no place in the schema, so that a route sees neither. */
motet_status schema_check(const json_t *api, const json_t *schema, json_t *value, problem *p);
/* What a text in a form or a query stands for: a number or a truth, if the schema wants one and it reads as one. NULL
 * if it is not UTF-8. Yours. */
json_t *schema_read_text(const json_t *schema, const char *text, size_t n_bytes);
