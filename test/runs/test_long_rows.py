"""Rows that are split over ranks, tiled or offloaded train as whole rows do."""

import json
import re
import shutil

import pytest
from harness import (
    BFLOAT16,
    ROOT,
    Job,
    assert_refused,
    attempt,
    command,
    dump,
    each,
    edit_json,
    hardware,
    long,
    scratch,
    succeed,
    zero,
)
from reference import Recipe

RECIPE = Recipe(steps=3, rows_per_step=8)
TALL = Recipe(steps=2, rows_per_step=4, length=700, warmup_steps=0)
DEEP = dict(hidden_size=32, intermediate_size=256, num_hidden_layers=6)
DROPOUTS = dict(resid_pdrop=0.1, embd_pdrop=0.1, attention_dropout=0.1)
OFFLOAD = dict.fromkeys(("offload_optimizer", "offload_param"), {"device": "cpu"})


def split(job, world, size, micro=2):
    """Flags that keep the job's global batch."""
    steps = job.recipe.rows_per_step * size // (world * micro)
    return dict(sequence_parallel_size=size, gradient_accumulation_steps=steps)


def choices(plan_file):
    """What a person reads of each decision."""
    return succeed(command("zerocc-dump", plan_file)).stdout


@pytest.mark.parametrize(("family", "stage", "world", "size", "length"), [
    ("llama", 3, 4, 2, 32), ("mistral", 2, 4, 4, 31), long("gpt2", 0, 2, 2, 29), long("qwen3", 1, 4, 4, 32),
    long("gemma2", 3, 2, 2, 33), long("phi3", 3, 2, 2, 32)])
def test_split_rows_train_as_whole_ones(family, stage, world, size, length):
    job = Job(family, Recipe(steps=3, rows_per_step=8, length=length))
    flags = split(job, world, size) | dict(gradient_checkpointing=stage == 3)
    (run,) = job.check((zero(stage), world), scramble=1, **flags)
    run.assert_sent_as_planned(job.plan(zero(stage), world, **flags))


@pytest.mark.long
def test_key_heads_that_neither_divide_the_ranks_nor_the_reverse():
    job = Job("llama", RECIPE, hidden_size=48, num_attention_heads=6, num_key_value_heads=3)
    job.check((zero(3), 2), **split(job, 2, 2))


@pytest.mark.long
@pytest.mark.parametrize(("experts", "reproducible"), [(2, False), (1, False), (2, True)])
def test_split_rows_pool_the_balance_loss_and_go_to_experts(experts, reproducible):
    job = Job("qwen3_moe", Recipe(steps=3, rows_per_step=8, length=31), output_router_logits=True)
    whole = job.train(zero(3), 1)
    parts = job.train(zero(3), 4, expert_parallel_size=experts, reproducible=reproducible, **split(job, 4, 2))
    job.assert_matches(parts, expected=job.result_of(whole))


@pytest.mark.long
@pytest.mark.parametrize("keys", [
    dict(zero_hpz_partition_size=2), dict(mics_shard_size=2), OFFLOAD], ids=str)
def test_split_rows_compose_with_groups_and_offload(keys):
    job = Job("llama", RECIPE)
    job.check((zero(3, **keys), 4), **split(job, 4, 2))


@pytest.mark.long
@pytest.mark.parametrize(("config", "flags"), [
    (zero(3), dict(finetuning_type="lora", quantization_bit=4, lora_dropout=0.1, neftune_noise_alpha=5)),
    (zero(3, zero_quantized_gradients=True), dict(ranks_per_node=2)), (zero(3), dict(bf16=True))])
def test_split_rows_compose_with_low_precision(config, flags):
    job = Job("llama", RECIPE)
    whole, parts = job.train(config, 4, **flags), job.train(config, 4, **flags, **split(job, 4, 2))
    assert parts.column("loss") == pytest.approx(whole.column("loss"), rel=BFLOAT16.loss)


@pytest.fixture(scope="module")
def tall():
    return Job("llama", TALL, **DEEP)


def test_the_least_memory_takes_tiles_and_offloaded_activations(tall):
    limit = tall.least_memory(zero(3), 2, sequence_parallel_size=1)
    plan = tall.compile(zero(3), 2, plan_only=True, memory_limit=limit)
    assert re.search(r"activations offloaded: [\d.]+ [KM]iB", choices(plan)) and "tiles" in choices(plan)
    assert limit < 0.6 * tall.plan(zero(3), 2, gradient_checkpointing=True)["device_bytes"]
    tall.check((zero(3), 2), memory_limit=limit, scramble=1)


def test_nothing_is_offloaded_or_split_where_the_job_fits_without(tall):
    recomputed = tall.plan(zero(3), 2, gradient_checkpointing=True)
    plan = tall.plan(zero(3), 2, memory_limit=recomputed["device_bytes"])
    assert (plan["host_bytes"], plan["sequence_parallel_size"]) == (0, 1)


@pytest.mark.long
@pytest.mark.parametrize(("micro", "size"), [(2, 1), (1, 1), (4, 1), (2, 2)])
def test_tiles_draw_the_masks_of_whole_rows(micro, size):
    job = Job("phi", Recipe(steps=2, rows_per_step=4, length=1100, warmup_steps=0), **DEEP, **DROPOUTS)
    layout = (zero(3), size, micro)
    flags = dict(sequence_parallel_size=size, gradient_accumulation_steps=4 // micro)
    limit = job.least_memory(*layout, **flags)
    assert "tiles" in choices(job.compile(*layout, plan_only=True, memory_limit=limit, **flags))
    tight = job.train(*layout, memory_limit=limit, **flags)
    job.assert_matches(tight, expected=job.result_of(job.train(zero(0), 1, micro)))


@pytest.mark.long
@pytest.mark.parametrize(("family", "flags"), [
    ("qwen3_moe", {}), ("qwen2", dict(finetuning_type="lora", use_dora=True)), ("gemma2", {}), ("gpt2", {}),
    ("llama", dict(finetuning_type="lora", quantization_bit=4))])
def test_tiles_change_only_the_rounding(family, flags):
    job = Job(family, TALL, **({"n_positions": 700} if family == "gpt2" else {}))
    limit = job.least_memory(zero(3), 1, **flags)
    assert "tiles" in choices(job.compile(zero(3), 1, plan_only=True, memory_limit=limit, **flags))
    tight = job.train(zero(3), 1, memory_limit=limit, scramble=1, **flags)
    roomy = job.train(zero(3), 1, **flags)
    for key in ("loss", "grad_norm"):
        assert tight.column(key) == pytest.approx(roomy.column(key), rel=1e-4)


@pytest.mark.long
@pytest.mark.parametrize(("world", "micro", "flags"), [
    (1, 1, {}), (2, 1, dict(reproducible=True)), (1, 8, dict(bf16=True))])
def test_gradients_wait_on_the_host_where_they_must(world, micro, flags):
    job = Job("llama", Recipe(steps=3, rows_per_step=8, length=16), num_hidden_layers=12, hidden_size=128)
    layout = (zero(3, **OFFLOAD), world, micro)
    flags = flags | dict(sequence_parallel_size=1)
    flags |= dict(memory_limit=job.least_memory(*layout, **flags))

    assert re.search(r"gradients offloaded: [1-9]", choices(job.compile(*layout, plan_only=True, **flags)))
    job.check(layout, scramble=1, **flags, **({"tolerance": BFLOAT16} if "bf16" in flags else {}))


@pytest.mark.long
def test_auto_splits_rows_and_keeps_the_global_batch(tall):
    limit = tall.least_memory(zero(3), 2)
    assert tall.plan(zero(3), 2, memory_limit=limit)["sequence_parallel_size"] == 2
    tall.check((zero(3), 2), memory_limit=limit)


@pytest.mark.long
def test_a_small_host_is_given_no_more_than_it_holds(tall):
    limit = tall.least_memory(zero(3), 1)
    flags = dict(memory_limit=limit, hardware=hardware(host_memory=str(limit + 1024)))
    assert_refused(tall.line(zero(3), 1, **flags), "the plan needs", "--cutoff_len")


def fit(model, **flags):
    return json.loads(succeed(command("zerocc", "fit", model, json=True, **flags)).stdout)["cutoff_len"]


@pytest.mark.parametrize("world", [1, long(2)])
def test_fit_is_tight_and_a_refusal_names_it(world):
    model = ROOT / "examples/tiny-llama"
    flags = dict(hardware="h100-sxm", bf16=True, world_size=world, per_device_train_batch_size=2,
                 memory_limit="200MiB")
    longest = fit(model, **flags)

    def planning(length):
        return attempt(command("zerocc", "compile", model, "-o", scratch() / "plan", plan_only=True,
                               cutoff_len=length, **flags))

    fitting, longer = each(planning, [longest, int(1.05 * longest)])
    assert fitting.returncode == 0 and "new to the model" in fitting.stderr
    named = int(re.search(r"--cutoff_len (\d+)", longer.stderr).group(1))
    assert longer.returncode == 1 and named == pytest.approx(longest, rel=0.04)


def test_a_row_of_odd_length_gets_the_same_kernel_and_memory():
    flags = dict(hardware="h100-sxm", bf16=True, world_size=1, per_device_train_batch_size=1, plan_only=True)
    plans = {length: scratch() / "plan" for length in (355_891, 355_892)}
    for length, plan in plans.items():
        succeed(command("zerocc", "compile", ROOT / "examples/tiny-llama", "-o", plan, cutoff_len=length,
                        **flags))

    odd, even = (dump(plan)["device_bytes"] for plan in plans.values())
    assert all("attention: cuDNN\n" in choices(plan) for plan in plans.values())
    assert odd == pytest.approx(even, rel=0.01)


@pytest.mark.long
def test_fit_is_tight_where_the_smallest_plan_leaves_gaps():
    model = scratch() / "config.json"
    model.write_text(json.dumps(dict(
        model_type="qwen2", vocab_size=1024, hidden_size=896, intermediate_size=4864, num_hidden_layers=6,
        num_attention_heads=14, num_key_value_heads=2)))
    flags = dict(hardware="h100-sxm", bf16=True, world_size=1, per_device_train_batch_size=4,
                 memory_limit="11GiB")
    longer = int(1.05 * fit(model, **flags))
    assert_refused(command("zerocc", "compile", model, "-o", scratch() / "plan", plan_only=True,
                           cutoff_len=longer, **flags), "GiB")


@pytest.mark.long
def test_sixteen_tiles_are_narrowed_as_whole_rows_are():
    job = Job("qwen2", Recipe(rows_per_step=1, length=8192), intermediate_size=1024)
    flags = dict(bf16=True, memory_limit=job.least_memory(zero(0), 1, 1, bf16=True))
    assert "tiles: 16" in choices(job.compile(zero(0), 1, 1, plan_only=True, **flags))


@pytest.mark.long
def test_fit_weighs_dividing_the_experts_against_splitting_rows():
    model = Job("qwen3_moe", num_experts=32, moe_intermediate_size=1024).model
    flags = dict(target="cpu", world_size=4, per_device_train_batch_size=1, deepspeed=zero(2),
                 memory_limit="90MiB")
    assert fit(model, **flags) >= 0.97 * fit(model, sequence_parallel_size=1, **flags) > 100


@pytest.mark.long
def test_shorter_rows_of_a_split_job_draw_the_same_masks():
    job = Job("phi", RECIPE, **DROPOUTS)
    parts = job.train(zero(3), 2, cutoff_len=64, row_lengths=32, **split(job, 2, 2))
    job.assert_matches(parts, expected=job.result_of(job.train(zero(3), 1)))


def test_fit_stops_at_learnt_positions_and_refuses_what_never_fits():
    model = Job("gpt2", n_positions=48).model
    assert fit(model, target="cpu") == 48
    assert_refused(command("zerocc", "fit", model, target="cpu", memory_limit="100KiB"), "the plan needs")


def test_the_config_key_divides_the_batch():
    config = zero(3) | {"sequence_parallel_size": 2, "train_batch_size": 12}
    output, model = scratch() / "plan", ROOT / "examples/tiny-llama"
    flags = dict(deepspeed=config, target="cpu", world_size=4, per_device_train_batch_size=2, plan_only=True)
    succeed(command("zerocc", "compile", model, "-o", output, **flags))
    assert dump(output)["sequence_parallel_size"] == 2
    assert "3 accumulation steps on each group of 2 ranks" in choices(output)
    assert_refused(command("zerocc", "compile", model, sequence_parallel_size=4, **flags),
                   "sequence_parallel_size")


@pytest.mark.parametrize(("flags", "mention"), [
    (dict(world_size=3, sequence_parallel_size=2), "world of 3"),
    (dict(world_size=3, sequence_parallel_size=3), "attention heads"),
    (dict(sequence_parallel_size="two"), "auto or a number"), (dict(sequence_parallel_size=0), "is 0")])
def test_a_size_that_cannot_work_is_named(flags, mention):
    folder = shutil.copytree(ROOT / "examples/tiny-llama", scratch() / "model")
    edit_json(folder / "config.json", num_attention_heads=4, num_key_value_heads=2)
    line = command("zerocc", "compile", folder, target="cpu", plan_only=True, **flags)
    assert_refused(line, "sequence_parallel_size", mention)
