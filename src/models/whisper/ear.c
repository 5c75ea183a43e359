/* From samples to the encoder's rows. */
#include "models/whisper/whisper.h"
#include "stack/layer.h"

typedef struct {
    tensor *features, *rows;
} encoder_ports;

static motet_status build(const motet_whisper *m, motet_graph **graph, motet_error *err)
{
    const motet_stack *stack = &m->encoder;
    MOTET_TRY(motet_graph_new(stack->stage->device, (size_t)(stack->n_layers + 1) * MOTET_LAYER_NODES,
                              sizeof(encoder_ports), stack->stage->exact, graph, err));
    motet_graph *g = *graph;
    encoder_ports *ports = g->ports;
    tensor *x = ports->features = motet_graph_input(g, GGML_TYPE_F32, m->n_bands, 2 * (int64_t)stack->context, 1);
    for (int i = 0; i < 2; i++)
        x = motet_op_activate(g, MOTET_GELU, NULL, motet_op_conv(g, &m->stem[i], NULL, x, NULL));
    x = ggml_add(g->ctx, x, m->row_offsets);
    for (int i = 0; i < stack->n_layers; i++) {
        motet_graph_cut(g, x);
        x = motet_layer_build(g, stack, &stack->layers[i], &(motet_layer_inputs){0}, x);
    }
    ports->rows = motet_graph_output(g, motet_op_norm(g, stack->norm_kind, stack->epsilon, &stack->final_norm, x));
    return MOTET_OK;
}

motet_status motet_whisper_ear_weigh(const motet_whisper *m, motet_footprint *footprint, motet_error *err)
{
    motet_graph *g;
    MOTET_TRY(build(m, &g, err));
    return motet_graph_weigh(g, MOTET_HELD, footprint, err);
}

motet_status motet_whisper_ear_open(motet_whisper_ear *ear, const motet_whisper *m, motet_error *err)
{
    const motet_stack *stack = &m->encoder;
    ear->mel = motet_mel_new(m->n_bands);
    ear->values = motet_alloc(stack->context, MOTET_MAX(2 * m->n_bands, stack->width) * sizeof(float));
    if (!ear->mel || !ear->values) return MOTET_OUT_OF_MEMORY(err);
    MOTET_TRY(build(m, &ear->graph, err));
    return motet_graph_finish(ear->graph, err);
}

motet_status motet_whisper_hear(motet_whisper_ear *ear, motet_job *job, size_t n_samples, motet_error *err)
{
    const encoder_ports *ports = ear->graph->ports;
    if (ear->slice == 0) {
        motet_mel_compute_centred(ear->mel, motet_inbox_samples(&job->inbox), n_samples, ports->features->ne[1],
                                  ear->values);
        motet_trace_add(job->trace, (motet_trace_kind){"mel", GGML_TYPE_F32, {(int)ports->features->ne[0]}, false},
                        ear->values, ggml_nelements(ports->features));
        motet_graph_set(ports->features, ear->values);
    }
    MOTET_TRY(motet_graph_run_slice(ear->graph, ear->slice++, err));
    if (ear->slice < motet_graph_n_slices(ear->graph)) return MOTET_OK;
    ear->slice = 0;
    size_t count = ggml_nelements(ports->rows);
    ggml_backend_tensor_get(ports->rows, ear->values, 0, count * sizeof(float));
    motet_trace_add(job->trace, (motet_trace_kind){"audio.rows", GGML_TYPE_F32, {(int)ports->rows->ne[0]}, false},
                    ear->values, count);
    MOTET_TRY(motet_check_finite(ear->values, count, "the audio encoder's rows", "weights", err));
    return MOTET_DONE;
}

void motet_whisper_ear_clear(motet_whisper_ear *ear)
{
    motet_graph_free(ear->graph);
    motet_free(ear->mel);
    motet_free(ear->values);
    *ear = (motet_whisper_ear){0};
}
