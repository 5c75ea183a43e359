#include "batch/jobs_file.h"

#include "io/input.h"
#include "util/interrupt.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define BOM "\xef\xbb\xbf"

/* Returns what follows the digits and `ending`, or NULL. */
static const char *read_count(const char *text, char ending, size_t *count)
{
    size_t n_digits = strspn(text, "0123456789");
    *count = strtoul(text, NULL, 10);
    return n_digits >= 1 && n_digits <= 9 && text[n_digits] == ending ? text + n_digits + 1 : NULL;
}

motet_status shard_parse(const char *text, batch_shard *shard, motet_error *err)
{
    const char *rest = read_count(text, '/', &shard->index);
    if (!rest || !read_count(rest, '\0', &shard->count) || !shard->count)
        return REFUSE(err, "--shard takes I/N, such as 0/4 for the first of four, not \"%s\"", text);
    if (shard->index < shard->count) return MOTET_OK;
    return REFUSE(err, "--shard %s: shards count from 0, so the last is %zu; number a Slurm array --array=0-%zu", text,
                  shard->count - 1, shard->count - 1);
}

motet_status line_parse(const batch_line *line, json_t **object, motet_error *err)
{
    json_error_t error;
    *object = NULL;
    if (!is_utf8(line->text, line->n_bytes) || memchr(line->text, '\0', line->n_bytes))
        return REFUSE(err, "the line is not in the UTF-8 or UTF-16 encoding; save the file in UTF-8");
    json_t *value = json_loadb(line->text, line->n_bytes, JSON_REJECT_DUPLICATES | JSON_DECODE_ANY, &error);
    if (!value)
        return REFUSE(err, "the line is not JSON (column %d: %s); write one whole object on each line", error.column,
                      error.text);
    if (json_is_object(value)) return *object = value, MOTET_OK;
    json_decref(value);
    return REFUSE(err, "the line is not a JSON object; write one such as {\"task\": \"say\", \"text\": \"Hello\"}");
}

static motet_status take_id(const json_t *given, batch_line *line, motet_error *err)
{
    if (!given || json_is_null(given)) return MOTET_OK;
    size_t length = json_string_length(given);
    if (!json_is_integer(given) && (length < 1 || length > ID_MAX_BYTES))
        return REFUSE(err, "\"id\" must be a whole number, or text of 1 to %d bytes", ID_MAX_BYTES);
    free(line->id);
    line->id = length ? format_text("%s", json_string_value(given))
                      : format_text("%" JSON_INTEGER_FORMAT, json_integer_value(given));
    return MOTET_OK;
}

/* `owners` has the number of the first line with each id. */
static motet_status identify(batch_line *line, json_t *owners, motet_error *err)
{
    json_t *object;
    line->id = format_text("%zu", line->number);
    TRY(line_parse(line, &object, err));
    motet_status status = take_id(json_object_get(object, "id"), line, err);
    json_decref(object);
    TRY(status);
    double owner = member_number(owners, line->id);
    if (owner > 0) return REFUSE(err, "line %.0f has this id already; give each line its own", owner);
    json_object_set_new(owners, line->id, allocated(json_integer((json_int_t)line->number)));
    return MOTET_OK;
}

/* Returns where the next line starts. Files that were joined have a BOM in the middle. */
static const char *cut_line(const char *at, const char *end, batch_line *line)
{
    if (strncmp(at, BOM, strlen(BOM)) == 0) at += strlen(BOM);
    for (line->text = at; at < end && *at != '\n' && *at != '\r';) at++;
    line->n_bytes = (size_t)(at - line->text);
    if (strncmp(at, "\r\n", 2) == 0) at++;
    return at < end ? at + 1 : end;
}

static bool is_blank_line(const batch_line *line)
{
    char *text = allocated(strndup(line->text, line->n_bytes));
    bool is_blank = strlen(text) == line->n_bytes && is_blank_text(text);
    free(text);
    return is_blank;
}

/* Every shard reads every id, so that all agree on which lines are duplicates. Returns the count over all shards. */
static size_t deal_lines(jobs_file *jobs, size_t length, batch_shard shard)
{
    json_t *owners = allocated(json_object());
    size_t number = 0, n_dealt = 0;
    for (const char *at = jobs->text, *end = at + length; at < end && !interrupted();) {
        batch_line line = {.number = ++number};
        motet_error why;
        at = cut_line(at, end, &line);
        if (is_blank_line(&line)) continue;
        bool is_sound = identify(&line, owners, &why) == MOTET_OK;
        if (n_dealt++ % shard.count != shard.index) {
            free(line.id);
            continue;
        }
        if (!is_sound) line.fault = format_text("%s", why.message);
        jobs->lines = array_with_room(jobs->lines, jobs->n_lines, sizeof line);
        jobs->lines[jobs->n_lines++] = line;
    }
    json_decref(owners);
    return n_dealt;
}

/* A pipe, such as a shell's <(...), lies in no folder of the user's. */
static void place(const char *path, jobs_file *jobs)
{
    struct stat info;
    if (same_text(path, "-") || same_text(path, "/dev/stdin") || stat(path, &info) != 0 || !S_ISREG(info.st_mode))
        path = "stdin";
    const char *name = base_name(path), *dot = strrchr(name, '.');
    jobs->folder = allocated(strndup(path, (size_t)(name - path)));
    jobs->stem = allocated(strndup(path, dot && dot > name ? (size_t)(dot - path) : strlen(path)));
}

motet_status jobs_file_read(const char *path, batch_shard shard, jobs_file *jobs, motet_error *err)
{
    char *bytes;
    size_t n_bytes, length;
    *jobs = (jobs_file){0};
    TRY(input_read_up_to(path, JOBS_MAX_BYTES, &bytes, &n_bytes, err));
    jobs->text = input_decode_unchecked(bytes, n_bytes, &length);
    free(bytes);
    place(path, jobs);
    size_t n_lines = deal_lines(jobs, length, shard);
    if (interrupted()) return CANCELLED(err);
    return n_lines ? MOTET_OK : REFUSE(err, "%s is empty; write a JSON object for each job", input_name(path));
}

void jobs_file_free(jobs_file *jobs)
{
    for (size_t i = 0; i < jobs->n_lines; i++) {
        free(jobs->lines[i].id);
        free(jobs->lines[i].fault);
    }
    free(jobs->lines);
    free(jobs->text);
    free(jobs->folder);
    free(jobs->stem);
}
