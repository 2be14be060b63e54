"""QLoRA, 8-bit AdamW and FP8: against their definitions, with the other features, and in files."""

import json
import math
import shutil
from dataclasses import replace

import pytest
import quantized
import reference
import safetensors.torch
import torch
from harness import (
    FLOAT32,
    ROOT,
    Job,
    assert_refused,
    command,
    each,
    edit_json,
    load_weights,
    long,
    scratch,
    succeed,
    zero,
)
from quantized import FourBit
from reference import Recipe

RECIPE = Recipe(steps=3, rows_per_step=8)
OFFLOAD = dict.fromkeys(("offload_optimizer", "offload_param"), {"device": "cpu"})
EVEN = {"intermediate_size": 144}  # FP8 takes only multiples of 16
QLORA = {"quantization_bit": 4}
MUON = {"type": "Muon", "params": {"lr": 3e-3, "momentum": 0.9, "weight_decay": 0.1, "eps": 1e-5}}
STACKS = ["experts.gate_up_proj", "experts.down_proj"]
UP = "model.layers.1.mlp.up_proj.weight"


def on_rounded(job, rounding=None):
    """Plain LoRA on the weights that 4 bits leave."""
    folder = (rounding or FourBit()).save_rounded(scratch(), job.model)
    return reference.train(reference.load_model(folder, job.adapter), job.rows, job.recipe)


def train_model(job, model, *layout, **flags):
    twin = Job.__new__(Job)
    vars(twin).update(vars(job), model=model)
    return twin.train(*layout, **flags)


@pytest.fixture(scope="module")
def adapted():
    """Its matrices span several groups of scales, and start within the groups of their stacks."""
    return Job("qwen2", RECIPE, lora={}, intermediate_size=328)


@pytest.fixture(scope="module")
def packed(adapted):
    return FourBit().save_packed(scratch() / "packed", adapted.model)


@pytest.mark.parametrize(("flags", "rounding", "config"), [
    ({}, FourBit(), zero(3)),
    long({"quantization_type": "fp4", "double_quantization": "false"}, FourBit("fp4", False), zero(0)),
    long({"gradient_checkpointing": True}, FourBit(), zero(3, **OFFLOAD))])
def test_qlora_is_lora_on_the_rounded_weights(adapted, flags, rounding, config):
    run = adapted.train(config, 2, **QLORA, **flags)
    adapted.assert_matches(run, expected=on_rounded(adapted, rounding))
    assert run.column("loss")[0] != pytest.approx(adapted.expected.losses[0], rel=1e-4)


def test_gpt2_is_quantised_as_its_transpose_and_opens_packed():
    job = Job("gpt2", RECIPE, lora={}, n_inner=68)
    run = job.train(zero(3), 2, **QLORA)
    job.assert_matches(run, expected=on_rounded(job))
    train_model(job, FourBit().save_packed(scratch() / "packed", job.model), zero(3), 2).assert_same_bits(run)


@pytest.mark.long
@pytest.mark.parametrize("family", ["llama", "gpt2"])
def test_a_new_dora_adapter_changes_nothing_of_the_rounded_model(family):
    job = Job(family, replace(RECIPE, steps=1))
    rounded = reference.load_model(FourBit().save_rounded(scratch(), job.model))
    run = job.train(zero(3), 2, finetuning_type="lora", use_dora=True, **QLORA)
    assert run.column("loss") == pytest.approx([reference.mean_loss(rounded, job.rows).item()], rel=1e-5)


@pytest.mark.parametrize("size", [2, long(1)])
def test_each_matrix_of_each_expert_is_quantised_by_itself(size):
    job = Job("qwen3_moe", RECIPE, lora=dict(target_modules=["q_proj"], target_parameters=STACKS))
    rounded = shutil.copytree(job.model, scratch() / "rounded")
    weights = {name: FourBit().round(weight)[0] if name.endswith("_proj.weight") else weight
               for name, weight in load_weights(job.model).items()}
    safetensors.torch.save_file(weights, rounded / "model.safetensors", {"format": "pt"})

    expected = reference.train(reference.load_model(rounded, job.adapter), job.rows, job.recipe)
    job.assert_matches(job.train(zero(3), 4, expert_parallel_size=size, **QLORA), expected=expected)


def test_a_packed_folder_wins_over_the_flags_and_keeps_what_it_skipped(adapted):
    rounding = FourBit(skipped=("model.layers.0.mlp", "model.layers.1.self_attn.k_proj"),
                       storage=torch.bfloat16)
    folder = rounding.save_packed(scratch() / "packed", adapted.model)
    run = train_model(adapted, folder, zero(3), 2, quantization_type="fp4", **QLORA)
    adapted.assert_matches(run, expected=on_rounded(adapted, rounding))
    assert "'--quantization_type' has no effect" in run.stderr


@pytest.mark.parametrize("ending", [
    ".absmax", ".quant_state.bitsandbytes__nf4", long(""), long(".quant_map"), long(".nested_absmax"),
    long(".nested_quant_map")])
def test_a_missing_key_is_named(adapted, packed, ending):
    folder = shutil.copytree(packed, scratch() / "damaged")
    tensors = load_weights(folder)
    del tensors[UP + ending]
    safetensors.torch.save_file(tensors, folder / "model.safetensors")
    line = command("zerocc", "train", folder, **adapted.flags(zero(3), 1))
    assert_refused(line, UP + ending.removesuffix("nf4"), "missing")


def test_a_config_that_contradicts_its_weights_is_refused(adapted, packed):
    folder = shutil.copytree(packed, scratch() / "other")
    settings = json.loads((folder / "config.json").read_text())["quantization_config"]
    edit_json(folder / "config.json", quantization_config=settings | {"bnb_4bit_quant_type": "fp4"})
    assert_refused(command("zerocc", "train", folder, **adapted.flags(zero(3), 1)), "is in nf4", "fp4")


@pytest.mark.parametrize("family", ["qwen2", long("gpt2")])
def test_merging_into_a_packed_model_gives_floats(family):
    job, merged = Job(family, lora={}), scratch() / "merged"
    folder = FourBit().save_packed(scratch() / "packed", job.model)
    succeed(command("zerocc", "merge", folder, "-o", merged, adapter_name_or_path=job.adapter))

    rounded = reference.load_model(FourBit().save_rounded(scratch(), job.model), job.adapter)
    torch.testing.assert_close(reference.load_model(merged).state_dict(),
                               rounded.merge_and_unload().state_dict())


@pytest.mark.long
def test_qlora_resumes_on_other_ranks_but_not_without_its_bits(adapted):
    flags = dict(reproducible=True, bf16=True)
    unbroken = adapted.train(zero(3), 2, save_steps=2, **QLORA, **flags)
    flags["resume_from_checkpoint"] = unbroken.folder / "checkpoint-2"
    adapted.train(zero(2), 1, **QLORA, **flags).assert_same_bits(unbroken)
    assert_refused(adapted.line(zero(2), 1, **flags), "quantise them as it did")


@pytest.mark.parametrize("config", [zero(1), long(zero(3, **OFFLOAD))], ids=["device", "offload"])
def test_8bit_adamw_rounds_the_moments_of_large_tensors_but_no_embedding(config):
    # Only the second step has a rate, so the update shows one rounding.
    job = Job("qwen2", Recipe(steps=2, warmup_steps=2), intermediate_size=137)
    model = job.load()
    with quantized.rounding_moments(quantized.small_state(model)):
        expected = reference.train(model, job.rows, job.recipe)

    run = job.train(config, 3, optim="adamw_8bit")
    job.assert_matches(run, replace(FLOAT32, update=4e-3), expected)
    with pytest.raises(AssertionError, match="relative error"):
        job.assert_matches(run, replace(FLOAT32, update=4e-3))


@pytest.mark.parametrize(("family", "other"), [("phi", {}), long("qwen3_moe", {"expert_parallel_size": 2})])
def test_8bit_moments_resume_with_the_same_bits(family, other):
    job, flags = Job(family, RECIPE, intermediate_size=137), dict(reproducible=True)
    unbroken = job.train(zero(0), 4, optim="adamw_8bit", save_steps=2, expert_parallel_size=1, **flags)
    flags["resume_from_checkpoint"] = unbroken.folder / "checkpoint-2"
    job.train(zero(3, **OFFLOAD), 2, optim="adamw_8bit", **flags, **other).assert_same_bits(unbroken)
    assert_refused(job.line(zero(0), 1, **flags), "8-bit AdamW", "--optim")


@pytest.mark.parametrize(("family", "lora"), [("qwen2", None), ("llama", {}), long("gpt2", None)])
def test_fp8_is_far_nearer_to_its_definition_than_to_float32(family, lora):
    """At a rate of 0 each step is a first one. It has 2^k targets, so sums and means round alike."""
    job = Job(family, Recipe(rows_per_step=8, learning_rate=0), lora, **{} if family == "gpt2" else EVEN)
    for row in job.rows:
        row["labels"] = [reference.IGNORED] * (len(row["input_ids"]) - 8) + row["input_ids"][-8:]

    right = reference.train(quantized.use_fp8(job.load()), job.rows, job.recipe)
    run = job.train(zero(3), 2, fp8=True)
    for key, near, far in [("loss", right.losses, job.expected.losses),
                           ("grad_norm", right.grad_norms, job.expected.grad_norms)]:
        assert math.dist(run.column(key), near) < 0.5 * math.dist(far, near), key


@pytest.mark.parametrize(("recipe", "flags"), [
    (RECIPE, {"optim": "adamw_8bit"}), long(replace(RECIPE, optimizer=MUON), {}),
    long(RECIPE, {"finetuning_type": "freeze", "freeze_trainable_layers": 1}),
    long(RECIPE, {"finetuning_type": "lora"})], ids=["8bit", "muon", "freeze", "lora"])
def test_fp8_has_the_same_bits_in_every_layout_and_after_resuming(recipe, flags):
    job, flags = Job("qwen2", recipe, **EVEN), flags | dict(fp8=True, bf16=True, reproducible=True)
    first = job.train(zero(1), 2, save_steps=2, **flags)
    others = [(zero(3, zero_hpz_partition_size=2, **OFFLOAD), 4, {"gradient_checkpointing": True}),
              (zero(0), 1, {"resume_from_checkpoint": first.folder / "checkpoint-2"})]
    for run in each(lambda other: job.train(*other[:2], **flags, **other[2]), others):
        run.assert_same_bits(first)


@pytest.mark.long
def test_fp8_saves_frozen_weights_as_they_were():
    job = Job("qwen2", RECIPE, **EVEN)
    run = job.train(zero(3), 2, fp8=True, finetuning_type="freeze", freeze_trainable_layers=-1)
    assert torch.equal(run.weights[UP], load_weights(job.model)[UP])


@pytest.mark.long
def test_an_overflow_under_fp8_skips_the_step():
    job = Job("qwen2", replace(RECIPE, steps=8), **EVEN)
    config = zero(3) | {"fp16": {"enabled": True, "initial_scale_power": 21, "hysteresis": 1}}
    skipped = job.train(config, 2, fp8=True).column("skipped")
    assert skipped[0] and not skipped[-1]


def planning(model, **flags):
    flags = dict(hardware="h100-sxm", bf16=True, per_device_train_batch_size=1, cutoff_len=128) | flags
    return command("zerocc", "compile", model, "-o", scratch() / "plan", plan_only=True, **flags)


def test_fp8_says_what_it_leaves():
    said = succeed(planning(Job("qwen2_moe").model, fp8=True)).stderr
    assert "leaves the experts" in said and "multiples of 16" in said


@pytest.mark.parametrize(("flags", "mentions"), [
    (dict(quantization_bit=8, finetuning_type="lora"), ["quantization_bit", "4"]),
    (dict(quantization_bit=4, finetuning_type="freeze"), ["quantization_bit", "lora"]),
    (dict(quantization_bit=4, finetuning_type="lora", quantization_method="gptq"), ["gptq", "bnb"]),
    (dict(quantization_bit=4, finetuning_type="lora", fp8=True), ["fp8", "quantization_bit"]),
    (dict(fp8=True, finetuning_type="lora", use_dora=True), ["fp8", "use_dora"]),
    (dict(fp8=True, hardware="a100-80gb"), ["fp8", "a100-80gb"]),
    (dict(optim="adafactor"), ["optim", "adamw_8bit"]),
    (dict(optim="adamw_8bit", use_muon=True), ["optim", "use_muon"]),
    (dict(optim="adamw_8bit", deepspeed={"optimizer": {"type": "AdamW"}}), ["--optim", "optimizer"])])
def test_what_cannot_be_done_is_named(flags, mentions):
    assert_refused(planning(ROOT / "examples/tiny-llama", **flags), *mentions)


@pytest.mark.parametrize(("section", "mention"), [
    ({"quant_method": "awq", "bits": 4}, "awq"),
    ({"quant_method": "bitsandbytes", "load_in_8bit": True}, "load_in_8bit"),
    ({"quant_method": "bitsandbytes", "load_in_4bit": True}, "--finetuning_type lora")])
def test_a_quantised_model_that_cannot_be_trained_is_named(section, mention):
    folder = shutil.copytree(ROOT / "examples/tiny-llama", scratch() / "model")
    edit_json(folder / "config.json", quantization_config=section)
    assert_refused(planning(folder), "quantization_config", mention)


@pytest.mark.long
@pytest.mark.parametrize(("flags", "remedy"), [
    (dict(memory_limit="700MiB"), "--optim adamw_8bit"),
    (dict(memory_limit="90MiB", finetuning_type="lora"), "--quantization_bit 4"),
    (dict(memory_limit="120MiB", finetuning_type="lora"), "--fp8")])
def test_a_job_that_does_not_fit_is_told_which_would(flags, remedy):
    folder = shutil.copytree(ROOT / "examples/tiny-llama", scratch() / "model")
    edit_json(folder / "config.json", hidden_size=512, intermediate_size=2048, num_hidden_layers=12)
    assert_refused(planning(folder, world_size=1, **flags), f"\n  {remedy}\n")


def test_a_model_is_evaluated_in_4_bits_without_an_adapter(adapted, packed):
    rows = adapted.run_flags()["data"]

    def loss_of(model, **flags):
        output = scratch() / "out"
        succeed(command("zerocc", "train", model, eval_data=rows, do_train=False, output_dir=output,
                        cutoff_len=RECIPE.length, **flags))
        return json.loads((output / "eval_results.json").read_text())["eval_loss"]

    rounded = loss_of(FourBit().save_rounded(scratch(), adapted.model))
    assert [loss_of(packed), loss_of(adapted.model, **QLORA)] == pytest.approx([rounded] * 2, rel=1e-6)
    assert loss_of(adapted.model) != pytest.approx(rounded, rel=1e-5)

    planned = succeed(command("zerocc", "compile", packed, plan_only=True, do_train=False, target="cpu"))
    assert "frozen layers in nf4" in planned.stdout


@pytest.mark.parametrize(("flags", "warning"), [
    (dict(quantization_type="fp4"), "'--quantization_type' has no effect without"),
    (dict(optim="adamw_torch", deepspeed=zero(0) | {"optimizer": MUON}), "'--optim' has no effect"),
    (dict(**QLORA, finetuning_type="lora", lora_target="q_proj", additional_target="down_proj"),
     "PEFT opens it only")])
def test_what_may_surprise_is_said(flags, warning):
    assert warning in succeed(planning(ROOT / "examples/tiny-llama", **flags)).stderr
