/* Memory runs out at each allocation of each call, on tiny random models. An argument such as "sing*" picks tests. */
#include "fault_scenarios.h"
#include "faults.h"
#include "jobs.h"
#include "tiny_whisper.h"

#include "base/os.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define PARITY MOTET_TESTS_DIR "/parity/"
#define CONVERTED(name) MOTET_TESTS_DIR "/data/version-1/" name ".gguf"
#define SONG CONVERTED("heartmula")
#define SPEECH CONVERTED("lfm3-audio")
#define SIGHT CONVERTED("instructsam")
#define TEXT CONVERTED("text-from-folder")
#define LLAMA PARITY "text/models/llama"
#define WHISPER "whisper"
#define NOT_ASCII "murmuré"

#define QUICK_CODEC "codec-window", "7.44", "codec-steps", "1", "codec-guidance", "1"
#define SHORT_SONG "lyrics", "la", "seed", "1", "min-seconds", "0.1", "max-seconds", "0.1"
#define CODES_ONLY "codes-only", "true"
#define TOKENS(n) "max-tokens", #n, "seed", "1"
#define REPLAY (PARITY "heartmula/style/replay.safetensors")
#define TRACED "trace", (OUTPUTS "/trace")

// clang-format off
#define READ(call, name, path, ...) {call " " name, read_model, path, call, __VA_ARGS__}
#define FAMILY(name, path, n_others, n_opening, ...) \
    READ("examine", name, path, .n_quick = (n_others), __VA_ARGS__), \
    READ("convert", name, path, .n_quick = (n_others), __VA_ARGS__), \
    READ("open", name, path, .n_quick = (n_opening), __VA_ARGS__)
#define TASK(task, name, path, ...) {task " " name, do_task, path, task, __VA_ARGS__}
#define LOW_MEMORY SETTINGS("low-memory", "true")
#define ON_GPU .is_on_gpu = true
#define LONG .is_long = true
#define ALL SIZE_MAX

static trial trials[] = {
    {"make an engine", make_engine, .n_quick = ALL},
    {"copy JSON", copy_json, .n_quick = 200},
    FAMILY("Whisper", WHISPER, 100, 100, .is_long = false),
    FAMILY("text", LLAMA, 0, 20, LONG),
    FAMILY("HeartMuLa", PARITY "heartmula/model", 0, 2, LONG),
    FAMILY("LFM3-Audio", PARITY "lfm3-audio/model", 0, 2, LONG),
    FAMILY("InstructSAM", PARITY "instructsam/model", 0, 2, LONG),
    READ("inspect", "Whisper", WHISPER, .n_quick = 10, LONG),
    READ("open", "our GGUF", TEXT, .n_quick = 10, LONG),
    READ("open", "llama.cpp's GGUF", LLAMA "-q8_0.gguf", .settings = SETTINGS("pack", "true"), .n_quick = 10),
    READ("examine", "a pair of GGUFs", PARITY "lfm3-audio/gguf/LFM3-Audio-Tiny-BF16.gguf", LONG),
    READ("examine", "audio.cpp's GGUF", PARITY "heartmula/model-audiocpp-f16.gguf", LONG),
    {"list the cache", list_cache, NOT_ASCII, .n_quick = 20},
    {"tokenize by JSON", tokenize, LLAMA "/tokenizer.json", .n_quick = 20, LONG},
    {"tokenize by a GGUF", tokenize, LLAMA "-q8_0.gguf", .n_quick = ALL},
    {"tokenize by vocab.json", tokenize, WHISPER, .n_quick = 50, LONG},
    {"tokenize by one part of the miniature", tokenize, MOTET_TESTS_DIR "/../models/mini/HeartCodec-oss", LONG},

    TASK("sing", "once", SONG, SETTINGS(SHORT_SONG, QUICK_CODEC), .n_quick = 6),
    TASK("sing", "takes", SONG, SETTINGS(SHORT_SONG, QUICK_CODEC, "takes", "2"), .n_quick = 3),
    TASK("sing", "in low memory", SONG, SETTINGS(SHORT_SONG, QUICK_CODEC), LOW_MEMORY, .n_quick = 3),
    TASK("sing", "takes in groups", SONG, SETTINGS(SHORT_SONG, CODES_ONLY, "takes", "2"), .is_cramped = true,
         .n_quick = 3),
    TASK("sing", "on a GPU", SONG, SETTINGS(SHORT_SONG, CODES_ONLY), LOW_MEMORY, ON_GPU, .n_quick = 3),
    TASK("sing", "a replay", SONG, SETTINGS(SHORT_SONG, CODES_ONLY, "replay", REPLAY, TRACED), .n_quick = 10),
    TASK("render", "codes", SONG, SETTINGS("seed", "1", QUICK_CODEC), .n_quick = 5),
    TASK("ask", "in text", TEXT, SETTINGS("prompt", "Why?", "history", "[\"So?\", \"No\"]", TOKENS(2), TRACED),
         .n_quick = 50),
    TASK("ask", "about speech", SPEECH, SETTINGS("prompt", "Hi", "think", "true", TOKENS(2)), .n_quick = 10),
    TASK("transcribe", "by LFM3-Audio", SPEECH, SETTINGS(TOKENS(2)), .n_quick = 10),
    TASK("transcribe", "live", SPEECH, SETTINGS(TOKENS(2), "live", "true"), .n_quick = 10),
    TASK("transcribe", "by Whisper", WHISPER, SETTINGS(TOKENS(4), TRACED), .n_quick = 30),
    TASK("transcribe", "with beams on a GPU", WHISPER, SETTINGS(TOKENS(4), "beams", "2", "timestamps", "always"),
         ON_GPU, .n_quick = 30),
    TASK("say", "a word", SPEECH, SETTINGS("text", "Hi", TOKENS(2), TRACED), .n_quick = 10),
    TASK("say", "on a GPU", SPEECH, SETTINGS("text", "Hi", TOKENS(1)), ON_GPU),
    TASK("talk", "two turns", SPEECH, SETTINGS(TOKENS(8)), .n_quick = 10),
    TASK("segment", "a phrase", SIGHT, SETTINGS("phrases", "a", "threshold", "0.6"), .n_quick = 6),
    TASK("segment", "by instruction on a GPU", SIGHT, SETTINGS("instruction", "What?", TOKENS(2)), ON_GPU),

    {"backbone of LFM3-Audio", use_stack, SPEECH, "backbone", .n_quick = 10},
    {"backbone of text on a GPU", use_stack, TEXT, "backbone", ON_GPU, .n_quick = 6},
    {"backbone with a projection", use_stack, SONG, "depth", .n_quick = 10},
    {"backbone's audio", use_encoder_and_head, SPEECH, .n_quick = 10},
    {"backbone's image", use_encoder_and_head, SIGHT, .n_quick = 6},
};
// clang-format on

static char folder[] = "/tmp/motet-faults-XXXXXX";

static void try(void **state)
{
    const trial *t = *state;
    fail_allocations(t->scenario, t, t->n_quick, t->is_long);
}

static int set_up(void **state)
{
    (void)state;
    if (!mkdtemp(folder) || chdir(folder) != 0) return -1;
    setenv("MOTET_CACHE", "cache", true);
    write_tiny_whisper(WHISPER);
    write_tiny_whisper(NOT_ASCII);
    return motet_folder_make(OUTPUTS, NULL);
}

static int remove_entry(const char *path, const struct stat *about, int kind, struct FTW *where)
{
    (void)about, (void)kind, (void)where;
    return remove(path);
}

static int tear_down(void **state)
{
    (void)state;
    return nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

int main(int argc, char **argv)
{
    struct CMUnitTest tests[MOTET_COUNT(trials)];
    for (size_t i = 0; i < MOTET_COUNT(trials); i++)
        tests[i] = (struct CMUnitTest){.name = trials[i].name, .test_func = try, .initial_state = &trials[i]};
    if (argc > 1) cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
