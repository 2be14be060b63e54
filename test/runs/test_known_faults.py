"""Ways in which ZeRO trainers have gone wrong in public. Each test names the report on GitHub."""

import math
import sys
from dataclasses import replace

import probe
import pytest
import reference
import safetensors.torch
import torch
from harness import (
    BFLOAT16,
    PRECISIONS,
    TOLERANCES,
    Job,
    assert_refused,
    attempt,
    command,
    dump,
    each,
    gathered_bytes,
    launch,
    load_weights,
    scratch,
    succeed,
    zero,
)
from optimizers import SECTIONS
from reference import IGNORED, Recipe

FP32_ACCUMULATION = {"bf16": {"enabled": True}, "data_types": {"grad_accum_dtype": "fp32"}}
SHORT = Recipe(steps=3, rows_per_step=4, warmup_steps=0)


@pytest.fixture(scope="module")
def muon():
    return Job(recipe=replace(SHORT, rows_per_step=8, optimizer=SECTIONS["muon"]))


def compile_edited_probe(old, new):
    """The command, whose last word is the binary."""
    flags = dict(target="cpu", world_size=2, deepspeed=zero(3) | probe.SGD)
    model = probe.write_model([(3, -4, 2)], old, new)
    return [*command("zerocc", "compile", model, **flags), "-o", str(scratch() / "train")]


def peak_resident_bytes(line):
    """Of the largest process. A small parent starts it, since a child inherits its parent's peak."""
    script = ("import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
              "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)")
    return 1024 * int(succeed([sys.executable, "-c", script, *line]).stdout.split()[-1])


def test_partial_norms_are_not_squared_whatever_p_is():
    """deepspeedai/DeepSpeed#4915"""
    runs = each(lambda p: probe.train([[(3, -4, 2)] * 2], zero(2), 2, norm_type=p), [1, 2, 3])
    assert [run.column("grad_norm")[0] for run in runs] == pytest.approx([9, 5.385, 4.626], abs=5e-4)


@pytest.mark.long
def test_frozen_weights_are_the_loaded_ones():
    """deepspeedai/DeepSpeed#6926: LoRA sat at ln(vocabulary) with a gradient of 0."""
    config = zero(3, stage3_param_persistence_threshold=3000)
    (run,) = Job("qwen2", SHORT, lora={}).check((config, 4, 1), scramble=1)
    assert "warning: step" not in run.stderr  # the compiler may warn of what the threshold costs


@pytest.mark.long
@pytest.mark.parametrize(("precision", "length"), [("bf16", 600), ("bf16", 2048), ("fp16", 2600)])
def test_long_positions_stay_apart_in_16_bits(precision, length):
    """hiyouga/LlamaFactory#2483 and huggingface/transformers#28685"""
    job = Job("phi", replace(SHORT, steps=2, rows_per_step=2, length=length), initializer_range=0.2)
    job.rows = [{key: (tokens * 2)[:length] for key, tokens in row.items()} for row in job.rows]
    job.check(*[(zero(stage) | PRECISIONS[precision], 2, 1) for stage in (2, 3)],
              tolerance=TOLERANCES[precision])


def test_a_model_that_rounds_its_positions_is_refused():
    """huggingface/transformers#28685"""
    line = compile_edited_probe("%count = arith.constant dense<1.0> : tensor<1xf32>", """
        %at = graph.iota axis 0 : tensor<1xi32>
        %rounded = arith.sitofp %at : tensor<1xi32> to tensor<1xbf16>
        %angle = arith.extf %rounded : tensor<1xbf16> to tensor<1xf32>
        %count = math.cos %angle : tensor<1xf32>""")
    assert_refused(line, "probe.mlir:", "16-bit")


@pytest.mark.long
def test_muon_sees_a_matrix_across_a_shard_boundary_whole(muon):
    """deepspeedai/DeepSpeed#7807"""
    muon.check(*[(zero(stage, reduce_scatter=True, reduce_bucket_size=5e8), 4) for stage in (1, 2)])


def test_muon_runs_once_a_step_and_not_once_a_micro_batch(muon):
    """deepspeedai/DeepSpeed#8600"""
    muon.check((zero(3), 2, 4), (zero(3), 2, 1))


@pytest.mark.long
def test_muon_never_degrades_to_sgd(muon):
    """deepspeedai/DeepSpeed#8442"""
    muon.check((zero(0), 2))
    muon.check((zero(1) | FP32_ACCUMULATION, 2), tolerance=BFLOAT16)


@pytest.mark.parametrize("config", [
    pytest.param(zero(2, overlap_comm=True, reduce_bucket_size=1), id="buffer_recycled_during_its_reduction"),
    pytest.param(zero(2, reduce_bucket_size=5e8), id="reduction_waits_for_one_producer"),
    pytest.param(zero(3, stage3_prefetch_bucket_size=1e9), id="prefetch_reads_an_unfinished_copy"),
])
def test_no_race(llama, config):
    """deepspeedai/DeepSpeed#7965, #8061 and #5059"""
    binary = llama.compile(config, 2)
    first, *others = each(lambda seed: launch(binary, **llama.run_flags(), scramble=seed), [None, 1, 2, 3, 4])
    for run in others:
        run.assert_same_bits(first)


@pytest.mark.long
def test_the_loss_does_not_depend_on_how_the_batch_is_split():
    """deepspeedai/DeepSpeed#5583"""
    job, ids = Job(recipe=replace(SHORT, steps=1, rows_per_step=2)), list(range(10))
    job.rows = [{"input_ids": ids, "labels": [IGNORED] * 9 + [9]}, {"input_ids": ids, "labels": ids}]
    for run in job.check((zero(2), 1, 2), (zero(2), 1, 1), (zero(2), 2, 1)):
        assert run.column("tokens") == [10]


def test_nothing_divides_by_the_accumulation_steps_twice():
    """huggingface/transformers#35808"""
    for run in each(lambda world: probe.train([[(1, 0, 0), (3, 0, 0)] * 2], zero(2), world), [4, 2, 1]):
        assert (run.column("grad_norm"), probe.weights(run)) == ([2], [-2, 0, 0])


def test_rows_without_labels_add_nothing():
    """meta-llama/llama-cookbook#133: first one rank has none, then the whole step."""
    job = Job(recipe=replace(SHORT, schedule="constant"))
    empty = {"input_ids": [5, 6], "labels": [IGNORED] * 2}
    job.rows[:2] = [empty] * 2
    (expected,) = job.check((zero(3), 2))
    job.rows[4:4] = [empty] * 4
    run = job.train(zero(3), 2, max_steps=4)
    assert run.column("skipped") == [False, True, False, False] and "step 2" in run.stderr
    torch.testing.assert_close(run.weights, expected.weights, rtol=0, atol=0)


def test_the_norm_counts_a_replica_once():
    """ByteDance-Seed/VeOmni#184"""
    run = probe.train([[(3, -4, 0)] * 4], zero(0), 4, max_grad_norm=1)
    assert run.column("grad_norm") == [5]


def test_the_norm_covers_every_shard():
    """areal-project/AReaL#312"""
    for run in each(lambda w: probe.train([[(3, 0, -4)] * 6], zero(3), w, max_grad_norm=0.01), [1, 2, 3]):
        assert probe.weights(run) == pytest.approx([-0.006, 0, 0.008], rel=1e-5)


def test_bf16_still_clips():
    """deepspeedai/DeepSpeed#3790"""
    run = probe.train([[(3, 0, -4)] * 2] * 2, zero(2), 2, bf16=True, max_grad_norm=0.01)
    assert probe.weights(run) == pytest.approx([-0.012, 0, 0.016], rel=2**-8)


def test_bf16_gradients_do_not_travel_as_fp16():
    """deepspeedai/DeepSpeed#3370"""
    run = probe.train([[(1e5, 0, 1e-9)] * 2], zero(2), 2, bf16=True)
    assert probe.weights(run) == pytest.approx([-1e5, 0, -1e-9], rel=2**-8, abs=0)


@pytest.mark.long
def test_an_activation_beyond_fp16_stops_the_run(llama):
    """deepspeedai/DeepSpeed#697: every step was skipped, for ever."""
    folder, weights = scratch(), load_weights(llama.model)
    for name in ("gate_proj", "up_proj"):
        weights[f"model.layers.0.mlp.{name}.weight"] *= 1000
    safetensors.torch.save_file(weights, folder / "model.safetensors")
    assert_refused(llama.line(zero(2), 2, model_name_or_path=folder, fp16=True, max_steps=100),
                   "lowest loss scale", "--bf16")
    assert not any(llama.train(zero(2), 2, model_name_or_path=folder, bf16=True).column("skipped"))


def test_one_infinity_on_one_rank_skips_all():
    """deepspeedai/DeepSpeed#697"""
    bad, config = [(1, 1, 1), (1, 1, math.inf)], zero(2) | PRECISIONS["fp16"]
    run = probe.train([bad, [(0, 2, 0)] * 2], config, 2)
    assert (run.column("skipped"), probe.weights(run)) == ([True, False], [0, -2, 0])
    assert "1 of 2 steps were skipped" in run.stderr
    assert_refused(probe.line([bad], config, 2), "every step was skipped")


def test_experts_that_get_no_token_hang_nothing():
    """deepspeedai/DeepSpeed#5066. A rank has at most 16 tokens at a time, for 32 experts."""
    job = Job("mixtral", Recipe(steps=2, rows_per_step=4, length=8), num_local_experts=32,
              num_experts_per_tok=1)
    job.check((zero(3), 2), expert_parallel_size=1)


def test_uneven_evaluation_data_ends_and_counts_each_row_once(llama):
    """pytorch/torchtitan#1618"""
    rows = llama.rows[:3]
    run = llama.train(zero(3), 2, eval_data=reference.save_rows(scratch() / "eval.jsonl", rows))
    targets = sum(label != IGNORED for row in rows for label in row["labels"][1:])
    assert run.column("tokens", "eval.jsonl") == [targets]
    expected = reference.mean_loss(llama.load(run), rows).item()
    assert run.column("eval_loss", "eval.jsonl") == pytest.approx([expected], rel=1e-5)


def test_a_plan_fits_its_memory_limit_or_is_refused(llama):
    """deepspeedai/DeepSpeed#7434"""
    unlimited, output = llama.plan(zero(3), 2)["device_bytes"], scratch() / "plan"
    fitted = []
    for limit in (2 * unlimited, unlimited - 1, unlimited // 10):
        done = attempt(command("zerocc", "compile", llama.model, "-o", output, plan_only=True,
                               memory_limit=limit, **llama.compile_flags(zero(3), 2)))
        fitted.append(done.returncode == 0)
        if fitted[-1]:
            assert dump(output)["device_bytes"] <= limit
        else:
            assert "MiB" in done.stderr and "--memory_limit" in done.stderr
    assert fitted[0] and not fitted[-1]


def test_the_predicted_peak_includes_logits():
    """deepspeedai/DeepSpeed#4527: here the logits dwarf the model. The allowance is for code and scratch."""
    job = Job(recipe=Recipe(steps=1, rows_per_step=1, length=512), vocab_size=152_064, hidden_size=16)
    binary = job.compile(zero(0), 1, 1)
    planned = dump(binary)["device_bytes"]
    assert planned / 2 < peak_resident_bytes(command(binary, **job.run_flags())) < planned + 100 * 2**20


@pytest.mark.parametrize("gather", [{}, {"stage3_gather_16bit_weights_on_model_save": False}], ids=str)
def test_the_saved_model_is_whole(llama, gather):
    """deepspeedai/DeepSpeed#3841"""
    run = llama.train(zero(3, **gather), 2, learning_rate=0)
    torch.testing.assert_close(llama.load(run).state_dict(), llama.load().state_dict(), rtol=0, atol=0)


def test_tied_weights_train_as_one(llama):
    """NVIDIA-NeMo/Automodel#2511: training goes on from the saved model with no jump in the loss."""
    first = reference.save_rows(scratch() / "first.jsonl", llama.rows[:12])
    (run,) = llama.check((zero(3), 2), eval_data=first)
    assert "lm_head.weight" not in run.weights
    again = llama.train(zero(3), 2, model_name_or_path=run.folder)
    assert again.column("loss")[:1] == pytest.approx(run.column("eval_loss", "eval.jsonl"), rel=1e-6)


def test_a_tied_models_adapter_is_saved_trained():
    """OpenRLHF/OpenRLHF#1316 and huggingface/peft#1402"""
    job = Job(recipe=SHORT)
    run = job.train(zero(3), 2, finetuning_type="lora", lora_rank=1,
                    eval_data=reference.save_rows(scratch() / "eval.jsonl", job.rows))
    assert all(factor.any() for factor in run.weights.values())
    reloaded = reference.mean_loss(reference.load_model(job.model, run.folder), job.rows).item()
    assert run.column("eval_loss", "eval.jsonl") == pytest.approx([reloaded], rel=1e-6)


def test_padding_changes_nothing():
    """huggingface/transformers#32390: a padded position's window holds nothing but padding."""
    job = Job("mistral", replace(SHORT, length=12))
    job.check((zero(3), 2), cutoff_len=64)


def test_auto_sizes_are_whole_numbers(llama):
    """deepspeedai/DeepSpeed#6525: 0.9 x 64 x 64 is a fraction."""
    keys = ("reduce_bucket_size", "stage3_prefetch_bucket_size", "stage3_param_persistence_threshold")
    llama.check((zero(3, **dict.fromkeys(keys, "auto")), 2))


def test_tensors_of_odd_sizes_are_gathered_exactly():
    """deepspeedai/DeepSpeed#8158"""
    job = Job("gpt2", SHORT, hidden_size=5, num_attention_heads=1, n_inner=4, vocab_size=7)
    run = job.train(zero(3), 2, learning_rate=0)
    torch.testing.assert_close(run.weights, load_weights(job.model), rtol=0, atol=0)
    assert run.column("loss")[0] == pytest.approx(job.expected.losses[0], rel=1e-5)


def test_a_parameter_of_no_elements_is_refused():
    """deepspeedai/DeepSpeed#8280"""
    declared = "graph.parameter @pair"
    line = compile_edited_probe(declared, f"graph.parameter @none : tensor<0x4xf32> constant 0.0\n{declared}")
    assert_refused(line, "probe.mlir:", "@none")


def test_the_last_micro_batch_is_added_before_the_reduction():
    """deepspeedai/DeepSpeed#7985"""
    run = probe.train([[(4, 0, 0), (0, 0, 0), (0, 8, 0), (0, 0, 12)]], zero(1) | FP32_ACCUMULATION, 2)
    assert probe.weights(run) == [-1, -2, -3]


def test_a_frozen_tensor_is_gathered_but_never_reduced_or_updated():
    """deepspeedai/DeepSpeed#8214"""
    line = compile_edited_probe("tensor<1xf32> constant 0.0", "tensor<1xf32> constant 7.0 {frozen}")
    succeed(line)
    binary = line[-1]
    assert {c["kind"] for c in dump(binary)["collectives"] if "single" in c["tensors"]} == {"all_gather"}
    data = reference.save_rows(scratch() / "rows.jsonl", [{"input_ids": [0, 0]}] * 2)
    run = launch(binary, data=data, train_from_scratch=True, max_steps=1, max_grad_norm=0)
    assert (run.column("loss"), run.column("grad_norm"), probe.weights(run)) == ([14], [5], [-3, 4, 7])


def test_gathered_memory_does_not_grow_with_depth():
    """deepspeedai/DeepSpeed#8032"""
    shallow, deep = (Job(num_hidden_layers=layers).compile(zero(3), 3, plan_only=True) for layers in (2, 20))
    assert 0 < gathered_bytes(deep) <= gathered_bytes(shallow)
