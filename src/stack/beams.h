/* Beam search, as transformers does it. Beams are forks that share their full pages, and one pass. With one beam it
 * writes whatever is offered, so greedy, drawn and replayed choices go through it too. */
#pragma once

#include "stack/sequence.h"

enum { MOTET_MOST_BEAMS = 8 };

typedef struct {
    motet_sequence *sequence; /* It has yet to be given the last id. */
    int32_t *ids;
    int n_ids;
    double log_probability;
} motet_beam;

typedef struct {
    int width, most_ids;
    int32_t end_id;
    double length_penalty; /* A finished beam scores its log-probability over this power of its length. */
} motet_search;

typedef struct {
    int beam;
    int32_t id;
    double log_probability;
} motet_beam_offer;

typedef struct {
    motet_beam live[MOTET_MOST_BEAMS];
    int n_live;
    motet_beam best; /* Of those that have finished. It has no sequence. */

    motet_search search;
    motet_beam_offer offers[2 * MOTET_MOST_BEAMS]; /* These two are in order, the best first. */
    double finished_scores[MOTET_MOST_BEAMS];
    int n_offers, n_finished;
    int32_t ids[];
} motet_beams;

/* Room for searches up to this width, whose prompts and ids fit the capacity. Free them after a failure too. */
motet_status motet_beams_new(motet_stack *stack, int width, int32_t capacity, motet_beams **beams, motet_error *err);
/* Leaves one live beam, with an empty sequence for the prompt. */
void motet_beams_begin(motet_beams *beams, motet_search search);
/* An id that may come next in a live beam. -inf is no offer. */
void motet_beams_offer(motet_beams *beams, int beam, int32_t id, float log_probability);
/* Takes the best offers. False once the search is over. */
bool motet_beams_step(motet_beams *beams);
void motet_beams_free(motet_beams *beams);
