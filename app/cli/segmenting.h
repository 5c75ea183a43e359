/* What the two forms of motet segment share: the request, and an image's way through the model. */
#pragma once

#include "cli/session.h"
#include "image/picture.h"
#include "io/ledger.h"

typedef struct {
    session *run;
    const char *input;
    json_t *instructions; /* One is null if only phrases were given. */
    json_t *phrases;      /* Empty if the model chooses them. */
    motet_params *image_settings;
    double threshold;
    ledger output;
} segmenting;

/* Checks the request. Close it even after a failure. */
motet_status segmenting_open(segmenting *work, session *run, motet_error *err);
/* Makes the folder that -o names, or one with a new name, for files of this kind. */
motet_status segmenting_open_output(segmenting *work, const char *kind, motet_error *err);
/* With no answers yet. Yours. */
json_t *segmenting_new_result(const session *run, const char *name, const motet_image *image);
/* Runs every instruction on one encoding of the picture. The model must be open. *result is yours, even after a
 * failure. */
motet_status segmenting_run(segmenting *work, const char *name, const picture *image, json_t **result,
                            motet_error *err);
/* Saves the ledger, however the writing went. Returns the first failure. */
motet_status segmenting_end_output(segmenting *work, motet_status status, motet_error *err);
void segmenting_close(segmenting *work);

/* Masks and an overlay for one image; a data set for a folder, or for one image with --format. */
motet_status segment_image(segmenting *work, motet_error *err);
motet_status segment_dataset(segmenting *work, motet_error *err);
