"""The speed and memory of one large training run."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from gpucheck.process import Failure
from gpucheck.session import Session
from gpucheck.training import Trained, read_json, train

WARMUP_STEPS = 3


@dataclass(frozen=True)
class Timing:
    step_seconds: float
    memory_bytes: int
    first_loss: float
    last_loss: float

    def describe(self, tokens: int) -> str:
        return (
            f"{tokens / self.step_seconds:,.0f} tokens/s, {1e3 * self.step_seconds:.1f} ms a step, "
            f"{gibibytes(self.memory_bytes)}, loss {self.first_loss:.3f} to {self.last_loss:.3f}"
        )


def gibibytes(count: int) -> str:
    return f"{count / 2**30:.2f} GiB"


def train_case(session: Session, folder: Path, limit: float = 60, /, **more: Any) -> Trained:
    options = read_json(folder / "case.json")["flags"] | more
    return train(partial(session.execute, limit=limit), folder / "train", options)


def timing_of(session: Session, trained: Trained) -> Timing:
    if any(step["skipped"] or step["loss"] is None for step in trained.steps):
        raise Failure("a step was skipped, so its time means nothing", trained.finished.output)
    timed = trained.steps[WARMUP_STEPS:]
    # The device's own times leave out any wait for the host between steps. Progress lines include it.
    ends = [when for when, line in trained.finished.lines if line.startswith("step ")]
    seconds = max(ends[-1] - ends[WARMUP_STEPS - 1], sum(step["seconds"] for step in timed))
    memory = trained.summary["device_bytes_used"] if session.gpus else trained.finished.peak_bytes
    return Timing(seconds / len(timed), memory, trained.steps[0]["loss"], trained.steps[-1]["loss"])
