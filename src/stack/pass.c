/* A pass: check the rows, cut them into blocks, give each row its cells, and run a kept graph on each block. */
#include "stack/pass.h"

#include "stack/pass_graph.h"
#include "stack/sequence.h"

#include <float.h>
#include <math.h>
#include <string.h>

/* Exact in a float, which is what RoPE makes of it. */
enum { LAST_POSITION = 1 << 24 };

/* A block's inputs for one pool, on the host. */
typedef struct {
    MOTET_LIST(int32_t) slots, pages, taps;
    MOTET_LIST(motet_reach) reaches;
    MOTET_LIST(ggml_fp16_t) mask;
    int32_t span; /* Of the mask; 0 if there is none. */
} placement;

/* Kept between passes, so that a steady step allocates nothing. */
struct motet_pass_scratch {
    MOTET_LIST(size_t) block_ends;
    MOTET_LIST(int32_t) positions, wanted;
    placement pools[MOTET_POOLS];
    MOTET_LIST(motet_row) projected_rows;
    MOTET_LIST(float) projected;
};

typedef struct {
    const motet_row *rows;
    int32_t n_rows, n_slots; /* As in motet_pass_shape. */
    motet_method method;
    motet_foresight *foresight;
} block;

void motet_pass_scratch_free(struct motet_pass_scratch *scratch)
{
    if (!scratch) return;
    for (placement *p = scratch->pools; p < scratch->pools + MOTET_POOLS; p++) {
        void *lists[] = {p->slots.items, p->pages.items, p->taps.items, p->reaches.items, p->mask.items};
        for (size_t i = 0; i < MOTET_COUNT(lists); i++) motet_free(lists[i]);
    }
    motet_free(scratch->block_ends.items);
    motet_free(scratch->positions.items);
    motet_free(scratch->wanted.items);
    motet_free(scratch->projected_rows.items);
    motet_free(scratch->projected.items);
    motet_free(scratch);
}

bool motet_all_finite(const float *values, size_t count)
{
    int n_broken = 0;
    for (size_t i = 0; i < count; i++) n_broken += !(fabsf(values[i]) <= FLT_MAX);
    return n_broken == 0;
}

/* ---- Checking and cutting ---- */

static const char *fault_in(const motet_stack *stack, const motet_row *row)
{
    const motet_sequence *sequence = row->sequence;
    if (!row->embedding) return "has no embedding";
    if (sequence->pass.length == sequence->capacity) return "passes its sequence's capacity; fork it with a larger one";
    if (row->position < 0 || row->position > LAST_POSITION) return "has a position outside 0 to 16777216";
    if (row->n_additions < 0 || row->n_additions > stack->n_layers || (row->n_additions && !row->additions))
        return "must have from 0 additions to one for each layer";
    for (int i = 0; i < stack->n_pools && row->n_visible; i++)
        if (stack->pools[i].mixer == MOTET_MIXER_ATTENTION &&
            row->n_visible <= motet_window_start(&stack->pools[i], sequence->pass.length))
            return "has an n_visible that leaves it nothing to see";
    return NULL;
}

/* A block may end only where no row so far sees a row that is still to come. */
static motet_status cut_into_blocks(motet_stack *stack, const motet_row *rows, size_t n_rows, motet_error *err)
{
    for (size_t i = 0; i < n_rows; i++) {
        motet_sequence *sequence = rows[i].sequence;
        if (!sequence || sequence->stack != stack)
            return MOTET_FAIL(err, MOTET_BAD_INPUT, "row %zu has no sequence of the %s", i, stack->name);
        sequence->pass.length = sequence->pass.furthest_seen = sequence->length;
    }
    size_t start = 0, last_cut = 0;
    int64_t n_awaited = 0;
    stack->scratch->block_ends.count = 0;
    for (size_t i = 0; i < n_rows; i++) {
        const char *fault = fault_in(stack, &rows[i]);
        if (fault) return MOTET_FAIL(err, MOTET_BAD_INPUT, "row %zu %s", i, fault);
        motet_sequence *sequence = rows[i].sequence;
        n_awaited -= sequence->pass.furthest_seen - sequence->pass.length++;
        sequence->pass.furthest_seen =
            MOTET_MAX(sequence->pass.furthest_seen, MOTET_MAX(sequence->pass.length, rows[i].n_visible));
        n_awaited += sequence->pass.furthest_seen - sequence->pass.length;
        if (n_awaited == 0) last_cut = i + 1;
        if (i + 1 - start < MOTET_PASS_ROWS && i + 1 < n_rows) continue;
        if (last_cut == start || (i + 1 == n_rows && n_awaited))
            return MOTET_FAIL(err, MOTET_BAD_INPUT,
                              "a row from %zu on has an n_visible past the rows of this call, or past %d rows ahead",
                              last_cut, MOTET_PASS_ROWS);
        if (!MOTET_PUSH(stack->scratch->block_ends, last_cut)) return MOTET_OUT_OF_MEMORY(err);
        start = last_cut;
    }
    return MOTET_OK;
}

/* ---- Cells ---- */

/* Makes all the room that placing a block needs, so that it cannot fail once the sequences have begun to change. */
static bool clear_scratch(motet_stack *stack, const block *b)
{
    struct motet_pass_scratch *s = stack->scratch;
    s->positions.count = s->wanted.count = 0;
    bool ok = MOTET_RESERVE(s->positions, b->n_slots) && MOTET_RESERVE(s->wanted, b->n_rows);
    for (int i = 0; i < stack->n_pools; i++) {
        const motet_pool *pool = &stack->pools[i];
        placement *p = &s->pools[i];
        p->slots.count = p->pages.count = p->taps.count = p->reaches.count = p->mask.count = 0;
        ok = ok && MOTET_RESERVE(p->slots, b->n_slots) && MOTET_RESERVE(p->reaches, b->n_rows) &&
             MOTET_RESERVE(p->pages, pool->n_pages) &&
             MOTET_RESERVE(p->taps, pool->mixer == MOTET_MIXER_CONVOLUTION ? b->n_rows * pool->window : 0);
    }
    return ok;
}

static void extend_sequences(motet_stack *stack, const block *b)
{
    struct motet_pass_scratch *s = stack->scratch;
    for (int32_t i = 0; i < b->n_rows; i++) motet_sequence_shed(b->rows[i].sequence);
    for (int32_t i = 0; i < b->n_slots; i++) {
        bool is_copy = i >= b->n_rows;
        const motet_row *row = &b->rows[is_copy ? 0 : i];
        int32_t index = row->sequence->length;
        motet_sequence_extend(row->sequence);
        s->positions.items[s->positions.count++] = is_copy ? i : row->position;
        if (row->hidden && !is_copy) s->wanted.items[s->wanted.count++] = i;
        for (int p = 0; p < stack->n_pools; p++) {
            const motet_pool *pool = &stack->pools[p];
            const motet_holding *holding = &row->sequence->holdings[p];
            placement *place = &s->pools[p];
            if (pool->mixer == MOTET_MIXER_CROSS) {
                place->reaches.items[place->reaches.count++] = (motet_reach){.end = row->sequence->memory->length};
                continue;
            }
            place->slots.items[place->slots.count++] = motet_holding_cell(holding, index);
            if (is_copy) continue;
            place->reaches.items[place->reaches.count++] =
                (motet_reach){motet_window_start(pool, index), row->n_visible ? row->n_visible : index + 1, 0};
            for (int32_t tap = index + 1 - pool->window; pool->mixer == MOTET_MIXER_CONVOLUTION && tap <= index; tap++)
                place->taps.items[place->taps.count++] =
                    tap < 0 ? motet_pool_zero_cell(pool) : motet_holding_cell(holding, tap);
        }
    }
}

static motet_holding *holding_of(const motet_row *row, int pool)
{
    motet_sequence *sequence = row->sequence;
    bool is_memory = sequence->stack->pools[pool].mixer == MOTET_MIXER_CROSS;
    return is_memory ? &sequence->memory->holding : &sequence->holdings[pool];
}

/* Lists each holding's pages once, for all its rows. */
static void list_pages(const block *b, int pool, placement *place)
{
    int32_t last_page = 0;
    for (int32_t i = 0; i < b->n_rows; i++) holding_of(&b->rows[i], pool)->listed_at = INT32_MIN;
    for (int32_t i = 0; i < b->n_rows; i++) {
        motet_holding *holding = holding_of(&b->rows[i], pool);
        if (holding->listed_at == INT32_MIN) {
            holding->listed_at = (int32_t)place->pages.count - holding->first;
            for (int page = 0; page < holding->count; page++) {
                place->pages.items[place->pages.count++] = holding->pages[page];
                last_page = MOTET_MAX(last_page, holding->pages[page]);
            }
        }
        place->reaches.items[i].page_offset = holding->listed_at;
    }
    place->span = (int32_t)motet_round_up((last_page + 1) * MOTET_PAGE_CELLS, MOTET_SPAN_CELLS);
}

static bool draw_mask(const block *b, int pool, placement *place)
{
    size_t n_cells = (size_t)place->span * b->n_rows;
    if (!MOTET_RESERVE(place->mask, n_cells)) return false;
    const ggml_fp16_t hidden = ggml_fp32_to_fp16(-INFINITY);
    for (size_t i = 0; i < n_cells; i++) place->mask.items[i] = hidden;
    for (int32_t i = 0; i < b->n_rows; i++) {
        const motet_holding *holding = holding_of(&b->rows[i], pool);
        motet_reach reach = place->reaches.items[i];
        for (int32_t seen = reach.first, n; seen < reach.end; seen += n) {
            n = MOTET_MIN(reach.end - seen, MOTET_PAGE_CELLS - seen % MOTET_PAGE_CELLS);
            memset(place->mask.items + (size_t)i * place->span + motet_holding_cell(holding, seen), 0,
                   n * sizeof hidden);
        }
    }
    return true;
}

static motet_status place_block(motet_stack *stack, const block *b, motet_error *err)
{
    for (int i = 0; i < stack->n_pools; i++) /* Nothing more, but a pool may have lost its memory in trying to grow. */
        if (!stack->pools[i].planes) MOTET_TRY(motet_pool_reserve(stack, &stack->pools[i], 0, err));
    if (!clear_scratch(stack, b)) return MOTET_OUT_OF_MEMORY(err);
    extend_sequences(stack, b);
    for (int i = 0; i < stack->n_pools; i++) {
        placement *place = &stack->scratch->pools[i];
        list_pages(b, i, place);
        if (!motet_pool_needs_mask(stack, &stack->pools[i])) place->span = 0;
        else if (!draw_mask(b, i, place)) return MOTET_OUT_OF_MEMORY(err);
    }
    return MOTET_OK;
}

/* ---- Running ---- */

static motet_pass_shape shape_of(const motet_stack *stack, const block *b)
{
    const struct motet_pass_scratch *s = stack->scratch;
    motet_pass_shape shape = {
        .n_rows = b->n_rows, .n_slots = b->n_slots, .n_wanted = (int32_t)s->wanted.count, .method = b->method};
    for (int32_t i = 0; i < b->n_rows; i++) shape.n_additions = MOTET_MAX(shape.n_additions, b->rows[i].n_additions);
    for (int i = 0; i < stack->n_pools; i++) shape.spans[i] = s->pools[i].span;
    if (b->foresight && shape.n_wanted <= MOTET_HEAD_ROWS) shape.next = b->foresight->heads;
    return shape;
}

static void put(const motet_graph *g, const tensor *input, const void *values)
{
    void *place = motet_graph_place_of(g, input);
    if (place) memcpy(place, values, ggml_nbytes(input));
}

static void set_inputs(const motet_stack *stack, const block *b, const motet_graph *g)
{
    const struct motet_pass_scratch *s = stack->scratch;
    const motet_pass_ports *ports = g->ports;
    size_t width = stack->width, row_bytes = width * sizeof(float);
    float *embeddings = motet_graph_place_of(g, ports->embeddings);
    float *additions = motet_graph_place_of(g, ports->additions);
    if (additions) memset(additions, 0, ggml_nbytes(ports->additions));
    for (size_t i = 0; i < (size_t)b->n_rows; i++) {
        const motet_row *row = &b->rows[i];
        memcpy(embeddings + i * width, row->embedding, row_bytes);
        for (size_t layer = 0; additions && layer < (size_t)row->n_additions; layer++)
            memcpy(additions + (layer * b->n_rows + i) * width, row->additions + layer * width, row_bytes);
    }
    put(g, ports->positions, s->positions.items);
    put(g, ports->wanted, s->wanted.items);
    for (int i = 0; i < stack->n_pools; i++) {
        const motet_pool_inputs *in = &ports->pools[i];
        put(g, in->slots, s->pools[i].slots.items);
        put(g, in->taps, s->pools[i].taps.items);
        put(g, in->visibility.mask, s->pools[i].mask.items);
        put(g, in->visibility.reaches, s->pools[i].reaches.items);
        put(g, in->visibility.pages, s->pools[i].pages.items);
    }
}

static motet_status take_results(motet_stack *stack, const block *b, const motet_graph *g, motet_error *err)
{
    const struct motet_pass_scratch *s = stack->scratch;
    const tensor *output = ((const motet_pass_ports *)g->ports)->hidden;
    if (!output) return MOTET_OK;
    const float *results = motet_graph_fetch(g, output);
    size_t width = stack->width, row_width = (size_t)output->ne[0], count = s->wanted.count * row_width;
    for (size_t i = 0; i < s->wanted.count; i++) {
        const float *state = memcpy(b->rows[s->wanted.items[i]].hidden, results + i * row_width, width * sizeof *state);
        if (motet_all_finite(state, width)) continue;
        for (int pool = 0; pool < stack->n_pools; pool++) stack->pools[pool].is_spoilt = true;
    }
    motet_foresight *foresight = b->foresight;
    if (!foresight || row_width == width) return MOTET_OK;
    if (!MOTET_RESERVE(foresight->rows, count)) return MOTET_OUT_OF_MEMORY(err);
    memcpy(foresight->rows.items + foresight->rows.count, results, count * sizeof *results);
    foresight->rows.count += count;
    foresight->state_width = width;
    foresight->row_width = row_width;
    return MOTET_OK;
}

static motet_status run_block(motet_stack *stack, block b, motet_error *err)
{
    MOTET_TRY(place_block(stack, &b, err));
    motet_pass_shape shape = shape_of(stack, &b);
    motet_graph_key key = {
        .owner = stack,
        .part = shape.next.first,
        .shape = {shape.n_rows, shape.n_slots, shape.n_additions, shape.n_wanted, shape.method, shape.next.count}};
    memcpy(&key.shape[6], shape.spans, sizeof shape.spans);
    motet_graph *g = motet_graph_find(stack->stage->device, &key);
    if (!g) {
        MOTET_TRY(motet_pass_graph(stack, &shape, &g, err));
        MOTET_TRY(motet_graph_keep(g, &key, err));
    }
    set_inputs(stack, &b, g);
    MOTET_TRY(motet_graph_run(g, err));
    return take_results(stack, &b, g, err);
}

/* Rows whose keys were never computed must not stay in their sequences. */
static motet_status run_or_retract(motet_stack *stack, block b, motet_error *err)
{
    for (int32_t i = 0; i < b.n_rows; i++) b.rows[i].sequence->pass.length = b.rows[i].sequence->length;
    motet_status status = run_block(stack, b, err);
    for (int32_t i = 0; status != MOTET_OK && i < b.n_rows; i++)
        motet_sequence_retract(b.rows[i].sequence, b.rows[i].sequence->pass.length);
    return status;
}

static motet_status have_scratch(motet_stack *stack, motet_error *err)
{
    if (!stack->scratch) stack->scratch = motet_alloc(1, sizeof *stack->scratch);
    return stack->scratch ? MOTET_OK : MOTET_OUT_OF_MEMORY(err);
}

motet_method motet_stack_method(const motet_stack *stack, size_t n_rows)
{
    motet_method method = MOTET_BY_COUNT;
    for (const motet_layer *l = stack->layers; l < stack->layers + stack->n_layers && method == MOTET_BY_COUNT; l++) {
        const motet_linear all[] = {l->attention.q, l->attention.k, l->attention.v, l->attention.out,
                                    l->head_gate,   l->conv_in,     l->conv_out,    l->cross.q,
                                    l->cross.out,   l->gate,        l->up,          l->down};
        method = motet_op_method(stack->stage->device, all, MOTET_COUNT(all), n_rows);
    }
    return method;
}

motet_status motet_pass_by(motet_method method, motet_stack *stack, const motet_row *rows, size_t n_rows,
                           motet_foresight *foresight, motet_error *err)
{
    MOTET_TRY(have_scratch(stack, err));
    MOTET_TRY(cut_into_blocks(stack, rows, n_rows, err));
    for (size_t i = 0, start = 0; i < stack->scratch->block_ends.count; i++) {
        int32_t n = (int32_t)(stack->scratch->block_ends.items[i] - start);
        MOTET_TRY(run_or_retract(stack, (block){rows + start, n, n, method, foresight}, err));
        start += n;
    }
    return MOTET_OK;
}

motet_status motet_pass(motet_stack *stack, const motet_row *rows, size_t n_rows, motet_error *err)
{
    return motet_pass_by(MOTET_BY_COUNT, stack, rows, n_rows, NULL, err);
}

motet_status motet_pass_projected(motet_stack *stack, const motet_row *rows, size_t n_rows, motet_error *err)
{
    MOTET_TRY(have_scratch(stack, err));
    MOTET_TRY(cut_into_blocks(stack, rows, n_rows, err)); /* For its checks. */
    struct motet_pass_scratch *s = stack->scratch;
    if (!MOTET_RESERVE(s->projected_rows, n_rows) || !MOTET_RESERVE(s->projected, n_rows * stack->width))
        return MOTET_OUT_OF_MEMORY(err);
    motet_row *inner = s->projected_rows.items;
    for (size_t i = 0; i < n_rows; i++)
        inner[i] = (motet_row){.embedding = rows[i].embedding, .hidden = s->projected.items + i * stack->width};
    MOTET_TRY(motet_head_run(&stack->input, inner, n_rows, err));
    for (size_t i = 0; i < n_rows; i++) {
        inner[i] = rows[i];
        inner[i].embedding = s->projected.items + i * stack->width;
    }
    return motet_pass(stack, inner, n_rows, err);
}

motet_status motet_pass_copies(motet_sequence *sequence, const float *embedding, int32_t n_copies, float *hidden,
                               motet_error *err)
{
    motet_stack *stack = sequence->stack;
    GGML_ASSERT(sequence->length == 0 && n_copies <= sequence->capacity && stack->n_pools == 1 &&
                !stack->pools[0].window);
    MOTET_TRY(have_scratch(stack, err));
    motet_row row = {.sequence = sequence, .embedding = embedding, .hidden = hidden};
    return run_block(stack, (block){.rows = &row, .n_rows = 1, .n_slots = n_copies}, err);
}
