/* LabelMe's file for each image. The pieces of an instance share a group. */
#include "io/files.h"
#include "labels/dataset.h"
#include "labels/result.h"

#include <stdlib.h>
#include <string.h>

#define LABELME_VERSION "5.0.0"

typedef struct {
    json_t *shapes;
    int n_groups;
} shape_list;

static void add_shapes(void *user, dataset_object *object)
{
    shape_list *list = user;
    list->n_groups++;
    for (size_t i = 0; i < object->shape.n_pieces; i++)
        json_array_append_new(list->shapes, json_pack("{ss si ss s{} sO so}", "label", object->phrase, "group_id",
                                                      list->n_groups, "shape_type", "polygon", "flags", "score",
                                                      json_object_get(object->instance, "score"), "points",
                                                      dataset_corners(&object->shape.pieces[i], true)));
}

/* From the file's folder to the original. NULL if LabelMe could not open that: it honours EXIF, but reads no HEIC or
 * AVIF, and takes a backslash for a slash. Yours. */
static char *way_to_original(const dataset *set, const char *name, const json_t *result, const char *file_name)
{
    const char *format = member_text(json_object_get(result, "file"), "format");
    if (same_text(format, "HEIC") || same_text(format, "AVIF")) return NULL;
    char *path = ledger_prepare(set->output, file_name);
    path[base_name(path) - path] = '\0';
    char *way = path_between(path, *set->source ? set->source : ".");
    free(path);
    if (way) append_text(&way, "%s", name);
    if (way && is_utf8(way, strlen(way)) && !strchr(way, '\\')) return way;
    free(way);
    return NULL;
}

static char *text_of(dataset *set, const json_t *result, const char *image_path)
{
    shape_list list = {.shapes = allocated(json_array())};
    dataset_each_object(set, result, add_shapes, &list);
    return dataset_dump(json_pack("{ss s{} ss sn si si so}", "version", LABELME_VERSION, "flags", "imagePath",
                                  image_path, "imageData", "imageWidth", result_width(result), "imageHeight",
                                  result_height(result), "shapes", list.shapes));
}

static motet_status add(dataset *set, const char *name, const json_t *result, motet_error *err)
{
    char *stem = format_text("%s/%s", labelme_format.entry, name), *file_name = format_text("%s.json", stem);
    char *image_path = way_to_original(set, name, result, file_name);
    motet_status status = image_path ? MOTET_OK : dataset_place_image(set, name, result, stem, err);
    if (!image_path) image_path = format_text("%s%s", base_name(name), dataset_image_extension(result));
    /* These files are made to be corrected, and corrections cannot be made again. */
    if (ledger_is_edited(set->output, file_name)) json_array_append_new(set->kept, json_string(file_name));
    else if (status == MOTET_OK) status = ledger_write(set->output, file_name, text_of(set, result, image_path), err);
    free(image_path);
    free(file_name);
    free(stem);
    return status;
}

const dataset_format labelme_format = {.name = "labelme", .entry = "labelme", .folders = {"labelme"}, .add = add};
