#include "cli/session.h"

#include "cli/console.h"
#include "io/output.h"
#include "util/interrupt.h"
#include "util/params.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

const char *session_flag(const session *run, const char *name)
{
    return options_get(run->options, name);
}

motet_status session_params(const session *run, const char *table, motet_params **params, motet_error *err)
{
    TRY(motet_params_new(table, params, err));
    return options_apply(run->options, table, *params, err);
}

/* The library would find these faults too, but only after a download. */
static motet_status check_setting(const cli_command *command, const cli_setting *setting, motet_error *err)
{
    if (same_text(setting->table, "sing") && !same_text(command->task, "sing")) {
        console_note("--%s has no effect on %s.", setting->name, command->name);
        return MOTET_OK;
    }
    if (!setting->table || param_find(setting->table, setting->name)->type != MOTET_PARAM_PATH) return MOTET_OK;
    if (same_text(setting->value, "-")) return REFUSE(err, "--%s needs a file, not \"-\"", setting->name);
    if (same_text(setting->name, "trace")) return output_check(setting->value, err);
    if (access(setting->value, R_OK) == 0) return MOTET_OK;
    return REFUSE(err, "--%s: cannot read %s: %s; check the path", setting->name, setting->value, strerror(errno));
}

motet_status session_open(session *run, const cli_options *options, motet_error *err)
{
    const cli_command *command = options->command;
    const char *model = options_get(options, "model") ? options_get(options, "model") : command->default_model;
    *run = (session){.options = options, .model_name = model ? format_text("%s", model) : NULL};
    console_set_quiet(session_flag(run, "quiet"));
    for (size_t i = 0; i < options->n_settings; i++) TRY(check_setting(command, &options->settings[i], err));
    if (command->task) TRY(session_params(run, command->task, &run->params, err));
    if (command->ignores_model || command->chooses_models) return MOTET_OK;
    if (!model || !*model)
        return REFUSE(err, "%s needs a model: -m with a folder, a GGUF file, a Hugging Face name, or mini",
                      command->name);
    return session_params(run, "model", &run->model_settings, err);
}

static bool show_share(void *user, const char *what, double done, double total)
{
    session *run = user;
    bool waits = same_text(what, "waiting");
    if (waits && !run->is_waiting) console_note("Waiting for another program that is converting %s", run->model_name);
    run->is_waiting = waits;
    if (total > 0) console_progress(what, 100 * done / total, 100, "%", false);
    return !interrupted();
}

static bool show_bytes(void *user, const char *what, double done, double total)
{
    (void)user;
    console_progress(what, done / 1e6, total / 1e6, "MB", false);
    return !interrupted();
}

motet_status session_open_engine(session *run, motet_error *err)
{
    motet_params *settings;
    motet_status status = session_params(run, "engine", &settings, err);
    if (status == MOTET_OK) status = motet_engine_new(settings, &run->engine, err);
    motet_params_free(settings);
    TRY(status);
    motet_engine_on_progress(run->engine, show_share, run);
    run->engine_facts = allocated(json_loads(motet_engine_describe(run->engine), 0, NULL));
    double n_threads = member_number(run->engine_facts, "threads");
    console_note("Device: %s (%s), %.0f thread%s", member_text(run->engine_facts, "device"),
                 member_text(run->engine_facts, "description"), n_threads, n_threads == 1 ? "" : "s");
    return MOTET_OK;
}

hub_options session_hub_options(const session *run, hub_options how)
{
    how.quiet = session_flag(run, "quiet");
    how.report = show_bytes;
    return how;
}

motet_status session_locate(session *run, hub_options how, motet_error *err)
{
    motet_status status =
        hub_locate_for(run->model_name, session_hub_options(run, how), run->model_settings, &run->location, err);
    console_progress_end();
    return status;
}

motet_status session_open_model(session *run, motet_error *err)
{
    TRY(session_open_engine(run, err));
    TRY(session_locate(run, (hub_options){0}, err));
    TRY(motet_params_set(run->model_settings, "task", run->options->command->task, err));
    return session_load_model(run, err);
}

motet_status session_load_model(session *run, motet_error *err)
{
    motet_status status = motet_model_open(run->engine, run->location.path, run->model_settings, &run->model, err);
    console_progress_end();
    TRY(status);
    run->model_facts = allocated(json_loads(motet_model_describe(run->model), 0, NULL));
    const char *note = member_text(run->model_facts, "note");
    console_note("Model: %s (%s)%s%s", run->model_name, member_text(run->model_facts, "weights"), note ? ", " : "",
                 note ? note : "");
    return MOTET_OK;
}

motet_status session_step(session *run, bool *idle, motet_error *err)
{
    motet_status status = motet_engine_step(run->engine, err);
    *idle = status == MOTET_DONE;
    return *idle ? MOTET_OK : status;
}

motet_status session_read_events(motet_job *job, session_handler handle, void *user, bool *ended, motet_error *err)
{
    for (const motet_event *event; (event = motet_job_next(job));) {
        *ended = event->kind == MOTET_EVENT_DONE;
        if (*ended) return event->status == MOTET_OK ? MOTET_OK : FAIL(err, event->status, "%s", event->text);
        TRY(handle(user, event, err));
    }
    return MOTET_OK;
}

static motet_status drive(session *run, motet_job *job, session_handler handle, void *user, motet_error *err)
{
    for (bool idle, ended = false; !ended;) {
        if (interrupted()) motet_job_cancel(job);
        TRY(session_step(run, &idle, err));
        TRY(session_read_events(job, handle, user, &ended, err));
    }
    return MOTET_OK;
}

motet_status session_finish_job(session *run, motet_job *job, session_handler handle, void *user, motet_error *err)
{
    double start = clock_seconds();
    motet_status status = drive(run, job, handle, user, err);
    run->job_seconds = clock_seconds() - start;
    console_progress_end();
    motet_job_free(job);
    return status;
}

motet_status session_run_job(session *run, const motet_params *params, session_handler handle, void *user,
                             motet_error *err)
{
    motet_job *job;
    TRY(motet_job_start(run->model, params, &job, err));
    return session_finish_job(run, job, handle, user, err);
}

void session_add_facts(const session *run, json_t *result)
{
    json_t *facts = allocated(
        json_pack("{so* sO* sO* sO*}", "model", run->model_settings ? text_to_json(run->model_name) : NULL, "note",
                  json_object_get(run->model_facts, "note"), "device", json_object_get(run->engine_facts, "device"),
                  "threads", json_object_get(run->engine_facts, "threads")));
    json_object_update_missing(allocated(result), facts);
    json_decref(facts);
}

motet_status session_report(const session *run, json_t *result, char *text, motet_error *err)
{
    session_add_facts(run, result);
    motet_status status = session_flag(run, "json") ? console_print_json(result, err) : console_print(text, err);
    json_decref(result);
    free(text);
    return status;
}

void session_close_model(session *run)
{
    motet_model_close(run->model);
    hub_location_free(&run->location);
    motet_params_free(run->model_settings);
    json_decref(run->model_facts);
    free(run->model_name);
    run->model = NULL, run->model_settings = NULL, run->model_facts = NULL, run->model_name = NULL;
}

void session_close(session *run)
{
    session_close_model(run);
    motet_engine_free(run->engine);
    motet_params_free(run->params);
    json_decref(run->engine_facts);
    free(run->advice);
    *run = (session){0};
}
