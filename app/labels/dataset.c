#include "labels/dataset.h"

#include "image/picture_writer.h"
#include "io/files.h"
#include "labels/result.h"
#include "util/params.h"

#include <stdlib.h>

const dataset_format *dataset_format_named(const char *name)
{
    static const dataset_format *const formats[] = {&coco_format, &yolo_format, &labelme_format};
    for (size_t i = 0; i < COUNT(formats); i++)
        if (same_text(name, formats[i]->name)) return formats[i];
    return NULL;
}

void dataset_close(dataset *set)
{
    output_close(set->file);
    json_decref(set->images);
}

void dataset_each_object(dataset *set, const json_t *result, dataset_visitor visit, void *user)
{
    json_t *instances = result_instances(result), *pair;
    size_t i;
    json_array_foreach (instances, i, pair) {
        dataset_object object = {.phrase = json_string_value(json_array_get(pair, 0)),
                                 .instance = json_array_get(pair, 1)};
        object.class_id = (int)member_number(set->classes, object.phrase);
        uint8_t *mask = result_mask(result, object.instance);
        object.shape = outline_trace(mask, result_width(result), result_height(result));
        free(mask);
        if (object.shape.n_pieces) set->n_objects++, visit(user, &object);
        outline_free(&object.shape);
    }
    json_decref(instances);
}

json_t *dataset_corners(const polygon *piece, bool pairs)
{
    json_t *list = allocated(json_array());
    for (const corner *at = piece->corners; at < piece->corners + piece->n_corners; at++) {
        json_t *pair = allocated(json_pack("[ff]", (double)at->x / POLYGON_UNITS, (double)at->y / POLYGON_UNITS));
        if (pairs) json_array_append(list, pair);
        else json_array_extend(list, pair);
        json_decref(pair);
    }
    return list;
}

char *dataset_dump(json_t *json)
{
    char *text = allocated(json_dumps(json, JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(JSON_DIGITS)));
    json_decref(json);
    return text;
}

/* Loaders disagree about EXIF and about the rarer formats. */
static bool is_upright(const json_t *result, const char *format)
{
    const json_t *file = json_object_get(result, "file");
    return same_text(member_text(file, "format"), format) && member_number(file, "orientation") == 1;
}

const char *dataset_image_extension(const json_t *result)
{
    return is_upright(result, "JPEG") ? ".jpg" : ".png";
}

static motet_status convert(const char *source, const char *path, motet_error *err)
{
    picture image;
    TRY(picture_read(source, &image, err));
    motet_status status = picture_write(path, &image, err);
    picture_free(&image);
    return status;
}

/* A copy and never a link, since some loaders rewrite a file that they take to be damaged. */
motet_status dataset_place_image(dataset *set, const char *name, const json_t *result, const char *stem,
                                 motet_error *err)
{
    const char *sum = member_text(json_object_get(result, "file"), "sha256");
    char *placed = format_text("%s%s", stem, dataset_image_extension(result));
    char *source = path_join(set->source, name), *path = ledger_prepare(set->output, placed);
    motet_status status = MOTET_OK;
    if (!ledger_reuse(set->output, placed, sum)) {
        bool is_plain = is_upright(result, "JPEG") || is_upright(result, "PNG");
        status = is_plain ? file_copy(source, path, err) : convert(source, path, err);
        if (status == MOTET_OK) status = ledger_add(set->output, placed, sum, err);
    }
    free(path);
    free(source);
    free(placed);
    return status;
}
