/* The recordings of one motet transcribe: a job for each, a few at a time, with the results in the order given. */
#pragma once

#include "cli/transcription.h"

typedef struct {
    session *run;
    bool live;
    size_t n_items;

    /* The command fills these in. The last two are for --expect. */
    transcription *items;
    wording expected;
    ranking ranks;

    bool *failed;
    size_t n_failed;
    size_t n_printed, n_started, n_running; /* Those that run lie between the first two. */
    double printed_s, total_s;              /* Of audio. The total is 0 if it is unknown. */
    motet_status failure;
    motet_error error; /* The first recording's to fail. */
} worklist;

worklist worklist_new(session *run, size_t n_items);
/* Opens the model if any recording can be read. One's failure does not stop the rest, but is the whole's at the end. */
motet_status worklist_run(worklist *work, motet_error *err);
void worklist_free(worklist *work);
