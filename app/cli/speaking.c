#include "cli/speaking.h"

#include "cli/console.h"
#include "io/output.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

motet_status speaking_open(speaking *voice, session *run, bool must_keep, motet_error *err)
{
    const char *output = session_flag(run, "output");
    *voice = (speaking){.run = run, .first_sound_s = -1};
    if (same_text(output, "-") && session_flag(run, "json"))
        return REFUSE(err, "-o - and --json both need standard output; drop one");
    if (session_flag(run, "play")) TRY(speaker_open(SPEAKING_HZ, &voice->speakers, err));
    if (!output && (voice->speakers || !must_keep)) return MOTET_OK;
    voice->path = output ? format_text("%s", output) : output_new_stem("speech");
    if (!output) append_text(&voice->path, ".wav");
    return audio_writer_open(voice->path, output, &voice->writer, err);
}

bool speaking_streams(const speaking *voice)
{
    return same_text(voice->path, "-");
}

void speaking_expect(speaking *voice)
{
    voice->asked_at = clock_seconds();
    voice->first_sound_s = -1;
}

static motet_status start_writing(speaking *voice, motet_error *err)
{
    if (voice->started) return MOTET_OK;
    const session *run = voice->run;
    const char *name = motet_params_get(run->params, "voice");
    char *comment = format_text("seed: %" PRIu64, voice->seed);
    if (name) append_text(&comment, "\nvoice: %s", name);
    append_text(&comment, "\nmodel: %.256s", member_text(run->model_facts, "family"));
    motet_status status = audio_writer_start(voice->writer, 1, SPEAKING_HZ, comment, err);
    free(comment);
    voice->started = true;
    return status;
}

static motet_status add_audio(speaking *voice, const motet_event *event, motet_error *err)
{
    if (event->rate_hz != SPEAKING_HZ || event->n_channels != 1)
        return FAIL(err, MOTET_BAD_MODEL, "%s does not speak in mono at %d Hz; choose another model",
                    voice->run->model_name, SPEAKING_HZ);
    if (voice->first_sound_s < 0) voice->first_sound_s = clock_seconds() - voice->asked_at;
    if (voice->writer) {
        TRY(start_writing(voice, err));
        TRY(audio_writer_add(voice->writer, event->samples, event->n_frames, err));
    }
    if (speaking_streams(voice))
        voice->streamed_until = fmax(voice->streamed_until, clock_seconds()) + (double)event->n_frames / SPEAKING_HZ;
    voice->n_samples += event->n_frames;
    return voice->speakers ? speaker_play(voice->speakers, event->samples, event->n_frames, err) : MOTET_OK;
}

motet_status speaking_handle(speaking *voice, const motet_event *event, motet_error *err)
{
    if (event->kind == MOTET_EVENT_START) voice->seed = event->seed;
    if (event->kind == MOTET_EVENT_NOTICE) console_warn("%s", event->text);
    return event->kind == MOTET_EVENT_AUDIO ? add_audio(voice, event, err) : MOTET_OK;
}

double speaking_seconds(const speaking *voice)
{
    return (double)voice->n_samples / SPEAKING_HZ;
}

static json_t *first_sound(const speaking *voice)
{
    return voice->first_sound_s < 0 ? json_null() : json_real(voice->first_sound_s);
}

static void keep_partial(speaking *voice)
{
    if (!voice->writer || speaking_streams(voice) || !voice->n_samples) return;
    const char *path = audio_writer_mark_partial(voice->writer);
    if (audio_writer_finish(voice->writer, NULL) == MOTET_OK)
        voice->run->advice = format_text("The first %.1f s are in %s", speaking_seconds(voice), path);
}

motet_status speaking_finish(speaking *voice, motet_status status, motet_error *err)
{
    if (status != MOTET_OK) keep_partial(voice);
    if (status != MOTET_OK || !voice->writer) return status;
    TRY(start_writing(voice, err));
    static const float silence[SPEAKING_HZ / 4]; /* Most formats are not valid with no samples at all. */
    if (!voice->n_samples) TRY(audio_writer_add(voice->writer, silence, COUNT(silence), err));
    return audio_writer_finish(voice->writer, err);
}

json_t *speaking_result(const speaking *voice)
{
    return allocated(json_pack("{so sf sI sf}", "audio", text_to_json(voice->path), "seconds", speaking_seconds(voice),
                               "seed", (json_int_t)voice->seed, "elapsed_seconds", voice->run->job_seconds));
}

json_t *speaking_say_result(const speaking *voice, const char *ended)
{
    json_t *result = speaking_result(voice);
    json_object_set_new(result, "voice", text_to_json(motet_params_get(voice->run->params, "voice")));
    json_object_set_new(result, "ended", text_to_json(ended));
    json_object_set_new(result, "first_sound_seconds", first_sound(voice));
    return result;
}

json_t *speaking_end_reply(speaking *voice, const char *text, const char *ended)
{
    double start_s = voice->reply_start_s;
    voice->reply_start_s = speaking_seconds(voice);
    return allocated(json_pack("{so ss sf sf so}", "text", text_to_json(text), "ended", ended, "start", start_s, "end",
                               speaking_seconds(voice), "first_sound_seconds", first_sound(voice)));
}

void speaking_close(speaking *voice)
{
    speaker_close(voice->speakers);
    audio_writer_close(voice->writer);
    free(voice->path);
}
