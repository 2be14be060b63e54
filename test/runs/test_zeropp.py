"""ZeRO++, MiCS and offload. A docstring names the public report whose kind of fault a test rules out."""

import math
import re
from dataclasses import replace

import probe
import pytest
import torch
from harness import (
    DTYPES,
    PRECISIONS,
    Job,
    assert_refused,
    command,
    dump,
    each,
    hardware,
    launch,
    load_weights,
    long,
    scratch,
    zero,
)
from reference import Recipe

HPZ = {"zero_hpz_partition_size": 2}
QWZ = {"zero_quantized_weights": True}
QGZ = {"zero_quantized_gradients": True}
FROZEN = {"zero_quantized_nontrainable_weights": True}
SHORT = Recipe(steps=2, rows_per_step=8, warmup_steps=0)
EVERY_PRECISION = pytest.mark.parametrize("precision", PRECISIONS)


def offload(device, folder=None):
    section = {"device": device} | ({"nvme_path": str(folder)} if folder else {})
    return {"offload_optimizer": section, "offload_param": section}


def loco(beta=0.8):
    return QGZ | {"zeropp_loco_param": {"err_beta": beta, "reset_T": 1024}}


@pytest.fixture(scope="module")
def full():
    return Job(recipe=SHORT)


@pytest.fixture(scope="module")
def lora():
    return Job(recipe=SHORT, lora={})


def gather_groups(plan):
    return {c["group_size"] for c in plan["collectives"] if c["kind"] == "all_gather"}


@pytest.mark.parametrize("kind", ["full", long("lora")])
def test_secondary_copy_is_fresh_after_a_load_and_in_any_order(request, kind):
    """deepspeedai/DeepSpeed#7606 and #5059"""
    job, flags = request.getfixturevalue(kind), dict(ranks_per_node=2, reproducible=True)
    configs = [zero(3), zero(3, **HPZ, stage3_prefetch_bucket_size=1e9)]
    plain, secondary = each(lambda config: job.compile(config, 4, **flags), configs)
    assert 2 in gather_groups(dump(secondary)) - gather_groups(dump(plain))
    expected = launch(plain, **job.run_flags())
    runs = each(lambda order: launch(secondary, **job.run_flags(), scramble=order), [None, 1, 2])
    for run in runs:
        run.assert_same_bits(expected)

    if job.adapter:
        again, expected_again = (job.train(config, 4, **flags, adapter_name_or_path=runs[0].folder)
                                 for config in reversed(configs))
    else:
        again, expected_again = (launch(binary, **job.run_flags(), model_name_or_path=runs[0].folder)
                                 for binary in (secondary, plain))
    again.assert_same_bits(expected_again)
    assert again.column("loss")[0] < expected.column("loss")[0]


def test_required_secondary_shards_serve_every_later_gather(full):
    """Keeping weights for the step is cheaper on fast links, but a reuse distance of 0 forbids it."""
    plan = full.plan(zero(3, **HPZ), 4, micro=1, ranks_per_node=2, hardware=hardware())
    gathers = [c for c in plan["collectives"] if c["kind"] == "all_gather"]
    across = [name for c in gathers if c["group_size"] == 4 for name in c["tensors"] * c["runs_per_step"]]
    assert sorted(across) == sorted({name for c in gathers for name in c["tensors"]})


def test_planner_chooses_secondary_shards_on_a_slow_link(full):
    config = zero(3)
    del config["zero_optimization"]["zero_hpz_partition_size"]
    flags = dict(ranks_per_node=2, hardware=hardware(inter_node_bandwidth=1e6))
    chosen, refused = each(lambda config: full.plan(config, 4, **flags), [config, zero(3)])
    assert gather_groups(chosen) == {2, 4}
    assert chosen["inter_node_bytes_per_step"] < 0.8 * refused["inter_node_bytes_per_step"]


@pytest.mark.parametrize("keys", [HPZ, HPZ | QWZ | FROZEN | offload("cpu"), {"mics_shard_size": 2}])
def test_frozen_weights_never_cross_nodes(lora, keys):
    plan = lora.plan(zero(3, **keys), 4, ranks_per_node=2)
    frozen = [c for c in plan["collectives"] if any("lora" not in name for name in c["tensors"])]
    assert {c["group_size"] for c in frozen} == {2}
    assert 0 < plan["inter_node_bytes_per_step"] < plan["intra_node_bytes_per_step"]


def test_recomputation_keeps_the_gradients_behind_quantised_frozen_weights(lora):
    """huggingface/transformers#26221"""
    config = zero(3, **HPZ, **QWZ, **FROZEN, **offload("cpu"))
    saving, repeating = each(lambda setting: lora.train(config, 4, ranks_per_node=2, reproducible=True,
                                                        gradient_checkpointing=setting), ["false", "true"])
    repeating.assert_same_bits(saving)
    assert repeating.column("grad_norm") == pytest.approx(lora.expected.grad_norms, rel=0.02)


@EVERY_PRECISION
def test_quantised_gathers_keep_the_type_and_save_the_exact_weights(full, precision):
    """deepspeedai/DeepSpeed#8215"""
    run = full.train(zero(3, **QWZ) | PRECISIONS[precision], 2, learning_rate=0)
    assert run.column("loss")[0] == pytest.approx(full.expected.losses[0], rel=5e-3)
    before = {name: weight.to(DTYPES[precision]) for name, weight in load_weights(full.model).items()}
    torch.testing.assert_close(run.weights, before, rtol=0, atol=0)


@EVERY_PRECISION
def test_quantised_gathers_err_by_half_a_step_and_masters_by_nothing(precision):
    """The weights become 1, 2**-10 and 0, and the second loss reads the middle one, which int8 loses."""
    steps = [[(-1, -2**-10, 0)] * 2, [(0, -2**-10, 0)] * 2, [(0, 1, 0)] * 2, [(0, -1, 0)] * 2]
    run = probe.train(steps, zero(3, **QWZ) | PRECISIONS[precision], 2)
    assert run.column("loss")[2] == 0
    assert run.column("loss")[3] == pytest.approx(1 - 2**-9, abs=0.5 / 127)
    assert probe.weights(run) == [1, 2**-9, 0]


@pytest.mark.parametrize(("precision", "node"), [
    ("fp32", 2), ("bf16", 6), long("fp16", 3), long("fp32", 1),
])
def test_quantised_gradients_reach_their_owners_whatever_the_size(precision, node):
    """deepspeedai/DeepSpeed#5056: each `c_fc.bias` has 7 elements and a bucket of its own, on 6 ranks."""
    sgd = {"type": "SGD", "params": {"lr": 1}}
    job = Job("gpt2", Recipe(steps=1, warmup_steps=0, max_grad_norm=0, optimizer=sgd), n_inner=7)
    run = job.train(zero(3, **QGZ, reduce_bucket_size=1) | PRECISIONS[precision], 6, ranks_per_node=node)
    before, after = (dict(model.named_parameters()) for model in (job.load(), job.load(run)))
    checked = [name for name in job.expected.weights if ".mlp." in name]
    assert any(before[name].numel() == 7 for name in checked)
    for name in checked:
        wanted = job.expected.weights[name]
        # Two roundings to 15 levels cost about a fifth; a part sent to the wrong rank costs all of it.
        assert (after[name] - wanted).norm() < 0.3 * (wanted - before[name]).norm(), name


@pytest.mark.parametrize(("keys", "node", "bad"), [
    (QGZ, 2, math.inf), (QGZ, 4, math.nan), (loco(), 2, math.nan), (loco(), 4, 1000),
])
def test_fp16_skips_through_quantised_gradients(keys, node, bad):
    fine = (0.875, -0.5, 0.125)  # whole steps of int4
    steps = [[fine] * 4, [fine, fine, (0, bad, 0), fine], [fine] * 4]
    run = probe.train(steps, zero(3, **keys, reduce_bucket_size=1) | PRECISIONS["fp16"], 4,
                      ranks_per_node=node)
    assert run.column("skipped") == [False, True, False]
    assert probe.weights(run) == pytest.approx([-2 * value for value in fine], rel=1e-3)


@pytest.mark.parametrize(("node", "accumulation"), [(2, 1), (4, 3)])
def test_error_feedback_delivers_what_int4_rounds_away(node, accumulation):
    count, gradient = 30, (1, 0.05, 0)
    steps = [[gradient] * 4 * accumulation] * count

    def lost(keys):
        run = probe.train(steps, zero(3, **keys), 4, ranks_per_node=node)
        return abs(1 + probe.weights(run)[1] / (count * gradient[1]))

    plain, corrected, undamped = each(lost, [QGZ, loco(), loco(0)])
    assert plain == 1
    assert corrected < 0.5
    assert undamped < 0.1


def test_auto_offloads_only_what_does_not_fit():
    job = Job(recipe=replace(SHORT, length=8), num_hidden_layers=6)
    nothing, everything = each(lambda keys: job.plan(zero(3, **keys), 2), [{}, offload("cpu")])
    assert job.plan(zero(3, **offload("auto")), 2)["host_bytes"] == nothing["host_bytes"]

    excess = everything["host_bytes"] // 4
    limit = job.least_memory(zero(3), 2) - excess
    binary = job.compile(zero(3, **offload("auto")), 2, memory_limit=limit)
    part = dump(binary)
    assert part["device_bytes"] <= limit
    assert excess < part["host_bytes"] < 2 * excess
    job.assert_matches(launch(binary, **job.run_flags()))


@pytest.mark.parametrize("device", ["cpu", "nvme"])
def test_the_rates_decide_where_the_update_runs(full, device):
    def train(rates):
        binary = full.compile(zero(3, **offload(device, scratch())), 2, hardware=hardware(**rates))
        full.assert_matches(launch(binary, **full.run_flags(), scramble=1))
        plan = dump(binary)
        said = re.search(r"the host updates (\d+) of the (\d+) buckets", str(plan["decisions"]))
        return int(said[1]) / int(said[2]), plan["to_host_bytes_per_step"]

    on_host, streamed = map(train, [dict(host_link_bandwidth=1e6), dict(host_memory_bandwidth=1e6)])
    assert (on_host[0], streamed[0]) == (1, 0)
    assert on_host[1] < 0.5 * streamed[1]


@pytest.mark.parametrize(("stage", "keys", "mentions"), [
    (3, {"zero_hpz_partition_size": 3}, ["zero_hpz_partition_size", "divide"]),
    (3, {"zero_hpz_partition_size": 8}, ["zero_hpz_partition_size", "divide"]),
    (3, {"mics_shard_size": 3}, ["mics_shard_size", "divide"]),
    (3, {"mics_shard_size": 2, "zero_hpz_partition_size": 4}, ["zero_hpz_partition_size", "mics_shard_size"]),
    *((2, keys, [*keys, "stage 2"]) for keys in (HPZ, QWZ, QGZ, FROZEN, {"mics_shard_size": 2})),
    (0, {"offload_optimizer": {"device": "cpu"}}, ["offload_optimizer", "stage 0"]),
    (3, {"zeropp_loco_param": {"err_beta": 0.8}}, ["zeropp_loco_param", "zero_quantized_gradients"]),
    (3, offload("nvme"), ["nvme_path", "missing"]),
])
def test_options_that_cannot_work_are_named(full, stage, keys, mentions):
    assert_refused(full.line(zero(stage, **keys), 4), *mentions)


def test_state_larger_than_the_hosts_memory_is_refused_and_fits_on_disk(full):
    plan = full.plan(zero(3, **offload("cpu")), 2, hardware=hardware())
    # A CPU rank takes both arenas from the host.
    for_a_rank = plan["device_bytes"] + 3 * plan["host_bytes"] // 4
    flags = dict(hardware=hardware(host_memory=f"{2 * for_a_rank // 1024}KiB"), memory_limit="1GiB")
    assert_refused(full.line(zero(3, **offload("cpu")), 2, **flags), "host memory", "nvme")
    assert full.plan(zero(3, **offload("nvme", scratch())), 2, **flags)["disk_bytes"] > 0
    flags["hardware"] = hardware(host_memory="2KiB")
    assert_refused(full.line(zero(3, **offload("cpu")), 2, **flags), "host memory", "nothing left for it")


def test_an_nvme_path_that_is_unusable_or_full_is_named_before_training(full):
    (file := scratch() / "file").touch()
    assert_refused(full.line(zero(3, **offload("nvme", file / "swap")), 2), "'nvme_path'", file)

    folder, flags = scratch(), full.run_flags()
    binary = full.compile(zero(3, **offload("nvme", folder)), 2)
    room = dump(binary)["disk_bytes"] - 1
    assert_refused(["prlimit", f"--fsize={room}", *command(binary, **flags)], "'nvme_path'", folder)
    assert not list(folder.iterdir())
    assert not list(flags["output_dir"].glob("*.safetensors"))
