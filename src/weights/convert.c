#include "weights/convert.h"

#include "base/hash.h"
#include "base/random.h"
#include "compute/ops.h"
#include "weights/cache.h"
#include "weights/gguf_keys.h"
#include "weights/packed.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdatomic.h>
#include <stdio.h>

enum { CHUNK_VALUES = 1 << 22, CHECKED_WIDTH = 256 };

motet_status motet_plan_identity(const motet_plan *plan, char identity[MOTET_IDENTITY_BYTES], motet_error *err)
{
    const char *recorded = motet_gguf_string(plan->source->gguf, "motet.identity");
    if (recorded && strspn(recorded, "0123456789abcdef") == MOTET_IDENTITY_BYTES - 1) {
        snprintf(identity, MOTET_IDENTITY_BYTES, "%s", recorded);
        return MOTET_OK;
    }
    /* A sum over the start of each tensor, so that names, order and storage type do not count. */
    uint64_t sum = 0;
    for (size_t i = 0; i < plan->source->tensors.count; i++) {
        const motet_stored *stored = &plan->source->tensors.items[i];
        float start[CHECKED_WIDTH];
        int64_t count = MOTET_MIN(stored->n_values, CHECKED_WIDTH);
        if (!stored->used) continue;
        MOTET_TRY(motet_stored_read(stored, 0, count, start, err));
        sum += motet_hash(0, start, count * sizeof *start);
    }
    snprintf(identity, MOTET_IDENTITY_BYTES, "%016" PRIx64, sum);
    return MOTET_OK;
}

/* Some rows of a tensor on their way from a file or memory, through a check, to a new type. */
typedef struct {
    const motet_converter *converter;
    const char *what;
    double n_done, n_total; /* Values, for progress. */
    float *scratch;         /* [CHUNK_VALUES] */
    char *encoded;

    const motet_stored *origin; /* Read from, unless the values were made. */
    const float *made;
    enum ggml_type type;         /* GGML_TYPE_COUNT to check only. */
    const motet_kernels *packer; /* NULL to leave the rows in their order. */
    int64_t width, first_row, n_rows;
    atomic_int status;
    motet_error error;
} transfer;

/* From the start of a panel. The rows' floats are spent by now, so their place serves. */
static void pack_rows(const transfer *t, int64_t row, int64_t n_rows)
{
    size_t row_bytes = ggml_row_size(t->type, t->width);
    for (int64_t end = row + n_rows; t->packer && row + MOTET_PANEL_ROWS <= end; row += MOTET_PANEL_ROWS) {
        char *rows = t->encoded + row * row_bytes;
        motet_matrix from = {rows, row_bytes, MOTET_PANEL_ROWS, (int)t->width, motet_storage_of(t->type), false};
        t->packer->bytes.pack(t->scratch + row * t->width, &from, 0);
        memcpy(rows, t->scratch + row * t->width, MOTET_PANEL_ROWS * row_bytes);
    }
}

static motet_status transfer_rows(const transfer *t, int64_t row, int64_t n_rows, motet_error *err)
{
    int64_t at = (t->first_row + row) * t->width, count = n_rows * t->width;
    const float *values = t->made ? t->made + at : t->scratch + row * t->width;
    if (!t->made) MOTET_TRY(motet_stored_read(t->origin, at, count, t->scratch + row * t->width, err));

    /* Quantised types keep their scales in F16 too. */
    bool is_wide = t->type == GGML_TYPE_F32 || t->type == GGML_TYPE_BF16 || t->type == GGML_TYPE_COUNT;
    int n_broken = 0, n_large = 0;
    for (int64_t i = 0; i < count; i++) {
        n_broken += !(fabsf(values[i]) <= FLT_MAX);
        n_large += fabsf(values[i]) > 65504;
    }
    if (t->origin && (n_broken || (n_large && !is_wide)))
        return MOTET_FAIL(err, MOTET_BAD_MODEL, "%s: tensor %s %s values that are %s", t->origin->file->path,
                          motet_own_name(t->origin->name), t->made ? "leads to" : "holds",
                          n_broken ? "not finite; download it again" : "too large for 16 bits; use --weights f32");
    if (t->type == GGML_TYPE_COUNT) return MOTET_OK;

    char *encoded = t->encoded + row * ggml_row_size(t->type, t->width);
    if (t->origin && !t->made && t->origin->type == t->type) /* Quantising again would lose more. */
        MOTET_TRY(motet_stored_copy(t->origin, at, count, encoded, err));
    else ggml_quantize_chunk(t->type, values, encoded, 0, n_rows, t->width, NULL);
    pack_rows(t, row, n_rows);
    return MOTET_OK;
}

static void transfer_share(void *user, int thread, int n_threads)
{
    transfer *t = user;
    motet_span rows = motet_span_in_units((int)t->n_rows, MOTET_PANEL_ROWS, thread, n_threads);
    motet_error error;
    motet_status status =
        rows.end > rows.first ? transfer_rows(t, rows.first, rows.end - rows.first, &error) : MOTET_OK;
    int none = MOTET_OK;
    if (status != MOTET_OK && atomic_compare_exchange_strong(&t->status, &none, status)) t->error = error;
}

static motet_status transfer_all(transfer *t, int64_t n_rows, motet_file *file, uint64_t offset, motet_error *err)
{
    const motet_converter *c = t->converter;
    for (t->first_row = 0; t->first_row < n_rows; t->first_row += t->n_rows) {
        if (c->report && !c->report(c->user, t->what, t->n_done, t->n_total))
            return MOTET_FAIL(err, MOTET_CANCELLED, "cancelled");
        t->n_rows = MOTET_MIN(n_rows - t->first_row, CHUNK_VALUES / t->width / MOTET_PANEL_ROWS * MOTET_PANEL_ROWS);
        t->status = MOTET_OK;
        MOTET_TRY(motet_device_parallel(c->cpu, transfer_share, t, err));
        if (t->status != MOTET_OK) return MOTET_FAIL(err, (motet_status)t->status, "%s", t->error.message);
        t->n_done += (double)(t->n_rows * t->width);
        if (!file) continue;
        size_t row_bytes = ggml_row_size(t->type, t->width);
        MOTET_TRY(motet_file_write(file, offset + t->first_row * row_bytes, t->encoded, t->n_rows * row_bytes, err));
    }
    return MOTET_OK;
}

static motet_status transfer_begin(transfer *t, motet_error *err)
{
    t->scratch = motet_alloc(CHUNK_VALUES, 2 * sizeof(float));
    if (!t->scratch) return MOTET_OUT_OF_MEMORY(err);
    t->encoded = (char *)(t->scratch + CHUNK_VALUES);
    return MOTET_OK;
}

static motet_status transfer_end(transfer *t, motet_status status)
{
    const motet_converter *c = t->converter;
    if (status == MOTET_OK && c->report) c->report(c->user, t->what, t->n_total, t->n_total);
    motet_free(t->scratch);
    return status;
}

static motet_status check_tensor(transfer *t, const motet_stored *stored, motet_error *err)
{
    t->origin = stored;
    t->made = NULL;
    t->type = GGML_TYPE_COUNT;
    t->width = ggml_blck_size(stored->type);
    return transfer_all(t, stored->n_values / t->width, NULL, 0, err);
}

motet_status motet_plan_check(const motet_plan *plan, const motet_converter *converter, motet_error *err)
{
    const motet_stored *stored = plan->source->tensors.items;
    transfer t = {.converter = converter, .what = "checking"};
    for (size_t i = 0; i < plan->source->tensors.count; i++)
        t.n_total += stored[i].used ? (double)stored[i].n_values : 0;
    motet_status status = transfer_begin(&t, err);
    for (size_t i = 0; i < plan->source->tensors.count && status == MOTET_OK; i++)
        if (stored[i].used) status = check_tensor(&t, &stored[i], err);
    return transfer_end(&t, status);
}

/* Values that keep activations near 1, which is all that timing needs. */
static void invent_rows(transfer *t, const motet_recipe *recipe, int64_t n_rows, uint64_t seed)
{
    motet_random_normals((motet_draw){.seed = seed}, t->scratch, n_rows * recipe->width);
    for (int64_t i = 0; i < n_rows * recipe->width; i++)
        t->scratch[i] = recipe->n_rows > 1 ? t->scratch[i] / sqrtf((float)recipe->width) : 0.5F + 0.05F * t->scratch[i];
    ggml_quantize_chunk(recipe->type, t->scratch, t->encoded, 0, n_rows, recipe->width, NULL);
    pack_rows(t, 0, n_rows);
}

/* A few rows are made, and written many times. */
static motet_status write_invented(transfer *t, const motet_recipe *recipe, motet_file *file, uint64_t offset,
                                   motet_error *err)
{
    size_t row_bytes = ggml_row_size(recipe->type, recipe->width);
    for (int64_t row = 0, n_made = 0; row < recipe->n_rows; row += n_made) {
        int64_t count = MOTET_MIN(recipe->n_rows - row, 3 * MOTET_PANEL_ROWS);
        if (count != n_made) invent_rows(t, recipe, n_made = count, offset);
        MOTET_TRY(motet_file_write(file, offset + row * row_bytes, t->encoded, n_made * row_bytes, err));
    }
    return MOTET_OK;
}

static motet_status write_tensor(transfer *t, const motet_recipe *recipe, motet_file *file, uint64_t offset,
                                 motet_error *err)
{
    float *made = recipe->make ? motet_alloc(recipe->n_rows, recipe->width * sizeof(float)) : NULL;
    motet_status status = MOTET_OK;
    if (recipe->make) status = made ? recipe->make(recipe, t->converter->cpu, made, err) : MOTET_OUT_OF_MEMORY(err);
    t->origin = recipe->inputs[0];
    t->made = made;
    if (status == MOTET_OK) status = transfer_all(t, recipe->n_rows, file, offset, err);
    motet_free(made);
    /* If a computed tensor is not finite, name the input that made it so. */
    for (int i = 0; status == MOTET_BAD_MODEL && recipe->make && i < recipe->n_inputs; i++)
        MOTET_TRY(check_tensor(t, recipe->inputs[i], err));
    return status;
}

/* Tensors begin on cache lines. ggml takes an alignment only from a header that it reads. */
static struct gguf_context *new_header(void)
{
    char bytes[2 * MOTET_LINE_BYTES] = {0};
    struct gguf_context *first = gguf_init_empty();
    gguf_set_val_u32(first, GGUF_KEY_GENERAL_ALIGNMENT, MOTET_LINE_BYTES);
    gguf_get_meta_data(first, bytes);
    gguf_free(first);
    return gguf_init_from_buffer(bytes, sizeof bytes, (struct gguf_init_params){.no_alloc = true});
}

static motet_status describe(const motet_plan *plan, const motet_converter *converter, struct gguf_context *gguf,
                             motet_error *err)
{
    static const char *const outdated[] = {"general.file_type", "motet.is_packed", MOTET_KEY_SOURCE_FILES,
                                           MOTET_KEY_FILES_STAMP};
    const motet_source *source = plan->source;
    char text[256];
    /* llama.cpp's files keep their config and tokenizer in keys, so those come along. */
    if (source->format == MOTET_FORMAT_LLAMA_CPP || source->format == MOTET_FORMAT_MOTET) {
        gguf_set_kv(gguf, source->gguf);
        gguf_set_val_u32(gguf, GGUF_KEY_GENERAL_ALIGNMENT, MOTET_LINE_BYTES);
        for (size_t i = 0; i < MOTET_COUNT(outdated); i++) gguf_remove_key(gguf, outdated[i]);
    }
    if (converter->source_files.count) {
        gguf_set_arr_str(gguf, MOTET_KEY_SOURCE_FILES, (const char **)converter->source_files.items,
                         converter->source_files.count);
        gguf_set_val_u64(gguf, MOTET_KEY_FILES_STAMP, motet_source_files_stamp(source));
    }
    if (source->format == MOTET_FORMAT_LLAMA_CPP)
        gguf_set_val_str(gguf, "motet.architecture", motet_gguf_string(source->gguf, "general.architecture"));
    gguf_set_val_str(gguf, "general.architecture", "motet");
    gguf_set_val_u32(gguf, "motet.version", MOTET_GGUF_VERSION);
    gguf_set_val_str(gguf, "motet.family", converter->family);
    gguf_set_val_u64(gguf, "motet.source_stamp", motet_source_stamp(source));
    MOTET_TRY(motet_plan_identity(plan, text, err));
    gguf_set_val_str(gguf, "motet.identity", text);
    for (size_t i = 0; i < source->side_files.count; i++) {
        const motet_side_file *side = &source->side_files.items[i];
        snprintf(text, sizeof text, "motet.file.%s", side->key);
        if (side->n_bytes) gguf_set_arr_data(gguf, text, GGUF_TYPE_UINT8, side->bytes, side->n_bytes);
    }
    for (size_t i = 0; i < plan->recipes.count; i++) {
        const motet_recipe *recipe = &plan->recipes.items[i];
        if (recipe->width > CHUNK_VALUES / 64)
            return MOTET_FAIL(err, MOTET_BAD_MODEL, "%s: rows of %s pass the limit of %d values", source->path,
                              recipe->name, CHUNK_VALUES / 64);
        if (recipe->is_packed) gguf_set_val_bool(gguf, "motet.is_packed", true);
        size_t n_bytes = motet_recipe_bytes(recipe);
        tensor header = {.type = recipe->type, .ne = {recipe->width, recipe->n_rows, 1, 1}};
        memcpy(header.nb, (size_t[]){ggml_type_size(recipe->type), n_bytes / recipe->n_rows, n_bytes, n_bytes},
               sizeof header.nb);
        gguf_add_tensor(gguf,
                        ggml_format_name(&header, "%s%s", recipe->name, recipe->is_packed ? MOTET_PACKED_ENDING : ""));
    }
    return MOTET_OK;
}

static motet_status write_header(const motet_plan *plan, const struct gguf_context *gguf, motet_file *file,
                                 size_t *n_bytes, motet_error *err)
{
    *n_bytes = gguf_get_meta_size(gguf);
    int64_t last = gguf_get_n_tensors(gguf) - 1;
    uint64_t end =
        *n_bytes + gguf_get_tensor_offset(gguf, last) + GGML_PAD(gguf_get_tensor_size(gguf, last), MOTET_LINE_BYTES);
    /* An invented model has holes where a stage is left out. */
    MOTET_TRY(plan->invented ? motet_file_write(file, end, "", 1, err) : motet_file_reserve(file, end, err));
    void *header = motet_alloc(*n_bytes, 1);
    if (!header) return MOTET_OUT_OF_MEMORY(err);
    gguf_get_meta_data(gguf, header);
    motet_status status = motet_file_write(file, 0, header, *n_bytes, err);
    motet_free(header);
    return status;
}

motet_status motet_plan_write(const motet_plan *plan, const motet_converter *converter, motet_file *file,
                              motet_error *err)
{
    const motet_recipe *recipes = plan->recipes.items;
    transfer t = {.converter = converter, .what = "converting"};
    for (size_t i = 0; i < plan->recipes.count; i++) t.n_total += (double)(recipes[i].width * recipes[i].n_rows);
    uint64_t stamp = motet_source_stamp(plan->source);
    size_t data_offset = 0;
    struct gguf_context *gguf = new_header();
    motet_status status = gguf ? describe(plan, converter, gguf, err) : MOTET_OUT_OF_MEMORY(err);
    if (status == MOTET_OK) status = write_header(plan, gguf, file, &data_offset, err);
    if (status == MOTET_OK) status = transfer_begin(&t, err);
    for (size_t i = 0; i < plan->recipes.count && status == MOTET_OK; i++) {
        uint64_t offset = data_offset + gguf_get_tensor_offset(gguf, (int64_t)i);
        t.type = recipes[i].type;
        t.width = recipes[i].width;
        t.packer = recipes[i].is_packed ? recipes[i].stage->device->kernels : NULL;
        if (!plan->invented) status = write_tensor(&t, &recipes[i], file, offset, err);
        else if (recipes[i].stage->device) status = write_invented(&t, &recipes[i], file, offset, err);
    }
    gguf_free(gguf);
    if (status == MOTET_OK && motet_source_stamp(plan->source) != stamp)
        status = MOTET_FAIL(err, MOTET_IO, "%s changed while it was being converted; try again", plan->source->path);
    return transfer_end(&t, status);
}
