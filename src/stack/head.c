#include "stack/pass.h"

/* Keeps the logits of a large vocabulary to some tens of megabytes. */
enum { HEAD_ROWS = 64 };

typedef struct {
    tensor *inputs, *outputs;
} head_ports;

static void build(motet_graph *g, const motet_head *head, int32_t n_rows)
{
    head_ports *ports = g->ports;
    tensor *x = ports->inputs = motet_graph_input(g, GGML_TYPE_F32, head->linear.weight->ne[0], n_rows, 1);
    if (head->norm.gain) x = motet_op_norm(g, head->norm_kind, head->epsilon, &head->norm, x);
    x = motet_op_linear(g, &head->linear, x);
    if (head->second.weight) x = motet_op_linear(g, &head->second, motet_op_activate(g, head->activation, NULL, x));
    ports->outputs = motet_graph_output(g, x);
}

static motet_status run_block(motet_method method, const motet_head *head, const motet_row *rows, int32_t n_rows,
                              motet_error *err)
{
    motet_device *device = head->stage->device;
    motet_graph_key key = {.owner = head, .shape = {n_rows, method}};
    motet_graph *g = motet_graph_find(device, &key);
    if (!g) {
        MOTET_TRY(motet_graph_new(device, 96, sizeof(head_ports), head->stage->exact, &g, err));
        g->method = method;
        build(g, head, n_rows);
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

motet_method motet_head_method(const motet_head *head, size_t n_rows)
{
    return motet_op_method(head->stage->device, (motet_linear[]){head->linear, head->second}, 2, n_rows);
}

motet_status motet_head_run_by(motet_method method, const motet_head *head, const motet_row *rows, size_t n_rows,
                               motet_error *err)
{
    for (size_t done = 0; done < n_rows; done += HEAD_ROWS)
        MOTET_TRY(run_block(method, head, rows + done, (int32_t)MOTET_MIN(n_rows - done, HEAD_ROWS), err));
    return MOTET_OK;
}

motet_status motet_head_run(const motet_head *head, const motet_row *rows, size_t n_rows, motet_error *err)
{
    return motet_head_run_by(MOTET_BY_COUNT, head, rows, n_rows, err);
}

motet_status motet_head_apply(const motet_head *head, const float *inputs, size_t n_rows, float *outputs,
                              motet_error *err)
{
    int64_t n_in = head->linear.weight->ne[0],
            n_out = (head->second.weight ? head->second : head->linear).weight->ne[1];
    motet_row rows[HEAD_ROWS];
    for (size_t done = 0; done < n_rows; done += HEAD_ROWS) {
        int32_t count = (int32_t)MOTET_MIN(n_rows - done, HEAD_ROWS);
        for (int32_t i = 0; i < count; i++)
            rows[i] = (motet_row){.embedding = inputs + (done + i) * n_in, .hidden = outputs + (done + i) * n_out};
        MOTET_TRY(run_block(MOTET_BY_COUNT, head, rows, count, err));
    }
    return MOTET_OK;
}
