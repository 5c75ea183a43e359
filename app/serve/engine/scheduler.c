#include "serve/engine/scheduler.h"

/* How much of the time a job gets beside a patient one. */
static double urgency_weight(urgency level)
{
    return level == URGENCY_LIVE ? 64 : level == URGENCY_PROMPT ? 4 : 1;
}

static bool share_passes(const contender *a, const contender *b)
{
    return a->model == b->model && a->lane == b->lane;
}

/* A job takes its memory with its first slice, so one that has not begun displaces none that has. */
static int rank_of(const contender *job)
{
    return job->has_begun ? (int)job->urgency : URGENCY_PATIENT + 1;
}

/* Among equals, the oldest. */
static bool has_a_seat(contender *const *jobs, size_t n_jobs, size_t index)
{
    const contender *job = jobs[index];
    size_t n_ahead = 0;
    for (size_t i = 0; job->has_work && i < n_jobs; i++)
        n_ahead += jobs[i]->has_work && share_passes(jobs[i], job) &&
                   (rank_of(jobs[i]) < rank_of(job) || (rank_of(jobs[i]) == rank_of(job) && i < index));
    return job->has_work && n_ahead < job->width;
}

static bool leads(const contender *job, const contender *rival)
{
    return !rival || job->meter < rival->meter || (job->meter == rival->meter && job->urgency < rival->urgency);
}

size_t scheduler_choose(scheduler *s, contender *const *jobs, size_t n_jobs)
{
    const contender *leader = NULL;
    for (size_t i = 0; i < n_jobs; i++) {
        if (jobs[i]->meter < s->now) jobs[i]->meter = s->now; /* Time that a job did not ask for is not saved up. */
        jobs[i]->is_chosen = has_a_seat(jobs, n_jobs, i);
        if (jobs[i]->is_chosen && leads(jobs[i], leader)) leader = jobs[i];
    }
    if (!leader) return 0;
    s->now = leader->meter;
    size_t n_chosen = 0;
    for (size_t i = 0; i < n_jobs; i++) {
        jobs[i]->is_chosen &= share_passes(jobs[i], leader);
        /* A ride leaves no debt, or a job that had many would wait long once it was alone. */
        if (jobs[i]->is_chosen) jobs[i]->meter = s->now, jobs[i]->has_begun = true, n_chosen++;
    }
    return n_chosen;
}

void scheduler_charge(contender *const *jobs, size_t n_jobs, double seconds)
{
    for (size_t i = 0; i < n_jobs; i++)
        if (jobs[i]->is_chosen) jobs[i]->meter += seconds / urgency_weight(jobs[i]->urgency);
}
