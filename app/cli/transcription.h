/* One recording on its way through motet transcribe: from its source, through a job, to its transcripts. */
#pragma once

#include "cli/recordings.h"
#include "io/output.h"
#include "media/microphone.h"
#include "speech/ranking.h"
#include "speech/transcript.h"

typedef struct {
    /* The command sets these. */
    session *run;
    const char *path; /* NULL for the microphone. */
    char *output;     /* NULL if no file is written. */
    bool live;
    bool named; /* It is one of several, so what is printed must say which. */
    transcript_format shown_as, saved_as;
    const wording *expected; /* NULL if it is not scored. */

    audio_reader *reader;
    microphone *mic;
    double claimed_s, heard_s; /* The first is 0 if it is unknown. */
    size_t n_fed;
    bool all_fed, is_behind;

    motet_job *job; /* Only while it runs. */
    double started_at;
    char *ended;    /* The reason, once there is one. */
    char *language; /* The last that was announced. */
    transcript shown, saved;
    score tally; /* Once it is finished, only if all of it was heard. */
    output_file *file;
    uint64_t n_saved_bytes;
} transcription;

/* Whether opening it would wait for a writer, and use up what it reads. */
bool transcription_is_piped(const transcription *item);
/* Opens the source, unless it is open. */
motet_status transcription_open(transcription *item, motet_error *err);
void transcription_close_source(transcription *item);

motet_status transcription_start(transcription *item, motet_error *err);
/* Gives the job what has arrived, up to a bounded backlog. With `starved`, waits until there is some. */
motet_status transcription_feed(transcription *item, bool starved, motet_error *err);
/* Lets a live job finish with what has been heard so far. */
motet_status transcription_stop_listening(transcription *item, motet_error *err);
/* Takes the job's events. `done` says that there will be no more. */
motet_status transcription_collect(transcription *item, bool *done, motet_error *err);
/* Frees the job and completes the transcripts, however it went: `status` says how. */
motet_status transcription_finish(transcription *item, motet_status status, motet_error *err);
/* Prints what is ready for standard output. */
motet_status transcription_print(transcription *item, motet_error *err);
/* Adds one that is finished, or that failed to start. */
void transcription_rank(const transcription *item, ranking *list);
void transcription_free(transcription *item);
