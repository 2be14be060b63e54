"""16-bit training, loss scaling, the types of gradients, and skipped steps."""

import math

import probe
import pytest
import torch
from harness import DTYPES, PRECISIONS, TOLERANCES, assert_refused, each, long, zero
from optimizers import SECTIONS

FINE, OVERFLOWING = (0.25, -0.5, 0.125), (0.25, math.inf, 0.125)
DUMPED = {"fp32": "f32", "bf16": "bf16", "fp16": "f16"}


def fp16(**keys):
    return zero(2) | {"fp16": {"enabled": True, **keys}}


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
@pytest.mark.parametrize("stages", [(0, 3), long((1, 2))], ids=str)
def test_16_bits_train_like_float32(llama, precision, stages):
    layouts = [(zero(stage) | PRECISIONS[precision], 2) for stage in stages]
    for run in llama.check(*layouts, tolerance=TOLERANCES[precision]):
        assert {weight.dtype for weight in run.weights.values()} == {DTYPES[precision]}


def test_masters_keep_updates_that_bf16_would_lose():
    steps = [[(-1, 0, 0)] * 2] + [[(-2**-10, 0, 0)] * 2] * 16
    assert probe.weights(probe.train(steps, zero(3), 2, bf16=True)) == [1 + 2**-6, 0, 0]


def test_a_static_scale_saves_small_gradients_and_never_moves():
    tiny = (2**-28, 0, 0)
    steps = [[gradient] * 2 for gradient in (tiny, OVERFLOWING, OVERFLOWING, tiny)]
    run = probe.train(steps, fp16(loss_scale=4096), 2)
    assert run.column("loss_scale") == [4096] * 4
    assert run.column("grad_norm") == [2**-28, None, None, 2**-28]


@pytest.mark.parametrize(("keys", "overflows", "powers"), [
    (dict(hysteresis=1), "xx....x.", [8, 7, 6, 6, 6, 7, 7, 6]),
    (dict(hysteresis=2), "x.xx...xx.", [8, 8, 8, 7, 6, 6, 6, 7, 7, 6]),
    (dict(hysteresis=2, consecutive_hysteresis=True), "x.x.xx.", [8, 8, 8, 8, 8, 8, 7]),
])
def test_the_dynamic_scale_follows_deepspeed(keys, overflows, powers):
    steps = [[FINE, OVERFLOWING if mark == "x" else FINE] for mark in overflows]
    run = probe.train(steps, fp16(initial_scale_power=8, loss_scale_window=2, **keys), 2)
    assert run.column("skipped") == [mark == "x" for mark in overflows]
    assert run.column("loss_scale") == [2**power for power in powers]
    assert probe.weights(run) == [-overflows.count(".") * value for value in FINE]


def test_a_scale_that_is_too_high_falls_until_the_gradient_fits():
    """Each of two micro-batches holds half of 100, and their sum overflows above a scale of 655."""
    run = probe.train([[(100, 0, 0)] * 2] * 5, fp16(initial_scale_power=12, hysteresis=1), 2)
    assert run.column("loss_scale") == [4096, 2048, 1024, 512, 512]
    assert run.column("grad_norm") == [None, None, None, 100, 100]


def test_overflow_at_the_lowest_scale_stops_the_run():
    config = fp16(initial_scale_power=4, min_loss_scale=4, hysteresis=1)
    assert_refused(probe.line([[FINE, OVERFLOWING]] * 9, config, 2), "step 3", "'min_loss_scale'", "--bf16")


def test_a_long_run_of_skipped_steps_stops_the_run():
    assert_refused(probe.line([[FINE, OVERFLOWING]] * 60, zero(2), 2), "step 50", "not been finite")


@pytest.mark.parametrize(("precision", "stage", "bad"), [
    ("fp32", 0, math.nan), ("bf16", 3, math.inf), ("fp16", 1, -math.inf),
    *(long(precision, stage, math.nan) for precision in PRECISIONS for stage in (1, 2, 3)),
])
def test_one_ranks_bad_gradient_skips_the_step_on_all_and_leaves_no_trace(precision, stage, bad):
    """Weights, moments, Adam's count of steps and the schedule go on as if the step had never been."""
    config = zero(stage) | PRECISIONS[precision] | {"optimizer": SECTIONS["adamw"]}
    clean = [[FINE] * 4, [(0.5, 0.25, -1)] * 4, [(-1, 2, 0.5)] * 4]
    spoiled = [clean[0], [FINE, (0, 0, bad), FINE, FINE], *clean[1:]]
    flags = dict(lr_scheduler_type="constant_with_warmup", warmup_steps=4, max_grad_norm=1)
    expected, run = each(lambda steps: probe.train(steps, config, 2, **flags), [clean, spoiled])
    assert run.column("skipped") == [False, True, False, False]
    assert run.column("grad_norm")[1] is None
    for key in ("loss", "grad_norm", "learning_rate"):
        assert [run.column(key)[step] for step in (0, 2, 3)] == expected.column(key)
    assert probe.weights(run) == probe.weights(expected) != [0, 0, 0]


@pytest.mark.parametrize("stage", [0, long(1), long(2), 3])
def test_communication_data_type(llama, stage):
    gradient = 1 + 2**-9 + 2**-12  # each type rounds it differently

    def check(types):
        precision, wire = types
        config = zero(stage) | PRECISIONS[precision] | {"communication_data_type": wire}
        sent = {c["dtype"] for c in llama.plan(config, 2)["collectives"]
                if c["tensors"] and c["kind"] != "all_gather"}
        assert sent == {DUMPED[wire]}
        run = probe.train([[(gradient, 0, 0)] * 4], config, 2)
        assert run.column("grad_norm") == [torch.tensor(gradient).to(DTYPES[wire]).item()]

    each(check, [("fp32", "bf16"), ("bf16", "fp32"), ("bf16", "fp16"), ("fp16", "fp32")])


@pytest.mark.parametrize("stage", [0, long(1), long(2), 3])
def test_grad_accum_dtype(llama, stage):
    """Added to 1 one at a time, terms of 2^-9 vanish in bf16."""
    step = [(1, 0, 0)] * 2 + [(2**-9, 0, 0)] * 12 + [(0, 0, 0)] * 2

    def measure(dtype):
        config = zero(stage) | {"communication_data_type": "fp32", "data_types": {"grad_accum_dtype": dtype}}
        (norm,) = probe.train([step], config, 2, bf16=True).column("grad_norm")
        return 8 * norm, llama.plan(config, 2, bf16=True)["live_bytes_bound"]

    (wide, wide_bytes), (narrow, narrow_bytes) = each(measure, ["fp32", "bf16"])
    assert (wide, narrow) == (1 + 6 * 2**-9, 1)
    assert narrow_bytes < wide_bytes
