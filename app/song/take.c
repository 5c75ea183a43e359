#include "song/take.h"

#include "io/output.h"
#include "song/record.h"

#include <stdlib.h>
#include <string.h>

char *take_new_stem(void)
{
    return output_new_stem("song");
}

motet_status take_open(song_take *take, bool replace, motet_error *err)
{
    if (take->audio_path) TRY(audio_writer_open(take->audio_path, replace, &take->audio, err));
    return take->codes_path ? codes_writer_open(take->codes_path, replace, &take->codes, err) : MOTET_OK;
}

void take_start(song_take *take, const json_t *record, size_t n_given, bool resumed)
{
    take->record = allocated(json_deep_copy(record));
    if (take->audio_path) {
        const char *dot = strrchr(take->audio_path, '.');
        json_object_set_new(take->record, "audio", json_string(dot ? dot + 1 : audio_format_of(take->audio_path)));
    }
    if (take->codes) codes_writer_start(take->codes, take->record, n_given, resumed);
}

static motet_status add_audio(song_take *take, const motet_event *event, motet_error *err)
{
    if (!take->audio_started) {
        char *comment = record_comment(take->record);
        motet_status status = audio_writer_start(take->audio, event->n_channels, event->rate_hz, comment, err);
        free(comment);
        take->audio_started = true;
        TRY(status);
    }
    return audio_writer_add(take->audio, event->samples, event->n_frames, err);
}

motet_status take_handle(song_take *take, const motet_event *event, motet_error *err)
{
    switch (event->kind) {
    case MOTET_EVENT_START:
        json_object_set_new(take->record, "seed", json_integer((json_int_t)event->seed));
        return MOTET_OK;
    case MOTET_EVENT_CODES:
        take->n_frames += event->n_frames;
        if (!take->codes) return MOTET_OK;
        return codes_writer_add(take->codes, event->codes, event->n_frames, (size_t)event->n_channels, err);
    case MOTET_EVENT_STOP:
        json_object_set_new(take->record, "ended", text_to_json(event->reason));
        return take->codes ? codes_writer_finish(take->codes, err) : MOTET_OK;
    case MOTET_EVENT_AUDIO: return take->audio ? add_audio(take, event, err) : MOTET_OK;
    default: return MOTET_OK;
    }
}

motet_status take_finish(song_take *take, motet_error *err)
{
    return take->audio ? audio_writer_finish(take->audio, err) : MOTET_OK;
}

json_t *take_result(const song_take *take, double frame_ms)
{
    return allocated(json_pack("{so so sO sO sI sf}", "audio", text_to_json(take->audio_path), "codes",
                               text_to_json(take->codes_path), "seed", json_object_get(take->record, "seed"), "ended",
                               json_object_get(take->record, "ended"), "frames", (json_int_t)take->n_frames, "seconds",
                               (double)take->n_frames * frame_ms / 1000));
}

void take_close(song_take *take)
{
    codes_writer_close(take->codes);
    audio_writer_close(take->audio);
    json_decref(take->record);
    free(take->audio_path);
    free(take->codes_path);
    *take = (song_take){0};
}
