#include "plain_stack.h"

#include <math.h>
#include <stdlib.h>

enum { MAX_WIDTH = 96, MAX_ROWS = 768 };
typedef double vector[MAX_WIDTH];

static double value_or(const tensor *t, int64_t index, double fallback)
{
    return t ? ((const float *)t->extra)[index] : fallback;
}

static void linear(const motet_linear *w, const double *x, double *y)
{
    const float *weight = w->weight->extra;
    for (int64_t o = 0; o < w->weight->ne[1]; o++) {
        y[o] = value_or(w->bias, o, 0);
        for (int64_t i = 0; i < w->weight->ne[0]; i++) y[o] += *weight++ * x[i];
    }
}

static void norm(const motet_stack *s, const motet_norm *w, const double *x, int n, double *y)
{
    double mean = 0, variance = 0;
    for (int i = 0; i < n && s->norm_kind == MOTET_NORM_LAYER; i++) mean += x[i] / n;
    for (int i = 0; i < n; i++) variance += (x[i] - mean) * (x[i] - mean) / n;
    for (int i = 0; i < n; i++)
        y[i] = (x[i] - mean) / sqrt(variance + s->epsilon) * value_or(w->gain, i, 1) + value_or(w->bias, i, 0);
}

static void norm_and_rotate(const motet_stack *s, const motet_layer *l, const motet_norm *w, int n_heads, int position,
                            double *x)
{
    int half = s->head_dim / 2;
    for (int head = 0; head < n_heads; head++, x += s->head_dim) {
        if (w->gain) norm(s, w, x, s->head_dim, x);
        for (int i = 0; i < half && l->rope.pairs != MOTET_ROPE_NONE; i++) {
            double angle = position * pow(l->rope.base, -(double)i / half) /
                           value_or(l->rope.is_scaled ? s->rope_factors : NULL, i, 1);
            double *a = l->rope.pairs == MOTET_ROPE_HALVES ? x + i : x + 2 * i;
            double *b = l->rope.pairs == MOTET_ROPE_HALVES ? a + half : a + 1, was = *a;
            *a = was * cos(angle) - *b * sin(angle);
            *b = was * sin(angle) + *b * cos(angle);
        }
    }
}

static void attend(const motet_stack *s, const double *q, vector *k, vector *v, int first, int end, double *y)
{
    for (int head = 0; head < s->n_heads; head++, q += s->head_dim, y += s->head_dim) {
        int at = head / (s->n_heads / s->n_kv_heads) * s->head_dim;
        double total = 0;
        for (int i = 0; i < s->head_dim; i++) y[i] = 0;
        for (int key = first; key < end; key++) {
            double score = 0;
            for (int i = 0; i < s->head_dim; i++) score += q[i] * k[key][at + i];
            score = exp(score / sqrt(s->head_dim));
            total += score;
            for (int i = 0; i < s->head_dim; i++) y[i] += score * v[key][at + i];
        }
        for (int i = 0; i < s->head_dim; i++) y[i] /= total;
    }
}

static void add_to(const motet_stack *s, const motet_norm *post_norm, const tensor *gain, double *y, double *x)
{
    if (post_norm->gain) norm(s, post_norm, y, s->width, y);
    for (int i = 0; i < s->width; i++) x[i] += value_or(gain, i, 1) * y[i];
}

static vector x[MAX_ROWS], normed[MAX_ROWS], keys[MAX_ROWS], values[MAX_ROWS];

static void attention(const motet_stack *s, const motet_layer *l, const motet_row *rows, int n_rows)
{
    for (int t = 0; t < n_rows; t++) {
        linear(&l->attention.k, normed[t], keys[t]);
        linear(&l->attention.v, normed[t], values[t]);
        norm_and_rotate(s, l, &l->k_norm, s->n_kv_heads, rows[t].position, keys[t]);
    }
    for (int t = 0; t < n_rows; t++) {
        vector q = {0}, mixed = {0}, gates = {0}, y = {0};
        linear(&l->attention.q, normed[t], q);
        norm_and_rotate(s, l, &l->q_norm, s->n_heads, rows[t].position, q);
        attend(s, q, keys, values, l->window && t >= l->window ? t + 1 - l->window : 0,
               rows[t].n_visible ? rows[t].n_visible : t + 1, mixed);
        if (l->head_gate.weight) linear(&l->head_gate, normed[t], gates);
        for (int i = 0; i < s->n_heads * s->head_dim && l->head_gate.weight; i++)
            mixed[i] /= 1 + exp(-gates[i / s->head_dim]);
        linear(&l->attention.out, mixed, y);
        add_to(s, &l->mixer_post_norm, l->mixer_gain, y, x[t]);
    }
}

static void convolution(const motet_stack *s, const motet_layer *l, int n_rows)
{
    for (int t = 0; t < n_rows; t++) {
        vector mixed = {0}, y = {0};
        linear(&l->conv_in, normed[t], values[t]);
        for (int i = 0; i < s->width; i++) {
            for (int tap = 0; tap < l->window; tap++) {
                int from = t - (l->window - 1) + tap;
                if (from >= 0)
                    mixed[i] += value_or(l->conv_taps, i * l->window + tap, 0) * values[from][i] *
                                values[from][2 * s->width + i];
            }
            mixed[i] *= values[t][s->width + i];
        }
        linear(&l->conv_out, mixed, y);
        add_to(s, &l->mixer_post_norm, l->mixer_gain, y, x[t]);
    }
}

static void cross_attention(const motet_stack *s, const motet_layer *l, int n_rows, const float *memory, int n_memory)
{
    vector row = {0}, q = {0}, mixed = {0};
    for (int m = 0; m < n_memory; m++) {
        for (int i = 0; i < s->width; i++) row[i] = *memory++;
        linear(&l->cross.k, row, keys[m]);
        linear(&l->cross.v, row, values[m]);
    }
    for (int t = 0; t < n_rows; t++) {
        norm(s, &l->cross_norm, x[t], s->width, row);
        linear(&l->cross.q, row, q);
        attend(s, q, keys, values, 0, n_memory, mixed);
        linear(&l->cross.out, mixed, row);
        add_to(s, &(motet_norm){0}, NULL, row, x[t]);
    }
}

static double activate(motet_activation activation, double v)
{
    if (activation == MOTET_SILU) return v / (1 + exp(-v));
    if (activation == MOTET_GELU) return v * (1 + erf(v / sqrt(2))) / 2;
    if (activation == MOTET_GELU_TANH) return v * (1 + tanh(sqrt(2 / M_PI) * (v + 0.044715 * v * v * v))) / 2;
    return fmax(v, 0);
}

static void feed_forward(const motet_stack *s, const motet_layer *l, double *row)
{
    vector in = {0}, gate = {0}, up = {0};
    norm(s, &l->ffn_norm, row, s->width, in);
    linear(&l->up, in, up);
    if (l->gate.weight) linear(&l->gate, in, gate);
    for (int i = 0; i < s->ffn_width; i++)
        up[i] = l->gate.weight ? activate(s->activation, gate[i]) * up[i] : activate(s->activation, up[i]);
    linear(&l->down, up, in);
    add_to(s, &l->ffn_post_norm, l->ffn_gain, in, row);
}

void plain_stack_run(const motet_stack *s, const motet_row *rows, int n_rows, const float *memory, int n_memory,
                     float *hidden)
{
    if (n_rows > MAX_ROWS || 3 * s->width > MAX_WIDTH || s->ffn_width > MAX_WIDTH) abort();
    for (int t = 0; t < n_rows; t++)
        for (int i = 0; i < s->width; i++) x[t][i] = rows[t].embedding[i];
    for (int index = 0; index < s->n_layers; index++) {
        const motet_layer *l = &s->layers[index];
        for (int t = 0; t < n_rows; t++) norm(s, &l->mixer_norm, x[t], s->width, normed[t]);
        if (l->mixer == MOTET_MIXER_ATTENTION) attention(s, l, rows, n_rows);
        else convolution(s, l, n_rows);
        if (l->cross.q.weight) cross_attention(s, l, n_rows, memory, n_memory);
        for (int t = 0; t < n_rows; t++) {
            feed_forward(s, l, x[t]);
            for (int i = 0; i < s->width && index < rows[t].n_additions; i++)
                x[t][i] += rows[t].additions[index * s->width + i];
        }
    }
    for (int t = 0; t < n_rows; t++) {
        norm(s, &s->final_norm, x[t], s->width, x[t]);
        for (int i = 0; i < s->width; i++) *hidden++ = (float)x[t][i];
    }
}
