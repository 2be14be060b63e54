"""The reference optimizers: torch.optim's where it has them, and the published formulas otherwise."""

import math
import re

import torch
from torch import Tensor

# A DeepSpeed `optimizer` section for each algorithm. Each epsilon drowns the rounding noise in a gradient.
ADAM_KEYS = {"lr": 3e-3, "betas": [0.8, 0.9], "eps": 1e-5, "weight_decay": 0.1}
SECTIONS: dict[str, dict] = {
    "adamw": {"type": "AdamW", "params": ADAM_KEYS},
    "adam": {"type": "Adam", "params": ADAM_KEYS},
    "coupled_adam": {"type": "Adam", "params": ADAM_KEYS | {"adam_w_mode": False}},
    "lion": {"type": "Lion", "params": {"lr": 3e-4, "betas": [0.9, 0.99], "weight_decay": 0.5}},
    "sgd": {"type": "SGD", "params": {"lr": 0.1, "weight_decay": 0.01}},
    "damped_sgd": {"type": "SGD", "params": {"lr": 0.1, "momentum": 0.9, "dampening": 0.3}},
    "nesterov": {"type": "SGD", "params": {"lr": 0.1, "momentum": 0.9, "nesterov": True}},
    "adagrad": {"type": "Adagrad", "params": {"lr": 3e-3, "eps": 1e-5, "weight_decay": 0.01}},
    "muon": {"type": "Muon", "params": {"muon_lr": 0.02, "adam_lr": 1e-3, "momentum": 0.9, "eps": 1e-5,
                                        "weight_decay": 0.1}},
}


class Lion(torch.optim.Optimizer):
    def __init__(self, parameters: list[Tensor], **keys: object) -> None:
        super().__init__(parameters, keys)

    @torch.no_grad()
    def step(self, closure: None = None) -> None:
        (group,) = self.param_groups
        first, second = group["betas"]
        for weight in group["params"]:
            momentum = self.state[weight].get("momentum", 0.0)
            direction = (first * momentum + (1 - first) * weight.grad).sign()
            weight -= group["lr"] * (group["weight_decay"] * weight + direction)
            self.state[weight]["momentum"] = second * momentum + (1 - second) * weight.grad


class Muon(torch.optim.Optimizer):
    def __init__(self, parameters: list[Tensor], **keys: object) -> None:
        super().__init__(parameters, keys)

    @torch.no_grad()
    def step(self, closure: None = None) -> None:
        (group,) = self.param_groups
        beta = group["momentum"]
        for weight in group["params"]:
            momentum = beta * self.state[weight].get("momentum", 0.0) + (1 - beta) * weight.grad
            self.state[weight]["momentum"] = momentum
            direction = (1 - beta) * weight.grad + beta * momentum
            # The five Newton-Schulz steps, written as what they do to the singular values.
            left, values, right = torch.linalg.svd(direction / (direction.norm() + 1e-7), full_matrices=False)
            for _ in range(5):
                values = 3.4445 * values - 4.7750 * values**3 + 2.0315 * values**5
            scale = math.sqrt(max(1.0, weight.shape[0] / weight.shape[1]))
            weight -= group["lr"] * (group["weight_decay"] * weight + scale * (left * values) @ right)


def of_trainer(named: dict[str, Tensor], rate: float, epsilon: float, decay: float) -> torch.optim.Optimizer:
    """Trainer spares biases and norms, which are all vectors but DoRA's."""
    decayed = {name for name, p in named.items() if p.ndim > 1 or "lora_magnitude" in name}
    groups = [{"params": [p for name, p in named.items() if name in decayed], "weight_decay": decay},
              {"params": [p for name, p in named.items() if name not in decayed], "weight_decay": 0.0}]
    return torch.optim.AdamW(groups, rate, eps=epsilon)


def from_config(named: dict[str, Tensor], section: dict) -> list[torch.optim.Optimizer]:
    """The first one's rate is the one that a run reports."""
    kind, keys, weights = section["type"], dict(section["params"]), list(named.values())
    if kind in ("Adam", "AdamW"):
        return [torch.optim.Adam(weights, decoupled_weight_decay=keys.pop("adam_w_mode", True), **keys)]
    if kind != "Muon":
        return [(Lion if kind == "Lion" else getattr(torch.optim, kind))(weights, **keys)]
    hidden = {name: p for name, p in named.items()
              if p.ndim == 2 and not re.search("embed|lm_head|wte|wpe", name)}
    rest = [{"params": [p for name, p in named.items() if name not in hidden]}]
    decay = keys["weight_decay"]
    return [torch.optim.AdamW(rest, keys["adam_lr"], (0.9, 0.95), keys["eps"], decay),
            Muon(list(hidden.values()), lr=keys["muon_lr"], momentum=keys["momentum"], weight_decay=decay)]
