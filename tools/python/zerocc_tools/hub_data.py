"""Opens data sets of the Hugging Face hub, through the `datasets` package."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from zerocc_tools.errors import InputError
from zerocc_tools.files import Row, without_nulls
from zerocc_tools.optional import require


@dataclass(frozen=True)
class HubData:
    """Rows that lie in the Arrow files of that package's cache."""

    name: str
    split: str
    rows: Any

    @property
    def files(self) -> list[Path]:
        return [Path(file["filename"]) for file in self.rows.cache_files]

    def __iter__(self) -> Iterator[Row]:
        for number, row in enumerate(self.rows, 1):
            yield Row(f"{self.name}: row {number}", {key: without_nulls(value) for key, value in row.items()})


def first_line(error: Exception) -> str:
    return str(error.__cause__ or error).strip().partition("\n")[0]


def open_hub_data(name: str, subset: str | None, folder: str | None, split: str) -> HubData:
    """`name` may also be a folder that is laid out as on the hub."""
    require("datasets")
    import datasets

    datasets.disable_progress_bars()
    try:
        # In memory it would have no files, by which a token file is found again.
        rows = datasets.load_dataset(name, subset, data_dir=folder, split=split, keep_in_memory=False)
    except Exception as error:  # its errors have no common base
        raise InputError(
            f"{name}: cannot load the data set ({first_line(error)}); check its name, 'subset' and 'split', "
            "and for a private one set HF_TOKEN"
        ) from None
    return HubData(name, split, rows)


def fetch_info(repository: str) -> Path:
    """The dataset_info.json of a data set on the hub."""
    import huggingface_hub

    try:
        return Path(huggingface_hub.hf_hub_download(repository, "dataset_info.json", repo_type="dataset"))
    except Exception as error:  # each release of the package has its own HTTP library
        raise InputError(
            f"{repository}: cannot fetch its dataset_info.json ({first_line(error)}); check '--dataset_dir'"
        ) from None
