/* Ultralytics' segmentation layout. It finds labels by dropping an image's extension, so a.jpg becomes images/a.jpg.jpg
 * and labels/a.jpg.txt, which keeps it apart from a.png. */
#include "labels/dataset.h"
#include "labels/result.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

typedef struct {
    FILE *text;
    double width, height; /* In a polygon's units. */
} label_file;

static void add_row(void *user, dataset_object *object)
{
    const label_file *labels = user;
    outline_join(&object->shape);
    const polygon *whole = object->shape.pieces;
    fprintf(labels->text, "%d", object->class_id);
    for (const corner *at = whole->corners; at < whole->corners + whole->n_corners; at++)
        fprintf(labels->text, " %.6f %.6f", at->x / labels->width, at->y / labels->height);
    fputc('\n', labels->text);
}

static char *rows_of(dataset *set, const json_t *result)
{
    char *rows;
    size_t n_bytes;
    label_file labels = {allocated(open_memstream(&rows, &n_bytes)), result_width(result) * POLYGON_UNITS,
                         result_height(result) * POLYGON_UNITS};
    dataset_each_object(set, result, add_row, &labels);
    return allocated(fclose(labels.text) == 0 ? rows : NULL);
}

/* Ultralytics changes the last "images" in a path, even if that is a subfolder of the user's. */
static char *label_name(const char *stem)
{
    const char *last = stem;
    for (const char *at = stem; (at = strstr(at, "/images/"));) last = ++at;
    return format_text("%.*slabels%s.txt", (int)(last - stem), stem, last + strlen("images"));
}

static motet_status add(dataset *set, const char *name, const json_t *result, motet_error *err)
{
    char *stem = format_text("images/%s", name), *label = label_name(stem);
    motet_status status = dataset_place_image(set, name, result, stem, err);
    if (status == MOTET_OK) status = ledger_write(set->output, label, rows_of(set, result), err);
    free(label);
    free(stem);
    return status;
}

/* For YAML's double quotes, where anything but letters, digits and plain ASCII is safer escaped. */
static void append_escaped(char **yaml, const char *text)
{
    for (utf8proc_ssize_t length; *text; text += length) {
        int32_t code;
        length = utf8proc_iterate((const uint8_t *)text, -1, &code);
        utf8proc_category_t category = utf8proc_category(code);
        bool is_plain = code < 0x7f ? code >= ' ' && code != '"' && code != '\\'
                                    : category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NO;
        if (is_plain) append_text(yaml, "%.*s", (int)length, text);
        else append_text(yaml, "\\U%08x", (unsigned)code);
    }
}

/* With no "path", the folders are found beside the file, wherever it is moved. */
static motet_status finish(dataset *set, motet_error *err)
{
    char *yaml = format_text("train: images\nval: images\nnames:%s\n", json_object_size(set->classes) ? "" : " {}");
    const char *phrase;
    json_t *id;
    json_object_foreach ((json_t *)set->classes, phrase, id) {
        append_text(&yaml, "  %d: \"", (int)json_integer_value(id));
        append_escaped(&yaml, phrase);
        append_text(&yaml, "\"\n");
    }
    return ledger_write(set->output, yolo_format.entry, yaml, err);
}

const dataset_format yolo_format = {
    .name = "yolo", .entry = "data.yaml", .folders = {"images", "labels"}, .add = add, .finish = finish};
