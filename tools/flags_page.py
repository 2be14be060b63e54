#!/usr/bin/env python3
"""Writes docs/reference/flags.md from the tools' own --help, or with --check only compares it."""

import argparse
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

OPENING = """\
<!-- Generated from the tools' --help by `ninja -C build reference`. -->

# Flags

- `_` and `-` are interchangeable in a name. A boolean is bare, or followed by `true` or `false`.
- A path may start with `~`. An empty value, as an unset shell variable leaves, is an error.
- Below 1, `--warmup_steps`, `--logging_steps`, `--eval_steps` and `--save_steps` are fractions of the run.
- A flag that disagrees with a value in the [DeepSpeed config](config.md) is an error.
- `zerocc train` takes the flags of `zerocc compile` except `-o` and `--plan_only`, those of a training
  binary, and [LLaMA-Factory's](config.md#llama-factorys-flags). So does `zerocc preview`.
- `zerocc compile` takes a YAML file of a job too, and keeps only what is fixed when compiling.
- A training binary also takes [`--calibrate [FILE]`](../guide/planning.md#describe-the-machine).
"""
EVERY_TOOL_HAS = {"--help", "--version"}
CLI11_COLUMN = 30  # where a flag's meaning starts


class Table(NamedTuple):
    title: str
    command: str
    group: str = ""  # only the flags under the headings of the help that end so


TABLES = [
    Table("`zerocc compile`", "zerocc compile"),
    Table("A training binary", "zerocc train", group="(free at each run)"),
    Table("`zerocc preview`", "zerocc preview"),
    Table("`zerocc merge`", "zerocc merge"),
    Table("`zerocc convert`", "zerocc convert"),
    Table("`zerocc calibrate`", "zerocc calibrate"),
    Table("`zerocc-dump`", "zerocc-dump"),
    Table("`zerocc-tokenize`", "zerocc-tokenize"),
    Table("`zerocc-fetch`", "zerocc-fetch"),
    Table("`zerocc-export`", "zerocc-export"),
]


def help_of(tools: Path, command: str) -> str:
    tool, *words = command.split()
    unwrapped = os.environ | {"COLUMNS": "1000"}
    return subprocess.check_output([tools / tool, *words, "--help"], env=unwrapped, text=True)


def entries_of(text: str, group: str) -> list[tuple[str, str]]:
    """Each flag's usage and meaning. CLI11 and argparse both indent them under a heading."""
    entries = []
    for paragraph in text.split("\n\n"):
        heading, _, body = paragraph.strip("\n").partition("\n")
        if not heading.endswith(f"{group}:") or heading.startswith("Example"):
            continue

        # A gap or a new line ends the usage, unless it fills CLI11's column up to the last space.
        for entry in re.split(r"\n(?=  \S)", body):
            usage, *meaning = re.split(r"\s{2,}", entry.strip())
            if not meaning:
                usage, meaning = entry[:CLI11_COLUMN].strip(), [entry[CLI11_COLUMN:]]
            entries.append((usage, " ".join(meaning)))
    return entries


def row_of(usage: str, meaning: str) -> str | None:
    """Keeps a flag's names and choices, and drops the type, which each parser's version words differently."""
    names = re.findall(r"(?:^|, ?)(--?\w+)", usage) or usage.split()[:1]
    if EVERY_TOOL_HAS.intersection(names):
        return None

    if choices := re.search(r"(?<=\{)[\w-]+(,[\w-]+)+|\w+(\|\w+)+", usage):
        words = re.split("[,|]", choices[0])
        if words != ["true", "false"]:
            names[-1] += " " + "\\|".join(words)

    meaning = re.sub(r"^\((.*)\)$", r"\1", meaning).replace("|", "\\|")
    meaning = re.sub("^default", "Default", meaning)
    meaning = re.sub(r"(?<!\S)(--\w+)", r"`\1`", meaning)
    return f"| `{'`, `'.join(names)}` | {meaning} |"


def page_of(tools: Path) -> str:
    parts = [OPENING]
    for table in TABLES:
        entries = entries_of(help_of(tools, table.command), table.group)
        rows = [row for entry in entries if (row := row_of(*entry))]
        if not rows:
            sys.exit(f"error: found no flags for {table.title} in `{table.command} --help`")
        parts.append("\n".join([f"## {table.title}", "", "| Flag | Meaning |", "|---|---|", *rows, ""]))
    return "\n".join(parts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="fail if the page is out of date")
    parser.add_argument("tools", type=Path, help="the folder that holds zerocc")
    parser.add_argument("page", type=Path)
    arguments = parser.parse_args()

    page = page_of(arguments.tools)
    if not arguments.check:
        arguments.page.write_text(page)
    elif not arguments.page.exists() or arguments.page.read_text() != page:
        sys.exit(f"error: {arguments.page}: is out of date; run `ninja -C build reference`")


if __name__ == "__main__":
    main()
