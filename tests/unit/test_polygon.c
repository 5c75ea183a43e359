/* Outlines and run lengths, on seeded masks that are dense with holes, islands and diagonal touches. */
#include "check.h"

#include "labels/polygon.h"
#include "labels/rle.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_SIDE = 20, N_MASKS = 600 };

typedef struct {
    int width, height;
    uint8_t pixels[MAX_SIDE * MAX_SIDE];
} small_mask;

/* Rings inside rings, under noise of any strength. */
static small_mask random_mask(uint64_t *seed)
{
    small_mask mask = {.width = test_between(seed, 1, MAX_SIDE)};
    mask.height = test_between(seed, 1, MAX_SIDE);
    int ring = test_between(seed, 1, 12), noise = test_between(seed, 0, 10);
    for (int i = 0; i < mask.width * mask.height; i++) {
        int dx = abs(i % mask.width - mask.width / 2), dy = abs(i / mask.width - mask.height / 2);
        mask.pixels[i] = (dx > dy ? dx : dy) / ring % 2 != (test_between(seed, 0, 9) < noise);
    }
    return mask;
}

/* How many times the polygon goes round a pixel's centre. */
static int winding(const polygon *piece, int column, int row)
{
    int x = column * POLYGON_UNITS + POLYGON_UNITS / 2, y = row * POLYGON_UNITS + POLYGON_UNITS / 2, turns = 0;
    for (size_t i = 0; i < piece->n_corners; i++) {
        corner a = piece->corners[i], b = piece->corners[(i + 1) % piece->n_corners];
        int side = (b.x - a.x) * (y - a.y) - (x - a.x) * (b.y - a.y);
        turns += (a.y <= y && b.y > y && side > 0) - (a.y > y && b.y <= y && side < 0);
    }
    return turns;
}

static void assert_draws(const outline *shape, const small_mask *mask)
{
    for (int i = 0; i < mask->width * mask->height; i++) {
        int n_covering = 0;
        for (size_t p = 0; p < shape->n_pieces; p++)
            n_covering += abs(winding(&shape->pieces[p], i % mask->width, i / mask->width));
        assert_int_equal(n_covering, mask->pixels[i]);
    }
}

/* No point is walked twice, and every one lies in a pixel of the mask. */
static void assert_simple_and_inside(const outline *shape, const small_mask *mask)
{
    bool walked[MAX_SIDE * POLYGON_UNITS][MAX_SIDE * POLYGON_UNITS] = {0};
    for (const polygon *piece = shape->pieces; piece < shape->pieces + shape->n_pieces; piece++) {
        for (size_t i = 0; i < piece->n_corners; i++) {
            corner at = piece->corners[i], end = piece->corners[(i + 1) % piece->n_corners];
            assert_true((at.x == end.x) != (at.y == end.y));
            for (; at.x != end.x || at.y != end.y;
                 at.x += (end.x > at.x) - (end.x < at.x), at.y += (end.y > at.y) - (end.y < at.y)) {
                assert_true(mask->pixels[at.y / POLYGON_UNITS * mask->width + at.x / POLYGON_UNITS]);
                assert_false(walked[at.y][at.x]);
                walked[at.y][at.x] = true;
            }
        }
    }
}

/* Returns whether there was a piece there. */
static bool erase_piece(small_mask *mask, int x, int y)
{
    if (x < 0 || y < 0 || x >= mask->width || y >= mask->height || !mask->pixels[y * mask->width + x]) return false;
    mask->pixels[y * mask->width + x] = 0;
    for (int side = -1; side <= 1; side += 2) erase_piece(mask, x + side, y), erase_piece(mask, x, y + side);
    return true;
}

static size_t count_pieces(small_mask mask)
{
    size_t count = 0;
    for (int i = 0; i < mask.width * mask.height; i++) count += erase_piece(&mask, i % mask.width, i / mask.width);
    return count;
}

static void polygons_draw_their_mask(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (int i = 0; i < N_MASKS; i++) {
        small_mask mask = random_mask(&seed);
        outline shape = outline_trace(mask.pixels, mask.width, mask.height);
        size_t n_pieces = count_pieces(mask);
        assert_int_equal(shape.n_pieces, n_pieces);
        if (n_pieces) assert_simple_and_inside(&shape, &mask);
        assert_draws(&shape, &mask);
        outline_join(&shape);
        assert_int_equal(shape.n_pieces, n_pieces > 0);
        assert_draws(&shape, &mask);
        outline_free(&shape);
    }
}

static void run_lengths_give_their_mask_back(void **state)
{
    (void)state;
    uint64_t seed = 2;
    for (int i = 0; i < N_MASKS; i++) {
        small_mask mask = random_mask(&seed), again;
        char *counts = rle_encode(mask.pixels, mask.width, mask.height);
        assert_true(rle_decode(counts, mask.width, mask.height, again.pixels));
        assert_memory_equal(again.pixels, mask.pixels, (size_t)(mask.width * mask.height));
        assert_false(rle_decode(counts, mask.width - 1, mask.height, again.pixels));
        counts[strlen(counts) - 1] = '\0';
        assert_false(rle_decode(counts, mask.width, mask.height, again.pixels));
        free(counts);
    }
}

static void damaged_run_lengths_are_refused(void **state)
{
    (void)state;
    static const char *const damaged[] = {"", "O5", "5", "4 ", "4\xff", "oooooooooooooooooooo0", "oooooo?"};
    uint8_t mask[4];
    for (size_t i = 0; i < COUNT(damaged); i++) assert_false(rle_decode(damaged[i], 2, 2, mask));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(polygons_draw_their_mask),
                                       cmocka_unit_test(run_lengths_give_their_mask_back),
                                       cmocka_unit_test(damaged_run_lengths_are_refused)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
