/* motet segment IMAGE: a PNG for each mask, an overlay for each instruction, and the result as JSON and as a table. */
#include "cli/console.h"
#include "cli/segmenting.h"
#include "io/files.h"
#include "io/output.h"
#include "labels/masks.h"
#include "labels/result.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define RESULT_NAME "result.json"

typedef struct {
    segmenting *work;
    picture image;
    json_t *result;
} image_run;

/* ---- Files ---- */

static motet_status check_output(const segmenting *work, motet_error *err)
{
    static const char *const patterns[] = {FIRST_OVERLAY, "overlay-[0-9]*.png", "mask-[0-9]*.png"};
    const char *folder = work->output.folder;
    char *real = realpath(work->input, NULL), *twin = path_join(folder, real ? base_name(real) : "");
    char *result = path_join(folder, RESULT_NAME), *painted = path_join(folder, FIRST_OVERLAY);
    motet_status status = output_check(result, err);
    if (status == MOTET_OK) status = output_check(painted, err);
    for (size_t i = 0; i < COUNT(patterns); i++)
        if (is_same_file(real, twin) && fnmatch(patterns[i], base_name(twin), 0) == 0)
            status = REFUSE(err, "the results would replace %s; choose another -o", work->input);
    free(real);
    free(twin);
    free(result);
    free(painted);
    return status;
}

/* The old result goes first and the new one comes last, so that none ever names another run's masks. */
static motet_status write_files(image_run *item, motet_error *err)
{
    char *path = ledger_prepare(&item->work->output, RESULT_NAME);
    unlink(path);
    motet_status status = masks_write(&item->work->output, &item->image, item->result, err);
    if (status == MOTET_OK) status = file_save_json(path, item->result, JSON_INDENT(2), err);
    free(path);
    return segmenting_end_output(item->work, status, err);
}

/* ---- The table ---- */

/* On one line, whatever it holds. */
static void append_line(char **table, const char *label, const char *text)
{
    char *line = format_text("%s", text);
    drop_controls(line);
    for (char *at = line; (at = strpbrk(at, "\n\t"));) *at = ' ';
    append_text(table, "%s%s\n", label, line);
    free(line);
}

static void append_phrase(char **table, const json_t *phrase)
{
    json_t *instances = json_object_get(phrase, "instances"), *instance;
    size_t i;
    json_array_foreach (instances, i, instance) {
        append_text(table, "%5.3f", member_number(instance, "score"));
        for (size_t side = 0; side < 4; side++)
            append_text(table, " %6.0f", json_number_value(json_array_get(json_object_get(instance, "box"), side)));
        append_text(table, " %9.0f  %-12s", member_number(instance, "area"), member_text(instance, "mask"));
        append_line(table, " ", member_text(phrase, "text"));
    }
    if (json_array_size(instances)) return;
    append_text(table, "%-57s", "no match");
    append_line(table, " ", member_text(phrase, "text"));
}

static char *table_of(const json_t *result, const char *folder)
{
    char *table = NULL;
    json_t *answer, *phrase;
    size_t i, j;
    json_array_foreach (json_object_get(result, "answers"), i, answer) {
        const char *instruction = member_text(answer, "instruction"), *text = member_text(answer, "text");
        const json_t *phrases = json_object_get(answer, "phrases");
        if (instruction) append_line(&table, "Instruction: ", instruction);
        if (*text) append_line(&table, "Answer: ", text);
        append_text(&table, json_array_size(phrases)
                                ? "score   left    top  width height      area  mask         phrase\n"
                                : "The answer names nothing to segment.\n");
        json_array_foreach (phrases, j, phrase) append_phrase(&table, phrase);
        char *path = path_join(folder, member_text(answer, "overlay"));
        append_line(&table, "Overlay: ", path);
        append_text(&table, "\n");
        free(path);
    }
    char *path = path_join(folder, RESULT_NAME);
    append_line(&table, "Result: ", path);
    free(path);
    return table;
}

static void mention_limits(const image_run *item)
{
    const json_t *result = item->result;
    if (json_is_true(json_object_get(result, "capped")))
        console_note(
            "--max-image-tokens applied: the language model saw the image at %.0f x %.0f. The masks are %d x %d.",
            member_number(result, "seen_width"), member_number(result, "seen_height"), item->image.width,
            item->image.height);
    if (result_is_cut(result)) console_warn("An answer was cut by --max-tokens, so phrases may be missing.");
    if (result_is_full(result))
        console_warn("A phrase fills all %.0f slots, so instances may be missing.", member_number(result, "slots"));
}

static motet_status run_image(image_run *item, motet_error *err)
{
    segmenting *work = item->work;
    TRY(picture_read(work->input, &item->image, err));
    TRY(segmenting_open_output(work, "masks", err));
    TRY(check_output(work, err));
    TRY(session_open_model(work->run, err));
    double start = clock_seconds();
    TRY(segmenting_run(work, work->input, &item->image, &item->result, err));
    motet_engine_trim(work->run->engine); /* Painting a large photo needs the room. */
    TRY(write_files(item, err));
    mention_limits(item);
    json_object_set_new(item->result, "output", text_to_json(work->output.folder));
    json_object_set_new(item->result, "elapsed_seconds", json_real(clock_seconds() - start));
    return session_report(work->run, json_incref(item->result), table_of(item->result, work->output.folder), err);
}

motet_status segment_image(segmenting *work, motet_error *err)
{
    image_run item = {.work = work};
    motet_status status = run_image(&item, err);
    picture_free(&item.image);
    json_decref(item.result);
    return status;
}
