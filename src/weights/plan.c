#include "weights/plan.h"

#include "compute/ops.h"
#include "weights/packed.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

void motet_plan_fail(motet_plan *plan, motet_status status, const char *format, ...)
{
    if (plan->status != MOTET_OK) return;
    plan->status = status;
    va_list args;
    va_start(args, format);
    vsnprintf(plan->error.message, sizeof plan->error.message, format, args);
    va_end(args);
}

/* For tensors that are computed from a source that is otherwise taken as it is. */
static enum ggml_type commonest_type(const motet_source *source)
{
    int64_t n_values[GGML_TYPE_COUNT] = {0};
    enum ggml_type commonest = GGML_TYPE_F32;
    for (size_t i = 0; i < source->tensors.count; i++) {
        const motet_stored *stored = &source->tensors.items[i];
        if (!motet_type_has_floats(stored->type)) continue;
        n_values[stored->type] += stored->n_values;
        if (n_values[stored->type] > n_values[commonest]) commonest = stored->type;
    }
    return ggml_is_quantized(commonest) ? GGML_TYPE_Q8_0 : commonest;
}

motet_stage *motet_plan_stage(motet_plan *plan, int index, const char *setting, enum ggml_type fallback)
{
    motet_stage *stage = plan->stage = &plan->stages[index];
    bool is_native = setting ? strcmp(setting, "native") == 0 : plan->source->format != MOTET_FORMAT_FOLDER;
    stage->native = is_native && !plan->invented;
    stage->type = stage->native ? commonest_type(plan->source) : fallback;
    stage->exact = true;
    for (int type = 0; setting && type < GGML_TYPE_COUNT; type++)
        if (ggml_type_name(type) && strcasecmp(setting, ggml_type_name(type)) == 0) stage->type = type;
    return stage;
}

void motet_plan_scope(motet_plan *plan, const char *ours, const char *theirs)
{
    snprintf(plan->our_scope, sizeof plan->our_scope, "%s", ours);
    snprintf(plan->their_scope, sizeof plan->their_scope, "%s", theirs);
}

void motet_plan_scope_at(motet_plan *plan, const char *ours, const char *theirs, int index)
{
    snprintf(plan->our_scope, sizeof plan->our_scope, "%s%d.", ours, index);
    snprintf(plan->their_scope, sizeof plan->their_scope, "%s%d.", theirs, index);
}

static motet_stored *find(const motet_plan *plan, const char *scope, const char *name)
{
    char full[2 * sizeof plan->their_scope];
    snprintf(full, sizeof full, "%s%s", scope, name);
    return motet_source_tensor(plan->source, full);
}

static bool is_ours(const motet_plan *plan)
{
    return plan->source->format == MOTET_FORMAT_MOTET;
}

const motet_stored *motet_plan_peek(const motet_plan *plan, const char *name, const char *theirs)
{
    return is_ours(plan) ? find(plan, plan->our_scope, name) : find(plan, plan->their_scope, theirs);
}

/* Axes of size 1 are left out, because formats differ in which they keep. */
static const char *spell_shape(char text[192], const int64_t *shape, int n_dims)
{
    int length = 0;
    for (int i = 0; i < n_dims; i++)
        if (shape[i] != 1) length += snprintf(text + length, 24, "%s%" PRId64, length ? ", " : "", shape[i]);
    return length ? text : "1";
}

/* The file that a missing tensor would most likely be in, or beside. */
static const char *nearest_file(const motet_source *source, const char *scope)
{
    const char *path = source->path;
    size_t longest = 0;
    for (size_t i = 0; i < source->tensors.count; i++) {
        const motet_stored *stored = &source->tensors.items[i];
        size_t n = 0;
        while (scope[n] && scope[n] == stored->name[n]) n++;
        bool is_first_of_main_part = path == source->path && motet_own_name(stored->name) == stored->name;
        if (n > longest || is_first_of_main_part) path = stored->file->path;
        longest = MOTET_MAX(longest, n);
    }
    return path;
}

static motet_stored *find_needed(motet_plan *plan, const char *scope, const char *name)
{
    motet_stored *stored = find(plan, scope, name);
    if (!stored)
        motet_plan_fail(plan, MOTET_BAD_MODEL,
                        "%s: tensor %s%s is missing; the weights are incomplete, or not those of the config",
                        nearest_file(plan->source, scope), motet_own_name(scope), name);
    return stored;
}

void motet_plan_expect(motet_plan *plan, const char *theirs)
{
    if (plan->status == MOTET_OK && !plan->invented && !is_ours(plan)) find_needed(plan, plan->their_scope, theirs);
}

static void take(motet_plan *plan, motet_recipe *recipe, const char *scope, const char *name, const int64_t *shape,
                 int n_dims)
{
    if (plan->status != MOTET_OK || plan->invented || recipe == &plan->spare) return;
    motet_stored *stored = find_needed(plan, scope, name);
    if (!stored) return;
    char has[192], needs[192];
    if (!motet_type_has_floats(stored->type))
        motet_plan_fail(plan, MOTET_BAD_MODEL, "%s: tensor %s is not F32, F16, BF16 or one of ggml's quantised types",
                        stored->file->path, motet_own_name(stored->name));
    else if (strcmp(spell_shape(has, stored->shape, stored->n_dims), spell_shape(needs, shape, n_dims)) != 0)
        motet_plan_fail(plan, MOTET_BAD_MODEL,
                        "%s: tensor %s has shape [%s], and the config needs [%s]; are they of the same model?",
                        stored->file->path, motet_own_name(stored->name),
                        spell_shape(has, stored->shape, stored->n_dims), spell_shape(needs, shape, n_dims));
    if (plan->status != MOTET_OK) return;
    stored->used = true;
    recipe->inputs[recipe->n_inputs++] = stored;
}

void motet_plan_shaped_input(motet_plan *plan, motet_recipe *recipe, const char *theirs, const int64_t *shape,
                             int n_dims)
{
    /* Our own file holds the result, so its inputs are not needed. */
    if (!is_ours(plan)) take(plan, recipe, plan->their_scope, theirs, shape, n_dims);
}

void motet_plan_input(motet_plan *plan, motet_recipe *recipe, const char *theirs, int64_t d0, int64_t d1, int64_t d2)
{
    motet_plan_shaped_input(plan, recipe, theirs, (int64_t[]){d0, d1, d2}, 3);
}

static enum ggml_type choose_type(const motet_recipe *recipe, motet_precision precision)
{
    if (precision == MOTET_32_BITS) return GGML_TYPE_F32;
    bool is_kept = recipe->stage->native && !recipe->make && recipe->n_inputs;
    enum ggml_type type = is_kept ? recipe->inputs[0]->type : recipe->stage->type;
    if (precision == MOTET_16_BITS) return type == GGML_TYPE_F32 ? type : GGML_TYPE_F16;
    if (!ggml_is_quantized(type)) return type;
    if ((precision == MOTET_8_BITS && !is_kept) || recipe->width % ggml_blck_size(type)) type = GGML_TYPE_Q8_0;
    return recipe->width % ggml_blck_size(type) ? GGML_TYPE_F16 : type;
}

static motet_recipe *declare(motet_plan *plan, motet_recipe wanted, const char *name, const char *theirs,
                             motet_precision precision)
{
    if (plan->status == MOTET_OK && !MOTET_PUSH(plan->recipes, wanted))
        plan->status = MOTET_OUT_OF_MEMORY(&plan->error);
    if (plan->status != MOTET_OK) return &plan->spare;
    motet_recipe *recipe = &plan->recipes.items[plan->recipes.count - 1];
    int length = snprintf(recipe->name, sizeof recipe->name, "%s%s", plan->our_scope, name);
    GGML_ASSERT(length + sizeof MOTET_PACKED_ENDING <= GGML_MAX_NAME);
    recipe->stage = plan->stage;
    const int64_t shape[] = {recipe->n_rows, recipe->width, 1};
    if (is_ours(plan)) {
        recipe->make = NULL;
        take(plan, recipe, plan->our_scope, name, shape, 3);
    } else if (theirs) {
        take(plan, recipe, plan->their_scope, theirs, shape, 3);
    }
    recipe->type = choose_type(recipe, precision);
    plan->stage->exact &= recipe->type == GGML_TYPE_F32;
    return recipe;
}

motet_recipe *motet_plan_matrix(motet_plan *plan, tensor **slot, const char *name, const char *theirs, int64_t width,
                                int64_t n_rows, motet_precision precision)
{
    return declare(plan, (motet_recipe){.width = width, .n_rows = n_rows, .tensor = slot}, name, theirs, precision);
}

motet_recipe *motet_plan_vector(motet_plan *plan, tensor **slot, const char *name, const char *theirs, int64_t width)
{
    return motet_plan_matrix(plan, slot, name, theirs, width, 1, MOTET_32_BITS);
}

void motet_plan_table(motet_plan *plan, motet_table *table, const char *name, const char *theirs, int64_t width,
                      int64_t n_rows, motet_precision precision)
{
    motet_plan_matrix(plan, NULL, name, theirs, width, n_rows, precision)->table = table;
}

motet_recipe *motet_plan_derive(motet_plan *plan, tensor **slot, const char *name, int64_t width, int64_t n_rows,
                                motet_precision precision, motet_make_fn make)
{
    motet_recipe wanted = {.width = width, .n_rows = n_rows, .tensor = slot, .make = make};
    return declare(plan, wanted, name, NULL, precision);
}

static void refuse_spare(motet_plan *plan, const motet_stored *spare)
{
    motet_plan_fail(plan, MOTET_BAD_MODEL, "%s: the config has no place for tensor %s; are they of the same model?",
                    spare->file->path, motet_own_name(spare->name));
}

void motet_plan_ignore(motet_plan *plan, const char *prefix)
{
    for (size_t i = 0; i < plan->source->tensors.count; i++) {
        motet_stored *stored = &plan->source->tensors.items[i];
        stored->ignored |= strncmp(stored->name, prefix, strlen(prefix)) == 0;
    }
}

void motet_plan_exhaust(motet_plan *plan, const char *prefix, const char *except)
{
    for (size_t i = 0; i < plan->source->tensors.count; i++) {
        const motet_stored *stored = &plan->source->tensors.items[i];
        if (!stored->used && strncmp(stored->name, prefix, strlen(prefix)) == 0 && !strstr(stored->name, except))
            refuse_spare(plan, stored);
    }
}

static bool differ_only_in_numbers(const char *a, const char *b)
{
    for (;; a++, b++) {
        while (isdigit((unsigned char)*a)) a++;
        while (isdigit((unsigned char)*b)) b++;
        if (*a != *b || !*a) return *a == *b;
    }
}

motet_status motet_plan_finish(motet_plan *plan, motet_error *err)
{
    /* Checkpoints hold parts that we never run, so a spare tensor is fine. A spare layer means the wrong config. */
    const motet_stored *stored = plan->source->tensors.items;
    size_t count = plan->source->tensors.count;
    for (size_t spare = 0; spare < count && plan->status == MOTET_OK; spare++)
        for (size_t i = 0; i < count && !stored[spare].used && !stored[spare].ignored; i++)
            if (stored[i].used && differ_only_in_numbers(stored[spare].name, stored[i].name))
                refuse_spare(plan, &stored[spare]);
    if (plan->status != MOTET_OK && err) *err = plan->error;
    return plan->status;
}

static bool is_ready(const motet_recipe *recipe, const motet_stored *stored)
{
    return stored && stored->type == recipe->type && stored->n_values == recipe->width * recipe->n_rows &&
           stored->is_packed == recipe->is_packed && stored->offset % (stored->is_packed ? MOTET_LINE_BYTES : 32) == 0;
}

bool motet_plan_is_in_place(const motet_plan *plan)
{
    for (size_t i = 0; i < plan->recipes.count; i++) {
        const motet_recipe *recipe = &plan->recipes.items[i];
        if (recipe->make || !is_ready(recipe, recipe->inputs[0])) return false;
    }
    return plan->source->gguf && plan->source->files.count == 1;
}

void motet_plan_pack(motet_plan *plan)
{
    for (motet_recipe *r = plan->recipes.items; r < plan->recipes.items + plan->recipes.count; r++) {
        const motet_device *device = r->stage->device;
        r->is_packed = r->tensor && device && device->kernels && motet_is_quantised(motet_storage_of(r->type));
    }
}

bool motet_plan_switch(motet_plan *plan, motet_source *converted)
{
    motet_recipe *recipes = plan->recipes.items;
    for (size_t i = 0; i < plan->recipes.count; i++)
        if (!is_ready(&recipes[i], motet_source_tensor(converted, recipes[i].name))) return false;
    for (size_t i = 0; i < plan->recipes.count; i++) {
        recipes[i].make = NULL;
        motet_stored *stored = motet_source_tensor(converted, recipes[i].name);
        stored->used = true;
        recipes[i].inputs[0] = stored;
        recipes[i].n_inputs = 1;
    }
    motet_source_free(plan->source);
    plan->source = converted;
    return true;
}

size_t motet_recipe_bytes(const motet_recipe *recipe)
{
    return ggml_row_size(recipe->type, recipe->width) * (size_t)recipe->n_rows;
}

void motet_plan_clear(motet_plan *plan)
{
    motet_free(plan->recipes.items);
    motet_source_free(plan->source);
    *plan = (motet_plan){0};
}
