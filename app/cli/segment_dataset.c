/* motet segment FOLDER: saves a result for each image that lacks one, then writes the data set from the saved results.
 * Only one image is in memory at a time. */
#include "cli/console.h"
#include "cli/segmenting.h"
#include "io/files.h"
#include "labels/dataset.h"
#include "labels/recipe.h"
#include "labels/result.h"
#include "labels/scan.h"
#include "util/interrupt.h"

#include <stdlib.h>
#include <string.h>

#define RESULTS "results"

typedef enum { PENDING, SAVED, FAILED } image_state;

typedef struct {
    segmenting *work;
    const dataset_format *format;
    bool is_folder;
    char *source; /* The images' folder; empty for the current one. */
    image_list images;
    image_state *states;
    json_t *recipe;
    json_t *classes;     /* Its keys are the phrases. */
    const char *changed; /* A setting that put a saved result out of date, or NULL. */
    size_t n_pending, n_segmented, n_exported;
    dataset set;
    json_t *full, *cut, *capped, *kept, *failed; /* Lists for the summary. */
    motet_status failure;                        /* The first image's to fail. */
} folder_run;

/* One image, while it is worked on. */
typedef struct {
    const char *name;
    char *path, *result_path;
    json_t *result;
    picture image;
    bool ends_run; /* Its failure is not its own, and the next would meet it too. */
} folder_item;

typedef motet_status (*image_stage)(folder_run *all, folder_item *item, image_state *state, motet_error *err);

/* Takes the images that are in a state through a stage. A bad one is reported, and the rest go on. */
static motet_status each_image(folder_run *all, image_state from, image_stage stage, motet_error *err)
{
    for (size_t i = 0; i < all->images.n_names; i++) {
        if (interrupted()) return CANCELLED(err);
        if (all->states[i] != from) continue;
        folder_item item = {.name = all->images.names[i], .path = path_join(all->source, all->images.names[i])};
        item.result_path = path_join(all->work->output.folder, RESULTS);
        append_text(&item.result_path, "/%s.json", item.name);
        motet_status status = stage(all, &item, &all->states[i], err);
        picture_free(&item.image);
        json_decref(item.result);
        free(item.result_path);
        free(item.path);
        if (status == MOTET_OK) continue;
        if (status == MOTET_CANCELLED || item.ends_run) return status;
        console_warn("motet: %s", err->message);
        json_array_append_new(
            all->failed, json_pack("{so so}", "image", text_to_json(item.name), "error", text_to_json(err->message)));
        all->states[i] = FAILED;
        if (all->failure == MOTET_OK) all->failure = status;
    }
    return MOTET_OK;
}

/* ---- Planning ---- */

/* Otherwise the next run would take this one's files for images. */
static motet_status check_apart(const folder_run *all, motet_error *err)
{
    const char *output = all->work->output.folder, *input = all->work->input;
    if (is_same_file(input, output))
        return REFUSE(err, "-o names the images' own folder; choose another, which may be inside it");
    for (size_t i = 0; i < COUNT(all->format->folders) && all->format->folders[i]; i++) {
        char *filled = path_join(output, all->format->folders[i]), *way = path_between(filled, input);
        bool holds_input = way && strncmp(way, "../", 3) != 0;
        free(way);
        free(filled);
        if (holds_input)
            return REFUSE(err, "--format %s would write among the images in %s; choose another -o", all->format->name,
                          input);
    }
    return MOTET_OK;
}

static motet_status find_images(folder_run *all, motet_error *err)
{
    const char *input = all->work->input;
    if (!all->is_folder) {
        all->source = format_text("%.*s", (int)(base_name(input) - input), input);
        image_list_add(&all->images, base_name(input));
        return MOTET_OK;
    }
    all->source = format_text("%s", input);
    TRY(check_apart(all, err));
    TRY(image_list_scan(input, all->work->output.folder, &all->images, err));
    return all->images.n_names ? MOTET_OK : REFUSE(err, "there are no images in %s or its subfolders", input);
}

static motet_status plan(folder_run *all, motet_error *err)
{
    segmenting *work = all->work;
    const session *run = work->run;
    const char *format = session_flag(run, "format");
    all->format = format ? dataset_format_named(format) : &coco_format;
    if (!all->format) return REFUSE(err, "--format must be coco, yolo or labelme, not \"%s\"", format);
    if (same_text(work->input, "-")) return REFUSE(err, "a data set needs files, not standard input");
    TRY(segmenting_open_output(work, all->format->name, err));
    TRY(find_images(all, err));
    char *entry = path_join(work->output.folder, all->format->entry);
    motet_status status = all->format->finish ? output_check(entry, err) : MOTET_OK;
    free(entry);
    all->states = zeroed(all->images.n_names, sizeof *all->states);
    all->recipe = recipe_new(run->model_name, work->instructions, work->phrases, run->params, work->image_settings,
                             run->model_settings);
    return status;
}

static void note_phrases(folder_run *all, const json_t *result)
{
    json_t *phrases = result_phrases(result), *phrase;
    size_t i;
    json_array_foreach (phrases, i, phrase) json_object_set_new(all->classes, member_text(phrase, "text"), json_null());
    json_decref(phrases);
}

static motet_status look_for_result(folder_run *all, folder_item *item, image_state *state, motet_error *err)
{
    digest sum;
    if (!is_utf8(item->name, strlen(item->name)))
        return REFUSE(err, "%s: a data set cannot hold a name that is not UTF-8; rename it", item->path);
    TRY(file_digest(item->path, &sum, err));
    item->result = all->is_folder ? result_load(item->result_path) : NULL;
    if (same_text(member_text(json_object_get(item->result, "file"), "sha256"), sum.text)) {
        const char *changed = recipe_difference(all->recipe, json_object_get(item->result, "settings"));
        if (!changed && all->work->threshold < member_number(item->result, "threshold")) changed = "threshold";
        if (changed) all->changed = changed;
        else *state = SAVED;
    }
    if (*state == SAVED) note_phrases(all, item->result);
    else all->n_pending++;
    return MOTET_OK;
}

/* ---- Segmenting ---- */

static motet_status save_result(folder_run *all, folder_item *item, const digest *sum, motet_error *err)
{
    json_object_set_new(item->result, "file",
                        json_pack("{ss ss si}", "sha256", sum->text, "format", item->image.format, "orientation",
                                  item->image.orientation));
    json_object_set(item->result, "settings", all->recipe);
    /* The ledger marks the folder as one of results. */
    motet_status status = all->n_segmented ? MOTET_OK : ledger_save(&all->work->output, err);
    if (status == MOTET_OK) status = file_save_json(item->result_path, item->result, JSON_COMPACT, err);
    item->ends_run = status != MOTET_OK;
    return status;
}

/* The model is opened only once an image has proved to be worth it. */
static motet_status segment_one(folder_run *all, folder_item *item, image_state *state, motet_error *err)
{
    session *run = all->work->run;
    digest sum;
    size_t n_left = --all->n_pending;
    TRY(file_digest(item->path, &sum, err));
    TRY(picture_read(item->path, &item->image, err));
    make_parents(item->result_path);
    TRY(output_check(item->result_path, err));
    motet_status status = run->model ? MOTET_OK : session_open_model(run, err);
    item->ends_run = status != MOTET_OK;
    TRY(status);

    double start = clock_seconds();
    status = segmenting_run(all->work, item->name, &item->image, &item->result, err);
    if (status != MOTET_OK) return error_prefix(err, "%s", item->path), status;
    TRY(save_result(all, item, &sum, err));
    note_phrases(all, item->result);
    *state = SAVED;
    all->n_segmented++;
    double seconds = clock_seconds() - start;
    console_note("%s: %.1f s; %zu to go, about %.0f min", item->name, seconds, n_left, seconds * (double)n_left / 60);
    return MOTET_OK;
}

/* ---- Exporting ---- */

/* The phrases that were given come first, in their order; the model's own are sorted, so that no image decides. */
static json_t *number_classes(const folder_run *all)
{
    json_t *ids = allocated(json_object()), *value;
    const char *phrase, **found = zeroed(json_object_size(all->classes), sizeof *found);
    size_t i, n_found = 0;
    json_array_foreach (all->work->phrases, i, value)
        json_object_set_new(ids, json_string_value(value), json_integer((json_int_t)i));
    json_object_foreach (all->classes, phrase, value)
        if (!json_object_get(ids, phrase)) found[n_found++] = phrase;
    qsort(found, n_found, sizeof *found, compare_names);
    for (i = 0; i < n_found; i++) json_object_set_new(ids, found[i], json_integer((json_int_t)json_object_size(ids)));
    free(found);
    return ids;
}

static void list_if(json_t *list, bool belongs, const char *name)
{
    if (belongs) json_array_append_new(list, json_string(name));
}

static motet_status export_one(folder_run *all, folder_item *item, image_state *state, motet_error *err)
{
    (void)state;
    console_progress("export", (double)all->n_exported, (double)all->images.n_names, "images", false);
    item->result = result_load(item->result_path);
    if (!item->result) return FAIL(err, MOTET_IO, "%s was changed during the run; run it again", item->result_path);
    result_raise_threshold(item->result, all->work->threshold);
    motet_status status = all->format->add(&all->set, item->name, item->result, err);
    item->ends_run = status != MOTET_BAD_INPUT;
    TRY(status);
    all->n_exported++;
    list_if(all->full, result_is_full(item->result), item->name);
    list_if(all->cut, result_is_cut(item->result), item->name);
    list_if(all->capped, json_is_true(json_object_get(item->result, "capped")), item->name);
    return MOTET_OK;
}

static motet_status export_all(folder_run *all, motet_error *err)
{
    json_t *ids = number_classes(all);
    json_decref(all->classes);
    all->classes = ids;
    all->set = (dataset){.output = &all->work->output, .source = all->source, .classes = ids, .kept = all->kept};
    motet_status status = each_image(all, SAVED, export_one, err);
    console_progress_end();
    if (status == MOTET_OK && all->format->finish) status = all->format->finish(&all->set, err);
    return segmenting_end_output(all->work, status, err);
}

/* ---- The summary ---- */

static void warn_of_each(const json_t *names, const char *what)
{
    size_t i;
    json_t *name;
    json_array_foreach (names, i, name) console_warn("%s: %s", json_string_value(name), what);
}

static motet_status report(const folder_run *all, motet_error *err)
{
    warn_of_each(all->full, "a phrase fills all its slots, so instances may be missing");
    warn_of_each(all->cut, "an answer was cut by --max-tokens, so phrases may be missing");
    warn_of_each(all->kept, "edited by hand, so left as it is; delete it to have it written again");
    if (json_array_size(all->capped))
        console_note("--max-image-tokens applied to %zu of the images. Their masks are full size.",
                     json_array_size(all->capped));

    const char *folder = all->work->output.folder, *phrase;
    char *entry = path_join(folder, all->format->entry);
    json_t *classes = allocated(json_array()), *id;
    json_object_foreach (all->classes, phrase, id) json_array_append_new(classes, json_string(phrase));
    json_t *summary =
        json_pack("{so ss so sI sI sI so sO sO sO sO sO}", "output", text_to_json(folder), "format", all->format->name,
                  "dataset", text_to_json(entry), "images", (json_int_t)all->n_exported, "segmented",
                  (json_int_t)all->n_segmented, "instances", (json_int_t)all->set.n_objects, "classes", classes, "full",
                  all->full, "cut", all->cut, "capped", all->capped, "kept", all->kept, "failed", all->failed);
    char *text =
        format_text("Images: %zu (%zu segmented in this run)\nInstances: %zu\nClasses: %zu\nData set: %s\n",
                    all->n_exported, all->n_segmented, all->set.n_objects, json_object_size(all->classes), entry);
    free(entry);
    return session_report(all->work->run, summary, text, err);
}

static motet_status run_folder(folder_run *all, motet_error *err)
{
    TRY(plan(all, err));
    TRY(each_image(all, PENDING, look_for_result, err));
    if (all->changed)
        console_note("Saved results were made with another value of \"%s\", so they are made again.", all->changed);
    TRY(each_image(all, PENDING, segment_one, err));
    size_t n_images = all->images.n_names;
    if (json_array_size(all->failed) < n_images) {
        TRY(export_all(all, err));
        motet_status status = report(all, err);
        if (status != MOTET_DONE) TRY(status);
    }
    if (all->failure == MOTET_OK) return MOTET_OK;
    return FAIL(err, all->failure, "%zu of %zu images could not be segmented", json_array_size(all->failed), n_images);
}

motet_status segment_dataset(segmenting *work, motet_error *err)
{
    folder_run all = {.work = work, .is_folder = is_folder(work->input), .classes = allocated(json_object())};
    json_t **lists[] = {&all.full, &all.cut, &all.capped, &all.kept, &all.failed};
    for (size_t i = 0; i < COUNT(lists); i++) *lists[i] = allocated(json_array());
    motet_status status = run_folder(&all, err);
    if (status == MOTET_CANCELLED && all.n_segmented) {
        char *folder = shell_quoted(work->output.folder);
        work->run->advice = format_text("Finished images are saved. To go on, run this again with -o %s", folder);
        free(folder);
    }
    for (size_t i = 0; i < COUNT(lists); i++) json_decref(*lists[i]);
    dataset_close(&all.set);
    json_decref(all.classes);
    json_decref(all.recipe);
    image_list_free(&all.images);
    free(all.states);
    free(all.source);
    return status;
}
