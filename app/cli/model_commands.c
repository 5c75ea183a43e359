/* motet pull, convert, inspect and bench. */
#include "cli/commands.h"
#include "cli/console.h"
#include "hub/space.h"
#include "io/output.h"

#include <math.h>
#include <stdlib.h>

static motet_status keep_converted(session *run, int64_t *n_freed, motet_error *err)
{
    TRY(session_open_engine(run, err));
    motet_status status = hub_keep(run->model_name, session_hub_options(run, (hub_options){0}), run->engine,
                                   run->model_settings, &run->location, n_freed, err);
    console_progress_end();
    if (status == MOTET_OK)
        console_note("%s is kept converted, and needs no network. Discarding freed %s.", run->model_name,
                     in_words(*n_freed).text);
    return status;
}

static motet_status pull(session *run, motet_error *err)
{
    int64_t n_freed = 0;
    TRY(session_flag(run, "discard-source")
            ? keep_converted(run, &n_freed, err)
            : session_locate(run, (hub_options){.refresh = true, .conversion = HUB_CONVERTS_LATER}, err));
    const hub_location *found = &run->location;
    json_t *result = json_pack("{so so so sb sI}", "path", text_to_json(found->path), "codec",
                               text_to_json(found->codec), "tokenizer", text_to_json(found->tokenizer), "kept",
                               found->is_kept, "freed_bytes", (json_int_t)n_freed);
    char *text = format_text("%s\n", found->path);
    if (found->codec) append_text(&text, "%s\n", found->codec);
    if (found->tokenizer) append_text(&text, "%s\n", found->tokenizer);
    return session_report(run, result, text, err);
}

const cli_command pull_command = {
    .name = "pull",
    .summary = "Download a model, and print where it is",
    .usage = "[-m OWNER/NAME] [--discard-source]",
    .flags =
        (const cli_flag[]){{"discard-source", NULL, "convert it, keep only that, and use it under the same name"}, {0}},
    .default_model = HUB_DEFAULT_SONG_MODEL,
    .run = pull,
};

static motet_status convert(session *run, motet_error *err)
{
    const char *path = session_flag(run, "output");
    if (!path || same_text(path, "-")) return REFUSE(err, "convert needs a file to write: -o NAME.gguf");
    TRY(output_check(path, err));
    TRY(session_open_engine(run, err));
    TRY(session_locate(run, (hub_options){.destination = path, .mover = "-o"}, err));
    TRY(motet_model_convert(run->engine, run->location.path, run->model_settings, path, err));
    return session_report(run, json_pack("{so}", "path", text_to_json(path)), format_text("%s\n", path), err);
}

const cli_command convert_command = {
    .name = "convert",
    .summary = "Write a model as one self-contained GGUF file",
    .usage = "-m MODEL -o NAME.gguf [FLAG...]",
    .flags = (const cli_flag[]){{"output", "FILE", "the file to write"}, {0}},
    .run = convert,
};

/* Takes the library's text. */
static json_t *parse_report(char *text)
{
    json_t *report = allocated(json_loads(text, 0, NULL));
    motet_free(text);
    return report;
}

static void add_scalar(char **text, const json_t *value)
{
    if (json_is_string(value)) append_text(text, "%s", json_string_value(value));
    else if (json_is_number(value)) append_text(text, "%.15g", json_number_value(value));
    else append_text(text, "%s", json_is_true(value) ? "yes" : json_is_false(value) ? "no" : "-");
}

/* A row for each key, with an object's keys indented under its own. */
static void add_rows(char **text, json_t *object, int indent)
{
    enum { KEY_WIDTH = 24 };
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        const char *key = json_object_iter_key(at);
        json_t *value = json_object_iter_value(at);
        if (json_is_object(value)) {
            append_text(text, "%*s%s\n", indent, "", key);
            add_rows(text, value, indent + 2);
            continue;
        }
        append_text(text, "%*s%-*s ", indent, "", KEY_WIDTH - indent, key);
        if (!json_is_array(value)) add_scalar(text, value);
        for (size_t i = 0; i < json_array_size(value); i++) {
            append_text(text, "%s", i ? ", " : "");
            add_scalar(text, json_array_get(value, i));
        }
        append_text(text, "\n");
    }
}

static void add_memory(char **text, json_t *tasks)
{
    append_text(text, "\nThe peak memory of a job at its defaults:\n");
    for (void *task = json_object_iter(tasks); task; task = json_object_iter_next(tasks, task)) {
        json_t *devices = json_object_iter_value(task);
        for (void *at = json_object_iter(devices); at; at = json_object_iter_next(devices, at)) {
            double peak = ceil(member_number(json_object_iter_value(at), "peak_bytes") / 1e6);
            double least = ceil(member_number(json_object_iter_value(at), "least_bytes") / 1e6);
            append_text(text, "  %-12s %6.0f MB on %s", json_object_iter_key(task), peak, json_object_iter_key(at));
            if (least < peak) append_text(text, ", or %.0f MB with one stage at a time", least);
            append_text(text, "\n");
        }
    }
}

static motet_status inspect(session *run, motet_error *err)
{
    char *json, *text = NULL;
    TRY(session_open_engine(run, err));
    TRY(session_locate(run, (hub_options){.conversion = HUB_CONVERTS_NEVER}, err));
    TRY(motet_model_inspect(run->engine, run->location.path, run->model_settings, &json, err));
    json_t *report = parse_report(json), *rows = allocated(json_copy(report));
    json_object_del(rows, "memory");
    add_rows(&text, rows, 0);
    json_decref(rows);
    add_memory(&text, json_object_get(report, "memory"));
    append_text(&text, "\nEvery tensor is there, has the right shape, and is finite.\n");
    return session_report(run, report, text, err);
}

const cli_command inspect_command = {
    .name = "inspect",
    .summary = "Say what a model is and what memory it needs, and check every tensor",
    .usage = "-m MODEL [FLAG...]",
    .run = inspect,
};

static char *bench_table(const json_t *report)
{
    static const char *const limits[][2] = {
        {"read_gb_s", "GB/s read"}, {"fp32_gflop_s", "GFLOP/s in fp32"}, {"int8_gop_s", "GOP/s in int8"}};
    char *text = format_text("Limits:");
    for (size_t i = 0; i < COUNT(limits); i++) {
        double limit = member_number(json_object_get(report, "limits"), limits[i][0]);
        if (limit > 0) append_text(&text, "%s %.1f %s", i ? "," : "", limit, limits[i][1]);
    }
    append_text(&text, "\n\n%-16s %9s %9s %-10s %8s %8s  %s\n", "name", "seconds", "rate", "", "peak MB", "work MB",
                "share of the limit");
    json_t *results = json_object_get(report, "results");
    for (void *at = json_object_iter(results); at; at = json_object_iter_next(results, at)) {
        const char *name = json_object_iter_key(at);
        const json_t *result = json_object_iter_value(at);
        append_text(&text, "%-16s %9.4f %9.2f %-10s %8.0f %8.0f", name, member_number(result, "seconds"),
                    member_number(result, "rate"), member_text(result, "rate_unit"), member_number(result, "peak_mb"),
                    member_number(result, "work_mb"));
        if (member_number(result, "share") > 0)
            append_text(&text, "  %3.0f%% of %s", 100 * member_number(result, "share"), member_text(result, "bound"));
        append_text(&text, "\n");
    }
    return text;
}

static motet_status bench(session *run, motet_error *err)
{
    char *json;
    if (run->options->operands) TRY(motet_params_set(run->params, "names", run->options->operands, err));
    if (session_flag(run, "model")) console_note("-m has no effect on bench, which makes random weights.");
    TRY(session_open_engine(run, err));
    TRY(motet_bench(run->engine, run->params, &json, err));
    json_t *report = parse_report(json);
    return session_report(run, report, bench_table(report), err);
}

const cli_command bench_command = {
    .name = "bench",
    .summary = "Time each stage on random weights of the published size",
    .remark = "With no name, such as song.frame, it times them all.",
    .usage = "[NAME...] [FLAG...]",
    .task = "bench",
    .operand = "names",
    .ignores_model = true,
    .run = bench,
};
