"""zerocc-decode: rows of tokens as text, with what is learnt marked."""

import itertools
import json
import os
import unicodedata
from collections.abc import Callable
from functools import partial
from pathlib import Path

from zerocc_tools.model import ModelFolder

IGNORED = -100
OPEN, CLOSE = "\u27e6", "\u27e7"
Decode = Callable[[list[int]], str]


def as_numbers(ids: list[int]) -> str:
    return "".join(f"{token} " for token in ids)


def printable(text: str) -> str:
    """The data must not steer the terminal, and a line's end must be seen as the token that it is."""

    def shown(letter: str) -> str:
        if letter in (OPEN, CLOSE) or unicodedata.category(letter) == "Cc":
            return ascii(letter)[1:-1] + ("\n" if letter == "\n" else "")
        return letter

    return "".join(map(shown, text))


def mark(ids: list[int], learnt: list[bool], decode: Decode) -> str:
    """A token's text may depend on those before it, so each stretch is cut from the text up to its end."""
    whole, parts, end, cut = decode(ids), [], 0, 0
    for is_learnt, stretch in itertools.groupby(learnt):
        end += len(list(stretch))
        start, cut = cut, max(cut, len(os.path.commonprefix([whole, decode(ids[:end])])))
        text = printable(whole[start:cut])
        parts.append(f"{OPEN}{text}{CLOSE}" if is_learnt else text)
    return "".join(parts)


def show_row(row: dict[str, list[int]], title: str, decode: Decode) -> str:
    ids, labels = row["input_ids"], row["labels"]
    starts = [0, *itertools.accumulate(row.get("lengths", [len(ids)]))]

    # Nothing comes before a document's first token to predict it from.
    learnt = [label != IGNORED and place not in starts for place, label in enumerate(labels)]
    documents = [mark(ids[start:end], learnt[start:end], decode) for start, end in itertools.pairwise(starts)]
    text = "\n--- packed with\n".join(documents)
    return f"=== {title}: {len(ids)} tokens, {sum(learnt)} learnt\n{text}\n"


def show(rows: Path, total: int, tokenizer: ModelFolder | None) -> str:
    decode: Decode = as_numbers
    if tokenizer:
        decode = partial(tokenizer.tokenizer.decode, skip_special_tokens=False)

    listed = enumerate(json.loads(rows.read_text()), 1)
    shown = [show_row(row, f"row {number} of {total}", decode) for number, row in listed]
    return "\n".join([f"The model learns to write what stands {OPEN}in these marks{CLOSE}.\n", *shown])
