/* What commands share in a run: the options, the engine, the model, and the loop that drives a job. */
#pragma once

#include "cli/options.h"
#include "hub/hub.h"

struct session {
    const cli_options *options;
    motet_params *params; /* The task's, with the flags set; NULL if the command has no task. */
    /* A command may change these two until it locates the model. */
    char *model_name;
    motet_params *model_settings;

    hub_location location;
    motet_engine *engine;
    motet_model *model;
    json_t *engine_facts, *model_facts; /* Their descriptions. */
    double job_seconds;
    bool is_waiting; /* For another program's conversion. */
    char *advice;    /* Printed last, after any error. */
};

/* Return anything but MOTET_OK to end the job with that status. */
typedef motet_status (*session_handler)(void *user, const motet_event *event, motet_error *err);

/* Checks the paths among the flags. Close the session even after a failure. */
motet_status session_open(session *run, const cli_options *options, motet_error *err);
const char *session_flag(const session *run, const char *name);
/* A table's parameters, with the flags set. They are yours, even after a failure. */
motet_status session_params(const session *run, const char *table, motet_params **params, motet_error *err);

motet_status session_open_engine(session *run, motet_error *err);
/* `how`, with the console's notes and progress. */
hub_options session_hub_options(const session *run, hub_options how);
/* Downloads the model if need be. */
motet_status session_locate(session *run, hub_options how, motet_error *err);
/* Does both of those too. */
motet_status session_open_model(session *run, motet_error *err);
/* The last part of that: for a model that has been located. */
motet_status session_load_model(session *run, motet_error *err);
/* Forgets its name and settings too. The engine stays. */
void session_close_model(session *run);
/* Until the job ends, the handler fails or the user interrupts. Progress goes to the handler, which may show it. */
motet_status session_run_job(session *run, const motet_params *params, session_handler handle, void *user,
                             motet_error *err);
/* The same for a job that has been started. Frees it. */
motet_status session_finish_job(session *run, motet_job *job, session_handler handle, void *user, motet_error *err);
/* The two halves of that, for jobs that are fed. `idle` says that no job has work; `ended`, that the job's last event
 * has come, whose status is returned. */
motet_status session_step(session *run, bool *idle, motet_error *err);
motet_status session_read_events(motet_job *job, session_handler handle, void *user, bool *ended, motet_error *err);

/* Adds the model, its note, the device and the threads to a result. */
void session_add_facts(const session *run, json_t *result);
/* With --json prints `result`, with those facts; else `text`. Takes both. */
motet_status session_report(const session *run, json_t *result, char *text, motet_error *err);
void session_close(session *run);
