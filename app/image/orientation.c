#include "image/orientation.h"

#include "image/decoders.h"

#include <string.h>

/* EXIF is a TIFF file: a byte order, the offset of a directory, and there a count and that many entries. */
int orientation_in_exif(const uint8_t *bytes, size_t n_bytes)
{
    enum { HEADER_BYTES = 8, ENTRY_BYTES = 12, ORIENTATION_TAG = 0x112, TYPE_SHORT = 3, TYPE_LONG = 4 };
    static const char prefix[] = "Exif\0";
    while (n_bytes >= sizeof prefix && !memcmp(bytes, prefix, sizeof prefix))
        bytes += sizeof prefix, n_bytes -= sizeof prefix;
    if (n_bytes < HEADER_BYTES || (memcmp(bytes, "II", 2) != 0 && memcmp(bytes, "MM", 2) != 0)) return 0;

    bool big_endian = bytes[0] == 'M';
    size_t at = number_at(bytes + 4, 4, big_endian);
    if (at > n_bytes - 2) return 0;
    uint32_t n_entries = number_at(bytes + at, 2, big_endian);
    for (at += 2; n_entries && n_bytes - at >= ENTRY_BYTES; n_entries--, at += ENTRY_BYTES) {
        if (number_at(bytes + at, 2, big_endian) != ORIENTATION_TAG) continue;
        uint32_t type = number_at(bytes + at + 2, 2, big_endian);
        if (type != TYPE_SHORT && type != TYPE_LONG) return 0;
        uint32_t value = number_at(bytes + at + 8, type == TYPE_SHORT ? 2 : 4, big_endian);
        return value >= 1 && value <= 8 ? (int)value : 1;
    }
    return 0;
}

int orientation_in_xmp(const void *bytes, size_t n_bytes)
{
    static const char *const openings[] = {"tiff:Orientation=\"", "tiff:Orientation>"};
    for (size_t i = 0; n_bytes && i < COUNT(openings); i++) {
        const char *found = memmem(bytes, n_bytes - 1, openings[i], strlen(openings[i]));
        int value = found ? found[strlen(openings[i])] - '0' : 0;
        if (value >= 1 && value <= 8) return value;
    }
    return 0;
}

void orientation_apply(const picture *stored, picture *shown)
{
    /* Whether the stored columns, and rows, are read from the last. */
    static const bool from_right[9] = {[2] = true, [3] = true, [7] = true, [8] = true};
    static const bool from_bottom[9] = {[3] = true, [4] = true, [6] = true, [7] = true};
    const uint8_t *origin = stored->pixels;
    ptrdiff_t column = 3, row = 3 * (ptrdiff_t)stored->width;
    if (from_right[stored->orientation]) origin += (stored->width - 1) * column, column = -column;
    if (from_bottom[stored->orientation]) origin += (stored->height - 1) * row, row = -row;
    bool swaps = orientation_swaps_sides(stored->orientation);
    ptrdiff_t across = swaps ? row : column, down = swaps ? column : row;

    /* In strips, so that the stored rows that a quarter turn crosses stay in the cache. */
    int strip = swaps ? 64 : shown->width;
    for (int left = 0; left < shown->width; left += strip) {
        int right = left + strip < shown->width ? left + strip : shown->width;
        for (int y = 0; y < shown->height; y++) {
            uint8_t *out = shown->pixels + (size_t)y * shown->width * 3;
            for (int x = left; x < right; x++) memcpy(out + 3 * x, origin + y * down + x * across, 3);
        }
    }
}
