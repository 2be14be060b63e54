#!/usr/bin/env python3
"""Times a mixture of experts beside FSDP2, DeepSpeed's stage 3 and a dense model, on 2 CPU ranks of 1 thread.

    tools/setup --bench
    build/venv/bin/python tools/bench/experts.py [CONTESTANT...]

The method is compare.py's. `gathered` and `divided` are zerocc with an --expert_parallel_size of 1 and 2, and
the baseline has the planner's choice. `dense` has as many parameters as a token uses of the mixture's.
"""

import argparse
import ctypes.util
import statistics
import sys
import tempfile
from contextlib import AbstractContextManager
from pathlib import Path

from compare import Result
from contestants import Contestant, Job, duel, flags, running
from workloads import DENSE_TWIN, MIXTURE, Workload, native_dtype

OURS = {"dense": (DENSE_TWIN, "auto"), "gathered": (MIXTURE, "1"), "divided": (MIXTURE, "2")}
PEERS = ["fsdp2", "zero3"]
# It and zerocc together need about 22 GiB, so it runs once zerocc has ended.
APART = "zero3"


def race(args: argparse.Namespace, scratch: Path, allocator: str) -> dict[str, Result]:
    def zerocc(shape: dict[str, object], size: str) -> list[str]:
        options = dict(expert_parallel_size=size, bf16=args.dtype == "bf16", memory_limit=args.memory_limit)
        return Job(scratch, Workload(args.length, accumulation=1), shape, **options).command()

    def peer(name: str) -> list[str]:
        switches = flags(experts=args.peers_experts, length=args.length, dtype=args.dtype)
        return [sys.executable, str(Path(__file__).with_name("peers.py")), name, *switches]

    def start(name: str) -> AbstractContextManager[Contestant]:
        if name in OURS:
            return running(zerocc(*OURS[name]))
        return running(peer(name), {"LD_PRELOAD": allocator})

    def median_step(contestant: Contestant) -> float:
        return statistics.median(contestant.step() for _ in range(args.rounds))

    results = {}
    with running(zerocc(MIXTURE, "auto")) as baseline:
        own = Result.of(baseline, median_step(baseline), 1)
        for name in (name for name in args.contestants if name != APART):
            with start(name) as other:
                results[name] = Result.of(other, *duel(baseline, other, args.rounds))

    if APART in args.contestants:
        with start(APART) as other:
            seconds = median_step(other)
            results[APART] = Result.of(other, seconds, seconds / own.step_seconds)
    return {"zerocc": own} | results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("contestants", nargs="*", default=[*OURS, *PEERS])
    parser.add_argument("--length", type=int, default=512, help="tokens a rank in each step")
    parser.add_argument("--dtype", choices=["bf16", "fp32"], default=native_dtype())
    parser.add_argument("--memory_limit", default="4200MiB", help="zerocc's, for each rank")
    parser.add_argument("--peers_experts", choices=["grouped_mm", "eager"], default="grouped_mm")
    parser.add_argument("--rounds", type=int, choices=range(1, 100), default=3, metavar="N")
    args = parser.parse_args()
    if unknown := set(args.contestants) - {*OURS, *PEERS}:
        parser.error(f"'{unknown.pop()}' is no contestant; choose from {', '.join([*OURS, *PEERS])}")
    allocator = ctypes.util.find_library("tcmalloc_minimal")
    if not allocator:
        parser.error("the peers need tcmalloc; run tools/setup --bench")

    with tempfile.TemporaryDirectory() as scratch:
        results = race(args, Path(scratch), allocator)
    print(f"| {args.dtype} | Step, s | Times zerocc's | Peak of a rank, MiB |\n|---|---|---|---|")
    for name, result in results.items():
        print(f"| {name} | {result.step_seconds:.2f} | {result.ratio:.2f} | {result.peak_mib:.0f} |")


if __name__ == "__main__":
    main()
