"""Mixtures of experts: against transformers, in every layout, and through their files."""

import json
from dataclasses import replace

import pytest
import reference
import safetensors.torch
import torch
from harness import (
    Job,
    assert_refused,
    command,
    dump,
    each,
    edit_json,
    load_weights,
    long,
    scratch,
    succeed,
    zero,
)
from reference import Recipe

RECIPE = Recipe(steps=3, rows_per_step=8)
STACKS = ["experts.gate_up_proj", "experts.down_proj"]
MUON = {"type": "Muon", "params": {"lr": 3e-3, "momentum": 0.9, "weight_decay": 0.1, "eps": 1e-5}}


def divided(size: int | str) -> dict:
    return {"expert_parallel_size": size}


@pytest.fixture(scope="module")
def qwen():
    return Job("qwen3_moe", RECIPE)


@pytest.mark.parametrize(("family", "stage", "world", "size"), [
    ("qwen3_moe", 3, 2, 1), ("qwen2_moe", 3, 4, 2), ("mixtral", 1, 2, 2), long("olmoe", 2, 4, 4),
    long("olmoe", 0, 1, 1)])
def test_a_family_trains_as_in_transformers_and_keeps_its_names(family, stage, world, size):
    job = Job(family, RECIPE)
    # Scrambling fills the arena with NaN, which the rows that are skipped then hold.
    (run,) = job.check((zero(stage), world), scramble=1, **divided(size))
    assert run.weights.keys() == load_weights(job.model).keys()


@pytest.mark.long
@pytest.mark.parametrize("keys", [
    dict(zero_hpz_partition_size=2), dict(mics_shard_size=2), dict(offload_optimizer={"device": "cpu"}),
    dict(offload_optimizer={"device": "cpu"}, offload_param={"device": "cpu"})], ids=str)
@pytest.mark.parametrize(("size", "reproducible"), [(2, False), (4, False), (2, True)])
def test_experts_compose_with_groups_offload_and_recomputation(qwen, keys, size, reproducible):
    config = zero(3, **keys)
    qwen.check((config, 4, 1), gradient_checkpointing=True, reproducible=reproducible, **divided(size))


@pytest.mark.long
def test_hpz_divides_the_ranks_that_share_experts(qwen):
    config = zero(3, zero_hpz_partition_size=4)
    qwen.check((config, 8, 1), **divided(2))
    gathers = [each for each in qwen.plan(config, 8, 1, **divided(2))["collectives"]
               if each["kind"] == "all_gather" and any(".experts." in name for name in each["tensors"])]
    assert {each["group_size"] for each in gathers} == {2, 4}


@pytest.mark.long
def test_tall_micro_batches_travel_in_chunks():
    job = Job("mixtral", Recipe(steps=2, rows_per_step=4, length=1025), num_hidden_layers=1)
    binary = job.compile(zero(3), 2, row_lengths="off", **divided(2))
    returns = [each for each in dump(binary)["collectives"]
               if each["kind"] == "reduce_scatter" and each["phase"] == "forward"]
    assert sum(each["runs_per_step"] for each in returns) == 2
    job.check((zero(3), 2), row_lengths="off", **divided(2))


def test_the_balance_loss_is_a_mean_over_the_micro_batches_that_have_rows():
    job = Job("qwen3_moe", replace(RECIPE, steps=2), output_router_logits=True, router_aux_loss_coef=0.5)
    job.rows, balances, loads = job.rows[:11], [], []

    def loss_of(model, rows):
        terms, choices = [], []
        for start in range(0, len(rows), 2):
            tensors = [torch.tensor(row["input_ids"]) for row in rows[start:start + 2]]
            ids = torch.nn.utils.rnn.pad_sequence(tensors, batch_first=True)
            real = torch.arange(ids.shape[1]) < torch.tensor([[len(row)] for row in tensors])
            output = model(input_ids=ids, attention_mask=real.long())
            terms.append(output.aux_loss)
            choices.append(torch.stack(output.router_logits)[:, real.flatten()].topk(2).indices.flatten(1))

        counts = torch.nn.functional.one_hot(torch.cat(choices, 1), 8).sum(1).double()
        loads.append((counts.max() / counts.mean()).item())
        balances.append(torch.stack(terms).mean().item())
        return reference.mean_loss(model, rows) + 0.5 * torch.stack(terms).mean()

    job.expected = reference.train(job.load(), job.rows, job.recipe, loss_of)
    for size in (1, 2):
        (run,) = job.check((zero(3), 2), report_to="tensorboard", **divided(size))
        assert run.column("aux_loss") == pytest.approx(balances, rel=1e-5)
        assert run.column("expert_load_max") == pytest.approx(loads)

    (events,) = (run.folder / "runs").iterdir()
    assert b"train/aux_loss" in events.read_bytes() and b"train/expert_load_max" in events.read_bytes()


@pytest.mark.parametrize(("lora", "optimizer"), [
    (None, None), long(None, MUON), long(dict(target_modules=["q_proj"], target_parameters=STACKS), None)])
def test_bits_do_not_depend_on_where_experts_live(lora, optimizer):
    job = Job("qwen2_moe", replace(RECIPE, optimizer=optimizer), lora)
    flags = dict(reproducible=True, bf16=True, moe_aux_loss_coef=0.1)
    first = job.train(zero(0), 1, **flags)
    spread = job.train(zero(3), 4, save_steps=2, **flags, **divided(2))
    spread.assert_same_bits(first)
    assert spread.column("aux_loss") == first.column("aux_loss")

    checkpoint = spread.folder / "checkpoint-2"
    job.train(zero(1), 2, resume_from_checkpoint=checkpoint, **flags, **divided(2)).assert_same_bits(first)


@pytest.mark.long
def test_muon_takes_the_same_step_wherever_experts_live():
    job = Job("qwen3_moe", replace(RECIPE, optimizer=MUON))
    alone, spread = each(lambda layout: job.train(*layout[:2], **divided(layout[2])),
                         [(zero(0), 1, 1), (zero(3), 4, 2)])
    job.assert_matches(spread, expected=job.result_of(alone))

    # Each of the three matrices is orthogonalised alone, so none takes a small share of a common step.
    before = load_weights(job.model)
    for name in ("gate_proj", "up_proj", "down_proj"):
        key = f"model.layers.0.mlp.experts.5.{name}.weight"
        largest = torch.linalg.matrix_norm(alone.weights[key] - before[key], 2)
        assert 2e-3 < largest < 1.5e-2


@pytest.mark.parametrize(("family", "lora", "size"), [
    ("qwen3_moe", {}, 2), long("mixtral", {}, 1), long("qwen2_moe", {}, 1),
    long("qwen3_moe", dict(target_modules=["q_proj"], target_parameters=STACKS), 1),
    long("mixtral", dict(target_modules=["q_proj"], target_parameters=STACKS[:1]), 1),
    long("qwen2_moe", dict(target_modules=["q_proj"], target_parameters=STACKS[1:]), 2),
    long("mixtral", dict(target_modules=["q_proj"], modules_to_save=["gate"]), 2)])
def test_an_adapter_continues_and_merges_as_in_peft(family, lora, size):
    job = Job(family, RECIPE, lora)
    (run,) = job.check((zero(3), 2), **divided(size))

    merged = scratch()
    succeed(command("zerocc", "merge", job.model, "-o", merged, adapter_name_or_path=run.folder))
    torch.testing.assert_close(reference.load_model(merged).state_dict(),
                               job.load(run).merge_and_unload().state_dict())


@pytest.mark.parametrize(("family", "stacks"), [
    ("qwen2_moe", None), long("qwen2_moe", STACKS), long("qwen3_moe", STACKS), long("mixtral", None)])
def test_a_new_adapter_opens_in_peft_and_leaves_the_routers(family, stacks):
    job = Job(family, RECIPE)
    run = job.train(zero(3), 2, finetuning_type="lora", lora_parameters=stacks and ",".join(stacks),
                    eval_data=job.run_flags()["data"])
    assert not any(".gate.lora" in name for name in run.weights)
    assert any(".experts." in name for name in run.weights) == bool(stacks)

    loss = reference.mean_loss(reference.load_model(job.model, run.folder), job.rows).item()
    assert run.column("eval_loss", "eval.jsonl") == pytest.approx([loss], rel=1e-5)


def test_stacked_files_give_the_same_run():
    job = Job("mixtral", RECIPE)
    stacked = scratch()
    job.load().save_pretrained(stacked, save_original_format=False)
    assert "model.layers.0.mlp.experts.down_proj" in load_weights(stacked)

    first = job.train(zero(3), 2, save_steps=2)
    checkpoint = first.folder / "checkpoint-2"
    again = job.train(zero(3), 2, model_name_or_path=stacked, resume_from_checkpoint=checkpoint)
    again.assert_same_bits(first)


@pytest.mark.long
def test_jitter_changes_training_alone():
    job = Job("mixtral", replace(RECIPE, learning_rate=0), router_jitter_noise=0.2)
    run = job.train(zero(3), 2, eval_data=job.run_flags()["data"])

    model = job.load().eval()
    calm = [reference.mean_loss(model, job.rows[start:start + 8]).item() for start in (0, 8, 16)]
    assert run.column("loss") == pytest.approx(calm, rel=2e-2) and run.column("loss") != pytest.approx(calm)
    assert run.column("eval_loss", "eval.jsonl") == pytest.approx(
        [reference.mean_loss(model, job.rows).item()], rel=1e-5)


def test_the_planner_sends_tokens_when_they_are_few_and_says_why():
    model = scratch() / "config.json"
    model.write_text(json.dumps({"model_type": "qwen3_moe", "num_hidden_layers": 2}))

    def planned(length):
        output = scratch() / "plan"
        succeed(command("zerocc", "compile", model, "-o", output, plan_only=True, hardware="h100-sxm",
                        world_size=8, bf16=True, cutoff_len=length, per_device_train_batch_size=1))
        return dump(output)

    short, tall = planned(256), planned(32768)
    assert (short["expert_parallel_size"], tall["expert_parallel_size"]) == (8, 1)
    assert short["parameters"] - short["active_parameters"] == 2 * 120 * 3 * 2048 * 768

    (why,) = (each["reason"] for each in short["decisions"] if each["subject"] == "expert parallelism")
    assert "a size of 1 takes" in why and "a size of 8 takes" in why


def test_a_balance_loss_without_experts_is_pointed_out(qwen, llama):
    for job, is_idle in ((llama, True), (qwen, False)):
        run = job.train(zero(3), 1, moe_aux_loss_coef=0.1, max_steps=1)
        assert ("'--moe_aux_loss_coef' has no effect" in run.stderr) == is_idle


def test_bad_input_is_refused_by_name(qwen, llama):
    assert_refused(qwen.line(zero(3), 2, **divided(4)), "--expert_parallel_size", "world")
    assert_refused(qwen.line(zero(3), 2, **divided("two")), "--expert_parallel_size", "auto")
    assert_refused(llama.line(zero(3), 2, **divided(2)), "--expert_parallel_size", "with experts")
    assert_refused(qwen.line(zero(3, zero_quantized_gradients=True), 2, **divided(2)), "quantized_gradients")

    keyed = zero(3) | {"expert_parallel": {"enabled": True, "autoep_size": 2}}
    assert_refused(qwen.line(keyed, 2, **divided(1)), "autoep_size", "--expert_parallel_size")

    lora = dict(finetuning_type="lora", lora_parameters="experts.down_proj")
    assert_refused(qwen.line(zero(3), 2, **lora, lora_dropout=0.1), "--lora_dropout")
    assert_refused(qwen.line(zero(3), 2, **lora | {"lora_parameters": "w1"}), "--lora_parameters", "'w1'")


def test_a_missing_expert_another_router_and_an_older_adapter_are_refused():
    job = Job("qwen3_moe", RECIPE, dict(target_modules=["q_proj"], target_parameters=STACKS))
    edit_json(job.adapter / "adapter_config.json", peft_version="0.18.1")
    assert_refused(job.line(zero(3), 2), "peft_version", "0.19")

    job.adapter, weights = None, load_weights(job.model)
    lost = "model.layers.1.mlp.experts.6.up_proj.weight"
    safetensors.torch.save_file({name: weights[name].clone() for name in weights.keys() - {lost}},
                                job.model / "model.safetensors")
    assert_refused(job.line(zero(3), 2), lost)

    edit_json(job.model / "config.json", scoring_func="sigmoid")
    assert_refused(job.line(zero(3), 2), "scoring_func", "softmax")
