#include "stack/head.h"

#include <string.h>

typedef struct {
    tensor *inputs, *outputs;
} head_ports;

static size_t output_width(const motet_head *head)
{
    return (size_t)(head->second.weight ? head->second : head->linear).weight->ne[1];
}

tensor *motet_head_build(motet_graph *g, const motet_head *head, tensor *x)
{
    if (head->norm.gain) x = motet_op_norm(g, head->norm_kind, head->epsilon, &head->norm, x);
    x = motet_op_linear(g, &head->linear, x);
    return head->second.weight ? motet_op_linear(g, &head->second, motet_op_activate(g, head->activation, NULL, x)) : x;
}

static void build(motet_graph *g, const motet_head *head, int32_t n_rows)
{
    head_ports *ports = g->ports;
    motet_graph_use_parcel(g);
    ports->inputs = motet_graph_input(g, GGML_TYPE_F32, head->linear.weight->ne[0], n_rows, 1);
    ports->outputs = motet_graph_output(g, motet_head_build(g, head, ports->inputs));
}

static motet_status run_block(motet_method method, const motet_head *head, const motet_row *rows, int32_t n_rows,
                              motet_error *err)
{
    motet_device *device = head->stage->device;
    motet_graph_key key = {.owner = head, .shape = {n_rows, method}};
    motet_graph *g = motet_graph_find(device, &key);
    if (!g) {
        MOTET_TRY(motet_graph_new(device, MOTET_HEAD_NODES, sizeof(head_ports), head->stage->exact, &g, err));
        g->method = method;
        build(g, head, n_rows);
        MOTET_TRY(motet_graph_keep(g, &key, err));
    }
    const head_ports *ports = g->ports;
    size_t in_bytes = ports->inputs->nb[1], out_bytes = ports->outputs->nb[1];
    char *inputs = motet_graph_place_of(g, ports->inputs);
    for (int32_t i = 0; i < n_rows; i++) memcpy(inputs + i * in_bytes, rows[i].embedding, in_bytes);
    MOTET_TRY(motet_graph_run(g, err));
    const char *outputs = motet_graph_fetch(g, ports->outputs);
    for (int32_t i = 0; i < n_rows; i++) memcpy(rows[i].hidden, outputs + i * out_bytes, out_bytes);
    return MOTET_OK;
}

motet_method motet_head_method(const motet_head *head, size_t n_rows)
{
    return motet_op_method(head->stage->device, (motet_linear[]){head->linear, head->second}, 2, n_rows);
}

motet_status motet_head_run_by(motet_method method, const motet_head *head, const motet_row *rows, size_t n_rows,
                               motet_error *err)
{
    for (size_t done = 0; done < n_rows; done += MOTET_HEAD_ROWS)
        MOTET_TRY(run_block(method, head, rows + done, (int32_t)MOTET_MIN(n_rows - done, MOTET_HEAD_ROWS), err));
    return MOTET_OK;
}

motet_status motet_head_run(const motet_head *head, const motet_row *rows, size_t n_rows, motet_error *err)
{
    return motet_head_run_by(MOTET_BY_COUNT, head, rows, n_rows, err);
}

motet_status motet_head_apply(const motet_head *head, const float *inputs, size_t n_rows, float *outputs,
                              motet_error *err)
{
    size_t n_in = (size_t)head->linear.weight->ne[0], n_out = output_width(head);
    motet_row rows[MOTET_HEAD_ROWS];
    for (size_t done = 0; done < n_rows; done += MOTET_HEAD_ROWS) {
        int32_t count = (int32_t)MOTET_MIN(n_rows - done, MOTET_HEAD_ROWS);
        for (int32_t i = 0; i < count; i++)
            rows[i] = (motet_row){.embedding = inputs + (done + i) * n_in, .hidden = outputs + (done + i) * n_out};
        MOTET_TRY(run_block(MOTET_BY_COUNT, head, rows, count, err));
    }
    return MOTET_OK;
}

bool motet_head_recall(const motet_foresight *foresight, const motet_head *head, const motet_row *rows, size_t n_rows)
{
    const motet_head_range *heads = &foresight->heads;
    size_t results_at = foresight->state_width;
    int index = 0;
    for (; index < heads->count && &heads->first[index] != head; index++)
        results_at += output_width(&heads->first[index]);
    if (index == heads->count || foresight->rows.count == 0) return false;
    const float *end = foresight->rows.items + foresight->rows.count;
    for (size_t i = 0; i < n_rows; i++) {
        const float *known = foresight->rows.items;
        while (known < end && memcmp(known, rows[i].embedding, foresight->state_width * sizeof *known) != 0)
            known += foresight->row_width;
        if (known == end) return false;
        memcpy(rows[i].hidden, known + results_at, output_width(head) * sizeof *known);
    }
    return true;
}
