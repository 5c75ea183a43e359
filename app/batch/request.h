/* What a line asks for, checked as far as it can be without its model. docs/batch.md gives the format. */
#pragma once

#include "batch/jobs_file.h"

typedef struct batch_task batch_task;

typedef struct {
    const batch_task *task;
    const char *task_name;
    const char *format; /* The extension of its audio or transcript, or NULL. */
    char *model;
    /* All that the line says of its result, spelt one way: no id, model or null, and with the task, format and seed. */
    json_t *values;
    motet_params *params, *image_settings;
    char **inputs; /* The files that it reads, in order, as they are reached from here. */
    size_t n_inputs;
} batch_request;

/* Paths start from `folder`. `model` is -m, or NULL. Free the request even after a failure. */
motet_status request_read(const batch_line *line, const char *folder, const char *model, batch_request *request,
                          motet_error *err);
bool request_is_on(const batch_request *request, const char *flag);
void request_free(batch_request *request);
