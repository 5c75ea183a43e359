/* One engine and one model for a group of tests, and ways to run jobs on them. */
#pragma once

#include "check.h"

#include "base/memory.h"

/* Names and values in turn. */
#define SETTINGS(...) ((const char *[]){__VA_ARGS__, NULL})

/* What "equal" means for float32 results. */
#define EQUAL 2e-4

extern motet_engine *engine;
extern motet_model *model;

/* Opens both, with float32 weights on one CPU thread. */
int open_engine_with(const char *path);
int close_engine(void **state);

motet_params *params_of(const char *task, const char **pairs);
motet_model *open_model(const char *path, const char **pairs);

/* Counts the library's allocations in n_allocations, and fails the one of this number, unless it is 0. */
extern size_t n_allocations;
void watch_allocations(size_t failing);
/* A step whose events are not kept. Returns the job's status once it has ended, and MOTET_DONE until then. */
motet_status step_quietly(motet_job *job);
