#include "models/lfm3/listener.h"

#include <string.h>

enum { CONTEXT_FRAMES = MOTET_FRAMES_PER_ROW, OVERHANG = MOTET_MEL_FRAME - MOTET_MEL_HOP };

typedef struct {
    tensor *features, *rows;
} subsampler_ports;

struct motet_listener {
    motet_lfm3 *model;
    motet_trace *trace;
    motet_mel *mel;
    motet_sequence *sequence;
    /* The last frames of the chunk before, then this chunk's. */
    float features[(CONTEXT_FRAMES + MOTET_LISTEN_ROWS * MOTET_FRAMES_PER_ROW) * MOTET_MEL_BANDS];
    float *subsampled, *encoded, *projected;
};

motet_status motet_listener_new(motet_lfm3 *model, motet_trace *trace, motet_listener **listener, motet_error *err)
{
    motet_listener *l = *listener = motet_alloc(1, sizeof *l);
    if (!l) return MOTET_OUT_OF_MEMORY(err);
    l->model = model;
    l->trace = trace;
    l->mel = motet_mel_new(MOTET_MEL_BANDS);
    l->subsampled = motet_alloc(MOTET_LISTEN_ROWS, model->encoder.width * sizeof(float));
    l->encoded = motet_alloc(MOTET_LISTEN_ROWS, model->encoder.width * sizeof(float));
    l->projected = motet_alloc(MOTET_LISTEN_ROWS, model->backbone.width * sizeof(float));
    if (!l->mel || !l->subsampled || !l->encoded || !l->projected) return MOTET_OUT_OF_MEMORY(err);
    return motet_sequence_new(&model->encoder, model->encoder.context, &l->sequence, err); /* Its windows, only. */
}

void motet_listener_free(motet_listener *l)
{
    if (!l) return;
    motet_sequence_free(l->sequence);
    void *owned[] = {l->mel, l->subsampled, l->encoded, l->projected, l};
    for (size_t i = 0; i < MOTET_COUNT(owned); i++) motet_free(owned[i]);
}

/* x: [channels, mel, time] -> the same, with mel and time halved. ggml takes that layout as a permuted image. */
static tensor *depthwise(motet_graph *g, const motet_linear *conv, tensor *x)
{
    tensor *kernel = ggml_permute(g->ctx, ggml_reshape_4d(g->ctx, conv->weight, x->ne[0], 1, 3, 3), 3, 2, 0, 1);
    tensor *y = ggml_conv_2d_dw_direct(g->ctx, kernel, ggml_permute(g->ctx, x, 2, 0, 1, 3), 2, 2, 1, 1, 1, 1);
    return ggml_add(g->ctx, ggml_cont(g->ctx, ggml_permute(g->ctx, y, 1, 2, 0, 3)), conv->bias);
}

static motet_status build_subsampler(const motet_lfm3 *m, int n_frames, motet_graph **graph, motet_error *err)
{
    const motet_subsampler *s = &m->subsampler;
    const motet_stage *stage = m->encoder.stage;
    MOTET_TRY(motet_graph_new(stage->device, 256, sizeof(subsampler_ports), stage->exact, graph, err));
    motet_graph *g = *graph;
    subsampler_ports *ports = g->ports;
    ports->features = motet_graph_input(g, GGML_TYPE_F32, MOTET_MEL_BANDS, n_frames, 1);
    tensor *kernel = ggml_reshape_4d(g->ctx, s->first.weight, 3, 3, 1, s->first.weight->ne[1]);
    tensor *x = ggml_im2col(g->ctx, kernel, ports->features, 2, 2, 1, 1, 1, 1, true, GGML_TYPE_F32);
    x = ggml_silu(g->ctx, motet_op_linear(g, &s->first, x));
    for (int i = 0; i < 2; i++)
        x = ggml_silu(g->ctx, motet_op_linear(g, &s->pointwise[i], depthwise(g, &s->depthwise[i], x)));
    x = ggml_cont(g->ctx, ggml_transpose(g->ctx, x)); /* A row is each channel's bands in turn. */
    ports->rows =
        motet_graph_output(g, motet_op_linear(g, &s->out, ggml_reshape_2d(g->ctx, x, x->ne[0] * x->ne[1], x->ne[2])));
    return MOTET_OK;
}

motet_status motet_listener_weigh(const motet_lfm3 *m, motet_footprint *footprint, motet_error *err)
{
    motet_graph *g;
    MOTET_TRY(build_subsampler(m, CONTEXT_FRAMES + MOTET_LISTEN_ROWS * MOTET_FRAMES_PER_ROW, &g, err));
    MOTET_TRY(motet_graph_weigh(g, MOTET_PASSING, footprint, err));
    motet_stack_use use = {.n_sequences = 1, .capacity = (size_t)m->encoder.context, .n_rows = MOTET_LISTEN_ROWS};
    return motet_stack_weigh(&m->encoder, use, footprint, err);
}

/* A row reads the seven frames before its own, so later chunks bring the last row's frames along and drop that row. */
static motet_status subsample(motet_listener *l, int n_frames, int n_rows, motet_error *err)
{
    const motet_subsampler *s = &l->model->subsampler;
    const motet_stage *stage = l->model->encoder.stage;
    int n_context = motet_sequence_length(l->sequence) ? CONTEXT_FRAMES : 0;
    motet_graph_key key = {.owner = s, .shape = {n_context + n_frames}};
    motet_graph *g = motet_graph_find(stage->device, &key);
    if (!g) {
        MOTET_TRY(build_subsampler(l->model, n_context + n_frames, &g, err));
        MOTET_TRY(motet_graph_keep(g, &key, err));
    }
    const subsampler_ports *ports = g->ports;
    motet_graph_set(ports->features, l->features + (CONTEXT_FRAMES - n_context) * MOTET_MEL_BANDS);
    MOTET_TRY(motet_graph_run(g, err));
    ggml_backend_tensor_get(ports->rows, l->subsampled, n_context ? ports->rows->nb[1] : 0,
                            n_rows * ports->rows->nb[1]);
    memmove(l->features, l->features + n_frames * MOTET_MEL_BANDS, sizeof(float[CONTEXT_FRAMES * MOTET_MEL_BANDS]));
    return MOTET_OK;
}

static motet_status encode(motet_listener *l, int n_rows, motet_error *err)
{
    motet_lfm3 *m = l->model;
    motet_row rows[MOTET_LISTEN_ROWS];
    for (int i = 0; i < n_rows; i++)
        rows[i] = (motet_row){.sequence = l->sequence,
                              .embedding = l->subsampled + i * m->encoder.width,
                              .hidden = l->encoded + i * m->encoder.width,
                              .position = (int32_t)motet_sequence_length(l->sequence) + i};
    MOTET_TRY(motet_pass(&m->encoder, rows, n_rows, err));
    MOTET_TRY(motet_head_apply(&m->projector, l->encoded, n_rows, l->projected, err));
    size_t count = (size_t)n_rows * m->backbone.width;
    motet_trace_add(l->trace, (motet_trace_kind){"audio.rows", GGML_TYPE_F32, {m->backbone.width}, false}, l->projected,
                    count);
    return motet_check_finite(l->projected, count, "the audio encoder's rows", "weights", err);
}

size_t motet_chunk_samples(int n_rows)
{
    return (size_t)n_rows * MOTET_ROW_SAMPLES + OVERHANG;
}

motet_status motet_listener_hear(motet_listener *l, const float *samples, size_t n_samples, int n_rows,
                                 motet_chunk *chunk, motet_error *err)
{
    bool is_last = n_samples < motet_chunk_samples(n_rows), has_begun = motet_sequence_length(l->sequence);
    int n_frames = n_rows * MOTET_FRAMES_PER_ROW;
    if (is_last) /* Enough frames to cover every sample, the last padded with zeros. */
        n_frames = n_samples > OVERHANG ? (int)motet_ceil_div((int64_t)n_samples - OVERHANG, MOTET_MEL_HOP)
                                        : n_samples && !has_begun;
    *chunk = (motet_chunk){.rows = l->projected,
                           .n_rows = (int)motet_ceil_div(n_frames, MOTET_FRAMES_PER_ROW),
                           .n_used = is_last ? n_samples : (size_t)n_frames * MOTET_MEL_HOP,
                           .is_last = is_last};
    if (n_frames) {
        float *features = l->features + CONTEXT_FRAMES * MOTET_MEL_BANDS;
        motet_mel_compute(l->mel, samples, n_samples, n_frames, features);
        motet_trace_add(l->trace, (motet_trace_kind){"mel", GGML_TYPE_F32, {MOTET_MEL_BANDS}, false}, features,
                        (size_t)n_frames * MOTET_MEL_BANDS);
        MOTET_TRY(subsample(l, n_frames, chunk->n_rows, err));
        MOTET_TRY(encode(l, chunk->n_rows, err));
    }
    if (is_last) motet_sequence_clear(l->sequence);
    return MOTET_OK;
}

motet_status motet_listen_to_clip(motet_model *model, const float *samples, size_t n_samples, float **rows,
                                  size_t *n_rows, motet_error *err)
{
    motet_lfm3 *m = model->state;
    size_t row_bytes = m->backbone.width * sizeof(float);
    motet_listener *l = NULL;
    *rows = motet_alloc(n_samples / MOTET_ROW_SAMPLES + 1, row_bytes);
    motet_status status = *rows ? motet_listener_new(m, NULL, &l, err) : MOTET_OUT_OF_MEMORY(err);
    motet_chunk chunk = {0};
    for (size_t done = 0; status == MOTET_OK && !chunk.is_last; done += chunk.n_used) {
        status = motet_listener_hear(l, samples + done, n_samples - done, MOTET_LISTEN_ROWS, &chunk, err);
        memcpy(*rows + *n_rows * m->backbone.width, chunk.rows, chunk.n_rows * row_bytes);
        *n_rows += chunk.n_rows;
    }
    motet_listener_free(l);
    return status;
}
