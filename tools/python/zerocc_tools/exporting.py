"""Exports a PyTorch module as an archive that zerocc compiles."""

import inspect
import io
import json
import os
import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, redirect_stderr
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.export import ExportedProgram
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode
from torch.utils import _pytree as pytree

from zerocc_tools.errors import InputError

# The arguments of `forward` for one micro-batch, in order or by name.
Example = Sequence[Any] | Mapping[str, Any]

NOTE_VERSION = 1


@contextmanager
def without_weights() -> Iterator[None]:
    """A model that is built in here has its parameters on the meta device, but keeps its buffers."""

    def to_meta(_module: nn.Module, _name: str, parameter: nn.Parameter) -> nn.Parameter:
        return parameter if parameter.is_meta else nn.Parameter(parameter.to("meta"), parameter.requires_grad)

    with nn.modules.module.register_module_parameter_registration_hook(to_meta):
        yield


def by_name(model: nn.Module, example: Example) -> dict[str, Any]:
    """Each tensor is a copy, since export takes one that is given twice for a single input."""
    example = (example,) if isinstance(example, Tensor) else example
    if not isinstance(example, Mapping):
        names = inspect.signature(model.forward).parameters.values()
        positional = [name.name for name in names if name.kind == name.POSITIONAL_OR_KEYWORD]
        if len(example) > len(positional):
            raise InputError(
                f"the example has {len(example)} arguments, and `forward` names {len(positional)}; name "
                "each, since the data is fed by name"
            )
        example = dict(zip(positional, example, strict=False))
    return dict(pytree.tree_map_only(Tensor, lambda tensor: tensor.detach().clone(), dict(example)))


def find_loss(result: object) -> Tensor:
    """As the compiler does: the first result, or else the only one that is a single float."""
    leaves = pytree.tree_leaves(result)
    losses = [x for x in leaves if isinstance(x, Tensor) and x.is_floating_point() and x.numel() == 1]
    if not losses or (len(losses) > 1 and losses[0] is not leaves[0]):
        raise InputError("the model returns no loss; make `forward` take the labels too, and return it first")
    return losses[0]


def refuse_custom_backward(loss: Tensor) -> None:
    nodes, seen, custom = [loss.grad_fn], set(), set()
    for node in nodes:
        if node is not None and node not in seen:
            seen.add(node)
            nodes += [source for source, _ in node.next_functions]
            if isinstance(node, torch.autograd.function.BackwardCFunction):
                custom.add(node.name().removesuffix("Backward"))
    if custom:
        raise InputError(
            f"the model uses the custom autograd function {', '.join(sorted(custom))}, whose backward "
            "export would drop; write it with plain operators and detach, as in x + (x.round() - x).detach()"
        )


def refuse_hooks(model: nn.Module) -> None:
    hooked = [name for name, parameter in model.named_parameters() if parameter._backward_hooks]
    hooked += [
        name or "the model" for name, m in model.named_modules() if m._backward_hooks or m._backward_pre_hooks
    ]
    if hooked:
        raise InputError(f"'{hooked[0]}' has a backward hook, which export would drop; remove it")


class KeepGradients(torch.overrides.TorchFunctionMode):
    """Export loses `inference_mode`, and `no_grad` inside `autocast`, but it keeps `detach`."""

    def __torch_function__(self, function: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is Tensor.register_hook:
            raise InputError("`forward` gives a tensor a backward hook, which export would drop; remove it")
        if not torch.is_grad_enabled() and function.__name__ != "__get__":
            args, kwargs = pytree.tree_map_only(
                Tensor, lambda tensor: tensor.detach() if tensor.requires_grad else tensor, (args, kwargs)
            )
        return function(*args, **kwargs or {})


@contextmanager
def buffers_on_meta(model: nn.Module) -> Iterator[None]:
    buffers = [(module, dict(module.named_buffers(recurse=False))) for module in model.modules()]
    copies = {buffer: buffer.to("meta") for buffer in model.buffers()}
    try:
        for module, own in buffers:
            module._buffers.update({name: copies[buffer] for name, buffer in own.items()})
        yield
    finally:
        for module, own in buffers:
            module._buffers.update(own)


def describe_failure(error: Exception) -> str:
    cause = str(error).strip().partition("\n")[0]
    problem = f"the model cannot be traced on its example; correct either: {type(error).__name__}: {cause}"
    if isinstance(error, GuardOnDataDependentSymNode):
        problem = (
            "the model branches on a tensor's values, and a plan is the same for all data; compute both "
            "sides, and choose with torch.where"
        )
    libraries = (*torch.__path__, __file__)
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if not frame.filename.startswith(libraries):
            return f"{problem}\n  at {frame.filename}:{frame.lineno}: {frame.line}"
    return problem


def trace(model: nn.Module, inputs: dict[str, Any]) -> ExportedProgram:
    in_forward = ExitStack()

    def enter(_module: nn.Module, _inputs: object) -> None:
        in_forward.enter_context(KeepGradients())

    def check(_module: nn.Module, _inputs: object, result: object) -> None:
        refuse_custom_backward(find_loss(result))

    try:
        with (
            model.register_forward_pre_hook(enter),
            model.register_forward_hook(check),
            model.register_forward_hook(lambda *_: in_forward.close(), prepend=True, always_call=True),
            torch.enable_grad(),
            redirect_stderr(io.StringIO()),  # when it fails, export prints the whole graph so far
        ):
            return torch.export.export(model, (), inputs, strict=False)
    except InputError:
        raise
    except Exception as error:
        raise InputError(describe_failure(error)) from error


def trace_without_weights(model: nn.Module, inputs: dict[str, Any]) -> ExportedProgram:
    """Export needs all tensors on one device, and zerocc needs the buffers' values."""
    for name, buffer in model.named_buffers():
        if buffer.is_meta:
            raise InputError(
                f"the buffer '{name}' is on the meta device, and its values are needed; build the model "
                "under zerocc_tools.exporting.without_weights()"
            )
    with buffers_on_meta(model):
        program = trace(model, pytree.tree_map_only(Tensor, lambda tensor: tensor.to("meta"), inputs))
    for name, buffer in model.named_buffers(remove_duplicate=False):
        (program.state_dict if name in program.state_dict else program.constants)[name] = buffer
    return program


def find_ties(model: nn.Module) -> dict[str, str]:
    first = {parameter: name for name, parameter in model.named_parameters()}
    return {name: first[p] for name, p in model.named_parameters(remove_duplicate=False) if first[p] != name}


def export(
    model: nn.Module,
    example: Example,
    path: str | os.PathLike[str],
    source: Path | None = None,
    untrained: Sequence[str] = (),
) -> None:
    """Saves `model`, whose `forward` returns the mean loss of `example`, in the mode that it is in.

    `source` is a Hugging Face folder with the tokenizer, and with the weights if the model has none.
    `untrained` names the parameters that it did not have.
    """
    path = Path(path)
    if path.suffix != ".pt2":
        raise InputError(f"{path}: zerocc knows an archive by its name; end it in .pt2")
    if not path.parent.is_dir():
        raise InputError(f"{path.parent}: no such folder; make it, or name another")
    if hasattr(model, "_orig_mod"):
        raise InputError("the model has been through torch.compile; give the module itself")
    refuse_hooks(model)
    has_weights = not any(parameter.is_meta for parameter in model.parameters())
    program = (trace if has_weights else trace_without_weights)(model, by_name(model, example))
    program.example_inputs = None  # they would be pickled
    config = getattr(model, "config", None)
    note = {
        "version": NOTE_VERSION,
        "source": str(source.resolve()) if source else None,
        "config": json.loads(config.to_json_string())
        if config and hasattr(config, "to_json_string")
        else None,
        "ties": find_ties(model),
        "untrained": list(untrained),
    }
    partial = path.with_suffix(f".partial-{os.getpid()}.pt2")
    try:
        with partial.open("wb") as file:
            torch.export.save(program, file, extra_files={"zerocc.json": json.dumps(note)})
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
