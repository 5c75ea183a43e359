/* The turn detector, on made-up rooms: noise, with bursts that stand for words. */
#include "check.h"

#include "media/turn_detector.h"
#include "util/util.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { RATE_HZ = 16000, SECONDS = 20, N_SAMPLES = RATE_HZ * SECONDS, MOST_TURNS = 8 };

typedef struct {
    size_t n_turns;
    struct {
        size_t start, end; /* The end is 0 while the turn goes on. */
    } turns[MOST_TURNS];
} findings;

static void add_sound(float *room, double start_s, double end_s, float level)
{
    uint64_t seed = (uint64_t)(1000 * start_s) + 1;
    size_t start = (size_t)(start_s * RATE_HZ), count = (size_t)(end_s * RATE_HZ) - start;
    float *sound = test_values(&seed, count, level);
    for (size_t i = 0; i < count; i++) room[start + i] += sound[i];
    free(sound);
}

/* Syllables of 0.2 s, every 0.3 s. */
static void add_speech(float *room, double start_s, int n_syllables, float level)
{
    for (int i = 0; i < n_syllables; i++) add_sound(room, start_s + 0.3 * i, start_s + 0.3 * i + 0.2, level);
}

static float *new_room(float noise)
{
    float *room = zeroed(N_SAMPLES, sizeof *room);
    add_sound(room, 0, SECONDS, noise);
    return room;
}

/* Also checks that each turn is an unbroken stretch of the input. With a seed, the pieces are of random sizes. */
static findings find_turns(const float *room, double pause_s, uint64_t seed)
{
    turn_detector *detector = turn_detector_new(RATE_HZ, pause_s);
    findings found = {0};
    for (size_t at = 0, given = 0; at < N_SAMPLES;) {
        size_t n = seed ? (size_t)test_between(&seed, 1, 700) : N_SAMPLES;
        turn_piece piece;
        at += turn_detector_push(detector, room + at, n < N_SAMPLES - at ? n : N_SAMPLES - at, &piece);
        if (!piece.n_samples) continue;
        size_t start = at - piece.n_samples;
        assert_memory_equal(piece.samples, room + start, piece.n_samples * sizeof(float));
        assert_true(piece.begins ? start >= given && found.n_turns < MOST_TURNS : start == given);
        if (piece.begins) found.turns[found.n_turns++].start = start;
        if (piece.ends) found.turns[found.n_turns - 1].end = at;
        given = at;
    }
    turn_detector_free(detector);
    return found;
}

static void assert_turn(const findings *found, size_t index, double first_sound_s, double end_s)
{
    assert_in_range(found->turns[index].start, (first_sound_s - 0.5) * RATE_HZ, (first_sound_s - 0.2) * RATE_HZ);
    assert_in_range(found->turns[index].end, (end_s - 0.05) * RATE_HZ, (end_s + 0.05) * RATE_HZ);
}

static void test_turns_are_found_in_any_room_and_any_pieces(void **state)
{
    (void)state;
    static const float noises[] = {0, 0.0005f, 0.005f, 0.05f};
    for (size_t i = 0; i < COUNT(noises); i++) {
        float *room = new_room(noises[i]), level = fmaxf(0.02f, 6 * noises[i]);
        add_speech(room, 1, 4, level);   /* To 2.1 s, */
        add_speech(room, 2.7, 2, level); /* and after a breath, to 3.2 s. */
        add_speech(room, 6, 40, level);
        for (size_t j = 0; j < N_SAMPLES; j++) room[j] += 0.2f; /* An offset is no sound. */
        findings whole = find_turns(room, 0.8, 0), pieces = find_turns(room, 0.8, i + 1);
        assert_int_equal(whole.n_turns, 2);
        assert_turn(&whole, 0, 1, 4);
        assert_turn(&whole, 1, 6, 18.7);
        assert_memory_equal(&pieces, &whole, sizeof whole);
        assert_int_equal(find_turns(room, 0.3, 0).n_turns, 3);
        free(room);
    }
}

static void test_clicks_neither_begin_nor_prolong_a_turn(void **state)
{
    (void)state;
    float *room = new_room(0.002f);
    for (int i = 1; i < 3 * SECONDS; i++) add_sound(room, 0.33 * i, 0.33 * i + 0.015, 0.9f);
    assert_int_equal(find_turns(room, 0.8, 0).n_turns, 0);
    add_sound(room, 5.1, 5.5, 0.1f);
    findings found = find_turns(room, 0.8, 0);
    assert_int_equal(found.n_turns, 1);
    assert_turn(&found, 0, 5.1, 6.3);
    free(room);
}

static void test_the_noise_is_followed_up_and_down(void **state)
{
    (void)state;
    float *room = new_room(0.002f);
    add_sound(room, 2, 12, 0.05f); /* A fan, which passes for speech at first. */
    add_speech(room, 8, 3, 0.4f);
    add_speech(room, 13, 3, 0.02f); /* Quieter than the fan was. */
    findings found = find_turns(room, 0.8, 0);
    assert_int_equal(found.n_turns, 3);
    assert_turn(&found, 0, 2, 5.8);
    assert_turn(&found, 1, 8, 9.6);
    assert_turn(&found, 2, 13, 14.6);
    free(room);
}

static void test_a_device_that_starts_with_zeros_begins_no_turn(void **state)
{
    (void)state;
    float *room = new_room(0.02f);
    memset(room, 0, RATE_HZ / 7 * sizeof *room);
    assert_int_equal(find_turns(room, 0.8, 0).n_turns, 0);
    free(room);
}

static void test_a_reset_forgets_the_turn_and_keeps_the_noise(void **state)
{
    (void)state;
    float *room = new_room(0.002f);
    add_sound(room, 1, 2, 0.1f);
    turn_detector *detector = turn_detector_new(RATE_HZ, 0.8);
    turn_piece piece;
    size_t at = 0, gap = 3 * RATE_HZ / 2;
    while (at < gap) at += turn_detector_push(detector, room + at, gap - at, &piece);
    turn_detector_reset(detector);
    do at += turn_detector_push(detector, room + at, N_SAMPLES - at, &piece);
    while (!piece.n_samples && at < N_SAMPLES);
    assert_true(piece.begins);
    assert_int_equal(at - piece.n_samples, gap);
    turn_detector_free(detector);
    free(room);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_turns_are_found_in_any_room_and_any_pieces),
        cmocka_unit_test(test_clicks_neither_begin_nor_prolong_a_turn),
        cmocka_unit_test(test_the_noise_is_followed_up_and_down),
        cmocka_unit_test(test_a_device_that_starts_with_zeros_begins_no_turn),
        cmocka_unit_test(test_a_reset_forgets_the_turn_and_keeps_the_noise),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
