/* What a family gives `motet bench`: jobs to time, and the least work that each must do. */
#pragma once

#include "engine/family.h"

typedef struct {
    double n_bytes;
    double n_float_ops, n_int8_ops; /* A multiply-add is two. */
    double amount;                  /* In the case's unit. */
} motet_work;

enum { MOTET_BOTH_STAGES = -1, MOTET_BENCH_JOBS = 8 };

struct motet_bench_case {
    const char *name, *rate_unit;
    const motet_task *task;
    motet_status (*start)(motet_job *job, motet_error *err); /* In place of the task's, if it is set. */
    int stage;                                               /* Which gets weights. */
    int n_setup_slices;                                      /* After these, each slice is one timing; */
    int job_units; /* unless this is set: a timing is then a whole job, and `seconds` is per unit. */
    int args[2];   /* The job's bench_args. */
    motet_work (*count)(const motet_job *job);
    bool is_against_fp32; /* Even its 8-bit products, so that types compare. Its share may then pass 1. */
    const char *config;   /* In place of the family's first published one, if it is set. */
    int (*milestone)(const motet_job *job); /* If it is set, all up to its next change counts as one slice. */
    size_t
        n_more_jobs; /* Whole jobs like the first but for their seeds, which run beside it. `count` is of them all. */
};

/* A tokenizer.json by which a prompt has a token for each a, e and space: about as many as a real one gives. */
#define MOTET_BENCH_TOKENIZER(markers)                                                                                 \
    "{\"pre_tokenizer\": {\"type\": \"ByteLevel\", \"add_prefix_space\": false}, "                                     \
    "\"model\": {\"type\": \"BPE\", \"vocab\": {\"a\": 0, \"e\": 1, \"\\u0120\": 2}, \"merges\": []}, "                \
    "\"added_tokens\": [" markers "]}"
#define MOTET_BENCH_MARKER(id, name) "{\"id\": " #id ", \"content\": \"" name "\", \"special\": true}"

/* Nothing, for a map with no weight. */
void motet_work_add_product(motet_work *work, const motet_linear *linear, int n_rows);
void motet_work_add_head(motet_work *work, const motet_head *head, int n_rows);
/* A pass of `n_rows`, from `n_sequences` whose caches hold `n_positions` on average. */
void motet_work_add_pass(motet_work *work, const motet_stack *stack, int n_rows, int n_sequences, double n_positions);
/* Takes off what the last layer saves on rows that nobody wants. */
void motet_work_skip_rows(motet_work *work, const motet_stack *stack, int n_rows);
