/* Runs a scenario again and again, with memory running out at another allocation each time.
 *
 * A scenario makes its calls with PERSIST, gives its results to note_result, and may write one file in OUTPUTS. Each
 * run must end with the results and the file of a run with no failure, and with no more descriptors or mappings. */
#pragma once

#include "check.h"

/* A folder within the current one. It is emptied after each run. */
#define OUTPUTS "outputs"

/* Fails `n_quick` of the scenario's allocations, evenly spread; or each, if MOTET_TEST_ALLOCATIONS is set. Unless that
 * is "all", a scenario that `is_long` has only the 1st, 10th and 100th from each place in the code. */
void fail_allocations(void (*scenario)(const void *what), const void *what, size_t n_quick, bool is_long);

/* Allocations before this, in a scenario, do not fail. */
void begin_faults(void);
void note_result(const void *bytes, size_t n_bytes);
void note_text(const char *text);

/* For calls whose last argument is &test_error. The call may fail once, for lack of memory, saying so and leaving no
 * unfinished file. Then memory is back, and the same call on the same handles must succeed. */
#define PERSIST(call) while (ran_short(call, #call))
bool ran_short(motet_status status, const char *call);
