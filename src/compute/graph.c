#include "compute/graph.h"

#include "base/memory.h"
#include "base/os.h"

#include <string.h>

/* Kept graphs beyond the newest may hold this much work memory in all, if the device can spare it. */
static const size_t KEPT_BYTES = (size_t)128 << 20;
static const size_t LARGE_BYTES = (size_t)1 << 20;

motet_status motet_graph_new(motet_device *device, size_t max_nodes, size_t port_bytes, bool exact, motet_graph **g,
                             motet_error *err)
{
    /* One block holds the struct, the ports and ggml's arena, since ggml aborts when its own allocation fails. */
    size_t ports_at = GGML_PAD(sizeof **g, GGML_MEM_ALIGN), arena_at = ports_at + GGML_PAD(port_bytes, GGML_MEM_ALIGN);
    size_t arena_bytes = (max_nodes + 8) * ggml_tensor_overhead() + 2 * ggml_graph_overhead_custom(max_nodes, false);
    char *block = motet_alloc(arena_at + arena_bytes, 1);
    motet_graph *made = *g = (motet_graph *)block;
    if (!block) return MOTET_OUT_OF_MEMORY(err);
    *made = (motet_graph){.device = device, .kernels = device->kernels, .exact = exact, .ports = block + ports_at};
    made->ctx = ggml_init((struct ggml_init_params){arena_bytes, block + arena_at, true});
    made->nodes = ggml_new_graph_custom(made->ctx, max_nodes, false);
    made->slice = ggml_new_graph_custom(made->ctx, max_nodes, false);
    return MOTET_OK;
}

tensor *motet_graph_input(motet_graph *g, enum ggml_type type, int64_t ne0, int64_t ne1, int64_t ne2)
{
    tensor *input = ggml_new_tensor_3d(g->ctx, type, ne0, ne1, ne2);
    ggml_set_input(input);
    tensor *parcel = g->parcel;
    if (!parcel) return input;
    input->view_src = parcel;
    input->view_offs = GGML_PAD(ggml_nbytes(parcel), ggml_backend_buft_get_alignment(g->device->memory));
    parcel->ne[0] = (int64_t)(input->view_offs + ggml_nbytes(input));
    parcel->nb[1] = parcel->nb[2] = parcel->nb[3] = parcel->ne[0];
    return input;
}

void motet_graph_use_parcel(motet_graph *g)
{
    if (g->device->is_cpu) return;
    g->parcel = motet_graph_input(g, GGML_TYPE_I8, 0, 1, 1); /* Each later input lengthens it. */
    motet_graph_output(g, g->parcel);                        /* So that no node takes over its memory. */
}

void *motet_graph_place_of(const motet_graph *g, const tensor *input)
{
    if (!input || !input->data) return NULL;
    return g->parcel ? g->staging + input->view_offs : input->data;
}

static size_t staged_output_at(const motet_graph *g)
{
    return GGML_PAD(ggml_nbytes(g->parcel), GGML_MEM_ALIGN);
}

const void *motet_graph_fetch(const motet_graph *g, const tensor *output)
{
    if (!g->parcel) return output->data;
    ggml_backend_tensor_get(output, g->staging + staged_output_at(g), 0, ggml_nbytes(output));
    return g->staging + staged_output_at(g);
}

void motet_graph_add(motet_graph *g, tensor *node)
{
    ggml_build_forward_expand(g->nodes, node);
}

tensor *motet_graph_output(motet_graph *g, tensor *node)
{
    ggml_set_output(node);
    if (node->view_src) ggml_set_output(node->view_src); /* That is whose memory would be reused. */
    motet_graph_add(g, node);
    return node;
}

void motet_graph_cut(motet_graph *g, tensor *node)
{
    motet_graph_add(g, node);
    if (g->device->is_cpu && g->n_cuts < MOTET_GRAPH_CUTS) g->cuts[g->n_cuts++] = ggml_graph_n_nodes(g->nodes);
}

static motet_status check_ops(const motet_graph *g, motet_error *err)
{
    const motet_device *device = g->device;
    for (int i = 0; i < ggml_graph_n_nodes(g->nodes); i++) {
        const tensor *node = ggml_graph_node(g->nodes, i);
        if (!ggml_backend_supports_op(device->backend, node))
            return MOTET_FAIL(err, MOTET_FAILED, "%s cannot run %s on %s; try another --weights type, or --device cpu",
                              device->name, ggml_op_desc(node),
                              ggml_type_name((node->src[0] ? node->src[0] : node)->type));
    }
    return MOTET_OK;
}

/* Leaves the last place free. A graph that is too large goes alone: the small ones behind it are a song's steps. */
static void make_room(motet_device *device)
{
    size_t n_left = 0, room = MOTET_MIN(KEPT_BYTES, device->spare_bytes);
    for (size_t i = 0; i < MOTET_KEPT_GRAPHS && device->kept[i]; i++) {
        motet_graph *g = device->kept[i];
        device->kept[i] = NULL;
        if (g->work_bytes > room || n_left + 1 == MOTET_KEPT_GRAPHS) {
            motet_graph_free(g);
            continue;
        }
        room -= g->work_bytes;
        device->kept[n_left++] = g;
    }
}

static bool allocate_staging(motet_graph *g)
{
    size_t output_bytes = 0;
    for (int i = 0; i < ggml_graph_n_nodes(g->nodes); i++) {
        const tensor *node = ggml_graph_node(g->nodes, i);
        if (node->flags & GGML_TENSOR_FLAG_OUTPUT) output_bytes = MOTET_MAX(output_bytes, ggml_nbytes(node));
    }
    return (g->staging = motet_alloc(staged_output_at(g) + output_bytes, 1));
}

motet_status motet_graph_finish(motet_graph *g, motet_error *err)
{
    motet_device *device = g->device;
    MOTET_TRY(check_ops(g, err));
    if (g->parcel && !allocate_staging(g)) return MOTET_OUT_OF_MEMORY(err);
    make_room(device);
    g->allocator = ggml_gallocr_new(device->memory);
    if (!ggml_gallocr_reserve(g->allocator, g->nodes) ||
        !motet_may_allocate(ggml_gallocr_get_buffer_size(g->allocator, 0)) ||
        !ggml_gallocr_alloc_graph(g->allocator, g->nodes)) {
        size_t needed = 0;
        ggml_gallocr_reserve_n_size(g->allocator, g->nodes, NULL, NULL, &needed);
        return motet_device_full(device, "work buffers", needed, err);
    }
    g->work_bytes = ggml_gallocr_get_buffer_size(g->allocator, 0);
    device->work_bytes += g->work_bytes;
    return MOTET_OK;
}

static bool is_own(const motet_graph *g, const tensor *t)
{
    return (uintptr_t)t - (uintptr_t)ggml_get_mem_buffer(g->ctx) < ggml_get_mem_size(g->ctx);
}

/* ggml finds room for any leaf with no address, so weights and caches that have none yet borrow one. */
static void readdress_leaves(const motet_graph *g, const void *from, void *to)
{
    for (int i = 0; i < ggml_graph_n_nodes(g->nodes); i++) {
        tensor **sources = ggml_graph_node(g->nodes, i)->src;
        for (int j = 0; j < GGML_MAX_SRC; j++) {
            tensor *t = sources[j];
            if (t && !is_own(g, t) && t->data == from) t->data = to;
        }
    }
}

motet_status motet_graph_weigh(motet_graph *g, motet_tenure tenure, motet_footprint *footprint, motet_error *err)
{
    motet_status status = check_ops(g, err);
    size_t n_bytes = 0;
    readdress_leaves(g, NULL, g);
    g->allocator = ggml_gallocr_new(g->device->memory);
    if (status == MOTET_OK) ggml_gallocr_reserve_n_size(g->allocator, g->nodes, NULL, NULL, &n_bytes);
    readdress_leaves(g, g, NULL);
    if (tenure == MOTET_HELD) footprint->held_bytes += n_bytes;
    else footprint->passing_bytes = MOTET_MAX(footprint->passing_bytes, n_bytes);
    motet_graph_free(g);
    return status;
}

void motet_graph_set(tensor *input, const void *values)
{
    if (input && input->data) ggml_backend_tensor_set(input, values, 0, ggml_nbytes(input));
}

static motet_status compute(const motet_graph *g, struct ggml_cgraph *nodes, motet_error *err)
{
    enum ggml_status status = ggml_backend_graph_compute(g->device->backend, nodes);
    if (status == GGML_STATUS_SUCCESS) return MOTET_OK;
    if (status == GGML_STATUS_ALLOC_FAILED) return MOTET_OUT_OF_MEMORY(err);
    return MOTET_FAIL(err, MOTET_FAILED, "%s failed (%s); try --device cpu", g->device->name,
                      ggml_status_to_string(status));
}

motet_status motet_graph_run(motet_graph *g, motet_error *err)
{
    if (g->parcel) ggml_backend_tensor_set(g->parcel, g->staging, 0, ggml_nbytes(g->parcel));
    return compute(g, g->nodes, err);
}

int motet_graph_n_slices(const motet_graph *g)
{
    return g->n_cuts + 1;
}

motet_status motet_graph_run_slice(motet_graph *g, int slice, motet_error *err)
{
    if (g->n_cuts == 0) return motet_graph_run(g, err);
    int end = slice < g->n_cuts ? g->cuts[slice] : ggml_graph_n_nodes(g->nodes);
    ggml_graph_clear(g->slice);
    for (int i = slice ? g->cuts[slice - 1] : 0; i < end; i++)
        ggml_graph_add_node(g->slice, ggml_graph_node(g->nodes, i));
    return compute(g, g->slice, err);
}

void motet_graph_free(motet_graph *g)
{
    if (!g) return;
    g->device->work_bytes -= g->work_bytes;
    ggml_gallocr_free(g->allocator);
    ggml_free(g->ctx);
    motet_free(g->staging);
    bool was_large = g->device->is_cpu && g->work_bytes >= LARGE_BYTES;
    motet_free(g);
    if (was_large) motet_os_trim_heap();
}

static void move_to_front(motet_device *device, size_t index, motet_graph *g)
{
    for (; index > 0; index--) device->kept[index] = device->kept[index - 1];
    device->kept[0] = g;
}

motet_graph *motet_graph_find(motet_device *device, const motet_graph_key *key)
{
    for (size_t i = 0; i < MOTET_KEPT_GRAPHS && device->kept[i]; i++) {
        motet_graph *g = device->kept[i];
        if (g->key.owner != key->owner || g->key.part != key->part) continue;
        if (memcmp(g->key.shape, key->shape, sizeof key->shape) != 0) continue;
        move_to_front(device, i, g);
        return g;
    }
    return NULL;
}

motet_status motet_graph_keep(motet_graph *g, const motet_graph_key *key, motet_error *err)
{
    motet_device *device = g->device;
    motet_status status = motet_graph_finish(g, err);
    if (status != MOTET_OK) {
        motet_graph_free(g);
        return status;
    }
    g->key = *key;
    move_to_front(device, MOTET_KEPT_GRAPHS - 1, g);
    return MOTET_OK;
}

void motet_graph_forget(motet_device *device, const void *owner)
{
    size_t n_left = 0;
    for (size_t i = 0; i < MOTET_KEPT_GRAPHS; i++) {
        motet_graph *g = device->kept[i];
        device->kept[i] = NULL;
        if (g && owner && g->key.owner != owner) device->kept[n_left++] = g;
        else motet_graph_free(g);
    }
}
