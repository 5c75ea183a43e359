#include "base/os.h"

#include <dlfcn.h>
#include <limits.h>
#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>
#ifdef __linux__
#include <sys/auxv.h>
#endif
#ifdef __GLIBC__
#include <malloc.h>
#endif

double motet_os_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

void motet_os_sleep(double seconds)
{
    nanosleep(&(struct timespec){(time_t)seconds, (long)(1e9 * fmod(seconds, 1))}, NULL);
}

uint64_t motet_os_entropy(void)
{
    uint64_t value;
    if (getentropy(&value, sizeof value) == 0) return value;
    return (uint64_t)(motet_os_seconds() * 1e9) ^ (uint64_t)getpid() << 20;
}

const char *motet_os_env(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

/* The start of a small system file, or "" if there is none. */
static const char *read_small(char *text, size_t size, const char *folder, const char *name)
{
    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    text[file ? fread(text, 1, size - 1, file) : 0] = '\0';
    if (file) fclose(file);
    return text;
}

static double quota_in(const char *folder)
{
    char text[64], *rest;
    double quota = strtod(read_small(text, sizeof text, folder, "cpu.max"), &rest), period = strtod(rest, NULL);
    if (quota <= 0) { /* "max", or version 1 of cgroups. */
        quota = strtod(read_small(text, sizeof text, folder, "cpu.cfs_quota_us"), NULL);
        period = strtod(read_small(text, sizeof text, folder, "cpu.cfs_period_us"), NULL);
    }
    return quota > 0 && period > 0 ? quota / period : INFINITY;
}

static double memory_in(const char *folder)
{
    char text[64];
    double limit = strtod(read_small(text, sizeof text, folder, "memory.max"), NULL);
    if (limit <= 0) limit = strtod(read_small(text, sizeof text, folder, "memory.limit_in_bytes"), NULL);
    return limit > 0 ? limit : INFINITY;
}

static double least_of_groups(const char *root, double (*limit_in)(const char *folder))
{
    char groups[4096], folder[PATH_MAX], *next = NULL;
    double least = INFINITY;
    read_small(groups, sizeof groups, root, "proc/self/cgroup");
    for (char *line = strtok_r(groups, "\n", &next); line; line = strtok_r(NULL, "\n", &next)) {
        char *controllers = strchr(line, ':'), *group = controllers ? strchr(++controllers, ':') : NULL;
        if (!group) continue;
        *group++ = '\0';
        /* Upwards to the mount itself, which is where a container's own group appears. */
        for (char *cut = group + strlen(group); cut; cut = strrchr(group, '/')) {
            *cut = '\0';
            snprintf(folder, sizeof folder, "%s/sys/fs/cgroup/%s%s", root, controllers, group);
            least = fmin(least, limit_in(folder));
        }
    }
    return isfinite(least) ? least : 0;
}

double motet_os_cpu_quota(const char *root)
{
    return least_of_groups(root, quota_in);
}

double motet_os_memory_limit(const char *root)
{
    return least_of_groups(root, memory_in);
}

size_t motet_os_available_bytes(const char *root)
{
    char text[512];
    const char *line = strstr(read_small(text, sizeof text, root, "proc/meminfo"), "MemAvailable:");
    return line ? strtoull(line + strlen("MemAvailable:"), NULL, 10) * 1024 : SIZE_MAX;
}

/* Two threads on one core share its vector units, and ggml's barrier spins, so a core counts once. But it takes a few
 * threads to keep memory busy, so up to four always count. */
static int n_allowed_cores(void)
{
#ifdef __linux__
    cpu_set_t allowed, cores;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) {
        CPU_ZERO(&cores);
        for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
            if (!CPU_ISSET(cpu, &allowed)) continue;
            char folder[64], siblings[32];
            snprintf(folder, sizeof folder, "/sys/devices/system/cpu/cpu%d/topology", cpu);
            read_small(siblings, sizeof siblings, folder, "thread_siblings_list");
            CPU_SET(*siblings ? strtol(siblings, NULL, 10) : cpu, &cores);
        }
        return MOTET_MAX(CPU_COUNT(&cores), MOTET_MIN(CPU_COUNT(&allowed), 4));
    }
#endif
    return (int)sysconf(_SC_NPROCESSORS_ONLN);
}

int motet_os_n_cores(void)
{
    int n_cores = n_allowed_cores();
    double quota = motet_os_cpu_quota("");
    if (quota > 0 && quota < n_cores) n_cores = (int)quota;
    return MOTET_MAX(n_cores, 1);
}

/* Each starts the next and waits for it, so all are alive when the last begins. */
static void *start_rest(void *count)
{
    int *n_left = count;
    pthread_t next;
    if (*n_left == 0) return NULL;
    --*n_left;
    if (pthread_create(&next, NULL, start_rest, n_left) == 0) pthread_join(next, NULL);
    else ++*n_left;
    return NULL;
}

bool motet_os_has_room_for_threads(int n_threads)
{
    start_rest(&n_threads);
    return n_threads == 0;
}

size_t motet_os_peak_bytes(void)
{
    char status[4096];
    const char *line = strstr(read_small(status, sizeof status, "/proc/self", "status"), "VmHWM:");
    if (line) return strtoull(line + strlen("VmHWM:"), NULL, 10) * 1024;
    struct rusage usage; /* In bytes on macOS, which has no /proc. */
    return getrusage(RUSAGE_SELF, &usage) == 0 ? (size_t)usage.ru_maxrss : 0;
}

/* glibc keeps them, and seldom finds an aligned block a place among them, so its heap would grow for hours. */
void motet_os_trim_heap(void)
{
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}

void motet_os_reset_peak(void)
{
    FILE *file = fopen("/proc/self/clear_refs", "we");
    if (!file) return;
    fputs("5", file);
    fclose(file);
}

bool motet_os_folder_of(const void *address, char folder[MOTET_PATH_BYTES])
{
    _Static_assert(MOTET_PATH_BYTES >= PATH_MAX, "realpath writes that much");
    Dl_info found, program;
    if (!dladdr(address, &found) || !found.dli_fname) return false;
    const char *name = found.dli_fname;
#ifdef __linux__
    /* For the program itself dladdr gives argv[0], which may be anything. */
    const void *entry = (const void *)getauxval(AT_ENTRY); // NOLINT(performance-no-int-to-ptr)
    if (dladdr(entry, &program) && program.dli_fbase == found.dli_fbase) name = "/proc/self/exe";
#endif
    char *slash = realpath(name, folder) ? strrchr(folder, '/') : NULL;
    if (slash) slash[slash == folder] = '\0';
    return slash;
}

void *motet_os_pages(size_t n_bytes, bool huge)
{
    if (!motet_may_allocate(n_bytes)) return NULL;
    void *pages = mmap(NULL, n_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (pages == MAP_FAILED) return NULL;
#ifdef MADV_HUGEPAGE
    madvise(pages, n_bytes, huge ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
#endif
    return pages;
}

void motet_os_release(const void *start, size_t n_bytes)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE), skipped = -(uintptr_t)start % page;
    if (n_bytes >= skipped + page) madvise((char *)start + skipped, (n_bytes - skipped) / page * page, MADV_DONTNEED);
}

void motet_os_prefetch(const void *start, size_t n_bytes)
{
    size_t before = (uintptr_t)start % (size_t)sysconf(_SC_PAGESIZE);
#ifdef MADV_POPULATE_READ
    if (madvise((char *)start - before, n_bytes + before, MADV_POPULATE_READ) == 0) return;
#endif
    madvise((char *)start - before, n_bytes + before, MADV_WILLNEED);
}

void motet_os_unmap(const void *start, size_t n_bytes)
{
    if (start) munmap((void *)start, n_bytes);
}
