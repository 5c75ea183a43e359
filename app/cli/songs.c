#include "cli/songs.h"

#include "cli/console.h"
#include "io/input.h"
#include "io/output.h"
#include "song/record.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* ---- Going in ---- */

motet_status songs_load_source(song_run *songs, const char *name, motet_error *err)
{
    session *run = songs->run;
    TRY(codes_load(name, &songs->source, err));
    const json_t *record = songs->source.record;
    if (!record) return MOTET_OK;

    const char *model = record_model(record, "name"), *flag = session_flag(run, "model");
    char *real = flag ? realpath(flag, NULL) : NULL;
    bool same_model = !flag || same_text(flag, model) || same_text(real, model);
    free(real);
    if (!flag && model[0] == '/' && access(model, F_OK) != 0)
        return REFUSE(err, "%s was made with %s, which is not there now; name the model with -m", name, model);
    if (!flag) {
        free(run->model_name);
        run->model_name = format_text("%s", model);
    }
    TRY(record_apply(record, "model", same_model, run->model_settings, err));
    return options_apply(run->options, "model", run->model_settings, err);
}

static double model_size(const song_run *songs, const char *name)
{
    return member_number(json_object_get(songs->run->model_facts, "sizes"), name);
}

double songs_frame_ms(const song_run *songs)
{
    return model_size(songs, "frame_ms");
}

motet_status songs_open_model(song_run *songs, motet_error *err)
{
    TRY(session_open_model(songs->run, err));
    return songs_meet_model(songs, err);
}

motet_status songs_meet_model(song_run *songs, motet_error *err)
{
    const saved_codes *source = &songs->source;
    record_describe_model(songs->record, songs->run->model_facts);
    size_t n_codebooks = (size_t)model_size(songs, "codebooks");
    if (!source->path || source->n_codebooks == n_codebooks) return MOTET_OK;
    return REFUSE(err, "%s has shape [%zu, %zu], and this model's codes have [%zu, frames]%s", input_name(source->path),
                  source->n_codebooks, source->n_frames, n_codebooks,
                  source->n_frames == n_codebooks ? "; transpose them" : "");
}

bool songs_model_changed(const song_run *songs)
{
    const json_t *before = songs->source.record;
    return before && !same_text(record_model(before, "identity"), record_model(songs->record, "identity"));
}

motet_status songs_set_codes(const song_run *songs, size_t n_frames, motet_params *params, motet_error *err)
{
    const saved_codes *source = &songs->source;
    if (!n_frames) return MOTET_OK;
    return motet_params_set_array(params, "codes", MOTET_PARAM_INTS, source->values, n_frames * source->n_codebooks,
                                  err);
}

motet_status songs_plan_render(song_run *songs, motet_error *err)
{
    session *run = songs->run;
    const json_t *saved = songs->source.record;
    if (saved) TRY(record_apply(saved, "render", true, run->params, err));
    TRY(saved ? record_apply_seed(saved, "render", run->params, err) : motet_params_set(run->params, "seed", "0", err));
    TRY(options_apply(run->options, "render", run->params, err));

    songs->record = record_new("render", run->params, NULL, run->model_name, run->model_settings);
    if (saved) json_object_set(songs->record, "tags", json_object_get(saved, "tags"));
    else
        console_note("There is no record beside %s, so flags alone choose the model and settings.",
                     input_name(songs->source.path));
    return MOTET_OK;
}

motet_status songs_plan_finished(song_run *songs, motet_params **params, motet_error *err)
{
    TRY(motet_params_new("render", params, err));
    json_object_set(songs->record, "ended", json_object_get(songs->source.record, "ended"));
    TRY(options_apply(songs->run->options, "render", *params, err));
    TRY(record_apply(songs->record, "render", true, *params, err));
    return record_apply_seed(songs->record, "render", *params, err);
}

/* ---- Naming takes ---- */

char *songs_take_name(const char *name, size_t index, size_t n_takes)
{
    char *stem = codes_stem(name);
    char *result =
        n_takes > 1 ? format_text("%s-%zu%s", stem, index + 1, name + strlen(stem)) : format_text("%s", name);
    free(stem);
    return result;
}

static motet_status check_output_name(const song_run *songs, const char *output, size_t n_takes, bool audio,
                                      motet_error *err)
{
    if (same_text(output, "-")) {
        if (!audio) return REFUSE(err, "--codes-only writes two files, so it cannot use -o -; name a .npy file");
        if (n_takes > 1) return REFUSE(err, "-o - streams one song, not %zu takes; name a file", n_takes);
        if (session_flag(songs->run, "json")) return REFUSE(err, "-o - and --json both need standard output; drop one");
    }
    if (!ends_with(output, ".npy")) return audio_format_check(output, err);
    if (audio && same_text(songs->run->options->command->name, "sing"))
        return REFUSE(err, "%s is a name for codes; add --codes-only, or name an audio file", output);
    return audio ? audio_format_check(output, err) : MOTET_OK;
}

/* Takes the stem. */
static char *codes_beside_stream(char *stem)
{
    motet_error why;
    append_text(&stem, ".codes.npy");
    if (output_check(stem, &why) == MOTET_OK) return stem;
    console_warn("This folder cannot be written to, so the song's codes will not be saved.");
    free(stem);
    return NULL;
}

motet_status songs_open_takes(song_run *songs, const char *output, size_t n_takes, bool audio, bool codes,
                              motet_error *err)
{
    if (output) TRY(check_output_name(songs, output, n_takes, audio, err));
    bool streams = same_text(output, "-");
    char *name = output ? format_text("%s", output) : take_new_stem();
    if (!output) append_text(&name, ".flac");

    songs->takes = zeroed(n_takes, sizeof *songs->takes);
    songs->n_takes = n_takes;
    motet_status status = MOTET_OK;
    for (size_t i = 0; status == MOTET_OK && i < n_takes; i++) {
        song_take *take = &songs->takes[i];
        char *path = songs_take_name(name, i, n_takes);
        if (codes) take->codes_path = streams ? codes_beside_stream(take_new_stem()) : codes_path(path);
        if (audio) take->audio_path = path;
        else free(path);
        status = take_open(take, output && !streams, err);
    }
    free(name);
    return status;
}

/* ---- Coming out ---- */

static const char *name_of(const song_take *take)
{
    if (!take->audio_path) return take->codes_path;
    return same_text(take->audio_path, "-") ? "the stream" : take->audio_path;
}

static motet_status on_compose_event(void *user, const motet_event *event, motet_error *err)
{
    song_run *songs = user;
    if (event->kind == MOTET_EVENT_PROGRESS) {
        console_progress(event->stage, event->done, event->total, event->unit, songs->n_composing > 0);
        return MOTET_OK;
    }
    if (event->kind == MOTET_EVENT_NOTICE) console_note("%s", event->text);
    song_take *take = &songs->takes[event->take];
    if (event->kind == MOTET_EVENT_STOP) songs->n_composing--;
    if (event->kind == MOTET_EVENT_START) {
        songs->n_composing++;
        console_note("Making %s with seed %" PRIu64, name_of(take), event->seed);
    }
    return take_handle(take, event, err);
}

static motet_status on_render_event(void *user, const motet_event *event, motet_error *err)
{
    bool wanted = event->kind == MOTET_EVENT_AUDIO || event->kind == MOTET_EVENT_PROGRESS;
    return wanted ? on_compose_event(user, event, err) : MOTET_OK;
}

static const char *why_it_ended(const char *reason)
{
    if (same_text(reason, "end")) return ", ended by the model";
    if (same_text(reason, "limit")) return ", cut at the length limit (--max-seconds)";
    return same_text(reason, "replay") ? ", ended with the replay" : "";
}

static motet_status report(const song_run *songs, motet_error *err)
{
    json_t *results = allocated(json_array());
    char *text = format_text("%s", "");
    double seconds = 0;
    for (const song_take *take = songs->takes; take < songs->takes + songs->n_takes; take++) {
        json_t *result = take_result(take, songs_frame_ms(songs));
        append_text(&text, "%s: %.2f s, seed %.0f%s\n", name_of(take), member_number(result, "seconds"),
                    member_number(result, "seed"), why_it_ended(member_text(result, "ended")));
        seconds += member_number(result, "seconds");
        json_array_append_new(results, result);
    }
    double elapsed = songs->run->job_seconds;
    if (elapsed > 0) console_note("Made %.1f s in %.1f s (%.2f times real time).", seconds, elapsed, seconds / elapsed);
    if (!same_text(songs->takes->audio_path, "-"))
        return session_report(songs->run, json_pack("{so sf}", "takes", results, "elapsed_seconds", elapsed), text,
                              err);

    if (songs->takes->codes_path) append_text(&text, "Its codes are in %s\n", songs->takes->codes_path);
    console_note("%.*s", (int)strlen(text) - 1, text);
    json_decref(results);
    free(text);
    return MOTET_OK;
}

void songs_advise(song_run *songs, const char *path, size_t n_frames)
{
    char *safe = format_text("%s%s", path[0] == '-' ? "./" : "", path), *codes = shell_quoted(safe);
    char *program = shell_quoted(program_invocation_name), **advice = &songs->run->advice;
    append_text(advice, "%sThe codes for %.2f s are saved. To finish the song, or to hear that much:\n",
                *advice ? "\n" : "", (double)n_frames * songs_frame_ms(songs) / 1000);
    append_text(advice, "  %s sing --resume %s\n  %s render %s", program, codes, program, codes);
    free(program);
    free(codes);
    free(safe);
}

/* `status` is the job's. */
static motet_status finish(song_run *songs, motet_status status, motet_error *err)
{
    for (size_t i = 0; status == MOTET_OK && i < songs->n_takes; i++) status = take_finish(&songs->takes[i], err);
    if (status == MOTET_OK) return report(songs, err);
    if (status == MOTET_DONE) console_note("Stopped, because the reader closed the pipe.");
    if (status == MOTET_DONE && session_flag(songs->run, "quiet")) return status;
    for (const song_take *take = songs->takes; take < songs->takes + songs->n_takes; take++)
        if (codes_writer_n_saved(take->codes)) songs_advise(songs, take->codes_path, codes_writer_n_saved(take->codes));
    return status;
}

motet_status songs_compose(song_run *songs, const motet_params *params, motet_error *err)
{
    return finish(songs, session_run_job(songs->run, params, on_compose_event, songs, err), err);
}

motet_status songs_pass_on_source(song_run *songs, motet_error *err)
{
    const saved_codes *source = &songs->source;
    motet_event codes = {.kind = MOTET_EVENT_CODES,
                         .codes = source->values,
                         .n_frames = source->n_frames,
                         .n_channels = (int)source->n_codebooks};
    motet_event stop = {.kind = MOTET_EVENT_STOP, .reason = member_text(source->record, "ended")};
    TRY(take_handle(songs->takes, &codes, err));
    return take_handle(songs->takes, &stop, err);
}

motet_status songs_render(song_run *songs, motet_params *params, motet_error *err)
{
    motet_status status = songs_set_codes(songs, songs->source.n_frames, params, err);
    if (status == MOTET_OK && songs->takes->audio)
        status = session_run_job(songs->run, params, on_render_event, songs, err);
    if (status == MOTET_OK) status = songs_pass_on_source(songs, err);
    return finish(songs, status, err);
}

void songs_close(song_run *songs)
{
    for (size_t i = 0; i < songs->n_takes; i++) take_close(&songs->takes[i]);
    free(songs->takes);
    json_decref(songs->record);
    codes_free(&songs->source);
}
