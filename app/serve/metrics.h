/* Counts of requests, and Prometheus's text format. Any thread may call these. */
#pragma once

#include "util/buffer.h"

typedef struct metrics metrics;

metrics *metrics_new(void);
/* `route` is a name of ours, never a client's text. */
void metrics_count_request(metrics *m, const char *route, int http_status, double seconds);
void metrics_write_requests(metrics *m, buffer *out);
void metrics_free(metrics *m);

/* A name that ends in _total is a counter, and any other a gauge. */
void metric_write(buffer *out, const char *name, const char *help, double value);
/* One for each member of an object of numbers, which it takes, with the key as the label's value. */
void metric_write_each(buffer *out, const char *name, const char *help, const char *label, json_t *values);
