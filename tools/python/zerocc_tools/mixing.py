"""Interleaves data sets, as `datasets.interleave_datasets` does for LLaMA-Factory."""

import contextlib
import math
import pickle
import random
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from zerocc_tools.errors import InputError
from zerocc_tools.sources import MAX_SAMPLES
from zerocc_tools.token_file import Document

STRATEGIES = ("concat", "interleave_under", "interleave_over", "interleave_once")


@dataclass(frozen=True)
class Mix:
    strategy: str
    # With none, the data sets take turns.
    shares: tuple[float, ...] = ()
    seed: int = 0

    def order(self, sizes: Sequence[int]) -> Iterator[int]:
        """The data set of each row. A set that has run out starts again, unless each row counts once."""
        once, under = self.strategy == "interleave_once", self.strategy == "interleave_under"
        if not self.shares:
            for turn in range(min(sizes) if under else max(sizes)):
                yield from (index for index, size in enumerate(sizes) if turn < size or not once)
            return

        if self.strategy == "interleave_over" and any(
            size > MAX_SAMPLES * share for size, share in zip(sizes, self.shares, strict=True)
        ):
            raise InputError(f"'--interleave_probs' would take over {MAX_SAMPLES} rows; raise the smallest")

        generator, left, shares = random.Random(self.seed), list(sizes), list(self.shares)
        while (min if under else max)(left) > 0:
            (index,) = generator.choices(range(len(sizes)), shares)
            left[index] -= 1
            if once and left[index] == 0:
                shares[index] = 0
            yield index


def parse_mix(strategy: str, probabilities: str, seed: int, sets: int) -> Mix | None:
    """None if the data sets follow each other."""
    if not probabilities:
        return Mix(strategy) if strategy != "concat" and sets > 1 else None
    if strategy == "concat":
        raise InputError("'--interleave_probs' is given, but '--mix_strategy' is concat; interleave them")

    place = f"'--interleave_probs' is '{probabilities}'"
    try:
        shares = tuple(map(float, probabilities.strip("[] ").split(",")))
    except ValueError:
        raise InputError(f"{place}; give numbers with commas, such as 0.8,0.2") from None
    if len(shares) != sets:
        raise InputError(f"{place}; give one number for each of the {sets} data sets")
    if not (min(shares) > 0 and math.isclose(sum(shares), 1, abs_tol=1e-6)):
        raise InputError(f"{place}; give numbers above 0 that add up to 1")
    return Mix(strategy, shares, seed)


def starts_row(document: Document, row: list[Document], row_size: int | None) -> bool:
    if row_size:
        return len(row) == row_size
    # `num_samples` repeats a row under the same origin.
    return document.origin != row[0].origin or document == row[0]


def spool(documents: Iterable[Document], file: BinaryIO, row_size: int | None) -> int:
    """Writes the documents of each row together, and returns the number of rows."""
    rows, row = 0, list[Document]()
    for document in documents:
        if row and starts_row(document, row, row_size):
            pickle.dump(row, file)
            row = []
        rows += not row
        row.append(document)

    pickle.dump(row, file)
    return rows


def replay(file: BinaryIO, rows: int) -> Iterator[list[Document]]:
    """For ever."""
    while True:
        file.seek(0)
        yield from (pickle.load(file) for _ in range(rows))


def interleave(
    sets: Sequence[tuple[str, Iterable[Document]]], mix: Mix, scratch: Path, row_size: int | None = None
) -> Iterator[Document]:
    """Each set, with its name, is tokenised once and waits on the disk. `row_size` counts documents."""
    with contextlib.ExitStack() as stack:
        sizes, readers = [], []
        for name, documents in sets:
            file = stack.enter_context(tempfile.TemporaryFile(dir=scratch))
            sizes.append(spool(documents, file, row_size))
            readers.append(replay(file, sizes[-1]))
            if sizes[-1] == 0:
                raise InputError(f"{name}: has no row to learn, so it cannot be interleaved; leave it out")

        for index in mix.order(sizes):
            yield from next(readers[index])
