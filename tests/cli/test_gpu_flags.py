"""Which backend `make` turns on, on machines whose programs are scripts that stand in for them."""

import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

NVCC = {"nvcc": "true"}
CARDS = {"nvidia-smi": "echo 8.9; echo 8.6; echo 8.6"}
VULKAN = {"glslc": "true", "cc": "true", "vulkaninfo": "echo deviceType = PHYSICAL_DEVICE_TYPE_DISCRETE_GPU"}
FOR_VULKAN = ["-DGGML_VULKAN=ON"]


def flags(root, programs, choice="auto"):
    folder = Path("a bin").resolve()
    folder.mkdir()
    for name in ("grep", "tr", "sort", "paste"):
        (folder / name).symlink_to(shutil.which(name))
    for name, body in programs.items():
        (folder / name).write_text(f"#!/bin/sh\n{body}\n")
        (folder / name).chmod(0o755)
    environment = {"PATH": str(folder), "CUDA_PATH": str(folder)}
    done = subprocess.run([root / "scripts/gpu-flags", choice], env=environment, capture_output=True, text=True)
    return shlex.split(done.stdout) if done.returncode == 0 else None, done.stderr


def test_cuda_is_built_for_the_cards_that_are_there_and_comes_before_vulkan(root):
    assert flags(root, NVCC | CARDS | VULKAN)[0] == [
        "-DGGML_CUDA=ON",
        f"-DCMAKE_CUDA_COMPILER={Path('a bin/nvcc').resolve()}",
        "-DCMAKE_CUDA_ARCHITECTURES=86-real;89-real",
    ]


@pytest.mark.parametrize(
    ("programs", "wanted", "words"),
    [
        ({}, [], ""),
        (CARDS, [], ""),
        (NVCC, [], "no NVIDIA card"),
        (NVCC | {"nvidia-smi": "echo NVIDIA-SMI has failed; exit 9"}, [], "no NVIDIA card"),
        (CARDS | VULKAN | {"nvcc": "false"}, FOR_VULKAN, "update the CUDA toolkit"),
        (VULKAN, FOR_VULKAN, "Building for Vulkan"),
        (VULKAN | {"cc": "false"}, [], "headers"),
        (VULKAN | {"vulkaninfo": "echo deviceType = PHYSICAL_DEVICE_TYPE_CPU"}, [], ""),
    ],
)
def test_a_backend_needs_a_toolkit_that_works_and_a_gpu(root, programs, wanted, words):
    got, said = flags(root, programs)
    assert got == wanted
    assert words in said if words else not said


@pytest.mark.parametrize(
    ("choice", "wanted"),
    [("none", ["-DGGML_CUDA=OFF", "-DGGML_VULKAN=OFF"]), ("cuda", ["-DGGML_CUDA=ON"]), ("rocm", None)],
)
def test_a_choice_overrides_what_is_found(root, choice, wanted):
    assert flags(root, VULKAN, choice)[0] == wanted
