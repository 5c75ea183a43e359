#include "cli/asking.h"

#include "cli/recordings.h"
#include "io/input.h"
#include "util/params.h"

#include <stdlib.h>

motet_status asking_set_audio(session *run, const char *path, motet_error *err)
{
    audio_clip clip;
    motet_status status = recording_read(run, path, &clip, err);
    if (status == MOTET_OK && !clip.n_samples) status = REFUSE(err, "%s holds no audio to ask about", input_name(path));
    if (status == MOTET_OK)
        status = motet_params_set_array(run->params, "audio", MOTET_PARAM_FLOATS, clip.samples, clip.n_samples, err);
    free(clip.samples);
    return status;
}

void asking_start(asking *answer, const motet_params *params)
{
    *answer = (asking){.text = format_text("%s", "")};
    if (param_is_on(params, "think")) answer->thought = format_text("%s", "");
}

void asking_handle(asking *answer, const motet_event *event)
{
    if (event->kind == MOTET_EVENT_START) answer->seed = event->seed;
    if (event->kind == MOTET_EVENT_STOP) append_text(&answer->ended, "%s", event->reason);
    if (event->kind == MOTET_EVENT_THOUGHT) append_text(&answer->thought, "%s", event->text);
    if (event->kind == MOTET_EVENT_TEXT) append_text(&answer->text, "%s", event->text);
    if (event->kind == MOTET_EVENT_PROGRESS && same_text(event->stage, "write")) answer->n_tokens = event->done;
}

json_t *asking_result(const asking *answer, double elapsed_s)
{
    json_t *result = json_pack("{so so sI sI sf}", "text", text_to_json(answer->text), "ended",
                               text_to_json(answer->ended), "tokens", (json_int_t)answer->n_tokens, "seed",
                               (json_int_t)answer->seed, "elapsed_seconds", elapsed_s);
    if (answer->thought) json_object_set_new(result, "thought", text_to_json(answer->thought));
    return result;
}

void asking_free(asking *answer)
{
    free(answer->text);
    free(answer->thought);
    free(answer->ended);
}
