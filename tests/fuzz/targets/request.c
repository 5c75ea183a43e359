/* Requests to a whole server with the tiny models. The input is objects, each with a "route" such as "POST /v1/songs",
 * and any of "headers", "query", "json" and a WebSocket's "events". The bytes after the last object are the body of a
 * POST that has no "json". In a route and in "json", $id stands for the last id that the server gave out. */
#include "fuzz.h"
#include "wire.h"

#include "serve/assets.h"
#include "serve/http/daemon.h"
#include "serve/log.h"
#include "util/threads.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_REQUESTS = 6 };

static server the_server;

static void close_server(void)
{
    server_close(&the_server);
}

/* As server_open does, but for listening. */
static void open_server(void)
{
    static serve_settings settings = {.host = "localhost",
                                      .state = "state",
                                      .n_jobs = 2,
                                      .n_songs = 1,
                                      .max_queue = 8,
                                      .max_body_bytes = 1e5,
                                      .max_audio_s = 4,
                                      .max_pixels = 1e5,
                                      .idle_s = 300,
                                      .wait_s = 600,
                                      .keep_days = 1,
                                      .keep_bytes = 1e6,
                                      .realtime_hz = 24000};
    settings.models = json_pack("[ssss]", "song=" PARITY "heartmula/model", "speech=" PARITY "lfm3-audio/model",
                                "masks=" PARITY "instructsam/model", "text=" PARITY "text/models/llama");
    settings.engine = fuzz_params("engine", NULL);
    settings.model = fuzz_params("model", NULL);
    REQUIRE(OK(motet_params_set(settings.engine, "threads", "1", &fuzz_error)) &&
            OK(motet_params_set(settings.engine, "device", "cpu", &fuzz_error)));

    const asset *api = asset_named("openapi.json");
    server *s = &the_server;
    *s = (server){.settings = &settings, .is_loopback = true, .counts = metrics_new(), .last_bell = bell_new()};
    s->api = allocated(json_loadb(api->bytes, api->n_bytes, 0, NULL));
    pthread_mutex_init(&s->picture_lock, NULL);
    log_set_quiet(true);
    REQUIRE(OK(runner_open(&settings, &s->engine, &fuzz_error)) &&
            OK(catalog_open(&settings, &s->models, &fuzz_error)) && OK(store_open(&settings, &s->kept, &fuzz_error)) &&
            OK(studio_open(&settings, s->kept, s->models, s->engine, &s->songs, &fuzz_error)) &&
            OK(daemon_start(s, -1, &fuzz_error)));
    atexit(close_server);
}

/* Takes the text. Yours. */
static char *with_id(char *text, const char *id)
{
    const char *mark = text ? strstr(text, "$id") : NULL;
    if (!mark || !id) return text;
    char *filled = format_text("%.*s%s%s", (int)(mark - text), text, id, mark + strlen("$id"));
    free(text);
    return filled;
}

/* No request is the server's fault, and each gives back what it held. Notes any id in the answer: a song's, or that of
 * a spoken reply. */
static bool check(wire_answer answer, json_t *ids)
{
    const char *text = buffer_text(&answer.body);
    error_write(&fuzz_error, "%d %s", answer.status,
                text + (answer.body.n_bytes > 900 ? answer.body.n_bytes - 900 : 0));
    json_t *json = answer.is_json ? json_loadb(text, answer.body.n_bytes, JSON_ALLOW_NUL, NULL) : NULL;
    REQUIRE(answer.status < 500 && (json || !answer.is_json));
    REQUIRE(answer.status < 400 || member_text(json_object_get(json, "error"), "message"));
    REQUIRE(!the_server.n_working && !the_server.n_held_bytes);

    json_t *id = NULL;
    if (answer.status == 202) id = json_object_get(json, "id");
    else json_unpack(json, "{s[{s{s{so}}}]}", "choices", "message", "audio", "id", &id);
    if (id) json_array_append(ids, id);
    bool is_well = answer.status < 400 && !answer.has_hung_up && !strstr(text, "\"type\":\"error\"");
    json_decref(json);
    buffer_free(&answer.body);
    return is_well;
}

static bool send_request(const json_t *input, const char *rest, size_t n_rest, json_t *ids)
{
    const char *id = json_string_value(json_array_get(ids, json_array_size(ids) - 1));
    char *route = with_id(format_text("%s", member_text(input, "route") ? member_text(input, "route") : ""), id);
    char *json = with_id(json_dumps(json_object_get(input, "json"), JSON_ENCODE_ANY), id), *path = route;
    const char *method = strsep(&path, " ");
    wire_request request = {.method = method,
                            .path = path ? path : "",
                            .headers = json_object_get(input, "headers"),
                            .query = json_object_get(input, "query"),
                            .body = json ? json : rest,
                            .n_body = json                        ? strlen(json)
                                      : same_text(method, "POST") ? n_rest
                                                                  : 0,
                            .events = json_object_get(input, "events")};
    bool is_well = check(wire_send(&request), ids);
    free(json);
    free(route);
    return is_well;
}

/* Songs would go on being made. */
static void delete_songs(const json_t *ids)
{
    for (size_t i = 0; i < json_array_size(ids); i++) {
        char *path = format_text("/v1/songs/%s", json_string_value(json_array_get(ids, i)));
        wire_answer answer = wire_send(&(wire_request){.method = "DELETE", .path = path});
        buffer_free(&answer.body);
        free(path);
    }
}

bool fuzz_request(const char *bytes, size_t n_bytes)
{
    if (!the_server.settings) open_server();
    json_t *requests = json_array(), *ids = json_array(), *next;
    while (json_array_size(requests) < MOST_REQUESTS && (next = fuzz_next_json(&bytes, &n_bytes))) {
        json_array_append_new(requests, next);
        if (json_is_true(json_object_get(next, "last"))) break; /* So that its body may be JSON. */
    }
    size_t n_well = 0;
    for (size_t i = 0; i < json_array_size(requests); i++)
        n_well += send_request(json_array_get(requests, i), bytes, n_bytes, ids);
    bool is_well = n_well && n_well == json_array_size(requests);
    delete_songs(ids);
    json_decref(ids);
    json_decref(requests);
    return is_well;
}
