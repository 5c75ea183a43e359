#include "batch/item.h"

#include "cli/console.h"
#include "util/params.h"

#include <math.h>
#include <stdlib.h>

char *item_path(const batch_item *item, const char *stem)
{
    char *path = path_join(item->folder, stem);
    append_text(&path, ".%s", item->request.format);
    return path;
}

static void add_setting(cli_options *options, const char *name, const char *value, const char *table)
{
    options->settings = array_with_room(options->settings, options->n_settings, sizeof *options->settings);
    options->settings[options->n_settings++] = (cli_setting){name, format_text("%s", value), table};
}

void item_set_flag(batch_item *item, const char *name, const char *value)
{
    add_setting(&item->options, name, value, NULL);
}

void item_warn(const batch_item *item, const char *text)
{
    console_warn("%s: %s", item->line->id, text);
}

typedef struct {
    batch_item *item;
    session_handler handle;
    void *user;
} event_route;

/* Whether the item is done when this stage is. */
static bool is_last_stage(const batch_item *item, const motet_event *progress)
{
    const char *of_song = request_is_on(&item->request, "codes-only") ? "compose" : "render";
    return same_text(progress->stage, of_song) || same_text(progress->unit, "characters");
}

static motet_status on_event(void *user, const motet_event *event, motet_error *err)
{
    const event_route *route = user;
    if (event->kind == MOTET_EVENT_NOTICE) return item_warn(route->item, event->text), MOTET_OK;
    if (event->kind == MOTET_EVENT_PROGRESS && is_last_stage(route->item, event) && event->total > 0)
        route->item->share = fmax(route->item->share, fmin(event->done / event->total, 1));
    return route->handle(route->user, event, err);
}

motet_status item_read_events(batch_item *item, motet_job *job, session_handler handle, void *user, bool *ended,
                              motet_error *err)
{
    return session_read_events(job, on_event, &(event_route){item, handle, user}, ended, err);
}

static void write_as_flags(batch_item *item)
{
    const batch_request *request = &item->request;
    const motet_param_info *info;
    item->options.command = request->task->command;
    item_set_flag(item, "json", "true");
    for (size_t i = 0; (info = motet_task_param(request->task_name, i)); i++)
        if (json_object_get(request->values, info->name) && !param_is_array(info))
            add_setting(&item->options, info->name, motet_params_get(request->params, info->name), request->task_name);
}

motet_status item_start(batch_item *item, const session *shared, motet_params *model_settings, motet_error *err)
{
    TRY(outcome_begin(item->folder, &item->request, &item->files, err));
    write_as_flags(item);
    item->run = (session){.options = &item->options,
                          .params = item->request.params,
                          .model_name = item->request.model,
                          .model_settings = model_settings,
                          .engine = shared->engine,
                          .model = shared->model,
                          .engine_facts = shared->engine_facts,
                          .model_facts = shared->model_facts};
    item->state = zeroed(1, item->request.task->state_bytes);
    item->started_at = clock_seconds();
    return item->request.task->start(item, err);
}

motet_status item_finish(batch_item *item, json_t **result, motet_error *err)
{
    *result = NULL;
    item->run.job_seconds = clock_seconds() - item->started_at;
    TRY(item->request.task->finish(item, result, err));
    session_add_facts(&item->run, *result);
    return outcome_finish(&item->files, item->line->id, &item->fingerprint, *result, err);
}

void item_free(batch_item *item)
{
    motet_job_free(item->job);
    if (item->state) item->request.task->close(item);
    free(item->state);
    free(item->run.advice);
    ledger_close(&item->files);
    options_free(&item->options);
    request_free(&item->request);
    free(item->folder);
    free(item);
}
