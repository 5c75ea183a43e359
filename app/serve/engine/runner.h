/* The one thread that drives the engine. Any other may hand it jobs. */
#pragma once

#include "serve/engine/ticket.h"
#include "util/buffer.h"

typedef struct runner runner;

motet_status runner_open(const serve_settings *settings, runner **r, motet_error *err);
/* motet_engine_describe's JSON. Borrowed. */
const char *runner_describe(const runner *r);
/* Whatever goes wrong comes as the ticket's last event. */
ticket *runner_submit(runner *r, job_order order);
void runner_write_metrics(runner *r, buffer *out);
/* Close the tickets first. */
void runner_close(runner *r);
