#include "media/turn_detector.h"

#include "util/util.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* In frames of 20 ms. */
enum {
    FRAMES_A_SECOND = 50,
    NOISE_FRAMES = 150,  /* The noise is the quietest of these, since speech has a gap every second or two. */
    WARM_UP_FRAMES = 10, /* A device that is starting gives zeros, which say nothing of the room. */
    HELD_FRAMES = 25,    /* What a turn starts with: its onset, and what came just before. */
    ONSET_FRAMES = 10,   /* A turn begins when, of these, */
    ONSET_LOUD = 5,      /* this many are loud. */
    CLICK_FRAMES = 2     /* No longer a sound than this leaves a pause unbroken. */
};

/* As ratios of power. A turn goes on at a lower level than it begins at, as sentences trail off. */
#define BEGIN_RATIO 10.0
#define GO_ON_RATIO 4.0
#define LEAST_NOISE 1e-6 /* -60 dBFS. */

struct turn_detector {
    size_t frame_length, n_pause_frames;
    float *held; /* The last frames, oldest first, and part of the next. */
    size_t n_held;
    double powers[NOISE_FRAMES]; /* Newest first. */
    uint64_t n_heard;
    unsigned were_loud; /* A bit for each frame since the last turn or gap, the newest lowest. */
    bool in_turn;
    size_t n_loud, n_paused; /* Frames in a row. */
};

turn_detector *turn_detector_new(int rate_hz, double pause_s)
{
    turn_detector *detector = zeroed(1, sizeof *detector);
    detector->frame_length = (size_t)(rate_hz / FRAMES_A_SECOND);
    detector->n_pause_frames = (size_t)fmax(1, round(pause_s * FRAMES_A_SECOND));
    detector->held = zeroed(HELD_FRAMES * detector->frame_length, sizeof(float));
    return detector;
}

/* About the mean, since cheap microphones have an offset. */
static double power_of(const float *samples, size_t n_samples)
{
    double sum = 0, squares = 0, n = (double)n_samples;
    for (size_t i = 0; i < n_samples; i++) sum += samples[i], squares += (double)samples[i] * samples[i];
    return squares / n - (sum / n) * (sum / n);
}

static double noise_of(const turn_detector *detector)
{
    double noise = INFINITY;
    for (size_t i = 0; i < NOISE_FRAMES && i + WARM_UP_FRAMES < detector->n_heard; i++)
        noise = fmin(noise, detector->powers[i]);
    return fmax(noise, LEAST_NOISE);
}

/* Each frame is judged as it comes. Later, when a fan has stopped, its noise would seem loud. */
static bool is_onset(turn_detector *detector)
{
    detector->were_loud = detector->were_loud << 1 | (detector->powers[0] > BEGIN_RATIO * noise_of(detector));
    return __builtin_popcount(detector->were_loud % (1U << ONSET_FRAMES)) >= ONSET_LOUD;
}

static bool is_over(turn_detector *detector)
{
    detector->n_loud = detector->powers[0] > GO_ON_RATIO * noise_of(detector) ? detector->n_loud + 1 : 0;
    detector->n_paused = detector->n_loud > CLICK_FRAMES ? 0 : detector->n_paused + 1;
    return !detector->n_loud && detector->n_paused >= detector->n_pause_frames;
}

static turn_piece judge_frame(turn_detector *detector)
{
    memmove(detector->powers + 1, detector->powers, (NOISE_FRAMES - 1) * sizeof(double));
    detector->powers[0] = power_of(detector->held + detector->n_held - detector->frame_length, detector->frame_length);
    detector->n_heard++;
    if (!detector->in_turn && !is_onset(detector)) return (turn_piece){0};

    turn_piece piece = {detector->held, detector->n_held, .begins = !detector->in_turn};
    if (piece.begins) detector->n_loud = CLICK_FRAMES, detector->n_paused = 0;
    else piece.ends = is_over(detector);
    turn_detector_reset(detector);
    detector->in_turn = !piece.ends;
    return piece;
}

size_t turn_detector_push(turn_detector *detector, const float *samples, size_t n_samples, turn_piece *piece)
{
    size_t length = detector->frame_length;
    if (detector->n_held == HELD_FRAMES * length) {
        detector->n_held -= length;
        memmove(detector->held, detector->held + length, detector->n_held * sizeof(float));
    }
    size_t n_missing = length - detector->n_held % length, n = n_samples < n_missing ? n_samples : n_missing;
    if (n) memcpy(detector->held + detector->n_held, samples, n * sizeof(float));
    detector->n_held += n;
    *piece = n == n_missing ? judge_frame(detector) : (turn_piece){0};
    return n;
}

void turn_detector_reset(turn_detector *detector)
{
    detector->n_held = 0;
    detector->were_loud = 0;
    detector->in_turn = false;
}

void turn_detector_free(turn_detector *detector)
{
    if (detector) free(detector->held);
    free(detector);
}
