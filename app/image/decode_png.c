#include "image/decoders.h"
#include "image/orientation.h"
#include "image/png_trap.h"
#include "util/interrupt.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* libpng inflates each one to as much as 8 MB, and passes over those past the limit. */
enum { MAX_TEXT_CHUNKS = 64 };

typedef struct {
    const uint8_t *bytes;
    size_t n_bytes;
} unread;

static void take_bytes(png_structp png, uint8_t *bytes, size_t n_bytes)
{
    unread *rest = png_get_io_ptr(png);
    if (n_bytes > rest->n_bytes) png_error(png, CUT_SHORT);
    memcpy(bytes, rest->bytes, n_bytes);
    rest->bytes += n_bytes, rest->n_bytes -= n_bytes;
}

/* ImageMagick keeps EXIF as text: three lines of heading, then lines of hexadecimal. */
static int orientation_in_profile(const char *text)
{
    for (int n_lines = 0; *text && n_lines < 3; text++) n_lines += *text == '\n';
    uint8_t *exif = zeroed(strlen(text) / 2 + 1, 1);
    size_t n_bytes = 0;
    while (text += strspn(text, "\n"), isxdigit((uint8_t)text[0]) && isxdigit((uint8_t)text[1])) {
        exif[n_bytes++] = (uint8_t)strtoul((char[]){text[0], text[1], '\0'}, NULL, 16);
        text += 2;
    }
    int orientation = orientation_in_exif(exif, n_bytes);
    free(exif);
    return orientation;
}

static int orientation_of(png_structp png, png_infop info)
{
    png_bytep exif;
    png_uint_32 n_bytes;
    int in_exif = png_get_eXIf_1(png, info, &n_bytes, &exif) ? orientation_in_exif(exif, n_bytes) : 0, in_xmp = 0;
    png_textp texts;
    for (int i = 0, n = png_get_text(png, info, &texts, NULL); i < n && !in_exif; i++) {
        const char *key = texts[i].key, *text = texts[i].text;
        if (same_text(key, "Raw profile type exif")) in_exif = orientation_in_profile(text);
        if (same_text(key, "XML:com.adobe.xmp")) in_xmp = orientation_in_xmp(text, strlen(text));
    }
    return in_exif ? in_exif : in_xmp;
}

static motet_status read_pixels(png_structp png, png_infop info, picture *image, motet_error *err)
{
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX); /* Ours are lower, and say more. */
    png_set_chunk_cache_max(png, MAX_TEXT_CHUNKS);
    png_set_crc_action(png, PNG_CRC_ERROR_QUIT, PNG_CRC_ERROR_QUIT);
    png_read_info(png, info);
    TRY(picture_allocate(image, png_get_image_width(png, info), png_get_image_height(png, info), err));

    png_set_expand(png);
    png_set_strip_16(png); /* The high byte, as Pillow takes for colour. It clips grey, which we do not copy. */
    png_set_strip_alpha(png);
    png_set_gray_to_rgb(png);
    int n_passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    for (int pass = 0; pass < n_passes; pass++) {
        for (int y = 0; y < image->height; y++) {
            if (interrupted()) return CANCELLED(err);
            png_read_row(png, image->pixels + (size_t)y * image->width * 3, NULL);
        }
    }
    png_read_end(png, info); /* Metadata may follow the pixels. */
    image->orientation = orientation_of(png, info);
    return MOTET_OK;
}

static motet_status read_guarded(png_structp png, png_infop info, picture *image, motet_error *err)
{
    if (setjmp(png_jmpbuf(png))) return UNDECODABLE(err, image, ((motet_error *)png_get_error_ptr(png))->message);
    return read_pixels(png, info, image, err);
}

motet_status decode_png(const uint8_t *bytes, size_t n_bytes, picture *image, motet_error *err)
{
    motet_error why;
    png_structp png = allocated(png_create_read_struct(PNG_LIBPNG_VER_STRING, &why, png_trap_error, png_trap_warning));
    png_infop info = allocated(png_create_info_struct(png));
    unread rest = {bytes, n_bytes};
    png_set_read_fn(png, &rest, take_bytes);
    motet_status status = read_guarded(png, info, image, err);
    png_destroy_read_struct(&png, &info, NULL);
    return status;
}
