/* What motet say and motet talk share: speech going out, to a file or a pipe and to the speakers. */
#pragma once

#include "cli/session.h"
#include "media/audio_writer.h"
#include "media/speaker.h"

enum { SPEAKING_HZ = 24000 };

#define SPEAKING_OUTPUT_HELP                                                                                           \
    "a .wav, .flac, .mp3, .ogg or .opus file, or - to stream a WAV (default: a new .wav file, unless it is played)"

typedef struct {
    session *run;
    char *path; /* NULL, like the writer, if nothing is written. */
    audio_writer *writer;
    speaker *speakers; /* Or NULL. */
    bool started;
    uint64_t seed;
    size_t n_samples;
    double streamed_until;          /* When a player that reads the stream would finish, by clock_seconds. */
    double asked_at, first_sound_s; /* Of the latest request. The second is negative until it has sound. */
    double reply_start_s;           /* In the output. */
} speaking;

/* Opens what -o and --play ask for. With neither, `must_keep` opens a file with a new name. */
motet_status speaking_open(speaking *voice, session *run, bool must_keep, motet_error *err);
/* Whether the audio has standard output to itself. */
bool speaking_streams(const speaking *voice);
/* Starts the clock that the first sound stops. */
void speaking_expect(speaking *voice);
/* Deals with the seed, audio and notices. */
motet_status speaking_handle(speaking *voice, const motet_event *event, motet_error *err);
double speaking_seconds(const speaking *voice);
/* Ends the file: under its name if the job's `status` is MOTET_OK, else as a partial one. Returns the run's status. */
motet_status speaking_finish(speaking *voice, motet_status status, motet_error *err);
/* The keys that both commands' results have. Yours. */
json_t *speaking_result(const speaking *voice);
/* All of say's. Yours. */
json_t *speaking_say_result(const speaking *voice, const char *ended);
/* One of talk's "replies": the speech since the last one. Yours. */
json_t *speaking_end_reply(speaking *voice, const char *text, const char *ended);
void speaking_close(speaking *voice);
