#include "cli/console.h"

#include "io/output.h"
#include "util/params.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#define TERMINAL_PERIOD_S 0.1
#define LOG_PERIOD_S 10.0

typedef struct {
    char name[128];
    double first, done, total;
    double seconds; /* Spent on this stage since it stood at `first`. */
    bool shown;
} stage_progress;

static struct {
    bool quiet, line_open;
    bool result_broken;                             /* A note has ended the result's line for it. */
    enum { AT_MARGIN, IN_RESULT, IN_ASIDE } cursor; /* In a result only if that shares a terminal with the notes. */
    stage_progress stages[8];
    size_t n_stages;
    double heard_at, shown_at;
} console;

void console_set_quiet(bool quiet)
{
    console.quiet = quiet;
}

static void erase_line(void)
{
    if (console.line_open) fputs("\r\033[K", stderr);
    console.line_open = false;
}

static void leave_text(void)
{
    if (console.cursor != AT_MARGIN) fputc('\n', stderr);
    console.result_broken |= console.cursor == IN_RESULT;
    console.cursor = AT_MARGIN;
}

static void say(const char *format, va_list args)
{
    char *text;
    if (vasprintf(&text, format, args) < 0) return;
    erase_line();
    leave_text();
    drop_controls(text);
    fprintf(stderr, "%s\n", text);
    free(text);
}

void console_note(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    if (!console.quiet) say(format, args);
    va_end(args);
}

void console_warn(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    say(format, args);
    va_end(args);
}

void console_aside(const char *text)
{
    if (console.quiet) return;
    char *shown = format_text("%s", text);
    erase_line();
    drop_controls(shown);
    fputs(shown, stderr);
    if (*shown) console.cursor = ends_with(shown, "\n") ? AT_MARGIN : IN_ASIDE;
    free(shown);
}

motet_status console_print(const char *text, motet_error *err)
{
    if (console.result_broken && text[0] == '\n') text++;
    console.result_broken = false;
    char *shown = format_text("%s", text);
    erase_line();
    if (console.cursor == IN_ASIDE) leave_text();
    if (isatty(STDOUT_FILENO)) drop_controls(shown);
    if (*shown && isatty(STDOUT_FILENO) && isatty(STDERR_FILENO))
        console.cursor = ends_with(shown, "\n") ? AT_MARGIN : IN_RESULT;
    motet_status status = output_print(shown, strlen(shown), err);
    free(shown);
    return status;
}

motet_status console_print_json(const json_t *json, motet_error *err)
{
    char *text = allocated(json_dumps(json, JSON_REAL_PRECISION(JSON_DIGITS)));
    append_text(&text, "\n");
    motet_status status = console_print(text, err);
    free(text);
    return status;
}

static stage_progress *update_stage(const char *name, double done, double total, double elapsed)
{
    stage_progress *stage = console.stages, *end = stage + console.n_stages;
    while (stage < end && strncmp(stage->name, name, sizeof stage->name - 1) != 0) stage++;
    if (stage == end || done < stage->done) {
        if (stage == console.stages + COUNT(console.stages)) console.n_stages = 1, stage = console.stages;
        else if (stage == end) console.n_stages++;
        *stage = (stage_progress){.first = done};
        snprintf(stage->name, sizeof stage->name, "%s", name);
    } else {
        stage->seconds += elapsed;
    }
    stage->done = done;
    stage->total = total;
    return stage;
}

static double rate_of(const stage_progress *stage)
{
    return stage->seconds > 0 ? (stage->done - stage->first) / stage->seconds : 0;
}

/* Of all the stages whose rates are known. */
static long seconds_left(void)
{
    double left = 0;
    for (const stage_progress *stage = console.stages; stage < console.stages + console.n_stages; stage++)
        if (rate_of(stage) > 0) left += fmax(0, stage->total - stage->done) / rate_of(stage);
    return lround(fmin(left, 1e9));
}

static int decimals_for(double value)
{
    return value >= 100 ? 0 : value >= 10 ? 1 : 2;
}

static void append_bar(char **line, double share)
{
    enum { CELLS = 16 };
    int n_full = (int)(CELLS * fmin(fmax(share, 0), 1));
    append_text(line, "[%.*s%*s] ", n_full, "################", CELLS - n_full, "");
}

static char *progress_line(const stage_progress *stage, const char *unit, bool at_most, bool with_bar)
{
    double rate = rate_of(stage);
    char *line = format_text("%s: ", stage->name);
    if (with_bar && stage->total > 0) append_bar(&line, stage->done / stage->total);
    append_text(&line, "%.*f", same_text(unit, "s"), stage->done);
    if (same_text(unit, "%")) append_text(&line, "%%");
    else if (stage->total > 0) append_text(&line, " of %.0f %s", stage->total, unit);
    else append_text(&line, " %s", unit);
    if (rate > 0) append_text(&line, ", %.*f %s/s", decimals_for(rate), rate, unit);
    if (rate > 0 && stage->total > 0) {
        long left = seconds_left();
        append_text(&line, ", %s", at_most ? "up to " : "");
        if (left >= 3600) append_text(&line, "%ld h %02ld min left", left / 3600, left / 60 % 60);
        else append_text(&line, "%ld:%02ld left", left / 60, left % 60);
    }
    return line;
}

/* A line that wrapped could not be erased, so its beginning gives way. */
static void draw_line(char *line)
{
    struct winsize size;
    size_t width = ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col - 1U : 79;
    if (strlen(line) > width) line += strlen(line) - width;
    drop_controls(line);
    fprintf(stderr, "\r%s\033[K", line);
    console.line_open = true;
}

void console_progress(const char *name, double done, double total, const char *unit, bool at_most)
{
    if (console.quiet) return;
    double now = clock_seconds();
    stage_progress *stage = update_stage(name, done, total, now - console.heard_at);
    console.heard_at = now;

    bool terminal = isatty(STDERR_FILENO) && !same_text(getenv("TERM"), "dumb");
    bool due = !stage->shown || now - console.shown_at >= (terminal ? TERMINAL_PERIOD_S : LOG_PERIOD_S);
    bool worth_logging = rate_of(stage) > 0 && (stage->seconds >= 1 || !same_text(unit, "%"));
    if (!due || console.cursor != AT_MARGIN || (!terminal && !worth_logging)) return;
    char *line = progress_line(stage, unit, at_most, terminal);
    if (terminal) draw_line(line);
    else console_note("%s", line);
    free(line);
    stage->shown = true;
    console.shown_at = now;
}

void console_progress_end(void)
{
    erase_line();
    console.n_stages = 0;
}
