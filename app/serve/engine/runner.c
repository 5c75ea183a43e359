#include "serve/engine/runner.h"

#include "serve/engine/shelf.h"
#include "serve/metrics.h"
#include "util/params.h"
#include "util/threads.h"

#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#define SAFE_LEAD_S 2.0     /* Speech that is this far ahead of its listener can wait. */
#define LIVE_BACKLOG_S 10.0 /* A client that is this far ahead of the model is sending a recording. */
enum { REST_MS = 250, IMAGES_AT_ONCE = 2 };

static const char *const memory_kinds[] = {"weights", "cache", "work"};

typedef struct {
    contender place; /* First, so that the scheduler's list is the list of entries. */
    ticket *client;
    job_order *order;
    motet_model *model;
    motet_image *image;
    motet_job *job;
    double arrived_at, played_until;
    bool has_run, is_over;
} entry;

typedef struct {
    double n_running, n_waiting, n_steps, n_slices, busy_s, n_bytes[COUNT(memory_kinds)];
} figures;

struct runner {
    const serve_settings *settings;
    int bell;
    pthread_t thread;

    /* The thread's own. */
    motet_engine *engine;
    shelf *models;
    scheduler turns;
    contender **entries; /* The oldest first. */
    size_t n_entries;
    double worked_at;
    figures counts;

    pthread_mutex_t lock; /* For the rest. */
    ticket **arrivals;
    size_t n_arrivals;
    figures published;
    bool is_closing;
};

/* ---- One job ---- */

static void end(entry *e, motet_status status, const char *message)
{
    motet_error err;
    error_write(&err, "%s", message);
    model_hide_path(e->order->model, &err);
    ticket_post(e->client, &(motet_event){.kind = MOTET_EVENT_DONE, .status = status, .text = err.message});
    e->is_over = true;
}

static void pass_on_events(entry *e)
{
    for (const motet_event *event; e->job && !e->is_over && (event = motet_job_next(e->job));) {
        if (event->kind == MOTET_EVENT_AUDIO)
            e->played_until = fmax(e->played_until, clock_seconds()) + (double)event->n_frames / event->rate_hz;
        if (event->kind == MOTET_EVENT_DONE) end(e, event->status, event->text);
        else ticket_post(e->client, event);
    }
}

/* Leaves it with no job if its model is not in memory yet. */
static motet_status start(runner *r, entry *e, motet_error *err)
{
    job_order *order = e->order;
    TRY(shelf_borrow(r->models, order->model, &e->model, err));
    if (!e->model) return MOTET_OK;
    if (order->image.pixels)
        TRY(motet_image_new(e->model, order->image.pixels, order->image.width, order->image.height,
                            order->image_settings, &e->image, err));
    picture_free(&order->image);
    ticket_set_facts(e->client,
                     json_pack("{so so*}", "model", json_loads(motet_model_describe(e->model), 0, NULL), "image",
                               e->image ? json_loads(motet_image_describe(e->image), 0, NULL) : NULL));
    return e->image ? motet_job_start_on(e->image, order->params, &e->job, err)
                    : motet_job_start(e->model, order->params, &e->job, err);
}

static urgency urgency_now(const entry *e)
{
    if (e->order->urgency != URGENCY_LIVE) return e->order->urgency;
    bool can_wait = e->played_until > clock_seconds() + SAFE_LEAD_S ||
                    (double)motet_job_backlog(e->job) > LIVE_BACKLOG_S * model_size(e->order->model, "input_hz");
    return can_wait ? URGENCY_PROMPT : URGENCY_LIVE;
}

static entry *entry_at(const runner *r, size_t index)
{
    return (entry *)r->entries[index];
}

/* Or jobs that overlap would keep their model in memory for ever. Only a song gives way to a song. */
static bool must_give_way(const runner *r, const entry *e)
{
    for (size_t i = 0; entry_at(r, i) != e; i++) {
        const entry *older = entry_at(r, i);
        bool comes_first = older->order->urgency != URGENCY_PATIENT || e->order->urgency == URGENCY_PATIENT;
        if (comes_first && !older->model && !older->is_over &&
            shelf_is_crowded_out(r->models, older->order->model, e->order->model))
            return true;
    }
    return false;
}

static motet_status make_ready(runner *r, entry *e, motet_error *err)
{
    if (!e->job && !must_give_way(r, e)) TRY(start(r, e, err));
    if (e->job) TRY(ticket_deliver(e->client, e->job, err));
    e->place.has_work = e->job && motet_job_need(e->job) == MOTET_NEEDS_STEP && !ticket_is_congested(e->client);
    if (e->job) e->place.urgency = urgency_now(e);
    if (e->has_run || e->order->urgency == URGENCY_PATIENT || clock_seconds() < e->arrived_at + r->settings->wait_s)
        return MOTET_OK;
    return FAIL(err, MOTET_CANCELLED, "the request waited %g s for %s; try again later", r->settings->wait_s,
                e->job ? "its turn, or for memory"
                       : "its model, which is being converted or has no room beside those in use");
}

static void discard(runner *r, entry *e)
{
    motet_job_free(e->job);
    motet_image_free(e->image);
    if (e->model) shelf_give_back(r->models, e->order->model);
    ticket_release(e->client);
    free(e);
}

/* ---- All of them ---- */

static void enrol(runner *r, ticket *client)
{
    entry *e = zeroed(1, sizeof *e);
    job_order *order = ticket_order(client);
    *e = (entry){.client = client, .order = order, .arrived_at = clock_seconds()};
    /* A recording's slices are far longer than those of live speech, so the two do not go together. */
    bool hears_live = same_text(order->task, "transcribe") && order->urgency == URGENCY_LIVE;
    double width = order->image.pixels                 ? fmin(IMAGES_AT_ONCE, r->settings->n_jobs)
                   : order->urgency == URGENCY_PATIENT ? r->settings->n_songs
                                                       : r->settings->n_jobs;
    e->place = (contender){
        .model = order->model, .lane = hears_live ? NULL : motet_task_param(order->task, 0), .width = (size_t)width};
    r->entries = array_with_room(r->entries, r->n_entries, sizeof(contender *));
    r->entries[r->n_entries++] = &e->place;
}

/* False once the runner is closing. */
static bool trade_with_clients(runner *r)
{
    for (size_t i = 0; i < COUNT(memory_kinds); i++)
        r->counts.n_bytes[i] = (double)motet_engine_memory(r->engine, memory_kinds[i]);
    pthread_mutex_lock(&r->lock);
    for (size_t i = 0; i < r->n_arrivals; i++) enrol(r, r->arrivals[i]);
    r->n_arrivals = 0;
    r->counts.n_running = 0;
    for (size_t i = 0; i < r->n_entries; i++) r->counts.n_running += entry_at(r, i)->has_run;
    r->counts.n_waiting = (double)r->n_entries - r->counts.n_running;
    r->published = r->counts;
    bool goes_on = !r->is_closing;
    pthread_mutex_unlock(&r->lock);
    return goes_on;
}

/* Returns whether any went. */
static bool discard_finished(runner *r)
{
    size_t n_before = r->n_entries;
    r->n_entries = 0;
    for (size_t i = 0; i < n_before; i++) {
        entry *e = entry_at(r, i);
        if (e->is_over || ticket_is_closed(e->client)) discard(r, e);
        else r->entries[r->n_entries++] = &e->place;
    }
    return r->n_entries < n_before;
}

/* False if no job has work. */
static bool step(runner *r)
{
    motet_error err;
    for (size_t i = 0; i < r->n_entries; i++) {
        entry *e = entry_at(r, i);
        motet_status status = make_ready(r, e, &err);
        if (status != MOTET_OK) end(e, status, err.message), e->place.has_work = false;
    }
    size_t n_chosen = scheduler_choose(&r->turns, r->entries, r->n_entries);
    if (!n_chosen) return false;
    for (size_t i = 0; i < r->n_entries; i++) {
        entry *e = entry_at(r, i);
        if (e->job) motet_job_hold(e->job, !e->place.is_chosen);
    }

    double began_at = clock_seconds();
    motet_status status = motet_engine_step(r->engine, &err);
    r->worked_at = clock_seconds();
    scheduler_charge(r->entries, r->n_entries, r->worked_at - began_at);
    r->counts.n_steps++;
    r->counts.n_slices += (double)n_chosen;
    r->counts.busy_s += r->worked_at - began_at;
    for (size_t i = 0; i < r->n_entries; i++) {
        entry *e = entry_at(r, i);
        if (!e->place.is_chosen) continue;
        e->has_run = motet_job_need(e->job) != MOTET_NEEDS_MEMORY;
        pass_on_events(e);
        if (status != MOTET_OK && status != MOTET_DONE && !e->is_over) end(e, status, err.message);
    }
    return true;
}

static void *run(void *user)
{
    runner *r = user;
    while (trade_with_clients(r)) {
        discard_finished(r);
        bool worked = step(r);
        if (discard_finished(r) || worked) continue;
        if (!r->n_entries && clock_seconds() > r->worked_at + r->settings->idle_s) motet_engine_trim(r->engine);
        bell_wait(r->bell, REST_MS);
    }
    for (size_t i = 0; i < r->n_entries; i++) discard(r, entry_at(r, i));
    return NULL;
}

/* ---- For other threads ---- */

motet_status runner_open(const serve_settings *settings, runner **opened, motet_error *err)
{
    motet_engine *engine;
    *opened = NULL;
    TRY(motet_engine_new(settings->engine, &engine, err));
    runner *r = *opened = zeroed(1, sizeof *r);
    *r = (runner){.settings = settings, .engine = engine, .bell = bell_new()};
    r->models = shelf_new(engine, settings, r->bell);
    pthread_mutex_init(&r->lock, NULL);
    r->thread = thread_start(run, r);
    return MOTET_OK;
}

const char *runner_describe(const runner *r)
{
    return motet_engine_describe(r->engine);
}

ticket *runner_submit(runner *r, job_order order)
{
    ticket *t = ticket_new(order, r->bell);
    pthread_mutex_lock(&r->lock);
    r->arrivals = array_with_room(r->arrivals, r->n_arrivals, sizeof(ticket *));
    r->arrivals[r->n_arrivals++] = t;
    pthread_mutex_unlock(&r->lock);
    bell_ring(r->bell);
    return t;
}

void runner_write_metrics(runner *r, buffer *out)
{
    pthread_mutex_lock(&r->lock);
    figures f = r->published;
    pthread_mutex_unlock(&r->lock);
    json_t *memory = allocated(json_object());
    for (size_t i = 0; i < COUNT(memory_kinds); i++)
        json_object_set_new(memory, memory_kinds[i], json_real(f.n_bytes[i]));
    metric_write_each(out, "motet_memory_bytes", "What the engine holds.", "kind", memory);
    metric_write_each(out, "motet_jobs", "The engine's jobs.", "state",
                      json_pack("{sf sf}", "running", f.n_running, "waiting", f.n_waiting));
    metric_write(out, "motet_steps_total", "Steps of the engine.", f.n_steps);
    metric_write(out, "motet_slices_total", "Slices of jobs: more than the steps when jobs share passes.", f.n_slices);
    metric_write(out, "motet_busy_seconds_total", "Time spent in steps.", f.busy_s);
}

void runner_close(runner *r)
{
    if (!r) return;
    pthread_mutex_lock(&r->lock);
    r->is_closing = true;
    pthread_mutex_unlock(&r->lock);
    bell_ring(r->bell);
    pthread_join(r->thread, NULL);
    shelf_free(r->models);
    motet_engine_free(r->engine);
    pthread_mutex_destroy(&r->lock);
    close(r->bell);
    free(r->entries);
    free(r->arrivals);
    free(r);
}
