#include "image/picture.h"

#include "image/decoders.h"
#include "image/orientation.h"
#include "io/input.h"
#include "util/interrupt.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_FILE_BYTES = 1 << 30 };

/* ---- Formats ---- */

typedef struct {
    const char *name;
    const char *magic; /* '?' is any byte. */
    size_t n_magic;
    picture_decoder *decode; /* NULL for one that is only named. */
    bool is_document;
} file_format;

#define MAGIC(text) .magic = (text), .n_magic = sizeof(text) - 1

static const file_format formats[] = {
    {"JPEG", MAGIC("\xff\xd8\xff"), decode_jpeg},
    {"PNG", MAGIC("\x89PNG"), decode_png},
    {"WebP", MAGIC("RIFF????WEBP"), decode_webp},
    {"BMP", MAGIC("BM?????????????\0\0\0"), decode_bmp},
    {"AVIF", MAGIC("????ftypavi"), decode_heif},
    {"AVIF", MAGIC("????ftypmif1????avif"), decode_heif},
    {"AVIF", MAGIC("????ftypmif1????????avif"), decode_heif},
    {"HEIC", MAGIC("????ftyphei"), decode_heif},
    {"HEIC", MAGIC("????ftyphev"), decode_heif},
    {"HEIC", MAGIC("????ftypm?f1"), decode_heif},
    {"GIF", MAGIC("GIF8?a")},
    {"TIFF", MAGIC("II*\0")},
    {"TIFF", MAGIC("MM\0*")},
    {"TIFF", MAGIC("II+\0")},
    {"TIFF", MAGIC("MM\0+")},
    {"JPEG XL", MAGIC("\xff\x0a")},
    {"JPEG XL", MAGIC("\0\0\0\x0cJXL ")},
    {"JPEG 2000", MAGIC("\0\0\0\x0cjP  ")},
    {"JPEG 2000", MAGIC("\xff\x4f\xff\x51")},
    {"Photoshop", MAGIC("8BPS\0")},
    {"OpenEXR", MAGIC("v/1\x01")},
    {"QOI", MAGIC("qoif\0")},
    {"PGM", MAGIC("P5\n")},
    {"PPM", MAGIC("P6\n")},
    {"PDF", MAGIC("%PDF-"), .is_document = true},
    {"SVG", MAGIC("<svg"), .is_document = true},
};

static const file_format *format_of(const uint8_t *bytes, size_t n_bytes)
{
    for (const file_format *format = formats; format < formats + COUNT(formats); format++) {
        size_t n = 0;
        while (n < format->n_magic && n < n_bytes && (format->magic[n] == '?' || (uint8_t)format->magic[n] == bytes[n]))
            n++;
        if (n == format->n_magic) return format;
    }
    return NULL;
}

static motet_status check_format(const uint8_t *bytes, size_t n_bytes, motet_error *err)
{
    static const char remedy[] = "give a JPEG, PNG, WebP, BMP, HEIC or AVIF image";
    const file_format *format = format_of(bytes, n_bytes);
    if (!format) return REFUSE(err, "%s; %s", n_bytes ? "it is not an image in a known format" : "it is empty", remedy);
    return format->decode ? MOTET_OK : REFUSE(err, "%s files are not supported; %s", format->name, remedy);
}

bool picture_file_has_magic(const char *path)
{
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0) return false;
    uint8_t start[64]; /* Enough to tell. */
    ssize_t n = pread(descriptor, start, sizeof start, 0);
    close(descriptor);
    const file_format *format = n > 0 ? format_of(start, (size_t)n) : NULL;
    return format && !format->is_document;
}

/* ---- Pixels ---- */

motet_status picture_allocate(picture *image, int64_t width, int64_t height, motet_error *err)
{
    if (width < 1 || height < 1) return UNDECODABLE(err, image, "it has no pixels");
    if (image->max_pixels && (double)width * (double)height > (double)image->max_pixels)
        return FAIL(err, MOTET_NO_MEMORY,
                    "this %s image is %" PRId64 " x %" PRId64 " pixels, over the limit of %" PRId64
                    " in all; scale it down",
                    image->format, width, height, image->max_pixels);
    if (width > MOTET_IMAGE_MAX_SIDE || height > MOTET_IMAGE_MAX_SIDE || width * height > MOTET_IMAGE_MAX_PIXELS)
        return REFUSE(err,
                      "this %s image is %" PRId64 " x %" PRId64
                      " pixels, over the limit of %d megapixels or %d on a side; scale it down",
                      image->format, width, height, MOTET_IMAGE_MAX_PIXELS / 1000000, MOTET_IMAGE_MAX_SIDE);
    image->width = (int)width, image->height = (int)height;
    image->pixels = calloc((size_t)(width * height), 3);
    return image->pixels ? MOTET_OK : NO_ROOM(err, image);
}

motet_status picture_copy(const picture *image, picture *copy, motet_error *err)
{
    *copy = *image;
    copy->pixels = NULL;
    TRY(picture_allocate(copy, image->width, image->height, err));
    memcpy(copy->pixels, image->pixels, (size_t)image->width * image->height * 3);
    return MOTET_OK;
}

void picture_free(picture *image)
{
    if (!image) return;
    free(image->pixels);
    *image = (picture){0};
}

static motet_status decode_as_stored(const uint8_t *bytes, size_t n_bytes, picture *image, motet_error *err)
{
    TRY(check_format(bytes, n_bytes, err));
    const file_format *format = format_of(bytes, n_bytes);
    image->format = format->name;
    return format->decode(bytes, n_bytes, image, err);
}

static motet_status turn_upright(picture *image, motet_error *err)
{
    if (!image->orientation) image->orientation = 1;
    if (image->orientation == 1) return MOTET_OK;
    bool swaps = orientation_swaps_sides(image->orientation);
    picture shown = {.orientation = image->orientation, .format = image->format};
    TRY(picture_allocate(&shown, swaps ? image->height : image->width, swaps ? image->width : image->height, err));
    orientation_apply(image, &shown);
    picture_free(image);
    *image = shown;
    return MOTET_OK;
}

motet_status picture_decode(const uint8_t *bytes, size_t n_bytes, int64_t max_pixels, picture *image, motet_error *err)
{
    *image = (picture){.max_pixels = max_pixels};
    motet_status status = decode_as_stored(bytes, n_bytes, image, err);
    if (status == MOTET_OK) status = turn_upright(image, err);
    if (status != MOTET_OK) picture_free(image);
    return status;
}

/* ---- Files ---- */

/* Gives up early on what is not a picture, which may be a film or an endless pipe. *bytes is yours either way. */
static motet_status read_file(int descriptor, uint8_t **bytes, size_t *n_bytes, motet_error *err)
{
    bool is_too_large = input_is_over(descriptor, MAX_FILE_BYTES - 1);
    for (size_t room = 0;;) {
        if (*n_bytes == room) {
            if (room) TRY(check_format(*bytes, *n_bytes, err));
            if (room >= MAX_FILE_BYTES || (room && is_too_large))
                return REFUSE(err, "this %s file is over the limit of %d MB; scale it down",
                              format_of(*bytes, *n_bytes)->name, MAX_FILE_BYTES >> 20);
            room = room ? 2 * room : 1 << 16;
            uint8_t *grown = realloc(*bytes, room);
            if (!grown) return FAIL(err, MOTET_NO_MEMORY, "out of memory to read it");
            *bytes = grown;
        }
        if (interrupted()) return CANCELLED(err);
        ssize_t n = read(descriptor, *bytes + *n_bytes, room - *n_bytes);
        if (n == 0) return MOTET_OK;
        if (n > 0) *n_bytes += (size_t)n;
        else if (errno != EINTR) return REFUSE(err, "cannot read it: %s; name an image file", strerror(errno));
    }
}

motet_status picture_read(const char *path, picture *image, motet_error *err)
{
    *image = (picture){0};
    int descriptor;
    TRY(input_open(path, &descriptor, err));
    uint8_t *bytes = NULL;
    size_t n_bytes = 0;
    motet_status status = read_file(descriptor, &bytes, &n_bytes, err);
    close(descriptor);
    if (status == MOTET_OK) status = decode_as_stored(bytes, n_bytes, image, err);
    free(bytes); /* Before turning takes a second copy of the pixels. */
    if (status == MOTET_OK) status = turn_upright(image, err);
    if (status != MOTET_OK) picture_free(image);
    if (status != MOTET_OK && status != MOTET_CANCELLED) error_prefix(err, "%s", input_name(path));
    return status;
}
