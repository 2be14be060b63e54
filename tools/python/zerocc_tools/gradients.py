"""Compares the gradients that zerocc computes for a module with PyTorch's."""

import copy
import json
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path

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
    # PyTorch's own, for the check to tell how much of an error is its rounding.
    expected: dict[str, Tensor] = field(repr=False)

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


def step_in_zerocc(model: nn.Module, example: Example, folder: Path) -> tuple[float, dict[str, Tensor]]:
    """The loss, and the weights after the step."""
    export(model, example, folder / "model.pt2")
    # Export names the tensors inside a list or a dict by their path.
    leaves, _ = torch.utils._pytree.tree_flatten_with_path(by_name(model, example))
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
        raise InputError(done.stderr.replace("error: ", "").replace("model.pt2", "the model").strip())
    loss = json.loads((folder / "out/metrics.jsonl").read_text())["loss"]
    return float("nan" if loss is None else loss), safetensors.torch.load_file(
        folder / "out/model.safetensors"
    )


def differentiate(model: nn.Module, example: Example) -> tuple[float, dict[str, Tensor]]:
    weights = {name: parameter for name, parameter in model.named_parameters() if parameter.requires_grad}
    with torch.enable_grad():
        loss = find_loss(model(**by_name(model, example)))
        gradients = torch.autograd.grad(loss, list(weights.values()), materialize_grads=True)
    return loss.item(), {name: each.cpu() for name, each in zip(weights, gradients, strict=True)}


def errors_of(found: Callable[[str], Tensor], expected: dict[str, Tensor]) -> dict[str, float]:
    # Some gradients are 0 but for rounding, such as that of a key's bias.
    typical = 1e-3 * max(float(gradient.double().square().mean().sqrt()) for gradient in expected.values())
    errors = {}
    for name, gradient in expected.items():
        scale = max(float(gradient.double().norm()), typical * gradient.numel() ** 0.5, 1e-30)
        errors[name] = float(((found(name) - gradient).norm() / scale).nan_to_num(torch.inf))
    return errors


def compare_gradients(model: nn.Module, example: Example) -> Comparison:
    """Takes one step in float32 on the CPU, in the mode that the model is in."""
    if any(parameter.is_meta for parameter in model.parameters()):
        raise InputError("the check needs the weights; load them, or check a smaller model of the same kind")
    if any(each.is_floating_point() and each.dtype != torch.float32 for each in model.parameters()):
        raise InputError("the check is made in float32; give it model.float()")
    with tempfile.TemporaryDirectory() as folder:
        loss, stepped = step_in_zerocc(model, example, Path(folder))
    expected_loss, expected = differentiate(model, example)

    def found(name: str) -> Tensor:
        return (model.get_parameter(name).detach().double().cpu() - stepped[name].double()) / RATE

    loss_error = abs(loss - expected_loss) / max(abs(expected_loss), 1e-30)
    return Comparison(loss_error, errors_of(found, expected), expected)


def rounding_error(model: nn.Module, example: Example, gradients: dict[str, Tensor]) -> float:
    """How far PyTorch's gradients are from its own in float64, or 0 if the model has no such form."""
    wide = torch.utils._pytree.tree_map_only(
        Tensor, lambda each: each.double() if each.is_floating_point() else each, by_name(model, example)
    )
    with suppress(RuntimeError):
        _, exact = differentiate(copy.deepcopy(model).double(), wide)
        return max(errors_of(exact.__getitem__, gradients).values())
    return 0


def check_gradients(model: nn.Module, example: Example) -> Comparison:
    """Compares in evaluation mode, since the two draw different dropout. Raises if they differ."""
    with ExitStack() as modes:
        for module in model.modules():
            modes.callback(setattr, module, "training", module.training)
        comparison, allowed = compare_gradients(model.eval(), example), TOLERANCE
        worst = max(comparison.gradient_errors.values())
        if worst > allowed:  # In a deep network of ReLUs, rounding alone switches some.
            allowed += 3 * rounding_error(model, example, comparison.expected)
    if not (comparison.loss_error <= TOLERANCE and worst <= allowed):
        raise InputError(
            f"{comparison}, and {allowed:.1e} is allowed; look for random numbers in `forward`, and "
            "otherwise report it as a fault of zerocc"
        )
    return comparison
