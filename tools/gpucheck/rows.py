"""A case's data: runs of consecutive tokens, which a model soon learns."""

import bisect
import itertools
import random
from typing import Any

from gpucheck.cases import Case

Row = dict[str, Any]
IGNORED = -100
ANSWER_SHARES = (1 / 64, 1 / 8, 2 / 3)


def document(generator: random.Random, vocabulary: int, length: int) -> list[int]:
    tokens = [generator.randrange(vocabulary)]
    for _ in range(length - 1):
        follows = generator.random() < 0.8
        tokens.append((tokens[-1] + 1) % vocabulary if follows else generator.randrange(vocabulary))
    return tokens


def packed_lengths(generator: random.Random, length: int, rows: int) -> list[int]:
    """Of documents that fill exactly so many rows.

    zerocc gives a row the longest document that still fits. Rows that were made so from a larger pool
    are made again from their own documents.
    """
    full: list[list[int]] = []
    while len(full) < rows:
        pool = sorted(round(length * 2 ** -generator.uniform(0, 4)) for _ in range(40 * rows))
        full = []
        while pool:
            row: list[int] = []
            while fitting := bisect.bisect(pool, length - sum(row)):
                row.append(pool.pop(fitting - 1))
            if sum(row) == length:
                full.append(row)
    return [size for row in generator.sample(full, rows) for size in row]


def preference_rows(case: Case, count: int) -> list[Row]:
    """A good answer is a run of tokens, and a bad one a run backwards."""
    generator = random.Random(1)

    def tokens(most: int) -> list[int]:
        return document(generator, case.model["vocab_size"], generator.randint(2, most))

    def side(prefix: str, prompt: list[int], answer: list[int]) -> Row:
        return {f"{prefix}input_ids": prompt + answer, f"{prefix}labels": [IGNORED] * len(prompt) + answer}

    rows = []
    for index in range(count):
        prompt, good, bad = (tokens(case.length // 2) for _ in range(3))
        if case.options["stage"] == "kto":
            tag = index % 3 > 0
            own = side("", prompt, good if tag else good[::-1])
            rows.append(own | side("kl_", prompt, bad) | {"kto_tags": tag})
        else:
            rows.append(side("chosen_", prompt, good) | side("rejected_", prompt, bad[::-1]))
    return rows


def rows_of(case: Case, count: int) -> list[Row]:
    """Enough for `count` rows of a batch. Those of a compared case are ragged, unless packed."""
    if "stage" in case.options:
        return preference_rows(case, count)

    generator = random.Random(1)
    if "neat_packing" in case.options:
        lengths = packed_lengths(generator, case.length, count)
    elif case.tolerance:
        most_padding = case.length * 7 // 8 if case.prompts else case.length // 2
        lengths = [case.length - generator.randrange(most_padding) for _ in range(count)]
    else:
        lengths = [case.length] * count
    documents = [document(generator, case.model["vocab_size"], length) for length in lengths]
    if not case.prompts:
        return [{"input_ids": tokens} for tokens in documents]
    # The chunks of the loss that have a label change from one micro-batch to the next.
    rows = []
    for tokens, share in zip(documents, itertools.cycle(ANSWER_SHARES)):
        prompt = round(len(tokens) * (1 - share))
        rows.append({"input_ids": tokens, "labels": [IGNORED] * prompt + tokens[prompt:]})
    return rows
