/* A jobs file: each line is read as a request, given its folder and fingerprint, and offered to a model. */
#include "fuzz.h"

#include "batch/outcome.h"

#include <stdlib.h>
#include <string.h>

#define FOLDER "batch"
#define RESULTS "results/"

static void link_inputs(void)
{
    static bool are_linked;
    if (are_linked) return;
    are_linked = true;
    fuzz_link(MOTET_TESTS_DIR "/fuzz/seeds/media/pcm.wav", FOLDER "/clip.wav");
    fuzz_link(PARITY "instructsam/prose-thin-rgba/image.png", FOLDER "/image.png");
    fuzz_link(PARITY "heartmula/render-unguided/codes.npy", FOLDER "/song.codes.npy");
}

/* Whatever the id, its folder is directly within the results. */
static void check_folder(const char *id)
{
    char *folder = outcome_folder(RESULTS, id);
    const char *name = folder + strlen(RESULTS);
    REQUIRE(strncmp(folder, RESULTS, strlen(RESULTS)) == 0 && !strchr(name, '/'));
    REQUIRE(name[strspn(name, ".")] && strlen(name) <= 255);
    free(folder);
}

/* The codes of "render" come later, from its file. */
static bool offer(const batch_request *request)
{
    const char *task = request->task_name;
    const char *family = same_text(task, "sing")      ? "heartmula"
                         : same_text(task, "segment") ? "instructsam"
                                                      : "lfm3-audio";
    return same_text(task, "render") || fuzz_job(fuzz_model(family), task, request->params, 0);
}

static bool read_line(const jobs_file *jobs, const batch_line *line)
{
    check_folder(line->id);
    if (line->fault) return false;
    json_t *object;
    REQUIRE(OK(line_parse(line, &object, &fuzz_error)));
    json_object_del(object, "id");
    bool leads_outside = fuzz_leads_outside(object);
    json_decref(object);
    if (leads_outside) return false;

    batch_request request;
    digest fingerprint;
    bool is_taken = OK(request_read(line, jobs->folder, NULL, &request, &fuzz_error));
    REQUIRE(!is_taken || (request.model && OK(outcome_fingerprint(&request, json_null(), &fingerprint, &fuzz_error))));
    is_taken = is_taken && offer(&request);
    request_free(&request);
    return is_taken;
}

bool fuzz_batch(const char *bytes, size_t n_bytes)
{
    link_inputs();
    fuzz_write(FOLDER "/jobs.jsonl", bytes, n_bytes, 0);
    jobs_file jobs;
    bool is_read = OK(jobs_file_read(FOLDER "/jobs.jsonl", (batch_shard){.count = 1}, &jobs, &fuzz_error));
    size_t n_taken = 0;
    for (size_t i = 0; is_read && i < jobs.n_lines; i++) n_taken += read_line(&jobs, &jobs.lines[i]);
    is_read &= n_taken == jobs.n_lines;
    jobs_file_free(&jobs);
    return is_read;
}
