#include "stack/beams.h"

#include <math.h>
#include <string.h>

motet_status motet_beams_new(motet_stack *stack, int width, int32_t capacity, motet_beams **beams, motet_error *err)
{
    motet_beams *b = *beams = motet_alloc(1, sizeof *b + (width + 1) * (size_t)capacity * sizeof *b->ids);
    if (!b) return MOTET_OUT_OF_MEMORY(err);
    b->best.ids = b->ids + width * capacity;
    for (int i = 0; i < width; i++) {
        b->live[i].ids = b->ids + i * capacity;
        MOTET_TRY(motet_sequence_new(stack, capacity, &b->live[i].sequence, err));
    }
    return MOTET_OK;
}

void motet_beams_free(motet_beams *beams)
{
    for (int i = 0; beams && i < MOTET_MOST_BEAMS; i++) motet_sequence_free(beams->live[i].sequence);
    motet_free(beams);
}

void motet_beams_begin(motet_beams *b, motet_search search)
{
    for (int i = 0; i < MOTET_MOST_BEAMS && b->live[i].sequence; i++) motet_sequence_clear(b->live[i].sequence);
    b->search = search;
    b->n_live = 1;
    b->n_offers = b->n_finished = b->live[0].n_ids = b->best.n_ids = 0;
    b->live[0].log_probability = b->best.log_probability = 0;
}

/* Twice the width is kept, so that enough go on however many end. */
void motet_beams_offer(motet_beams *b, int beam, int32_t id, float log_probability)
{
    double total = b->live[beam].log_probability + log_probability;
    bool is_full = b->n_offers == 2 * b->search.width;
    if (!(total > (is_full ? b->offers[b->n_offers - 1].log_probability : -INFINITY))) return;
    int at = is_full ? b->n_offers - 1 : b->n_offers++;
    for (; at > 0 && b->offers[at - 1].log_probability < total; at--) b->offers[at] = b->offers[at - 1];
    b->offers[at] = (motet_beam_offer){beam, id, total};
}

static double score_of(const motet_beams *b, double log_probability, int n_ids)
{
    return log_probability / pow(n_ids, b->search.length_penalty);
}

static void extend(motet_beam *beam, const int32_t *ids, int n_ids, motet_beam_offer offer)
{
    memmove(beam->ids, ids, n_ids * sizeof *ids);
    beam->ids[n_ids] = offer.id;
    beam->n_ids = n_ids + 1;
    beam->log_probability = offer.log_probability;
}

static void finish(motet_beams *b, int n_ids, motet_beam_offer offer)
{
    double score = score_of(b, offer.log_probability, n_ids + 1);
    bool is_full = b->n_finished == b->search.width;
    if (is_full && score <= b->finished_scores[b->n_finished - 1]) return;
    int at = is_full ? b->n_finished - 1 : b->n_finished++;
    for (; at > 0 && b->finished_scores[at - 1] < score; at--) b->finished_scores[at] = b->finished_scores[at - 1];
    b->finished_scores[at] = score;
    if (at == 0) extend(&b->best, b->live[offer.beam].ids, n_ids, offer);
}

/* A beam's first child takes its place. Others are forked into the places of beams that have no child. */
static void go_on(motet_beams *b, int n_ids, const motet_beam_offer *offers, int n_offers)
{
    motet_beam old[MOTET_MOST_BEAMS];
    memcpy(old, b->live, sizeof old);
    bool is_taken[MOTET_MOST_BEAMS] = {0}, is_fork[MOTET_MOST_BEAMS];
    for (int i = 0; i < n_offers; i++) {
        is_fork[i] = is_taken[offers[i].beam];
        is_taken[offers[i].beam] = true;
    }
    for (int i = 0, spare = 0; i < b->search.width; i++) {
        bool needs_spare = i >= n_offers || is_fork[i];
        while (needs_spare && is_taken[spare]) spare++;
        b->live[i] = old[needs_spare ? spare++ : offers[i].beam];
        if (i >= n_offers) continue;
        const motet_beam *parent = &old[offers[i].beam];
        if (is_fork[i]) motet_sequence_adopt(b->live[i].sequence, parent->sequence);
        extend(&b->live[i], parent->ids, n_ids, offers[i]);
    }
    b->n_live = n_offers;
}

bool motet_beams_step(motet_beams *b)
{
    int width = b->search.width, n_ids = b->live[0].n_ids, n_going_on = 0;
    for (int i = 0; i < b->n_offers; i++) {
        motet_beam_offer offer = b->offers[i];
        bool ends = offer.id == b->search.end_id || n_ids + 1 == b->search.most_ids;
        if (ends && i < width) finish(b, n_ids, offer);
        if (!ends && n_going_on < width) b->offers[n_going_on++] = offer;
    }
    b->n_offers = 0;
    if (n_going_on == 0) return false;
    if (b->n_finished == width && score_of(b, b->offers[0].log_probability, n_ids + 1) <= b->finished_scores[width - 1])
        return false;
    go_on(b, n_ids, b->offers, n_going_on);
    return true;
}
