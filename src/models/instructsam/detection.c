#include "models/instructsam/detection.h"

#include "models/instructsam/maps.h"
#include "stack/layer.h"

enum { CENTRE_X, CENTRE_Y, BOX_WIDTH, BOX_HEIGHT, BOX_VALUES };

struct motet_detection {
    const motet_detector *d;
    tensor *const *maps;
    motet_buffer buffer;
    tensor *fused; /* [width, side * side]: the coarsest map, once it has attended to the phrase */

    int n_ids;
    float *phrase, *spare;    /* [MOTET_PHRASE_IDS][width], and twice that */
    float *queries, *outputs; /* [n_slots][width] */
    float *box_codes;         /* [n_slots][2 * width] */
    float *distances;         /* [2][n_slots][side][2]: from each column, then each row, to the box's two edges */
    float boxes[MOTET_MAX_SLOTS][BOX_VALUES];
};

/* The graphs here run once each. */
typedef struct {
    tensor *phrase, *queries, *box_codes, *distances[2];
    tensor *next_queries, *outputs, *box_changes, *logits;
} ports;

static void declare_fused(motet_detection *t)
{
    motet_buffer_begin(&t->buffer, 1);
    t->fused = ggml_new_tensor_2d(t->buffer.ctx, GGML_TYPE_F32, t->d->width, (int64_t)t->d->side * t->d->side);
}

motet_status motet_detection_new(const motet_detector *d, tensor *const *maps, motet_detection **detection,
                                 motet_error *err)
{
    motet_detection *t = *detection = motet_alloc(1, sizeof *t);
    size_t phrase_values = (size_t)MOTET_PHRASE_IDS * d->width, query_values = (size_t)d->n_slots * d->width;
    if (!t || !(t->phrase = motet_alloc(3 * phrase_values + 4 * query_values + 4 * (size_t)d->n_slots * d->side,
                                        sizeof(float))))
        return MOTET_OUT_OF_MEMORY(err);
    t->d = d;
    t->maps = maps;
    t->spare = t->phrase + phrase_values;
    t->queries = t->spare + 2 * phrase_values;
    t->outputs = t->queries + query_values;
    t->box_codes = t->outputs + query_values;
    t->distances = t->box_codes + 2 * query_values;
    declare_fused(t);
    return motet_buffer_allocate(&t->buffer, d->fusion.stage->device, "the detector", err);
}

void motet_detection_free(motet_detection *t)
{
    if (!t) return;
    motet_buffer_clear(&t->buffer);
    motet_free(t->phrase);
    motet_free(t);
}

/* ---- The graphs ---- */

static tensor *norm(motet_graph *g, const motet_detector *d, const motet_norm *weights, tensor *x)
{
    return motet_op_norm(g, MOTET_NORM_LAYER, d->fusion.epsilon, weights, x);
}

static tensor *mlp(motet_graph *g, const motet_mlp *weights, tensor *x)
{
    for (size_t i = 0; i < MOTET_COUNT(weights->layers) && weights->layers[i].weight; i++)
        x = motet_op_linear(g, &weights->layers[i], i ? ggml_relu(g->ctx, x) : x);
    return x;
}

static tensor *heads(motet_graph *g, const motet_linear *linear, int n_heads, tensor *x)
{
    return ggml_reshape_3d(g->ctx, motet_op_linear(g, linear, x), x->ne[0] / n_heads, n_heads, x->ne[1]);
}

/* `bias` is [keys, queries, heads], or NULL. */
static tensor *attend(motet_graph *g, const motet_projections *w, int n_heads, tensor *q, tensor *k, tensor *v,
                      tensor *bias)
{
    q = heads(g, &w->q, n_heads, q);
    k = heads(g, &w->k, n_heads, k);
    v = heads(g, &w->v, n_heads, v);
    return motet_op_linear(g, &w->out, bias ? motet_op_attend_biased(g, q, k, v, bias) : motet_op_attend(g, q, k, v));
}

static void build_fusion(motet_graph *g, const motet_detection *t, int layer)
{
    (void)layer;
    const motet_stack *stack = &t->d->fusion;
    const motet_layer_inputs in = {.memory = ((ports *)g->ports)->phrase, .query_offsets = t->d->places};
    tensor *x = ggml_reshape(g->ctx, t->maps[MOTET_FEATURE_MAPS - 1], t->fused);
    for (int i = 0; i < stack->n_layers; i++) x = motet_layer_build(g, stack, &stack->layers[i], &in, x);
    motet_graph_add(g, ggml_cpy(g->ctx, x, t->fused));
}

/* Draws each query towards its box: a term for a key's column, plus one for its row. */
static tensor *box_bias(motet_graph *g, const motet_detector *d, ports *p)
{
    tensor *terms[2];
    for (int axis = 0; axis < 2; axis++) {
        p->distances[axis] = motet_graph_input(g, GGML_TYPE_F32, 2, d->side, d->n_slots);
        tensor *by_head =
            ggml_cont(g->ctx, ggml_permute(g->ctx, mlp(g, &d->box_bias[axis], p->distances[axis]), 2, 0, 1, 3));
        terms[axis] =
            ggml_reshape_4d(g->ctx, by_head, axis ? 1 : d->side, axis ? d->side : 1, d->n_slots, d->n_query_heads);
    }
    tensor *sum =
        ggml_add(g->ctx, ggml_repeat_4d(g->ctx, terms[0], d->side, d->side, d->n_slots, d->n_query_heads), terms[1]);
    return ggml_reshape_3d(g->ctx, sum, (int64_t)d->side * d->side, d->n_slots, d->n_query_heads);
}

/* These norm last and move a box between layers, so they are not the one transformer's; they have ten rows. */
static void build_query_layer(motet_graph *g, const motet_detection *t, int layer)
{
    struct ggml_context *ctx = g->ctx;
    const motet_detector *d = t->d;
    const motet_query_layer *l = &d->query_layers[layer];
    ports *p = g->ports;
    p->box_codes = motet_graph_input(g, GGML_TYPE_F32, 2 * (int64_t)d->width, d->n_slots, 1);
    tensor *where = mlp(g, &d->box_code, p->box_codes), *q = p->queries, *placed = ggml_add(ctx, q, where);
    q = norm(g, d, &l->norms[0],
             ggml_add(ctx, q, attend(g, &l->among_queries, d->n_query_heads, placed, placed, q, NULL)));
    placed = ggml_add(ctx, q, where);
    q = norm(g, d, &l->norms[1],
             ggml_add(ctx, q, attend(g, &l->to_phrase, d->n_query_heads, placed, p->phrase, p->phrase, NULL)));
    placed = ggml_add(ctx, q, where);
    tensor *keys = ggml_add(ctx, t->fused, d->places);
    q = norm(g, d, &l->norms[2],
             ggml_add(ctx, q, attend(g, &l->to_image, d->n_query_heads, placed, keys, t->fused, box_bias(g, d, p))));
    p->next_queries = motet_graph_output(g, norm(g, d, &l->norms[3], ggml_add(ctx, q, mlp(g, &l->mlp, q))));
    p->outputs = motet_graph_output(g, norm(g, d, &d->query_norm, p->next_queries));
    p->box_changes = motet_graph_output(g, mlp(g, &d->box_change, p->outputs));
}

static void build_masks(motet_graph *g, const motet_detection *t, int layer)
{
    (void)layer;
    struct ggml_context *ctx = g->ctx;
    const motet_detector *d = t->d;
    ports *p = g->ports;
    tensor *x =
        attend(g, &d->mask_attention, d->n_mask_heads, norm(g, d, &d->mask_norm, t->fused), p->phrase, p->phrase, NULL);
    x = ggml_reshape_3d(ctx, ggml_add(ctx, x, t->fused), d->width, d->side, d->side);
    for (int i = 0; i < 2; i++) {
        x = motet_map_convolve(g, &d->mask_convs[i], ggml_add(ctx, motet_map_repeat(g, x), t->maps[1 - i]));
        x = ggml_relu(ctx, motet_map_group_norm(g, &d->group_norms[i], x));
    }
    /* A logit is a query's embedding times a projection of the pixel. Projecting the ten embeddings is far cheaper. */
    tensor *embeddings = mlp(g, &d->mask_embedder, p->queries);
    motet_linear per_query = {motet_op_linear(g, &d->instance_weights, embeddings),
                              ggml_reshape_1d(ctx, motet_op_linear(g, &d->instance_bias, embeddings), d->n_slots)};
    x = motet_op_linear(g, &per_query, ggml_reshape_2d(ctx, x, d->width, x->ne[1] * x->ne[2]));
    p->logits = motet_graph_output(g, ggml_cont(ctx, ggml_transpose(ctx, x)));
}

static void get(const tensor *output, float *values)
{
    if (output) ggml_backend_tensor_get(output, values, 0, ggml_nbytes(output));
}

typedef void (*builder)(motet_graph *g, const motet_detection *t, int layer);

static motet_status new_graph(const motet_detection *t, builder build, int layer, motet_graph **g, motet_error *err)
{
    const motet_detector *d = t->d;
    const motet_stage *stage = d->fusion.stage;
    MOTET_TRY(motet_graph_new(stage->device, (size_t)(d->fusion.n_layers + 3) * MOTET_LAYER_NODES, sizeof(ports),
                              stage->exact, g, err));
    ports *p = (*g)->ports;
    p->phrase = motet_graph_input(*g, GGML_TYPE_F32, d->width, t->n_ids, 1);
    p->queries = motet_graph_input(*g, GGML_TYPE_F32, d->width, d->n_slots, 1);
    build(*g, t, layer);
    return MOTET_OK;
}

motet_status motet_detection_weigh(const motet_detector *d, tensor *const *maps, motet_footprint *footprint,
                                   motet_error *err)
{
    static const builder builders[] = {build_fusion, build_query_layer, build_masks};
    motet_detection sketch = {.d = d, .maps = maps, .n_ids = MOTET_PHRASE_IDS};
    declare_fused(&sketch);
    footprint->held_bytes += motet_buffer_bytes(&sketch.buffer, d->fusion.stage->device);
    motet_status status = MOTET_OK;
    for (size_t i = 0; i < MOTET_COUNT(builders) && status == MOTET_OK; i++) {
        motet_graph *g;
        status = new_graph(&sketch, builders[i], 0, &g, err);
        if (status == MOTET_OK) status = motet_graph_weigh(g, MOTET_PASSING, footprint, err);
    }
    motet_buffer_clear(&sketch.buffer);
    return status;
}

/* `result` gets the graph's box changes or its logits, if it has either. */
static motet_status run_once(motet_detection *t, builder build, int layer, const float *queries, float *result,
                             motet_error *err)
{
    const motet_detector *d = t->d;
    motet_graph *g;
    MOTET_TRY(new_graph(t, build, layer, &g, err));
    const ports *p = g->ports;
    motet_status status = motet_graph_finish(g, err);
    if (status == MOTET_OK) {
        motet_graph_set(p->phrase, t->phrase);
        motet_graph_set(p->queries, queries);
        motet_graph_set(p->box_codes, t->box_codes);
        for (int axis = 0; axis < 2; axis++)
            motet_graph_set(p->distances[axis], t->distances + axis * 2 * d->n_slots * d->side);
        status = motet_graph_run(g, err);
    }
    if (status == MOTET_OK) {
        get(p->next_queries, t->queries);
        get(p->outputs, t->outputs);
        get(p->box_changes ? p->box_changes : p->logits, result);
    }
    motet_graph_free(g);
    return status;
}

/* ---- On the host ---- */

static float sigmoid(double x)
{
    return (float)(1 / (1 + exp(-x)));
}

static void describe_boxes(motet_detection *t)
{
    const motet_detector *d = t->d;
    static const int code_order[] = {CENTRE_Y, CENTRE_X, BOX_WIDTH, BOX_HEIGHT};
    float *code = t->box_codes, *distance = t->distances;
    for (int slot = 0; slot < d->n_slots; slot++)
        for (int i = 0; i < BOX_VALUES; i++, code += d->width / 2)
            motet_sine_code(t->boxes[slot][code_order[i]], d->width / 2, code);
    for (int axis = 0; axis < 2; axis++) {
        for (int slot = 0; slot < d->n_slots; slot++) {
            for (int i = 0; i < 2 * d->side; i++) {
                int cell = i / 2;
                double edge = t->boxes[slot][CENTRE_X + axis] + (i % 2 - 0.5) * t->boxes[slot][BOX_WIDTH + axis];
                double gap = (double)cell / d->side - edge;
                *distance++ = (float)copysign(log2(1 + 8 * fabs(gap)) / 3, gap);
            }
        }
    }
}

static motet_status refine_queries(motet_detection *t, motet_error *err)
{
    const motet_detector *d = t->d;
    float changes[MOTET_MAX_SLOTS][BOX_VALUES] = {{0}};
    MOTET_TRY(motet_table_read(&d->first_boxes, 0, d->n_slots, *changes, err));
    for (int layer = 0; layer < d->n_query_layers; layer++) {
        for (int slot = 0; slot < d->n_slots; slot++) {
            for (int i = 0; i < BOX_VALUES; i++) {
                double was = t->boxes[slot][i], odds = layer ? fmax(was, 1e-3) / fmax(1 - was, 1e-3) : 1;
                t->boxes[slot][i] = sigmoid(changes[slot][i] + log(odds));
            }
        }
        describe_boxes(t);
        MOTET_TRY(run_once(t, build_query_layer, layer, t->queries, *changes, err));
    }
    return MOTET_OK;
}

motet_status motet_detection_score(motet_detection *t, const float *states, const float *phrase, int n_ids,
                                   float *scores, motet_error *err)
{
    const motet_detector *d = t->d;
    int width = d->width;
    t->n_ids = n_ids;
    MOTET_TRY(motet_head_apply(&d->from_phrase, phrase, n_ids, t->phrase, err));
    MOTET_TRY(motet_head_apply(&d->from_queries, states, d->n_slots, t->queries, err));
    MOTET_TRY(run_once(t, build_fusion, 0, t->queries, NULL, err));
    MOTET_TRY(refine_queries(t, err));

    float *mixed = t->spare, *projected = t->spare + MOTET_PHRASE_IDS * width;
    MOTET_TRY(motet_head_apply(&d->phrase_mlp, t->phrase, n_ids, mixed, err));
    for (int i = 0; i < n_ids * width; i++) mixed[i] += t->phrase[i];
    MOTET_TRY(motet_head_apply(&d->phrase_score, mixed, n_ids, projected, err));
    MOTET_TRY(motet_head_apply(&d->query_score, t->outputs, d->n_slots, t->queries, err));
    for (int slot = 0; slot < d->n_slots; slot++) {
        double sum = 0; /* The query's product with the mean of the phrase's rows. */
        for (int i = 0; i < n_ids * width; i++) sum += (double)t->queries[slot * width + i % width] * projected[i];
        scores[slot] = isfinite(sum) ? sigmoid(fmin(fmax(sum / n_ids / sqrt(width), -12), 12)) : NAN;
    }
    return motet_check_finite(scores, d->n_slots, "the detector's scores", "weights", err);
}

motet_status motet_detection_masks(motet_detection *t, float *logits, motet_error *err)
{
    MOTET_TRY(run_once(t, build_masks, 0, t->outputs, logits, err));
    return motet_check_finite(logits, (size_t)t->d->n_slots * ggml_nrows(t->maps[0]), "the mask decoder's logits",
                              "weights", err);
}
