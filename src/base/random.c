#include "base/random.h"

#include <math.h>

void motet_philox(uint32_t counter[4], uint64_t key)
{
    uint32_t key0 = (uint32_t)key, key1 = (uint32_t)(key >> 32);
    for (int round = 0; round < 10; round++) {
        uint64_t a = (uint64_t)0xD2511F53U * counter[0], b = (uint64_t)0xCD9E8D57U * counter[2];
        counter[0] = (uint32_t)(b >> 32) ^ counter[1] ^ key0;
        counter[1] = (uint32_t)b;
        counter[2] = (uint32_t)(a >> 32) ^ counter[3] ^ key1;
        counter[3] = (uint32_t)a;
        key0 += 0x9E3779B9U;
        key1 += 0xBB67AE85U;
    }
}

static void uniforms(motet_draw draw, uint32_t index, double values[4])
{
    uint32_t words[4] = {index, draw.part, draw.step, draw.purpose};
    motet_philox(words, draw.seed);
    for (int i = 0; i < 4; i++) values[i] = (words[i] + 0.5) * 0x1p-32;
}

double motet_random_uniform(motet_draw draw, uint32_t index)
{
    double values[4];
    uniforms(draw, index, values);
    return values[0];
}

void motet_random_normals(motet_draw draw, float *values, size_t count)
{
    double u[4];
    for (size_t i = 0; i < count; i++) {
        if (i % 4 == 0) uniforms(draw, (uint32_t)(i / 4), u);
        double radius = sqrt(-2 * log(u[i & 2])), angle = 2 * M_PI * u[(i & 2) + 1]; /* Box and Muller */
        values[i] = (float)(radius * (i % 2 ? sin(angle) : cos(angle)));
    }
}
