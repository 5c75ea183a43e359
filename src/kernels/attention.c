/* A task is some queries that share a KV head and a sequence. It meets the keys a block at a time, with a running
 * softmax for each query, so there is no matrix of scores and each key is fetched once. For many queries the block is
 * packed, as for a product; for the few of a step it is one page, read where it lies. */
#include "kernels/attention.h"

#include "base/memory.h"

#include <math.h>
#include <string.h>

enum {
    PAGE = MOTET_PAGE_CELLS, /* Whole panels, at every level. */
    PACKED_KEYS = 4 * PAGE,
    FEW_QUERIES = 18,
    LEAST_QUERIES = 48, /* In a task that is cut from a longer run: fewer would not pay for the packing. */
    MOST_QUERIES = 768,
};

typedef struct {
    float scores[MOTET_TILE_ROWS][PACKED_KEYS];
    motet_softmax softmaxes[MOST_QUERIES];
    float packed[]; /* PACKED_KEYS keys in panels, then as many values. */
} workspace;

typedef struct {
    const motet_kernels *kernels;
    const motet_attention *a;
    workspace *work;
    int group; /* Query i is row i / group, and head i % group of those that read this KV head. */
    int batch, kv_head;
    motet_span queries;
    bool is_packed;
} task;

static motet_reach reach_of(const motet_attention *a, int row)
{
    return a->reaches ? a->reaches[row] : (motet_reach){.end = a->n_keys};
}

/* What some queries of a task see between them, within `limits`. */
static motet_span seen_by(const task *t, motet_span queries, motet_span limits)
{
    int first = reach_of(t->a, queries.first / t->group).first, end = reach_of(t->a, (queries.end - 1) / t->group).end;
    return (motet_span){MOTET_MAX(first, limits.first), MOTET_MIN(end, limits.end)};
}

static motet_span all_seen(const task *t)
{
    return seen_by(t, t->queries, (motet_span){0, INT32_MAX});
}

static const char *vector_at(const motet_heads *heads, int row, int head, int batch)
{
    return (const char *)heads->data + row * heads->row_bytes + head * heads->head_bytes + batch * heads->batch_bytes;
}

static const void *query_at(const task *t, int query)
{
    return vector_at(&t->a->q, query / t->group, t->kv_head * t->group + query % t->group, t->batch);
}

static float *result_at(const task *t, int query)
{
    size_t row = (size_t)t->batch * t->a->n_rows + query / t->group;
    return t->a->y + (row * t->a->n_heads + t->kv_head * t->group + query % t->group) * t->a->head_dim;
}

/* Keys or values, from one page. */
static motet_matrix entries_at(const task *t, const motet_heads *heads, int first, int count)
{
    const motet_attention *a = t->a;
    int offset = reach_of(a, t->queries.first / t->group).page_offset;
    int cell = a->reaches ? a->pages[offset + first / PAGE] * PAGE + first % PAGE : first;
    return (motet_matrix){
        vector_at(heads, cell, t->kv_head, t->batch), heads->row_bytes, count, a->head_dim, heads->storage, false};
}

/* Entry i goes to place i % PACKED_KEYS. `keys` starts on a page. */
static void pack_block(const task *t, motet_span keys)
{
    int panel_rows = t->kernels->floats.panel_rows;
    size_t head_dim = t->a->head_dim;
    for (int i = keys.first; i < keys.end; i += panel_rows) {
        int count = MOTET_MIN(panel_rows, keys.end - i);
        motet_matrix k = entries_at(t, &t->a->k, i, count), v = entries_at(t, &t->a->v, i, count);
        t->kernels->floats.pack(t->work->packed + i % PACKED_KEYS * head_dim, &k);
        t->kernels->widen(t->work->packed + (PACKED_KEYS + i % PACKED_KEYS) * head_dim, &v);
    }
}

/* Both ways of scoring put entry i's score at i - block_start, and set the values to be mixed. */

static void score_packed(const task *t, int query, motet_span keys, int block_start, motet_mix *mix)
{
    const motet_float_products *m = &t->kernels->floats;
    int head_dim = t->a->head_dim, first = keys.first - block_start, end = keys.end - block_start;
    motet_tile tile = {
        .n_taps = 1, .depth = head_dim, .n_rows = mix->n_rows, .to.y_stride = PACKED_KEYS, .is_y_near = true};
    tile.ahead = (ptrdiff_t)t->a->q.row_bytes * motet_ceil_div(MOTET_TILE_ROWS, t->group);
    for (int r = 0; r < MOTET_TILE_ROWS; r++) tile.x[0][r] = query_at(t, query + MOTET_MIN(r, mix->n_rows - 1));
    for (int i = first - first % m->panel_rows; i < end; i += m->panel_rows) {
        tile.panel = t->work->packed + i * head_dim;
        tile.n_columns = MOTET_MIN(m->panel_rows, end - i);
        tile.to.y = t->work->scores[0] + i;
        m->tile(&tile);
    }
    mix->values = (motet_matrix){t->work->packed + (PACKED_KEYS + first) * head_dim,
                                 head_dim * sizeof(float),
                                 end - first,
                                 head_dim,
                                 MOTET_AS_F32,
                                 false};
}

/* The values are prefetched while the keys are read, and the next page's keys while the values are. */
static void score_in_place(const task *t, int query, motet_span keys, int block_start, motet_mix *mix)
{
    motet_dots dots = {.weights = entries_at(t, &t->a->k, keys.first, keys.end - keys.first),
                       .n_rows = mix->n_rows,
                       .y = t->work->scores[0] + (keys.first - block_start),
                       .y_stride = PACKED_KEYS};
    mix->values = entries_at(t, &t->a->v, keys.first, keys.end - keys.first);
    dots.ahead = (intptr_t)mix->values.data - (intptr_t)dots.weights.data;
    if (keys.end < all_seen(t).end)
        mix->ahead = (intptr_t)entries_at(t, &t->a->k, keys.end, 1).data - (intptr_t)mix->values.data;
    for (int r = 0; r < mix->n_rows; r++) dots.x[r] = query_at(t, query + r);
    t->kernels->floats.dots(&dots);
}

static void attend_to_block(const task *t, motet_span queries, motet_span block)
{
    motet_span keys = seen_by(t, queries, block);
    if (keys.first >= keys.end) return;
    motet_mix mix = {.shares = t->work->scores[0] + (keys.first - block.first),
                     .share_stride = PACKED_KEYS,
                     .n_rows = queries.end - queries.first};
    (t->is_packed ? score_packed : score_in_place)(t, queries.first, keys, block.first, &mix);
    float scale = 1 / sqrtf((float)t->a->head_dim);
    for (int r = 0, query = queries.first; query < queries.end; r++, query++) {
        motet_span own = seen_by(t, (motet_span){query, query + 1}, keys);
        float *scores = t->work->scores[r];
        for (int i = keys.first; i < MOTET_MIN(own.first, keys.end); i++) scores[i - block.first] = 0;
        for (int i = MOTET_MAX(own.end, keys.first); i < keys.end; i++) scores[i - block.first] = 0;
        motet_softmax *softmax = &t->work->softmaxes[query - t->queries.first];
        mix.y[r] = result_at(t, query);
        mix.kept[r] = 1;
        if (own.first < own.end)
            mix.kept[r] = t->kernels->soften(softmax, scores + (own.first - block.first), own.end - own.first, scale);
    }
    t->kernels->mix(&mix);
}

static void run_task(const task *t)
{
    int head_dim = t->a->head_dim, block_keys = t->is_packed ? PACKED_KEYS : PAGE;
    motet_softmax *softmaxes = t->work->softmaxes;
    for (int query = t->queries.first; query < t->queries.end; query++) {
        softmaxes[query - t->queries.first] = (motet_softmax){-INFINITY, 0};
        memset(result_at(t, query), 0, head_dim * sizeof(float));
    }
    motet_span seen = all_seen(t);
    for (int start = seen.first - seen.first % block_keys; start < seen.end; start += block_keys) {
        motet_span block = {start, MOTET_MIN(start + block_keys, seen.end)};
        if (t->is_packed) pack_block(t, (motet_span){MOTET_MAX(start, seen.first - seen.first % PAGE), block.end});
        for (int query = t->queries.first; query < t->queries.end; query += MOTET_TILE_ROWS)
            attend_to_block(t, (motet_span){query, MOTET_MIN(query + MOTET_TILE_ROWS, t->queries.end)}, block);
    }
    for (int query = t->queries.first; query < t->queries.end; query++) {
        float *y = result_at(t, query), factor = 1 / softmaxes[query - t->queries.first].total;
        for (int i = 0; i < head_dim; i++) y[i] *= factor;
    }
}

/* The end of the run of rows that move forward through one sequence, with no gap between their reaches. */
static int run_end(const motet_attention *a, int row)
{
    if (!a->reaches) return a->n_rows;
    for (row++; row < a->n_rows; row++) {
        motet_reach last = a->reaches[row - 1], next = a->reaches[row];
        if (next.page_offset != last.page_offset || next.first < last.first) break;
        if (next.first >= last.end || next.end < last.end) break;
    }
    return row;
}

/* Lays the tasks end to end by their cost, runs those whose middles are in [from, to), and returns the whole cost. */
static double run_tasks(task *t, int n_units, double from, double to)
{
    const motet_attention *a = t->a;
    int n_planes = a->n_batches * a->n_kv_heads;
    int64_t n_wanted = motet_ceil_div(n_units, n_planes);
    double total = 0;
    for (int plane = 0; plane < n_planes; plane++) {
        t->batch = plane / a->n_kv_heads;
        t->kv_head = plane % a->n_kv_heads;
        for (int row = 0, end; row < a->n_rows; row = end) {
            end = run_end(a, row);
            int n_queries = (end - row) * t->group;
            int n_parts =
                (int)MOTET_MAX(motet_ceil_div(n_queries, MOST_QUERIES), MOTET_MIN(n_wanted, n_queries / LEAST_QUERIES));
            t->is_packed = n_queries > FEW_QUERIES;
            for (int i = 0; i < n_parts; i++) {
                motet_span part = motet_span_of(n_queries, i, n_parts);
                t->queries = (motet_span){row * t->group + part.first, row * t->group + part.end};
                motet_span seen = all_seen(t);
                double cost = (double)(seen.end - seen.first) * (part.end - part.first), middle = total + cost / 2;
                if (middle >= from && middle < to) run_task(t);
                total += cost;
            }
        }
    }
    return total;
}

size_t motet_attention_scratch_bytes(const motet_attention *a)
{
    bool may_pack = a->n_rows * (a->n_heads / a->n_kv_heads) > FEW_QUERIES;
    return sizeof(workspace) + (may_pack ? 2 * PACKED_KEYS * sizeof(float) * a->head_dim : 0);
}

void motet_attention_run(const motet_kernels *k, const motet_attention *a, void *scratch, motet_span units, int n_units)
{
    task t = {.kernels = k, .a = a, .work = scratch, .group = a->n_heads / a->n_kv_heads};
    double total = run_tasks(&t, n_units, 0, 0);
    run_tasks(&t, n_units, total * units.first / n_units, total * units.end / n_units);
}
