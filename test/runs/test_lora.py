"""LoRA adapters: fresh, continued, saved for PEFT and merged."""

import json

import optimizers
import peft.optimizers
import pytest
import reference
import torch
from harness import BFLOAT16, Job, assert_refused, command, each, load_weights, long, scratch, succeed, zero
from reference import Recipe


@pytest.mark.parametrize(("family", "keys"), [
    ("gpt2", {}),
    ("qwen2", {"target_modules": ["q_proj", "down_proj"], "use_rslora": True}),
    ("llama", {"trainable_token_indices": [200, 3, 6]}),
    ("gpt2", {"use_dora": True, "modules_to_save": ["wte", "ln_f"]}),
    long("llama", {"use_dora": True, "modules_to_save": ["lm_head"]}), long("phi", {"use_dora": True}),
    long("phi", {"modules_to_save": ["lm_head", "mlp"], "target_modules": ["q_proj"]}),
    long("llama", {"modules_to_save": ["embed_tokens", "lm_head"]}),
    long("phi", {"trainable_token_indices": {"embed_tokens": [9, 12], "lm_head": [9, 12]}}),
    long("qwen2", {"trainable_token_indices": [9, 12]}), long("gpt2", {"trainable_token_indices": [9, 12]}),
    long("phi", {"target_modules": r".*\.1\..*(fc1|dense)"}), long("llama", {}), long("qwen3", {}),
], ids=str)
def test_an_adapter_continues_and_merges(family, keys):
    job = Job(family, lora=keys)
    run, _ = job.check((zero(3), 2), (zero(1), 3))
    merged = scratch()
    succeed(command("zerocc", "merge", job.model, "-o", merged, adapter_name_or_path=run.folder))
    torch.testing.assert_close(reference.load_model(merged).state_dict(),
                               job.load(run).merge_and_unload().state_dict())


def test_a_fresh_adapter_starts_as_peft_does_and_trains_like_it():
    job = Job()
    flags = dict(finetuning_type="lora", lora_rank=4, lora_alpha=6, lora_target="q_proj,up_proj")
    start = job.train(zero(3), 2, **flags, learning_rate=0)
    run = job.train(zero(3), 2, **flags)

    config = json.loads((run.folder / "adapter_config.json").read_text())
    assert (config["r"], config["lora_alpha"]) == (4, 6)
    assert len(start.weights) == 2 * 2 * 2
    for name, factor in start.weights.items():
        bound = 0 if "lora_B" in name else factor.shape[1] ** -0.5
        assert 0.9 * bound <= factor.abs().max() <= bound
    job.adapter = start.folder
    job.assert_matches(run)


@pytest.mark.parametrize("family", ["llama", long("qwen2")])
def test_more_tokens_start_from_the_model_and_train_as_in_peft(family):
    job = Job(family, lora={"trainable_token_indices": [12]}, pad_token_id=9)
    earlier = job.train(zero(3), 2)
    start = job.train(zero(3), 2, adapter_name_or_path=earlier.folder, trainable_token_indices="9,12",
                      learning_rate=0)
    torch.testing.assert_close(job.load(start).merge_and_unload().state_dict(),
                               job.load(earlier).merge_and_unload().state_dict())

    run = job.train(zero(3), 2, adapter_name_or_path=earlier.folder, trainable_token_indices="9,12")
    job.adapter = start.folder
    job.assert_matches(run)
    assert {len(rows) for name, rows in run.weights.items() if "tokens_delta" in name} == {2}


def test_lora_in_bf16():
    Job(lora={"trainable_token_indices": [3, 6]}).check((zero(3), 2, 6), bf16=True, tolerance=BFLOAT16)


@pytest.mark.parametrize("stage", [0, 3])
def test_a_frozen_tensor_costs_only_its_weights(stage):
    """Doubling the vocabulary adds frozen weights, and only a few rows of logits."""
    recipe, world, added = Recipe(rows_per_step=2, length=6), 2, 4096 * 64
    jobs = [Job(recipe=recipe, lora={}, vocab_size=size) for size in (4096, 8192)]
    small, large = each(lambda job: job.plan(zero(stage), world, 1, bf16=True), jobs)
    factors = load_weights(jobs[0].adapter)
    assert small["trainable_parameters"] == sum(factor.numel() for factor in factors.values())
    copies = 1 if stage == 0 else 1 / world + 1  # the shard, and the gathered whole
    logits = 4096 * recipe.length * 8
    assert 0 < large["live_bytes_bound"] - small["live_bytes_bound"] <= 2 * added * copies + logits
    for collective in small["collectives"]:
        if any("lora_" not in name for name in collective["tensors"]):
            assert stage == 3 and collective["kind"] == "all_gather" and collective["phase"] != "update"


def test_what_cannot_be_adapted_is_refused(llama):
    assert_refused(llama.line(zero(3), 2, finetuning_type="lora", lora_target="q_prj"), "q_prj")
    assert_refused(Job(lora={"bias": "all"}).line(zero(3), 2), "adapter_config.json", "'bias'")
    assert_refused(Job(lora={}).line(zero(3), 2, use_dora=True), "--use_dora", "adapter_config.json")
    assert_refused(llama.line(zero(3), 2, finetuning_type="lora", additional_target="head"), "'head'")
    assert_refused(llama.line(zero(3), 2, loraplus_lr_ratio=4), "--loraplus_lr_ratio", "lora")
    assert_refused(Job(lora={}).line(zero(3), 2, lora_rank=5), "--lora_rank", "'r'")
    for tokens in ("251", "one"):
        assert_refused(llama.line(zero(3), 2, finetuning_type="lora", trainable_token_indices=tokens),
                       "--trainable_token_indices", tokens)


def test_a_new_adapter_with_rslora_trains_as_pefts_does():
    """The first step's rate is 0, so a run of one step saves the adapter as it started."""
    job, flags = Job("qwen2"), dict(finetuning_type="lora", lora_rank=4, use_rslora=True)
    start, run = job.train(zero(3), 2, max_steps=1, **flags), job.train(zero(3), 2, **flags)

    job.adapter = start.folder
    assert json.loads((run.folder / "adapter_config.json").read_text())["use_rslora"] is True
    job.assert_matches(run)


def test_rslora_is_not_laid_over_an_adapter_that_was_trained_without():
    assert_refused(Job(lora={}).line(zero(3), 2, use_rslora=True), "--use_rslora", "adapter_config.json")


@pytest.mark.parametrize(("family", "flags"), [
    ("llama", {"use_dora": True, "additional_target": "lm_head,norm"}),
    long("gpt2", {"use_dora": True}), long("qwen2", {"additional_target": "embed_tokens,layers.1.mlp"}),
], ids=str)
def test_a_new_variant_starts_as_the_model_and_trains_as_pefts(family, flags):
    job, flags = Job(family), flags | {"finetuning_type": "lora"}
    start, run = job.train(zero(3), 3, max_steps=1, **flags), job.train(zero(2), 2, **flags)
    assert run.column("loss")[0] == pytest.approx(job.expected.losses[0], rel=1e-5)

    del job.expected
    job.adapter = start.folder
    job.assert_matches(run)


def test_dora_with_dropout_is_the_same_in_every_layout_and_evaluates_as_peft_does():
    job = Job("qwen2", Recipe(steps=2), lora={"use_dora": True, "lora_dropout": 0.2})
    flags = dict(reproducible=True, eval_data=job.run_flags()["data"])
    one, two = job.train(zero(3), 2, **flags), job.train(zero(0), 1, **flags)
    one.assert_same_bits(two)

    expected = reference.mean_loss(job.load(one).eval(), job.rows).item()
    assert one.column("eval_loss", "eval.jsonl") == pytest.approx([expected], rel=1e-5)


@pytest.mark.parametrize("config", [zero(3), long(zero(2, offload_optimizer={"device": "cpu"}))])
def test_lora_plus_raises_the_rates_that_peft_does(config, monkeypatch):
    job = Job("qwen2", lora={"use_dora": True, "modules_to_save": ["q_proj"], "target_modules": ["up_proj"]})
    model, recipe = job.load(), job.recipe
    theirs = peft.optimizers.create_loraplus_optimizer(
        model, torch.optim.AdamW, lr=recipe.learning_rate, loraplus_lr_ratio=8, eps=recipe.adam_epsilon,
        loraplus_weight_decay=recipe.weight_decay)
    monkeypatch.setattr(optimizers, "of_trainer", lambda *_: theirs)

    expected = reference.train(model, job.rows, recipe)
    job.assert_matches(job.train(config, 2, loraplus_lr_ratio=8), expected=expected)


def test_dora_in_bf16():
    Job(lora={"use_dora": True}).check((zero(3), 2, 6), bf16=True, tolerance=BFLOAT16)
