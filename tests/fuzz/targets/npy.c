/* A song's record as JSON, if it has one, and then its codes as .npy: loaded, and offered to "sing" and "render". */
#include "fuzz.h"

#include "song/codes.h"
#include "song/record.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CODES "input.codes.npy"
#define RECORD "input.codes.json"

static bool offer(const saved_codes *codes, const char *task)
{
    motet_params *params = fuzz_params(task, NULL);
    /* A record that was loaded has been checked. */
    REQUIRE(!codes->record || (OK(record_apply(codes->record, task, true, params, &fuzz_error)) &&
                               OK(record_apply_seed(codes->record, task, params, &fuzz_error))));
    REQUIRE(OK(motet_params_set_array(params, "codes", MOTET_PARAM_INTS, codes->values,
                                      codes->n_frames * codes->n_codebooks, &fuzz_error)));
    bool is_taken = fuzz_job(fuzz_model("heartmula"), task, params, 0);
    motet_params_free(params);
    return is_taken;
}

static void use_record(const json_t *record)
{
    char *comment = record_comment(record);
    REQUIRE(is_utf8(comment, strlen(comment)));
    free(comment);
    record_difference(record, record);
}

bool fuzz_npy(const char *bytes, size_t n_bytes)
{
    const char *start = bytes;
    json_t *record = fuzz_next_json(&bytes, &n_bytes);
    bool leads_outside = fuzz_leads_outside(record);
    json_decref(record);
    if (leads_outside) return false;
    if (bytes > start) fuzz_write(RECORD, start, (size_t)(bytes - start), 0);
    else unlink(RECORD);
    fuzz_write(CODES, bytes, n_bytes, 0);

    saved_codes codes;
    bool is_taken = OK(codes_load(CODES, &codes, &fuzz_error));
    if (is_taken && codes.record) use_record(codes.record);
    if (is_taken) is_taken = offer(&codes, "sing");
    if (is_taken) is_taken = offer(&codes, "render");
    codes_free(&codes);
    return is_taken;
}
