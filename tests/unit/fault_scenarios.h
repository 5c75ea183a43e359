/* Uses of the library, as scenarios for fail_allocations. Each takes a trial. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    const char *name;
    void (*scenario)(const void *what);
    const char *path, *task;
    const char **pairs;    /* The task's. */
    const char **settings; /* The model's. */
    size_t n_quick;
    bool is_long, is_on_gpu;
    bool is_cramped; /* The engine's limit makes the job take its takes one by one. */
} trial;

void make_engine(const void *what);
/* Keys and numbers of every length to 70, so that each kind of byte meets the end of Jansson's buffer. */
void copy_json(const void *what);
/* `task` is "examine", "inspect", "convert" or "open". */
void read_model(const void *what);
void list_cache(const void *what);
void tokenize(const void *what);
/* With whatever the task takes: codes, samples, turns or an image. */
void do_task(const void *what);
/* `task` names the stack. */
void use_stack(const void *what);
void use_encoder_and_head(const void *what);
