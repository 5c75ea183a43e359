/* A session's settings, in OpenAI's nested shape and in the flat one that came before it. */
#include "serve/realtime/session.h"

static motet_status find(const live_session *s, const char *name, model_need need, served_model **model)
{
    return catalog_find(s->x->server->models, name, need, model, &s->x->problem);
}

motet_status settings_begin(live_session *s)
{
    exchange *x = s->x;
    const char *name = member_text(x->query, "model");
    s->talk = allocated(json_object());
    s->input_hz = (int)x->server->settings->realtime_hz;
    s->speed = 1;
    s->only_transcribes = same_text(member_text(x->query, "intent"), "transcription");
    if (s->only_transcribes) return find(s, name, NEED_TRANSCRIPT, &s->transcriber);
    motet_status status = find(s, name, NEED_TALK, &s->talker);
    if (status == MOTET_OK) return status;
    /* A client may give its intent only later, so a model that cannot talk is given the work that it can do. */
    if (catalog_find(x->server->models, name, NEED_TRANSCRIPT, &s->transcriber, &(problem){0}) != MOTET_OK)
        return status;
    x->problem = (problem){0};
    s->talker = NULL;
    s->only_transcribes = true;
    return MOTET_OK;
}

static json_t *either(json_t *first, json_t *second)
{
    return first ? first : second;
}

/* What the talk task's parameters would become. Yours. */
static json_t *new_talk_settings(const live_session *s, const json_t *session)
{
    static const char *const renamed[][2] = {{"instructions", "system"},
                                             {"max_response_output_tokens", "max_tokens"},
                                             {"max_output_tokens", "max_tokens"},
                                             {"temperature", "temperature"},
                                             {"top_k", "top_k"},
                                             {"seed", "seed"}};
    json_t *talk = allocated(json_copy(s->talk));
    for (size_t i = 0; i < COUNT(renamed); i++) {
        json_t *value = json_object_get(session, renamed[i][0]);
        if (value && !json_is_null(value)) json_object_set(talk, renamed[i][1], value);
    }
    if (member_text(talk, "max_tokens")) json_object_del(talk, "max_tokens"); /* "inf" */
    if (same_text(member_text(talk, "system"), "")) json_object_del(talk, "system");
    json_t *modalities = either(json_object_get(session, "output_modalities"), json_object_get(session, "modalities"));
    if (json_is_array(modalities) && lists_text(modalities, "audio")) json_object_del(talk, "written");
    else if (json_is_array(modalities)) json_object_set_new(talk, "written", json_true());
    return talk;
}

static motet_status change_talk(live_session *s, const json_t *session, served_model *talker)
{
    json_t *talk = new_talk_settings(s, session);
    bool is_new = talker != s->talker || !json_equal(talk, s->talk);
    if (is_new && s->has_history) {
        json_decref(talk);
        return X_FAULT(
            s->x, FAULT_NOT_NOW,
            "the model, instructions, modalities and sampling are fixed by the first reply; open another session");
    }
    if (is_new) replying_drop_job(s);
    json_decref(s->talk);
    s->talk = talk;
    s->talker = talker;
    return MOTET_OK;
}

/* `value` is NULL if the client did not mention it. */
static void replace(json_t **setting, json_t *value)
{
    if (!value) return;
    json_decref(*setting);
    *setting = json_is_object(value) ? json_incref(value) : NULL;
}

static void change_detection(live_session *s, json_t *detection)
{
    if (!detection || json_equal(detection, s->detection)) return;
    replace(&s->detection, detection);
    json_t *pause_ms = json_object_get(s->detection, "silence_duration_ms");
    turn_detector_free(s->detector);
    s->detector = s->detection
                      ? turn_detector_new(HEARING_HZ, json_is_number(pause_ms) ? json_number_value(pause_ms) / 1000
                                                                               : TURN_DEFAULT_PAUSE_S)
                      : NULL;
}

/* Whatever can be refused comes before any change. */
motet_status settings_update(live_session *s, const json_t *session)
{
    const json_t *audio = json_object_get(session, "audio"), *input = json_object_get(audio, "input");
    json_t *transcription =
        either(json_object_get(input, "transcription"), json_object_get(session, "input_audio_transcription"));
    const char *type = member_text(session, "type"), *talker_name = member_text(session, "model");
    bool only_transcribes = type ? same_text(type, "transcription") : s->only_transcribes;
    if (only_transcribes != s->only_transcribes && (s->n_heard || s->has_history))
        return X_FAULT(s->x, FAULT_NOT_NOW, "a session's type is fixed once it has input; open another");

    served_model *talker = s->talker,
                 *transcriber = json_is_null(transcription) && !only_transcribes ? NULL : s->transcriber;
    if (!only_transcribes && (talker_name || !talker)) TRY(find(s, talker_name, NEED_TALK, &talker));
    if (member_text(transcription, "model"))
        TRY(find(s, member_text(transcription, "model"), NEED_TRANSCRIPT, &transcriber));
    if (!transcriber && (only_transcribes || json_is_object(transcription))) transcriber = talker;
    TRY(change_talk(s, session, talker));

    s->only_transcribes = only_transcribes;
    s->transcriber = transcriber;
    replace(&s->transcription, transcription);
    change_detection(s, either(json_object_get(input, "turn_detection"), json_object_get(session, "turn_detection")));
    double rate_hz = member_number(json_object_get(input, "format"), "rate"),
           speed = member_number(json_object_get(audio, "output"), "speed");
    if (rate_hz) s->input_hz = (int)rate_hz;
    if (speed) s->speed = speed;
    return MOTET_OK;
}

json_t *settings_describe(const live_session *s)
{
    json_t *transcription = s->transcriber ? json_pack("{ss ss*}", "model", s->transcriber->name, "language",
                                                       member_text(s->transcription, "language"))
                                           : NULL;
    json_t *session = allocated(
        json_pack("{ss ss ss s{s{s{ss si} so? sO?}}}", "id", s->id.text, "object", "realtime.session", "type",
                  s->only_transcribes ? "transcription" : "realtime", "audio", "input", "format", "type", "audio/pcm",
                  "rate", s->input_hz, "transcription", transcription, "turn_detection", s->detection));
    if (s->only_transcribes) return session;
    const char *instructions = member_text(s->talk, "system");
    json_object_update_new(session, json_pack("{ss ss s[s] sO*}", "model", s->talker->name, "instructions",
                                              instructions ? instructions : "", "output_modalities",
                                              json_object_get(s->talk, "written") ? "text" : "audio",
                                              "max_output_tokens", json_object_get(s->talk, "max_tokens")));
    json_object_set_new(json_object_get(session, "audio"), "output",
                        json_pack("{s{ss si} sf}", "format", "type", "audio/pcm", "rate",
                                  (int)model_size(s->talker, "rate_hz"), "speed", s->speed));
    return session;
}
