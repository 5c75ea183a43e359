/* Each overwrites the kernels that it has forms of. Only kernels.c calls them, having asked the CPU. */
#pragma once

#include "kernels/kernels.h"

void motet_use_plain(motet_kernels *k);
void motet_use_avx2(motet_kernels *k);
void motet_use_avx512(motet_kernels *k);
void motet_use_avx512_vnni(motet_kernels *k);
void motet_use_neon(motet_kernels *k);
