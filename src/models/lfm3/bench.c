/* The speech benchmarks: whole jobs, which run to the budget in bench_args[0]. For speaking, bench_args[1] is how
 * many run together. */
#include "models/lfm3/dialogue.h"

#include <stdio.h>

enum {
    SECONDS = 30,
    N_ROWS = SECONDS * MOTET_MEL_HZ / MOTET_ROW_SAMPLES,
    PROMPT_ROWS = 48, /* What the benchmark's tokenizer makes of start_saying's request. */
    N_TOGETHER = MOTET_BENCH_JOBS,
    SECONDS_TOGETHER = 6 /* Each job's: eight of the whole length would take minutes. */
};

static motet_status set_budget(motet_job *job, motet_error *err)
{
    char budget[16];
    snprintf(budget, sizeof budget, "%d", job->bench_args[0]);
    return motet_params_set(job->params, "max-tokens", budget, err);
}

static motet_status start_saying(motet_job *job, motet_error *err)
{
    MOTET_TRY(set_budget(job, err));
    MOTET_TRY(motet_params_set(job->params, "text", "The ferry leaves the harbour at a quarter to eight.", err));
    return motet_say_task.start(job, err);
}

static motet_status start_transcribing(motet_job *job, motet_error *err)
{
    MOTET_TRY(set_budget(job, err));
    MOTET_TRY(motet_transcribe_task.start(job, err));
    float second[MOTET_MEL_HZ];
    motet_random_normals((motet_draw){0}, second, MOTET_MEL_HZ);
    for (int i = 0; i < SECONDS; i++) MOTET_TRY(motet_job_feed(job, second, MOTET_MEL_HZ, err));
    motet_job_end_input(job);
    return MOTET_OK;
}

/* Adds each job's frame at a position. A matrix counts as read once for them all, even a codebook's head. */
static void add_frames(motet_work *work, const motet_lfm3 *m, int n_jobs, int position)
{
    int n_books = m->n_codebooks, n_steps = n_jobs * m->steps_per_frame;
    motet_work_add_head(work, &m->depth_input, n_jobs);
    for (int pass = 0; pass < m->n_passes; pass++) {
        motet_work_add_pass(work, &m->depth, n_jobs * n_books, n_jobs, n_books);
        motet_work_skip_rows(work, &m->depth, n_jobs * (n_books - n_books / m->n_passes));
    }
    for (int book = 0; book < n_books; book++) motet_work_add_head(work, &m->code_heads[book], n_jobs);
    motet_work_add_head(work, &m->codec_input, n_jobs);
    motet_work_add_pass(work, &m->codec, n_steps, n_jobs, (double)position * m->steps_per_frame);
    motet_work_add_head(work, &m->spectrum, n_steps);
}

static motet_work count_saying(const motet_job *job)
{
    const motet_lfm3 *m = job->model->state;
    int n_frames = job->bench_args[0], n_jobs = job->bench_args[1];
    motet_work work = {.amount = n_frames > 1 ? (double)n_jobs * n_frames * SECONDS / N_ROWS : 1};
    motet_work_add_pass(&work, &m->backbone, n_jobs * PROMPT_ROWS, n_jobs, PROMPT_ROWS / 2.0);
    motet_work_skip_rows(&work, &m->backbone, n_jobs * (PROMPT_ROWS - 1));
    for (int frame = 0; frame < n_frames; frame++) {
        if (frame) motet_work_add_pass(&work, &m->backbone, n_jobs, n_jobs, PROMPT_ROWS + frame);
        add_frames(&work, m, n_jobs, frame);
    }
    return work;
}

static motet_work count_transcribing(const motet_job *job)
{
    const motet_lfm3 *m = job->model->state;
    motet_work work = {.amount = SECONDS};
    motet_work_add_pass(&work, &m->encoder, N_ROWS, 1, N_ROWS / 2.0);
    motet_work_add_head(&work, &m->projector, N_ROWS);
    motet_work_add_pass(&work, &m->backbone, N_ROWS, 1, N_ROWS / 2.0);
    for (int token = 0; token < job->bench_args[0]; token++) {
        if (token) motet_work_add_pass(&work, &m->backbone, 1, 1, N_ROWS + token);
        motet_work_add_head(&work, &m->text_head, 1);
    }
    return work;
}

const motet_bench_case motet_speech_benchmarks[] = {
    {"speech.say", "s of audio/s", &motet_say_task, start_saying, .stage = MOTET_BOTH_STAGES, .args = {N_ROWS, 1},
     .count = count_saying, .job_units = SECONDS},
    {"speech.say-8", "s of audio/s", &motet_say_task, start_saying, .stage = MOTET_BOTH_STAGES,
     .args = {N_ROWS * SECONDS_TOGETHER / SECONDS, N_TOGETHER}, .count = count_saying,
     .job_units = N_TOGETHER * SECONDS_TOGETHER, .n_more_jobs = N_TOGETHER - 1},
    {"speech.first-sound", "starts/s", &motet_say_task, start_saying, .stage = MOTET_BOTH_STAGES, .args = {1, 1},
     .count = count_saying, .job_units = 1},
    {"speech.transcribe", "s of audio/s", &motet_transcribe_task, start_transcribing, .args = {100},
     .count = count_transcribing, .job_units = SECONDS},
    {0},
};
