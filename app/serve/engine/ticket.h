/* A job as its client's thread sees it. The engine belongs to another thread, so input and events cross in queues. */
#pragma once

#include "image/picture.h"
#include "serve/engine/catalog.h"
#include "serve/engine/scheduler.h"

typedef struct {
    served_model *model;
    const char *task;
    urgency urgency;
    int bell; /* Rung when there is an event to read. */
    /* The ticket takes these. The last two are for "segment". */
    motet_params *params, *image_settings;
    picture image;
} job_order;

typedef struct ticket ticket;

/* These copy their arguments, and otherwise do as motet_job_feed and its like. A failure ends the job. */
void ticket_feed(ticket *t, const float *samples, size_t n_samples);
void ticket_end_turn(ticket *t, const char *text);
void ticket_recall_turn(ticket *t, const char *text, const char *reply, const int32_t *record, size_t n_values);
void ticket_drop_turn(ticket *t);
void ticket_end_input(ticket *t);
/* Cuts the reply whose STOP event is the next to be read, even if it has not begun. */
void ticket_interrupt(ticket *t);
/* The samples that are fed and not yet heard. */
size_t ticket_backlog(ticket *t);

/* The oldest unread event, or NULL. Borrowed until the next call. While many are unread, the job waits. */
const motet_event *ticket_next(ticket *t);
/* From the first event on, unless that is a failure: an object with the descriptions of the "model" and any "image". */
const json_t *ticket_facts(ticket *t);
/* Stops the job if it still runs. The bell is not rung again. NULL is allowed. */
void ticket_close(ticket *t);

/* ---- For the engine's thread ---- */

/* It is freed once both sides have let go. `bell` is rung when the client has done something. */
ticket *ticket_new(job_order order, int bell);
job_order *ticket_order(ticket *t);
/* Takes the facts. */
void ticket_set_facts(ticket *t, json_t *facts);
/* Passes on what the client has given. */
motet_status ticket_deliver(ticket *t, motet_job *job, motet_error *err);
void ticket_post(ticket *t, const motet_event *event);
bool ticket_is_closed(ticket *t);
bool ticket_is_congested(ticket *t);
void ticket_release(ticket *t);
