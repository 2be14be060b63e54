"""Several row lengths in one plan, and packed documents that do not see each other."""

import json
import re
from pathlib import Path

import pytest
import reference
from harness import (
    FLOAT16,
    PRECISIONS,
    Job,
    Run,
    assert_refused,
    command,
    dump,
    each,
    long,
    scratch,
    succeed,
    zero,
)
from optimizers import SECTIONS
from reference import Recipe

# The longest row of each step; every other row has at most 6 tokens.
LONGEST = [8, 32, 9, 16, 6, 17]
STEPS_BY_LENGTH = {"8": 2, "16": 2, "32": 2}
ZEROPP = dict(zero_hpz_partition_size=2, zero_quantized_weights=True, zero_quantized_gradients=True,
              zeropp_loco_param={"err_beta": 0.8})


def document(index: int, length: int) -> reference.Row:
    ids = [(17 * index + 3 * position) % reference.VOCABULARY for position in range(length)]
    return {"input_ids": ids, "labels": [reference.IGNORED] * (index % 3) + ids[index % 3:]}


def mixed_job(family: str = "llama", longest: list[int] = LONGEST, optimizer: dict | None = None,
              **changes: object) -> Job:
    """A step's longest row falls to a different rank and micro-batch each time."""
    job = Job(family, Recipe(steps=len(longest), length=max(longest), optimizer=optimizer), **changes)
    size = job.recipe.rows_per_step
    job.rows = [document(step * size + row, most if row == 5 * step % size else 4 + row % 3)
                for step, most in enumerate(longest) for row in range(size)]
    return job


def steps_by_length(run: Run) -> dict[str, int]:
    return json.loads((run.folder / "run.json").read_text())["steps_by_row_length"]


def take_lengths(plan: dict) -> list[int]:
    return [length["tokens"] for length in plan.pop("row_lengths")]


@pytest.mark.parametrize(("family", "changes", "config", "world"), [
    ("llama", {}, zero(3), 2),
    long("gpt2", {"optimizer": SECTIONS["muon"]}, zero(1, offload_optimizer={"device": "cpu"}), 3),
    long("mistral", {"lora": {}}, zero(3), 1),
])
def test_each_step_runs_at_the_shortest_length_and_gives_pytorchs_answer(family, changes, config, world):
    job = mixed_job(family, **changes)
    [run] = job.check((config, world), row_lengths="16,8", scramble=1, eval_data=job.run_flags()["data"])
    assert steps_by_length(run) == STEPS_BY_LENGTH
    loss = reference.mean_loss(job.load(run), job.rows).item()
    assert run.column("eval_loss", "eval.jsonl") == pytest.approx([loss], rel=1e-5)


@pytest.mark.long
def test_shorter_rows_come_unasked_and_change_no_figure():
    job = mixed_job(longest=[128, 256, 20], num_hidden_layers=1)
    [run] = job.check((zero(3), 2))
    assert steps_by_length(run) == {"128": 2, "256": 1}
    alone = job.plan(zero(3), 2)
    run.assert_sent_as_planned(alone)
    several = dump(job.compile(zero(3), 2))
    assert (take_lengths(alone), take_lengths(several)) == ([256], [256, 128])
    assert several == alone


@pytest.mark.long
def test_zeropp_and_offload_send_what_the_dump_says_of_each_length():
    """Short rows need no recomputation. Quantised gradients round a last bit to a whole level."""
    job, config = mixed_job(longest=[8, 7, 8]), zero(3, offload_optimizer={"device": "cpu"}, **ZEROPP)
    flags = dict(ranks_per_node=2, cutoff_len=256, sequence_parallel_size=1)
    flags["memory_limit"] = job.least_memory(config, 4, 1, **flags)
    short, padded = each(lambda lengths: job.train(config, 4, 1, row_lengths=lengths, scramble=1, **flags),
                         ["8", "off"])
    job.assert_matches(short, FLOAT16, job.result_of(padded))
    planned = job.plan(config, 4, 1, row_lengths=8, **flags)["row_lengths"]
    for run, length in zip((padded, short), planned, strict=True):
        assert steps_by_length(run) == {str(length.pop("tokens")): 3}
        assert length.items() <= json.loads((run.folder / "run.json").read_text()).items()


@pytest.mark.long
def test_every_layout_gives_the_same_bits():
    job = mixed_job("gpt2", attn_pdrop=0.1, resid_pdrop=0.1, num_hidden_layers=1)
    first, other = each(lambda at: job.train(at[0] | PRECISIONS["bf16"], at[1], reproducible=True,
                                             row_lengths="8,16"), [(zero(0), 1), (zero(3), 3)])
    assert steps_by_length(first) == steps_by_length(other) == STEPS_BY_LENGTH
    other.assert_same_bits(first)


@pytest.mark.long
def test_a_row_has_one_dropout_mask_at_any_length():
    job = mixed_job("gpt2", [8, 32, 7], lora={"lora_dropout": 0.3}, embd_pdrop=0.3, resid_pdrop=0.3,
                    num_hidden_layers=1)
    short, padded = each(lambda lengths: job.train(zero(0), 1, row_lengths=lengths), ["8", "off"])
    assert (steps_by_length(short), steps_by_length(padded)) == ({"8": 2, "32": 1}, {"32": 3})
    job.assert_matches(short, expected=job.result_of(padded))


@pytest.mark.long
def test_a_profile_runs_the_length_that_is_predicted():
    job = mixed_job(num_hidden_layers=1)
    run = job.train(zero(0), 1, row_lengths="8", profile=scratch() / "trace.json")
    assert steps_by_length(run) == {"32": len(LONGEST)} and "kind of op" in run.stdout


@pytest.mark.parametrize("config", [zero(2), zero(3, **ZEROPP) | PRECISIONS["bf16"]], ids=["plain", "zeropp"])
def test_named_lengths_keep_to_the_least_memory(llama, config):
    flags = dict(cutoff_len=512, ranks_per_node=2, gradient_accumulation_steps=3)
    flags["memory_limit"] = llama.least_memory(config, 4, 1, **flags)
    alone = llama.plan(config, 4, 1, **flags)
    several = llama.plan(config, 4, 1, row_lengths="100,256", **flags)
    assert (take_lengths(alone), take_lengths(several)) == ([512], [512, 256, 100])
    assert several == alone


def test_buckets_are_shared_where_fusion_differs():
    """The longer rows look up their embeddings twice, as a tied head would, and the shorter store them."""
    shape, plan = scratch() / "shape.json", scratch() / "plan"
    shape.write_text(json.dumps({"model_type": "phi", "vocab_size": 512, "hidden_size": 256,
                                 "intermediate_size": 768, "num_hidden_layers": 3, "num_attention_heads": 4,
                                 "num_key_value_heads": 2}))
    config = {"zero_optimization": {"stage": 3, "stage3_max_reuse_distance": 1e8,
                                    "offload_optimizer": {"device": "cpu"}}}
    succeed(command("zerocc", "compile", shape, "-o", plan, plan_only=True, deepspeed=config, target="cuda",
                    world_size=8, ranks_per_node=4, bf16=True, finetuning_type="lora", cutoff_len=512,
                    per_device_train_batch_size=1, gradient_accumulation_steps=3, row_lengths=256))
    assert take_lengths(dump(plan)) == [512, 256]


def test_the_tables_name_the_lengths(llama):
    plan = llama.compile(zero(0), 1, plan_only=True, row_lengths="8, 32,16,8")
    assert re.search(r"rows of 32 tokens \(or 16, 8\)", succeed(command("zerocc-dump", plan)).stdout)


def test_what_cannot_be_done_is_refused(llama):
    for lengths in ("33", "0", "8,,16", "half"):
        assert_refused(llama.line(zero(0), 1, row_lengths=lengths), "--row_lengths", lengths, "32")
    assert_refused(llama.line(zero(0), 1, row_lengths=",".join(map(str, range(1, 17)))), "limit is 16")
    fixed = ("zerocc", "compile", Path(__file__).with_name("dropout.mlir"), "-o", scratch() / "train")
    assert_refused(command(*fixed, row_lengths=1), "--row_lengths", "one row length")
    assert_refused(command(*fixed, neat_packing=True), "--neat_packing", "segments")


@pytest.mark.parametrize("family", ["gpt2", "mistral", *map(long, ["llama", "phi", "qwen2", "qwen3"])])
def test_neatly_packed_documents_train_as_they_do_alone(family):
    """Each step is an epoch: twelve documents, which fit its four rows only when packed."""
    job = Job(family, Recipe(steps=3), **({"sliding_window": 5} if family == "mistral" else {}))
    documents = [document(index, 5 + index % 6) for index in range(job.recipe.rows_per_step)]
    job.rows = documents * job.recipe.steps
    job.check((zero(3), 2), neat_packing=True, gradient_accumulation_steps=1,
              data=reference.save_rows(scratch() / "documents.jsonl", documents))
