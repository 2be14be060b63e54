"""Reads a row that is tokens already. runtime/data/TokenRows.cpp follows the same rules."""

from __future__ import annotations

from array import array
from typing import NamedTuple

from zerocc_tools.columns import from_json
from zerocc_tools.errors import InputError
from zerocc_tools.files import Row

IGNORED_LABEL = -100
SIDE_PREFIXES = ("chosen_", "rejected_", "kl_")
LOSS_MASKS = ("assistant_masks", "completion_mask", "loss_mask")


class Tokens(NamedTuple):
    ids: array[int]
    labels: array[int]


def read_list(row: Row, column: str, length: int | None = None) -> list[object] | None:
    value = row.columns.get(column)
    if value is None or value == "":
        return None

    values = from_json(value, row.place, column)
    if not isinstance(values, list):
        raise InputError(f"{row.place}: the row has no list '{column}'; give it one of numbers")
    if length not in (None, len(values)):
        hint = ", with -100 where nothing is to be learnt" if column.endswith("labels") else ""
        ids = next(filter(column.startswith, SIDE_PREFIXES), "") + "input_ids"
        raise InputError(
            f"{row.place}: the row has {len(values)} '{column}' for {length} '{ids}'; give one for each{hint}"
        )
    return values


def read_tokens(row: Row, column: str, vocabulary: int, length: int | None = None) -> array[int] | None:
    values = read_list(row, column, length)
    if values is None:
        return None

    tokens = array("i")
    for value in values:
        if type(value) is not int:
            raise InputError(f"{row.place}: '{column}' holds {value!r:.40}; give only whole numbers")
        if not 0 <= value < vocabulary and not (value == IGNORED_LABEL and column.endswith("labels")):
            raise InputError(
                f"{row.place}: token {value} in '{column}' is outside the model's vocabulary of "
                f"{vocabulary}; tokenise the data with this model's tokenizer"
            )
        tokens.append(value)
    return tokens


def read_mask(row: Row, column: str, length: int) -> list[object]:
    mask = read_list(row, column, length)
    for value in mask or []:
        if value not in (0, 1):
            raise InputError(f"{row.place}: '{column}' holds {value!r:.40}; give only 0 and 1")
    return [1] * length if mask is None else mask


def without_padding(row: Row, length: int, column: str = "attention_mask") -> slice:
    mask = read_mask(row, column, length)
    start = mask.index(1) if 1 in mask else 0
    kept = slice(start, start + mask.count(1))
    if 0 in mask[kept]:
        raise InputError(f"{row.place}: '{column}' has zeros between its ones; remove those tokens")
    return kept


def refuse_unsupported(row: Row, length: int, kept: slice) -> None:
    positions = (read_list(row, "position_ids", length) or [])[kept]
    is_packed = {
        "position_ids": 0 in positions[1:],
        "seq_lengths": len(read_list(row, "seq_lengths") or []) > 1,
    }
    for column in filter(is_packed.get, is_packed):
        raise InputError(
            f"{row.place}: '{column}' shows several examples in the row; save one a row, and give "
            "--neat_packing"
        )

    label = row.columns.get("label")
    if label is False or isinstance(label, list):
        raise InputError(f"{row.place}: 'label' is not read beside 'input_ids'; give 'labels', or remove it")

    for column in ("train", "weight"):
        if row.columns.get(column) not in (None, "", 1, "1"):
            raise InputError(
                f"{row.place}: '{column}' is not read beside 'input_ids'; give 'labels', or remove it"
            )


def read_token_row(row: Row, vocabulary: int) -> Tokens:
    ids = read_tokens(row, "input_ids", vocabulary)
    if ids is None:
        raise InputError(f"{row.place}: the row has no list 'input_ids'; give it one of token numbers")

    labels = read_tokens(row, "labels", vocabulary, len(ids)) or ids[:]
    for column in filter(row.columns.__contains__, LOSS_MASKS):
        for position, learnt in enumerate(read_mask(row, column, len(ids))):
            if not learnt:
                labels[position] = IGNORED_LABEL

    kept = without_padding(row, len(ids))
    refuse_unsupported(row, len(ids), kept)
    return Tokens(ids[kept], labels[kept])


def read_side(row: Row, prefix: str, vocabulary: int, needs_labels: bool) -> Tokens:
    """One side of a pair, or one of the two rows of a KTO example."""
    ids = read_tokens(row, f"{prefix}input_ids", vocabulary) or array("i")
    kept = without_padding(row, len(ids), f"{prefix}attention_mask") if ids else slice(0)
    if not ids[kept]:
        raise InputError(f"{row.place}: the row has no tokens in '{prefix}input_ids'; give every row some")

    labels = read_tokens(row, f"{prefix}labels", vocabulary, len(ids))
    # Beside `prompt_input_ids`, TRL's columns of these names hold only the answers.
    if labels is None and (needs_labels or "prompt_input_ids" in row.columns):
        raise InputError(
            f"{row.place}: the row has no list '{prefix}labels'; put the prompt and the answer in "
            f"'{prefix}input_ids', and label the prompt with -100"
        )
    return Tokens(ids[kept], (labels or ids)[kept])
