"""Trainers that take turns a step at a time, so that a machine's drifting speed falls on all alike."""

from __future__ import annotations

import contextlib
import json
import os
import random
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import psutil
from workloads import LEARNING_RATE, MAX_GRAD_NORM, SHAPE, WEIGHT_DECAY, WORLD, Workload

TOOLS = Path(os.environ.get("ZEROCC_BIN", Path(__file__).resolve().parents[2] / "build/bin"))
WARMUP_STEPS = 2


def flags(**values: object) -> list[str]:
    return [f"--{name}={value}" for name, value in values.items()]


class Contestant:
    """A program that prints a line that starts with "step" after each. Between turns it is suspended."""

    def __init__(self, process: subprocess.Popen[str], started: float) -> None:
        self.process = process
        self.step()
        self.first_step_seconds = time.monotonic() - started

    def step(self) -> float:
        """Timed from outside, so that it counts all that the host does between steps."""
        assert self.process.stdout
        started, output = time.monotonic(), []
        os.killpg(self.process.pid, signal.SIGCONT)
        for line in self.process.stdout:
            if line.startswith("step "):
                os.killpg(self.process.pid, signal.SIGSTOP)
                return time.monotonic() - started
            output.append(line)
        sys.exit(f"{self.process.args!r} has stopped:\n{''.join(output[-40:])}")

    def peak_mib(self) -> float:
        """The most resident memory that any one of its processes has had."""
        parent = psutil.Process(self.process.pid)
        statuses = (Path(f"/proc/{each.pid}/status") for each in [parent, *parent.children(recursive=True)])
        return max(int(status.read_text().split("VmHWM:")[1].split()[0]) for status in statuses) / 1024


@contextlib.contextmanager
def running(command: Sequence[str], env: Mapping[str, str] | None = None) -> Iterator[Contestant]:
    """Starts a contestant and warms it up."""
    started = time.monotonic()
    with (
        tempfile.TemporaryDirectory() as scratch,
        subprocess.Popen(
            command,
            env={**os.environ, "TMPDIR": scratch, **(env or {})},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            process_group=0,
        ) as process,
    ):
        try:
            contestant = Contestant(process, started)
            for _ in range(WARMUP_STEPS - 1):
                contestant.step()
            yield contestant
        finally:
            os.killpg(process.pid, signal.SIGKILL)


def duel(baseline: Contestant, other: Contestant, rounds: int) -> tuple[float, float]:
    """The other's median step, and the median of the rounds' own ratios of it to the baseline's."""
    pairs = [(baseline.step(), other.step()) for _ in range(rounds)]
    return statistics.median(b for _, b in pairs), statistics.median(b / a for a, b in pairs)


class Job:
    """A model of random weights and its data, for zerocc at stage 3."""

    def __init__(
        self, scratch: Path, workload: Workload, shape: Mapping[str, object] | None = None, **options: object
    ) -> None:
        self.folder = Path(tempfile.mkdtemp(dir=scratch))
        self.model, self.data = self.folder / "shape.json", self.folder / "rows.jsonl"
        config: dict[str, Any]
        config = {"model_type": "llama", "max_position_embeddings": 8192, **SHAPE, **(shape or {})}
        self.model.write_text(json.dumps(config))
        generator = random.Random(1)
        rows = (generator.choices(range(config["vocab_size"]), k=workload.length) for _ in range(80))
        self.data.write_text("".join(json.dumps({"input_ids": row}) + "\n" for row in rows))
        layout = {
            "target": "cpu",
            "world_size": WORLD,
            "cutoff_len": workload.length,
            "per_device_train_batch_size": 1,
            "gradient_accumulation_steps": workload.accumulation,
        }
        self.compile_flags = flags(**layout | options)
        self.binary, self.length = self.folder / "train", workload.length
        compile = [str(TOOLS / "zerocc"), "compile", str(self.subject()), "-o", str(self.binary)]
        started = time.monotonic()
        subprocess.run([*compile, *self.compile_flags], check=True, stdout=subprocess.DEVNULL)
        self.compile_seconds = time.monotonic() - started

    def subject(self) -> Path:
        """What zerocc is given as the model."""
        return self.model

    def run_flags(self, **changes: object) -> list[str]:
        recipe = {
            "data": self.data,
            "train_from_scratch": True,
            "threads": 1,
            "max_steps": 100_000,
            "logging_steps": 1,
            "learning_rate": LEARNING_RATE,
            "lr_scheduler_type": "constant",
            "weight_decay": WEIGHT_DECAY,
            "max_grad_norm": MAX_GRAD_NORM,
            "output_dir": tempfile.mkdtemp(dir=self.folder),
        }
        return flags(**recipe | changes)

    def command(self, **changes: object) -> list[str]:
        return [str(self.binary), *self.run_flags(**changes)]
