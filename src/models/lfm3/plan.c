/* The family's table of tensors, around its four stacks. */
#include "models/lfm3/stacks.h"
#include "weights/derive.h"

#include <stdio.h>
#include <string.h>

enum { KERNEL = 3, TAPS = KERNEL * KERNEL };

typedef struct {
    motet_model *model;
    motet_lfm3 *m;
    motet_plan *plan;
    motet_lfm3_configs configs;
} planning;

/* A tensor's name in this source. */
static const char *either(const planning *p, const char *in_folder, const char *in_gguf)
{
    return p->configs.is_gguf ? in_gguf : in_folder;
}

/* Stored [channels][mel][time]. Our features have mel innermost, so taps go time first. args[0] puts the channels
 * innermost, as a depthwise convolution wants them. */
static motet_status make_kernel(const motet_recipe *recipe, motet_device *cpu, float *values, motet_error *err)
{
    (void)cpu;
    motet_inputs in;
    motet_status status = motet_inputs_load(recipe, &in, err);
    int64_t n_channels = recipe->inputs[0]->n_values / TAPS;
    for (int64_t channel = 0; status == MOTET_OK && channel < n_channels; channel++)
        for (int tap = 0; tap < TAPS; tap++)
            values[recipe->args[0] ? tap * n_channels + channel : channel * TAPS + tap] =
                in.of[0][channel * TAPS + tap % KERNEL * KERNEL + tap / KERNEL];
    motet_inputs_free(&in);
    return status;
}

static void plan_kernel(const planning *p, motet_linear *conv, const char *name, const char *theirs, int n_channels,
                        bool is_depthwise)
{
    char full[128];
    snprintf(full, sizeof full, "%s.weight", theirs);
    motet_recipe *recipe = motet_plan_derive(p->plan, &conv->weight, name, is_depthwise ? n_channels : TAPS,
                                             is_depthwise ? TAPS : n_channels, MOTET_32_BITS, make_kernel);
    motet_plan_input(p->plan, recipe, full, n_channels, KERNEL, KERNEL);
    recipe->args[0] = is_depthwise;
    motet_bias_plan(&conv->bias, p->plan, name, theirs, n_channels);
}

static void plan_hearing(const planning *p)
{
    motet_lfm3 *m = p->m;
    motet_subsampler *s = &m->subsampler;
    motet_lfm3_plan_encoder(&m->encoder, &p->configs);
    int width = m->encoder.width;
    motet_plan_scope(p->plan, "subsampler.", either(p, "encoder.downsample.", "a."));
    int n = motet_lfm3_size(p->plan, "0.bias", either(p, "conv_in.bias", "conv1d.0.bias"), 1, 256);
    plan_kernel(p, &s->first, "0", either(p, "conv_in", "conv1d.0"), n, false);
    plan_kernel(p, &s->depthwise[0], "1", either(p, "conv_mid", "conv1d.2"), n, true);
    motet_affine_plan(&s->pointwise[0], p->plan, "2", either(p, "lin_mid", "conv1d.3"), n, n, MOTET_16_BITS);
    plan_kernel(p, &s->depthwise[1], "3", either(p, "conv_end", "conv1d.5"), n, true);
    motet_affine_plan(&s->pointwise[1], p->plan, "4", either(p, "lin_end", "conv1d.6"), n, n, MOTET_16_BITS);
    motet_affine_plan(&s->out, p->plan, "out", either(p, "lin_out", "pre_encode.out"),
                      n * MOTET_MEL_BANDS / MOTET_FRAMES_PER_ROW, width, MOTET_8_BITS);

    motet_head *head = &m->projector;
    *head = (motet_head){
        .stage = p->plan->stage, .norm_kind = MOTET_NORM_LAYER, .epsilon = 1e-5F, .activation = MOTET_GELU};
    motet_plan_scope(p->plan, "projector.", either(p, "mlp.model.", "mm.a.mlp."));
    int n_hidden = motet_lfm3_size(p->plan, "in.bias", "1.bias", 1, m->backbone.width);
    motet_plan_vector(p->plan, &head->norm.gain, "norm", "0.weight", width);
    motet_plan_vector(p->plan, &head->norm.bias, "norm.bias", "0.bias", width);
    motet_affine_plan(&head->linear, p->plan, "in", "1", width, n_hidden, MOTET_8_BITS);
    motet_affine_plan(&head->second, p->plan, "out", "3", n_hidden, m->backbone.width, MOTET_8_BITS);
}

static void plan_text(const planning *p)
{
    motet_lfm3 *m = p->m;
    motet_lfm3_plan_backbone(&m->backbone, &p->configs);
    const char *theirs = either(p, "lfm.model.embed_tokens.weight", "token_embd.weight");
    p->model->text_vocab = motet_lfm3_size(p->plan, "text", theirs, m->backbone.width, 128000);
    m->text_head.stage = p->plan->stage;
    motet_plan_matrix(p->plan, &m->text_head.linear.weight, "text", theirs, m->backbone.width, p->model->text_vocab,
                      MOTET_8_BITS)
        ->table = &m->text;
}

static motet_recipe *plan_of_codebook(const planning *p, int book, tensor **slot, const char *name,
                                      const char *in_folder, const char *in_gguf, int n_rows, motet_precision precision)
{
    int width = p->m->depth.width;
    motet_plan_scope_at(p->plan, "codebook.", "depth_embeddings.", book);
    if (!p->configs.is_gguf) return motet_plan_matrix(p->plan, slot, name, in_folder, width, n_rows, precision);
    motet_recipe *recipe = motet_plan_derive(p->plan, slot, name, width, n_rows, precision, motet_make_share);
    motet_plan_scope(p->plan, "", "a.gen.code.");
    motet_plan_input(p->plan, recipe, in_gguf, p->m->n_codebooks, n_rows, width);
    recipe->args[0] = book;
    return recipe;
}

static void plan_frames(const planning *p)
{
    motet_lfm3 *m = p->m;
    motet_plan *plan = p->plan;
    motet_lfm3_plan_depth(&m->depth, &p->configs);
    int width = m->backbone.width, depth_width = m->depth.width;
    const char *input = either(p, "depth_linear", "a.gen.code.proj_in");
    const char *frames = either(p, "codebook_embedding.weight", "a.gen.code.out_embd.weight");
    int n_books = motet_lfm3_size(plan, "depth.input.bias", either(p, "depth_linear.bias", "a.gen.code.proj_in.bias"),
                                  depth_width, 12);
    n_books = m->n_codebooks = motet_config_int(&p->configs.top, "codebooks", n_books, 1, MOTET_SPEECH_CODEBOOKS);
    int vocab = motet_lfm3_size(plan, "frames", frames, (int64_t)n_books * width, 2017);
    vocab = motet_config_int(&p->configs.top, "audio_vocab_size", vocab, 2, MOTET_MAX_VOCAB);
    m->end_code = vocab - 1;

    m->depth_input.stage = plan->stage;
    motet_plan_table(plan, &m->frames, "frames", frames, width, (int64_t)n_books * vocab, MOTET_8_BITS);
    motet_affine_plan(&m->depth_input.linear, p->plan, "depth.input", input, width, n_books * depth_width,
                      MOTET_8_BITS);
    motet_plan_table(plan, &m->mask, "depth.mask", either(p, "mask_embedding", "a.gen.code.mask_embd"), depth_width, 1,
                     MOTET_32_BITS);
    for (int book = 0; book < n_books; book++) {
        motet_head *head = &m->code_heads[book];
        *head = (motet_head){.stage = plan->stage, .epsilon = m->depth.epsilon};
        plan_of_codebook(p, book, &head->linear.weight, "rows", "embedding.weight", "embd.weight", vocab, MOTET_8_BITS)
            ->table = &m->code_rows[book];
        plan_of_codebook(p, book, &head->norm.gain, "norm", "embedding_norm.weight", "head_norm.weight", 1,
                         MOTET_32_BITS);
    }
}

/* A code's digits, lowest first, each scaled to about -1 to 1. args: their bases. */
static motet_status make_code_values(const motet_recipe *recipe, motet_device *cpu, float *values, motet_error *err)
{
    (void)cpu, (void)err;
    for (int64_t code = 0; code < recipe->n_rows; code++) {
        for (int64_t digit = 0, rest = code; digit < recipe->width; digit++) {
            int64_t base = (int64_t)recipe->args[digit], half = base / 2;
            *values++ = (float)(rest % base - half) / (float)half;
            rest /= base;
        }
    }
    return MOTET_OK;
}

/* Returns how many values a code has. */
static int plan_code_values(const planning *p)
{
    motet_lfm3 *m = p->m;
    if (p->configs.is_gguf) {
        const char *theirs = "a.gen.wav.quant.first.codebook.weight";
        int n_digits = motet_lfm3_size(p->plan, "codec.values", theirs, m->end_code, 4);
        motet_plan_table(p->plan, &m->code_values, "codec.values", theirs, n_digits, m->end_code, MOTET_32_BITS);
        return n_digits;
    }
    int bases[MOTET_COUNT(p->plan->spare.args)] = {8, 7, 6, 6};
    int n_digits = motet_config_ints(&p->configs.codec, "fsq_levels", bases, MOTET_COUNT(bases), 2, 256);
    if (n_digits == 0) n_digits = 4;
    motet_recipe *recipe =
        motet_plan_derive(p->plan, NULL, "codec.values", n_digits, m->end_code, MOTET_32_BITS, make_code_values);
    recipe->table = &m->code_values;
    double n_codes = 1;
    for (int i = 0; i < n_digits; i++) n_codes *= recipe->args[i] = bases[i];
    motet_config_require(
        &p->configs.codec, n_codes == m->end_code,
        "fsq_levels must multiply to one less than the model's audio_vocab_size; are they of the same model?");
    return n_digits;
}

static void plan_codec(const planning *p)
{
    motet_lfm3 *m = p->m;
    const motet_config *config = &p->configs.codec;
    m->output_hz = motet_config_int(config, "sampling_rate", 24000, 1000, 192000);
    m->fft_size = motet_config_int(config, "stft_n_fft", 1280, 8, 1 << 14);
    m->fft_hop = motet_config_int(config, "stft_hop_length", 320, 2, m->fft_size / 2);
    m->steps_per_frame = motet_config_int(config, "stft_frame_stack", 6, 1, 32);
    motet_config_int(config, "stft_win_length", m->fft_size, m->fft_size, m->fft_size);
    motet_config_require(config, m->fft_size % 2 == 0 && m->fft_hop % 2 == 0,
                         "stft_n_fft and stft_hop_length must be even");

    motet_lfm3_plan_codec(&m->codec, &p->configs);
    int n_values = m->n_codebooks * plan_code_values(p), width = m->codec.width;
    m->codec_input = m->spectrum = (motet_head){.stage = p->plan->stage, .activation = MOTET_NO_ACTIVATION};
    motet_plan_scope(p->plan, "codec.", either(p, MOTET_LFM3_CODEC_TENSORS, "a.gen.wav."));
    const char *first = either(p, "quantizer.project_out", "quant.first.out_proj");
    if (motet_plan_peek(p->plan, "", "quantizer.fsq.project_out.bias"))
        first = "quantizer.fsq.project_out"; /* In newer exports. */
    char bias[64];
    snprintf(bias, sizeof bias, "%s.bias", first);
    int n_middle = motet_lfm3_size(p->plan, "codes.bias", bias, 1, 256);
    motet_affine_plan(&m->codec_input.linear, p->plan, "codes", first, n_values, n_middle, MOTET_32_BITS);
    motet_affine_plan(&m->codec_input.second, p->plan, "input", either(p, "from_quantizer", "tfm.in_proj"), n_middle,
                      width, MOTET_16_BITS);
    motet_affine_plan(&m->spectrum.linear, p->plan, "spectrum", either(p, "decoder.lin", "tfm.out_proj"), width,
                      m->fft_size + 2, MOTET_16_BITS);
}

static void read_generation(const planning *p)
{
    motet_lfm3 *m = p->m;
    const motet_config *top = &p->configs.top;
    m->n_passes = motet_config_int(top, "maskgit_steps", MOTET_MIN(3, m->n_codebooks), 1, m->n_codebooks);
    m->n_mixed_tokens = motet_config_int(top, "interleaved_n_text", 6, 1, 64);
    m->n_mixed_frames = motet_config_int(top, "interleaved_n_audio", 12, 1, 64);
    motet_config config = {
        .plan = p->plan, .origin = top->origin, .gguf_prefix = either(p, NULL, "clip.gen.audio.sampling")};
    if (motet_source_side_file(p->plan->source, "generation_config.json"))
        config = motet_config_open(p->plan, "generation_config.json");
    m->temperature = motet_config_number(&config, either(p, "audio_temperature", "temp"), 1, 0, 100);
    m->top_k = motet_config_int(&config, either(p, "audio_top_k", "top_k"), 128, 0, MOTET_MAX_VOCAB);
    m->penalty = motet_config_number(&config, either(p, "audio_repetition_penalty", "penalty_repeat"), 1.1, 0.01, 100);
    m->penalty_frames =
        motet_config_int(&config, either(p, "audio_repetition_window", "penalty_last_n"), 4096, 0, MOTET_MAX_CONTEXT);
}

static void name_parts(motet_model *model, motet_lfm3 *m)
{
    motet_model_add_stack(model, &m->backbone, m->backbone.width);
    motet_model_add_stack(model, &m->depth, m->depth.width);
    motet_model_add_part(model, (motet_part){.name = "text", .table = &m->text, .n_ids = 1});
    motet_model_add_part(model, (motet_part){.name = "audio", .table = &m->frames, .n_ids = m->n_codebooks});
    motet_model_add_part(model, (motet_part){.name = "depth.mask", .table = &m->mask, .n_ids = 1});
    motet_model_add_part(model, (motet_part){.name = "text", .head = &m->text_head});
    motet_model_add_part(model, (motet_part){.name = "depth", .head = &m->depth_input});
    for (int book = 0; book < m->n_codebooks; book++) {
        snprintf(m->code_row_names[book], sizeof m->code_row_names[book], "depth.%d", book % MOTET_SPEECH_CODEBOOKS);
        motet_model_add_part(model,
                             (motet_part){.name = m->code_row_names[book], .table = &m->code_rows[book], .n_ids = 1});
        motet_model_add_part(model, (motet_part){.name = "audio", .index = book, .head = &m->code_heads[book]});
    }
    motet_model_add_size(model, "text_vocab", model->text_vocab);
    motet_model_add_size(model, "audio_vocab", m->end_code + 1);
    motet_model_add_size(model, "first_end_code", m->end_code);
    motet_model_add_size(model, "codebooks", m->n_codebooks);
    motet_model_add_size(model, "frame_ms", 1000 * m->steps_per_frame * m->fft_hop / m->output_hz);
    motet_model_add_size(model, "input_hz", MOTET_MEL_HZ);
    motet_model_add_size(model, "rate_hz", m->output_hz);
}

void motet_lfm3_plan(motet_model *model, motet_plan *plan, const motet_params *settings)
{
    planning p = {model, model->state, plan, {.is_gguf = !motet_source_side_file(plan->source, "config.json")}};
    p.configs.top = p.configs.codec = (motet_config){.plan = plan, .origin = plan->source->path}; /* All defaults. */
    if (!p.configs.is_gguf) {
        p.configs.top = motet_config_open(plan, "config.json");
        p.configs.codec = motet_config_open(plan, MOTET_LFM3_CODEC_CONFIG);
        motet_config_require(&p.configs.top, !motet_config_part(&p.configs.top, "text_config").json,
                             "this is the layout of transformers' own port; Motet reads Liquid's, at revision 9d49701");
        motet_config_int(&p.configs.top, "format_version", 1, 1, 1);
    }
    motet_plan_stage(plan, 0, motet_params_get(settings, "weights"), GGML_TYPE_Q8_0);
    plan_text(&p);
    plan_hearing(&p);
    plan_frames(&p);
    motet_plan_stage(plan, 1, motet_codec_weights(settings), GGML_TYPE_F16);
    plan_codec(&p);
    read_generation(&p);
    name_parts(model, p.m);
}
