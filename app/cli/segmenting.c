#include "cli/segmenting.h"

#include "cli/console.h"
#include "io/files.h"
#include "io/output.h"
#include "labels/result.h"
#include "util/params.h"

#include <stdlib.h>
#include <string.h>

/* ---- The request ---- */

/* The library would find most of these faults too, but only after a download. */
static motet_status add_text(json_t *list, const char *what, const char *text, motet_error *err)
{
    if (!is_utf8(text, strlen(text))) return REFUSE(err, "%s is not UTF-8; check the terminal's encoding", what);
    if (is_blank_text(text)) return REFUSE(err, "%s is empty; say what to segment", what);
    json_array_append_new(list, json_string(text));
    return MOTET_OK;
}

static motet_status add_phrase(segmenting *work, const char *text, motet_error *err)
{
    if (strpbrk(text, "\r\n")) return REFUSE(err, "a --phrase is one line; repeat the flag for each phrase");
    if (lists_text(work->phrases, text))
        return REFUSE(err, "--phrase \"%s\" is given twice; each phrase is one class", text);
    return add_text(work->phrases, "a --phrase", text, err);
}

static motet_status read_phrases(segmenting *work, motet_error *err)
{
    const cli_options *options = work->run->options;
    char *lines = NULL;
    motet_status status = MOTET_OK;
    for (size_t i = 0; status == MOTET_OK && i < options->n_settings; i++) {
        if (!same_text(options->settings[i].name, "phrase")) continue;
        status = add_phrase(work, options->settings[i].value, err);
        append_text(&lines, "%s%s", lines ? "\n" : "", options->settings[i].value);
    }
    if (status == MOTET_OK && lines) status = motet_params_set(work->run->params, "phrases", lines, err);
    free(lines);
    return status;
}

static motet_status read_instructions(segmenting *work, motet_error *err)
{
    const cli_options *options = work->run->options;
    for (size_t i = 1; i < options->n_operands; i++) {
        const char *text = options->operand_list[i];
        if (picture_file_has_magic(text))
            return REFUSE(err, "%s is an image, not an instruction; for several images, name their folder", text);
        TRY(add_text(work->instructions, "an instruction", text, err));
        TRY(motet_params_set(work->run->params, "instruction", text, err)); /* Checks its length. */
    }
    if (options->n_operands > 1) return MOTET_OK;
    if (!json_array_size(work->phrases))
        return REFUSE(err, "say what to segment in %s: add an instruction, or --phrase TEXT", work->input);
    json_array_append_new(work->instructions, json_null());
    return MOTET_OK;
}

motet_status segmenting_open(segmenting *work, session *run, motet_error *err)
{
    *work = (segmenting){.run = run,
                         .instructions = allocated(json_array()),
                         .phrases = allocated(json_array()),
                         .threshold = param_number(run->params, "threshold")};
    if (!run->options->n_operands)
        return REFUSE(err, "segment needs an image or a folder. Usage: motet segment %s", run->options->command->usage);
    work->input = run->options->operand_list[0];
    TRY(read_phrases(work, err));
    TRY(read_instructions(work, err));
    if ((session_flag(run, "trace") || session_flag(run, "replay")) &&
        (json_array_size(work->instructions) > 1 || is_folder(work->input)))
        return REFUSE(err, "--trace and --replay take one image and one instruction");
    return session_params(run, "image", &work->image_settings, err);
}

motet_status segmenting_open_output(segmenting *work, const char *kind, motet_error *err)
{
    const char *named = session_flag(work->run, "output");
    if (same_text(named, "-") || same_text(named, ""))
        return REFUSE(err, "-o names a folder; --json prints the result on standard output");
    char *fresh = named ? NULL : output_new_stem("segment");
    motet_status status = ledger_open(&work->output, named ? named : fresh, kind, err);
    free(fresh);
    return status;
}

motet_status segmenting_end_output(segmenting *work, motet_status status, motet_error *err)
{
    if (status != MOTET_OK) return ledger_save(&work->output, NULL), status;
    ledger_sweep(&work->output);
    return ledger_save(&work->output, err);
}

void segmenting_close(segmenting *work)
{
    ledger_close(&work->output);
    motet_params_free(work->image_settings);
    json_decref(work->instructions);
    json_decref(work->phrases);
}

/* ---- Running ---- */

static motet_status on_event(void *result, const motet_event *event, motet_error *err)
{
    (void)err;
    if (event->kind == MOTET_EVENT_PROGRESS)
        console_progress(event->stage, event->done, event->total, event->unit, same_text(event->stage, "write"));
    if (event->kind == MOTET_EVENT_NOTICE) console_warn("%s: %s", member_text(result, "image"), event->text);
    result_add_event(result, event);
    return MOTET_OK;
}

static motet_status answer(session *run, motet_image *image, const char *instruction, json_t *result, motet_error *err)
{
    motet_job *job;
    if (instruction) TRY(motet_params_set(run->params, "instruction", instruction, err));
    TRY(motet_job_start_on(image, run->params, &job, err));
    result_add_answer(result, instruction);
    return session_finish_job(run, job, on_event, result, err);
}

json_t *segmenting_new_result(const session *run, const char *name, const motet_image *image)
{
    json_t *facts = allocated(json_loads(motet_image_describe(image), 0, NULL));
    int n_slots = (int)member_number(json_object_get(run->model_facts, "sizes"), "slots");
    json_t *result = result_new(name, facts, n_slots, param_number(run->params, "threshold"));
    session_add_facts(run, result);
    json_decref(facts);
    return result;
}

motet_status segmenting_run(segmenting *work, const char *name, const picture *image, json_t **result, motet_error *err)
{
    session *run = work->run;
    motet_image *encoded;
    *result = NULL;
    TRY(motet_image_new(run->model, image->pixels, image->width, image->height, work->image_settings, &encoded, err));
    *result = segmenting_new_result(run, name, encoded);
    motet_status status = MOTET_OK;
    for (size_t i = 0; status == MOTET_OK && i < json_array_size(work->instructions); i++)
        status = answer(run, encoded, json_string_value(json_array_get(work->instructions, i)), *result, err);
    motet_image_free(encoded);
    return status;
}
