/* CPU kernels, chosen at run time. */
#pragma once

typedef struct motet_kernels motet_kernels;

/* The best for this CPU, or NULL where stock ggml should serve. */
const motet_kernels *motet_kernels_best(void);
