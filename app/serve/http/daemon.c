#include "serve/http/daemon.h"

#include "serve/http/body.h"
#include "serve/http/deadlines.h"
#include "serve/http/guard.h"
#include "serve/log.h"
#include "serve/routes/routes.h"

#include <math.h>
#include <microhttpd.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

enum { SPARE_CONNECTIONS = 256, MAX_REFUSED_BYTES = 64 << 20, LEAST_BYTES_A_SECOND = 1024 };
#define LINGER_S 3.0

/* ---- Connections ---- */

static void on_connection(void *user, struct MHD_Connection *connection, void **context,
                          enum MHD_ConnectionNotificationCode what)
{
    const server *s = user;
    int socket = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    if (what == MHD_CONNECTION_NOTIFY_CLOSED) deadline_remove(*context);
    else *context = deadline_add(s->arrivals, socket, clock_seconds() + s->settings->idle_s);
}

/* The time by which the client must have sent what is awaited: a request's headers, or more of its body. */
static void expect_by(struct MHD_Connection *connection, double due_at)
{
    deadline_move(MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context, due_at);
}

static void expect_more_body(const exchange *x)
{
    double n_received = (double)(x->body.n_bytes + x->n_refused_bytes);
    expect_by(x->connection, x->began_at + x->server->settings->idle_s + n_received / LEAST_BYTES_A_SECOND);
}

/* ---- At the headers ---- */

/* *operand is yours, if they match and the pattern has braces. */
static bool matches(const char *pattern, const char *path, char **operand)
{
    size_t n_before = strcspn(pattern, "{");
    if (!pattern[n_before]) return same_text(pattern, path);
    if (strncmp(pattern, path, n_before) != 0) return false;
    const char *after = strchr(pattern, '}') + 1, *start = path + n_before;
    /* Of all names, only a model's has slashes. */
    size_t length = strstr(pattern, "{model}") ? strlen(start) : strcspn(start, "/");
    if (!length || !same_text(start + length, after)) return false;
    *operand = allocated(strndup(start, length));
    return true;
}

static motet_status find_route(exchange *x)
{
    char *allowed = NULL;
    for (const route *r = routes; r->path && !x->route; r++) {
        free(x->operand);
        x->operand = NULL;
        if (!matches(r->path, x->path, &x->operand)) continue;
        if (same_text(r->method, same_text(x->method, "HEAD") ? "GET" : x->method)) x->route = r;
        append_text(&allowed, "%s%s%s", allowed ? ", " : "", r->method, same_text(r->method, "GET") ? ", HEAD" : "");
    }
    motet_status status = x->route  ? MOTET_OK
                          : allowed ? X_FAULT(x, FAULT_WRONG_METHOD, "this route takes %s", allowed)
                                    : X_FAULT(x, FAULT_NOT_FOUND, "there is no such route; /openapi.json lists them");
    if (!x->route && allowed) exchange_set_header(x, "Allow", "%s", allowed);
    free(allowed);
    return status;
}

static motet_status too_large(exchange *x)
{
    return X_FAULT(x, FAULT_TOO_LARGE,
                   "the body is over the server's limit of %.0f bytes; send less, or raise its --max-body",
                   x->server->settings->max_body_bytes);
}

static motet_status take_place(exchange *x)
{
    server *s = x->server;
    x->has_place = (double)++s->n_working <= s->settings->max_queue;
    s->n_working -= !x->has_place;
    if (s->is_stopping) return X_FAULT(x, FAULT_UNAVAILABLE, "the server is stopping; send the request again");
    if (x->has_place) return MOTET_OK;
    return X_FAULT(x, FAULT_BUSY, "the server has its limit of %.0f requests under way; try again shortly",
                   s->settings->max_queue);
}

static motet_status admit(exchange *x)
{
    const server *s = x->server;
    const char *length = exchange_header(x, "Content-Length");
    x->has_body = exchange_header(x, "Transfer-Encoding") || (length && strtod(length, NULL) > 0);
    motet_status routed = find_route(x);
    bool is_open = x->route && x->route->kind == ROUTE_OPEN;
    /* A link from elsewhere may lead to the page. */
    request_source from = {exchange_header(x, "Host"), exchange_header(x, "Origin"),
                           is_open ? NULL : exchange_header(x, "Sec-Fetch-Site")};
    TRY(guard_check_source(s->settings, s->is_loopback, from, &x->problem));
    if (!x->route) return routed;
    const char *api_key =
        exchange_header(x, "X-Api-Key") ? exchange_header(x, "X-Api-Key") : exchange_header(x, "Xi-Api-Key");
    if (!is_open)
        TRY(guard_check_key(s->settings->api_key, exchange_header(x, "Authorization"), api_key,
                            exchange_header(x, "Sec-WebSocket-Protocol"), &x->problem));
    if (x->has_body && !same_text(x->route->method, "POST"))
        return X_FAULT(x, FAULT_MALFORMED, "this route takes no body");
    if (length && strtod(length, NULL) > s->settings->max_body_bytes) return too_large(x);
    if (x->bell < 0) return X_FAULT(x, FAULT_UNAVAILABLE, "the server has run out of descriptors; try again shortly");
    return x->route->kind == ROUTE_WORKS ? take_place(x) : MOTET_OK;
}

/* ---- The body ---- */

/* No answer can be given in mid-body, so what follows a fault is thrown away, up to a point. */
static bool receive(exchange *x, const char *bytes, size_t n_bytes)
{
    const serve_settings *limits = x->server->settings;
    if (!x->problem.kind && (double)(x->body.n_bytes + n_bytes) > limits->max_body_bytes) too_large(x);
    if (!x->problem.kind && exchange_hold(x, n_bytes) == MOTET_OK) buffer_add(&x->body, bytes, n_bytes);
    else x->n_refused_bytes += n_bytes;
    expect_more_body(x);
    return x->n_refused_bytes <= MAX_REFUSED_BYTES;
}

static enum MHD_Result on_request(void *user, struct MHD_Connection *connection, const char *path, const char *method,
                                  const char *version, const char *bytes, size_t *n_bytes, void **context)
{
    (void)version;
    exchange *x = *context;
    motet_status status;
    if (!x) {
        *context = x = exchange_new(user, connection, method, path);
        expect_more_body(x);
        if ((status = admit(x)) == MOTET_OK) return MHD_YES;
    } else if (*n_bytes) {
        bool goes_on = receive(x, bytes, *n_bytes);
        *n_bytes = 0;
        return goes_on ? MHD_YES : MHD_NO;
    } else {
        expect_by(connection, INFINITY);
        x->has_body = false;
        status = x->problem.kind ? MOTET_BAD_INPUT : body_parse(x);
        if (status == MOTET_OK) status = x->route->answer(x);
    }
    if (status != MOTET_OK) reply_problem(x, status);
    return x->http_status ? MHD_YES : MHD_NO;
}

/* ---- Afterwards ---- */

/* Closing on a client that is still sending would reset the connection, and it would never see its answer. */
static void linger(int socket, int last_bell)
{
    char unwanted[1 << 16];
    struct pollfd waits[] = {{.fd = socket, .events = POLLIN}, {.fd = last_bell, .events = POLLIN}};
    shutdown(socket, SHUT_WR);
    for (double until = clock_seconds() + LINGER_S; clock_seconds() < until;)
        if (poll(waits, COUNT(waits), 100) > 0 && (waits[1].revents || recv(socket, unwanted, sizeof unwanted, 0) <= 0))
            return;
}

static void on_completed(void *user, struct MHD_Connection *connection, void **context,
                         enum MHD_RequestTerminationCode how)
{
    server *s = user;
    exchange *x = *context;
    if (!x) return;
    bool is_whole = how == MHD_REQUEST_TERMINATED_COMPLETED_OK;
    int status =
        is_whole || x->http_status >= 400 || x->http_status == MHD_HTTP_SWITCHING_PROTOCOLS ? x->http_status : 499;
    double seconds = clock_seconds() - x->began_at;
    metrics_count_request(s->counts, x->route ? x->route->path : "other", status, seconds);
    /* Only the server's own failures are spelt out, since a refusal may quote the client. */
    log_event(status >= 500 ? "error" : "info", "request",
              json_pack("{ss so so si sf so*}", "id", x->id, "method", text_to_json(x->method), "path",
                        text_to_json(x->path), "status", status, "seconds", round(1e4 * seconds) / 1e4, "message",
                        status >= 500 ? text_to_json(x->err->message) : NULL));
    int socket = is_whole && x->has_body ? exchange_socket(x) : -1;
    exchange_free(x);
    *context = NULL;
    expect_by(connection, clock_seconds() + s->settings->idle_s);
    if (socket >= 0) linger(socket, s->last_bell);
}

motet_status daemon_start(server *s, int listener, motet_error *err)
{
    unsigned flags = MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC | MHD_ALLOW_UPGRADE;
    s->arrivals = deadlines_start(s->last_bell);
    s->daemon =
        MHD_start_daemon(flags, 0, NULL, NULL, on_request, s, MHD_OPTION_LISTEN_SOCKET, listener,
                         MHD_OPTION_CONNECTION_LIMIT, (unsigned)s->settings->max_queue + SPARE_CONNECTIONS,
                         MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)s->settings->idle_s, MHD_OPTION_NOTIFY_CONNECTION,
                         on_connection, s, MHD_OPTION_NOTIFY_COMPLETED, on_completed, s, MHD_OPTION_END);
    return s->daemon ? MOTET_OK : FAIL(err, MOTET_FAILED, "libmicrohttpd %s could not start", MHD_get_version());
}

void daemon_stop(server *s)
{
    if (s->daemon) MHD_stop_daemon(s->daemon);
    deadlines_free(s->arrivals);
}
