/* Float weights. Few rows are bound by reading the weights, and go through `dots`. Many are bound by arithmetic: a
 * block of weights is packed into the second-level cache, and all the rows pass by it, a tile at a time. The rows are
 * never copied: a tile has a pointer for each row and tap, which is all that a convolution needs. */
#include "kernels/gemm_parts.h"

#include "base/memory.h"

/* A block is at least this many outputs wide. That keeps it so shallow that a tile's rows stay in the first-level
 * cache. */
enum { BLOCK_OUTPUTS = 128 };

static const float ZEROS[1024]; /* As deep as any block. */

static bool has_few_rows(const motet_float_products *m, const motet_gemm *p)
{
    if (p->n_taps > 1) return false;
    return p->method == MOTET_BY_COUNT ? p->n_rows * p->n_batches <= m->few_rows : p->method == MOTET_AS_FOR_FEW;
}

static void run_few_rows(const motet_float_products *m, const motet_gemm *p, motet_span outputs, motet_span rows)
{
    motet_dots dots = {
        .weights = motet_matrix_part(&p->weights, outputs.first, outputs.end - outputs.first, 0, p->weights.width),
        .n_rows = rows.end - rows.first,
        .ahead = (ptrdiff_t)p->weights.row_bytes,
        .y = p->y + (size_t)rows.first * p->weights.n_rows + outputs.first,
        .y_stride = p->weights.n_rows,
    };
    for (int r = 0; r < dots.n_rows; r++) dots.x[r] = (const float *)p->x + (size_t)(rows.first + r) * p->weights.width;
    m->dots(&dots);
    for (int r = rows.first; r < rows.end && (p->bias || p->slope || p->gain || p->residual); r++)
        for (int i = outputs.first; i < outputs.end; i++) {
            size_t at = r * dots.y_stride + i;
            float sum = p->y[at] + (p->bias ? p->bias[i] : 0);
            if (p->slope && sum < 0) sum *= *p->slope;
            if (p->gain) sum *= p->gain[i];
            p->y[at] = sum + (p->residual ? p->residual[at] : 0);
        }
}

/* The most that a block of weights covers: several whole taps, or a part of one. */
typedef struct {
    int n_taps, depth, n_panels;
    size_t panel_floats;
} blocking;

static blocking blocking_of(const motet_float_products *m, const motet_gemm *p)
{
    int n_in = p->weights.width / p->n_taps, deepest = m->block_bytes / BLOCK_OUTPUTS / (int)sizeof(float);
    int even_depth = (int)motet_round_up(motet_ceil_div(n_in, motet_ceil_div(n_in, deepest)), MOTET_BLOCK);
    blocking b = {.depth = MOTET_MIN(n_in, even_depth)};
    b.n_taps = b.depth < n_in ? 1 : MOTET_MIN(MOTET_MIN(p->n_taps, MOTET_TILE_TAPS), deepest / n_in);
    b.panel_floats = motet_round_up(b.n_taps * b.depth * m->panel_rows, MOTET_LINE_BYTES / sizeof(float));
    b.n_panels = (int)MOTET_MIN((int64_t)(m->block_bytes / sizeof(float) / b.panel_floats),
                                motet_ceil_div(p->weights.n_rows, m->panel_rows));
    b.n_panels = MOTET_MAX(b.n_panels, 1);
    return b;
}

int motet_float_gemm_strip(const motet_float_products *m, const motet_gemm *p)
{
    return has_few_rows(m, p) ? (int)(MOTET_LINE_BYTES / sizeof(float)) : blocking_of(m, p).n_panels * m->panel_rows;
}

size_t motet_float_gemm_scratch_bytes(const motet_float_products *m, const motet_gemm *p)
{
    if (has_few_rows(m, p)) return 0;
    blocking b = blocking_of(m, p);
    return b.n_panels * b.panel_floats * sizeof(float);
}

/* The block of weights at hand, and the rows to multiply by it. */
typedef struct {
    motet_span rows, outputs, taps, channels;
    float *panels;
    size_t panel_floats;
} block;

static void point_at_rows(motet_tile *tile, const motet_gemm *p, const block *b, int first_row)
{
    ptrdiff_t n_in = p->weights.width / p->n_taps, skipped = b->channels.first;
    int batch = first_row / p->n_rows, time = first_row % p->n_rows;
    for (int r = 0; r < MOTET_TILE_ROWS; r++) {
        for (int tap = 0; tap < tile->n_taps; tap++) {
            ptrdiff_t t = time - p->lead + (b->taps.first + tap) * p->dilation;
            const float **x = &tile->x[tap][r];
            if (t >= 0 && t < p->n_rows) *x = (const float *)p->x + (batch * p->n_rows + t) * n_in + skipped;
            else if (t >= 0 || !p->history) *x = ZEROS;
            else *x = (const float *)p->history + ((batch + 1) * p->lead + t) * n_in + skipped;
        }
        if (r + 1 < tile->n_rows && ++time == p->n_rows) time = 0, batch++;
    }
}

static void run_block(const motet_float_products *m, const motet_gemm *p, const block *b)
{
    int n_in = p->weights.width / p->n_taps, column = b->taps.first * n_in + b->channels.first;
    motet_tile tile = {.n_taps = b->taps.end - b->taps.first,
                       .depth = b->channels.end - b->channels.first,
                       .ahead = MOTET_TILE_ROWS * (ptrdiff_t)sizeof(float) * n_in};
    int width = tile.n_taps * tile.depth;
    float *panel = b->panels;
    for (int out = b->outputs.first; out < b->outputs.end; out += m->panel_rows, panel += b->panel_floats) {
        int count = MOTET_MIN(m->panel_rows, b->outputs.end - out);
        motet_matrix weights = motet_matrix_part(&p->weights, out, count, column, width);
        m->pack(panel, &weights);
    }

    for (int row = b->rows.first; row < b->rows.end; row += MOTET_TILE_ROWS) {
        tile.n_rows = MOTET_MIN(MOTET_TILE_ROWS, b->rows.end - row);
        point_at_rows(&tile, p, b, row);
        panel = b->panels;
        for (int out = b->outputs.first; out < b->outputs.end; out += m->panel_rows, panel += b->panel_floats) {
            tile.panel = panel;
            tile.n_columns = MOTET_MIN(m->panel_rows, b->outputs.end - out);
            tile.to = motet_gemm_ending(p, row, out, (motet_span){column, column + width});
            m->tile(&tile);
        }
    }
}

void motet_float_gemm_run(const motet_float_products *m, const motet_gemm *p, void *scratch, motet_gemm_share share)
{
    if (has_few_rows(m, p)) {
        for (int row = share.rows.first; row < share.rows.end; row += MOTET_DOT_ROWS)
            run_few_rows(m, p, share.outputs, motet_span_from(row, MOTET_DOT_ROWS, share.rows.end));
        return;
    }
    int n_in = p->weights.width / p->n_taps;
    motet_span outputs = share.outputs;
    blocking most = blocking_of(m, p);
    block b = {.rows = share.rows, .panels = scratch, .panel_floats = most.panel_floats};
    for (int out = outputs.first; out < outputs.end; out = b.outputs.end) {
        b.outputs = motet_span_from(out, most.n_panels * m->panel_rows, outputs.end);
        for (int tap = 0; tap < p->n_taps; tap += most.n_taps) {
            b.taps = motet_span_from(tap, most.n_taps, p->n_taps);
            for (int channel = 0; channel < n_in; channel += most.depth) {
                b.channels = motet_span_from(channel, most.depth, n_in);
                run_block(m, p, &b);
            }
        }
    }
}
