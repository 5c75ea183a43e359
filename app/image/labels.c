#include "image/labels.h"

#include "image/lettering.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { SMALLEST_EM = 11, EMS_IN_SCALE = 50, WIDEST_PHRASE_EMS = 18 };

typedef struct {
    picture *canvas;
    lettering *pen;
    int em, height, padding, gap; /* Of every chip, in pixels. */
    pixel_box *taken;             /* Chips, and masks that a chip would hide. */
    size_t n_taken;
} layout;

/* The phrase on the instance's colour, then the score on a darker shade of it. */
typedef struct {
    text_strip phrase, score;
    pixel_box box;
} chip;

double picture_scale(const picture *canvas)
{
    return fmin(sqrt((double)canvas->width * canvas->height), 2.0 * fmin(canvas->width, canvas->height));
}

/* ---- Placing ---- */

static int clamp(int value, int least, int most)
{
    return value < least ? least : value > most ? most : value;
}

static bool is_free(const layout *l, pixel_box a)
{
    for (const pixel_box *b = l->taken; b < l->taken + l->n_taken; b++)
        if (a.left < b->left + b->width + l->gap && b->left < a.left + a.width + l->gap &&
            a.top < b->top + b->height + l->gap && b->top < a.top + a.height + l->gap)
            return false;
    return true;
}

/* On a mask that has room for it; otherwise just above, or below at the top of the picture. */
static pixel_box ideal_place(const layout *l, const instance_label *label, int width)
{
    pixel_box box = {label->heart_x - width / 2, label->heart_y - l->height / 2, width, l->height};
    if (label->area >= 4 * (int64_t)width * l->height || label->bounds.height > 6 * l->height) return box;
    box.top = label->bounds.top - l->gap - l->height;
    if (box.top < 0) box.top = label->bounds.top + label->bounds.height + l->gap;
    return box;
}

/* The nearest free place has, on each axis, either the ideal position or one that touches something taken. */
static bool place(const layout *l, const instance_label *label, chip *c)
{
    int width = c->score.width + 2 * l->padding + (c->phrase.ink ? c->phrase.width + 2 * l->padding : 0);
    int spare_x = l->canvas->width - width, spare_y = l->canvas->height - l->height;
    if (spare_x < 0) return false;
    int margin_x = clamp(spare_x / 2, 0, l->gap), margin_y = clamp(spare_y / 2, 0, l->gap);
    pixel_box ideal = ideal_place(l, label, width), box = ideal;
    double nearest = INFINITY;
    for (size_t i = 0; i <= 2 * l->n_taken; i++) {
        const pixel_box *a = &l->taken[i / 2];
        box.top = i == 2 * l->n_taken ? ideal.top : i % 2 ? a->top + a->height + l->gap : a->top - l->gap - l->height;
        box.top = clamp(box.top, margin_y, spare_y - margin_y);
        for (size_t j = 0; j <= 2 * l->n_taken && abs(box.top - ideal.top) < nearest; j++) {
            const pixel_box *b = &l->taken[j / 2];
            box.left = j == 2 * l->n_taken ? ideal.left
                       : j % 2             ? b->left + b->width + l->gap
                                           : b->left - l->gap - width;
            box.left = clamp(box.left, margin_x, spare_x - margin_x);
            double distance = hypot(box.left - ideal.left, box.top - ideal.top);
            if (distance < nearest && is_free(l, box)) nearest = distance, c->box = box;
        }
    }
    return isfinite(nearest);
}

/* ---- Painting ---- */

static void blend(picture *canvas, int x, int y, const uint8_t colour[3], double opacity)
{
    if (opacity <= 0 || x < 0 || y < 0 || x >= canvas->width || y >= canvas->height) return;
    uint8_t *pixel = canvas->pixels + ((size_t)y * canvas->width + x) * 3;
    for (int c = 0; c < 3; c++) pixel[c] = (uint8_t)lround(pixel[c] + (colour[c] - pixel[c]) * fmin(opacity, 1));
}

static void paint_text(picture *canvas, const text_strip *text, int left, int top, const uint8_t colour[3])
{
    for (int y = 0; y < text->height; y++)
        for (int x = 0; x < text->width; x++)
            blend(canvas, left + x, top + y, colour, text->ink[(size_t)y * text->width + x] / 255.0);
}

/* From a pixel's centre to the edge of a box with round corners. Negative inside. */
static double distance_outside(pixel_box box, double radius, int x, int y)
{
    double across = fabs(x + 0.5 - box.left - box.width / 2.0) - box.width / 2.0 + radius;
    double down = fabs(y + 0.5 - box.top - box.height / 2.0) - box.height / 2.0 + radius;
    return hypot(fmax(across, 0), fmax(down, 0)) - radius;
}

static void paint_chip(const layout *l, const chip *c, const uint8_t colour[3])
{
    static const uint8_t black[3] = {0, 0, 0}, white[3] = {255, 255, 255};
    uint8_t light[3], dark[3];
    for (int i = 0; i < 3; i++) light[i] = (uint8_t)(colour[i] + (255 - colour[i]) / 4), dark[i] = colour[i] / 4;
    pixel_box box = c->box;
    int divide = box.left + box.width - c->score.width - 2 * l->padding;
    for (int y = box.top - l->gap; y < box.top + box.height + l->gap; y++) {
        for (int x = box.left - l->gap; x < box.left + box.width + l->gap; x++) {
            double outside = distance_outside(box, 0.35 * l->em, x, y), shadow = fmax(1 - outside / l->gap, 0);
            if (outside > -0.5) blend(l->canvas, x, y, black, 0.35 * shadow * shadow);
            blend(l->canvas, x, y, x < divide || !c->phrase.ink ? light : dark, 0.5 - outside);
        }
    }
    paint_text(l->canvas, &c->phrase, box.left + l->padding, box.top, black);
    paint_text(l->canvas, &c->score, divide + l->padding, box.top, c->phrase.ink ? white : black);
}

/* A thread from a chip that was pushed away, to its mask. */
static void paint_leader(const layout *l, const chip *c, const instance_label *label)
{
    pixel_box box = c->box, mask = label->bounds;
    int x0 = clamp(label->heart_x, box.left + l->padding, box.left + box.width - l->padding);
    int y0 = clamp(label->heart_y, box.top + l->padding, box.top + box.height - l->padding);
    if (distance_outside(mask, 0, x0, y0) < l->height) return;
    double dx = label->heart_x - x0, dy = label->heart_y - y0, radius = fmax(0.6, l->em / 18.0);
    int reach = (int)radius + 1;
    for (int y = y0 + (int)fmin(dy, 0) - reach; y <= y0 + (int)fmax(dy, 0) + reach; y++) {
        for (int x = x0 + (int)fmin(dx, 0) - reach; x <= x0 + (int)fmax(dx, 0) + reach; x++) {
            double side = (x - x0) * dy - (y - y0) * dx, squared = dx * dx + dy * dy;
            if (side * side < reach * reach * 2 * squared)
                blend(l->canvas, x, y, label->colour, radius + 0.5 - fabs(side) / sqrt(squared));
        }
    }
}

/* ---- All of them ---- */

/* Its box stays empty if there is no room. */
static chip make_chip(layout *l, const instance_label *label)
{
    char score[16], stand_in[16];
    snprintf(score, sizeof score, "%.2f", label->score);
    snprintf(stand_in, sizeof stand_in, "#%d", label->phrase_index + 1);
    chip c = {.score = lettering_draw(l->pen, score, WIDEST_PHRASE_EMS * l->em)};
    int room = clamp(l->canvas->width - c.score.width - 4 * l->padding - 2 * l->gap, 0, WIDEST_PHRASE_EMS * l->em);
    c.phrase = lettering_draw(l->pen, label->phrase, room);
    if (!c.phrase.ink) c.phrase = lettering_draw(l->pen, stand_in, room);
    if (!place(l, label, &c)) {
        free(c.phrase.ink);
        c.phrase = (text_strip){0};
        place(l, label, &c);
    }
    if (c.box.width) l->taken[l->n_taken++] = c.box;
    return c;
}

/* A small mask has fewer good places for its label, so it chooses first. */
static int compare_areas(const void *a, const void *b)
{
    const instance_label *x = a, *y = b;
    return (x->area > y->area) - (x->area < y->area);
}

void labels_paint(picture *canvas, instance_label *labels, size_t n_labels)
{
    int em = (int)fmax(SMALLEST_EM, round(picture_scale(canvas) / EMS_IN_SCALE));
    layout l = {.canvas = canvas, .em = em, .height = em * 8 / 5, .padding = em * 2 / 5, .gap = em / 4};
    if (!n_labels || canvas->height < l.height) return;
    l.pen = lettering_new(em, l.height);
    l.taken = zeroed(2 * n_labels + 1, sizeof *l.taken);
    chip *chips = zeroed(n_labels, sizeof *chips);

    qsort(labels, n_labels, sizeof *labels, compare_areas);
    for (size_t i = 0; i < n_labels; i++)
        if (labels[i].bounds.height <= 2 * l.height && labels[i].bounds.width <= 4 * l.height)
            l.taken[l.n_taken++] = labels[i].bounds;
    for (size_t i = 0; i < n_labels; i++) chips[i] = make_chip(&l, &labels[i]);
    for (size_t i = 0; i < n_labels; i++)
        if (chips[i].box.width) paint_leader(&l, &chips[i], &labels[i]);
    for (size_t i = 0; i < n_labels; i++) {
        if (chips[i].box.width) paint_chip(&l, &chips[i], labels[i].colour);
        free(chips[i].phrase.ink);
        free(chips[i].score.ink);
    }
    free(chips);
    free(l.taken);
    lettering_free(l.pen);
}
