"""Shows what hpZ, qwZ and qgZ save in real seconds, on two hosts of two CPU ranks with a slow link.

The hosts are network namespaces of this machine, and tc bounds the link between them, so it takes root or
`unshare -Ur`. It prints a Markdown table.
"""

from __future__ import annotations

import argparse
import json
import random
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from hosts import Host, rank_lines, two_hosts
from planner import Json, batch, build, decoder, line
from zeropp import PAPER, QUANTIZED, stage3

RANKS_PER_HOST, LENGTH, VOCABULARY = 2, 32, 2048
MODEL = decoder(256, 768, 4, 4, 4, vocab_size=VOCABULARY)
HPZ = {"zero_hpz_partition_size": RANKS_PER_HOST}
LAYOUTS: dict[str, Json] = {
    "Stage 3 as in the ZeRO paper": PAPER,
    "hpZ": PAPER | HPZ,
    "qwZ": PAPER | {"zero_quantized_weights": True},
    "qgZ": PAPER | {"zero_quantized_gradients": True},
    "hpZ, qwZ and qgZ": PAPER | HPZ | QUANTIZED,
}


@dataclass(frozen=True)
class Result:
    planned_bytes: float
    sent_bytes: float
    seconds: float


def train(folder: Path, hosts: list[Host], steps: int) -> tuple[int, list[float]]:
    """The bytes that left the first host, and each step's seconds."""
    flags = dict(data=folder / "rows.jsonl", output_dir=folder / "out", train_from_scratch=True, threads=1)
    words = line(folder / "train", max_steps=steps, logging_steps=0, overwrite_output_dir=True, **flags)
    before = hosts[0].sent_bytes()
    ranks = [subprocess.Popen(rank) for rank in rank_lines(hosts, RANKS_PER_HOST, words)]
    if any([rank.wait() for rank in ranks]):
        sys.exit("a rank has failed")
    rows = (folder / "out/metrics.jsonl").read_text().splitlines()
    return hosts[0].sent_bytes() - before, [json.loads(row)["seconds"] for row in rows]


def measure(folder: Path, hosts: list[Host], keys: Json, args: argparse.Namespace) -> Result:
    layout = dict(target="cpu", world_size=2 * RANKS_PER_HOST, ranks_per_node=RANKS_PER_HOST, bf16=True)
    link = {"inter_node_bandwidth": f"{args.megabits}Mbit"}
    plan = build(folder, MODEL, stage3(keys), **layout, **link, **batch(length=LENGTH)).dump
    # A run of one step tells what starting and exporting send.
    overhead, _ = train(folder, hosts, 1)
    total, seconds = train(folder, hosts, 1 + args.steps)
    sent = (total - overhead) / args.steps
    return Result(plan["inter_node_bytes_per_step"], sent, statistics.median(seconds[1:]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--megabits", type=int, default=100, help="a second, in each direction")
    parser.add_argument("--steps", type=int, default=5)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, two_hosts() as hosts:
        folder, tokens = Path(name), random.Random(0)
        rows = ({"input_ids": tokens.choices(range(VOCABULARY), k=LENGTH)} for _ in range(64))
        (folder / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        for host in hosts:
            host.limit(f"{args.megabits}mbit")
        results = {layout: measure(folder, hosts, keys, args) for layout, keys in LAYOUTS.items()}
    plain = next(iter(results.values()))
    print("| | Planned MB out of a host a step | On the link | Seconds a step | Times as fast |")
    print("|---|---|---|---|---|")
    for layout, result in results.items():
        sizes = f"{result.planned_bytes / 1e6:.2f} | {result.sent_bytes / 1e6:.2f}"
        print(f"| {layout} | {sizes} | {result.seconds:.3f} | {plain.seconds / result.seconds:.2f} |")


if __name__ == "__main__":
    main()
