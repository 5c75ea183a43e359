/* What the benchmarks need to know of a segment job. */
#pragma once

#include "models/instructsam/sight.h"

/* The phrases whose masks are all out. */
int motet_segment_n_finished(const motet_job *job);
