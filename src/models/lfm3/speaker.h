/* From the backbone's state to a frame of codes, and to its sound. */
#pragma once

#include "models/lfm3/lfm3.h"

typedef struct motet_speaker motet_speaker;

/* Reads the job's sampling parameters and replay. Both stages must be held. Free it after a failure too. */
motet_status motet_speaker_new(motet_job *job, motet_speaker **speaker, motet_error *err);
/* False once a replay has no more frames. */
bool motet_speaker_can_go_on(const motet_speaker *speaker);
/* Asks for the first pass of a frame. `state` must last until that has run. */
void motet_speaker_begin_frame(motet_speaker *speaker, const float *state);
/* Asks for the frame's next pass and sets *frame to NULL; or else emits its audio, and lends its codes until the next
 * frame begins. An end frame is all end codes, and ends the utterance. */
motet_status motet_speaker_advance(motet_speaker *speaker, const int32_t **frame, motet_error *err);
/* Emits the audio that was held back, and forgets the codes that the penalty counts. */
motet_status motet_speaker_end_reply(motet_speaker *speaker, motet_error *err);
void motet_speaker_free(motet_speaker *speaker);

/* Makes a code less likely for having been used lately. last_use[code] is the frame after that one, or 0. */
void motet_penalise(float *logits, const int32_t *last_use, int count, int32_t first_frame, double penalty);
