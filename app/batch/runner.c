#include "batch/runner.h"

#include "batch/item.h"
#include "cli/console.h"
#include "util/interrupt.h"
#include "util/params.h"

#include <stdlib.h>

/* The places that an item takes, by the memory that it needs. Others take one. */
enum { TAKE_PLACES = 2, WHOLE_RECORDING_PLACES = 4 };

typedef struct {
    const batch_line *line;
    size_t n_places;
} waiting_line;

typedef struct {
    char *model;
    waiting_line *lines;
    size_t n_lines;
} model_group;

typedef struct {
    session *run; /* Its model is the current group's. */
    const jobs_file *jobs;
    const char *output;
    size_t n_places;
    model_group *groups;
    size_t n_groups;
    motet_params *model_settings; /* The flags'. */

    json_t *examined, *model_print; /* The current model's description, and its part of a fingerprint. */
    motet_status model_status;      /* If the model cannot be had, its items fail with this. */
    motet_error model_error;
    batch_item **running;
    size_t n_running, n_places_taken;

    size_t n_done, n_skipped, n_failed, n_steps, most_running;
    bool system_failed; /* Some item failed through no fault of its line. */
} batch;

/* ---- Outcomes ---- */

static json_t *report_of(const batch_line *line, const char *status)
{
    return allocated(json_pack("{ss sI ss}", "id", line->id, "line", (json_int_t)line->number, "status", status));
}

/* Takes the report. */
static motet_status publish(const batch *all, const batch_line *line, json_t *report, bool has_failed, motet_error *err)
{
    char *folder = outcome_folder(all->output, line->id);
    if (!line->fault) outcome_note_failure(folder, has_failed ? report : NULL); /* Else the id may be another line's. */
    free(folder);
    motet_status status = console_print_json(report, err);
    json_decref(report);
    return status;
}

static motet_status report_result(batch *all, const batch_line *line, json_t *result, bool is_new, motet_error *err)
{
    json_t *report = report_of(line, is_new ? "done" : "skipped");
    json_object_update_missing(report, result);
    ++*(is_new ? &all->n_done : &all->n_skipped);
    return publish(all, line, report, false, err);
}

/* One line's failure, which `err` holds, does not stop the rest. Ctrl-C does. */
static motet_status report_failure(batch *all, const batch_line *line, motet_status status, motet_error *err)
{
    if (status == MOTET_CANCELLED || interrupted()) return CANCELLED(err);
    json_t *report = report_of(line, "failed");
    json_object_set_new(report, "error", text_to_json(err->message));
    console_warn("motet: line %zu: %s", line->number, err->message);
    all->n_failed++;
    all->system_failed |= status != MOTET_BAD_INPUT && status != MOTET_BAD_MODEL;
    return publish(all, line, report, true, err);
}

/* ---- Planning ---- */

static size_t places_for(const batch_request *request, size_t n_places)
{
    const batch_task *task = request->task;
    if (task == &sing_task) return TAKE_PLACES * (size_t)param_number(request->params, "takes");
    if (task == &render_task) return TAKE_PLACES;
    /* Most of an image's work is in encoders that it cannot share. */
    if (task == &segment_task) return n_places;
    return task == &ask_task && request->n_inputs ? WHOLE_RECORDING_PLACES : 1;
}

/* `known` has each group's index. Two paths to one model are one group. */
static model_group *group_for(batch *all, const char *model, json_t *known)
{
    char *real = same_text(model, "mini") ? NULL : realpath(model, NULL);
    const char *key = real ? real : model;
    if (!json_object_get(known, key)) {
        json_object_set_new_nocheck(known, key, allocated(json_integer((json_int_t)all->n_groups)));
        all->groups = array_with_room(all->groups, all->n_groups, sizeof *all->groups);
        all->groups[all->n_groups++] = (model_group){.model = format_text("%s", model)};
    }
    model_group *group = &all->groups[(size_t)member_number(known, key)];
    free(real);
    return group;
}

/* Only the line is kept, to be read again when its turn comes. */
static motet_status add_to_group(batch *all, const batch_line *line, json_t *known, motet_error *err)
{
    if (line->fault) return REFUSE(err, "%s", line->fault);
    batch_request request;
    motet_status status = request_read(line, all->jobs->folder, session_flag(all->run, "model"), &request, err);
    if (status == MOTET_OK) {
        model_group *group = group_for(all, request.model, known);
        group->lines = array_with_room(group->lines, group->n_lines, sizeof *group->lines);
        group->lines[group->n_lines++] = (waiting_line){line, places_for(&request, all->n_places)};
    }
    request_free(&request);
    return status;
}

/* Bad lines are reported here, before anything is downloaded. */
static motet_status plan(batch *all, motet_error *err)
{
    json_t *known = allocated(json_object());
    motet_status status = MOTET_OK;
    for (size_t i = 0; status == MOTET_OK && i < all->jobs->n_lines; i++) {
        status = interrupted() ? CANCELLED(err) : add_to_group(all, &all->jobs->lines[i], known, err);
        if (status != MOTET_OK) status = report_failure(all, &all->jobs->lines[i], status, err);
    }
    json_decref(known);
    return status;
}

/* ---- The model ---- */

/* Without loading it, which a group that is finished never needs. */
static motet_status examine_model(batch *all, const char *name, motet_error *err)
{
    session *run = all->run;
    char *text;
    run->model_name = format_text("%s", name);
    TRY(session_params(run, "model", &run->model_settings, err));
    TRY(session_locate(run, (hub_options){0}, err));
    TRY(motet_model_examine(run->engine, run->location.path, run->model_settings, &text, err));
    const json_t *facts = all->examined = allocated(json_loads(text, 0, NULL));
    motet_free(text);
    all->model_print = allocated(json_pack("{ss s[s? s?] s[s? s?]}", "identity", member_text(facts, "identity"),
                                           "stored", member_text(facts, "weights"), member_text(facts, "codec-weights"),
                                           "asked", motet_params_get(run->model_settings, "weights"),
                                           motet_params_get(run->model_settings, "codec-weights")));
    return MOTET_OK;
}

static motet_status check_ability(const batch *all, const char *task, motet_error *err)
{
    if (lists_text(json_object_get(all->examined, "tasks"), task)) return MOTET_OK;
    return FAIL(err, MOTET_BAD_MODEL, "%s is a model of the %s family and cannot %s; give the line another \"model\"",
                all->run->model_name, member_text(all->examined, "family"), task);
}

static motet_status model_fault(const batch *all, motet_error *err)
{
    return all->model_status == MOTET_OK ? MOTET_OK : FAIL(err, all->model_status, "%s", all->model_error.message);
}

/* ---- Items ---- */

/* Starts it, unless *saved is its result. */
static motet_status take_up(batch *all, batch_item *item, json_t **saved, motet_error *err)
{
    TRY(model_fault(all, err));
    TRY(request_read(item->line, all->jobs->folder, session_flag(all->run, "model"), &item->request, err));
    TRY(check_ability(all, item->request.task_name, err));
    TRY(outcome_fingerprint(&item->request, all->model_print, &item->fingerprint, err));
    if ((*saved = outcome_find(item->folder, &item->fingerprint))) return MOTET_OK;
    if (!all->run->model) all->model_status = session_load_model(all->run, &all->model_error);
    TRY(model_fault(all, err));
    return item_start(item, all->run, all->model_settings, err);
}

static motet_status admit(batch *all, const waiting_line *next, motet_error *err)
{
    json_t *saved = NULL;
    batch_item *item = zeroed(1, sizeof *item);
    *item = (batch_item){
        .line = next->line, .folder = outcome_folder(all->output, next->line->id), .n_places = next->n_places};
    motet_status status = take_up(all, item, &saved, err);
    if (status == MOTET_OK && !saved) {
        all->running[all->n_running++] = item;
        all->n_places_taken += item->n_places;
        if (all->n_running > all->most_running) all->most_running = all->n_running;
        return MOTET_OK;
    }
    item_free(item);
    status = saved ? report_result(all, next->line, saved, false, err) : report_failure(all, next->line, status, err);
    json_decref(saved);
    return status;
}

/* Frees an item that has ended, and empties its place. */
static motet_status tend(batch *all, batch_item **place, bool idle, motet_error *err)
{
    batch_item *item = *place;
    const batch_line *line = item->line;
    json_t *result = NULL;
    bool ended = false;
    motet_status status = item->request.task->tend(item, idle, &ended, err);
    if (status == MOTET_OK && !ended) return MOTET_OK;
    if (status == MOTET_OK) status = item_finish(item, &result, err);
    all->n_places_taken -= item->n_places;
    item_free(item);
    *place = NULL;
    status = status == MOTET_OK ? report_result(all, line, result, true, err) : report_failure(all, line, status, err);
    json_decref(result);
    return status;
}

static motet_status step(batch *all, motet_error *err)
{
    bool idle;
    TRY(session_step(all->run, &idle, err));
    all->n_steps += !idle;
    motet_status status = MOTET_OK;
    size_t n_kept = 0;
    double n_through = (double)all->n_done;
    for (size_t i = 0; i < all->n_running; i++) {
        if (status == MOTET_OK) status = tend(all, &all->running[i], idle, err);
        n_through += all->running[i] ? all->running[i]->share : 1;
        if (all->running[i]) all->running[n_kept++] = all->running[i];
    }
    all->n_running = n_kept;
    double n_wanted = (double)(all->jobs->n_lines - all->n_skipped - all->n_failed);
    if (n_kept) console_progress("batch", 100 * n_through / n_wanted, 100, "%", true);
    return status;
}

static motet_status work_through(batch *all, const model_group *group, motet_error *err)
{
    for (const waiting_line *next = group->lines, *end = next + group->n_lines; next < end || all->n_running;) {
        if (interrupted()) return CANCELLED(err);
        bool has_room = next < end && (!all->n_running || all->n_places_taken + next->n_places <= all->n_places);
        TRY(has_room ? admit(all, next++, err) : step(all, err));
    }
    return MOTET_OK;
}

/* ---- The whole ---- */

static motet_status run_group(batch *all, const model_group *group, motet_error *err)
{
    all->model_status = examine_model(all, group->model, &all->model_error);
    motet_status status = work_through(all, group, err);
    console_progress_end();
    while (all->n_running) item_free(all->running[--all->n_running]); /* Songs keep their codes. */
    session_close_model(all->run);
    motet_engine_trim(all->run->engine);
    json_decref(all->examined);
    json_decref(all->model_print);
    all->examined = all->model_print = NULL;
    return status;
}

static motet_status run_groups(batch *all, motet_error *err)
{
    session_close_model(all->run); /* Each group names its own. */
    TRY(session_params(all->run, "model", &all->model_settings, err));
    TRY(plan(all, err));
    if (all->n_groups) TRY(session_open_engine(all->run, err));
    for (size_t i = 0; i < all->n_groups; i++) TRY(run_group(all, &all->groups[i], err));
    return MOTET_OK;
}

motet_status batch_run(session *run, const jobs_file *jobs, const char *output, size_t n_places, motet_error *err)
{
    batch all = {.run = run, .jobs = jobs, .output = output, .n_places = n_places};
    all.running = zeroed(n_places, sizeof(batch_item *));
    double start = clock_seconds();
    motet_status status = run_groups(&all, err);
    console_note("%zu done, %zu skipped and %zu failed in %.1f s (%zu steps, up to %zu at once). Results are in %s",
                 all.n_done, all.n_skipped, all.n_failed, clock_seconds() - start, all.n_steps, all.most_running,
                 output);
    if (status == MOTET_DONE) console_warn("Stopped, because the reader closed the pipe.");
    if (status == MOTET_CANCELLED) run->advice = format_text("Finished items are saved. To go on, run this again.");
    for (size_t i = 0; i < all.n_groups; i++) {
        free(all.groups[i].model);
        free(all.groups[i].lines);
    }
    free(all.groups);
    free(all.running);
    motet_params_free(all.model_settings);
    if (status != MOTET_OK || !all.n_failed) return status;
    return FAIL(err, all.system_failed ? MOTET_FAILED : MOTET_BAD_INPUT, "%zu of %zu lines failed", all.n_failed,
                jobs->n_lines);
}
