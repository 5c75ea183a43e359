/* /v1/audio/speech and /v1/audio/voices. */
#include "media/speech_encoder.h"
#include "serve/routes/relay.h"
#include "util/base64.h"
#include "util/params.h"

#include <inttypes.h>
#include <string.h>

static const char *const openai_voices[][2] = {
    {"alloy", "american_english_female"}, {"ash", "american_english_male"},     {"ballad", "british_english_male"},
    {"cedar", "american_english_male"},   {"coral", "american_english_female"}, {"echo", "american_english_male"},
    {"fable", "british_english_male"},    {"marin", "american_english_female"}, {"nova", "american_english_female"},
    {"onyx", "american_english_male"},    {"sage", "british_english_female"},   {"shimmer", "american_english_female"},
    {"verse", "american_english_male"}};

typedef struct {
    relay r;
    speech_encoder *encoder;
    bool sends_events;
    buffer piece; /* For an event. */
    const char *ended;
} speaking;

static void clear(void *kept)
{
    speaking *s = kept;
    relay_close(&s->r);
    speech_encoder_close(s->encoder);
    buffer_free(&s->piece);
}

static motet_status on_event(relay *r, const motet_event *event)
{
    speaking *s = (speaking *)r;
    exchange *x = r->x;
    buffer *out = s->sends_events ? &s->piece : &x->out;
    if (event->kind == MOTET_EVENT_START) exchange_set_header(x, "X-Motet-Seed", "%" PRIu64, event->seed);
    if (event->kind == MOTET_EVENT_STOP) exchange_set_header(x, "X-Motet-Ended", "%s", s->ended = event->reason);
    if (event->kind == MOTET_EVENT_AUDIO)
        TRY(speech_encoder_add(s->encoder, event->samples, event->n_frames, out, x->err));
    if (event->kind == MOTET_EVENT_DONE) TRY(speech_encoder_finish(s->encoder, out, x->err));
    if (s->piece.n_bytes)
        exchange_add_event(x, json_pack("{ss so}", "type", "speech.audio.delta", "audio",
                                        base64_encode(s->piece.bytes, s->piece.n_bytes)));
    buffer_cut(&s->piece, 0);
    if (s->sends_events && event->kind == MOTET_EVENT_DONE) {
        exchange_add_event(
            x, relay_with_notices(r, json_pack("{ss ss?}", "type", "speech.audio.done", "ended", s->ended)));
        relay_end_events(r);
    }
    return MOTET_OK;
}

/* Leaves our name for it in the request. */
static void translate_voice(json_t *fields)
{
    json_t *voice = json_object_get(fields, "voice");
    if (json_is_object(voice)) json_object_set(fields, "voice", json_object_get(voice, "id"));
    for (size_t i = 0; i < COUNT(openai_voices); i++)
        if (same_text(member_text(fields, "voice"), openai_voices[i][0]))
            json_object_set_new(fields, "voice", json_string(openai_voices[i][1]));
}

motet_status answer_speech(exchange *x)
{
    speaking *s = exchange_keep(x, sizeof *s, clear);
    const char *format = member_text(x->fields, "response_format"), *delivery = member_text(x->fields, "stream_format");
    double speed = json_object_get(x->fields, "speed") ? member_number(x->fields, "speed") : 1;
    if (!format) format = "mp3";
    /* These two state their length in their headers, and some readers need it. */
    bool streams = delivery || !(same_text(format, "wav") || same_text(format, "flac"));
    s->sends_events = same_text(delivery, "sse");

    translate_voice(x->fields);
    TRY(relay_open(&s->r, x, NEED_SPEECH, on_event));
    if (is_blank_text(member_text(x->fields, "input")))
        return X_REFUSE(x, "input", "there is nothing to say: the text is empty");
    TRY(relay_set_task(&s->r, "say"));
    TRY(relay_set(&s->r, "text", member_text(x->fields, "input")));
    TRY(speech_encoder_open(format, streams, (int)model_size(s->r.order.model, "rate_hz"), speed, &s->encoder, x->err));
    if (!streams || same_text(format, "aac")) s->r.kept_per_sample = 2 * sizeof(int16_t) / speed; /* And a copy. */
    relay_submit(&s->r, streams ? URGENCY_LIVE : URGENCY_PROMPT);
    if (streams) return relay_stream(&s->r, s->sends_events ? EVENT_STREAM : content_type_of(format));
    TRY(relay_finish(&s->r));
    return reply_bytes(x, 200, content_type_of(format));
}

motet_status answer_voices(exchange *x)
{
    const motet_param_info *info = param_find("say", "voice");
    json_t *voices = allocated(json_array()), *aliases = allocated(json_object());
    for (const char *at = info->choices; *(at += strspn(at, " ")); at += strcspn(at, " "))
        json_array_append_new(voices, json_pack("{ss% ss%}", "id", at, strcspn(at, " "), "name", at, strcspn(at, " ")));
    for (size_t i = 0; i < COUNT(openai_voices); i++)
        json_object_set_new(aliases, openai_voices[i][0], json_string(openai_voices[i][1]));
    return reply_json(x, 200, json_pack("{so ss so}", "voices", voices, "default", info->fallback, "aliases", aliases));
}
