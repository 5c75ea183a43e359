/* /v1/segment. */
#include "labels/result.h"
#include "serve/routes/relay.h"
#include "util/params.h"

typedef struct {
    relay r;
    double threshold;
    json_t *result;
} segmenting;

static void clear(void *kept)
{
    segmenting *s = kept;
    relay_close(&s->r);
    json_decref(s->result);
}

static motet_status on_event(relay *r, const motet_event *event)
{
    segmenting *s = (segmenting *)r;
    if (!s->result) {
        s->result = result_new(NULL, json_object_get(ticket_facts(r->job), "image"),
                               (int)model_size(r->order.model, "slots"), s->threshold);
        json_object_set_new(s->result, "model", json_string(r->order.model->name));
        result_add_answer(s->result, member_text(r->x->fields, "instruction"));
    }
    result_add_event(s->result, event);
    return MOTET_OK;
}

static motet_status check_words(exchange *x)
{
    const char *instruction = member_text(x->fields, "instruction");
    if (instruction && is_blank_text(instruction)) json_object_del(x->fields, "instruction");
    TRY(request_join_phrases(x->fields, x->err));
    if (member_text(x->fields, "instruction") || member_text(x->fields, "phrases")) return MOTET_OK;
    return X_REFUSE(x, "instruction", "say what to segment: give an instruction, or phrases");
}

static motet_status decode_picture(exchange *x, picture *image)
{
    server *s = x->server;
    if (!x->upload.n_bytes) TRY(decode_upload(x, "image", member_text(x->fields, "image"), &x->upload));
    pthread_mutex_lock(&s->picture_lock);
    motet_status status = picture_decode((const uint8_t *)buffer_text(&x->upload), x->upload.n_bytes,
                                         (int64_t)s->settings->max_pixels, image, x->err);
    if (status == MOTET_NO_MEMORY) x->problem.kind = FAULT_TOO_LARGE;
    if (status == MOTET_OK) status = exchange_hold(x, (size_t)image->width * image->height * 3);
    pthread_mutex_unlock(&s->picture_lock);
    buffer_free(&x->upload);
    if (status != MOTET_OK) problem_blame(&x->problem, "image");
    return status;
}

motet_status answer_segment(exchange *x)
{
    segmenting *s = exchange_keep(x, sizeof *s, clear);
    job_order *order = &s->r.order;
    TRY(relay_open(&s->r, x, NEED_MASKS, on_event));
    TRY(check_words(x));
    TRY(relay_set_task(&s->r, "segment"));
    TRY(motet_params_new("image", &order->image_settings, x->err));
    TRY(params_from_request(order->image_settings, "image", x->fields, x->err));
    TRY(decode_picture(x, &order->image));
    s->threshold = param_number(order->params, "threshold");
    relay_submit(&s->r, URGENCY_PROMPT);
    TRY(relay_finish(&s->r));
    return reply_json(x, 200, relay_with_notices(&s->r, json_incref(s->result)));
}
