"""zerocc beside its peers, its own plain step and its prediction, with each figure's target."""

import os
import sys
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from gpucheck.process import Failure, flags
from gpucheck.report import Outcome, Verdict
from gpucheck.session import Session
from gpucheck.targets import beside_prediction, beside_target
from gpucheck.timing import WARMUP_STEPS, Timing, timing_of, train_case
from gpucheck.training import read_json

OURS = "zerocc"
PACKAGES = {  # by peer
    "tuned": ["torch"],
    "tuned_fp8": ["torch", "torchao"],
    "zero3": ["torch", "transformers", "deepspeed", "liger_kernel"],
}
GPU_ONLY = {"liger_kernel"}
MOST_SECONDS = 200  # of one run, with drawing 8 billion weights or with torch.compile
FIRST_LOSS_TOLERANCE = 0.05  # Each side draws its own random weights.


def run_peer(session: Session, folder: Path, peer: str) -> dict[str, Any]:
    device = "cuda" if session.gpus else "cpu"
    searched = [str(Path(__file__).resolve().parents[1]), session.environment.get("PYTHONPATH")]
    variables = {"PYTHONPATH": os.pathsep.join(filter(None, searched)), "DS_ACCELERATOR": device}
    options = flags({"peer": peer, "device": device, "warmup": WARMUP_STEPS})
    command = [sys.executable, "-m", "gpucheck.peers.measure", folder, *options]
    return session.with_variables(variables).execute(command, MOST_SECONDS).records[-1]


class Race:
    """One model and micro-batch, trained by each contestant in turn."""

    def __init__(self, session: Session, folder: Path) -> None:
        self.session, self.folder, self.name = session, folder, folder.name
        self.case = read_json(folder / "case.json")
        self.timings: dict[str, Timing] = {}

    def accept(self, contestant: str, timing: Timing) -> Outcome:
        detail = timing.describe(self.case["rows"] * self.case["length"])
        if not timing.last_loss < timing.first_loss:
            raise Failure(f"the loss did not fall on a batch that repeats: {detail}")
        first_loss = self.timings.get(OURS, timing).first_loss
        if not abs(timing.first_loss / first_loss - 1) <= FIRST_LOSS_TOLERANCE:
            raise Failure(f"zerocc's first loss is {first_loss:.3f}: {detail}")
        self.timings[contestant] = timing
        return Outcome(Verdict.MEASURED, detail)

    def time_ours(self) -> Outcome:
        trained = train_case(self.session, self.folder, MOST_SECONDS)
        # Rows that are partly padding would flatter the step.
        if (fewest := min(step["tokens"] for step in trained.steps)) < self.case["tokens"]:
            raise Failure(f"a step learnt {fewest} tokens, of the batch's {self.case['tokens']}")
        return self.accept(OURS, timing_of(self.session, trained))

    def time_peer(self, peer: str) -> Outcome:
        needed = [name for name in PACKAGES[peer] if self.session.gpus or name not in GPU_ONLY]
        if missing := [name for name in needed if not find_spec(name)]:
            return Outcome(Verdict.SKIPPED, f"needs `pip install {' '.join(missing)}`")
        result = run_peer(self.session, self.folder, peer)
        if result.get("out_of_memory"):
            return Outcome(Verdict.SKIPPED, "PyTorch ran out of memory")
        for key, count in result.pop("counts").items():
            if count != self.case["plan"][key]:
                raise Failure(f"the peer has {count} {key}, and zerocc {self.case['plan'][key]}")
        return self.accept(peer, Timing(**result))

    def against_peer(self, peer: str, figure: str) -> Outcome:
        if untimed := [name for name in (OURS, peer) if name not in self.timings]:
            return Outcome(Verdict.SKIPPED, f"{untimed[0]} was not timed")
        ours, theirs = self.timings[OURS], self.timings[peer]
        target = self.case["peers"][peer].get(figure)
        if figure == "speed":
            return beside_target(theirs.step_seconds / ours.step_seconds, f"{peer}'s", least=target)
        return beside_target(ours.memory_bytes / theirs.memory_bytes, f"{peer}'s", most=target)

    def against_plain(self, plain: "Race", most: float) -> Outcome:
        if untimed := [race.name for race in (self, plain) if OURS not in race.timings]:
            return Outcome(Verdict.SKIPPED, f"{untimed[0]} was not timed")
        ratio = self.timings[OURS].step_seconds / plain.timings[OURS].step_seconds
        return beside_target(ratio, f"{plain.name}'s", most=most)


def run(session: Session) -> None:
    """One program at a time, even to compile: PyTorch times its kernels then, and keeps the choice."""
    folders = sorted(path.parent for path in session.folder.glob("*/case.json"))
    races = {folder.name: Race(session, folder) for folder in folders}
    for name, race in races.items():
        session.check(f"{name}: {OURS}", race.time_ours)
        if timing := race.timings.get(OURS):
            predicted = partial(beside_prediction, race.case["plan"], timing.step_seconds)
            session.check(f"{name}: prediction", predicted)
    for name, race in races.items():
        for plain, most in race.case["plain"].items():
            session.check(f"{name}: step time", partial(race.against_plain, races[plain], most))
    for peer in PACKAGES:
        for name, race in races.items():
            if peer in race.case["peers"]:
                session.check(f"{name}: {peer}", partial(race.time_peer, peer))
                for figure in ("speed", "memory"):
                    session.check(f"{name}: {figure} beside {peer}", partial(race.against_peer, peer, figure))
