/* SAM 3's detector on one phrase: from its query states and an image's feature maps to a score and a mask for each. */
#pragma once

#include "models/instructsam/instructsam.h"

typedef struct motet_detection motet_detection;

motet_status motet_detection_weigh(const motet_detector *detector, tensor *const *maps, motet_footprint *footprint,
                                   motet_error *err);
/* The weights must be held, and the maps must outlast it. Free it after a failure too. */
motet_status motet_detection_new(const motet_detector *detector, tensor *const *maps, motet_detection **detection,
                                 motet_error *err);
/* states: [n_slots][lm width]. phrase: [n_ids][lm width], the embeddings of at most MOTET_PHRASE_IDS ids. */
motet_status motet_detection_score(motet_detection *detection, const float *states, const float *phrase, int n_ids,
                                   float *scores, motet_error *err);
/* For the phrase last scored. logits: [n_slots][4 * side][4 * side]. */
motet_status motet_detection_masks(motet_detection *detection, float *logits, motet_error *err);
void motet_detection_free(motet_detection *detection);
