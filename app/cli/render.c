/* motet render. */
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/songs.h"

static motet_status render_codes(song_run *songs, motet_error *err)
{
    session *run = songs->run;
    if (run->options->n_operands != 1) return REFUSE(err, "render needs one file of codes, such as song.codes.npy");
    TRY(songs_load_source(songs, run->options->operands, err));
    TRY(songs_plan_render(songs, err));
    TRY(songs_open_takes(songs, session_flag(run, "output"), 1, true, false, err));
    TRY(songs_open_model(songs, err));
    if (songs_model_changed(songs)) console_warn(SONGS_OTHER_MODEL_WARNING);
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
