"""bf16 training against PyTorch with the same rounding points, closely enough to notice a wrong type.

Two correct programs still add in different orders, and now and then that tips a rounding to bf16 the other
way. The difference spreads, and is soon as large as that of a wrong type. So the model is tiny, each step
starts again from zerocc's own masters, and it is enough that many steps agree almost exactly. A wrong
type leaves none that does.
"""

import json
import os
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import pytest
import reference
import rounded
import torch
from harness import Job, load_weights, zero

STEPS, MICRO_BATCHES, LEARNING_RATE = 16, 4, 2**-3
# The relative error of each tensor's update: in any step, and in at least that many steps.
LOOSE, TIGHT, TIGHT_STEPS = 3e-2, 1e-4, 4


@pytest.fixture(scope="module")
def job():
    """Under plain SGD a step's change is its gradient."""
    recipe = reference.Recipe(steps=STEPS, rows_per_step=MICRO_BATCHES, length=8, schedule="constant",
                              warmup_steps=0, max_grad_norm=0,
                              optimizer={"type": "SGD", "params": {"lr": LEARNING_RATE}})
    return Job("llama", recipe, vocab_size=24, hidden_size=16, intermediate_size=32, num_hidden_layers=1,
               num_attention_heads=2, tie_word_embeddings=False)


def read_masters(checkpoint: Path, like: rounded.Weights) -> rounded.Weights:
    """A saved model is bf16, so these come from the ranks' files, as docs/checkpoints.md lays them out."""
    parts = defaultdict(dict)
    for rank, shard in enumerate(json.loads((checkpoint / "manifest.json").read_text())["shards"]):
        data, offset = (checkpoint / f"rank-{rank:05}.bin").read_bytes(), 0
        for key, first, size in json.loads(data[shard["data_bytes"]:])["ranges"]:
            parts[key][first] = data[offset:offset + size]
            offset += size

    def tensor(key):
        joined = bytearray().join(part for _, part in sorted(parts[key].items()))
        return torch.frombuffer(joined, dtype=torch.float32)

    return {name: tensor(f"master/{name}").view_as(weight) for name, weight in like.items()}


@dataclass
class Training:
    """A run of zerocc, with its masters before the first step and after each."""

    job: Job
    wire: str
    masters: list[rounded.Weights]

    def expected_update(self, step: int, model: rounded.Llama) -> rounded.Weights:
        rows = self.job.rows[step * MICRO_BATCHES:(step + 1) * MICRO_BATCHES]
        targets = sum(label != reference.IGNORED for row in rows for label in row["labels"][1:])

        update = defaultdict(float)
        for row in rows:
            for name, gradient in model.gradients(self.masters[step], row, targets).items():
                update[name] -= LEARNING_RATE * (rounded.bf16(gradient) if self.wire == "bf16" else gradient)
        return update

    def errors(self, **faults: object) -> list[float]:
        """For each step, that of its worst tensor."""
        model = rounded.Llama(json.loads((self.job.model / "config.json").read_text()), **faults)

        def error(step):
            before, after = self.masters[step:step + 2]
            return max(float((after[name] - (before[name] + update).float()).norm() / update.norm())
                       for name, update in self.expected_update(step, model).items())

        return [error(step) for step in range(STEPS)]


def train(job: Job, stage: int, wire: str, accumulation: str = "fp32", **flags: object) -> Training:
    config = zero(stage) | {"communication_data_type": wire, "data_types": {"grad_accum_dtype": accumulation}}

    # With AVX-512 BF16, attention rounds its probabilities too; test/kernels bounds what that changes.
    with mock.patch.dict(os.environ, ZEROCC_MAX_ISA="avx512"):
        run = job.train(config, 2, 1, bf16=True, save_steps=1, **flags)

    initial = load_weights(job.model)
    saved = [read_masters(run.folder / f"checkpoint-{step + 1}", initial) for step in range(STEPS)]
    return Training(job, wire, [initial, *saved])


def assert_agrees(errors: list[float]) -> None:
    assert sum(error < TIGHT for error in errors) >= TIGHT_STEPS, f"few steps are close: {errors}"
    assert max(errors) < LOOSE


def assert_noticed(errors: list[float]) -> None:
    with pytest.raises(AssertionError, match="few steps are close"):
        assert_agrees(errors)
    assert min(errors) > 3 * TIGHT  # and not by luck


@pytest.fixture(scope="module")
def training(job):
    return train(job, 1, "fp32")


def test_updates_are_those_of_the_same_roundings(training):
    assert_agrees(training.errors())


def test_bf16_on_the_wire_rounds_each_micro_batchs_gradient_once(job):
    assert_agrees(train(job, 3, "bf16", reproducible=True).errors())


def test_gradients_that_add_up_in_bf16_are_noticed(job):
    assert_noticed(train(job, 1, "fp32", accumulation="bf16").errors())


@pytest.mark.parametrize("place", ["matmul_sum", "norm_sum", "loss_sum"])
def test_a_sum_in_bf16_is_noticed(training, place):
    assert_noticed(training.errors(**{place: rounded.sum_in_bf16}))
