#include "serve/problem.h"

#include <stdio.h>

typedef struct {
    int http_status;
    const char *code;
} answer;

static answer answer_for(const problem *p, motet_status status)
{
    static const answer by_kind[] = {
        [FAULT_MALFORMED] = {400, "invalid_request"},
        [FAULT_NO_KEY] = {401, "invalid_api_key"},
        [FAULT_FOREIGN] = {403, "forbidden"},
        [FAULT_NOT_FOUND] = {404, "not_found"},
        [FAULT_NO_MODEL] = {404, "model_not_found"},
        [FAULT_WRONG_METHOD] = {405, "method_not_allowed"},
        [FAULT_NOT_NOW] = {409, "conflict"},
        [FAULT_TOO_LARGE] = {413, "too_large"},
        [FAULT_NOT_A_SOCKET] = {426, "upgrade_required"},
        [FAULT_BUSY] = {429, "queue_full"},
        [FAULT_CLIENT_GONE] = {499, "client_gone"}, /* Only logs and metrics see it. */
        [FAULT_UNAVAILABLE] = {503, "unavailable"},
    };
    if (p->kind != FAULT_BY_STATUS) return by_kind[p->kind];
    switch (status) {
    case MOTET_BAD_INPUT: return (answer){400, "unusable_input"};
    case MOTET_NO_MEMORY: return (answer){503, "out_of_memory"};
    case MOTET_CANCELLED: return by_kind[FAULT_UNAVAILABLE];
    default: return (answer){500, "failed"};
    }
}

void problem_blame(problem *p, const char *field)
{
    snprintf(p->field, sizeof p->field, "%s", field);
}

int problem_http_status(const problem *p, motet_status status)
{
    return answer_for(p, status).http_status;
}

json_t *problem_to_json(const problem *p, motet_status status)
{
    answer a = answer_for(p, status);
    const char *type = a.http_status >= 500   ? "server_error"
                       : a.http_status == 429 ? "rate_limit_error"
                                              : "invalid_request_error";
    return allocated(json_pack("{so ss so ss}", "message", text_to_json(p->error.message), "type", type, "param",
                               text_to_json(*p->field ? p->field : NULL), "code", a.code));
}
