/* A safetensors file, alone and as the weights of a small Llama. The input is the file; or its table as JSON and then
 * its first bytes, which zeros follow. A table with a "weight_map" is the index of shards instead. */
#include "fuzz.h"

#include "weights/source.h"

#include <stdlib.h>
#include <unistd.h>

#define FOLDER "safetensors"
#define WEIGHTS FOLDER "/model.safetensors"
#define INDEX WEIGHTS ".index.json"
enum { DATA_BYTES = 1 << 18 };

static void write_config(void)
{
    static const char config[] = "{\"model_type\": \"llama\", \"num_hidden_layers\": 1, \"hidden_size\": 32, "
                                 "\"intermediate_size\": 32, \"num_attention_heads\": 2, \"vocab_size\": 32}";
    fuzz_link(MOTET_TESTS_DIR "/fuzz/whisper/tokenizer.json", FOLDER "/tokenizer.json");
    fuzz_write(FOLDER "/config.json", config, sizeof config - 1, 0);
    fuzz_link(PARITY "text/models/qwen3/chat_template.jinja", FOLDER "/chat_template.jinja");
}

/* Its bytes are promised to be there. */
static void read_tensors(const motet_source *source)
{
    for (size_t i = 0; i < source->tensors.count; i++) {
        const motet_stored *stored = &source->tensors.items[i];
        if (!motet_type_has_floats(stored->type)) continue;
        float *values = zeroed((size_t)stored->n_values + 1, sizeof *values);
        REQUIRE(OK(motet_stored_read(stored, 0, stored->n_values, values, &fuzz_error)));
        free(values);
    }
}

static void write_input(const char *bytes, size_t n_bytes)
{
    json_t *table = fuzz_next_json(&bytes, &n_bytes);
    unlink(WEIGHTS);
    unlink(INDEX);
    if (!table) {
        fuzz_write(WEIGHTS, bytes, n_bytes, 0);
    } else if (json_object_get(table, "weight_map")) {
        json_t *shard = fuzz_next_json(&bytes, &n_bytes);
        if (!shard) shard = json_object();
        fuzz_write_safetensors(FOLDER "/shard", shard, bytes, n_bytes, DATA_BYTES);
        REQUIRE(json_dump_file(table, INDEX, 0) == 0);
        json_decref(shard);
    } else {
        fuzz_write_safetensors(WEIGHTS, table, bytes, n_bytes, DATA_BYTES);
    }
    json_decref(table);
}

bool fuzz_safetensors(const char *bytes, size_t n_bytes)
{
    if (access(FOLDER, F_OK) != 0) write_config();
    write_input(bytes, n_bytes);
    motet_source *source;
    REQUIRE(OK(motet_source_new(FOLDER, &source, &fuzz_error)));
    bool is_read = OK(motet_source_add_shards(source, FOLDER, "", &fuzz_error));
    if (is_read) read_tensors(source);
    motet_source_free(source);
    if (!is_read) return false;

    static const char *const types[] = {"native", "q8_0", "q4_0", "f16", "bf16", "f32"};
    motet_params *settings = fuzz_params("model", NULL);
    REQUIRE(OK(motet_params_set(settings, "weights", types[n_bytes % COUNT(types)], &fuzz_error)));
    char *facts;
    motet_model *model;
    OK(motet_model_inspect(fuzz_engine(false), FOLDER, settings, &facts, &fuzz_error));
    OK(motet_model_open(fuzz_engine(false), FOLDER, settings, &model, &fuzz_error));
    motet_free(facts);
    motet_params_free(settings);
    return fuzz_use_and_close(model);
}
