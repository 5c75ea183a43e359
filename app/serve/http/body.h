/* From a request's bytes to its fields. */
#pragma once

#include "serve/http/exchange.h"

/* Fills in the exchange's query, fields and upload, as its route's entry in the OpenAPI file describes them. */
motet_status body_parse(exchange *x);
/* *json is yours. */
motet_status body_read_json(const char *bytes, size_t n_bytes, json_t **json, problem *p);
