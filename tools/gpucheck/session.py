"""What the parts share: the unpacked bundle, the clock and the report."""

import os
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from gpucheck.process import Failure, Finished, OutOfTime, execute
from gpucheck.report import Outcome, Report, Verdict

VERSION = 2  # of bundle.json and the files that it describes
MANIFEST, ARCHIVE = "bundle.json", "programs.tar.xz"

Check = Callable[[], Outcome]


@dataclass
class Session:
    folder: Path  # the part's own, from the archive
    output: Path
    part: str
    gpus: list[str]  # none in a rehearsal
    environment: Mapping[str, str]
    report: Report
    deadline: float
    patience: float

    def execute(self, command: Sequence[object], limit: float) -> Finished:
        """`limit` keeps one command that hangs from taking the whole part's time."""
        seconds = min(limit * self.patience, self.deadline - time.monotonic())
        return execute(command, self.folder, seconds, self.environment)

    def with_variables(self, variables: Mapping[str, str]) -> "Session":
        return replace(self, environment={**self.environment, **variables})

    def check(self, name: str, check: Check) -> None:
        self.report.add(self.part, name, outcome_of(check))

    def check_together(self, checks: Mapping[str, Check], most: int) -> None:
        with ThreadPoolExecutor(min(most, len(os.sched_getaffinity(0)))) as pool:
            list(pool.map(self.check, checks.keys(), checks.values()))


def outcome_of(check: Check) -> Outcome:
    try:
        return check()
    except Failure as failure:
        return Outcome(Verdict.FAILED, str(failure), failure.output)
    except OutOfTime:
        return Outcome(Verdict.NOT_RUN, "out of time; run this part alone, or with --patience")
    except Exception as error:  # A fault of the harness must not cost the other checks.
        return Outcome(Verdict.FAILED, repr(error), traceback.format_exc())
