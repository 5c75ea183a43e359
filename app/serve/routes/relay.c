#include "serve/routes/relay.h"

#include "media/audio_reader.h"
#include "util/base64.h"
#include "util/params.h"

#include <string.h>

enum { TICK_MS = 1000, READ_SAMPLES = 4 * HEARING_HZ };

motet_status relay_open(relay *r, exchange *x, model_need need, relay_handler handle)
{
    *r = (relay){.x = x, .order.bell = x->bell, .handle = handle, .notices = allocated(json_array())};
    return catalog_find(x->server->models, member_text(x->fields, "model"), need, &r->order.model, &x->problem);
}

motet_status relay_set_task(relay *r, const char *task)
{
    TRY(motet_params_new(r->order.task = task, &r->order.params, r->x->err));
    return params_from_request(r->order.params, task, r->x->fields, r->x->err);
}

motet_status relay_set(relay *r, const char *name, const char *value)
{
    return motet_params_set(r->order.params, name, value, r->x->err);
}

void relay_submit(relay *r, urgency level)
{
    r->order.urgency = level;
    r->job = runner_submit(r->x->server->engine, r->order);
    r->order = (job_order){.model = r->order.model};
}

static motet_status pass_one_event(exchange *x, void *user)
{
    relay *r = user;
    const motet_event *event = ticket_next(r->job);
    if (!event) return exchange_wait(x, TICK_MS);
    if (event->kind == MOTET_EVENT_DONE && event->status != MOTET_OK)
        return FAIL(x->err, event->status, "%s", event->text);
    if (event->kind == MOTET_EVENT_NOTICE) json_array_append_new(r->notices, text_to_json(event->text));
    if (event->kind == MOTET_EVENT_AUDIO) TRY(exchange_hold(x, (size_t)(r->kept_per_sample * (double)event->n_frames)));
    motet_status status = r->handle(r, event);
    if (status == MOTET_OK && event->kind != MOTET_EVENT_DONE) return MOTET_OK;
    ticket_close(r->job); /* Its memory need not wait for a slow client. */
    r->job = NULL;
    return status == MOTET_OK ? MOTET_DONE : status;
}

motet_status relay_finish(relay *r)
{
    motet_status status;
    while ((status = pass_one_event(r->x, r)) == MOTET_OK) continue;
    if (status != MOTET_DONE) return status;
    size_t n_notices = json_array_size(r->notices);
    if (n_notices)
        exchange_set_header(r->x, "X-Motet-Notice", "%s%s", json_string_value(json_array_get(r->notices, 0)),
                            n_notices > 1 ? " There are more notices." : "");
    return MOTET_OK;
}

motet_status relay_stream(relay *r, const char *content_type)
{
    return reply_stream(r->x, content_type, pass_one_event, r);
}

void relay_end_events(relay *r)
{
    buffer_print(&r->x->out, "data: [DONE]\n\n");
}

json_t *relay_with_notices(const relay *r, json_t *result)
{
    if (json_array_size(r->notices)) json_object_set(result, "notices", r->notices);
    return result;
}

void relay_close(relay *r)
{
    ticket_close(r->job);
    motet_params_free(r->order.params);
    motet_params_free(r->order.image_settings);
    picture_free(&r->order.image);
    json_decref(r->notices);
}

/* ---- Uploads ---- */

/* By what it holds, not by what its header claims. */
static motet_status read_samples(exchange *x, audio_reader *reader, size_t n_before, buffer *samples)
{
    double most_s = x->server->settings->max_audio_s;
    for (size_t n_read, n_all = n_before; (double)n_all <= most_s * HEARING_HZ; n_all += n_read) {
        size_t n_bytes = samples->n_bytes;
        motet_status status = audio_reader_read(reader, buffer_extend(samples, READ_SAMPLES * sizeof(float)),
                                                READ_SAMPLES, true, &n_read, x->err);
        buffer_cut(samples, n_bytes + n_read * sizeof(float));
        TRY(status);
        TRY(exchange_hold(x, n_read * sizeof(float)));
        TRY(exchange_wait(x, 0));
    }
    return X_FAULT(x, FAULT_TOO_LARGE,
                   "the audio is over the server's limit of %g s; cut it, or raise its --max-audio-seconds", most_s);
}

motet_status relay_decode_audio(relay *r, const char *field, const buffer *file, size_t n_before, buffer *samples)
{
    audio_reader *reader;
    motet_status status =
        audio_reader_open_bytes("the audio", file->bytes, file->n_bytes, HEARING_HZ, &reader, r->x->err);
    if (status == MOTET_OK) status = read_samples(r->x, reader, n_before, samples);
    if (status == MOTET_DONE && audio_reader_warning(reader))
        json_array_append_new(r->notices, text_to_json(audio_reader_warning(reader)));
    audio_reader_close(reader);
    if (status == MOTET_DONE) return MOTET_OK;
    problem_blame(&r->x->problem, field);
    return status;
}

motet_status decode_upload(exchange *x, const char *field, const char *text, buffer *file)
{
    const char *comma = strncmp(text, "data:", strlen("data:")) == 0 ? strchr(text, ',') : NULL;
    if (base64_decode(comma ? comma + 1 : text, file)) return MOTET_OK;
    return X_REFUSE(x, field, "%s must be the file itself, in base64; the server opens no path or URL", field);
}
