/* The sing and render tasks. Each take is a job of its own, so that each can go on from its own codes. */
#include "batch/item.h"
#include "cli/console.h"
#include "cli/songs.h"
#include "song/record.h"
#include "util/params.h"

#include <stdio.h>
#include <stdlib.h>

typedef struct {
    song_run songs; /* Of one take. */
    motet_job *job; /* NULL if its codes are complete and no audio is wanted. */
    bool only_renders;
} take_job;

typedef struct {
    take_job *takes;
    size_t n_takes;
} song_state;

static void make_takes(batch_item *item, size_t n_takes)
{
    song_state *song = item->state;
    *song = (song_state){.takes = zeroed(n_takes, sizeof *song->takes), .n_takes = n_takes};
    for (size_t i = 0; i < n_takes; i++) song->takes[i].songs.run = &item->run;
}

/* With all of the source's codes. Takes share their parameters, so none must be set too. */
static motet_status start_job(take_job *take, motet_params *params, motet_error *err)
{
    const saved_codes *source = &take->songs.source;
    TRY(motet_params_set_array(params, "codes", MOTET_PARAM_INTS, source->values,
                               source->n_frames * source->n_codebooks, err));
    return motet_job_start(take->songs.run->model, params, &take->job, err);
}

/* ---- Sing ---- */

/* As a record holds it. Yours, or NULL. */
static json_t *style_of(const batch_request *request)
{
    json_t *given = json_object_get(request->values, "style"), *style = given ? allocated(json_array()) : NULL, *value;
    size_t i;
    json_array_foreach (given, i, value)
        json_array_append_new(style, number_to_json((float)json_number_value(value), FLOAT_DIGITS));
    return style;
}

/* Takes the codes that an earlier run left as the source, if they are this very song's. */
static void find_beginning(song_run *songs)
{
    const json_t *wanted = songs->record;
    bool is_loaded = codes_load(songs->takes->codes_path, &songs->source, NULL) == MOTET_OK;
    const json_t *saved = songs->source.record;
    if (!is_loaded || !saved || songs_model_changed(songs) || record_difference(saved, wanted) ||
        !same_text(record_model(saved, "weights"), record_model(wanted, "weights")) ||
        !json_equal(json_object_get(saved, "settings"), json_object_get(wanted, "settings")))
        codes_free(&songs->source);
}

static motet_status render_finished(take_job *take, motet_error *err)
{
    motet_params *params;
    take->only_renders = true;
    motet_status status = songs_plan_finished(&take->songs, &params, err);
    if (status == MOTET_OK && take->songs.takes->audio) status = start_job(take, params, err);
    motet_params_free(params);
    return status;
}

static motet_status open_take(batch_item *item, size_t index, motet_error *err)
{
    song_state *song = item->state;
    bool has_audio = !request_is_on(&item->request, "codes-only");
    char *audio = item_path(item, "song"), *codes = codes_path(audio);
    char *name = songs_take_name(has_audio ? audio : codes, index, song->n_takes);
    motet_status status = songs_open_takes(&song->takes[index].songs, name, 1, has_audio, true, err);
    free(name);
    free(codes);
    free(audio);
    return status;
}

static motet_status start_take(batch_item *item, take_job *take, motet_error *err)
{
    const session *run = &item->run;
    song_run *songs = &take->songs;
    json_t *style = style_of(&item->request);
    songs->record = record_new("sing", run->params, style, run->model_name, run->model_settings);
    json_decref(style);
    TRY(songs_meet_model(songs, err));
    find_beginning(songs);
    size_t n_kept = songs->source.n_frames;
    if (n_kept)
        console_note("%s: going on from the %.2f s in %s", item->line->id,
                     (double)n_kept * songs_frame_ms(songs) / 1000, songs->source.path);
    take_start(songs->takes, songs->record, n_kept, n_kept > 0);
    return member_text(songs->source.record, "ended") ? render_finished(take, err) : start_job(take, run->params, err);
}

static motet_status start_singing(batch_item *item, motet_error *err)
{
    song_state *song = item->state;
    motet_params *params = item->run.params;
    double first_seed = param_number(params, "seed");
    make_takes(item, (size_t)param_number(params, "takes"));
    TRY(motet_params_set(params, "takes", "1", err));
    for (size_t i = 0; i < song->n_takes; i++) {
        char seed[32];
        snprintf(seed, sizeof seed, "%.0f", first_seed + (double)i);
        TRY(motet_params_set(params, "seed", seed, err));
        TRY(open_take(item, i, err));
        TRY(start_take(item, &song->takes[i], err));
    }
    return MOTET_OK;
}

/* ---- Render ---- */

static motet_status start_rendering(batch_item *item, motet_error *err)
{
    make_takes(item, 1);
    take_job *take = ((song_state *)item->state)->takes;
    song_run *songs = &take->songs;
    take->only_renders = true;
    TRY(codes_load(item->request.inputs[0], &songs->source, err));
    TRY(songs_plan_render(songs, err));
    char *path = item_path(item, "song");
    motet_status status = songs_open_takes(songs, path, 1, true, false, err);
    free(path);
    TRY(status);
    TRY(songs_meet_model(songs, err));
    if (songs_model_changed(songs)) item_warn(item, SONGS_OTHER_MODEL_WARNING);
    take_start(songs->takes, songs->record, 0, false);
    return start_job(take, item->run.params, err);
}

/* ---- Both ---- */

static motet_status on_event(void *user, const motet_event *event, motet_error *err)
{
    take_job *take = user;
    return !take->only_renders || event->kind == MOTET_EVENT_AUDIO ? take_handle(take->songs.takes, event, err)
                                                                   : MOTET_OK;
}

static motet_status tend(batch_item *item, bool idle, bool *ended, motet_error *err)
{
    (void)idle;
    song_state *song = item->state;
    *ended = true;
    for (take_job *take = song->takes; take < song->takes + song->n_takes; take++) {
        bool is_over = !take->job;
        if (take->job) TRY(item_read_events(item, take->job, on_event, take, &is_over, err));
        if (is_over) motet_job_free(take->job), take->job = NULL;
        *ended &= is_over;
    }
    return MOTET_OK;
}

static motet_status finish(batch_item *item, json_t **result, motet_error *err)
{
    song_state *song = item->state;
    json_t *takes = allocated(json_array());
    *result = allocated(json_pack("{so sf}", "takes", takes, "elapsed_seconds", item->run.job_seconds));
    for (take_job *take = song->takes; take < song->takes + song->n_takes; take++) {
        if (take->only_renders) TRY(songs_pass_on_source(&take->songs, err));
        TRY(take_finish(take->songs.takes, err));
        json_array_append_new(takes, take_result(take->songs.takes, songs_frame_ms(&take->songs)));
    }
    return MOTET_OK;
}

static void close_song(batch_item *item)
{
    song_state *song = item->state;
    for (size_t i = 0; i < song->n_takes; i++) {
        motet_job_free(song->takes[i].job);
        songs_close(&song->takes[i].songs);
    }
    free(song->takes);
}

const batch_task sing_task = {
    .command = &sing_command,
    .format = "flac",
    .state_bytes = sizeof(song_state),
    .start = start_singing,
    .tend = tend,
    .finish = finish,
    .close = close_song,
};

const batch_task render_task = {
    .command = &render_command,
    .input = "codes",
    .format = "flac",
    .state_bytes = sizeof(song_state),
    .start = start_rendering,
    .tend = tend,
    .finish = finish,
    .close = close_song,
};
