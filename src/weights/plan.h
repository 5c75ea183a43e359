/* The table of a model's tensors. A family declares each one once: our name, its shape, its lowest precision, and what
 * it is made from. Checking, converting and loading all work from that.
 *
 * The first failure is kept and later declarations do nothing, so a family's table reads without checks. */
#pragma once

#include "compute/graph.h"
#include "weights/source.h"

/* Weights that are resident, or not, together: a song has its language model and its codec. */
enum { MOTET_STAGES = 2 };

typedef struct {
    motet_device *device;
    enum ggml_type type; /* For matrices. */
    bool native;         /* Tensors that are only copied keep their stored type. */
    bool exact;          /* All is F32, so caches and activations must be too. */
    int n_users;
    size_t n_bytes; /* Of its tensors, while it is resident. */
    struct ggml_context *tensors;
    ggml_backend_buffer_t buffer;
} motet_stage;

/* The lowest precision that a tensor may be given. */
typedef enum { MOTET_ANY_BITS, MOTET_8_BITS, MOTET_16_BITS, MOTET_32_BITS } motet_precision;

/* Rows that are read on the host, straight from the file. */
typedef struct {
    motet_stored stored;
    int64_t width, n_rows;
} motet_table;

enum { MOTET_RECIPE_INPUTS = 6 };

typedef struct motet_recipe motet_recipe;
/* Computes all of a tensor, [n_rows][width], from its inputs. */
typedef motet_status (*motet_make_fn)(const motet_recipe *recipe, motet_device *cpu, float *values, motet_error *err);

struct motet_recipe {
    char name[GGML_MAX_NAME];
    int64_t width, n_rows;
    enum ggml_type type;
    bool is_packed; /* In the order of the CPU's kernels. */
    motet_stage *stage;
    tensor **tensor;    /* Where the loaded tensor goes, if graphs read it. */
    motet_table *table; /* Likewise, if the host does. */
    motet_make_fn make; /* NULL for a copy of the one input. */
    const motet_stored *inputs[MOTET_RECIPE_INPUTS];
    int n_inputs;
    double args[6]; /* For `make`. */
};

typedef struct {
    motet_source *source;
    bool prefers_packed; /* To running in place. */
    bool invented;       /* The source has no tensors: they are to be random. */
    motet_stage stages[MOTET_STAGES], *stage;
    MOTET_LIST(motet_recipe) recipes;
    char our_scope[GGML_MAX_NAME], their_scope[256];
    motet_recipe spare; /* Stands in for a recipe that takes no inputs, or that failed. */
    motet_status status;
    motet_error error;
} motet_plan;

void motet_plan_fail(motet_plan *plan, motet_status status, const char *format, ...) MOTET_PRINTF(3);

/* Later tensors belong to this stage. `setting` is a type's name or "native"; if it is NULL, a GGUF is taken as it is
 * and a folder gets `fallback`. */
motet_stage *motet_plan_stage(motet_plan *plan, int index, const char *setting, enum ggml_type fallback);
/* Later names, ours and the source's, begin with these. */
void motet_plan_scope(motet_plan *plan, const char *ours, const char *theirs);
/* Likewise, with "INDEX." after both. */
void motet_plan_scope_at(motet_plan *plan, const char *ours, const char *theirs, int index);
/* A tensor that is optional, or whose shape says something; NULL if the source lacks it. */
const motet_stored *motet_plan_peek(const motet_plan *plan, const char *name, const char *theirs);
/* Fails unless it has. */
void motet_plan_expect(motet_plan *plan, const char *theirs);

/* Copies of a stored tensor. Each result is borrowed until the next declaration. */
motet_recipe *motet_plan_matrix(motet_plan *plan, tensor **slot, const char *name, const char *theirs, int64_t width,
                                int64_t n_rows, motet_precision precision);
motet_recipe *motet_plan_vector(motet_plan *plan, tensor **slot, const char *name, const char *theirs, int64_t width);
void motet_plan_table(motet_plan *plan, motet_table *table, const char *name, const char *theirs, int64_t width,
                      int64_t n_rows, motet_precision precision);
/* A tensor that is computed. Give it its inputs, in order, with motet_plan_input. */
motet_recipe *motet_plan_derive(motet_plan *plan, tensor **slot, const char *name, int64_t width, int64_t n_rows,
                                motet_precision precision, motet_make_fn make);
/* The shape is PyTorch's, with 1 for the axes that it lacks. */
void motet_plan_input(motet_plan *plan, motet_recipe *recipe, const char *theirs, int64_t d0, int64_t d1, int64_t d2);
void motet_plan_shaped_input(motet_plan *plan, motet_recipe *recipe, const char *theirs, const int64_t *shape,
                             int n_dims);

/* The tensors whose names start with `prefix` are never run, though they look like a spare layer. */
void motet_plan_ignore(motet_plan *plan, const char *prefix);
/* Fails if a tensor whose name starts with `prefix`, and does not hold `except`, has not been taken. */
void motet_plan_exhaust(motet_plan *plan, const char *prefix, const char *except);
/* Reports the first failure, or layers in the source that no declaration took. */
motet_status motet_plan_finish(motet_plan *plan, motet_error *err);
/* Whether the source's own file can be mapped and used. */
bool motet_plan_is_in_place(const motet_plan *plan);
/* Marks the recipes that the CPU's kernels would rather read packed. */
void motet_plan_pack(motet_plan *plan);
/* Makes the plan read from its conversion, and takes that over. False, changing nothing, if it does not match. */
bool motet_plan_switch(motet_plan *plan, motet_source *converted);
size_t motet_recipe_bytes(const motet_recipe *recipe);
/* Frees the source too. */
void motet_plan_clear(motet_plan *plan);
