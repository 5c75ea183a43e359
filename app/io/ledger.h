/* An output folder, and its list of the files that Motet wrote there. With it, a run removes what an earlier run of its
 * kind left behind, and never a file that someone else has made or changed. Names are relative to the folder. */
#pragma once

#include "util/util.h"

#define LEDGER_NAME ".motet-files.json"

typedef struct {
    char *folder;
    const char *kind; /* "batch", "masks", or a data set's format. */
    json_t *files;    /* By name: "kind", "sha256" and perhaps "source". */
    json_t *current;  /* Its keys are the names that this run stands by. */
    bool made_folder;
} ledger;

/* Makes the folder, and checks that it can be written. */
motet_status ledger_make_folder(const char *folder, motet_error *err);
/* Does that too. Close the ledger even after a failure. */
motet_status ledger_open(ledger *files, const char *folder, const char *kind, motet_error *err);
/* Where a file goes, with its folders made if they can be. Yours. */
char *ledger_prepare(const ledger *files, const char *name);
/* Lists a file that has just been written. `source` says what it was made from, or is NULL. */
motet_status ledger_add(ledger *files, const char *name, const char *source, motet_error *err);
/* Writes a file and lists it. Takes the text. */
motet_status ledger_write(ledger *files, const char *name, char *text, motet_error *err);
/* Whether a file made from this source is there already. If so, it is kept. */
bool ledger_reuse(ledger *files, const char *name, const char *source);
/* Whether someone has changed a file since it was listed. */
bool ledger_is_edited(const ledger *files, const char *name);
/* Removes the files of this kind that the run has neither written nor kept. */
void ledger_sweep(ledger *files);
motet_status ledger_save(const ledger *files, motet_error *err);
/* Removes the folder, if this run made it and left it empty. */
void ledger_close(ledger *files);
