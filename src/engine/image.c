/* Images: the checks, around what a family makes of them. */
#include "engine/engine.h"

static motet_status begin(motet_image *image, const uint8_t *pixels, const motet_params *settings, motet_error *err)
{
    const motet_model *model = image->model;
    if (!model->family->new_image)
        return MOTET_FAIL(err, MOTET_BAD_INPUT, "%s does not look at images; name InstructSAM", model->path);
    if (!pixels || MOTET_MIN(image->width, image->height) < 1 ||
        MOTET_MAX(image->width, image->height) > MOTET_IMAGE_MAX_SIDE ||
        (int64_t)image->width * image->height > MOTET_IMAGE_MAX_PIXELS)
        return MOTET_FAIL(err, MOTET_BAD_INPUT,
                          "an image has sides of 1 to %d pixels and at most %d in all, not %d x %d; resize it",
                          MOTET_IMAGE_MAX_SIDE, MOTET_IMAGE_MAX_PIXELS, image->width, image->height);
    motet_params *filled;
    MOTET_TRY(motet_params_for("image", settings, &filled, err));
    motet_status status = model->family->new_image(image, pixels, filled, err);
    motet_params_free(filled);
    return status;
}

motet_status motet_image_new(motet_model *model, const uint8_t *pixels, int width, int height,
                             const motet_params *settings, motet_image **image, motet_error *err)
{
    *image = motet_alloc(1, sizeof **image);
    if (!*image) return MOTET_OUT_OF_MEMORY(err);
    **image = (motet_image){.model = model, .width = width, .height = height};
    motet_status status = begin(*image, pixels, settings, err);
    if (status == MOTET_OK) return status;
    motet_image_free(*image);
    *image = NULL;
    return status;
}

const char *motet_image_describe(const motet_image *image)
{
    return image->description;
}

motet_status motet_image_encode(motet_image *image, const float **rows, const float **additions, size_t *n_rows,
                                motet_error *err)
{
    *rows = *additions = NULL;
    *n_rows = 0;
    return image->model->family->image_rows(image, rows, additions, n_rows, err);
}

void motet_image_free(motet_image *image)
{
    if (!image) return;
    if (image->state) image->model->family->free_image(image);
    motet_free(image->description);
    motet_free(image);
}
