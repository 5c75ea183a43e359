/* What went wrong with a request, in OpenAI's shape. */
#pragma once

#include "util/util.h"

typedef enum {
    FAULT_BY_STATUS, /* The motet_status says enough. */
    FAULT_MALFORMED,
    FAULT_NO_KEY,
    FAULT_FOREIGN,
    FAULT_NOT_FOUND,
    FAULT_NO_MODEL,
    FAULT_WRONG_METHOD,
    FAULT_NOT_NOW,
    FAULT_TOO_LARGE,
    FAULT_NOT_A_SOCKET,
    FAULT_BUSY,
    FAULT_CLIENT_GONE,
    FAULT_UNAVAILABLE
} fault;

typedef struct {
    motet_error error;
    fault kind;
    char field[64]; /* The one at fault, or "". */
} problem;

#define FAULT(p, fault_kind, ...) ((p)->kind = (fault_kind), REFUSE(&(p)->error, __VA_ARGS__))

void problem_blame(problem *p, const char *field);
int problem_http_status(const problem *p, motet_status status);
/* The object with "message", "type", "param" and "code". Yours. */
json_t *problem_to_json(const problem *p, motet_status status);
