/* Every task's parameters. Flags, help and checks all come from here. */
#include "base/memory.h"
#include "engine/params.h"
#include "text/languages.h"

#include <string.h>

#define FLAG(name, help)                                                                                               \
    {                                                                                                                  \
        name, MOTET_PARAM_FLAG, "false", 0, 1, NULL, help                                                              \
    }
#define INTEGER(name, fallback, min, max, help)                                                                        \
    {                                                                                                                  \
        name, MOTET_PARAM_INTEGER, fallback, min, max, NULL, help                                                      \
    }
#define NUMBER(name, fallback, min, max, help)                                                                         \
    {                                                                                                                  \
        name, MOTET_PARAM_NUMBER, fallback, min, max, NULL, help                                                       \
    }
#define TEXT(name, fallback, max_bytes, help)                                                                          \
    {                                                                                                                  \
        name, MOTET_PARAM_TEXT, fallback, 0, max_bytes, NULL, help                                                     \
    }
#define CHOICE(name, choices, help)                                                                                    \
    {                                                                                                                  \
        name, MOTET_PARAM_CHOICE, NULL, 0, 0, choices, help                                                            \
    }
#define PATH(name, help)                                                                                               \
    {                                                                                                                  \
        name, MOTET_PARAM_PATH, NULL, 1, 4096, NULL, help                                                              \
    }
#define ARRAY(name, type, max_count, help)                                                                             \
    {                                                                                                                  \
        name, type, NULL, 0, max_count, NULL, help                                                                     \
    }

#define WEIGHT_TYPES "f32 f16 bf16 q8_0 q6_k q5_k q4_k q4_0 native"
#define SEED(help) INTEGER("seed", NULL, 0, MOTET_LAST_SEED, help)
#define RECORDS                                                                                                        \
    PATH("trace", "write the run's tensors to this safetensors file"),                                                 \
        PATH("replay", "take the run's choices from a trace")
#define CODEC                                                                                                          \
    INTEGER("codec-steps", "10", 1, 200, "solver steps for each window; the codec's time is in proportion"),           \
        NUMBER("codec-guidance", "1.25", 0, 20, "the codec's guidance; 1 turns it off and halves its time"),           \
        NUMBER("codec-window", "29.76", 7.44, 59.52, "seconds in a window, a multiple of 7.44")

#define VOICE                                                                                                          \
    NUMBER("temperature", NULL, 0, 100, "of the speech's codes; 0 takes the likeliest (default: the model's, 1)"),     \
        INTEGER("top-k", NULL, 1, 1 << 22, "draw each code from this many likeliest (default: the model's, 128)"),     \
        SEED("the seed of the draws (default: random)")

static const motet_param_info ENGINE[] = {
    TEXT("device", "auto", 64, "cpu, or a backend such as cuda, vulkan:1 or metal; auto takes the best present"),
    INTEGER("threads", "0", 0, 512, "CPU threads; 0 takes all the cores granted"),
    INTEGER("memory-limit", NULL, 1, 1e15,
            "the bytes that jobs may take on each device; a flag may say 6G (default: what is free)"),
};

static const motet_param_info MODEL[] = {
    CHOICE("weights", WEIGHT_TYPES, "the weights' type (default: q8_0; f16 for Whisper tiny and base; a GGUF's own)"),
    CHOICE("codec-weights", "f32 f16 bf16 q8_0 native",
           "the codec's type (default: f16, f32 with weights f32, or a GGUF's own)"),
    TEXT("codec-device", NULL, 64, "the codec's device, if it is not the engine's"),
    FLAG("low-memory", "keep one stage resident at a time; audio then begins only when the codes are done"),
    FLAG("pack", "for quicker steps on a CPU, run a GGUF from a packed copy in the cache; convert writes it packed"),
    PATH("codec", "the codec's folder, if it is not beside the model"),
    PATH("tokenizer", "the tokenizer's folder, if it is not beside the model"),
    TEXT("version", NULL, 128, "of several song models in a folder, take HeartMuLa-oss-VERSION (default: 3B)"),
    TEXT("task", NULL, 64, "fail before converting anything unless the model can do this task"),
};

static const motet_param_info SING[] = {
    TEXT("lyrics", "", 1 << 20, "the words, with section markers such as [Verse] on lines of their own"),
    TEXT("tags", "", 1 << 16, "the style, such as piano,happy"),
    ARRAY("style", MOTET_PARAM_FLOATS, 1 << 16, "a MuQ-MuLan style vector"),
    ARRAY("codes", MOTET_PARAM_INTS, 1 << 24, "frames to keep and go on from, one after another"),
    NUMBER("max-seconds", "240", 0, 3600, "cut the song at this length"),
    NUMBER("min-seconds", "0", 0, 3600, "do not let the song end before this length"),
    INTEGER("top-k", "50", 1, 1 << 22, "draw each code from this many likeliest"),
    NUMBER("temperature", "1", 0, 100, "higher is wilder; 0 takes the likeliest code"),
    NUMBER("guidance", "1.5", 0, 100, "how closely to follow the lyrics and tags; 1 turns guidance off"),
    INTEGER("takes", "1", 1, 16, "songs to make at once, sharing the work"),
    SEED("the first take's seed; each further take adds 1 (default: random)"),
    FLAG("codes-only", "make codes but no audio"),
    NUMBER("fade-seconds", "0.5", 0, 1, "the fade of a song that the length limit cuts"),
    CODEC,
    RECORDS,
};

static const motet_param_info RENDER[] = {
    ARRAY("codes", MOTET_PARAM_INTS, 1 << 24, "the frames, one after another"),
    SEED("the seed of the codec's noise; a song's own gives its audio again"),
    NUMBER("fade-seconds", "0", 0, 1, "fade out at the end"),
    CODEC,
    RECORDS,
};

static const motet_param_info ASK[] = {
    TEXT("prompt", "", 1 << 24, "the question"),
    TEXT("system", NULL, 1 << 24, "instructions before the question (default: the model's own)"),
    TEXT("history", NULL, 1 << 24, "a text model's earlier turns: a JSON list of questions and answers, alternating"),
    FLAG("raw", "continue the prompt as it is, with no chat format"),
    INTEGER("max-tokens", "512", 1, 1 << 24, "cut the answer at this length"),
    NUMBER("temperature", "0", 0, 100, "higher is wilder; 0 takes the likeliest token"),
    INTEGER("top-k", "50", 1, 1 << 22, "with a temperature, draw each token from this many likeliest"),
    SEED("the seed of the draws (default: random)"),
    ARRAY("audio", MOTET_PARAM_FLOATS, 1 << 27, "a recording to ask a speech model about: mono, at its input_hz"),
    FLAG("think", "let a speech model reason before it answers"),
    RECORDS,
};

static const motet_param_info TRANSCRIBE[] = {
    CHOICE("language", MOTET_LANGUAGES, "the language spoken (default: the model detects it)"),
    CHOICE("translate-to", MOTET_SPEECH_LANGUAGES,
           "write it in this language: LFM3-Audio needs language, and Whisper writes only en"),
    FLAG("live", "give words as they are spoken: LFM3-Audio each second, in English only; Whisper at each pause"),
    INTEGER("max-tokens", "512", 1, 1 << 14, "cut the text of each stretch, of up to 30 s, at this length"),
    FLAG("song", "hear singing, with HeartTranscriptor's settings; Whisper only"),
    INTEGER("beams", NULL, 1, 8, "texts that Whisper weighs at once (default: 2 with song, else the model's, 1)"),
    CHOICE("timestamps", "always never",
           "whether Whisper times segments within a stretch (default: in those over 8 s)"),
    INTEGER("seed", "0", 0, MOTET_LAST_SEED, "the seed of Whisper's draws, when its first text loops or is unlikely"),
    RECORDS,
};

static const motet_param_info SAY[] = {
    TEXT("text", "", 1 << 24, "what to say"),
    {"voice", MOTET_PARAM_CHOICE, "american_english_female", 0, 0, MOTET_SPEECH_VOICES, "the language and the speaker"},
    INTEGER("max-tokens", "1024", 1, 1 << 14, "cut each piece, of about 200 characters, at this many frames of 80 ms"),
    VOICE,
    RECORDS,
};

static const motet_param_info TALK[] = {
    INTEGER("max-tokens", "1024", 1, 1 << 14, "cut each reply at this many tokens and frames"),
    INTEGER("context", "32768", 64, 1 << 17, "the rows that a conversation keeps; past that, its oldest turns go"),
    TEXT("system", NULL, 1 << 20, "instructions before the first turn"),
    FLAG("written", "reply in text alone; temperature (default: 0) and top-k (default: 50) are then the text's"),
    VOICE,
    RECORDS,
};

static const motet_param_info IMAGE[] = {
    INTEGER("max-image-tokens", "1024", 4, 16384,
            "the language model sees a larger image shrunk to this many tokens, of 32 x 32 pixels each"),
};

static const motet_param_info SEGMENT[] = {
    TEXT("instruction", NULL, 1 << 16, "what to segment, or a question (default: a request for the phrases)"),
    TEXT("phrases", NULL, 1 << 16, "what to segment, one on each line, in place of the model's own answer"),
    NUMBER("threshold", "0.3", 0, 1, "keep the instances that score above this"),
    INTEGER("max-tokens", "1024", 1, 1 << 14, "cut the model's answer at this length"),
    SEED("has no effect, since the answer is greedy"),
    RECORDS,
};

static const motet_param_info BENCH[] = {
    TEXT("names", NULL, 4096, "what to measure, separated by spaces (default: all)"),
    CHOICE("weights", WEIGHT_TYPES, "the weights' type (default: q8_0)"),
    CHOICE("codec-weights", "f32 f16 bf16 q8_0", "the type of the codecs and of InstructSAM's vision (default: f16)"),
    INTEGER("repeats", "0", 0, 200, "timings to take the median of; 0 takes what fits in a few seconds"),
};

const motet_param_info *motet_task_param(const char *task, size_t index)
{
    static const struct {
        const char *name;
        const motet_param_info *params;
        size_t count;
    } tasks[] = {{"engine", ENGINE, MOTET_COUNT(ENGINE)},
                 {"model", MODEL, MOTET_COUNT(MODEL)},
                 {"sing", SING, MOTET_COUNT(SING)},
                 {"render", RENDER, MOTET_COUNT(RENDER)},
                 {"ask", ASK, MOTET_COUNT(ASK)},
                 {"bench", BENCH, MOTET_COUNT(BENCH)},
                 {"transcribe", TRANSCRIBE, MOTET_COUNT(TRANSCRIBE)},
                 {"say", SAY, MOTET_COUNT(SAY)},
                 {"talk", TALK, MOTET_COUNT(TALK)},
                 {"image", IMAGE, MOTET_COUNT(IMAGE)},
                 {"segment", SEGMENT, MOTET_COUNT(SEGMENT)}};
    for (size_t i = 0; task && i < MOTET_COUNT(tasks); i++)
        if (strcmp(task, tasks[i].name) == 0) return index < tasks[i].count ? &tasks[i].params[index] : NULL;
    return NULL;
}
