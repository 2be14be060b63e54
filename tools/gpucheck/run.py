"""Checks and times zerocc on this machine's GPUs, and writes one report."""

import argparse
import json
import math
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from gpucheck import benchmark, kernels, machine, node, planning, rates, training
from gpucheck.process import Failure
from gpucheck.report import Outcome, Report, Verdict
from gpucheck.session import ARCHIVE, MANIFEST, VERSION, Session, outcome_of

# With the seconds that each may take. What one leaves over goes to the next.
PARTS: dict[str, tuple[Callable[[Session], None], int]] = {
    "kernels": (kernels.run, 80),
    "models": (partial(training.run, most=8), 75),
    "ranks": (partial(training.run, most=2), 70),
    "node": (node.run, 45),
    "planning": (planning.run, 75),
    "rates": (rates.run, 20),
    # Each holds all sides of its comparisons, and fits a command of ten minutes.
    "benchmark-gpt2": (benchmark.run, 60),
    "benchmark-lora": (benchmark.run, 400),
    "benchmark-fp8": (benchmark.run, 300),
    "benchmark-llama": (benchmark.run, 480),
    "benchmark-qwen": (benchmark.run, 480),
}
BENCHMARK = "benchmark"
PART_HELP = f"{', '.join(PARTS)}, or {BENCHMARK} for all of its parts"


def part_name(word: str) -> str:
    if word not in (*PARTS, BENCHMARK):
        raise argparse.ArgumentTypeError(f"choose from {PART_HELP}")
    return word


def named_parts(words: list[str]) -> list[str]:
    return [part for part in PARTS if part in words or part.partition("-")[0] in words]


def factor(word: str) -> float:
    if not 0 < float(word) < math.inf:
        raise argparse.ArgumentTypeError("must be a positive number")
    return float(word)


def run_part(session: Session) -> Outcome:
    PARTS[session.part][0](session)
    if not session.report.parts[session.part]:
        raise Failure("the bundle holds no checks for this part; make it again")
    return Outcome(Verdict.PASSED)


def unpack(bundle: Path, folder: str) -> None:
    """The decoder's large dictionary is freed on return, and so counts toward no child's memory."""
    with tarfile.open(bundle / ARCHIVE, "r|xz") as archive:
        archive.extractall(folder)


def run(bundle: Path, args: argparse.Namespace) -> Report:
    deadline = time.monotonic()
    manifest = json.loads((bundle / MANIFEST).read_text())
    if manifest["version"] != VERSION:
        raise Failure(f"{bundle / MANIFEST}: has version {manifest['version']}; make the bundle again")
    parts = named_parts(args.parts or manifest["parts"])
    if missing := [part for part in parts if part not in manifest["parts"]]:
        raise Failure(f"this bundle was made without '{missing[0]}'; make one that has it")
    gpus = machine.find_gpus() if manifest["target"] == "cuda" else []
    output = args.output.resolve()
    output.mkdir(parents=True, exist_ok=True)
    facts = {
        "zerocc": manifest["commit"],
        "GPUs": ", ".join(gpus) or "none. This is a rehearsal on a CPU, and its figures mean nothing",
        "Packages": machine.package_versions(),
    }
    report = Report(output / "report.md", facts)
    with tempfile.TemporaryDirectory(prefix="gpu-check-") as scratch:
        unpack(bundle, scratch)
        # Matmul algorithms that an earlier visit chose must not decide this one's times.
        environment = machine.library_environment() | {"ZEROCC_CACHE": str(Path(scratch, "cache"))}
        for part in parts:
            started = time.monotonic()
            deadline += args.patience * PARTS[part][1]
            report.parts[part] = []
            session = Session(
                Path(scratch, part), output, part, gpus, environment, report, deadline, args.patience
            )
            if (outcome := outcome_of(partial(run_part, session))).verdict != Verdict.PASSED:
                report.add(part, "the part", outcome)
            report.seconds[part] = time.monotonic() - started
            report.write()
    return report


def main(bundle: Path) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", type=part_name, metavar="PART", help=PART_HELP)
    parser.add_argument("--output", type=Path, default=Path("gpu-report"), help="the report's folder")
    parser.add_argument("--patience", type=factor, default=1.0, help="multiplies every time limit")
    try:
        report = run(bundle, parser.parse_args())
    except (Failure, OSError, tarfile.TarError) as error:
        sys.exit(f"error: {error}")
    print(f"{report.summary()}; see {report.path}")
    sys.exit(report.has_failed())
