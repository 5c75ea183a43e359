/* The server's scheduler, on a clock that the tests move. */
#include "check.h"

#include "serve/engine/scheduler.h"

#include <math.h>

enum { MOST = 24 };

static const char models[3], lanes[2];

typedef struct {
    scheduler turns;
    contender jobs[MOST], *list[MOST];
    size_t n_jobs;
    double slice_s[MOST], had_s[MOST], last_ran_at[MOST], longest_wait_s[MOST], now;
} world;

static contender *arrive(world *w, int model, int lane, urgency level, double slice_s)
{
    size_t i = w->n_jobs++;
    w->jobs[i] =
        (contender){.model = &models[model], .lane = &lanes[lane], .width = 4, .urgency = level, .has_work = true};
    w->slice_s[i] = slice_s;
    w->last_ran_at[i] = w->now;
    return w->list[i] = &w->jobs[i];
}

static size_t step(world *w)
{
    size_t n_chosen = scheduler_choose(&w->turns, w->list, w->n_jobs);
    double seconds = 0;
    for (size_t i = 0; i < w->n_jobs; i++)
        if (w->jobs[i].is_chosen) seconds = fmax(seconds, w->slice_s[i]);
    scheduler_charge(w->list, w->n_jobs, seconds);
    for (size_t i = 0; i < w->n_jobs; i++) {
        if (w->jobs[i].is_chosen)
            w->longest_wait_s[i] = fmax(w->longest_wait_s[i], w->now - w->last_ran_at[i]), w->had_s[i] += seconds;
        if (w->jobs[i].is_chosen || !w->jobs[i].has_work) w->last_ran_at[i] = w->now + seconds;
    }
    w->now += seconds;
    return n_chosen;
}

static void run_for(world *w, double seconds)
{
    for (double until = w->now + seconds; w->now < until;) assert_true(step(w));
}

static void live_speech_keeps_its_pace_beside_a_song_that_still_moves(void **state)
{
    (void)state;
    world w = {0};
    arrive(&w, 0, 0, URGENCY_PATIENT, 0.5);
    run_for(&w, 100);
    arrive(&w, 1, 0, URGENCY_LIVE, 0.07);
    run_for(&w, 30); /* The whole of a long reply. */
    assert_float_equal(w.longest_wait_s[1], 0, 0);
    run_for(&w, 1000);
    assert_true(w.had_s[1] > 0.98 * 1030);
    assert_true(w.longest_wait_s[1] <= 0.5 + 1e-9);
    assert_true(w.longest_wait_s[0] < 33);
}

static void time_is_shared_by_urgency_whatever_the_slices_take(void **state)
{
    (void)state;
    world w = {0};
    arrive(&w, 0, 0, URGENCY_PATIENT, 0.9);
    arrive(&w, 1, 0, URGENCY_PROMPT, 0.01);
    arrive(&w, 1, 1, URGENCY_PROMPT, 0.7);
    run_for(&w, 900);
    assert_float_equal(w.had_s[0], 100, 2);
    assert_float_equal(w.had_s[1], 400, 4);
    assert_float_equal(w.had_s[2], 400, 4);
}

static void a_full_lane_serves_those_that_have_begun_by_urgency_and_the_rest_in_turn(void **state)
{
    (void)state;
    world w = {0};
    for (int i = 0; i < 6; i++) arrive(&w, 0, 0, i >= 4 ? URGENCY_LIVE : URGENCY_PROMPT, 0.1);
    const char *rounds[][2] = {{"111111", "111100"}, {"111111", "111100"}, {"101111", "101110"}, {"111111", "111010"}};
    for (size_t round = 0; round < sizeof rounds / sizeof *rounds; round++) {
        for (size_t i = 0; i < 6; i++) w.jobs[i].has_work = rounds[round][0][i] == '1';
        step(&w);
        for (size_t i = 0; i < 6; i++) assert_int_equal(w.jobs[i].is_chosen, rounds[round][1][i] == '1');
    }
}

static void neither_a_rest_nor_a_ride_is_remembered(void **state)
{
    (void)state;
    world w = {0};
    arrive(&w, 0, 0, URGENCY_PROMPT, 0.1);
    contender *rider = arrive(&w, 1, 0, URGENCY_PROMPT, 0.1), *leader = arrive(&w, 1, 0, URGENCY_LIVE, 0.1);
    contender *sleeper = arrive(&w, 2, 0, URGENCY_PROMPT, 0.1);
    sleeper->has_work = false;
    run_for(&w, 500);
    assert_float_equal(w.had_s[1], w.had_s[2], 0);
    leader->has_work = false;
    sleeper->has_work = true;
    double before[] = {w.had_s[0], w.had_s[1], w.had_s[3]};
    run_for(&w, 3);
    assert_float_equal(w.had_s[0] - before[0], 1, 0.21);
    assert_float_equal(w.had_s[rider - w.jobs] - before[1], 1, 0.21);
    assert_float_equal(w.had_s[3] - before[2], 1, 0.21);
}

static void any_mix_gets_a_sound_choice(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (int round = 0; round < 200; round++) {
        world w = {0};
        for (int n = test_between(&seed, 0, MOST); n > 0; n--)
            arrive(&w, test_between(&seed, 0, 2), test_between(&seed, 0, 1), (urgency)test_between(&seed, 0, 2),
                   0.01 * test_between(&seed, 1, 50));
        for (int i = 0; i < 100; i++) {
            bool any_has_work = false;
            for (size_t j = 0; j < w.n_jobs; j++) any_has_work |= w.jobs[j].has_work = test_between(&seed, 0, 2);
            size_t n_chosen = step(&w), n_in_lane = 0, n_marked = 0;
            assert_int_equal(n_chosen > 0, any_has_work);
            const contender *one = NULL;
            for (size_t j = 0; j < w.n_jobs; j++)
                if (w.jobs[j].is_chosen) one = &w.jobs[j], n_marked++;
            for (const contender *job = w.jobs; one && job < w.jobs + w.n_jobs; job++) {
                bool could_go = job->has_work && job->model == one->model && job->lane == one->lane;
                assert_true(could_go || !job->is_chosen);
                n_in_lane += could_go;
            }
            assert_int_equal(n_marked, n_chosen);
            assert_int_equal(n_chosen, n_in_lane < 4 ? n_in_lane : 4);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(live_speech_keeps_its_pace_beside_a_song_that_still_moves),
        cmocka_unit_test(time_is_shared_by_urgency_whatever_the_slices_take),
        cmocka_unit_test(a_full_lane_serves_those_that_have_begun_by_urgency_and_the_rest_in_turn),
        cmocka_unit_test(neither_a_rest_nor_a_ride_is_remembered),
        cmocka_unit_test(any_mix_gets_a_sound_choice),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
