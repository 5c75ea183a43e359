/* motet segment: masks for one image, or a data set for a folder of them. */
#include "cli/commands.h"
#include "cli/segmenting.h"
#include "io/files.h"

static motet_status segment(session *run, motet_error *err)
{
    segmenting work;
    motet_status status = segmenting_open(&work, run, err);
    if (status == MOTET_OK) {
        bool is_dataset = session_flag(run, "format") || (!same_text(work.input, "-") && is_folder(work.input));
        status = is_dataset ? segment_dataset(&work, err) : segment_image(&work, err);
    }
    segmenting_close(&work);
    return status;
}

static const cli_flag flags[] = {
    {"output", "DIR", "the folder that gets the results (default: a new one)"},
    {"phrase", "TEXT", "what to segment, in place of the model's own answer; repeat it, in the order of the class ids"},
    {"format", "NAME", "write a data set: coco, yolo or labelme (default for a folder: coco)"},
    {0},
};

const cli_command segment_command = {
    .name = "segment",
    .summary = "Turn an image and an instruction into masks",
    .remark = "Quote each instruction. With --phrase, none is needed. A rerun on a folder skips the finished images.",
    .usage = "IMAGE|FOLDER [INSTRUCTION...] [-o DIR] [FLAG...]",
    .task = "segment",
    .input = "image",
    .default_model = HUB_DEFAULT_SEGMENT_MODEL,
    .operand = "instruction",
    .flags = flags,
    .run = segment,
};
