/* HEIC and AVIF. libheif is loaded when such a file is met: it brings several video codecs, which would slow every
 * start, and Motet runs without it. */
#include "image/decoders.h"

#ifdef MOTET_HEIF

#include <dlfcn.h>
#include <libheif/heif.h>
#include <string.h>

#define EACH_FUNCTION(DO)                                                                                              \
    DO(context_alloc)                                                                                                  \
    DO(context_free)                                                                                                   \
    DO(context_read_from_memory_without_copy)                                                                          \
    DO(context_get_primary_image_handle)                                                                               \
    DO(image_handle_get_width)                                                                                         \
    DO(image_handle_get_height)                                                                                        \
    DO(image_handle_release)                                                                                           \
    DO(decode_image)                                                                                                   \
    DO(image_get_width)                                                                                                \
    DO(image_get_height)                                                                                               \
    DO(image_get_plane_readonly)                                                                                       \
    DO(image_release)

typedef struct {
#define DECLARE(name) __typeof__(heif_##name) *(name);
    EACH_FUNCTION(DECLARE)
} libheif;

/* It stays loaded. */
static bool load(libheif *heif)
{
    void *library = dlopen("libheif.so.1", RTLD_NOW);
    bool whole = library;
#define FIND(name) whole = whole && (*(void **)&heif->name = dlsym(library, "heif_" #name));
    EACH_FUNCTION(FIND)
    return whole;
}

static motet_status check(struct heif_error result, const picture *image, motet_error *err)
{
    if (result.code == heif_error_Ok) return MOTET_OK;
    if (result.subcode == heif_suberror_Unsupported_codec || result.code == heif_error_Plugin_loading_error)
        return REFUSE(err, "libheif has no decoder for this %s image; install its plugin, or convert the image to JPEG",
                      image->format);
    return UNDECODABLE(err, image, result.message);
}

static motet_status copy_pixels(const libheif *heif, const struct heif_image *decoded, picture *image, motet_error *err)
{
    int stride;
    const uint8_t *rows = heif->image_get_plane_readonly(decoded, heif_channel_interleaved, &stride);
    if (!rows || heif->image_get_width(decoded, heif_channel_interleaved) != image->width ||
        heif->image_get_height(decoded, heif_channel_interleaved) != image->height)
        return UNDECODABLE(err, image, "its pixels are not of the size that it declares");
    size_t n_row = (size_t)image->width * 3;
    for (size_t y = 0; y < (size_t)image->height; y++) memcpy(image->pixels + y * n_row, rows + y * stride, n_row);
    return MOTET_OK;
}

/* libheif turns the picture as the container says, and the format has EXIF's orientation ignored. */
motet_status decode_heif(const uint8_t *bytes, size_t n_bytes, picture *image, motet_error *err)
{
    libheif heif;
    if (!load(&heif))
        return REFUSE(err, "%s images need libheif; install it (libheif1 on Debian), or convert the image to JPEG",
                      image->format);
    struct heif_context *file = allocated(heif.context_alloc());
    struct heif_image_handle *primary = NULL;
    struct heif_image *decoded = NULL;
    motet_status status = check(heif.context_read_from_memory_without_copy(file, bytes, n_bytes, NULL), image, err);
    if (status == MOTET_OK) status = check(heif.context_get_primary_image_handle(file, &primary), image, err);
    if (status == MOTET_OK)
        status =
            picture_allocate(image, heif.image_handle_get_width(primary), heif.image_handle_get_height(primary), err);
    if (status == MOTET_OK)
        status = check(heif.decode_image(primary, &decoded, heif_colorspace_RGB, heif_chroma_interleaved_RGB, NULL),
                       image, err);
    if (status == MOTET_OK) status = copy_pixels(&heif, decoded, image, err);
    if (decoded) heif.image_release(decoded);
    if (primary) heif.image_handle_release(primary);
    heif.context_free(file);
    return status;
}

#else

motet_status decode_heif(const uint8_t *bytes, size_t n_bytes, picture *image, motet_error *err)
{
    (void)bytes, (void)n_bytes;
    return REFUSE(err, "%s images need libheif, which Motet was built without; convert the image to JPEG",
                  image->format);
}

#endif
