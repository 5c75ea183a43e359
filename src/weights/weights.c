#include "weights/weights.h"

#include "compute/ops.h"

enum { CHUNK = 2048 }; /* Values of a table's row that are read at once. */

static const motet_file *file_of(const motet_weights *weights)
{
    return weights->plan.source->files.items[0];
}

void motet_weights_declare(motet_weights *weights)
{
    motet_plan *plan = &weights->plan;
    for (size_t i = 0; i < plan->recipes.count; i++) {
        const motet_recipe *recipe = &plan->recipes.items[i];
        motet_stage *stage = recipe->stage;
        if (recipe->table) *recipe->table = (motet_table){.width = recipe->width, .n_rows = recipe->n_rows};
        if (!recipe->tensor) continue;
        if (!stage->tensors)
            stage->tensors =
                ggml_init((struct ggml_init_params){plan->recipes.count * ggml_tensor_overhead(), NULL, true});
        *recipe->tensor = ggml_new_tensor_2d(stage->tensors, recipe->type, recipe->width, recipe->n_rows);
        ggml_set_name(*recipe->tensor, recipe->name);
        if (recipe->is_packed) motet_mark_packed(*recipe->tensor);
        stage->n_bytes += motet_recipe_bytes(recipe);
    }
}

motet_status motet_weights_bind(motet_weights *weights, motet_error *err)
{
    const motet_plan *plan = &weights->plan;
    const void *mapped;
    MOTET_TRY(motet_file_map(file_of(weights), &mapped, err));
    weights->mapped = mapped;
    motet_weights_declare(weights);
    for (const motet_recipe *r = plan->recipes.items; r < plan->recipes.items + plan->recipes.count; r++)
        if (r->table) r->table->stored = *r->inputs[0];
    return MOTET_OK;
}

static void detach_tensors(motet_stage *stage)
{
    for (tensor *t = ggml_get_first_tensor(stage->tensors); t; t = ggml_get_next_tensor(stage->tensors, t))
        t->data = t->buffer = t->extra = NULL;
}

motet_status motet_weights_hold(motet_weights *weights, motet_stage *stage, motet_error *err)
{
    motet_device *device = stage->device;
    if (!stage->buffer) {
        size_t needed = ggml_backend_alloc_ctx_tensors_from_buft_size(stage->tensors, device->memory);
        if (motet_may_allocate(needed))
            stage->buffer = device->is_cpu
                                ? ggml_backend_cpu_buffer_from_ptr((void *)weights->mapped, file_of(weights)->n_bytes)
                                : ggml_backend_alloc_ctx_tensors_from_buft(stage->tensors, device->memory);
        if (!stage->buffer) {
            detach_tensors(stage); /* Some may point at a part that was allocated, then freed. */
            return motet_device_full(device, "the weights", needed, err);
        }
        ggml_backend_buffer_set_usage(stage->buffer, GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
        for (size_t i = 0; i < weights->plan.recipes.count; i++) {
            const motet_recipe *recipe = &weights->plan.recipes.items[i];
            if (recipe->stage != stage || !recipe->tensor) continue;
            const char *bytes = weights->mapped + recipe->inputs[0]->offset;
            size_t n_bytes = motet_recipe_bytes(recipe);
            if (!weights->is_lazy) motet_os_prefetch(bytes, n_bytes);
            if (device->is_cpu) {
                ggml_backend_tensor_alloc(stage->buffer, *recipe->tensor, (void *)bytes);
            } else {
                ggml_backend_tensor_set(*recipe->tensor, bytes, 0, n_bytes);
                motet_os_release(bytes, n_bytes);
            }
        }
        device->weight_bytes += stage->n_bytes;
    }
    stage->n_users++;
    return MOTET_OK;
}

static void unload(motet_weights *weights, motet_stage *stage)
{
    if (!stage->buffer) return;
    motet_graph_forget(stage->device, NULL);
    ggml_backend_buffer_free(stage->buffer);
    detach_tensors(stage);
    /* All of it: a stage that is still in use only has to fault its pages back in. */
    motet_os_release(weights->mapped, file_of(weights)->n_bytes);
    stage->device->weight_bytes -= stage->n_bytes;
    stage->buffer = NULL;
}

void motet_weights_shed(motet_weights *weights, motet_stage *stage)
{
    if (stage->n_users == 0) unload(weights, stage);
}

void motet_weights_drop(motet_weights *weights, motet_stage *stage)
{
    stage->n_users--;
    if (weights->low_memory) motet_weights_shed(weights, stage);
}

void motet_weights_clear(motet_weights *weights)
{
    for (int i = 0; i < MOTET_STAGES; i++) {
        unload(weights, &weights->plan.stages[i]);
        ggml_free(weights->plan.stages[i].tensors);
    }
    if (weights->mapped) motet_os_unmap(weights->mapped, file_of(weights)->n_bytes);
    motet_plan_clear(&weights->plan);
}

motet_status motet_table_read(const motet_table *table, int64_t first_row, int64_t n_rows, float *values,
                              motet_error *err)
{
    return motet_stored_read(&table->stored, first_row * table->width, n_rows * table->width, values, err);
}

motet_status motet_table_add(const motet_table *table, int64_t row, float *sum, motet_error *err)
{
    float values[CHUNK];
    for (int64_t done = 0; done < table->width; done += CHUNK) {
        int64_t count = MOTET_MIN(CHUNK, table->width - done);
        MOTET_TRY(motet_stored_read(&table->stored, row * table->width + done, count, values, err));
        for (int64_t i = 0; i < count; i++) sum[done + i] += values[i];
    }
    return MOTET_OK;
}
