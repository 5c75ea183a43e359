/* What the caller has fed to a job that listens. */
#pragma once

#include "base/memory.h"

typedef struct {
    uint64_t end; /* Counted in samples from the first one fed. */
    enum { MOTET_TURN_ASKS, MOTET_TURN_RECALLS, MOTET_TURN_IS_DROPPED } kind;
    char *text, *reply; /* Any of these three may be NULL. */
    int32_t *record;
    size_t n_values;
} motet_turn;

typedef struct {
    bool takes_samples, takes_turns; /* The task's `start` sets these. */
    bool has_ended;
    uint64_t n_taken;
    MOTET_LIST(motet_turn) turns;
    MOTET_LIST(float) samples;
    size_t first; /* Those before it have been taken. */
} motet_inbox;

/* motet_job_backlog says how many there are. */
const float *motet_inbox_samples(const motet_inbox *inbox);
void motet_inbox_take(motet_inbox *inbox, size_t n_samples);
/* Drops the first turn, if there is one. */
void motet_inbox_end_turn(motet_inbox *inbox);
void motet_inbox_clear(motet_inbox *inbox);
