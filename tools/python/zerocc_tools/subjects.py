"""What zerocc-export can be asked for: a Hugging Face model, or one that a function of the user's makes."""

import runpy
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors
import torch
from torch import nn

from zerocc_tools import hub
from zerocc_tools.errors import InputError, warn
from zerocc_tools.exporting import Example, without_weights

# In float32, these are 2 GiB.
MOST_EXPORTED_PARAMETERS = 1 << 29
# A training binary passes over these.
DERIVED_BUFFERS = (".attn.bias", ".attn.masked_bias", ".inv_freq")


@dataclass
class Subject:
    model: nn.Module
    example: Example
    source: Path | None = None
    untrained: Sequence[str] = ()


@dataclass
class Request:
    """The flags that describe a Hugging Face model's job."""

    task: str | None
    num_labels: int | None
    per_device_train_batch_size: int
    cutoff_len: int
    attention_mask: bool | None
    meta: bool | None


def from_function(file: Path, name: str) -> Subject:
    sys.path.insert(0, str(file.resolve().parent))
    function = runpy.run_path(str(file)).get(name)
    if not callable(function):
        raise InputError(f"{file}: has no function '{name}'; name one that returns (model, example)")
    match function():
        case (nn.Module() as model, example):
            return Subject(model, example)
    raise InputError(f"{file}: '{name}' must return an nn.Module, and the arguments of its `forward`")


def choose_task(config: Any, request: Request, tasks: dict[str, str], folder: Path) -> str:
    from transformers.models.auto import modeling_auto

    if request.task:
        return request.task
    decoders = modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES.values()
    encoder_decoders = modeling_auto.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES.values()
    for name in config.architectures or ():
        for task, suffix in tasks.items():
            if name.endswith(suffix) or name in {"causal-lm": decoders, "seq2seq": encoder_decoders}.get(
                task, ()
            ):
                return task
    raise InputError(
        f"{folder}: its config does not say what to train it for; give '--task' {', '.join(tasks)}"
    )


def make_example(config: Any, task: str, request: Request) -> dict[str, Any]:
    rows, length = request.per_device_train_batch_size, request.cutoff_len
    generator = torch.Generator().manual_seed(0)

    def below(bound: int, *shape: int) -> torch.Tensor:
        return torch.randint(bound, (rows, *shape), generator=generator)

    if task == "image-classification":
        size = getattr(config, "image_size", 224)
        sides = size if isinstance(size, list | tuple) else (size, size)
        pixels = torch.randn(rows, config.num_channels, *sides, generator=generator)
        return {"pixel_values": pixels, "labels": below(config.num_labels)}

    text = config.get_text_config()
    positions = getattr(text, "max_position_embeddings", length)
    if length > positions and not getattr(text, "rope_parameters", None):
        raise InputError(f"'--cutoff_len' is {length}, and the model has {positions} positions; lower it")
    example: dict[str, Any] = {"input_ids": below(text.vocab_size, length)}
    if task == "sequence-classification":
        # transformers takes one label for a regression.
        is_regression = config.num_labels == 1
        example["labels"] = (
            torch.randn(rows, generator=generator) if is_regression else below(config.num_labels)
        )
    else:
        example["labels"] = below(
            config.num_labels if task == "token-classification" else text.vocab_size, length
        )
    # A causal model does not see the padding on its right, and without a mask has faster attention.
    if task != "causal-lm" if request.attention_mask is None else request.attention_mask:
        example["attention_mask"] = torch.ones(rows, length, dtype=torch.int64)
    return example


class Never:
    """A rate of 0 that `torch.rand([]) < rate` can be compared with while tracing."""

    def __gt__(self, _drawn: object) -> bool:
        return False


def for_training(model: nn.Module) -> nn.Module:
    model.train()
    for module in model.modules():
        if getattr(module, "layerdrop", None) == 0:
            module.layerdrop = Never()
    norms = [module.eval() for module in model.modules() if getattr(module, "track_running_stats", False)]
    if norms:
        warn(f"{len(norms)} batch norms keep their statistics, and learn only their weights and biases")
    return model


def loads_unchanged(model: Any, folder: Path) -> bool:
    """Whether the folder has the model's tensors and no others, which transformers would rename or drop."""

    def short(name: str) -> str:
        return name.removeprefix(f"{model.base_model_prefix}.")

    stored: dict[str, list[int]] = {}
    for file in folder.glob("model*.safetensors"):
        with safetensors.safe_open(file, "pt") as tensors:
            stored |= {short(name): tensors.get_slice(name).get_shape() for name in tensors.offset_keys()}
    own = {short(name): tensor for name, tensor in model.state_dict(keep_vars=True).items()}
    loaded = {own[name] for name, shape in stored.items() if name in own and list(own[name].shape) == shape}
    return loaded >= set(model.parameters()) and all(
        name in own or name.endswith(DERIVED_BUFFERS) for name in stored
    )


def load(maker: Any, config: Any, folder: Path | None, resizes: bool) -> tuple[nn.Module, list[str]]:
    """The model, and the names of the parameters that the folder has no values for."""
    if folder is None:
        return maker.from_config(config, dtype=torch.float32), []
    model, report = maker.from_pretrained(
        folder, config=config, dtype=torch.float32, ignore_mismatched_sizes=resizes, output_loading_info=True
    )
    return model, sorted({*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])})


def from_pretrained(name: str, request: Request, tasks: dict[str, str]) -> Subject:
    import transformers

    transformers.logging.disable_progress_bar()
    folder = hub.find(name, hub.SAFETENSORS)
    folder = folder.parent if folder.name == "config.json" else folder
    if not (folder / "config.json").is_file():
        raise InputError(f"{name}: has no config.json; give a Hugging Face folder, or FILE.py:FUNCTION")
    changes = {"num_labels": request.num_labels} if request.num_labels else {}
    config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False, **changes)
    task = choose_task(config, request, tasks, folder)
    if changes and not task.endswith("classification"):
        raise InputError(f"'--num_labels' is for a classifier, and the task is {task}; give '--task' too")
    if task == "sequence-classification" and getattr(config, "pad_token_id", 0) is None:
        config.pad_token_id = torch.tensor(config.eos_token_id or 0).flatten()[0].item()
        warn(f"{name}: names no padding token, so pad rows with {config.pad_token_id}")
    maker = getattr(transformers, f"AutoModel{tasks[task]}")
    if type(config) not in maker._model_mapping:
        raise InputError(f"{name}: transformers has no {task} model of its type; give another '--task'")
    with without_weights():
        model = maker.from_config(config, dtype=torch.float32)

    has_weights = any(folder.glob("model*.safetensors"))
    if not has_weights and any(folder.glob("pytorch_model*.bin")):
        raise InputError(
            f"{name}: has no model.safetensors; run `zerocc convert {name} -o DIR`, and export DIR"
        )
    may_stay = not has_weights or loads_unchanged(model, folder)
    if request.meta and not may_stay:
        raise InputError(
            f"{name}: its files do not hold just the tensors of this {type(model).__name__}; leave out "
            "'--meta', or load it and save it again with transformers"
        )
    is_large = model.num_parameters() > MOST_EXPORTED_PARAMETERS
    untrained: list[str] = []
    if not (is_large and may_stay if request.meta is None else request.meta):
        model, untrained = load(maker, config, folder if has_weights else None, bool(changes))
    model.config.architectures = [type(model).__name__]
    example = make_example(config, task, request)
    if getattr(config.get_text_config(), "use_cache", False):
        example["use_cache"] = False
    return Subject(for_training(model), example, folder, untrained)
