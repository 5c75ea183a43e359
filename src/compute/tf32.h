/* Float32 products on CUDA, whose tensor cores keep 11 bits of each factor. ggml has no switch for that, and NVIDIA's
 * (NVIDIA_TF32_OVERRIDE) covers the whole process, yet not ggml's own kernels. */
#pragma once

#include "compute/graph.h"

/* ggml_mul_mat of two F32 tensors, good to about 20 bits. It makes up to 13 nodes. */
tensor *motet_product_despite_tf32(struct ggml_context *ctx, tensor *a, tensor *b);
