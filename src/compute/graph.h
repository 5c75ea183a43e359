/* A ggml graph with its own work memory: built and allocated once, run many times. */
#pragma once

#include "compute/device.h"
#include "kernels/kernels.h"

#include <ggml.h>

typedef struct ggml_tensor tensor;

/* What a kept graph is found by. */
typedef struct {
    const void *owner, *part;
    int32_t shape[10];
} motet_graph_key;

enum { MOTET_GRAPH_CUTS = 128, MOTET_GRAPH_TURNS = 4 };

struct motet_graph {
    struct ggml_context *ctx;
    motet_device *device;
    const motet_kernels *kernels; /* The device's. */
    bool exact;                   /* Float32 throughout: avoid the ops that round their inputs to 16 bits. */
    motet_method method;          /* For its products; the builder may set it first. */
    void *ports;                  /* The builder's own struct, naming its inputs and outputs. */
    struct {
        tensor *source, *result;
    } prepared;                       /* The last activation that was quantised, for the products that share it. */
    tensor *turns[MOTET_GRAPH_TURNS]; /* Likewise, RoPE's latest tables. */

    tensor *parcel; /* If the inputs are parts of one tensor. */
    char *staging;  /* The host's copy of that, then room for an output. */
    struct ggml_cgraph *nodes, *slice;
    ggml_gallocr_t allocator;
    motet_graph_key key;
    size_t work_bytes;
    int cuts[MOTET_GRAPH_CUTS], n_cuts;
};

/* What some work will take of a device, beside weights. */
typedef struct {
    size_t cache_bytes;   /* Keys and values. */
    size_t held_bytes;    /* Other buffers and graphs that it has all along. */
    size_t passing_bytes; /* The largest graph that comes and goes. */
} motet_footprint;

/* `ports` is a zeroed block of `port_bytes`. */
motet_status motet_graph_new(motet_device *device, size_t max_nodes, size_t port_bytes, bool exact, motet_graph **g,
                             motet_error *err);
/* Set every input before every run: its memory may be reused once it has been read. */
tensor *motet_graph_input(motet_graph *g, enum ggml_type type, int64_t ne0, int64_t ne1, int64_t ne2);
/* Adds a node and all that it needs, in this order. An output can be read after the run. */
void motet_graph_add(motet_graph *g, tensor *node);
tensor *motet_graph_output(motet_graph *g, tensor *node);
/* Adds a node, and lets a slice end after it. */
void motet_graph_cut(motet_graph *g, tensor *node);
/* Checks that the device runs every node, and allocates. */
motet_status motet_graph_finish(motet_graph *g, motet_error *err);
/* In place of that: checks likewise, counts what it would allocate, and frees the graph. The tensors that it reads
 * need have no memory. */
typedef enum { MOTET_HELD, MOTET_PASSING } motet_tenure;
motet_status motet_graph_weigh(motet_graph *g, motet_tenure tenure, motet_footprint *footprint, motet_error *err);

/* Inputs that the graph turned out not to need, and NULL, are skipped. */
void motet_graph_set(tensor *input, const void *values);
motet_status motet_graph_run(motet_graph *g, motet_error *err);
/* Running every slice in order is one run. Other graphs may run in between. Off the CPU there is only one. */
int motet_graph_n_slices(const motet_graph *g);
motet_status motet_graph_run_slice(motet_graph *g, int slice, motet_error *err);
void motet_graph_free(motet_graph *g);

/* Off the CPU each copy is a wait, so a step sends all its inputs as one parcel, and fetches its output whole. Call the
 * first before making an input, and then use the other two in place of motet_graph_set and ggml's own reads. */
void motet_graph_use_parcel(motet_graph *g);
/* Where to write an input before a run. NULL for one that the graph turned out not to need, and for NULL. */
void *motet_graph_place_of(const motet_graph *g, const tensor *input);
/* Borrowed until the next run. */
const void *motet_graph_fetch(const motet_graph *g, const tensor *output);

/* The device's bounded cache. A graph that is found or kept is borrowed until another is finished. */
motet_graph *motet_graph_find(motet_device *device, const motet_graph_key *key);
/* Finishes a graph and hands it to the cache; frees it on failure. */
motet_status motet_graph_keep(motet_graph *g, const motet_graph_key *key, motet_error *err);
/* Frees the kept graphs of an owner, or all for NULL. Call it before the tensors that they read go. */
void motet_graph_forget(motet_device *device, const void *owner);
