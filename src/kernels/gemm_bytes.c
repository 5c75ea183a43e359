/* Quantised weights, for any number of rows. A thread reads its weights as four streams, a slice of a panel from each
 * at a time. The rows pass by those slices, a tile at a time, while the next are prefetched. Weights that are not
 * packed are packed on the way, so a result depends on neither that nor the other rows. */
#include "base/memory.h"
#include "kernels/gemm_parts.h"

enum {
    SLICE_BLOCKS = 64,                 /* Four slices and the next four fit the second-level cache, */
    SHORT_SLICE_BLOCKS = 8,            /* or, if they are packed for one tile alone, the first-level. */
    BATCH_ROWS = 64 * MOTET_TILE_ROWS, /* So that the rows stay near too. */
    NEAR_BYTES = 1024,                 /* How far ahead a lone tile prefetches. */
};

static bool is_one_tile(const motet_gemm *p)
{
    return p->n_rows * p->n_batches <= MOTET_TILE_ROWS;
}

static int slice_width(const motet_gemm *p)
{
    int n_blocks = p->weights.width / MOTET_BLOCK;
    int most = is_one_tile(p) && !p->weights.is_packed ? SHORT_SLICE_BLOCKS : SLICE_BLOCKS;
    return MOTET_BLOCK * (int)motet_round_up(motet_ceil_div(n_blocks, motet_ceil_div(n_blocks, most)), 2);
}

static size_t panel_bytes(const motet_matrix *weights, int width)
{
    return motet_panel_bytes(weights->storage, width / MOTET_BLOCK);
}

/* A row or two are bound by reading, even in a tile with panels to spare. */
int motet_byte_gemm_strip(const motet_gemm *p)
{
    return MOTET_PANEL_ROWS * (p->n_rows * p->n_batches <= 2 ? 2 : MOTET_TILE_PANELS);
}

size_t motet_byte_gemm_scratch_bytes(const motet_gemm *p)
{
    if (p->weights.is_packed && p->weights.n_rows % MOTET_PANEL_ROWS == 0) return 0;
    return MOTET_TILE_PANELS * panel_bytes(&p->weights, slice_width(p));
}

typedef struct {
    const motet_byte_products *m;
    const motet_gemm *p;
    char *scratch;
    motet_span outputs, rows, columns;
    int stream_rows; /* Of weights, from one stream to the next. */
} slice;

static void find_panels(const slice *s, int first_output, motet_byte_tile *tile)
{
    const motet_matrix *weights = &s->p->weights;
    int width = s->columns.end - s->columns.first;
    size_t n_bytes = panel_bytes(weights, width);
    size_t to_next_slice = motet_stored_bytes(weights->storage, width); /* In rows that are not packed. */
    if (s->columns.end == weights->width) to_next_slice += (MOTET_PANEL_ROWS - 1) * weights->row_bytes;
    for (int i = 0, output = first_output; i < MOTET_TILE_PANELS; i++, output += s->stream_rows) {
        int count = MOTET_MIN(MOTET_PANEL_ROWS, s->outputs.end - output);
        tile->panels[i] = tile->panels[0];
        tile->panels[i].n_columns = MOTET_MAX(count, 0);
        if (count <= 0) continue;
        const char *at = motet_matrix_at(weights, output, 0) + panel_bytes(weights, s->columns.first);
        tile->panels[i].column = output;
        tile->panels[i].blocks = at;
        tile->panels[i].ahead = at + (is_one_tile(s->p) ? NEAR_BYTES : n_bytes);
        if (weights->is_packed && count == MOTET_PANEL_ROWS) continue;
        motet_matrix part = motet_matrix_part(weights, output, count, s->columns.first, width);
        tile->panels[i].blocks = s->scratch + i * n_bytes;
        tile->panels[i].ahead = at + MOTET_PANEL_ROWS * weights->row_bytes;
        s->m->pack(s->scratch + i * n_bytes, &part, is_one_tile(s->p) ? (ptrdiff_t)to_next_slice : 0);
    }
}

static void run_slice(const slice *s, int first_output)
{
    const motet_gemm *p = s->p;
    int n_tiles = MOTET_MAX(1, (int)motet_ceil_div(s->rows.end - s->rows.first, MOTET_TILE_ROWS));
    motet_byte_tile tile = {.storage = p->weights.storage,
                            .x_stride = p->weights.width / MOTET_BLOCK,
                            .n_blocks = (s->columns.end - s->columns.first) / MOTET_BLOCK};
    if (p->weights.is_packed || !is_one_tile(p))
        tile.ahead_bytes = (int)motet_ceil_div((int64_t)panel_bytes(&p->weights, MOTET_BLOCK), n_tiles);
    find_panels(s, first_output, &tile);
    for (int row = s->rows.first; n_tiles > 0; row += tile.n_rows, n_tiles--) {
        tile.n_rows = (int)motet_ceil_div(s->rows.end - row, n_tiles);
        tile.x = (const motet_byte_block *)p->x + row * tile.x_stride + s->columns.first / MOTET_BLOCK;
        tile.to = motet_gemm_ending(p, row, 0, s->columns);
        s->m->tile(&tile);
        for (int i = 0; i < MOTET_TILE_PANELS; i++) tile.panels[i].ahead += tile.n_blocks * tile.ahead_bytes;
    }
}

void motet_byte_gemm_run(const motet_byte_products *m, const motet_gemm *p, void *scratch, motet_gemm_share share)
{
    int n_outputs = share.outputs.end - share.outputs.first, n_rows = share.rows.end - share.rows.first;
    int n_batches = p->weights.is_packed ? (int)motet_ceil_div(n_rows, BATCH_ROWS) : 1, width = slice_width(p);
    slice s = {.m = m, .p = p, .scratch = scratch, .outputs = share.outputs};
    s.stream_rows = MOTET_PANEL_ROWS * (int)motet_ceil_div(n_outputs, MOTET_TILE_PANELS * MOTET_PANEL_ROWS);
    for (int batch = 0; batch < n_batches; batch++) {
        motet_span rows = motet_span_in_units(n_rows, MOTET_TILE_ROWS, batch, n_batches);
        s.rows = (motet_span){share.rows.first + rows.first, share.rows.first + rows.end};
        for (int output = 0; output < s.stream_rows; output += MOTET_PANEL_ROWS)
            for (int column = 0; column < p->weights.width; column += width) {
                s.columns = motet_span_from(column, width, p->weights.width);
                run_slice(&s, share.outputs.first + output);
            }
    }
}
