/* A song through the job API, written to standard output as it is made: raw float32, stereo, 48 kHz.
 *
 *     sing MODEL TAGS LYRICS SEED | play -t f32 -r 48000 -c 2 -
 */
#include <motet/motet.h>

#include <stdio.h>

/* Steps the engine until the job has ended, and returns how it ended. */
static motet_status play(motet_engine *engine, motet_job *job, motet_error *err)
{
    motet_status status;
    while ((status = motet_engine_step(engine, err)) == MOTET_OK) {
        for (const motet_event *event; (event = motet_job_next(job));) {
            if (event->kind == MOTET_EVENT_AUDIO)
                fwrite(event->samples, event->n_channels * sizeof(float), event->n_frames, stdout);
            if (event->kind != MOTET_EVENT_DONE) continue;
            snprintf(err->message, sizeof err->message, "%s", event->text);
            return event->status;
        }
    }
    return status;
}

int main(int argc, char **argv)
{
    if (argc != 5) {
        fprintf(stderr, "usage: sing MODEL TAGS LYRICS SEED\n");
        return 2;
    }
    motet_error err;
    motet_params *params = NULL;
    motet_engine *engine = NULL;
    motet_model *model = NULL;
    motet_job *job = NULL;
    motet_status status = motet_params_new("sing", &params, &err);
    if (status == MOTET_OK) status = motet_params_set(params, "tags", argv[2], &err);
    if (status == MOTET_OK) status = motet_params_set(params, "lyrics", argv[3], &err);
    if (status == MOTET_OK) status = motet_params_set(params, "seed", argv[4], &err);
    if (status == MOTET_OK) status = motet_engine_new(NULL, &engine, &err);
    if (status == MOTET_OK) status = motet_model_open(engine, argv[1], NULL, &model, &err);
    if (status == MOTET_OK) status = motet_job_start(model, params, &job, &err);
    if (status == MOTET_OK) status = play(engine, job, &err);
    if (status != MOTET_OK) fprintf(stderr, "%s\n", err.message);
    motet_job_free(job);
    motet_model_close(model);
    motet_engine_free(engine);
    motet_params_free(params);
    return status != MOTET_OK;
}
