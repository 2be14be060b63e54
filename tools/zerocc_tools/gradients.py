"""Compares the gradients that zerocc computes for a module with PyTorch's."""

import json
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from zerocc_tools.errors import InputError
from zerocc_tools.exporting import Example, by_name, export, find_loss

TOLERANCE = 1e-3
# One step of SGD at this rate leaves the gradient in the weight, with all its digits.
RATE = 2.0**40


@dataclass
class Comparison:
    """Errors are relative to PyTorch's value; a gradient's is that of its whole tensor."""

    loss_error: float
    gradient_errors: dict[str, float]

    def __str__(self) -> str:
        name, error = max(self.gradient_errors.items(), key=lambda entry: entry[1])
        return (
            f"the loss differs from PyTorch's by {self.loss_error:.1e}, and {len(self.gradient_errors)} "
            f"gradients by at most {error:.1e}, in '{name}'"
        )


def find_zerocc() -> str:
    for folder in (Path(sys.argv[0]).resolve().parent, sysconfig.get_path("scripts"), None):
        if found := shutil.which("zerocc", path=folder):
            return found
    raise InputError("the check needs the zerocc command; put its folder on PATH")


def step_in_zerocc(model: nn.Module, inputs: dict[str, Any], folder: Path) -> tuple[float, dict[str, Tensor]]:
    """The loss, and the weights after the step."""
    export(model, inputs, folder / "model.pt2")
    # Export names the tensors inside a list or a dict by their path.
    leaves, _ = torch.utils._pytree.tree_flatten_with_path(inputs)
    rows = {
        "_".join(str(getattr(key, "key", getattr(key, "idx", key))) for key in path): leaf.contiguous()
        for path, leaf in leaves
        if isinstance(leaf, Tensor)
    }
    safetensors.torch.save_file(rows, folder / "rows.safetensors")
    (folder / "sgd.json").write_text(json.dumps({"optimizer": {"type": "SGD", "params": {"lr": RATE}}}))
    flags = (
        "--data rows.safetensors --deepspeed sgd.json --output_dir out --target cpu --world_size 1 "
        "--shuffle false --max_steps 1 --max_grad_norm 0 --lr_scheduler_type constant"
    )
    command = [find_zerocc(), "train", "model.pt2", *flags.split()]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise InputError(f"zerocc cannot train the model:\n{done.stderr.strip()}")
    loss = json.loads((folder / "out/metrics.jsonl").read_text())["loss"]
    return float("nan" if loss is None else loss), safetensors.torch.load_file(
        folder / "out/model.safetensors"
    )


def compare_gradients(model: nn.Module, example: Example) -> Comparison:
    """Takes one step in float32 on the CPU, in the mode that the model is in."""
    if any(
        parameter.is_meta or parameter.dtype != torch.float32
        for parameter in model.parameters()
        if parameter.is_floating_point()
    ):
        raise InputError("the check needs the weights, in float32; check a smaller model of the same kind")
    with tempfile.TemporaryDirectory() as folder:
        loss, stepped = step_in_zerocc(model, by_name(model, example), Path(folder))
    with torch.enable_grad():
        expected_loss = find_loss(model(**by_name(model, example)))
    weights = {name: parameter for name, parameter in model.named_parameters() if parameter.requires_grad}
    expected = torch.autograd.grad(expected_loss, list(weights.values()), materialize_grads=True)

    # Some gradients are 0 but for rounding, such as that of a key's bias.
    typical = torch.stack([gradient.double().square().mean().sqrt() for gradient in expected]).max() * 1e-3
    errors = {}
    for (name, weight), gradient in zip(weights.items(), expected, strict=True):
        found = (weight.detach().double().cpu() - stepped[name].double()) / RATE
        scale = max(float(gradient.double().norm()), float(typical) * gradient.numel() ** 0.5, 1e-30)
        errors[name] = float(((found - gradient.cpu()).norm() / scale).nan_to_num(torch.inf))
    return Comparison(abs(loss - expected_loss.item()) / max(abs(expected_loss.item()), 1e-30), errors)


def check_gradients(model: nn.Module, example: Example) -> Comparison:
    """Compares in evaluation mode, since the two draw different dropout. Raises if they differ."""
    with ExitStack() as modes:
        for module in model.modules():
            modes.callback(setattr, module, "training", module.training)
        comparison = compare_gradients(model.eval(), example)
    if not all(error <= TOLERANCE for error in (comparison.loss_error, *comparison.gradient_errors.values())):
        raise InputError(
            f"{comparison}, and {TOLERANCE:.0e} is allowed; look for random numbers or a tensor's hook "
            "in `forward`, and otherwise report it as a fault of zerocc"
        )
    return comparison
