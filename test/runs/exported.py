"""Jobs whose model reaches zerocc as a torch.export archive."""

import copy
from functools import cached_property
from pathlib import Path

import reference
import safetensors.torch
import torch
from harness import Job, Run, scratch
from reference import Recipe
from torch import nn
from zerocc_tools import exporting

MICRO = 2


def save_plainly(model: nn.Module, inputs: dict, **options: object) -> Path:
    """As a user does who has no zerocc-export."""
    path = scratch() / "model.pt2"
    torch.export.save(torch.export.export(model, (), inputs, **options), path)
    return path


def save_tensors(tensors: dict) -> Path:
    path = scratch() / "rows.safetensors"
    safetensors.torch.save_file({name: tensor.contiguous() for name, tensor in tensors.items()}, path)
    return path


def token_example(length: int, mask: bool = False) -> dict:
    ids = torch.ones(MICRO, length, dtype=torch.int64)
    masks = {"attention_mask": ids.clone()} if mask else {}
    return dict(input_ids=ids, labels=ids.clone(), use_cache=False, **masks)


class Lines(nn.Module):
    """Its loss is a line of PyTorch on its inputs, its two layers and `o`, which is `inner(x)`."""

    def __init__(self, code: str) -> None:
        super().__init__()
        self.code, self.inner, self.table = code, nn.Linear(6, 6), nn.Embedding(11, 6)

    def forward(self, n: torch.Tensor, x: torch.Tensor, y: torch.Tensor | None = None) -> torch.Tensor:
        names = dict(self=self, inner=self.inner, table=self.table, n=n, x=x, y=y, o=self.inner(x))
        return eval(self.code, names | dict(torch=torch, F=nn.functional))


class LanguageJob(Job):
    """A Hugging Face language model, on rows of tokens."""

    def __init__(self, *arguments: object, mask: bool = False, attention: str = "sdpa",
                 **changes: object) -> None:
        super().__init__(*arguments, **changes)
        model = reference.load_model(self.model).train()
        model.set_attn_implementation(attention)
        self.archive = self.folder / "model.pt2"
        exporting.export(model, token_example(self.recipe.length, mask), self.archive)

    def subject(self, micro: int) -> Path:
        return self.archive


class TensorJob(Job):
    """Any module, on a tensor of rows for each argument of its `forward`."""

    adapter, rows = None, ()

    def __init__(self, module: nn.Module, tensors: dict, recipe: Recipe | None = None) -> None:
        self.module, self.tensors, self.recipe = module, tensors, recipe or Recipe()
        self.model = save_plainly(module, {name: rows[:MICRO].clone() for name, rows in tensors.items()})

    def loss_of(self, model: nn.Module, rows: list[int]) -> torch.Tensor:
        return exporting.find_loss(model(**{name: tensor[rows] for name, tensor in self.tensors.items()}))

    def load(self, run: Run | None = None) -> nn.Module:
        model = copy.deepcopy(self.module)
        if run:
            safetensors.torch.load_model(model, run.folder / "model.safetensors")
        return model

    @cached_property
    def expected(self) -> reference.Result:
        rows = list(range(len(next(iter(self.tensors.values())))))
        return reference.train(self.load(), rows, self.recipe, self.loss_of)

    def compile_flags(self, config: dict, world: int, micro: int = MICRO) -> dict:
        return super().compile_flags(config, world, micro) | {"cutoff_len": None}

    def run_flags(self) -> dict:
        return super().run_flags() | {"data": save_tensors(self.tensors)}
