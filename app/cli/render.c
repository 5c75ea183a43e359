/* motet render. */
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/songs.h"
#include "io/input.h"
#include "song/record.h"

static motet_status choose_params(song_run *songs, motet_error *err)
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

static motet_status render_codes(song_run *songs, motet_error *err)
{
    session *run = songs->run;
    if (run->options->n_operands != 1) return REFUSE(err, "render needs one file of codes, such as song.codes.npy");
    TRY(songs_load_source(songs, run->options->operands, err));
    TRY(choose_params(songs, err));
    TRY(songs_open_takes(songs, session_flag(run, "output"), 1, true, false, err));
    TRY(songs_open_model(songs, err));
    if (songs_model_changed(songs))
        console_warn("These codes came from another model, and will sound right only if this one has the same codec.");
    take_start(songs->takes, songs->record, 0, false);
    return songs_render(songs, run->params, err);
}

static motet_status render(session *run, motet_error *err)
{
    song_run songs = {.run = run};
    motet_status status = render_codes(&songs, err);
    songs_close(&songs);
    return status;
}

const cli_command render_command = {
    .name = "render",
    .summary = "Make audio from a song's codes",
    .remark = "The record beside the codes gives the defaults for the model, the seed and the settings.\n"
              "Codes with no record get the defaults below, but seed 0.",
    .usage = "CODES.npy [-o FILE] [FLAG...]",
    .task = "render",
    .default_model = HUB_DEFAULT_SONG_MODEL,
    .operand = "codes",
    .flags = (const cli_flag[]){{"output", "FILE", SONGS_OUTPUT_HELP}, {0}},
    .run = render,
};
