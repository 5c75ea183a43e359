"""python -m tools.miniature OUT_DIR"""

import argparse
from pathlib import Path

import torch

from . import export, flow, scalar
from .train import train


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.miniature", description="Make the miniature HeartMuLa.")
    parser.add_argument("folder", type=Path, help="where to write the model")
    parser.add_argument("--seed", type=int, default=0, help="seed of all random draws (default: %(default)s)")
    parser.add_argument("--steps", type=int, default=3600, help="training steps (default: %(default)s)")
    arguments = parser.parse_args()
    if arguments.steps < 1:
        parser.error("--steps must be at least 1")

    torch.set_num_threads(1)  # Sums keep one order, so a seed gives one model on a given CPU.
    torch.set_flush_denormal(True)
    export.write_codec(arguments.folder, flow.construct(arguments.seed) | scalar.construct(arguments.seed))
    export.write_language_model(arguments.folder, train(arguments.seed, arguments.steps).published_tensors())


if __name__ == "__main__":
    main()
