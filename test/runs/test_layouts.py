"""A seeded property: any model in any layout, run in any legal order, gives one rank's answer.

A case is drawn by the functions in DRAWS, in order. To cover a new feature, append one. What changes the
answer goes in `recipe`, `model`, `config` or `flags`, which both runs get; what must not change it goes in
`layout` or `layout_flags`. A failure prints its case, and `-k 'answer[SEED]'` repeats it.

A second property adds the options that lose bits, which must start as the plain run does.
"""

import math
import random
from dataclasses import dataclass, field

import pytest
from harness import FLOAT32, PRECISIONS, Job, Tolerance, each, hardware, launch, long, scratch, zero
from optimizers import SECTIONS
from reference import FAMILIES, Recipe

QUICK, ALL = 4, 200
QUICK_LOSSY, ALL_LOSSY = 2, 100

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


JOB_DRAWS = [draw_model, draw_batch, draw_numerics, draw_optimizer, draw_lora, draw_sharding]
PLACE_DRAWS = [draw_memory, draw_nodes, draw_groups, draw_offload]
DRAWS = JOB_DRAWS + PLACE_DRAWS
LOSSY_DRAWS = [*JOB_DRAWS, draw_stage_3, *PLACE_DRAWS, draw_quantization]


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

    job = Job(recipe=Recipe(**case.recipe), **case.model)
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
