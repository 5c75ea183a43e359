/* What the routes that run one job share: its model and parameters, its recordings, and its events on their way out. */
#pragma once

#include "serve/routes/routes.h"

enum { HEARING_HZ = 16000 };

typedef struct relay relay;

/* Gets every event but a failure. Anything but MOTET_OK ends the job; MOTET_DONE does so as a success. */
typedef motet_status (*relay_handler)(relay *r, const motet_event *event);

/* The first member of a route's own state, which exchange_keep holds. */
struct relay {
    exchange *x;
    job_order order; /* Until it is submitted. Its model stays. */
    ticket *job;
    relay_handler handle;
    double kept_per_sample; /* The bytes that the route keeps until the end, for each sample that the job makes. */
    json_t *notices;        /* Sentences for the client. */
};

/* Finds the model that the request names. */
motet_status relay_open(relay *r, exchange *x, model_need need, relay_handler handle);
/* Makes the order's parameters, from the request's fields of the same names. */
motet_status relay_set_task(relay *r, const char *task);
motet_status relay_set(relay *r, const char *name, const char *value);
void relay_submit(relay *r, urgency level);
/* Either runs the job to its end, with any notices in a header, or answers with what the handler adds to x->out as it
 * comes. */
motet_status relay_finish(relay *r);
motet_status relay_stream(relay *r, const char *content_type);
/* Ends an event stream as OpenAI does. */
void relay_end_events(relay *r);
/* Adds "notices" to a result, if there are any, and returns it. */
json_t *relay_with_notices(const relay *r, json_t *result);
void relay_close(relay *r);

/* Adds a file's sound to `samples`, as floats. `n_before` more count against the limit on length. */
motet_status relay_decode_audio(relay *r, const char *field, const buffer *file, size_t n_before, buffer *samples);
/* Base64, which may be in a data: URL. */
motet_status decode_upload(exchange *x, const char *field, const char *text, buffer *file);
