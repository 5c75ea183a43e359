/* A GGUF's header has no marks to find its place by, so a byte more or less ruins all that follows. These changes keep
 * its length, and go where the types, sizes and values are: after a key's or a tensor's name. */
#include "mutate.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

enum { LENGTH_BYTES = 8, ENTRY_BYTES = 64, LAST_TYPE = 12 };

/* The length of a name that starts here, with its own, if it has a dot and a type follows it. Else 0. */
static size_t name_at(const uint8_t *bytes, size_t n_bytes)
{
    uint64_t length;
    uint32_t type;
    if (n_bytes < LENGTH_BYTES + ENTRY_BYTES + sizeof type) return 0;
    memcpy(&length, bytes, sizeof length);
    if (length < 4 || length > ENTRY_BYTES || !isalpha(bytes[LENGTH_BYTES])) return 0;
    memcpy(&type, bytes + LENGTH_BYTES + length, sizeof type);
    return type <= LAST_TYPE && memchr(bytes + LENGTH_BYTES, '.', length) ? LENGTH_BYTES + length : 0;
}

static void change_word(uint8_t *bytes)
{
    uint32_t word;
    memcpy(&word, bytes, sizeof word);
    word = (uint32_t)mutate_number(word);
    memcpy(bytes, &word, sizeof word);
}

size_t mutate_gguf(uint8_t *bytes, size_t n_bytes, size_t capacity)
{
    /* There are far more tensors than keys, so half the time only the first names count. */
    size_t n_eligible = mutate_below(2) ? 32 : SIZE_MAX, n_names = 0, chosen = 0, last = 0;
    for (size_t at = 0, length; at < n_bytes; at += length ? length : 1) {
        if (!(length = name_at(bytes + at, n_bytes - at))) continue;
        last = at + length;
        if (++n_names <= n_eligible && !mutate_below(n_names)) chosen = last;
    }
    if (!n_names || !mutate_below(16)) return LLVMFuzzerMutate(bytes, n_bytes, capacity);
    if (n_bytes > last + 4 * ENTRY_BYTES) n_bytes = last + 4 * ENTRY_BYTES; /* The target supplies the weights. */

    size_t at = mutate_below(3) ? chosen - 8 + mutate_below(16) : mutate_below(n_bytes - 8);
    size_t word = chosen + 4 * (mutate_below(2) ? 1 : mutate_below(9));
    uint8_t window[8];
    if (mutate_below(2) && word + 4 <= n_bytes) {
        change_word(bytes + word);
    } else if (at + sizeof window <= n_bytes) {
        memcpy(window, bytes + at, sizeof window);
        memcpy(bytes + at, window, LLVMFuzzerMutate(window, sizeof window, sizeof window));
    }
    return n_bytes;
}
