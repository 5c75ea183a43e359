/* A question's recording going in, and its answer coming out. */
#pragma once

#include "cli/session.h"

typedef struct {
    char *text, *ended;
    char *thought; /* NULL unless the model was asked to think. */
    uint64_t seed;
    double n_tokens;
} asking;

/* Reads a recording into the run's parameters. */
motet_status asking_set_audio(session *run, const char *path, motet_error *err);
void asking_start(asking *answer, const motet_params *params);
void asking_handle(asking *answer, const motet_event *event);
/* Yours. */
json_t *asking_result(const asking *answer, double elapsed_s);
void asking_free(asking *answer);
