"""Tokenises texts of any length in little memory: the tokenizer takes hundreds of bytes for each token."""

from __future__ import annotations

import bisect
from array import array
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from tokenizers import Tokenizer

BATCH_ITEMS, BATCH_CHARACTERS = 1000, 1 << 18
WINDOW_CHARACTERS, OVERLAP_CHARACTERS = 1 << 16, 1 << 12

Item = TypeVar("Item")
# Where a token starts and ends in the whole text, and its number.
Placed = tuple[int, int, int]


def batches(items: Iterable[Item], size: Callable[[Item], int]) -> Iterator[list[Item]]:
    batch: list[Item] = []
    characters = 0
    for item in items:
        batch.append(item)
        characters += size(item)
        if len(batch) == BATCH_ITEMS or characters >= BATCH_CHARACTERS:
            yield batch
            batch, characters = [], 0
    if batch:
        yield batch


def encode_all(tokenizer: Tokenizer, texts: list[str]) -> list[array[int]]:
    short = [text for text in texts if len(text) <= BATCH_CHARACTERS]
    encodings = iter(tokenizer.encode_batch_fast(short, add_special_tokens=False))
    return [
        array("i", next(encodings).ids) if len(text) <= BATCH_CHARACTERS else encode_long(tokenizer, text)
        for text in texts
    ]


def encode_window(tokenizer: Tokenizer, text: str, start: int, end: int) -> list[Placed]:
    encoding = tokenizer.encode(text[start:end], add_special_tokens=False)
    spans = zip(encoding.offsets, encoding.ids, strict=True)
    return [(start + first, start + last, token) for (first, last), token in spans]


def encode_long(tokenizer: Tokenizer, text: str) -> array[int]:
    """Windows overlap, and are joined only where both give the same tokens, far from either's edge."""
    ids = array("i")
    start, end = 0, WINDOW_CHARACTERS
    tokens, given_until = encode_window(tokenizer, text, start, end), 0

    def between(placed: list[Placed], first: int, last: int) -> list[Placed]:
        return placed[bisect.bisect_left(placed, (first,)) : bisect.bisect_left(placed, (last,))]

    while end < len(text):
        # Starting where a token does keeps the two in step through a run of one character.
        overlap = between(tokens, end - OVERLAP_CHARACTERS, end)
        next_start = overlap[0][0] if overlap else end - OVERLAP_CHARACTERS
        following = encode_window(tokenizer, text, next_start, end + WINDOW_CHARACTERS)

        seam, seam_end = end - OVERLAP_CHARACTERS * 3 // 4, end - OVERLAP_CHARACTERS // 4
        shared = between(tokens, seam, seam_end)
        if shared and shared == between(following, seam, seam_end):
            ids.extend(token for _, _, token in between(tokens, given_until, seam))
            start, end, tokens, given_until = next_start, end + WINDOW_CHARACTERS, following, seam
        else:
            end += end - start
            tokens = encode_window(tokenizer, text, start, end)

    ids.extend(token for _, _, token in between(tokens, given_until, len(text) + 1))
    return ids
