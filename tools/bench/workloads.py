"""What every contestant trains: a random Llama of SmolLM2-135M's shape, on 2 ranks of 1 thread."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

WORLD = 2
VOCABULARY = 49152
SHAPE: dict[str, Any] = {
    "vocab_size": VOCABULARY,
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_hidden_layers": 30,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
    "tie_word_embeddings": True,
}
# For experts.py: a mixture of 392M parameters, and a dense model with as many as a token uses of those.
ACTIVE = SHAPE | dict(hidden_size=768, num_hidden_layers=9, num_attention_heads=12, num_key_value_heads=4)
DENSE_TWIN = ACTIVE | dict(model_type="qwen3", head_dim=64, intermediate_size=4 * 512)
MIXTURE = DENSE_TWIN | dict(
    model_type="qwen3_moe", num_experts=32, num_experts_per_tok=4, moe_intermediate_size=512
)
# For long_rows.py.
NARROW = SHAPE | dict(vocab_size=2048, hidden_size=256, intermediate_size=896, num_hidden_layers=8)
NARROW |= dict(num_attention_heads=4, num_key_value_heads=2, max_position_embeddings=16384)
LEARNING_RATE, WEIGHT_DECAY, MAX_GRAD_NORM = 1e-4, 0.01, 1.0


@dataclass(frozen=True)
class Workload:
    """A rank's share of a step: `accumulation` micro-batches of one row."""

    length: int
    accumulation: int

    @property
    def flops(self) -> int:
        """Of the forward and backward passes. Causal attention counts as half of a full square."""
        width, layers = SHAPE["hidden_size"], SHAPE["num_hidden_layers"]
        keys = width // SHAPE["num_attention_heads"] * SHAPE["num_key_value_heads"]
        layer = width * (2 * width + 2 * keys + 3 * SHAPE["intermediate_size"] + self.length)
        return int(6 * self.length * self.accumulation * (layers * layer + VOCABULARY * width))


WORKLOADS = {"compute": Workload(length=512, accumulation=1), "comm": Workload(length=64, accumulation=4)}
# Below every peer's peak.
MEMORY_LIMITS = {"bf16": "1700MiB", "fp32": "2100MiB"}


def native_dtype() -> str:
    """Without the instructions, PyTorch's bf16 matmul is so slow that beating it would prove nothing."""
    return "bf16" if "bf16" in Path("/proc/cpuinfo").read_text() else "fp32"
