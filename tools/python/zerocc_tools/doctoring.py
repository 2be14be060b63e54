"""zerocc doctor: says what this machine has and lacks, with each remedy."""

import ctypes
import importlib.metadata
import importlib.util
import os
import platform
import sys
from pathlib import Path
from typing import NamedTuple

from zerocc_tools import __version__
from zerocc_tools.files import Json
from zerocc_tools.optional import EXTRAS

REQUIRED_PACKAGES = ("tokenizers", "jinja2", "huggingface_hub", "pyarrow")
CUDA_MAJOR, OLDEST_DRIVER, OLDEST_ARCHITECTURE = 13, 580, 80
CUDA_REMEDY = "run pip install 'zerocc[cuda]'"
LIBRARIES = {
    "cuBLASLt": "libcublasLt.so.13",
    "NVRTC": "libnvrtc.so.13",
    "NCCL": "libnccl.so.2",
    "cuDNN": "libcudnn.so.9",
}


class Finding(NamedTuple):
    subject: str
    text: str
    is_good: bool = True

    def show(self) -> bool:
        print(f"{'ok' if self.is_good else 'NO':4}{self.subject:17}{self.text}", flush=True)
        return self.is_good


def nvidia_packages() -> list[str]:
    package = importlib.util.find_spec("nvidia")
    return list(package and package.submodule_search_locations or [])


def describe_cpu(machine: Json) -> Finding:
    bf16 = "with" if machine["multiplies_bf16"] else "without"
    size = f"{machine['cores']} cores, {machine['host_bytes'] / 2**30:.0f} GiB"
    return Finding("CPU", f"{machine['processor']} {bf16} bf16, {size}, {' '.join(platform.libc_ver())}")


def describe_package(name: str) -> Finding:
    try:
        return Finding(name, importlib.metadata.version(name))
    except importlib.metadata.PackageNotFoundError:
        if name in EXTRAS:
            return Finding(name, f"optional; run pip install 'zerocc[{EXTRAS[name]}]'", False)
        return Finding(name, f"text needs it; run pip install {name}, or set ZEROCC_PYTHON", False)


def describe_driver() -> Finding:
    version = ctypes.c_int()
    try:
        ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
    except OSError:
        return Finding("NVIDIA driver", f"none; a GPU needs version {OLDEST_DRIVER} or later", False)

    text = f"for CUDA {version.value // 1000}.{version.value % 1000 // 10}"
    if version.value // 1000 >= CUDA_MAJOR:
        return Finding("NVIDIA driver", text)
    remedy = (
        f"have it updated to {OLDEST_DRIVER} or later, or on a data-centre GPU unpack NVIDIA's "
        f"cuda-compat-{CUDA_MAJOR}-0 and put the folder with its libcuda.so.1 in LD_LIBRARY_PATH"
    )
    return Finding("NVIDIA driver", f"{text}; {remedy}", False)


def describe_gpus(machine: Json) -> Finding:
    if not machine["gpus"]:
        return Finding("GPUs", "none is visible; if there is one, check CUDA_VISIBLE_DEVICES", False)

    architecture = machine["gpu_architecture"]
    text = f"{machine['gpus']} x {machine['gpu_name']}, sm_{architecture}, {machine['gpu_bytes'] >> 30} GiB"
    if architecture < OLDEST_ARCHITECTURE:
        return Finding("GPUs", f"{text}; zerocc needs sm_{OLDEST_ARCHITECTURE}, so use --target cpu", False)
    return Finding("GPUs", text)


def version_of(name: str, library: ctypes.CDLL) -> str:
    first, second = ctypes.c_int(), ctypes.c_int()
    if name == "NVRTC":
        library.nvrtcVersion(ctypes.byref(first), ctypes.byref(second))
        return f"{first.value}.{second.value}"

    if name == "NCCL":
        library.ncclGetVersion(ctypes.byref(first))
    else:
        first.value = library.cudnnGetVersion() if name == "cuDNN" else library.cublasLtGetVersion()
    return f"{first.value // 10000}.{first.value // 100 % 100}.{first.value % 100}"


def describe_library(name: str, own_folders: list[str]) -> Finding:
    """The file that a binary would load: LD_LIBRARY_PATH comes first, and the system's folders last."""
    preferred = list(filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":")))
    folder = next((each for each in preferred + own_folders if Path(each, LIBRARIES[name]).exists()), "")
    path = os.path.join(folder, LIBRARIES[name])
    try:
        version = version_of(name, ctypes.CDLL(path))
    except (OSError, AttributeError) as error:
        cause = str(error) if folder else "none"
        remedy = f"take {folder} out of LD_LIBRARY_PATH" if folder in preferred else CUDA_REMEDY
        return Finding(name, f"{cause}; {remedy}", False)
    return Finding(name, f"{version}, {path}" + (", by LD_LIBRARY_PATH" if folder in preferred else ""))


def describe_cuda(machine: Json) -> list[Finding]:
    toolkit = machine["toolkit"]
    return [
        describe_driver(),
        describe_gpus(machine),
        Finding("ptxas", toolkit.get("ptxas") or toolkit["fault"], "ptxas" in toolkit),
        *(describe_library(name, toolkit.get("library_folders", [])) for name in LIBRARIES),
    ]


def examine(machine: Json) -> bool:
    """Whether all works that this machine could do. A lack of GPUs or of optional packages is no fault."""
    from zerocc_tools.self_test import SelfTest

    Finding("zerocc", __version__).show()
    describe_cpu(machine).show()
    Finding("Python", f"{platform.python_version()}, {sys.executable}").show()
    verdicts = [describe_package(name).show() for name in REQUIRED_PACKAGES]
    for name in EXTRAS:
        describe_package(name).show()
    cuda = [finding.show() for finding in describe_cuda(machine)]

    with SelfTest(ranks=max(machine["gpus"], 1)) as test:
        verdicts.append(Finding("training on CPU", *test.train_reference()).show())
        if machine["gpus"] and all(cuda) and verdicts[-1]:
            verdicts += [Finding("training on GPU", *outcome).show() for outcome in test.compare("cuda")]
    return all(verdicts) and (all(cuda) or not machine["gpus"])
