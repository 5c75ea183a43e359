#include "image/decoders.h"
#include "image/jpeg_trap.h"
#include "image/orientation.h"
#include "util/interrupt.h"

/* Encoders write about ten. Each takes a pass over the picture, however few its bytes. */
enum { MAX_SCANS = 100 };

static void on_progress(j_common_ptr codec)
{
    char why[64];
    if (((j_decompress_ptr)codec)->input_scan_number <= MAX_SCANS) return;
    snprintf(why, sizeof why, "it is over the limit of %d scans", MAX_SCANS);
    jpeg_trap_spring(codec, why);
}

static int orientation_of(j_decompress_ptr jpeg)
{
    int in_exif = 0, in_xmp = 0;
    for (jpeg_saved_marker_ptr marker = jpeg->marker_list; marker && !in_exif; marker = marker->next) {
        in_exif = orientation_in_exif(marker->data, marker->data_length);
        if (!in_xmp) in_xmp = orientation_in_xmp(marker->data, marker->data_length);
    }
    return in_exif ? in_exif : in_xmp;
}

/* Adobe stores inks inverted, and Pillow takes every CMYK file to follow Adobe. */
static void inks_to_rgb(const uint8_t *inks, int width, uint8_t *rgb)
{
    for (int x = 0; x < width; x++)
        for (int c = 0; c < 3; c++) rgb[3 * x + c] = (uint8_t)((inks[4 * x + c] * inks[4 * x + 3] + 127) / 255);
}

static motet_status read_pixels(j_decompress_ptr jpeg, picture *image, motet_error *err)
{
    jpeg_save_markers(jpeg, JPEG_APP0 + 1, 0xffff);
    jpeg_read_header(jpeg, TRUE);
    TRY(picture_allocate(image, jpeg->image_width, jpeg->image_height, err));
    image->orientation = orientation_of(jpeg);

    bool has_inks = jpeg->num_components == 4;
    jpeg->out_color_space = has_inks ? JCS_CMYK : JCS_RGB;
    JSAMPARRAY inks = jpeg->mem->alloc_sarray((j_common_ptr)jpeg, JPOOL_IMAGE, 4 * jpeg->image_width, 1);
    jpeg_start_decompress(jpeg);
    for (int y = 0; y < image->height; y++) {
        if (interrupted()) return CANCELLED(err);
        JSAMPROW row = image->pixels + (size_t)y * image->width * 3;
        jpeg_read_scanlines(jpeg, has_inks ? inks : &row, 1);
        if (has_inks) inks_to_rgb(inks[0], image->width, row);
    }
    jpeg_finish_decompress(jpeg);
    return MOTET_OK;
}

static motet_status read_guarded(j_decompress_ptr jpeg, jpeg_trap *trap, const uint8_t *bytes, size_t n_bytes,
                                 picture *image, motet_error *err)
{
    if (setjmp(trap->escape)) return UNDECODABLE(err, image, trap->why);
    jpeg_create_decompress(jpeg);
    jpeg->progress = jpeg->mem->alloc_small((j_common_ptr)jpeg, JPOOL_PERMANENT, sizeof *jpeg->progress);
    *jpeg->progress = (struct jpeg_progress_mgr){.progress_monitor = on_progress};
    jpeg_mem_src(jpeg, bytes, n_bytes);
    return read_pixels(jpeg, image, err);
}

motet_status decode_jpeg(const uint8_t *bytes, size_t n_bytes, picture *image, motet_error *err)
{
    jpeg_trap trap;
    struct jpeg_decompress_struct jpeg = {.err = jpeg_trap_set(&trap)};
    motet_status status = read_guarded(&jpeg, &trap, bytes, n_bytes, image, err);
    jpeg_destroy_decompress(&jpeg);
    return status;
}
