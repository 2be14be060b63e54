"""Measures an exported Llama beside the built-in one: step time, memory and compile time.

It needs an idle machine.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from contestants import TOOLS, Job, duel, running
from planner import header, row
from workloads import MEMORY_LIMITS, WORKLOADS, native_dtype


class ExportedJob(Job):
    def subject(self) -> Path:
        config, archive = self.model.rename(self.folder / "config.json"), self.folder / "model.pt2"
        export = [sys.executable, str(TOOLS / "zerocc-export"), str(config), "-o", str(archive)]
        subprocess.run([*export, "--task=causal-lm", f"--cutoff_len={self.length}", "--meta"], check=True)
        return archive


def planned_mib(job: Job) -> float:
    dump = subprocess.run([TOOLS / "zerocc-dump", job.binary, "--json"], check=True, stdout=subprocess.PIPE)
    return float(json.loads(dump.stdout)["device_bytes"]) / 2**20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=25)
    parser.add_argument("--dtype", choices=MEMORY_LIMITS, default=native_dtype())
    arguments = parser.parse_args()

    def compare(title: str, built_in: float, exported: float) -> None:
        row(title, f"{built_in:.4g}", f"{exported:.4g}", f"{exported / built_in:.2f}")

    header(arguments.dtype, "Built in", "Exported", "Ratio")
    # With no limit, so that the planner cannot trade a difference in memory for one in time.
    options = {"bf16": arguments.dtype == "bf16", "row_lengths": "off"}
    for name, workload in WORKLOADS.items():
        with tempfile.TemporaryDirectory() as scratch:
            jobs = [kind(Path(scratch), workload, None, **options) for kind in (Job, ExportedJob)]
            with running(jobs[0].command()) as built_in, running(jobs[1].command()) as exported:
                seconds, ratio = duel(built_in, exported, arguments.rounds)
                compare(f"`{name}`: a step, s", seconds / ratio, seconds)
                compare(f"`{name}`: peak resident MiB", built_in.peak_mib(), exported.peak_mib())
            compare(f"`{name}`: planned MiB", *map(planned_mib, jobs))
            compare(f"`{name}`: compiling, s", *(job.compile_seconds for job in jobs))


if __name__ == "__main__":
    main()
