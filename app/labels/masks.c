#include "labels/masks.h"

#include "image/overlay.h"
#include "image/picture_writer.h"
#include "labels/result.h"

#include <stdlib.h>

typedef struct {
    ledger *output;
    const picture *image;
    const json_t *result;
    size_t n_masks;
} mask_writer;

static motet_status write_mask(mask_writer *writer, json_t *instance, const uint8_t *mask, motet_error *err)
{
    char *name = format_text("mask-%02zu.png", ++writer->n_masks), *path = ledger_prepare(writer->output, name);
    motet_status status = picture_write_mask(path, mask, writer->image->width, writer->image->height, err);
    if (status == MOTET_OK) status = ledger_add(writer->output, name, NULL, err);
    json_object_del(instance, "rle");
    json_object_set_new(instance, "mask", json_string(name));
    free(path);
    free(name);
    return status;
}

static motet_status write_masks(mask_writer *writer, const json_t *answer, overlay *painting, motet_error *err)
{
    json_t *phrase, *instance;
    size_t i, j;
    json_array_foreach (json_object_get(answer, "phrases"), i, phrase) {
        json_array_foreach (json_object_get(phrase, "instances"), j, instance) {
            uint8_t *mask = result_mask(writer->result, instance);
            overlay_add(painting, mask, (int)i, member_text(phrase, "text"), member_number(instance, "score"));
            motet_status status = write_mask(writer, instance, mask, err);
            free(mask);
            TRY(status);
        }
    }
    overlay_finish(painting);
    return MOTET_OK;
}

static motet_status write_answer(mask_writer *writer, json_t *answer, size_t index, motet_error *err)
{
    picture canvas;
    TRY(picture_copy(writer->image, &canvas, err));
    overlay *painting = overlay_new(&canvas);
    char *name = index ? format_text("overlay-%zu.png", index + 1) : format_text(FIRST_OVERLAY);
    char *path = ledger_prepare(writer->output, name);
    motet_status status = write_masks(writer, answer, painting, err);
    if (status == MOTET_OK) status = picture_write(path, &canvas, err);
    if (status == MOTET_OK) status = ledger_add(writer->output, name, NULL, err);
    json_object_set_new(answer, "overlay", json_string(name));
    free(path);
    free(name);
    overlay_free(painting);
    picture_free(&canvas);
    return status;
}

motet_status masks_write(ledger *output, const picture *image, json_t *result, motet_error *err)
{
    mask_writer writer = {.output = output, .image = image, .result = result};
    json_t *answer;
    size_t i;
    json_array_foreach (json_object_get(result, "answers"), i, answer) TRY(write_answer(&writer, answer, i, err));
    return MOTET_OK;
}
