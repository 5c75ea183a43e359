#include "serve/engine/shelf.h"

#include "serve/log.h"
#include "util/threads.h"

#include <stdlib.h>

/* Of the device's memory. The rest is for jobs' caches and graphs. */
#define DEFAULT_SHARE 0.75

typedef struct slot {
    struct slot *next;
    shelf *owner;
    served_model *served;
    motet_model *model; /* NULL unless it is in memory. */
    size_t n_users;
    double used_at;
    bool lacks_room;

    /* A first opening converts the model, which can take minutes, so another thread does that one. */
    bool is_rehearsing;
    bool is_waiting; /* That thread is, for another program's conversion. */
    pthread_t rehearsal;
    atomic_bool is_rehearsed; /* That thread has set what follows. */
    motet_status status;
    motet_error error;
} slot;

struct shelf {
    motet_engine *engine;
    const serve_settings *settings;
    double budget_bytes;
    int bell;
    slot *slots;
    atomic_bool is_closing;
};

shelf *shelf_new(motet_engine *engine, const serve_settings *settings, int bell)
{
    shelf *s = zeroed(1, sizeof *s);
    json_t *facts = allocated(json_loads(motet_engine_describe(engine), 0, NULL));
    *s = (shelf){.engine = engine, .settings = settings, .budget_bytes = settings->memory_bytes, .bell = bell};
    if (!s->budget_bytes) s->budget_bytes = DEFAULT_SHARE * member_number(facts, "memory_bytes");
    json_decref(facts);
    return s;
}

static double bytes_of(const slot *place)
{
    return member_number(place->served->facts, "resident_bytes");
}

static slot *slot_for(shelf *s, const served_model *served)
{
    slot *place = s->slots;
    while (place && place->served != served) place = place->next;
    return place;
}

static bool may_go_on(void *user, const char *what, double done, double total)
{
    (void)done, (void)total;
    slot *place = user;
    bool waits = same_text(what, "waiting");
    if (waits && !place->is_waiting)
        log_event("info", "model.waiting", json_pack("{ss}", "model", place->served->name));
    place->is_waiting = waits;
    return !place->owner->is_closing;
}

static void *rehearse(void *user)
{
    slot *place = user;
    motet_engine *engine;
    motet_model *model = NULL;
    place->status = motet_engine_new(place->owner->settings->engine, &engine, &place->error);
    if (place->status == MOTET_OK) {
        motet_engine_on_progress(engine, may_go_on, place);
        place->status = motet_model_open(engine, place->served->path, place->served->settings, &model, &place->error);
    }
    motet_model_close(model);
    motet_engine_free(engine);
    place->is_rehearsed = true;
    bell_ring(place->owner->bell);
    return NULL;
}

static void unload(slot *place)
{
    motet_model_close(place->model);
    place->model = NULL;
    place->served->is_loaded = false;
    log_event("info", "model.unloaded", json_pack("{ss}", "model", place->served->name));
}

/* Unloads those that have lain unused longest. One model alone may pass a budget that nobody asked for. */
static bool make_room(shelf *s, double n_bytes)
{
    for (;;) {
        double in_use = 0, unused = 0;
        slot *oldest = NULL;
        for (slot *place = s->slots; place; place = place->next) {
            if (place->model) *(place->n_users ? &in_use : &unused) += bytes_of(place);
            if (place->model && !place->n_users && (!oldest || place->used_at < oldest->used_at)) oldest = place;
        }
        if (in_use > 0 && in_use + n_bytes > s->budget_bytes) return false;
        if (!oldest || in_use + unused + n_bytes <= s->budget_bytes) return true;
        unload(oldest);
    }
}

static motet_status load(shelf *s, slot *place, motet_error *err)
{
    served_model *served = place->served;
    if (s->settings->memory_bytes && bytes_of(place) > s->budget_bytes)
        return FAIL(
            err, MOTET_NO_MEMORY,
            "%s takes %.1f MB, and the server's --memory-limit is %.1f MB; raise that, or choose smaller --weights",
            served->name, bytes_of(place) / 1e6, s->budget_bytes / 1e6);
    if (!place->is_rehearsing) {
        log_event("info", "model.loading", json_pack("{ss}", "model", served->name));
        place->is_rehearsing = true;
        place->is_rehearsed = false;
        place->rehearsal = thread_start(rehearse, place);
    }
    if (!place->is_rehearsed) return MOTET_OK;
    bool waited = place->lacks_room;
    place->lacks_room = place->status == MOTET_OK && !make_room(s, bytes_of(place));
    if (place->lacks_room && !waited)
        log_event("warning", "model.waiting",
                  json_pack("{ss ss}", "model", served->name, "message",
                            "the models in use leave it no room within --memory-limit"));
    if (place->lacks_room) return MOTET_OK;
    pthread_join(place->rehearsal, NULL);
    place->is_rehearsing = false;
    if (place->status != MOTET_OK) return FAIL(err, place->status, "%s", place->error.message);
    TRY(motet_model_open(s->engine, served->path, served->settings, &place->model, err));
    served->is_loaded = true;
    log_event("info", "model.loaded",
              json_pack("{ss sI}", "model", served->name, "bytes", (json_int_t)bytes_of(place)));
    return MOTET_OK;
}

motet_status shelf_borrow(shelf *s, served_model *served, motet_model **model, motet_error *err)
{
    slot *place = slot_for(s, served);
    if (!place) {
        place = zeroed(1, sizeof *place);
        *place = (slot){.next = s->slots, .owner = s, .served = served};
        s->slots = place;
    }
    motet_status status = place->model ? MOTET_OK : load(s, place, err);
    place->n_users += (*model = place->model) != NULL;
    return status == MOTET_BAD_INPUT ? MOTET_BAD_MODEL : status; /* The request is not to blame. */
}

bool shelf_is_crowded_out(shelf *s, const served_model *wanted, const served_model *other)
{
    const slot *waiter = slot_for(s, wanted), *rival = slot_for(s, other);
    if (!waiter || !waiter->lacks_room || !rival || !rival->n_users) return false;
    double in_use = 0;
    for (const slot *place = s->slots; place; place = place->next)
        in_use += place != rival && place->n_users ? bytes_of(place) : 0;
    return in_use == 0 || in_use + bytes_of(waiter) <= s->budget_bytes;
}

void shelf_give_back(shelf *s, const served_model *served)
{
    slot *place = slot_for(s, served);
    place->n_users--;
    place->used_at = clock_seconds();
}

void shelf_free(shelf *s)
{
    s->is_closing = true;
    for (slot *place = s->slots, *next; place; place = next) {
        next = place->next;
        if (place->is_rehearsing) pthread_join(place->rehearsal, NULL);
        motet_model_close(place->model);
        free(place);
    }
    free(s);
}
