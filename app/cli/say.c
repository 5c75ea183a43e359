/* motet say. */
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/speaking.h"
#include "io/input.h"
#include "util/normalise.h"
#include "util/params.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    speaking voice;
    char *ended;
} utterance;

static motet_status list_voices(session *run, motet_error *err)
{
    json_t *voices = allocated(json_array());
    char *text = NULL;
    for (const char *at = param_find("say", "voice")->choices; *at; at += strspn(at, " ")) {
        size_t length = strcspn(at, " ");
        json_array_append_new(voices, json_stringn(at, length));
        append_text(&text, "%.*s\n", (int)length, at);
        at += length;
    }
    return session_report(run, json_pack("{so}", "voices", voices), text, err);
}

/* Files differ in ways that nobody sees but the model would: accents stored apart from their letters, no-break spaces,
 * spaces at the ends of lines, and a terminal's colours. Takes the text, and what it returns is yours. */
static char *as_it_looks(char *text)
{
    drop_colours(text);
    char *plain = normalised(text, 0, NULL), *kept = plain;
    free(text);
    for (const char *at = plain; *at; at++) {
        if (strncmp(at, "\xc2\xa0", 2) == 0) {
            *kept++ = ' ', at++;
        } else {
            while (*at == '\n' && kept > plain && strchr(" \t\r", kept[-1])) kept--;
            *kept++ = *at;
        }
    }
    *kept = '\0';
    return plain;
}

static motet_status set_text(session *run, motet_error *err)
{
    const char *words = run->options->operands, *path = session_flag(run, "file");
    if (words && path) return REFUSE(err, "say takes text or --file, not both");
    if (!words && !path) return REFUSE(err, "say needs text, --file FILE, or - to read standard input");
    if (words && ends_with(words, ".txt") && access(words, F_OK) == 0)
        return REFUSE(err, "%s is a file; to read it aloud, put --file before it", words);
    if (same_text(words, "-")) path = words;

    char *read = NULL;
    if (path) TRY(input_read_text(path, &read, err));
    if (read) read = as_it_looks(read);
    const char *text = read ? read : words;
    motet_status status = is_blank_text(text) ? REFUSE(err, "there is nothing to say: the text is empty")
                                              : motet_params_set(run->params, "text", text, err);
    free(read);
    return status;
}

static motet_status on_event(void *user, const motet_event *event, motet_error *err)
{
    utterance *speech = user;
    if (event->kind == MOTET_EVENT_STOP) append_text(&speech->ended, "%s", event->reason);
    if (event->kind == MOTET_EVENT_PROGRESS)
        console_progress(event->stage, event->done, event->total, event->unit, false);
    return speaking_handle(&speech->voice, event, err);
}

static motet_status report(const utterance *speech, motet_error *err)
{
    const speaking *voice = &speech->voice;
    double seconds = speaking_seconds(voice), elapsed = voice->run->job_seconds;
    if (voice->n_samples)
        console_note("Made %.1f s in %.1f s (%.2f times real time), with the first sound after %.0f ms; seed %" PRIu64
                     ".",
                     seconds, elapsed, seconds / elapsed, 1000 * voice->first_sound_s, voice->seed);
    else console_warn("The model made no sound for this text.");
    if (speaking_streams(voice)) return MOTET_OK;

    json_t *result = speaking_say_result(voice, speech->ended);
    char *text = format_text("%s", "");
    if (voice->path)
        append_text(&text, "%s: %.2f s, seed %" PRIu64 "%s\n", voice->path, seconds, voice->seed,
                    same_text(speech->ended, "limit") ? ", cut by its budget (--max-tokens)" : "");
    return session_report(voice->run, result, text, err);
}

static motet_status speak(session *run, utterance *speech, motet_error *err)
{
    speaking *voice = &speech->voice;
    TRY(set_text(run, err));
    TRY(speaking_open(voice, run, true, err));
    TRY(session_open_model(run, err));
    speaking_expect(voice);
    TRY(speaking_finish(voice, session_run_job(run, run->params, on_event, speech, err), err));
    TRY(report(speech, err));
    return voice->speakers ? speaker_drain(voice->speakers, err) : MOTET_OK;
}

static motet_status say(session *run, motet_error *err)
{
    if (session_flag(run, "list-voices")) return list_voices(run, err);
    utterance speech = {0};
    motet_status status = speak(run, &speech, err);
    speaking_close(&speech.voice);
    free(speech.ended);
    return status;
}

static const cli_flag flags[] = {
    {"file", "FILE", "read the text from this file, in UTF-8 or UTF-16"},
    {"output", "FILE", SPEAKING_OUTPUT_HELP},
    {"play", NULL, "play it on the speakers as it is made"},
    {"list-voices", NULL, "print the voices' names"},
    {0},
};

const cli_command say_command = {
    .name = "say",
    .summary = "Turn text into speech",
    .remark = "A text of - is read from standard input.",
    .usage = "TEXT [-o FILE] [FLAG...]",
    .task = "say",
    .default_model = HUB_DEFAULT_SPEECH_MODEL,
    .operand = "text",
    .flags = flags,
    .run = say,
};
