"""What a peer is given, and what it gives back."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

Config = dict[str, Any]
Step = Callable[[], Tensor]  # returns the loss


@dataclass(frozen=True)
class Job:
    config: Config
    ids: Tensor  # the one batch, which repeats
    lora_rank: int  # 0 trains every weight
    steps: int
    learning_rate: float
    weight_decay: float
    max_grad_norm: float


@dataclass(frozen=True)
class Trainer:
    step: Step
    counts: dict[str, int]


def read_job(folder: Path, device: str) -> Job:
    case, config = (json.loads((folder / name).read_text()) for name in ("case.json", "config.json"))
    options = case["flags"]
    rows = (folder.parent / options["data"]).read_text().splitlines()
    ids = torch.tensor([json.loads(row)["input_ids"] for row in rows], device=device)
    recipe = {key: options[key] for key in ("learning_rate", "weight_decay", "max_grad_norm")}
    return Job(config, ids, case["lora_rank"], options["max_steps"], **recipe)


def count_parameters(model: nn.Module) -> dict[str, int]:
    """Under the keys of `zerocc-dump --json`."""
    return {
        "parameters": sum(weight.numel() for weight in model.parameters()),
        "trainable_parameters": sum(weight.numel() for weight in model.parameters() if weight.requires_grad),
    }
