/* One line on its way through the engine, and the tasks that take it there. Each item has a session of its own, as if
 * its line were a command line, so the commands' code writes its files. */
#pragma once

#include "batch/outcome.h"
#include "cli/commands.h"

typedef struct {
    const batch_line *line;
    batch_request request;
    char *folder;
    digest fingerprint;
    size_t n_places; /* Of those that --jobs allows. */

    /* Once it has started. */
    session run; /* It borrows the engine and the model. */
    cli_options options;
    ledger files;
    void *state;    /* The task's, zeroed at first. */
    motet_job *job; /* For a task that has one. It is freed before the task closes. */
    double started_at;
    double share; /* Of its work, roughly, that is done. */
} batch_item;

struct batch_task {
    const cli_command *command;
    const char *input;  /* The key that names its files, or NULL. */
    const char *format; /* The default. NULL if it has no choice. */
    size_t state_bytes;
    motet_status (*start)(batch_item *item, motet_error *err);
    /* After each step: takes the events and feeds the job. `idle` says that the engine is waiting to be fed. */
    motet_status (*tend)(batch_item *item, bool idle, bool *ended, motet_error *err);
    /* Completes the files. *result is what the command's --json gives, and is yours even after a failure. */
    motet_status (*finish)(batch_item *item, json_t **result, motet_error *err);
    void (*close)(batch_item *item); /* However far it got. */
};

extern const batch_task sing_task, render_task, transcribe_task, say_task, talk_task, ask_task, segment_task;

/* `shared` has the model open. `model_settings` are the flags', as records keep them. Both must outlive the item. */
motet_status item_start(batch_item *item, const session *shared, motet_params *model_settings, motet_error *err);
/* Saves the result, which is yours even after a failure. */
motet_status item_finish(batch_item *item, json_t **result, motet_error *err);
void item_free(batch_item *item);

/* ---- For tasks ---- */

/* STEM.FORMAT in the item's folder. Yours. */
char *item_path(const batch_item *item, const char *stem);
void item_set_flag(batch_item *item, const char *name, const char *value);
/* As session_read_events, but shows notices and counts progress itself. */
motet_status item_read_events(batch_item *item, motet_job *job, session_handler handle, void *user, bool *ended,
                              motet_error *err);
void item_warn(const batch_item *item, const char *text);
