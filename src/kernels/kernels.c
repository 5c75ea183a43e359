#include "kernels/levels.h"

#include <pthread.h>
#include <string.h>

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

static motet_kernels levels[MOTET_N_LEVELS];
static int n_levels;

#if defined(__x86_64__)
static const char *const NAMES[MOTET_N_LEVELS] = {"plain", "avx2", "avx512", "avx512-vnni"};
const char motet_level_choices[] = "stock, avx2, avx512 or avx512-vnni";
#elif defined(__aarch64__)
static const char *const NAMES[MOTET_N_LEVELS] = {"plain", "neon"};
const char motet_level_choices[] = "stock or neon";
#else
static const char *const NAMES[MOTET_N_LEVELS] = {"plain"};
const char motet_level_choices[] = "stock";
#endif

/* A level is the one below it, with some kernels overwritten. */
static void add_level(void (*use)(motet_kernels *))
{
    if (n_levels > 0) levels[n_levels] = levels[n_levels - 1];
    levels[n_levels].name = NAMES[n_levels];
    use(&levels[n_levels++]);
}

static void find_levels(void)
{
    add_level(motet_use_plain);
#if defined(__x86_64__)
    unsigned a, b, c, d;
    bool has_f16c = __get_cpuid(1, &a, &b, &c, &d) && (c & bit_F16C); /* Not every compiler has a name for it. */
    if (!has_f16c || !__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return;
    add_level(motet_use_avx2);
    if (!__builtin_cpu_supports("avx512bw") || !__builtin_cpu_supports("avx512dq")) return;
    if (!__builtin_cpu_supports("avx512vl")) return;
    add_level(motet_use_avx512);
    if (__builtin_cpu_supports("avx512vnni")) add_level(motet_use_avx512_vnni);
#elif defined(__aarch64__) && defined(__linux__)
    if (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) add_level(motet_use_neon);
#endif
}

const motet_kernels *motet_kernels_at(motet_level level)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_levels);
    return (int)level < n_levels ? &levels[level] : NULL;
}

motet_level motet_level_named(const char *name)
{
    if (strcmp(name, "stock") == 0) return MOTET_LEVEL_PLAIN;
    motet_level level = MOTET_LEVEL_PLAIN + 1;
    while (level < MOTET_N_LEVELS && strcmp(name, NAMES[level]) != 0) level++;
    return level;
}

const motet_kernels *motet_kernels_best(const char *cap)
{
    motet_level level = cap ? motet_level_named(cap) : MOTET_N_LEVELS;
    while (!motet_kernels_at(level)) level--;
    return level == MOTET_LEVEL_PLAIN ? NULL : motet_kernels_at(level);
}
