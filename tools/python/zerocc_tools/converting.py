"""zerocc convert: from pickled weights to a folder with safetensors."""

import json
import shutil
import tempfile
from pathlib import Path

import safetensors
import safetensors.torch
import torch

from zerocc_tools.errors import InputError, warn
from zerocc_tools.hub import ADAPTER_CONFIG, NAMED_TEMPLATES
from zerocc_tools.model import DESCRIPTION_FILES
from zerocc_tools.pickles import Tensors, read_file, read_shards
from zerocc_tools.zero_checkpoint import find_step, read_checkpoint

# A shard is held in memory until it is written.
SHARD_BYTES = 2 << 30
# In the order in which transformers looks for them.
MODEL_FILES = ("pytorch_model.bin", "pytorch_model.bin.index.json")
ADAPTER_FILE = "adapter_model.bin"

CONFIG_FILES = ("config.json", "generation_config.json")
TOKENIZER_FILES = (*(name for name in DESCRIPTION_FILES if name not in CONFIG_FILES), NAMED_TEMPLATES)


def open_weights(source: Path) -> tuple[Tensors, Path]:
    """The tensors, and the file or folder that has them."""
    if source.is_dir():
        if step := find_step(source):
            return read_checkpoint(step), step
        models = [source / name for name in MODEL_FILES if (source / name).exists()]
        if models and (source / ADAPTER_CONFIG).exists():
            raise InputError(
                f"{source}: holds an adapter beside the model; name {models[0]} or the adapter's file, and "
                "convert each alone"
            )
        if models:
            return open_weights(models[0])
        if (source / ADAPTER_FILE).exists():
            return open_weights(source / ADAPTER_FILE)
        raise InputError(
            f"{source}: has no pytorch_model.bin and no DeepSpeed checkpoint; name a folder that has one"
        )
    if source.name.endswith("_states.pt"):
        return open_weights(source.parent)
    return (read_shards if source.suffix == ".json" else read_file)(source), source


def checked(tensors: Tensors, origin: Path) -> Tensors:
    """Refuses what would be written without complaint, and then load as another model."""
    for name, tensor in tensors:
        if name.endswith(".weight") and tensor.shape == (0,):
            raise InputError(
                f"{origin}: '{name}' is empty, since stage 3 saved it without gathering it; convert the "
                "DeepSpeed checkpoint instead"
            )
        if ".lora_A." in name and origin.name != ADAPTER_FILE:
            raise InputError(
                f"{origin}: has LoRA factors, such as '{name}', which a plain model would leave out; give "
                "the adapter that PEFT's save_pretrained writes to `zerocc merge`"
            )
        yield name, tensor


def matching(folder: Path, patterns: tuple[str, ...]) -> dict[Path, Path]:
    """Each file, by its name within the folder."""
    files = [file for pattern in patterns for file in folder.glob(pattern) if file.is_file()]
    return {file.relative_to(folder): file for file in files}


def describing_files(source: Path, origin: Path, model: Path | None) -> dict[Path, Path]:
    """What belongs beside the weights: a config and a tokenizer."""
    home = origin if (origin / "config.json").exists() else origin.absolute().parent
    is_adapter = origin.name == ADAPTER_FILE
    if is_adapter and not (home / ADAPTER_CONFIG).is_file():
        raise InputError(f"{home}: has no {ADAPTER_CONFIG}, which gives the adapter its scale; copy it there")

    config, tokenizer = matching(home, CONFIG_FILES), matching(home, TOKENIZER_FILES)
    if model and not source.is_dir():  # a lone file may lie among anything
        config, tokenizer = matching(model, CONFIG_FILES), matching(model, TOKENIZER_FILES)
    elif model:
        # Training may have added tokens or set a template, so the base model only fills the gaps.
        if not describes_a_model(home):
            config = matching(model, CONFIG_FILES)
        if not (home / "tokenizer_config.json").is_file():
            tokenizer = matching(model, TOKENIZER_FILES) | tokenizer
    return tokenizer | (matching(home, (ADAPTER_CONFIG,)) if is_adapter else config)


def describes_a_model(folder: Path) -> bool:
    """DeepSpeed's own config is often called config.json too."""
    file = folder / "config.json"
    return file.is_file() and b'"model_type"' in file.read_bytes()


def write_safetensors(tensors: Tensors, folder: Path, stem: str) -> None:
    shards: list[list[str]] = []
    held: dict[str, torch.Tensor] = {}
    held_bytes = total_bytes = 0

    def flush() -> None:
        safetensors.torch.save_file(held, folder / f"{len(shards)}.shard", {"format": "pt"})
        shards.append(list(held))
        held.clear()

    for name, tensor in tensors:
        if held and held_bytes + tensor.nbytes > SHARD_BYTES:
            flush()
            held_bytes = 0
        # Tied tensors are written under each name, so that any config finds them.
        held[name] = tensor.detach().clone(memory_format=torch.contiguous_format)
        held_bytes, total_bytes = held_bytes + tensor.nbytes, total_bytes + tensor.nbytes
    flush()

    files: dict[str, str] = {}
    for index, names in enumerate(shards):
        file = f"{stem}-{index + 1:05}-of-{len(shards):05}" if len(shards) > 1 else stem
        # The library makes its files private, whatever the umask.
        shard = (folder / f"{index}.shard").rename(folder / f"{file}.safetensors")
        shard.chmod(folder.stat().st_mode & 0o666)
        files |= dict.fromkeys(names, shard.name)
    if len(shards) > 1:
        index_file = folder / f"{stem}.safetensors.index.json"
        index_file.write_text(json.dumps({"metadata": {"total_size": total_bytes}, "weight_map": files}))


def convert(source: Path, output: Path, model: Path | None) -> None:
    """`model` has the config and the tokenizer, where the weights come without them."""
    output = output.resolve()
    if output.exists() and not (output.is_dir() and not any(output.iterdir())):
        raise InputError(f"'-o' is '{output}', which already holds something; name a new or empty folder")
    if model and not (model / "config.json").is_file():
        raise InputError(f"'--model_name_or_path' is '{model}'; name a folder that has config.json")

    tensors, origin = open_weights(source)
    is_adapter = origin.name == ADAPTER_FILE
    descriptions = describing_files(source, origin, model)

    # Beside the output, which then appears whole or not at all.
    output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=output.parent, prefix=f"{output.name}.partial-") as scratch:
        partial = Path(scratch, "model")
        partial.mkdir()
        try:
            write_safetensors(checked(tensors, origin), partial, "adapter_model" if is_adapter else "model")
        except safetensors.SafetensorError as error:
            raise InputError(f"{output}: cannot write it ({error}); check its free space") from None
        for name, file in descriptions.items():
            (partial / name).parent.mkdir(exist_ok=True)
            shutil.copyfile(file, partial / name)
        partial.rename(output)

    if not is_adapter and not (output / "config.json").exists():
        warn(f"{source}: has no config.json to copy; give the model as '--model_name_or_path', or copy it in")
