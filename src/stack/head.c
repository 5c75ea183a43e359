#include "stack/pass.h"

/* Keeps the logits of a large vocabulary to some tens of megabytes. */
enum { HEAD_ROWS = 64 };

typedef struct {
    tensor *inputs, *outputs;
} head_ports;

static motet_status run_block(const motet_head *head, const motet_row *rows, int32_t n_rows, motet_error *err)
{
    motet_device *device = head->stage->device;
    motet_graph_key key = {.owner = head->linear.weight, .shape = {n_rows}};
    motet_graph *g = motet_graph_find(device, &key);
    if (!g) {
        MOTET_TRY(motet_graph_new(device, 32, sizeof(head_ports), head->stage->exact, &g, err));
        tensor *inputs = motet_graph_input(g, GGML_TYPE_F32, head->linear.weight->ne[0], n_rows, 1);
        *(head_ports *)g->ports =
            (head_ports){inputs, motet_graph_output(g, motet_op_linear(g, &head->linear, inputs))};
        MOTET_TRY(motet_graph_keep(g, &key, err));
    }
    const head_ports *ports = g->ports;
    size_t in_bytes = ports->inputs->nb[1], out_bytes = ports->outputs->nb[1];
    for (int32_t i = 0; i < n_rows; i++)
        ggml_backend_tensor_set(ports->inputs, rows[i].embedding, i * in_bytes, in_bytes);
    MOTET_TRY(motet_graph_run(g, err));
    for (int32_t i = 0; i < n_rows; i++)
        ggml_backend_tensor_get(ports->outputs, rows[i].hidden, i * out_bytes, out_bytes);
    return MOTET_OK;
}

motet_status motet_head_run(const motet_head *head, const motet_row *rows, size_t n_rows, motet_error *err)
{
    for (size_t done = 0; done < n_rows; done += HEAD_ROWS)
        MOTET_TRY(run_block(head, rows + done, (int32_t)MOTET_MIN(n_rows - done, HEAD_ROWS), err));
    return MOTET_OK;
}
