#include "serve/engine/ticket.h"

#include "util/threads.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_UNREAD_BYTES = 4 << 20 };

typedef enum { GIVES_SAMPLES, ENDS_TURN, RECALLS_TURN, DROPS_TURN, ENDS_INPUT } input_kind;

/* An input or an event, with its own copy of what it points to. */
typedef struct parcel {
    struct parcel *next;
    input_kind kind;
    motet_event event;
    char *text, *other_text; /* The second is a recalled reply, or an event's language. */
    void *values;
    size_t n_bytes; /* Of the values. */
} parcel;

typedef struct {
    parcel *first, *last;
    size_t n_bytes;
} queue;

struct ticket {
    job_order order;
    int engine_bell;
    json_t *facts;
    json_t
        *clients_facts; /* A copy, since the client may hold parts of it while the engine's thread frees the ticket. */
    parcel *being_read;

    pthread_mutex_t lock; /* For the rest. */
    queue inputs, events;
    size_t n_queued_samples, n_job_samples;
    size_t n_stops_posted, n_stops_read, stop_to_hasten; /* The last counts from 1. */
    bool is_closed, is_released;
};

/* ---- Parcels ---- */

static parcel *parcel_new(const char *text, const char *other_text, const void *values, size_t n_bytes)
{
    parcel *p = zeroed(1, sizeof *p);
    p->text = text ? format_text("%s", text) : NULL;
    p->other_text = other_text ? format_text("%s", other_text) : NULL;
    p->values = values ? memcpy(zeroed(n_bytes, 1), values, n_bytes) : NULL;
    p->n_bytes = values ? n_bytes : 0;
    return p;
}

static void parcel_free(parcel *p)
{
    if (!p) return;
    free(p->text);
    free(p->other_text);
    free(p->values);
    free(p);
}

static void push(queue *q, parcel *p)
{
    *(q->first ? &q->last->next : &q->first) = p;
    q->last = p;
    q->n_bytes += sizeof *p + p->n_bytes;
}

static parcel *pop(queue *q)
{
    parcel *p = q->first;
    if (!p) return NULL;
    q->first = p->next;
    q->n_bytes -= sizeof *p + p->n_bytes;
    return p;
}

/* ---- Both sides ---- */

ticket *ticket_new(job_order order, int bell)
{
    ticket *t = zeroed(1, sizeof *t);
    *t = (ticket){.order = order, .engine_bell = bell};
    pthread_mutex_init(&t->lock, NULL);
    return t;
}

static void let_go(ticket *t, bool *has_let_go)
{
    pthread_mutex_lock(&t->lock);
    *has_let_go = true;
    bool is_last = t->is_closed && t->is_released;
    if (!t->is_released) bell_ring(t->engine_bell);
    pthread_mutex_unlock(&t->lock);
    if (!is_last) return;
    for (parcel *p; (p = pop(&t->inputs)) || (p = pop(&t->events));) parcel_free(p);
    parcel_free(t->being_read);
    motet_params_free(t->order.params);
    motet_params_free(t->order.image_settings);
    picture_free(&t->order.image);
    json_decref(t->facts);
    pthread_mutex_destroy(&t->lock);
    free(t);
}

/* ---- The client's side ---- */

static void give(ticket *t, input_kind kind, parcel *p)
{
    p->kind = kind;
    pthread_mutex_lock(&t->lock);
    push(&t->inputs, p);
    if (kind == GIVES_SAMPLES) t->n_queued_samples += p->n_bytes / sizeof(float);
    if (!t->is_released) bell_ring(t->engine_bell);
    pthread_mutex_unlock(&t->lock);
}

void ticket_feed(ticket *t, const float *samples, size_t n_samples)
{
    if (n_samples) give(t, GIVES_SAMPLES, parcel_new(NULL, NULL, samples, n_samples * sizeof *samples));
}

void ticket_end_turn(ticket *t, const char *text)
{
    give(t, ENDS_TURN, parcel_new(text, NULL, NULL, 0));
}

void ticket_recall_turn(ticket *t, const char *text, const char *reply, const int32_t *record, size_t n_values)
{
    give(t, RECALLS_TURN, parcel_new(text, reply, record, n_values * sizeof *record));
}

void ticket_drop_turn(ticket *t)
{
    give(t, DROPS_TURN, parcel_new(NULL, NULL, NULL, 0));
}

void ticket_end_input(ticket *t)
{
    give(t, ENDS_INPUT, parcel_new(NULL, NULL, NULL, 0));
}

void ticket_interrupt(ticket *t)
{
    pthread_mutex_lock(&t->lock);
    t->stop_to_hasten = t->n_stops_read + 1;
    pthread_mutex_unlock(&t->lock);
}

size_t ticket_backlog(ticket *t)
{
    pthread_mutex_lock(&t->lock);
    size_t n_samples = t->n_queued_samples + t->n_job_samples;
    pthread_mutex_unlock(&t->lock);
    return n_samples;
}

const motet_event *ticket_next(ticket *t)
{
    parcel_free(t->being_read);
    pthread_mutex_lock(&t->lock);
    if (t->events.n_bytes > MAX_UNREAD_BYTES && !t->is_released) bell_ring(t->engine_bell);
    parcel *p = t->being_read = pop(&t->events);
    t->n_stops_read += p && p->event.kind == MOTET_EVENT_STOP;
    pthread_mutex_unlock(&t->lock);
    return p ? &p->event : NULL;
}

const json_t *ticket_facts(ticket *t)
{
    if (!t->clients_facts) t->clients_facts = json_deep_copy(t->facts);
    return t->clients_facts;
}

void ticket_close(ticket *t)
{
    if (!t) return;
    json_decref(t->clients_facts);
    let_go(t, &t->is_closed);
}

/* ---- The engine's side ---- */

job_order *ticket_order(ticket *t)
{
    return &t->order;
}

void ticket_set_facts(ticket *t, json_t *facts)
{
    t->facts = facts;
}

static motet_status pass_on(const parcel *p, motet_job *job, motet_error *err)
{
    switch (p->kind) {
    case GIVES_SAMPLES: return motet_job_feed(job, p->values, p->n_bytes / sizeof(float), err);
    case ENDS_TURN: return motet_job_end_turn(job, p->text, err);
    case RECALLS_TURN:
        return motet_job_recall_turn(job, p->text, p->other_text, p->values, p->n_bytes / sizeof(int32_t), err);
    case DROPS_TURN: return motet_job_drop_turn(job, err);
    default: motet_job_end_input(job); return MOTET_OK;
    }
}

motet_status ticket_deliver(ticket *t, motet_job *job, motet_error *err)
{
    motet_status status = MOTET_OK;
    pthread_mutex_lock(&t->lock);
    for (parcel *p; status == MOTET_OK && (p = pop(&t->inputs)); parcel_free(p)) status = pass_on(p, job, err);
    t->n_queued_samples = 0;
    t->n_job_samples = motet_job_backlog(job);
    if (t->stop_to_hasten == t->n_stops_posted + 1) motet_job_interrupt(job);
    pthread_mutex_unlock(&t->lock);
    return status;
}

/* Its stage, unit and reason are constants, so they need no copy. */
void ticket_post(ticket *t, const motet_event *event)
{
    const void *values = event->mask    ? (const void *)event->mask
                         : event->codes ? (const void *)event->codes
                                        : event->samples;
    size_t n_bytes =
        event->mask ? (size_t)event->width * event->height : event->n_frames * event->n_channels * sizeof(float);
    parcel *p = parcel_new(event->text, event->language, values, n_bytes);
    p->event = *event;
    p->event.text = p->text;
    p->event.language = p->other_text;
    if (event->mask) p->event.mask = p->values;
    if (event->codes) p->event.codes = p->values;
    if (event->samples) p->event.samples = p->values;

    pthread_mutex_lock(&t->lock);
    push(&t->events, p);
    t->n_stops_posted += event->kind == MOTET_EVENT_STOP;
    if (!t->is_closed) bell_ring(t->order.bell);
    pthread_mutex_unlock(&t->lock);
}

bool ticket_is_closed(ticket *t)
{
    pthread_mutex_lock(&t->lock);
    bool is_closed = t->is_closed;
    pthread_mutex_unlock(&t->lock);
    return is_closed;
}

bool ticket_is_congested(ticket *t)
{
    pthread_mutex_lock(&t->lock);
    bool is_congested = t->events.n_bytes > MAX_UNREAD_BYTES;
    pthread_mutex_unlock(&t->lock);
    return is_congested;
}

void ticket_release(ticket *t)
{
    let_go(t, &t->is_released);
}
