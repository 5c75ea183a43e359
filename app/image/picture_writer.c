#include "image/picture_writer.h"

#include "image/jpeg_trap.h"
#include "image/png_trap.h"
#include "io/output.h"

#include <stdlib.h>
#include <zlib.h>

enum { BLOCK_BYTES = 1 << 16, JPEG_QUALITY = 92 };

/* Rows on their way into a file. */
typedef struct {
    struct jpeg_destination_mgr destination; /* First, so that libjpeg's callbacks can find the rest. */
    const uint8_t *values;
    int width, height;
    bool is_mask;
    uint8_t *scratch; /* BLOCK_BYTES: JPEG's output, or a mask's row. */
    output_file *file;
    uint64_t n_written;
    motet_status status;
    motet_error *err;
} encoding;

_Static_assert((int)BLOCK_BYTES >= (int)MOTET_IMAGE_MAX_SIDE, "a mask's row fits in a block");

static bool append(encoding *e, const uint8_t *bytes, size_t n_bytes)
{
    e->status = output_write(e->file, e->n_written, bytes, n_bytes, e->err);
    e->n_written += n_bytes;
    return e->status == MOTET_OK;
}

/* A failure of the disk has its message already. */
static void give_up(encoding *e, const char *format, const char *why)
{
    if (e->status == MOTET_OK) e->status = REFUSE(e->err, "cannot write %s as %s: %s", e->file->path, format, why);
}

/* ---- PNG ---- */

static void put_png_bytes(png_structp png, uint8_t *bytes, size_t n_bytes)
{
    if (!append(png_get_io_ptr(png), bytes, n_bytes)) png_longjmp(png, 1);
}

static void flush_nothing(png_structp png)
{
    (void)png;
}

static void put_png(png_structp png, png_infop info, encoding *e)
{
    png_set_write_fn(png, e, put_png_bytes, flush_nothing);
    png_set_IHDR(png, info, e->width, e->height, 8, e->is_mask ? PNG_COLOR_TYPE_GRAY : PNG_COLOR_TYPE_RGB,
                 PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
    /* Several times quicker than libpng's search for the best filter and for matches, and little larger. */
    png_set_filter(png, PNG_FILTER_TYPE_DEFAULT, PNG_FILTER_UP);
    png_set_compression_strategy(png, Z_RLE);
    png_set_compression_buffer_size(png, BLOCK_BYTES);
    png_write_info(png, info);
    size_t n_row = (size_t)e->width * (e->is_mask ? 1 : 3);
    uint8_t *levels = e->scratch;
    for (int y = 0; y < e->height; y++) {
        const uint8_t *row = e->values + y * n_row;
        if (e->is_mask)
            for (size_t x = 0; x < n_row; x++) levels[x] = row[x] ? 255 : 0;
        png_write_row(png, e->is_mask ? levels : row);
    }
    png_write_end(png, NULL);
}

static void encode_png(encoding *e)
{
    motet_error why;
    png_structp png = allocated(png_create_write_struct(PNG_LIBPNG_VER_STRING, &why, png_trap_error, png_trap_warning));
    png_infop info = allocated(png_create_info_struct(png));
    if (setjmp(png_jmpbuf(png))) give_up(e, "PNG", why.message);
    else put_png(png, info, e);
    png_destroy_write_struct(&png, &info);
}

/* ---- JPEG ---- */

static void start_block(j_compress_ptr jpeg)
{
    jpeg->dest->next_output_byte = ((encoding *)jpeg->dest)->scratch;
    jpeg->dest->free_in_buffer = BLOCK_BYTES;
}

static void end_block(j_compress_ptr jpeg)
{
    encoding *e = (encoding *)jpeg->dest;
    if (!append(e, e->scratch, BLOCK_BYTES - jpeg->dest->free_in_buffer)) jpeg_trap_spring((j_common_ptr)jpeg, "");
}

static boolean next_block(j_compress_ptr jpeg)
{
    jpeg->dest->free_in_buffer = 0; /* libjpeg leaves it stale here. */
    end_block(jpeg);
    start_block(jpeg);
    return TRUE;
}

static void put_jpeg(j_compress_ptr jpeg, encoding *e)
{
    jpeg_create_compress(jpeg);
    e->destination = (struct jpeg_destination_mgr){
        .init_destination = start_block, .empty_output_buffer = next_block, .term_destination = end_block};
    jpeg->dest = &e->destination;
    jpeg->image_width = e->width, jpeg->image_height = e->height;
    jpeg->input_components = 3, jpeg->in_color_space = JCS_RGB;
    jpeg_set_defaults(jpeg);
    jpeg_set_quality(jpeg, JPEG_QUALITY, TRUE);
    jpeg->comp_info[0].h_samp_factor = jpeg->comp_info[0].v_samp_factor = 1; /* Full colour keeps outlines crisp. */
    jpeg_start_compress(jpeg, TRUE);
    for (size_t y = 0; y < (size_t)e->height; y++)
        jpeg_write_scanlines(jpeg, &(JSAMPROW){(JSAMPROW)e->values + y * e->width * 3}, 1);
    jpeg_finish_compress(jpeg);
}

static void encode_jpeg(encoding *e)
{
    jpeg_trap trap;
    struct jpeg_compress_struct jpeg = {.err = jpeg_trap_set(&trap)};
    if (setjmp(trap.escape)) give_up(e, "JPEG", trap.why);
    else put_jpeg(&jpeg, e);
    jpeg_destroy_compress(&jpeg);
}

/* ---- Files ---- */

static motet_status write_file(const char *path, void (*encode)(encoding *), encoding *e, motet_error *err)
{
    TRY(output_open(path, &e->file, err));
    e->scratch = zeroed(BLOCK_BYTES, 1);
    e->err = err;
    encode(e);
    if (e->status == MOTET_OK) e->status = output_commit(e->file, true, err);
    output_close(e->file);
    free(e->scratch);
    return e->status;
}

motet_status picture_write(const char *path, const picture *image, motet_error *err)
{
    encoding e = {.values = image->pixels, .width = image->width, .height = image->height};
    return write_file(path, ends_with(path, ".jpg") || ends_with(path, ".jpeg") ? encode_jpeg : encode_png, &e, err);
}

motet_status picture_write_mask(const char *path, const uint8_t *mask, int width, int height, motet_error *err)
{
    encoding e = {.values = mask, .width = width, .height = height, .is_mask = true};
    return write_file(path, encode_png, &e, err);
}
