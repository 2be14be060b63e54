"""The training runs that a bundle holds."""

from dataclasses import dataclass, field, replace
from typing import Any

Json = dict[str, Any]

SMALL: Json = {
    "vocab_size": 251,
    "hidden_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "initializer_range": 0.06,  # so that attention is far from even
}
ROTARY: Json = SMALL | {"intermediate_size": 264, "num_key_value_heads": 2}
FAMILIES: dict[str, Json] = {
    "llama": ROTARY | {"tie_word_embeddings": True},
    "mistral": ROTARY | {"num_key_value_heads": 1, "sliding_window": 9},
    "qwen2": ROTARY,
    "qwen3": ROTARY | {"head_dim": 64},
    "phi": ROTARY | {"partial_rotary_factor": 0.5},
    "gpt2": SMALL | {"n_positions": 64},  # with all its dropouts
}
# Those that only a few cases train.
SPARSE: Json = ROTARY | dict(num_experts=8, num_experts_per_tok=2, moe_intermediate_size=128)
OTHER_FAMILIES: dict[str, Json] = {
    "qwen3_moe": SPARSE | dict(output_router_logits=True, router_aux_loss_coef=0.1),
    "gemma2": ROTARY | dict(head_dim=32, sliding_window=9, attn_logit_softcapping=2.0),
}
PRECISIONS: dict[str, Json] = {
    "fp32": {},
    "bf16": {"bf16": {"enabled": True}},
    "fp16": {"fp16": {"enabled": True, "initial_scale_power": 10}},
}
# Of the loss and the gradient norm: what test/runs allows between the CPU target and PyTorch.
TOLERANCES = {"fp32": (1e-5, 1e-4), "bf16": (5e-3, 3e-2), "fp16": (5e-4, 5e-3)}
# A last bit that differs can move a value by a whole step of FP8, which is an eighth of it.
FP8_TOLERANCE, FP8_SIDES = (1e-2, 6e-2), {"intermediate_size": 272}

LONG: Json = {"max_position_embeddings": 32768}
LLAMA: Json = LONG | dict(model_type="llama", vocab_size=128256, rms_norm_eps=1e-5, rope_theta=5e5)
LARGE: dict[str, Json] = {
    "Llama-3.2-1B": LLAMA
    | dict(hidden_size=2048, intermediate_size=8192, tie_word_embeddings=True)
    | dict(num_hidden_layers=16, num_attention_heads=32, num_key_value_heads=8),
    "Llama-3.1-8B": LLAMA
    | dict(hidden_size=4096, intermediate_size=14336, tie_word_embeddings=False)
    | dict(num_hidden_layers=32, num_attention_heads=32, num_key_value_heads=8),
    "Qwen2.5-0.5B": LONG
    | dict(model_type="qwen2", vocab_size=151936, rms_norm_eps=1e-6, rope_theta=1e6)
    | dict(hidden_size=896, intermediate_size=4864, tie_word_embeddings=True)
    | dict(num_hidden_layers=24, num_attention_heads=14, num_key_value_heads=2),
    # Its state would not fit one GPU, so these are 8 of its 28 layers, between small embeddings.
    "Qwen2.5-7B-layers": LONG
    | dict(model_type="qwen2", vocab_size=8192, rms_norm_eps=1e-6, rope_theta=1e6)
    | dict(hidden_size=3584, intermediate_size=18944, tie_word_embeddings=False)
    | dict(num_hidden_layers=8, num_attention_heads=28, num_key_value_heads=4),
    "GPT-2": dict(model_type="gpt2", vocab_size=50257, n_positions=1024)
    | dict(hidden_size=768, num_hidden_layers=12, num_attention_heads=12),
}
TOY: Json = ROTARY | {"initializer_range": 0.02}
DROPOUTS = ("attn_pdrop", "embd_pdrop", "resid_pdrop")


@dataclass(frozen=True)
class Case:
    name: str
    model: Json
    config: Json  # DeepSpeed's
    options: Json = field(default_factory=dict)  # compile flags
    ranks: int = 1
    rows: int = 2
    length: int = 64
    accumulation: int = 2
    tolerance: tuple[float, float] | None = None  # A case with none is timed, and not compared.
    export: Json | None = None  # zerocc-export's flags, if the model comes as an archive
    run_options: Json = field(default_factory=dict)
    # More compile flags for the CPU target, which computes what is expected.
    reference_options: Json = field(default_factory=dict)
    prompts: bool = False  # whether most tokens have no label
    # The targets of a timed case. By peer: the least speed and the most memory, as multiples of the peer's.
    peers: dict[str, dict[str, float]] = field(default_factory=dict)
    # By another case's name: the longest step, as a multiple of that one's.
    plain: dict[str, float] = field(default_factory=dict)


def small(family: str, stage: int, precision: str, ranks: int = 1, feature: str = "") -> Case:
    # Several buckets, and at stage 3 nothing kept gathered, so that a small model takes every path.
    # Not many, since ranks that share a GPU wait for their turn on it in each collective.
    zero: Json = {"stage": stage, "reduce_bucket_size": 120_000}
    if stage == 3:
        zero |= dict(
            stage3_param_persistence_threshold=0, stage3_max_reuse_distance=0, zero_hpz_partition_size=1
        )
    config: Json = PRECISIONS[precision] | {"zero_optimization": zero}
    options: Json = {"ranks_per_node": 2} if ranks > 2 else {}  # ZeRO++ then takes both of its hops
    run_options: Json = {}
    match feature:
        case "muon":
            config["optimizer"] = {"type": "Muon", "params": {"muon_lr": 0.01, "adam_lr": 1e-3, "eps": 1e-5}}
        case "lora":
            options |= dict(finetuning_type="lora", gradient_checkpointing="true")
        case "lora-tokens":
            options |= dict(finetuning_type="lora", trainable_token_indices="1,2")
        case "dora":  # with LoRA+, NEFTune and a head that is trained whole
            options |= dict(finetuning_type="lora", use_dora="true", additional_target="lm_head")
            options |= dict(neftune_noise_alpha=5)
            run_options = {"loraplus_lr_ratio": 4}
        case "qlora":
            options |= dict(finetuning_type="lora", quantization_bit=4)
        case "adamw8":
            options |= dict(optim="adamw_8bit")
        case "packed":
            options |= dict(neat_packing="true")
        case "reproducible":
            options |= dict(reproducible="true")
        case "lengths":
            options |= dict(row_lengths="48,56")
        case "tiled":
            options |= dict(attention_kernel="tiled")
        case "split":
            options |= dict(sequence_parallel_size=2)
        case "dpo" | "kto" | "rm":
            options |= dict(stage=feature)
        case "hpz":
            zero |= dict(zero_hpz_partition_size=2)
        case "mics":
            zero |= dict(mics_shard_size=2)
        case "zeropp":
            zero |= dict(
                zero_hpz_partition_size=2, zero_quantized_weights=True, zero_quantized_gradients=True
            )
            zero |= dict(zeropp_loco_param={"err_beta": 0.8})
        case "offload":
            zero |= dict.fromkeys(("offload_optimizer", "offload_param"), {"device": "cpu"})
        case "nvme":
            zero |= dict(offload_optimizer={"device": "nvme", "nvme_path": "swap"})
    words = [f"{ranks}ranks" if ranks > 1 else "", family, f"stage{stage}", precision, feature]
    model = (FAMILIES | OTHER_FAMILIES)[family] | {"model_type": family}
    name, tolerance = "-".join(filter(None, words)), TOLERANCES[precision]
    return Case(name, model, config, options, ranks, tolerance=tolerance, run_options=run_options)


def exported(family: str, precision: str, changes: Json, **export: object) -> Case:
    case = small("llama", 3, precision)
    model = case.model | {"model_type": family} | changes
    return replace(case, name=f"exported-{family}-{precision}", model=model, export=export)


def with_experts(precision: str, ranks: int, size: int, feature: str = "") -> Case:
    case = small("qwen3_moe", 3, precision, ranks, feature)
    options = case.options | {"expert_parallel_size": size}
    return replace(case, name=f"{case.name}-experts{size}", options=options)


def in_fp8(family: str, stage: int, precision: str, ranks: int = 1, feature: str = "") -> Case:
    case = small(family, stage, precision, ranks, feature)
    model, options = case.model | FP8_SIDES, case.options | {"fp8": "true"}
    return replace(case, name=f"{case.name}-fp8", model=model, options=options, tolerance=FP8_TOLERANCE)


def mostly_prompt(family: str, stage: int, precision: str) -> Case:
    """One long row, so that however the planner cuts the loss, some of its chunks have no label."""
    return replace(small(family, stage, precision, feature="prompts"), rows=1, length=2048, prompts=True)


def very_long_row() -> Case:
    """The GPU holds its MLP's values whole, with over 2^31 elements. The CPU target takes them in tiles."""
    case = small("mistral", 0, "bf16", feature="long-row")
    model = case.model | dict(hidden_size=32, num_attention_heads=1, num_hidden_layers=1)
    model |= dict(intermediate_size=8448, max_position_embeddings=2**17)
    return replace(
        case, model=model, rows=1, length=2**17, accumulation=1, reference_options={"memory_limit": "2GiB"}
    )


def in_tiles() -> Case:
    """Beside attention's 400 MiB of scratch, the limit takes tiles, and activations on the host."""
    case = small("llama", 0, "bf16", feature="tiles")
    model = case.model | dict(hidden_size=128, intermediate_size=512, num_hidden_layers=12)
    options = {"memory_limit": "470MiB"}
    return replace(case, model=model, rows=1, length=8192, accumulation=1, options=options)


def large(name: str, rows: int, toy: bool, feature: str = "", **options: object) -> Case:
    config = PRECISIONS["bf16"] | {"zero_optimization": {"stage": 3}}
    model, length = LARGE[name], LARGE[name].get("n_positions", 2048)
    if toy:
        name, model, length = f"toy-{name}", model | TOY, 32
    words = filter(None, [name, f"batch{rows}", feature])
    return Case("-".join(words), model, config, options, 1, rows, length, 1)


def full_training(name: str, toy: bool) -> list[Case]:
    peers = {"tuned": {"speed": 1.1, "memory": 0.75}, "zero3": {"speed": 1.5}}
    eight, one = (replace(large(name, rows, toy), peers=peers) for rows in (8, 1))
    return [one, eight, replace(large(name, 8, toy, "packed", neat_packing="true"), plain={eight.name: 1.05})]


def with_and_without_dropout(toy: bool) -> list[Case]:
    plain, dropping = large("GPT-2", 8, toy), large("GPT-2", 8, toy, "dropout")
    return [
        replace(plain, model=plain.model | dict.fromkeys(DROPOUTS, 0.0)),
        replace(dropping, model=dropping.model | dict.fromkeys(DROPOUTS, 0.1), plain={plain.name: 1.15}),
    ]


def cases_of(part: str, toy: bool) -> list[Case]:
    """`toy` gives a few of them, all small."""
    match part:
        case "models":
            # Every pair of a family, a stage and a precision occurs.
            cases = [
                small(family, stage, list(PRECISIONS)[(turn + stage) % 3])
                for turn, family in enumerate(FAMILIES)
                for stage in range(4)
            ]
            cases += [
                exported("gemma2", "bf16", {"head_dim": 32, "sliding_window": 9}),
                exported("gpt_neox", "fp16", {}, attention_mask="true"),  # which stores its scores
                exported("lfm2", "fp32", {"layer_types": ["conv", "full_attention"]}),
                # Its positions come from the mask, so each micro-batch checks them.
                exported("opt", "fp32", {"ffn_dim": 264}, attention_mask="true"),
            ]
            adapters = [
                small("llama", 3, "bf16", feature="lora"),
                small("qwen2", 3, "fp32", feature="lora-tokens"),  # whose head has rows of its own
                small("llama", 3, "fp32", feature="dora"),
                small("llama", 3, "bf16", feature="qlora"),
            ]
            cases += [
                small("llama", 3, "bf16", feature="tiled"),
                small("llama", 3, "bf16", feature="lengths"),
                mostly_prompt("qwen2", 2, "fp32"),  # whose head is not tied
                small("gemma2", 3, "bf16"),
                with_experts("fp32", 1, 1),
                with_experts("bf16", 1, 1),
                small("gpt2", 0, "fp32", feature="qlora"),
                small("qwen2", 2, "fp32", feature="adamw8"),
                in_fp8("qwen2", 3, "bf16"),
                in_fp8("gpt2", 0, "fp32"),
            ]
            paths = [
                small("llama", 3, "bf16", feature="packed"),
                small("llama", 3, "bf16", feature="reproducible"),
                mostly_prompt("llama", 3, "bf16"),
                small("llama", 3, "fp32", feature="dpo"),
                small("qwen2", 2, "fp32", feature="kto"),
                small("llama", 3, "bf16", feature="rm"),
            ]
            long_rows = [very_long_row(), in_tiles()]
            return (cases[::12] if toy else cases + long_rows) + adapters + paths
        case "ranks":
            cases = [
                small("llama", 3, "bf16", 4, "zeropp"),
                small("llama", 0, "fp32", 2),
                small("qwen2", 1, "fp16", 2),
                small("llama", 3, "bf16", 2, "muon"),
                small("gpt2", 2, "bf16", 2),
                small("llama", 3, "fp32", 4, "hpz"),
                small("llama", 3, "fp32", 2, "offload"),
                small("llama", 3, "fp32", 4, "mics"),
                small("llama", 2, "bf16", 4, "muon"),
                small("llama", 2, "fp32", 2, "nvme"),
                small("llama", 3, "bf16", 2, "lora-tokens"),  # as examples/chat-lora.yaml
                with_experts("fp32", 2, 2),
                with_experts("bf16", 4, 2),
                with_experts("fp32", 4, 4, "reproducible"),
                small("llama", 3, "bf16", 2, "qlora"),
                in_fp8("llama", 3, "bf16", 2, "adamw8"),
                small("mistral", 3, "bf16", 2, "split"),  # whose one key head goes to both ranks
                small("gpt2", 2, "fp32", 4, "split"),
                # Its steady micro-batches are a loop, whose scores leave the captured graph.
                replace(small("llama", 3, "fp32", 2, "dpo"), accumulation=4),
            ]
            return cases[::3] if toy else cases
        case "node":
            # All of its GPUs send to each other, which makes NCCL take the most buffers.
            whole = small("llama", 3, "bf16", 2 if toy else 8, "muon")
            return [
                replace(whole, name="whole", accumulation=1, options={}),
                replace(small("llama", 0, "bf16", 2), name="pair"),
            ]
        case "planning":
            return [
                large("Qwen2.5-0.5B", 4, toy),
                large("Qwen2.5-0.5B", 4, toy, "recomputed", gradient_checkpointing="true"),
            ]
        case "benchmark-llama":
            cases = full_training("Llama-3.2-1B", toy)
            return cases[1:] if toy else cases
        case "benchmark-qwen":
            cases = full_training("Qwen2.5-0.5B", toy)
            return cases[:1] if toy else cases
        case "benchmark-gpt2":
            return with_and_without_dropout(toy)
        case "benchmark-fp8":
            plain = large("Qwen2.5-7B-layers", 8, toy)
            fast = large("Qwen2.5-7B-layers", 8, toy, "fp8", fp8="true")
            fast = replace(fast, model=fast.model | (FP8_SIDES if toy else {}))
            return [plain, replace(fast, peers={"tuned_fp8": {"speed": 1}}, plain={plain.name: 1 / 1.3})]
        case "benchmark-lora":
            # The peer recomputes nothing, and so needs an estimated 10 GB for each row.
            case = large("Llama-3.1-8B", 4, toy, "lora", finetuning_type="lora", lora_rank=8)
            return [replace(case, peers={"tuned": {"speed": 1.15}})]
    return []
