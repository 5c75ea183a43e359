/* Results as a data set for other tools, written one image at a time. */
#pragma once

#include "io/ledger.h"
#include "io/output.h"
#include "labels/polygon.h"

typedef struct dataset dataset;

typedef struct {
    const char *name;
    const char *entry;      /* The file or folder that the tool is given. */
    const char *folders[2]; /* Those that it fills. */
    /* `name` is the image's, under the data set's `source`. After MOTET_BAD_INPUT the next may still be added. */
    motet_status (*add)(dataset *set, const char *name, const json_t *result, motet_error *err);
    motet_status (*finish)(dataset *set, motet_error *err); /* Or NULL. */
} dataset_format;

extern const dataset_format coco_format, yolo_format, labelme_format;

/* The caller sets the first four, and zeroes the rest. */
struct dataset {
    ledger *output;
    const char *source;    /* The images' folder. */
    const json_t *classes; /* Each phrase's id, from 0 and in that order. */
    json_t *kept;          /* A list, for the names of files that were edited by hand and so left alone. */

    size_t n_objects; /* So far. */
    /* COCO's one file, and the images that it will list. */
    output_file *file;
    uint64_t n_bytes;
    json_t *images;
};

/* NULL if there is none. */
const dataset_format *dataset_format_named(const char *name);
void dataset_close(dataset *set);

/* ---- For the formats ---- */

typedef struct {
    const char *phrase;
    int class_id;
    const json_t *instance;
    outline shape;
} dataset_object;

typedef void (*dataset_visitor)(void *user, dataset_object *object);
/* Traces each instance in turn. An empty mask is no object. */
void dataset_each_object(dataset *set, const json_t *result, dataset_visitor visit, void *user);
/* In pixels: [x, y, x, y, ...], or as `pairs` [[x, y], ...]. Yours. */
json_t *dataset_corners(const polygon *piece, bool pairs);
/* On one line. Takes the JSON. Yours. */
char *dataset_dump(json_t *json);
/* Puts the image in the output folder, as STEM.jpg or STEM.png, so that any loader sees the pixels that the model saw.
 */
motet_status dataset_place_image(dataset *set, const char *name, const json_t *result, const char *stem,
                                 motet_error *err);
/* The extension that it then has. */
const char *dataset_image_extension(const json_t *result);
