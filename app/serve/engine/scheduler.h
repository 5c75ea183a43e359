/* Chooses which jobs get the next slice. It knows nothing of models, threads or clocks.
 *
 * Each job has a meter, which runs while the job does: slowly if it is urgent, and quickly if it is not. The job with
 * the lowest reading leads, and those that can share its passes go with it, since they cost little more. So live speech
 * has nearly all the time while it needs it, and nothing waits for ever. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef enum {
    URGENCY_LIVE,   /* Somebody is listening or speaking, and would notice a gap. */
    URGENCY_PROMPT, /* Somebody is waiting. */
    URGENCY_PATIENT /* A song. */
} urgency;

typedef struct {
    const void *model, *lane; /* Jobs that have the same two share passes. */
    size_t width;             /* The most of its lane that go at once. */
    urgency urgency;
    bool has_work;

    /* The scheduler's. They start at zero. */
    bool is_chosen, has_begun;
    double meter;
} contender;

typedef struct {
    double now; /* The last leader's reading. */
} scheduler;

/* `jobs` are in order of arrival. Returns how many it chose: none only if none has work. */
size_t scheduler_choose(scheduler *s, contender *const *jobs, size_t n_jobs);
/* The chosen jobs' slice took so long. */
void scheduler_charge(contender *const *jobs, size_t n_jobs, double seconds);
