/* The flow solver: from noise to one window's latents, in Euler steps. */
#pragma once

#include "models/heartmula/heartmula.h"

typedef struct motet_solver motet_solver;

motet_status motet_solver_weigh(const motet_flow *flow, int n_latents, double guidance, motet_footprint *footprint,
                                motet_error *err);
/* The codec's weights must be held. Free it after a failure too. */
motet_status motet_solver_new(const motet_flow *flow, int n_latents, int n_steps, double guidance,
                              motet_solver **solver, motet_error *err);

typedef struct {
    const motet_score *score;
    int first_frame;
    const float *noise;   /* [n_latents][256]; it must last until the window is done. */
    const float *context; /* [n_context][256]: the latents that the window begins with */
    int n_context;
} motet_window;

motet_status motet_solver_begin(motet_solver *solver, motet_window window, motet_error *err);
/* About one layer on the CPU, or one step elsewhere. MOTET_DONE when the latents are ready. */
motet_status motet_solver_advance(motet_solver *solver, motet_error *err);
/* In steps, with a fraction. */
double motet_solver_progress(const motet_solver *solver);
const float *motet_solver_latents(const motet_solver *solver);
void motet_solver_free(motet_solver *solver);

/* ---- What depends on the time alone ---- */

/* A layer's rows in a stage's modulation. The stage's own shift and scale follow those of its last layer. */
enum { MOTET_SHIFT, MOTET_SCALE, MOTET_GATE, MOTET_FFN_SHIFT, MOTET_FFN_SCALE, MOTET_FFN_GATE, MOTET_LAYER_ROWS };
enum { MOTET_TIME_ROWS = MOTET_LAYER_ROWS + 1 };

/* times: [n_steps][MOTET_TIME_ROWS][width], the rows that all layers share and then the time's embedding. */
motet_status motet_flow_times(const motet_flow_stage *stage, int n_steps, float *times, motet_error *err);
/* From one step's `time` to rows: [MOTET_LAYER_ROWS * n_layers + 2][width]. Scales include the 1 and the norm's gain.
 */
motet_status motet_flow_modulation(const motet_flow_stage *stage, const float *time, float *rows, motet_error *err);
