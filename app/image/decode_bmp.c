#include "image/decoders.h"

#include <string.h>

enum { FILE_HEADER_BYTES = 14, OS2_HEADER_BYTES = 12, WINDOWS_HEADER_BYTES = 40, MASKS_AT = 54 };
enum { PLAIN, RUNS_8, RUNS_4, BIT_FIELDS, ALPHA_BIT_FIELDS = 6 };

typedef struct {
    int64_t width, height;
    bool top_down;
    uint32_t n_bits, compression;
    uint32_t masks[3];       /* Of red, green and blue, in a pixel of over 8 bits. */
    uint8_t palette[256][3]; /* Black past the file's own. */
    const uint8_t *data;
    size_t n_data;
} bitmap;

static bool has_runs(const bitmap *b)
{
    return b->compression == RUNS_8 || b->compression == RUNS_4;
}

static bool is_known_layout(const bitmap *b)
{
    uint32_t n = b->n_bits;
    if (has_runs(b)) return n == (b->compression == RUNS_8 ? 8 : 4);
    if (b->compression == BIT_FIELDS || b->compression == ALPHA_BIT_FIELDS) return n == 16 || n == 24 || n == 32;
    return b->compression == PLAIN && (n == 1 || n == 2 || n == 4 || n == 8 || n == 16 || n == 24 || n == 32);
}

/* This and the readers below return what is wrong, or NULL. */
static const char *read_header(const uint8_t *bytes, size_t n_bytes, bitmap *b)
{
    size_t n_header = little_at(bytes + FILE_HEADER_BYTES, 4), end = FILE_HEADER_BYTES + n_header;
    bool is_os2 = n_header == OS2_HEADER_BYTES;
    if (!is_os2 && n_header < WINDOWS_HEADER_BYTES) return "its header is of an unknown kind";
    if (n_bytes < end) return CUT_SHORT;
    b->width = is_os2 ? (int32_t)little_at(bytes + 18, 2) : (int32_t)little_at(bytes + 18, 4);
    b->height = is_os2 ? (int32_t)little_at(bytes + 20, 2) : (int32_t)little_at(bytes + 22, 4);
    b->top_down = b->height < 0;
    if (b->top_down) b->height = -b->height;
    b->n_bits = little_at(bytes + (is_os2 ? 24 : 28), 2);
    b->compression = is_os2 ? PLAIN : little_at(bytes + 30, 4);
    if (!is_known_layout(b)) return "its depth or compression is not supported";

    if (b->n_bits <= 8) {
        size_t n_colours = is_os2 ? 0 : little_at(bytes + 46, 4), n_entry = is_os2 ? 3 : 4;
        if (!n_colours || n_colours > 1u << b->n_bits) n_colours = 1u << b->n_bits;
        if (n_bytes < end + n_colours * n_entry) return CUT_SHORT;
        for (size_t i = 0; i < n_colours; i++, end += n_entry)
            for (int c = 0; c < 3; c++) b->palette[i][c] = bytes[end + 2 - c];
    } else if (b->compression == PLAIN) {
        int n_each = b->n_bits == 16 ? 5 : 8;
        for (int c = 0; c < 3; c++) b->masks[c] = ((1u << n_each) - 1) << n_each * (2 - c);
    } else {
        if (n_bytes < MASKS_AT + sizeof b->masks) return CUT_SHORT;
        for (int c = 0; c < 3; c++) b->masks[c] = little_at(bytes + MASKS_AT + 4 * c, 4);
        if (!b->masks[0] || !b->masks[1] || !b->masks[2]) return "it lacks a colour";
    }

    size_t start = little_at(bytes + 10, 4);
    if (start <= FILE_HEADER_BYTES + n_header) start = end; /* Some writers forget to count the palette. */
    if (start > n_bytes) return CUT_SHORT;
    b->data = bytes + start, b->n_data = n_bytes - start;
    return NULL;
}

static uint8_t *row_of(const bitmap *b, picture *image, int64_t y)
{
    return image->pixels + (b->top_down ? y : b->height - 1 - y) * b->width * 3;
}

/* The colour of a pixel among packed ones, the first in the high bits. */
static const uint8_t *colour_at(const bitmap *b, const uint8_t *packed, size_t index)
{
    size_t bit = index * b->n_bits;
    return b->palette[packed[bit / 8] >> (8 - b->n_bits - bit % 8) & ((1u << b->n_bits) - 1)];
}

static void split_fields(const bitmap *b, const uint8_t *in, uint8_t *out)
{
    int n_pixel = (int)b->n_bits / 8;
    for (int c = 0; c < 3; c++) {
        int shift = __builtin_ctz(b->masks[c]);
        uint32_t most = b->masks[c] >> shift;
        for (int64_t x = 0; x < b->width; x++) {
            uint64_t value = little_at(in + x * n_pixel, n_pixel) >> shift & most;
            out[3 * x + c] = (uint8_t)(most == 255 ? value : value * 255 / most);
        }
    }
}

static const char *read_rows(const bitmap *b, picture *image)
{
    size_t n_row = (size_t)(b->width * b->n_bits + 7) / 8, stride = (n_row + 3) / 4 * 4;
    if (b->n_data < (b->height - 1) * stride + n_row) return CUT_SHORT;
    for (int64_t y = 0; y < b->height; y++) {
        const uint8_t *in = b->data + y * stride;
        uint8_t *out = row_of(b, image, y);
        if (b->n_bits > 8) split_fields(b, in, out);
        else
            for (int64_t x = 0; x < b->width; x++) memcpy(out + 3 * x, colour_at(b, in, (size_t)x), 3);
    }
    return NULL;
}

/* Pairs of a count and a byte to repeat. With a count of 0, the byte is a command or a count of plain pixels. */
static const char *read_runs(const bitmap *b, picture *image)
{
    enum { END_OF_ROW, END_OF_PICTURE, SKIP };
    for (int64_t i = 0; i < b->width * b->height; i++) memcpy(image->pixels + 3 * i, b->palette[0], 3);
    const uint8_t *at = b->data, *end = at + b->n_data;
    for (int64_t x = 0, y = 0; y < b->height;) {
        if (end - at < 2) return CUT_SHORT;
        int count = at[0], code = at[1];
        const uint8_t *packed = count ? at + 1 : at + 2;
        int n_following = count || code < SKIP ? 0 : code == SKIP ? 2 : (code * (int)b->n_bits + 15) / 16 * 2;
        if (end - at < 2 + n_following) return CUT_SHORT;
        at += 2 + n_following;

        if (count || code > SKIP) {
            for (size_t i = 0; i < (size_t)(count ? count : code) && x < b->width; i++, x++)
                memcpy(row_of(b, image, y) + 3 * x, colour_at(b, packed, count ? i % (8 / b->n_bits) : i), 3);
        } else if (code == SKIP) {
            x += packed[0], y += packed[1];
        } else {
            x = 0, y = code == END_OF_ROW ? y + 1 : b->height;
        }
    }
    return NULL;
}

motet_status decode_bmp(const uint8_t *bytes, size_t n_bytes, picture *image, motet_error *err)
{
    bitmap b = {0};
    const char *fault = read_header(bytes, n_bytes, &b);
    if (fault) return UNDECODABLE(err, image, fault);
    TRY(picture_allocate(image, b.width, b.height, err));
    fault = has_runs(&b) ? read_runs(&b, image) : read_rows(&b, image);
    return fault ? UNDECODABLE(err, image, fault) : MOTET_OK;
}
