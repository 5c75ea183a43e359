#include "image/overlay.h"

#include "image/labels.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const double fill_opacity = 0.42, shadow_opacity = 0.4, outlines_in_scale = 260;
enum { VECTOR_BYTES = 16 };

/* Outlines come from each pixel's nearness to the mask's edge: 255 on it, falling to 0 at `reach` pixels. */
struct overlay {
    picture *canvas;
    double radius, reach; /* Of the line, and of its shadow. */
    int margin, side;     /* A stamp is `side` pixels square, and reaches `margin` from its middle. */
    int stamp_stride;     /* Padded with zeros to whole vectors. */
    int spacing;          /* Between stamps: a wide line looks the same with fewer. */
    uint8_t *stamps[2];   /* Nearness to a point half a pixel left of the middle, and to one half a pixel above. */
    uint8_t *nearness;    /* [side][width + stamp_stride]: a ring of the rows that are not yet painted. */
    instance_label *labels;
    size_t n_labels;
};

/* A pixel becomes (pixel * keep + add) / 256. */
typedef struct {
    uint16_t keep, add[3];
} glaze;

static int least(int a, int b)
{
    return a < b ? a : b;
}

static int most(int a, int b)
{
    return a > b ? a : b;
}

static double within_unit(double value)
{
    return fmin(fmax(value, 0), 1);
}

overlay *overlay_new(picture *canvas)
{
    overlay *o = zeroed(1, sizeof *o);
    double scale = picture_scale(canvas);
    o->canvas = canvas;
    o->radius = fmax(scale / outlines_in_scale / 2, fmin(scale / 100, 0.8));
    o->reach = 2 * o->radius + fmin(o->radius, 0.8);
    o->margin = (int)ceil(o->reach) + 1, o->side = 2 * o->margin + 1;
    o->stamp_stride = (o->side + VECTOR_BYTES - 1) / VECTOR_BYTES * VECTOR_BYTES;
    o->spacing = most((int)sqrt(1.5 * o->radius), 1);
    o->nearness = zeroed((size_t)o->side, (size_t)canvas->width + (size_t)o->stamp_stride);
    for (int above = 0; above < 2; above++) {
        uint8_t *stamp = o->stamps[above] = zeroed((size_t)o->side, (size_t)o->stamp_stride);
        for (int y = -o->margin; y <= o->margin; y++, stamp += o->stamp_stride)
            for (int x = -o->margin; x <= o->margin; x++)
                stamp[x + o->margin] =
                    (uint8_t)lround(255 * within_unit(1 - hypot(x + 0.5 * !above, y + 0.5 * above) / o->reach));
    }
    return o;
}

void overlay_free(overlay *o)
{
    if (!o) return;
    for (size_t i = 0; i < o->n_labels; i++) free(o->labels[i].phrase);
    free(o->labels);
    free(o->nearness);
    free(o->stamps[0]);
    free(o->stamps[1]);
    free(o);
}

/* ---- Measuring a mask ---- */

static void find_bounds(const picture *canvas, const uint8_t *mask, instance_label *label)
{
    int left = canvas->width, right = 0, top = canvas->height, bottom = 0;
    for (int y = 0; y < canvas->height; y++) {
        const uint8_t *row = mask + (size_t)y * canvas->width, *first = memchr(row, 1, (size_t)canvas->width);
        if (!first) continue;
        int n_inside = 0, start = (int)(first - row), end = canvas->width;
        while (!row[end - 1]) end--;
        for (int x = start; x < end; x++) n_inside += row[x];
        if (!label->area) label->heart_x = start, label->heart_y = y; /* In case find_heart's grid misses it all. */
        label->area += n_inside;
        left = least(left, start), right = most(right, end), top = least(top, y), bottom = y + 1;
    }
    label->bounds = (pixel_box){left, top, right - left, bottom - top};
}

/* The point of a coarse grid that is furthest from the outside, with ties going to the middle. Unlike the centroid, it
 * lies on a ring or a crescent. */
static void find_heart(const picture *canvas, const uint8_t *mask, instance_label *label)
{
    enum { GRID = 64, STRAIGHT = 2, DIAGONAL = 3 };
    pixel_box box = label->bounds;
    int step = (most(box.width, box.height) + GRID - 1) / GRID;
    int n_across = most(box.width / step, 1), n_down = most(box.height / step, 1);
    int left = box.left + (box.width - (n_across - 1) * step) / 2,
        top = box.top + (box.height - (n_down - 1) * step) / 2;
    int depth[GRID + 2][GRID + 2] = {0};
    for (int y = 1; y <= n_down; y++)
        for (int x = 1; x <= n_across; x++)
            if (mask[(size_t)(top + (y - 1) * step) * canvas->width + left + (x - 1) * step])
                depth[y][x] = least(least(depth[y][x - 1], depth[y - 1][x]) + STRAIGHT,
                                    least(depth[y - 1][x - 1], depth[y - 1][x + 1]) + DIAGONAL);
    double best = -INFINITY;
    for (int y = n_down; y >= 1; y--) {
        for (int x = n_across; x >= 1; x--) {
            depth[y][x] = least(depth[y][x], least(least(depth[y][x + 1], depth[y + 1][x]) + STRAIGHT,
                                                   least(depth[y + 1][x + 1], depth[y + 1][x - 1]) + DIAGONAL));
            double merit = depth[y][x] - 0.1 * hypot(x - (n_across + 1) / 2.0, y - (n_down + 1) / 2.0);
            if (!depth[y][x] || merit <= best) continue;
            best = merit;
            label->heart_x = left + (x - 1) * step, label->heart_y = top + (y - 1) * step;
        }
    }
}

/* ---- Colours ---- */

/* Hues a golden angle apart never repeat, and neighbours differ most. They are taken in Oklab, where equal steps look
 * equal, at three lightnesses. */
static void choose_colour(size_t index, uint8_t colour[3])
{
    static const double lightness[] = {0.70, 0.68, 0.80}, chroma = 0.2, first_hue = 4.2, golden_angle = 2.39996323;
    static const double to_cones[3][2] = {{0.39634, 0.21580}, {-0.10556, -0.06385}, {-0.08948, -1.29149}};
    static const double to_rgb[3][3] = {
        {4.07674, -3.30771, 0.23097}, {-1.26844, 2.60976, -0.34132}, {-0.00420, -0.70342, 1.70761}};
    double hue = first_hue + golden_angle * (double)index, cones[3];
    for (int i = 0; i < 3; i++)
        cones[i] = pow(
            lightness[index % COUNT(lightness)] + chroma * (to_cones[i][0] * cos(hue) + to_cones[i][1] * sin(hue)), 3);
    for (int c = 0; c < 3; c++) {
        double linear = to_rgb[c][0] * cones[0] + to_rgb[c][1] * cones[1] + to_rgb[c][2] * cones[2];
        colour[c] = (uint8_t)lround(255 * pow(within_unit(linear), 1 / 2.2));
    }
}

/* The line lies over the fill inside the mask, and over a soft shadow outside it. */
static glaze mix_glaze(const overlay *o, const uint8_t colour[3], bool inside, int nearness)
{
    double distance = o->reach * (1 - nearness / 255.0);
    double line = nearness ? within_unit(o->radius + 0.5 - distance) : 0;
    double under = inside ? fill_opacity : shadow_opacity * within_unit((o->reach - distance) / (o->reach - o->radius));
    glaze g = {.keep = (uint16_t)(256 * (1 - under) * (1 - line))};
    for (int c = 0; c < 3; c++) {
        double fill = inside ? colour[c] * under : 0, pale = colour[c] + (255 - colour[c]) / 4.0;
        g.add[c] = (uint16_t)(256 * (fill * (1 - line) + pale * line) + 128);
    }
    return g;
}

/* ---- Painting a mask ---- */

/* Columns from -margin can be indexed, and rows from -margin asked for. */
static uint8_t *nearness_row(const overlay *o, int y)
{
    return o->nearness + (size_t)((y + o->side) % o->side) * (o->canvas->width + o->stamp_stride) + o->margin;
}

static void press_stamp(const overlay *o, const uint8_t *stamp, int x, int y)
{
    int stride = o->stamp_stride;
    for (int row = 0; row < o->side; row++, stamp += stride) {
        uint8_t *near = nearness_row(o, y - o->margin + row) + x - o->margin;
        for (int i = 0; i < stride; i++) near[i] = near[i] > stamp[i] ? near[i] : stamp[i];
    }
}

/* Wherever a pixel differs from the one to its left or above it. The picture's own border is no edge. */
static void mark_edges(const overlay *o, const uint8_t *mask, int y, int left, int right)
{
    const uint8_t *row = mask + (size_t)y * o->canvas->width, *above = y ? row - o->canvas->width : row;
    if (y % o->spacing == 0)
        for (int x = most(left, 1); x < right; x++)
            if (row[x] != row[x - 1]) press_stamp(o, o->stamps[0], x, y);
    for (int x = left; x < right; x += o->spacing)
        if (row[x] != above[x]) press_stamp(o, o->stamps[1], x, y);
}

static void paint_mask(const overlay *o, const uint8_t *mask, const instance_label *label)
{
    glaze glazes[2][256];
    for (int i = 0; i < 2 * 256; i++) glazes[i / 256][i % 256] = mix_glaze(o, label->colour, i / 256, i % 256);
    const picture *canvas = o->canvas;
    pixel_box box = label->bounds;
    int left = most(box.left - o->margin, 0), right = least(box.left + box.width + o->margin, canvas->width);
    int bottom = box.top + box.height;

    /* A row is painted once the edges within reach below it are marked. */
    for (int y = box.top - o->margin; y <= bottom + o->margin; y++) {
        if (y + o->margin <= least(bottom, canvas->height - 1)) mark_edges(o, mask, y + o->margin, left, right);
        uint8_t *near = nearness_row(o, y);
        if (y >= 0 && y < canvas->height) {
            const uint8_t *inside = mask + (size_t)y * canvas->width;
            uint8_t *pixels = canvas->pixels + (size_t)y * canvas->width * 3;
            for (int x = left; x < right; x++) {
                if (!inside[x] && !near[x]) continue;
                glaze g = glazes[inside[x] != 0][near[x]];
                for (int c = 0; c < 3; c++) pixels[3 * x + c] = (uint8_t)((pixels[3 * x + c] * g.keep + g.add[c]) >> 8);
            }
        }
        memset(near + left - o->margin, 0, (size_t)right - left + 2 * (size_t)o->margin);
    }
}

void overlay_add(overlay *o, const uint8_t *mask, int phrase_index, const char *phrase, double score)
{
    instance_label label = {.phrase_index = phrase_index, .score = score};
    find_bounds(o->canvas, mask, &label);
    if (!label.area) return;
    find_heart(o->canvas, mask, &label);
    choose_colour(o->n_labels, label.colour);
    paint_mask(o, mask, &label);
    label.phrase = format_text("%s", phrase);
    o->labels = array_with_room(o->labels, o->n_labels, sizeof *o->labels);
    o->labels[o->n_labels++] = label;
}

void overlay_finish(overlay *o)
{
    labels_paint(o->canvas, o->labels, o->n_labels);
}
