"""Measures what shorter row lengths save and cost, against a plan with one, on 2 CPU ranks.

Both train on the same batches, whose longest rows are of each size in turn. It needs an idle machine.
"""

from __future__ import annotations

import argparse
import json
import statistics
import tempfile
from pathlib import Path

from planner import Compiled, batch, build, decoder, header, line, output_of, row

MODEL = decoder(256, 768, 4, 4, 2, vocab_size=8192, tie_word_embeddings=True)
CUTOFF, LONGEST, RANKS, ROUNDS = 1024, [200, 400, 1000], 2, 8


def measure(folder: Path, lengths: str) -> tuple[Compiled, list[float]]:
    """Returns the median seconds of a step at each of `LONGEST`, after a first round."""
    layout = {"target": "cpu", "world_size": RANKS, "row_lengths": lengths} | batch(1, CUTOFF)
    compiled = build(folder, MODEL, {}, **layout)
    sizes = [size for size in LONGEST for _ in range(RANKS)] * ROUNDS
    data, output = folder / "rows.jsonl", folder / "output"
    data.write_text("".join(json.dumps({"input_ids": list(range(size))}) + "\n" for size in sizes))
    recipe = {"train_from_scratch": True, "shuffle": "false", "num_train_epochs": 1, "threads": 1}
    output_of(line(folder / "train", data=data, output_dir=output, overwrite_output_dir=True, **recipe))
    seconds = [json.loads(step)["seconds"] for step in (output / "metrics.jsonl").read_text().splitlines()]
    kinds = len(LONGEST)
    return compiled, [statistics.median(seconds[kinds + kind :: kinds]) for kind in range(kinds)]


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        one, padded = measure(Path(first), "off")
        several, fitted = measure(Path(second), "auto")

    def compare(title: str, off: float, auto: float) -> None:
        row(title, f"{off:.3g}", f"{auto:.3g}", f"{auto / off:.2f}")

    header(f"`--cutoff_len {CUTOFF}`", "`off`", "`auto`", "Ratio")
    for size, off, auto in zip(LONGEST, padded, fitted, strict=True):
        compare(f"A step with rows of {size} tokens, s", off, auto)
    compare("Compiling, s", one.wall_seconds, several.wall_seconds)
    compare("The arena, MiB", one.dump["device_bytes"] / 2**20, several.dump["device_bytes"] / 2**20)


if __name__ == "__main__":
    main()
