/* The float kernels with AVX-512 F, BW, DQ and VL. */
#include "kernels/x86/avx512.h"

#include "kernels/vector/rows.h"

void motet_use_avx512(motet_kernels *k)
{
    use_floats(k, 16);
    use_rows(k);
}
