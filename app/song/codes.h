/* A song's codes on disk: NAME.npy, of shape [codebooks, frames], and its record, NAME.json. The record vouches for the
 * codes by a checksum, so that the two cannot be mismatched unnoticed. */
#pragma once

#include "util/util.h"

typedef struct {
    char *path;      /* Of the .npy file. */
    int32_t *values; /* [n_frames][n_codebooks] */
    size_t n_frames, n_codebooks;
    json_t *record; /* Checked. NULL if the codes have none. */
} saved_codes;

/* A song's, its codes' or its record's name, less the extension and ".codes". Yours. */
char *codes_stem(const char *name);
/* The .npy file that goes with any of those names. Yours. */
char *codes_path(const char *name);
/* The .json file that goes with a .npy file. Yours. */
char *codes_record_path(const char *path);

/* By any of those names. Free the codes even after a failure. */
motet_status codes_load(const char *name, saved_codes *codes, motet_error *err);
void codes_free(saved_codes *codes);

/* Saves codes as they are made. NumPy can load the file at every moment. */
typedef struct codes_writer codes_writer;

/* Checks that both files can be written. Whatever is there stays until there are more frames than `n_given`. */
motet_status codes_writer_open(const char *path, bool replace, codes_writer **writer, motet_error *err);
/* Keeps `record` and fills it in. `resumed` says that the files there hold this same song's beginning. */
void codes_writer_start(codes_writer *writer, json_t *record, size_t n_given, bool resumed);
motet_status codes_writer_add(codes_writer *writer, const int32_t *values, size_t n_frames, size_t n_codebooks,
                              motet_error *err);
/* Saves the record, which by now says why the song ended. */
motet_status codes_writer_finish(codes_writer *writer, motet_error *err);
size_t codes_writer_n_saved(const codes_writer *writer);
void codes_writer_close(codes_writer *writer);
