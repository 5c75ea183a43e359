/* motet sing: a new song, the rest of an unfinished one, or a new ending. */
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/songs.h"
#include "io/files.h"
#include "io/input.h"
#include "io/npy.h"
#include "song/record.h"
#include "util/params.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

typedef struct {
    song_run songs;
    bool resumes;
    double keep_seconds;
    json_t *style;
} sing_plan;

/* ---- Inputs ---- */

static motet_status load_source(sing_plan *plan, motet_error *err)
{
    const session *run = plan->songs.run;
    const char *resume = session_flag(run, "resume"), *from = session_flag(run, "from");
    const char *keep = session_flag(run, "keep"), *output = session_flag(run, "output");
    if (resume && from) return REFUSE(err, "--resume finishes a song and --from changes one; give only one of them");
    if (!from != !keep) return REFUSE(err, "--from CODES and --keep SECONDS go together; give both");
    if (from) {
        char *end;
        plan->keep_seconds = strtod(keep, &end);
        if (end == keep || *end || !isfinite(plan->keep_seconds) || plan->keep_seconds < 0)
            return REFUSE(err, "--keep takes seconds, such as 12.5, not \"%s\"", keep);
        return songs_load_source(&plan->songs, from, err);
    }
    if (!resume) return MOTET_OK;

    plan->resumes = true;
    if (!*resume && (!output || same_text(output, "-")))
        return REFUSE(err, "--resume needs the song's codes, or -o with the song's name");
    if (param_number(run->params, "takes") > 1)
        return REFUSE(err,
                      "takes are resumed one by one: drop --takes, and give one's codes, such as song-1.codes.npy");
    TRY(songs_load_source(&plan->songs, *resume ? resume : output, err));
    if (plan->songs.source.record) return MOTET_OK;
    return REFUSE(err,
                  "%s has no .json record beside it, which --resume needs; use --from and --keep, with the lyrics "
                  "and tags",
                  input_name(plan->songs.source.path));
}

static motet_status set_from_file(motet_params *params, const char *name, const char *path, motet_error *err)
{
    char *text;
    motet_status status = input_read_text(path, &text, err);
    if (status == MOTET_OK) status = motet_params_set(params, name, text, err);
    if (status != MOTET_OK) error_prefix(err, "--%s", name);
    free(text);
    return status;
}

/* A bare word stays a tag even where a folder has that name, as "jazz" well might. */
static bool tags_name_a_file(const char *tags)
{
    struct stat info;
    if (same_text(tags, "-") || ends_with(tags, ".txt")) return true;
    return stat(tags, &info) == 0 && (!S_ISDIR(info.st_mode) || strchr(tags, '/'));
}

static motet_status load_style(const char *path, json_t **style, motet_error *err)
{
    npy_matrix vector;
    TRY(npy_read(path, &vector, err));
    bool fits = vector.n_rows == 1 && !vector.is_integer;
    *style = allocated(json_array());
    for (size_t i = 0; fits && i < vector.n_columns; i++) {
        fits = fabs(vector.values[i]) <= FLT_MAX;
        if (fits) json_array_append_new(*style, number_to_json((float)vector.values[i], FLOAT_DIGITS));
    }
    free(vector.values);
    return fits ? MOTET_OK : REFUSE(err, "--style: %s must hold one vector of finite floats", input_name(path));
}

/* What the table cannot check, since it takes two flags. */
static motet_status reconcile(const session *run, motet_error *err)
{
    motet_params *params = run->params;
    double most = param_find("sing", "seed")->max - (param_number(params, "takes") - 1);
    if (param_number(params, "seed") > most)
        return REFUSE(err, "each take adds 1 to the seed, so with these --takes, --seed can be at most %.0f", most);
    if (param_number(params, "min-seconds") <= param_number(params, "max-seconds")) return MOTET_OK;
    if (session_flag(run, "min-seconds")) return REFUSE(err, "--min-seconds is more than --max-seconds; raise that");
    return motet_params_set(params, "min-seconds", motet_params_get(params, "max-seconds"), err); /* A record's. */
}

/* The source's record gives the defaults, and flags override them. */
static motet_status choose_params(sing_plan *plan, motet_error *err)
{
    session *run = plan->songs.run;
    const json_t *saved = plan->songs.source.record;
    const char *lyrics = session_flag(run, "lyrics"), *tags = session_flag(run, "tags");
    const char *style = session_flag(run, "style");
    if (saved) TRY(record_apply(saved, "sing", true, run->params, err));
    if (plan->resumes) TRY(record_apply_seed(saved, "sing", run->params, err));
    TRY(options_apply(run->options, "sing", run->params, err));
    TRY(reconcile(run, err));

    if (lyrics) TRY(set_from_file(run->params, "lyrics", lyrics, err));
    if (tags && tags_name_a_file(tags)) TRY(set_from_file(run->params, "tags", tags, err));
    else if (tags) TRY(motet_params_set(run->params, "tags", tags, err));
    if (style) TRY(load_style(style, &plan->style, err));
    else plan->style = json_incref(record_setting(saved, "style"));
    if (style) TRY(param_from_json(run->params, param_find("sing", "style"), plan->style, err));

    plan->songs.record = record_new("sing", run->params, plan->style, run->model_name, run->model_settings);
    const char *changed = plan->resumes ? record_difference(saved, plan->songs.record) : NULL;
    if (!changed) return MOTET_OK;
    return REFUSE(err,
                  "--%s is not what the song was begun with; drop it, or use --from and --keep to change the rest "
                  "of the song",
                  changed);
}

/* ---- Outputs ---- */

static bool writes_over_source(const song_run *songs, const song_take *take)
{
    return songs->source.path && take->codes_path && is_same_file(songs->source.path, take->codes_path);
}

/* Where the unbroken run would have written. Yours. */
static char *original_name(const saved_codes *source, bool codes_only)
{
    if (codes_only) return format_text("%s", source->path);
    char *name = codes_stem(source->path);
    append_text(&name, ".%s", member_text(source->record, "audio"));
    return name;
}

static motet_status open_takes(sing_plan *plan, motet_error *err)
{
    song_run *songs = &plan->songs;
    motet_params *params = songs->run->params;
    const char *output = session_flag(songs->run, "output");
    bool as_before = plan->resumes && !output;
    if (as_before && !member_text(songs->source.record, "audio"))
        TRY(motet_params_set(params, "codes-only", "true", err));
    bool codes_only = same_text(motet_params_get(params, "codes-only"), "true");

    char *original = as_before ? original_name(&songs->source, codes_only) : NULL;
    motet_status status = songs_open_takes(songs, as_before ? original : output, (size_t)param_number(params, "takes"),
                                           !codes_only, true, err);
    free(original);
    for (size_t i = 0; status == MOTET_OK && songs->n_takes > 1 && i < songs->n_takes; i++)
        if (writes_over_source(songs, &songs->takes[i]))
            status = REFUSE(err, "take %zu would replace %s, which it starts from; choose another -o", i + 1,
                            songs->source.path);
    return status;
}

/* ---- Running ---- */

static motet_status count_kept_frames(const sing_plan *plan, size_t *n_kept, motet_error *err)
{
    const saved_codes *source = &plan->songs.source;
    double frame_ms = songs_frame_ms(&plan->songs), seconds = (double)source->n_frames * frame_ms / 1000;
    double wanted = plan->resumes ? (double)source->n_frames : floor(round(1000 * plan->keep_seconds) / frame_ms);
    if (wanted > (double)source->n_frames)
        return REFUSE(err, "%s holds %.2f s, so --keep can be no more than that", input_name(source->path), seconds);
    *n_kept = (size_t)wanted;

    if (!songs_model_changed(&plan->songs)) return MOTET_OK;
    if (plan->resumes)
        return REFUSE(err,
                      "%s was begun with another model than %s is now; name that one with -m, or let this one go on "
                      "with --from and --keep %.2f",
                      source->path, plan->songs.run->model_name, seconds);
    console_warn("The beginning that is kept came from another model.");
    return MOTET_OK;
}

/* A song that its limit cut goes on if the limit has been raised. */
static bool is_finished(const song_run *songs)
{
    const char *ended = member_text(songs->source.record, "ended");
    return ended &&
           !(same_text(ended, "limit") && json_number_value(record_setting(songs->record, "max-seconds")) >
                                              json_number_value(record_setting(songs->source.record, "max-seconds")));
}

static motet_status render_finished(song_run *songs, motet_error *err)
{
    motet_params *params;
    console_note("The song's codes are already complete.");
    motet_status status = songs_plan_finished(songs, &params, err);
    if (status == MOTET_OK) status = songs_render(songs, params, err);
    motet_params_free(params);
    return status;
}

static motet_status carry_out(sing_plan *plan, motet_error *err)
{
    song_run *songs = &plan->songs;
    size_t n_kept;
    TRY(load_source(plan, err));
    TRY(choose_params(plan, err));
    TRY(open_takes(plan, err));
    TRY(songs_open_model(songs, err));
    TRY(count_kept_frames(plan, &n_kept, err));
    TRY(songs_set_codes(songs, n_kept, songs->run->params, err));
    for (song_take *take = songs->takes; take < songs->takes + songs->n_takes; take++)
        take_start(take, songs->record, n_kept, plan->resumes && writes_over_source(songs, take));

    motet_status status = plan->resumes && is_finished(songs) ? render_finished(songs, err)
                                                              : songs_compose(songs, songs->run->params, err);
    if (status == MOTET_CANCELLED && plan->resumes && !songs->run->advice)
        songs_advise(songs, songs->source.path, n_kept);
    return status;
}

static motet_status sing(session *run, motet_error *err)
{
    sing_plan plan = {.songs.run = run};
    motet_status status = carry_out(&plan, err);
    songs_close(&plan.songs);
    json_decref(plan.style);
    return status;
}

static const cli_flag flags[] = {
    {"lyrics", "FILE", "the lyrics, in UTF-8 or UTF-16; - is standard input"},
    {"tags", "TEXT", "the style, such as piano,happy; or a file that holds it"},
    {"output", "FILE", SONGS_OUTPUT_HELP},
    {"style", "VECTOR.npy", "a style embedding, to go with the tags"},
    {"resume", "[CODES]", "finish a song that was interrupted; with no value, the one that -o names"},
    {"from", "CODES", "make a new ending for this song, with a new seed and any new lyrics or tags"},
    {"keep", "SECONDS", "how much of its beginning --from keeps"},
    {0},
};

const cli_command sing_command = {
    .name = "sing",
    .summary = "Make a song from lyrics and tags",
    .usage = "--lyrics FILE --tags TEXT [-o FILE] [FLAG...]",
    .task = "sing",
    .default_model = HUB_DEFAULT_SONG_MODEL,
    .flags = flags,
    .run = sing,
};
