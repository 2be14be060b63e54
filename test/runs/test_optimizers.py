"""Clipping, optimizers and schedules."""

import json
import math
import re

import probe
import pytest
import torch
import transformers
from harness import (
    BFLOAT16,
    FLOAT32,
    Job,
    Tolerance,
    assert_refused,
    command,
    each,
    long,
    scratch,
    succeed,
    zero,
)
from optimizers import SECTIONS
from reference import Recipe

MUON = Recipe(optimizer=SECTIONS["muon"])


@pytest.mark.parametrize(("p", "norm"), [(1, 9), (2, 29**0.5), (3, 99 ** (1 / 3)), (math.inf, 4),
                                         long(1.5, (3**1.5 + 8 + 2**1.5) ** (1 / 1.5))])
@pytest.mark.parametrize("layouts", [[(0, 2), (3, 3)], long([(0, 1), (1, 2), (2, 3), (3, 6)])], ids=str)
def test_the_norm_of_3_minus_4_and_2(p, norm, layouts):
    step = [(4, -8, 1), (2, 0, 3)] * 3  # no rank sees the mean
    flags = dict(norm_type=p, max_grad_norm=1)
    for run in each(lambda at: probe.train([step], zero(at[0]), at[1], **flags), layouts):
        assert run.column("grad_norm") == pytest.approx([norm], rel=1e-6)
        assert probe.weights(run) == pytest.approx([-3 / norm, 4 / norm, -2 / norm], rel=1e-6)


@pytest.mark.parametrize("p", [2, 1000, long(1), long(7.5), long(1e15)])
def test_no_norm_overflows_or_vanishes(p):
    scales = [1, 8e37, 1e-30]
    steps = [[(3 * scale, -4 * scale, 2 * scale)] * 2 for scale in scales]
    run = probe.train(steps, zero(2), 2, norm_type=p, max_grad_norm=1)
    norm = 4 * (0.75**p + 1 + 0.5**p) ** (1 / p)
    assert run.column("grad_norm") == pytest.approx([norm * scale for scale in scales], rel=1e-6, abs=0)
    assert probe.weights(run) == pytest.approx([-6 / norm, 8 / norm, -4 / norm], rel=1e-5)


@pytest.mark.parametrize("p", [3, long(1), long(math.inf)])
def test_a_model_is_clipped_by_any_norm(p):
    job = Job(recipe=Recipe(norm_type=p, max_grad_norm=5.0 if p == 1 else 0.02))
    assert min(job.expected.grad_norms) > job.recipe.max_grad_norm
    job.check((zero(0), 3), (zero(3), 3))


@pytest.mark.parametrize("name", SECTIONS)
@pytest.mark.parametrize("layouts", [[(3, 2, 6)], long([(0, 2, 2), (1, 3, 2), (2, 3, 2)])], ids=str)
def test_optimizer(name, layouts):
    # Lion's sign turns rounding noise into a whole step for the few weights whose momentum is near 0.
    tolerance = Tolerance(loss=1e-5, grad_norm=1e-4, update=2e-2) if name == "lion" else FLOAT32
    job = Job(recipe=Recipe(optimizer=SECTIONS[name]))
    job.check(*[(zero(stage), world, micro) for stage, world, micro in layouts], tolerance=tolerance)


def test_muon_leaves_gpt2s_embeddings_to_adamw():
    Job("gpt2", MUON).check((zero(2), 3, 4))


def test_muon_on_lora_factors():
    Job("llama", MUON, lora={}).check((zero(3), 2, 6))


@pytest.mark.parametrize("precision", ["bf16", long("fp16")])
def test_muon_in_16_bits(precision):
    config = zero(3) | {precision: {"enabled": True}}
    Job("qwen2", MUON).check((config, 2, 6), tolerance=BFLOAT16)


def test_muon_gives_each_matrix_one_owner_and_balances_them():
    job, world = Job(recipe=MUON, num_hidden_layers=6), 4
    flags = job.compile_flags(zero(3), world, 3) | dict(plan_only=True, print_ir=True)
    printed = succeed(command("zerocc", "compile", job.model, "-o", scratch() / "plan", **flags)).stderr
    module = next(text for text in printed.split("IR Dump") if "zero.orthogonalize" in text)
    found = re.findall(r"zero\.orthogonalize.*?<(?:(\d+)x)?(\d+)x(\d+)xf32>\D+(\d+)>", module)
    batches = [[int(number or 1) for number in batch] for batch in found]
    assert sum(count for count, *_ in batches) == 6 * 7

    work = [0] * world
    for count, rows, columns, owner in batches:
        work[owner] += count * min(rows, columns) * (2 * rows * columns + min(rows, columns) ** 2)
    assert max(work) < 1.1 * sum(work) / world


def assert_rates(rates, config, **flags):
    """With a gradient of 1, SGD's weight also shows that the reported rates are the ones applied."""
    run = probe.train([[(1, 0, 0)]] * len(rates), config, 1, **flags)
    assert run.column("learning_rate") == pytest.approx(rates, rel=1e-6, abs=1e-12)
    assert probe.weights(run)[0] == pytest.approx(-sum(rates), rel=1e-5)


@pytest.mark.parametrize(("name", "keys"), [
    ("linear", {}), ("constant", {}), ("constant_with_warmup", {}), ("cosine", {"num_cycles": 1.5}),
    ("cosine_with_min_lr", {"min_lr": 0.2}), ("cosine_with_min_lr", {"min_lr_rate": 0.3}),
    ("warmup_stable_decay", {"num_decay_steps": 4}),
    ("warmup_stable_decay", {"num_decay_steps": 4, "decay_type": "linear", "min_lr_ratio": 0.1}),
    ("warmup_stable_decay", {"num_decay_steps": 4, "decay_type": "1-sqrt", "num_stable_steps": 2}),
], ids=str)
def test_trainers_schedule(name, keys):
    optimizer, rates = torch.optim.SGD([torch.zeros(1)], lr=1), []
    schedule = transformers.get_scheduler(name, optimizer, 3, 12, keys)
    for _ in range(12):
        rates += schedule.get_last_lr()
        optimizer.step()
        schedule.step()
    assert_rates(rates, zero(0), lr_scheduler_type=name, lr_scheduler_kwargs=json.dumps(keys),
                 warmup_steps=0.25)


@pytest.mark.parametrize("warmup", ["log", "linear"])
@pytest.mark.parametrize("name", ["WarmupLR", "WarmupDecayLR", "WarmupCosineLR"])
def test_deepspeeds_schedule(name, warmup):
    """DeepSpeed steps its schedule after each update, from k = -1, so it lags Trainer's by one."""
    steps, warm, low, high, floor = 12, 4, 0.1, 0.8, 0.05

    def rate(k):
        rise = math.log(k + 1) / math.log(warm) if warmup == "log" else k / warm
        if name == "WarmupCosineLR":
            wave = (1 + math.cos(math.pi * (k - warm + 1) / (steps - warm))) / 2
            return low + (1 - low) * rise if k < warm else floor + (1 - floor) * wave
        fall = (steps - k) / (steps - warm) if name == "WarmupDecayLR" else 1
        return low + (high - low) * (rise if k < warm else fall)

    keys = {"warmup_num_steps": warm, "warmup_type": warmup}
    keys |= {} if name == "WarmupLR" else {"total_num_steps": "auto"}
    keys |= ({"warmup_min_ratio": low, "cos_min_ratio": floor} if name == "WarmupCosineLR"
             else {"warmup_min_lr": low, "warmup_max_lr": high})
    rates = [0 if name == "WarmupCosineLR" else low, *map(rate, range(steps - 1))]
    assert_rates(rates, zero(0) | {"scheduler": {"type": name, "params": keys}}, lr_scheduler_type=None)


def test_use_muon_is_the_configs_muon_with_the_flags_settings(llama):
    keys = dict.fromkeys(("lr", "betas", "eps", "weight_decay"), "auto")
    configured = llama.train(zero(3) | {"optimizer": {"type": "Muon", "params": keys}}, 2)
    llama.train(zero(3), 2, use_muon=True).assert_same_bits(configured)
    assert_refused(llama.line(zero(3) | {"optimizer": {"type": "AdamW"}}, 2, use_muon=True), "--use_muon")
