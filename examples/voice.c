/* A conversation through the job API. It hears a question, cuts the reply short, and goes on with a typed turn.
 * The question is raw float32, mono, 16 kHz. The replies' sound is the same at 24 kHz; their text goes to stderr.
 *
 *     sox question.wav -t f32 -r 16000 -c 1 - | voice MODEL "Be briefer." SEED | play -t f32 -r 24000 -c 1 -
 */
#include <motet/motet.h>

#include <math.h>
#include <stdio.h>

enum { PIECE_SAMPLES = 320 }; /* 20 ms, as a microphone might give. */

/* Steps until the job waits for input or has ended. Interrupts a reply that has spoken for `patience_s`. */
static motet_status run(motet_engine *engine, motet_job *job, double patience_s, motet_error *err)
{
    double spoken_s = 0;
    motet_status status = MOTET_OK;
    while (status == MOTET_OK) {
        status = motet_engine_step(engine, err);
        for (const motet_event *event; (event = motet_job_next(job));) {
            switch (event->kind) {
            case MOTET_EVENT_TEXT: fputs(event->text, stderr); break;
            case MOTET_EVENT_STOP: fprintf(stderr, " [%s after %.2f s]\n", event->reason, spoken_s); break;
            case MOTET_EVENT_AUDIO:
                fwrite(event->samples, sizeof(float), event->n_frames, stdout);
                spoken_s += (double)event->n_frames / event->rate_hz;
                if (spoken_s >= patience_s) motet_job_interrupt(job);
                break;
            case MOTET_EVENT_DONE: snprintf(err->message, sizeof err->message, "%s", event->text); return event->status;
            default: break;
            }
        }
    }
    return status == MOTET_DONE ? MOTET_OK : status;
}

static motet_status converse(motet_engine *engine, motet_job *job, const char *second_turn, motet_error *err)
{
    motet_status status = MOTET_OK;
    float piece[PIECE_SAMPLES];
    for (size_t n; status == MOTET_OK && (n = fread(piece, sizeof *piece, PIECE_SAMPLES, stdin));) {
        status = motet_job_feed(job, piece, n, err);
        if (status == MOTET_OK) status = run(engine, job, INFINITY, err); /* It works while the user speaks. */
    }
    if (status == MOTET_OK) status = motet_job_end_turn(job, NULL, err);
    if (status == MOTET_OK) status = run(engine, job, 0.25, err);

    /* The job remembers the question, and as much of its reply as it had made. */
    if (status == MOTET_OK) status = motet_job_end_turn(job, second_turn, err);
    motet_job_end_input(job);
    return status == MOTET_OK ? run(engine, job, INFINITY, err) : status;
}

int main(int argc, char **argv)
{
    if (argc != 4) {
        fprintf(stderr, "usage: voice MODEL SECOND_TURN SEED < QUESTION > REPLIES\n");
        return 2;
    }
    motet_error err;
    motet_engine *engine = NULL;
    motet_model *model = NULL;
    motet_params *params = NULL;
    motet_job *job = NULL;
    motet_status status = motet_engine_new(NULL, &engine, &err);
    if (status == MOTET_OK) status = motet_model_open(engine, argv[1], NULL, &model, &err);
    if (status == MOTET_OK) status = motet_params_new("talk", &params, &err);
    if (status == MOTET_OK) status = motet_params_set(params, "seed", argv[3], &err);
    if (status == MOTET_OK) status = motet_job_start(model, params, &job, &err);
    if (status == MOTET_OK) status = converse(engine, job, argv[2], &err);
    if (status != MOTET_OK) fprintf(stderr, "%s\n", err.message);
    motet_job_free(job);
    motet_params_free(params);
    motet_model_close(model);
    motet_engine_free(engine);
    return status != MOTET_OK;
}
