/* The engine's parts, for one another. */
#pragma once

#include "engine/work.h"
#include "weights/convert.h"

struct motet_engine {
    MOTET_LIST(motet_device *) devices; /* The engine's own comes first. */
    motet_device *cpu;
    size_t memory_limit; /* On each device; 0 for none. */
    motet_model *models;
    motet_job *jobs;            /* The oldest first. */
    MOTET_LIST(motet_row) rows; /* Those of one shared pass. */
    motet_foresight foresight;  /* From the last pass of this step. */
    motet_progress_fn report;
    void *user;
    char *description;
};

/* Opens a device the first time that it is named. */
motet_status motet_engine_device(motet_engine *engine, const char *name, motet_device **device, motet_error *err);

/* Ends with NULL. */
extern const motet_family *const motet_families[];

/* A source with all its files, and the family that it is of. */
motet_status motet_locate(const char *path, const motet_params *settings, motet_source **source,
                          const motet_family **family, motet_error *err);
motet_status motet_source_tokenizer(const motet_source *source, motet_tokenizer **tokenizer, motet_error *err);
/* Fails, naming the file and a tensor that it lacks, if the family has no such task. */
motet_status motet_family_task(const motet_family *family, const char *name, const char *path, const motet_task **task,
                               motet_error *err);

/* A model of the benchmark's shape, with random weights in its stage. */
motet_status motet_model_invent(motet_engine *engine, const motet_family *family, const motet_bench_case *what,
                                const motet_params *settings, motet_model **model, motet_error *err);

/* Starts and queues a job. `params` are copied. */
motet_status motet_job_new(motet_model *model, const motet_task *task, const motet_params *params, motet_image *image,
                           const motet_bench_case *bench, motet_job **job, motet_error *err);
/* With MOTET_OK, or with a failure whose message is in job->error. */
void motet_job_end(motet_job *job, motet_status status);
/* Lets the room of the events that have been read be used again. */
void motet_job_recycle(motet_job *job);
