#include "image/resample.h"

#include "base/memory.h"

#include <math.h>

enum { CHANNELS = 3 };

typedef struct {
    int first, count;
} tap_range;

/* How one axis is resized: each output's taps, and their weights in fixed point. */
typedef struct {
    tap_range *ranges;
    int32_t *weights; /* [outputs][most_taps] */
    int most_taps, bits;
} axis;

static double filter_at(motet_filter filter, double u)
{
    if (filter == MOTET_BILINEAR) return fmax(0, 1 - u);
    return u < 1 ? (1.5 * u - 2.5) * u * u + 1 : u < 2 ? (((u - 5) * u + 8) * u - 4) * -0.5 : 0;
}

static bool plan_axis(int n_in, int n_out, motet_filter filter, axis *a)
{
    double scale = (double)n_in / n_out, stretch = fmax(scale, 1), reach = filter * stretch, largest = 0;
    a->most_taps = 2 * (int)ceil(reach) + 1;
    a->ranges = motet_alloc(n_out, sizeof *a->ranges);
    a->weights = motet_alloc((size_t)n_out * a->most_taps, sizeof *a->weights);
    double *exact = motet_alloc((size_t)n_out * a->most_taps, sizeof *exact);
    bool ok = a->ranges && a->weights && exact;
    for (int i = 0; ok && i < n_out; i++) {
        double centre = scale * (i + 0.5), total = 0, *weights = exact + (size_t)i * a->most_taps;
        int first = MOTET_MAX((int)(centre - reach + 0.5), 0),
            count = MOTET_MIN((int)(centre + reach + 0.5), n_in) - first;
        a->ranges[i] = (tap_range){first, count};
        for (int j = 0; j < count; j++)
            total += weights[j] = filter_at(filter, fabs(first + j - centre + 0.5) * (1 / stretch));
        for (int j = 0; j < count; j++) largest = fmax(largest, weights[j] /= total);
    }
    /* As many bits as keep the largest weight in an int16. */
    for (a->bits = 0; a->bits < 22 && (int)(0.5 + ldexp(largest, a->bits + 1)) < 1 << 15;) a->bits++;
    for (size_t i = 0; ok && i < (size_t)n_out * a->most_taps; i++)
        a->weights[i] = (int32_t)lround(ldexp(exact[i], a->bits));
    motet_free(exact);
    return ok;
}

/* from: [n_lines][n_in][n_inner] -> [n_lines][n_out][n_inner]. Yours; NULL if memory is short. */
static uint8_t *resize_axis(const uint8_t *from, size_t n_lines, int n_in, int n_out, size_t n_inner,
                            motet_filter filter)
{
    if (n_in == n_out) return motet_copy(from, n_lines * n_in * n_inner);
    axis a;
    uint8_t *result = plan_axis(n_in, n_out, filter, &a) ? motet_alloc(n_lines * n_out, n_inner) : NULL, *to = result;
    for (size_t line = 0; result && line < n_lines; line++, from += n_in * n_inner) {
        for (int i = 0; i < n_out; i++) {
            const int32_t *weights = a.weights + (size_t)i * a.most_taps;
            const uint8_t *taps = from + a.ranges[i].first * n_inner;
            for (size_t inner = 0; inner < n_inner; inner++) {
                int32_t sum = (1 << a.bits) / 2;
                for (int j = 0; j < a.ranges[i].count; j++) sum += weights[j] * taps[j * n_inner + inner];
                *to++ = (uint8_t)MOTET_MIN(MOTET_MAX(sum, 0) >> a.bits, 255);
            }
        }
    }
    motet_free(a.ranges);
    motet_free(a.weights);
    return result;
}

/* Across, then down, rounding to 8 bits in between. */
uint8_t *motet_resample(const uint8_t *pixels, motet_extent from, motet_extent to, motet_filter filter)
{
    uint8_t *across = resize_axis(pixels, from.height, from.width, to.width, CHANNELS, filter);
    uint8_t *result =
        across ? resize_axis(across, 1, from.height, to.height, (size_t)to.width * CHANNELS, filter) : NULL;
    motet_free(across);
    return result;
}

typedef struct {
    int low, high;
    float share; /* Of the high one. */
} neighbours;

static neighbours neighbours_of(int place, int n_in, int n_out)
{
    float source = fmaxf(((float)place + 0.5F) * ((float)n_in / (float)n_out) - 0.5F, 0);
    int low = MOTET_MIN((int)source, n_in - 1);
    return (neighbours){low, MOTET_MIN(low + 1, n_in - 1), source - (float)low};
}

bool motet_mask_from_logits(const float *logits, int side, motet_extent to, uint8_t *mask, int box[4], size_t *area)
{
    neighbours *columns = motet_alloc(to.width, sizeof *columns);
    float *blend = motet_alloc(side, sizeof *blend);
    bool ok = columns && blend;
    int left = to.width, right = 0, top = to.height, bottom = 0;
    *area = 0;
    for (int x = 0; ok && x < to.width; x++) columns[x] = neighbours_of(x, side, to.width);
    for (int y = 0; ok && y < to.height; y++, mask += to.width) {
        neighbours rows = neighbours_of(y, side, to.height);
        for (int i = 0; i < side; i++)
            blend[i] = (1 - rows.share) * logits[rows.low * side + i] + rows.share * logits[rows.high * side + i];
        for (int x = 0; x < to.width; x++) {
            mask[x] = (1 - columns[x].share) * blend[columns[x].low] + columns[x].share * blend[columns[x].high] > 0;
            if (!mask[x]) continue;
            ++*area;
            left = MOTET_MIN(left, x);
            right = MOTET_MAX(right, x + 1);
            top = MOTET_MIN(top, y);
            bottom = y + 1;
        }
    }
    const int found[] = {left, top, right - left, bottom - top};
    for (int i = 0; i < 4; i++) box[i] = *area ? found[i] : 0;
    motet_free(columns);
    motet_free(blend);
    return ok;
}
