#!/usr/bin/env python3
"""What long rows cost in memory and in time, on CPU ranks of 1 thread.

    tools/setup --bench
    build/venv/bin/python tools/bench/long_rows.py [memory] [tiles] [split]

The method is compare.py's. The model is a Llama of 8 layers that is 256 wide.
"""

import argparse
import ctypes.util
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from contestants import TOOLS, Job, duel, flags, running
from workloads import NARROW, Workload

MIB = 2**20


def job(scratch: Path, length: int, **options: object) -> Job:
    options = {"world_size": 1, "row_lengths": "off"} | options
    return Job(scratch, Workload(length, accumulation=1), NARROW, **options)


def planned_mib(job: Job) -> tuple[float, float]:
    """On the device, and on the host."""
    plan = json.loads(subprocess.check_output([TOOLS / "zerocc-dump", job.binary, "--json"]))
    return plan["device_bytes"] / MIB, plan["host_bytes"] / MIB


def memory(args: argparse.Namespace, scratch: Path) -> None:
    print("| Tokens | On the device, MiB | On the host | Measured | Not planned |\n|---|---|---|---|---|")
    for length in (args.length // 4, args.length // 4 * 10):
        each = job(scratch, length, memory_limit=args.long_limit)
        device, host = planned_mib(each)
        with running(each.command()) as run:
            peak = run.peak_mib()
        print(f"| {length} | {device:.0f} | {host:.0f} | {peak:.0f} | {peak - device - host:.0f} |")


def tiles(args: argparse.Namespace, scratch: Path) -> None:
    whole = job(scratch, args.length, gradient_checkpointing="true")
    tiled = job(scratch, args.length, gradient_checkpointing="true", memory_limit=args.tight_limit)
    with running(whole.command()) as baseline, running(tiled.command()) as other:
        seconds, ratio = duel(baseline, other, args.rounds)

    print("| | Times the first | On the device, MiB | On the host |\n|---|---|---|---|")
    print("| Full recomputation | 1 | {:.0f} | {:.0f} |".format(*planned_mib(whole)))
    print(
        "| With tiles and offload, {:.2f} s | {:.2f} | {:.0f} | {:.0f} |".format(
            seconds, ratio, *planned_mib(tiled)
        )
    )


def split(args: argparse.Namespace, scratch: Path) -> None:
    peer = [sys.executable, str(Path(__file__).with_name("peers.py")), "ulysses"]
    allocator = {"LD_PRELOAD": ctypes.util.find_library("tcmalloc_minimal") or ""}
    others = {
        "zerocc, one rank": (job(scratch, args.length).command(), {}),
        "DeepSpeed's Ulysses, two ranks": (peer + flags(length=args.length, dtype="fp32"), allocator),
    }

    print("| | Step, s | Times the first | Peak of a rank, MiB |\n|---|---|---|---|")
    with running(job(scratch, args.length, world_size=2, sequence_parallel_size=2).command()) as baseline:
        print(f"| zerocc, two ranks | {baseline.step():.2f} | 1 | {baseline.peak_mib():.0f} |")
        for name, (command, environment) in others.items():
            with running(command, environment) as other:
                seconds, ratio = duel(baseline, other, args.rounds)
                print(f"| {name} | {seconds:.2f} | {ratio:.2f} | {other.peak_mib():.0f} |")


def main() -> None:
    parts = {part.__name__: part for part in (memory, tiles, split)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--length", type=int, default=4096)
    parser.add_argument("--long_limit", default="215MiB", help="for `memory`")
    parser.add_argument("--tight_limit", default="154MiB", help="for `tiles`")
    parser.add_argument("--rounds", type=int, choices=range(1, 100), default=3, metavar="N")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(parts):
        parser.error(f"'{unknown.pop()}' is no part; choose from {', '.join(parts)}")

    with tempfile.TemporaryDirectory() as scratch:
        for name in args.parts:
            parts[name](args, Path(scratch))


if __name__ == "__main__":
    main()
