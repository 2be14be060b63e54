"""Holds ten times the data against once, and prints a Markdown table. It needs an idle machine.

It tokenises text, examples and Parquet with zerocc-tokenize, and trains a small model for some steps on each
token file and on rows of `input_ids`. Memory is the process's peak resident set, mapped files included.
"""

from __future__ import annotations

import argparse
import itertools
import json
import os
import random
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import pyarrow.parquet
import tokenizers
from planner import batch, decoder, line, output_of

VOCABULARY = 2000
SPECIAL = ["</s>", "<|im_start|>", "<|im_end|>"]
TURNS = 200
# A child starts with its parent's peak, so this small process starts the one that is measured.
METER = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


class Cost(NamedTuple):
    seconds: float
    mebibytes: float


def measure(command: list[str]) -> Cost:
    started = time.monotonic()
    kibibytes = output_of([sys.executable, "-S", "-c", METER, *command])
    return Cost(time.monotonic() - started, int(kibibytes) / 1024)


def passages(count: int) -> Iterator[str]:
    """About 500 bytes each, of made-up words that are as unevenly common as real ones."""
    generator = random.Random(0)
    words = ["".join(generator.choices("etaoinshrdlu", k=generator.randint(2, 7))) for _ in range(5000)]
    weights = list(itertools.accumulate(1 / rank for rank in range(1, len(words) + 1)))
    for _ in range(count):
        yield " ".join(generator.choices(words, cum_weights=weights, k=generator.randint(30, 150)))


def write_text(path: Path, texts: list[str]) -> None:
    path.write_text("\n".join(texts))


def write_examples(path: Path, texts: list[str]) -> None:
    path.write_text(
        json.dumps([{"instruction": text[:100], "output": text[100:]} for text in texts], indent=1)
    )


def write_long_line(path: Path, texts: list[str]) -> None:
    path.write_text(" ".join(texts))


def write_long_chats(path: Path, texts: list[str]) -> None:
    def turn(text: str) -> list[dict[str, str]]:
        return [{"role": "user", "content": text[:100]}, {"role": "assistant", "content": text[100:]}]

    chats = ([m for text in texts[at : at + TURNS] for m in turn(text)] for at in range(0, len(texts), TURNS))
    path.write_text("".join(json.dumps({"messages": chat}) + "\n" for chat in chats))


def write_parquet(path: Path, texts: list[str]) -> None:
    pyarrow.parquet.write_table(pyarrow.table({"text": texts}), path)


def write_token_rows(path: Path, texts: list[str]) -> None:
    path.write_text("".join(json.dumps({"input_ids": list(text[:120].encode())}) + "\n" for text in texts))


WRITERS: dict[str, Callable[[Path, list[str]], None]] = {
    "text.txt": write_text,
    "alpaca.json": write_examples,
    "one_line.txt": write_long_line,
    "200_turns.jsonl": write_long_chats,
    "text.parquet": write_parquet,
    "input_ids.jsonl": write_token_rows,
}


def make_model(folder: Path) -> Path:
    tokenizer = tokenizers.ByteLevelBPETokenizer()
    tokenizer.train_from_iterator(passages(1000), VOCABULARY, special_tokens=SPECIAL, show_progress=False)
    tokenizer.save(str(folder / "tokenizer.json"))
    config = decoder(32, 64, 1, 2, 2, vocab_size=VOCABULARY, eos_token_id=0)
    (folder / "config.json").write_text(json.dumps(config))
    flags = {"target": "cpu", "world_size": 1, "row_lengths": "off"} | batch(rows=4, length=512)
    output_of(line("zerocc", "compile", folder, output=folder / "train", **flags))
    return folder / "train"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, default=6000, help="in the smaller files")
    rows = parser.parse_args().rows
    texts = list(passages(10 * rows))
    print(f"{rows} and {10 * rows} rows of about 500 bytes, on {len(os.sched_getaffinity(0))} cores\n")
    print("| | Seconds | Ten times the data | Ratio | MiB | Ten times the data | Ratio |\n|---|" + "---|" * 6)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        binary = make_model(folder)
        for name, write in WRITERS.items():
            costs: dict[str, list[Cost]] = {}
            for count in (rows, 10 * rows):
                data = folder / name
                write(data, texts[:count])
                if write is not write_token_rows:
                    tool = line("zerocc-tokenize", data, tokenizer=folder, template="chatml")
                    data = folder / "tokens"
                    cost = measure([sys.executable, *tool, f"--output={data}"])
                    costs.setdefault("Tokenising", []).append(cost)
                flags = {"max_steps": 100, "train_from_scratch": True, "threads": 1, "packing": True}
                cost = measure(line(binary, data=data, output_dir=tempfile.mkdtemp(dir=folder), **flags))
                costs.setdefault("100 steps on", []).append(cost)
            for job, (once, tenfold) in costs.items():
                cells = (f"{a:.1f} | {b:.1f} | {b / a:.2f}" for a, b in zip(once, tenfold, strict=True))
                print(f"| {job} `{name}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
