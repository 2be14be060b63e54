"""Compiled plans go through the CUDA runtime, on stand-ins that record its calls to NVIDIA's libraries."""

import json
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import cuda_rules as rules
import cuda_trace
import pytest
import torch
from cuda_trace import COLLECTIVES, NCCL, Rank, executed, named, portable_work, sent_bytes, steps
from exported import TensorJob, save_tensors
from harness import PRECISIONS, TOOLS, Job, assert_refused, command, dump, long, scratch, succeed, zero
from operator_cases import FAMILIES, Cases
from reference import Recipe

RECORDER = TOOLS.parent / "test/zerocc-cuda-recorder"
pytestmark = pytest.mark.skipif(
    not (TOOLS.parent / "lib/zerocc/runner-cuda").exists(),
    reason="zerocc was built without the CUDA toolkit",
)

BF16, FP16 = PRECISIONS["bf16"], PRECISIONS["fp16"]
MUON = {"optimizer": {"type": "Muon", "params": {"lr": 0.01}}}
ZEROPP = dict(zero_hpz_partition_size=2, zero_quantized_weights=True, zero_quantized_gradients=True)
LORA_WITH_TOKENS = dict(finetuning_type="lora", trainable_token_indices="1,2")
HOST, DISK = {"device": "cpu"}, {"device": "nvme", "nvme_path": tempfile.gettempdir()}


@pytest.fixture(scope="module")
def job():
    return Job(recipe=Recipe(rows_per_step=16), num_hidden_layers=1)


@dataclass
class Recording:
    ranks: list[Rank]
    summary: dict
    output: Path


def compile_plan(job: Job, config: dict, world: int, **flags: object) -> Path:
    return job.compile(config, world, 1, target="cuda", hardware="h100-sxm", plan_only=True, **flags)


def record(job: Job, plan: Path, gpus: int = 8, **flags: object) -> Recording:
    folder, output = scratch(), scratch()
    succeed(
        command(
            RECORDER,
            plan,
            folder,
            gpus,
            data=job.run_flags()["data"],
            threads=1,
            output_dir=output,
            **dict(max_steps=3) | flags,
        )
    )
    return Recording(cuda_trace.read(folder), json.loads((output / "run.json").read_text()), output)


def check(ranks: list[Rank], *exempt: object) -> None:
    for rule in rules.RULES:
        if rule not in exempt:
            rule(ranks)


@pytest.fixture(scope="module")
def plan(job):
    """Four micro-batches, so two are trips of a loop, on two nodes of two."""
    return compile_plan(
        job, zero(3, zero_hpz_partition_size=2, zero_quantized_gradients=True) | BF16, 4, ranks_per_node=2
    )


@pytest.fixture(scope="module")
def replayed(job, plan):
    return record(job, plan)


@pytest.mark.parametrize(
    ("config", "world", "flags"),
    [
        pytest.param(zero(0), 1, {}, id="alone"),
        pytest.param(zero(1) | FP16, 2, {}, id="stage1-fp16"),
        pytest.param(zero(2) | BF16 | MUON, 4, {}, id="stage2-muon"),
        pytest.param(zero(3, **ZEROPP) | BF16, 8, {"ranks_per_node": 4}, id="zeropp"),
        pytest.param(zero(3, mics_shard_size=2), 4, {}, id="mics"),
        pytest.param(zero(3, offload_optimizer=DISK, offload_param=HOST) | BF16, 2, {}, id="offload"),
        pytest.param(zero(3) | BF16, 2, LORA_WITH_TOKENS, id="lora-tokens"),
        long(zero(0) | BF16, 8, {}),
        long(zero(3) | MUON, 8, {"reproducible": True}),
        long(zero(2, offload_optimizer=HOST) | FP16 | MUON, 2, {}),
    ],
)
def test_a_plan_keeps_every_rule_and_sends_what_it_says(job, config, world, flags):
    plan = compile_plan(job, config, world, **flags)
    run, planned = record(job, plan), dump(plan)
    assert len(run.ranks) == world
    check(run.ranks)
    last_steps = [calls[steps(calls)[-1]] for calls in map(executed, run.ranks)]
    sent = max(sum(map(sent_bytes, step)) for step in last_steps)
    assert sent == run.summary["sent_bytes_per_step"] == planned["sent_bytes_per_step"]
    assert run.summary["collectives_per_step"] == planned["collectives_per_step"]
    for step in last_steps:
        heavy = named(step, "cublasLtMatmul", "cudnnBackendExecute", "cudaLaunchHostFunc", *NCCL)
        assert heavy and all(call.get("replayed") for call in heavy)
        assert bool(named(step, "cudaLaunchHostFunc")) == ("offload_optimizer" in config["zero_optimization"])


@pytest.mark.long
@pytest.mark.parametrize("family", FAMILIES)
def test_imported_operators_compile_for_a_gpu_and_keep_every_rule(family):
    job, folder = TensorJob(Cases(FAMILIES[family]), {"one": torch.ones(12)}), scratch()
    flags = dict(target="cuda", hardware="h100-sxm")
    job.compile(zero(3) | BF16, 2, 2, **flags)
    plan = job.compile(zero(3) | BF16, 2, 2, **flags, plan_only=True)
    succeed(command(RECORDER, plan, folder, 2, data=save_tensors(job.tensors), output_dir=scratch()))
    check(cuda_trace.read(folder))


def test_a_rank_finds_its_numa_node_before_it_pins(replayed):
    for calls in replayed.ranks:
        assert named(calls, "cudaDeviceGetPCIBusId", "cudaHostAlloc")[0]["call"] == "cudaDeviceGetPCIBusId"


def test_only_large_groups_leave_their_collectives_to_the_switch(job):
    run = record(job, compile_plan(job, zero(3, zero_hpz_partition_size=2) | BF16, 8))
    for calls in run.ranks:
        assert named(calls, "ncclCommInitRankConfig")[0]["efficient"]
        assert {call["efficient"] for call in named(calls, "ncclCommSplit")} == {False}


def test_each_share_of_labels_has_a_graph_without_the_empty_chunks():
    job = Job(recipe=Recipe(steps=4, rows_per_step=2, length=1024), num_hidden_layers=1)
    for index, row in enumerate(job.rows):
        labelled = 1000 if index // 2 % 2 else 100
        row.update(input_ids=[1] * 1024, labels=[-100] * (1024 - labelled) + [1] * labelled)

    plan = compile_plan(job, zero(3) | BF16, 2, reproducible=True)
    run = record(job, plan, max_steps=4, shuffle="false")
    check(run.ranks, rules.steps_only_enqueue)
    rules.steps_only_enqueue(run.ranks, captures=2)
    for calls in map(executed, run.ranks):
        few, many, few_again, many_again = (named(calls[step], "cublasLtMatmul") for step in steps(calls))
        assert len(few_again) == len(few) == len(many) - 3 * 3 == len(many_again) - 3 * 3
        assert all(call.get("replayed") for call in few_again + many_again)

    profiled = record(job, plan, max_steps=4, shuffle="false", profile=scratch() / "trace.json")
    for calls in map(executed, profiled.ranks):
        assert {len(named(calls[step], "cublasLtMatmul")) for step in steps(calls)} == {len(many)}


def test_channels_shrink_with_the_peers_unless_the_user_chose_them(job, monkeypatch):
    def channels(run):
        return {named(calls, "ncclCommInitRankConfig")[0]["channels"] for calls in run.ranks}

    # Muon exchanges over the world, and quantised gradients within a node and between nodes.
    config = zero(3, zero_quantized_gradients=True) | BF16 | MUON
    plan = compile_plan(job, config, 8, ranks_per_node=4)
    run = record(job, plan, max_steps=1)
    rules.transfer_buffers_fit_the_reserve(run.ranks)
    assert channels(run) == {"4"}

    monkeypatch.setenv("NCCL_MAX_P2P_NCHANNELS", "16")
    assert channels(record(job, plan, max_steps=1)) == {"16"}


def test_graphs_change_nothing_that_a_stream_runs(job, plan, replayed):
    eager = record(job, plan, cuda_graphs="false")
    check(eager.ranks)
    # Each run notes when it saved its files.
    assert eager.summary | {"model_files": None} == replayed.summary | {"model_files": None}
    for plain, graphed in zip(eager.ranks, replayed.ranks, strict=True):
        assert not named(plain, "cudaStreamBeginCapture")
        assert len(named(graphed, "cudaGraphInstantiate")) == 3  # before the loop, the loop, and after it
        assert len(named(graphed[steps(graphed)[-1]], "cudaGraphLaunch")) == 4
        assert portable_work(plain) == portable_work(graphed)


def test_profile_and_evaluation_are_captured_too(job, plan):
    run = record(job, plan, profile=scratch() / "trace.json", eval_data=job.run_flags()["data"])
    check(run.ranks, rules.the_host_runs_one_step_ahead)
    assert any(call["external"] for call in named(run.ranks[0], "cudaEventRecordWithFlags"))
    assert len(named(run.ranks[1], "cudaGraphInstantiate")) > 3


def test_a_checkpoint_leaves_and_enters_through_legal_calls(job, plan):
    saving = record(job, plan, save_steps=2)
    checkpoint = saving.output / "checkpoint-2"
    resumed = record(job, plan, resume_from_checkpoint=checkpoint, max_steps=5)
    check(saving.ranks, rules.steps_only_enqueue, rules.the_host_runs_one_step_ahead)
    check(resumed.ranks)
    assert [len(steps(calls)) for calls in resumed.ranks] == [3] * 4
    # A master and two moments for each weight, and a little for the indexes and the manifest.
    stored = sum(file.stat().st_size for file in checkpoint.iterdir())
    assert stored == pytest.approx(12 * dump(plan)["parameters"], rel=0.05)


def test_each_row_length_has_graphs_of_its_own():
    job = Job(recipe=Recipe(steps=3, rows_per_step=8), num_hidden_layers=1)
    job.rows[8:16] = [{key: values[-8:] for key, values in row.items()} for row in job.rows[8:16]]
    plan = compile_plan(job, zero(3) | BF16, 2, row_lengths=8)
    run = record(job, plan, shuffle="false")
    check(run.ranks, rules.steps_only_enqueue)
    rules.steps_only_enqueue(run.ranks, captures=2)
    assert run.summary["steps_by_row_length"] == {"8": 1, "32": 2}
    assert run.summary["sent_bytes_per_step"] == dump(plan)["sent_bytes_per_step"]
    assert len(named(run.ranks[0], "cudaGraphInstantiate")) == 2 * 3


@pytest.mark.long
@pytest.mark.parametrize(("kernel", "on_cudnn"), [("auto", True), ("tiled", False)])
def test_packed_documents_run_on_the_kernel_that_was_planned(job, kernel, on_cudnn):
    run = record(job, compile_plan(job, zero(3) | BF16, 2, neat_packing=True, attention_kernel=kernel))
    check(run.ranks, rules.steps_only_enqueue)
    assert bool(named(run.ranks[0], "cudnnBackendExecute")) == on_cudnn


def test_memory_is_reported_and_ranges_name_the_plans_ops(replayed):
    calls = replayed.ranks[0]
    assert replayed.summary["device_bytes_used"] == sum(call["bytes"] for call in named(calls, "cudaMalloc"))
    assert replayed.summary["reserve_bytes"] == 1632 * 2**20
    names = {call["name"] for call in named(calls, "pushRange")}
    assert {"init", "step", "export", "segment 1"} <= names
    assert any(name.startswith("Backward ") and "layers.0" in name and "Matmul" in name for name in names)


def test_ranks_share_gpus_only_when_asked(job, plan, replayed):
    def hosts(run):
        return {named(calls, "ncclCommInitRankConfig")[0]["host"] for calls in run.ranks}

    assert_refused(command(RECORDER, plan, scratch(), 3, **job.run_flags()), "needs 4 GPUs")
    shared = record(job, plan, gpus=3, share_gpus=True)
    assert [named(calls, "cudaSetDevice")[0]["gpu"] for calls in shared.ranks] == [0, 1, 2, 0]
    assert len(hosts(shared)) == 4 and hosts(replayed) == {""}
    assert not named(shared.ranks[0], "ncclCommRegister")
    assert len(named(replayed.ranks[0], "ncclCommRegister")) == len(
        named(replayed.ranks[0], "ncclCommDestroy")
    )


# Each fault is made in rank 1's calls.


def change(name, *, captured=False, **edits):
    """Edits the first such call of the first step, or of the first capture."""

    def fault(calls):
        start = calls.index(named(calls, "cudaStreamBeginCapture")[0]) if captured else steps(calls)[0].start
        call = next(call for call in named(calls[start:], name) if call.get("buffers", True))
        call |= {key: edit(call) for key, edit in edits.items()}

    return fault


def change_at_start(name, **edits):
    return lambda calls: named(calls, name)[0].update(edits)


def drop(name):
    return lambda calls: calls.remove(named(calls, name)[0])


def insert(name, after):
    return lambda calls: calls.insert(calls.index(named(calls, after)[0]) + 1, {"call": name})


def operand(index, source=None, shift=0):
    def edit(call):
        moved = call["buffers"][index if source is None else source] + shift
        return [*call["buffers"][:index], moved, *call["buffers"][index + 1 :]]

    return edit


def swap_collectives_of_two_groups(calls):
    collectives = named(calls, *COLLECTIVES)
    one = collectives[0]
    other = next(call for call in collectives if call["group"] != one["group"])
    first, second = calls.index(one), calls.index(other)
    calls[first], calls[second] = other, one


def skip_a_join(calls):
    origin = named(calls, "cudaStreamBeginCapture")[0]["stream"]
    end = calls.index(named(calls, "cudaStreamEndCapture")[0])
    calls.insert(end, named(calls, *COLLECTIVES)[0] | {"stream": calls[end - 2]["stream"]})
    assert calls[end]["stream"] != origin


def query_a_captured_event(calls):
    end = calls.index(named(calls, "cudaStreamEndCapture")[0])
    calls.insert(end + 1, {"call": "cudaEventQuery", "event": calls[end - 1]["event"]})


def wait_for_the_first_step(calls):
    queries = named(calls[steps(calls)[0].stop :], "cudaEventQuery")
    queries[0]["reached"] = 1


def learn_of_the_first_step_last(calls):
    reached = next(call for call in named(calls[steps(calls)[0].stop :], "cudaEventQuery") if call["reached"])
    calls.remove(reached)
    calls.append(reached)


def download_to_one_slot(calls):
    first, second = (named(calls[step.stop :], "cudaMemcpyAsync")[0] for step in steps(calls)[:2])
    second["to"] = first["to"]


@pytest.mark.parametrize(
    ("rule", "fault", "message"),
    [
        (rules.operands_lie_in_allocations, change("ncclAllGather", count=lambda _: 2**30), "outside device"),
        (
            rules.operands_lie_in_allocations,
            change("cudaMemcpyAsync", bytes=lambda _: 2**30),
            "outside device",
        ),
        (rules.operands_lie_in_allocations, change("cudaMemcpyAsync", to=lambda _: 8), "pageable"),
        (
            rules.operands_lie_in_allocations,
            change("cudaMemcpyAsync", to=lambda c: c["from"]),
            "overlaps itself",
        ),
        (rules.operands_are_aligned, change("cudaLaunchKernel", buffers=operand(0, shift=4)), "misaligned"),
        (rules.operands_are_aligned, change("cublasLtMatmul", buffers=operand(1, shift=16)), "misaligned"),
        (rules.matmuls_are_well_formed, change("cublasLtMatmul", d=lambda c: c["d"][::-1]), "shapes"),
        (rules.matmuls_are_well_formed, change("cublasLtMatmul", buffers=operand(3, 0)), "overlaps an input"),
        (rules.matmuls_are_well_formed, change("cublasLtMatmul", buffers=operand(2, 3, 16)), "not in place"),
        (rules.matmuls_are_well_formed, change("cublasLtMatmul", buffers=operand(4, 0)), "shared workspace"),
        (
            rules.matmuls_are_well_formed,
            change("cublasLtMatmul", sizes=lambda c: [*c["sizes"][:4], 0]),
            "too little",
        ),
        (
            rules.collectives_overlap_only_in_place,
            change("ncclAllGather", to=lambda c: c["from"]),
            "not in place",
        ),
        (
            rules.collectives_overlap_only_in_place,
            change("ncclRecv", to=lambda _: 0, count=lambda _: 2**60),
            "receive overlaps",
        ),
        (rules.collectives_have_one_order, change("ncclAllGather", stream=lambda _: 1), "two streams"),
        (rules.collectives_have_one_order, change("ncclSend", count=lambda c: c["count"] + 1), "on count"),
        (rules.collectives_have_one_order, change("ncclAllReduce", type=lambda _: 0), "on type"),
        (rules.collectives_have_one_order, change("ncclAllGather", replayed=lambda _: True), "on replayed"),
        (rules.collectives_have_one_order, swap_collectives_of_two_groups, "deadlock|disagree"),
        (rules.collectives_have_one_order, drop("cudaGraphLaunch"), "deadlock|disagree"),
        (rules.registration_is_symmetric, drop("ncclCommRegister"), "unevenly"),
        (rules.registration_is_symmetric, change("ncclAllGather", to=lambda c: c["to"] + 256), "unevenly"),
        (rules.registrations_cover_whole_mappings, change_at_start("ncclCommRegister", bytes=512), "part of"),
        (
            rules.transfer_buffers_fit_the_reserve,
            change_at_start("ncclCommInitRankConfig", channels=64),
            "overrun",
        ),
        (rules.captures_are_legal, insert("cudaMalloc", after="cudaStreamBeginCapture"), "not allowed"),
        (
            rules.captures_are_legal,
            change("cudaStreamWaitEvent", captured=True, event=lambda _: 1),
            "outside the",
        ),
        (rules.captures_are_legal, change("ncclAllGather", captured=True, stream=lambda _: 1), "not forked"),
        (rules.captures_are_legal, change("cudaStreamBeginCapture", stream=lambda _: 0), "cannot begin"),
        (rules.captures_are_legal, change("cudaStreamEndCapture", stream=lambda _: 1), "another stream"),
        (rules.captures_are_legal, skip_a_join, "not joined"),
        (rules.captures_are_legal, change("cudaLaunchKernel", captured=True, kernel=lambda _: 1), "ran once"),
        (
            rules.captures_are_legal,
            change("cudaEventRecordWithFlags", external=lambda _: 1),
            "external record",
        ),
        (rules.captures_are_legal, query_a_captured_event, "only in a graph"),
        (rules.steps_only_enqueue, insert("cudaMalloc", after="cudaGraphUpload"), "allocates"),
        (
            rules.steps_only_enqueue,
            lambda calls: calls.insert(steps(calls)[1].stop, {"call": "cudaEventQuery"}),
            "blocks",
        ),
        (rules.the_host_runs_one_step_ahead, wait_for_the_first_step, "waits for a step"),
        (rules.the_host_runs_one_step_ahead, learn_of_the_first_step_last, "too early"),
        (rules.the_host_runs_one_step_ahead, download_to_one_slot, "one slot"),
        (rules.teardown_is_ordered, drop("cudaGraphExecDestroy"), "outlives"),
        (rules.teardown_is_ordered, drop("ncclCommDeregister"), "still registered"),
    ],
)
def test_a_rule_notices_its_fault(replayed, rule, fault, message):
    ranks = list(replayed.ranks)
    ranks[1] = [dict(call) for call in ranks[1]]
    fault(ranks[1])
    with pytest.raises(AssertionError, match=message):
        rule(ranks)


def test_launched_ranks_get_nccls_id_and_make_the_same_calls(job, plan, replayed):
    """The stand-in refuses an id that did not come from rank 0."""
    folder, output, rows = scratch(), scratch(), job.run_flags()["data"]
    line = command(RECORDER, plan, folder, 2, data=rows, threads=1, output_dir=output, max_steps=3)
    launch = ["WORLD_SIZE=4", "LOCAL_SIZE=2", "MASTER_ADDR=127.0.0.1"]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(succeed, [["env", f"RANK={rank}", *launch, *line] for rank in range(4)]))
    ranks = cuda_trace.read(folder)
    check(ranks)
    for launched, forked in zip(ranks, replayed.ranks, strict=True):
        assert list(map(sent_bytes, named(launched, *NCCL))) == list(map(sent_bytes, named(forked, *NCCL)))
