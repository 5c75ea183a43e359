#include "wire.h"

#include "fuzz.h"
#include "serve/http/websocket.h"
#include "util/threads.h"

#include <microhttpd.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* How often the server may wait, or be read, before the client leaves. */
enum { PATIENCE = 64 };

static struct MHD_Daemon {
    MHD_NotifyConnectionCallback on_connection;
    MHD_AccessHandlerCallback on_request;
    MHD_RequestCompletedCallback on_completed;
    void *server;
    union MHD_ConnectionInfo open, closed;
} the_daemon;

struct MHD_Connection {
    const wire_request *request;
    wire_answer answer;
    union MHD_ConnectionInfo kept; /* What the server keeps with it. */
    int n_waits;
    struct MHD_Response *response;
};

struct MHD_Response {
    bool is_json;
    const char *bytes;
    size_t n_bytes;
    MHD_ContentReaderCallback read;
    void *reader;
};

static bool has_patience(struct MHD_Connection *c)
{
    c->answer.has_hung_up |= ++c->n_waits > PATIENCE;
    return !c->answer.has_hung_up;
}

/* ---- libmicrohttpd ---- */

struct MHD_Daemon *MHD_start_daemon(unsigned flags, uint16_t port, MHD_AcceptPolicyCallback apc, void *apc_cls,
                                    MHD_AccessHandlerCallback dh, void *dh_cls, ...)
{
    (void)flags, (void)port, (void)apc, (void)apc_cls;
    int ends[2];
    REQUIRE(pipe(ends) == 0 && close(ends[1]) == 0);
    the_daemon =
        (struct MHD_Daemon){.on_request = dh, .server = dh_cls, .open.connect_fd = -1, .closed.connect_fd = ends[0]};
    va_list options;
    va_start(options, dh_cls);
    for (int option; (option = va_arg(options, int)) != MHD_OPTION_END;) {
        if (option == MHD_OPTION_NOTIFY_CONNECTION)
            the_daemon.on_connection = va_arg(options, MHD_NotifyConnectionCallback), (void)va_arg(options, void *);
        else if (option == MHD_OPTION_NOTIFY_COMPLETED)
            the_daemon.on_completed = va_arg(options, MHD_RequestCompletedCallback), (void)va_arg(options, void *);
        else (void)va_arg(options, int); /* The server's other options are numbers. */
    }
    va_end(options);
    return &the_daemon;
}

void MHD_stop_daemon(struct MHD_Daemon *daemon)
{
    close(daemon->closed.connect_fd);
}

/* The server asks for the descriptor each time that it waits. */
const union MHD_ConnectionInfo *MHD_get_connection_info(struct MHD_Connection *connection,
                                                        enum MHD_ConnectionInfoType info_type, ...)
{
    if (info_type == MHD_CONNECTION_INFO_SOCKET_CONTEXT) return &connection->kept;
    return has_patience(connection) ? &the_daemon.open : &the_daemon.closed;
}

enum MHD_Result MHD_set_connection_option(struct MHD_Connection *connection, enum MHD_CONNECTION_OPTION option, ...)
{
    (void)connection, (void)option;
    return MHD_YES;
}

const char *MHD_lookup_connection_value(struct MHD_Connection *connection, enum MHD_ValueKind kind, const char *key)
{
    (void)kind;
    const char *value = member_text(connection->request->headers, key);
    return value || !same_text(key, "Host") ? value : "localhost";
}

int MHD_get_connection_values_n(struct MHD_Connection *connection, enum MHD_ValueKind kind,
                                MHD_KeyValueIteratorN iterator, void *iterator_cls)
{
    const char *key;
    json_t *value;
    json_object_foreach (connection->request->query, key, value)
        if (!iterator(iterator_cls, kind, key, strlen(key), json_string_value(value), json_string_length(value))) break;
    return 0;
}

static struct MHD_Response *new_response(struct MHD_Response response)
{
    return memcpy(zeroed(1, sizeof response), &response, sizeof response);
}

struct MHD_Response *MHD_create_response_from_buffer(size_t size, void *bytes, enum MHD_ResponseMemoryMode mode)
{
    (void)mode;
    return new_response((struct MHD_Response){.bytes = bytes, .n_bytes = size});
}

struct MHD_Response *MHD_create_response_from_callback(uint64_t size, size_t block_size, MHD_ContentReaderCallback crc,
                                                       void *crc_cls, MHD_ContentReaderFreeCallback crfc)
{
    (void)size, (void)block_size, (void)crfc;
    return new_response((struct MHD_Response){.read = crc, .reader = crc_cls});
}

struct MHD_Response *MHD_create_response_from_fd_at_offset64(uint64_t size, int fd, uint64_t offset)
{
    REQUIRE(offset + size <= (uint64_t)lseek(fd, 0, SEEK_END) && close(fd) == 0);
    return new_response((struct MHD_Response){0});
}

struct MHD_Response *MHD_create_response_from_fd64(uint64_t size, int fd)
{
    return MHD_create_response_from_fd_at_offset64(size, fd, 0);
}

enum MHD_Result MHD_add_response_header(struct MHD_Response *response, const char *header, const char *content)
{
    REQUIRE(!strpbrk(content, "\r\n"));
    response->is_json |= same_text(header, "Content-Type") && same_text(content, "application/json");
    return MHD_YES;
}

enum MHD_Result MHD_queue_response(struct MHD_Connection *connection, unsigned status_code,
                                   struct MHD_Response *response)
{
    REQUIRE(!connection->response);
    connection->response = new_response(*response);
    connection->answer.status = (int)status_code;
    connection->answer.is_json = response->is_json;
    return MHD_YES;
}

void MHD_destroy_response(struct MHD_Response *response)
{
    free(response);
}

/* ---- A WebSocket ---- */

struct websocket {
    buffer *heard;
};

void websocket_send(websocket *socket, json_t *message)
{
    REQUIRE(member_text(message, "type"));
    buffer_add_json(socket->heard, message);
    buffer_add(socket->heard, "\n", 1);
}

static void send_event(const websocket_handlers *handlers, void *user, const json_t *event)
{
    char *dumped = allocated(json_dumps(event, JSON_ENCODE_ANY));
    const char *text = json_is_string(event) ? json_string_value(event) : dumped;
    handlers->receive(text, strlen(text), user);
    free(dumped);
}

/* The whole session. At a null among the events, and after the last, the client waits for the server to finish. */
motet_status websocket_accept(exchange *x, const char *protocol, const websocket_handlers *handlers, void *user)
{
    (void)protocol;
    struct MHD_Connection *c = x->connection;
    websocket *socket = exchange_keep(x, sizeof *socket, NULL);
    socket->heard = &c->answer.body;
    handlers->open(socket, user);
    for (size_t i = 0; i <= json_array_size(c->request->events); i++) {
        const json_t *event = json_array_get(c->request->events, i);
        if (event && !json_is_null(event)) send_event(handlers, user, event);
        else
            while (handlers->is_busy(user) && has_patience(c))
                if (!handlers->pump(user)) bell_wait(x->bell, -1);
    }
    return reply_with(x, MHD_HTTP_SWITCHING_PROTOCOLS, new_response((struct MHD_Response){0}));
}

/* ---- A request ---- */

static void read_body(struct MHD_Connection *c)
{
    char block[1 << 16];
    const struct MHD_Response *r = c->response;
    if (r->n_bytes) buffer_add(&c->answer.body, r->bytes, r->n_bytes);
    for (ssize_t n; r->read && (n = r->read(r->reader, 0, block, sizeof block)) >= 0;)
        buffer_add(&c->answer.body, block, (size_t)n);
}

static void call(struct MHD_Connection *c, const char *bytes, size_t n_bytes, void **context)
{
    const wire_request *r = c->request;
    REQUIRE(the_daemon.on_request(the_daemon.server, c, r->path, r->method, "HTTP/1.1", bytes, &n_bytes, context));
}

wire_answer wire_send(const wire_request *request)
{
    struct MHD_Connection c = {.request = request};
    void *context = NULL;
    the_daemon.on_connection(the_daemon.server, &c, &c.kept.socket_context, MHD_CONNECTION_NOTIFY_STARTED);
    call(&c, NULL, 0, &context);
    if (!c.response && request->n_body) call(&c, request->body, request->n_body, &context);
    if (!c.response) call(&c, NULL, 0, &context);
    REQUIRE(c.response);
    read_body(&c);
    /* Or the server would stay to read the rest of a refused body. */
    the_daemon.on_completed(the_daemon.server, &c, &context, MHD_REQUEST_TERMINATED_CLIENT_ABORT);
    the_daemon.on_connection(the_daemon.server, &c, &c.kept.socket_context, MHD_CONNECTION_NOTIFY_CLOSED);
    free(c.response);
    return c.answer;
}
