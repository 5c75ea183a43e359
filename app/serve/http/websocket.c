#include "serve/http/websocket.h"

#include "serve/http/guard.h"
#include "util/base64.h"
#include "util/threads.h"

#include <errno.h>
#include <math.h>
#include <microhttpd.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/sha.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <wslay/wslay.h>

#define HANDSHAKE_SUFFIX "258EAFA5-E914-47DA-95CA-C5AB0DC85B11" /* RFC 6455's. */
enum {
    MAX_MESSAGE_BYTES = 16 << 20,
    MAX_UNSENT_BYTES = 1 << 20,
    MAX_UNSENT_MESSAGES = 4096,
    KEY_LENGTH = 24,
    TICK_MS = 250
};
#define CLOSING_S 0.5

struct websocket {
    exchange *x;
    const websocket_handlers *handlers;
    void *user;
    int descriptor;
    const char *early; /* What came with the handshake. */
    size_t n_early;
    bool has_had_a_read;
    wslay_event_context_ptr frames;
    double active_at;
};

static ssize_t outcome(websocket *s, ssize_t n_bytes)
{
    if (n_bytes > 0) return n_bytes;
    bool can_wait = n_bytes < 0 && (errno == EAGAIN || errno == EINTR);
    wslay_event_set_error(s->frames, can_wait ? WSLAY_ERR_WOULDBLOCK : WSLAY_ERR_CALLBACK_FAILURE);
    return -1;
}

/* One read in each round, or a client that never pauses would never be answered. */
static ssize_t read_bytes(wslay_event_context_ptr frames, uint8_t *bytes, size_t capacity, int flags, void *user)
{
    (void)frames, (void)flags;
    websocket *s = user;
    if (s->n_early) {
        size_t n_bytes = s->n_early < capacity ? s->n_early : capacity;
        memcpy(bytes, s->early, n_bytes);
        s->early += n_bytes, s->n_early -= n_bytes;
        return (ssize_t)n_bytes;
    }
    if (s->has_had_a_read) return errno = EAGAIN, outcome(s, -1);
    s->has_had_a_read = true;
    return outcome(s, recv(s->descriptor, bytes, capacity, MSG_DONTWAIT));
}

static ssize_t write_bytes(wslay_event_context_ptr frames, const uint8_t *bytes, size_t n_bytes, int flags, void *user)
{
    (void)frames;
    websocket *s = user;
    return outcome(
        s, send(s->descriptor, bytes, n_bytes, MSG_DONTWAIT | MSG_NOSIGNAL | (flags & WSLAY_MSG_MORE ? MSG_MORE : 0)));
}

/* Pings do not count as activity: libraries send them for as long as a forgotten program runs. */
static void on_message(wslay_event_context_ptr frames, const struct wslay_event_on_msg_recv_arg *message, void *user)
{
    (void)frames;
    websocket *s = user;
    if (wslay_is_ctrl_frame(message->opcode)) return;
    s->active_at = clock_seconds();
    s->handlers->receive(message->msg ? (const char *)message->msg : "", message->msg_length, s->user);
}

void websocket_send(websocket *s, json_t *message)
{
    buffer text = {0};
    buffer_add_json(&text, message);
    wslay_event_queue_msg(s->frames,
                          &(struct wslay_event_msg){WSLAY_TEXT_FRAME, (const uint8_t *)text.bytes, text.n_bytes});
    buffer_free(&text);
}

static bool is_congested(websocket *s)
{
    return wslay_event_get_queued_msg_length(s->frames) > MAX_UNSENT_BYTES ||
           wslay_event_get_queued_msg_count(s->frames) > MAX_UNSENT_MESSAGES;
}

/* MOTET_DONE once the client has closed or gone. */
static motet_status serve_round(websocket *s)
{
    exchange *x = s->x;
    bool has_more = !is_congested(s) && s->handlers->pump(s->user);
    if (wslay_event_send(s->frames) || !wslay_event_want_read(s->frames)) return MOTET_DONE;
    if (!is_congested(s) && s->handlers->is_busy(s->user)) s->active_at = clock_seconds();
    if (clock_seconds() > s->active_at + x->server->settings->idle_s)
        return X_FAULT(x, FAULT_UNAVAILABLE, "the session was idle for %.0f s; open another",
                       x->server->settings->idle_s);
    if (x->server->is_stopping && !s->handlers->is_busy(s->user))
        return X_FAULT(x, FAULT_UNAVAILABLE, "the server is stopping; connect again later");

    bool listens = !is_congested(s) && !s->handlers->is_full(s->user);
    struct pollfd waits[] = {
        {.fd = s->descriptor,
         .events = POLLRDHUP | (listens ? POLLIN : 0) | (wslay_event_want_write(s->frames) ? POLLOUT : 0)},
        {.fd = x->server->last_bell, .events = POLLIN},
        {.fd = x->bell, .events = POLLIN}};
    poll(waits, COUNT(waits), has_more || s->n_early ? 0 : TICK_MS);
    if (waits[1].revents) return X_FAULT(x, FAULT_UNAVAILABLE, "the server is stopping; connect again later");
    if (waits[2].revents) bell_wait(x->bell, 0);
    if (waits[0].revents & (POLLRDHUP | POLLHUP | POLLERR)) return MOTET_DONE;
    s->has_had_a_read = false;
    return (waits[0].revents & POLLIN || s->n_early) && wslay_event_recv(s->frames) ? MOTET_DONE : MOTET_OK;
}

/* Sends what is left, then reads until the client has closed too, so that nothing unread resets the connection. */
static void close_gently(websocket *s)
{
    char unwanted[1 << 14];
    for (double until = clock_seconds() + CLOSING_S; clock_seconds() < until && !wslay_event_send(s->frames);) {
        bool has_unsent = wslay_event_want_write(s->frames);
        struct pollfd wait = {.fd = s->descriptor, .events = POLLIN | (has_unsent ? POLLOUT : 0)};
        if (!has_unsent) shutdown(s->descriptor, SHUT_WR);
        if (poll(&wait, 1, 50) > 0 && wait.revents != POLLOUT &&
            recv(s->descriptor, unwanted, sizeof unwanted, MSG_DONTWAIT) <= 0)
            return;
    }
}

static void serve(void *user, struct MHD_Connection *connection, void *context, const char *early, size_t n_early,
                  MHD_socket descriptor, struct MHD_UpgradeResponseHandle *upgrade)
{
    (void)connection, (void)context;
    static const struct wslay_event_callbacks callbacks = {
        .recv_callback = read_bytes, .send_callback = write_bytes, .on_msg_recv_callback = on_message};
    websocket *s = user;
    s->descriptor = descriptor, s->early = early, s->n_early = n_early, s->active_at = clock_seconds();
    setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    allocated(wslay_event_context_server_init(&s->frames, &callbacks, s) == 0 ? s : NULL);
    wslay_event_config_set_max_recv_msg_length(
        s->frames, (uint64_t)fmin(MAX_MESSAGE_BYTES, s->x->server->settings->max_body_bytes));

    motet_status status;
    s->handlers->open(s, s->user);
    while ((status = serve_round(s)) == MOTET_OK) continue;
    if (status != MOTET_DONE) {
        s->handlers->farewell(s->user);
        wslay_event_send(s->frames); /* A close would jump the queue. */
        wslay_event_queue_close(s->frames, WSLAY_CODE_GOING_AWAY, NULL, 0);
    }
    close_gently(s);
    wslay_event_context_free(s->frames);
    MHD_upgrade_action(upgrade, MHD_UPGRADE_ACTION_CLOSE);
}

motet_status websocket_accept(exchange *x, const char *protocol, const websocket_handlers *handlers, void *user)
{
    const char *key = exchange_header(x, "Sec-WebSocket-Key");
    exchange_set_header(x, "Upgrade", "websocket");
    if (!same_text(x->method, "GET") || !header_lists(exchange_header(x, "Upgrade"), "websocket") || !key ||
        strlen(key) != KEY_LENGTH || !same_text(exchange_header(x, "Sec-WebSocket-Version"), "13"))
        return X_FAULT(x, FAULT_NOT_A_SOCKET,
                       "this route is a WebSocket, of version 13; connect to it with a WebSocket client");

    unsigned char digest[SHA_DIGEST_LENGTH];
    char *salted = format_text("%s" HANDSHAKE_SUFFIX, key);
    json_t *proof = base64_encode(SHA1((const unsigned char *)salted, strlen(salted), digest), sizeof digest);
    exchange_set_header(x, "Sec-WebSocket-Accept", "%s", json_string_value(proof));
    json_decref(proof);
    free(salted);
    if (header_lists(exchange_header(x, "Sec-WebSocket-Protocol"), protocol))
        exchange_set_header(x, "Sec-WebSocket-Protocol", "%s", protocol);

    websocket *s = exchange_keep(x, sizeof *s, NULL);
    *s = (websocket){.x = x, .handlers = handlers, .user = user};
    return reply_with(x, MHD_HTTP_SWITCHING_PROTOCOLS, MHD_create_response_for_upgrade(serve, s));
}
