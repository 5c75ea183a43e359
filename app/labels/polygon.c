#include "labels/polygon.h"

#include <stdlib.h>
#include <string.h>

enum { INSET = 1 };
enum { EAST, SOUTH, WEST, NORTH }; /* Each is a right turn from the last. */
static const int DX[] = {1, 0, -1, 0}, DY[] = {0, 1, 0, -1};

enum { INSIDE = 1, TOP_WALKED = 2, BOTTOM_WALKED = 4, SLIT_ON_LEFT = 8 };

/* The mask's cells, with an empty border. */
typedef struct {
    uint8_t *cells;
    ptrdiff_t stride, n_cells;
} grid;

static ptrdiff_t step(const grid *g, int heading)
{
    return DY[heading] * g->stride + DX[heading];
}

static bool is_blocked(const grid *g, ptrdiff_t at, int heading)
{
    ptrdiff_t next = at + step(g, heading);
    return !(g->cells[next] & INSIDE) || (DX[heading] && g->cells[heading == EAST ? next : at] & SLIT_ON_LEFT);
}

/* The corner of a cell that lies between two of its sides. */
static void add_corner(polygon *piece, const grid *g, ptrdiff_t at, int side, int other)
{
    enum { HALF = POLYGON_UNITS / 2 };
    if (!piece) return;
    piece->corners = array_with_room(piece->corners, piece->n_corners, sizeof *piece->corners);
    piece->corners[piece->n_corners++] =
        (corner){(int32_t)(at % g->stride) * POLYGON_UNITS - HALF + (HALF - INSET) * (DX[side] + DX[other]),
                 (int32_t)(at / g->stride) * POLYGON_UNITS - HALF + (HALF - INSET) * (DY[side] + DY[other])};
}

/* Goes round inside the mask with its edge on the left, and marks the way. `piece` gets the turns, or is NULL. */
static void walk(const grid *g, ptrdiff_t start, int first_heading, polygon *piece)
{
    ptrdiff_t at = start;
    int heading = first_heading;
    do {
        int right = (heading + 1) % 4, back = (heading + 2) % 4, left = (heading + 3) % 4;
        g->cells[at] |= heading == EAST ? TOP_WALKED : heading == WEST ? BOTTOM_WALKED : 0;
        if (is_blocked(g, at, heading)) {
            add_corner(piece, g, at, heading, left);
            heading = right;
            continue;
        }
        at += step(g, heading);
        if (is_blocked(g, at, left)) continue;
        add_corner(piece, g, at, back, left);
        at += step(g, left);
        heading = left;
    } while (at != start || heading != first_heading);
}

static bool has_unwalked(const grid *g, ptrdiff_t at, int side)
{
    return (g->cells[at] & (INSIDE | (side == NORTH ? TOP_WALKED : BOTTOM_WALKED))) == INSIDE &&
           is_blocked(g, at, side);
}

/* In reading order, a piece is first met at a cell's top, and a hole at the bottom of the cell over it. A slit goes up
 * from there to the outside or to a higher hole, so that slits never cut a piece in two. */
static void slit_holes(const grid *g)
{
    for (ptrdiff_t at = 0; at < g->n_cells; at++) {
        if (has_unwalked(g, at, NORTH)) walk(g, at, EAST, NULL);
        if (!has_unwalked(g, at, SOUTH)) continue;
        walk(g, at, WEST, NULL);
        for (ptrdiff_t up = at; g->cells[up] & g->cells[up - 1] & INSIDE; up -= g->stride) g->cells[up] |= SLIT_ON_LEFT;
    }
    for (ptrdiff_t at = 0; at < g->n_cells; at++) g->cells[at] &= INSIDE | SLIT_ON_LEFT;
}

outline outline_trace(const uint8_t *mask, int width, int height)
{
    grid g = {.stride = width + 2, .n_cells = (ptrdiff_t)(width + 2) * (height + 2)};
    g.cells = zeroed((size_t)g.n_cells, 1);
    for (int y = 0; y < height; y++) memcpy(g.cells + (y + 1) * g.stride + 1, mask + (size_t)y * width, (size_t)width);
    slit_holes(&g);
    outline shape = {0};
    for (ptrdiff_t at = 0; at < g.n_cells; at++) {
        if (!has_unwalked(&g, at, NORTH)) continue;
        shape.pieces = array_with_room(shape.pieces, shape.n_pieces, sizeof *shape.pieces);
        shape.pieces[shape.n_pieces] = (polygon){0};
        walk(&g, at, EAST, &shape.pieces[shape.n_pieces++]);
    }
    free(g.cells);
    return shape;
}

static size_t nearest_corner(const polygon *piece, corner to)
{
    size_t nearest = 0;
    int32_t least = INT32_MAX;
    for (size_t i = 0; i < piece->n_corners; i++) {
        int32_t distance = abs(piece->corners[i].x - to.x) + abs(piece->corners[i].y - to.y);
        if (distance < least) least = distance, nearest = i;
    }
    return nearest;
}

/* Bridges are kept short, since a tool that paints outlines shows them as lines. */
static void bridge(polygon *whole, const polygon *piece)
{
    size_t entry = nearest_corner(piece, whole->corners[nearest_corner(whole, piece->corners[0])]);
    size_t from = nearest_corner(whole, piece->corners[entry]), n_added = piece->n_corners + 2;
    whole->corners = allocated(realloc(whole->corners, (whole->n_corners + n_added) * sizeof *whole->corners));
    corner *fork = whole->corners + from;
    memmove(fork + n_added, fork, (whole->n_corners - from) * sizeof *fork);
    for (size_t i = 0; i <= piece->n_corners; i++) fork[1 + i] = piece->corners[(entry + i) % piece->n_corners];
    whole->n_corners += n_added;
}

void outline_join(outline *shape)
{
    for (size_t i = 1; i < shape->n_pieces; i++) {
        bridge(shape->pieces, &shape->pieces[i]);
        free(shape->pieces[i].corners);
    }
    if (shape->n_pieces) shape->n_pieces = 1;
}

void outline_free(outline *shape)
{
    for (size_t i = 0; i < shape->n_pieces; i++) free(shape->pieces[i].corners);
    free(shape->pieces);
    *shape = (outline){0};
}
