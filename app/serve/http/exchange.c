#include "serve/http/exchange.h"

#include "util/threads.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <microhttpd.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { STREAM_BLOCK_BYTES = 1 << 16 };

struct cleanup {
    struct cleanup *next;
    void (*clear)(void *kept);
    max_align_t kept[];
};

exchange *exchange_new(server *s, struct MHD_Connection *connection, const char *method, const char *path)
{
    exchange *x = zeroed(1, sizeof *x);
    *x = (exchange){.server = s,
                    .connection = connection,
                    .err = &x->problem.error,
                    .bell = bell_new(),
                    .method = format_text("%.16s", method),
                    .path = format_text("%.1000s", path),
                    .began_at = clock_seconds(),
                    .headers = allocated(json_object())};
    snprintf(x->id, sizeof x->id, "%016" PRIx64, random_bits());
    return x;
}

void exchange_free(exchange *x)
{
    for (struct cleanup *c = x->cleanups, *next; c; c = next) {
        next = c->next;
        if (c->clear) c->clear(c->kept);
        free(c);
    }
    exchange_give_back(x, x->n_held_bytes);
    x->server->n_working -= x->has_place;
    if (x->bell >= 0) close(x->bell);
    json_decref(x->query);
    json_decref(x->fields);
    json_decref(x->headers);
    void *owned[] = {x->upload.bytes, x->body.bytes, x->out.bytes, x->operand, x->method, x->path, x};
    for (size_t i = 0; i < COUNT(owned); i++) free(owned[i]);
}

const char *exchange_header(const exchange *x, const char *name)
{
    return MHD_lookup_connection_value(x->connection, MHD_HEADER_KIND, name);
}

int exchange_socket(const exchange *x)
{
    return MHD_get_connection_info(x->connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

void *exchange_keep(exchange *x, size_t n_bytes, void (*clear)(void *kept))
{
    struct cleanup *c = zeroed(1, sizeof *c + n_bytes);
    c->next = x->cleanups;
    c->clear = clear;
    x->cleanups = c;
    return c->kept;
}

motet_status exchange_hold(exchange *x, size_t n_bytes)
{
    /* Room for two of the largest requests, whatever the limits are. */
    const serve_settings *limits = x->server->settings;
    double most = fmax(
        1 << 30, 2 * (limits->max_body_bytes + 16000.0 * sizeof(float) * limits->max_audio_s + 3 * limits->max_pixels));
    x->n_held_bytes += n_bytes;
    size_t n_in_all = atomic_fetch_add(&x->server->n_held_bytes, n_bytes) + n_bytes;
    if ((double)n_in_all <= most) return MOTET_OK;
    exchange_give_back(x, n_bytes);
    return X_FAULT(x, FAULT_BUSY, "other requests' uploads fill the server's memory; try again shortly");
}

void exchange_give_back(exchange *x, size_t n_bytes)
{
    x->n_held_bytes -= n_bytes;
    x->server->n_held_bytes -= n_bytes;
}

motet_status exchange_wait(exchange *x, int timeout_ms)
{
    struct pollfd waits[] = {{.fd = exchange_socket(x), .events = POLLRDHUP},
                             {.fd = x->server->last_bell, .events = POLLIN},
                             {.fd = x->bell, .events = POLLIN}};
    poll(waits, COUNT(waits), timeout_ms);
    if (waits[2].revents) bell_wait(x->bell, 0);
    if (waits[0].revents) return X_FAULT(x, FAULT_CLIENT_GONE, "the client closed its connection");
    return waits[1].revents ? X_FAULT(x, FAULT_UNAVAILABLE, "the server is stopping; send the request again")
                            : MOTET_OK;
}

/* ---- Answers ---- */

void exchange_set_header(exchange *x, const char *name, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    json_object_set_new(x->headers, name, json_vsprintf(format, args));
    va_end(args);
}

/* A client is not idle while it waits for us. Turning its time limit off and on starts that afresh. */
static void restart_idle_time(exchange *x)
{
    MHD_set_connection_option(x->connection, MHD_CONNECTION_OPTION_TIMEOUT, 0U);
    MHD_set_connection_option(x->connection, MHD_CONNECTION_OPTION_TIMEOUT, (unsigned)x->server->settings->idle_s);
}

motet_status reply_with(exchange *x, int http_status, struct MHD_Response *response)
{
    const char *name;
    json_t *value;
    MHD_add_response_header(allocated(response), "X-Request-Id", x->id);
    MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
    MHD_add_response_header(response, "Cache-Control", "no-store");
    json_object_foreach (x->headers, name, value) MHD_add_response_header(response, name, json_string_value(value));
    restart_idle_time(x);
    if (MHD_queue_response(x->connection, (unsigned)http_status, response) == MHD_YES) x->http_status = http_status;
    MHD_destroy_response(response);
    return MOTET_OK;
}

motet_status reply_bytes(exchange *x, int http_status, const char *content_type)
{
    exchange_set_header(x, "Content-Type", "%s", content_type);
    return reply_with(x, http_status,
                      MHD_create_response_from_buffer(x->out.n_bytes, x->out.bytes, MHD_RESPMEM_PERSISTENT));
}

motet_status reply_json(exchange *x, int http_status, json_t *json)
{
    buffer_cut(&x->out, 0);
    buffer_add_json(&x->out, json);
    buffer_add(&x->out, "\n", 1);
    return reply_bytes(x, http_status, "application/json");
}

/* One range that the file has, as players ask for when they seek. Any other gets the whole file, which HTTP allows. */
static bool read_range(const char *header, uint64_t size, uint64_t *first, uint64_t *last)
{
    const char *at = header && strncmp(header, "bytes=", strlen("bytes=")) == 0 ? header + strlen("bytes=") : "";
    char *rest;
    if (!isdigit((unsigned char)*at)) return false;
    *first = strtoull(at, &rest, 10);
    if (*rest++ != '-') return false;
    *last = isdigit((unsigned char)*rest) ? strtoull(rest, &rest, 10) : size;
    if (*last >= size) *last = size - 1;
    return !*rest && *first <= *last && *first < size;
}

motet_status reply_file(exchange *x, const char *content_type, int descriptor)
{
    struct stat about = {0};
    fstat(descriptor, &about);
    uint64_t size = (uint64_t)about.st_size, first, last;
    exchange_set_header(x, "Content-Type", "%s", content_type);
    exchange_set_header(x, "Accept-Ranges", "bytes");
    if (!same_text(x->method, "GET") || !read_range(exchange_header(x, "Range"), size, &first, &last))
        return reply_with(x, MHD_HTTP_OK, MHD_create_response_from_fd64(size, descriptor));
    exchange_set_header(x, "Content-Range", "bytes %" PRIu64 "-%" PRIu64 "/%" PRIu64, first, last, size);
    return reply_with(x, MHD_HTTP_PARTIAL_CONTENT,
                      MHD_create_response_from_fd_at_offset64(last + 1 - first, descriptor, first));
}

static json_t *error_of(const exchange *x, motet_status status)
{
    return json_pack("{so}", "error", problem_to_json(&x->problem, status));
}

void reply_problem(exchange *x, motet_status status)
{
    int http_status = problem_http_status(&x->problem, status);
    if (http_status == 429 || http_status == 503) exchange_set_header(x, "Retry-After", "2");
    if (http_status == 401) exchange_set_header(x, "WWW-Authenticate", "Bearer");
    json_object_del(x->headers, "Content-Disposition");
    reply_json(x, http_status, error_of(x, status));
}

void exchange_add_event(exchange *x, json_t *data)
{
    buffer_print(&x->out, "data: ");
    buffer_add_json(&x->out, data);
    buffer_print(&x->out, "\n\n");
}

/* Once all of x->out has been sent. */
static void produce_more(exchange *x)
{
    buffer_cut(&x->out, x->n_sent = 0);
    while (x->produced == MOTET_OK && !x->out.n_bytes) x->produced = x->produce(x, x->producer);
}

static ssize_t read_stream(void *user, uint64_t position, char *bytes, size_t capacity)
{
    (void)position;
    exchange *x = user;
    if (x->n_sent == x->out.n_bytes && x->produced == MOTET_OK) {
        produce_more(x);
        if (x->produced != MOTET_OK && x->produced != MOTET_DONE) {
            x->http_status = problem_http_status(&x->problem, x->produced);
            if (x->is_event_stream) exchange_add_event(x, error_of(x, x->produced));
        }
        restart_idle_time(x);
    }
    size_t n_bytes = x->out.n_bytes - x->n_sent < capacity ? x->out.n_bytes - x->n_sent : capacity;
    if (!n_bytes)
        return x->produced == MOTET_DONE || x->is_event_stream ? MHD_CONTENT_READER_END_OF_STREAM
                                                               : MHD_CONTENT_READER_END_WITH_ERROR;
    memcpy(bytes, x->out.bytes + x->n_sent, n_bytes);
    x->n_sent += n_bytes;
    return (ssize_t)n_bytes;
}

motet_status reply_stream(exchange *x, const char *content_type, exchange_producer produce, void *user)
{
    x->produce = produce;
    x->producer = user;
    x->is_event_stream = same_text(content_type, EVENT_STREAM);
    produce_more(x);
    if (x->produced != MOTET_DONE) TRY(x->produced);
    exchange_set_header(x, "Content-Type", "%s", content_type);
    exchange_set_header(x, "X-Accel-Buffering", "no"); /* Or nginx would hold the stream back. */
    return reply_with(x, MHD_HTTP_OK,
                      MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, STREAM_BLOCK_BYTES, read_stream, x, NULL));
}
