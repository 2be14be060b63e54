"""Drives the zerocc tools as a user does, and compares runs with each other and with the reference."""

import json
import math
import os
import re
import subprocess
import tempfile
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pytest
import reference
import safetensors.torch
import torch
from reference import Recipe

ROOT = Path(__file__).resolve().parents[2]
TOOLS = Path(os.environ.get("ZEROCC_BIN", ROOT / "build/bin")).resolve()
PRECISIONS: dict[str, dict] = {
    "fp32": {},
    "bf16": {"bf16": {"enabled": True}},
    "fp16": {"fp16": {"enabled": True, "initial_scale_power": 10}},
}
DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


@dataclass(frozen=True)
class Tolerance:
    loss: float
    grad_norm: float
    update: float  # error of each tensor's total change, relative to that change
    storage: float = 0.0  # relative rounding of a saved weight, which is no error


FLOAT32 = Tolerance(loss=1e-5, grad_norm=1e-4, update=2e-3)
BFLOAT16 = Tolerance(loss=5e-3, grad_norm=3e-2, update=0.25, storage=2**-8)
FLOAT16 = Tolerance(loss=5e-4, grad_norm=5e-3, update=0.05, storage=2**-11)
TOLERANCES = {"fp32": FLOAT32, "bf16": BFLOAT16, "fp16": FLOAT16}


def long(*values: object):
    """A parameter set that only `tools/test --long` runs."""
    return pytest.param(*values, marks=pytest.mark.long)


def zero(stage: int | str, **keys: object) -> dict:
    """Small buckets, and at stage 3 nothing kept gathered, so that a small model takes every path."""
    strict = {"stage3_param_persistence_threshold": 0, "stage3_max_reuse_distance": 0,
              "zero_hpz_partition_size": 1} if stage == 3 else {}
    return {"zero_optimization": {"stage": stage, "reduce_bucket_size": 10_000, **strict, **keys}}


def scratch() -> Path:
    return Path(tempfile.mkdtemp())


def hardware(host_memory: str = "64GiB", **rates: float) -> Path:
    """Describes CPU ranks as H100s, but for these rates."""
    h100 = json.loads((ROOT / "compiler/config/hardware/h100-sxm.json").read_text())
    path = scratch() / "hardware.json"
    path.write_text(json.dumps({"version": 1, "name": "imagined", "target": "cpu", "devices_per_node": 2,
                                "host_memory": host_memory, "reserve": 0, "rates": h100["rates"] | rates}))
    return path


def each(function: Callable, items: Iterable) -> list:
    """`map`, on all cores: a tiny run spends its time in the compiler, on one."""
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return list(pool.map(function, items))


def command(tool: str | Path, *words: object, **flags: object) -> list[str]:
    """A dict given as a flag's value is saved as JSON; True is a bare flag; None leaves the flag out."""
    line = [str(TOOLS / tool), *map(str, words)]
    for name, value in flags.items():
        if isinstance(value, dict):
            text, value = json.dumps(value), scratch() / "ds_config.json"
            value.write_text(text)
        if value is not None:
            line += [f"--{name}"] if value is True else [f"--{name}", str(value)]
    return line


def attempt(line: list[str], **options: object) -> subprocess.CompletedProcess[str]:
    return subprocess.run(line, capture_output=True, text=True, timeout=300, check=False, **options)


def succeed(line: list[str], **options: object) -> subprocess.CompletedProcess[str]:
    done = attempt(line, **options)
    assert done.returncode == 0, f"{' '.join(line)}\n{done.stderr[-2000:]}"
    return done


def assert_refused(line: list[str], *mentions: object, **options: object) -> str:
    done = attempt(line, **options)
    assert 1 <= done.returncode <= 125, f"status {done.returncode}: {done.stderr[-2000:]}"
    for mention in mentions:
        assert str(mention) in done.stderr
    return done.stderr


def dump(path: Path) -> dict:
    return json.loads(succeed(command("zerocc-dump", path, json=True)).stdout)


def gathered_bytes(path: Path) -> float:
    """The gathered weights that are alive at the peak, from the table that a person reads."""
    table = succeed(command("zerocc-dump", path)).stdout
    amount, unit = re.search(r"gathered +([\d.]+) (\w+)", table).groups()
    return float(amount) * {"B": 1, "KiB": 2**10, "MiB": 2**20}[unit]


def edit_json(path: Path, **changes: object) -> None:
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def load_weights(folder: Path) -> dict[str, torch.Tensor]:
    files = list(folder.glob("*.safetensors"))
    assert files
    return {name: tensor for file in files for name, tensor in safetensors.torch.load_file(file).items()}


@dataclass
class Run:
    folder: Path
    stdout: str = ""
    stderr: str = ""

    def column(self, key: str, file: str = "metrics.jsonl") -> list:
        return [json.loads(line)[key] for line in (self.folder / file).read_text().splitlines()]

    @property
    def weights(self) -> dict[str, torch.Tensor]:
        return load_weights(self.folder)

    def assert_same_bits(self, other: "Run") -> None:
        for key in ("loss", "grad_norm", "learning_rate", "loss_scale", "skipped", "tokens"):
            assert self.column(key) == other.column(key), key
        torch.testing.assert_close(self.weights, other.weights, rtol=0, atol=0)

    def assert_sent_as_planned(self, plan: dict) -> None:
        counted = json.loads((self.folder / "run.json").read_text())
        listed = plan["collectives"]
        assert (counted["collectives_per_step"] == plan["collectives_per_step"]
                == sum(c["runs_per_step"] for c in listed) > 0)
        assert (counted["sent_bytes_per_step"] == plan["sent_bytes_per_step"]
                == sum(c["sent_bytes"] * c["runs_per_step"] for c in listed))
        assert plan["host_syncs_per_step"] == 0


def launch(tool: str | Path, *words: object, **flags: object) -> Run:
    flags = {"output_dir": scratch()} | flags
    done = succeed(command(tool, *words, **flags))
    return Run(flags["output_dir"], done.stdout, done.stderr)


class Job:
    """A small model, its rows and a recipe: trained by zerocc in any layout, and by the reference."""

    def __init__(self, family: str = "llama", recipe: Recipe | None = None, lora: dict | None = None,
                 **changes: object) -> None:
        """`lora` makes an adapter to continue, with those changes to its config; the rest are the model's."""
        self.folder, self.recipe = scratch(), recipe or Recipe()
        self.model = self.make_model(family, changes)
        self.rows = reference.make_rows(self.recipe, changes.get("vocab_size", reference.VOCABULARY))
        self.adapter = None
        if lora is not None:
            self.adapter = reference.make_adapter(self.folder / "adapter", self.model, **lora)

    def make_model(self, family: str, changes: dict) -> Path:
        return reference.make_model(self.folder / "model", family, **changes)

    def subject(self, micro: int) -> Path:
        """What zerocc is given as the model."""
        return self.model

    def load(self, run: Run | None = None) -> torch.nn.Module:
        """The model before training, or after a run."""
        if self.adapter:
            return reference.load_model(self.model, run.folder if run else self.adapter)
        return reference.load_model(run.folder if run else self.model)

    @cached_property
    def expected(self) -> reference.Result:
        return reference.train(self.load(), self.rows, self.recipe)

    def compile_flags(self, config: dict, world: int, micro: int = 2) -> dict:
        recipe = self.recipe
        accumulation, left_over = divmod(recipe.rows_per_step, world * micro)
        assert not left_over
        return dict(deepspeed=config | ({"optimizer": recipe.optimizer} if recipe.optimizer else {}),
                    target="cpu", world_size=world, cutoff_len=recipe.length, norm_type=recipe.norm_type,
                    per_device_train_batch_size=micro, gradient_accumulation_steps=accumulation,
                    adapter_name_or_path=self.adapter)

    def run_flags(self) -> dict:
        recipe = self.recipe
        flags = dict(data=reference.save_rows(scratch() / "rows.jsonl", self.rows), shuffle="false",
                     threads=1, max_steps=recipe.steps, lr_scheduler_type=recipe.schedule,
                     warmup_steps=recipe.warmup_steps, max_grad_norm=recipe.max_grad_norm,
                     output_dir=scratch())
        if not recipe.optimizer:
            flags |= dict(learning_rate=recipe.learning_rate, weight_decay=recipe.weight_decay,
                          adam_epsilon=recipe.adam_epsilon)
        return flags

    def flags(self, config: dict, world: int, micro: int = 2, **flags: object) -> dict:
        return self.compile_flags(config, world, micro) | self.run_flags() | flags

    def line(self, config: dict, world: int, micro: int = 2, **flags: object) -> list[str]:
        return command("zerocc", "train", self.subject(micro), **self.flags(config, world, micro, **flags))

    def train(self, config: dict, world: int, micro: int = 2, **flags: object) -> Run:
        return launch("zerocc", "train", self.subject(micro), **self.flags(config, world, micro, **flags))

    def compile(self, config: dict, world: int, micro: int = 2, **flags: object) -> Path:
        output, flags = scratch() / "train", self.compile_flags(config, world, micro) | flags
        succeed(command("zerocc", "compile", self.subject(micro), "-o", output, **flags))
        return output

    def plan(self, config: dict, world: int, micro: int = 2, **flags: object) -> dict:
        return dump(self.compile(config, world, micro, plan_only=True, **flags))

    def least_memory(self, config: dict, world: int, micro: int = 2, **flags: object) -> int:
        """Enough for the smallest plan, going by the rounded amount that a refusal names."""
        refusal = assert_refused(self.line(config, world, micro, **flags, memory_limit=1))
        amount, unit = re.search(r"needs ([\d.]+) (\w+)", refusal).groups()
        return math.ceil((float(amount) + 0.01) * {"KiB": 2**10, "MiB": 2**20}[unit])

    def check(self, *layouts: tuple, tolerance: Tolerance = FLOAT32, **flags: object) -> list[Run]:
        """Trains in each layout, (config, world[, micro]), and compares each run with the reference."""
        runs = each(lambda layout: self.train(*layout, **flags), layouts)
        for run in runs:
            self.assert_matches(run, tolerance)
        return runs

    def assert_matches(self, run: Run, tolerance: Tolerance = FLOAT32,
                       expected: reference.Result | None = None) -> None:
        expected = expected or self.expected
        assert run.column("loss") == pytest.approx(expected.losses, rel=tolerance.loss)
        assert run.column("grad_norm") == pytest.approx(expected.grad_norms, rel=tolerance.grad_norm)
        assert run.column("learning_rate") == pytest.approx(expected.learning_rates, rel=1e-5)
        before, after = (reference.trainable_weights(model) for model in (self.load(), self.load(run)))
        changes = {name: weight - before[name] for name, weight in expected.weights.items()}
        typical = torch.cat([change.flatten() for change in changes.values()]).square().mean().sqrt()
        for name, change in changes.items():
            wanted = expected.weights[name]
            scale = max(change.norm(), typical * change.numel() ** 0.5)  # some have almost no gradient
            excess = (after[name] - wanted).abs() - tolerance.storage * wanted.abs()
            error = excess.clamp_min(0).norm() / scale
            assert error < tolerance.update, f"{name}: relative error {error:.3g}"

    def result_of(self, run: Run) -> reference.Result:
        """A run as something to expect of another."""
        return reference.Result(run.column("loss"), run.column("grad_norm"), run.column("learning_rate"),
                                reference.trainable_weights(self.load(run)))
