/* The estimator's shifts, scales and gates depend only on the step. So they are worked out on the host, once for all
 * windows, and their weights never reach the device. */
#include "models/heartmula/solver.h"

/* With sums side by side, which the compiler can make vectors of. */
static float dot(const float *a, const float *b, int64_t count)
{
    enum { LANES = 16 };
    float sums[LANES] = {0}, total = 0;
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES)
        for (int lane = 0; lane < LANES; lane++) sums[lane] += a[i + lane] * b[i + lane];
    for (; i < count; i++) total += a[i] * b[i];
    for (int lane = 0; lane < LANES; lane++) total += sums[lane];
    return total;
}

/* y = weight x + bias, for each step's row of x and y. `row` is scratch for one of the weight's. */
static motet_status apply(const motet_table *weight, const motet_table *bias, const float *x, int n_steps, float *row,
                          float *y, int64_t y_stride, motet_error *err)
{
    for (int step = 0; step < n_steps; step++) MOTET_TRY(motet_table_read(bias, 0, 1, y + step * y_stride, err));
    for (int64_t o = 0; o < weight->n_rows; o++) {
        MOTET_TRY(motet_table_read(weight, o, 1, row, err));
        for (int step = 0; step < n_steps; step++)
            y[step * y_stride + o] += dot(row, x + step * weight->width, weight->width);
    }
    return MOTET_OK;
}

/* Packs the rows, too. */
static void silu(const float *x, int64_t x_stride, int n_steps, int64_t width, float *y)
{
    for (int step = 0; step < n_steps; step++)
        for (int64_t i = 0; i < width; i++)
            y[step * width + i] = x[step * x_stride + i] / (1 + expf(-x[step * x_stride + i]));
}

static motet_status compute_times(const motet_flow_stage *s, int n_steps, float *x, float *row, float *times,
                                  motet_error *err)
{
    enum { HALF = MOTET_TIME_WIDTH / 2 };
    for (int step = 0; step < n_steps; step++) {
        for (int i = 0; i < HALF; i++) {
            double angle = 1000.0 * step / n_steps * pow(10000, -(double)i / HALF);
            x[step * MOTET_TIME_WIDTH + i] = (float)cos(angle);
            x[step * MOTET_TIME_WIDTH + HALF + i] = (float)sin(angle);
        }
    }
    int64_t width = s->stack.width, stride = MOTET_TIME_ROWS * width;
    float *embedding = times + MOTET_LAYER_ROWS * width;
    MOTET_TRY(apply(&s->time_in, &s->time_in_bias, x, n_steps, row, embedding, stride, err));
    silu(embedding, stride, n_steps, width, x);
    MOTET_TRY(apply(&s->time_out, &s->time_out_bias, x, n_steps, row, embedding, stride, err));
    silu(embedding, stride, n_steps, width, x);
    return apply(&s->modulation, &s->modulation_bias, x, n_steps, row, times, stride, err);
}

motet_status motet_flow_times(const motet_flow_stage *stage, int n_steps, float *times, motet_error *err)
{
    size_t widest = MOTET_MAX(stage->stack.width, MOTET_TIME_WIDTH);
    float *scratch = motet_alloc((n_steps + 1) * widest, sizeof(float));
    motet_status status =
        scratch ? compute_times(stage, n_steps, scratch + widest, scratch, times, err) : MOTET_OUT_OF_MEMORY(err);
    motet_free(scratch);
    return status;
}

/* `spare` is scratch for the gain. */
static motet_status fold_gain(const motet_table *gain, float *scale, float *spare, motet_error *err)
{
    MOTET_TRY(motet_table_read(gain, 0, 1, spare, err));
    for (int64_t i = 0; i < gain->width; i++) scale[i] = spare[i] * (1 + scale[i]);
    return MOTET_OK;
}

motet_status motet_flow_modulation(const motet_flow_stage *stage, const float *time, float *rows, motet_error *err)
{
    int64_t width = stage->stack.width, per_layer = MOTET_LAYER_ROWS * width;
    for (int layer = 0; layer < stage->stack.n_layers; layer++, rows += per_layer) {
        MOTET_TRY(motet_table_read(&stage->layers[layer].offsets, 0, MOTET_LAYER_ROWS, rows, err));
        for (int64_t i = 0; i < per_layer; i++) rows[i] += time[i];
        MOTET_TRY(fold_gain(&stage->layers[layer].attention_gain, rows + MOTET_SCALE * width, rows + per_layer, err));
        MOTET_TRY(fold_gain(&stage->layers[layer].ffn_gain, rows + MOTET_FFN_SCALE * width, rows + per_layer, err));
    }
    MOTET_TRY(motet_table_read(&stage->final_offsets, 0, 2, rows, err));
    const float *embedding = time + per_layer;
    for (int64_t i = 0; i < width; i++) {
        rows[MOTET_SHIFT * width + i] += embedding[i];
        rows[MOTET_SCALE * width + i] += 1 + embedding[i];
    }
    return MOTET_OK;
}
