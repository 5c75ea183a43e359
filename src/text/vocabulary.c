#include "text/vocabulary.h"

#include "base/hash.h"

#include <inttypes.h>

/* ---- Looking up ---- */

static bool index_init(motet_index *index, size_t n_entries)
{
    size_t n_slots = 2;
    while (n_slots < 2 * n_entries) n_slots *= 2;
    index->mask = n_slots - 1;
    index->slots = motet_alloc(n_slots, sizeof *index->slots);
    if (index->slots) memset(index->slots, -1, n_slots * sizeof *index->slots);
    return index->slots;
}

/* The slot that holds these bytes' id, or the empty one where it would go. */
static int32_t *id_slot(const motet_vocabulary *v, const char *bytes, size_t n_bytes)
{
    for (uint64_t at = motet_hash(0, bytes, n_bytes);; at++) {
        int32_t *slot = &v->id_by_bytes.slots[at & v->id_by_bytes.mask];
        if (*slot < 0) return slot;
        const motet_token *token = &v->tokens.items[*slot];
        if (token->n_bytes == n_bytes && !memcmp(v->bytes.items + token->start, bytes, n_bytes)) return slot;
    }
}

static int32_t *rank_slot(const motet_vocabulary *v, int32_t left, int32_t right)
{
    const int32_t pair[2] = {left, right};
    for (uint64_t at = motet_hash(0, pair, sizeof pair);; at++) {
        int32_t *slot = &v->rank_by_pair.slots[at & v->rank_by_pair.mask];
        if (*slot < 0 || (v->merges.items[*slot].left == left && v->merges.items[*slot].right == right)) return slot;
    }
}

int32_t motet_vocabulary_find(const motet_vocabulary *v, const char *bytes, size_t n_bytes)
{
    return *id_slot(v, bytes, n_bytes);
}

/* ---- Building ---- */

motet_status motet_vocabulary_init(motet_vocabulary *v, size_t n_tokens, size_t n_merges, motet_error *err)
{
    if (!n_tokens || n_tokens > MOTET_MAX_TOKENS || n_merges > MOTET_MAX_MERGES)
        return MOTET_FAIL(err, MOTET_BAD_MODEL, "it has %zu tokens and %zu merges, outside 1 to %d and 0 to %d",
                          n_tokens, n_merges, MOTET_MAX_TOKENS, MOTET_MAX_MERGES);
    bool made = index_init(&v->id_by_bytes, n_tokens) && index_init(&v->rank_by_pair, n_merges) &&
                MOTET_RESERVE(v->tokens, n_tokens) && MOTET_RESERVE(v->merges, n_merges);
    return made ? MOTET_OK : MOTET_OUT_OF_MEMORY(err);
}

void motet_vocabulary_free(motet_vocabulary *v)
{
    motet_free(v->bytes.items);
    motet_free(v->tokens.items);
    motet_free(v->merges.items);
    motet_free(v->id_by_bytes.slots);
    motet_free(v->rank_by_pair.slots);
}

/* Printable Latin-1 stands for itself, and U+0100 onwards for the other 68 bytes in order. -1 for anything else. */
static int byte_spelt_by(int32_t character)
{
    if (character < 0x100)
        return character > ' ' && (character < 0x7f || character > 0xa0) && character != 0xad ? character : -1;
    int nth = character - 0x100;
    if (nth <= ' ') return nth;
    if (nth < 67) return nth - 33 + 0x7f;
    return nth == 67 ? 0xad : -1;
}

/* `bytes` has room for the spelling's length. Returns how many it stands for, or 0 if it is no spelling. */
static size_t unspell(const char *spelling, size_t length, char *bytes)
{
    size_t n_bytes = 0;
    for (size_t at = 0; at < length;) {
        int byte = byte_spelt_by(motet_utf8_next(spelling, length, &at));
        if (byte < 0) return 0;
        bytes[n_bytes++] = (char)byte;
    }
    return n_bytes;
}

motet_status motet_vocabulary_set_text(motet_vocabulary *v, int64_t id, const char *text, motet_error *err)
{
    size_t n_bytes = strlen(text);
    if (id < 0 || id >= MOTET_MAX_TOKENS)
        return MOTET_FAIL(err, MOTET_BAD_MODEL, "token id %" PRId64 " is outside 0 to %d", id, MOTET_MAX_TOKENS - 1);
    if (n_bytes > MOTET_MAX_TOKEN_BYTES)
        return MOTET_FAIL(err, MOTET_BAD_MODEL, "token %" PRId64 " is over %d bytes long", id, MOTET_MAX_TOKEN_BYTES);
    while (v->tokens.count <= (size_t)id)
        if (!MOTET_PUSH(v->tokens, (motet_token){0})) return MOTET_OUT_OF_MEMORY(err);
    v->tokens.items[id] = (motet_token){.start = v->bytes.count, .n_bytes = n_bytes};
    return motet_text_append(&v->bytes, text, n_bytes) ? MOTET_OK : MOTET_OUT_OF_MEMORY(err);
}

motet_status motet_vocabulary_add(motet_vocabulary *v, int64_t id, const char *spelling, motet_error *err)
{
    if ((uint64_t)id < v->tokens.count && v->tokens.items[id].n_bytes)
        return MOTET_FAIL(err, MOTET_BAD_MODEL, "two tokens have the id %" PRId64, id);
    MOTET_TRY(motet_vocabulary_set_text(v, id, spelling, err));
    motet_token *token = &v->tokens.items[id];
    char *bytes = v->bytes.items + token->start;
    size_t n_bytes = unspell(spelling, token->n_bytes, bytes);
    if (n_bytes) {
        token->n_bytes = n_bytes;
        int32_t *slot = id_slot(v, bytes, n_bytes);
        if (*slot < 0) *slot = (int32_t)id;
    } else {
        memcpy(bytes, spelling, token->n_bytes); /* An added token's name, listed among the others as it is. */
    }
    return MOTET_OK;
}

static motet_status add_merge(motet_vocabulary *v, const char *left, size_t left_length, const char *right,
                              motet_error *err)
{
    size_t right_length = strlen(right);
    if (!MOTET_RESERVE(v->bytes, 1 + left_length + right_length)) return MOTET_OUT_OF_MEMORY(err);
    char *spare = v->bytes.items + v->bytes.count + 1;
    size_t n_left = unspell(left, left_length, spare), n_right = unspell(right, right_length, spare + n_left);
    motet_merge merge = {*id_slot(v, spare, n_left), *id_slot(v, spare + n_left, n_right),
                         *id_slot(v, spare, n_left + n_right)};
    if (merge.left < 0 || merge.right < 0 || merge.merged < 0)
        return MOTET_FAIL(err, MOTET_BAD_MODEL, "merge %zu needs a token that is not in the vocabulary",
                          v->merges.count);
    *rank_slot(v, merge.left, merge.right) = (int32_t)v->merges.count; /* A repeated pair takes its later rank. */
    return MOTET_PUSH(v->merges, merge) ? MOTET_OK : MOTET_OUT_OF_MEMORY(err);
}

motet_status motet_vocabulary_add_merge(motet_vocabulary *v, const char *left, const char *right, motet_error *err)
{
    return add_merge(v, left, strlen(left), right, err);
}

motet_status motet_vocabulary_add_merge_line(motet_vocabulary *v, const char *line, motet_error *err)
{
    const char *space = strchr(line, ' ');
    if (!space) return MOTET_FAIL(err, MOTET_BAD_MODEL, "merge %zu is not a pair", v->merges.count);
    return add_merge(v, line, space - line, space + 1, err);
}

/* ---- Merging ---- */

/* A piece is a linked list of these. One that was merged into its left neighbour has an id of -1. */
typedef struct motet_symbol {
    int32_t id, previous, next;
} symbol;

/* The queue is a binary heap of rank << 32 | position: the best merge first, and the leftmost of equals. */
static bool queue_push(motet_merge_work *work, uint64_t key)
{
    if (!MOTET_RESERVE(work->queue, 1)) return false;
    uint64_t *heap = work->queue.items;
    size_t at = work->queue.count++;
    for (; at && heap[(at - 1) / 2] > key; at = (at - 1) / 2) heap[at] = heap[(at - 1) / 2];
    heap[at] = key;
    return true;
}

static uint64_t queue_pop(motet_merge_work *work)
{
    uint64_t *heap = work->queue.items;
    size_t count = --work->queue.count, at = 0;
    uint64_t best = heap[0], key = heap[count];
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        if (child + 1 < count && heap[child + 1] < heap[child]) child++;
        if (key <= heap[child]) break;
        heap[at] = heap[child];
    }
    heap[at] = key;
    return best;
}

/* Of the merge of a symbol with its next, or -1. */
static int32_t rank_at(const motet_vocabulary *v, const symbol *symbols, int32_t at)
{
    if (at < 0 || symbols[at].id < 0 || symbols[at].next < 0) return -1;
    return *rank_slot(v, symbols[at].id, symbols[symbols[at].next].id);
}

static bool offer(const motet_vocabulary *v, motet_merge_work *work, int32_t at)
{
    int32_t rank = rank_at(v, work->symbols.items, at);
    return rank < 0 || queue_push(work, (uint64_t)rank << 32 | (uint32_t)at);
}

static bool merge_all(const motet_vocabulary *v, motet_merge_work *work)
{
    symbol *symbols = work->symbols.items;
    work->queue.count = 0;
    for (size_t at = 0; at < work->symbols.count; at++)
        if (!offer(v, work, (int32_t)at)) return false;

    while (work->queue.count) {
        uint64_t key = queue_pop(work);
        int32_t at = (int32_t)(uint32_t)key, merged = v->merges.items[key >> 32].merged;
        /* An offer holds while its place still gives the same token, even from another pair, as in `tokenizers`. */
        int32_t rank = rank_at(v, symbols, at);
        if (rank < 0 || v->merges.items[rank].merged != merged) continue;

        symbol *left = &symbols[at], *right = &symbols[left->next];
        left->id = merged;
        left->next = right->next;
        right->id = -1;
        if (left->next >= 0) symbols[left->next].previous = at;
        if (!offer(v, work, left->previous) || !offer(v, work, at)) return false;
    }
    return true;
}

bool motet_vocabulary_encode(const motet_vocabulary *v, const char *piece, size_t n_bytes, motet_merge_work *work,
                             motet_ids *ids)
{
    int32_t whole = v->whole_pieces ? *id_slot(v, piece, n_bytes) : -1;
    if (whole >= 0 && !v->tokens.items[whole].is_marker) return MOTET_PUSH(*ids, whole);

    work->symbols.count = 0;
    if (!MOTET_RESERVE(work->symbols, n_bytes)) return false;
    symbol *symbols = work->symbols.items;
    int32_t count = 0;
    for (size_t i = 0; i < n_bytes; i++) {
        int32_t id = *id_slot(v, piece + i, 1);
        if (id < 0) continue; /* SmolLM2 has no token for some control bytes, and `tokenizers` drops them. */
        symbols[count] = (symbol){id, count - 1, count + 1};
        count++;
    }
    if (!count) return true;
    symbols[count - 1].next = -1;
    work->symbols.count = count;

    if (!merge_all(v, work)) return false;
    for (int32_t at = 0; at >= 0; at = symbols[at].next)
        if (!MOTET_PUSH(*ids, symbols[at].id)) return false;
    return true;
}

void motet_merge_work_free(motet_merge_work *work)
{
    motet_free(work->symbols.items);
    motet_free(work->queue.items);
}
