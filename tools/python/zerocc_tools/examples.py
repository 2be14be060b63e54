"""Makes the documents of pairs and of KTO's examples, cut to length, from the tokens of their sides."""

from __future__ import annotations

import itertools
from array import array
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from zerocc_tools.chat.rows import IGNORED, TokenTurn
from zerocc_tools.errors import InputError, Tally
from zerocc_tools.options import Options
from zerocc_tools.token_file import Document
from zerocc_tools.token_rows import IGNORED_LABEL, Tokens

# A few pairs with equal sides are in most data sets.
MANY_IDENTICAL = 0.05


class Example(NamedTuple):
    """The sides are the chosen and the rejected; or, with a tag, a row and then its mismatched row."""

    place: str
    origin: int
    sides: list[Tokens]
    desirable: bool | None = None

    def documents(self) -> Iterator[Document]:
        for side in self.sides:
            yield Document(*side, self.origin)
        if self.desirable is not None:
            yield Document(array("i", [int(self.desirable)]), IGNORED[:], self.origin)


def has_target(side: Tokens) -> bool:
    """Nothing comes before the first token to predict it from."""
    return any(label != IGNORED_LABEL for label in side.labels[1:])


def prompt_length(*sides: Tokens) -> int:
    """The tokens at the start that all sides share and none scores."""
    first = sides[0]
    shortest = min(len(side.ids) for side in sides)
    for place in range(shortest):
        for ids, labels in sides:
            if labels[place] != IGNORED_LABEL or ids[place] != first.ids[place]:
                return place
    return shortest


def joined(asking: Tokens, prompt_end: int, answering: Tokens, answer: slice) -> Tokens:
    return Tokens(
        asking.ids[:prompt_end] + answering.ids[answer], asking.labels[:prompt_end] + answering.labels[answer]
    )


def fitted(sides: list[Tokens], room: int) -> list[Tokens]:
    """Cuts the prompt and the longest answer as one turn of fine-tuning, so the sides keep one prompt."""
    longest = max((side.ids for side in sides), key=len)
    if len(longest) <= room:
        return sides
    start = prompt_length(*sides)
    kept = TokenTurn(longest[:start], longest[start:]).fitted(room)
    return [joined(side, len(kept.prompt), side, slice(start, start + len(kept.answer))) for side in sides]


def with_mismatched(examples: Iterable[Example], batch_size: int) -> Iterator[Example]:
    """Joins each prompt to the answer before it, cyclically within a batch, as LLaMA-Factory does."""
    left = iter(examples)
    while batch := list(itertools.islice(left, batch_size)):
        # `num_samples` puts a row's repeats side by side, and their answer is no mismatch.
        repeats = [list(group) for _, group in itertools.groupby(batch, lambda example: example.origin)]
        for index, group in enumerate(repeats):
            (own,), (other,) = group[0].sides, repeats[index - 1][0].sides
            mismatched = joined(own, prompt_length(own), other, slice(prompt_length(other), None))
            yield from (example._replace(sides=[own, mismatched]) for example in group)


def warn_of_early_differences(pairs: Iterable[Example], warnings: list[str]) -> Iterator[Example]:
    early = Tally()
    for pair in pairs:
        if prompt_length(*pair.sides) < max(map(prompt_length, pair.sides)):
            early.add(pair.place)
        yield pair

    if early.rows:
        warnings.append(
            f"{early.first}: the sides of {early.rows} pairs, from this one on, differ before their last "
            "answers; only those are scored"
        )


def usable(examples: Iterable[Example], options: Options, warnings: list[str]) -> Iterator[Example]:
    """Those of one data set that can be scored once they are cut."""
    cut, unscored, identical, count, tags = Tally(), Tally(), Tally(), 0, set[bool | None]()
    first, room = "", options.cutoff_len
    for example in examples:
        count, first, sides = count + 1, first or example.place, example.sides
        is_pair = example.desirable is None
        own = slice(None if is_pair else 1)
        if room:
            if any(len(side.ids) > room for side in sides[own]):
                cut.add(example.place)
            sides = fitted(sides, room) if is_pair else [fitted([side], room)[0] for side in sides]

        if options.stage != "rm" and not all(map(has_target, sides[own])):
            unscored.add(example.place)
            continue
        if is_pair and sides[0].ids == sides[1].ids:
            identical.add(example.place)
        tags.add(example.desirable)
        yield example._replace(sides=sides)

    noun, lack = ("examples", "no target") if options.stage == "kto" else ("pairs", "a side with no target")
    if unscored.rows == count > 0:
        raise InputError(f"{first}: all {count} {noun} have {lack}; check their labels and --cutoff_len")
    if cut.rows:
        warnings.append(
            f"{cut.first}: {cut.rows} of {count} {noun}, from this one on, are cut to {room} tokens; to keep "
            "them whole, compile with a larger --cutoff_len"
        )
    if unscored.rows:
        warnings.append(
            f"{unscored.first}: {unscored.rows} of {count} {noun}, from this one on, have {lack} and are "
            "left out"
        )
    if identical.rows and identical.rows >= MANY_IDENTICAL * count:
        warnings.append(
            f"{identical.first}: {identical.rows} of {count} pairs, from this one on, have identical sides "
            f"and show no preference; check the columns{' and --cutoff_len' if cut.rows else ''}"
        )
    if tags in ({True}, {False}):
        kind = "desirable" if True in tags else "undesirable"
        warnings.append(f"{first}: every example of this data set is {kind}; check its tags")
