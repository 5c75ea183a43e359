/* A result as pictures: a PNG for each mask, and an overlay for each answer. */
#pragma once

#include "image/picture.h"
#include "io/ledger.h"

#define FIRST_OVERLAY "overlay.png"

/* Names the files in the result, where each mask's takes the place of its run lengths. */
motet_status masks_write(ledger *output, const picture *image, json_t *result, motet_error *err);
