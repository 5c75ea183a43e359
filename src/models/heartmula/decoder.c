#include "models/heartmula/decoder.h"

#include "stack/layer.h"

#include <string.h>

/* Each channel goes alone through the same mono network, so they are the batch. */
enum { CHANNELS = 2, MONO_WIDTH = MOTET_LATENT_WIDTH / CHANNELS, CPU_TILE = 24, GPU_TILE = 32 };

typedef struct {
    tensor *before, *latents, *samples;
} tile_ports;

struct motet_decoder {
    const motet_scalar *scalar;
    motet_stage *stage;
    motet_buffer buffer;
    tensor *histories[MOTET_SCALAR_CONVS]; /* NULL for one tap, and for the first, which reads the window itself. */
    float *staged, *samples;
};

int motet_decoder_tile(const motet_decoder *d)
{
    return d->stage->device->is_cpu ? CPU_TILE : GPU_TILE;
}

static void declare_histories(motet_decoder *d)
{
    const motet_scalar *scalar = d->scalar;
    motet_buffer_begin(&d->buffer, scalar->n_convs);
    for (int i = 1; i < scalar->n_convs; i++) {
        const motet_conv *conv = &scalar->convs[i].conv;
        if (conv->n_taps == 1) continue;
        d->histories[i] = ggml_new_tensor_3d(d->buffer.ctx, GGML_TYPE_F32, conv->linear.weight->ne[0] / conv->n_taps,
                                             (int64_t)(conv->n_taps - 1) * conv->dilation, CHANNELS);
    }
}

motet_status motet_decoder_new(const motet_scalar *scalar, motet_stage *stage, motet_decoder **decoder,
                               motet_error *err)
{
    motet_decoder *d = *decoder = motet_alloc(1, sizeof *d);
    if (!d) return MOTET_OUT_OF_MEMORY(err);
    d->scalar = scalar;
    d->stage = stage;
    size_t n_samples = (size_t)motet_decoder_tile(d) * MOTET_LATENT_SAMPLES * CHANNELS;
    d->staged = motet_alloc(n_samples, sizeof(float));
    d->samples = motet_alloc(n_samples, sizeof(float));
    if (!d->staged || !d->samples) return MOTET_OUT_OF_MEMORY(err);
    declare_histories(d);
    return motet_buffer_allocate(&d->buffer, stage->device, "the scalar decoder", err);
}

static motet_status build(const motet_decoder *d, int count, motet_graph **graph, motet_error *err)
{
    size_t max_nodes = 0;
    for (int i = 0; i < d->scalar->n_convs; i++) max_nodes += 32 + 8 * (size_t)d->scalar->convs[i].conv.n_taps;
    MOTET_TRY(motet_graph_new(d->stage->device, max_nodes, sizeof(tile_ports), d->stage->exact, graph, err));
    motet_graph *g = *graph;
    tile_ports *ports = g->ports;
    ports->before = motet_graph_input(g, GGML_TYPE_F32, MONO_WIDTH, 2 * (int64_t)d->scalar->n_ahead, CHANNELS);
    tensor *x = ports->latents = motet_graph_input(g, GGML_TYPE_F32, MONO_WIDTH, count, CHANNELS), *unit_input = NULL;
    for (int i = 0; i < d->scalar->n_convs; i++) {
        const motet_scalar_conv *c = &d->scalar->convs[i];
        if (c->opens_unit) unit_input = x;
        tensor *y =
            motet_op_conv(g, &c->conv, i ? d->histories[i] : ports->before, x, c->closes_unit ? unit_input : NULL);
        if (d->histories[i]) motet_op_carry(g, d->histories[i], x, y);
        x = c->unfold == 1 ? y : ggml_reshape_3d(g->ctx, y, y->ne[0] / c->unfold, y->ne[1] * c->unfold, CHANNELS);
    }
    ports->samples = motet_graph_output(g, x);
    return MOTET_OK;
}

motet_status motet_decoder_weigh(const motet_scalar *scalar, motet_stage *stage, motet_footprint *footprint,
                                 motet_error *err)
{
    motet_decoder sketch = {.scalar = scalar, .stage = stage};
    declare_histories(&sketch);
    footprint->held_bytes += motet_buffer_bytes(&sketch.buffer, stage->device);
    motet_graph *g;
    motet_status status = build(&sketch, motet_decoder_tile(&sketch), &g, err);
    if (status == MOTET_OK) status = motet_graph_weigh(g, MOTET_PASSING, footprint, err);
    motet_buffer_clear(&sketch.buffer);
    return status;
}

/* Fills an input with the window's latents from `first`, channel by channel, and zeros outside the window. */
static void set_latents(const motet_decoder *d, tensor *input, const float *latents, int n_latents, int first)
{
    float *to = d->staged;
    for (int channel = 0; channel < CHANNELS; channel++) {
        for (int at = first; at < first + input->ne[1]; at++, to += MONO_WIDTH) {
            if (at < 0 || at >= n_latents) memset(to, 0, MONO_WIDTH * sizeof *to);
            else memcpy(to, latents + (size_t)at * MOTET_LATENT_WIDTH + channel * MONO_WIDTH, MONO_WIDTH * sizeof *to);
        }
    }
    motet_graph_set(input, d->staged);
}

motet_status motet_decoder_run(motet_decoder *d, const float *latents, int n_latents, int first, int count,
                               float **samples, motet_error *err)
{
    motet_graph_key key = {.owner = d, .shape = {count}};
    motet_graph *g = motet_graph_find(d->stage->device, &key);
    if (!g) {
        MOTET_TRY(build(d, count, &g, err));
        MOTET_TRY(motet_graph_keep(g, &key, err));
    }
    /* The first convolution is centred: run as a causal one, it is fed latents from a little ahead. */
    const tile_ports *ports = g->ports;
    set_latents(d, ports->before, latents, n_latents, first - d->scalar->n_ahead);
    set_latents(d, ports->latents, latents, n_latents, first + d->scalar->n_ahead);
    MOTET_TRY(motet_graph_run(g, err));

    size_t n_frames = (size_t)count * MOTET_LATENT_SAMPLES;
    ggml_backend_tensor_get(ports->samples, d->staged, 0, ggml_nbytes(ports->samples));
    for (size_t i = 0; i < n_frames; i++)
        for (int channel = 0; channel < CHANNELS; channel++)
            d->samples[CHANNELS * i + channel] = d->staged[channel * n_frames + i];
    *samples = d->samples;
    return motet_check_finite(d->samples, CHANNELS * n_frames, "the scalar decoder's samples", "codec-weights", err);
}

size_t motet_decoder_state_bytes(const motet_decoder *d)
{
    return ggml_backend_buffer_get_size(d->buffer.memory);
}

void motet_decoder_save(const motet_decoder *d, void *state)
{
    for (int i = 0; i < d->scalar->n_convs; i++) {
        if (!d->histories[i]) continue;
        ggml_backend_tensor_get(d->histories[i], state, 0, ggml_nbytes(d->histories[i]));
        state = (char *)state + ggml_nbytes(d->histories[i]);
    }
}

void motet_decoder_restore(motet_decoder *d, const void *state)
{
    if (!state) ggml_backend_buffer_clear(d->buffer.memory, 0);
    for (int i = 0; state && i < d->scalar->n_convs; i++) {
        if (!d->histories[i]) continue;
        motet_graph_set(d->histories[i], state);
        state = (const char *)state + ggml_nbytes(d->histories[i]);
    }
}

void motet_decoder_free(motet_decoder *d)
{
    if (!d) return;
    motet_graph_forget(d->stage->device, d);
    motet_buffer_clear(&d->buffer);
    motet_free(d->staged);
    motet_free(d->samples);
    motet_free(d);
}
