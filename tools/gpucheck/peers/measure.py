"""Trains a benchmark case with one peer, and prints its speed and memory as JSON."""

import argparse
import importlib
import json
import resource
import time
from pathlib import Path
from typing import Any

import torch

from gpucheck.peers import tuned
from gpucheck.peers.job import read_job


def memory_bytes(on_gpu: bool, free_at_start: int) -> int:
    """As zerocc counts it, less what PyTorch's allocator held beyond its peak need."""
    if not on_gpu:
        return 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    taken = free_at_start - torch.cuda.mem_get_info()[0]
    return int(taken - torch.cuda.memory_reserved() + torch.cuda.max_memory_allocated())


def measure(folder: Path, peer: str, device: str, warmup: int) -> dict[str, Any]:
    on_gpu = device == "cuda"
    graphed = on_gpu and peer.startswith("tuned")
    free_at_start = torch.cuda.mem_get_info()[0] if on_gpu else 0
    if graphed:  # The default stream cannot be captured.
        torch.cuda.set_stream(torch.cuda.Stream())
    if not on_gpu:  # On toy sizes, threads only wait for each other.
        torch.set_num_threads(1)
    torch.manual_seed(0)
    job = read_job(folder, device)
    trainer = importlib.import_module(f"gpucheck.peers.{peer}").prepare(job)

    def finished() -> float:
        if on_gpu:
            torch.cuda.synchronize()
        return time.monotonic()

    losses = [trainer.step()]
    if on_gpu:  # After compiling, whose trials take memory; before the capture, as a replay allocates none.
        torch.cuda.reset_peak_memory_stats()
    step = tuned.as_graph(trainer) if graphed else trainer.step
    losses += [step() for _ in range(warmup - 1)]
    started, timed = finished(), job.steps - warmup
    losses += [step() for _ in range(timed)]
    return {
        "step_seconds": (finished() - started) / timed,
        "memory_bytes": memory_bytes(on_gpu, free_at_start),
        "first_loss": losses[0].item(),
        "last_loss": losses[-1].item(),
        "counts": trainer.counts,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", type=Path, help="a folder of the unpacked bundle")
    parser.add_argument("--peer", choices=["tuned", "tuned_fp8", "zero3"], required=True)
    parser.add_argument("--device", choices=["cpu", "cuda"], required=True)
    parser.add_argument("--warmup", type=int, required=True)
    args = parser.parse_args()
    try:
        result = measure(args.case, args.peer, args.device, args.warmup)
    except torch.OutOfMemoryError:
        result = {"out_of_memory": True}
    print(json.dumps(result))


if __name__ == "__main__":
    main()
