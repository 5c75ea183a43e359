#include "serve/server.h"

#include "serve/assets.h"
#include "serve/http/daemon.h"
#include "serve/log.h"
#include "util/threads.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netdb.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#define GRACE_S 5.0
#define FAREWELL_S 1.0

static bool is_loopback(const struct sockaddr *address)
{
    if (address->sa_family == AF_INET6) return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)address)->sin6_addr);
    return ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
}

static motet_status bind_to(server *s, const struct addrinfo *where, int *listener, motet_error *err)
{
    const serve_settings *settings = s->settings;
    s->is_loopback = is_loopback(where->ai_addr);
    if (!s->is_loopback && !settings->api_key)
        return REFUSE(err,
                      "other machines can reach --host %s, so it needs a key: set MOTET_API_KEY, or give --api-key",
                      settings->host);
    struct sockaddr_storage bound;
    socklen_t length = sizeof bound;
    *listener = socket(where->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (*listener < 0 || setsockopt(*listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) ||
        bind(*listener, where->ai_addr, where->ai_addrlen) || listen(*listener, SOMAXCONN) ||
        getsockname(*listener, (struct sockaddr *)&bound, &length))
        return FAIL(err, MOTET_IO, "cannot listen on %s, port %.0f: %s; choose another --port or --host",
                    settings->host, settings->port, strerror(errno));
    char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "";
    getnameinfo((struct sockaddr *)&bound, length, host, sizeof host, port, sizeof port,
                NI_NUMERICHOST | NI_NUMERICSERV);
    s->url = strchr(host, ':') ? format_text("http://[%s]:%s", host, port) : format_text("http://%s:%s", host, port);
    return MOTET_OK;
}

static motet_status open_listener(server *s, int *listener, motet_error *err)
{
    char port[8];
    struct addrinfo *found, hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    snprintf(port, sizeof port, "%.0f", s->settings->port);
    int cause = getaddrinfo(s->settings->host, port, &hints, &found);
    if (cause)
        return REFUSE(err, "--host %s: %s; give an address of this machine, such as 127.0.0.1", s->settings->host,
                      gai_strerror(cause));
    const struct addrinfo *where = found; /* Of a name's addresses, clients are surest to try that of IPv4. */
    while (where->ai_family != AF_INET && where->ai_next) where = where->ai_next;
    motet_status status = bind_to(s, where, listener, err);
    freeaddrinfo(found);
    return status;
}

static motet_status open_parts(server *s, motet_error *err)
{
    TRY(runner_open(s->settings, &s->engine, err));
    TRY(catalog_open(s->settings, &s->models, err));
    TRY(store_open(s->settings, &s->kept, err));
    return studio_open(s->settings, s->kept, s->models, s->engine, &s->songs, err);
}

motet_status server_open(server *s, const serve_settings *settings, motet_error *err)
{
    struct rlimit files; /* The usual 1024 are too few for a full queue. */
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    const asset *api = asset_named("openapi.json");
    *s = (server){.settings = settings, .counts = metrics_new(), .last_bell = bell_new()};
    s->api = allocated(json_loadb(api->bytes, api->n_bytes, 0, NULL));
    pthread_mutex_init(&s->picture_lock, NULL);
    log_set_quiet(settings->is_quiet);

    int listener = -1;
    motet_status status = open_listener(s, &listener, err);
    if (status == MOTET_OK) status = open_parts(s, err);
    if (status == MOTET_OK) status = daemon_start(s, listener, err);
    else if (listener >= 0) close(listener);
    TRY(status);
    log_event("info", "listening",
              json_pack("{ss so so}", "url", s->url, "state", text_to_json(store_folder(s->kept)), "engine",
                        json_loads(runner_describe(s->engine), 0, NULL)));
    if (!settings->api_key && json_array_size(settings->allowed_hosts))
        log_event("warning", "no_key",
                  json_pack("{ss}", "message", "whoever reaches the proxy can use this server; set MOTET_API_KEY"));
    return MOTET_OK;
}

static void await_requests(const server *s, double seconds)
{
    for (double until = clock_seconds() + seconds; s->n_working && clock_seconds() < until;) poll(NULL, 0, 10);
}

void server_close(server *s)
{
    s->is_stopping = true;
    if (s->daemon) log_event("info", "stopping", NULL);
    studio_stop(s->songs);
    await_requests(s, GRACE_S);
    bell_ring(s->last_bell);
    await_requests(s, FAREWELL_S);
    daemon_stop(s);
    studio_close(s->songs);
    store_close(s->kept);
    runner_close(s->engine);
    catalog_close(s->models);
    if (s->daemon) log_event("info", "stopped", NULL);
    metrics_free(s->counts);
    pthread_mutex_destroy(&s->picture_lock);
    close(s->last_bell);
    json_decref(s->api);
    free(s->url);
}
