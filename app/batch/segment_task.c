/* The segment task. */
#include "batch/item.h"
#include "cli/segmenting.h"
#include "labels/masks.h"
#include "labels/result.h"

typedef struct {
    picture photo;
    motet_image *image;
    json_t *result;
} segment_state;

static motet_status start(batch_item *item, motet_error *err)
{
    segment_state *state = item->state;
    const batch_request *request = &item->request;
    TRY(picture_read(request->inputs[0], &state->photo, err));
    TRY(motet_image_new(item->run.model, state->photo.pixels, state->photo.width, state->photo.height,
                        request->image_settings, &state->image, err));
    state->result = segmenting_new_result(&item->run, member_text(request->values, "image"), state->image);
    result_add_answer(state->result, member_text(request->values, "instruction"));
    return motet_job_start_on(state->image, request->params, &item->job, err);
}

static motet_status on_event(void *result, const motet_event *event, motet_error *err)
{
    (void)err;
    result_add_event(result, event);
    return MOTET_OK;
}

static motet_status tend(batch_item *item, bool idle, bool *ended, motet_error *err)
{
    (void)idle;
    segment_state *state = item->state;
    return item_read_events(item, item->job, on_event, state->result, ended, err);
}

static motet_status finish(batch_item *item, json_t **result, motet_error *err)
{
    segment_state *state = item->state;
    *result = json_incref(state->result);
    motet_engine_trim(item->run.engine); /* Painting a large photo needs the room. */
    TRY(masks_write(&item->files, &state->photo, *result, err));
    if (result_is_cut(*result)) item_warn(item, "The answer was cut by max-tokens, so phrases may be missing.");
    if (result_is_full(*result)) item_warn(item, "A phrase fills all its slots, so instances may be missing.");
    json_object_set_new(*result, "output", text_to_json(item->folder));
    json_object_set_new(*result, "elapsed_seconds", json_real(item->run.job_seconds));
    return MOTET_OK;
}

static void close_segment(batch_item *item)
{
    segment_state *state = item->state;
    motet_image_free(state->image);
    picture_free(&state->photo);
    json_decref(state->result);
}

const batch_task segment_task = {
    .command = &segment_command,
    .input = "image",
    .state_bytes = sizeof(segment_state),
    .start = start,
    .tend = tend,
    .finish = finish,
    .close = close_segment,
};
