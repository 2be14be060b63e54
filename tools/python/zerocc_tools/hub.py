"""Fetches models from the Hugging Face hub into its cache."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from zerocc_tools.errors import InputError
from zerocc_tools.model import DESCRIPTION_FILES

SAFETENSORS = ("model.safetensors", "model.safetensors.index.json", "model-*.safetensors")
PICKLES = ("pytorch_model.bin", "pytorch_model.bin.index.json", "pytorch_model-*.bin")
NAMED_TEMPLATES = "additional_chat_templates/*.jinja"
# Shows that a repository holds an adapter, which transformers would apply.
ADAPTER_CONFIG = "adapter_config.json"
# What ends so was meant to be a file on the disk. runtime/data/Hub.cpp has the same rule.
FILE_ENDINGS = (".json", ".mlir", ".pt2", ".safetensors", ".bin", ".pt")


def is_name(name: str) -> bool:
    """As owner/name, or a name alone."""
    is_spelled_so = re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", name, re.ASCII) is not None
    return is_spelled_so and not name.lower().endswith(FILE_ENDINGS)


def fetch(name: str, weights: Sequence[str] = (), revision: str | None = None) -> Path:
    """The folder with the model's config and tokenizer, and those of its files that match `weights`."""
    if not is_name(name):
        raise InputError(f"{name}: no such file or folder; check the path, or give a hub name")
    import huggingface_hub
    from huggingface_hub import errors, utils

    patterns = [*DESCRIPTION_FILES, NAMED_TEMPLATES, ADAPTER_CONFIG, *weights]
    if not weights:
        utils.disable_progress_bars()
    try:
        return Path(huggingface_hub.snapshot_download(name, revision=revision, allow_patterns=patterns))
    except errors.GatedRepoError:
        raise InputError(
            f"{name}: the model is gated; ask for access on its page, and set HF_TOKEN"
        ) from None
    except (errors.RepositoryNotFoundError, errors.HFValidationError):
        raise InputError(
            f"{name}: no such file or folder, and no such model on the hub; check the path or the name, and "
            "for a private model set HF_TOKEN"
        ) from None
    except Exception as error:  # each release of the package has its own HTTP library
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"{name}: no such file or folder, and it cannot be fetched from the hub ({cause}); check the "
            "path, or the name and the network"
        ) from None


def fetch_weights(name: str, revision: str | None) -> Path:
    folder = fetch(name, SAFETENSORS, revision)
    if not any(folder.glob("model*.safetensors")):
        raise InputError(
            f"{name}: has no model.safetensors; run `zerocc convert {name} -o DIR`, and train from DIR"
        )
    return folder


def find(model: str, weights: Sequence[str] = ()) -> Path:
    """What lies on the disk wins over a hub name."""
    if Path(model).exists():
        return Path(model)
    if os.path.islink(model):
        raise InputError(f"{model}: is a link to nothing; check where it leads")
    return fetch(model, weights)
