#include "fuzz.h"
#include "mutate.h"

#include <stdlib.h>
#include <string.h>

/* Where a value is. */
typedef struct {
    json_t *holder, *value;
    const char *key; /* NULL in a list. */
    size_t index;
} place;

/* Each of the values within has the same chance. */
static void choose_within(json_t *holder, size_t *n_seen, place *chosen)
{
    const char *key;
    json_t *value;
    size_t index;
    json_object_foreach (holder, key, value) {
        if (!mutate_below(++*n_seen)) *chosen = (place){holder, value, key, 0};
        choose_within(value, n_seen, chosen);
    }
    json_array_foreach (holder, index, value) {
        if (!mutate_below(++*n_seen)) *chosen = (place){holder, value, NULL, index};
        choose_within(value, n_seen, chosen);
    }
}

static place choose(json_t *objects)
{
    place chosen = {0};
    choose_within(objects, &(size_t){0}, &chosen);
    return chosen;
}

/* Takes the value. */
static void put(place at, json_t *value)
{
    if (at.key) json_object_set_new(at.holder, at.key, value);
    else json_array_set_new(at.holder, at.index, value);
}

/* Sizes that must agree are mostly equal. */
static void replace_everywhere(json_t *json, json_int_t old, json_int_t new)
{
    const char *key;
    json_t *value;
    size_t index;
    if (json_is_integer(json) && json_integer_value(json) == old) json_integer_set(json, new);
    json_object_foreach (json, key, value) replace_everywhere(value, old, new);
    json_array_foreach (json, index, value) replace_everywhere(value, old, new);
}

/* NULL if the result is not UTF-8. */
static json_t *changed_text(const char *text)
{
    size_t n_bytes = strlen(text), capacity = 2 * n_bytes + 32;
    char *bytes = zeroed(capacity + 1, 1);
    memcpy(bytes, text, n_bytes + 1);
    bytes[LLVMFuzzerMutate((uint8_t *)bytes, n_bytes, capacity)] = '\0';
    json_t *changed = json_string(bytes);
    free(bytes);
    return changed;
}

static json_t *repeated_text(const char *text)
{
    buffer all = {0};
    for (size_t n = (size_t)2 << mutate_below(9); n-- && all.n_bytes < 1 << 12;) buffer_print(&all, "%s", text);
    json_t *repeated = json_string(buffer_text(&all));
    buffer_free(&all);
    return repeated;
}

static json_t *odd_value(void)
{
    static const char *const values[] = {
        "null", "true",       "false",  "\"\"", "\" \\n\"", "\"\\u202e\\ud83d\\ude42e\\u0301\"",
        "[]",   "[0]",        "[[]]",   "{}",   "0",        "-1",
        "0.5",  "1e-45",      "1e-300", "3e38", "-3e38",    "1e300",
        "1e12", "0.999999999"};
    return json_loads(values[mutate_below(COUNT(values))], JSON_DECODE_ANY, NULL);
}

static void change_in_kind(json_t *objects, place at)
{
    const char *text = json_string_value(at.value);
    json_int_t old = json_integer_value(at.value);
    static const double factors[] = {0, -1, 0.5, 2, 10, 1e-3, 1e3, 1e-20, 1e20};
    if (text) put(at, mutate_below(8) ? changed_text(text) : repeated_text(text));
    else if (json_is_boolean(at.value)) put(at, json_boolean(json_is_false(at.value)));
    else if (json_is_real(at.value))
        put(at, json_real(json_real_value(at.value) * factors[mutate_below(COUNT(factors))]));
    else if (!json_is_integer(at.value)) put(at, odd_value());
    else if (mutate_below(3)) put(at, json_integer(mutate_number(old)));
    else replace_everywhere(mutate_below(2) ? objects : at.holder, old, mutate_number(old));
}

static void change(json_t *objects)
{
    place at = choose(objects), other = choose(objects);
    if (!at.holder) return;
    /* Sizes and counts do the most, and a change to what holds others mostly ruins them all. */
    for (int n_tries = 0; n_tries < 3; n_tries++)
        if (json_is_object(at.value) || json_is_array(at.value) || (!n_tries && !json_is_integer(at.value)))
            at = choose(objects);
    switch (mutate_below(12)) {
    case 0: put(at, odd_value()); break;
    case 1: put(at, json_deep_copy(other.value)); break;
    case 2:
        if (at.key) json_object_del(at.holder, at.key);
        else json_array_remove(at.holder, at.index);
        break;
    case 3: /* Adds one beside it. */
        if (at.key) json_object_set_new(at.holder, other.key ? other.key : "", json_deep_copy(other.value));
        else json_array_insert_new(at.holder, mutate_below(json_array_size(at.holder) + 1), json_deep_copy(at.value));
        break;
    default: change_in_kind(objects, at);
    }
}

size_t mutate_json(uint8_t *bytes, size_t n_bytes, size_t capacity)
{
    const char *rest = (const char *)bytes;
    size_t n_rest = n_bytes;
    json_t *objects = json_array();
    for (json_t *next; (next = fuzz_next_json(&rest, &n_rest));) json_array_append_new(objects, next);
    size_t n_json = n_bytes - n_rest, n_made = 0;
    if (!n_json || !mutate_below(32)) {
        n_made = LLVMFuzzerMutate(bytes, n_bytes, capacity);
    } else if (n_rest && mutate_below(2)) {
        n_made = n_json + LLVMFuzzerMutate(bytes + n_json, n_rest, capacity - n_json);
    } else {
        buffer made = {0};
        do change(objects);
        while (!mutate_below(4));
        for (size_t i = 0; i < json_array_size(objects); i++) {
            if (!json_is_object(json_array_get(objects, i))) continue;
            buffer_add_json(&made, json_incref(json_array_get(objects, i)));
            buffer_add(&made, "\n", 1);
        }
        buffer_add(&made, rest, n_rest);
        if (made.n_bytes <= capacity) memcpy(bytes, buffer_text(&made), n_made = made.n_bytes);
        buffer_free(&made);
    }
    json_decref(objects);
    return n_made ? n_made : LLVMFuzzerMutate(bytes, n_bytes, capacity);
}
