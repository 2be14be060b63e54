"""What a training run must compute: one process, float32, plain PyTorch and transformers."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import optimizers
import peft
import torch
import transformers
from torch import Tensor

torch.set_num_threads(1)
transformers.logging.disable_progress_bar()

IGNORED = -100
VOCABULARY = 251
Row = dict[str, list[int]]

TOKENS = dict(vocab_size=VOCABULARY, bos_token_id=1, eos_token_id=2, pad_token_id=None)
SHAPE = dict(TOKENS, hidden_size=64, intermediate_size=136, num_hidden_layers=2, num_attention_heads=4,
             max_position_embeddings=4096)
FAMILIES: dict[str, dict] = {
    "llama": dict(SHAPE, num_key_value_heads=2, tie_word_embeddings=True),
    "mistral": dict(SHAPE, num_key_value_heads=1, sliding_window=9),
    "qwen2": dict(SHAPE, num_key_value_heads=2),
    "qwen3": dict(SHAPE, num_key_value_heads=2, head_dim=32),
    "phi": dict(SHAPE, partial_rotary_factor=0.5),
    "gpt2": dict(TOKENS, hidden_size=64, num_hidden_layers=2, num_attention_heads=4, n_positions=64,
                 attn_pdrop=0.0, embd_pdrop=0.0, resid_pdrop=0.0),
}
EXPERTS = dict(SHAPE, num_key_value_heads=2, num_experts=8, num_experts_per_tok=2, moe_intermediate_size=24)
MIXTURES: dict[str, dict] = {
    "qwen3_moe": dict(EXPERTS, head_dim=32, norm_topk_prob=True),
    "qwen2_moe": dict(EXPERTS, num_experts_per_tok=3, shared_expert_intermediate_size=40, num_hidden_layers=3,
                      mlp_only_layers=[1], use_sliding_window=True, sliding_window=9),
    "mixtral": dict(SHAPE, num_key_value_heads=1, num_local_experts=4, intermediate_size=40,
                    sliding_window=9),
    "olmoe": dict(SHAPE, num_experts=8, num_experts_per_tok=4, intermediate_size=24, clip_qkv=1.5),
}
# Dense families that only test_families.py goes through.
RELATIVES: dict[str, dict] = {
    "gemma3_text": dict(SHAPE, num_key_value_heads=2, head_dim=24, sliding_window=9),
    "phi3": dict(SHAPE, num_key_value_heads=2, sliding_window=9, partial_rotary_factor=0.75),
    "olmo2": dict(SHAPE, num_key_value_heads=2),
}
# These are also tested as archives.
EXPORTED_FAMILIES: dict[str, dict] = {
    "gpt_neox": SHAPE,
    "gemma2": dict(SHAPE, num_key_value_heads=2, head_dim=16, sliding_window=9, final_logit_softcapping=3.0),
}


@dataclass(frozen=True)
class Recipe:
    """The mathematics of a run. Nothing here depends on how the run is distributed."""

    steps: int = 5
    rows_per_step: int = 12
    length: int = 32
    learning_rate: float = 3e-3
    schedule: str = "cosine"
    warmup_steps: int = 1
    weight_decay: float = 0.1
    adam_epsilon: float = 1e-5  # large enough that rounding noise in a zero gradient moves nothing
    max_grad_norm: float = 0.5
    norm_type: float = 2.0
    optimizer: dict | None = None  # a DeepSpeed config's section, which replaces the rate, decay and epsilon


@dataclass
class Result:
    losses: list[float] = field(default_factory=list)
    grad_norms: list[float] = field(default_factory=list)
    learning_rates: list[float] = field(default_factory=list)
    weights: dict[str, Tensor] = field(default_factory=dict)


def make_model(folder: Path, family: str, **changes: object) -> Path:
    """Saves a small model whose biases and norm weights are random too, so that none can be skipped."""
    torch.manual_seed(0)
    keys = (FAMILIES | MIXTURES | RELATIVES | EXPORTED_FAMILIES)[family]
    config = transformers.AutoConfig.for_model(family, **keys | changes)
    model = transformers.AutoModelForCausalLM.from_config(config)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(0.1 * torch.randn_like(parameter))
    model.save_pretrained(folder)
    return folder


def make_rows(recipe: Recipe, vocabulary: int = VOCABULARY) -> list[Row]:
    """Learnable rows of uneven length with masked prompts: a mean of per-rank means gets them wrong."""
    torch.manual_seed(0)
    rows = []
    for _ in range(recipe.steps * recipe.rows_per_step):
        length = int(torch.randint(recipe.length // 2, recipe.length + 1, ()))
        prompt = int(torch.randint(0, length - 2, ()))
        start = int(torch.randint(0, vocabulary, ()))
        ids = [(start + 3 * position) % vocabulary for position in range(length)]
        rows.append({"input_ids": ids, "labels": [IGNORED] * prompt + ids[prompt:]})
    return rows


def save_rows(path: Path, rows: list[dict]) -> Path:
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def load_model(folder: Path, adapter: Path | None = None) -> torch.nn.Module:
    model, report = transformers.AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, output_loading_info=True)
    assert not any(report.values()), report
    return peft.PeftModel.from_pretrained(model, adapter, is_trainable=True) if adapter else model


def make_adapter(folder: Path, model: Path, **changes: object) -> Path:
    """Saves a LoRA adapter whose two factors are both non-zero."""
    base = load_model(model)
    torch.manual_seed(1)
    keys = dict(r=3, lora_alpha=8, target_modules="all-linear", init_lora_weights=False,
                task_type="CAUSAL_LM", fan_in_fan_out=base.config.model_type == "gpt2")
    peft.get_peft_model(base, peft.LoraConfig(**keys | changes)).save_pretrained(folder)
    return folder


def trainable_weights(model: torch.nn.Module) -> dict[str, Tensor]:
    return {name: p.detach().clone() for name, p in model.named_parameters() if p.requires_grad}


def mean_loss(model: torch.nn.Module, rows: list[Row]) -> Tensor:
    width = max(len(row["input_ids"]) for row in rows)

    def padded(key: str, fill: int) -> Tensor:
        return torch.tensor([row[key] + [fill] * (width - len(row[key])) for row in rows])

    logits = model(input_ids=padded("input_ids", 0)).logits
    targets = padded("labels", IGNORED)
    return torch.nn.functional.cross_entropy(logits[:, :-1].flatten(0, 1), targets[:, 1:].flatten())


def loss_by_micro_batch(model: torch.nn.Module, rows: list[Row]) -> Tensor:
    """The same mean, for a model whose results depend on which two rows go together."""
    def count(part: list[Row]) -> int:
        return sum(label != IGNORED for row in part for label in row["labels"][1:])

    pairs = [rows[start:start + 2] for start in range(0, len(rows), 2)]
    return sum(mean_loss(model, pair) * count(pair) for pair in pairs) / count(rows)


def train(model: torch.nn.Module, rows: list, recipe: Recipe, loss_of: Callable = mean_loss) -> Result:
    named = {name: p for name, p in model.named_parameters() if p.requires_grad}
    if recipe.optimizer:
        chosen = optimizers.from_config(named, recipe.optimizer)
    else:
        chosen = [optimizers.of_trainer(named, recipe.learning_rate, recipe.adam_epsilon,
                                        recipe.weight_decay)]
    schedules = [transformers.get_scheduler(recipe.schedule, optimizer, recipe.warmup_steps, recipe.steps)
                 for optimizer in chosen]
    result, size = Result(), recipe.rows_per_step
    model.train()
    for step in range(recipe.steps):
        loss = loss_of(model, rows[step * size:(step + 1) * size])
        loss.backward()
        limit = recipe.max_grad_norm or math.inf
        norm = torch.nn.utils.clip_grad_norm_(named.values(), limit, recipe.norm_type)
        result.losses.append(loss.item())
        result.grad_norms.append(norm.item())
        result.learning_rates.append(schedules[0].get_last_lr()[0])
        for optimizer, schedule in zip(chosen, schedules, strict=True):
            optimizer.step()
            schedule.step()
        model.zero_grad()
    result.weights = trainable_weights(model)
    return result
