/* motet transcribe: its flags, and where each transcript goes. */
#include "cli/commands.h"
#include "cli/worklist.h"
#include "io/files.h"
#include "media/audio_writer.h"
#include "util/params.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* ---- Flags ---- */

/* LFM3-Audio hears the languages that it can write. */
static motet_status check_speech_language(const char *language, motet_error *err)
{
    const char *known = param_find("transcribe", "translate-to")->choices;
    if (!language || (strlen(language) == 2 && strstr(known, language))) return MOTET_OK;
    return REFUSE(err, "the default model hears only %s; for %s, add a Whisper model: -m openai/whisper-small", known,
                  language);
}

/* What the default models cannot do, said before their download. Of any other, only the library knows. */
static motet_status check_default_model(const worklist *work, motet_error *err)
{
    const session *run = work->run;
    const char *language = session_flag(run, "language"), *target = session_flag(run, "translate-to");
    const char *beams = session_flag(run, "beams");
    if (same_text(run->model_name, HUB_DEFAULT_LYRICS_MODEL) && target && !same_text(target, "en"))
        return REFUSE(err, "this model translates only into English; use --translate-to en, or drop it");
    if (!same_text(run->model_name, HUB_DEFAULT_SPEECH_MODEL)) return MOTET_OK;
    if (param_is_on(run->params, "song") || (beams && strtod(beams, NULL) > 1))
        return REFUSE(err, "--song and --beams need a Whisper model, such as -m " HUB_DEFAULT_LYRICS_MODEL);
    if (work->live && (target || (language && !same_text(language, "en"))))
        return REFUSE(err, "--live hears and writes only English; drop it, or --language and --translate-to");
    if (target && !language) return REFUSE(err, "--translate-to needs --language, the language that is spoken");
    return check_speech_language(language, err);
}

/* The library would find most of these faults too, but only after a download. */
static motet_status check_flags(const worklist *work, motet_error *err)
{
    const session *run = work->run;
    const cli_options *options = run->options;
    if (!options->n_operands && !work->live)
        return REFUSE(err, "transcribe needs a recording, - for standard input, or --live for the microphone");
    if (!options->n_operands && session_flag(run, "rate"))
        return REFUSE(err, "--rate describes a file or a pipe, not the microphone; add - to read standard input");
    if (options->n_operands > 1 && (work->live || session_flag(run, "trace") || session_flag(run, "replay")))
        return REFUSE(err, "--live, --trace and --replay take one recording, not %zu", options->n_operands);
    TRY(check_default_model(work, err));
    return recording_check_rate(run, err);
}

/* ---- Outputs ---- */

static transcript_format format_of(const char *path)
{
    const char *dot = strrchr(base_name(path), '.');
    return dot ? transcript_format_named(dot + 1) : TRANSCRIPT_NONE;
}

/* a.wav gives a.wav.srt, and another a.wav gives a.wav-2.srt. `taken` has the names so far as keys. Yours. */
static char *name_in_folder(const char *folder, const transcription *item, json_t *taken)
{
    const char *name = !item->path ? "microphone" : same_text(item->path, "-") ? "stdin" : base_name(item->path);
    for (size_t number = 1;; number++) {
        char *path = path_join(folder, name);
        if (number > 1) append_text(&path, "-%zu", number);
        append_text(&path, ".%s", transcript_extension(item->saved_as));
        char *key = format_text("%s", path);
        for (char *at = key; *at; at++) *at = (char)tolower((unsigned char)*at); /* Some disks ignore case. */
        bool is_free = !json_object_get(taken, key);
        json_object_set_new_nocheck(taken, key, json_true());
        free(key);
        if (is_free) return path;
        free(path);
    }
}

static motet_status name_outputs(worklist *work, const char *output, bool to_folder, motet_error *err)
{
    if (!is_folder(output) && (audio_format_of(output) || is_same_file(work->items->path, output)))
        return REFUSE(err, "-o %s names audio; a transcript goes in a .txt, .json, .srt, .vtt or .lrc file", output);
    if (!to_folder) {
        work->items->output = format_text("%s", output);
        return output_check(output, err);
    }
    if (!is_folder(output) && format_of(output))
        return REFUSE(err, "for %zu recordings -o names a folder, not a file such as %s", work->n_items, output);
    if (!is_folder(output) && mkdir(output, 0777) != 0)
        return REFUSE(err, "cannot make the folder %s: %s; choose another path", output, strerror(errno));
    json_t *taken = allocated(json_object());
    for (transcription *item = work->items; item < work->items + work->n_items; item++)
        item->output = name_in_folder(output, item, taken);
    json_decref(taken);
    return MOTET_OK;
}

static motet_status plan(worklist *work, motet_error *err)
{
    session *run = work->run;
    const char *output = session_flag(run, "output"), *name = session_flag(run, "format");
    bool json = session_flag(run, "json"), several = work->n_items > 1, scored = session_flag(run, "expect");
    if (same_text(output, "-")) output = NULL;
    bool to_folder = output && (several || ends_with(output, "/") || is_folder(output));
    transcript_format format = name                   ? transcript_format_named(name)
                               : output && !to_folder ? format_of(output)
                                                      : TRANSCRIPT_NONE;
    if (name && !format) return REFUSE(err, "--format must be text, json, srt, vtt or lrc, not \"%s\"", name);
    if (!output && json && format && format != TRANSCRIPT_JSON)
        return REFUSE(err, "--format %s and --json both need standard output; drop one, or add -o", name);
    if (!output && scored && transcript_is_subtitles(format))
        return REFUSE(err, "--format %s and --expect both need standard output; add -o", name);
    if (!output && several && transcript_is_subtitles(format))
        return REFUSE(err, "each recording's subtitles need a file of their own; add -o FOLDER");
    if (!format) format = TRANSCRIPT_TEXT;

    transcript_format shown_as = json ? TRANSCRIPT_JSON : format;
    if (!json && (output || (scored && format == TRANSCRIPT_TEXT)))
        shown_as = work->live ? TRANSCRIPT_TEXT : TRANSCRIPT_NONE;
    work->ranks.as_json = scored && shown_as == TRANSCRIPT_JSON;
    for (size_t i = 0; i < work->n_items; i++)
        work->items[i] = (transcription){.run = run,
                                         .path = run->options->n_operands ? run->options->operand_list[i] : NULL,
                                         .live = work->live,
                                         .named = several,
                                         .shown_as = shown_as,
                                         .saved_as = output ? format : TRANSCRIPT_NONE,
                                         .expected = scored ? &work->expected : NULL};
    return output ? name_outputs(work, output, to_folder, err) : MOTET_OK;
}

static motet_status read_expected(worklist *work, motet_error *err)
{
    const char *path = session_flag(work->run, "expect");
    if (!path) return MOTET_OK;
    transcript_format format = format_of(path);
    if (format && format != TRANSCRIPT_TEXT && format != TRANSCRIPT_LRC)
        return REFUSE(err, "--expect would count the times in %s as words; give it plain text or LRC", path);
    for (const transcription *item = work->items; item < work->items + work->n_items; item++)
        if (item->output && is_same_file(path, item->output))
            return REFUSE(err, "the transcript would replace %s, which --expect names; choose another -o", path);
    motet_status status = wording_read(path, &work->expected, err);
    if (status == MOTET_BAD_INPUT) error_prefix(err, "--expect");
    return status;
}

/* ---- The command ---- */

static motet_status transcribe_all(worklist *work, motet_error *err)
{
    TRY(check_flags(work, err));
    TRY(plan(work, err));
    TRY(read_expected(work, err));
    return worklist_run(work, err);
}

static motet_status transcribe(session *run, motet_error *err)
{
    if (param_is_on(run->params, "song") && !session_flag(run, "model")) {
        free(run->model_name);
        run->model_name = format_text("%s", HUB_DEFAULT_LYRICS_MODEL);
    }
    worklist work = worklist_new(run, run->options->n_operands ? run->options->n_operands : 1);
    motet_status status = transcribe_all(&work, err);
    worklist_free(&work);
    return status;
}

static const cli_flag flags[] = {
    {"expect", "FILE", "print each recording's word and character error against this text, best first"},
    {"format", "NAME", "text, json, srt, vtt or lrc (default: from the extension of -o, else text)"},
    {"output", "PATH", "a file; or a folder, to get a file for each recording (default: standard output)"},
    {"rate", "HZ", RECORDING_RATE_HELP},
    {0},
};

const cli_command transcribe_command = {
    .name = "transcribe",
    .summary = "Turn speech or singing into text or subtitles",
    .remark = "A recording of - is read from standard input. With --live and none, it listens to the microphone.\n"
              "-m also takes any Whisper model. With --song the default is " HUB_DEFAULT_LYRICS_MODEL ".",
    .usage = "AUDIO... [-o PATH] [FLAG...]",
    .task = "transcribe",
    .default_model = HUB_DEFAULT_SPEECH_MODEL,
    .operand = "audio",
    .flags = flags,
    .run = transcribe,
};
