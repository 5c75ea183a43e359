/* motet talk: turns come from the flags, the microphone or standard input, and one job answers them all. */
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/recordings.h"
#include "cli/speaking.h"
#include "io/lines.h"
#include "media/microphone.h"
#include "media/turn_detector.h"
#include "util/interrupt.h"

#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A room goes on ringing for a moment after the speakers stop. */
enum { POLL_MS = 20, ECHO_MS = 250 };

typedef struct {
    audio_clip clip;
    const char *text;
} given_turn;

typedef struct {
    session *run;
    speaking voice;
    motet_job *job;
    bool idle, ended;

    given_turn *given;
    size_t n_given;
    bool at_terminal; /* A person is there, who may interrupt. */
    microphone *mic;
    turn_detector *detector;
    line_reader keyboard;
    char *typed; /* The next turn, if it has been typed. */

    bool replying;
    char *reply;
    json_t *replies;
} conversation;

/* ---- Replies ---- */

static motet_status show(const conversation *talk, const char *text, motet_error *err)
{
    if (session_flag(talk->run, "json")) return MOTET_OK;
    if (!speaking_streams(&talk->voice)) return console_print(text, err);
    console_aside(text);
    return MOTET_OK;
}

static motet_status end_reply(conversation *talk, const char *reason, motet_error *err)
{
    json_array_append_new(talk->replies, speaking_end_reply(&talk->voice, talk->reply, reason));
    if (!ends_with(talk->reply, "\n")) TRY(show(talk, "\n", err));
    talk->replying = false;
    *talk->reply = '\0';
    size_t number = json_array_size(talk->replies);
    if (same_text(reason, "limit"))
        console_warn("Reply %zu was cut at its budget, which --max-tokens sets and --context limits.", number);
    if (same_text(reason, "empty")) console_warn("Turn %zu was silent or too short, so it has no reply.", number);
    return MOTET_OK;
}

static motet_status on_event(void *user, const motet_event *event, motet_error *err)
{
    conversation *talk = user;
    if (event->kind == MOTET_EVENT_STOP) return end_reply(talk, event->reason, err);
    if (event->kind != MOTET_EVENT_TEXT) return speaking_handle(&talk->voice, event, err);
    append_text(&talk->reply, "%s", event->text);
    return show(talk, event->text, err);
}

static motet_status step(conversation *talk, motet_error *err)
{
    if (interrupted()) return CANCELLED(err);
    TRY(session_step(talk->run, &talk->idle, err));
    return session_read_events(talk->job, on_event, talk, &talk->ended, err);
}

/* Sets `entered` if a line came, and keeps it as the next turn unless it is blank. */
static motet_status read_keyboard(conversation *talk, int wait_ms, bool *entered, motet_error *err)
{
    char *line;
    motet_status status = line_read(&talk->keyboard, wait_ms, &line, err);
    *entered = line;
    if (line && !is_blank_text(line)) talk->typed = line;
    else free(line);
    if (status != MOTET_BAD_INPUT || !talk->at_terminal) return status == MOTET_DONE ? MOTET_OK : status;
    console_warn("motet: %s", err->message); /* A slip of the fingers does not end a conversation. */
    return MOTET_OK;
}

/* Sound that is piped out is probably played, and the microphone would hear that too. */
static bool is_sounding(const conversation *talk)
{
    if (talk->mic && clock_seconds() < talk->voice.streamed_until) return true;
    return talk->voice.speakers && speaker_is_sounding(talk->voice.speakers);
}

static bool has_left(const conversation *talk)
{
    return talk->ended || (talk->keyboard.at_end && !talk->keyboard.n_bytes);
}

/* Ends the user's turn, and returns when the reply has been made and, if a person is there, heard or cut. */
static motet_status answer(conversation *talk, const char *text, motet_error *err)
{
    TRY(motet_job_end_turn(talk->job, text, err));
    speaking_expect(&talk->voice);
    talk->replying = true;

    bool cut = false;
    while (talk->replying && !talk->ended) {
        if (talk->at_terminal && !cut) TRY(read_keyboard(talk, 0, &cut, err));
        if (cut || (talk->at_terminal && has_left(talk))) motet_job_interrupt(talk->job);
        TRY(step(talk, err));
        if (cut && talk->voice.speakers) speaker_flush(talk->voice.speakers);
    }
    while (talk->at_terminal && !has_left(talk) && is_sounding(talk)) {
        if (interrupted()) return CANCELLED(err);
        if (cut) poll(NULL, 0, POLL_MS);
        else TRY(read_keyboard(talk, POLL_MS, &cut, err));
        if (cut && talk->voice.speakers) speaker_flush(talk->voice.speakers);
    }
    return MOTET_OK;
}

/* ---- Turns ---- */

static motet_status read_given_turns(conversation *talk, motet_error *err)
{
    const cli_options *options = talk->run->options;
    talk->given = zeroed(options->n_settings, sizeof *talk->given);
    for (const cli_setting *flag = options->settings; flag < options->settings + options->n_settings; flag++) {
        if (same_text(flag->name, "audio")) {
            TRY(recording_read(talk->run, flag->value, &talk->given[talk->n_given++].clip, err));
        } else if (same_text(flag->name, "text")) {
            talk->given[talk->n_given++].text = flag->value;
            if (!is_utf8(flag->value, strlen(flag->value)))
                return REFUSE(err, "the --text of turn %zu is not UTF-8; change its encoding", talk->n_given);
            if (is_blank_text(flag->value)) return REFUSE(err, "the --text of turn %zu is empty", talk->n_given);
        }
    }
    return MOTET_OK;
}

static motet_status take_given_turns(conversation *talk, motet_error *err)
{
    for (const given_turn *turn = talk->given; turn < talk->given + talk->n_given && !talk->ended; turn++) {
        if (turn->clip.n_samples) TRY(motet_job_feed(talk->job, turn->clip.samples, turn->clip.n_samples, err));
        TRY(answer(talk, turn->text, err));
    }
    return MOTET_OK;
}

/* Feeds the job what the microphone has of the user's turn, and lets it work on that while the user goes on. */
static motet_status hear(conversation *talk, bool *paused, motet_error *err)
{
    float samples[RECORDING_HZ / 2];
    size_t n_samples;
    TRY(microphone_read(talk->mic, samples, COUNT(samples), talk->idle, &n_samples, err));
    double dropped = microphone_take_dropped(talk->mic);
    if (dropped > 0) console_warn("This device could not keep up, so %.1f s of what you said were lost.", dropped);
    for (size_t n_taken = 0; n_taken < n_samples && !*paused;) {
        turn_piece piece;
        n_taken += turn_detector_push(talk->detector, samples + n_taken, n_samples - n_taken, &piece);
        if (piece.n_samples) TRY(motet_job_feed(talk->job, piece.samples, piece.n_samples, err));
        *paused = piece.ends;
    }
    return *paused ? MOTET_OK : step(talk, err);
}

/* The microphone has been recording all along, Motet's own voice included. */
static void begin_turn(conversation *talk)
{
    if (talk->mic) {
        if (talk->voice.n_samples) poll(NULL, 0, ECHO_MS);
        microphone_discard(talk->mic);
        turn_detector_reset(talk->detector);
    }
    if (talk->at_terminal && !talk->typed) console_note("%s", talk->mic ? "(listening)" : "(your turn)");
}

static motet_status take_live_turns(conversation *talk, motet_error *err)
{
    if (talk->at_terminal)
        console_note("%s. Enter interrupts a reply, and Ctrl-D ends the conversation.",
                     talk->mic ? "Speak and then pause, or type a line" : "Type a line for each turn");
    while (talk->typed || !has_left(talk)) {
        bool paused = false, entered;
        begin_turn(talk);
        while (!paused && !talk->typed && !has_left(talk)) {
            if (talk->mic) TRY(hear(talk, &paused, err));
            TRY(read_keyboard(talk, talk->mic ? 0 : POLL_MS, &entered, err));
        }
        if (!paused && !talk->typed) break;
        char *text = talk->typed;
        talk->typed = NULL;
        motet_status status = answer(talk, text, err);
        free(text);
        TRY(status);
    }
    return MOTET_OK;
}

/* ---- The whole ---- */

/* A conversation can do without either. */
static void open_devices(conversation *talk)
{
    motet_error why;
    talk->at_terminal = isatty(STDIN_FILENO);
    if (!talk->voice.speakers && !speaking_streams(&talk->voice) &&
        speaker_open(SPEAKING_HZ, &talk->voice.speakers, &why) != MOTET_OK)
        console_note("There are no speakers to play the replies%s.",
                     talk->voice.path ? "" : "; -o FILE would save them");
    if (!talk->at_terminal || session_flag(talk->run, "typed")) return;
    if (microphone_open(RECORDING_HZ, &talk->mic, &why) == MOTET_OK)
        talk->detector = turn_detector_new(RECORDING_HZ, TURN_DEFAULT_PAUSE_S);
    else console_note("There is no microphone to listen to.");
}

static motet_status hold(conversation *talk, motet_error *err)
{
    TRY(talk->n_given ? take_given_turns(talk, err) : take_live_turns(talk, err));
    if (talk->mic && !session_flag(talk->run, "trace")) return MOTET_OK; /* Half a turn needs no answer. */
    motet_job_end_input(talk->job);
    while (!talk->ended) TRY(step(talk, err));
    return MOTET_OK;
}

static motet_status report(const conversation *talk, motet_error *err)
{
    const speaking *voice = &talk->voice;
    size_t n_replies = json_array_size(talk->replies);
    console_note("Made %zu repl%s with %.1f s of speech, seed %" PRIu64 "%s%s", n_replies, n_replies == 1 ? "y" : "ies",
                 speaking_seconds(voice), voice->seed, voice->path && !speaking_streams(voice) ? ", in " : ".",
                 voice->path && !speaking_streams(voice) ? voice->path : "");
    json_t *result = speaking_result(voice);
    json_object_set(result, "replies", talk->replies);
    return session_report(talk->run, result, format_text("%s", ""), err);
}

static motet_status converse(conversation *talk, motet_error *err)
{
    session *run = talk->run;
    if (session_flag(run, "rate") && !session_flag(run, "audio"))
        return REFUSE(err, "--rate describes --audio; give both");
    TRY(read_given_turns(talk, err));
    if (talk->n_given && session_flag(run, "typed"))
        return REFUSE(err, "--typed reads turns from standard input, so it cannot go with --audio or --text");
    TRY(speaking_open(&talk->voice, run, talk->n_given, err));
    if (!talk->n_given) open_devices(talk);
    TRY(session_open_model(run, err));
    TRY(motet_job_start(run->model, run->params, &talk->job, err));

    double start = clock_seconds();
    motet_status status = hold(talk, err);
    run->job_seconds = clock_seconds() - start;
    if (status == MOTET_CANCELLED && talk->at_terminal) { /* That is one way to say goodbye. */
        interrupt_acknowledge();
        status = talk->replying ? end_reply(talk, "interrupted", err) : MOTET_OK;
    }
    TRY(speaking_finish(&talk->voice, status, err));
    TRY(report(talk, err));
    return talk->voice.speakers && !talk->at_terminal ? speaker_drain(talk->voice.speakers, err) : MOTET_OK;
}

static motet_status talk_run(session *run, motet_error *err)
{
    conversation talk = {.run = run, .reply = format_text("%s", ""), .replies = allocated(json_array())};
    motet_status status = converse(&talk, err);
    motet_job_free(talk.job);
    speaking_close(&talk.voice);
    microphone_close(talk.mic);
    turn_detector_free(talk.detector);
    for (size_t i = 0; i < talk.n_given; i++) free(talk.given[i].clip.samples);
    free(talk.given);
    free(talk.keyboard.bytes);
    free(talk.typed);
    free(talk.reply);
    json_decref(talk.replies);
    return status;
}

static const cli_flag flags[] = {
    {"audio", "FILE", "a spoken turn; repeatable"},
    {"text", "TEXT", "a typed turn; repeatable"},
    {"rate", "HZ", RECORDING_RATE_HELP},
    {"output", "FILE", "the replies' audio, end to end: " SPEAKING_OUTPUT_HELP},
    {"play", NULL, "play the replies to --audio and --text on the speakers"},
    {"typed", NULL, "leave the microphone off"},
    {0},
};

const cli_command talk_command = {
    .name = "talk",
    .summary = "Hold a conversation, answered in text and speech",
    .remark = "Turns are taken in the order given. With none, they come from the microphone or from lines of\n"
              "standard input, and the replies are played.",
    .usage = "[--audio FILE | --text TEXT]... [-o FILE] [FLAG...]",
    .task = "talk",
    .default_model = HUB_DEFAULT_SPEECH_MODEL,
    .flags = flags,
    .run = talk_run,
};
