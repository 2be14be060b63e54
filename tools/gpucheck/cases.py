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
PRECISIONS: dict[str, Json] = {
    "fp32": {},
    "bf16": {"bf16": {"enabled": True}},
    "fp16": {"fp16": {"enabled": True, "initial_scale_power": 10}},
}
# Of the loss and the gradient norm: what test/runs allows between the CPU target and PyTorch.
TOLERANCES = {"fp32": (1e-5, 1e-4), "bf16": (5e-3, 3e-2), "fp16": (5e-4, 5e-3)}

TIED: Json = {"tie_word_embeddings": True, "max_position_embeddings": 32768}
LARGE: dict[str, Json] = {
    "Llama-3.2-1B": TIED
    | dict(model_type="llama", vocab_size=128256, hidden_size=2048, intermediate_size=8192)
    | dict(num_hidden_layers=16, num_attention_heads=32, num_key_value_heads=8)
    | dict(rms_norm_eps=1e-5, rope_theta=5e5),
    "Qwen2.5-0.5B": TIED
    | dict(model_type="qwen2", vocab_size=151936, hidden_size=896, intermediate_size=4864)
    | dict(num_hidden_layers=24, num_attention_heads=14, num_key_value_heads=2)
    | dict(rms_norm_eps=1e-6, rope_theta=1e6),
}
TOY: Json = LARGE["Qwen2.5-0.5B"] | ROTARY | {"initializer_range": 0.02, "num_hidden_layers": 3}
TARGETS = {8: {"speed": 1.15, "memory": 0.75}, 1: {"speed": 1.3}}  # by micro-batch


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
    match feature:
        case "muon":
            config["optimizer"] = {"type": "Muon", "params": {"muon_lr": 0.01, "adam_lr": 1e-3, "eps": 1e-5}}
        case "lora":
            options |= dict(finetuning_type="lora", gradient_checkpointing="true")
        case "lora-tokens":
            options |= dict(finetuning_type="lora", trainable_token_indices="1,2")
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
    model = FAMILIES[family] | {"model_type": family}
    return Case("-".join(filter(None, words)), model, config, options, ranks, tolerance=TOLERANCES[precision])


def exported(family: str, precision: str, changes: Json, **export: object) -> Case:
    case = small("llama", 3, precision)
    model = case.model | {"model_type": family} | changes
    return replace(case, name=f"exported-{family}-{precision}", model=model, export=export)


def large(name: str, rows: int, toy: bool, **options: object) -> Case:
    config = PRECISIONS["bf16"] | {"zero_optimization": {"stage": 3}}
    name, model, length = ("toy", TOY, 32) if toy else (name, LARGE[name], 2048)
    return Case("-".join([name, f"batch{rows}", *options]), model, config, options, 1, rows, length, 1)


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
            ]
            return (cases[::12] if toy else cases) + adapters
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
                large("Qwen2.5-0.5B", 4, toy, gradient_checkpointing="true"),
            ]
        case "benchmark":
            return (
                [large("", 8, toy)] if toy else [large(name, rows, toy) for name in LARGE for rows in TARGETS]
            )
    return []
