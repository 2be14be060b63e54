"""Builds a folder whose `run` checks and times zerocc on a GPU machine. See docs/internals/cuda.md."""

import argparse
import json
import lzma
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

from gpucheck.cases import Case, Json, cases_of
from gpucheck.process import Failure, execute, flags
from gpucheck.rows import Row, rows_of
from gpucheck.run import PART_HELP, PARTS, named_parts, part_name
from gpucheck.session import ARCHIVE, MANIFEST, VERSION
from gpucheck.training import train

HERE = Path(__file__).resolve().parent
TOOLS = Path(os.environ.get("ZEROCC_BIN", HERE.parents[1] / "build/bin")).resolve()
MOST_BYTES = 48 * 2**20
HARDWARE = {file.stem: file for file in (HERE.parents[1] / "compiler/config/hardware").glob("*.json")}
USUAL_HARDWARE = "h100-sxm"
COMPARED_STEPS, TIMED_STEPS = 5, 15
# What a Linux machine with PyTorch for CUDA 13 has.
AVAILABLE = re.compile(
    r"(ld-linux.*|lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|cublasLt|cudnn|nccl|nvrtc))\.so[.\d]*"
)
RUN = """#!/usr/bin/env python3
from pathlib import Path

from gpucheck.run import main

main(Path(__file__).resolve().parent)
"""

call = partial(execute, seconds=3600)


def run_python_tool(name: str, *words: object, folder: Path) -> None:
    call([os.environ.get("ZEROCC_PYTHON", TOOLS.parent / "venv/bin/python"), TOOLS / name, *words], folder)


def write_rows(case: Case, path: Path, rows: list[Row]) -> str:
    """Returns the file as a run names it. Preferences become a token file, which needs no Python."""
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    if stage := case.options.get("stage"):
        tokens = path.with_suffix(".tokens")
        run_python_tool("zerocc-tokenize", path, "-o", tokens, "--stage", stage, folder=path.parent)
        path = tokens
    return f"{case.name}/{path.name}"


def compile_case(case: Case, folder: Path, target: str, output: Path, hardware: str = USUAL_HARDWARE) -> None:
    layout = {
        "deepspeed": "deepspeed.json",
        "target": target,
        "world_size": case.ranks,
        "cutoff_len": case.length,
        "row_lengths": "off",
        "per_device_train_batch_size": case.rows,
        "gradient_accumulation_steps": case.accumulation,
    }
    if target == "cuda":
        layout["hardware"] = hardware
    model = "config.json" if case.export is None else "model.pt2"
    call([TOOLS / "zerocc", "compile", model, "-o", output, *flags(layout | case.options)], folder)


def export_case(case: Case, folder: Path, options: Json) -> None:
    job = {"task": "causal-lm", "cutoff_len": case.length, "per_device_train_batch_size": case.rows}
    run_python_tool("zerocc-export", ".", "-o", "model.pt2", "--meta", *flags(job | options), folder=folder)


def reference_for(case: Case, folder: Path, options: Json, tolerance: tuple[float, float]) -> Json:
    with tempfile.TemporaryDirectory() as scratch:
        binary = Path(scratch, "train")
        compile_case(replace(case, options=case.options | case.reference_options), folder, "cpu", binary)
        expected = train(partial(call, folder=folder.parent), binary, options).figures
    if any(expected["skipped"]):
        raise Failure(f"{case.name}: the CPU target skipped a step, so it is no reference")
    loss, grad_norm = tolerance
    tolerances = dict(loss=loss, grad_norm=grad_norm, eval_loss=loss, weight_norm=loss, learning_rate=1e-5)
    return {"expected": expected, "tolerances": tolerances}


def add_case(case: Case, folder: Path, target: str, hardware: str = USUAL_HARDWARE) -> None:
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(case.model))
    if case.export is not None:
        export_case(case, folder, case.export)
    (folder / "deepspeed.json").write_text(json.dumps(case.config))
    compile_case(case, folder, target, folder / "train", hardware)
    plan = json.loads(call([TOOLS / "zerocc-dump", "train", "--json"], folder).output)
    options: Json = {"train_from_scratch": "true", "max_grad_norm": 1.0}
    options |= case.run_options
    described = {
        "flags": options,
        "ranks": case.ranks,
        "rows": case.rows,
        "length": case.length,
        "plan": plan,
    }
    batch = case.ranks // plan["sequence_parallel_size"] * case.rows * case.accumulation
    rows = rows_of(case, batch * (COMPARED_STEPS if case.tolerance else 1))
    options["data"] = write_rows(case, folder / "rows.jsonl", rows)
    if case.tolerance:
        first = write_rows(case, folder / "first.jsonl", rows_of(case, batch))
        options |= dict(max_steps=COMPARED_STEPS, eval_data=first, threads=1)
        if "optimizer" not in case.config:  # This epsilon drowns the rounding noise in a zero gradient.
            options |= dict(learning_rate=1e-3, weight_decay=0.1, adam_epsilon=1e-5)
        described |= reference_for(case, folder, options, case.tolerance)
    else:
        options |= dict(
            max_steps=TIMED_STEPS, learning_rate=1e-4, weight_decay=0.01, lr_scheduler_type="constant"
        )
        described |= dict(peers=case.peers, plain=case.plain, lora_rank=case.options.get("lora_rank", 0))
        described["tokens"] = sum(len(row["input_ids"]) - 1 for row in rows)
    (folder / "case.json").write_text(json.dumps(described))


def built(name: str) -> Path:
    path = TOOLS.parent / "test" / name
    if not path.exists():
        raise Failure(f"{path}: is missing; run tools/setup --test on a machine with the CUDA toolkit")
    return path


def check_libraries(stage: Path) -> None:
    for program in filter(lambda path: path.is_file() and os.access(path, os.X_OK), stage.rglob("*")):
        for library in re.findall(r"\(NEEDED\).*\[(.*)\]", call(["readelf", "-d", program], stage).output):
            if not AVAILABLE.fullmatch(library):
                raise Failure(f"{program.relative_to(stage)} needs {library}, which a GPU machine may lack")


def fill(stage: Path, parts: list[str], target: str, hardware: str) -> None:
    suffix = "" if target == "cuda" else "-emulated"
    for part in parts:
        (stage / part).mkdir()
    for part, name in {"kernels": "tests", "rates": "rates"}.items():
        if part in parts:
            shutil.copy(built(f"zerocc-gpu-{name}{suffix}"), stage / part / name)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        jobs = [
            pool.submit(add_case, case, stage / part / case.name, target, hardware)
            for part in parts
            for case in cases_of(part, toy=target == "cpu")
        ]
        try:
            if "kernels" in parts and target == "cuda":
                call([built("zerocc-store-kernels"), "kernels", HARDWARE[hardware]], stage)
            for job in jobs:
                job.result()
        finally:
            pool.shutdown(cancel_futures=True)
    if target == "cuda":
        check_libraries(stage)


def pack(stage: Path, bundle: Path, parts: list[str], target: str) -> int:
    """Returns the bundle's bytes."""
    left_behind = shutil.ignore_patterns("__pycache__", "bundle.py", "cases.py", "rows.py")
    shutil.copytree(HERE, bundle / HERE.name, ignore=left_behind)
    (bundle / "run").write_text(RUN)
    (bundle / "run").chmod(0o755)
    described = subprocess.run(
        ["git", "describe", "--always", "--dirty"], cwd=HERE, capture_output=True, text=True
    )
    manifest = {"version": VERSION, "target": target, "parts": parts, "commit": described.stdout.strip()}
    (bundle / MANIFEST).write_text(json.dumps(manifest))
    # The binaries share nearly all their bytes, so the dictionary has to reach back over several.
    filters = [{"id": lzma.FILTER_LZMA2, "preset": 3, "dict_size": 2**26}]
    with (
        lzma.open(bundle / ARCHIVE, "wb", filters=filters) as stream,
        tarfile.open(fileobj=stream, mode="w") as archive,
    ):
        for part in parts:
            archive.add(stage / part, part)
    size = sum(path.stat().st_size for path in bundle.rglob("*"))
    if size >= MOST_BYTES:
        raise Failure(
            f"the bundle would take {size / 2**20:.1f} MiB, over {MOST_BYTES >> 20}; name fewer parts"
        )
    return size


def make(destination: Path, parts: list[str], target: str, hardware: str = USUAL_HARDWARE) -> int:
    if destination.exists() and any(destination.iterdir()):
        raise Failure(f"{destination}: is not empty; name a new folder, or delete this one")
    destination.parent.mkdir(parents=True, exist_ok=True)
    # Beside the destination, which then appears whole or not at all.
    with tempfile.TemporaryDirectory(dir=destination.parent, prefix=".gpu-check-") as scratch:
        stage, bundle = Path(scratch, "stage"), Path(scratch, "bundle")
        stage.mkdir()
        fill(stage, parts, target, hardware)
        size = pack(stage, bundle, parts, target)
        bundle.rename(destination)
    return size


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bundle", type=Path, required=True, metavar="DIR", help="a new or empty folder")
    parser.add_argument(
        "--target", choices=["cuda", "cpu"], default="cuda", help="cpu makes a small rehearsal"
    )
    parser.add_argument(
        "--hardware", choices=sorted(HARDWARE), default=USUAL_HARDWARE, help="the GPU that will run it"
    )
    parser.add_argument("parts", nargs="*", type=part_name, metavar="PART", help=PART_HELP)
    args, started = parser.parse_args(), time.monotonic()
    parts = named_parts(args.parts or list(PARTS))
    try:
        size = make(args.bundle.resolve(), parts, args.target, args.hardware)
    except (Failure, OSError) as error:
        sys.exit(f"{getattr(error, 'output', '')}error: {error}")
    print(f"{args.bundle}: {size / 2**20:.1f} MiB, made in {time.monotonic() - started:.0f} s")
