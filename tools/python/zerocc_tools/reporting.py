"""zerocc-report: draws a run's losses, or passes its scalars on to wandb."""

import contextlib
import json
import math
import os
from collections.abc import Iterable
from pathlib import Path

from zerocc_tools.errors import InputError

# runtime/train/Results.cpp knows our pictures by this.
SIGNATURE = {"Software": "zerocc"}


def read_curve(log: Path, key: str) -> dict[int, float]:
    """A step with no target has no loss. The run has warned of any line that is damaged."""
    curve = {}
    for line in log.read_bytes().splitlines() if log.exists() else ():
        with contextlib.suppress(ValueError, KeyError, TypeError):
            row = json.loads(line)
            if row["tokens"] > 0:
                curve[int(row["step"])] = float(row[key])
    return curve


def moving_mean(values: list[float]) -> list[float]:
    """Over about a twentieth of the run, and over fewer steps at its start."""
    span, means = math.ceil(len(values) / 20), values[:1]
    for count, value in enumerate(values[1:], 2):
        means.append(means[-1] + (value - means[-1]) / min(count, span))
    return means


def plot(folder: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    for log, key in (("metrics.jsonl", "loss"), ("eval.jsonl", "eval_loss")):
        if not (curve := read_curve(folder / log, key)):
            continue

        steps, losses = list(curve), list(curve.values())
        figure = Figure(layout="constrained")
        axes = figure.add_subplot(xlabel="step", ylabel=key.replace("_", " "))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.grid(alpha=0.3)
        if key == "loss" and len(steps) > 1:
            axes.plot(steps, losses, color="C0", alpha=0.3, label="each step")
            axes.plot(steps, moving_mean(losses), color="C0", label="moving mean")
            axes.legend()
        else:
            axes.plot(steps, losses, marker="o")
        figure.savefig(folder / f"training_{key}.png", dpi=120, metadata=SIGNATURE)


def send_to_wandb(name: str, lines: Iterable[bytes]) -> None:
    """Takes the lines of runtime/train/Wandb.cpp. The project and the keys are Trainer's."""
    # The ranks may be using every core.
    os.nice(19)
    import wandb

    entries = (json.loads(line.decode(errors="replace")) for line in lines if line.endswith(b"\n"))
    settings: dict[str, object] = next(entries, {})
    try:
        run = wandb.init(project=os.environ.get("WANDB_PROJECT", "huggingface"), name=name, config=settings)
    except wandb.Error as error:
        raise InputError(f"{error}; run `wandb login`, or set WANDB_MODE=offline") from None
    run.define_metric("*", step_metric="train/global_step")

    for entry in entries:
        if entry is None:
            run.finish()
            return
        run.log({key: math.nan if value is None else value for key, value in entry.items()})
    run.finish(exit_code=1)
