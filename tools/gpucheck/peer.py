"""Trains a benchmark case in plain PyTorch, and prints its speed and memory as JSON.

The model is transformers' Llama or Qwen2, under the same names, in bf16 with float32 masters.
"""

import argparse
import json
import resource
import time
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

Config = dict[str, Any]
Weights = dict[str, Tensor]


def layer_shapes(config: Config) -> dict[str, tuple[int, ...]]:
    hidden, inner = config["hidden_size"], config["intermediate_size"]
    keys = hidden // config["num_attention_heads"] * config["num_key_value_heads"]
    shapes: dict[str, tuple[int, ...]] = {
        "input_layernorm.weight": (hidden,),
        "post_attention_layernorm.weight": (hidden,),
        "self_attn.o_proj.weight": (hidden, hidden),
        "mlp.gate_proj.weight": (inner, hidden),
        "mlp.up_proj.weight": (inner, hidden),
        "mlp.down_proj.weight": (hidden, inner),
    }
    for name, width in {"q": hidden, "k": keys, "v": keys}.items():
        shapes[f"self_attn.{name}_proj.weight"] = (width, hidden)
        if config["model_type"] == "qwen2":
            shapes[f"self_attn.{name}_proj.bias"] = (width,)
    return shapes


def random_weights(config: Config) -> Weights:
    hidden = config["hidden_size"]
    shapes = {"model.embed_tokens.weight": (config["vocab_size"], hidden), "model.norm.weight": (hidden,)}
    for layer in range(config["num_hidden_layers"]):
        shapes |= {f"model.layers.{layer}.{name}": shape for name, shape in layer_shapes(config).items()}
    return {
        name: 0.02 * torch.randn(shape) if len(shape) == 2 else torch.full(shape, float("norm" in name))
        for name, shape in shapes.items()
    }


class Model:
    """With a tied head. It compiles a layer, which all share, and the head with the loss."""

    def __init__(self, config: Config, weights: Weights, length: int, compiled: bool) -> None:
        self.weights, self.epsilon = weights, config["rms_norm_eps"]
        self.head_size = config["hidden_size"] // config["num_attention_heads"]
        self.layers = [
            {name: weights[f"model.layers.{layer}.{name}"] for name in layer_shapes(config)}
            for layer in range(config["num_hidden_layers"])
        ]
        frequencies = config["rope_theta"] ** (-torch.arange(0, self.head_size, 2) / self.head_size)
        angles = torch.outer(torch.arange(length), frequencies).repeat(1, 2)[:, None]
        dtype = weights["model.norm.weight"].dtype
        self.cos, self.sin = angles.cos().to(dtype), angles.sin().to(dtype)
        self.run_layer, self.run_head = (
            torch.compile(function, dynamic=False, fullgraph=True) if compiled else function
            for function in (self.layer, self.head)
        )

    def norm(self, x: Tensor, weight: Tensor) -> Tensor:
        return F.rms_norm(x, weight.shape, weight, self.epsilon)

    def rotate(self, x: Tensor) -> Tensor:
        first, second = x.chunk(2, -1)
        return x * self.cos + torch.cat((-second, first), -1) * self.sin

    def layer(self, x: Tensor, weights: Weights) -> Tensor:
        def linear(name: str, x: Tensor) -> Tensor:
            return F.linear(x, weights[f"{name}.weight"], weights.get(f"{name}.bias"))

        h = self.norm(x, weights["input_layernorm.weight"])
        q, k, v = [linear(f"self_attn.{name}_proj", h).unflatten(-1, (-1, self.head_size)) for name in "qkv"]
        q, k, v = [heads.transpose(1, 2) for heads in (self.rotate(q), self.rotate(k), v)]
        attended = F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
        x = x + linear("self_attn.o_proj", attended.transpose(1, 2).flatten(2))
        h = self.norm(x, weights["post_attention_layernorm.weight"])
        return x + linear("mlp.down_proj", F.silu(linear("mlp.gate_proj", h)) * linear("mlp.up_proj", h))

    def head(self, x: Tensor, ids: Tensor) -> Tensor:
        h = self.norm(x, self.weights["model.norm.weight"])
        logits = F.linear(h, self.weights["model.embed_tokens.weight"])
        return F.cross_entropy(logits.float().flatten(0, 1), F.pad(ids[:, 1:], (0, 1), value=-100).flatten())

    def loss(self, ids: Tensor) -> Tensor:
        x = F.embedding(ids, self.weights["model.embed_tokens.weight"])
        for weights in self.layers:
            x = self.run_layer(x, weights)
        return self.run_head(x, ids)


def memory_bytes(device: str, free_at_start: int) -> int:
    """As zerocc counts it, less what PyTorch's allocator held beyond its peak need."""
    if device == "cpu":
        return 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    taken = free_at_start - torch.cuda.mem_get_info()[0]
    return int(taken - torch.cuda.memory_reserved() + torch.cuda.max_memory_allocated())


def measure(args: argparse.Namespace) -> dict[str, Any]:
    case, config = (json.loads((args.case / name).read_text()) for name in ("case.json", "config.json"))
    if args.layers:
        config["num_hidden_layers"] = args.layers
    options = case["flags"]
    free_at_start = torch.cuda.mem_get_info()[0] if args.device == "cuda" else 0
    torch.manual_seed(0)
    with torch.device(args.device):
        named = random_weights(config)
        weights = {name: master.bfloat16().requires_grad_() for name, master in named.items()}
        model = Model(config, weights, case["length"], args.mode == "torch.compile")
    masters, copies = list(named.values()), list(weights.values())
    rows = (args.case.parent / options["data"]).read_text().splitlines()
    ids = torch.tensor([json.loads(row)["input_ids"] for row in rows], device=args.device)
    groups = [  # As zerocc does, it spares biases and norms the decay.
        {"params": [master for master in masters if master.ndim == rank], "weight_decay": decay}
        for rank, decay in ((2, options["weight_decay"]), (1, 0.0))
    ]
    optimizer = torch.optim.AdamW(groups, lr=options["learning_rate"], fused=True)

    def step() -> Tensor:
        loss = model.loss(ids)
        loss.backward()
        with torch.no_grad():
            # Float32 gradients exist only once the activations are gone, which keeps the peak low.
            for master, copy in zip(masters, copies, strict=True):
                master.grad, copy.grad = copy.grad.float(), None
            torch.nn.utils.clip_grad_norm_(masters, options["max_grad_norm"], foreach=True)
            optimizer.step()
            torch._foreach_copy_(copies, masters)
        optimizer.zero_grad()
        return loss.detach()

    def finished() -> float:
        if args.device == "cuda":
            torch.cuda.synchronize()
        return time.monotonic()

    losses = [step() for _ in range(args.warmup)]
    started, timed = finished(), options["max_steps"] - args.warmup
    if args.device == "cuda":
        torch.cuda.reset_peak_memory_stats()
    losses += [step() for _ in range(timed)]
    return {
        "step_seconds": (finished() - started) / timed,
        "memory_bytes": memory_bytes(args.device, free_at_start),
        "first_loss": losses[0].item(),
        "last_loss": losses[-1].item(),
        "parameters": sum(master.numel() for master in masters),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", type=Path, help="a folder of the unpacked bundle")
    parser.add_argument("--mode", choices=["eager", "torch.compile"], required=True)
    parser.add_argument("--device", choices=["cpu", "cuda"], required=True)
    parser.add_argument("--warmup", type=int, required=True)
    parser.add_argument("--layers", type=int, help="instead of the model's")
    try:
        result = measure(parser.parse_args())
    except torch.OutOfMemoryError:
        result = {"out_of_memory": True}
    print(json.dumps(result))


if __name__ == "__main__":
    main()
