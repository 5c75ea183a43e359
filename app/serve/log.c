#include "serve/log.h"

#include "util/buffer.h"

#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

static bool only_trouble;
static atomic_size_t n_dropped;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void log_set_quiet(bool is_quiet)
{
    only_trouble = is_quiet;
}

static json_t *time_now(void)
{
    struct timespec now;
    struct tm parts;
    char text[32];
    clock_gettime(CLOCK_REALTIME, &now);
    strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%S", gmtime_r(&now.tv_sec, &parts));
    return json_sprintf("%s.%03ldZ", text, now.tv_nsec / 1000000);
}

void log_event(const char *level, const char *event, json_t *details)
{
    if (only_trouble && same_text(level, "info")) {
        json_decref(details);
        return;
    }
    json_t *entry = allocated(json_pack("{so ss ss}", "time", time_now(), "level", level, "event", event));
    if (details) json_object_update_new(entry, details);
    buffer line = {0};
    buffer_add_json(&line, entry);
    buffer_add(&line, "\n", 1);

    pthread_mutex_lock(&lock); /* A full pipe must not stop the server. */
    if (poll(&(struct pollfd){.fd = STDERR_FILENO, .events = POLLOUT}, 1, 0) != 1 ||
        write(STDERR_FILENO, line.bytes, line.n_bytes) < 0)
        n_dropped++;
    pthread_mutex_unlock(&lock);
    buffer_free(&line);
}

size_t log_n_dropped(void)
{
    return n_dropped;
}
