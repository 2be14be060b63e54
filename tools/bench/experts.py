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
from pathlib import Path

from compare import Result
from contestants import Job, duel, flags, running
from workloads import DENSE_TWIN, MIXTURE, Workload, native_dtype

OURS = {"dense": (DENSE_TWIN, "auto"), "gathered": (MIXTURE, "1"), "divided": (MIXTURE, "2")}
PEERS = ["fsdp2", "zero3"]


def race(args: argparse.Namespace, scratch: Path, allocator: str) -> dict[str, Result]:
    def zerocc(shape: dict[str, object], size: str) -> list[str]:
        options = dict(expert_parallel_size=size, bf16=args.dtype == "bf16", memory_limit=args.memory_limit)
        return Job(scratch, Workload(args.length, accumulation=1), shape, **options).command()

    def peer(name: str) -> list[str]:
        switches = flags(experts=args.peers_experts, length=args.length, dtype=args.dtype)
        return [sys.executable, str(Path(__file__).with_name("peers.py")), name, *switches]

    results = {}
    with running(zerocc(MIXTURE, "auto")) as baseline:
        for name in args.contestants:
            command = zerocc(*OURS[name]) if name in OURS else peer(name)
            with running(command, None if name in OURS else {"LD_PRELOAD": allocator}) as other:
                results[name] = Result.of(other, *duel(baseline, other, args.rounds))
            print(f"{name}: {results[name]}", file=sys.stderr)

        seconds = statistics.median(result.step_seconds / result.ratio for result in results.values())
        return {"zerocc": Result.of(baseline, seconds, 1)} | results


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
