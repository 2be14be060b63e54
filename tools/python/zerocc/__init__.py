"""Plans and trains from Python, by running the `zerocc` command.

Each keyword is one of its flags. A dict is given as JSON, a list with commas, and None not at all.
"""

import ctypes
import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, TextIO

from zerocc_tools import __version__

__all__ = ["Error", "__version__", "plan", "train"]

Json = dict[str, Any]
Model = str | os.PathLike[str]

# This file is PREFIX/lib/zerocc/python/zerocc/__init__.py. In a build a link leads here, which must stay.
_TOOLS = Path(os.path.abspath(__file__)).parents[4] / "bin"
_ERROR = "error: "
_PR_SET_PDEATHSIG = 1


class Error(RuntimeError):
    """zerocc refused the job, or the run failed. The text is its message."""


def plan(model: Model, **flags: object) -> Json:
    """What `zerocc-dump --json` says of the plan for a model, or for a YAML file of a job."""
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "plan")
        _run("compile", model, flags | {"output": output, "plan_only": True}, echo=sys.stderr)
        dump = subprocess.run([_TOOLS / "zerocc-dump", output, "--json"], stdout=subprocess.PIPE, check=True)

    report: Json = json.loads(dump.stdout)
    return report


def train(model: Model, *, output_dir: Model, **flags: object) -> list[Json]:
    """Trains as `zerocc train` does, and returns the rows of `metrics.jsonl`: none if it only evaluates.

    An interrupt saves a checkpoint before it is raised.
    """
    folder = Path(output_dir).expanduser()
    _run("train", model, flags | {"output_dir": folder}, echo=sys.stdout)
    if _word(flags.get("do_train")).lower() == "false" or not (folder / "metrics.jsonl").exists():
        return []
    return [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]


def _word(value: object) -> str:
    if isinstance(value, bool | dict):
        return json.dumps(value, default=os.fspath)
    if isinstance(value, list | tuple):
        return ",".join(map(_word, value))
    return str(value)


def _run(command: str, model: Model, flags: dict[str, object], echo: TextIO) -> None:
    """Its output goes through `echo`, so that a notebook shows it."""
    name = os.fspath(model)
    words = [str(_TOOLS / "zerocc"), command, f"./{name}" if name.startswith("-") else name]
    words += [f"--{flag}={_word(value)}" for flag, value in flags.items() if value is not None]

    # In a session of its own it gets an interrupt once, from here, whether or not there is a terminal.
    # If this process dies, the job saves and stops.
    prctl = ctypes.CDLL(None).prctl
    with subprocess.Popen(
        words,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        start_new_session=True,
        preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGTERM),  # noqa: PLW1509 (it takes no lock)
    ) as child:
        try:
            message = _relay(child, echo)
        except BaseException:
            child.send_signal(signal.SIGINT)
            _relay(child, echo)
            raise

    if child.returncode != 0:
        raise Error(message or f"zerocc {command} ended with status {child.returncode}")


def _relay(child: "subprocess.Popen[str]", echo: TextIO) -> str:
    """Passes on what it prints, but returns its error, which may take several lines."""
    error: list[str] = []
    for line in child.stdout or ():
        if error or line.startswith(_ERROR):
            error.append(line)
        else:
            print(line, end="", file=echo, flush=True)
    return "".join(error).removeprefix(_ERROR).strip()
