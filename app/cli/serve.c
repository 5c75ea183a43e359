/* motet serve: its flags, and its life between two signals. */
#include "cli/commands.h"
#include "cli/console.h"
#include "serve/server.h"
#include "util/interrupt.h"

#include <ctype.h>
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LAST_RESORT_S = 9 };

typedef enum { WHOLE, FRACTION, SIZE } number_kind;

static double read_number(const char *text, number_kind kind)
{
    if (kind == SIZE) return size_from_text(text);
    char *rest;
    double value = strtod(text, &rest);
    return rest == text || *rest || (kind == WHOLE && value != floor(value)) ? NAN : value;
}

static motet_status read_numbers(const session *run, serve_settings *s, motet_error *err)
{
    const struct {
        const char *name;
        number_kind kind;
        double *value, usual, least, most;
    } numbers[] = {
        {"port", WHOLE, &s->port, 8080, 0, 65535},
        {"memory-limit", SIZE, &s->memory_bytes, 0, 1, 1e15},
        {"jobs", WHOLE, &s->n_jobs, 8, 1, 256},
        {"songs", WHOLE, &s->n_songs, 2, 1, 16},
        {"max-queue", WHOLE, &s->max_queue, 64, 1, 4096},
        {"max-body", SIZE, &s->max_body_bytes, 100e6, 1, 2e9},
        {"max-audio-seconds", FRACTION, &s->max_audio_s, 7200, 0.01, 7200},
        {"max-pixels", SIZE, &s->max_pixels, 64e6, 1, MOTET_IMAGE_MAX_PIXELS},
        {"idle-seconds", WHOLE, &s->idle_s, 300, 1, 86400},
        {"wait-seconds", FRACTION, &s->wait_s, 600, 0.01, 86400},
        {"keep-days", FRACTION, &s->keep_days, 30, 1e-6, 1e5},
        {"keep-size", SIZE, &s->keep_bytes, 10e9, 1, 1e15},
        {"realtime-rate", WHOLE, &s->realtime_hz, 24000, 8000, 192000},
    };
    for (size_t i = 0; i < COUNT(numbers); i++) {
        const char *text = session_flag(run, numbers[i].name);
        double value = *numbers[i].value = text ? read_number(text, numbers[i].kind) : numbers[i].usual;
        if (text && !(value >= numbers[i].least && value <= numbers[i].most))
            return REFUSE(err, "--%s takes %s from %.16g to %.16g, not \"%s\"", numbers[i].name,
                          numbers[i].kind == SIZE    ? "a size, such as 500M or 8G,"
                          : numbers[i].kind == WHOLE ? "a whole number"
                                                     : "a number",
                          numbers[i].least, numbers[i].most, text);
    }
    return MOTET_OK;
}

static json_t *repeated_flag(const session *run, const char *name)
{
    json_t *values = allocated(json_array());
    for (size_t i = 0; i < run->options->n_settings; i++)
        if (same_text(run->options->settings[i].name, name))
            json_array_append_new(values, json_string_nocheck(run->options->settings[i].value));
    return values;
}

static bool is_one_word(const char *text, const char *forbidden)
{
    for (const char *at = text; *at; at++)
        if (!isgraph((unsigned char)*at) || strchr(forbidden, *at)) return false;
    return *text;
}

static motet_status read_settings(const session *run, serve_settings *s, motet_error *err)
{
    *s = (serve_settings){.host = session_flag(run, "host") ? session_flag(run, "host") : "127.0.0.1",
                          .api_key =
                              session_flag(run, "api-key") ? session_flag(run, "api-key") : getenv("MOTET_API_KEY"),
                          .state = session_flag(run, "state"),
                          .allowed_hosts = repeated_flag(run, "allow-host"),
                          .models = repeated_flag(run, "model"),
                          .is_quiet = session_flag(run, "quiet")};
    /* An empty one is most often a variable that was not set, and must not mean that none is needed. */
    if (s->api_key && !is_one_word(s->api_key, ""))
        return REFUSE(err, "the API key must be visible ASCII with no spaces, and not empty; for none, leave out "
                           "--api-key and MOTET_API_KEY");
    for (size_t i = 0; i < json_array_size(s->allowed_hosts); i++) {
        const char *host = json_string_value(json_array_get(s->allowed_hosts, i));
        if (!is_one_word(host, "/*,"))
            return REFUSE(err, "--allow-host takes one NAME or NAME:PORT, such as music.example, not \"%s\"", host);
    }
    TRY(read_numbers(run, s, err));
    TRY(session_params(run, "engine", &s->engine, err));
    return session_params(run, "model", &s->model, err);
}

static void leave_now(int number)
{
    (void)number;
    _exit(0);
}

/* The server's threads are started with these blocked, so only this wait takes them. */
static void await_signal(const sigset_t *stops)
{
    if (!interrupted()) sigwait(stops, &(int){0});
    signal(SIGINT, SIG_DFL);
    signal(SIGTERM, SIG_DFL);
    pthread_sigmask(SIG_UNBLOCK, stops, NULL);
    /* Songs are saved first, so a slice that will not end is not worth waiting for. */
    signal(SIGALRM, leave_now);
    alarm(LAST_RESORT_S);
}

static motet_status run_server(const session *run, const serve_settings *settings, motet_error *err)
{
    sigset_t stops;
    sigemptyset(&stops);
    sigaddset(&stops, SIGINT);
    sigaddset(&stops, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &stops, NULL);
    server s;
    motet_status status = server_open(&s, settings, err);
    if (status == MOTET_OK) {
        session_report(run, json_pack("{ss}", "url", s.url), format_text("%s\n", s.url),
                       NULL); /* Nobody need be reading. */
        await_signal(&stops);
    }
    server_close(&s);
    return status;
}

static motet_status serve(session *run, motet_error *err)
{
    serve_settings settings;
    motet_status status = read_settings(run, &settings, err);
    if (status == MOTET_OK) status = run_server(run, &settings, err);
    motet_params_free(settings.engine);
    motet_params_free(settings.model);
    json_decref(settings.allowed_hosts);
    json_decref(settings.models);
    return status;
}

static const cli_flag flags[] = {
    {"host", "ADDRESS", "where to listen; any but loopback needs a key [default 127.0.0.1]"},
    {"port", "N", "0 takes a free one [0 to 65535; default 8080]"},
    {"api-key", "KEY", "what clients must send; MOTET_API_KEY keeps it out of the list of processes"},
    {"allow-host", "NAME[:PORT]", "another name that the server is reached by, such as a proxy's; repeatable"},
    {"state", "FOLDER", "where songs and conversations are kept [default ~/.local/state/motet/server-1]"},
    {"memory-limit", "SIZE",
     "for the weights of the models in memory [1 to 1000T; default three quarters of the device's]"},
    {"jobs", "N", "requests of one kind that share a model's passes [1 to 256; default 8]"},
    {"songs", "N", "songs that are made at once [1 to 16; default 2]"},
    {"max-queue", "N", "requests under way, and songs unfinished, before 429 [1 to 4096; default 64]"},
    {"max-body", "SIZE", "of a request, before 413 [1 to 2G; default 100M]"},
    {"max-audio-seconds", "X", "in a request or a turn, before 413 [0.01 to 7200; default 7200]"},
    {"max-pixels", "SIZE", "in an image, before 413 [1 to 128Mi; default 64M]"},
    {"idle-seconds", "N", "that a client may be idle, or take over its headers [1 to 86400; default 300]"},
    {"wait-seconds", "X", "that a request may wait to begin, before 503 [0.01 to 86400; default 600]"},
    {"keep-days", "X", "how long finished songs and conversations are kept [1e-06 to 100000; default 30]"},
    {"keep-size", "SIZE", "how much of them is kept; the oldest go first [1 to 1000T; default 10G]"},
    {"realtime-rate", "HZ",
     "of /v1/realtime's input, unless the client says; llama.cpp's send 16000 [8000 to 192000; default 24000]"},
    {0},
};

const cli_command serve_command = {
    .name = "serve",
    .summary = "Serve a web page, and an HTTP API that OpenAI's clients speak",
    .remark = "Each -m [NAME=]MODEL adds a model that requests may name. With none, they are the other commands'\n"
              "defaults. The server downloads nothing: see motet pull.",
    .usage = "[-m [NAME=]MODEL]... [FLAG...]",
    .chooses_models = true,
    .flags = flags,
    .run = serve,
};
