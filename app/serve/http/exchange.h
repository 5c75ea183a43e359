/* One request and its answer. It lives on its connection's thread, which may block. */
#pragma once

#include "serve/server.h"

typedef struct exchange exchange;

/* Adds to x->out. Returns MOTET_OK if more is to come, and MOTET_DONE after the last. */
typedef motet_status (*exchange_producer)(exchange *x, void *user);

typedef struct {
    const char *method, *path; /* As in the OpenAPI file. A name in braces is last, or stands for one segment. */
    motet_status (*answer)(exchange *x);
    enum {
        ROUTE_KEYED,
        ROUTE_OPEN, /* It needs no key. */
        ROUTE_WORKS /* It takes a place in the queue. */
    } kind;
} route;

struct exchange {
    server *server;
    struct MHD_Connection *connection;
    const route *route;     /* NULL if there is none. */
    char *operand;          /* What stood for the name in braces. */
    json_t *query, *fields; /* Both have passed their schemas, and hold only what those name. */
    buffer upload;          /* A form's one file. */
    problem problem;
    motet_error *err; /* The problem's. */
    int bell;         /* For its tickets. */
    buffer out;

    /* The rest is for exchange.c and daemon.c. */
    char id[24];
    char *method, *path;
    double began_at;
    buffer body;
    size_t n_held_bytes, n_refused_bytes, n_sent;
    bool has_place, has_body, is_event_stream;
    int http_status;
    json_t *headers;
    exchange_producer produce;
    void *producer;
    motet_status produced;
    struct cleanup *cleanups;
};

#define X_FAULT(x, ...) FAULT(&(x)->problem, __VA_ARGS__)
/* A fault in one field. */
#define X_REFUSE(x, field, ...) (problem_blame(&(x)->problem, field), REFUSE((x)->err, __VA_ARGS__))

/* NULL if the request has none. */
const char *exchange_header(const exchange *x, const char *name);
int exchange_socket(const exchange *x);

/* Zeroed, and freed when the exchange ends, after a call of `clear` unless that is NULL. */
void *exchange_keep(exchange *x, size_t n_bytes, void (*clear)(void *kept)) __attribute__((returns_nonnull));
/* Counts memory against what all requests together may hold, until it is given back or the exchange ends. */
motet_status exchange_hold(exchange *x, size_t n_bytes);
void exchange_give_back(exchange *x, size_t n_bytes);
/* Until the bell rings or the time is up. Fails if the client has gone, or if the server is closing. */
motet_status exchange_wait(exchange *x, int timeout_ms);

/* ---- Answers. A route that succeeds gives one; if it fails instead, its problem is the answer. ---- */

/* `value` is ours, never a client's text. */
void exchange_set_header(exchange *x, const char *name, const char *format, ...) APP_PRINTF(3);
/* Sends x->out. */
motet_status reply_bytes(exchange *x, int http_status, const char *content_type);
/* Takes the JSON. */
motet_status reply_json(exchange *x, int http_status, json_t *json);
/* Takes the descriptor. */
motet_status reply_file(exchange *x, const char *content_type, int descriptor);
/* The headers wait for the first bytes, so that an early failure has its own status. A later one is the last event of
 * an event stream, and cuts any other stream short. */
motet_status reply_stream(exchange *x, const char *content_type, exchange_producer produce, void *user);
void reply_problem(exchange *x, motet_status status);
/* For an answer that was made elsewhere. Takes it. */
struct MHD_Response;
motet_status reply_with(exchange *x, int http_status, struct MHD_Response *response);

#define EVENT_STREAM "text/event-stream"
/* Adds a server-sent event to x->out. Takes the JSON. */
void exchange_add_event(exchange *x, json_t *data);

/* For daemon.c. */
exchange *exchange_new(server *s, struct MHD_Connection *connection, const char *method, const char *path);
void exchange_free(exchange *x);
