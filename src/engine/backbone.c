/* The public way to a model's stacks, tables and heads. Sequences are in stack/sequence.c. */
#include "audio/mel.h"
#include "engine/engine.h"

#include <stdio.h>
#include <string.h>

typedef enum { STACK, TABLE, HEAD } part_kind;

static motet_status find_part(const motet_model *model, part_kind kind, const char *name, int index,
                              const motet_part **part, motet_error *err)
{
    static const char *const kinds[] = {"stack", "table", "head"};
    char known[256] = "";
    for (*part = model->parts.items; *part < model->parts.items + model->parts.count; ++*part) {
        const motet_part *p = *part;
        if (kind != (p->stack ? STACK : p->table ? TABLE : HEAD)) continue;
        if (name && strcmp(p->name, name) == 0 && p->index == index) return MOTET_OK;
        size_t used = strlen(known);
        if (p->index == 0) snprintf(known + used, sizeof known - used, "%s%s", used ? ", " : "", p->name);
    }
    return MOTET_FAIL(err, MOTET_BAD_INPUT, "this model has no %s \"%.40s\" with index %d; it has: %s", kinds[kind],
                      name ? name : "", index, known);
}

static motet_status hold(motet_model *model, motet_stage *stage, motet_error *err)
{
    bool *is_held = &model->is_held[stage - model->weights.plan.stages];
    if (!*is_held) MOTET_TRY(motet_weights_hold(&model->weights, stage, err));
    *is_held = true;
    return MOTET_OK;
}

int64_t motet_model_size(const motet_model *model, const char *name)
{
    const json_t *size = name ? json_object_get(model->sizes, name) : NULL;
    return size ? json_integer_value(size) : -1;
}

const motet_tokenizer *motet_model_tokenizer(const motet_model *model)
{
    return model->tokenizer;
}

void motet_model_add_stack(motet_model *model, motet_stack *stack, int input_width)
{
    motet_model_add_part(model, (motet_part){.name = stack->name, .stack = stack});
    const char *const facts[] = {"input_width", "width", "layers", "context"};
    const int sizes[] = {input_width, stack->width, stack->n_layers, stack->context};
    for (size_t i = 0; i < MOTET_COUNT(facts); i++) {
        char name[64];
        snprintf(name, sizeof name, "%s.%s", stack->name, facts[i]);
        motet_model_add_size(model, name, sizes[i]);
    }
}

motet_status motet_model_stack(motet_model *model, const char *name, motet_stack **stack, motet_error *err)
{
    *stack = NULL;
    const motet_part *part;
    MOTET_TRY(find_part(model, STACK, name, 0, &part, err));
    MOTET_TRY(hold(model, part->stack->stage, err));
    *stack = part->stack;
    return MOTET_OK;
}

motet_status motet_embed(const motet_table *table, const int32_t *ids, int n_ids, float *row, motet_error *err)
{
    int64_t share = table->n_rows / n_ids;
    memset(row, 0, table->width * sizeof *row);
    for (int i = 0; i < n_ids; i++) {
        if (ids[i] == -1 && n_ids > 1) continue;
        if (ids[i] < 0 || ids[i] >= share)
            return MOTET_FAIL(err, MOTET_BAD_INPUT, "the id %d is outside the table's 0 to %d", ids[i], (int)share - 1);
        MOTET_TRY(motet_table_add(table, i * share + ids[i], row, err));
    }
    return MOTET_OK;
}

motet_status motet_model_embed(motet_model *model, const char *table, const int32_t *ids, size_t n_rows, float *rows,
                               motet_error *err)
{
    const motet_part *part;
    MOTET_TRY(find_part(model, TABLE, table, 0, &part, err));
    for (size_t i = 0; i < n_rows; i++)
        MOTET_TRY(motet_embed(part->table, ids + i * part->n_ids, part->n_ids, rows + i * part->table->width, err));
    return MOTET_OK;
}

motet_status motet_model_head(motet_model *model, const char *head, int index, const float *inputs, size_t n_rows,
                              float *outputs, motet_error *err)
{
    const motet_part *part;
    MOTET_TRY(find_part(model, HEAD, head, index, &part, err));
    MOTET_TRY(hold(model, part->head->stage, err));
    return motet_head_apply(part->head, inputs, n_rows, outputs, err);
}

motet_status motet_model_encode_audio(motet_model *model, const float *samples, size_t n_samples, float **rows,
                                      size_t *n_rows, motet_error *err)
{
    *rows = NULL;
    *n_rows = 0;
    if (!model->family->encode_audio)
        return MOTET_FAIL(err, MOTET_BAD_INPUT, "%s does not listen; name a speech model", model->path);
    MOTET_TRY(motet_mel_check(samples, n_samples, 0, err));
    MOTET_TRY(hold(model, &model->weights.plan.stages[0], err));
    motet_status status = model->family->encode_audio(model, samples, n_samples, rows, n_rows, err);
    if (status == MOTET_OK) return status;
    motet_free(*rows);
    *rows = NULL;
    *n_rows = 0;
    return status;
}

static int32_t placeholder(const motet_model *model, const char *name)
{
    int32_t id = name ? motet_token_named(model->tokenizer, name) : -1;
    return id < 0 ? INT32_MIN : id;
}

motet_status motet_model_embed_prompt(motet_model *model, const int32_t *ids, size_t n_ids, const float *given_rows,
                                      size_t n_given_rows, const int32_t *frames, size_t n_frames, float *rows,
                                      motet_error *err)
{
    int32_t row_id = placeholder(model, model->family->row_placeholder),
            frame_id = placeholder(model, model->family->frame_placeholder);
    size_t n_row_places = 0, n_frame_places = 0, width = (size_t)motet_model_size(model, "backbone.input_width");
    for (size_t i = 0; i < n_ids; i++) {
        n_row_places += ids[i] == row_id;
        n_frame_places += ids[i] == frame_id;
    }
    if (n_row_places != n_given_rows || n_frame_places != n_frames)
        return MOTET_FAIL(err, MOTET_BAD_INPUT,
                          "the prompt has placeholders for %zu rows and %zu frames, and %zu and %zu were given",
                          n_row_places, n_frame_places, n_given_rows, n_frames);
    for (size_t i = 0; i < n_ids; i++, rows += width) {
        if (ids[i] == row_id) {
            memcpy(rows, given_rows, width * sizeof *rows);
            given_rows += width;
        } else if (ids[i] == frame_id) {
            MOTET_TRY(motet_model_embed(model, "audio", frames, 1, rows, err));
            frames += motet_model_size(model, "codebooks");
        } else {
            MOTET_TRY(motet_model_embed(model, "text", &ids[i], 1, rows, err));
        }
    }
    return MOTET_OK;
}

motet_status motet_stack_run(motet_stack *stack, const motet_row *rows, size_t n_rows, size_t row_bytes,
                             motet_error *err)
{
    /* When motet_row grows, the shorter rows of older programs get copied into full ones here. */
    if (row_bytes != sizeof *rows)
        return MOTET_FAIL(err, MOTET_BAD_INPUT, "row_bytes must be sizeof(motet_row), %zu in this release, not %zu",
                          sizeof *rows, row_bytes);
    return stack->input.linear.weight ? motet_pass_projected(stack, rows, n_rows, err)
                                      : motet_pass(stack, rows, n_rows, err);
}
