/* Formats that only ffmpeg reads. It gets the input as a descriptor, never by name, is held to one demuxer, and answers
 * with a WAV at the input's own rate, so that mixing and resampling are the same as for any other format. */
#include "media/decoders.h"
#include "media/ffmpeg.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    byte_source *source;
    int feed; /* To ffmpeg's input, if the source is a stream; else -1. */
    int log;
    pid_t process;
} ffmpeg_run;

static motet_status cannot_run(const ffmpeg_format *format, int cause, motet_error *err)
{
    if (cause == ENOENT)
        return REFUSE(err, "it is %s, which needs ffmpeg; install ffmpeg, or convert it to WAV, FLAC, MP3 or Ogg",
                      format->name);
    return FAIL(err, MOTET_IO, "it is %s, and ffmpeg cannot be run: %s", format->name, strerror(cause));
}

/* Returns an errno. */
static int spawn(ffmpeg_run *run, const ffmpeg_format *format, int input, int output)
{
    /* A file must be opened as one for ffmpeg to seek in it. None of our demuxers follows links to others. */
    bool is_file = run->feed < 0;
    char *arguments = format_text("-protocol_whitelist %s -format_whitelist %s -f %s -i %s "
                                  "-map 0:a:0 -map_metadata -1 -c:a pcm_f32le -flush_packets 1 -f wav pipe:1",
                                  is_file ? "file" : "pipe -analyzeduration 100000", format->demuxer, format->demuxer,
                                  is_file ? "file:/dev/fd/0" : "pipe:0");
    int cause = ffmpeg_spawn(arguments, (int[]){input, output, run->log}, &run->process);
    free(arguments);
    return cause;
}

static void *feed(void *user)
{
    ffmpeg_run *run = user;
    source_copy_to(run->source, run->feed); /* If ffmpeg has gone, its log says why. */
    close(run->feed);
    return NULL;
}

/* Notes the input's length, and returns ffmpeg's first complaint, which is yours, or NULL. */
static char *read_log(const ffmpeg_run *run, audio_sink *sink)
{
    enum { MOST_READ = 1 << 20 };
    char *log = zeroed(MOST_READ + 1, 1), *rest = log, *complaint = NULL;
    if (pread(run->log, log, MOST_READ, 0) < 0) rest = NULL;
    for (const char *line, *level; !complaint && (line = strsep(&rest, "\n"));) {
        int hours, minutes;
        double seconds;
        if (sscanf(line, "[info] Duration: %4d:%2d:%5lf", &hours, &minutes, &seconds) == 3)
            sink->claimed_s = 3600.0 * hours + 60.0 * minutes + seconds;
        else if (!strstr(line, "[info] ") && ((level = strstr(line, "[error] ")) || (level = strstr(line, "[fatal] "))))
            complaint = format_text("%.200s", level + strlen("[error] "));
    }
    free(log);
    return complaint;
}

static motet_status take_output(ffmpeg_run *run, byte_source *wav, const ffmpeg_format *format, audio_sink *sink,
                                motet_error *err)
{
    const uint8_t *bytes;
    bool has_output = source_peek(wav, 1, &bytes);
    free(read_log(run, sink));
    motet_status status = has_output ? decode_wav(wav, sink, err) : MOTET_OK;
    if (!wav->ended) kill(run->process, SIGKILL);
    int how = ffmpeg_wait(run->process);
    TRY(status);

    char *complaint = read_log(run, sink);
    if (!has_output && complaint && strstr(complaint, "matches no streams"))
        status = REFUSE(err, "it is %s with no sound track; is it the right file?", format->name);
    else if (!has_output)
        status =
            REFUSE(err, "ffmpeg cannot read it as %s: %s", format->name, complaint ? complaint : "it gave no sound");
    else if (complaint || how)
        sink_note_fault(sink, complaint ? FAULT_DAMAGED : "is unfinished, because ffmpeg failed");
    free(complaint);
    return status;
}

motet_status decode_by_ffmpeg(byte_source *source, const ffmpeg_format *format, audio_sink *sink, motet_error *err)
{
    if (format->needs_file || source->size >= 0) TRY(source_make_file(source, err));
    ffmpeg_run run = {.source = source};
    TRY(temporary_open(&run.log, err));
    int in[2] = {-1, -1}, out[2] = {-1, -1};
    int cause = pipe2(out, O_CLOEXEC) || (source->size < 0 && pipe2(in, O_CLOEXEC)) ? errno : 0;
    run.feed = in[1];
    if (!cause) cause = spawn(&run, format, run.feed < 0 ? source->descriptor : in[0], out[1]);
    close(in[0]);
    close(out[1]);

    pthread_t feeder;
    bool is_fed = !cause && run.feed >= 0;
    if (is_fed) feeder = thread_start(feed, &run);
    else close(run.feed);
    byte_source *wav = source_new(out[0], &sink->stop);
    motet_status status = cause ? cannot_run(format, cause, err) : take_output(&run, wav, format, sink, err);
    source->ended = true;
    if (is_fed) pthread_join(feeder, NULL);
    source_free(wav);
    close(run.log);
    return status;
}
