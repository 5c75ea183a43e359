/* /v1/audio/transcriptions and /v1/audio/translations. */
#include "serve/routes/relay.h"
#include "speech/transcript.h"

#include <math.h>
#include <string.h>

typedef struct {
    relay r;
    const char *format;
    bool streams, translates;
    double seconds;
    transcript document;
} transcribing;

static void clear(void *kept)
{
    transcribing *t = kept;
    relay_close(&t->r);
    transcript_free(&t->document);
}

static const char *text_so_far(const transcribing *t)
{
    return t->document.text + strspn(t->document.text, " ");
}

static motet_status on_event(relay *r, const motet_event *event)
{
    transcribing *t = (transcribing *)r;
    size_t n_before = strlen(text_so_far(t));
    transcript_handle(&t->document, event);
    if (t->streams && text_so_far(t)[n_before])
        exchange_add_event(r->x,
                           json_pack("{ss ss}", "type", "transcript.text.delta", "delta", text_so_far(t) + n_before));
    if (t->streams && event->kind == MOTET_EVENT_DONE) {
        exchange_add_event(
            r->x, relay_with_notices(r, json_pack("{ss ss}", "type", "transcript.text.done", "text", text_so_far(t))));
        relay_end_events(r);
    }
    return MOTET_OK;
}

static void add_details(const transcribing *t, json_t *result)
{
    const char *language = member_text(json_array_get(t->document.segments, 0), "language");
    if (!language) language = member_text(t->r.x->fields, "language");
    json_t *segment;
    size_t i;
    json_array_foreach (t->document.segments, i, segment)
        json_object_set_new(segment, "id", json_integer((json_int_t)i));
    json_object_update_new(result, json_pack("{ss ss sf sO}", "task", t->translates ? "translate" : "transcribe",
                                             "language", language ? language : "", "duration", t->seconds, "segments",
                                             t->document.segments));
}

static motet_status reply(transcribing *t)
{
    exchange *x = t->r.x;
    if (t->document.format != TRANSCRIPT_JSON) {
        transcript_finish(&t->document, false, t->seconds, NULL);
        buffer_print(&x->out, "%s", t->document.ready);
        return reply_bytes(x, 200, content_type_of(t->format));
    }
    json_t *result = allocated(
        json_pack("{ss s{ss sf}}", "text", text_so_far(t), "usage", "type", "duration", "seconds", t->seconds));
    if (same_text(t->format, "verbose_json")) add_details(t, result);
    return reply_json(x, 200, relay_with_notices(&t->r, result));
}

static motet_status aim_translation(transcribing *t)
{
    exchange *x = t->r.x;
    if (!model_is_whisper(t->r.order.model) && !member_text(x->fields, "language"))
        return X_REFUSE(x, "language",
                        "to translate, %s must be told the language that is spoken; add the field language, such as "
                        "de, or name a Whisper model",
                        t->r.order.model->name);
    return member_text(x->fields, "translate_to") ? MOTET_OK : relay_set(&t->r, "translate-to", "en");
}

static motet_status feed(transcribing *t)
{
    buffer samples = {0};
    motet_status status = relay_decode_audio(&t->r, "file", &t->r.x->upload, 0, &samples);
    size_t n_samples = samples.n_bytes / sizeof(float);
    t->seconds = round(1000.0 * (double)n_samples / HEARING_HZ) / 1000;
    buffer_free(&t->r.x->upload);
    if (status == MOTET_OK) {
        relay_submit(&t->r, URGENCY_PROMPT);
        ticket_feed(t->r.job, (const float *)(void *)samples.bytes, n_samples);
        ticket_end_input(t->r.job);
    }
    buffer_free(&samples);
    return status;
}

static motet_status answer(exchange *x, bool translates)
{
    transcribing *t = exchange_keep(x, sizeof *t, clear);
    t->translates = translates || member_text(x->fields, "translate_to");
    t->streams = json_is_true(json_object_get(x->fields, "stream"));
    t->format = member_text(x->fields, "response_format") ? member_text(x->fields, "response_format") : "json";
    transcript_start(&t->document,
                     t->streams || ends_with(t->format, "json") ? TRANSCRIPT_JSON : transcript_format_named(t->format),
                     false);
    TRY(relay_open(&t->r, x, translates ? NEED_TRANSLATION : NEED_TRANSCRIPT, on_event));
    const char *language = member_text(x->fields, "language");
    if (same_text(language, "") || same_text(language, "auto")) json_object_del(x->fields, "language");
    TRY(relay_set_task(&t->r, "transcribe"));
    if (translates) TRY(aim_translation(t));
    TRY(feed(t));
    if (t->streams) return relay_stream(&t->r, EVENT_STREAM);
    TRY(relay_finish(&t->r));
    return reply(t);
}

motet_status answer_transcription(exchange *x)
{
    return answer(x, false);
}

motet_status answer_translation(exchange *x)
{
    return answer(x, true);
}
