"""zerocc-decode: rows of tokens as text, with what is learnt marked."""

import itertools
import json
import os
import unicodedata
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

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


def show_row(row: dict[str, list[int]], title: str, decode: Decode, use: str = "learnt") -> str:
    ids, labels = row["input_ids"], row["labels"]
    starts = [0, *itertools.accumulate(row.get("lengths", [len(ids)]))]

    # Nothing comes before a document's first token to predict it from.
    learnt = [label != IGNORED and place not in starts for place, label in enumerate(labels)]
    documents = [mark(ids[start:end], learnt[start:end], decode) for start, end in itertools.pairwise(starts)]
    text = "\n--- packed with\n".join(documents)
    return f"=== {title}: {len(ids)} tokens, {sum(learnt)} {use}\n{text}\n"


def show_example(row: dict[str, Any], title: str, decode: Decode) -> str:
    if "chosen_input_ids" in row:
        sides = {"chosen_": "chosen", "rejected_": "rejected"}
    elif "kto_tags" in row:
        sides = {"": "desirable" if row["kto_tags"] else "undesirable", "kl_": "mismatched"}
    else:
        return show_row(row, title, decode)

    return "".join(
        show_row(
            {key: row[prefix + key] for key in ("input_ids", "labels")}, f"{title}, {name}", decode, "scored"
        )
        for prefix, name in sides.items()
    )


def show(rows: Path, total: int, tokenizer: ModelFolder | None) -> str:
    decode: Decode = as_numbers
    if tokenizer:
        decode = partial(tokenizer.tokenizer.decode, skip_special_tokens=False)

    listed = json.loads(rows.read_text())
    shown = [show_example(row, f"row {number} of {total}", decode) for number, row in enumerate(listed, 1)]
    are_scored = any("chosen_input_ids" in row or "kto_tags" in row for row in listed)
    lead = "The answer that is scored" if are_scored else "The model learns to write what"
    return "\n".join([f"{lead} stands {OPEN}in these marks{CLOSE}.\n", *shown])
