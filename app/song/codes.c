#include "song/codes.h"

#include "io/input.h"
#include "io/npy.h"
#include "io/output.h"
#include "media/audio_writer.h"
#include "song/record.h"
#include "util/params.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

/* ---- Names ---- */

static char *with_extension(const char *name, const char *extension)
{
    const char *dot = strrchr(base_name(name), '.');
    return format_text("%.*s%s", (int)(dot ? (size_t)(dot - name) : strlen(name)), name, extension);
}

char *codes_stem(const char *name)
{
    char *stem = with_extension(name, "");
    if (ends_with(stem, ".codes") && !audio_format_of(name)) stem[strlen(stem) - strlen(".codes")] = '\0';
    return stem;
}

char *codes_path(const char *name)
{
    if (ends_with(name, ".json")) return with_extension(name, ".npy");
    if (audio_format_of(name) && !same_text(name, "-")) return with_extension(name, ".codes.npy");
    return format_text("%s", name);
}

char *codes_record_path(const char *path)
{
    return with_extension(path, ".json");
}

/* ---- Loading ---- */

static json_t *checksum_to_json(const int32_t *values, size_t count)
{
    return json_sprintf("%016" PRIx64, checksum(values, count * sizeof *values));
}

static motet_status load_values(saved_codes *codes, motet_error *err)
{
    npy_matrix matrix;
    TRY(npy_read(codes->path, &matrix, err));
    const char *name = input_name(codes->path);
    motet_status status = MOTET_OK;
    if (!matrix.is_integer) status = REFUSE(err, "%s holds floats; codes are integers", name);
    else if (matrix.n_rows == 1) status = REFUSE(err, "%s has one axis; codes are [codebooks, frames]", name);

    codes->n_codebooks = matrix.n_rows;
    codes->n_frames = matrix.n_columns;
    codes->values = zeroed(matrix.n_rows * matrix.n_columns, sizeof *codes->values);
    for (size_t i = 0; status == MOTET_OK && i < matrix.n_rows * matrix.n_columns; i++) {
        if (matrix.values[i] >= 0 && matrix.values[i] <= INT32_MAX) codes->values[i] = (int32_t)matrix.values[i];
        else
            status =
                REFUSE(err, "%s: frame %zu holds %.0f, which is no code", name, i / matrix.n_rows, matrix.values[i]);
    }
    free(matrix.values);
    return status;
}

static motet_status load_json(const char *path, json_t **json, motet_error *err)
{
    char *text;
    json_error_t error;
    *json = NULL;
    TRY(input_read_text(path, &text, err));
    *json = json_loads(text, JSON_REJECT_DUPLICATES, &error);
    free(text);
    return *json ? MOTET_OK
                 : REFUSE(err, "%s is not JSON (line %d: %s); mend it or move it away", path, error.line, error.text);
}

/* Beside codes that are named otherwise than we name them, a file of the record's name may be somebody else's. One that
 * is not JSON may also be a damaged record, so the caller says which is safer to assume. */
static bool is_foreign(const char *record_path, bool if_unreadable)
{
    if (ends_with(record_path, ".codes.json") || access(record_path, F_OK) != 0) return false;
    json_t *json;
    bool foreign = load_json(record_path, &json, NULL) == MOTET_OK ? !record_recognised(json) : if_unreadable;
    json_decref(json);
    return foreign;
}

/* An unfinished song may have grown since its record was last saved. */
static bool record_matches(const saved_codes *codes)
{
    double n_vouched = member_number(codes->record, "frames"), n_frames = (double)codes->n_frames;
    if (n_vouched < 1 || n_vouched > n_frames || (member_text(codes->record, "ended") && n_vouched != n_frames))
        return false;
    json_t *found = checksum_to_json(codes->values, (size_t)n_vouched * codes->n_codebooks);
    bool matches = json_equal(found, json_object_get(codes->record, "checksum"));
    json_decref(found);
    return matches;
}

static motet_status load_record(saved_codes *codes, const char *path, motet_error *err)
{
    TRY(load_json(path, &codes->record, err));
    motet_status status = record_check(codes->record, err);
    if (status != MOTET_OK) return error_prefix(err, "%s", path), status;
    if (record_matches(codes)) return MOTET_OK;
    return REFUSE(err, "%s does not match %s: one was changed or replaced; to use the codes alone, rename them",
                  codes->path, path);
}

motet_status codes_load(const char *name, saved_codes *codes, motet_error *err)
{
    *codes = (saved_codes){.path = codes_path(name)};
    char *record_path = codes_record_path(codes->path);
    bool has_record = ends_with(name, ".json") || (ends_with(codes->path, ".npy") && access(record_path, F_OK) == 0 &&
                                                   !is_foreign(record_path, false));
    motet_status status = load_values(codes, err);
    if (status == MOTET_OK && has_record) status = load_record(codes, record_path, err);
    free(record_path);
    return status;
}

void codes_free(saved_codes *codes)
{
    json_decref(codes->record);
    free(codes->values);
    free(codes->path);
    *codes = (saved_codes){0};
}

/* ---- Saving ---- */

struct codes_writer {
    output_file *file;
    char *record_path;
    json_t *record;
    bool replace, resumed;
    int32_t *values; /* [n_frames][n_codebooks] */
    size_t n_codebooks;
    size_t n_frames, n_given, n_saved, n_vouched;
};

/* A writer holds a lock on its codes. */
static bool is_being_written(const char *path)
{
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) return false;
    bool locked = flock(descriptor, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    close(descriptor);
    return locked;
}

motet_status codes_writer_open(const char *path, bool replace, codes_writer **writer, motet_error *err)
{
    codes_writer *opened = zeroed(1, sizeof *opened);
    *opened = (codes_writer){.record_path = codes_record_path(path), .replace = replace};
    motet_status status = output_open(path, &opened->file, err);
    if (status == MOTET_OK) status = output_check(opened->record_path, err);
    if (status == MOTET_OK && is_being_written(path))
        status = REFUSE(err, "another run is writing %s; wait for it, or choose another -o", path);
    if (status == MOTET_OK && is_foreign(opened->record_path, true))
        status =
            REFUSE(err, "the codes' record would replace %s, which is not one; choose another -o", opened->record_path);
    if (status == MOTET_OK) flock(opened->file->descriptor, LOCK_EX | LOCK_NB);
    else codes_writer_close(opened);
    *writer = status == MOTET_OK ? opened : NULL;
    return status;
}

void codes_writer_start(codes_writer *writer, json_t *record, size_t n_given, bool resumed)
{
    writer->record = json_incref(record);
    writer->n_given = n_given;
    writer->resumed = resumed;
}

/* The frames go first, so that the header never counts more than are there. */
static motet_status append_frames(codes_writer *writer, motet_error *err)
{
    size_t frame_bytes = writer->n_codebooks * sizeof *writer->values;
    char header[NPY_HEADER_BYTES];
    npy_header(writer->n_codebooks, writer->n_frames, header);
    TRY(output_write(writer->file, sizeof header + writer->n_saved * frame_bytes,
                     writer->values + writer->n_saved * writer->n_codebooks,
                     (writer->n_frames - writer->n_saved) * frame_bytes, err));
    return output_write(writer->file, 0, header, sizeof header, err);
}

/* Nothing earlier is touched until both new files are on the disk. Two files cannot be replaced in one step, so the old
 * record goes first: a kill in between then leaves codes with no record, never with another song's. */
static motet_status commit_pair(codes_writer *writer, output_file *record, motet_error *err)
{
    TRY(output_sync(writer->file, err));
    if (writer->n_saved) return output_commit(record, true, err);
    TRY(output_sync(record, err));
    if (writer->replace && !writer->resumed) unlink(record->target);
    TRY(output_commit(writer->file, writer->replace, err));
    return output_commit(record, writer->replace, err);
}

static motet_status save_record(codes_writer *writer, size_t n_frames, motet_error *err)
{
    output_file *file;
    if (output_open(writer->record_path, &file, err) != MOTET_OK) return MOTET_IO;
    json_object_set_new(writer->record, "frames", json_integer((json_int_t)n_frames));
    json_object_set_new(writer->record, "checksum", checksum_to_json(writer->values, n_frames * writer->n_codebooks));
    char *text = allocated(json_dumps(writer->record, JSON_INDENT(2) | JSON_REAL_PRECISION(JSON_DIGITS)));
    append_text(&text, "\n");
    motet_status status = output_write(file, 0, text, strlen(text), err);
    if (status == MOTET_OK) status = commit_pair(writer, file, err);
    if (status == MOTET_OK) writer->n_vouched = writer->n_saved = n_frames;
    free(text);
    output_close(file);
    return status;
}

motet_status codes_writer_add(codes_writer *writer, const int32_t *values, size_t n_frames, size_t n_codebooks,
                              motet_error *err)
{
    if (!n_frames) return MOTET_OK;
    size_t frame_bytes = n_codebooks * sizeof *values;
    writer->values = allocated(realloc(writer->values, (writer->n_frames + n_frames) * frame_bytes));
    memcpy(writer->values + writer->n_frames * n_codebooks, values, n_frames * frame_bytes);
    writer->n_codebooks = n_codebooks;
    writer->n_frames += n_frames;
    if (writer->n_frames <= writer->n_given) return MOTET_OK;

    TRY(append_frames(writer, err));
    if (writer->n_saved) writer->n_saved = writer->n_frames;
    /* Saving the record waits for the disk, so it is done each time that the song has doubled. */
    return writer->n_frames >= 2 * writer->n_vouched ? save_record(writer, writer->n_frames, err) : MOTET_OK;
}

motet_status codes_writer_finish(codes_writer *writer, motet_error *err)
{
    if (!writer->n_frames) return FAIL(err, MOTET_FAILED, "no codes were made");
    TRY(append_frames(writer, err));
    return save_record(writer, writer->n_frames, err);
}

size_t codes_writer_n_saved(const codes_writer *writer)
{
    return writer ? writer->n_saved : 0;
}

void codes_writer_close(codes_writer *writer)
{
    if (!writer) return;
    /* If this fails, the record that is there still holds. */
    if (writer->n_vouched < writer->n_saved) save_record(writer, writer->n_saved, NULL);
    output_close(writer->file);
    json_decref(writer->record);
    free(writer->values);
    free(writer->record_path);
    free(writer);
}
