"""Every stage and world size trains as PyTorch does, and keeps the config's size bounds."""

import pytest
from harness import Job, dump, each, gathered_bytes, launch, long, zero
from reference import Recipe

WORLD = 4


@pytest.mark.parametrize("stage", range(4))
@pytest.mark.parametrize("worlds", [(2, 3), long((1, 6))], ids=str)
def test_stage_trains_like_pytorch_and_sends_what_it_planned(llama, stage, worlds):
    for binary in each(lambda world: llama.compile(zero(stage), world), worlds):
        run, plan = launch(binary, **llama.run_flags()), dump(binary)
        llama.assert_matches(run)
        assert run.stderr == ""
        if plan["world_size"] > 1:
            run.assert_sent_as_planned(plan)


@pytest.mark.long
def test_sixteen_ranks():
    Job(recipe=Recipe(steps=3, rows_per_step=32)).check((zero(3), 16, 1), (zero(1), 16))


def test_threads_and_the_planners_own_sizes(llama):
    llama.check(({"zero_optimization": {"stage": "auto"}}, 2), (zero(0), 1, 12), threads=3)


def test_a_short_last_batch_counts_only_its_own_rows():
    job = Job(recipe=Recipe(steps=3))
    del job.rows[-9:]
    job.check((zero(3), 3), max_steps=None, num_train_epochs=1)


def whole_elements(collective):
    size = collective["group_size"]
    return collective["sent_bytes"] * size / (size - 1) / 4 / (2 if collective["kind"] == "all_reduce" else 1)


@pytest.mark.parametrize("stage", range(4))
def test_bucket_sizes_are_kept(llama, stage):
    """A tensor that is larger than its bound travels alone."""
    for reduce, gather in [(30_000, 12_000), (3_000, 50_000)]:
        config = zero(stage, reduce_bucket_size=reduce, allgather_bucket_size=gather)
        shared = [c for c in llama.plan(config, WORLD, 1)["collectives"] if len(c["tensors"]) > 1]
        assert shared or reduce < 4096
        for collective in shared:
            assert whole_elements(collective) <= (gather if collective["kind"] == "all_gather" else reduce)


def gathers(plan, tensor):
    return {c["phase"] for c in plan["collectives"] if c["kind"] == "all_gather" and tensor in c["tensors"]}


def test_persistence_threshold_and_reuse_distance_are_kept(llama):
    norm, matrix = "model.layers.0.input_layernorm.weight", "model.layers.0.mlp.up_proj.weight"
    plan = llama.plan(zero(3, stage3_param_persistence_threshold=64), WORLD, 1)
    assert gathers(plan, norm) == {"update"}
    assert gathers(plan, matrix) == {"forward", "backward"}
    assert "forward" in gathers(llama.plan(zero(3), WORLD, 1), norm)


def test_max_live_parameters_is_kept():
    job, bound = Job(num_hidden_layers=6), 40_000
    config = zero(3, stage3_max_reuse_distance=1e9, stage3_max_live_parameters=bound)
    assert 0 < gathered_bytes(job.compile(config, WORLD, 1, plan_only=True)) <= 4 * bound


def test_each_stage_holds_less_than_the_one_before():
    job = Job(recipe=Recipe(rows_per_step=16, length=8), num_hidden_layers=8)
    plans = each(lambda stage: job.plan(zero(stage), 8, 1, bf16=True), range(4))
    sizes = [plan["device_bytes"] for plan in plans]
    assert sizes == sorted(set(sizes), reverse=True)
    assert all(plan["live_bytes_bound"] <= plan["device_bytes"] for plan in plans)
    assert {plan["parameters"] for plan in plans} == {job.load().num_parameters()}
