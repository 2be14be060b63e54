#!/usr/bin/env python3
"""Installed as zerocc-tokenize, zerocc-fetch, zerocc-convert and zerocc-export. Its name says which."""

import os
import sys
from pathlib import Path

if __name__ == "__main__":
    script = Path(__file__).resolve()
    venv = script.parent.parent / "venv/bin/python"
    python = os.environ.get("ZEROCC_PYTHON") or (venv if venv.exists() else None)
    # zerocc has chosen the Python already. Run by hand, the tool starts again in the same one.
    if python and "--for_zerocc" not in sys.argv and not os.environ.pop("ZEROCC_RESTARTED", None):
        try:
            os.execvpe(python, (python, script, *sys.argv[1:]), os.environ | {"ZEROCC_RESTARTED": "1"})
        except OSError as error:
            sys.exit(f"error: '{python}' does not run: {error.strerror}; set ZEROCC_PYTHON to a Python")
    sys.path.insert(0, str(script.parent.parent / "lib/zerocc/python"))
    from zerocc_tools import cli

    getattr(cli, script.name.removeprefix("zerocc-"))()
