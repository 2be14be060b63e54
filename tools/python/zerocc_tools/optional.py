"""The packages that only some features need."""

import importlib.util
import sys

from zerocc_tools.errors import InputError

# The extra of zerocc that installs each optional package.
EXTRAS = {"matplotlib": "plots", "wandb": "wandb", "datasets": "datasets"}


def require(package: str) -> None:
    """Without importing it, which takes seconds. A folder of that name, such as wandb's logs, is none."""
    found = importlib.util.find_spec(package)
    if found is None or found.origin is None:
        raise InputError(
            f"{sys.executable} lacks the `{package}` package; run pip install 'zerocc[{EXTRAS[package]}]'"
        )
