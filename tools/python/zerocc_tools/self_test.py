"""Trains a tiny Llama on one CPU rank, and then on all of a target's ranks, which must agree with it."""

import contextlib
import io
import json
import os
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import zerocc

from zerocc_tools.files import Json

# Heads of 64 take cuDNN's attention in bf16, as a real model's do.
CONFIG = {"model_type": "llama", "vocab_size": 256, "hidden_size": 128, "intermediate_size": 256,
          "num_hidden_layers": 1, "num_attention_heads": 2, "num_key_value_heads": 1}  # fmt: skip
STEPS, LENGTH = 5, 64
# Relative to float32 on the CPU: for the loss, and for the gradient's norm.
TOLERANCES = {"float32": (1e-4, 1e-3), "bf16": (1e-2, 5e-2)}


class Outcome(NamedTuple):
    text: str
    is_good: bool


def judge(rows: list[Json], expected: list[Json], precision: str) -> Outcome:
    for row, wanted in zip(rows, expected, strict=True):
        for key, tolerance in zip(("loss", "grad_norm"), TOLERANCES[precision], strict=True):
            if row[key] is None or abs(row[key] - wanted[key]) > tolerance * wanted[key]:
                text = f"in step {row['step']} the {key} is {row[key]}, and on the CPU {wanted[key]}"
                return Outcome(f"{text}; do not train here, and report this", False)
    return Outcome("agrees with the CPU", True)


class SelfTest(contextlib.ExitStack):
    def __init__(self, ranks: int) -> None:
        super().__init__()
        self.ranks, self.folder = ranks, Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.expected: list[Json] = []

        # The test starts its own ranks, even within a launcher's job.
        for name in list(os.environ):
            if name.startswith(("SLURM_", "OMPI_COMM_WORLD_")) or name in ("RANK", "WORLD_SIZE"):
                del os.environ[name]

        (self.folder / "config.json").write_text(json.dumps(CONFIG))
        rows = [[(7 * row + 3 * place) % 251 for place in range(LENGTH)] for row in range(2 * ranks)]
        (self.folder / "rows.jsonl").write_text("".join(json.dumps({"input_ids": r}) + "\n" for r in rows))

    def train(self, target: str, ranks: int, precision: str) -> list[Json]:
        """Every layout has the same global batch."""
        with contextlib.redirect_stdout(io.StringIO()):
            return zerocc.train(
                self.folder / "config.json",
                output_dir=self.folder / f"{target}-{ranks}-{precision}",
                overwrite_output_dir=True,
                data=self.folder / "rows.jsonl",
                train_from_scratch=True,
                target=target,
                world_size=ranks,
                bf16=precision == "bf16",
                cutoff_len=LENGTH,
                row_lengths="off",
                per_device_train_batch_size=1,
                gradient_accumulation_steps=2 * self.ranks // ranks,
                max_steps=STEPS,
                learning_rate=1e-3,
                # This drowns the rounding noise in a gradient that should be 0.
                adam_epsilon=1e-5,
                timeout=45,
            )

    def train_reference(self) -> Outcome:
        try:
            self.expected = self.train("cpu", 1, "float32")
        except zerocc.Error as error:
            return Outcome(str(error), False)

        first, last = self.expected[0]["loss"], self.expected[-1]["loss"]
        return Outcome(f"the loss goes from {first:.2f} to {last:.2f} in {STEPS} steps", last < first)

    def compare(self, target: str) -> Iterator[Outcome]:
        for precision in TOLERANCES:
            start = time.monotonic()
            try:
                text, is_good = judge(self.train(target, self.ranks, precision), self.expected, precision)
            except zerocc.Error as error:
                text, is_good = str(error), False
            took = time.monotonic() - start
            yield Outcome(f"{precision} on {self.ranks} ranks, in {took:.0f} s: {text}", is_good)
