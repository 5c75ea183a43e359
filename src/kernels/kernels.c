#include "kernels/kernels.h"

#include <stddef.h>

const motet_kernels *motet_kernels_best(void)
{
    return NULL;
}
