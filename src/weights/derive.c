#include "weights/derive.h"

#include "compute/ops.h"

motet_status motet_inputs_load(const motet_recipe *recipe, motet_inputs *inputs, motet_error *err)
{
    *inputs = (motet_inputs){0};
    for (int i = 0; i < recipe->n_inputs; i++) {
        const motet_stored *stored = recipe->inputs[i];
        inputs->of[i] = motet_alloc(stored->n_values, sizeof(float));
        if (!inputs->of[i]) return MOTET_OUT_OF_MEMORY(err);
        MOTET_TRY(motet_stored_read(stored, 0, stored->n_values, inputs->of[i], err));
    }
    return MOTET_OK;
}

void motet_inputs_free(motet_inputs *inputs)
{
    for (int i = 0; i < MOTET_RECIPE_INPUTS; i++) motet_free(inputs->of[i]);
}

motet_status motet_product(motet_device *cpu, const float *weight, int64_t n_in, int64_t n_out, const float *x,
                           int64_t n_rows, float *y, motet_error *err)
{
    motet_graph *g;
    MOTET_TRY(motet_graph_new(cpu, 16, 0, true, &g, err));
    motet_linear linear = {.weight = motet_graph_input(g, GGML_TYPE_F32, n_in, n_out, 1)};
    tensor *rows = motet_graph_input(g, GGML_TYPE_F32, n_in, n_rows, 1);
    tensor *result = motet_graph_output(g, motet_op_linear(g, &linear, rows));
    motet_status status = motet_graph_finish(g, err);
    if (status == MOTET_OK) {
        motet_graph_set(linear.weight, weight);
        motet_graph_set(rows, x);
        status = motet_graph_run(g, err);
    }
    if (status == MOTET_OK) ggml_backend_tensor_get(result, y, 0, ggml_nbytes(result));
    motet_graph_free(g);
    return status;
}

void motet_transpose(const float *from, int64_t n_rows, int64_t width, float *to)
{
    enum { BAND = 16 }; /* Rows at a time, so that each write fills a cache line. */
    for (int64_t band = 0; band < n_rows; band += BAND)
        for (int64_t column = 0; column < width; column++)
            for (int64_t row = band; row < MOTET_MIN(band + BAND, n_rows); row++)
                to[column * n_rows + row] = from[row * width + column];
}

motet_status motet_make_repeated(const motet_recipe *recipe, motet_device *cpu, float *values, motet_error *err)
{
    (void)cpu;
    const motet_stored *stored = recipe->inputs[0];
    for (int64_t at = 0; at < recipe->width * recipe->n_rows; at += stored->n_values)
        MOTET_TRY(motet_stored_read(stored, 0, stored->n_values, values + at, err));
    return MOTET_OK;
}

motet_status motet_make_taps_first(const motet_recipe *recipe, motet_device *cpu, float *values, motet_error *err)
{
    (void)cpu;
    motet_inputs in;
    motet_status status = motet_inputs_load(recipe, &in, err);
    int64_t n_taps = (int64_t)recipe->args[0], width = recipe->width;
    for (int64_t row = 0; in.of[0] && status == MOTET_OK && row < recipe->n_rows; row++)
        motet_transpose(in.of[0] + row * width, width / n_taps, n_taps, values + row * width);
    motet_inputs_free(&in);
    return status;
}

motet_status motet_make_share(const motet_recipe *recipe, motet_device *cpu, float *values, motet_error *err)
{
    (void)cpu;
    int64_t count = recipe->width * recipe->n_rows;
    return motet_stored_read(recipe->inputs[0], (int64_t)recipe->args[0] * count, count, values, err);
}
