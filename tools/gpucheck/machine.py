"""Finds the GPUs, NVIDIA's libraries and the sanitizer."""

import ctypes
import importlib.metadata
import importlib.util
import os
import shutil
from pathlib import Path

from gpucheck.process import Failure


def find_gpus() -> list[str]:
    """Their names. Asking opens no context, so it takes none of their memory."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        raise Failure("no NVIDIA driver was found; run this on a machine with a GPU") from None
    count = ctypes.c_int()
    if (status := driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count))) or not count.value:
        raise Failure(f"the NVIDIA driver offers no GPU (status {status}); check nvidia-smi")
    names = []
    for ordinal in range(count.value):
        device, name = ctypes.c_int(), ctypes.create_string_buffer(256)
        driver.cuDeviceGet(ctypes.byref(device), ordinal)
        driver.cuDeviceGetName(name, len(name), device)
        names.append(name.value.decode())
    return names


def library_folders() -> list[Path]:
    """Those of PyTorch's pip packages."""
    package = importlib.util.find_spec("nvidia")
    roots = package.submodule_search_locations if package else None
    return [folder for root in roots or [] for folder in sorted(Path(root).glob("*/lib"))]


def library_environment() -> dict[str, str]:
    """Puts PyTorch's libraries first, so that zerocc and its peers use the same."""
    folders = list(map(str, library_folders()))
    folders += filter(None, [os.environ.get("LD_LIBRARY_PATH")])
    return {**os.environ, "LD_LIBRARY_PATH": os.pathsep.join(folders)}


def package_versions() -> str:
    wanted = ["torch", "triton", "nvidia-cublas", "nvidia-cudnn-cu13", "nvidia-nccl-cu13"]
    wanted += ["transformers", "deepspeed", "liger-kernel"]
    found = [package for name in wanted for package in importlib.metadata.distributions(name=name)]
    return ", ".join(f"{package.name} {package.version}" for package in found) or "none"


def find_sanitizer() -> str | None:
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "bin")
    return shutil.which("compute-sanitizer", path=os.pathsep.join([*os.get_exec_path(), str(toolkit)]))
