/* motet transcribe: a job for each recording, a few at a time, with the results in the order given. */
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/transcription.h"
#include "io/files.h"
#include "media/audio_writer.h"
#include "util/interrupt.h"
#include "util/params.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { JOBS_AT_ONCE = 4 };

typedef struct {
    session *run;
    bool live;
    transcription *items;
    bool *failed;
    size_t n_items, n_failed;
    size_t n_printed, n_started, n_running; /* Those that run lie between the first two. */
    double printed_s, total_s;              /* Of audio. The total is 0 if it is unknown. */
    wording expected;                       /* These two are for --expect. */
    ranking ranks;
    motet_status failure;
    motet_error error; /* The first recording's to fail. */
} worklist;

/* ---- Flags ---- */

/* LFM3-Audio hears the languages that it can write. */
static motet_status check_speech_language(const char *language, motet_error *err)
{
    const char *known = param_find("transcribe", "translate-to")->choices;
    if (!language || (strlen(language) == 2 && strstr(known, language))) return MOTET_OK;
    return REFUSE(err, "the default model hears only %s; for %s, add a Whisper model: -m openai/whisper-small", known,
                  language);
}

/* What the default models cannot do. Of any other, only the library knows. */
static motet_status check_abilities(const worklist *work, motet_error *err)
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
    TRY(check_abilities(work, err));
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

/* ---- Running ---- */

/* One recording's failure does not stop the rest. Ctrl-C does. */
static motet_status note_outcome(worklist *work, size_t index, motet_status status, motet_error *err)
{
    if (status == MOTET_OK || status == MOTET_CANCELLED) return status;
    if (work->n_items > 1 || work->failed[index]) console_warn("motet: %s", err->message);
    if (!work->n_failed) work->failure = status, work->error = *err;
    work->n_failed += !work->failed[index];
    work->failed[index] = true;
    return MOTET_OK;
}

/* Pipes can be opened only once, so all but a first one wait for their turn. */
static motet_status check_items(worklist *work, motet_error *err)
{
    bool lengths_known = true;
    for (size_t i = 0; i < work->n_items; i++) {
        transcription *item = &work->items[i];
        motet_status status = !i || !transcription_is_piped(item) ? transcription_open(item, err) : MOTET_OK;
        if (status == MOTET_OK && item->output) status = output_check(item->output, err);
        if (i || status != MOTET_OK) transcription_close_source(item);
        TRY(note_outcome(work, i, status, err));
        if (status == MOTET_OK) work->total_s += item->claimed_s, lengths_known &= item->claimed_s > 0;
    }
    if (!lengths_known) work->total_s = 0;
    return MOTET_OK;
}

/* A pipe waits for those before it, since its writer may be theirs too. */
static motet_status start_more(worklist *work, motet_error *err)
{
    for (; work->n_started < work->n_items && work->n_running < JOBS_AT_ONCE; work->n_started++) {
        transcription *item = &work->items[work->n_started];
        if (work->failed[work->n_started]) continue;
        if (work->n_printed < work->n_started && transcription_is_piped(item)) break;
        motet_status status = transcription_open(item, err);
        if (status == MOTET_OK) status = transcription_start(item, err);
        if (status == MOTET_OK) work->n_running++;
        else transcription_free(item);
        TRY(note_outcome(work, work->n_started, status, err));
    }
    return MOTET_OK;
}

static motet_status tend(worklist *work, size_t index, bool starved, motet_error *err)
{
    transcription *item = &work->items[index];
    bool done = false;
    motet_status status = transcription_collect(item, &done, err);
    if (status == MOTET_OK && !done) status = transcription_feed(item, starved, err);
    TRY(note_outcome(work, index, status, err));
    if (status == MOTET_OK && !done) return MOTET_OK;
    work->n_running--;
    return note_outcome(work, index, transcription_finish(item, status, err), err);
}

static motet_status print_in_order(worklist *work, motet_error *err)
{
    for (; work->n_printed < work->n_started; work->n_printed++) {
        transcription *item = &work->items[work->n_printed];
        if (!work->ranks.as_json) TRY(transcription_print(item, err));
        if (item->job) break;
        if (item->expected) transcription_rank(item, &work->ranks);
        work->printed_s += item->heard_s;
        transcription_free(item);
    }
    return MOTET_OK;
}

static motet_status print_ranking(worklist *work, motet_error *err)
{
    char *text = ranking_text(&work->ranks);
    motet_status status = *text ? console_print(text, err) : MOTET_OK;
    free(text);
    return status;
}

static motet_status work_through(worklist *work, motet_error *err)
{
    while (work->n_printed < work->n_items) {
        if (interrupted()) return CANCELLED(err);
        bool idle;
        double heard_s = work->printed_s;
        TRY(start_more(work, err));
        TRY(session_step(work->run, &idle, err));
        for (size_t i = work->n_printed; i < work->n_started; i++) {
            if (work->items[i].job) TRY(tend(work, i, idle, err));
            heard_s += work->items[i].heard_s;
        }
        TRY(print_in_order(work, err));
        if (work->live && work->items->shown_as != TRANSCRIPT_JSON) continue; /* Its words are its progress. */
        console_progress("listen", heard_s, heard_s <= work->total_s ? work->total_s : 0, "s", false);
    }
    return MOTET_OK;
}

/* After Ctrl-C, a live job finishes what it has heard. */
static motet_status end_live(worklist *work, motet_error *err)
{
    bool is_usual_end = work->items->mic;
    interrupt_acknowledge();
    TRY(transcription_stop_listening(work->items, err));
    TRY(work_through(work, err));
    return is_usual_end ? MOTET_OK : CANCELLED(err);
}

/* Whatever has stopped the run, the jobs keep what they have written. */
static void salvage(worklist *work)
{
    motet_error why;
    interrupt_acknowledge();
    for (size_t i = work->n_printed; i < work->n_started; i++)
        if (work->items[i].job && transcription_finish(&work->items[i], MOTET_CANCELLED, &why) != MOTET_OK)
            console_warn("motet: %s", why.message);
    print_in_order(work, &why); /* The reader may be what stopped it. */
}

static motet_status transcribe_all(worklist *work, motet_error *err)
{
    TRY(check_flags(work, err));
    TRY(plan(work, err));
    TRY(read_expected(work, err));
    TRY(check_items(work, err));
    if (work->n_failed < work->n_items) {
        TRY(session_open_model(work->run, err));
        double start = clock_seconds();
        motet_status status = work_through(work, err);
        if (status == MOTET_CANCELLED && work->live && work->items->job) status = end_live(work, err);
        if (status != MOTET_OK) salvage(work);
        console_progress_end();
        motet_status printed = print_ranking(work, status == MOTET_OK ? err : NULL);
        TRY(status);
        TRY(printed);
        double elapsed = clock_seconds() - start;
        if (work->n_failed < work->n_items)
            console_note("Transcribed %.1f s in %.1f s (%.2f times real time).", work->printed_s, elapsed,
                         work->printed_s / elapsed);
    }
    if (!work->n_failed) return MOTET_OK;
    if (work->n_items == 1) return FAIL(err, work->failure, "%s", work->error.message);
    return FAIL(err, work->failure, "%zu of %zu recordings could not be transcribed", work->n_failed, work->n_items);
}

static motet_status transcribe(session *run, motet_error *err)
{
    if (param_is_on(run->params, "song") && !session_flag(run, "model")) {
        free(run->model_name);
        run->model_name = format_text("%s", HUB_DEFAULT_LYRICS_MODEL);
    }
    size_t n_items = run->options->n_operands ? run->options->n_operands : 1;
    worklist work = {.run = run,
                     .live = param_is_on(run->params, "live"),
                     .items = zeroed(n_items, sizeof *work.items),
                     .failed = zeroed(n_items, sizeof *work.failed),
                     .n_items = n_items};
    motet_status status = transcribe_all(&work, err);
    for (size_t i = 0; i < n_items; i++) transcription_free(&work.items[i]);
    ranking_free(&work.ranks);
    wording_free(&work.expected);
    free(work.items);
    free(work.failed);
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
