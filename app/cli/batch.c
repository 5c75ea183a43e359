/* motet batch. */
#include "batch/runner.h"
#include "cli/commands.h"
#include "io/ledger.h"

#include <stdlib.h>

enum { DEFAULT_JOBS = 8, MAX_JOBS = 256 };

static motet_status read_jobs_flag(const char *text, size_t *n_places, motet_error *err)
{
    char *end = NULL;
    long count = text ? strtol(text, &end, 10) : DEFAULT_JOBS;
    if (count < 1 || count > MAX_JOBS || (end && *end))
        return REFUSE(err, "--jobs takes a whole number from 1 to %d, not \"%s\"", MAX_JOBS, text);
    *n_places = (size_t)count;
    return MOTET_OK;
}

static motet_status run_file(session *run, jobs_file *jobs, motet_error *err)
{
    const char *named = session_flag(run, "output"), *part = session_flag(run, "shard");
    batch_shard shard = {.count = 1};
    size_t n_places;
    if (run->options->n_operands != 1)
        return REFUSE(err, "batch needs one file with a JSON object on each line, or - for standard input");
    if (same_text(named, "-") || same_text(named, ""))
        return REFUSE(err, "-o names a folder; the results are printed on standard output as well");
    if (same_text(session_flag(run, "model"), "")) return REFUSE(err, "-m is empty; name a model, or drop it");
    if (part) TRY(shard_parse(part, &shard, err));
    TRY(read_jobs_flag(session_flag(run, "jobs"), &n_places, err));
    TRY(jobs_file_read(run->options->operands, shard, jobs, err));

    char *output = named ? format_text("%s", named) : format_text("%s-results", jobs->stem);
    motet_status status = ledger_make_folder(output, err);
    if (status == MOTET_OK) status = batch_run(run, jobs, output, n_places, err);
    free(output);
    return status;
}

static motet_status batch(session *run, motet_error *err)
{
    jobs_file jobs = {0};
    motet_status status = run_file(run, &jobs, err);
    jobs_file_free(&jobs);
    return status;
}

static const cli_flag flags[] = {
    {"output", "DIR", "the folder that gets a folder for each item (default: JOBS-results, beside the jobs file)"},
    {"shard", "I/N", "run only every Nth job, from job I; I counts from 0"},
    {"jobs", "N", "how many run together; a song counts as 2, and an image runs alone [1 to 256; default 8]"},
    {0},
};

const cli_command batch_command = {
    .name = "batch",
    .summary = "Run a file of jobs of any kind, loading each model once",
    .remark = "Each line is a JSON object with a \"task\", its parameters, and perhaps an \"id\" and a \"model\":\n"
              "  {\"task\": \"transcribe\", \"id\": \"intro\", \"audio\": \"intro.wav\", \"format\": \"srt\"}\n"
              "A JSON line is printed for each. A rerun skips those that are finished. - is standard input.",
    .usage = "JOBS.jsonl [-o DIR] [--shard I/N] [FLAG...]",
    .operand = "jobs",
    .chooses_models = true,
    .flags = flags,
    .run = batch,
};
