/* An item's folder: its files, and the saved result by which a rerun knows it to be finished. No two items share a
 * file, so shards need no lock. */
#pragma once

#include "batch/request.h"
#include "io/files.h"
#include "io/ledger.h"

/* Yours. */
char *outcome_folder(const char *output, const char *id);
/* `model` is any JSON that changes when the model's results would. */
motet_status outcome_fingerprint(const batch_request *request, json_t *model, digest *sum, motet_error *err);
/* The saved result, if it has this fingerprint and all its files are there; else NULL. Yours. */
json_t *outcome_find(const char *folder, const digest *fingerprint);

/* Makes the folder and withdraws its saved result. Close the ledger even after a failure. */
motet_status outcome_begin(const char *folder, const batch_request *request, ledger *files, motet_error *err);
/* Lists the files that the result names, removes those of earlier runs, and saves the result last. */
motet_status outcome_finish(ledger *files, const char *id, const digest *fingerprint, const json_t *result,
                            motet_error *err);
/* Keeps what was printed for a line that failed, if it can; or with NULL, removes it. */
void outcome_note_failure(const char *folder, const json_t *report);
