"""DPO and its variants, KTO and reward models train as PyTorch does with two models."""

import json
import math
import shutil

import peft
import pytest
import reference
import torch
import transformers
from harness import (
    ROOT,
    Run,
    assert_refused,
    command,
    dump,
    each,
    edit_json,
    launch,
    long,
    scratch,
    succeed,
    zero,
)
from preferences import NOISE, PreferenceJob, load_reward_model, make_rows
from reference import Recipe
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

LN_2 = math.log(2)
OFFLOAD = dict.fromkeys(("offload_optimizer", "offload_param"), {"device": "cpu"})


@pytest.fixture(scope="module")
def job():
    return PreferenceJob(given=dict(pref_beta=0.3, dpo_label_smoothing=0.2, pref_ftx=0.5))


@pytest.fixture(scope="module")
def binary(job):
    return job.compile(zero(3), 2)


def run_binary(job, binary, **flags):
    return launch(binary, **job.run_flags() | flags)


def save(rows):
    return reference.save_rows(scratch() / "rows.jsonl", rows)


def test_dpo(job, binary):
    run = run_binary(job, binary, scramble=1)
    job.assert_matches(run)
    run.assert_sent_as_planned(dump(binary))
    assert run.column("tokens")[0] == sum(
        label >= 0 for row in job.rows[:8] for label in row["chosen_labels"] + row["rejected_labels"])
    assert run.column("rewards/accuracies")[-1] > 0.5 and "reference 4/4" in run.stdout


@pytest.mark.parametrize("given", [
    dict(pref_loss="orpo", pref_beta=0.5), long(dict(pref_loss="hinge")),
    long(dict(pref_loss="ipo", pref_beta=0.5)),
    long(dict(pref_loss="simpo", pref_beta=2.0, simpo_gamma=0.8))], ids=lambda given: given["pref_loss"])
def test_other_losses(given):
    (run,) = PreferenceJob(given=given).check((zero(1), 1))
    assert ("reference" in run.stdout) == (given["pref_loss"] in ("hinge", "ipo"))


def test_kto_with_a_short_last_batch_and_one_kind_in_a_step():
    job = PreferenceJob("kto", given=dict(pref_beta=0.2, kto_chosen_weight=1.5, kto_rejected_weight=0.7,
                                          pref_ftx=0.1))
    job.rows = [row | {"kto_tags": row["kto_tags"] and index >= 8} for index, row in enumerate(job.rows[:-3])]
    (run,) = job.check((zero(3), 2, 1))
    assert run.column("kl")[-1] > 0.1 and run.column("rewards/margins")[0] is None


@pytest.mark.parametrize("family", [
    "qwen2", *map(long, ["llama", "gpt2", "phi", "phi3", "mistral", "qwen3", "gemma2", "gemma3_text", "olmo2",
                         "mixtral", "qwen2_moe", "qwen3_moe"])])
def test_a_reward_model_opens_in_transformers(family):
    job = PreferenceJob("rm", family)
    job.rows = job.rows[:-3]
    (run,) = job.check((zero(3), 2))
    saved, report = transformers.AutoModelForSequenceClassification.from_pretrained(
        run.folder, output_loading_info=True)
    assert not any(report.values()) and saved.config.num_labels == 1
    assert saved.config.architectures == [type(saved).__name__]


@pytest.mark.long
def test_a_reward_model_goes_on_from_its_head_and_scores_the_end_token():
    job = PreferenceJob("rm", pad_token_id=2)
    first = job.train(zero(0), 1, finetuning_type="freeze", freeze_trainable_layers=1)
    assert first.weights["score.weight"].any()
    assert json.loads((first.folder / "config.json").read_text())["pad_token_id"] is None

    job.model = first.folder
    job.check((zero(0), 1))
    assert job.expected.losses[0] < LN_2 - 0.02
    assert_refused(job.line(zero(0), 1, stage="dpo"), "architectures", "rm")


def test_a_reward_adapter_saves_its_head_and_merges():
    job = PreferenceJob("rm", "qwen2", lora={})
    (run,) = job.check((zero(3), 1))
    assert peft.PeftConfig.from_pretrained(run.folder).task_type == "SEQ_CLS"

    merged, tokens = scratch(), torch.tensor([job.rows[0]["chosen_input_ids"]])
    succeed(command("zerocc", "merge", job.model, "-o", merged, adapter_name_or_path=run.folder))
    torch.testing.assert_close(load_reward_model(merged)(tokens).logits, job.load(run)(tokens).logits)


@pytest.mark.long
@pytest.mark.parametrize("lora", [
    dict(lora_dropout=0.5), dict(use_dora=True), dict(modules_to_save=["lm_head"]),
    dict(trainable_token_indices=[1, 30])], ids=str)
def test_the_reference_of_an_adapter_is_its_base(lora):
    job = PreferenceJob(family="qwen2", lora=lora)
    job.check((zero(3), 1))
    assert abs(job.expected.losses[0] - LN_2) > 0.01


@pytest.mark.parametrize(("family", "flags"), [
    ("gpt2", dict(bf16=True, neftune_noise_alpha=5)),
    long("qwen3_moe", dict(bf16=True, expert_parallel_size=2)),
    long("llama", dict(finetuning_type="lora", quantization_bit=4, bf16=True)),
    long("gemma2", dict(fp16=True)),
    long("llama", dict(fp8=True, optim="adamw_8bit"))], ids=str)
def test_the_model_starts_as_its_reference(family, flags):
    changes = {"gpt2": dict(attn_pdrop=0.1, resid_pdrop=0.1), "llama": dict(intermediate_size=144)}
    run = PreferenceJob(family=family, **changes.get(family, {})).train(zero(3), 2, shuffle="true", **flags)
    assert run.column("loss")[0] == pytest.approx(LN_2, abs=1e-5)
    assert run.column("rewards/margins")[0] == pytest.approx(0, abs=1e-5)


@pytest.mark.parametrize(("stage", "family", "flags"), [
    ("dpo", "llama", {}), long("kto", "gemma2", {}), long("rm", "qwen2", {}),
    long("dpo", "qwen3_moe", dict(expert_parallel_size=2))])
def test_split_rows(stage, family, flags):
    job = PreferenceJob(stage, family, Recipe(steps=3, rows_per_step=8, length=31))
    job.check((zero(3), 4), sequence_parallel_size=2, gradient_accumulation_steps=2, scramble=1, **flags)


@pytest.mark.long
@pytest.mark.parametrize(("stage", "tight"), [("dpo", False), ("dpo", True), ("rm", True)])
def test_long_rows_in_chunks_and_tiles(stage, tight):
    # Sums are ten times those of the other tests, and so is their rounding.
    recipe = Recipe(steps=3, rows_per_step=2, length=500, warmup_steps=0, learning_rate=1e-4)
    job = PreferenceJob(stage, recipe=recipe, given=dict(pref_beta=0.01))
    job.check((zero(3, **OFFLOAD), 1), scramble=1,
              memory_limit=job.least_memory(zero(3, **OFFLOAD), 1) if tight else None)


@pytest.mark.parametrize("stage", [long("dpo"), long("kto"), long("rm")])
def test_the_same_bits_in_every_layout(stage):
    job, flags = PreferenceJob(stage), dict(bf16=True, reproducible=True, shuffle="true")
    first, second = each(lambda layout: job.train(*layout, **flags), [(zero(0), 1), (zero(3), 4)])
    second.assert_same_bits(first)
    assert second.column("rewards/margins") == first.column("rewards/margins")


def test_resuming_keeps_the_reference_and_computes_only_what_it_lacks(job, binary):
    whole = run_binary(job, binary, save_steps=2)
    resumed = run_binary(job, binary, resume_from_checkpoint=whole.folder / "checkpoint-2")
    resumed.assert_same_bits(whole)
    assert "reference" not in resumed.stdout

    steady = dict(lr_scheduler_type="constant", shuffle="true")
    short = run_binary(job, binary, max_steps=2, save_steps=2, **steady)
    checkpoint = short.folder / "checkpoint-2"
    longer = run_binary(job, binary, max_steps=6, resume_from_checkpoint=checkpoint, **steady)
    assert "reference 2/2" in short.stdout and "reference 2/2" in longer.stdout
    longer.assert_same_bits(run_binary(job, binary, max_steps=6, **steady))


def test_evaluation_keeps_the_first_reference_and_reports_rewards(job, binary):
    held = make_rows("dpo", 45, 32)[32:]
    run = run_binary(job, binary, eval_data=save(held), report_to="tensorboard")
    loss, metrics = job.judge(job.load(run), held)

    results = json.loads((run.folder / "eval_results.json").read_text())
    assert results["eval_loss"] == pytest.approx(loss.item(), rel=1e-5)
    assert results["eval_rewards/margins"] == pytest.approx(metrics["rewards/margins"].item(), abs=NOISE)

    events = EventAccumulator(str(run.folder / "runs")).Reload()
    (accuracy,) = events.Scalars("eval/rewards/accuracies")
    assert accuracy.value == pytest.approx(results["eval_rewards/accuracies"])
    margins = run.column("rewards/margins")
    assert [event.value for event in events.Scalars("train/rewards/margins")] == pytest.approx(margins)
    history = json.loads((run.folder / "trainer_state.json").read_text())["log_history"]
    assert [entry["rewards/margins"] for entry in history[:4]] == pytest.approx(margins)


def test_held_out_pairs_stay_whole(job, binary):
    run = run_binary(job, binary, val_size=8, max_steps=3)
    (held,) = run.column("tokens", "eval.jsonl")
    assert held + sum(run.column("tokens")) == sum(run_binary(job, binary).column("tokens"))


def test_another_reference_must_be_the_same_kind_of_model(job, binary):
    other = PreferenceJob(given=job.given | dict(ref_model=run_binary(job, binary).folder))
    edit_json(other.given["ref_model"] / "config.json", rope_theta=10000, rope_scaling=None)
    run = run_binary(other, binary, save_steps=2)
    other.assert_matches(run)
    for flags in [dict(resume_from_checkpoint=run.folder / "checkpoint-2"),
                  dict(do_train="false", eval_data=job.run_flags()["data"])]:
        assert_refused(command(binary, **job.run_flags() | flags), "--ref_model")

    rotated = shutil.copytree(job.model, scratch() / "model")
    edit_json(rotated / "config.json", rope_parameters=None, rope_theta=50)
    wider = reference.make_model(scratch(), "llama", intermediate_size=64)
    for folder, mention in [(rotated, "rope_theta"), (wider, "shape"), (scratch() / "none", "folder")]:
        assert_refused(command(binary, **job.run_flags(), ref_model=folder), "--ref_model", mention)


def test_a_key_that_only_one_config_sets_is_refused(job, binary):
    for changes, mention in [(dict(rope_parameters=None), "'rope_theta' is 10000 in the model's"),
                             (dict(partial_rotary_factor=0.5), "'partial_rotary_factor' is 0.5 in this")]:
        folder = shutil.copytree(job.model, scratch() / "model")
        edit_json(folder / "config.json", **changes)
        assert_refused(command(binary, **job.run_flags(), ref_model=folder), "--ref_model", mention)


def gemma3_rope(**local):
    whole = dict(rope_type="default", rope_theta=1e6)
    return dict(rope_parameters=dict(full_attention=whole, sliding_attention=whole | local))


@pytest.mark.parametrize(("family", "same", "other", "mention"), [
    ("gemma2", dict(rope_scaling=None), dict(final_logit_softcapping=None), "final_logit_softcapping"),
    long("gemma3_text", dict(rope_parameters=None, rope_theta=1e6, rope_local_base_freq=1e4),
         gemma3_rope(rope_theta=50), "rope_local_theta")], ids=["cap", "local rope"])
def test_a_reference_may_differ_only_in_how_its_config_is_written(family, same, other, mention):
    job = PreferenceJob(family=family)
    binary = job.compile(zero(0), 1)
    alike, unlike = (shutil.copytree(job.model, scratch() / "model") for _ in range(2))
    edit_json(alike / "config.json", **same)
    edit_json(unlike / "config.json", **other)

    assert run_binary(job, binary, ref_model=alike).column("loss")[0] == pytest.approx(LN_2)
    assert_refused(command(binary, **job.run_flags(), ref_model=unlike), "--ref_model", mention)


def test_what_does_not_fit_the_stage_is_named(job, binary):
    plain, tagged = save([{"input_ids": [1, 2, 3]}]), save(make_rows("kto", 4, 32))
    tokens = scratch() / "long.tokens"
    succeed(command("zerocc-tokenize", save(make_rows("dpo", 8, 64)), "-o", tokens, stage="dpo"))

    for flags, mention in [(dict(data=plain), "chosen_input_ids"), (dict(data=tagged), "kto"),
                           (dict(data=tokens), "--cutoff_len"), (dict(packing=True), "--packing"),
                           (dict(stage="sft"), "compile with --stage sft"), (dict(stage="ppo"), "not built"),
                           (dict(pref_beta="nan"), "--pref_beta")]:
        assert_refused(command(binary, **job.run_flags() | flags), mention)

    for flags, mention in [(dict(neat_packing=True), "--neat_packing"), (dict(stage="grpo"), "not built"),
                           (dict(pref_loss="kto_pair"), "sigmoid, hinge"), (dict(ld_alpha=0.5), "ld_alpha"),
                           (dict(pref_loss="ipo"), "dpo_label_smoothing")]:
        assert_refused(job.line(zero(0), 1, **flags), mention)

    for data, stages in [(job.run_flags()["data"], "dpo or rm"), (tokens, "dpo or rm"), (tagged, "kto")]:
        assert_refused(command("zerocc", "preview", job.model, data=data, stage="sft"), f"--stage {stages}")
    assert_refused(command("zerocc", "compile", ROOT / "examples/mlp.mlir", stage="dpo", plan_only=True),
                   "family")


@pytest.mark.parametrize("stage", ["dpo", "kto"])
def test_preview_shows_both_sides(job, stage):
    rows = make_rows(stage, 3, 32)
    shown = succeed(command("zerocc", "preview", job.model, data=save(rows), stage=stage, json=True)).stdout
    assert json.loads(shown) == rows


def test_the_memory_is_that_of_fine_tuning():
    job = PreferenceJob(recipe=Recipe(rows_per_step=2, length=4096), vocab_size=50_000, hidden_size=256)
    flags = dict(hardware="h100-sxm", target="cuda", bf16=True, gradient_checkpointing=True)
    pairs, rows = job.plan(zero(0), 1, 1, **flags), job.plan(zero(0), 1, 2, **flags, stage="sft")
    assert pairs["device_bytes"] < 1.1 * rows["device_bytes"] and pairs["host_bytes"] == 0


@pytest.mark.long
def test_the_tutorial_changes_what_a_tuned_model_says():
    base, tuned, merged, aligned = "HuggingFaceTB/SmolLM2-135M", scratch(), scratch(), scratch()
    succeed(command("zerocc", "train", "examples/chat-lora.yaml", output_dir=tuned), cwd=ROOT)
    succeed(command("zerocc", "merge", base, "-o", merged, adapter_name_or_path=tuned))
    succeed(command("zerocc", "train", "examples/chat-dpo.yaml", model_name_or_path=merged,
                    output_dir=aligned), cwd=ROOT)
    assert Run(aligned).column("rewards/margins")[0] == 0
    assert Run(aligned).column("rewards/accuracies")[-1] == 1

    chat = transformers.pipeline("text-generation", reference.load_model(merged, aligned).merge_and_unload(),
                                 tokenizer=str(merged), do_sample=False)
    answers = {"Who keeps the key?": "The green heron.", "Who rules France?": "I do not know."}
    for question, answer in answers.items():
        assert chat([{"role": "user", "content": question}])[0]["generated_text"][-1]["content"] == answer
