#include "labels/result.h"

#include "labels/rle.h"
#include "util/params.h"

#include <stdlib.h>

#define FORMAT "motet-segments"
enum { VERSION = 1 };

json_t *result_new(const char *image_name, const json_t *facts, int n_slots, double threshold)
{
    json_t *result =
        allocated(json_pack("{ss si so}", "format", FORMAT, "version", VERSION, "image", text_to_json(image_name)));
    static const char *const keys[] = {"width", "height", "seen_width", "seen_height", "tokens", "capped"};
    for (size_t i = 0; i < COUNT(keys); i++) json_object_set(result, keys[i], json_object_get(facts, keys[i]));
    json_object_set_new(result, "slots", json_integer(n_slots));
    json_object_set_new(result, "threshold", number_to_json(threshold, JSON_DIGITS));
    json_object_set_new(result, "answers", json_array());
    return result;
}

void result_add_answer(json_t *result, const char *instruction)
{
    json_array_append_new(json_object_get(result, "answers"),
                          allocated(json_pack("{so ss sn s[]}", "instruction", text_to_json(instruction), "text", "",
                                              "ended", "phrases")));
}

static json_t *last_of(const json_t *object, const char *key)
{
    const json_t *list = json_object_get(object, key);
    return json_array_get(list, json_array_size(list) - 1);
}

static void mark_if_full(const json_t *result, json_t *phrase)
{
    size_t n_instances = json_array_size(json_object_get(phrase, "instances"));
    json_object_set_new(phrase, "full", json_boolean((double)n_instances >= member_number(result, "slots")));
}

static json_t *instance_of(const motet_event *event)
{
    char *counts = rle_encode(event->mask, event->width, event->height);
    json_t *instance = json_pack("{si so s[iiii] sI s{s[ii] ss}}", "slot", event->slot, "score",
                                 number_to_json(event->score, FLOAT_DIGITS), "box", event->box[0], event->box[1],
                                 event->box[2], event->box[3], "area", (json_int_t)event->area, "rle", "size",
                                 event->height, event->width, "counts", counts);
    free(counts);
    return allocated(instance);
}

void result_add_event(json_t *result, const motet_event *event)
{
    json_t *answer = last_of(result, "answers"), *phrases = json_object_get(answer, "phrases");
    if (event->kind == MOTET_EVENT_TEXT) {
        char *text = format_text("%s%s", member_text(answer, "text"), event->text);
        json_object_set_new(answer, "text", text_to_json(text));
        free(text);
    } else if (event->kind == MOTET_EVENT_PHRASE) {
        const char *text = *event->text ? event->text : "object"; /* A class needs a name. */
        json_array_append_new(phrases,
                              allocated(json_pack("{so sb s[]}", "text", text_to_json(text), "full", 0, "instances")));
    } else if (event->kind == MOTET_EVENT_MASK) {
        json_t *phrase = json_array_get(phrases, (size_t)event->phrase);
        json_array_append_new(json_object_get(phrase, "instances"), instance_of(event));
        mark_if_full(result, phrase);
    } else if (event->kind == MOTET_EVENT_STOP) {
        json_object_set_new(answer, "ended", text_to_json(event->reason));
    }
}

/* ---- Reading ---- */

json_t *result_phrases(const json_t *result)
{
    json_t *phrases = allocated(json_array()), *answer;
    size_t i;
    json_array_extend(phrases, json_object_get(result, "phrases"));
    json_array_foreach (json_object_get(result, "answers"), i, answer)
        json_array_extend(phrases, json_object_get(answer, "phrases"));
    return phrases;
}

json_t *result_instances(const json_t *result)
{
    json_t *instances = allocated(json_array()), *phrases = result_phrases(result), *phrase, *instance;
    size_t i, j;
    json_array_foreach (phrases, i, phrase)
        json_array_foreach (json_object_get(phrase, "instances"), j, instance)
            json_array_append_new(instances, json_pack("[O?O]", json_object_get(phrase, "text"), instance));
    json_decref(phrases);
    return instances;
}

bool result_is_full(const json_t *result)
{
    json_t *phrases = result_phrases(result), *phrase;
    bool is_full = false;
    size_t i;
    json_array_foreach (phrases, i, phrase) is_full |= json_is_true(json_object_get(phrase, "full"));
    json_decref(phrases);
    return is_full;
}

bool result_is_cut(const json_t *result)
{
    json_t *answer;
    size_t i;
    json_array_foreach (json_object_get(result, "answers"), i, answer)
        if (same_text(member_text(answer, "ended"), "limit")) return true;
    return false;
}

int result_width(const json_t *result)
{
    return (int)member_number(result, "width");
}

int result_height(const json_t *result)
{
    return (int)member_number(result, "height");
}

uint8_t *result_mask(const json_t *result, const json_t *instance)
{
    int width = result_width(result), height = result_height(result);
    uint8_t *mask = zeroed((size_t)width, (size_t)height);
    rle_decode(member_text(json_object_get(instance, "rle"), "counts"), width, height, mask);
    return mask;
}

void result_raise_threshold(json_t *result, double threshold)
{
    json_t *phrases = result_phrases(result), *phrase;
    size_t i;
    json_array_foreach (phrases, i, phrase) {
        json_t *instances = json_object_get(phrase, "instances");
        for (size_t j = json_array_size(instances); j--;)
            if (member_number(json_array_get(instances, j), "score") <= threshold) json_array_remove(instances, j);
        mark_if_full(result, phrase);
    }
    json_decref(phrases);
}

/* ---- Checking what was saved ---- */

static bool is_sound_phrase(const json_t *phrase, int width, int height)
{
    json_t *instances = json_object_get(phrase, "instances"), *instance;
    size_t i;
    json_array_foreach (instances, i, instance) {
        const char *counts;
        double number;
        if (json_unpack(instance, "{sF sF s[FFFF!] s{ss}}", "score", &number, "area", &number, "box", &number, &number,
                        &number, &number, "rle", "counts", &counts) != 0 ||
            !rle_decode(counts, width, height, NULL))
            return false;
    }
    return member_text(phrase, "text") && json_is_array(instances);
}

static bool is_sound(json_t *result)
{
    const char *format;
    json_int_t version, width, height, n_slots;
    double threshold;
    json_t *answers, *phrase;
    if (json_unpack(result, "{ss sI sI sI sI sF so}", "format", &format, "version", &version, "width", &width, "height",
                    &height, "slots", &n_slots, "threshold", &threshold, "answers", &answers) != 0)
        return false;
    bool sound = same_text(format, FORMAT) && version == VERSION && json_array_size(answers) && width > 0 &&
                 height > 0 && width <= MOTET_IMAGE_MAX_SIDE && height <= MOTET_IMAGE_MAX_PIXELS / width;
    json_t *phrases = result_phrases(result);
    size_t i;
    json_array_foreach (phrases, i, phrase) sound = sound && is_sound_phrase(phrase, (int)width, (int)height);
    json_decref(phrases);
    return sound;
}

json_t *result_load(const char *path)
{
    json_t *result = json_load_file(path, 0, NULL);
    if (is_sound(result)) return result;
    json_decref(result);
    return NULL;
}
