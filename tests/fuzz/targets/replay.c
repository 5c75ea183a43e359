/* A job that takes its choices from a file. The input is an object with the model's "family", a "job" (a "task" with
 * its parameters), and "tensors": by name, each one's "dtype", "shape" and "values", which repeat to fill it. */
#include "fuzz.h"

#include <math.h>

#define PATH "replay.safetensors"
enum { MOST_VALUES = 1 << 17 };

/* Among floats, what is not a number is NaN. */
static void add_value(buffer *data, const char *dtype, const json_t *value)
{
    int64_t whole = json_integer_value(value);
    if (same_text(dtype, "F32")) buffer_add(data, &(float){json_is_number(value) ? json_number_value(value) : NAN}, 4);
    else buffer_add(data, &whole, ends_with(dtype, "64") ? 8 : ends_with(dtype, "16") ? 2 : 4);
}

static json_t *add_tensor(buffer *data, const json_t *tensor)
{
    const char *dtype = member_text(tensor, "dtype") ? member_text(tensor, "dtype") : "I32";
    json_t *shape = json_object_get(tensor, "shape"), *values = json_object_get(tensor, "values"), *size;
    size_t start = data->n_bytes, n_given = json_array_size(values), axis;
    double n_values = 1;
    json_array_foreach (shape, axis, size) n_values *= json_number_value(size);
    for (size_t i = 0; n_values <= MOST_VALUES && (double)i < n_values; i++)
        add_value(data, dtype, json_array_get(values, n_given ? i % n_given : 0));
    return json_pack("{ss sO? s[II]}", "dtype", dtype, "shape", shape, "data_offsets", (json_int_t)start,
                     (json_int_t)data->n_bytes);
}

static void write_replay(json_t *tensors)
{
    const char *name;
    json_t *table = json_object(), *tensor;
    buffer data = {0};
    json_object_foreach (tensors, name, tensor) json_object_set_new(table, name, add_tensor(&data, tensor));
    fuzz_write_safetensors(PATH, table, buffer_text(&data), data.n_bytes, 0);
    buffer_free(&data);
    json_decref(table);
}

bool fuzz_replay(const char *bytes, size_t n_bytes)
{
    json_t *input = fuzz_next_json(&bytes, &n_bytes), *job = json_object_get(input, "job");
    motet_model *model = fuzz_model(member_text(input, "family"));
    motet_params *params = fuzz_params(member_text(job, "task"), job);
    bool is_well = model && params && OK(motet_params_set(params, "replay", PATH, &fuzz_error));
    if (is_well) write_replay(json_object_get(input, "tensors"));
    is_well = is_well && fuzz_job(model, member_text(job, "task"), params, FUZZ_STEPS);
    motet_params_free(params);
    json_decref(input);
    return is_well;
}
