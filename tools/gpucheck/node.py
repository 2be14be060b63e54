"""What NCCL and NVRTC do on a real node, where the runtime relies on a reading of their source."""

import os
import re
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from gpucheck import machine
from gpucheck.process import Failure, flags
from gpucheck.report import Outcome, Verdict
from gpucheck.session import Session
from gpucheck.timing import gibibytes, train_case
from gpucheck.training import compare, read_json

# As NCCL logs it, after the host and the process.
REGISTRATION = re.compile(r"(\S+:\d+):\d+ .*register comm (\S+) buffer (\S+) size (\d+)")
# Hundreds of times a collective's fixed cost, and far below that of connecting ranks.
MOST_LATENCY_SECONDS = 2e-3


def buffers_fit_the_reserve(session: Session, folder: Path) -> Outcome:
    case, trained = read_json(folder / "case.json"), train_case(session, folder)
    compare(trained.figures, case["expected"], case["tolerances"])

    beyond_plan = trained.summary["device_bytes_used"] - case["plan"]["device_bytes"]
    reserve = trained.summary["reserve_bytes"]
    detail = f"{gibibytes(beyond_plan)} used beyond the plan, of {gibibytes(reserve)} in reserve"
    return Outcome(Verdict.PASSED if beyond_plan <= reserve else Verdict.FAILED, detail)


def check_registrations(log: str) -> Outcome:
    """NCCL keeps a second record of a buffer that is registered again with more bytes."""
    first_sizes: dict[tuple[str, ...], int] = {}
    for *buffer, size in REGISTRATION.findall(log):
        first = first_sizes.setdefault(tuple(buffer), int(size))
        if int(size) > first:
            raise Failure(f"a buffer of {first} bytes was registered again with {size}", log)
    if not first_sizes:
        raise Failure("NCCL logged no registration", log)
    return Outcome(Verdict.PASSED, f"{len(first_sizes)} registrations, and none grew")


def captures_reuse_the_registration(session: Session, folder: Path) -> Outcome:
    logging = session.with_variables({"NCCL_DEBUG": "INFO", "NCCL_DEBUG_SUBSYS": "REG"})
    return check_registrations(train_case(logging, folder).finished.output)


def calibration_is_warm(session: Session, folder: Path) -> Outcome:
    path = session.output / "hardware-pair.json"
    session.execute([folder / "train", f"--calibrate={path}"], 40)
    latency = read_json(path)["rates"]["intra_node_latency"]
    verdict = Verdict.PASSED if latency <= MOST_LATENCY_SECONDS else Verdict.FAILED
    return Outcome(verdict, f"{path.name}: a collective's fixed cost is {1e6 * latency:.0f} microseconds")


def an_error_names_its_cause(session: Session, folder: Path) -> Outcome:
    """Two Slurm tasks that see the same GPU, which NCCL refuses."""
    step = {
        "CUDA_VISIBLE_DEVICES": session.environment.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0],
        "MASTER_ADDR": "127.0.0.1",
        "SLURM_JOB_ID": str(os.getpid()),
        "SLURM_STEP_NUM_TASKS": "2",
        "SLURM_STEP_TASKS_PER_NODE": "2",
    }

    def run_task(output_dir: str, rank: int) -> str:
        options = read_json(folder / "case.json")["flags"] | {"output_dir": output_dir, "timeout": 20}
        task = session.with_variables(step | {"SLURM_PROCID": str(rank)})
        try:
            return task.execute([folder / "train", *flags(options)], 30).output
        except Failure as failure:
            return failure.output

    with tempfile.TemporaryDirectory() as shared, ThreadPoolExecutor(2) as pool:
        output = "".join(pool.map(partial(run_task, shared), range(2)))
    for words in ("its last warning", "--gpus-per-node"):
        if words not in output:
            raise Failure(f"no error says '{words}'", output)
    return Outcome(Verdict.PASSED)


def nvrtc_finds_its_builtins(session: Session, folder: Path) -> Outcome:
    """NVRTC is loaded by its path, as from the folders that a binary remembers, and no search has them."""
    libraries = {file.name: file for home in machine.library_folders() for file in home.glob("*.so*")}
    if "libnvrtc.so.13" not in libraries:
        return Outcome(Verdict.SKIPPED, "PyTorch's packages have no NVRTC")

    with tempfile.TemporaryDirectory() as searched:
        for name, file in libraries.items():
            if not name.startswith("libnvrtc"):
                Path(searched, name).symlink_to(file)
        folders = os.pathsep.join(filter(None, [searched, os.environ.get("LD_LIBRARY_PATH")]))
        hidden = {"LD_LIBRARY_PATH": folders, "LD_PRELOAD": str(libraries["libnvrtc.so.13"])}
        sharing = {"share_gpus": "true"} if len(session.gpus) == 1 else {}

        # The plan gives attention to cuDNN, so training fails unless that can compile its kernels.
        train_case(session.with_variables(hidden), folder, **sharing)
    return Outcome(Verdict.PASSED)


def run(session: Session) -> None:
    whole, pair = session.folder / "whole", session.folder / "pair"
    whole_gpus = read_json(whole / "case.json")["ranks"]
    largest = whole if len(session.gpus) >= whole_gpus else pair
    for name, check, folder, gpus in [
        ("NVRTC finds its builtins", nvrtc_finds_its_builtins, pair, 1),
        ("NCCL's error names its cause", an_error_names_its_cause, pair, 1),
        ("captures reuse the arena's registration", captures_reuse_the_registration, largest, 2),
        ("calibration is warm", calibration_is_warm, pair, 2),
        ("NCCL's buffers fit the reserve", buffers_fit_the_reserve, whole, whole_gpus),
    ]:
        if len(session.gpus) >= gpus:
            session.check(name, partial(check, session, folder))
        else:
            session.check(name, partial(Outcome, Verdict.SKIPPED, f"needs {gpus} of the node's GPUs"))
