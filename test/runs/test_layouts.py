"""A seeded property: any model in any layout, run in any legal order, gives one rank's answer.

A case is drawn by the functions in DRAWS, in order. To cover a new feature, append one. What changes the
answer goes in `recipe`, `model`, `config` or `flags`, which both runs get; what must not change it goes in
`layout` or `layout_flags`. A failure prints its case, and `-k 'answer[SEED]'` repeats it.

A second property adds the options that lose bits, which must start as the plain run does. A third combines
objectives, low precision, experts and split rows, which must keep their bits.
"""

import math
import random
from dataclasses import dataclass, field
from functools import partial

import pytest
from harness import FLOAT32, PRECISIONS, Job, Tolerance, each, hardware, launch, long, scratch, zero
from optimizers import SECTIONS
from preferences import PreferenceJob
from reference import FAMILIES, MIXTURES, VOCABULARY, Recipe

QUICK, ALL = 4, 200
QUICK_LOSSY, ALL_LOSSY = 2, 100
QUICK_COMBINED, ALL_COMBINED = 1, 120
EXPERTS = dict(num_experts=6, moe_intermediate_size=32)

# Both runs round their weights to save them, so the two may lie a whole unit in the last place apart.
BETWEEN_LAYOUTS = {
    "fp32": FLOAT32,
    "bf16": Tolerance(loss=1e-3, grad_norm=1e-2, update=0.1, storage=2**-7),
    "fp16": Tolerance(loss=2e-4, grad_norm=2e-3, update=0.02, storage=2**-10),
}


@dataclass
class Case:
    model: dict = field(default_factory=dict)  # Job's arguments
    recipe: dict = field(default_factory=dict)
    config: dict = field(default_factory=dict)
    flags: dict = field(default_factory=dict)
    precision: str = "fp32"
    objective: str = "sft"
    split: int = 1  # the ranks that share a row
    micro: int = 1
    world: int = 1
    layout: dict = field(default_factory=dict)  # the config's zero_optimization
    layout_flags: dict = field(default_factory=dict)
    exact: bool = False
    room: float | None = None  # the memory limit, from the least that fits (0) to all that is of use (1)


def draw_model(rng, case):
    family, heads = rng.choice(list(FAMILIES)), rng.choice([1, 2, 3, 4])
    case.model = dict(family=family, num_attention_heads=heads, hidden_size=heads * rng.choice([8, 12, 20]),
                      num_hidden_layers=rng.randint(1, 3), vocab_size=rng.randint(17, 300),
                      tie_word_embeddings=rng.random() < 0.5)
    dropout = rng.choice([0.0, 0.2])
    if family == "gpt2":
        case.model |= dict(n_inner=rng.randint(5, 90), attn_pdrop=dropout, resid_pdrop=dropout)
    else:
        case.model |= dict(num_key_value_heads=rng.choice([1, heads]), intermediate_size=rng.randint(5, 90),
                           attention_dropout=dropout)


def draw_batch(rng, case):
    case.world, case.micro = rng.choice([1, 2, 3, 4, 4, 5, 6, 6, 7, 8]), rng.choice([1, 2, 3, 7])
    accumulation = rng.randint(1, 4)
    case.recipe |= dict(steps=3, warmup_steps=0, length=rng.randint(6, 64),
                        rows_per_step=case.world * case.micro * accumulation)


def draw_numerics(rng, case):
    case.exact, case.precision = rng.random() < 0.6, rng.choice(list(PRECISIONS))
    case.config |= PRECISIONS[case.precision]
    if case.exact:
        case.flags["reproducible"] = True
        if rng.random() < 0.3:
            case.config["communication_data_type"] = rng.choice(list(PRECISIONS))
        if rng.random() < 0.2:
            case.config["data_types"] = {"grad_accum_dtype": rng.choice(["bf16", "fp16"])}


def draw_optimizer(rng, case):
    # Lion's sign and Muon in 16 bits magnify rounding, so only an exact comparison suits them.
    names = [name for name in SECTIONS if case.exact or name not in ("lion", "muon")]
    names += ["muon"] * 3 * (case.exact or case.precision == "fp32")
    case.recipe |= dict(optimizer=SECTIONS.get(rng.choice([*names, "trainer", "trainer"])),
                        norm_type=rng.choice([2, 2, 2.5, math.inf]))
    if not case.exact and case.precision != "fp32":
        # Adam divides a near-zero gradient's rounding error by epsilon, and in 16 bits that error is 1e-6.
        case.recipe["adam_epsilon"] = 1e-4
        # The largest magnitude is one element, so the roundings on its way to the owner do not average out.
        if case.recipe["norm_type"] == math.inf:
            case.config["communication_data_type"] = "fp32"


def draw_lora(rng, case):
    if rng.random() < 0.3:
        # Random factors at a large scale swamp the model, and one 16-bit rounding then changes its course.
        case.model["lora"] = dict(r=rng.randint(1, 5), lora_alpha=1, lora_dropout=rng.choice([0.0, 0.1]))


def draw_sharding(rng, case):
    case.layout["stage"] = rng.choice([0, 1, 2, 3, 3, 3])
    for key in ("reduce_bucket_size", "allgather_bucket_size"):
        case.layout[key] = rng.choice(["auto", 1, 2_000, 10_000, 5e8])
    if case.layout["stage"] == 3:
        case.layout["stage3_param_persistence_threshold"] = rng.choice(["auto", 0, 0, 0, 100, 2_000])
        for key in ("prefetch_bucket_size", "max_live_parameters", "max_reuse_distance",
                    "model_persistence_threshold"):
            case.layout[f"stage3_{key}"] = rng.choice(["auto", 0, 3_000, 20_000, 1e9])


def draw_memory(rng, case):
    case.layout_flags["gradient_checkpointing"] = rng.choice([None, None, "true", "false"])
    case.room = rng.choice([None, 0.0, rng.random(), rng.random()])


def divisors(number):
    return [divisor for divisor in range(1, number + 1) if number % divisor == 0]


def draw_nodes(rng, case):
    """Slow links make the planner choose hpZ, and the host's rates decide where it updates."""
    sizes = divisors(case.world)
    case.layout_flags["ranks_per_node"] = rng.choice(sizes + 2 * sizes[1:-1])
    if rng.random() < 0.6:
        case.layout_flags["hardware"] = hardware(inter_node_bandwidth=rng.choice([1e6, 1e11]),
                                                 host_link_bandwidth=rng.choice([1e6, 1e11]),
                                                 host_memory_bandwidth=rng.choice([1e6, 1e13]))


def draw_groups(rng, case):
    """Groups may be smaller or larger than a node, or straddle two."""
    if case.layout["stage"] < 3:
        return
    shards = case.world
    if rng.random() < 0.35:
        shards = case.layout["mics_shard_size"] = rng.choice(divisors(case.world))
    if rng.random() < 0.6:
        sizes = divisors(shards)
        case.layout["zero_hpz_partition_size"] = rng.choice(sizes + 2 * sizes[1:-1])


def draw_offload(rng, case):
    folder = str(scratch())
    for section, least_stage in (("offload_optimizer", 1), ("offload_param", 3)):
        if case.layout["stage"] >= least_stage and rng.random() < 0.6:
            case.layout[section] = {"device": rng.choice(["cpu", "nvme", "auto"]), "nvme_path": folder}


def draw_stage_3(rng, case):
    while case.layout["stage"] != 3:
        draw_sharding(rng, case)


def draw_quantization(rng, case):
    keys = ["zero_quantized_weights", "zero_quantized_gradients"]
    keys += ["zero_quantized_nontrainable_weights"] * ("lora" in case.model)
    case.layout |= dict.fromkeys(rng.sample(keys, rng.randint(1, len(keys))), True)
    if "zero_quantized_gradients" in case.layout and rng.random() < 0.5:
        case.layout["zeropp_loco_param"] = dict(err_beta=rng.choice([0, 0.8]), reset_T=rng.choice([1, 1024]))


def draw_wide_model(rng, case):
    """FP8 takes sides that are multiples of 16, and 8-bit moments need 4,096 elements."""
    family = rng.choice([*FAMILIES, "qwen3_moe", "qwen2_moe", "mixtral"])
    heads, inner = rng.choice([2, 3, 4, 6]), rng.choice([32, 48, 144])
    case.model = dict(family=family, num_attention_heads=heads, hidden_size=16 * heads, vocab_size=VOCABULARY,
                      num_hidden_layers=rng.randint(1, 2), tie_word_embeddings=rng.random() < 0.5)
    if family == "gpt2":
        case.model |= dict(n_inner=inner, n_positions=1024, attn_pdrop=0.1, resid_pdrop=0.1)
    else:
        case.model |= dict(num_key_value_heads=rng.choice(divisors(heads)), intermediate_size=inner)
    if family in MIXTURES:
        case.model |= dict(num_local_experts=6) if family == "mixtral" else EXPERTS
        case.model["output_router_logits"] = rng.random() < 0.5


def draw_split_batch(rng, case):
    """Only long rows are cut into tiles."""
    case.world, case.micro = rng.choice([1, 2, 2, 3, 4, 4, 6]), rng.choice([1, 2])
    case.split = rng.choice(divisors(math.gcd(case.world, case.model["num_attention_heads"])))
    length = rng.randint(520, 700) if rng.random() < 0.2 else rng.randint(24, 64)
    rows = case.world * case.micro * rng.randint(1, 2)
    case.recipe |= dict(steps=2, warmup_steps=0, length=length, rows_per_step=rows)


def draw_objective(rng, case):
    case.objective = rng.choice(["sft", "sft", "dpo", "kto", "rm"])


def draw_low_precision(rng, case):
    case.exact, case.flags["reproducible"] = True, True
    case.config |= PRECISIONS[rng.choice(["fp32", "bf16"])]
    lora = dict(finetuning_type="lora")
    fp8 = dict(fp8=True)
    case.flags |= rng.choice([{}, lora, lora | dict(quantization_bit=4), fp8, lora | fp8])
    if rng.random() < 0.4:
        case.flags["optim"] = "adamw_8bit"


def draw_expert_ranks(rng, case):
    """Groups of hpZ or MiCS might cut across those that split rows or divide experts."""
    sizes = divisors(math.gcd(case.world // case.split, EXPERTS["num_experts"]))
    size = rng.choice(sizes) if case.model["family"] in MIXTURES else 1
    case.layout_flags["expert_parallel_size"] = size
    if size > 1 or case.split > 1:
        for key in ("mics_shard_size", "zero_hpz_partition_size"):
            case.layout.pop(key, None)


JOB_DRAWS = [draw_model, draw_batch, draw_numerics, draw_optimizer, draw_lora, draw_sharding]
PLACE_DRAWS = [draw_memory, draw_nodes, draw_groups, draw_offload]
DRAWS = JOB_DRAWS + PLACE_DRAWS
LOSSY_DRAWS = [*JOB_DRAWS, draw_stage_3, *PLACE_DRAWS, draw_quantization]
COMBINED_DRAWS = [draw_wide_model, draw_split_batch, draw_objective, draw_low_precision, draw_sharding,
                  *PLACE_DRAWS, draw_expert_ranks]


def split_flags(case, world):
    """They keep the global batch."""
    if case.split == 1:
        return {}
    steps = case.recipe["rows_per_step"] * case.split // (world * case.micro)
    return dict(sequence_parallel_size=case.split, gradient_accumulation_steps=steps)


def memory_limit(job, case):
    """Asks the compiler for the two ends between which `room` lies."""
    config, flags = {"zero_optimization": case.layout} | case.config, case.flags | case.layout_flags
    most = job.plan(config, case.world, case.micro, **flags)["device_bytes"]
    least = job.least_memory(config, case.world, case.micro, **flags)
    return least + int(case.room * max(0, most - least))


def seeds(quick, count):
    return pytest.mark.parametrize("seed", [seed if seed < quick else long(seed) for seed in range(count)])


def prepare(draws, seed):
    """The case, its job, and the flags that evaluate it."""
    case = Case()
    for draw in draws:  # each has its own generator, so a new one leaves the others' draws alone
        draw(random.Random(f"{draw.__name__} {seed}"), case)
    print(case)

    make = Job if case.objective == "sft" else partial(PreferenceJob, case.objective)
    job = make(recipe=Recipe(**case.recipe), **case.model)
    case.layout_flags |= split_flags(case, case.world)
    if case.room is not None:
        case.layout_flags["memory_limit"] = memory_limit(job, case)
    return case, job, dict(eval_data=job.run_flags()["data"], eval_steps=2)


@seeds(QUICK, ALL)
def test_any_layout_gives_one_ranks_answer(seed):
    case, job, evaluation = prepare(DRAWS, seed)
    flags = case.flags | evaluation
    alone, spread = each(lambda at: job.train(at[0] | case.config, at[1], case.micro, **flags, **at[2]), [
        (zero(0), 1, {}),
        ({"zero_optimization": case.layout}, case.world, case.layout_flags | {"scramble": seed + 1}),
    ])
    assert not any(alone.column("skipped"))
    evaluated = [run.column("eval_loss", "eval.jsonl") for run in (spread, alone)]
    if case.exact:
        spread.assert_same_bits(alone)
        assert evaluated[0] == evaluated[1]
    else:
        tolerance = BETWEEN_LAYOUTS[case.precision]
        job.assert_matches(spread, tolerance, job.result_of(alone))
        assert evaluated[0] == pytest.approx(evaluated[1], rel=tolerance.loss)


@seeds(QUICK_LOSSY, ALL_LOSSY)
def test_any_lossy_layout_starts_like_one_rank_in_any_order(seed):
    case, job, evaluation = prepare(LOSSY_DRAWS, f"lossy {seed}")
    binary = job.compile({"zero_optimization": case.layout} | case.config, case.world, case.micro,
                         **case.flags, **case.layout_flags)
    alone = job.train(zero(0) | case.config, 1, case.micro, **case.flags, max_steps=1)
    serial, scrambled = each(lambda order: launch(binary, **job.run_flags(), **evaluation, scramble=order),
                             [None, seed + 1])
    assert not any(serial.column("skipped"))
    assert serial.column("loss")[0] == pytest.approx(alone.column("loss")[0], rel=1e-2)
    assert serial.column("grad_norm")[0] == pytest.approx(alone.column("grad_norm")[0], rel=0.1)
    scrambled.assert_same_bits(serial)
    assert scrambled.column("eval_loss", "eval.jsonl") == serial.column("eval_loss", "eval.jsonl")


@seeds(QUICK_COMBINED, ALL_COMBINED)
def test_any_layout_of_combined_features_gives_the_same_bits(seed):
    case, job, evaluation = prepare(COMBINED_DRAWS, f"combined {seed}")
    flags = case.flags | evaluation
    plain, spread = each(lambda at: job.train(at[0] | case.config, at[1], case.micro, **flags, **at[2]), [
        (zero(0), case.split, split_flags(case, case.split)),
        ({"zero_optimization": case.layout}, case.world, case.layout_flags | {"scramble": seed + 1}),
    ])
    assert not any(plain.column("skipped"))
    spread.assert_same_bits(plain)
    assert spread.column("eval_loss", "eval.jsonl") == plain.column("eval_loss", "eval.jsonl")
