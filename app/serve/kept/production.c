#include "serve/kept/production.h"

#include "io/files.h"
#include "song/record.h"
#include "util/params.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

motet_status song_params(const json_t *request, motet_params **params, motet_error *err)
{
    TRY(motet_params_new("sing", params, err));
    TRY(params_from_request(*params, "sing", request, err));
    if (param_number(*params, "min-seconds") <= param_number(*params, "max-seconds")) return MOTET_OK;
    return REFUSE(err, "min_seconds is more than max_seconds; raise that");
}

static bool codes_are_whole(const production *song)
{
    return member_text(song->earlier.record, "ended");
}

/* Codes that a power cut has damaged are made again, which the seed allows. */
static motet_status go_on_from_codes(production *song, const char *path, job_order *order, motet_error *err)
{
    saved_codes *earlier = &song->earlier;
    if (codes_load(path, earlier, NULL) != MOTET_OK || !earlier->record) return codes_free(earlier), MOTET_OK;
    if (!same_text(record_model(earlier->record, "identity"), member_text(order->model->facts, "identity")))
        return REFUSE(err, "the song was begun with another model than %s is now; submit it again", order->model->name);
    song->composed_s = (double)earlier->n_frames * song->frame_s;
    if (codes_are_whole(song)) {
        motet_params_free(order->params);
        TRY(motet_params_new(order->task = "render", &order->params, err));
        TRY(record_apply(earlier->record, "render", true, order->params, err));
        TRY(record_apply_seed(earlier->record, "render", order->params, err));
        json_object_set(song->record, "ended", json_object_get(earlier->record, "ended"));
    }
    return motet_params_set_array(order->params, "codes", MOTET_PARAM_INTS, earlier->values,
                                  earlier->n_frames * earlier->n_codebooks, err);
}

static motet_status prepare(production *song, const store *kept, job_order *order, const json_t *request,
                            motet_error *err)
{
    char *audio = format_text("song.%s", member_text(request, "format"));
    song->take.audio_path = store_song_path(kept, song->id, audio);
    song->take.codes_path = store_song_path(kept, song->id, SONG_CODES_FILE);
    free(audio);
    TRY(song_params(request, &order->params, err));
    song->record = record_new("sing", order->params, json_object_get(request, "style"), order->model->source,
                              order->model->settings);
    song->frame_s = model_size(order->model, "frame_ms") / 1000;
    if (!make_parents(song->take.codes_path))
        return FAIL(err, MOTET_IO, "cannot make the song's folder: %s", strerror(errno));
    TRY(go_on_from_codes(song, song->take.codes_path, order, err));
    if (codes_are_whole(song)) free(song->take.codes_path), song->take.codes_path = NULL;
    return take_open(&song->take, true, err);
}

motet_status production_start(production *song, const store *kept, runner *engine, job_order order,
                              const json_t *request, motet_error *err)
{
    song->stage = "load";
    motet_status status = prepare(song, kept, &order, request, err);
    if (status == MOTET_OK) song->job = runner_submit(engine, order);
    else motet_params_free(order.params);
    return status;
}

static motet_status flush_live(production *song, motet_error *err)
{
    buffer bytes = {0};
    audio_writer_drain(song->live_writer, &bytes);
    motet_status status = output_write(song->live, song->n_live_bytes, bytes.bytes, bytes.n_bytes, err);
    song->n_live_bytes += bytes.n_bytes;
    buffer_free(&bytes);
    return status;
}

static motet_status add_live(production *song, const motet_event *event, motet_error *err)
{
    if (!song->live) {
        TRY(output_open(song->take.audio_path, &song->live, err)); /* It never takes that name. */
        TRY(audio_writer_open_memory("wav", true, &song->live_writer, err));
        TRY(audio_writer_start(song->live_writer, event->n_channels, event->rate_hz, "", err));
    }
    song->playable_s += (double)event->n_frames / event->rate_hz;
    TRY(audio_writer_add(song->live_writer, event->samples, event->n_frames, err));
    return flush_live(song, err);
}

static motet_status finish(production *song, motet_error *err)
{
    TRY(take_finish(&song->take, err));
    TRY(audio_writer_finish(song->live_writer, err));
    TRY(flush_live(song, err));
    return MOTET_DONE;
}

motet_status production_advance(production *song, bool *had_event, motet_error *err)
{
    const motet_event *event = ticket_next(song->job);
    if (!(*had_event = event)) return MOTET_OK;
    switch (event->kind) {
    case MOTET_EVENT_START:
        record_describe_model(song->record, json_object_get(ticket_facts(song->job), "model"));
        take_start(&song->take, song->record, song->earlier.n_frames, song->earlier.record);
        break;
    case MOTET_EVENT_PROGRESS: song->stage = event->stage; break;
    case MOTET_EVENT_AUDIO: TRY(add_live(song, event, err)); break;
    case MOTET_EVENT_DONE:
        song->was_refused = event->status == MOTET_BAD_INPUT;
        return event->status == MOTET_OK ? finish(song, err) : FAIL(err, event->status, "%s", event->text);
    default: break;
    }
    TRY(take_handle(&song->take, event, err));
    if (song->take.n_frames > song->earlier.n_frames) song->composed_s = (double)song->take.n_frames * song->frame_s;
    return MOTET_OK;
}

void production_close(production *song)
{
    ticket_close(song->job);
    take_close(&song->take);
    audio_writer_close(song->live_writer);
    output_close(song->live);
    codes_free(&song->earlier);
    json_decref(song->record);
    free(song->id);
}
