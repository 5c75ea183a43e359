#include "compute/tf32.h"

/* Up to here, reading `a` again for each pair of columns costs less than splitting it. */
enum { FEW_COLUMNS = 16 };

/* A batch of one or two columns goes to ggml's vector kernel, which uses no tensor cores. */
static tensor *by_vectors(struct ggml_context *ctx, tensor *a, tensor *b)
{
    int64_t n_together = b->ne[1] % 2 ? 1 : 2;
    tensor *y = ggml_mul_mat(ctx, a, ggml_reshape_3d(ctx, b, b->ne[0], n_together, b->ne[1] / n_together));
    return ggml_reshape_2d(ctx, y, a->ne[1], b->ne[1]);
}

/* The first 8 bits of each value, which TF32 holds exactly. */
static tensor *leading_bits(struct ggml_context *ctx, tensor *t)
{
    return ggml_cast(ctx, ggml_cast(ctx, t, GGML_TYPE_BF16), GGML_TYPE_F32);
}

/* Only the two small terms are rounded. */
static tensor *by_parts(struct ggml_context *ctx, tensor *a, tensor *b)
{
    tensor *a_lead = leading_bits(ctx, a), *b_lead = leading_bits(ctx, b);
    tensor *small = ggml_mul_mat(ctx, ggml_sub(ctx, a, a_lead), b);
    small = ggml_add(ctx, small, ggml_mul_mat(ctx, a_lead, ggml_sub(ctx, b, b_lead)));
    return ggml_add(ctx, small, ggml_mul_mat(ctx, a_lead, b_lead));
}

tensor *motet_product_despite_tf32(struct ggml_context *ctx, tensor *a, tensor *b)
{
    if (!ggml_is_contiguous(a)) a = ggml_cont(ctx, a);
    if (!ggml_is_contiguous(b)) b = ggml_cont(ctx, b);
    bool suits_vectors = ggml_is_matrix(b) && b->ne[1] <= FEW_COLUMNS && b->ne[0] % 2 == 0;
    return suits_vectors ? by_vectors(ctx, a, b) : by_parts(ctx, a, b);
}
