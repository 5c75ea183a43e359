#include "serve/metrics.h"

#include <pthread.h>
#include <stdlib.h>

static const double bounds_s[] = {0.01, 0.05, 0.25, 1, 5, 25, 120, 600};

typedef struct {
    const char *route;
    uint64_t n_by_status[600], n_within[COUNT(bounds_s)], count;
    double seconds;
} tally;

struct metrics {
    pthread_mutex_t lock;
    tally *tallies;
    size_t n_tallies;
};

metrics *metrics_new(void)
{
    metrics *m = zeroed(1, sizeof *m);
    pthread_mutex_init(&m->lock, NULL);
    return m;
}

static tally *tally_for(metrics *m, const char *route)
{
    for (size_t i = 0; i < m->n_tallies; i++)
        if (same_text(m->tallies[i].route, route)) return &m->tallies[i];
    m->tallies = array_with_room(m->tallies, m->n_tallies, sizeof *m->tallies);
    m->tallies[m->n_tallies] = (tally){.route = route};
    return &m->tallies[m->n_tallies++];
}

void metrics_count_request(metrics *m, const char *route, int http_status, double seconds)
{
    pthread_mutex_lock(&m->lock);
    tally *t = tally_for(m, route);
    t->n_by_status[http_status]++;
    t->count++;
    t->seconds += seconds;
    for (size_t i = 0; i < COUNT(bounds_s); i++) t->n_within[i] += seconds <= bounds_s[i];
    pthread_mutex_unlock(&m->lock);
}

static void introduce(buffer *out, const char *name, const char *type, const char *help)
{
    if (!type) type = ends_with(name, "_total") ? "counter" : "gauge";
    buffer_print(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

void metrics_write_requests(metrics *m, buffer *out)
{
    pthread_mutex_lock(&m->lock);
    introduce(out, "motet_requests_total", NULL, "Requests that have ended.");
    for (size_t i = 0; i < m->n_tallies; i++)
        for (size_t status = 0; status < COUNT(m->tallies->n_by_status); status++)
            if (m->tallies[i].n_by_status[status])
                buffer_print(out, "motet_requests_total{route=\"%s\",status=\"%zu\"} %.0f\n", m->tallies[i].route,
                             status, (double)m->tallies[i].n_by_status[status]);

    introduce(out, "motet_request_seconds", "histogram", "From a request's headers to the end of its answer.");
    for (size_t i = 0; i < m->n_tallies; i++) {
        const tally *t = &m->tallies[i];
        for (size_t j = 0; j < COUNT(bounds_s); j++)
            buffer_print(out, "motet_request_seconds_bucket{route=\"%s\",le=\"%g\"} %.0f\n", t->route, bounds_s[j],
                         (double)t->n_within[j]);
        buffer_print(out, "motet_request_seconds_bucket{route=\"%s\",le=\"+Inf\"} %.0f\n", t->route, (double)t->count);
        buffer_print(out, "motet_request_seconds_sum{route=\"%s\"} %.6f\n", t->route, t->seconds);
        buffer_print(out, "motet_request_seconds_count{route=\"%s\"} %.0f\n", t->route, (double)t->count);
    }
    pthread_mutex_unlock(&m->lock);
}

void metrics_free(metrics *m)
{
    if (!m) return;
    pthread_mutex_destroy(&m->lock);
    free(m->tallies);
    free(m);
}

void metric_write(buffer *out, const char *name, const char *help, double value)
{
    introduce(out, name, NULL, help);
    buffer_print(out, "%s %.15g\n", name, value);
}

void metric_write_each(buffer *out, const char *name, const char *help, const char *label, json_t *values)
{
    const char *key;
    json_t *value;
    introduce(out, name, NULL, help);
    json_object_foreach (values, key, value) {
        buffer_print(out, "%s{%s=\"", name, label);
        for (const char *at = key; *at; at++)
            buffer_print(out, "%s%c", *at == '"' || *at == '\\' || *at == '\n' ? "\\" : "", *at == '\n' ? 'n' : *at);
        buffer_print(out, "\"} %.15g\n", json_number_value(value));
    }
    json_decref(values);
}
