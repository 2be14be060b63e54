"""What the planner chooses changes no answer, fits its limit, and is explained truthfully."""

import itertools
import json
import re
import shlex
import subprocess
import time

import psutil
import pytest
from harness import PRECISIONS, ROOT, Job, attempt, command, dump, each, launch, long, scratch, zero
from optimizers import SECTIONS
from reference import FAMILIES, Recipe

MIB, GIB = 2**20, 2**30
BILLION = dict(vocab_size=32_000, hidden_size=2048, intermediate_size=8192, num_hidden_layers=16,
               num_attention_heads=16, max_position_embeddings=4096)
CLUSTER = dict(target="cuda", hardware="h100-sxm", world_size=16, ranks_per_node=8, cutoff_len=2048,
               per_device_train_batch_size=1, gradient_accumulation_steps=4, inter_node_bandwidth="100Gbit")


def planned(stage=3, **keys):
    return {"zero_optimization": {"stage": stage, "zero_hpz_partition_size": 1, **keys}}


def save(document):
    path = scratch() / "config.json"
    path.write_text(json.dumps(document))
    return path


def try_plan(config, family="llama", shape=None, **flags):
    """Plans a model of a billion parameters for CLUSTER. Returns the dump, if any, and the messages."""
    model, output = save({"model_type": family} | FAMILIES[family] | BILLION | (shape or {})), scratch() / "p"
    done = attempt(command("zerocc", "compile", model, "-o", output, deepspeed=config, plan_only=True,
                           **CLUSTER | flags))
    assert done.returncode in (0, 1), done.stderr
    return None if done.returncode else dump(output), done.stderr


def choice(plan, subject):
    return next(decision["choice"] for decision in plan["decisions"] if decision["subject"] == subject)


def slow_link():
    """CPU ranks, described as fast devices on a slow link."""
    hardware = json.loads((ROOT / "compiler/config/hardware/h100-sxm.json").read_text())
    return save({"version": 1, "name": "slow link", "target": "cpu", "devices_per_node": 2,
                 "host_memory": "8GiB", "reserve": 0,
                 "rates": hardware["rates"] | {"intra_node_bandwidth": 1e7}})


KINDS = {"adamw": {}, "lora": dict(lora={"lora_dropout": 0.1}), "muon": dict(optimizer=SECTIONS["muon"])}
QUICK = [("lora", "bf16")]


@pytest.mark.parametrize(("kind", "precision"), [
    case if case in QUICK else long(*case) for case in itertools.product(KINDS, PRECISIONS)])
def test_recomputation_and_limits_change_memory_and_no_bits(kind, precision):
    recipe = Recipe(steps=3, rows_per_step=8, length=64, optimizer=KINDS[kind].get("optimizer"))
    job = Job("gpt2", recipe, KINDS[kind].get("lora"), num_hidden_layers=4, attn_pdrop=0.1, embd_pdrop=0.1,
              resid_pdrop=0.1)

    def build(flags):
        return job.compile(zero(3) | PRECISIONS[precision], 2, reproducible=True, **flags)

    binaries = each(build, [{"gradient_checkpointing": setting} for setting in ("false", "true")])
    saving, repeating = (dump(binary)["device_bytes"] for binary in binaries)
    assert repeating < 0.9 * saving
    limit = (saving + repeating) // 2
    binaries.append(build({"memory_limit": limit}))
    between = dump(binaries[-1])
    assert between["device_bytes"] <= limit and choice(between, "recomputation") != "none"

    first, *others = each(lambda at: launch(at[1], **job.run_flags(), scramble=at[0]), enumerate(binaries, 1))
    assert not any(first.column("skipped"))
    for run in others:
        run.assert_same_bits(first)


@pytest.mark.parametrize("stage", [2, 3])
def test_a_slow_link_carries_each_tensor_once_a_step(llama, stage):
    config = planned(stage, reduce_bucket_size=10_000, stage3_param_persistence_threshold=0)
    binary = llama.compile(config, 2, 1, hardware=slow_link())
    plan = dump(binary)
    for kind in ("all_gather", "reduce_scatter"):
        trips = [name for c in plan["collectives"] if c["kind"] == kind
                 for name in c["tensors"] * c["runs_per_step"]]
        assert len(trips) == len(set(trips)) == len(list(llama.load().parameters()))
    assert choice(plan, "reduced once a step") == "100% of the weights"
    assert stage == 2 or choice(plan, "kept between micro-batches") == "100% of the weights"

    run = launch(binary, **llama.run_flags(), scramble=stage)
    llama.assert_matches(run)
    run.assert_sent_as_planned(plan)


def test_a_slow_link_with_little_room_treats_only_some_buckets_so(llama):
    config = planned(reduce_bucket_size=10_000, stage3_param_persistence_threshold=0)
    flags = dict(hardware=slow_link(), gradient_checkpointing="false")
    lean, roomy = each(lambda more: llama.plan(config, 2, 1, **flags, **more), [{"fixed_policy": True}, {}])
    limit = (lean["device_bytes"] + roomy["device_bytes"]) // 2
    binary = llama.compile(config, 2, 1, **flags, memory_limit=limit)
    assert roomy["sent_bytes_per_step"] < dump(binary)["sent_bytes_per_step"] < lean["sent_bytes_per_step"]
    llama.assert_matches(launch(binary, **llama.run_flags(), scramble=1))


@pytest.mark.long
def test_every_limit_fits_or_is_refused_with_numbers():
    limits = [int(1.4**step * GIB) for step in range(8)]
    seconds = []
    results = each(lambda limit: try_plan(planned(), bf16=True, memory_limit=limit), limits)
    for limit, (plan, message) in zip(limits, results, strict=True):
        if plan:
            assert plan["device_bytes"] <= limit and plan["decisions"]
            seconds.append(plan["predicted_step_seconds"])
        else:
            assert not seconds
            need, shown = map(float, re.search(r"needs (\S+) GiB.* limit is (\S+) GiB", message).groups())
            assert need > shown == pytest.approx(limit / GIB, abs=0.01)
            assert re.search(r"at the peak, moments hold [\d.]+ MiB", message)
    assert 3 <= len(seconds) < len(limits)
    assert all(roomier <= 1.011 * tighter for tighter, roomier in itertools.pairwise(seconds))
    assert seconds[-1] < 0.5 * seconds[0]


def follow(remedy, config, flags):
    """The config and flags of a user who does what a refusal says."""
    if remedy == '"stage": 3 in the config':
        return planned(3), flags
    if remedy == '"offload_optimizer": {"device": "auto"} in the config':
        return planned(config["zero_optimization"]["stage"], offload_optimizer={"device": "auto"}), flags
    if remedy == "leaving out --gradient_checkpointing false":
        return config, flags | {"gradient_checkpointing": None}
    given = [shlex.split(words) for words in remedy.split(",")[0].split("--")[1:]]
    assert given, remedy
    return config, flags | {name: value[0] if value else True for name, *value in given}


@pytest.mark.long
def test_each_remedy_compiles():
    config, shape = planned(1), {"num_hidden_layers": 4}
    flags = dict(shape=shape, per_device_train_batch_size=2, gradient_checkpointing="false")
    least = float(re.search(r"needs ([\d.]+) GiB", try_plan(config, **flags, memory_limit=1)[1]).group(1))
    flags["memory_limit"] = int(0.98 * least * GIB)
    _, message = try_plan(config, **flags)
    remedies = [line.strip() for line in message.partition("and fits")[2].splitlines()[1:]]
    for expected in ("stage", "--gradient_checkpointing", "--bf16", "--per_device_train_batch_size",
                     "--cutoff_len", "lora", "--memory_limit"):
        assert any(expected in remedy for remedy in remedies), message
    changes = [follow(remedy, config, flags) for remedy in remedies]
    for plan, refusal in each(lambda change: try_plan(change[0], **change[1]), changes):
        assert plan, refusal


@pytest.mark.parametrize("key", [long("stage3_max_live_parameters"), "stage3_max_reuse_distance"])
def test_a_costly_bound_is_named_with_its_price(key):
    harmless = dict(reduce_bucket_size=5e8, stage3_param_persistence_threshold=1e4)
    (bound, warning), (free, silence) = each(
        lambda value: try_plan(planned(**harmless, **{key: value}), bf16=True), [1e8, 1e10])
    assert silence == ""
    assert re.findall(r"'(\w+)'", warning) == [key]
    gain = 100 * (1 - free["predicted_step_seconds"] / bound["predicted_step_seconds"])
    assert float(re.search(r"([\d.]+)% less time", warning).group(1)) == pytest.approx(gain, abs=2)


QUICK_ARENAS = [("phi", 0), ("gpt2", 1), ("llama", 2), ("llama", 3)]


@pytest.mark.parametrize(("family", "stage"), [
    case if case in QUICK_ARENAS else long(*case)
    for case in itertools.product(["llama", "phi", "gpt2"], range(4))])
def test_the_arena_is_within_3_percent_of_the_live_bytes(family, stage):
    def plan_with(at):
        precision, accumulation = at
        return try_plan(planned(stage) | PRECISIONS[precision], family, {"num_hidden_layers": 8},
                        gradient_accumulation_steps=accumulation)

    cases = list(zip(PRECISIONS, itertools.islice(itertools.cycle([1, 2, 5]), stage, None), strict=False))
    for case, (plan, message) in zip(cases, each(plan_with, cases), strict=True):
        assert plan, message
        assert 1 <= plan["device_bytes"] / plan["live_bytes_bound"] <= 1.03, case


@pytest.mark.long
def test_a_running_rank_stays_within_100_mib_of_its_plan():
    job = Job(recipe=Recipe(steps=3, rows_per_step=4, length=128), hidden_size=768, intermediate_size=2048,
              num_hidden_layers=8)
    binary, peak = job.compile(planned(), 2, 1, memory_limit="500MiB"), 0
    with psutil.Popen(command(binary, **job.run_flags()), stdout=subprocess.DEVNULL) as parent:
        while parent.poll() is None:
            try:  # proportional sizes count the pages that ranks share once
                peak = max(peak, sum(p.memory_full_info().pss for p in [parent, *parent.children()]))
            except psutil.NoSuchProcess:
                continue
            time.sleep(0.02)
    assert parent.returncode == 0
    plan = dump(binary)
    per_rank = plan["device_bytes"] + plan["host_bytes"]
    assert 0.8 * per_rank <= peak / 2 <= per_rank + 100 * MIB


def test_offloaded_updates_overlap_only_where_the_host_has_room():
    config = planned(offload_optimizer={"device": "cpu"})
    one_gpu = dict(world_size=1, ranks_per_node=1, inter_node_bandwidth=None)

    # So quick a host updates the state itself, and needs room for each gradient on its way.
    hardware = json.loads((ROOT / "compiler/config/hardware/h100-sxm.json").read_text())
    hardware["rates"]["host_memory_bandwidth"] = 1e12
    roomy, _ = try_plan(config, hardware=save(hardware), **one_gpu)
    assert choice(roomy, "offloaded updates") != "1 at once"

    hardware |= {"host_memory": roomy["host_bytes"] - MIB, "reserve": 0}
    tight, messages = try_plan(config, hardware=save(hardware), **one_gpu)
    assert tight, messages
    assert tight["host_bytes"] <= hardware["host_memory"]
    assert tight["predicted_step_seconds"] > roomy["predicted_step_seconds"]
