/* COCO's instances file. Annotations come first, so that they can be written as they come. Ids start at 1. */
#include "labels/dataset.h"
#include "labels/result.h"

#include <stdlib.h>
#include <string.h>

#define FILE_NAME "annotations.json"

/* Takes the text. */
static motet_status append(dataset *set, char *text, motet_error *err)
{
    motet_status status = output_write(set->file, set->n_bytes, text, strlen(text), err);
    set->n_bytes += strlen(text);
    free(text);
    return status;
}

static motet_status begin(dataset *set, motet_error *err)
{
    if (set->file) return MOTET_OK;
    char *path = ledger_prepare(set->output, FILE_NAME);
    motet_status status = output_open(path, &set->file, err);
    free(path);
    TRY(status);
    set->images = allocated(json_array());
    return append(set, format_text("{\"annotations\":["), err);
}

typedef struct {
    dataset *set;
    char *text;
} annotations;

static void add_annotation(void *user, dataset_object *object)
{
    annotations *list = user;
    dataset *set = list->set;
    json_t *polygons = allocated(json_array());
    for (size_t i = 0; i < object->shape.n_pieces; i++)
        json_array_append_new(polygons, dataset_corners(&object->shape.pieces[i], false));
    const json_t *instance = object->instance;
    char *line =
        dataset_dump(json_pack("{sI sI si sO sO sO si so}", "id", (json_int_t)set->n_objects, "image_id",
                               (json_int_t)json_array_size(set->images), "category_id", object->class_id + 1, "score",
                               json_object_get(instance, "score"), "bbox", json_object_get(instance, "box"), "area",
                               json_object_get(instance, "area"), "iscrowd", 0, "segmentation", polygons));
    append_text(&list->text, "%s\n%s", set->n_objects > 1 ? "," : "", line);
    free(line);
}

static motet_status add(dataset *set, const char *name, const json_t *result, motet_error *err)
{
    TRY(begin(set, err));
    json_array_append_new(set->images,
                          json_pack("{sI ss si si}", "id", (json_int_t)json_array_size(set->images) + 1, "file_name",
                                    name, "width", result_width(result), "height", result_height(result)));
    annotations list = {.set = set};
    dataset_each_object(set, result, add_annotation, &list);
    return list.text ? append(set, list.text, err) : MOTET_OK;
}

static motet_status finish(dataset *set, motet_error *err)
{
    TRY(begin(set, err));
    json_t *categories = allocated(json_array()), *id;
    const char *phrase;
    json_object_foreach ((json_t *)set->classes, phrase, id)
        json_array_append_new(
            categories, json_pack("{sI ss ss}", "id", json_integer_value(id) + 1, "name", phrase, "supercategory", ""));
    char *rest = dataset_dump(json_pack("{sO so s[] s{ss ss}}", "images", set->images, "categories", categories,
                                        "licenses", "info", "description", "Segmented by Motet", "version", "1"));
    motet_status status = append(set, format_text("\n],%s\n", rest + 1), err); /* Its keys join the open object. */
    free(rest);
    TRY(status);
    TRY(output_commit(set->file, true, err));
    return ledger_add(set->output, FILE_NAME, NULL, err);
}

const dataset_format coco_format = {.name = "coco", .entry = FILE_NAME, .add = add, .finish = finish};
