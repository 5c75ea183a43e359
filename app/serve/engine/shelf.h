/* The models that are in memory, within a budget. Only the engine's thread calls these. */
#pragma once

#include "serve/engine/catalog.h"

typedef struct shelf shelf;

/* It rings `bell` when a model that was not ready may be. */
shelf *shelf_new(motet_engine *engine, const serve_settings *settings, int bell);
/* *model is NULL if it must be asked for again later: it is being converted, or others that are in use leave no room.
 */
motet_status shelf_borrow(shelf *s, served_model *served, motet_model **model, motet_error *err);
/* Whether a model waits for room that it would have if the other's users were done. */
bool shelf_is_crowded_out(shelf *s, const served_model *wanted, const served_model *other);
void shelf_give_back(shelf *s, const served_model *served);
void shelf_free(shelf *s);
