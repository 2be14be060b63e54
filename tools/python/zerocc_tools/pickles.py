"""Reads what torch.save wrote, without running code from it."""

import pickle
import re
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from zerocc_tools.errors import InputError
from zerocc_tools.files import Json, read_object

Tensors = Iterator[tuple[str, torch.Tensor]]


class Inert:
    """Stands in for a class or function that a pickle names, and does nothing."""

    def __init__(self, *arguments: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        pass


def load(path: Path, skip_objects: bool = False) -> Json:
    """With `skip_objects`, what is not a tensor or plain data becomes `Inert`, instead of being refused."""
    if not path.is_file():
        raise InputError(f"{path}: no such file; copy all the files of the model")
    try:
        mapped = zipfile.is_zipfile(path)
        names = torch.serialization.get_unsafe_globals_in_checkpoint(path) if skip_objects and mapped else []
        with torch.serialization.safe_globals([(Inert, name) for name in names]), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            loaded: Any = torch.load(path, map_location="cpu", weights_only=True, mmap=mapped)
    except Exception as error:  # a damaged pickle may fail in any way
        if isinstance(error, pickle.UnpicklingError) and (name := re.search(r"GLOBAL (\S+)", str(error))):
            raise InputError(
                f"{path}: would run the code '{name[1]}' when loaded, which is refused; save only the "
                "model's state_dict()"
            ) from None
        raise InputError(f"{path}: is damaged, or not from torch.save; download or copy it again") from None
    if not isinstance(loaded, dict):
        raise InputError(f"{path}: holds no tensors by name; save the model's state_dict()")
    return loaded


def named_tensors(state: Json, path: Path) -> Tensors:
    for name, tensor in state.items():
        if not isinstance(tensor, torch.Tensor):
            raise InputError(f"{path}: '{name}' is not a tensor; save only the model's state_dict()")
        yield str(name), tensor


def read_file(path: Path) -> Tensors:
    return named_tensors(load(path), path)


def read_shards(index: Path) -> Tensors:
    files = read_object(index).get("weight_map")
    if not isinstance(files, dict) or not all(isinstance(f, str) and "/" not in f for f in files.values()):
        raise InputError(f"{index}: 'weight_map' must name a file in its folder for each tensor; correct it")
    for file in dict.fromkeys(files.values()):
        tensors = dict(read_file(index.parent / file))
        for name in (name for name, holder in files.items() if holder == file):
            if name not in tensors:
                raise InputError(f"{index.parent / file}: lacks '{name}'; download or copy the model again")
            yield name, tensors[name]
