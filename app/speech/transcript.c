#include "speech/transcript.h"

#include "util/params.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define BLANKS " \t\n\v\f\r"
#define WORD_JOINER "\xe2\x81\xa0" /* U+2060, which has no width. */

enum { JSON_VERSION = 1, LRC_LEAST_PAUSE_MS = 1000 };

static const char *const extensions[] = {[TRANSCRIPT_TEXT] = "txt",
                                         [TRANSCRIPT_JSON] = "json",
                                         [TRANSCRIPT_SRT] = "srt",
                                         [TRANSCRIPT_VTT] = "vtt",
                                         [TRANSCRIPT_LRC] = "lrc"};

transcript_format transcript_format_named(const char *name)
{
    for (transcript_format format = TRANSCRIPT_TEXT; format < COUNT(extensions); format++)
        if (strcasecmp(name, extensions[format]) == 0) return format;
    return strcasecmp(name, "text") == 0 ? TRANSCRIPT_TEXT : TRANSCRIPT_NONE;
}

const char *transcript_extension(transcript_format format)
{
    return extensions[format];
}

bool transcript_is_subtitles(transcript_format format)
{
    return format == TRANSCRIPT_SRT || format == TRANSCRIPT_VTT || format == TRANSCRIPT_LRC;
}

void transcript_start(transcript *document, transcript_format format, bool live)
{
    *document = (transcript){.format = format,
                             .live = live,
                             .ready = format_text("%s", format == TRANSCRIPT_VTT ? "WEBVTT\n\n" : ""),
                             .loose = format_text("%s", ""),
                             .text = format_text("%s", ""),
                             .segments = allocated(json_array())};
}

/* ---- Subtitles ---- */

/* A blank line would end a cue. Yours. */
static char *on_one_line(const char *text)
{
    char *line = format_text("%s", text), *kept = line;
    for (char *at = line; (at = strpbrk(at, BLANKS)); at++) *at = ' ';
    drop_controls(line);
    for (const char *at = line + strspn(line, " "); *at; at++)
        if (*at != ' ' || (at[1] && at[1] != ' ')) *kept++ = *at;
    *kept = '\0';
    return line;
}

static void add_vtt_text(char **cue, const char *line)
{
    for (const char *at = line; *at; at++) {
        if (strchr("&<>", *at)) append_text(cue, "&%s;", *at == '&' ? "amp" : *at == '<' ? "lt" : "gt");
        else append_text(cue, "%c", *at);
    }
}

/* SRT has no escapes, yet players obey <i>, {\an8}, \N and, some of them, &lt;. A joiner breaks each up unseen. */
static void add_srt_text(char **cue, const char *line)
{
    for (const char *at = line; *at; at++) {
        bool opens_markup = strchr("<{\\&", *at) && at[1] && at[1] != ' ';
        append_text(cue, "%c%s", *at, opens_markup || strncmp(at, "->", 2) == 0 ? WORD_JOINER : "");
    }
}

/* Nor has LRC. Players take any bracket for a tag's, so it becomes its full-width twin; <00:01.00> times a word. */
static void add_lrc_text(char **cue, const char *line)
{
    for (const char *at = line; *at; at++) {
        if (strchr("[]", *at)) append_text(cue, "%s", *at == '[' ? "［" : "］");
        else append_text(cue, "%c%s", *at, *at == '<' ? WORD_JOINER : "");
    }
}

/* A line stays until the next, so one with no words is what ends it. */
static void add_lrc_line(transcript *document, const char *line, long long ms)
{
    long long cs = (ms + 5) / 10;
    char *cue = format_text("[%02lld:%02lld.%02lld]", cs / 6000, cs / 100 % 60, cs % 100);
    add_lrc_text(&cue, line);
    append_text(&document->ready, "%s\n", cue);
    free(cue);
}

static void add_time(char **cue, long long ms, char point)
{
    append_text(cue, "%02lld:%02lld:%02lld%c%03lld", ms / 3600000, ms / 60000 % 60, ms / 1000 % 60, point, ms % 1000);
}

static void add_srt_or_vtt_cue(transcript *document, const char *line, long long start_ms, long long end_ms)
{
    bool srt = document->format == TRANSCRIPT_SRT;
    char *cue = NULL;
    if (srt) append_text(&cue, "%zu\n", document->n_cues + 1);
    add_time(&cue, start_ms, srt ? ',' : '.');
    append_text(&cue, " --> ");
    add_time(&cue, end_ms > start_ms ? end_ms : start_ms + 1, srt ? ',' : '.');
    append_text(&cue, "\n");
    (srt ? add_srt_text : add_vtt_text)(&cue, line);
    append_text(&document->ready, "%s\n\n", cue);
    free(cue);
}

static void add_lrc_cue(transcript *document, const char *line, long long start_ms)
{
    if (document->n_cues && start_ms - document->cue_end_ms >= LRC_LEAST_PAUSE_MS)
        add_lrc_line(document, "", document->cue_end_ms);
    add_lrc_line(document, line, start_ms);
}

static void add_cue(transcript *document, const char *text, double start_s, double end_s)
{
    char *line = on_one_line(text);
    long long start_ms = llround(1000 * start_s), end_ms = llround(1000 * end_s);
    if (*line) {
        if (document->format == TRANSCRIPT_LRC) add_lrc_cue(document, line, start_ms);
        else add_srt_or_vtt_cue(document, line, start_ms, end_ms);
        document->n_cues++;
        document->cue_end_ms = end_ms;
    }
    free(line);
}

/* ---- All formats ---- */

static json_t *seconds_to_json(double seconds)
{
    return json_real(round(1000 * seconds) / 1000);
}

static void end_line(transcript *document)
{
    if (document->mid_line) append_text(&document->ready, "\n");
    document->mid_line = false;
}

static void add_words(transcript *document, const char *words)
{
    append_text(&document->loose, "%s", words);
    if (document->format == TRANSCRIPT_JSON) append_text(&document->text, "%s", words);
    if (document->format != TRANSCRIPT_TEXT) return;
    if (!document->mid_line) words += strspn(words, " ");
    append_text(&document->ready, "%s", words);
    if (*words) document->mid_line = !ends_with(words, "\n");
}

static void add_segment(transcript *document, const char *text, double start_s, double end_s, const char *language)
{
    if (document->format == TRANSCRIPT_TEXT && !document->live) end_line(document);
    if (transcript_is_subtitles(document->format)) add_cue(document, text, start_s, end_s);
    if (document->format == TRANSCRIPT_JSON)
        json_array_append_new(document->segments,
                              json_pack("{so so so ss*}", "start", seconds_to_json(start_s), "end",
                                        seconds_to_json(end_s), "text", text_to_json(text), "language", language));
    document->end_s = end_s;
    *document->loose = '\0';
}

void transcript_handle(transcript *document, const motet_event *event)
{
    if (event->kind == MOTET_EVENT_TEXT) add_words(document, event->text);
    if (event->kind == MOTET_EVENT_SEGMENT)
        add_segment(document, event->text, event->start_s, event->end_s, event->language);
}

void transcript_finish(transcript *document, bool cut_short, double heard_s, const json_t *about)
{
    const char *last_words = document->loose + strspn(document->loose, BLANKS);
    if (cut_short && *last_words)
        add_segment(document, last_words, document->end_s, fmax(heard_s, document->end_s), NULL);
    end_line(document);
    if (document->format == TRANSCRIPT_LRC && document->n_cues) add_lrc_line(document, "", document->cue_end_ms);
    if (document->format != TRANSCRIPT_JSON) return;

    json_t *whole = allocated(json_pack("{si}", "version", JSON_VERSION));
    json_object_update(whole, (json_t *)about);
    json_t *language = json_object_get(json_array_get(document->segments, 0), "language");
    if (language) json_object_set(whole, "language", language);
    json_object_set_new(whole, "text", text_to_json(document->text + strspn(document->text, " ")));
    json_object_set(whole, "segments", document->segments);
    char *line = allocated(json_dumps(whole, JSON_REAL_PRECISION(JSON_DIGITS)));
    append_text(&document->ready, "%s\n", line);
    free(line);
    json_decref(whole);
}

void transcript_free(transcript *document)
{
    free(document->ready);
    free(document->loose);
    free(document->text);
    json_decref(document->segments);
    *document = (transcript){0};
}
