#include "models/instructsam/towers.h"

#include "models/instructsam/maps.h"
#include "stack/layer.h"

#include <string.h>

enum { CHANNELS = 3, MERGED = 2 };

typedef struct {
    tensor *patches, *offsets, *axes[2], *raster_order;
    tensor *rows, *additions[MOTET_MAX_DEEPSTACK];
} tower_ports;

/* Patches go block by block, and row by row within a block: the blocks that Qwen merges, or SAM's windows. */
typedef struct {
    motet_extent grid;
    int block;
} patch_order;

typedef struct {
    int x, y;
} place;

static int n_patches(patch_order order)
{
    return order.grid.width * order.grid.height;
}

static place place_of(patch_order order, int index)
{
    int block = index / (order.block * order.block), inner = index % (order.block * order.block),
        across = order.grid.width / order.block;
    return (place){block % across * order.block + inner % order.block,
                   block / across * order.block + inner / order.block};
}

static motet_extent fit(motet_extent image, double unit, double least, double most)
{
    double width = image.width, height = image.height;
    double across = rint(width / unit), down = rint(height / unit); /* Ties go to even, as in Python. */
    if (across * down * unit * unit > most) {
        double excess = sqrt(width * height / most);
        across = fmax(1, floor(width / excess / unit));
        down = fmax(1, floor(height / excess / unit));
    } else if (across * down * unit * unit < least) {
        double lack = sqrt(least / (width * height));
        across = ceil(width * lack / unit);
        down = ceil(height * lack / unit);
    }
    return (motet_extent){(int)across, (int)down};
}

motet_extent motet_vision_extent(const motet_qwen_vision *vision, motet_extent image, int most_tokens)
{
    int unit = MERGED * vision->tower.patch_side;
    motet_extent blocks = fit(image, unit, vision->least_pixels, vision->most_pixels);
    if ((int64_t)blocks.width * blocks.height > most_tokens) {
        double most = (double)most_tokens * unit * unit;
        blocks = fit(image, unit, most, most);
        /* Rounding up, or a side of one block, may still leave too many. */
        int *longer = blocks.width > blocks.height ? &blocks.width : &blocks.height,
            shorter = MOTET_MIN(blocks.width, blocks.height);
        *longer = MOTET_MIN(*longer, most_tokens / shorter);
    }
    return (motet_extent){blocks.width * unit, blocks.height * unit};
}

static motet_status new_tower_graph(const motet_tower *tower, patch_order order, motet_graph **g, tensor **x,
                                    motet_error *err)
{
    const motet_stack *stack = &tower->stack;
    MOTET_TRY(motet_graph_new(stack->stage->device, (size_t)(stack->n_layers + 8) * MOTET_LAYER_NODES,
                              sizeof(tower_ports), stack->stage->exact, g, err));
    tower_ports *ports = (*g)->ports;
    ports->patches = motet_graph_input(*g, GGML_TYPE_F32, tower->patch.weight->ne[0], n_patches(order), 1);
    ports->offsets = motet_graph_input(*g, GGML_TYPE_F32, stack->width, n_patches(order), 1);
    for (int axis = 0; axis < 2; axis++)
        ports->axes[axis] = motet_graph_input(*g, GGML_TYPE_I32, n_patches(order), 1, 1);
    *x = ggml_add((*g)->ctx, motet_op_linear(*g, &tower->patch, ports->patches), ports->offsets);
    return MOTET_OK;
}

/* Writes a patch's row of the table of positions. */
typedef motet_status (*offset_fn)(const motet_tower *tower, patch_order order, place at, float *row, motet_error *err);

/* Sets the patches and their offsets, and gives *places, which is yours: every x, every y, and room for a third list.
 */
static motet_status set_patches(const motet_tower *tower, const tower_ports *ports, const uint8_t *pixels,
                                patch_order order, offset_fn offset_of, int32_t **places, motet_error *err)
{
    int side = tower->patch_side, count = n_patches(order);
    size_t line = (size_t)CHANNELS * side, patch_values = line * side, width = tower->stack.width;
    float *patches = motet_alloc(count * patch_values, sizeof(float)),
          *offsets = motet_alloc((count + 1) * width, sizeof(float));
    *places = motet_alloc(3 * (size_t)count, sizeof **places);
    motet_status status = patches && offsets && *places ? MOTET_OK : MOTET_OUT_OF_MEMORY(err);
    for (int i = 0; i < count && status == MOTET_OK; i++) {
        place at = place_of(order, i);
        (*places)[i] = at.x;
        (*places)[count + i] = at.y;
        for (size_t j = 0; j < patch_values; j++) {
            uint8_t level = pixels[((at.y * side + j / line) * order.grid.width + at.x) * line + j % line];
            patches[i * patch_values + j] = ((float)level - 127.5F) / 127.5F;
        }
        status = offset_of(tower, order, at, offsets + i * width, err);
    }
    if (status == MOTET_OK) {
        motet_graph_set(ports->patches, patches);
        motet_graph_set(ports->offsets, offsets);
    }
    motet_free(patches);
    motet_free(offsets);
    return status;
}

/* ---- Qwen3-VL's ---- */

/* Bilinear, with the table's corners on the image's. The row after this one is scratch. */
static motet_status interpolated_offset(const motet_tower *tower, patch_order order, place at, float *row,
                                        motet_error *err)
{
    int last = tower->positions_side - 1, width = tower->stack.width;
    double x = (double)at.x * last / (order.grid.width - 1), y = (double)at.y * last / (order.grid.height - 1);
    memset(row, 0, width * sizeof *row);
    for (int corner = 0; corner < 4; corner++) {
        int column = (int)x + corner % 2, line = (int)y + corner / 2;
        float share = (float)((1 - fabs(x - column)) * (1 - fabs(y - line)));
        MOTET_TRY(motet_table_read(&tower->positions, MOTET_MIN(line, last) * (last + 1) + MOTET_MIN(column, last), 1,
                                   row + width, err));
        for (int i = 0; i < width; i++) row[i] += share * row[width + i];
    }
    return MOTET_OK;
}

static tensor *merge(motet_graph *g, const motet_stack *stack, const motet_merger *merger, tensor *x)
{
    int64_t n_normed = merger->norm.gain->ne[0], n_joined = merger->up.weight->ne[0], count = ggml_nelements(x);
    x = motet_op_norm(g, MOTET_NORM_LAYER, stack->epsilon, &merger->norm,
                      ggml_reshape_2d(g->ctx, x, n_normed, count / n_normed));
    x = motet_op_linear(g, &merger->up, ggml_reshape_2d(g->ctx, x, n_joined, count / n_joined));
    return motet_graph_output(g, motet_op_linear(g, &merger->down, motet_op_activate(g, MOTET_GELU, NULL, x)));
}

static patch_order vision_order(const motet_tower *tower, motet_extent extent)
{
    return (patch_order){{extent.width / tower->patch_side, extent.height / tower->patch_side}, MERGED};
}

static motet_status build_vision(const motet_qwen_vision *vision, patch_order order, motet_graph **g, motet_error *err)
{
    const motet_tower *tower = &vision->tower;
    const motet_stack *stack = &tower->stack;
    tensor *x;
    MOTET_TRY(new_tower_graph(tower, order, g, &x, err));
    tower_ports *ports = (*g)->ports;
    const motet_layer_inputs in = {.positions = ports->axes[1], .second_positions = ports->axes[0]}; /* Rows first. */
    for (int i = 0, n_taken = 0; i < stack->n_layers; i++) {
        motet_graph_cut(*g, x = motet_layer_build(*g, stack, &stack->layers[i], &in, x));
        if (n_taken == vision->n_deepstack || vision->deepstack_layers[n_taken] != i) continue;
        ports->additions[n_taken] = merge(*g, stack, &vision->deepstack[n_taken], x);
        n_taken++;
    }
    ports->rows = merge(*g, stack, &vision->merger, x);
    return MOTET_OK;
}

motet_status motet_vision_weigh(const motet_qwen_vision *vision, motet_extent extent, motet_footprint *footprint,
                                motet_error *err)
{
    motet_graph *g;
    MOTET_TRY(build_vision(vision, vision_order(&vision->tower, extent), &g, err));
    return motet_graph_weigh(g, MOTET_PASSING, footprint, err);
}

motet_status motet_vision_graph(const motet_qwen_vision *vision, const uint8_t *pixels, motet_extent extent,
                                motet_graph **g, motet_error *err)
{
    const motet_tower *tower = &vision->tower;
    patch_order order = vision_order(tower, extent);
    MOTET_TRY(build_vision(vision, order, g, err));
    MOTET_TRY(motet_graph_finish(*g, err));
    const tower_ports *ports = (*g)->ports;
    int32_t *places;
    motet_status status = set_patches(tower, ports, pixels, order, interpolated_offset, &places, err);
    for (int axis = 0; axis < 2 && status == MOTET_OK; axis++)
        motet_graph_set(ports->axes[axis], places + axis * n_patches(order));
    motet_free(places);
    return status;
}

void motet_vision_results(const motet_qwen_vision *vision, const motet_graph *g, float *rows, float *additions)
{
    const tower_ports *ports = g->ports;
    size_t row_bytes = ports->rows->nb[1];
    ggml_backend_tensor_get(ports->rows, rows, 0, ggml_nbytes(ports->rows));
    for (int i = 0; i < vision->n_deepstack; i++)
        ggml_backend_tensor_get_2d(ports->additions[i], additions + i * ports->rows->ne[0], 0, row_bytes,
                                   ports->rows->ne[1], row_bytes, vision->n_deepstack * row_bytes);
}

/* ---- SAM 3's ---- */

static motet_status tiled_offset(const motet_tower *tower, patch_order order, place at, float *row, motet_error *err)
{
    (void)order;
    int side = tower->positions_side;
    return motet_table_read(&tower->positions, at.y % side * side + at.x % side, 1, row, err);
}

static void build_neck(motet_graph *g, const motet_sam_encoder *encoder, tensor *const *maps, tensor *image)
{
    for (int i = 0; i < MOTET_FEATURE_MAPS; i++) {
        const motet_neck_branch *branch = &encoder->neck[i];
        tensor *x = image;
        if (branch->doublings[0].weight) x = motet_map_double(g, &branch->doublings[0], x);
        if (branch->doublings[1].weight)
            x = motet_map_double(g, &branch->doublings[1], motet_op_activate(g, MOTET_GELU, NULL, x));
        x = motet_map_convolve(g, &branch->smooth, motet_op_linear(g, &branch->narrow, x));
        motet_graph_add(g, ggml_cpy(g->ctx, x, maps[i]));
    }
}

/* With patches in the order of their windows, a windowed layer is only a reshape. */
static patch_order encoder_order(const motet_sam_encoder *encoder)
{
    return (patch_order){{encoder->side, encoder->side}, encoder->window};
}

static motet_status build_encoder(const motet_sam_encoder *encoder, tensor *const *maps, motet_graph **g,
                                  motet_error *err)
{
    const motet_stack *stack = &encoder->tower.stack;
    patch_order order = encoder_order(encoder);
    int count = n_patches(order), per_window = encoder->window * encoder->window;
    tensor *x;
    MOTET_TRY(new_tower_graph(&encoder->tower, order, g, &x, err));
    struct ggml_context *ctx = (*g)->ctx;
    tower_ports *ports = (*g)->ports;
    x = motet_op_norm(*g, MOTET_NORM_LAYER, stack->epsilon, &encoder->first_norm, x);
    /* The first window's places are those within any window, and a layer takes as many as it has rows. */
    const motet_layer_inputs in = {.positions = ports->axes[0], .second_positions = ports->axes[1]};
    for (int i = 0; i < stack->n_layers; i++) {
        int n_seen = encoder->is_global[i] ? count : per_window;
        x = ggml_reshape_3d(ctx, x, stack->width, n_seen, count / n_seen);
        motet_graph_cut(*g, x = motet_layer_build(*g, stack, &stack->layers[i], &in, x));
    }
    ports->raster_order = motet_graph_input(*g, GGML_TYPE_I32, count, 1, 1);
    x = ggml_get_rows(ctx, ggml_reshape_2d(ctx, x, stack->width, count), ports->raster_order);
    build_neck(*g, encoder, maps, ggml_reshape_3d(ctx, x, stack->width, encoder->side, encoder->side));
    return MOTET_OK;
}

motet_status motet_encoder_weigh(const motet_sam_encoder *encoder, tensor *const maps[MOTET_FEATURE_MAPS],
                                 motet_footprint *footprint, motet_error *err)
{
    motet_graph *g;
    MOTET_TRY(build_encoder(encoder, maps, &g, err));
    return motet_graph_weigh(g, MOTET_PASSING, footprint, err);
}

motet_status motet_encoder_graph(const motet_sam_encoder *encoder, const uint8_t *pixels,
                                 tensor *const maps[MOTET_FEATURE_MAPS], motet_graph **g, motet_error *err)
{
    MOTET_TRY(build_encoder(encoder, maps, g, err));
    MOTET_TRY(motet_graph_finish(*g, err));
    const tower_ports *ports = (*g)->ports;
    patch_order order = encoder_order(encoder);
    int count = n_patches(order);
    int32_t *places;
    motet_status status = set_patches(&encoder->tower, ports, pixels, order, tiled_offset, &places, err);
    if (status == MOTET_OK) {
        int32_t *raster_order = places + 2 * count;
        for (int i = 0; i < count; i++) raster_order[places[count + i] * encoder->side + places[i]] = i;
        for (int axis = 0; axis < 2; axis++) motet_graph_set(ports->axes[axis], places + axis * count);
        motet_graph_set(ports->raster_order, raster_order);
    }
    motet_free(places);
    return status;
}
