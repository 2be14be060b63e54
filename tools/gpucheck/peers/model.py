"""transformers' Llama and Qwen2, with one product for Q, K and V and one for gate and up."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gpucheck.peers.job import Config

DEVIATION = 0.02  # of the random weights
LORA_SCALE = 2  # alpha over the rank, as zerocc's default


class Projection(nn.Module):
    """Several linear layers of one input as one product, each with its own adapter under LoRA."""

    def __init__(self, width: int, outputs: list[int], rank: int, bias: bool = False) -> None:
        super().__init__()
        self.outputs, self.rank = outputs, rank
        self.product = nn.Linear(width, sum(outputs), bias)  # a module, which torchao can replace
        nn.init.normal_(self.product.weight, std=DEVIATION)
        if bias:
            nn.init.zeros_(self.product.bias)
        self.lora_a = nn.Parameter(DEVIATION * torch.randn(rank * len(outputs), width)) if rank else None
        self.lora_b = nn.ParameterList(torch.zeros(size, rank) for size in outputs if rank)

    def forward(self, x: Tensor) -> list[Tensor]:
        parts = list(self.product(x).split(self.outputs, -1))
        if self.lora_a is None:
            return parts
        lows = (LORA_SCALE * F.linear(x, self.lora_a)).split(self.rank, -1)
        return [part + F.linear(low, up) for part, low, up in zip(parts, lows, self.lora_b, strict=True)]


def rotate(heads: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    first, second = heads.chunk(2, -1)
    return heads * cos + torch.cat((-second, first), -1) * sin


class Layer(nn.Module):
    def __init__(self, config: Config, head_size: int, rank: int) -> None:
        super().__init__()
        width, inner = config["hidden_size"], config["intermediate_size"]
        keys, self.head_size = head_size * config["num_key_value_heads"], head_size
        self.norms = nn.ModuleList(nn.RMSNorm(width, config["rms_norm_eps"]) for _ in range(2))
        self.qkv = Projection(width, [width, keys, keys], rank, bias=config["model_type"] == "qwen2")
        self.out = Projection(width, [width], rank)
        self.gate_up = Projection(width, [inner, inner], rank)
        self.down = Projection(inner, [width], rank)

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        q, k, v = [part.unflatten(-1, (-1, self.head_size)) for part in self.qkv(self.norms[0](x))]
        q, k, v = [heads.transpose(1, 2) for heads in (rotate(q, cos, sin), rotate(k, cos, sin), v)]
        mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))[0]
        gate, up = self.gate_up(self.norms[1](x))
        return x + self.down(F.silu(gate) * up)[0]


class Head(nn.Module):
    """With the loss, so that the two compile together."""

    def __init__(self, config: Config, embedding: Tensor) -> None:
        super().__init__()
        self.norm = nn.RMSNorm(config["hidden_size"], config["rms_norm_eps"])
        tied = config["tie_word_embeddings"]
        self.weight = embedding if tied else nn.Parameter(DEVIATION * torch.randn_like(embedding))

    def forward(self, x: Tensor, ids: Tensor) -> Tensor:
        logits = F.linear(self.norm(x), self.weight)
        return F.cross_entropy(logits.float().flatten(0, 1), F.pad(ids[:, 1:], (0, 1), value=-100).flatten())


class Model(nn.Module):
    """Random weights of the default type, on the default device."""

    def __init__(self, config: Config, length: int, lora_rank: int) -> None:
        super().__init__()
        size = config["hidden_size"] // config["num_attention_heads"]
        self.embedding = nn.Parameter(DEVIATION * torch.randn(config["vocab_size"], config["hidden_size"]))
        self.layers = nn.ModuleList(
            Layer(config, size, lora_rank) for _ in range(config["num_hidden_layers"])
        )
        self.head = Head(config, self.embedding)
        for name, weight in self.named_parameters():
            weight.requires_grad = not lora_rank or "lora_" in name
        frequencies = config["rope_theta"] ** (-torch.arange(0, size, 2, dtype=torch.float32) / size)
        angles = torch.outer(torch.arange(length, dtype=torch.float32), frequencies).repeat(1, 2)[:, None]
        self.cos, self.sin = angles.cos().to(self.embedding.dtype), angles.sin().to(self.embedding.dtype)

    def forward(self, ids: Tensor) -> Tensor:
        # Under LoRA the first layer would otherwise differ from the rest, and be compiled apart.
        x = F.embedding(ids, self.embedding).requires_grad_()
        for layer in self.layers:
            x = layer(x, self.cos, self.sin)
        return self.head(x, ids)
