#include "kernels/levels.h"

#include <pthread.h>
#include <string.h>

#ifdef __x86_64__
#include <cpuid.h>
#endif

static motet_kernels levels[MOTET_N_LEVELS];
static int n_levels;

/* A level is the one below it, with some kernels overwritten. */
static void add_level(const char *name, void (*use)(motet_kernels *))
{
    if (n_levels > 0) levels[n_levels] = levels[n_levels - 1];
    levels[n_levels].name = name;
    use(&levels[n_levels++]);
}

static void find_levels(void)
{
    add_level("plain", motet_use_plain);
#ifdef __x86_64__
    unsigned a, b, c, d;
    bool has_f16c = __get_cpuid(1, &a, &b, &c, &d) && (c & bit_F16C); /* Not every compiler has a name for it. */
    if (!has_f16c || !__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return;
    add_level("avx2", motet_use_avx2);
    if (!__builtin_cpu_supports("avx512bw") || !__builtin_cpu_supports("avx512dq")) return;
    if (!__builtin_cpu_supports("avx512vl")) return;
    add_level("avx512", motet_use_avx512);
    if (__builtin_cpu_supports("avx512vnni")) add_level("avx512-vnni", motet_use_avx512_vnni);
#endif
}

const motet_kernels *motet_kernels_at(motet_level level)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_levels);
    return (int)level < n_levels ? &levels[level] : NULL;
}

const motet_kernels *motet_kernels_best(const char *cap)
{
    if (cap && strcmp(cap, "stock") == 0) return NULL;
    const motet_kernels *best = NULL;
    for (motet_level level = MOTET_LEVEL_PLAIN + 1; motet_kernels_at(level); level++) {
        best = motet_kernels_at(level);
        if (cap && strcmp(cap, best->name) == 0) break;
    }
    return best;
}
