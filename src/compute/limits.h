/* What this machine's CPU can do at best: the yardstick of `motet bench`. */
#pragma once

#include "compute/device.h"

typedef struct {
    double read_bytes_s; /* The best of 1 to 8 streams a thread, over 2 GB. */
    double fp32_flop_s, int8_op_s;
    const char *instructions; /* The widest that the CPU has, such as "avx512-vnni". */
} motet_limits;

/* On all of the CPU device's threads; takes a second or two. Frees its 2 GB before it returns. */
motet_status motet_limits_measure(motet_device *cpu, motet_limits *limits, motet_error *err);
