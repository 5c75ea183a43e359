"""Remakes what transformers computes from the Qwen3-VL inside tests/parity/instructsam/model.

That is a text case on llama.cpp's GGUF of its language model, and the query states of a plain causal block. It needs
what text_cases.py does, and Pillow. Run it as `python -m tools.qwen3_vl_cases LLAMA_CPP_FOLDER`.
"""

import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from safetensors.numpy import load_file
from safetensors.torch import load_file as load_torch

from tools.text_cases import CASES, ROOT, convert, find_llama_cpp, transformers, write_case

MODEL = ROOT / "tests/parity/instructsam/model"
CASE = MODEL.parent / "one-phrase"


def write_gguf_case(llama_cpp: Path, model: Any) -> None:
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) / "qwen3vl"
        model.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        path = Path(shutil.copy(convert(llama_cpp, folder, "qwen3", "bf16"), CASES / "models"))
    write_case("qwen3vl-gguf-bf16", path, model, tokenizer, raw=True)


def patches() -> Any:
    """Resized by torch, as the reference's are. Without torchvision the processor would use Pillow, which differs."""
    processor, image = transformers.AutoImageProcessor.from_pretrained(MODEL), Image.open(CASE / "image.png")
    size = [n * processor.patch_size for n in processor(image)["image_grid_thw"][0][1:].tolist()]
    pixels = torch.tensor(np.array(image.convert("RGB"))).permute(2, 0, 1)[None]
    resized = torch.nn.functional.interpolate(pixels, size, mode="bicubic", antialias=True)
    return processor(resized[0].numpy(), do_resize=False, return_tensors="pt")


def causal_states(model: Any) -> Any:
    config, expected = model.config, load_file(CASE / "expect.safetensors")
    answer = expected["tokens"].tolist()
    ids = [*expected["prompt.ids"].tolist(), *answer[: answer.index(config.ref_end_token_index) + 1]]
    embeddings = model.get_input_embeddings()(torch.tensor([*ids, config.seg_start_token_index]))
    queries = load_torch(MODEL / "model.safetensors")["model.mask_queries"].float()
    rows = torch.cat([embeddings, queries])[None]
    positions = torch.arange(rows.shape[1])[None]
    states = model.model(inputs_embeds=rows, position_ids=positions, **patches()).last_hidden_state
    return states[0, -len(queries) :].numpy()


def main() -> None:
    llama_cpp = find_llama_cpp(__doc__)
    torch.set_grad_enabled(False)
    model = transformers.Qwen3VLForConditionalGeneration.from_pretrained(MODEL, dtype=torch.float32)
    np.save(ROOT / "tests/data/causal-query-states.npy", causal_states(model))
    write_gguf_case(llama_cpp, model)


if __name__ == "__main__":
    main()
