#include "stack/pool.h"

/* Address space is free on the CPU, so its pools begin with room for this many pages and seldom have to move. */
enum { ROOMY_PAGES = 1024 };

static bool serves(const motet_pool *pool, const motet_layer *layer)
{
    if (pool->mixer == MOTET_MIXER_CROSS) return layer->cross.q.weight;
    return pool->mixer == layer->mixer && pool->window == layer->window;
}

int motet_pool_index(motet_stack *stack, motet_mixer mixer, int window)
{
    for (int i = 0; i < stack->n_pools; i++)
        if (stack->pools[i].mixer == mixer && stack->pools[i].window == window) return i;
    GGML_ASSERT(stack->n_pools < MOTET_POOLS);
    stack->pools[stack->n_pools] = (motet_pool){.mixer = mixer, .window = window};
    return stack->n_pools++;
}

void motet_pools_for_layers(motet_stack *stack)
{
    for (int i = 0; i < stack->n_layers; i++) motet_pool_index(stack, stack->layers[i].mixer, stack->layers[i].window);
}

static size_t page_bytes(const motet_stack *stack, const motet_pool *pool)
{
    size_t n_bytes = 0;
    for (int i = 0; pool->planes && i < 2 * stack->n_layers; i++)
        if (pool->planes[i]) n_bytes += MOTET_PAGE_CELLS * pool->planes[i]->nb[1] * (size_t)pool->planes[i]->ne[2];
    return n_bytes;
}

void motet_pool_free_storage(const motet_stack *stack, motet_pool *pool)
{
    motet_device *device = stack->stage->device;
    motet_graph_forget(device, stack);
    motet_buffer_clear(&pool->buffer);
    motet_free(pool->planes);
    motet_free(pool->n_holders);
    pool->planes = NULL;
    pool->n_holders = NULL;
    pool->n_pages = 0;
}

motet_status motet_pool_declare(const motet_stack *stack, motet_pool *pool, int n_pages, motet_error *err)
{
    pool->planes = motet_alloc(2 * (size_t)stack->n_layers, sizeof(tensor *));
    pool->n_holders = motet_alloc(n_pages, sizeof *pool->n_holders);
    pool->n_pages = n_pages;
    motet_buffer_begin(&pool->buffer, 2 * (size_t)stack->n_layers);
    int64_t n_cells = motet_round_up((int64_t)n_pages * MOTET_PAGE_CELLS + 1, MOTET_SPAN_CELLS);
    enum ggml_type type = stack->stage->exact ? GGML_TYPE_F32 : GGML_TYPE_F16;
    for (int i = 0; pool->planes && i < 2 * stack->n_layers; i++) {
        if (!serves(pool, &stack->layers[i / 2])) continue;
        if (pool->mixer != MOTET_MIXER_CONVOLUTION)
            pool->planes[i] = ggml_new_tensor_3d(pool->buffer.ctx, type, stack->head_dim, n_cells, stack->n_kv_heads);
        else if (i % 2 == 0)
            pool->planes[i] = ggml_new_tensor_2d(pool->buffer.ctx, GGML_TYPE_F32, stack->width, n_cells);
    }
    return pool->planes && pool->n_holders ? MOTET_OK : MOTET_OUT_OF_MEMORY(err);
}

/* Gives a pool new memory, forgetting any that it had. */
static motet_status allocate(const motet_stack *stack, motet_pool *pool, int n_pages, motet_error *err)
{
    motet_status status = motet_pool_declare(stack, pool, n_pages, err);
    if (status == MOTET_OK) status = motet_buffer_allocate(&pool->buffer, stack->stage->device, "keys and values", err);
    if (status != MOTET_OK) motet_pool_free_storage(stack, pool);
    return status;
}

/* Through the host, in pieces: it is rare, and works alike on every device. A NULL `from` gives zeros. */
static void move_page(const motet_stack *stack, const motet_pool *from, int32_t from_page, const motet_pool *to,
                      int32_t to_page)
{
    char piece[1 << 16] = {0};
    for (int i = 0; i < 2 * stack->n_layers; i++) {
        tensor *plane = to->planes[i];
        if (!plane) continue;
        size_t n_bytes = MOTET_PAGE_CELLS * plane->nb[1];
        for (int64_t head = 0; head < plane->ne[2]; head++) {
            for (size_t done = 0; done < n_bytes; done += sizeof piece) {
                size_t n = MOTET_MIN(sizeof piece, n_bytes - done);
                const tensor *source = from ? from->planes[i] : NULL;
                if (source)
                    ggml_backend_tensor_get(source, piece, head * source->nb[2] + from_page * n_bytes + done, n);
                ggml_backend_tensor_set(plane, piece, head * plane->nb[2] + to_page * n_bytes + done, n);
            }
        }
    }
}

static motet_status enlarge(const motet_stack *stack, motet_pool *pool, int n_needed, motet_error *err)
{
    const motet_device *device = stack->stage->device;
    bool may_double = pool->n_held && n_needed * page_bytes(stack, pool) <= device->spare_bytes / 2;
    int n_roomy = device->is_cpu ? MOTET_MAX(ROOMY_PAGES, 2 * n_needed) : may_double ? 2 * n_needed : n_needed;
    if (pool->n_held == 0)
        motet_pool_free_storage(stack, pool); /* Nothing to keep, so the two need not fit side by side. */
    motet_pool larger = *pool;
    if (n_roomy == n_needed || allocate(stack, &larger, n_roomy, NULL) != MOTET_OK)
        MOTET_TRY(allocate(stack, &larger, n_needed, err));
    for (int32_t page = 0; page < pool->n_pages; page++)
        if ((larger.n_holders[page] = pool->n_holders[page])) move_page(stack, pool, page, &larger, page);
    motet_pool_free_storage(stack, pool);
    *pool = larger;
    return MOTET_OK;
}

motet_status motet_pool_reserve(motet_stack *stack, motet_pool *pool, int n_pages, motet_error *err)
{
    motet_device *device = stack->stage->device;
    if (n_pages > INT32_MAX / MOTET_PAGE_CELLS / 4 - pool->n_reserved)
        return MOTET_FAIL(err, MOTET_NO_MEMORY, "too many rows are reserved in the %s; free some sequences",
                          stack->name);
    device->cache_bytes -= pool->n_reserved * page_bytes(stack, pool);
    motet_status status = MOTET_OK;
    if (pool->n_reserved + n_pages > pool->n_pages) status = enlarge(stack, pool, pool->n_reserved + n_pages, err);
    if (status == MOTET_OK) pool->n_reserved += n_pages;
    else if (pool->n_reserved > pool->n_pages) enlarge(stack, pool, pool->n_reserved, NULL); /* Earlier promises. */
    device->cache_bytes += pool->n_reserved * page_bytes(stack, pool);
    return status;
}

void motet_pool_unreserve(motet_stack *stack, motet_pool *pool, int n_pages)
{
    stack->stage->device->cache_bytes -= n_pages * page_bytes(stack, pool);
    pool->n_reserved -= n_pages;
    if (pool->n_reserved == 0) motet_pool_free_storage(stack, pool);
}

int32_t motet_pool_take(motet_pool *pool)
{
    int32_t page = 0;
    while (pool->n_holders[page]) page++;
    pool->n_holders[page] = 1;
    pool->n_held++;
    return page;
}

void motet_pool_give_back(const motet_stack *stack, motet_pool *pool, int32_t page)
{
    if (--pool->n_holders[page]) return;
    pool->n_held--;
    if (pool->is_spoilt) move_page(stack, NULL, 0, pool, page);
}

void motet_pool_copy_page(const motet_stack *stack, const motet_pool *pool, int32_t from, int32_t to)
{
    move_page(stack, pool, from, pool, to);
}

int32_t motet_pool_zero_cell(const motet_pool *pool)
{
    return pool->n_pages * MOTET_PAGE_CELLS;
}
