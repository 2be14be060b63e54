"""Puts the float32 weights of a DeepSpeed checkpoint back together, a tensor at a time."""

import math
import re
from collections.abc import Sequence
from pathlib import Path

import torch

from zerocc_tools.errors import InputError, warn
from zerocc_tools.files import Json, read_whole
from zerocc_tools.pickles import Tensors, load, named_tensors

MODEL_FILES, OPTIMIZER_FILES = "*_model_states.pt", "*_optim_states.pt"


def find_step(folder: Path) -> Path | None:
    """The folder that holds the ranks' files: this one, or the one that its `latest` names."""
    if any(folder.glob(MODEL_FILES)):
        return folder
    if not (folder / "latest").is_file():
        return None
    step = folder / read_whole(folder / "latest").strip()
    if not any(step.glob(MODEL_FILES)):
        raise InputError(
            f"{folder / 'latest'}: names {step}, which holds no checkpoint; name a step's folder"
        )
    return step


def by_rank(folder: Path, pattern: str) -> list[Path]:
    files: dict[int, Path] = {}
    for file in sorted(folder.glob(pattern)):
        match = re.fullmatch(
            r"(?:(?:bf16_)?zero_pp_rank_(\d+)_)?mp_rank_00_(?:model|optim)_states.pt", file.name
        )
        if not match:
            raise InputError(
                f"{file}: comes from tensor, pipeline or expert parallelism, which is not supported; use "
                "DeepSpeed's own tools"
            )
        if (other := files.setdefault(int(match[1] or 0), file)) != file:
            raise InputError(f"{file}: is of the same rank as {other.name}; keep only the files of one run")

    if missing := set(range(len(files))) - files.keys():
        raise InputError(f"{folder}: has no file {pattern} of rank {min(missing)}; copy those of all ranks")
    return [files[rank] for rank in sorted(files)]


def widened(tensor: torch.Tensor) -> torch.Tensor:
    """A frozen parameter may hold integers, which float32 would round."""
    return tensor.float() if tensor.is_floating_point() else tensor


class Chain:
    """Flat tensors end to end, read from front to back without joining them."""

    def __init__(self, parts: Sequence[torch.Tensor]) -> None:
        self.parts = [part.detach().reshape(-1) for part in parts]

    @property
    def remaining(self) -> int:
        return sum(part.numel() for part in self.parts)

    def take(self, count: int) -> torch.Tensor:
        pieces = [torch.empty(0)]
        while count > 0:
            pieces.append(self.parts[0][:count])
            self.parts[0] = self.parts[0][count:]
            count -= pieces[-1].numel()
            if self.parts[0].numel() == 0:
                del self.parts[0]
        return torch.cat(pieces)


class Checkpoint:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.model_files = by_rank(folder, MODEL_FILES)
        self.models = [load(file, skip_objects=True) for file in self.model_files]
        self.optimizers = [
            load(file, skip_objects=True)["optimizer_state_dict"] for file in by_rank(folder, OPTIMIZER_FILES)
        ]
        self.model = self.models[0]

    def damaged(self, cause: str) -> InputError:
        return InputError(f"{self.folder}: {cause}; copy the files of all ranks, from the same step")

    def check_ranks(self, files: list[Json], pattern: str) -> None:
        counts = self.optimizers[0]["partition_count"]
        ranks = max(counts) if isinstance(counts, list) else counts
        if len(files) != ranks:
            raise self.damaged(f"has {len(files)} files {pattern} for {ranks} ranks")

    def whole_tensors(self) -> Tensors:
        """Stages 1 and 2 cut each group of tensors, end to end, into a piece for each rank."""
        gaps = self.optimizers[0].get("param_alignment_paddings")
        for group, shapes in enumerate(self.model["param_shapes"]):
            paddings = gaps[group] if gaps else [0] * len(shapes)
            chain = Chain([state["single_partition_of_fp32_groups"][group] for state in self.optimizers])
            # What is left over makes the pieces equal and even.
            left_over = chain.remaining - sum(map(math.prod, shapes.values())) - sum(paddings)
            if not 0 <= left_over <= 2 * len(self.optimizers):
                raise self.damaged("the shards do not add up to the model")
            for (name, shape), padding in zip(shapes.items(), paddings, strict=True):
                yield name, chain.take(math.prod(shape)).reshape(shape)
                chain.take(padding)
        for name in self.model.get("frozen_param_shapes") or {}:
            yield name, self.model["frozen_param_fragments"][name]

    def sliced_tensors(self) -> Tensors:
        """Stage 3 cuts each tensor into a piece for each rank, and pads the last pieces."""
        self.check_ranks(self.models, MODEL_FILES)
        if len({model.get("global_steps") for model in self.models}) > 1:
            raise self.damaged("its ranks saved at different steps")

        chains = [Chain(state["fp32_flat_groups"]) for state in self.optimizers]
        shapes = {name: shape for group in self.model["param_shapes"] for name, shape in group.items()}
        pieces = {name: -(-math.prod(shape) // len(chains)) for name, shape in shapes.items()}
        if any(chain.remaining != sum(pieces.values()) for chain in chains):
            raise self.damaged("the shards do not add up to the model")

        def joined(parts: list[torch.Tensor], shape: Sequence[int]) -> torch.Tensor:
            return torch.cat(parts)[: math.prod(shape)].reshape(shape)

        for name, shape in shapes.items():
            yield name, joined([chain.take(pieces[name]) for chain in chains], shape)
        for name, shape in (self.model.get("frozen_param_shapes") or {}).items():
            if self.model["frozen_param_fragments"][name].dtype in (torch.int8, torch.uint8):
                raise InputError(
                    f"{self.folder}: '{name}' is quantised, and its scales are not saved; take the frozen "
                    "weights from the base model"
                )
            yield name, joined([model["frozen_param_fragments"][name] for model in self.models], shape)

    def tensors(self) -> Tensors:
        if not self.optimizers:
            if self.model_files[0].name.startswith("zero_"):
                raise self.damaged(f"has no files {OPTIMIZER_FILES}, where stage 3 keeps the weights")
            warn(f"{self.folder}: has no files {OPTIMIZER_FILES}, so the weights are in the training type")
            yield from named_tensors(self.model["module"], self.model_files[0])
            return
        self.check_ranks(self.optimizers, OPTIMIZER_FILES)
        tied: dict[str, str] = self.model.get("shared_params") or {}
        seen = set()
        is_sliced = "fp32_flat_groups" in self.optimizers[0]
        for name, tensor in self.sliced_tensors() if is_sliced else self.whole_tensors():
            for alias in [name, *(alias for alias, original in tied.items() if original == name)]:
                if alias not in seen:
                    seen.add(alias)
                    yield alias, widened(tensor)
        # The buffers lie only here, as do the frozen parameters of stage 1.
        for name, tensor in named_tensors(self.model["module"], self.model_files[0]):
            if name in self.model["buffer_names"]:
                yield name, tensor
            elif name not in seen and is_sliced:
                raise self.damaged(f"has no values for '{name}'")
            elif name not in seen:
                yield name, widened(tensor)


def read_checkpoint(folder: Path) -> Tensors:
    try:
        yield from Checkpoint(folder).tensors()
    except (LookupError, TypeError, ValueError, AttributeError, RuntimeError) as error:
        raise InputError(
            f"{folder}: is not laid out as a ZeRO checkpoint ({error!r}); use DeepSpeed's zero_to_fp32.py"
        ) from None
