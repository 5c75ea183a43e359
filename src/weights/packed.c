#include "weights/packed.h"

#include "compute/ops.h"

#include <string.h>

enum { STRIP = 2048 }; /* Columns of a panel that are read at once. */

void motet_packed_recognise(motet_stored *stored)
{
    char *ending = strrchr(stored->name, '.');
    stored->is_packed =
        ending && strcmp(ending, MOTET_PACKED_ENDING) == 0 && motet_is_quantised(motet_storage_of(stored->type));
    if (stored->is_packed) *ending = '\0';
}

/* Values of a tensor, counted from its start, and where they go. */
typedef struct {
    int64_t first, end;
    bool as_floats;
    char *into;
} request;

/* Gives whatever is wanted of a strip of the panel that starts at row `top`. */
static motet_status read_strip(const motet_stored *stored, int64_t top, int64_t column, const request *wanted,
                               motet_error *err)
{
    enum ggml_type type = stored->type;
    int64_t width = stored->shape[stored->n_dims - 1], count = MOTET_MIN(STRIP, width - column);
    bool is_panel = (top + MOTET_PANEL_ROWS) * width <= stored->n_values; /* Rows left over stay in their order. */
    motet_q8_block row[STRIP / MOTET_BLOCK], panel[MOTET_PANEL_ROWS * STRIP / MOTET_BLOCK];
    if (is_panel)
        MOTET_TRY(motet_file_read(stored->file,
                                  stored->offset + ggml_row_size(type, top * width + MOTET_PANEL_ROWS * column), panel,
                                  MOTET_PANEL_ROWS * ggml_row_size(type, count), err));
    for (int lane = 0; lane < MOTET_PANEL_ROWS; lane++) {
        int64_t at = (top + lane) * width + column, from = MOTET_MAX(at, wanted->first);
        int64_t n = MOTET_MIN(at + count, wanted->end) - from, n_before = from - wanted->first;
        if (n <= 0) continue;
        if (is_panel) motet_unpack_row(row, panel, lane, motet_storage_of(type), (int)(count / MOTET_BLOCK));
        else
            MOTET_TRY(motet_file_read(stored->file, stored->offset + ggml_row_size(type, at), row,
                                      ggml_row_size(type, count), err));
        const char *blocks = (const char *)row + ggml_row_size(type, from - at);
        if (wanted->as_floats) ggml_get_type_traits(type)->to_float(blocks, (float *)wanted->into + n_before, n);
        else memcpy(wanted->into + ggml_row_size(type, n_before), blocks, ggml_row_size(type, n));
    }
    return MOTET_OK;
}

motet_status motet_packed_read(const motet_stored *stored, int64_t first, int64_t count, bool as_floats, void *into,
                               motet_error *err)
{
    if (!count) return MOTET_OK;
    request wanted = {first, first + count, as_floats, into};
    int64_t width = stored->shape[stored->n_dims - 1], row = first / width;
    bool is_one_row = wanted.end <= (row + 1) * width;
    int64_t left = is_one_row ? first % width / STRIP * STRIP : 0, right = is_one_row ? first % width + count : width;
    for (int64_t top = row - row % MOTET_PANEL_ROWS; top * width < wanted.end; top += MOTET_PANEL_ROWS)
        for (int64_t column = left; column < right; column += STRIP)
            MOTET_TRY(read_strip(stored, top, column, &wanted, err));
    return MOTET_OK;
}
