/* A GGUF: as a source, as a tokenizer, and as a model that does a job. Zeros follow the input, so that a header is a
 * whole model. LFM3-Audio's backbone and its mmproj each get the sound other half. */
#include "fuzz.h"

#include "weights/gguf_keys.h"
#include "weights/source.h"

#include <string.h>

#define PATH "gguf/input.gguf"
#define BACKBONE PARITY "lfm3-audio/gguf/LFM3-Audio-Tiny-BF16.gguf"
#define PARTNER PARITY "lfm3-audio/gguf/mmproj-LFM3-Audio-Tiny-BF16.gguf"
enum { FILE_BYTES = 8 << 20, BLOCK_VALUES = 256 };

/* A tensor's bytes are promised to be there. */
static void read_last_values(const motet_stored *stored)
{
    float values[BLOCK_VALUES];
    if (!motet_type_has_floats(stored->type) || !stored->n_values) return;
    int64_t count = ggml_blck_size(stored->type);
    REQUIRE(count <= BLOCK_VALUES);
    REQUIRE(OK(motet_stored_read(stored, stored->n_values - count, count, values, &fuzz_error)));
}

static bool read_source(bool *is_partner)
{
    motet_source *source;
    motet_file *file;
    REQUIRE(OK(motet_source_new(PATH, &source, &fuzz_error)) && OK(motet_file_open(PATH, &file, &fuzz_error)));
    bool is_read = OK(motet_source_add_gguf(source, file, &fuzz_error));
    for (size_t i = 0; is_read && i < source->tensors.count; i++) read_last_values(&source->tensors.items[i]);
    *is_partner = is_read && same_text(motet_gguf_string(source->gguf, "general.architecture"), "clip");
    motet_source_free(source);
    return is_read;
}

static void tokenize(void)
{
    static const char text[] = "The caf\u00e9's 1234 bells\n<|im_end|>";
    motet_tokenizer *tokenizer;
    int32_t *ids = NULL;
    size_t n_ids;
    if (OK(motet_tokenizer_open(PATH, &tokenizer, &fuzz_error)))
        OK(motet_tokenize(tokenizer, text, strlen(text), MOTET_TOKENIZE_MARKERS, &ids, &n_ids, &fuzz_error));
    motet_free(ids);
    motet_tokenizer_close(tokenizer);
}

bool fuzz_gguf(const char *bytes, size_t n_bytes)
{
    bool is_partner;
    fuzz_link(PARTNER, "gguf/mmproj-input.gguf");
    fuzz_write(PATH, bytes, n_bytes, 0);
    read_source(&is_partner);
    fuzz_write(PATH, bytes, n_bytes, FILE_BYTES);
    if (!read_source(&is_partner)) return false;
    tokenize();

    /* Mostly in place, which leaves the most to the file. */
    static const char *const ways[][2] = {{"weights", "native"}, {"low-memory", "true"}, {"weights", "native"},
                                          {"pack", "true"},      {"weights", "native"},  {"weights", "q4_0"}};
    uint64_t choice = checksum(bytes, n_bytes) >> 8;
    const char *const *way = ways[choice / 2 % COUNT(ways)];
    motet_params *settings = fuzz_params("model", NULL);
    REQUIRE(OK(motet_params_set(settings, way[0], way[1], &fuzz_error)));
    if (is_partner) REQUIRE(OK(motet_params_set(settings, "codec", PATH, &fuzz_error)));
    motet_model *model;
    OK(motet_model_open(fuzz_engine(choice % 2), is_partner ? BACKBONE : PATH, settings, &model, &fuzz_error));
    motet_params_free(settings);
    return fuzz_use_and_close(model);
}
