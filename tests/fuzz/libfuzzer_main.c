/* What libFuzzer calls. The first argument, --NAME, chooses the target: libFuzzer passes over such flags. */
#include "fuzz.h"
#include "mutate.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerInitialize(const int *n_args, char ***args);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t n_bytes);
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t n_bytes, size_t capacity, unsigned seed);

static const fuzz_target *target = fuzz_targets;
static size_t n_inputs, n_accepted;
static bool was_accepted[1 << 22]; /* By an input's checksum. */
static unsigned draws;

static void report(void)
{
    fprintf(stderr, "%s: %zu of %zu inputs were accepted\n", target->name, n_accepted, n_inputs);
}

int LLVMFuzzerInitialize(const int *n_args, char ***args)
{
    const char *name = *n_args > 1 && strncmp((*args)[1], "--", 2) == 0 ? (*args)[1] + 2 : NULL;
    while (target->name && !same_text(target->name, name)) target++;
    if (!target->name) {
        fprintf(stderr, "usage: %s --TARGET [-FLAG=VALUE...] ABSOLUTE_PATH...\n", **args);
        exit(2);
    }
    fuzz_begin();
    atexit(report);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t n_bytes)
{
    bool is_accepted = target->run((const char *)bytes, n_bytes);
    was_accepted[checksum(bytes, n_bytes) % COUNT(was_accepted)] = is_accepted;
    n_accepted += is_accepted;
    n_inputs++;
    return 0;
}

size_t mutate_below(size_t limit)
{
    return (size_t)rand_r(&draws) % limit;
}

int64_t mutate_number(int64_t old)
{
    uint64_t power = (uint64_t)1 << mutate_below(mutate_below(2) ? 13 : 64), near = (uint64_t)old;
    const uint64_t choices[] = {0,        1,        mutate_below(8), mutate_below(70), near + 1, near - 1,  near + 2,
                                near * 2, near * 3, near / 2,        near / 4,         power,    power - 1, -power};
    return (int64_t)choices[mutate_below(COUNT(choices))];
}

/* Every new refusal joins the corpus, which is soon mostly inputs that no small change takes any further. So those
 * mostly give way to the last sound one that libFuzzer chose. */
static size_t prefer_accepted(uint8_t *bytes, size_t n_bytes, size_t capacity)
{
    static buffer sound;
    if (was_accepted[checksum(bytes, n_bytes) % COUNT(was_accepted)]) {
        buffer_cut(&sound, 0);
        buffer_add(&sound, bytes, n_bytes);
    } else if (sound.n_bytes && sound.n_bytes <= capacity && mutate_below(4)) {
        memcpy(bytes, sound.bytes, n_bytes = sound.n_bytes);
    }
    return n_bytes;
}

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t n_bytes, size_t capacity, unsigned seed)
{
    draws = seed;
    n_bytes = prefer_accepted(bytes, n_bytes, capacity);
    return (target->run == fuzz_gguf ? mutate_gguf : mutate_json)(bytes, n_bytes, capacity);
}
