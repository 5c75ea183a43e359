/* Turns a transcription's events into a document, piece by piece. */
#pragma once

#include "util/util.h"

/* TRANSCRIPT_NONE makes nothing. Text has a line for each segment, and live text has words as they come. */
typedef enum {
    TRANSCRIPT_NONE,
    TRANSCRIPT_TEXT,
    TRANSCRIPT_JSON,
    TRANSCRIPT_SRT,
    TRANSCRIPT_VTT,
    TRANSCRIPT_LRC
} transcript_format;

/* From a name or an extension, in either case; else TRANSCRIPT_NONE. */
transcript_format transcript_format_named(const char *name);
const char *transcript_extension(transcript_format format);
bool transcript_is_subtitles(transcript_format format);

typedef struct {
    transcript_format format;
    bool live;
    char *ready; /* What is new in the document. Write it out, and then empty it. */

    bool mid_line;
    size_t n_cues;
    long long cue_end_ms; /* Of the last one. */
    char *loose;          /* The text since the last segment. */
    double end_s;         /* Of that segment. */
    char *text;           /* These two are kept only for JSON. */
    json_t *segments;
} transcript;

void transcript_start(transcript *document, transcript_format format, bool live);
void transcript_handle(transcript *document, const motet_event *event);
/* If the job was cut short, its last words become a segment that lasts until `heard_s`. JSON has the keys of `about`.
 */
void transcript_finish(transcript *document, bool cut_short, double heard_s, const json_t *about);
void transcript_free(transcript *document);
