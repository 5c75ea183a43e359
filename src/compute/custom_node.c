#include "compute/custom_node.h"

#include <stdio.h>
#include <string.h>

tensor *motet_custom_node(motet_graph *g, ggml_custom_op_t compute, const void *settings, size_t settings_bytes,
                          const int64_t ne[4], tensor **sources, int n_sources)
{
    void *kept = memcpy(ggml_new_buffer(g->ctx, settings_bytes), settings, settings_bytes);
    tensor *node = ggml_custom_4d(g->ctx, GGML_TYPE_F32, ne[0], ne[1], ne[2], ne[3], sources, n_sources, compute,
                                  GGML_N_TASKS_MAX, kept);
    node->extra = kept;
    return node;
}

/* Custom ops get no work buffer, so the nodes of a graph share a tensor with a row for each thread. There is one for
 * each power of two that is asked for, and it is found again by its name. */
tensor *motet_custom_scratch(motet_graph *g, size_t n_bytes)
{
    if (n_bytes == 0) return NULL;
    size_t rounded = 16 << 10;
    while (rounded < n_bytes) rounded *= 2;
    char name[GGML_MAX_NAME];
    snprintf(name, sizeof name, "scratch of %zu", rounded);
    tensor *found = ggml_get_tensor(g->ctx, name);
    if (found) return found;
    int64_t row_bytes = (int64_t)rounded + MOTET_LINE_BYTES;
    return ggml_set_name(ggml_new_tensor_2d(g->ctx, GGML_TYPE_I8, row_bytes, g->device->n_threads), name);
}

void *motet_scratch_of(const tensor *scratch, int thread)
{
    if (!scratch) return NULL;
    char *row = (char *)scratch->data + thread * scratch->nb[1];
    return row + -(uintptr_t)row % MOTET_LINE_BYTES;
}
