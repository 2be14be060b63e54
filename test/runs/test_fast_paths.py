"""Joined matmuls, the head that skips tokens and batched Muon give PyTorch's answer, and plans take them."""

import json
from collections import Counter

import pytest
import reference
from harness import (
    BFLOAT16,
    PRECISIONS,
    ROOT,
    Job,
    Run,
    command,
    dump,
    each,
    launch,
    long,
    scratch,
    succeed,
    zero,
)
from optimizers import SECTIONS
from reference import IGNORED, Recipe

ROOMY = dict(reduce_bucket_size=5e8)
H100 = dict(target="cuda", hardware="h100-sxm", bf16=True)


def ops_of(plan, *dump_flags) -> list[dict]:
    """Those of a step. A loop's are listed once."""
    trace = scratch() / "trace.json"
    succeed(command("zerocc-dump", plan, *dump_flags, trace=trace))
    return [event for event in json.loads(trace.read_text())["traceEvents"] if event["ph"] == "X"]


def count_ops(job: Job, config: dict, world: int = 1, micro: int = 12, **flags) -> Counter:
    plan = job.compile(config, world, micro, plan_only=True, **flags)
    return Counter(op["name"].split()[0] for op in ops_of(plan))


# Joined matmuls


@pytest.mark.parametrize("family", ["qwen2", "qwen3", long("llama"), long("phi"), long("mistral")])
def test_joined_layers_match_pytorch(family):
    Job(family).check((zero(3, **ROOMY), 2), (zero(1, **ROOMY), 1))


@pytest.mark.parametrize("adapter", [dict(r=4), dict(r=3, target_modules=["q_proj", "v_proj", "up_proj"])])
def test_joined_adapters_match_peft(adapter):
    Job("qwen2", lora=adapter).check((zero(3, **ROOMY), 2))


def test_a_layer_takes_four_matmuls_a_pass_and_at_most_six_more_for_each_under_lora():
    shallow, deep = (Job("qwen2", num_hidden_layers=layers) for layers in (2, 3))

    def in_a_layer(config, **flags):
        flags |= H100 | dict(gradient_checkpointing="false")
        return count_ops(deep, config, **flags) - count_ops(shallow, config, **flags)

    full = in_a_layer(zero(3, **ROOMY))
    assert full["Matmul"] == 12 and full["Clear"] == full["Copy"] == 0
    assert in_a_layer(zero(3, **ROOMY), finetuning_type="lora")["Matmul"] == 32
    assert in_a_layer(zero(3, reduce_bucket_size=5000))["Matmul"] == 18, "only the keys and values fit"


def test_adapters_are_not_joined_where_their_zeros_would_cost_more():
    job = Job("qwen2", num_hidden_layers=1)

    def matmuls(**flags):
        return count_ops(job, zero(3, **ROOMY), finetuning_type="lora", **flags)["Matmul"]

    assert matmuls(lora_rank=64, **H100) == matmuls(lora_rank=8, **H100)
    assert matmuls(lora_rank=64) > matmuls(lora_rank=8)

    # The gate keeps its own product, forward and backward, if only its neighbour is adapted.
    assert matmuls(lora_target="o_proj,up_proj") == matmuls(lora_target="o_proj,gate_proj,up_proj") + 2


@pytest.mark.long
def test_a_residual_in_a_matmul_is_still_a_checkpoint_beside_a_large_workspace():
    recipe = Recipe(rows_per_step=16, length=1024)
    job = Job(recipe=recipe, num_hidden_layers=12, hidden_size=512, intermediate_size=2048)
    kept, recomputed = (job.plan(zero(3), 8, 2, gradient_checkpointing=mode, **H100)["device_bytes"]
                        for mode in ("false", "true"))
    assert recomputed < 0.6 * kept


def test_a_stack_has_the_same_bits_in_buckets_that_are_too_small_for_it():
    job = Job("qwen2")
    layouts = [(zero(3, reduce_bucket_size=1000), 3), (zero(0, **ROOMY), 1)]
    small, large = each(lambda at: job.train(at[0] | PRECISIONS["bf16"], at[1], reproducible=True), layouts)
    small.assert_same_bits(large)


# The head


def mostly_prompt(family: str = "llama", **changes) -> Job:
    """Micro-batches of 1,024 tokens, whose labels fill none, one, two and all of their four chunks."""
    recipe = Recipe(steps=4, rows_per_step=32, length=128)
    job = Job(family, recipe, num_hidden_layers=1, **changes)
    for index, row in enumerate(job.rows):
        step, place = divmod(index, recipe.rows_per_step)
        ids = (row["input_ids"] * 2)[:recipe.length]
        labelled = [20, 127, 0, 50][step] if place >= 8 else 3
        row.update(input_ids=ids, labels=[IGNORED] * (len(ids) - labelled) + ids[len(ids) - labelled:])
    return job


@pytest.mark.parametrize(("family", "changes"), [
    ("llama", {}), ("phi", {}), long("qwen2", dict(lora=dict(r=4, trainable_token_indices=[1, 2, 5])))])
def test_skipped_chunks_leave_no_trace(family, changes):
    """Memory is filled with NaN, which a skipped op would leave for others to read."""
    job = mostly_prompt(family, **changes)
    job.check((zero(3), 2, 8), (zero(0), 1, 8), scramble=1, reproducible=True, row_lengths="off")


def test_skipping_holds_in_bf16_in_evaluation_and_for_the_planners_chunks():
    job = mostly_prompt()
    data = job.run_flags()["data"]
    run = job.train(zero(2) | PRECISIONS["bf16"], 2, 8, scramble=2, eval_data=data, row_lengths="off")
    job.assert_matches(run, BFLOAT16)

    expected = reference.mean_loss(job.load(run), job.rows).item()
    assert run.column("eval_loss", "eval.jsonl") == pytest.approx([expected], rel=5e-3)


@pytest.mark.parametrize("precision", ["fp32", "bf16", long("fp16")])
def test_a_head_that_is_padded_for_a_gpu_learns_the_same(precision):
    """CPU ranks are not given this pass, so it is run for them beforehand."""
    text = (ROOT / "examples/mlp.mlir").read_text()
    for old, new in {"4x32xi": "4x256xi", "128x": "1024x", "64x": "61x", "= 64": "= 61"}.items():
        text = text.replace(old, new)

    on_a_gpu = 'zero.hardware = {target = "cuda"}'
    line = command("zerocc-opt", "--graph-fuse-loss", "--graph-pad-vocabulary=type=bf16")
    padded = succeed(line, input=text.replace("= 61}", f"= 61, {on_a_gpu}}}")).stdout
    assert "tensor<64x32xf32>" in padded

    tokens = [[(row + 3 * place) % 61 for place in range(256)] for row in range(24)]
    rows = [{"input_ids": ids, "labels": [IGNORED] * prompt + ids[prompt:]}
            for ids, prompt in zip(tokens, [240] * 8 + [1] * 8 + [150] * 8, strict=True)]

    def train(model: str) -> Run:
        file = scratch() / "model.mlir"
        file.write_text(model.replace(f", {on_a_gpu}", ""))
        return launch("zerocc", "train", file, data=reference.save_rows(scratch() / "rows.jsonl", rows),
                      deepspeed=zero(3) | PRECISIONS[precision], target="cpu", threads=1, max_steps=3,
                      gradient_accumulation_steps=2, shuffle="false", reproducible=True, scramble=1,
                      train_from_scratch=True, learning_rate=1e-2)

    plain, wide = each(train, [text, padded])
    for key in ("loss", "grad_norm"):
        assert wide.column(key) == pytest.approx(plain.column(key), rel=1e-5 if precision == "fp32" else 5e-3)


def test_a_gpu_multiplies_by_an_odd_vocabulary_in_aligned_rows():
    plan = Job("gpt2").compile(zero(3), 1, 12, plan_only=True, row_lengths="off", **H100)
    shapes = " ".join(json.dumps(op) for op in ops_of(plan) if op["name"].startswith("Matmul"))
    assert "n=256 " in shapes and "=251 " not in shapes


# Muon


def test_muon_in_batches_matches_the_reference_with_fewer_matmuls():
    job = Job(recipe=Recipe(optimizer=SECTIONS["muon"], steps=3), num_hidden_layers=6, intermediate_size=64)
    job.check((zero(1), 1, 12), (zero(3), 2, 6))

    batched, single = (count_ops(job, zero(1, **ROOMY), reproducible=mode) for mode in ("false", "true"))
    assert single["Matmul"] - batched["Matmul"] >= 15 * 6 * 7 // 2


# Attention


def attention_of(job: Job, **flags) -> tuple[str, str, float]:
    plan = dump(job.compile(zero(3), 1, 12, plan_only=True, **H100 | flags))
    (decision,) = (each for each in plan["decisions"] if each["subject"] == "attention")
    return decision["choice"], decision["reason"], plan["predicted_step_seconds"]


def test_a_plan_names_and_prices_its_attention_kernel():
    job = Job(recipe=Recipe(length=1024))
    fused, tiled, wide = (attention_of(job, **flags)
                          for flags in ({}, dict(attention_kernel="tiled"), dict(bf16="false")))
    assert [fused[0], tiled[0], wide[0]] == ["cuDNN", "tiled, on tensor cores", "tiled, in float32"]
    assert fused[2] < tiled[2] < wide[2]
    assert "--attention_kernel" in tiled[1]


@pytest.mark.parametrize("hardware", ["a100-80gb", "h100-sxm", "b200", "rtx-4090", "rtx-5090"])
def test_sixteen_bits_stay_on_tensor_cores(hardware):
    plain, dropping = Job(num_hidden_layers=1), Job(num_hidden_layers=1, attention_dropout=0.1)
    packed = attention_of(plain, hardware=hardware, neat_packing=True)[0]
    assert packed == ("cuDNN" if hardware in ("h100-sxm", "b200") else "tiled, on tensor cores")

    choice, reason, _ = attention_of(dropping, hardware=hardware)
    assert choice == "tiled, on tensor cores" and "dropout" in reason
    assert "float32" not in attention_of(plain, hardware=hardware, reproducible=True)[0]
