#include "models/heartmula/solver.h"

#include "stack/layer.h"

#include <string.h>

enum { STAGES = 2, WIDTH = MOTET_LATENT_WIDTH };

typedef struct {
    tensor *entries, *context;
} setup_ports;

typedef struct {
    tensor *x, *positions, *modulation[STAGES], *velocity;
} step_ports;

struct motet_solver {
    const motet_flow *flow;
    int n_latents, n_steps, n_branches; /* The conditional branch comes first. */
    float guidance;
    motet_buffer buffer;
    tensor *fixed[STAGES]; /* [width, n_latents, n_branches]: what context and codes add to each stage's input */
    motet_graph *step_graph;

    float *times[STAGES], *modulation;
    bool has_times;
    float *x, *velocity, *context, *entries;
    int32_t *positions;
    motet_window window;
    int step, slice;
};

static motet_device *device_of(const motet_solver *s)
{
    return s->flow->stages[0].stack.stage->device;
}

static size_t modulation_rows(const motet_flow_stage *stage)
{
    return MOTET_LAYER_ROWS * (size_t)stage->stack.n_layers + 2;
}

static tensor *branch(motet_graph *g, tensor *x, int index)
{
    return ggml_view_2d(g->ctx, x, x->ne[0], x->ne[1], x->nb[1], index * x->nb[2]);
}

/* The unconditional branch has zeros for the codes, so it gets the context's term alone. */
static motet_status build_setup(const motet_solver *s, motet_graph **graph, motet_error *err)
{
    MOTET_TRY(motet_graph_new(device_of(s), 2 * (size_t)MOTET_LAYER_NODES, sizeof(setup_ports),
                              s->flow->stages->stack.stage->exact, graph, err));
    motet_graph *g = *graph;
    setup_ports *ports = g->ports;
    ports->entries = motet_graph_input(g, GGML_TYPE_F32, s->flow->codebooks->width, s->n_latents, 1);
    ports->context = motet_graph_input(g, GGML_TYPE_F32, WIDTH, s->n_latents, 1);
    tensor *codes = motet_op_linear(g, &s->flow->condition.linear, ports->entries);
    for (int i = 0; i < STAGES; i++) {
        const motet_flow_stage *stage = &s->flow->stages[i];
        tensor *without = motet_op_conv(g, &stage->from_context, NULL, ports->context, NULL);
        if (s->n_branches == 2) motet_graph_add(g, ggml_cpy(g->ctx, without, branch(g, s->fixed[i], 1)));
        tensor *with = motet_op_conv(g, &stage->from_codes, NULL, codes, without);
        motet_graph_add(g, ggml_cpy(g->ctx, with, branch(g, s->fixed[i], 0)));
    }
    return MOTET_OK;
}

static tensor *row_of(motet_graph *g, tensor *modulation, int layer, int row)
{
    return ggml_view_1d(g->ctx, modulation, modulation->ne[0], (layer * MOTET_LAYER_ROWS + row) * modulation->nb[1]);
}

/* Ordinary layers, whose norms and gains are rows of an input. */
static tensor *build_stage(motet_graph *g, const motet_stack *stack, tensor *positions, tensor *modulation, tensor *x)
{
    for (int i = 0; i < stack->n_layers; i++) {
        motet_layer layer = stack->layers[i];
        layer.mixer_norm = (motet_norm){row_of(g, modulation, i, MOTET_SCALE), row_of(g, modulation, i, MOTET_SHIFT)};
        layer.mixer_gain = row_of(g, modulation, i, MOTET_GATE);
        layer.ffn_norm =
            (motet_norm){row_of(g, modulation, i, MOTET_FFN_SCALE), row_of(g, modulation, i, MOTET_FFN_SHIFT)};
        layer.ffn_gain = row_of(g, modulation, i, MOTET_FFN_GATE);
        x = motet_layer_build(g, stack, &layer, &(motet_layer_inputs){.positions = positions}, x);
        motet_graph_cut(g, x);
    }
    motet_norm last = {row_of(g, modulation, stack->n_layers, MOTET_SCALE),
                       row_of(g, modulation, stack->n_layers, MOTET_SHIFT)};
    return motet_op_norm(g, MOTET_NORM_LAYER, stack->epsilon, &last, x);
}

static motet_status build_step(const motet_solver *s, motet_graph **graph, motet_error *err)
{
    size_t n_layers = (size_t)s->flow->stages[0].stack.n_layers + s->flow->stages[1].stack.n_layers;
    MOTET_TRY(motet_graph_new(device_of(s), (n_layers + 2) * MOTET_LAYER_NODES, sizeof(step_ports),
                              s->flow->stages->stack.stage->exact, graph, err));
    motet_graph *g = *graph;
    step_ports *ports = g->ports;
    ports->x = motet_graph_input(g, GGML_TYPE_F32, WIDTH, s->n_latents, 1);
    ports->positions = motet_graph_input(g, GGML_TYPE_I32, s->n_latents, 1, 1);
    tensor *h = NULL;
    for (int i = 0; i < STAGES; i++) {
        const motet_flow_stage *stage = &s->flow->stages[i];
        ports->modulation[i] =
            motet_graph_input(g, GGML_TYPE_F32, stage->stack.width, (int64_t)modulation_rows(stage), 1);
        tensor *in = ggml_add(g->ctx, s->fixed[i], motet_op_conv(g, &stage->from_x, NULL, ports->x, NULL));
        if (h) in = motet_op_conv(g, &stage->from_earlier, NULL, h, in);
        h = build_stage(g, &stage->stack, ports->positions, ports->modulation[i], in);
    }
    if (s->n_branches == 2) { /* The last map is affine, so guidance may come before it. */
        tensor *with = branch(g, h, 0), *without = branch(g, h, 1);
        h = ggml_add(g->ctx, ggml_scale(g->ctx, ggml_sub(g->ctx, with, without), s->guidance), without);
    }
    ports->velocity = motet_graph_output(g, motet_op_conv(g, &s->flow->out, NULL, h, NULL));
    return MOTET_OK;
}

/* With no memory yet. */
static motet_solver sketch(const motet_flow *flow, int n_latents, double guidance)
{
    motet_solver s = {
        .flow = flow, .n_latents = n_latents, .n_branches = guidance > 1 ? 2 : 1, .guidance = (float)guidance};
    motet_buffer_begin(&s.buffer, STAGES);
    for (int i = 0; i < STAGES; i++)
        s.fixed[i] =
            ggml_new_tensor_3d(s.buffer.ctx, GGML_TYPE_F32, flow->stages[i].stack.width, n_latents, s.n_branches);
    return s;
}

motet_status motet_solver_weigh(const motet_flow *flow, int n_latents, double guidance, motet_footprint *footprint,
                                motet_error *err)
{
    motet_solver s = sketch(flow, n_latents, guidance);
    footprint->held_bytes += motet_buffer_bytes(&s.buffer, device_of(&s));
    motet_graph *g;
    motet_status status = build_step(&s, &g, err);
    if (status == MOTET_OK) status = motet_graph_weigh(g, MOTET_HELD, footprint, err);
    if (status == MOTET_OK) status = build_setup(&s, &g, err);
    if (status == MOTET_OK) status = motet_graph_weigh(g, MOTET_PASSING, footprint, err);
    motet_buffer_clear(&s.buffer);
    return status;
}

static bool allocate_host(motet_solver *s)
{
    size_t n_modulation = 0;
    for (int i = 0; i < STAGES; i++) {
        const motet_flow_stage *stage = &s->flow->stages[i];
        s->times[i] = motet_alloc((size_t)s->n_steps * MOTET_TIME_ROWS * stage->stack.width, sizeof(float));
        n_modulation = MOTET_MAX(n_modulation, modulation_rows(stage) * stage->stack.width);
    }
    s->modulation = motet_alloc(n_modulation, sizeof(float));
    s->x = motet_alloc(s->n_latents, WIDTH * sizeof(float));
    s->velocity = motet_alloc(s->n_latents, WIDTH * sizeof(float));
    s->context = motet_alloc(s->n_latents, WIDTH * sizeof(float));
    s->entries = motet_alloc(s->n_latents, s->flow->codebooks->width * sizeof(float));
    s->positions = motet_alloc(s->n_latents, sizeof *s->positions);
    for (int i = 0; s->positions && i < s->n_latents; i++) s->positions[i] = i;
    return s->times[0] && s->times[1] && s->modulation && s->x && s->velocity && s->context && s->entries &&
           s->positions;
}

motet_status motet_solver_new(const motet_flow *flow, int n_latents, int n_steps, double guidance,
                              motet_solver **solver, motet_error *err)
{
    motet_solver *s = *solver = motet_alloc(1, sizeof *s);
    if (!s) return MOTET_OUT_OF_MEMORY(err);
    *s = sketch(flow, n_latents, guidance);
    s->n_steps = n_steps;
    if (!allocate_host(s)) return MOTET_OUT_OF_MEMORY(err);
    MOTET_TRY(motet_buffer_allocate(&s->buffer, device_of(s), "the codec's window", err));
    /* Its own, not a kept one: other graphs run between its slices, and the room is taken before any work. */
    MOTET_TRY(build_step(s, &s->step_graph, err));
    return motet_graph_finish(s->step_graph, err);
}

/* The reference pads a song with its own beginning, and attention reads that padding. */
static motet_status sum_entries(motet_solver *s, motet_error *err)
{
    const motet_flow *flow = s->flow;
    const motet_score *score = s->window.score;
    int64_t width = flow->codebooks->width;
    for (int latent = 0; latent < s->n_latents; latent++) {
        float *sum = s->entries + latent * width;
        if (latent % MOTET_LATENTS_PER_FRAME) {
            memcpy(sum, sum - width, width * sizeof *sum);
            continue;
        }
        int frame = (s->window.first_frame + latent / MOTET_LATENTS_PER_FRAME) % score->n_frames;
        memset(sum, 0, width * sizeof *sum);
        for (int book = 0; book < flow->n_codebooks; book++)
            MOTET_TRY(
                motet_table_add(&flow->codebooks[book], score->codes[frame * flow->n_codebooks + book], sum, err));
    }
    return MOTET_OK;
}

motet_status motet_solver_begin(motet_solver *s, motet_window window, motet_error *err)
{
    for (int i = 0; i < STAGES && !s->has_times; i++)
        MOTET_TRY(motet_flow_times(&s->flow->stages[i], s->n_steps, s->times[i], err));
    s->has_times = true;
    s->window = window;
    s->step = s->slice = 0;
    memcpy(s->x, window.noise, (size_t)s->n_latents * WIDTH * sizeof(float));
    memset(s->context, 0, (size_t)s->n_latents * WIDTH * sizeof(float));
    if (window.n_context) memcpy(s->context, window.context, (size_t)window.n_context * WIDTH * sizeof(float));
    MOTET_TRY(sum_entries(s, err));

    motet_graph *g;
    MOTET_TRY(build_setup(s, &g, err));
    motet_status status = motet_graph_finish(g, err);
    if (status == MOTET_OK) {
        const setup_ports *ports = g->ports;
        motet_graph_set(ports->entries, s->entries);
        motet_graph_set(ports->context, s->context);
        status = motet_graph_run(g, err);
    }
    motet_graph_free(g);
    return status;
}

static motet_status set_step_inputs(motet_solver *s, motet_error *err)
{
    const step_ports *ports = s->step_graph->ports;
    /* The rows with a context are held to the straight path from their noise to it. */
    float t = (float)s->step / (float)s->n_steps;
    for (int i = 0; i < s->window.n_context * WIDTH; i++)
        s->x[i] = (1 - (1 - 1e-6F) * t) * s->window.noise[i] + t * s->context[i];
    motet_graph_set(ports->x, s->x);
    motet_graph_set(ports->positions, s->positions);
    for (int i = 0; i < STAGES; i++) {
        const motet_flow_stage *stage = &s->flow->stages[i];
        const float *time = s->times[i] + (size_t)s->step * MOTET_TIME_ROWS * stage->stack.width;
        MOTET_TRY(motet_flow_modulation(stage, time, s->modulation, err));
        motet_graph_set(ports->modulation[i], s->modulation);
    }
    return MOTET_OK;
}

motet_status motet_solver_advance(motet_solver *s, motet_error *err)
{
    if (s->slice == 0) MOTET_TRY(set_step_inputs(s, err));
    MOTET_TRY(motet_graph_run_slice(s->step_graph, s->slice, err));
    if (++s->slice < motet_graph_n_slices(s->step_graph)) return MOTET_OK;
    s->slice = 0;

    const step_ports *ports = s->step_graph->ports;
    size_t count = (size_t)s->n_latents * WIDTH;
    ggml_backend_tensor_get(ports->velocity, s->velocity, 0, count * sizeof(float));
    for (size_t i = 0; i < count; i++) s->x[i] += s->velocity[i] / (float)s->n_steps;
    MOTET_TRY(motet_check_finite(s->x, count, "the flow transformer's latents", "codec-weights", err));
    if (++s->step < s->n_steps) return MOTET_OK;
    memcpy(s->x, s->context, (size_t)s->window.n_context * WIDTH * sizeof(float));
    return MOTET_DONE;
}

double motet_solver_progress(const motet_solver *s)
{
    return s->step + (double)s->slice / motet_graph_n_slices(s->step_graph);
}

const float *motet_solver_latents(const motet_solver *s)
{
    return s->x;
}

void motet_solver_free(motet_solver *s)
{
    if (!s) return;
    motet_graph_free(s->step_graph);
    motet_buffer_clear(&s->buffer);
    void *owned[] = {s->times[0], s->times[1], s->modulation, s->x, s->velocity,
                     s->context,  s->entries,  s->positions,  s};
    for (size_t i = 0; i < MOTET_COUNT(owned); i++) motet_free(owned[i]);
}
