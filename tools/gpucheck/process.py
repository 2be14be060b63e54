"""Runs a command against a deadline, and keeps what it printed."""

import contextlib
import json
import os
import shlex
import signal
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any


class Failure(Exception):
    """What a check found, in one line."""

    def __init__(self, message: str, output: str = "") -> None:
        super().__init__(message)
        self.output = output


class OutOfTime(Exception):
    """A check's turn came after its part's time was spent."""


@dataclass(frozen=True)
class Finished:
    lines: list[tuple[float, str]]  # of both streams, each with the time at which it came
    peak_bytes: int  # the resident memory of the largest process

    @property
    def output(self) -> str:
        return "".join(line for _, line in self.lines)

    @property
    def records(self) -> list[dict[str, Any]]:
        """The lines of JSON, without any warnings between them."""
        return [json.loads(line) for _, line in self.lines if line.startswith('{"')]


def flags(values: Mapping[str, object]) -> list[str]:
    return [f"--{name}={value}" for name, value in values.items()]


def forget_peak_memory() -> None:
    """A child's peak starts at its parent's, which unpacking the bundle has raised."""
    with contextlib.suppress(OSError):  # some sandboxes lack the file
        Path("/proc/self/clear_refs").write_text("5")


def execute(
    command: Sequence[object], folder: Path, seconds: float, environment: Mapping[str, str] | None = None
) -> Finished:
    if seconds <= 0:
        raise OutOfTime
    words = list(map(str, command))
    expired = threading.Event()
    forget_peak_memory()
    with subprocess.Popen(
        words,
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        start_new_session=True,
    ) as process:
        assert process.stdout

        def stop() -> None:
            """Ends the ranks too, which would otherwise keep the GPU's memory."""
            expired.set()
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)

        timer = threading.Timer(seconds, stop)
        timer.start()
        try:
            lines = [(time.monotonic(), line) for line in process.stdout]
            _, status, usage = os.wait4(process.pid, 0)
        except KeyboardInterrupt:
            stop()
            raise
        finally:
            timer.cancel()
        process.returncode = os.waitstatus_to_exitcode(status)
    finished = Finished(lines, 1024 * usage.ru_maxrss)
    if process.returncode != 0:
        ending = f"stopped after {seconds:.0f} s" if expired.is_set() else f"exit status {process.returncode}"
        raise Failure(ending, f"$ {shlex.join(words)}\n{finished.output}")
    return finished
